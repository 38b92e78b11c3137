"""Concrete replay: tracing a call again with its data at hand, as far as the check that has failed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from ixir.frontend.errors import CapacityExceeded, Signal
from ixir.frontend.ir import builder
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.graph import Graph, Node, Placeholder, Value
from ixir.frontend.ir.interpreter import Interpreter, ancestry
from ixir.frontend.ir.primitives.checks import errors_of


class Stop(Signal):
    """Ends a trace at the check that failed."""

    iterations = 0  # if the check is in a loop, how many had succeeded


class _CountingInterpreter(Interpreter):
    def __init__(self) -> None:
        super().__init__()
        self.runs: Counter[int] = Counter()  # that have ended, by the id of each region

    def run(self, graph: Graph, inputs: Sequence[Any]) -> list[NDArray]:
        results = super().run(graph, inputs)
        self.runs[id(graph)] += 1
        return results


class ConcreteReplay(list[Node]):
    """A graph's list of nodes that evaluates each check and effect as it is traced, and stops at a failure."""

    def __init__(self, contents: Callable[[Value], NDArray]) -> None:
        """`contents` gives an input's array, or raises `LookupError`."""
        self._contents = contents
        self._interpreter = _CountingInterpreter()

    def append(self, node: Node) -> None:
        super().append(node)
        if node.must_run:
            self.evaluate(node.uses)
            self._interpreter.runs.clear()
            try:
                self._interpreter.run_nodes([node])
            except BaseException as error:
                if type(error) not in errors_of([node]) or isinstance(error, CapacityExceeded):
                    raise
                stop = Stop()
                stop.iterations = self._interpreter.runs[id(getattr(node.op, "body", None))]
                raise stop from None

    def evaluate(self, values: Iterable[Value]) -> list[NDArray]:
        known, found = self._interpreter.values, []
        for value in values:
            nodes, inputs = ancestry(value, known)
            for source in inputs:
                if isinstance(source, Placeholder):  # an argument of `grad`
                    (known[source],) = self.evaluate([source.given])
                else:
                    known[source] = self._contents(source)
            self._interpreter.run_nodes(nodes)
            found.append(known[value])
        return found


def decided_in_replay(condition: bool | Value) -> bool | Value:
    """Evaluate a branch's condition if this is a concrete replay, so that the replay can stop inside the arm."""
    if isinstance(condition, Value) and isinstance(nodes := builder.current_builder().graph.nodes, ConcreteReplay):
        with suppress(LookupError):
            return bool(nodes.evaluate([condition])[0])
    return condition
