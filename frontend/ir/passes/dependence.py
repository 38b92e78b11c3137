"""Data-flow analyses: activity for gradients, and divergence for batching."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ixir.frontend.ir.graph import Node, Value
from ixir.frontend.ir.primitives import Elementwise, While
from ixir.frontend.ir.primitives.collective import Collective, Map
from ixir.frontend.ir.primitives.control import Control
from ixir.frontend.ir.primitives.markers import CustomRule
from ixir.frontend.ir.rules import MappedAxis


class Dependence:
    """The values that depend on some seeds, through loops, branches and maps too."""

    def __init__(self, nodes: Iterable[Node], seeds: Iterable[Value]) -> None:
        self.values = set(seeds)
        self._visit(nodes)

    def __contains__(self, value: Value) -> bool:
        return value in self.values

    def follows(self, node: Node, result: Value) -> bool:
        """Return whether a result of a node without regions is dependent."""
        raise NotImplementedError

    def steers(self, node: Node) -> bool:
        """Return whether a loop's or a branch's control flow is dependent, and with it all that the node changes."""
        return False

    def _visit(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if isinstance(node.op, Control):
                self._control(node)
            elif isinstance(node.op, Map):
                body = node.op.body
                self.values.update([inner for inner, outer in zip(body.inputs, node.operands) if outer in self])
                self._visit(body.nodes)
                self.values.update([outer for outer, inner in zip(node.results, body.outputs) if inner in self])
            else:
                self.values.update([result for result in node.results if self.follows(node, result)])

    def _control(self, node: Node) -> None:
        """Iterate to a fixed point, at which each slot is dependent everywhere or nowhere."""
        regions, known = node.op.regions.values(), -1
        while known != len(self.values):
            known, steered = len(self.values), self.steers(node)
            for slot in range(-len(node.results), 0):
                ends = [(region.inputs[slot], region.outputs[slot]) for region in regions]
                if node.operands[slot] in self or any(new in self or (steered and new is not old) for old, new in ends):
                    self.values.update([node.results[slot], *(old for old, _ in ends)])
            for region in regions:
                self._visit(region.nodes)


class Active(Dependence):
    """The floats that change smoothly with the seeds, and the integers that hold the bits of such floats."""

    def follows(self, node: Node, result: Value) -> bool:
        sources = [value for value in node.op.differentiated(node) if value in self]
        if isinstance(node.op, Elementwise) and node.op.function == "bitcast":
            return bool(sources)
        return any(is_smooth(source) == is_smooth(result) for source in sources) and result.dtype.kind != "b"


def differentiable(nodes: Sequence[Node], seeds: Iterable[Value], outputs: Iterable[Value]) -> set[Value]:
    """Return the floats that lie on a smooth path from a seed to an output. A slot is in everywhere or nowhere."""
    active = Active(nodes, seeds)
    found: set[Value] = set()

    def add(values: Iterable[Value]) -> None:
        found.update([value for value in values if value in active and is_smooth(value)])

    def visit(nodes: Sequence[Node]) -> None:
        for node in reversed(nodes):
            if found.isdisjoint(node.results):
                continue
            if isinstance(node.op, Control):
                control(node)
            elif isinstance(node.op, Map):
                add(inner for inner, outer in zip(node.op.body.outputs, node.results) if outer in found)
                visit(node.op.body.nodes)
                add(outer for inner, outer in zip(node.op.body.inputs, node.operands) if inner in found)
            else:
                add(node.op.differentiated(node))

    def control(node: Node) -> None:
        regions, done = node.op.regions.values(), set[int]()
        while slots := {
            slot
            for slot in range(-len(node.results), 0)
            if slot not in done and (node.results[slot] in found or any(r.inputs[slot] in found for r in regions))
        }:
            done |= slots
            add(values[slot] for slot in slots for values in (node.operands, node.results))
            for region in regions:
                add(values[slot] for slot in slots for values in (region.inputs, region.outputs))
                visit(region.nodes)

    add(outputs)
    visit(nodes)
    return found


class Varying(Dependence):
    """The values that may differ between the examples of an axis."""

    def __init__(self, axis: MappedAxis, nodes: Iterable[Node], seeds: Iterable[Value]) -> None:
        self._axis = axis
        super().__init__(nodes, [axis.index, *seeds])

    def follows(self, node: Node, result: Value) -> bool:
        if isinstance(node.op, Collective) and node.op.agrees_on(self._axis):
            return False
        is_varying = not self.values.isdisjoint(node.uses)
        if is_varying and isinstance(node.op, CustomRule):
            self.values.update(node.op.backward.inputs)
            self._visit(node.op.backward.nodes)
        return is_varying

    def steers(self, node: Node) -> bool:
        return node.operands[0] in self or (isinstance(node.op, While) and node.op.body.outputs[0] in self)


def is_smooth(value: Value) -> bool:
    """Return whether a value's dtype can have a gradient."""
    return value.dtype.kind in "fc"
