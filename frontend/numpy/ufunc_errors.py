"""Which floating-point errors each ufunc signals, as functions of its operands and its result.

IEEE 754 gives the rule for a real function: a NaN made from numbers is invalid, and an infinity made from finite
numbers is a division by zero at a pole and an overflow elsewhere. Where NumPy's C code takes several steps, such as
for a complex product, the rule repeats those steps and gathers the errors of each.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ixir.frontend.ir import intervals
from ixir.frontend.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, INT32, DType, limits
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import apply, cast, constant
from ixir.frontend.ir.primitives.elementwise import Symbolic
from ixir.frontend.tracing.float_errors import Flags, Kind, add_flag

# These give no NaN or infinity that they were not given, or NumPy clears their flags.
_SILENT = {
    np.positive, np.negative, np.absolute, np.fabs, np.conjugate, np.copysign, np.heaviside, np.modf, np.frexp,
    np.floor, np.ceil, np.trunc, np.rint, np.maximum, np.minimum, np.fmax, np.fmin, np.deg2rad, np.radians, np.cbrt,
    np.arctan2, np._core.umath.clip,  # type: ignore[attr-defined]
}  # fmt: skip
# Each infinity that these make from finite numbers is exact.
_UNBOUNDED_AT_POLES = {np.log, np.log2, np.log10, np.log1p, np.arctanh, np.arctan}
# The operand whose zero is a pole.
_ZERO_IS_POLE = {np.divide: 1, np.floor_divide: 1, np.divmod: 1, np.reciprocal: 0, np.power: 0, np.float_power: 0}
_DIVISIONS = {np.floor_divide, np.divmod, np.remainder, np.fmod, np.reciprocal}
_ORDERINGS = {np.less, np.less_equal, np.greater, np.greater_equal}
_LARGEST_MULTIPLIED_POWER = 99  # of a complex number


def can_signal(ufunc: np.ufunc, dtype: DType) -> bool:
    return ufunc not in _SILENT if dtype.kind in "fc" else ufunc in _DIVISIONS


def ufunc_flags(ufunc: np.ufunc, result: Value, *operands: Value) -> Flags:
    """Find the errors of one call. The values have the dtypes of NumPy's loop, and `result` is its first."""
    steps = _Steps()
    rule = {"f": _real, "c": _complex}.get(operands[0].dtype.kind, _integer)
    if can_signal(ufunc, operands[0].dtype):
        rule(steps, ufunc, *map(Symbolic, (result, *operands)))
    return steps.flags


class _Steps:
    """Gathers errors, element by element."""

    def __init__(self, flags: Flags | None = None, mask: Any = None) -> None:
        self.flags: Flags = {} if flags is None else flags
        self._mask = mask

    def only(self, mask: Any) -> _Steps:
        """Return the steps of a branch that just these elements take."""
        return _Steps(self.flags, mask if self._mask is None else self._mask & mask)

    def flag(self, kind: Kind, where: Any) -> None:
        add_flag(self.flags, kind, (where if self._mask is None else where & self._mask).value)

    def take(self, ufunc: np.ufunc, *operands: Any) -> Any:
        """Compute a real function, and note its errors."""
        result = ufunc(*operands)
        _by_ieee(self, ufunc, result, *operands)
        return result


def _all(test: Callable[[Any], Any], operands: tuple[Any, ...]) -> Any:
    return reduce(operator.and_, (test(x) for x in operands if isinstance(x, Symbolic) and x.dtype.kind in "fc"))


def _is_number(x: Any) -> Any:
    return ~np.isnan(x)


def _by_ieee(steps: _Steps, ufunc: np.ufunc, result: Any, *operands: Any) -> None:
    steps.flag("invalid", np.isnan(result) & _all(_is_number, operands))
    is_unbounded = np.isinf(result) & _all(np.isfinite, operands)
    if ufunc in _ZERO_IS_POLE:
        is_pole = operands[_ZERO_IS_POLE[ufunc]] == 0
        steps.flag("divide", is_unbounded & is_pole)
        steps.flag("over", is_unbounded & ~is_pole)
    else:
        steps.flag("divide" if ufunc in _UNBOUNDED_AT_POLES else "over", is_unbounded)


