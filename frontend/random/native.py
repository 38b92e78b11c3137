"""The draws that call NumPy's C routines, with no Python in between."""

from __future__ import annotations

from ixir.frontend.ir.dtypes import FLOAT64, INT32, INT64, DType
from ixir.frontend.ir.graph import Shape, Type, Value, capacity, is_static
from ixir.frontend.ir.primitives import apply, constant
from ixir.frontend.ir.primitives.effects import Draw
from ixir.frontend.random.generators import Generator, Method, RandomState
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.effects import emit_effect

# The legacy generator's other routines are not exported.
_ROUTINES = {
    (Generator, "random"): "random_standard_uniform",
    (Generator, "standard_normal"): "random_standard_normal",
    (Generator, "standard_exponential"): "random_standard_exponential",
    (RandomState, "random"): "random_standard_uniform",
}


def _address(method: Method, shape: Shape) -> Value | None:
    return method.twin._address() if is_static(shape) and capacity(shape) else None


def standard(method: Method, shape: Shape, dtype: DType = FLOAT64) -> Value | None:
    """Emit the draws of a method that has no parameters, or return None if they need Python."""
    routine = _ROUTINES.get((method.kind, method.name))
    if routine is None or (address := _address(method, shape)) is None:
        return None
    return emit_effect(Draw(method.what, routine if dtype == FLOAT64 else f"{routine}_f", Type(shape, dtype)), address)[
        0
    ]


def integers(method: Method, low: Value, high: Value, shape: Shape, *, endpoint: bool = False) -> Value | None:
    """Emit draws between two int64 scalars, or return None if they need Python."""
    if (address := _address(method, shape)) is None:
        return None
    check(
        apply("less_equal" if endpoint else "less", low, high), ValueError, "low > high" if endpoint else "low >= high"
    )
    assert low.interval and high.interval
    between = low.interval[0], max(high.interval[1] - (not endpoint), low.interval[0])
    span = mask = apply("subtract", apply("subtract", high, low), int(not endpoint))  # it wraps, to a uint64's bits
    # The legacy generator rejects masked words, and the new one multiplies.
    is_masked = method.kind is RandomState
    for shift in (1, 2, 4, 8, 16, 32) if is_masked else ():
        mask = apply("bitwise_or", mask, apply("right_shift", mask, shift))
    draw = Draw(method.what, "random_bounded_uint64", Type(shape, INT64), between)
    return emit_effect(draw, address, low, span, mask, constant(is_masked, INT32))[0]
