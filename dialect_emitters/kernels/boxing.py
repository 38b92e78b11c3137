"""Boxing: large ragged slots as blocks of the heap that change hands, so that nothing is padded or copied.

A *box* holds one block. `Box` puts an array into it, dense at its own lengths, and `Unbox` takes it out again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace

from ixir.dialect_emitters.kernels.expr import Buffer
from ixir.dialect_emitters.kernels.groups import Groups
from ixir.dialect_emitters.kernels.sizes import can_follow_sizes
from ixir.dialect_emitters.kernels.slot_sums import OwnLengths, connected
from ixir.frontend.ir.builder import building, emit_all
from ixir.frontend.ir.dtypes import BOOL
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, Node, Primitive, Type, Value, capacity
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.joins import Private
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Cond, Elementwise, Empty, constant, ragged
from ixir.frontend.ir.primitives.control import Control
from ixir.frontend.ir.primitives.indexing import Selection
from ixir.frontend.ir.primitives.sources import Shaped

_SMALLEST = 1 << 20  # bytes. Less fits on a thread's stack, and a GPU need not wait for its lengths


@dataclass(frozen=True)
class Box(Private, Primitive):
    """`box(x)`. Only the planner sees it."""

    has_effect = True
    title = "box"
    box: Buffer

    def infer(self, *operands: Value) -> list[Type]:
        return []


@dataclass(frozen=True)
class Unbox(Private, Shaped):
    """`unbox()`: the array that was put in last, or anything if there is none."""

    has_effect, is_deterministic = True, False
    title = "unbox"
    box: Buffer

    def infer(self, *operands: Value) -> Type:
        return Type(self.shape, self.box.dtype)


def box_ragged_slots(function: Function) -> Function:
    """Give a box to each large slot that only pads fill and only crops read."""
    graph = function.graph
    if not any(isinstance(node.op, Selection) and node.op.schema.is_ragged for node in graph.walk()):
        return function
    boxes = dict(_Slots(graph).boxes())
    if axes := _beyond_boxes(graph, boxes):
        graph = prune(OwnLengths(axes).graph(graph), carried=True)
        boxes = dict(_Slots(graph).boxes())
    return replace(function, graph=prune(_Boxer(boxes).graph(graph), carried=True) if boxes else graph)


def _is_large(value: Value) -> bool:
    return can_follow_sizes(value.dtype, capacity(value.shape), _SMALLEST)


def _beyond_boxes(graph: Graph, boxes: Container[Value]) -> dict[Value, list[int]]:
    """Return the padded axes of each value in the groups that a crop reads, and not from a box."""
    cropped = {node.operands[0] for node in graph.walk() if ragged.is_crop(node) and node.operands[0] not in boxes}
    return {x: axes for group, axes in connected(graph, _is_large) if not cropped.isdisjoint(group) for x in group}


def _is_choice(value: Value) -> bool:
    return isinstance(value.op, Elementwise) and value.op.function == "where" and not value.operands[0].shape


def _is_padded(value: Value) -> bool:
    """Return whether a value is nothing, a padded array, or one of several such."""
    if _is_choice(value):
        return all(map(_is_padded, value.operands[1:]))
    node = value.node
    return node is not None and (isinstance(node.op, Empty) or ragged.is_any_pad(node))


class _Slots:
    """The regions' inputs and the loops' and branches' results, in groups through which one array flows."""

    def __init__(self, graph: Graph) -> None:
        self._groups = Groups[Value]()
        self._sources: dict[Value, list[Value]] = {}  # of each result: its operand, and the regions' outputs
        self._uses: dict[Value, list[bool]] = defaultdict(list)  # whether a box could serve each
        self._visit(graph, is_region=False)

    def _visit(self, graph: Graph, *, is_region: bool) -> None:
        fresh = set(graph.inputs)  # what no later loop or branch can have replaced in its box
        for node in graph.nodes:
            for operand in node.operands:
                self._uses[operand].append(ragged.is_crop(node) and operand in fresh)
            if isinstance(node.op, Control):
                self._control(node)
                fresh = set(node.results)
        own = {*graph.inputs, *(result for node in graph.nodes for result in node.results)}
        for output in graph.outputs:
            self._uses[output].append(is_region and output in own)

    def _control(self, node: Node) -> None:
        regions = node.op.regions.values()
        for region in regions:
            self._visit(region, is_region=True)
        for slot, result in enumerate(node.results, -len(node.results)):
            self._sources[result] = [node.operands[slot], *(region.outputs[slot] for region in regions)]
            self._groups.join(result, *(region.inputs[slot] for region in regions))
        for result in node.results:
            self._groups.join(result, *(source for source in self._sources[result][1:] if source in self._groups))

    def boxes(self) -> Iterator[tuple[Value, Buffer]]:
        for group in self._groups.distinct():
            first, results = group[0], [value for value in group if value in self._sources]
            if not _is_large(first):
                continue
            sources = [source for result in results for source in self._sources[result] if source not in group]
            is_one_array = len({result.node for result in results}) == len(results)
            is_read_once = all(self._uses[value] in ([], [True]) for value in group)
            is_ragged = all(map(_is_padded, sources)) and not all(isinstance(x.op, Empty) for x in sources)
            if is_one_array and is_read_once and is_ragged:
                box = Buffer(first.dtype, 0, "box", "it takes an array of any lengths through a loop or a branch")
                yield from ((value, box) for value in group)


class _Boxer(Rewriter):
    """Fills each box just before a region starts or ends. The slot is left with a scalar that nothing reads."""

    def __init__(self, boxes: dict[Value, Buffer]) -> None:
        super().__init__()
        self._boxes = boxes

    def fresh(self, value: Value) -> Value:
        if value not in self._boxes:
            return super().fresh(value)
        return self.values.setdefault(value, Value((), BOOL))

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if ragged.is_crop(node) and node.operands[0] in self._boxes:
            return emit_all(Unbox(self.shape(node.result.shape), self._boxes[node.operands[0]]))
        if not isinstance(node.op, Control):
            return super().rewrite(node, operands)
        regions = {name: self._region(region, node) for name, region in node.op.regions.items()}
        return emit_all(replace(node.op, **regions), *self._passed(node.operands, node))

    def _region(self, graph: Graph, node: Node) -> Graph:
        with building(self.fresh_inputs(graph), region=True) as copy:
            self.nodes(graph.nodes)
            copy.outputs = self._passed(graph.outputs, node)
        return copy

    def _passed(self, values: Sequence[Value], node: Node) -> list[Value]:
        passed = [self[value] for value in values]
        for slot, result in enumerate(node.results, -len(node.results)):
            if result in self._boxes:
                self._fill(self._boxes[result], values[slot])
                passed[slot] = constant(False)
        return passed

    def _fill(self, box: Buffer, value: Value) -> None:
        if value in self._boxes or isinstance(value.op, Empty):
            return
        if not _is_choice(value):
            emit_all(Box(box), self[value.operands[1]])
            return
        arms = []
        for alternative in value.operands[1:]:
            with building(region=True) as arm:
                self._fill(box, alternative)
            arms.append(arm)
        emit_all(Cond(*arms), self[value.operands[0]])
