"""Exponentials, logarithms and powers as plain arithmetic.

A function that takes a `precision` works in float64, and may take fewer terms where the result is for a float32.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.arithmetic.floats import copysign, isfinite
from ixir.frontend.ir.dtypes import FLOAT32, FLOAT64, INT32, DType
from ixir.runners.llvm.polynomials import Pair, economised, fused, multiply_add, or_libm, polynomial, unless_tiny
from ixir.runners.llvm.vector_ops import rarely

# ln 2 in two parts. The first is short enough that its product with any exponent is exact.
_LN2 = {
    FLOAT32: (0.693359375, math.log(2) - 0.693359375),
    FLOAT64: (0.6931471803691238, 1.9082149292705877e-10),
}
# The terms of the logarithm's series, by the dtype and the precision that is wanted.
_LOG_TERMS = {(FLOAT32, FLOAT32): 3, (FLOAT64, FLOAT32): 5, (FLOAT64, FLOAT64): 7}
# Each in two parts, the second of which is what the first rounds off.
_TWO_THIRDS = 2 / 3, 3.700743415417188e-17
_LOG2_E = 1.4426950408889634, 2.0355273740931033e-17
_LOG10_E = 0.4342944819032518, 1.098319650216765e-17
_LOG_2 = 0.6931471805599453, 2.3190468138462996e-17
_STEEP = 700.0  # beyond this, `exp` may overflow before a hyperbolic function does
_HUGE = 1e150  # beyond this, a square may overflow


@cache
def _exp_tail(precision: DType, first: int = 2) -> list[float]:
    """Return the series of `exp(r)` from the power `first` on."""
    return economised([1 / math.factorial(k) for k in range(first, 18)], 0.35, 4 if precision == FLOAT32 else 10)


def _nearest_power(x: Term, offset: int) -> tuple[Term, Term]:
    """Return `(k, n)`, where `2**n` is near `exp(x)`. The low bits of `k` are `n + offset`."""
    # Adding 1.5 * 2**nmant rounds to an integer, and leaves it in the low bits.
    rounder = 1.5 * 2 ** np.finfo(x.dtype).nmant + offset
    shifted = multiply_add(x, 1 / math.log(2), rounder)
    return shifted.bits, shifted - rounder


def _reduced(x: Term, offset: int) -> tuple[Term, Term]:
    """Return `k`, and the small `r` with `x = n ln 2 + r`."""
    (k, n), (high, low) = _nearest_power(x, offset), _LN2[x.dtype]
    return k, multiply_add(n, -low, multiply_add(n, -high, x))


def _power_of_two(biased: Term, dtype: DType) -> Term:
    return (biased << np.finfo(dtype).nmant).bitcast(dtype)


def _lift(dtype: DType) -> tuple[int, int]:
    """Return the exponent's bias, and a power of 2 that keeps both factors of `exp` normal where the result is not."""
    return np.finfo(dtype).maxexp - 1, 8 * dtype.itemsize


def _clamped(x: Term) -> Term:
    """Raise an exponent to the one at which the bits of `2**(n + lift)` are those of 0."""
    lowest = -sum(_lift(x.dtype)) * math.log(2)
    return (x < lowest).where(lowest, x)


def _scaled(x: Term, k: Term, small: Term) -> Term:
    """Return `exp(x)` as `2**(n + lift) * small`."""
    bias, lift = _lift(x.dtype)

    def huge() -> Term:
        result = small * _power_of_two(k - 2 * lift, x.dtype) * 4.0**lift
        return (x > (bias + 2) * math.log(2)).where(math.inf, result)

    return rarely(x > (bias - lift) * math.log(2), huge, small * _power_of_two(k, x.dtype))


def exp(x: Term, precision: DType | None = None) -> Term:
    bias, lift = _lift(x.dtype)
    k, r = _reduced(_clamped(x), bias + lift)
    return _scaled(x, k, polynomial(r, [c / 2**lift for c in (1, 1, *_exp_tail(precision or x.dtype))]))


