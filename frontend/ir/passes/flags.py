"""Floating-point flags of which only a check asks whether any item has one, as for a stack of singular matrices.

Reading the flags after each item takes as long as solving a small system. Such flags are read once for a run of items.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ixir.frontend.ir.builder import emit_all
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, Node, Value, capacity
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Check, Elementwise, literal
from ixir.frontend.ir.primitives.ufunc import Ufunc

_MANY = 64  # items


def pool_flags(function: Function) -> Function:
    graph = function.graph
    calls = (node for node in graph.walk() if isinstance(node.op, Ufunc) and node.op.with_flags)
    pooled = {x for x in calls if capacity(x.results[-1].shape) >= _MANY and _is_only_checked(x.results[-1], graph)}
    return replace(function, graph=_Pooler(pooled).graph(graph)) if pooled else function


def _is_only_checked(flags: Value, graph: Graph) -> bool:
    """Return whether the one use of some flags is `check(not flags & bits != 0)`."""
    value = flags
    for function in ("bitwise_and", "not_equal", "logical_not"):
        node = _only_reader(value, graph)
        if not (node and isinstance(node.op, Elementwise) and node.op.function == function):
            return False
        if any(literal(other) is None for other in node.operands[1:]):
            return False
        value = node.result
    node = _only_reader(value, graph)
    return node is not None and isinstance(node.op, Check) and not node.operands[1:]


def _only_reader(value: Value, graph: Graph) -> Node | None:
    readers = [node for node in graph.walk() if value in node.operands]
    graphs = (graph, *(region for node in graph.walk() for region in node.op.regions.values()))
    return readers[0] if len(readers) == 1 and not any(value in each.outputs for each in graphs) else None


class _Pooler(Rewriter):
    def __init__(self, pooled: set[Node]) -> None:
        super().__init__()
        self._pooled = pooled

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if node not in self._pooled:
            return super().rewrite(node, operands)
        assert isinstance(node.op, Ufunc)
        return emit_all(replace(node.op.map_dims(self.dim), pools_flags=True), *operands)
