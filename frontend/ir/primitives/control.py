"""Loops and branches.

Each takes one scalar and then the *carried* values, and gives the carried values' final state. A region
yields the types that it receives, so a back end can keep each carried value in one buffer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import BOOL, INT64, NAMES
from ixir.frontend.ir.graph import Graph, Node, Primitive, RunRegion, Type, Value, require
from ixir.frontend.ir.primitives.sources import Empty
from ixir.frontend.ir.rules import Batch, Tangents, Tape

_INTEGER, _FLAG = Type((), INT64), Type((), BOOL)


@dataclass(frozen=True)
class Control(Primitive):
    """A loop or a branch.

    Each carried value has a *slot*: one position, counted from the end, among the node's operands and results and
    among each region's inputs and outputs.
    """

    def infer(self, *operands: Value) -> list[Type]:
        return [carried.type for carried in operands[1:]]

    def overwritten(self, operands: Sequence[Value]) -> range:
        return range(1, len(operands))

    def _verify(
        self, operands: Sequence[Value], head: Type, takes: Sequence[Type] = (), gives: Sequence[Type] = ()
    ) -> None:
        require(operands[0].type == head, f"needs a scalar {NAMES[head.dtype]} to steer it")
        types = [value.type for value in operands[1:]]
        for name, region in self.regions.items():
            require([x.type for x in region.inputs] == [*takes, *types], f"has a `{name}` that takes other types")
            require([x.type for x in region.outputs] == [*gives, *types], f"has a `{name}` that gives other types")

    @property
    def regions(self) -> dict[str, Graph]:
        return {name: region for name, region in vars(self).items() if isinstance(region, Graph)}

    def describe(self, *operands: Value) -> str:
        return ""


@dataclass(frozen=True)
class Loop(Control):
    """`loop(trips, *carried)`: `body(i, *carried) -> carried` for each int64 `i` in `range(trips)`."""

    name = "loop"
    body: Graph

    def verify(self, *operands: Value) -> None:
        self._verify(operands, _INTEGER, takes=[_INTEGER])

    def run(self, run_region: RunRegion, *operands: Any) -> list[Any]:
        head, *carried = operands
        for i in range(int(head)):
            carried = run_region(self.body, [i, *carried])
        return carried

    def jvp(self, node: Node, tangents: Tangents) -> Sequence[Value | None]:
        return tangents.regions.loop(node, self)

    def gradient(self, node: Node, tape: Tape) -> None:
        tape.regions.loop(node, self)

    def batch(self, node: Node, batch: Batch) -> Sequence[Value]:
        return batch.regions.loop(node, self)


@dataclass(frozen=True)
class DisjointLoop(Loop):
    """A loop whose maker knows that no trip touches what another writes, though data decides the positions."""


@dataclass(frozen=True)
class While(Control):
    """`while(go, *carried)`: `body(*carried) -> (go, *carried)` for as long as `go` is true."""

    name = "while"
    body: Graph

    def verify(self, *operands: Value) -> None:
        self._verify(operands, _FLAG, gives=[_FLAG])

    def run(self, run_region: RunRegion, *operands: Any) -> list[Any]:
        head, *carried = operands
        while head:
            head, *carried = run_region(self.body, carried)
        return carried

    def jvp(self, node: Node, tangents: Tangents) -> Sequence[Value | None]:
        return tangents.regions.while_loop(node, self)

    def gradient(self, node: Node, tape: Tape) -> None:
        tape.regions.while_loop(node, self)

    def batch(self, node: Node, batch: Batch) -> Sequence[Value]:
        return batch.regions.while_loop(node, self)


@dataclass(frozen=True)
class Cond(Control):
    """`cond(predicate, *carried)`: one of two regions, each `(*carried) -> carried`."""

    name = "cond"
    if_true: Graph
    if_false: Graph

    def verify(self, *operands: Value) -> None:
        self._verify(operands, _FLAG)

    def run(self, run_region: RunRegion, *operands: Any) -> list[Any]:
        head, *carried = operands
        return run_region(self.if_true if head else self.if_false, carried)

    def jvp(self, node: Node, tangents: Tangents) -> Sequence[Value | None]:
        return tangents.regions.cond(node, self)

    def gradient(self, node: Node, tape: Tape) -> None:
        tape.regions.cond(node, self)

    def batch(self, node: Node, batch: Batch) -> Sequence[Value]:
        return batch.regions.cond(node, self)


def either(test: Value, kinds: Sequence[Type], *ways: Callable[[], Sequence[Value]]) -> Sequence[Value]:
    """Emit a choice at run time between two ways to compute new values. The first is taken where the test holds."""
    arms = []
    for way in ways:
        with building([Value(*kind) for kind in kinds], region=True) as arm:
            arm.outputs += way()
        arms.append(arm)
    return emit_all(Cond(*arms), test, *(emit(Empty(*kind)) for kind in kinds))
