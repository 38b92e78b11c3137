"""A stable merge sort on tensors, under any order."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.linalg import named
from ixir.dialect_emitters.linalg.elements import position
from ixir.dialect_emitters.linalg.scalars import term, to_index
from ixir.dialect_emitters.linalg.structured import generic, loop_position, range_loop
from ixir.dialect_emitters.mlir import Handle, ir
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import capacity

# Whether the element at the first coordinates must come before that at the second. Both are lists of `index`.
Precedes = Callable[[list[Handle], list[Handle]], Term]


def sorted_positions(shape: Sequence[int], precedes: Precedes) -> Handle:
    """Emit an int64 tensor of this shape: the positions that sort each line along the last axis."""
    *outer, length = shape
    size, element = capacity(shape), mlir.scalar_type(INT64)

    def repeat(count: int, carried: list[Handle], body: Callable[[Term, list[Handle]], list[Handle]]) -> Handle:
        span = [*map(mlir.index_constant, (0, count, 1))]
        return range_loop(span, carried, lambda counter, state: body(position(counter), state)).results[0]

    def merge_line(source: Handle, target: Handle, width: Term, line: list[Term]) -> Handle:
        if len(line) < len(outer):
            return repeat(outer[len(line)], [target], lambda i, t: [merge_line(source, t[0], width, [*line, i])])
        offsets = [coordinate * capacity(shape[axis + 1 :]) for axis, coordinate in enumerate(line)]

        def head(place: Term) -> Term:
            return term(named.extract(source, [sum(offsets, place.call("minimum", length - 1)).handle]), INT64)

        def at(item: Term) -> list[Handle]:
            return [*(coordinate.handle for coordinate in line), to_index(item)]

        def step(done: Term, carried: list[Handle]) -> list[Handle]:
            first = done & -(width * 2)
            middle, end = ((first + part).call("minimum", length) for part in (width, width * 2))
            left = done.equal(first).where(first, position(carried[1]))
            right = middle + done - left
            a, b = head(left), head(right)
            takes_right = (left >= middle) | ((right < end) & precedes(at(b), at(a)))
            written = named.insert(takes_right.where(b, a).handle, carried[0], sum(offsets, done).handle)
            return [written, takes_right.where(left, left + 1).handle]

        return repeat(length, [target, mlir.index_constant(0)], step)

    def level(number: Term, carried: list[Handle]) -> list[Handle]:
        return [merge_line(carried[0], named.empty([size], element), position(1) << number, [])]

    dims = [ir.AffineDimExpr.get(axis) for axis in range(len(shape))]
    output = (named.empty(shape, element), dims)
    unsorted = generic([], output, [False] * len(shape), lambda *_: loop_position(len(outer)).handle).result
    return named.reshape(repeat((length - 1).bit_length(), [named.reshape(unsorted, [size])], level), shape)
