"""The common elementary functions as plain arithmetic, on scalars and on vectors. A call into libm has one lane.

An element's result is the same in any lane of any vector, and as a scalar.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.arithmetic.floats import copysign, isfinite
from ixir.dialect_emitters.mlir import Module, Operation, ir
from ixir.frontend.ir.dtypes import FLOAT32, FLOAT64, INT32, DType
from ixir.runners.llvm.vector_ops import as_term, lane_by_lane, rarely

# ln 2 in two parts. The first is short enough that its product with any exponent is exact.
_LN2 = {
    FLOAT32: (0.693359375, math.log(2) - 0.693359375),
    FLOAT64: (0.6931471803691238, 1.9082149292705877e-10),
}
# The terms of the logarithm's series, by the dtype and the precision that is wanted.
_LOG_TERMS = {(FLOAT32, FLOAT32): 4, (FLOAT64, FLOAT32): 6, (FLOAT64, FLOAT64): 10}
# pi / 2 in three parts, and the angle up to which that is precise enough.
_HALF_PI = {
    FLOAT32: ((1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15), 2.0**16),
    FLOAT64: ((1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33), 2.0**30),
}


def _multiply_add(a: Term, b: Term | float, c: Term | float) -> Term:
    return a.call("multiply_add", b, c)


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """Evaluate a polynomial whose lowest degree comes first."""
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = _multiply_add(total, x, coefficient)
    return total


def _economised(series: list[float], radius: float, degree: int) -> list[float]:
    """Return nearly the best polynomial of a degree on `[-radius, radius]`: Chebyshev's cancel the higher terms."""
    monic = [[2.0], [0.0, 1.0]]
    while len(monic) < len(series):
        monic.append([a - radius**2 / 4 * b for a, b in zip([0.0, *monic[-1]], [*monic[-2], 0, 0])])
    while len(series) > degree + 1:
        series = [a - series[-1] * b for a, b in zip(series[:-1], monic[len(series) - 1])]
    return series


@cache
def _exp_tail(precision: DType) -> list[float]:
    """Return the coefficients of `(exp(r) - 1 - r) / r**2`."""
    return _economised([1 / math.factorial(k) for k in range(2, 18)], 0.35, 4 if precision == FLOAT32 else 10)


def _reduced(x: Term, offset: int) -> tuple[Term, Term]:
    """Return `(k, r)` with `x = n ln 2 + r` and a small `r`. The low bits of `k` are `n + offset`."""
    high, low = _LN2[x.dtype]
    # Adding 1.5 * 2**nmant rounds to an integer, and leaves it in the low bits.
    rounder = 1.5 * 2 ** np.finfo(x.dtype).nmant + offset
    shifted = _multiply_add(x, 1 / math.log(2), rounder)
    n = shifted - rounder
    return shifted.bits, _multiply_add(n, -low, _multiply_add(n, -high, x))


def _power_of_two(biased: Term, dtype: DType) -> Term:
    return (biased << np.finfo(dtype).nmant).bitcast(dtype)


def exp(x: Term, precision: DType | None = None) -> Term:
    """Return `2**(n + lift) * (exp(r) / 2**lift)`. The lift keeps both factors normal where the result is not."""
    bias, lift = np.finfo(x.dtype).maxexp - 1, 8 * x.dtype.itemsize
    # At the lowest, the first factor's bits are those of 0.
    lowest = -(bias + lift) * math.log(2)
    k, r = _reduced((x < lowest).where(lowest, x), bias + lift)
    small = _polynomial(r, [c / 2**lift for c in (1, 1, *_exp_tail(precision or x.dtype))])

    def huge() -> Term:
        result = small * _power_of_two(k - 2 * lift, x.dtype) * 4.0**lift
        return (x > (bias + 2) * math.log(2)).where(math.inf, result)

    return rarely(x > (bias - lift) * math.log(2), huge, small * _power_of_two(k, x.dtype))


def _expm1_in_range(x: Term) -> Term:
    """Return `2 * (2**(n - 1) * expm1(r) + (2**(n - 1) - 0.5))`, since `2**n` may be just out of range."""
    k, r = _reduced(x, np.finfo(x.dtype).maxexp - 2)
    half = _power_of_two(k, x.dtype)
    near = _multiply_add(r * r, _polynomial(r, _exp_tail(x.dtype)), r)
    return _multiply_add(half, near, half - 0.5) * 2


def _unless_tiny(x: Term, result: Term) -> Term:
    """Return `x` in place of the result near 0, for a function that is its argument there, sign and all."""
    return (abs(x) < float(np.finfo(x.dtype).eps) / 4).where(x, result)


def expm1(x: Term) -> Term:
    highest = (np.finfo(x.dtype).maxexp + 0.25) * math.log(2)
    return _unless_tiny(x, _expm1_in_range((x < -40).where(-40, (x > highest).where(highest, x))))


def tanh(x: Term) -> Term:
    grown = _expm1_in_range((abs(x) > 20).where(20, abs(x)) * 2)
    return _unless_tiny(x, copysign(grown / (grown + 2), x))


