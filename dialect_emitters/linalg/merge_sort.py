"""A stable merge sort on tensors, under any order."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.linalg.scalars import constant, term, to_index
from ixir.dialect_emitters.linalg.structured import for_loop, generic, loop_position
from ixir.dialect_emitters.mlir import Handle, ir
from ixir.frontend.ir.dtypes import INT64

# Whether the element at the first coordinates must come before that at the second. Both are lists of `index`.
Precedes = Callable[[list[Handle], list[Handle]], Term]


def sorted_positions(shape: Sequence[int], axis: int, precedes: Precedes) -> Handle:
    """Emit an int64 tensor of this shape: the positions along the axis that sort each line."""
    kind, length = ir.RankedTensorType.get(shape, mlir.scalar_type(INT64)), shape[axis]
    dims = [ir.AffineDimExpr.get(place) for place in range(len(shape))]
    output = (mlir.value("tensor.empty", [], kind), dims)
    unsorted = generic([], output, [False] * len(shape), lambda *_: loop_position(axis).handle).result

    def merge_line(source: Handle, target: Handle, width: Term, line: list[Handle]) -> Handle:
        def at(position: Term) -> list[Handle]:
            return [*line[:axis], to_index(position), *line[axis:]]

        def head(position: Term) -> Term:
            inside = at(position.call("minimum", length - 1))
            return term(mlir.value("tensor.extract", [source, *inside], kind.element_type), INT64)

        def step(done: Term, carried: list[Handle]) -> list[Handle]:
            first = done & -(width * 2)
            middle, end = ((first + part).call("minimum", length) for part in (width, width * 2))
            left = done.equal(first).where(first, term(carried[1], INT64))
            right = middle + done - left
            a, b = head(left), head(right)
            takes_right = (left >= middle) | ((right < end) & precedes(at(b), at(a)))
            written = mlir.value("tensor.insert", [takes_right.where(b, a).handle, carried[0], *at(done)], kind)
            return [written, takes_right.where(left, left + 1).handle]

        return for_loop(mlir.index_constant(length), [target, constant(0).handle], step).results[0]

    def merge_lines(source: Handle, target: Handle, width: Term, line: list[Handle]) -> Handle:
        others = [*shape[:axis], *shape[axis + 1 :]]
        if len(line) == len(others):
            return merge_line(source, target, width, line)
        count = mlir.index_constant(others[len(line)])
        return for_loop(count, [target], lambda i, t: [merge_lines(source, t[0], width, [*line, to_index(i)])]).result

    def level(number: Term, carried: list[Handle]) -> list[Handle]:
        return [merge_lines(carried[0], mlir.value("tensor.empty", [], kind), constant(1) << number, [])]

    return for_loop(mlir.index_constant(max(length - 1, 0).bit_length()), [unsorted], level).result
