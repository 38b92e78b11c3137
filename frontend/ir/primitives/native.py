"""What all operations share that run compiled code from outside the program."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ixir.frontend.errors import refusal
from ixir.frontend.ir.graph import Graph, Primitive


class Symbol(NamedTuple):
    """A function or an object in this process. Modules hold only its name, which the runner links."""

    name: str


# Each symbol's address. It is a function, so that a program which is only traced needs none.
ADDRESSES: dict[str, Callable[[], int]] = {}


def symbol(name: str, address: Callable[[], int]) -> Symbol:
    """Name an address. What lies there must live as long as the process, or as `address` does."""
    ADDRESSES[name] = address
    return Symbol(name)


@dataclass(frozen=True)
class Native(Primitive):
    """An operation that calls C functions on its operands' memory, so only the CPU runs it.

    A subclass registers its calls with `kernels.calls.lower`, which serves every module for the CPU. Its `title` names
    it in refusals. Where its run-time lengths matter, it needs a case in `Padder`.
    """

    @property
    def keeps_order(self) -> bool:
        """Whether a result of the first operand's rank is best laid out like that operand."""
        return False


def refuse_native(graph: Graph, place: str) -> None:
    """Refuse a graph that has a native operation. `place` completes the message, as in "on a GPU"."""
    for node in graph.walk():
        if isinstance(node.op, Native):
            remedy = 'It calls a library on the CPU. Run it with device="cpu", or do it outside the function.'
            raise refusal(f"{node.op.title} {place}", remedy, node.location)
