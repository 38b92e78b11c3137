"""Padding a graph whose run-time lengths differ between the examples, so that they can be stacked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Extent, Graph, Node, Shape, Value, bound, bounds, is_static
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.padding import Padder
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Check, Empty, Index, Schema, Slice, Update, Window, constant
from ixir.frontend.ir.primitives.indexing import from_end
from ixir.frontend.ir.primitives.movement import filled


def padded(body: Graph) -> Graph:
    """Pad each extent inside a graph to its bound. Inputs and outputs, whose lengths must not vary, keep theirs."""
    padder = _CheckPadder()
    with building(body.inputs, region=True) as copy:
        for value in (*body.inputs, *body.free_values()):
            if not is_static(value.shape):
                schema, starts = _corner(value.shape)
                padder.values[value] = emit(Update(schema), filled(0, bounds(value.shape), value.dtype), value, *starts)
        padder.nodes(body.nodes)
        for output in body.outputs:
            shape = tuple(Extent(padder[d.count], d.bound) if isinstance(d, Extent) else d for d in output.shape)
            schema, starts = _corner(shape)
            copy.outputs.append(emit(Index(schema), padder[output], *starts))
    return prune(_SpareRow().graph(prune(copy), region=True))


def _corner(shape: Shape) -> tuple[Schema, list[Value]]:
    """Return the schema and the keys that select an array of this shape from its padded buffer."""
    windows = tuple(Window(axis, 1, dim) for axis, dim in enumerate(shape) if isinstance(dim, Extent))
    return Schema(windows=windows), [constant(0, INT64)] * len(windows)


class _CheckPadder(Padder):
    """Pads a graph and keeps its checks, which pass on the padding."""

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if isinstance(node.op, Check):
            return emit_all(node.op, self.filled(node.operands[0], range(operands[0].ndim), True), *operands[1:])
        return super().rewrite(node, operands)


class _SpareRow(Rewriter):
    """Sends the points that an update drops to a spare row, since only back ends on tensors can drop them."""

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if not (isinstance(node.op, Update) and node.op.schema.drops):
            return super().rewrite(node, operands)
        (x, new, first, *keys), axis = operands, node.op.schema.operand_dims[0]
        size = bound(x.shape[axis])
        own = Schema((Slice(axis, 0, size, 1),))
        longer = emit(Update(own), emit(Empty((*x.shape[:axis], size + 1, *x.shape[axis + 1 :]), x.dtype)), x)
        op = replace(node.op, schema=replace(node.op.schema, drops=False, distinct=False))
        written = emit(op, longer, new, from_end(first, constant(size, first.dtype)), *keys)
        return [emit(Update(Schema()), x, emit(Index(own), written))]
