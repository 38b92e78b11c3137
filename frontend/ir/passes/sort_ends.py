"""Sorts of which a run-time number of ranks is read, as in `np.argsort(x)[:k]`.

Those ranks are mostly a few at one end. A branch tests that, and then the planner need only select them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import INT64, NDArray
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, Node, Type, Value, bound, capacity, is_static
from ixir.frontend.ir.intervals import Interval
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Cond, Empty, Index, Sort, apply, cast, dim_value, literal
from ixir.frontend.ir.primitives.indexing import from_end

LARGE_SORT = 1 << 16  # elements from which the further kernels of a selection are worth compiling
SMALLEST_SELECTED, SHORTEST_SELECTED = 1 << 11, 256  # elements, and those of a row, from which a quickselect pays
_SELECTED_SHARE = 64  # one in so many ranks may be selected
_QUICK = 8  # the same by quickselect, where only the run knows the length
_WIDTHS = (1024, 256, 64, 32, 16, 8)


@dataclass(frozen=True)
class PartialSort(Sort):
    """A sort of which nothing reads a rank outside the `spans`, or else outside pairs of further operands."""

    spans: tuple[range, ...] = ()

    def infer(self, *operands: Value) -> Type:
        return super().infer(operands[0])

    def evaluate(self, *operands: NDArray) -> NDArray:
        return super().evaluate(operands[0])

    def interval(self, *operands: Value) -> Interval | None:
        return super().interval(operands[0])


def select_ends(function: Function) -> Function:
    """Put such a branch around each large sort whose one reader takes a rank or a window that only the run knows."""
    graph = function.graph
    if not any(isinstance(node.op, Sort) for node in graph.walk()):
        return function
    graphs = [graph, *(region for node in graph.walk() for region in node.op.regions.values())]
    uses = Counter(x for each in graphs for items in (each.outputs, *(n.operands for n in each.nodes)) for x in items)
    readers = {
        node
        for each in graphs
        for node in each.nodes
        if _reads_run_time_ranks(node) and uses[node.operands[0]] == 1 and node.operands[0].node in each.nodes
    }
    return replace(function, graph=prune(_Selector(readers).graph(graph))) if readers else function


def _reads_run_time_ranks(node: Node) -> bool:
    if not (isinstance(node.op, Index) and isinstance(node.operands[0].op, Sort)):
        return False
    sorted_, *keys = node.operands
    if capacity(sorted_.shape) < LARGE_SORT or sorted_.operands[0].dtype.kind == "c":
        return False
    points, starts = node.op.schema.split(keys)
    if rank := points.get(sorted_.ndim - 1):
        return not rank.shape and not rank.is_constant and is_static(sorted_.shape)
    return any(window.axis == sorted_.ndim - 1 and abs(window.step) == 1 for window in starts)


def _ranks(op: Index, sorted_: Value, keys: Sequence[Value]) -> tuple[Value, Value]:
    """Emit the lowest and the highest rank that are read."""
    (points, starts), axis = op.schema.split(keys), sorted_.ndim - 1
    if axis in points:
        rank = from_end(cast(points[axis], INT64), dim_value(sorted_.shape[axis]))
        return rank, rank
    window, start = next((window, start) for window, start in starts.items() if window.axis == axis)
    last = apply("add", start, apply("multiply", apply("subtract", dim_value(window.length), 1), window.step))
    return (start, last) if window.step > 0 else (last, start)


def _ends(length: int, low: Value, high: Value) -> dict[range, Value]:
    """Return a span at each end of a row that the ranks may be near, and whether they lie in it."""
    # A window that starts at one end need not look at the other.
    at_start, at_end = literal(high) != length - 1, literal(low) != 0
    width = next((width for width in _WIDTHS if width * _SELECTED_SHARE * max(at_start + at_end, 1) <= length), 0)
    ends = {range(width): apply("less", high, width)} if width and at_start else {}
    if width and at_end:
        ends[range(length - width, length)] = apply("greater_equal", low, length - width)
    return ends


class _Selector(Rewriter):
    def __init__(self, readers: set[Node]) -> None:
        super().__init__()
        self._readers = readers
        self._sorts = {reader.operands[0].node for reader in readers}

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if node in self._sorts:
            return operands  # each arm sorts this itself
        if node not in self._readers:
            return super().rewrite(node, operands)
        sort, read, (x, *keys) = node.operands[0].op, node.op.map_dims(self.dim), operands
        assert isinstance(sort, Sort) and isinstance(read, Index)
        low, high = _ranks(read, x, keys)
        kind = self.shape(node.result.shape), node.result.dtype

        def arm(op: Sort, *ranks: Value) -> Graph:
            with building([Value(*kind)], region=True) as graph:
                graph.outputs.append(emit(read, emit(op, x, *ranks), *keys))
            return graph

        if not is_static(x.shape):
            if capacity(kind[0][-1:]) <= _WIDTHS[0]:
                return [emit(read, emit(PartialSort(sort.positions), x, low, high), *keys)]
            is_few = apply("less", apply("subtract", high, low), apply("floor_divide", dim_value(x.shape[-1]), _QUICK))
            few = arm(PartialSort(sort.positions), low, high)
        elif ends := _ends(bound(x.shape[-1]), low, high):
            is_few = reduce(partial(apply, "logical_or"), ends.values())
            few = arm(PartialSort(sort.positions, tuple(ends)))
        else:
            return [emit(read, emit(sort, x), *keys)]
        return emit_all(Cond(few, arm(sort)), is_few, emit(Empty(*kind)))
