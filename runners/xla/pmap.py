"""Running an outermost `pmap` on "xla": handing each replica its rows, and stacking what comes back."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ixir.frontend.ir.batching.replicas import place, without_maps
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.function import Executable, Function
from ixir.frontend.ir.graph import Node
from ixir.frontend.ir.interpreter import Interpreter
from ixir.frontend.ir.primitives.collective import Map
from ixir.runners import Target
from ixir.runners.diagnostics import compiling

_XLA = Target("stablehlo", "xla")
_PURPOSE = "replicas on xla"


def process_count() -> int:
    from ixir.runners.xla import replicas

    return replicas.process_count()


def outermost_map(function: Function) -> tuple[Node, Map] | None:
    """Return the map that replicas run, if the function has anything for them to do."""
    maps = ((node, node.op) for node in function.graph.nodes if isinstance(node.op, Map) and node.op.rows)
    return next(maps, None)


def build(function: Function) -> Executable:
    found = outermost_map(function)
    return (
        compiling(function, _PURPOSE, lambda: _ReplicatedMap(function, *found)) if found else _on_one_device(function)
    )


def _on_one_device(function: Function) -> Executable:
    return _XLA.build(compiling(function, _PURPOSE, lambda: without_maps(function)))


class _ReplicatedMap:
    """Around its one map, the function only views its arguments and writes them back, which NumPy does here."""

    def __init__(self, function: Function, node: Node, op: Map) -> None:
        from ixir.runners.xla.replicas import Replicated

        self._function, self._node, self._rows = function, node, op.rows
        self._placement = place(function.name, op)
        self._replicated = Replicated(self._placement.function, self._placement.replicas)

    def __call__(self, inputs: tuple[NDArray, ...]) -> list[NDArray]:
        graph, node, copies = self._function.graph, self._node, self._placement.copies
        host, position = Interpreter(), graph.nodes.index(node)
        host.values.update(zip(graph.inputs, inputs))
        host.run_nodes(graph.nodes[:position])
        stacks, shared = ([host.values[x] for x in values] for values in (node.operands, self._placement.shared))
        rows = [[*(stack[row, ...] for stack in stacks), *shared] for row in range(self._rows) for _ in range(copies)]
        *columns, statuses = zip(*self._replicated(rows)[::copies])
        if status := int(statuses[0]):
            if process_count() > 1:
                raise self._replicated.error(status, rows)
            return self._serial(inputs)
        host.values.update(zip(node.results, map(np.stack, columns)))
        host.run_nodes(graph.nodes[position + 1 :])
        results = [np.array(host.values[result], order="C") for result in self._function.results]
        for written, new in zip(self._function.written, self._function.new_values):
            inputs[written][...] = host.values[new]
        return results

    @cached_property
    def _serial(self) -> Executable:
        """It meets the same error as the replicas, having made each example's writes that come before."""
        return _on_one_device(self._function)
