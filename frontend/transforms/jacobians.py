"""`jacfwd` and `jacrev`, as they act inside a trace.

The function is traced once, so its writes happen once. Its derivative is then batched over the rows of an identity.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

from ixir.frontend.ir.autodiff.forward import forward
from ixir.frontend.ir.autodiff.linearity import is_linear
from ixir.frontend.ir.autodiff.replay import Recomputation, fresh, without_draws
from ixir.frontend.ir.batching.batcher import batched
from ixir.frontend.ir.builder import building, emit
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Graph, Shape, Value, capacity, is_static
from ixir.frontend.ir.primitives import (
    Index,
    Schema,
    Slice,
    apply,
    broadcast,
    cast,
    constant,
    dim_value,
    iota,
    literal,
    reshape,
    transpose,
)
from ixir.frontend.ir.primitives.elementwise import summed
from ixir.frontend.ir.primitives.markers import CustomRule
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
            if self.is_forward and _any_complex(call.seeds):
                raise TypeError("jacfwd needs real arguments. For complex ones, use jacrev or jvp")
            if not self.is_forward and _any_complex(outputs):
                raise TypeError("jacrev needs a real result. For a complex one, use jacfwd or vjp")
            is_forward = self.is_forward and (_any_complex(outputs) or _has_forward_mode(call))
            blocks = (_by_columns if is_forward else _by_rows)(call, outputs)
        rows = (call.chosen(call.arranged(map(Array.result, row)), self.argnums) for row in blocks)
        jacobian = like_result(result, rows)
        return (jacobian, call.with_outer_views(aux)) if self.has_aux else jacobian


def _any_complex(values: Sequence[Value]) -> bool:
    return any(x.dtype.kind == "c" for x in values)


def _has_forward_mode(call: Differentiated) -> bool:
    """Return whether each rule of the user's can be transposed. If not, the Jacobian is made by rows."""
    rules = (node.op for node in Graph(nodes=call.nodes).walk() if isinstance(node.op, CustomRule))
    return all(is_linear(rule.backward) for rule in rules)


def _by_columns(call: Differentiated, outputs: Sequence[Value]) -> list[list[Value]]:
    """Return for each output its derivative by each seed, from one tangent for each of the seeds' elements."""
    nodes, tangents, replay = without_draws(call.nodes, call.seeds), fresh(call.seeds), Recomputation()
    with building() as copy:
        replay.nodes(nodes)
    both = forward(copy.nodes, call.seeds, [replay[output] for output in outputs], tangents, reserve())
    both.inputs = tangents
    return [
        [transpose(part, (*range(seed.ndim, part.ndim), *range(seed.ndim))) for seed, part in zip(call.seeds, parts)]
        for parts in _on_identity(both)
    ]


def _by_rows(call: Differentiated, outputs: Sequence[Value]) -> list[list[Value]]:
    """Return the same, from one cotangent for each of the outputs' elements."""
    columns = _on_identity(call.pullback(outputs, masked=True))
    return [[column[place] for column in columns] for place in range(len(outputs))]


def _on_identity(linear: Graph) -> list[list[Value]]:
    """Apply a linear graph to each unit vector of its inputs.

    For each output and input, return the output for each of that input's elements, with the input's axes first.
    """
    sizes = [dim_value(extents.size(x.shape)) for x in linear.inputs]
    *starts, total = accumulate(sizes, partial(apply, "add"), initial=constant(0, INT64))
    count, units = extents.extent(total), []
    numbers = [_numbered(x.shape, start) for x, start in zip(linear.inputs, starts)]
    for x, own in zip(linear.inputs, numbers):
        shape = (count, *x.shape)
        units.append(cast(apply("equal", iota(shape, 0), broadcast(own, shape)), x.dtype))
    found = batched(linear, MappedAxis(object(), count), units, is_differentiated=is_differentiating())
    stacks = [value if varies else broadcast(value, (count, *value.shape)) for value, varies in found]
    return [[_rows(stack, start, own) for start, own in zip(starts, numbers)] for stack in stacks]


def _numbered(shape: Shape, start: Value) -> Value:
    """Emit an array that counts its own elements from `start`."""
    steps = extents.tails(shape)[-2::-1]
    return summed([start, *(apply("multiply", iota(shape, axis), step) for axis, step in enumerate(steps))])


def _rows(stack: Value, start: Value, numbers: Value) -> Value:
    """Emit `stack[numbers]`, as a slice where that is static."""
    first, count = literal(start), capacity(numbers.shape)
    if first is None or not is_static((*stack.shape, *numbers.shape)):
        return emit(Index(Schema(operand_dims=(0,), in_bounds=True, distinct=True)), stack, numbers)
    rows = stack if count == stack.shape[0] else emit(Index(Schema((Slice(0, first, first + count, 1),))), stack)
    return reshape(rows, (*numbers.shape, *stack.shape[1:]))
