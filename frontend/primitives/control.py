"""Loops and branches.

Each takes one scalar and then the *carried* values, and gives the carried values' final state. A region
yields the types that it receives, so a back end can keep each carried value in one buffer.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from ixir.frontend.errors import refusal
from ixir.frontend.graph import Graph, Node, Primitive, Type, Value

if TYPE_CHECKING:
    from ixir.frontend.transforms.batch import Batch
    from ixir.frontend.transforms.tape import Tape

RunRegion: TypeAlias = Callable[[Graph, Sequence[Any]], list[Any]]


@dataclass(frozen=True)
class Control(Primitive):
    def infer(self, *operands: Value) -> list[Type]:
        return [carried.type for carried in operands[1:]]

    def overwritten(self, operands: Sequence[Value]) -> range:
        return range(1, len(operands))

    def run(self, run_region: RunRegion, head: Any, carried: list[Any]) -> list[Any]:
        """Evaluate, given a way to evaluate a region."""
        raise NotImplementedError

    @property
    def regions(self) -> dict[str, Graph]:
        return {name: region for name, region in vars(self).items() if isinstance(region, Graph)}

    def describe(self) -> str:
        return ""


@dataclass(frozen=True)
class Loop(Control):
    """`loop(trips, *carried)`: `body(i, *carried) -> carried` for each int64 `i` in `range(trips)`."""

    name = "loop"
    body: Graph

    def run(self, run_region: RunRegion, head: Any, carried: list[Any]) -> list[Any]:
        for i in range(int(head)):
            carried = run_region(self.body, [i, *carried])
        return carried

    def gradient(self, node: Node, tape: Tape) -> None:
        tape.regions.loop(node, self)

    def batch(self, node: Node, batch: Batch) -> Sequence[Value]:
        return batch.regions.loop(node, self)


@dataclass(frozen=True)
class While(Control):
    """`while(go, *carried)`: `body(*carried) -> (go, *carried)` for as long as `go` is true."""

    name = "while"
    body: Graph
    computes: str = ""  # where the loop is ixir's and not the user's

    def run(self, run_region: RunRegion, head: Any, carried: list[Any]) -> list[Any]:
        while head:
            head, *carried = run_region(self.body, carried)
        return carried

    def gradient(self, node: Node, tape: Tape) -> None:
        if self.computes:
            raise refusal(f"the gradient of {self.computes}", "Compute them outside the gradient.", node.location)
        raise refusal(
            "the gradient of a loop whose trip count is not known on entry",
            "Loop over a range without `break`, and skip the iterations that are not needed with `if`.",
            node.location,
        )

    def batch(self, node: Node, batch: Batch) -> Sequence[Value]:
        return batch.regions.while_loop(node, self)


@dataclass(frozen=True)
class Cond(Control):
    """`cond(predicate, *carried)`: one of two regions, each `(*carried) -> carried`."""

    name = "cond"
    if_true: Graph
    if_false: Graph

    def run(self, run_region: RunRegion, head: Any, carried: list[Any]) -> list[Any]:
        return run_region(self.if_true if head else self.if_false, carried)

    def gradient(self, node: Node, tape: Tape) -> None:
        tape.regions.cond(node, self)

    def batch(self, node: Node, batch: Batch) -> Sequence[Value]:
        return batch.regions.cond(node, self)
