"""Copying a graph node by node, which every pass builds on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ixir.frontend.errors import internal
from ixir.frontend.ir.builder import building, emit_all, located
from ixir.frontend.ir.graph import Dim, Extent, Graph, Node, Shape, Value
from ixir.frontend.ir.primitives import Cond, literal
from ixir.frontend.ir.verify import verified


@internal
class Rewriter:
    """Emits a copy of a graph. A pass overrides `rewrite` for the nodes that it changes.

    `values` maps each old value that has been visited to its counterpart. The old graph is never changed.
    """

    def __init__(self) -> None:
        self.values: dict[Value, Value] = {}

    def __getitem__(self, value: Value) -> Value:
        """Return a value's counterpart. One from outside the graph is its own."""
        return self.values.get(value, value)

    def dim(self, dim: Dim) -> Dim:
        """Return a length's counterpart, which is static if its count has become a constant."""
        if not isinstance(dim, Extent):
            return dim
        length: int | None = literal(self[dim.count])
        return Extent(self[dim.count], dim.bound) if length is None else min(max(length, 0), dim.bound)

    def shape(self, shape: Shape) -> Shape:
        return tuple(map(self.dim, shape))

    def fresh(self, value: Value) -> Value:
        """Make a new input as the counterpart of an old one."""
        self.values[value] = Value(self.shape(value.shape), value.dtype, interval=value.interval)
        self.values[value].is_size = value.is_size
        return self.values[value]

    def fresh_inputs(self, graph: Graph) -> list[Value]:
        """Make the counterparts of a graph's inputs. The scalars go first, since they may count an array's axes."""
        made = {value: self.fresh(value) for value in sorted(graph.inputs, key=lambda value: not value.is_size)}
        return [made[value] for value in graph.inputs]

    def graph(self, graph: Graph, *, region: bool = False) -> Graph:
        """Return the rewritten copy of a graph."""
        with building(self.fresh_inputs(graph), region=region) as copy:
            self.nodes(graph.nodes)
            copy.outputs = [self[output] for output in graph.outputs]
        return copy if region else verified(copy)

    def inline(self, graph: Graph, arguments: Sequence[Value]) -> list[Value]:
        """Emit a graph's nodes into the current graph."""
        self.values.update(zip(graph.inputs, arguments))
        self.nodes(graph.nodes)
        return [self[output] for output in graph.outputs]

    def nodes(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            with located(node.location):
                self.values.update(zip(node.results, self.rewrite(node, [self[x] for x in node.operands])))

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        """Emit a node's replacement on the operands' counterparts, and return its results."""
        op = node.op.map_dims(self.dim)
        if regions := op.regions:
            op = replace(op, **{name: self.graph(region, region=True) for name, region in regions.items()})
        return emit_all(op, *operands)


class BranchFolder(Rewriter):
    """Copies only the arm that a branch on a constant takes."""

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if isinstance(node.op, Cond) and (holds := literal(operands[0])) is not None:
            return self.inline(node.op.if_true if holds else node.op.if_false, operands[1:])
        return super().rewrite(node, operands)
