"""Batching: turning one example's graph into that of all examples, with a new first axis wherever they differ."""

from __future__ import annotations

from collections.abc import Sequence

from ixir.frontend.errors import TraceError, internal, refusal
from ixir.frontend.ir.batching.ragged import padded
from ixir.frontend.ir.batching.regions import RegionBatching
from ixir.frontend.ir.builder import building, emit
from ixir.frontend.ir.graph import Graph, Node, Shape, Value, counts
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.dependence import Varying, is_smooth
from ixir.frontend.ir.passes.masks import select_masks
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Empty, Nonzero, broadcast, iota, reshape, where
from ixir.frontend.ir.primitives.collective import Collective
from ixir.frontend.ir.primitives.movement import leading
from ixir.frontend.ir.rules import MappedAxis


@internal
def batched(
    body: Graph, axis: MappedAxis, stacks: Sequence[Value], *, is_differentiated: bool = False
) -> list[tuple[Value, bool]]:
    """Emit `body` for all rows of the stacks at once. Return each output, and whether it has the examples' axis."""
    varying = Varying(axis, prune(body).nodes, body.inputs)
    if any(count in varying for output in body.outputs for count in counts(output.shape)):
        raise refusal(
            "a mapped function's result whose length differs between the examples",
            "Return an array of fixed length with a mask or a count, or reduce it inside the function.",
        )
    require_equal_lengths(body, varying, axis)
    for simplify in (select_masks, padded):
        if any(_is_ragged(node, varying) for node in body.walk()):
            body = simplify(body)
            varying = Varying(axis, body.nodes, body.inputs)
    outputs = Batcher(axis, varying, is_differentiated).inline(body, stacks)
    return [(new, old in varying) for new, old in zip(outputs, body.outputs)]


def _is_ragged(node: Node, varying: Varying) -> bool:
    if isinstance(node.op, Nonzero):
        return node.operands[0] in varying
    return any(count in varying for count in counts(node.op.dims()))


def require_equal_lengths(graph: Graph, varying: Varying, axis: MappedAxis) -> None:
    """Refuse a collective whose operand has a length that differs between the examples."""
    for node in graph.walk():
        meets = isinstance(node.op, Collective) and axis in node.op.axes
        if meets and any(count in varying for count in counts(node.operands[0].shape)):
            construct = f"a collective on an array whose length differs along the axis {axis}"
            raise refusal(construct, "Reduce it first, or use a fixed length and a mask.", node.location)


def divergent_collective(node: Node, axis: MappedAxis) -> TraceError:
    """Return the refusal of a collective that some examples of an axis would skip."""
    return refusal(
        f"a collective inside a loop or a branch whose course differs along the axis {axis}",
        "Move it out, or make the condition the same everywhere, as with ix.pmax.",
        node.location,
    )


class Batcher(Rewriter):
    """The `Batch` of one axis. It copies a graph, and applies the `batch` rule wherever a varying value is used."""

    def __init__(self, axis: MappedAxis, varying: Varying, is_differentiated: bool) -> None:
        super().__init__()
        self._is_differentiated = is_differentiated
        self.axis, self.size, self.varying = axis, axis.size, varying
        self.values[axis.index] = iota((axis.size,))
        self.running: Value | None = None
        self.regions = RegionBatching(self)

    def varies(self, value: Value) -> bool:
        return value in self.varying

    def repeated(self, value: Value) -> Value:
        shape = (self.size, *value.shape)
        return emit(Empty(shape, value.dtype)) if isinstance(value.op, Empty) else broadcast(value, shape)

    def stacked(self, value: Value) -> Value:
        return self[value] if self.varies(value) else self.repeated(self[value])

    def stretched(self, value: Value, shape: Shape) -> Value:
        new = self[value]
        if self.varies(value):
            new = reshape(new, (self.size, *[1] * (len(shape) - value.ndim), *new.shape[1:]))
        return broadcast(new, (self.size, *shape))

    @property
    def is_shielding(self) -> bool:
        return self._is_differentiated and self.running is not None

    def shielded(self, value: Value) -> Value:
        new = self.stacked(value)
        if self.running and self.is_shielding and is_smooth(new):
            return where(leading(self.running, new.shape), new, 0)
        return new

    def region(self, graph: Graph) -> Graph:
        with building([Value((self.size, *self.shape(x.shape)), x.dtype) for x in graph.inputs], region=True) as copy:
            self.inline(graph, copy.inputs)
            copy.outputs = [*map(self.stacked, graph.outputs)]
        return copy

    def operand(self, value: Value, shape: Shape) -> Value:
        return self.stretched(value, shape) if value.shape or self.varies(value) else self[value]

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if self.varying.values.isdisjoint(node.uses):
            return super().rewrite(node, operands)
        if self.running and isinstance(node.op, Collective) and self.axis in node.op.axes:
            raise divergent_collective(node, self.axis)
        results = node.op.map_dims(self.dim).batch(node, self)
        return [results] if isinstance(results, Value) else results
