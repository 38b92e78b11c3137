"""Reads and writes at run-time positions. A read clamps its start, and a scatter drops what is out of range."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.importer.combiners import Combiner
from ixir.dialect_emitters.importer.elementwise import converted
from ixir.dialect_emitters.importer.shapes import box, reshaped, sliced
from ixir.dialect_emitters.importer.walker import Op, Sizes, rule, sizes
from ixir.frontend.ir import intervals
from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import BOOL, INT64, limits
from ixir.frontend.ir.graph import Value, capacity
from ixir.frontend.ir.primitives import (
    Constant,
    Index,
    Loop,
    Nonzero,
    Schema,
    Update,
    Window,
    apply,
    broadcast,
    cast,
    constant,
    iota,
    literal,
    transpose,
    where,
)
from ixir.frontend.ir.primitives.collective import row
from ixir.frontend.ir.primitives.elementwise import unsplat
from ixir.frontend.ir.primitives.movement import inverse, leading
from ixir.frontend.ir.primitives.reduction import REORDERABLE, identity


def _clamped(index: Value, low: int, high: int) -> Value:
    least, most = limits(index.dtype)
    return apply("minimum", apply("maximum", index, max(low, least)), min(high, most))


@dataclass
class _Selection:
    """A box of `lengths` at each of a batch of starts, as a schema. An axis without a length is dropped.

    A side whose start is one number in range is a slice. Any other side is spread out into index arrays, which then
    may be out of range. `axes` says where each selected axis is among those of the batch and then the box.
    """

    schema: Schema
    points: dict[int, Value]
    windows: dict[Window, Value]
    point_shape: Sizes
    axes: list[int]

    @staticmethod
    def of(source: Sizes, batch: Sizes, starts: dict[int, Value], lengths: dict[int, int]) -> _Selection:
        spans, windows, spread = {}, {}, []
        for axis, length in lengths.items():
            start = unsplat(starts.get(axis) or constant(0, INT64))
            if start.shape or not intervals.within(start.interval or (-1, -1), (0, source[axis] - length)):
                spread.append(axis)
            elif (first := literal(start)) is not None:
                spans[axis] = range(first, first + length)
            else:
                windows[Window(axis, 1, length)] = cast(start, INT64)
        shape = (*batch, *(lengths[axis] for axis in spread))
        dropped = (axis for axis in range(len(source)) if axis not in lengths)
        points = {axis: leading(starts.get(axis) or constant(0, INT64), shape) for axis in dropped}
        for place, axis in enumerate(spread, len(batch)):
            start = cast(_clamped(starts[axis], -lengths[axis], source[axis]), INT64)
            points[axis] = apply("add", leading(start, shape), iota(shape, place))
        sides = sorted(lengths, key=lambda axis: axis not in spread)
        axes = [*range(len(batch)), *(len(batch) + sorted(lengths).index(axis) for axis in sides)]
        return _Selection(Schema(box(source, spans).slices, in_bounds=True), points, windows, shape, axes)

    def read(self, x: Value, points: dict[int, Value]) -> Value:
        schema, keys = self.schema.keyed(points, self.windows)
        return emit(Index(schema), x, *keys)

    def write(self, x: Value, new: Value, points: dict[int, Value], mode: str = "set") -> Value:
        schema, keys = self.schema.keyed(points, self.windows)
        return new if schema.is_whole and mode == "set" else emit(Update(schema, mode), x, new, *keys)


def _box_at(x: Value, starts: Sequence[Value], lengths: Sizes) -> _Selection:
    inside = (_clamped(start, 0, n - length) for start, n, length in zip(starts, sizes(x), lengths))
    return _Selection.of(sizes(x), (), dict(enumerate(inside)), dict(enumerate(lengths)))


@rule("dynamic_slice")
def _dynamic_slice(op: Op, x: Value, *starts: Value) -> Value:
    return _box_at(x, starts, op.shape).read(x, {})


@rule("dynamic_update_slice")
def _dynamic_update_slice(op: Op, x: Value, new: Value, *starts: Value) -> Value:
    return _box_at(x, starts, sizes(new)).write(x, new, {}) if capacity(new.shape) else x


def _component(indices: Value, axis: int, position: int) -> Value:
    """Return one position of an axis. Where a join has made the array, that is the part which went in."""
    while isinstance(indices.op, Update) and indices.op.mode == "set" and len(indices.op.schema.slices) == 1:
        (part,), (older, new, *_) = indices.op.schema.slices, indices.operands
        if indices.op.schema != Schema((part,)) or part.axis != axis:
            break
        span = range(part.start, part.stop, part.step)
        indices, position = (new, span.index(position)) if position in span else (older, position)
    if isinstance(indices.op, Constant):
        found = indices.op.array.take([position], axis)
        return broadcast(constant(found.item(), found.dtype), found.shape) if found.size == 1 else constant(found)
    return sliced(indices, {axis: range(position, position + 1)})


def _starts(
    indices: Value, vector_axis: int, targets: Sequence[int], batching: dict[int, int]
) -> tuple[Sizes, dict[int, Value]]:
    """Return the batch's shape, and the starts on each of the operand's axes. A batch of one has no axes."""
    if vector_axis == indices.ndim:
        indices = reshaped(indices, (*sizes(indices), 1))
    full = tuple(n for axis, n in enumerate(sizes(indices)) if axis != vector_axis)
    starts = {axis: _component(indices, vector_axis, place) for place, axis in enumerate(targets)}
    starts |= {axis: iota(full, own - (own > vector_axis)) for axis, own in batching.items()}
    batch = full if capacity(full) > 1 else ()
    return batch, {axis: reshaped(start, batch) for axis, start in starts.items()}


def _with_unit_axis(
    source: Sizes, batch: Sizes, starts: dict[int, Value], lengths: dict[int, int]
) -> tuple[Sizes, _Selection]:
    """Select from an array that gets one more axis if no index array would otherwise have the batch's shape."""
    selection = _Selection.of(source, batch, starts, lengths)
    if batch and not selection.points:
        return (*source, 1), _Selection.of((*source, 1), batch, starts, lengths)
    return source, selection


