"""The trigonometric functions, their inverses and `fmod` as plain arithmetic.

A function that takes a `precision` works in float64, and may take fewer terms where the result is for a float32.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.arithmetic.floats import copysign
from ixir.frontend.ir.dtypes import FLOAT32, FLOAT64, DType
from ixir.runners.llvm.polynomials import economised, fused, multiply_add, or_libm, polynomial
from ixir.runners.llvm.vector_ops import rarely

# pi / 2 in three parts, and the angle up to which that is precise enough.
_HALF_PI = {
    FLOAT32: ((1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15), 2.0**16),
    FLOAT64: ((1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33), 2.0**30),
}


@cache
def _wave_tail(first: int, dtype: DType) -> list[float]:
    """Return the sine's or the cosine's series from the power `first` on, as coefficients in `r**2`."""
    series = [0 if k % 2 else (-1) ** ((first + k) // 2) / math.factorial(first + k) for k in range(19)]
    return economised(series, 0.8, 4 if dtype == FLOAT32 else 10)[::2]


def _quarter_turns(x: Term) -> tuple[Term, Term, Term]:
    """Return `n` in the low bits and a small `r` with `|x| = n pi / 2 + r`, and whether `x` is too large for that."""
    parts, largest = _HALF_PI[x.dtype]
    r, rounder = abs(x), 1.5 * 2 ** np.finfo(x.dtype).nmant
    shifted = multiply_add(r, 2 / math.pi, rounder)
    n = shifted - rounder
    for part in parts:
        r = fused(n, -part, r)
    return shifted.bits, r, abs(x) > largest


def _wave(x: Term, name: str) -> Term:
    n, r, is_huge = _quarter_turns(x)
    square = r * r
    sine = multiply_add(square * r, polynomial(square, _wave_tail(3, x.dtype)), r)
    cosine = polynomial(square, [1, -0.5, *_wave_tail(4, x.dtype)])
    quadrant, width = n + (1 if name == "cos" else 0), 8 * x.dtype.itemsize
    flips = quadrant << (width - 2) if name == "cos" else (quadrant << (width - 2)) ^ x.bits
    result = (quadrant & 1).equal(0).where(sine, cosine).bits ^ (flips & -(1 << (width - 1)))
    return or_libm(is_huge, name, result.bitcast(x.dtype), x)


def sin(x: Term) -> Term:
    return _wave(x, "sin")


def cos(x: Term) -> Term:
    return _wave(x, "cos")


def tan(x: Term, precision: DType) -> Term:
    """Add `(sin(r) - r cos(r)) / cos(r)` to `r`, so that the errors are those of a small term."""
    n, r, is_huge = _quarter_turns(x)
    square, cosine = r * r, [-0.5, *_wave_tail(4, precision)]
    excess = polynomial(square, [a - b for a, b in zip([*_wave_tail(3, precision), 0], cosine)])
    near = multiply_add(square * r, excess / polynomial(square, [1, *cosine]), r)
    size = (n & 1).equal(0).where(near, -1 / near)
    return or_libm(is_huge, "tan", (x.bits < 0).where(-size, size), x)


@cache
def _inverse_tail(name: str, precision: DType) -> list[float]:
    """Return the series of `arctan` or `arcsin` from the third power on, as coefficients in `t**2`, for `t <= 0.5`."""
    series = [0.0] * 61
    for k in range(1, 32):
        series[2 * k - 2] = ((-1) ** k if name == "arctan" else math.comb(2 * k, k) / 4**k) / (2 * k + 1)
    return economised(series, 0.5, 10 if precision == FLOAT32 else 24)[::2]


def _turned(quarters: Term, t: Term, square: Term, tail: list[float]) -> Term:
    """Return `quarters * pi / 2 + t + t * square * tail(square)`. Each multiple of pi's first part is exact."""
    (high, low, _), _ = _HALF_PI[FLOAT64]
    return multiply_add(quarters, high, t) + multiply_add(t * square, polynomial(square, tail), quarters * low)


def arctan2(y: Term, x: Term, precision: DType) -> Term:
    """Measure the angle from the nearest axis or diagonal."""
    is_steep, is_behind = abs(y) > abs(x), x.bits < 0
    short, long = is_steep.where(abs(x), abs(y)), is_steep.where(abs(y), abs(x))
    is_diagonal = (short * 2 > long) | short.equal(math.inf)
    scale = (long > 1).where(0.5, x.like(1))  # the sum must not overflow, nor a subnormal lose a bit
    rise = is_diagonal.where((short - long) * scale, short)
    t = short.equal(long).where(0, rise / is_diagonal.where(multiply_add(short, scale, long * scale), long))
    quarters = is_diagonal.where(0.5, is_steep.where(1, x.like(0)))
    t, quarters = (is_steep ^ is_behind).where(-t, t), is_behind.where(2 - quarters, quarters)
    return copysign(_turned(quarters, t, t * t, _inverse_tail("arctan", precision)), y)


def arctan(x: Term, precision: DType) -> Term:
    return arctan2(x, x.like(1), precision)


def _halved(x: Term) -> tuple[Term, Term, Term]:
    """Return whether `|x|` is above 0.5, and there twice the sine of half of `arccos(|x|)`, and that sine's square."""
    is_large = abs(x) > 0.5
    square = is_large.where((1 - abs(x)) * 0.5, x * x)
    return is_large, square.call("sqrt") * 2, square


def arcsin(x: Term, precision: DType) -> Term:
    is_large, chord, square = _halved(x)
    quarters, t = is_large.where(1, x.like(0)), is_large.where(-chord, abs(x))
    return copysign(_turned(quarters, t, square, _inverse_tail("arcsin", precision)), x)


def arccos(x: Term, precision: DType) -> Term:
    is_large, chord, square = _halved(x)
    quarters, t = is_large.where((x < 0).where(2, x.like(0)), 1), is_large.where(copysign(chord, x), -x)
    return _turned(quarters, t, square, _inverse_tail("arcsin", precision))


def fmod(x: Term, y: Term) -> Term:
    """Return the exact remainder. The rounded quotient is at most 1 too large, and either remainder is a float."""
    ratio = abs(x) / abs(y)
    rest = fused(-ratio.call("trunc"), abs(y), abs(x))
    result = copysign((rest < 0).where(rest + abs(y), rest), x)
    is_hard = (ratio >= 2.0 ** np.finfo(x.dtype).nmant) | abs(y).equal(math.inf)
    if x.dtype == FLOAT32:
        return rarely(is_hard, lambda: fmod(x.convert(FLOAT64), y.convert(FLOAT64)).convert(FLOAT32), result)
    return or_libm(is_hard, "fmod", result, x, y)