def _logarithm(x: Term, precision: DType, extra: Term | None = None) -> Term:
    """Return `n ln 2 + log(1 + f) + extra`, with a small `f`, by the series of `2 artanh(f / (2 + f))`."""
    info, (ln2_high, ln2_low) = np.finfo(x.dtype), _LN2[x.dtype]
    subnormal, lift = x < float(info.smallest_normal), info.nmant + 2
    bits = subnormal.where(x * 2.0**lift, x).bits
    exponent = (bits - x.like(math.sqrt(0.5)).bits) >> info.nmant
    f = (bits - (exponent << info.nmant)).bitcast(x.dtype) - 1
    n = exponent.convert(INT32).convert(x.dtype) - subnormal.where(lift, x.like(0))
    s, half_square = f / (f + 2), f * f * 0.5
    terms = _LOG_TERMS[x.dtype, precision]
    tail = s * s * _polynomial(s * s, [2 / (2 * k + 3) for k in range(terms)])
    low = n * ln2_low if extra is None else _multiply_add(n, ln2_low, extra)
    result = _multiply_add(n, ln2_high, f - (half_square - _multiply_add(s, half_square + tail, low)))
    special = x.equal(0).where(-math.inf, (x < 0).where(math.nan, x))
    return ((x > 0) & (x < math.inf)).where(result, special)


def log(x: Term) -> Term:
    return _logarithm(x, x.dtype)


def log1p(x: Term) -> Term:
    """Take the logarithm of `1 + x`. What rounding that sum loses comes back through the derivative."""
    rounded = x + 1
    return _unless_tiny(x, _logarithm(rounded, x.dtype, (x - (rounded - 1)) / rounded))


def power(x: Term, y: Term) -> Term:
    """Raise a float32 to a power. The exponential magnifies the logarithm's error, so both are in float64."""
    size = exp(y.convert(FLOAT64) * _logarithm(abs(x).convert(FLOAT64), FLOAT32), FLOAT32).convert(FLOAT32)
    is_whole, half = y.call("rint").equal(y), y * 0.5
    signed = (is_whole & half.call("rint").not_equal(half)).where(copysign(size, x), size)
    is_one = y.equal(0) | x.equal(1) | (x.equal(-1) & abs(y).equal(math.inf))
    return is_one.where(1, ((x < 0) & isfinite(x) & ~is_whole).where(math.nan, signed))


@cache
def _wave_tail(first: int, dtype: DType) -> list[float]:
    """Return the sine's or the cosine's series from the power `first` on, as coefficients in `r**2`."""
    series = [0 if k % 2 else (-1) ** ((first + k) // 2) / math.factorial(first + k) for k in range(19)]
    return _economised(series, 0.8, 4 if dtype == FLOAT32 else 10)[::2]


def _wave(x: Term, name: str) -> Term:
    """Return the sine or the cosine, from those of `r` in `|x| = n pi / 2 + r`. Huge angles are left to libm."""
    parts, largest = _HALF_PI[x.dtype]
    r, rounder = abs(x), 1.5 * 2 ** np.finfo(x.dtype).nmant
    shifted = _multiply_add(r, 2 / math.pi, rounder)
    n = shifted - rounder
    for part in parts:
        r = n.call("exact_multiply_add", -part, r)
    square = r * r
    sine = _multiply_add(square * r, _polynomial(square, _wave_tail(3, x.dtype)), r)
    cosine = _polynomial(square, [1, -0.5, *_wave_tail(4, x.dtype)])
    quadrant, width = shifted.bits + (1 if name == "cos" else 0), 8 * x.dtype.itemsize
    flips = quadrant << (width - 2) if name == "cos" else (quadrant << (width - 2)) ^ x.bits
    result = (quadrant & 1).equal(0).where(sine, cosine).bits ^ (flips & -(1 << (width - 1)))
    return rarely(abs(x) > largest, lambda: lane_by_lane(x, lambda item: item.call(name)), result.bitcast(x.dtype))


_EXPANSIONS: dict[str, Callable[..., Term]] = {
    "math.exp": exp,
    "math.expm1": expm1,
    "math.tanh": tanh,
    "math.log": log,
    "math.log1p": log1p,
    "math.powf": power,
    "math.sin": lambda x: _wave(x, "sin"),
    "math.cos": lambda x: _wave(x, "cos"),
}


def _dtype(operation: Operation) -> DType | None:
    """Return the dtype of an operation that has an expansion."""
    if operation.name not in _EXPANSIONS:
        return None
    kind = operation.result.type
    kind = kind.element_type if isinstance(kind, ir.VectorType) else kind
    dtypes = (FLOAT32,) if operation.name == "math.powf" else (FLOAT32, FLOAT64)
    return next((dtype for dtype in dtypes if mlir.scalar_type(dtype) == kind), None)


def is_expanded(operation: Operation) -> bool:
    return _dtype(operation) is not None


def expand(module: Module) -> None:
    for operation in mlir.operations(module, *_EXPANSIONS):
        if (dtype := _dtype(operation)) is not None:
            with ir.InsertionPoint(operation), operation.location:
                expanded = _EXPANSIONS[operation.name](*(as_term(x, dtype) for x in operation.operands))
            operation.result.replace_all_uses_with(expanded.handle)
            operation.erase()
