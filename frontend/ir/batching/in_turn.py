"""Mapping by the loop that the map stands for, where a graph has effects, or lengths that are too long to pad."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ixir.frontend.errors import internal, refusal
from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Graph, Value, bound, capacity, counts, is_fixed
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.dependence import Varying
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Empty, Loop, Update, dim_value
from ixir.frontend.ir.primitives.collective import Collective, row
from ixir.frontend.ir.rules import MappedAxis
from ixir.frontend.ir.schema import VALID_ROWS

_PUT_ROW = Update(VALID_ROWS)
_MOST_PADDED = 1 << 24  # elements of one example's array


@internal
def is_better_in_turn(body: Graph, axis: MappedAxis, open_bounds: Collection[int]) -> bool:
    """Return whether batching would pad some array to a huge bound, where a loop takes only its real lengths."""
    nodes = [*prune(body).walk()]
    results = [result for node in nodes for result in node.results]
    is_huge = any(not is_fixed(x.shape) and capacity(x.shape) > _MOST_PADDED for x in results)
    if not (is_huge or any(dim in open_bounds for x in results for dim in x.shape)):
        return False
    varying, inner = Varying(axis, body.nodes, body.inputs), set(results)
    is_stacked = all(x in varying and inner.isdisjoint(counts(x.shape)) for x in body.outputs)
    return is_stacked and not any(isinstance(node.op, Collective) for node in nodes)


@internal
def in_turn(body: Graph, axis: MappedAxis, stacks: Sequence[Value], written: Sequence[int]) -> list[tuple[Value, bool]]:
    """Emit a loop that gives what `batched` would. The first outputs are the new rows of the `written` stacks."""
    body, inner = prune(body), {result for node in body.walk() for result in node.results}
    for node in body.walk():
        if isinstance(node.op, Collective) and axis in node.op.axes:
            construct = "a collective in a mapped function that draws random numbers or prints"
            raise refusal(construct, "Draw or print outside the map.", node.location)
    if any(count in inner for output in body.outputs for count in counts(output.shape)):
        construct = "a result of run-time length in a mapped function that draws random numbers or prints"
        raise refusal(construct, "Return an array of fixed length with a mask or a count.")
    rooms = (emit(Empty((axis.size, *x.shape), x.dtype)) for x in body.outputs[len(written) :])
    initial = [*(stacks[position] for position in written), *rooms]
    counter = Value((), INT64, interval=(0, max(bound(axis.size) - 1, 0)))
    carried = [Value(*x.type) for x in initial]
    with building([counter, *carried], region=True) as step:
        sources, copy = dict(enumerate(stacks)) | dict(zip(written, carried)), Rewriter()
        copy.values[axis.index] = counter
        rows = copy.inline(body, [row(stack, counter) for stack in sources.values()])
        step.outputs = [emit(_PUT_ROW, stack, new, counter) for stack, new in zip(carried, rows)]
    return [(result, True) for result in emit_all(Loop(step), dim_value(axis.size), *initial)]
