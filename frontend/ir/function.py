"""A graph with its calling convention: what tracing hands to a back end."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.graph import Graph, Node, Value, unaliased
from ixir.frontend.ir.printer import Printer
from ixir.frontend.ir.verify import is_verifying, verify_graph, verify_writes

# Runs a `Function`: writes to the inputs in place, and returns the results with their run-time lengths.
Executable: TypeAlias = Callable[[tuple[NDArray, ...]], list[NDArray]]
# An array takes memory for its bounds, for its lengths, or beside that only for the pages that are touched.
Allocation: TypeAlias = Literal["padded", "sized", "sparse"]
Pitch: TypeAlias = tuple[int, tuple[int, ...]]


@dataclass(frozen=True)
class Input:
    """How one input of the graph lies in the caller's memory."""

    name: str  # how the user's code reaches it: "x", "params['w']", "self.table"
    kind: Literal["array", "scalar", "captured"]
    strides: tuple[int, ...]  # in elements, and with each run-time length at its bound
    on_gpu: bool = False
    # For an integer that is a free length or stride, the number by which `pitches` refer to it.
    symbol: int | None = None
    typical: int = 0  # and a power of two near its value, for heuristics
    # For an array with a free axis, its true strides. Each is a constant times some symbols.
    pitches: tuple[Pitch, ...] = ()


@dataclass(frozen=True, eq=False)
class Function:
    """A graph whose outputs are the results, and then the new value of each written input.

    Each such value comes from its input through a *chain of writes*: updates, reshapes, transposes, loops and
    branches. When a check fails, exactly the updates of that chain that stand before it have happened.
    """

    name: str
    graph: Graph
    inputs: tuple[Input, ...]
    written: tuple[int, ...]  # positions among the inputs
    orders: tuple[tuple[int, ...], ...]  # each result's axes in memory, slowest first
    # For an export: how Python objects hold the inputs and the results, as keys of `ixir.signature`.
    structure: Mapping[str, Any] = field(default_factory=dict)
    # Lengths that stand for "no limit". An array of such a length must get memory only where it is written.
    open_bounds: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if is_verifying():
            verify_graph(self.graph)
            verify_writes([self.graph.inputs[position] for position in self.written], self.new_values)

    @property
    def results(self) -> list[Value]:
        return self.graph.outputs[: len(self.orders)]

    @property
    def new_values(self) -> list[Value]:
        return self.graph.outputs[len(self.orders) :]

    @property
    def has_free_axes(self) -> bool:
        return any(given.symbol is not None for given in self.inputs)

    @cached_property
    def visible_writes(self) -> set[tuple[Node, int]]:
        """The nodes on the chains of writes, each with the position of the operand that is the caller's memory."""
        found = set()
        pending = list(self.new_values)
        while pending:
            value = unaliased(pending.pop())
            node = value.node
            if node and (slots := node.op.overwritten(node.operands)):
                place = node.results.index(value)
                found.add((node, slots[place]))
                pending.append(node.operands[slots[place]])
                pending += [region.outputs[place - len(slots)] for region in node.op.regions.values()]
        return found

    def __str__(self) -> str:
        return "\n".join(Printer().lines(self.name, self.graph))