def _real(steps: _Steps, ufunc: np.ufunc, result: Any, x: Any, *others: Any) -> None:
    if result.dtype.kind != "f":
        return
    match ufunc:
        case np.nextafter | np.spacing:
            steps.flag("over", np.isinf(result) & np.isfinite(x))
            if ufunc is np.spacing and x.dtype == FLOAT16:
                steps.flag("invalid", ~np.isfinite(x))
        case np.logaddexp | np.logaddexp2:
            a, b = (item.astype(np.promote_types(x.dtype, FLOAT32)) for item in (x, *others))
            steps.flag("invalid", np.isnan(result))  # from comparing the difference with 0
            steps.only(a != b).take(np.subtract, a, b)
        case np.floor_divide | np.divmod:
            (y,) = others
            _by_ieee(steps, ufunc, result, x, y)
            if x.dtype != FLOAT16:  # a quotient that has overflowed is still compared with its floor
                steps.flag("invalid", np.isinf(result) & (y != 0))
            if ufunc is np.divmod:
                steps.flag("invalid", (y == 0) & _is_number(x))
        case _:
            _by_ieee(steps, ufunc, result, x, *others)


def _integer(steps: _Steps, ufunc: np.ufunc, result: Any, *operands: Any) -> None:
    x, divisor = operands[0], operands[-1]
    steps.flag("divide", divisor == 0)
    if ufunc is np.reciprocal:  # a float division, and then a cast of its infinity
        steps.flag("invalid", divisor == 0)
    elif ufunc in (np.floor_divide, np.divmod) and x.dtype.kind == "i":
        steps.flag("over", (x == limits(x.dtype)[0]) & (divisor == -1))


def _complex(steps: _Steps, ufunc: np.ufunc, result: Any, z: Any, *others: Any) -> None:
    x, y = z.real, z.imag
    match ufunc:
        case np.add | np.subtract:
            steps.take(ufunc, x, others[0].real)
            steps.take(ufunc, y, others[0].imag)
        case np.multiply | np.square:
            _fused_product(steps, z, *(others or [z]))
        case np.divide:
            _quotient(steps, z, *others)
        case np.reciprocal:
            _reciprocal(steps, z)
        case np.power | np.float_power:
            _power(steps, result, z, *others)
        case np.sign:
            steps.take(np.hypot, x, y)
        case np.log1p:
            steps.take(np.log, steps.take(np.hypot, x + 1, y))
        case np.expm1:
            _by_ieee(steps, ufunc, result, z)
            steps.take(np.exp, x)
            steps.flag("invalid", np.isinf(y))
        case _ if ufunc in _ORDERINGS:
            (w,) = others
            if result.value.shape:  # NumPy's scalars compare without looking for errors
                steps.flag("invalid", np.isnan(x) | np.isnan(w.real) | (x == w.real) & (np.isnan(y) | np.isnan(w.imag)))
        case _ if result.dtype.kind == "c":
            _by_ieee(steps, ufunc, result, z)
            if ufunc in _INVALID_NANS:
                steps.flag("invalid", _INVALID_NANS[ufunc](x, y))


def _spoils_exp(x: Any, y: Any) -> Any:
    return np.isfinite(x) & np.isnan(y) | np.isnan(x) & _is_number(y) & (y != 0)


# C lets a function signal on an operand with one NaN part. These are the parts for which glibc does.
_INVALID_NANS: dict[np.ufunc, Callable[[Any, Any], Any]] = {
    np.exp: _spoils_exp,
    np.exp2: _spoils_exp,
    np.sinh: lambda x, y: np.isfinite(x) & (x != 0) & np.isnan(y),
    np.sin: lambda x, y: np.isfinite(y) & (y != 0) & np.isnan(x),
    np.tanh: lambda x, y: np.isnan(x) & np.isinf(y),
    np.tan: lambda x, y: np.isnan(y) & np.isinf(x),
}


def _fused_product(steps: _Steps, z: Any, w: Any) -> None:
    """Follow NumPy's vector loop, which does not round the products of the first real part before it adds to them."""
    for factor, other, combine in ((w.real, w.imag, np.subtract), (w.imag, w.real, np.add)):
        term, product = steps.take(np.multiply, z.imag, other), z.real * factor
        is_finite, total = _all(np.isfinite, (z.real, factor)), combine(product, term)
        steps.flag("over", is_finite & np.isfinite(term) & np.isinf(total))
        steps.flag("invalid", ~is_finite & np.isnan(total) & _all(_is_number, (z.real, factor, term)))


def _product(steps: _Steps, z: Any, w: Any) -> Any:
    times = partial(steps.take, np.multiply)
    steps.take(np.subtract, times(z.real, w.real), times(z.imag, w.imag))
    steps.take(np.add, times(z.real, w.imag), times(z.imag, w.real))
    return z * w


def _smith(steps: _Steps, w: Any) -> tuple[Any, Any, Any]:
    """Begin a division by Smith's method. Return which part of the divisor is larger, their ratio and the scale."""
    steps.flag("invalid", np.isnan(w))  # from comparing the parts
    is_wide = abs(w.real) >= abs(w.imag)
    large, small = np.where(is_wide, w.real, w.imag), np.where(is_wide, w.imag, w.real)
    ratio = steps.take(np.divide, small, large)
    return is_wide, ratio, steps.take(np.add, large, small * ratio)


