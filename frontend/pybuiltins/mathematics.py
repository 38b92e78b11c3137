"""The functions of `math` and `cmath` that are more than one elementwise operation, with Python's errors."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import COMPLEX128, FLOAT64, INT64
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import apply
from ixir.frontend.ir.primitives.inner_loops import math_ufunc
from ixir.frontend.numpy.axes import require
from ixir.frontend.numpy.exact_sum import exact_sum
from ixir.frontend.numpy.library_loops import run_loop
from ixir.frontend.numpy.looping import looped
from ixir.frontend.pybuiltins.scalars import on_scalars
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import overrides, version_of
from ixir.frontend.tracing.convert import as_array, is_integer, is_traced
from ixir.frontend.tracing.float_errors import quietly
from ixir.frontend.tracing.numbers import Number, kind_of, number, to_integer
from ixir.frontend.tracing.specialisation import can_specialise
from ixir.frontend.tracing.tracer import Tracer, dispatch
from ixir.frontend.tracing.union import per_alternative

_DOMAIN, _RANGE = "math domain error", "math range error"


def _float(item: Any) -> Any:
    return as_array(item, FLOAT64)


def _int(item: Any) -> Any:
    """Convert as `operator.index` does, to a Python int that may be traced."""
    return number(to_integer(item.value)) if isinstance(item, Tracer) and is_integer(item) else _index(item)


def _index(item: Any) -> int:
    if isinstance(item, Tracer):
        raise TypeError(f"{item.real_type.__name__!r} object cannot be interpreted as an integer")
    return operator.index(item)


def _python(result: Any) -> Any:
    return tuple(map(_python, result)) if isinstance(result, tuple) else number(as_array(result).value)


def _register(original: Any, *arities: int) -> Callable[[Callable[..., Any]], object]:
    """Register a version that is written in NumPy. Its results become Python numbers."""
    return lambda function: on_scalars(original, *arities)(quietly()(lambda *args: _python(function(*args))))


def _in_c(name: str, *args: Any) -> Any:
    """Call a function of C's math library, which is named `tgamma` for `math.gamma`."""
    ufunc = math_ufunc("tgamma" if name == "gamma" else name, len(args))
    return Array.result(run_loop(ufunc, f"math.{name}", [_float(x).value for x in args], [FLOAT64])[0])


def _gamma(name: str, item: Any) -> Any:
    x = _float(item)
    is_pole = (x <= 0) & (x == np.floor(x))
    require(~is_pole | (np.isinf(x) & (name == "lgamma")), ValueError, _DOMAIN)
    result = _in_c(name, x)
    require(~(np.isinf(result) & np.isfinite(x)), OverflowError, _RANGE)
    return result


@_register(math.remainder, 2)
def _remainder(x: Any, y: Any) -> Any:
    result = _in_c("remainder", x, y)
    require(~np.isnan(result) | np.isnan(_float(x)) | np.isnan(_float(y)), ValueError, _DOMAIN)
    return result


@_register(math.ldexp, 2)
def _ldexp(x: Any, i: Any) -> Any:
    if kind_of(i) not in (int, bool):
        raise TypeError("Expected an int as second argument to ldexp.")
    result = np.ldexp(_float(x), as_array(i, INT64))
    require(~(np.isinf(result) & np.isfinite(_float(x))), OverflowError, _RANGE)
    return result


@_register(math.frexp, 1)
def _frexp(x: Any) -> Any:
    mantissa, exponent = np.frexp(_float(x))
    return mantissa, exponent.astype(INT64)


@_register(math.ulp, 1)
def _ulp(x: Any) -> Any:
    size = np.minimum(abs(_float(x)), np.nextafter(np.finfo(FLOAT64).max, 0))
    return np.where(np.isinf(_float(x)), np.inf, np.spacing(size))


for _name in ("gamma", "lgamma"):
    _register(getattr(math, _name), 1)(partial(_gamma, _name))
_register(math.erf, 1)(lambda x: Array.of(apply("erf", _float(x).value)))
_register(math.erfc, 1)(partial(_in_c, "erfc"))
_register(math.modf, 1)(lambda x: np.modf(_float(x)))
_register(math.nextafter, 2)(lambda x, y: np.nextafter(_float(x), _float(y)))
_register(math.hypot, *range(1, 65))(lambda first, *rest: reduce(np.hypot, map(_float, rest), abs(_float(first))))


def _gcd(*items: Any) -> Any:
    """Take magnitudes as Python ints, so that 2**63 is an error and does not wrap."""
    return reduce(lambda a, b: _python(np.gcd(as_array(a), b)), (abs(_int(item)) for item in items))


def _lcm(a: Any, b: Any) -> Any:
    return a // version_of(max)(_gcd(a, b), 1) * b


on_scalars(math.gcd, *range(1, 65))(_gcd)
on_scalars(math.lcm, *range(1, 65))(lambda *items: reduce(_lcm, (abs(_int(item)) for item in items)))


@_register(math.isqrt, 1)
def _isqrt(item: Any) -> Any:
    n = as_array(_int(item))
    require(n >= 0, ValueError, "isqrt() argument must be nonnegative")
    root = np.sqrt(n).astype(INT64)  # at most one too large, where `n` has rounded up to a square
    return root - (root * root > n)


