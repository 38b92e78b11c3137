"""Sorts of which index arrays read ranks that only the run knows, as in `np.nanmedian`.

Each reader's lowest and highest rank are found before the sort, which need then order only what lies between.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, Node, Value, bound, capacity, is_static
from ixir.frontend.ir.interpreter import ancestry
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.passes.sort_ends import SHORTEST_SELECTED, SMALLEST_SELECTED, PartialSort
from ixir.frontend.ir.primitives import (
    Broadcast,
    Constant,
    Elementwise,
    Index,
    Iota,
    Reduce,
    Reshape,
    Sort,
    Transpose,
    cast,
    dim_value,
)
from ixir.frontend.ir.primitives.indexing import from_end

_MOST_READERS = 4
_MOST_RANKS = 8  # that one reader takes from a row, on average
_MOVABLE = (Elementwise, Index, Reshape, Transpose, Broadcast, Reduce, Iota, Constant)


def select_ranks(function: Function) -> Function:
    graph = function.graph
    if not any(type(node.op) is Sort for node in graph.walk()):
        return function
    graphs = [graph, *(region for node in graph.walk() for region in node.op.regions.values())]
    readers: dict[Value, list[Node | None]] = defaultdict(list)
    for each in graphs:
        for reader, used in ((None, each.outputs), *((node, node.operands) for node in each.nodes)):
            for value in used:
                readers[value].append(reader)
    sorts = ((each, node) for each in graphs for node in each.nodes if type(node.op) is Sort)
    found = {node: ranks for each, node in sorts if (ranks := _ranks(each, node, readers[node.result]))}
    return replace(function, graph=prune(_Selector(found).graph(graph))) if found else function


def _ranks(graph: Graph, sort: Node, readers: Sequence[Node | None]) -> tuple[list[Value], list[Node]] | None:
    """Return each reader's ranks and the later nodes that compute them, if those can go before the sort."""
    result, later = sort.result, set(graph.nodes[graph.nodes.index(sort) :])
    if bound(result.shape[-1]) < SHORTEST_SELECTED or capacity(result.shape) < SMALLEST_SELECTED:
        return None
    keys = []
    for reader in readers:
        if reader not in later or not reader or not isinstance(reader.op, Index) or reader.operands[0] is not result:
            return None
        key = reader.op.schema.split(reader.operands[1:])[0].get(result.ndim - 1)
        if key is None or not 0 < capacity(key.shape) <= _MOST_RANKS * capacity(result.shape[:-1]):
            return None
        keys.append(key)
    if len(keys) > _MOST_READERS or (is_static(result.shape) and all(key.is_constant for key in keys)):
        return None  # the planner knows constant ranks
    needed = {node for key in keys for node in ancestry(key)[0]} & later
    if not all(isinstance(node.op, _MOVABLE) for node in needed):
        return None
    return keys, [node for node in graph.nodes if node in needed]


class _Selector(Rewriter):
    def __init__(self, sorts: dict[Node, tuple[list[Value], list[Node]]]) -> None:
        super().__init__()
        self._sorts = sorts

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if node not in self._sorts:
            return super().rewrite(node, operands)
        assert isinstance(node.op, Sort)
        (keys, needed), (x,) = self._sorts[node], operands
        self.nodes(needed)
        ranks = (from_end(cast(self[key], INT64), dim_value(x.shape[-1])) for key in keys)
        ends = [_extreme(function, rank) for rank in ranks for function in ("minimum", "maximum")]
        return [emit(PartialSort(node.op.positions), x, *ends)]


def _extreme(function: str, x: Value) -> Value:
    return emit(Reduce(function, tuple(range(x.ndim))), x) if x.shape else x
