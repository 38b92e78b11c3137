"""Runs of equal elements, as `np.repeat` makes them from counts.

In the graph they are a gather by each element's run number, which every device and transform takes. A CPU does better
with a loop that writes one run after another, since the numbers cost three passes of their own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import INT32, INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Dim, Extent, Graph, Node, Value, bound
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import (
    Cond,
    Empty,
    Index,
    Loop,
    Scan,
    Schema,
    Update,
    Window,
    apply,
    constant,
    dim_value,
)
from ixir.frontend.ir.primitives.collective import row
from ixir.frontend.ir.primitives.movement import broadcast, filled

_MANY = 1 << 12  # runs, from which the loop pays
_STEP = 64  # bytes that are written at a time


@dataclass(frozen=True)
class _NumberRuns(Scan):
    """The scan of `run_numbers`, by which the pass finds it."""


def run_numbers(counts: Value, total: Dim, room: Dim) -> Value:
    """Emit each element's run. No count is negative, their sum is `total`, and `room` is one more than that."""
    dtype = INT32 if bound(counts.shape[0]) < 2**31 else INT64
    ends, add = emit(Scan("add", 0), counts), Update(Schema(operand_dims=(0,)), "add")
    marks = emit(add, filled(0, (room,), dtype), filled(1, counts.shape, dtype), ends)
    inside = emit(Index(Schema(windows=(Window(0, 1, total),))), marks, constant(0, INT64))
    return emit(_NumberRuns("add", 0), inside)


def loop_over_runs(function: Function) -> Function:
    """Turn each gather of single elements by `run_numbers` into such a loop."""
    if not any(isinstance(node.op, _NumberRuns) for node in function.graph.walk()):
        return function
    return replace(function, graph=prune(_RunLoops().graph(function.graph)))


def _counts_behind(numbers: Value) -> Value | None:
    match numbers.op, numbers.operands:
        case _NumberRuns(), [Value(op=Index(), operands=[Value(op=Update(), operands=[_, _, ends]), _])]:
            return ends.operands[0] if ends.op == Scan("add", 0) and numbers.ndim == ends.ndim == 1 else None
    return None


class _RunLoops(Rewriter):
    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if node.op == Index(Schema(operand_dims=(0,))):
            items, numbers = operands
            counts = _counts_behind(numbers)
            if counts and counts.shape == items.shape and bound(items.shape[0]) >= _MANY and bound(numbers.shape[0]):
                return [_repeated(items, counts, numbers.shape[0])]
        return super().rewrite(node, operands)


def _repeated(items: Value, counts: Value, total: Dim) -> Value:
    """Emit the loop. A short run writes a whole step, so that no branch depends on its count. The next covers that."""
    most = bound(total)
    step = min(_STEP // items.dtype.itemsize, most)
    number = Value((), INT64, interval=(0, bound(items.shape[0]) - 1))
    start, result = Value((), INT64, interval=(0, most)), Value((total,), items.dtype)

    def filling(length: Dim) -> Graph:
        with building([before := Value(*result.type)], region=True) as arm:
            run = broadcast(row(items, number), (length,))
            arm.outputs.append(emit(Update(Schema(windows=(Window(0, 1, length),))), before, run, start))
        return arm

    with building([number, start, result], region=True) as body:
        wanted = apply("minimum", apply("maximum", row(counts, number), 0), most)
        end = apply("minimum", apply("add", start, wanted), dim_value(total))
        count, left = (apply("maximum", apply("subtract", stop, start), 0) for stop in (end, dim_value(total)))
        is_short = apply("logical_and", apply("less_equal", wanted, step), apply("less_equal", step, left))
        (written,) = emit_all(Cond(filling(step), filling(Extent(count, most))), is_short, result)
        body.outputs += [end, written]
    return emit_all(Loop(body), dim_value(items.shape[0]), constant(0, INT64), emit(Empty(*result.type)))[1]
