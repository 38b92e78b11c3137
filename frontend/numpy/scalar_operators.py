"""The operators for which NumPy's integer scalars report an overflow, though the ufunc wraps in silence."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import BOOL
from ixir.frontend.numpy.ufunc_errors import scalar_flags
from ixir.frontend.numpy.ufuncs import as_operand, call_ufunc, operand_value
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.float_errors import raising, signal
from ixir.frontend.tracing.numbers import kind_of
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.tracer import SCALAR_OPERATORS


def _operate(ufunc: np.ufunc, *items: Any) -> Any:
    result = call_ufunc(ufunc, *items)
    if "over" in raising() and result.dtype.kind in "iu" and _is_scalar_arithmetic(ufunc, items, result):
        operands = (operand_value(as_operand(item), result.native_dtype, ()) for item in items)
        signal(f"scalar {ufunc.__name__}", scalar_flags(ufunc, result.value, *operands))
    return result


def _is_scalar_arithmetic(ufunc: np.ufunc, items: tuple[Any, ...], result: Array) -> bool:
    """Return whether NumPy stays with scalars. A `np.bool` on the left hands the work to the ufunc."""
    if not all(kind_of(x) or isinstance(x, np.generic) or (isinstance(x, Array) and x.is_scalar) for x in items):
        return False
    return getattr(items[0], "dtype", None) != BOOL and not (ufunc is np.absolute and result.dtype.kind == "u")


for _ufunc, _operator in SCALAR_OPERATORS.items():
    implements(_operator)(partial(_operate, _ufunc))
