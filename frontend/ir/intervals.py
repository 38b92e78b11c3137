"""Interval arithmetic on integers, which proves checks and clamps redundant."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from ixir.frontend.ir.dtypes import DType, limits

Interval: TypeAlias = tuple[int, int]


def within(inner: Interval, outer: Interval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _verdict(always: bool, never: bool) -> Interval:
    """Return the interval of a bool that is known to be always true, never true, or neither."""
    return int(always), int(not never)


def exact(name: str, operands: Sequence[Interval | None]) -> Interval | None:
    """Return the interval of an elementwise result if integers did not wrap. None stands for unknown."""
    match name, operands:
        case "cast", [(a, b)]:
            return a, b
        case "negative", [(a, b)]:
            return -b, -a
        case "absolute", [(a, b)]:
            return max(a, -b, 0), max(-a, b)
        case "popcount", [(_, b)]:
            return 0, b.bit_length()
        case "logical_not", [(a, b)]:
            return _verdict(a == b == 0, a > 0)
        case "where", [_, (a, b), (c, d)]:
            return min(a, c), max(b, d)
        case _, [(a, b), (c, d)]:
            return _binary(name, a, b, c, d)
    return None


def _binary(name: str, a: int, b: int, c: int, d: int) -> Interval | None:
    """Return the interval of a binary function on the intervals `[a, b]` and `[c, d]`."""
    match name:
        case "add":
            return a + c, b + d
        case "subtract":
            return a - d, b - c
        case "multiply":
            corners = a * c, a * d, b * c, b * d
            return min(corners), max(corners)
        case "power" if 0 <= c == d < 64:
            powers = a**c, b**c, min(max(a, 0), b) ** c
            return min(powers), max(powers)
        case "floor_divide" if c > 0:
            return min(a // c, a // d), max(b // c, b // d)
        case "remainder" if c >= 0:
            return 0, max(d - 1, 0)
        case "bitwise_and" if a >= 0 or c >= 0:
            return 0, min(high for low, high in ((a, b), (c, d)) if low >= 0)
        case "right_shift" if a >= 0 and c >= 0:
            return 0, b >> min(c, 64)
        case "minimum":
            return min(a, c), min(b, d)
        case "maximum":
            return max(a, c), max(b, d)
        case "logical_and":
            return _verdict(a > 0 and c > 0, a == b == 0 or c == d == 0)
        case "logical_or":
            return _verdict(a > 0 or c > 0, a == b == c == d == 0)
        case "less":
            return _verdict(b < c, a >= d)
        case "less_equal":
            return _verdict(b <= c, a > d)
        case "greater":
            return _verdict(a > d, b <= c)
        case "greater_equal":
            return _verdict(a >= d, b < c)
        case "equal":
            return _verdict(a == b == c == d, b < c or d < a)
        case "not_equal":
            return _verdict(b < c or d < a, a == b == c == d)
        case "in_range":
            return _verdict(-c <= a and b < c, d == 0 or a >= d or b < -d)
    return None


def wrapped(interval: Interval | None, dtype: DType) -> Interval | None:
    """Return the interval of an exact result once it is stored in a dtype: the dtype's whole range if it may wrap."""
    if dtype.kind not in "biu":
        return None
    return interval if interval and within(interval, limits(dtype)) else limits(dtype)
