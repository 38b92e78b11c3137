"""Runs of equal elements, as `np.repeat` makes them from counts.

In the graph they are a gather by each element's run number, which every device and transform takes. A CPU does better
with a loop that writes one run after another, since the numbers cost three passes of their own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
    Reduce,
    Scan,
    Schema,
    Update,
    Window,
    apply,
    constant,
    dim_value,
)
from ixir.frontend.ir.primitives.collective import row
from ixir.frontend.ir.primitives.control import DisjointLoop
from ixir.frontend.ir.primitives.movement import broadcast, filled

_MANY = 1 << 12  # runs, from which the loop pays
_PARTS = 64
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
    """Emit a loop over parts of the runs, which threads can share once a scan has told where each part ends."""
    (length,) = items.shape
    size = apply("floor_divide", apply("add", dim_value(length), _PARTS - 1), _PARTS)

    def runs_of(part: Value) -> tuple[Value, Extent]:
        first = apply("minimum", apply("multiply", part, size), dim_value(length))
        left = _at_most(apply("subtract", dim_value(length), first), size)
        return first, Extent(left, -(-bound(length) // _PARTS))

    def over_parts(kind: type[Loop], start: Value, step: Callable[[Value, Value], Value]) -> Value:
        part, before = Value((), INT64, interval=(0, _PARTS - 1)), Value(*start.type)
        with building([part, before], region=True) as body:
            body.outputs.append(step(part, before))
        return emit_all(kind(body), constant(_PARTS, INT64), start)[0]

    def add_up(part: Value, sums: Value) -> Value:
        first, runs = runs_of(part)
        own = emit(Index(Schema(windows=(Window(0, 1, runs),))), counts, first)
        return emit(Update(Schema(operand_dims=(0,))), sums, emit(Reduce("add", (0,)), own), apply("add", part, 1))

    def write(part: Value, result: Value) -> Value:
        start, stop = (_at_most(row(ends, apply("add", part, side)), dim_value(total)) for side in (0, 1))
        return _write_runs(items, counts, *runs_of(part), result, start, stop)

    ends = emit(Scan("add", 0), over_parts(Loop, filled(0, (_PARTS + 1,), INT64), add_up))
    return over_parts(DisjointLoop, emit(Empty((total,), items.dtype)), write)


def _write_runs(
    items: Value, counts: Value, first: Value, runs: Extent, result: Value, at: Value, stop: Value
) -> Value:
    """Emit a part's loop. To spare a branch on its count, a short run writes a whole step, which the next covers."""
    most = bound(result.shape[0])
    step = min(_STEP // items.dtype.itemsize, most)
    trip, start = Value((), INT64, interval=(0, runs.bound - 1)), Value((), INT64, interval=(0, most))

    def filling(length: Dim) -> Graph:
        with building([before := Value(*result.type)], region=True) as arm:
            run = broadcast(row(items, number), (length,))
            arm.outputs.append(emit(Update(Schema(windows=(Window(0, 1, length),))), before, run, start))
        return arm

    with building([trip, start, so_far := Value(*result.type)], region=True) as body:
        number = apply("add", first, trip)
        wanted = _at_most(row(counts, number), most)
        end = apply("minimum", apply("add", start, wanted), stop)
        count, left = (apply("maximum", apply("subtract", x, start), 0) for x in (end, stop))
        is_short = apply("logical_and", apply("less_equal", wanted, step), apply("less_equal", step, left))
        (written,) = emit_all(Cond(filling(step), filling(Extent(count, most))), is_short, so_far)
        body.outputs += [end, written]
    return emit_all(Loop(body), dim_value(runs), at, result)[1]


def _at_most(count: Value, most: Value | int) -> Value:
    return apply("minimum", apply("maximum", count, 0), most)
