"""Induction variables: integers to which every trip adds a constant, such as the length of a list that each appends to.

As a formula of the loop's counter, such a value no longer ties a trip to the one before, so threads may share them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ixir.frontend.ir.builder import building, emit_all
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Node, Value
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Elementwise, Loop, apply, literal
from ixir.frontend.ir.primitives.elementwise import clamped
from ixir.frontend.ir.primitives.ragged import is_pad


def count_by_formula(function: Function) -> Function:
    graph = function.graph
    while any(map(_steps, graph.walk())):  # an outer loop's step shows once the inner one's total is a formula
        graph = prune(_Substituter().graph(graph))
    return function if graph is function.graph else replace(function, graph=graph)


def _steps(loop: Node) -> dict[int, int]:
    """Return each scalar slot's step, unless the trips would still wait for each other."""
    if type(loop.op) is not Loop:
        return {}
    body = loop.op.body
    pairs = enumerate(zip(body.inputs[1:], body.outputs))
    steps = {slot: _step(old, new) for slot, (old, new) in pairs if not old.shape}
    is_worth_it = all(steps.values()) and len(steps) < len(body.outputs)
    return steps if is_worth_it and steps and not any(map(is_pad, body.nodes)) else {}


def _step(old: Value, new: Value) -> int:
    """Return the constant that leads from one int64 to another, or else 0."""
    total = 0
    while new is not old:
        match new.op, new.operands:
            case Elementwise("add" | "subtract" as sign, dtype), [rest, term] if dtype == INT64 and literal(term):
                new, total = rest, total + literal(term) * (1 if sign == "add" else -1)
            case _:
                return 0
    return total if abs(total) < 2**31 else 0


class _Substituter(Rewriter):
    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if not (steps := _steps(node)):
            return super().rewrite(node, operands)
        (trips, *firsts), old = operands, node.op.regions["body"]
        kept = [slot for slot in range(len(firsts)) if slot not in steps]

        def after(count: Value, slot: int, like: Value) -> Value:
            """Emit a slot's value after so many trips, within the interval that its readers rely on."""
            assert like.interval
            value = apply("add", firsts[slot], apply("multiply", count, steps[slot]))
            return clamped(value, *like.interval)

        counter, *carried = (self.fresh(old.inputs[position]) for position in (0, *(slot + 1 for slot in kept)))
        with building([counter, *carried], region=True) as body:
            self.values.update({old.inputs[slot + 1]: after(counter, slot, old.inputs[slot + 1]) for slot in steps})
            self.nodes(old.nodes)
            body.outputs = [self[old.outputs[slot]] for slot in kept]
        results = dict(zip(kept, emit_all(Loop(body), trips, *(firsts[slot] for slot in kept))))
        done = apply("maximum", trips, 0)
        return [results.get(slot) or after(done, slot, result) for slot, result in enumerate(node.results)]
