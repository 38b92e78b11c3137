"""Gradients of the primitives that hold regions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ixir.frontend.errors import refusal
from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.graph import Dim, Graph, Node, Value, bound, capacity, is_static, unaliased
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Check, Cond, Empty, Index, Loop, Schema, Update, While, apply
from ixir.frontend.ir.primitives.collective import Map, row
from ixir.frontend.ir.primitives.movement import filled

if TYPE_CHECKING:
    from ixir.frontend.ir.autodiff.reverse import ReversePass


class Recomputation(Rewriter):
    """Copies nodes of the forward pass without their checks, which have already passed."""

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        return [] if isinstance(node.op, Check) else super().rewrite(node, operands)


class RegionGradients:
    """The gradient rules of loops, branches and maps.

    Each builds a *step*: a region's backward pass, as a graph whose free values are those of the forward pass. It maps
    the cotangents of some outputs, and the running sums for the region's free values, to the cotangents of some
    inputs and the new sums.
    """

    def __init__(self, tape: ReversePass) -> None:
        self._tape = tape

    def cond(self, node: Node, op: Cond) -> None:
        slots, closed = self._wanted(node.results), self._closed_over(node)
        carried = self._take([node.results[slot] for slot in slots], closed)
        regions = {}
        for name, region in op.regions.items():
            step = self._step(region, slots, slots, closed)
            with building(fresh(carried), region=True) as regions[name]:
                replay = Recomputation()
                replay.inline(region, node.operands[1:])
                regions[name].outputs = replay.inline(step, regions[name].inputs)
        cotangents = emit_all(replace(op, **regions), node.operands[0], *carried)
        self._give([*(node.operands[slot] for slot in slots), *closed], cotangents)

    def loop(self, node: Node, op: Loop) -> None:
        """Run the loop again to record what each step needs, and then run the steps in reverse."""
        slots, closed, body = self._wanted(node.results), self._closed_over(node), op.body
        trips, step = node.operands[0], self._step(body, slots, slots, closed)
        ends = zip(body.inputs[::-1], body.outputs[::-1], node.operands[:0:-1])
        unchanged = {old: initial for old, new, initial in ends if old is new}
        saved, recomputed = _residuals(body, step)
        saved = [value for value in saved if value not in unchanged]
        stacks = _recorded(node, body, saved, self._tape.reserve) if saved else []
        carried = self._take([node.results[slot] for slot in slots], closed)
        with building(fresh([body.inputs[0], *carried]), region=True) as reverse:
            replay = Recomputation()
            counter = apply("maximum", apply("subtract", apply("subtract", trips, 1), reverse.inputs[0]), 0)
            replay.values = {body.inputs[0]: counter, **unchanged}
            replay.values.update((value, row(stack, counter)) for value, stack in zip(saved, stacks))
            replay.nodes(recomputed)
            reverse.outputs = replay.inline(step, reverse.inputs[1:])
        self._give([*(node.operands[slot] for slot in slots), *closed], emit_all(Loop(reverse), trips, *carried))

    def while_loop(self, node: Node, op: While) -> None:
        if op.computes:
            raise refusal(f"the gradient of {op.computes}", "Compute them outside the gradient.", node.location)
        raise refusal(
            "the gradient of a loop whose trip count is not known on entry",
            "Loop over a range without `break`, and skip the iterations that are not needed with `if`.",
            node.location,
        )

    def map(self, node: Node, op: Map) -> None:
        results, operands, closed = self._wanted(node.results), self._wanted(node.operands), self._closed_over(node)
        step = self._step(op.body, results, operands, closed)
        with building(fresh([*op.body.inputs, *step.inputs[: len(results)]]), region=True) as body:
            replay, count = Recomputation(), len(node.operands)
            replay.inline(op.body, body.inputs[:count])
            body.outputs = replay.inline(step, [*body.inputs[count:], *(filled(0, *x.type) for x in closed)])
        given = self._take([node.results[slot] for slot in results])
        cotangents = emit_all(replace(op, body=body), *node.operands, *given)
        self._give([*(node.operands[slot] for slot in operands), *closed], cotangents)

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

    def _step(self, region: Graph, outputs: Sequence[int], inputs: Sequence[int], closed: Sequence[Value]) -> Graph:
        tape, seeded = self._tape.inner(region.nodes), [*(region.outputs[slot] for slot in outputs), *closed]
        with building(fresh(seeded), region=True) as step:
            for value, cotangent in zip(seeded, step.inputs):
                tape.add(value, cotangent, masked=True)
            tape.run()
            step.outputs = [tape.take(value) for value in (*(region.inputs[slot] for slot in inputs), *closed)]
        return prune(step)


def fresh(values: Iterable[Value]) -> list[Value]:
    """Return a new region input for each value, of the same type. Only an input passes on its interval."""
    return [Value(*value.type, interval=None if value.node else value.interval) for value in values]


def _residuals(body: Graph, step: Graph) -> tuple[list[Value], list[Node]]:
    """Return the values to save in each iteration, and the nodes that recompute from them the rest that `step` needs.

    A read of part of a carried array is saved itself, which spares a copy of the array.
    """
    needed, states = set(step.free_values()), set(body.inputs[1:])
    for node in body.nodes:
        slots = node.op.overwritten(node.operands)
        states.update(new for slot, new in zip(slots, node.results) if unaliased(node.operands[slot]) in states)
    saved, recomputed = [], []
    for node in reversed(body.nodes):
        if needed.isdisjoint(node.results):
            continue
        if _reads_part_of(node, states):
            saved.append(node.result)
        else:
            recomputed.append(node)
            needed.update(node.uses)
    return [*saved, *(value for value in body.inputs[1:] if value in needed)], recomputed[::-1]


def _reads_part_of(node: Node, arrays: set[Value]) -> bool:
    if not isinstance(node.op, Index):
        return False
    source, shape = unaliased(node.operands[0]), node.result.shape
    return source in arrays and is_static(shape) and capacity(shape) < capacity(source.shape)


def _recorded(node: Node, body: Graph, saved: Sequence[Value], reserve: Callable[[Value], Dim]) -> Sequence[Value]:
    """Emit the loop again, and return a stack for each of the `saved` values, with a row for each iteration."""
    rows = max(bound(reserve(apply("maximum", node.operands[0], 0))), 1)
    stacks = [emit(Empty((rows, *value.shape), value.dtype)) for value in saved]
    push = Update(Schema(operand_dims=(0,), in_bounds=True))
    with building(fresh([*body.inputs, *stacks]), region=True) as recording:
        replay, counter = Recomputation(), recording.inputs[0]
        replay.values.update(zip(body.inputs, recording.inputs))
        waiting = dict(zip(saved, recording.inputs[len(body.inputs) :]))
        pushed: dict[Value, Value] = {}

        def record(values: Sequence[Value]) -> None:
            pushed.update({x: emit(push, waiting[x], replay[x], counter) for x in values if x in waiting})

        # Each is recorded at once, before the body can overwrite its source.
        record(body.inputs)
        for inner in body.nodes:
            replay.nodes([inner])
            record(inner.results)
        recording.outputs = [*(replay[output] for output in body.outputs), *map(pushed.__getitem__, saved)]
    return emit_all(Loop(recording), *node.operands, *stacks)[len(node.results) :]
