"""Arithmetic on Python ints that may not fit in an int64, as hashes and generators keep them under a mask.

Only the low 64 bits are computed. Sums, products, left shifts and bitwise operators need no more, and a mask makes the
value exact again. Any other use checks that nothing has been lost.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ixir.frontend.ir.dtypes import BOOL, FLOAT64, INT64
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import apply, cast, constant, literal, where
from ixir.frontend.tracing.checks import check

TOO_LARGE = "a Python int left 64 bits inside a jitted function"
UINT64 = np.dtype(np.uint64)


class Bits(NamedTuple):
    """An int's low 64 bits, as an int64, and whether the int equals their signed reading and their unsigned one."""

    low: Value
    is_signed: Value
    is_unsigned: Value

    @staticmethod
    def of(number: int | Value) -> Bits:
        if isinstance(number, Value):
            low = cast(number, INT64)
            return Bits(low, constant(True, BOOL), apply("greater_equal", low, 0))
        low = constant((number + 2**63) % 2**64 - 2**63, INT64)
        return Bits(low, constant(-(2**63) <= number < 2**63, BOOL), constant(0 <= number < 2**64, BOOL))

    @staticmethod
    def settled(low: Value, is_signed: Value, is_unsigned: Value) -> Bits:
        """Without the top bit, each reading implies the other."""
        both = _and(apply("greater_equal", low, 0), _or(is_signed, is_unsigned))
        return Bits(low, _or(is_signed, both), _or(is_unsigned, both))

    def readings(self) -> tuple[Value, Value, Value]:
        """Return the position of the right reading, or 2 if neither is, and then the signed and the unsigned one."""
        first, second, neither = (constant(position, INT64) for position in range(3))
        return where(self.is_signed, first, where(self.is_unsigned, second, neither)), self.low, cast(self.low, UINT64)

    def signed(self) -> Value:
        require(self.is_signed)
        return self.low

    def unsigned(self) -> Value:
        require(_or(self.is_signed, self.is_unsigned))
        check(self.is_unsigned, OverflowError, "Python integer {} out of bounds for uint64", self.low)
        return cast(self.low, UINT64)

    def as_float(self) -> Value:
        require(_or(self.is_signed, self.is_unsigned))
        return where(self.is_signed, cast(self.low, FLOAT64), cast(cast(self.low, UINT64), FLOAT64))


def exact(which: int, *readings: int) -> int:
    """Return the real int, given the contents of its `readings`."""
    if which == len(readings):
        raise OverflowError(TOO_LARGE)
    return readings[which]


def require(fits: Value) -> None:
    check(fits, OverflowError, TOO_LARGE, is_limit=True)


def _and(a: Value, b: Value) -> Value:
    known = [one for one in (a, b) if one.interval == (0, 0)]
    return known[0] if known else apply("logical_and", a, b)


def _or(a: Value, b: Value) -> Value:
    known = [one for one in (a, b) if one.interval == (1, 1)]
    return known[0] if known else apply("logical_or", a, b)


def fits(name: str, x: Value, y: Value, result: Value) -> Value | None:
    """Emit the test that an int64 result has not wrapped. None for an operator that never wraps."""
    match name:
        case "add":
            return apply("equal", apply("less", result, x), apply("less", y, 0))
        case "sub":
            return apply("equal", apply("less", result, x), apply("greater", y, 0))
        case "mul":
            estimate = apply("multiply", cast(x, FLOAT64), cast(y, FLOAT64))
            return apply("less", apply("absolute", apply("subtract", estimate, cast(result, FLOAT64))), 2.0**62)
        case "floordiv":
            return apply("logical_or", apply("not_equal", x, -(2**63)), apply("not_equal", y, -1))
        case "lshift":
            return apply("equal", apply("right_shift", result, y), x)
    return None


def combine(name: str, function: str, x: Bits, y: Bits) -> Bits | Value:
    """Emit an operator, named as in `operator` and as an elementwise function. A comparison gives a bool."""
    if name in ("lshift", "rshift"):
        check(apply("greater_equal", y.signed(), 0), ValueError, "negative shift count")
    is_signed = _and(x.is_signed, y.is_signed)
    if name in ("and", "or", "xor"):
        is_unsigned = (_or if name == "and" else _and)(x.is_unsigned, y.is_unsigned)
        return Bits.settled(apply(function, x.low, y.low), is_signed, is_unsigned)
    if name in ("add", "sub", "mul", "lshift"):
        low = apply(function, x.low, y.low)
        is_exact = fits(name, x.low, y.low, low)
        assert is_exact is not None
        return Bits.settled(low, _and(is_signed, is_exact), constant(False, BOOL))
    is_unsigned = _and(x.is_unsigned, y.is_unsigned)
    signed, unsigned = (apply(function, cast(x.low, dtype), cast(y.low, dtype)) for dtype in (INT64, UINT64))
    if name not in ("rshift", "floordiv", "mod"):
        for operand in (x, y):
            require(_or(operand.is_signed, operand.is_unsigned))
        # Where no reading serves both, one is negative and the other past the int64s.
        mixed = apply(function, x.is_unsigned, y.is_unsigned)
        return where(is_signed, signed, where(is_unsigned, unsigned, mixed))
    if name != "rshift":
        check(
            _or(apply("not_equal", y.low, 0), apply("logical_not", y.is_signed)), ZeroDivisionError, "division by zero"
        )
    if name == "floordiv":
        is_signed = _and(is_signed, fits(name, x.low, y.low, signed) or is_signed)
    require(_or(is_signed, is_unsigned))
    low = where(is_signed, signed, cast(unsigned, INT64))
    is_narrow = (literal(y.low) or 0) > (name == "floordiv") and y.is_signed.interval == (1, 1)
    return low if is_narrow else Bits.settled(low, is_signed, is_unsigned)
