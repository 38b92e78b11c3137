"""A counted loop in the graph, whose body is written on arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ixir.frontend.ir.builder import building, emit_all
from ixir.frontend.ir.dtypes import BOOL, INT64
from ixir.frontend.ir.graph import Value, capacity
from ixir.frontend.ir.primitives import Loop, apply, constant, dim_value
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.extents import Offset
from ixir.frontend.tracing.float_errors import (
    Flags,
    collected,
    raising,
    signal,
)


def looped(start: Offset, stop: Value, step: Callable[..., None], *initial: Value) -> Sequence[Value]:
    """Emit a loop in which `step(i, *arrays)` writes to the arrays for each `i`. Return their final values."""
    trips = apply("maximum", apply("subtract", stop, dim_value(start)), 0)
    assert trips.interval is not None
    if not (trips.interval[1] and any(capacity(value.shape) for value in initial)):
        return initial
    turn, carried = Value((), INT64, interval=(0, trips.interval[1] - 1)), [Value(*value.type) for value in initial]
    # The loop runs to its end, and carries which floating-point errors its steps have signalled.
    errors: Flags = {kind: Value((), BOOL) for kind in raising()}
    with building([turn, *carried, *errors.values()], region=True) as body, collected() as flags:
        flags.update(errors)
        arrays = [*map(Array.of, carried)]
        step(apply("add", turn, dim_value(start)), *arrays)
        body.outputs += [*(array.value for array in arrays), *flags.values()]
    results = emit_all(Loop(body), trips, *initial, *(constant(False) for _ in errors))
    signal("a loop", dict(zip(errors, results[len(initial) :])))
    return results[: len(initial)]
