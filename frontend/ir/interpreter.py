"""The reference interpreter, which evaluates a graph with NumPy.

The tracer uses it to specialise on values. Tests use it to tell a bug in tracing from a bug in code
generation. It never computes a jitted call's results.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ixir.frontend.errors import relays
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.graph import CheckFailed, Dim, Extent, Graph, Node, Value


class Interpreter:
    """Evaluates nodes in order, and keeps the contents of every value in `values`."""

    def __init__(self) -> None:
        self.values: dict[Value, NDArray] = {}

    def run(self, graph: Graph, inputs: Sequence[Any]) -> list[NDArray]:
        self._bind(graph.inputs, inputs)
        self.run_nodes(graph.nodes)
        return [self.values[output] for output in graph.outputs]

    def run_nodes(self, nodes: Iterable[Node]) -> None:
        with np.errstate(all="ignore"):
            for node in nodes:
                self.step(node)

    @relays
    def step(self, node: Node) -> None:
        op = node.op.map_dims(self._length)
        operands = [self.values[operand] for operand in node.operands]
        try:
            results = op.run(self.run, *operands)
        except CheckFailed as failure:
            raise failure.exception(node.location) from None
        self._bind(node.results, results if isinstance(results, list) else [results])

    def _length(self, dim: Dim) -> int:
        return int(self.values[dim.count]) if isinstance(dim, Extent) else dim

    def _bind(self, values: Sequence[Value], arrays: Sequence[Any]) -> None:
        self.values.update((value, np.asarray(array, value.dtype)) for value, array in zip(values, arrays))


def ancestry(value: Value, stop: Container[Value] = ()) -> tuple[list[Node], list[Value]]:
    """Return the nodes that a value depends on, in topological order, and the inputs. The search ends at `stop`."""
    nodes: dict[Node, None] = {}
    inputs: dict[Value, None] = {}
    pending = [(value, False)]
    while pending:
        current, expanded = pending.pop()
        if current in stop:
            continue
        if current.node is None:
            inputs[current] = None
        elif expanded:
            nodes[current.node] = None
        elif current.node not in nodes:
            pending.append((current, True))
            pending += [(use, False) for use in current.node.uses]
    return list(nodes), list(inputs)


def scalar_function(
    value: Value, nodes: Sequence[Node], inputs: Sequence[Value], fixed: Mapping[Value, NDArray]
) -> Callable[..., Any]:
    """Return a memoised function that computes a scalar value from scalar inputs. Guards call it."""

    @lru_cache(maxsize=1024)
    def evaluate(*contents: bytes) -> Any:
        interpreter = Interpreter()
        interpreter.values.update(fixed)
        given = [np.frombuffer(raw, source.dtype)[0] for raw, source in zip(contents, inputs)]
        return interpreter.run(Graph(list(inputs), list(nodes), [value]), given)[0].item()

    return lambda *arrays: evaluate(*[array.tobytes() for array in arrays])
