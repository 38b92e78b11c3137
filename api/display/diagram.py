"""What the picture of a program shows: its graph's nodes in rows, framed by the kernels that compute them."""

from __future__ import annotations

import itertools
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ixir.dialect_emitters.cpu.explain import is_shown
from ixir.dialect_emitters.kernels.steps import Kernel, KernelPlan, Step, bodies
from ixir.frontend.ir.dtypes import NAMES
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Extent, Node, Value
from ixir.frontend.ir.primitives import Check, Constant
from ixir.frontend.ir.primitives.indexing import Selection

MOST_NODES = 250


@dataclass(eq=False)
class Box:
    """A graph node, an input or an output. `sources` are the boxes that its operands come from."""

    kind: Literal["outside", "constant", "operation", "indexing", "check"]
    label: str
    detail: str = ""
    tooltip: str = ""
    sources: list[Box] = field(default_factory=list)


@dataclass
class Frame:
    """A kernel or the outputs, which have rows, or a loop's or branch's body, which has frames."""

    kind: Literal["kernel", "region", "plain"]
    title: str
    rows: list[list[Box]] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)


def diagram(function: Function, plan: KernelPlan) -> list[Frame]:
    """Return the frames of a program, cut short past `MOST_NODES` nodes.

    A node that several kernels compute appears in each, and so does an input.
    """
    return _Builder(function, plan).frames


def _type(value: Value) -> str:
    dims = (f"≤{dim.bound}" if isinstance(dim, Extent) else str(dim) for dim in value.shape)
    return f"{NAMES[value.dtype]}[{','.join(dims)}]"


class _Builder:
    def __init__(self, function: Function, plan: KernelPlan) -> None:
        self._numbers = {kernel: number for number, kernel in enumerate(filter(is_shown, plan.kernels))}
        self._order = {node: position for position, node in enumerate(function.graph.walk())}
        self._names = {value: described.name for value, described in zip(function.graph.inputs, function.inputs)}
        # A carried value is drawn as coming from before the loop, and a loop's result from its body.
        self._origins: dict[Value, list[Value]] = defaultdict(list)
        for node in self._order:
            for region in node.op.regions.values():
                for inner, outer in zip(region.inputs[::-1], node.operands[:0:-1]):
                    self._origins[inner].append(outer)
                for result, output in zip(node.results[::-1], region.outputs[::-1]):
                    self._origins[result].append(output)
        self._latest: dict[Node, Box] = {}
        self._nodes_left, self._kernels_left = MOST_NODES, len(self._numbers)
        self.frames = list(self._steps(plan.steps))
        if self._nodes_left < 0:
            self.frames.append(Frame("plain", f"… and {self._kernels_left} more kernels: see explain()"))
        else:
            self.frames.append(self._outputs(function))

    def _steps(self, steps: Sequence[Step]) -> Iterator[Frame]:
        for step in itertools.takewhile(lambda _: self._nodes_left >= 0, steps):
            if not isinstance(step, Kernel):
                for label, body in zip(step.node.op.regions, bodies(step)):
                    heading = f"{step.node.op.name} at {step.node.location}, {label.replace('_', ' ')}"
                    yield Frame("region", heading, frames=list(self._steps(body)))
            elif step in self._numbers:
                nodes = self._with_undrawn(self._computed_by(step))
                self._nodes_left -= len(nodes)
                if self._nodes_left >= 0:
                    self._kernels_left -= 1
                    loops = " x ".join(str(loop.bound) for loop in step.loops)
                    heading = f"kernel {self._numbers[step]}"
                    if loops:
                        heading += f", over {loops}"
                    if not nodes:
                        heading += ", only moves data"
                    yield Frame("kernel", heading, _rows(self._boxes(nodes, {})))

    def _computed_by(self, kernel: Kernel) -> list[Node]:
        """Return a kernel's nodes. A scalar kernel listed under a loop or branch computes its count or predicate."""
        heads = [] if kernel.loops else [node.operands[0].node for node in kernel.nodes if node.op.regions]
        nodes = [*kernel.nodes, *(head for head in heads if head and self._is_undrawn(head))]
        return [node for node in nodes if node in self._order and not node.op.regions]

    def _outputs(self, function: Function) -> Frame:
        count = len(function.results)
        labels = [f"result {i}" if count > 1 else "result" for i in range(count)]
        labels += [f"new {function.inputs[position].name}" for position in function.written]
        values = [origin for output in function.graph.outputs for origin in self._resolve(output)]
        leaves: dict[Value, Box] = {}
        boxes = self._boxes(self._with_undrawn([v.node for v in values if v.node and self._is_undrawn(v.node)]), leaves)
        for label, output in zip(labels, function.graph.outputs):
            boxes.append(Box("outside", label, _type(output), sources=self._sources([output], leaves)))
        return Frame("plain", "", _rows(list(dict.fromkeys([*leaves.values(), *boxes]))))

    def _resolve(self, value: Value) -> list[Value]:
        """Follow a value through the inputs and outputs of regions to the values that it may be."""
        found: dict[Value, None] = {}
        pending = [value]
        while pending:
            if (value := pending.pop()) not in found:
                found[value] = None
                pending += self._origins.get(value, ())
        return [value for value in found if value not in self._origins]

    def _is_undrawn(self, node: Node) -> bool:
        return node not in self._latest and not isinstance(node.op, Constant)

    def _with_undrawn(self, nodes: list[Node]) -> list[Node]:
        """Add the undrawn nodes that these read. A view that costs nothing is in no kernel of its own."""
        found = {node for node in nodes if not isinstance(node.op, Constant)}
        pending = list(found)
        while pending:
            for operand in pending.pop().operands:
                for value in self._resolve(operand):
                    if value.node and value.node not in found and self._is_undrawn(value.node):
                        found.add(value.node)
                        pending.append(value.node)
        return sorted(found, key=self._order.__getitem__)

    def _boxes(self, nodes: list[Node], leaves: dict[Value, Box]) -> list[Box]:
        boxes = []
        for node in nodes:
            op = node.op
            tooltip = f"{node.location}: {node.location.source}\n{op.describe(*node.operands)}".strip()
            if isinstance(op, Check):
                box = Box("check", op.title, op.error.__name__, tooltip, self._sources(node.operands[:1], leaves))
            else:
                types, sources = " ".join(map(_type, node.results)), self._sources(node.operands, leaves)
                box = Box("indexing" if isinstance(op, Selection) else "operation", op.title, types, tooltip, sources)
            self._latest[node] = box
            boxes.append(box)
        return [*leaves.values(), *boxes]

    def _sources(self, operands: Sequence[Value], leaves: dict[Value, Box]) -> list[Box]:
        values = dict.fromkeys(value for operand in operands for value in self._resolve(operand))
        return [
            self._latest[value.node] if value.node in self._latest else leaves.setdefault(value, self._leaf(value))
            for value in values
        ]

    def _leaf(self, value: Value) -> Box:
        if value.op is None:
            return Box("outside", self._names.get(value, "iteration"), _type(value))
        text = value.op.describe()
        return Box("constant", _type(value) if value.shape else text, tooltip=textwrap.shorten(text, 200))


def _rows(boxes: list[Box]) -> list[list[Box]]:
    """Put each box in the row just above the first that uses it. `boxes` has sources before their users."""
    heights = dict.fromkeys(boxes, 0)
    for box in reversed(boxes):
        for source in box.sources:
            if source in heights:
                heights[source] = max(heights[source], heights[box] + 1)
    return [[box for box in boxes if heights[box] == height] for height in sorted({*heights.values()}, reverse=True)]
