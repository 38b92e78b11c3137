"""`jacfwd` and `jacrev`, as they act inside a trace.

The function is traced once, so its writes happen once. Its derivative is then batched over the rows of an identity.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from ixir.frontend.ir.autodiff.forward import forward
from ixir.frontend.ir.autodiff.replay import Recomputation, fresh, without_draws
from ixir.frontend.ir.batching.batcher import batched
from ixir.frontend.ir.builder import building, emit
from ixir.frontend.ir.graph import Graph, Shape, Value, capacity
from ixir.frontend.ir.primitives import Index, Schema, Slice, apply, broadcast, cast, iota, reshape
from ixir.frontend.ir.primitives.movement import move_axis
from ixir.frontend.ir.rules import MappedAxis
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.derivatives import is_differentiating
from ixir.frontend.tracing.effects import recomputed_regions
from ixir.frontend.transforms.differentiated import (
    Differentiated,
    described,
    float_outputs,
    like_result,
    positions,
    reserve,
    split_aux,
)


@dataclass(frozen=True)
class Jacobian:
    """`jacfwd` or `jacrev` with its options."""

    argnums: int | tuple[int, ...]
    has_aux: bool
    is_forward: bool

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        regions = recomputed_regions() if self.is_forward else nullcontext()
        with Differentiated(args, positions(self.argnums, args)) as call, regions:
            result, aux = split_aux(call.call(function, kwargs), self.has_aux)
            if not (outputs := float_outputs(result)[1]):
                raise TypeError(f"a Jacobian needs a function with a float result, and it is {described(result)}")
            blocks = (_by_columns if self.is_forward else _by_rows)(call, outputs)
        rows = (call.chosen(call.arranged(map(Array.result, row)), self.argnums) for row in blocks)
        jacobian = like_result(result, rows)
        return (jacobian, call.with_outer_views(aux)) if self.has_aux else jacobian


def _by_columns(call: Differentiated, outputs: Sequence[Value]) -> list[list[Value]]:
    """Return for each output its derivative by each seed, from one tangent for each of the seeds' elements."""
    if any(seed.dtype.kind == "c" for seed in call.seeds):
        raise TypeError("jacfwd needs real arguments. For complex ones, use jacrev or jvp")
    nodes, tangents, replay = without_draws(call.nodes, call.seeds), fresh(call.seeds), Recomputation()
    with building() as copy:
        replay.nodes(nodes)
    both = forward(copy.nodes, call.seeds, [replay[output] for output in outputs], tangents, reserve)
    both.inputs = tangents
    return [
        [reshape(move_axis(part, 0, output.ndim), (*part.shape[1:], *shape)) for part, shape in parts]
        for output, parts in zip(outputs, _on_identity(both))
    ]


def _by_rows(call: Differentiated, outputs: Sequence[Value]) -> list[list[Value]]:
    """Return the same, from one cotangent for each of the outputs' elements."""
    if any(output.dtype.kind == "c" for output in outputs):
        raise TypeError("jacrev needs a real result. For a complex one, use jacfwd or vjp")
    columns = _on_identity(call.pullback(outputs, masked=True))
    return [
        [reshape(part, (*shape, *part.shape[1:])) for part, shape in (column[place] for column in columns)]
        for place in range(len(outputs))
    ]


def _on_identity(linear: Graph) -> list[list[tuple[Value, Shape]]]:
    """Apply a linear graph to each unit vector of its inputs.

    For each output and input, return the output for each of that input's elements in turn, and the input's shape.
    """
    shapes = [tuple(extents.static(dim, "a Jacobian over a length") for dim in x.shape) for x in linear.inputs]
    *starts, count = accumulate(map(capacity, shapes), initial=0)
    units = []
    for x, shape, start in zip(linear.inputs, shapes, starts):
        square = (count, capacity(shape))
        ones = apply("equal", iota(square, 0), apply("add", iota(square, 1), start))
        units.append(reshape(cast(ones, x.dtype), (count, *x.shape)))
    found = batched(linear, MappedAxis(object(), count), units, is_differentiated=is_differentiating())
    stacks = [value if varies else broadcast(value, (count, *value.shape)) for value, varies in found]
    return [[(_rows(stack, start, capacity(shape)), shape) for shape, start in zip(shapes, starts)] for stack in stacks]


def _rows(stack: Value, start: int, count: int) -> Value:
    return stack if count == stack.shape[0] else emit(Index(Schema((Slice(0, start, start + count, 1),))), stack)
