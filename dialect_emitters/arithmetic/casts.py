"""Casts between any two dtypes."""

from __future__ import annotations

from ixir.dialect_emitters.arithmetic.floats import isnan
from ixir.dialect_emitters.arithmetic.term import Term
from ixir.frontend.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, INT32, DType, component, limits


def cast(x: Term, dtype: DType) -> Term:
    if x.dtype == dtype:
        return x
    match x.dtype.kind, dtype.kind:
        case "c", "c":
            return cast(x.real, component(dtype)).complex(cast(x.imag, component(dtype)))
        case "c", "b":
            return x.real.not_equal(0) | x.imag.not_equal(0)
        case "c", _:
            return cast(x.real, dtype)
        case _, "c":
            return cast(x, component(dtype)).complex(0)
        case _, "b":
            return x.not_equal(0)
    if x.dtype == FLOAT16:
        return cast(x.convert(FLOAT32), dtype)
    if dtype == FLOAT16:
        return (_rounded_to_odd(x) if x.dtype == FLOAT64 else x.convert(FLOAT32)).convert(FLOAT16)
    if x.dtype.kind != "f" or dtype.kind == "f":
        return x.convert(dtype)
    return _wrapped(x, dtype) if dtype.itemsize < INT32.itemsize else _saturated(x, dtype)


def _wrapped(x: Term, dtype: DType) -> Term:
    """Keep the low bits of an int32, as x86-64 does. They are 0 for a float that no int32 holds."""
    return (abs(x) < 2.0**31).where(x, 0).convert(INT32).convert(dtype)


def _saturated(x: Term, dtype: DType) -> Term:
    low, high = limits(dtype)
    too_large = x >= float(high + 1)
    inside = too_large.where(0, (x > float(low)).where(x, isnan(x).where(0, x.like(float(low)))))
    return too_large.where(high, inside.convert(dtype))


def _rounded_to_odd(x: Term) -> Term:
    """Return a float32 that rounds to the same float16 as the float64 does. Processors lack that conversion."""
    near = x.convert(FLOAT32)
    back = near.convert(FLOAT64)
    truncated = (abs(back) > abs(x)).where(near.bits - 1, near.bits)
    return ((back < x) | (back > x)).where(truncated | 1, truncated).bitcast(FLOAT32)
