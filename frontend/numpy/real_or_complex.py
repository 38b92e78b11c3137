"""The functions whose result is real or complex as the data say. Such a result is a tagged union."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.numpy.axes import as_ndarray
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.union import per_alternative


def real_where(condition: Any, *arrays: Any) -> Any:
    """Return a tuple of copies of the arrays: of their real parts if a scalar condition holds."""
    return current().hooks.choose(
        condition, lambda: tuple(x.real.copy("K") for x in arrays), lambda: tuple(x.copy("K") for x in arrays)
    )


@implements(np.real_if_close)
def real_if_close(a: Any, tol: Any = 100) -> Any:
    array = as_ndarray(a)
    if array.dtype.kind != "c":
        return array
    sizes, real = abs(array.imag), array.real
    is_small = np.where(as_array(tol > 1), sizes < np.finfo(array.dtype).eps * tol, sizes < tol)
    return current().hooks.choose(is_small.all(), lambda: real, lambda: array)


def _complex_if(is_outside: Any, ufunc: Any, x: Any) -> Any:
    """Apply a function, to complex numbers if any element is outside its real domain."""
    array = as_array(x)
    if array.dtype.kind == "c":
        return ufunc(array)
    dtype = np.complex64 if array.dtype.char in "fbBhH" else np.complex128
    return current().hooks.choose(is_outside(array).any(), lambda: ufunc(array.astype(dtype)), lambda: ufunc(array))


_if_negative = partial(_complex_if, lambda x: x < 0)
for _name in ("sqrt", "log", "log2", "log10"):
    implements(getattr(np.emath, _name))(partial(_if_negative, getattr(np, _name)))
for _name in ("arcsin", "arccos", "arctanh"):
    implements(getattr(np.emath, _name))(partial(_complex_if, lambda x: abs(x) > 1, getattr(np, _name)))
implements(np.emath.logn)(lambda n, x: _if_negative(np.log, x) / _if_negative(np.log, n))


@implements(np.emath.power)
def power(x: Any, p: Any) -> Any:
    given = exponents = as_array(p)
    if given.dtype.kind == "i":
        exponents = current().hooks.choose((given < 0).any(), lambda: given * 1.0, lambda: given)
    return per_alternative(lambda chosen: _if_negative(lambda base: np.power(base, chosen), x), exponents)
