"""Gradients of the primitives that hold regions."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ixir.frontend.ir.autodiff.records import Record, Reserve, defined_by, emit_recording
from ixir.frontend.ir.autodiff.replay import Recomputation, fresh
from ixir.frontend.ir.autodiff.residuals import choose_residuals, heavy_values
from ixir.frontend.ir.autodiff.undo import undo_logs
from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.graph import Graph, Node, Value
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.primitives import Cond, Empty, Loop, While, apply
from ixir.frontend.ir.primitives.collective import Map
from ixir.frontend.ir.primitives.movement import filled

if TYPE_CHECKING:
    from ixir.frontend.ir.autodiff.reverse import ReversePass


@dataclass
class _Step:
    """The backward pass of one run of a region.

    `graph` maps the cotangents of some outputs, and the running sums for the region's free values, to the cotangents of
    some inputs and the new sums. Its own free values are those of the forward pass, and the handles of `records`.
    """

    graph: Graph
    records: Mapping[Node, Sequence[Record]]


class RegionGradients:
    """The gradient rules of loops, branches and maps.

    Each builds its regions' steps, has the forward pass record what those need, and runs them last to first.
    """

    def __init__(self, tape: ReversePass, reserve: Reserve) -> None:
        self._tape, self._reserve = tape, reserve

    def cond(self, node: Node, op: Cond) -> None:
        slots, closed, arms = self._wanted(node.results), self._closed_over(node), {}
        for name, region in op.regions.items():
            heavy = heavy_values(node, region, self._tape.heavy)
            given = {old: x for old, x in zip(region.inputs, node.operands[1:]) if old not in heavy}
            step = self._step(region, slots, slots, closed, heavy)
            record = Record(region, self._reserve.may_pack)
            recomputed = choose_residuals(node, record, step.graph.free_values(), given, heavy, step.records)
            arms[name] = step, given, record, recomputed
        carried, regions = self._take([node.results[slot] for slot in slots], closed), {}
        sources = [*(node.operands[slot] for slot in slots), *closed]
        known = self._tape.record(node, [record for _, _, record, _ in arms.values() if record.stacks or record.inner])
        for name, (step, given, record, recomputed) in arms.items():
            with building(fresh(carried), region=True) as regions[name]:
                replay = Recomputation()
                replay.values = known | given
                self._replay(record, replay[record.first], recomputed, replay)
                given_back = zip(sources, replay.exact().inline(step.graph, regions[name].inputs))
                regions[name].outputs = [x if self._tape.wants(of) else emit(Empty(*x.type)) for of, x in given_back]
        self._give(sources, emit_all(replace(op, **regions), node.operands[0], *carried))

    def loop(self, node: Node, op: Loop | While) -> None:
        slots, closed, body = self._wanted(node.results), self._closed_over(node), op.body
        counters, heavy = body.inputs[: isinstance(op, Loop)], heavy_values(node, body, self._tape.heavy)
        step = self._step(body, slots, slots, closed, heavy)
        ends = zip(body.inputs[::-1], body.outputs[::-1], node.operands[:0:-1])
        unchanged = {old: initial for old, new, initial in ends if old is new and old not in heavy}
        given, record = {*counters, *unchanged}, Record(body, self._reserve.may_pack)
        recomputed = choose_residuals(node, record, step.graph.free_values(), given, heavy, step.records)
        logs = undo_logs(node, record, self._tape.heavy)
        arrays = [node.results[log.slot] for log in logs]
        carried = [*arrays, *self._take([node.results[slot] for slot in slots], closed)]
        sources = [*(node.operands[slot] for slot in slots), *closed]
        is_recorded = bool(record.stacks or record.inner or not counters)
        known = self._tape.record(node, [*[record] * is_recorded, *(log.record for log in logs)])

        first, end = (known.get(handle, handle) for handle in (record.first, record.end))
        trips = node.operands[0] if counters else apply("subtract", end, first)
        with building(fresh([*(counters or [trips]), *carried]), region=True) as reverse:
            counter = apply("maximum", apply("subtract", apply("subtract", trips, 1), reverse.inputs[0]), 0)
            outside = known | unchanged | dict.fromkeys(counters, counter)
            restored = {
                body.inputs[log.slot]: log.rewound(array, counter, outside)
                for log, array in zip(logs, reverse.inputs[1:])
            }
            replay = Recomputation()
            replay.values = outside | restored
            self._replay(record, apply("add", first, counter) if is_recorded else counter, recomputed, replay)
            cotangents = replay.exact().inline(step.graph, reverse.inputs[1 + len(logs) :])
            reverse.outputs = [*restored.values(), *cotangents]
        self._give(sources, emit_all(Loop(reverse), trips, *carried)[len(logs) :])

    while_loop = loop

    def map(self, node: Node, op: Map) -> None:
        results, operands, closed = self._wanted(node.results), self._wanted(node.operands), self._closed_over(node)
        step = self._step(op.body, results, operands, closed, ())
        seeds, sums = step.graph.inputs[: len(results)], step.graph.inputs[len(results) :]
        with building(fresh([*op.body.inputs, *seeds]), region=True) as body:
            replay, count = Recomputation(), len(node.operands)
            replay.values.update(zip(op.body.inputs, body.inputs))
            for inner in op.body.nodes:
                self._recompute(inner, step.records.get(inner, ()), replay)
            body.outputs = replay.exact().inline(
                step.graph, [*body.inputs[count:], *(filled(0, *x.type) for x in sums)]
            )
        given = self._take([node.results[slot] for slot in results])
        cotangents = emit_all(replace(op, body=body), *node.operands, *given)
        self._give([*(node.operands[slot] for slot in operands), *closed], cotangents)

    def _replay(
        self, record: Record, row: Value, recomputed: Mapping[Node, Sequence[Record]], replay: Recomputation
    ) -> None:
        """Give `replay` the values of one run of a region, in program order."""
        record.restore([*record.region.inputs, *record.region.free_values()], row, replay)
        for node in record.region.nodes:
            if node in recomputed:
                self._recompute(node, recomputed[node], replay)
            else:
                record.restore(defined_by(node, record.inner.get(node, ())), row, replay)

    def _recompute(self, node: Node, records: Sequence[Record], replay: Recomputation) -> None:
        if records:
            emit_recording(node, records, replay, self._reserve)
        else:
            replay.nodes([node])

    def _wanted(self, values: Sequence[Value]) -> list[int]:
        """Return the slots that need a cotangent. Counted from the end, they hold for a node and its regions alike."""
        return [slot for slot in range(-len(values), 0) if self._tape.wants(values[slot])]

    def _closed_over(self, node: Node) -> list[Value]:
        return [value for value in dict.fromkeys(node.implicit_uses) if self._tape.wants(value)]

    def _take(self, results: Sequence[Value], closed: Sequence[Value] = ()) -> list[Value]:
        return [self._tape.take(value) for value in (*results, *closed)]

    def _give(self, values: Sequence[Value], cotangents: Sequence[Value]) -> None:
        for value, cotangent in zip(values, cotangents):
            self._tape.add(value, cotangent, masked=True)

    def _step(
        self,
        region: Graph,
        outputs: Sequence[int],
        inputs: Sequence[int],
        closed: Sequence[Value],
        heavy: Collection[Value],
    ) -> _Step:
        tape, seeded = self._tape.inner(region.nodes, heavy), [*(region.outputs[slot] for slot in outputs), *closed]
        with building([Value(*tape.cotangent_type(value)) for value in seeded], region=True) as step:
            for value, cotangent in zip(seeded, step.inputs):
                tape.add(value, cotangent, masked=True)
            tape.run()
            step.outputs = [tape.take(value) for value in (*(region.inputs[slot] for slot in inputs), *closed)]
        return _Step(prune(step), tape.records)
