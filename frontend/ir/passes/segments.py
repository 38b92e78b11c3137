"""Segment sums whose segments are runs, as the rows of a CSR matrix are.

In the graph such a sum is a scatter by each entry's segment number, which every device and transform takes. A CPU does
better with a loop over the segments: it needs no numbers, keeps each sum in a register, and threads can share it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Node, Value, bound
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import (
    Elementwise,
    Empty,
    Index,
    Loop,
    Scan,
    Schema,
    Slice,
    Update,
    While,
    apply,
    cast,
    constant,
)
from ixir.frontend.ir.primitives.collective import row
from ixir.frontend.ir.primitives.elementwise import unsplat
from ixir.frontend.ir.primitives.movement import filled

ROWS = Schema(operand_dims=(0,))


@dataclass(frozen=True)
class _CountEnds(Scan):
    """The scan of `segment_numbers`, by which the pass finds it."""


def segment_numbers(ends: Value, entries: int) -> Value:
    """Emit each entry's segment. The caller checks that the segments' `ends` ascend to the number of entries."""
    marks = emit(Update(ROWS, "add"), filled(0, (entries + 1,), ends.dtype), filled(1, *ends.type), ends)
    return emit(Index(Schema((Slice(0, 0, entries, 1),))), emit(_CountEnds("add", 0), marks))


def _ends_behind(numbers: Value) -> Value | None:
    match numbers.op, numbers.operands:
        case Index(), [Value(op=_CountEnds(), operands=[Value(op=Update(), operands=[_, _, ends])]) as counted]:
            is_whole = numbers.op == Index(Schema((Slice(0, 0, bound(counted.shape[0]) - 1, 1),)))
            return ends if is_whole and numbers.ndim == ends.ndim == 1 else None
    return None


def loop_over_segments(function: Function) -> Function:
    """Turn each sum of scalars by `segment_numbers` into loops, which add in the same order."""
    if not any(isinstance(node.op, _CountEnds) for node in function.graph.walk()):
        return function
    return replace(function, graph=prune(_SegmentLoops().graph(function.graph)))


class _SegmentLoops(Rewriter):
    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if node.op == Update(ROWS, "add"):
            start, terms, numbers = operands
            ends = _ends_behind(numbers)
            if ends and start.type == (ends.shape, terms.dtype) and not unsplat(start).shape:
                return _sums(unsplat(start), terms, ends)
        return super().rewrite(node, operands)


def _sums(start: Value, terms: Value, ends: Value) -> Sequence[Value]:
    count, entries = bound(ends.shape[0]), bound(terms.shape[0])

    def end_of(segment: Value) -> Value:
        return apply("minimum", apply("maximum", cast(row(ends, segment), INT64), 0), entries)

    segment, sums = Value((), INT64, interval=(0, count - 1)), Value(ends.shape, terms.dtype)
    with building([segment, sums], region=True) as outer:
        before = end_of(apply("maximum", apply("subtract", segment, 1), 0))
        first = apply("multiply", before, apply("minimum", segment, 1))
        last = end_of(segment)
        position, total = Value((), INT64, interval=(0, entries)), Value((), terms.dtype)
        with building([position, total], region=True) as inner:
            following = apply("add", position, 1)
            inner.outputs += [apply("less", following, last), following, apply("add", total, _element(terms, position))]
        _, result = emit_all(While(inner), apply("less", first, last), first, start)
        outer.outputs.append(emit(Update(replace(ROWS, in_bounds=True)), sums, result, segment))
    return emit_all(Loop(outer), constant(count, INT64), emit(Empty(*sums.type)))


def _element(vector: Value, position: Value, depth: int = 2) -> Value:
    """Emit one element of a product with a gather from those of its operands, so that the vector is never stored."""
    if not vector.shape:
        return vector
    if isinstance(vector.op, Elementwise) and vector.op.function in ("multiply", "cast") and depth:
        return emit(vector.op, *(_element(operand, position, depth - 1) for operand in vector.operands))
    if vector.op == Index(ROWS) and vector.operands[0].ndim == 1:
        source, indices = vector.operands
        return emit(vector.op, source, _element(indices, position, 1))
    return row(vector, position)
