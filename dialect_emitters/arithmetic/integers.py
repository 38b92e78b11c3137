"""Functions of integers and bools. They wrap, and none traps."""

from __future__ import annotations

import operator

from ixir.dialect_emitters.arithmetic.term import COMPARISONS, Rules, Term, instructions
from ixir.frontend.ir.dtypes import BOOL


def _is_positive(x: Term) -> bool:
    return x.known is not None and bool(x.known > 0)


def _divisor(y: Term) -> Term:
    """Return 1 in place of 0 and -1, by which the hardware may trap."""
    if _is_positive(y):
        return y
    return (y.equal(0) | y.equal(-1) if y.dtype.kind == "i" else y.equal(0)).where(1, y)


def _overshoots(rest: Term, y: Term) -> Term:
    """Return whether a truncated quotient lies above the floor."""
    return rest < 0 if _is_positive(y) else rest.not_equal(0) & ((rest ^ y) < 0)


def floor_divide(x: Term, y: Term) -> Term:
    divisor = _divisor(y)
    quotient = x / divisor
    if x.dtype.kind == "i":
        quotient = _overshoots(x % divisor, y).where(quotient - 1, quotient)
        quotient = quotient if _is_positive(y) else y.equal(-1).where(-x, quotient)
    return quotient if _is_positive(y) else y.equal(0).where(0, quotient)


def remainder(x: Term, y: Term) -> Term:
    rest = x % _divisor(y)
    return _overshoots(rest, y).where(rest + y, rest) if x.dtype.kind == "i" else rest


def power(x: Term, y: Term) -> Term:
    """Raise to a power by squaring. A negative exponent has failed its check."""
    result = x.like(1)
    if y.known is not None:
        for bit in bin(max(int(y.known), 0))[2:]:
            result = result * result * x if bit == "1" else result * result
        return result
    for shift in range(8 * x.dtype.itemsize - (x.dtype.kind == "i")):
        result = (y & (1 << shift)).equal(0).where(result, result * x)
        x = x * x
    return result


def left_shift(x: Term, y: Term) -> Term:
    width = 8 * x.dtype.itemsize
    return (y.unsigned < width).where(x << (y & (width - 1)), 0)


def right_shift(x: Term, y: Term) -> Term:
    width = 8 * x.dtype.itemsize
    inside = y.unsigned < width
    return x >> inside.where(y, width - 1) if x.dtype.kind == "i" else inside.where(x >> (y & (width - 1)), 0)


def _same(x: Term) -> Term:
    return x


RULES: Rules = {
    **instructions("add", "subtract", "multiply", "minimum", "maximum", "popcount", *COMPARISONS),
    **dict.fromkeys(("floor", "ceil", "trunc", "conjugate", "real"), _same),
    **dict.fromkeys(("bitwise_and", "logical_and"), operator.and_),
    **dict.fromkeys(("bitwise_or", "logical_or"), operator.or_),
    **dict.fromkeys(("bitwise_xor", "logical_xor"), operator.xor),
    **dict.fromkeys(("invert", "logical_not"), operator.invert),
    **dict.fromkeys(("isnan", "isinf"), lambda x: Term.constant(x.machine, False, BOOL)),
    "isfinite": lambda x: Term.constant(x.machine, True, BOOL),
    "fmin": lambda x, y: x.call("minimum", y),
    "fmax": lambda x, y: x.call("maximum", y),
    "negative": operator.neg,
    "absolute": lambda x: (x < 0).where(-x, x) if x.dtype.kind == "i" else x,
    "sign": lambda x: x.call("minimum", 1).call("maximum", -1 if x.dtype.kind == "i" else 0),
    "floor_divide": floor_divide,
    "remainder": remainder,
    "fmod": lambda x, y: x % _divisor(y),
    "power": power,
    "left_shift": left_shift,
    "right_shift": right_shift,
    "in_range": lambda index, size: (index + size).unsigned < (size + size).unsigned,
}
