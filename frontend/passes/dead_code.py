"""Dropping what loops and branches carry and nothing needs, such as the tag of a type that no one asks for."""

from __future__ import annotations

from collections.abc import Iterable

from ixir.frontend.graph import Graph, Node, Value, counts
from ixir.frontend.passes.rewrite import prune
from ixir.frontend.primitives.control import Control


def prune_carried(graph: Graph) -> Graph:
    """As `prune`, in place, and for each carried value by itself."""
    live = set(prune(graph).output_uses())
    for node in reversed(graph.nodes):
        if isinstance(node.op, Control):
            _keep_only(node, _needed_slots(node, live)[0])
        if node.can_fail or not live.isdisjoint(node.results):
            live.update(node.uses)
    return prune(graph)


def _keep_only(node: Node, slots: set[int]) -> None:
    count, kept = len(node.results), sorted(slots)

    def narrowed(values: list[Value]) -> list[Value]:
        lead = len(values) - count
        return [*values[:lead], *(values[lead + slot] for slot in kept)]

    for region in node.op.regions.values():
        region.inputs, region.outputs = narrowed(region.inputs), narrowed(region.outputs)
        prune_carried(region)
    node.operands, node.results = tuple(narrowed([*node.operands])), tuple(narrowed([*node.results]))
    vars(node).pop("implicit_uses", None)


def _needed_slots(node: Node, live: set[Value]) -> tuple[set[int], set[Value]]:
    """The carried values that the live results and the checks need, and all that the regions then use."""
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
    live = {use for root in roots for use in (root, *counts(root.shape))}
    for node in reversed(graph.nodes):
        if not node.can_fail and live.isdisjoint(node.results):
            continue
        if isinstance(node.op, Control):
            slots, used = _needed_slots(node, live)
            operands = [node.operands[0], *(node.operands[1 + slot] for slot in slots)]
            live.update(used, operands, *(counts(operand.shape) for operand in operands))
        else:
            live.update(node.uses)
    return live
