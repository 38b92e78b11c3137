"""Computing parts of the forward pass again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ixir.frontend.errors import refusal
from ixir.frontend.ir.builder import emit_all
from ixir.frontend.ir.graph import Graph, Node, Value
from ixir.frontend.ir.passes.dependence import Active
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives.effects import gives_values
from ixir.frontend.ir.primitives.markers import CustomRule


class Recomputation(Rewriter):
    """Copies nodes of the forward pass without their checks and their output, which have already happened."""

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if isinstance(node.op, CustomRule):  # its rule has not run yet
            return emit_all(replace(node.op, backward=self.exact().graph(node.op.backward, region=True)), *operands)
        if gives_values(node.op):
            remedy = "Draw the numbers before the function, and pass them in."
            raise refusal(f"a derivative that would call {node.op.title} again", remedy, node.location)
        return [] if node.op.can_fail or node.op.has_effect else super().rewrite(node, operands)

    def exact(self) -> Rewriter:
        """Return a rewriter that leaves nothing out, and shares this one's values."""
        rewriter = Rewriter()
        rewriter.values = self.values
        return rewriter


def draws(node: Node) -> bool:
    """Return whether a node is, or holds, an effect with a result. It would give another if it ran again."""
    return node.has_effect and any(gives_values(inner.op) for inner in Graph(nodes=[node]).walk())


def without_draws(nodes: Sequence[Node], seeds: Iterable[Value]) -> list[Node]:
    """Leave out the draws that do not depend on the seeds, so that a copy of the rest uses the first results."""
    active = Active(nodes, seeds)
    return [node for node in nodes if not draws(node) or any(result in active for result in node.results)]


def fresh(values: Iterable[Value]) -> list[Value]:
    """Return a new region input for each value, of the same type. Only an input passes on its interval."""
    return [Value(*value.type, interval=None if value.node else value.interval) for value in values]