def _reciprocal(steps: _Steps, w: Any) -> None:
    steps.take(np.divide, 1, _smith(steps, w)[2])


def _quotient(steps: _Steps, z: Any, w: Any) -> None:
    by_zero, steps = steps.only(w == 0), steps.only(w != 0)
    is_wide, ratio, scale = _smith(steps, w)
    factor = steps.take(np.divide, 1, scale)
    first, second = np.where(is_wide, z.real, z.imag), np.where(is_wide, z.imag, z.real)
    for combine, part, other in ((np.add, first, second), (np.subtract, second, first)):
        steps.take(np.multiply, steps.take(combine, part, steps.take(np.multiply, other, ratio)), factor)
        by_zero.take(np.divide, part, abs(w.real))


def _power(steps: _Steps, result: Any, z: Any, w: Any) -> None:
    steps, n = steps.only(w != 0), w.real
    steps.flag("invalid", (z == 0) & ~(n > 0))
    steps = steps.only(z != 0)
    is_whole = (w.imag == 0) & (n == np.trunc(n)) & (abs(n) <= _LARGEST_MULTIPLIED_POWER)
    _whole_power(steps.only(is_whole), z, np.where(is_whole, n, 0).astype(INT32))
    steps = steps.only(~is_whole)
    steps.flag("invalid", (w.imag == 0) & np.isnan(n))
    _complex(steps, np.exp, result, _product_in_c(steps, w, np.log(z)))


def _product_in_c(steps: _Steps, z: Any, w: Any) -> Any:
    """Follow C99, which recovers an infinity from a product whose parts have both become NaN."""

    def direction(factor: Any) -> Any:
        parts = (factor.real, factor.imag)
        sizes = (np.where(np.isinf(factor), np.isinf(x).astype(x.dtype), np.where(np.isnan(x), 0, x)) for x in parts)
        return _from_parts(*map(np.copysign, sizes, parts))

    product, recovered = _product(steps, z, w), direction(z) * direction(w)
    terms = (np.isinf(a * b) for a in (z.real, z.imag) for b in (w.real, w.imag))
    is_lost = np.isnan(product.real) & np.isnan(product.imag) & reduce(operator.or_, terms, np.isinf(z) | np.isinf(w))
    infinity = Symbolic(constant(math.inf, recovered.real.dtype))
    parts = (steps.only(is_lost).take(np.multiply, part, infinity) for part in (recovered.real, recovered.imag))
    return np.where(is_lost, _from_parts(*parts), product)


def _from_parts(real: Any, imag: Any) -> Any:
    return Symbolic(apply("complex", real.value, imag.value))


def _whole_power(steps: _Steps, z: Any, n: Any) -> None:
    """Multiply by squaring. The second and the third power skip the product with 1."""
    square = _product(steps.only((n == 2) | (n == 3)), z, z)
    _product(steps.only(n == 3), z, square)
    steps, one = steps.only((n < 0) | (n > 3)), Symbolic(constant(1, z.dtype))
    product: Any = one
    bits = abs(n)
    for _ in range(_LARGEST_MULTIPLIED_POWER.bit_length()):
        is_odd, bits = bits % 2 == 1, bits // 2
        product = np.where(is_odd, _product(steps.only(is_odd), product, z), product)
        z = _product(steps.only(bits > 0), z, z)
    _quotient(steps.only(n < 0), one, product)


def scalar_flags(ufunc: np.ufunc, result: Value, *operands: Value) -> Flags:
    """Find where an operator on NumPy's integer scalars wraps, which the same ufunc does not report."""
    exact = intervals.exact(ufunc.__name__, [operand.interval for operand in operands])
    if exact and intervals.within(exact, limits(result.dtype)):
        return {}
    wrapped: Any = Symbolic(result)
    x, y = Symbolic(operands[0]), Symbolic(operands[-1])
    match ufunc:
        case np.add:
            over = (wrapped < x) != (y < 0)
        case np.subtract:
            over = (wrapped < x) != (y > 0)
        case np.multiply:
            # A product that wraps is off by a multiple of the dtype's range, which no rounding comes near.
            estimate = apply("multiply", *(cast(operand, FLOAT64) for operand in operands))
            over = abs(Symbolic(estimate) - wrapped.astype(FLOAT64)) > math.ldexp(1, 8 * result.dtype.itemsize - 1)
        case _:
            over = x != 0 if result.dtype.kind == "u" else x == limits(result.dtype)[0]
    return {"over": over.value}
