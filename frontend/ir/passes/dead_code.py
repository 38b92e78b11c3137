"""Dead-code elimination."""

from __future__ import annotations

from collections.abc import Iterable

from ixir.frontend.errors import internal
from ixir.frontend.ir.graph import Graph, Node, Value, counts
from ixir.frontend.ir.primitives.control import Control
from ixir.frontend.ir.verify import verified


@internal
def prune(graph: Graph, *, carried: bool = False) -> Graph:
    """Drop, in place, the nodes that no output, check or effect needs.

    With `carried`, also drop the unused slots of loops and branches, such as the tag of a union that nothing reads.
    That renumbers results, so it is only for a graph whose tracing has ended.
    """
    return verified(_prune(graph, carried))


def _prune(graph: Graph, carried: bool) -> Graph:
    live = set(graph.output_uses())
    kept = []
    for node in reversed(graph.nodes):
        if not node.must_run and live.isdisjoint(node.results):
            continue
        if carried and isinstance(node.op, Control):
            _keep_only(node, _needed_slots(node, live)[0])
        for region in node.op.regions.values():
            _prune(region, carried)
            vars(node).pop("implicit_uses", None)
        live.update(node.uses)
        kept.append(node)
    graph.nodes = kept[::-1]
    return graph


def _keep_only(node: Node, slots: set[int]) -> None:
    count, kept = len(node.results), sorted(slots)

    def narrowed(values: list[Value]) -> list[Value]:
        lead = len(values) - count
        return [*values[:lead], *(values[lead + slot] for slot in kept)]

    for region in node.op.regions.values():
        region.inputs, region.outputs = narrowed(region.inputs), narrowed(region.outputs)
    node.operands, node.results = tuple(narrowed([*node.operands])), tuple(narrowed([*node.results]))


def _needed_slots(node: Node, live: set[Value]) -> tuple[set[int], set[Value]]:
    """Return the slots that the live results and the checks need, and the values that the regions use for them."""
    count = len(node.results)
    slots = {slot for slot, result in enumerate(node.results) if result in live}
    while True:
        used: set[Value] = set()
        before = len(slots)
        for region in node.op.regions.values():
            lead = len(region.outputs) - count
            used |= _needs(region, [*region.outputs[:lead], *(region.outputs[lead + slot] for slot in slots)])
        for region in node.op.regions.values():
            slots |= {slot for slot in range(count) if region.inputs[slot - count] in used}
        if len(slots) == before:
            return slots, used


def _needs(graph: Graph, roots: Iterable[Value]) -> set[Value]:
    """Return the values that the roots and the checks of a graph depend on."""
    live = {use for root in roots for use in (root, *counts(root.shape))}
    for node in reversed(graph.nodes):
        if not node.must_run and live.isdisjoint(node.results):
            continue
        if isinstance(node.op, Control):
            slots, used = _needed_slots(node, live)
            operands = [node.operands[0], *(node.operands[1 + slot] for slot in slots)]
            live.update(used, operands, *(counts(operand.shape) for operand in operands))
        else:
            live.update(node.uses)
    return live
