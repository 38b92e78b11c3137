"""Reductions over sliding windows: pooling, running results, and the gradient of a maximum's pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ixir.dialect_emitters.importer.combiners import Combiner, on_arrays, scalar_graph
from ixir.dialect_emitters.importer.elementwise import converted
from ixir.dialect_emitters.importer.indexing import scattered_line
from ixir.dialect_emitters.importer.reductions import is_identity, reduced, reduction_parts
from ixir.dialect_emitters.importer.shapes import padded, reshaped
from ixir.dialect_emitters.importer.walker import Op, rule, sizes
from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Value, capacity
from ixir.frontend.ir.primitives import Index, Loop, Scan, Schema, apply, broadcast, constant, iota, transpose, where
from ixir.frontend.ir.primitives.collective import row
from ixir.frontend.ir.primitives.indexing import flipped
from ixir.frontend.ir.primitives.movement import filled, inverse


class Slide(NamedTuple):
    """How a window moves along one axis, which is first spread out by `spacing` and padded."""

    length: int = 1
    stride: int = 1
    dilation: int = 1
    spacing: int = 1
    padding: Sequence[int] = (0, 0)


def slides(
    op: Op, lengths: Sequence[int], dilations: str = "window_dilations", spacings: str = "base_dilations"
) -> list[Slide]:
    steps = (op.get(name, [1] * len(lengths)) for name in ("window_strides", dilations, spacings))
    return [*map(Slide, lengths, *steps, map(tuple, op.get("padding", [(0, 0)] * len(lengths))))]


def windows(x: Value, fill: Value, moves: Sequence[Slide]) -> Value:
    """Return an array whose axes are the window's place on each axis, and then the position in it on each."""
    lows, highs = ([m.padding[end] for m in moves] for end in (0, 1))
    x = padded(x, fill, lows, highs, [m.spacing - 1 for m in moves])
    places = [(n - (m.length - 1) * m.dilation - 1) // m.stride + 1 for n, m in zip(sizes(x), moves)]
    moving = [axis for axis, m in enumerate(moves) if (m.length, m.stride) != (1, 1)]
    still, count = [axis for axis in range(x.ndim) if axis not in moving], len(moving)
    shape = (*(places[axis] for axis in moving), *(moves[axis].length for axis in moving))
    keys = []
    for own, axis in enumerate(moving):
        start = apply("multiply", iota(shape, own), moves[axis].stride)
        keys.append(apply("add", start, apply("multiply", iota(shape, count + own), moves[axis].dilation)))
    found = emit(Index(Schema(operand_dims=tuple(moving), in_bounds=True)), x, *keys)
    order = [*moving, *range(x.ndim, x.ndim + count), *still]
    return reshaped(transpose(found, inverse(order)), (*places, *(m.length for m in moves)))


@rule("reduce_window")
def _reduce_window(op: Op, *operands: Value) -> list[Value]:
    arrays, starts, combine = reduction_parts(op, operands)
    moves, x = slides(op, op["window_dimensions"]), arrays[0]
    moving = [axis for axis, move in enumerate(moves) if move != Slide()]
    if len(moving) == 1 and combine.function and is_identity(starts[0], combine):
        (axis,), n = moving, sizes(x)[moving[0]]
        if moves[axis] == Slide(n, padding=(n - 1, 0)):
            return [emit(Scan(combine.function, axis), x)]
        if moves[axis] == Slide(n, padding=(0, n - 1)):
            return [flipped(emit(Scan(combine.function, axis), flipped(x, axis)), axis)]
    spread = [windows(array, start, moves) for array, start in zip(arrays, starts)]
    return reduced(spread, starts, combine, tuple(range(x.ndim, 2 * x.ndim)))


@rule("select_and_scatter")
def _select_and_scatter(op: Op, x: Value, source: Value, start: Value) -> Value:
    """Walk all windows at once to find the position that each selects, which is -1 until it has met an element."""
    size, count = capacity(x.shape), capacity(source.shape)
    result = broadcast(converted(start, op.dtype), (size,))
    if not count:
        return reshaped(result, op.shape)
    moves = slides(op, op.get("window_dimensions", []))
    length, prefers = capacity(move.length for move in moves), scalar_graph(op.regions[0], [x.dtype] * 2)
    items, places = (
        transpose(reshaped(windows(array, constant(fill, array.dtype), moves), (count, length)), (1, 0))
        for array, fill in ((x, 0), (reshaped(iota((size,)), op.shape), -1))
    )
    initial = [filled(0, (count,), x.dtype), filled(-1, (count,), INT64)]
    with building(
        [Value((), INT64, interval=(0, length - 1)), *(Value(*v.type) for v in initial)], region=True
    ) as body:
        turn, best, found = body.inputs
        item, place = row(items, turn), row(places, turn)
        holds = apply("logical_and", apply("greater_equal", found, 0), *on_arrays(prefers, best, item))
        stays = apply("logical_or", apply("less", place, 0), holds)
        body.outputs = [where(stays, best, item), where(stays, found, place)]
    _, chosen = emit_all(Loop(body), constant(length, INT64), *initial)
    new = reshaped(converted(source, op.dtype), (count,))
    return reshaped(scattered_line(result, new, chosen, Combiner(op.regions[1], [op.dtype])), op.shape)
