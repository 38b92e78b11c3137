"""A counted loop in the graph, whose body is written on arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ixir.frontend.builder import building, emit_all
from ixir.frontend.dtypes import INT64
from ixir.frontend.graph import Value, capacity
from ixir.frontend.primitives import Loop, apply, dim_value
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.extents import Offset


def looped(start: Offset, stop: Value, step: Callable[..., None], *initial: Value) -> Sequence[Value]:
    """The arrays that `step(i, *arrays)` leaves, after writing to them for each `i` in a range."""
    trips = apply("maximum", apply("subtract", stop, dim_value(start)), 0)
    assert trips.interval is not None
    if not (trips.interval[1] and any(capacity(value.shape) for value in initial)):
        return initial
    turn, carried = Value((), INT64, interval=(0, trips.interval[1] - 1)), [Value(*value.type) for value in initial]
    with building([turn, *carried], region=True) as body:
        arrays = [*map(Array.of, carried)]
        step(apply("add", turn, dim_value(start)), *arrays)
        body.outputs += [array.value for array in arrays]
    return emit_all(Loop(body), trips, *initial)
