"""`reduce` and `map`."""

from __future__ import annotations

from collections.abc import Sequence

from ixir.dialect_emitters.importer.combiners import Combiner, on_arrays, scalar_graph
from ixir.dialect_emitters.importer.elementwise import converted
from ixir.dialect_emitters.importer.shapes import reshaped, sliced
from ixir.dialect_emitters.importer.walker import Op, rule, sizes
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import limits
from ixir.frontend.ir.graph import Value, capacity
from ixir.frontend.ir.primitives import Iota, Reduce, apply, broadcast, literal, transpose, where
from ixir.frontend.ir.primitives.reduction import REORDERABLE, identity, total


@rule("map")
def _map(op: Op, *operands: Value) -> list[Value]:
    return on_arrays(scalar_graph(op.regions[0], [x.dtype for x in operands]), *operands)


def reduction_parts(op: Op, operands: Sequence[Value]) -> tuple[list[Value], list[Value], Combiner]:
    """Return a reduction's arrays and initial values, in the dtypes of its results, and its region."""
    dtypes = [kind.dtype for kind in op.types]
    wide = [*map(converted, operands, dtypes * 2)]
    return wide[: len(dtypes)], wide[len(dtypes) :], Combiner(op.regions[0], dtypes)


@rule("reduce")
def _reduce(op: Op, *operands: Value) -> list[Value]:
    return reduced(*reduction_parts(op, operands), tuple(sorted(op["dimensions"])))


def is_identity(start: Value, combine: Combiner) -> bool:
    return combine.function in REORDERABLE and bool(literal(start) == identity(combine.function, start.dtype))


def reduced(arrays: list[Value], starts: list[Value], combine: Combiner, axes: tuple[int, ...]) -> list[Value]:
    x = arrays[0]
    if not capacity(x.shape):
        return [broadcast(start, tuple(n for axis, n in enumerate(x.shape) if axis not in axes)) for start in starts]
    if combine.function in REORDERABLE:
        results = [total(x, axes) if combine.function == "add" else emit(Reduce(combine.function, axes), x)]
        return results if is_identity(starts[0], combine) else combine(starts, results)
    if combine.extreme and len(axes) == 1 and _ascends(arrays[1], axes[0]):
        return combine(starts, _first_extreme(combine.extreme, x, arrays[1], axes))
    return combine(starts, _by_halves(arrays, combine, axes))


def _ascends(positions: Value, axis: int) -> bool:
    source = positions.operands[0] if positions.op and positions.op.title == "cast" else positions
    return source.op == Iota(source.shape, axis) and source.interval == positions.interval


def _first_extreme(function: str, x: Value, positions: Value, axes: tuple[int, ...]) -> list[Value]:
    best = emit(Reduce(function, axes), x)
    spread = broadcast(reshaped(best, [1 if axis in axes else n for axis, n in enumerate(sizes(x))]), x.shape)
    is_best = apply("logical_or", apply("equal", x, spread), apply("isnan", x))
    return [best, emit(Reduce("minimum", axes), where(is_best, positions, limits(positions.dtype)[1]))]


def _by_halves(arrays: list[Value], combine: Combiner, axes: tuple[int, ...]) -> list[Value]:
    """Combine neighbours until one is left, which keeps the elements' order."""
    shape = sizes(arrays[0])
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    rest, length = [shape[axis] for axis in kept], capacity(shape[axis] for axis in axes)
    lines = [reshaped(transpose(x, [*kept, *axes]), [*rest, length]) for x in arrays]

    def at(span: range) -> list[Value]:
        return [sliced(line, {len(rest): span}) for line in lines]

    tail: list[Value] = []  # what the elements that found no neighbour come to
    while length > 1:
        if length % 2:
            last = at(range(length - 1, length))
            tail = combine(last, tail) if tail else last
        lines, length = combine(at(range(0, length - 1, 2)), at(range(1, length, 2))), length // 2
    return [reshaped(x, rest) for x in (combine(lines, tail) if tail else lines)]
