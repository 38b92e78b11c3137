"""The forward pass, which applies each primitive's `jvp` rule and puts the tangents' nodes among the values' own."""

from __future__ import annotations

from collections.abc import Container, Sequence

from ixir.frontend.errors import internal
from ixir.frontend.ir.autodiff.linearity import is_linear
from ixir.frontend.ir.autodiff.records import Reserve
from ixir.frontend.ir.autodiff.replay import fresh
from ixir.frontend.ir.autodiff.reverse import transposed
from ixir.frontend.ir.builder import building, current_builder, emit, located
from ixir.frontend.ir.graph import Graph, Node, Value
from ixir.frontend.ir.passes.dependence import differentiable
from ixir.frontend.ir.primitives import Cond, Empty, Loop, While
from ixir.frontend.ir.primitives.collective import Map
from ixir.frontend.ir.primitives.control import Control
from ixir.frontend.ir.primitives.movement import filled


@internal
def forward(
    nodes: Sequence[Node],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    tangents: Sequence[Value],
    reserve: Reserve,
) -> Graph:
    """Return the nodes with those of the tangents among them, as a graph whose outputs are the tangents of `outputs`.

    Loops, branches and maps change in place: they carry the tangents too, so that each still runs once.
    """
    with building() as graph:
        active = differentiable(nodes, inputs, outputs)
        graph.outputs = ForwardPass(active, dict(zip(inputs, tangents)), reserve).run(nodes, outputs)
    return graph


class ForwardPass:
    """The `Tangents` of some nodes, and the `jvp` rules of those that hold regions."""

    def __init__(self, active: Container[Value], tangents: dict[Value, Value], reserve: Reserve) -> None:
        self._active, self._tangents, self._reserve = active, tangents, reserve

    @property
    def regions(self) -> ForwardPass:
        return self

    def __getitem__(self, value: Value) -> Value:
        return self._tangents.get(value) or filled(0, *value.type)

    def get(self, value: Value) -> Value | None:
        return self._tangents.get(value)

    def run(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> list[Value]:
        """Append the nodes and their tangents' to the current graph, and return the tangents of some values."""
        own = current_builder().graph.nodes
        for node in nodes:
            carries = isinstance(node.op, Control | Map)  # then the tangents of its operands must come first
            own += [] if carries else [node]
            if any(map(self.wants, node.results)):
                with located(node.location):
                    found = node.op.jvp(node, self)
                pairs = zip(node.results, [found] if isinstance(found, Value) else found or ())
                self._tangents.update((result, tangent) for result, tangent in pairs if tangent)
            own += [node] if carries else []
        return [self[output] for output in outputs]

    def wants(self, value: Value) -> bool:
        return value in self._active

    def transposed(self, graph: Graph, given: Sequence[Value]) -> Sequence[Value] | None:
        return transposed(graph, given, self._reserve) if is_linear(graph) else None

    def loop(self, node: Node, op: Loop | While | Cond) -> list[Value | None]:
        slots = [slot for slot in range(-len(node.results), 0) if self.wants(node.results[slot])]
        return self._extended(node, slots, slots)

    while_loop = cond = loop

    def map(self, node: Node, op: Map) -> list[Value | None]:
        operands, results = (
            [slot for slot in range(-len(values), 0) if self.wants(values[slot])]
            for values in (node.operands, node.results)
        )
        return self._extended(node, operands, results)

    def _extended(self, node: Node, operands: Sequence[int], results: Sequence[int]) -> list[Value | None]:
        """Make a node take the tangents of the operands at some slots, and give those of the results at others."""
        primals, is_branch = [node.operands[slot] for slot in operands], isinstance(node.op, Cond)
        given = [emit(x.op) if is_branch and isinstance(x.op, Empty) else self[x] for x in primals]  # the arms fill it
        for region in node.op.regions.values():
            inputs = [region.inputs[slot] for slot in operands]
            with building(fresh(inputs), region=True) as added:
                self._tangents.update(zip(inputs, added.inputs))
                region.outputs += self.run(region.nodes, [region.outputs[slot] for slot in results])
            region.inputs, region.nodes = [*region.inputs, *added.inputs], added.nodes
        found = {node.results[slot]: Value(*node.results[slot].type, node) for slot in results}
        tangents = [*map(found.get, node.results)]
        node.operands, node.results = (*node.operands, *given), (*node.results, *found.values())
        node.changed()
        return tangents
