"""The forward analysis of a graph that fusion needs: program points, costs, memory orders and overwrites."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

from ixir.dialect_emitters.kernels.lowering import FUSIBLE
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, Node, Value, capacity, unaliased
from ixir.frontend.ir.primitives import Broadcast, Check, Dot, Elementwise, Index, Iota, Reduce, Transpose
from ixir.frontend.ir.primitives.elementwise import COSTLY_UFUNCS, is_formula
from ixir.frontend.ir.primitives.native import Native
from ixir.frontend.ir.strides import Order, order_like

CHEAP = 6  # operations that cost less to repeat than a store and a load
_HEAVIEST = 64


class ProgramPoint(NamedTuple):
    """Where a kernel runs: its position in program order, and the loops and branches around it, outermost first."""

    position: int
    around: tuple[Node, ...]


class Analysis:
    """Facts about each node and value of a function. They are computed once, and fusion does not change them."""

    def __init__(self, function: Function) -> None:
        # Positions count through regions. A graph's own program point is that of its outputs.
        self.points: dict[Node | Graph, ProgramPoint] = {}
        self.ends: dict[Node, int] = {}
        self.depths: dict[Value, int] = {}  # how many regions enclose the definition
        self._overwritten: dict[Value, list[int]] = {}
        self._number(function.graph, ())
        # The position after which a value can no longer be computed from memory as it then is.
        self.deadlines: dict[Value, float] = {}
        # Roughly how many operations inlining a value costs.
        self.weights: dict[Value, int] = {}
        # The same, without what would then be stored anyway, and with a costly step that only it needs as much more.
        self.own_weights: dict[Value, int] = {}
        self._readers = Counter(x for node in function.graph.walk() for x in set(node.operands))
        # How many gathers it costs. A gather's source and indices are read at different places, so each counts.
        self.gathers: dict[Value, int] = {}
        self._by_lines: set[Value] = set()  # formulas of vectors and positions, which any order suits
        self.orders: dict[Value, Order] = {
            value: order_like(value.shape, described.strides)
            for value, described in zip(function.graph.inputs, function.inputs)
        }
        for node in function.graph.walk():
            self._visit(node)
        # The reshapes and transposes by which a write reaches the caller's memory.
        self.written_through: set[Value] = set()
        for node, slot in function.visible_writes:
            value = node.operands[slot]
            while value is not unaliased(value):
                self.written_through.add(value)
                value = value.operands[0]

    def _number(self, graph: Graph, around: tuple[Node, ...]) -> None:
        self.depths.update(dict.fromkeys(graph.inputs, len(around)))
        for node in graph.nodes:
            position = len(self.points)
            self.points[node] = ProgramPoint(position, around)
            self.depths.update(dict.fromkeys(node.results, len(around)))
            for slot in node.op.overwritten(node.operands):
                target = unaliased(node.operands[slot])
                if not target.is_constant or not isinstance(target.op, FUSIBLE):
                    self._overwritten.setdefault(target, []).append(position)
            for region in node.op.regions.values():
                self._number(region, (*around, node))
            self.ends[node] = len(self.points) - 1
        self.points[graph] = ProgramPoint(len(self.points), around)

    def _visit(self, node: Node) -> None:
        if isinstance(node.op, Native) and node.op.keeps_order:
            first = node.operands[0]
            self.orders.update((result, self.order(first)) for result in node.results if result.ndim == first.ndim)
        if not isinstance(node.op, FUSIBLE):
            for slot, result in zip(node.op.overwritten(node.operands), node.results):
                self.orders[result] = self.order(node.operands[slot])
            return
        position, result = self.points[node].position, node.result
        limits = [limit for use in node.uses for limit in (self.deadlines.get(use, 0), *self._overwritten.get(use, ()))]
        self.deadlines[result] = min((limit for limit in limits if limit > position), default=math.inf)
        if not isinstance(node.op, Reduce | Dot):
            inherited = sum(self.weights.get(operand, 0) for operand in set(node.operands))
            self.weights[result] = min(inherited + isinstance(node.op, Elementwise), _HEAVIEST)
            own = sum(self._passed_on(operand, result) for operand in set(node.operands))
            self.own_weights[result] = min(own + _weight(node), _HEAVIEST)
            operands = node.operands if is_gather(node) else set(node.operands)
            self.gathers[result] = min(sum(self.gathers.get(x, 0) for x in operands) + is_gather(node), _HEAVIEST)
        is_formula_op = isinstance(node.op, Elementwise | Broadcast | Iota | Transpose)
        if is_formula_op and all(map(self._is_by_lines, node.operands)):
            self._by_lines.add(result)
        match node.op:
            case Transpose(perm) if result not in self._by_lines:
                self.orders[result] = tuple(map(perm.index, self.order(node.operands[0])))
            case Elementwise() | Index():
                like = [x for x in node.operands if x in self.orders and x.ndim == result.ndim]
                if like and not (isinstance(node.op, Index) and node.op.schema.operand_dims):
                    self.orders[result] = self.orders[like[0]]

    def _is_by_lines(self, value: Value) -> bool:
        return value in self._by_lines or sum(dim != 1 for dim in value.shape) <= 1

    def _passed_on(self, operand: Value, result: Value) -> int:
        """Return what an operand adds to a result's own weight."""
        weight = self.own_weights.get(operand, 0)
        if operand.node and is_costly(operand.node):
            weight = CHEAP + 1 if capacity(operand.shape) == capacity(result.shape) > 1 else 0
        # What is heavy is computed apart if it is read twice or broadcast.
        is_apart = self._readers[operand] > 1 or capacity(operand.shape) < capacity(result.shape)
        return 0 if weight > CHEAP and is_apart else weight

    def order(self, value: Value) -> Order:
        """Return the order of axes in which computing the value reads memory most evenly."""
        return self.orders.get(value, tuple(range(value.ndim)))

    def reached(self, point: ProgramPoint, value: Value) -> int:
        """Return the last position at which a kernel reads a value.

        In a loop that the value is outside, that is its end.
        """
        crossed = point.around[self.depths.get(value, 0) :]
        return self.ends[crossed[0]] if crossed else point.position


