"""Markers: identities that change a derivative. They exist only under a transform, and no back end sees one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ixir.frontend.errors import refusal
from ixir.frontend.ir.builder import emit, emit_all
from ixir.frontend.ir.graph import Graph, Node, Primitive, Type, Value, require
from ixir.frontend.ir.primitives.elementwise import cast
from ixir.frontend.ir.primitives.movement import Reshape
from ixir.frontend.ir.rules import Batch, Tangents, Tape


@dataclass(frozen=True)
class Marker(Primitive):
    """An operation whose results are its first operands."""

    def describe(self, *operands: Value) -> str:
        return ""


@dataclass(frozen=True)
class Surrogate(Marker):
    """`surrogate(x, like)`: the value of `x` with the derivatives of `like`. Without `like` it has none."""

    name = "surrogate"

    def infer(self, *operands: Value) -> Type:
        return operands[0].type

    def verify(self, *operands: Value) -> None:
        require(operands[0].type == operands[-1].type, "has operands of two types")

    def evaluate(self, *operands: Any) -> Any:
        return operands[0]

    def differentiated(self, node: Node) -> Sequence[Value]:
        return node.operands[1:]

    def jvp(self, node: Node, tangents: Tangents) -> Value:
        return tangents[node.operands[1]]

    def gradient(self, node: Node, tape: Tape) -> None:
        tape.add(node.operands[1], tape.take(node.result))

    def batch(self, node: Node, batch: Batch) -> Value:
        return emit(self, *map(batch.stacked, node.operands))


@dataclass(frozen=True)
class CustomRule(Marker):
    """`custom_rule(*results, *arguments, *captured)`: the results of a call that has a gradient rule of the user's.

    `backward` maps the results' cotangents to the arguments'. The residuals are its free values. `captured` is what
    else the results depend on, for which the rule gives no gradient.
    """

    name = "custom_rule"
    backward: Graph

    @property
    def regions(self) -> dict[str, Graph]:
        return {"backward": self.backward}

    def infer(self, *operands: Value) -> list[Type]:
        return [x.type for x in operands[: len(self.backward.inputs)]]

    def evaluate(self, *operands: Any) -> list[Any]:
        return [*operands[: len(self.backward.inputs)]]

    def differentiated(self, node: Node) -> Sequence[Value]:
        return node.operands[len(node.results) :]

    def jvp(self, node: Node, tangents: Tangents) -> Sequence[Value]:
        arguments, captured = self._split(node)
        if any(map(tangents.get, captured)):
            raise _captures(node)
        if (found := tangents.transposed(self.backward, [tangents[x] for x in arguments])) is None:
            construct = "the forward-mode derivative of a custom_vjp whose rule is not plainly linear in the cotangent"
            raise refusal(construct, "Use ix.grad, ix.vjp or ix.jacrev.", node.location)
        return found

    def gradient(self, node: Node, tape: Tape) -> None:
        arguments, captured = self._split(node)
        if any(map(tape.wants, captured)):
            raise _captures(node)
        given = [cast(tape.take(result), x.dtype) for result, x in zip(node.results, self.backward.inputs)]
        for argument, cotangent in zip(arguments, tape.inline(self.backward, given)):
            tape.add(argument, cotangent, masked=True)

    def batch(self, node: Node, batch: Batch) -> Sequence[Value]:
        return emit_all(replace(self, backward=batch.region(self.backward)), *map(batch.shielded, node.operands))

    def _split(self, node: Node) -> tuple[Sequence[Value], Sequence[Value]]:
        rest, count = self.differentiated(node), len(self.backward.outputs)
        return rest[:count], rest[count:]


def _captures(node: Node) -> Exception:
    return refusal(
        "the derivative of a custom_vjp function by a value that it captures, or that is in nondiff_argnums",
        "Pass the value as an argument, and return its gradient from the rule.",
        node.location,
    )


def unmarked(nodes: Sequence[Node]) -> list[Node]:
    """Return the nodes with a reshape that changes nothing in place of each marker. Their regions change in place."""
    kept = []
    for node in nodes:
        if isinstance(node.op, Marker):
            for operand, result in zip(node.operands, node.results):
                result.node = Node(Reshape(result.shape), (operand,), node.location, (result,), result.is_constant)
                kept.append(result.node)
            continue
        for region in node.op.regions.values():
            region.nodes = unmarked(region.nodes)
            node.changed()
        kept.append(node)
    return kept
