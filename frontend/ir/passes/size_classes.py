"""Size classes: keeping a padded loop from paying for a window's whole bound in each iteration.

A row of a CSR matrix, `data[start[r] : start[r + 1]]`, is bounded only by all of `data`. So the work on it is emitted
for a few smaller bounds too, and a branch takes the smallest that holds the row.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from ixir.frontend.ir.builder import building, emit_all
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Dim, Extent, Graph, Node, Value, is_static
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import (
    Broadcast,
    Check,
    Cond,
    Constant,
    Dot,
    Elementwise,
    Index,
    Iota,
    Loop,
    Reduce,
    Reshape,
    Scan,
    Sort,
    Transpose,
    Update,
    While,
    apply,
)
from ixir.frontend.ir.primitives.movement import filled

_RATIO = 32  # the smallest class, and each over the one before
_LEAST_SAVING = 16  # a class is worth its code if the bound is so many times larger
_ANY_BOUND = Broadcast | Check | Constant | Dot | Elementwise | Iota | Reduce | Reshape | Scan | Sort | Transpose


def with_size_classes(function: Function) -> Function:
    bodies = [node.op.body for node in function.graph.walk() if isinstance(node.op, Loop | While)]
    windows = {window for body in bodies for window in _long_windows(body)}
    return replace(function, graph=_Classifier(windows).graph(function.graph)) if windows else function


def _long_windows(body: Graph) -> set[Extent]:
    """Return the extents of a long bound that each iteration works out from what it reads."""
    from_data: set[Value] = set()
    found = set()
    for node in body.walk():
        if isinstance(node.op, Index) or from_data.intersection(node.operands):
            from_data.update(node.results)
        found |= {dim for dim in _extents([node]) if dim.count in from_data and dim.bound >= _RATIO * _LEAST_SAVING}
    return found


def _extents(nodes: Iterable[Node]) -> list[Extent]:
    values = (value for node in nodes for value in (*node.operands, *node.results))
    return [*dict.fromkeys(dim for value in values for dim in value.shape if isinstance(dim, Extent))]


def _takes_any_bound(node: Node) -> bool:
    if isinstance(node.op, Index | Update):  # a static position must lie inside the bound
        axes = [part.axis for part in node.op.schema.slices] + [part.axis for part in node.op.schema.lists]
        return is_static(node.operands[0].shape[axis] for axis in axes)
    return isinstance(node.op, _ANY_BOUND)


class _Classifier(Rewriter):
    def __init__(self, windows: set[Extent]) -> None:
        super().__init__()
        self._windows = windows
        self._outputs: list[Sequence[Value]] = []

    def graph(self, graph: Graph, *, region: bool = False) -> Graph:
        self._outputs.append(graph.output_uses())
        copy = super().graph(graph, region=region)
        self._outputs.pop()
        return copy

    def nodes(self, nodes: Iterable[Node]) -> None:
        runs = [[*run] for _, run in groupby(nodes, _takes_any_bound)]
        for place, run in enumerate(runs):
            touching = [k for k, node in enumerate(run) if self._windows.intersection(_extents([node]))]
            if not (touching and _takes_any_bound(run[0])):
                super().nodes(run)
                continue
            first, end = touching[0], touching[-1] + 1
            later = [*run[end:], *(node for other in runs[place + 1 :] for node in other)]
            super().nodes(run[:first])
            self._stretch(run[first:end], {*self._outputs[-1], *(use for node in later for use in node.uses)})
            super().nodes(run[end:])

    def _stretch(self, nodes: list[Node], needed: set[Value]) -> None:
        """Emit nodes that work on windows under a branch on their lengths, unless a window crosses their bounds."""
        inside: list[Node] = []
        made: dict[Value, Value | None] = {}  # each with the older array that it is a write to
        for node in nodes:
            is_tied = made.keys() & {*node.uses} or self._windows.intersection(_extents([node]))
            if is_tied or isinstance(node.op, Check | Update):
                inside.append(node)
                target = made.get(node.operands[0], node.operands[0]) if isinstance(node.op, Update) else None
                made.update(dict.fromkeys(node.results, target))
            else:
                super().nodes([node])  # the lengths are among these
        windows = [dim for dim in _extents(inside) if dim in self._windows]
        results = {value: target for value, target in made.items() if value in needed}
        targets = [target for target in results.values() if target]
        crossing = [*results, *(use for node in inside for use in node.uses if use not in made)]
        is_closed = not any(dim in self._windows for value in crossing for dim in value.shape)
        # A branch carries each written array in one slot, and in one shape.
        is_carried = len({*targets}) == len(targets) and not any(
            node.op.rearranges and made.get(node.operands[0]) for node in inside
        )
        if not (is_closed and is_carried) or any(dim.count in made for dim in windows):
            super().nodes(inside)
            return
        carried = [self[target] if target else filled(0, *value.type) for value, target in results.items()]
        self.values.update(zip(results, self._from_class(_RATIO, windows, inside, results, carried)))

    def _from_class(
        self,
        size: int,
        windows: list[Extent],
        nodes: list[Node],
        results: dict[Value, Value | None],
        carried: list[Value],
    ) -> Sequence[Value]:
        """Emit the nodes for this class and each larger one."""

        def copy(most: int | None, state: list[Value]) -> list[Value]:
            narrower = _Narrower(windows if most else [], most or 0)
            narrower.values = self.values | {old: new for old, new in zip(results.values(), state) if old}
            narrower.nodes(nodes)
            return [narrower[value] for value in results]

        if size * _LEAST_SAVING > max(dim.bound for dim in windows):
            return copy(None, carried)
        with building([Value(*value.type) for value in carried], region=True) as short:
            short.outputs += copy(size, short.inputs)
        with building([Value(*value.type) for value in carried], region=True) as long:
            long.outputs += self._from_class(size * _RATIO, windows, nodes, results, long.inputs)
        longest, *others = (self[dim.count] for dim in windows)
        for count in others:
            longest = apply("maximum", longest, count)
        return emit_all(Cond(short, long), apply("less_equal", longest, size), *carried)


class _Narrower(Rewriter):
    def __init__(self, windows: list[Extent], most: int) -> None:
        super().__init__()
        self._windows, self._most = windows, most

    def dim(self, dim: Dim) -> Dim:
        if isinstance(dim, Extent) and dim in self._windows:
            return Extent(apply("minimum", self[dim.count], self._most), min(dim.bound, self._most))
        return super().dim(dim)
