"""Batching the primitives that hold regions.

Where control flow diverges between the examples, a region runs for as long as any of them is in it. The others are
masked: their checks pass, and their arrays stay as they are.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ixir.frontend.ir.autodiff.replay import fresh
from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.graph import Graph, Node, Value, unaliased
from ixir.frontend.ir.primitives import Cond, Loop, Reduce, While, apply, where
from ixir.frontend.ir.primitives.collective import Map
from ixir.frontend.ir.primitives.movement import leading, moves, swap_leading

if TYPE_CHECKING:
    from ixir.frontend.ir.batching.batcher import Batcher


class RegionBatching:
    """The batching rules of loops, branches and maps."""

    def __init__(self, batch: Batcher) -> None:
        self._batch = batch

    def loop(self, node: Node, op: Loop) -> Sequence[Value]:
        batch, carried = self._batch, self._carried(node)
        steered, trips = batch.varying.steers(node), batch[node.operands[0]]
        with building(fresh([op.body.inputs[0], *carried]), region=True) as body:
            running = self._among_running(apply("less", batch.repeated(body.inputs[0]), trips)) if steered else None
            body.outputs = self._run(node, op.body, body.inputs, running)
        if steered:
            assert trips.interval is not None
            longest = emit(Reduce("maximum", (0,)), where(batch.running, trips, 0) if batch.running else trips)
            trips = apply("maximum", apply("minimum", longest, trips.interval[1]), 0)
        return emit_all(Loop(body), trips, *carried)

    def while_loop(self, node: Node, op: While) -> Sequence[Value]:
        batch, carried = self._batch, self._carried(node)
        if not batch.varying.steers(node):
            with building(fresh(carried), region=True) as body:
                body.outputs = self._run(node, op.body, body.inputs, None)
            return emit_all(While(body), batch[node.operands[0]], *carried)
        first = self._among_running(batch.stacked(node.operands[0]))
        with building(fresh([first, *carried]), region=True) as body:
            running, *state = body.inputs
            state = self._run(node, op.body, state, running)[1:]
            running = apply("logical_and", running, batch.stacked(op.body.outputs[0]))
            body.outputs = [_any(running), running, *state]
        return emit_all(While(body), _any(first), first, *carried)[1:]

    def cond(self, node: Node, op: Cond) -> Sequence[Value]:
        predicate, carried = self._batch[node.operands[0]], self._carried(node)

        def branch(region: Graph, running: Value | None) -> Graph:
            with building(fresh(carried), region=True) as copy:
                copy.outputs = self._run(node, region, copy.inputs, running)
            return copy

        if not self._batch.varying.steers(node):
            return emit_all(Cond(branch(op.if_true, None), branch(op.if_false, None)), predicate, *carried)
        for region, taken in ((op.if_true, predicate), (op.if_false, apply("logical_not", predicate))):
            if region.nodes or region.outputs != region.inputs:
                running, same = self._among_running(taken), fresh(carried)
                skip = Graph(same, [], list(same))
                carried = list(emit_all(Cond(branch(region, running), skip), _any(running), *carried))
        return carried

    def map(self, node: Node, op: Map) -> Sequence[Value]:
        batch = self._batch
        operands = [swap_leading(batch[x]) if batch.varies(x) else batch[x] for x in node.operands]
        with building([Value(x.shape[1:], x.dtype) for x in operands], region=True) as body:
            body.outputs = batch.inline(op.body, body.inputs)
        results = emit_all(replace(op, body=body), *operands)
        return [swap_leading(new) if batch.varies(old) else new for old, new in zip(node.results, results)]

    def _carried(self, node: Node) -> list[Value]:
        batch = self._batch
        return [batch.stacked(x) if batch.varies(y) else batch[x] for x, y in zip(node.operands[1:], node.results)]

    def _among_running(self, mask: Value) -> Value:
        return apply("logical_and", self._batch.running, mask) if self._batch.running else mask

    def _run(self, node: Node, region: Graph, inputs: Sequence[Value], running: Value | None) -> list[Value]:
        """Emit a region, and return its outputs. With a mask `running`, only those examples' slots change."""
        batch, outer = self._batch, self._batch.running
        batch.running = running or outer
        outputs = batch.inline(region, inputs)
        batch.running = outer
        for slot in range(-len(node.results), 0):
            if batch.varies(node.results[slot]):
                new = outputs[slot] = batch.stacked(region.outputs[slot])
                if running and not self._only_writes(region, slot):
                    outputs[slot] = where(leading(running, new.shape), new, inputs[slot])
        return outputs

    def _only_writes(self, region: Graph, slot: int) -> bool:
        """Return whether a carried value changes by updates alone. Those mask the idle examples themselves."""
        value = region.outputs[slot]
        path: list[Node] = []
        while value is not region.inputs[slot]:
            node = unaliased(value).node
            path[:0] = moves(value)
            if unaliased(value) is not value:
                value = unaliased(value)
            elif node in region.nodes and node.op.overwritten(node.operands):
                place = node.results.index(value) - len(node.results)
                if not all(self._only_writes(inner, place) for inner in node.op.regions.values()):
                    return False
                value = node.operands[node.op.overwritten(node.operands)[place]]
            else:
                return False
        # The reshapes and transposes on the way must cancel.
        probe = Value(*value.type)
        with building([probe]):
            moved = probe
            for node in path:
                moved = emit(node.op, moved)
        return moved is probe


def _any(mask: Value) -> Value:
    return emit(Reduce("logical_or", (0,)), mask)
