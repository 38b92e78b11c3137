"""Deciding, from the outputs backwards, which kernels there are and what each one inlines."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ixir.dialect_emitters.kernels import policy
from ixir.dialect_emitters.kernels.analysis import Analysis, ProgramPoint, check_groups
from ixir.dialect_emitters.kernels.boxing import Box
from ixir.dialect_emitters.kernels.expr import Element, Expr, Row, RowItem, Var, find
from ixir.dialect_emitters.kernels.lowering import FUSIBLE, at, define, open_loops, selected, visits
from ixir.dialect_emitters.kernels.policy import ElementUse
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, Node, Value, counts
from ixir.frontend.ir.primitives import Check, Nonzero, Scan, Sort, Update
from ixir.frontend.ir.primitives.control import Control
from ixir.frontend.ir.primitives.native import Native
from ixir.frontend.ir.strides import Order


@dataclass(eq=False)
class Draft:
    """A kernel before buffers are known: loops, and expressions that still hold `Element`s."""

    loops: tuple[Var, ...]
    coordinates: list[Expr]
    exprs: list[Expr]
    order: Order
    nodes: dict[Node, None] = field(default_factory=dict)


class Fusion:
    """The kernels of a function, as drafts. Each `Element` in one has a definition to inline, or its value is stored.

    The walk runs backwards, so all of a value's uses are known when the policy decides about it.
    """

    def __init__(self, function: Function) -> None:
        self.analysis = Analysis(function)
        self.definitions: dict[Expr, Expr] = {}  # of the inlined elements
        self.reasons: dict[Value, str] = {}  # why each fusible value that is stored is so
        self.last_reads: dict[Value, int] = {}
        # A node's own kernel; and the kernels that fetch the operands that it needs in memory, or a graph's outputs.
        self.drafts: dict[Node, Draft] = {}
        self.fetches: dict[Node | Graph, list[Draft]] = {}
        self.checks: dict[Node, list[Node]] = {}
        self._uses: dict[Value, dict[tuple[Element, Draft], ElementUse]] = defaultdict(dict)
        self._orders: dict[Value, Order] = dict(zip(function.results, function.orders))
        lengths = [count for result in function.results for count in counts(result.shape)]
        outputs = [*function.graph.outputs, *lengths]
        self._graph(function.graph, outputs, function.orders)

    def _graph(self, graph: Graph, outputs: Sequence[Value], orders: Sequence[Order] = ()) -> None:
        point = self.analysis.points[graph]
        wanted = [*orders, *map(self._order, outputs[len(orders) :])]
        self.fetches[graph] = [self._fetch(value, order, point) for value, order in zip(outputs, wanted)]
        self.checks |= check_groups(graph)
        for node in reversed(graph.nodes):
            if isinstance(node.op, FUSIBLE):
                self._fusible(node)
            else:
                self._anchored(node)

    def _order(self, value: Value) -> Order:
        return self._orders.get(value) or self.analysis.order(value)

    def _fetch(self, value: Value, order: Order, point: ProgramPoint) -> Draft:
        loops, coordinates = open_loops(value.shape, order)
        return self._open(Draft(loops, coordinates, [at(value, coordinates)], order), point)

    def _open(self, draft: Draft, point: ProgramPoint, nodes: Iterable[Node] = ()) -> Draft:
        draft.nodes.update(dict.fromkeys(nodes))
        self._need([*draft.loops, *draft.exprs], draft, point, 0)
        return draft

    def _need(self, exprs: Iterable[Expr], draft: Draft, point: ProgramPoint, depth: int, shared: int = 1) -> None:
        for element in find(Element, exprs):
            value, uses = element.value, self._uses[element.value]
            if (element, draft) not in uses or uses[element, draft].depth < depth:
                uses[element, draft] = ElementUse(element, draft, point, depth, shared)
            self.last_reads[value] = max(self.last_reads.get(value, 0), self.analysis.reached(point, value))

    def _fusible(self, node: Node) -> None:
        value, uses = node.result, self._uses.pop(node.result, {})
        if not uses:
            return
        decision = policy.decide(node, list(uses.values()), self.analysis)
        if decision.action == "store":
            order = self._orders.get(value) or self.analysis.orders.get(value) or policy.free_order(node)
            loops, coordinates = open_loops(value.shape, order)
            draft = Draft(loops, coordinates, [define(node, coordinates)], order)
            self.reasons[value] = decision.reason
            self.drafts[node] = self._open(draft, self.analysis.points[node], [node])
            return
        row = None
        if decision.action == "row":
            outer = next(iter(uses))[0].children[:-1]
            (loop,), _ = open_loops(value.shape[-1:], outer=visits(outer))
            row = Row(loop, define(node, [*outer, loop]))
        for (element, draft), use in uses.items():
            if element not in self.definitions:
                inlined = RowItem(row, element.children[-1]) if row else define(node, element.children)
                self.definitions[element] = inlined
            shared = policy.shared_by_copy(node, use, next(iter(draft.nodes), None))
            draft.nodes[node] = None
            self._need([self.definitions[element]], draft, use.point, use.depth + 1, shared)

    def _anchored(self, node: Node) -> None:
        """Draft the kernels of a node that runs where it stands."""
        point, operands = self.analysis.points[node], node.operands
        slots = node.op.overwritten(operands)
        for slot, result in zip(slots, node.results):
            if result in self._orders:
                self._orders.setdefault(operands[slot], self._orders[result])
        fetched = operands if isinstance(node.op, Control | Box) else [operands[slot] for slot in slots]
        if isinstance(node.op, Native):
            fetched = node.uses
        self.fetches[node] = [self._fetch(value, self._order(value), point) for value in fetched]
        for region in node.op.regions.values():
            carried = zip(region.outputs[::-1], operands[:0:-1])
            self._orders.update((output, self._order(initial)) for output, initial in carried)
            self._graph(region, region.outputs)
        if draft := self._draft(node):
            self.drafts[node] = self._open(draft, point, self.checks.get(node, [node]))

    def _draft(self, node: Node) -> Draft | None:
        match node.op, node.operands:
            case Update(schema), [x, new, *keys]:
                order = _update_order(schema.operand_dims, len(schema.point_shape(keys)), self._order(x))
                loops, coordinates = open_loops(new.shape, order)
                exprs = [at(new, coordinates), *selected(schema, x.shape, keys, coordinates)]
                return Draft(loops, coordinates, exprs, order)
            case Check(), [ok, *_] if node in self.checks:
                loops, coordinates = open_loops(ok.shape)
                exprs = [at(x, coordinates) for check in self.checks[node] for x in check.operands]
                return Draft(loops, coordinates, exprs, ())
            case Scan(axis=axis), [x]:
                order = (*(a for a in self._order(x) if a != axis), axis)
            case Nonzero() | Sort(), [x, *_]:
                order = tuple(range(x.ndim))
            case _:
                return None
        loops, coordinates = open_loops(x.shape, order)
        return Draft(loops, coordinates, [at(operand, coordinates) for operand in node.operands], order)


def _update_order(operand_dims: Sequence[int], rank: int, memory: Order) -> Order:
    """Return the selection's axes in the target's memory order, with the index arrays' at their slowest axis."""
    kept = [axis for axis in sorted(memory) if axis not in operand_dims]
    order: list[int] = []
    for axis in memory:
        order += range(rank) if axis in operand_dims else [rank + kept.index(axis)]
    return tuple(dict.fromkeys(order))