def _weight(node: Node) -> int:
    if not isinstance(node.op, Elementwise):
        return 0
    if _picks_a_plane(node.operands[0] if node.op.function == "where" else node.result):
        return 0  # whoever reads one plane gets its side alone
    tests_range = node.op.function == "cast" and node.operands[0].dtype.kind == "f" and node.result.dtype.kind in "iu"
    return 4 if tests_range else 1


def _picks_a_plane(value: Value) -> bool:
    """Return whether a value tells the planes of a stack of formulas apart, as in the result of `np.indices`."""
    match value.op, value.operands:
        case Elementwise("equal"), [Value(op=Iota(axis=0)), number]:
            return value.ndim > 1 and number.is_constant and not number.shape
    return False


def is_position(value: Value) -> bool:
    """Return whether a value is index arithmetic. That stays visible, so that it can become a stride."""
    is_integer = isinstance(value.op, Elementwise) and value.dtype.kind == "i"
    return (is_integer and (capacity(value.shape) == 1 or is_formula(value))) or _picks_a_plane(value)


def is_costly(node: Node) -> bool:
    if not isinstance(node.op, Elementwise):
        return isinstance(node.op, Reduce)
    is_length = node.op.function == "absolute" and node.operands[0].dtype.kind == "c"
    return is_length or (node.op.function in COSTLY_UFUNCS and not is_position(node.result))


def is_gather(node: Node) -> bool:
    return isinstance(node.op, Index) and any(key.shape for key in node.operands[1:])


def check_groups(graph: Graph) -> dict[Node, list[Node]]:
    """Return the runs of checks that one pass over their common shape can make, by the last of each.

    What stands between them is pure, and every gather clamps, so a check may wait for the next.
    """
    groups: dict[Node, list[Node]] = {}
    run: list[Node] = []
    for node in graph.nodes:
        if isinstance(node.op, Check):
            shape = node.operands[0].shape
            joins = run and capacity(shape) > 1 and shape == run[-1].operands[0].shape
            run = [*groups.pop(run[-1]), node] if joins else [node]
            groups[node] = run
        elif node.op.overwritten(node.operands) or node.op.regions or node.has_effect:
            run = []
    return groups
