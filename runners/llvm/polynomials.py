"""The arithmetic that the elementary functions are made of: polynomials, and numbers of twice the precision."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ixir.dialect_emitters.arithmetic import Term
from ixir.runners.llvm.vector_ops import lane_by_lane, rarely

_LONG = 8  # terms of a polynomial. With fewer, the square costs more than the shorter wait saves.


def multiply_add(a: Term, b: Term | float, c: Term | float) -> Term:
    return a.call("multiply_add", b, c)


def fused(a: Term, b: Term | float, c: Term | float) -> Term:
    """Return `a * b + c` with one rounding, also on a processor that has no instruction for it."""
    return a.call("exact_multiply_add", b, c)


def polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    """Evaluate a polynomial whose lowest degree comes first.

    Of a long one, the even and the odd terms are summed side by side, which halves the wait for the result. The
    lowest make up most of the value, and are added in turn, which rounds less.
    """
    if len(coefficients) < _LONG:
        return _horner(x, coefficients)
    square = x * x
    even, odd = (_horner(square, coefficients[first::2]) for first in (2, 3))
    return _horner(x, [*coefficients[:2], even, odd])


def _horner(x: Term, coefficients: Sequence[Term | float]) -> Term:
    return reduce(lambda total, term: multiply_add(total, x, term), coefficients[-2::-1], x.like(coefficients[-1]))


def economised(series: list[float], radius: float, degree: int) -> list[float]:
    """Return nearly the best polynomial of a degree on `[-radius, radius]`: Chebyshev's cancel the higher terms."""
    monic = [[2.0], [0.0, 1.0]]
    while len(monic) < len(series):
        monic.append([a - radius**2 / 4 * b for a, b in zip([0.0, *monic[-1]], [*monic[-2], 0, 0])])
    while len(series) > degree + 1:
        series = [a - series[-1] * b for a, b in zip(series[:-1], monic[len(series) - 1])]
    return series


def unless_tiny(x: Term, result: Term) -> Term:
    """Return `x` in place of the result near 0, for a function that is its argument there, sign and all."""
    return (abs(x) < float(np.finfo(x.dtype).eps) / 4).where(x, result)


def or_libm(needed: Term, name: str, usual: Term, *operands: Term) -> Term:
    """Return the `usual` result, or where it is `needed`, that of C's library."""
    return rarely(needed, lambda: lane_by_lane(lambda x, *rest: x.call(name, *rest), *operands), usual)


class Pair(NamedTuple):
    """A number as the sum of two floats, of which `low` is far smaller."""

    high: Term
    low: Term

    @staticmethod
    def sum(larger: Term, smaller: Term) -> Pair:
        """Add exactly. The first must be 0, or have an exponent that is not below the second's."""
        total = larger + smaller
        return Pair(total, (larger - total) + smaller)

    def times(self, high: Term | float, low: Term | float | None = None) -> Pair:
        product = self.high * high
        rest = multiply_add(self.low, high, fused(self.high, high, -product))
        return Pair(product, rest if low is None else multiply_add(self.high, low, rest))
