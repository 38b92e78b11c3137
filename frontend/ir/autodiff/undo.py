"""Undo logs. A loop that reads all of an array and changes little of it saves only what it overwrites.

The backward pass starts from the final array, and takes back one iteration's writes before each step.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from ixir.frontend.ir.autodiff.records import Record, most_trips
from ixir.frontend.ir.autodiff.replay import fresh
from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.graph import Graph, Node, Value, capacity, counts, is_fixed
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Cond, Index, Loop, Update, apply
from ixir.frontend.ir.primitives.control import Control
from ixir.frontend.ir.primitives.movement import moved_back

_SAVING = 4  # a log must be so many times smaller than the array


class _Writes(NamedTuple):
    """The log of one carried array in one region."""

    record: Record
    chain: list[Node]  # the nodes that lead from the region's input to its output, last first
    inner: dict[Node, list[_Writes]]
    size: int  # an estimate of the elements that one run saves


@dataclass
class Undo:
    """The log of the array at one slot of a loop."""

    slot: int
    writes: _Writes

    @property
    def record(self) -> Record:
        return self.writes.record

    def rewound(self, array: Value, iteration: Value, known: Mapping[Value, Value]) -> Value:
        """Emit the array as it was before an iteration, given it after. `known` has the values of the handles."""
        replay = Rewriter()
        replay.values.update(known)
        return _rewound(self.writes, array, apply("add", replay[self.record.first], iteration), replay)


def undo_logs(node: Node, record: Record, unavailable: Collection[Value]) -> list[Undo]:
    """Take out of a loop's record each carried array that a log can restore for less, and return those logs."""
    logs = []
    for slot in range(-len(node.results), 0):
        array = record.region.inputs[slot]
        if array in record.stacks and is_fixed(array.shape) and node.results[slot] not in unavailable:
            writes = _logged(record.region, slot)
            if writes and _SAVING * writes.size < capacity(array.shape):
                del record.stacks[array]
                logs.append(Undo(slot, writes))
    return logs


def _logged(region: Graph, slot: int) -> _Writes | None:
    """Plan the log of a carried array. Return None unless updates alone change it."""
    record, value, size = Record(region), region.outputs[slot], 0
    chain: list[Node] = []
    inner: dict[Node, list[_Writes]] = {}
    while value is not region.inputs[slot]:
        if (node := value.node) is None or node not in region.nodes:
            return None
        chain.append(node)
        needed: list[Value] = []
        if isinstance(node.op, Update):
            value, new, *keys = node.operands
            read = record.reads[node] = Node(Index(node.op.schema), (value, *keys), node.location)
            read.results = (Value(new.shape, value.dtype, read),)
            needed = [*counts(new.shape), *keys, read.result]
        elif isinstance(node.op, Control):
            place = node.results.index(value) - len(node.results)
            arms = [_logged(body, place) for body in node.op.regions.values()]
            inner[node] = own = [arm for arm in arms if arm]
            if len(own) < len(arms):
                return None
            record.inner[node] = [arm.record for arm in own]
            needed = [own[0].record.first, own[0].record.end, own[-1].record.first]
            size += max(arm.size for arm in own) * (most_trips(node) or 1)
            value = node.operands[place]
        elif node.op.rearranges:
            value = node.operands[0]
        else:
            return None
        for item in needed:
            record.save(item)
    return _Writes(record, chain, inner, size + sum(capacity(x.shape) for x in record.stacks))


def _rewound(writes: _Writes, array: Value, row: Value, replay: Rewriter) -> Value:
    record = writes.record
    record.restore(sorted(record.stacks, key=lambda value: value.ndim), row, replay)  # counts come first
    for node in writes.chain:
        if isinstance(node.op, Update):
            # Every repeat of an element brings the same old value, so their order does not matter.
            op = replace(node.op, mode="set").map_dims(replay.dim)
            array = emit(op, array, *(replay[x] for x in (record.reads[node].result, *node.operands[2:])))
        elif node in writes.inner:
            array = _rewound_control(node, writes.inner[node], array, replay)
        else:
            array = moved_back(node, array)
    return array


def _rewound_control(node: Node, arms: list[_Writes], array: Value, outer: Rewriter) -> Value:
    first, end = outer[arms[0].record.first], outer[arms[0].record.end]
    runs, regions = apply("subtract", end, first), []
    is_branch = isinstance(node.op, Cond)
    for arm in arms:
        replay = Rewriter()
        replay.values.update(outer.values)
        with building(fresh([array] if is_branch else [runs, array]), region=True) as region:
            row = (
                outer[arm.record.first] if is_branch else apply("subtract", apply("subtract", end, 1), region.inputs[0])
            )
            region.outputs = [_rewound(arm, region.inputs[-1], row, replay)]
        regions.append(region)
    if is_branch:
        return emit_all(Cond(*regions), apply("greater", runs, 0), array)[0]
    return emit_all(Loop(*regions), runs, array)[0]
