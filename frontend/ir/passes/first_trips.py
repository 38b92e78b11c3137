"""Peeling the first trip off a loop whose body branches on whether it is the first.

That is so where a variable enters the loop as one array and is another from then on. Each arm then goes to one side, so
there is no more code, and the rest of the loop has no branch to keep work in it or to part its kernels.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ixir.frontend.ir.builder import building, emit_all
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, Node, Value
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import BranchFolder
from ixir.frontend.ir.primitives import Cond, Elementwise, Loop, While, apply, constant, literal


def peel_first_trips(function: Function) -> Function:
    """Peel each such loop that is sure to have a first trip."""
    if not any(_settled(node) for node in function.graph.walk()):
        return function
    return replace(function, graph=prune(_Peeler().graph(function.graph), carried=True))


def _settled(node: Node) -> dict[Value, Value]:
    """Return the inputs of a loop's body that are constant after the first trip, if those steer nearly all of it."""
    if not isinstance(node.op, Loop | While) or node.has_effect or (node.operands[0].interval or (0, 0))[0] < 1:
        return {}
    body = node.op.body
    slots = zip(node.operands[:0:-1], body.inputs[::-1], body.outputs[::-1])
    settled = {old: new for first, old, new in slots if None not in (literal(first), literal(new))}
    known, apart = set(settled), 0
    for inner in body.nodes:
        if isinstance(inner.op, Elementwise) and all(x in known or x.is_constant for x in inner.operands):
            known.add(inner.result)
        elif isinstance(inner.op, Cond) and inner.operands[0] in known:
            apart += _work(Graph(nodes=[inner]))
    return settled if 4 * apart > 3 * _work(body) else {}


def _work(graph: Graph) -> int:
    return sum(any(x.shape for x in node.results) for node in graph.walk())


class _Peeler(BranchFolder):
    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if not (isinstance(node.op, Loop | While) and (settled := _settled(node))):
            return super().rewrite(node, operands)
        body, (head, *carried) = node.op.body, operands
        if isinstance(node.op, Loop):
            head, carried = apply("subtract", head, 1), self.inline(body, [constant(0, INT64), *carried])
        else:
            head, *carried = self.inline(body, carried)
        with building(self.fresh_inputs(body), region=True) as rest:
            given = [constant(literal(settled[old]), old.dtype) if old in settled else self[old] for old in body.inputs]
            if isinstance(node.op, Loop):
                last = body.inputs[0].interval
                rest.inputs[0].interval = last and (0, max(last[1] - 1, 0))
                given[0] = apply("add", rest.inputs[0], 1)
            rest.outputs = self.inline(body, given)
        results = emit_all(replace(node.op, body=rest), head, *carried)
        for new, old in zip(results, node.results):
            new.interval = old.interval
        return results