def _falling(divides: bool, n: Any, k: Any = None) -> Any:
    """Return `n * (n - 1) * ...` with `k` factors, over `k!` if it `divides`. No step exceeds the result."""
    n = _int(n)
    k = n if k is None else _int(k)
    require((n >= 0) & (k >= 0), ValueError, "the arguments must be non-negative integers")
    steps = np.where(as_array(k > n), 0, np.minimum(k, n - k) if divides else k)

    def step(i: Value, total: Array) -> None:
        so_far, factor, divisor = number(total.value), n - number(i), number(i) + 1
        common = _gcd(so_far, divisor) if divides else 1
        total[...] = so_far // common * (factor // (divisor // common)) if divides else so_far * factor

    return number(looped(0, as_array(steps).value, step, as_array(k <= n, INT64).value)[0])


on_scalars(math.factorial, 1)(partial(_falling, False))
on_scalars(math.perm, 1, 2)(partial(_falling, False))
on_scalars(math.comb, 2)(partial(_falling, True))


def _on_traced(original: Any) -> Callable[[Callable[..., Any]], object]:
    """Register a version for arguments of any kind, among which is a value that only the run knows."""

    def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        items = [*args, *kwargs.values()]
        is_known = not is_traced(items) or all(
            isinstance(x, Number) and can_specialise(x.value, freely=True) for x in items
        )
        with quietly():
            return original(*args, **kwargs) if is_known else _python(function(*args, **kwargs))

    return lambda function: overrides(original)(partial(per_alternative, partial(call, function)))


def _scalar(item: Any, dtype: Any) -> Any:
    array = as_array(item)
    if array.ndim or (array.dtype.kind == "c" and dtype != COMPLEX128):
        raise TypeError(f"must be a {'' if dtype == COMPLEX128 else 'real '}number, not {item.__class__.__name__}")
    return as_array(array, dtype)


def _isclose(dtype: Any, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    x, y = _scalar(a, dtype), _scalar(b, dtype)
    require(~((_float(rel_tol) < 0) | (_float(abs_tol) < 0)), ValueError, "tolerances must be non-negative")
    gap = abs(x - y)
    is_near = (gap <= rel_tol * abs(x)) | (gap <= rel_tol * abs(y)) | (gap <= abs_tol)
    return (x == y) | (is_near & ~np.isinf(x) & ~np.isinf(y))


def _reals(items: Any) -> Any:
    """Convert an iterable of real numbers to a vector."""
    array = dispatch(np.asarray, items)
    if array.ndim != 1 or array.dtype.kind == "c":
        raise TypeError("must be an iterable of real numbers")
    return _float(array)


@_on_traced(math.dist)
def _dist(p: Any, q: Any, /) -> Any:
    first, second = _reals(p), _reals(q)
    require(first.size == second.size, ValueError, "both points must have the same number of dimensions")
    return np.hypot.reduce(first - second)


def _fsum(items: Any, /) -> Any:
    terms = _reals(items)
    is_finite = np.isfinite(terms)
    special = np.where(is_finite, 0, terms).sum()
    require(~np.isnan(np.where(np.isinf(terms), terms, 0).sum()), ValueError, "-inf + inf in fsum")
    total = exact_sum(np.where(is_finite, terms, 0))
    require(np.isfinite(total), OverflowError, "intermediate overflow in fsum")
    return np.where(is_finite.all(), total, special)


def _fsum_of_any(of_sequence: Callable[..., Any], items: Any, /) -> Any:
    return of_sequence(items if isinstance(items, Tracer | list | tuple) else list(items))


_on_traced(math.fsum)(_fsum)
overrides(math.fsum)(partial(_fsum_of_any, version_of(math.fsum)))
_on_traced(math.isclose)(partial(_isclose, FLOAT64))
_on_traced(cmath.isclose)(partial(_isclose, COMPLEX128))


def _of_complex(ufunc: np.ufunc, item: Any, /) -> Any:
    z = _scalar(item, COMPLEX128)
    result = ufunc(z)
    if ufunc in (np.exp, np.sin, np.cos, np.sinh, np.cosh):
        require(np.isfinite(result) | ~np.isfinite(z), OverflowError, _RANGE)
    require(np.isfinite(result) | ~np.isfinite(z), ValueError, _DOMAIN)
    require(~np.isnan(result) | np.isnan(z), ValueError, _DOMAIN)
    return result


@_on_traced(cmath.log)
def _complex_log(z: Any, base: Any = None, /) -> Any:
    logarithm = _python(_of_complex(np.log, z))
    return logarithm if base is None else logarithm / _python(_of_complex(np.log, base))


@_on_traced(cmath.rect)
def _rect(r: Any, phi: Any, /) -> Any:
    size, angle = _scalar(r, FLOAT64), _scalar(phi, FLOAT64)
    require(~np.isinf(angle) | (size == 0) | np.isnan(size), ValueError, _DOMAIN)
    parts = size * np.cos(angle), np.where(angle == 0, np.sign(size) * angle, size * np.sin(angle))
    return Array.of(apply("complex", *(part.value for part in parts)))


for _name in (
    "sqrt",
    "exp",
    "log10",
    *(a + f + h for f in ("sin", "cos", "tan") for a in ("", "a") for h in ("", "h")),
):
    _on_traced(getattr(cmath, _name))(partial(_of_complex, getattr(np, _name)))
for _name in ("isfinite", "isinf", "isnan"):
    _on_traced(getattr(cmath, _name))(partial(lambda test, z, /: test(_scalar(z, COMPLEX128)), getattr(np, _name)))
_on_traced(cmath.phase)(lambda z, /: np.angle(_scalar(z, COMPLEX128)))
_on_traced(cmath.polar)(lambda z, /: (abs(_scalar(z, COMPLEX128)), np.angle(_scalar(z, COMPLEX128))))
