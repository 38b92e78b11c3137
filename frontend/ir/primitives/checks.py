"""The operation that raises an exception at run time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.errors import Location, Signal
from ixir.frontend.ir.builder import emit_all
from ixir.frontend.ir.dtypes import BOOL, NDArray
from ixir.frontend.ir.graph import (
    CheckFailed,
    Graph,
    Node,
    Primitive,
    Type,
    Value,
    require,
)
from ixir.frontend.ir.primitives.elementwise import where
from ixir.frontend.ir.primitives.movement import leading
from ixir.frontend.ir.rules import Batch, Tangents, Tape


@dataclass(frozen=True)
class Check(Primitive):
    """`check(ok, *details)`: stop the program unless every element of `ok` is true.

    The details are integers, each a scalar or of the shape of `ok`. Those at the first false element,
    in C order, fill the `{}` fields of the message. Writes that come earlier in the graph are kept.
    """

    name = "check"
    can_fail = True
    error: type[BaseException]
    message: str
    # Whether it enforces a limit of compiled code, such as 64-bit ints, where Python would go on.
    is_limit: bool = False

    @property
    def errors(self) -> tuple[type[BaseException], ...]:
        return (self.error,)

    @property
    def needs_details(self) -> bool:
        """Whether its exception cannot be made without them."""
        return issubclass(self.error, Signal) or "{" in self.message

    def infer(self, *operands: Value) -> list[Type]:
        assert all(detail.shape in ((), operands[0].shape) for detail in operands[1:])
        return []

    def verify(self, *operands: Value) -> None:
        ok, *details = operands
        require(ok.dtype == BOOL and all(x.dtype.kind in "biu" for x in details), "needs a mask and integers")

    def evaluate(self, *operands: NDArray) -> list[Any]:
        ok, *details = operands
        if not ok.all():
            first = np.unravel_index(np.argmin(ok), ok.shape)
            raise CheckFailed(partial(self.exception, [int(np.broadcast_to(x, ok.shape)[first]) for x in details]))
        return []

    def jvp(self, node: Node, tangents: Tangents) -> None:
        pass

    def gradient(self, node: Node, tape: Tape) -> None:
        pass

    def batch(self, node: Node, batch: Batch) -> Sequence[Value]:
        ok, *details = node.operands
        passed = batch.stacked(ok)
        if batch.running:
            passed = where(leading(batch.running, passed.shape), passed, True)
        return emit_all(self, passed, *(batch.operand(detail, batch.shape(ok.shape)) for detail in details))

    def exception(self, details: Sequence[object], location: Location) -> BaseException:
        """Return the exception for a failure with these details."""
        if issubclass(self.error, Signal):
            return self.error(*details)
        return self.error(location.cite(self.message.format(*details)))

    def describe(self, *operands: Value) -> str:
        return f"{self.error.__name__}({self.message!r})"


def errors_of(nodes: Sequence[Node]) -> frozenset[type[BaseException]]:
    """Return the classes of the exceptions that the nodes may raise."""
    checks = (node.op for node in Graph(nodes=list(nodes)).walk() if isinstance(node.op, Check))
    return frozenset(error for check in checks for error in check.errors)
