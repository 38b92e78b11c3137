"""Loop distribution: costly work that waits for no earlier trip gets a loop of its own, which threads can share.

In `for p in grid: total += misfit(p)`, the first loop stores each misfit, and the second adds them in order as before.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Extent, Graph, Node, Value, capacity, is_static
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Check, Empty, Index, Loop, Update, While, apply, literal
from ixir.frontend.ir.primitives.collective import row
from ixir.frontend.ir.primitives.native import Native
from ixir.frontend.ir.primitives.ragged import is_pad
from ixir.frontend.ir.schema import VALID_ROWS

_SMALL = 16  # elements of a value that is stored for each trip
_COSTLY = 1 << 10  # elements that a trip must pass over
_COSTLY_IN_ALL = 1 << 17
_GAIN = 4  # times that the first loop's work must exceed the second's
_FEWEST_TRIPS, _MOST_TRIPS = 8, 1 << 20


class _Split(NamedTuple):
    ahead: list[Node]  # the first loop's
    stored: list[Value]
    behind: list[Node]


def distribute_loops(function: Function) -> Function:
    graph = function.graph
    writers = {node for node, _ in function.visible_writes}
    loops = (node for node in graph.walk() if type(node.op) is Loop)
    # Inside another, a loop whose length follows data may be far shorter than its bound.
    chosen = (x for x in loops if x.operands[0].is_constant or x.operands[0].is_size or x in graph.nodes)
    splits = {loop: split for loop in chosen if (split := _split(loop, loop in writers))}
    return replace(function, graph=prune(_Distributor(splits).graph(graph))) if splits else function


def _split(loop: Node, writes_arguments: bool) -> _Split | None:
    body, count = loop.op.regions["body"], loop.operands[0]
    assert count.interval
    most = count.interval[1]
    if most < _FEWEST_TRIPS or (most > _MOST_TRIPS and not count.is_size) or all(x.shape for x in body.outputs):
        return None
    if any(isinstance(node.op, Native) or node.has_effect or is_pad(node) for node in body.walk()):
        return None
    tied, free = set(body.inputs[1:]), []
    for node in body.nodes:
        if tied.isdisjoint(node.uses):
            free.append(node)
        else:
            tied.update(node.results)
    others = set(body.nodes).difference(free)
    checks = (node.op for node in Graph(nodes=[*others]).walk() if isinstance(node.op, Check))
    is_visible = writes_arguments or not all(check.is_limit for check in checks)  # Python would go on past a limit
    # A check that goes ahead would fail before the writes and the checks of earlier trips.
    if is_visible and any(node.can_fail or isinstance(node.op, While) for node in Graph(nodes=free).walk()):
        return None
    summaries = {x for node in free if _work([node]) > _SMALL for x in node.results if _is_small(x)}
    behind = _needed(body, others, body.outputs, summaries)
    used = {*body.outputs, *(x for node in behind for x in node.uses)}
    stored = [x for node in free for x in node.results if x in summaries and x in used]
    ahead = _needed(body, (node for node in free if node.can_fail), stored, set())
    work = _work(ahead)
    pays = work >= max(_COSTLY, _COSTLY_IN_ALL // most, _GAIN * _work(behind))
    checks_twice = any(node.can_fail for node in set(behind).intersection(free))
    return _Split(ahead, stored, behind) if pays and stored and not checks_twice else None


def _is_small(value: Value) -> bool:
    return is_static(value.shape) and capacity(value.shape) <= _SMALL


def _needed(body: Graph, roots: Iterable[Node], values: Iterable[Value], given: set[Value]) -> list[Node]:
    """Return some nodes with all that they and some values depend on, in order. What is `given` needs nothing."""
    found, wanted = set(roots), set(values) - given
    for node in reversed(body.nodes):
        if node in found or not wanted.isdisjoint(node.results):
            found.add(node)
            wanted.update(x for x in node.uses if x not in given)
    return [node for node in body.nodes if node in found]


def _work(nodes: Iterable[Node]) -> int:
    """Return roughly how many elements some nodes pass over."""

    def own(node: Node) -> int:
        if node.op.regions:
            trips = node.operands[0].interval if isinstance(node.op, Loop) else None
            return min(trips[1] if trips else 1, _MOST_TRIPS) * sum(_work(x.nodes) for x in node.op.regions.values())
        touched = node.results if isinstance(node.op, Index) else node.operands[isinstance(node.op, Update) :]
        return max((capacity(x.shape) for x in touched), default=0)

    return sum(map(own, nodes))


class _Distributor(Rewriter):
    def __init__(self, splits: dict[Node, _Split]) -> None:
        super().__init__()
        self._splits = splits

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if not (split := self._splits.get(node)):
            return super().rewrite(node, operands)
        trips, old = operands[0], node.op.regions["body"]
        assert trips.interval
        rows = literal(trips) or Extent(apply("maximum", trips, 0), trips.interval[1])
        blanks = [emit(Empty((rows, *x.shape), x.dtype)) for x in split.stored]
        counter, slots = self.fresh(old.inputs[0]), [Value(*blank.type) for blank in blanks]
        with building([counter, *slots], region=True) as first:
            self.nodes(split.ahead)
            first.outputs = [emit(Update(VALID_ROWS), slot, self[x], counter) for slot, x in zip(slots, split.stored)]
        tables = emit_all(Loop(first), trips, *blanks)
        with building(self.fresh_inputs(old), region=True) as second:
            for x, table in zip(split.stored, tables):
                self.values[x] = row(table, second.inputs[0])
                self.values[x].interval = x.interval
            self.nodes(split.behind)
            second.outputs = [self[x] for x in old.outputs]
        return emit_all(Loop(second), *operands)