def _exp_of_pair(x: Pair) -> Term:
    """Return the exponential of a pair of float64, nearly always correctly rounded."""
    (bias, lift), (ln2_high, ln2_low), high = _lift(FLOAT64), _LN2[FLOAT64], _clamped(x.high)
    k, n = _nearest_power(high, bias + lift)
    low = (abs(x.high) < 2 * _STEEP).where(x.low, 0)  # which is NaN beside an infinity
    r, lost = Pair.sum(multiply_add(n, -ln2_high, high), multiply_add(n, -ln2_low, low))
    near = fused(r * 0.5, r, r)
    whole = Pair.sum(r.like(1), near)
    rest = multiply_add(lost, whole.high, whole.low + fused(r * 0.5, r, r - near))
    rest = multiply_add(r * r * r, polynomial(r, _exp_tail(FLOAT64, 3)), rest)
    return _scaled(x.high, k, (whole.high + rest) * 2.0**-lift)


def exp2(x: Term, precision: DType) -> Term:
    if precision == FLOAT32:
        return exp(x * math.log(2), precision)
    return _exp_of_pair(Pair(x, x.like(0)).times(*_LOG_2))


def _expm1_in_range(x: Term, precision: DType | None = None) -> Term:
    """Return `2 * (2**(n - 1) * expm1(r) + (2**(n - 1) - 0.5))`, since `2**n` may be just out of range."""
    k, r = _reduced(x, np.finfo(x.dtype).maxexp - 2)
    half = _power_of_two(k, x.dtype)
    near = multiply_add(r * r, polynomial(r, _exp_tail(precision or x.dtype)), r)
    return multiply_add(half, near, half - 0.5) * 2


def expm1(x: Term) -> Term:
    highest = (np.finfo(x.dtype).maxexp + 0.25) * math.log(2)
    return unless_tiny(x, _expm1_in_range((x < -40).where(-40, (x > highest).where(highest, x))))


def tanh(x: Term) -> Term:
    grown = _expm1_in_range((abs(x) > 20).where(20, abs(x)) * 2)
    return unless_tiny(x, copysign(grown / (grown + 2), x))


def sinh(x: Term, precision: DType) -> Term:
    grown = _expm1_in_range(abs(x), precision)
    result = unless_tiny(x, copysign((grown + grown / (grown + 1)) * 0.5, x))
    return or_libm(abs(x) > _STEEP, "sinh", result, x)


def cosh(x: Term, precision: DType) -> Term:
    grown = exp(abs(x), precision)
    return or_libm(abs(x) > _STEEP, "cosh", (grown + 1 / grown) * 0.5, x)


def _split(x: Term) -> tuple[Term, Term]:
    """Return `(n, m)` with `x = 2**n * m` and an `m` near 1."""
    info = np.finfo(x.dtype)
    is_subnormal, lift = (x > 0) & (x < float(info.smallest_normal)), info.nmant + 2
    bits = rarely(is_subnormal, lambda: (x * 2.0**lift).bits - (lift << info.nmant), x.bits)
    exponent = (bits - x.like(math.sqrt(0.5)).bits) >> info.nmant
    return exponent.convert(INT32).convert(x.dtype), (bits - (exponent << info.nmant)).bitcast(x.dtype)


def _unless_special(x: Term, logarithm: Term) -> Term:
    special = x.equal(0).where(-math.inf, (x < 0).where(math.nan, x))
    return ((x > 0) & (x < math.inf)).where(logarithm, special)


@cache
def _log_tail(first: int, terms: int) -> list[float]:
    """Return the series of `2 artanh(s)` from the power `first` on, as coefficients in `s**2`."""
    return economised([0 if k % 2 else 2 / (k + first) for k in range(31)], 0.172, 2 * terms - 2)[::2]