@rule("gather")
def _gather(op: Op, x: Value, indices: Value) -> Value:
    numbers, lengths = mlir.stablehlo.GatherDimensionNumbers(op["dimension_numbers"]), op["slice_sizes"]
    if not capacity(x.shape):
        return broadcast(constant(0, x.dtype), op.shape)
    batching = dict(zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims))
    batch, starts = _starts(indices, numbers.index_vector_dim, numbers.start_index_map, batching)
    starts = {axis: _clamped(start, 0, sizes(x)[axis] - max(lengths[axis], 1)) for axis, start in starts.items()}
    sides = {axis: n for axis, n in enumerate(lengths) if axis not in (*numbers.collapsed_slice_dims, *batching)}
    source, selection = _with_unit_axis(sizes(x), batch, starts, sides)
    found = transpose(selection.read(reshaped(x, source), selection.points), inverse(selection.axes))
    order = _batch_first(len(op.shape), numbers.offset_dims)
    return transpose(reshaped(found, [op.shape[axis] for axis in order]), inverse(order))


def _batch_first(ndim: int, box_axes: Sequence[int]) -> list[int]:
    return sorted(range(ndim), key=box_axes.__contains__)


@rule("scatter")
def _scatter(op: Op, *operands: Value) -> list[Value]:
    numbers = mlir.stablehlo.ScatterDimensionNumbers(op["scatter_dimension_numbers"])
    dtypes, count = [kind.dtype for kind in op.types], len(op.types)
    arrays, news = ([*map(converted, part, dtypes)] for part in (operands[:count], operands[count + 1 :]))
    if not capacity(news[0].shape):
        return arrays
    batching = dict(zip(numbers.input_batching_dims, numbers.scatter_indices_batching_dims))
    batch, starts = _starts(operands[count], numbers.index_vector_dim, numbers.scattered_dims_to_operand_dims, batching)
    sides = (axis for axis in range(len(op.shape)) if axis not in (*numbers.inserted_window_dims, *batching))
    lengths = dict(zip(sides, (sizes(news[0])[axis] for axis in numbers.update_window_dims)))
    source, selection = _with_unit_axis(op.shape, batch, starts, lengths)
    order = _batch_first(news[0].ndim, numbers.update_window_dims)
    news = [transpose(reshaped(transpose(new, order), (*batch, *lengths.values())), selection.axes) for new in news]
    results = _scattered([reshaped(x, source) for x in arrays], news, selection, Combiner(op.regions[0], dtypes))
    return [reshaped(x, op.shape) for x in results]


def scattered_line(x: Value, new: Value, positions: Value, combine: Combiner) -> Value:
    """Scatter elements into an array with one axis."""
    return _scattered([x], [new], _Selection.of(sizes(x), sizes(new), {0: positions}, {}), combine)[0]


def _scattered(arrays: list[Value], news: list[Value], selection: _Selection, combine: Combiner) -> list[Value]:
    (x, *_), (new, *_), mode = arrays, news, combine.function
    points = {axis: _clamped(key, 0, sizes(x)[axis] - 1) for axis, key in selection.points.items()}
    tests = (apply("equal", points[axis], key) for axis, key in selection.points.items() if points[axis] is not key)
    is_inside = reduce(lambda a, b: apply("logical_and", a, b), tests, constant(True, BOOL))
    if mode and is_inside.interval == (1, 1):
        return [selection.write(x, new, points, mode)]
    if not selection.point_shape:
        return _at_one_point(arrays, news, selection, points, is_inside, combine)
    if mode in REORDERABLE and x.dtype.kind != "c":
        idle = np.array(-0.0 if mode == "add" else identity(mode, x.dtype)).astype(x.dtype)
        return [selection.write(x, where(leading(is_inside, new.shape), new, constant(idle)), points, mode)]

    count, rank = capacity(selection.point_shape), len(selection.point_shape)
    is_inside = reshaped(broadcast(is_inside, selection.point_shape), [count])
    points = {axis: reshaped(key, [count]) for axis, key in points.items()}
    news = [reshaped(new, (count, *sizes(new)[rank:])) for new in news]
    if mode:
        _, kept = emit_all(Nonzero(), is_inside)
        return [selection.write(x, row(news[0], kept), {axis: row(key, kept) for axis, key in points.items()}, mode)]
    turn = Value((), INT64, interval=(0, count - 1))
    with building([turn, *(Value(*x.type) for x in arrays)], region=True) as body:
        point, items = {axis: row(key, turn) for axis, key in points.items()}, [row(new, turn) for new in news]
        body.outputs = _at_one_point(body.inputs[1:], items, selection, point, row(is_inside, turn), combine)
    return list(emit_all(Loop(body), constant(count, INT64), *arrays))


def _at_one_point(
    arrays: list[Value],
    news: list[Value],
    selection: _Selection,
    point: dict[int, Value],
    is_inside: Value,
    combine: Combiner,
) -> list[Value]:
    olds = [selection.read(x, point) for x in arrays]
    items = (where(is_inside, new, old) for new, old in zip(combine(olds, news), olds))
    return [selection.write(x, item, point) for x, item in zip(arrays, items)]
