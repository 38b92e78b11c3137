"""Reads and writes on padded arrays. None leaves its array, and no write stores padding."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Dim, Extent, Shape, Value, bound, bounds, is_static
from ixir.frontend.ir.passes.labels import labelled, unlabelled
from ixir.frontend.ir.primitives import (
    Empty,
    Index,
    Schema,
    Slice,
    Update,
    Window,
    apply,
    broadcast,
    cast,
    constant,
    iota,
    reshape,
    transpose,
    where,
)
from ixir.frontend.ir.primitives.elementwise import clamped
from ixir.frontend.ir.primitives.movement import inverse

_FRAMES_IN_AXIS = 4  # on a shorter axis a frame would save less than it costs


def within_counts(shape: Shape, axes: Iterable[int], length: Callable[[Dim], Value]) -> Value:
    """Emit the mask of the padded shape's elements that lie within the counts of these axes."""
    inside = (apply("less", iota(bounds(shape), a), length(shape[a])) for a in axes if isinstance(shape[a], Extent))
    return reduce(lambda a, b: apply("logical_and", a, b), inside, constant(True))


class PaddedSelection:
    """One access to a padded array, with static shapes.

    A window of run-time length, once padded, may overhang its axis. Beside index arrays or lists it becomes one more
    index array. In a *box*, which has neither, it stays a window, on a longer copy of the part that it cuts. On a long
    axis that part is only a *frame* of the window's span, moved back as far as it must be to fit.
    """

    def __init__(
        self, traced: Schema, source: Shape, old: Sequence[Value], keys: Sequence[Value], length: Callable[[Dim], Value]
    ) -> None:
        """Plan the access. `old` are the keys as traced, and `keys` are their padded counterparts."""
        self._source, self._length, self._traced = source, length, traced
        self._points = {axis: self._position(axis, key) for axis, key in zip(traced.operand_dims, keys)}
        self._starts = dict(zip(traced.windows, keys[len(traced.operand_dims) :]))
        self._point_shape, self._shape = traced.point_shape(old), traced.shape(source, old)
        self._is_box = not (traced.lists or self._point_shape)
        self._perm = list(range(len(self._shape)))
        # The windows that may overhang, each with how far at either end.
        self._overhangs: dict[Window, tuple[int, int]] = {}
        self._frames: dict[Window, tuple[Window, Value]] = {}  # each with its start
        for window, start in self._starts.items():
            self._confine(window, start)
        if not self._is_box:
            self._windows_as_points()

    def read(self, x: Value) -> Value:
        return self._read(x, self._labelled)

    def write(self, x: Value, new: Value, mode: str, allowed: Value) -> Value:
        """Emit the update, which writes nothing at all unless the scalar `allowed` is true."""
        if self._is_box:
            return self._write_box(x, new, mode, allowed)
        schema, keys, new = self._labelled(self._schema()), self._keys(), transpose(new, self._perm)
        if self._point_shape:
            allowed = apply("logical_and", allowed, self._valid(self._point_shape, range(len(self._point_shape))))
            if allowed.interval != (1, 1):
                size = bound(self._source[schema.operand_dims[0]])
                keys[0] = where(allowed, apply("minimum", cast(keys[0], INT64), max(size - 1, 0)), size)
                distinct = self._traced.distinct or not self._traced.operand_dims
                schema = replace(schema, drops=True, in_bounds=False, distinct=distinct)
            return emit(Update(schema, mode), x, new, *keys)
        if mode == "set":
            return emit(Update(schema), x, where(allowed, new, self._part(x)), *keys)
        return where(allowed, emit(Update(schema, mode), x, new, *keys), x)

    def _read(self, x: Value, label: Callable[[Schema], Schema]) -> Value:
        if self._overhangs:
            schema, starts = self._inner_windows()
            return emit(Index(label(schema)), self._lengthened(self._part(x)), *starts)
        return transpose(emit(Index(label(self._schema())), x, *self._keys()), inverse(self._perm))

    def _write_box(self, x: Value, new: Value, mode: str, allowed: Value) -> Value:
        old, kept = self._read(x, unlabelled), self._traced.kept_axes(x.ndim)
        if mode != "set":
            new = cast(apply(mode, cast(old, new.dtype), new), x.dtype)
        valid = self._valid(self._shape, [kept.index(window.axis) for window in self._starts])
        new = where(apply("logical_and", allowed, valid), new, old)
        if self._overhangs:
            part, (schema, starts) = self._part(x), self._inner_windows()
            new = emit(Index(self._unlengthened(part)), emit(Update(schema), self._lengthened(part), new, *starts))
        return emit(Update(self._labelled(self._schema())), x, new, *self._keys())

    def _labelled(self, schema: Schema) -> Schema:
        is_as_traced = is_static(window.length for window in self._traced.windows)
        return schema if is_as_traced else labelled(schema, (self._traced, bounds(self._source)))

    def _part(self, x: Value) -> Value:
        return emit(Index(unlabelled(self._schema())), x, *self._keys())

    def _valid(self, shape: Shape, axes: Sequence[int]) -> Value:
        return within_counts(shape, axes, self._length)

    def _position(self, axis: int, index: Value) -> Value:
        dim = self._source[axis]
        if self._traced.in_bounds:
            return clamped(index, 0, bound(dim) - 1)
        if isinstance(dim, Extent):
            index = cast(index, INT64)
            return where(apply("less", index, 0), apply("add", index, self._length(dim)), index)
        return index

    def _confine(self, window: Window, start: Value) -> None:
        """Clamp a window's start into its axis, and record how far the window may still overhang."""
        last, span = bound(self._source[window.axis]) - 1, window.step * (bound(window.length) - 1)
        if not isinstance(window.length, Extent):
            self._starts[window] = clamped(start, max(-span, 0), last - max(span, 0))
            return
        self._starts[window] = start = clamped(start, 0, last)
        low, high = start.interval or (0, last)
        if any(overhang := (max(-(low + span), 0), max(high + span - last, 0))):
            self._overhangs[window] = overhang
            if self._is_box and _FRAMES_IN_AXIS * (abs(span) + 1) <= last:
                first = clamped(apply("add", start, min(span, 0)), 0, last - abs(span))
                self._frames[window] = Window(window.axis, 1, abs(span) + 1), first
                self._starts[window] = clamped(apply("subtract", start, first), 0, abs(span))

    def _windows_as_points(self) -> None:
        """Turn each window of run-time length into an index array."""
        ragged = [window for window in self._starts if isinstance(window.length, Extent)]
        rank, kept = len(self._point_shape), self._traced.kept_axes(len(self._source))
        self._point_shape += tuple(window.length for window in ragged)
        padded, self._overhangs = bounds(self._point_shape), {}
        for axis, index in self._points.items():
            if index.shape:
                self._points[axis] = broadcast(reshape(index, (*index.shape, *[1] * len(ragged))), padded)
        for place, window in enumerate(ragged, rank):
            walk = apply("add", self._starts.pop(window), apply("multiply", iota(padded, place), window.step))
            self._points[window.axis] = clamped(walk, 0, bound(self._source[window.axis]) - 1)
        self._points = dict(sorted(self._points.items()))
        moved = [rank + kept.index(window.axis) for window in ragged]
        self._perm = [*range(rank), *moved, *(a for a in self._perm[rank:] if a not in moved)]

    def _schema(self) -> Schema:
        """Return the schema of the access to the array itself. For an overhanging window it takes a frame, or all."""
        traced = self._traced
        windows = tuple(w._replace(length=bound(w.length)) for w in self._outer_windows())
        in_bounds = traced.in_bounds or (bool(self._points) and not traced.operand_dims)
        distinct = traced.distinct and is_static(self._point_shape)
        return replace(
            traced, operand_dims=tuple(self._points), windows=windows, in_bounds=in_bounds, distinct=distinct
        )

    def _keys(self) -> list[Value]:
        return [*self._points.values(), *self._outer_windows().values()]

    def _outer_windows(self) -> dict[Window, Value]:
        kept = (pair for pair in self._starts.items() if pair[0] in self._frames or pair[0] not in self._overhangs)
        return dict(self._frames.get(window, (window, start)) for window, start in kept)

    def _margins(self) -> dict[int, tuple[int, int]]:
        """Return the overhangs, by their axes in the part."""
        kept = self._traced.kept_axes(len(self._source))
        return {kept.index(window.axis): overhang for window, overhang in self._overhangs.items()}

    def _unlengthened(self, part: Value) -> Schema:
        """Return the schema that selects the part from its longer copy."""
        lengths = bounds(part.shape)
        slices = (Slice(axis, low, low + lengths[axis], 1) for axis, (low, _) in self._margins().items())
        return unlabelled(Schema(tuple(slices)))

    def _lengthened(self, part: Value) -> Value:
        margins = self._margins()
        shape = tuple(n + sum(margins.get(axis, ())) for axis, n in enumerate(bounds(part.shape)))
        return emit(Update(self._unlengthened(part)), emit(Empty(shape, part.dtype)), part)

    def _inner_windows(self) -> tuple[Schema, list[Value]]:
        """Return the schema of the overhanging windows on the longer copy, and their starts."""
        windows, starts = [], []
        for window, (axis, (low, _)) in zip(self._overhangs, self._margins().items()):
            windows.append(Window(axis, window.step, bound(window.length)))
            starts.append(apply("add", self._starts[window], low))
        return unlabelled(Schema(windows=tuple(windows))), starts