def log(x: Term, precision: DType | None = None, extra: Term | None = None) -> Term:
    """Return `n ln 2 + log(1 + f) + extra`, by the series of `2 artanh(f / (2 + f))`."""
    (n, m), (ln2_high, ln2_low) = _split(x), _LN2[x.dtype]
    f = m - 1
    s, half_square = f / (m + 1), f * f * 0.5
    square, tail = s * s, _log_tail(3, _LOG_TERMS[x.dtype, precision or x.dtype])
    low = n * ln2_low if extra is None else multiply_add(n, ln2_low, extra)
    rest = multiply_add(s * square, polynomial(square, tail), multiply_add(s, half_square, low) - half_square)
    return _unless_special(x, multiply_add(n, ln2_high, f + rest))


def log1p(x: Term, precision: DType | None = None) -> Term:
    """Take the logarithm of `1 + x`. What rounding that sum loses comes back through the derivative."""
    rounded = x + 1
    return unless_tiny(x, log(rounded, precision, (x - (rounded - 1)) / rounded))


def _log_as_pair(x: Term) -> Pair:
    """Return the logarithm of a positive, finite float64 to about 64 bits."""
    (n, m), (ln2_high, ln2_low) = _split(x), _LN2[FLOAT64]
    f, inverse = m - 1, 1 / (m + 1)
    rounded = f * inverse
    s = Pair(rounded, fused(-rounded, f, f - 2 * rounded) * inverse)
    square = s.times(*s)
    third = square.times(*s).times(*_TWO_THIRDS)
    tail = square.high * square.high * s.high * polynomial(square.high, _log_tail(5, 8))
    first = Pair.sum(n * ln2_high, 2 * s.high)
    second = Pair.sum(first.high, third.high)
    rest = multiply_add(n, ln2_low, multiply_add(s.low, 2, third.low)) + first.low + second.low
    return Pair.sum(second.high, rest + tail)


def _log_times(x: Term, factor: tuple[float, float], precision: DType) -> Term:
    """Return a logarithm to another base, which is exact at that base's powers."""
    if precision == FLOAT32:
        return log(x, precision) * factor[0]
    product = _log_as_pair(x).times(*factor)
    return _unless_special(x, product.high + product.low)


def log2(x: Term, precision: DType) -> Term:
    return _log_times(x, _LOG2_E, precision)


def log10(x: Term, precision: DType) -> Term:
    return _log_times(x, _LOG10_E, precision)


def arcsinh(x: Term, precision: DType) -> Term:
    size = log1p(abs(x) + x * x / (1 + multiply_add(x, x, 1).call("sqrt")), precision)
    return or_libm(abs(x) > _HUGE, "arcsinh", copysign(size, x), x)


def arccosh(x: Term, precision: DType) -> Term:
    beyond = x - 1
    result = log1p(beyond + multiply_add(beyond, beyond, beyond * 2).call("sqrt"), precision)
    return or_libm(x > _HUGE, "arccosh", (x < 1).where(math.nan, result), x)


def arctanh(x: Term, precision: DType) -> Term:
    size = abs(x)
    ratio = (size > 1).where(math.nan, size * 2 / (1 - size))
    return unless_tiny(x, copysign(log1p(ratio, precision) * 0.5, x))


def power(x: Term, y: Term, precision: DType) -> Term:
    """The exponential magnifies the logarithm's error, so that has more bits than the result."""
    if precision == FLOAT32:
        size = exp(y * log(abs(x), precision), precision)
    else:
        high, low = _log_as_pair(abs(x))
        size = _exp_of_pair(Pair(_unless_special(abs(x), high), low).times(y))
    is_whole, half = y.call("rint").equal(y), y * 0.5
    signed = (is_whole & half.call("rint").not_equal(half)).where(copysign(size, x), size)
    is_one = y.equal(0) | x.equal(1) | (x.equal(-1) & abs(y).equal(math.inf))
    return is_one.where(1, ((x < 0) & isfinite(x) & ~is_whole).where(math.nan, signed))


def cbrt(x: Term, precision: DType) -> Term:
    """Take a rough root, and for a float64 one step of Newton's method. The root of a cube is exact."""
    root = exp(log(abs(x), FLOAT32) * (1 / 3), precision)
    if precision == FLOAT64:
        better = root + fused(-root, root, abs(x) / root) / (root * 3)
        root = ((root > 0) & (root < math.inf)).where(better, root)
    return copysign(root, x)
