"""Where a view's elements lie in its storage. Making a view changes only this, and moves no element."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ixir.frontend.errors import internal
from ixir.frontend.ir.graph import Dim, Shape, bound, capacity, is_static
from ixir.frontend.ir.primitives.movement import reshape_groups
from ixir.frontend.ir.strides import Strides, dense_strides, reach
from ixir.frontend.tracing.extents import Offset, ResolvedSlice, advance, product
from ixir.frontend.tracing.storage import Storage


class Frame(NamedTuple):
    """The axes that a layout's coordinates refer to: the storage's own, or a C-ordered grid over its memory."""

    shape: Shape
    strides: Strides
    over_memory: bool = False
    origin: int = 0  # the offset of coordinate zero from the storage's first element


class ViewAxis(NamedTuple):
    length: Dim
    steps: tuple[int, ...]  # how far one position moves on each axis of the frame
    reach: int | None = None  # how far the slice's stop lies, so that the schema shows the user's own


@internal
@dataclass(frozen=True)
class Layout:
    """An affine map: element `i` of the view is at `starts + sum(i[a] * axes[a].steps)` in the frame."""

    frame: Frame
    starts: tuple[Offset, ...]
    axes: tuple[ViewAxis, ...]

    @staticmethod
    def whole(storage: Storage) -> Layout:
        """Return the identity layout of a storage."""
        rank = len(storage.shape)
        axes = (ViewAxis(dim, _only(axis, rank)) for axis, dim in enumerate(storage.shape))
        return Layout(Frame(storage.shape, storage.strides), (0,) * rank, tuple(axes))

    @staticmethod
    def strided(storage: Storage, first: Offset, shape: Shape, strides: Strides) -> Layout:
        """Return the layout that starts `first` elements into the storage and has these strides."""
        if storage.is_dense and isinstance(first, int) and (grid := _on_grid(storage, first, shape, strides)):
            return grid
        low, high = reach(storage.shape, storage.strides)
        frame = Frame((high - low + 1 if capacity(storage.shape) else 0,), (1,), over_memory=True, origin=low)
        axes = tuple(ViewAxis(dim, (stride,)) for dim, stride in zip(shape, strides))
        return Layout(frame, (advance(-low, 1, first),), axes)

    @property
    def shape(self) -> Shape:
        return tuple(axis.length for axis in self.axes)

    @property
    def strides(self) -> Strides:
        return tuple(sum(map(int.__mul__, axis.steps, self.frame.strides)) for axis in self.axes)

    def first(self) -> Offset:
        """Return the offset of the view's first element from the storage's, in elements."""
        total: Offset = self.frame.origin
        for start, stride in zip(self.starts, self.frame.strides):
            total = advance(total, stride, start)
        return total

    def in_bytes(self, storage: Storage) -> tuple[Offset, tuple[Offset, ...]]:
        """Return the first element's offset and the strides as NumPy has them, in bytes."""
        frame = self.frame
        units = [stride * storage.unit for stride in frame.strides] if frame.over_memory else storage.byte_strides

        def distance(moves: Iterable[Offset], start: Offset = 0) -> Offset:
            for move, unit in zip(moves, units):
                start = advance(start, 1, product(move, unit))
            return start

        return distance(self.starts, frame.origin * storage.unit), tuple(distance(axis.steps) for axis in self.axes)

    def with_axes(self, axes: Iterable[ViewAxis]) -> Layout:
        return replace(self, axes=tuple(axes))

    def still_axis(self, length: Dim = 1) -> ViewAxis:
        """Return an axis of stride 0: a new one, or a broadcast one."""
        return ViewAxis(length, (0,) * len(self.starts))

    def sliced(self, axis: int, span: ResolvedSlice) -> Layout:
        steps = self.axes[axis].steps
        distance = span.reach and span.reach * max(map(abs, steps), default=0)
        new = ViewAxis(span.length, tuple(step * span.step for step in steps), distance)
        if (span.start, span.step, span.length) == (0, 1, self.axes[axis].length):
            return self
        return self._moved(axis, span.start, [new])

    def cropped(self, shape: Shape) -> Layout:
        """Slice each axis from its start to the length in `shape`."""
        layout = self
        for axis, dim in enumerate(shape):
            layout = layout.sliced(axis, ResolvedSlice(0, 1, dim))
        return layout

    def selected(self, axis: int, position: Offset) -> Layout:
        return self._moved(axis, position, [])

    def _moved(self, axis: int, distance: Offset, new: list[ViewAxis]) -> Layout:
        starts = (advance(start, step, distance) for start, step in zip(self.starts, self.axes[axis].steps))
        return Layout(self.frame, tuple(starts), (*self.axes[:axis], *new, *self.axes[axis + 1 :]))

    def inserted(self, axis: int) -> Layout:
        return self.with_axes([*self.axes[:axis], self.still_axis(), *self.axes[axis:]])

    def transposed(self, perm: Iterable[int]) -> Layout:
        return self.with_axes(self.axes[axis] for axis in perm)

    def broadcast(self, shape: Shape) -> Layout:
        padded = [self.still_axis()] * (len(shape) - len(self.axes)) + list(self.axes)
        return self.with_axes(a if a.length == dim else self.still_axis(dim) for a, dim in zip(padded, shape))

    def diagonal(self, first: int, second: int, length: Dim) -> Layout:
        """Replace two axes by their diagonal, which becomes the last axis."""
        steps = tuple(map(int.__add__, self.axes[first].steps, self.axes[second].steps))
        rest = (axis for a, axis in enumerate(self.axes) if a not in (first, second))
        return self.with_axes([*rest, ViewAxis(length, steps)])

    def within(self, outer: Layout) -> Layout:
        """Compose two layouts: this one is on the axes of an array, and `outer` places that array in its storage."""
        origin = outer
        for start in self.starts:
            origin = origin.selected(0, start)
        columns = [[axis.steps[k] for axis in outer.axes] for k in range(len(outer.starts))]
        return origin.with_axes(
            ViewAxis(axis.length, tuple(sum(map(int.__mul__, axis.steps, column)) for column in columns))
            for axis in self.axes
        )

    def reshaped(self, storage: Storage, shape: Shape) -> Layout | None:
        """Return the view in another shape, in C order. None where NumPy would copy, or only the run can tell."""
        if shape == self.shape:
            return self
        groups = reshape_groups(self.shape, shape)
        if all(len(old) == len(new) == 1 for old, new in groups):
            kept = {new[0]: self.axes[old[0]] for old, new in groups}
            return self.with_axes(
                kept[axis]._replace(length=dim) if axis in kept else self.still_axis() for axis, dim in enumerate(shape)
            )
        if capacity(shape) == 0:
            return Layout.strided(storage, 0, shape, dense_strides(shape))
        if not storage.has_true_strides:
            return None
        strides = [0] * len(shape)
        for old, new in groups:
            have, want = tuple(self.shape[a] for a in old), tuple(shape[a] for a in new)
            if not (old and new):
                continue  # run-time lengths that the caller has checked to be 1
            if not (is_static(have[1:]) and is_static(want[1:])):
                return None
            unit = self.strides[old[-1]]
            if [self.strides[a] for a in old] != [unit * stride for stride in dense_strides(have)]:
                return None
            for axis, stride in zip(new, dense_strides(want)):
                strides[axis] = unit * stride
        return Layout.strided(storage, self.first(), shape, tuple(strides))


def _only(axis: int, rank: int, step: int = 1) -> tuple[int, ...]:
    return tuple(step if other == axis else 0 for other in range(rank))


def _on_grid(storage: Storage, first: int, shape: Shape, strides: Sequence[int]) -> Layout | None:
    """Express a strided view as slices of the reshaped storage, with a frame axis for each of its own, if possible."""
    moving = [axis for axis, dim in enumerate(shape) if dim != 1 and strides[axis]]
    moving.sort(key=lambda axis: -abs(strides[axis]))
    blocks = [capacity(storage.shape)]
    if not moving or not blocks[0]:
        return None
    for axis in moving[:-1]:
        blocks.append(math.gcd(blocks[-1], strides[axis]))
    units = (*blocks[1:], 1)
    grid = tuple(block // unit for block, unit in zip(blocks, units))
    starts = tuple(first % block // unit for block, unit in zip(blocks, units))
    axes = [ViewAxis(dim, (0,) * len(grid)) for dim in shape]
    for place, axis in enumerate(moving):
        step = strides[axis] // units[place]
        if not 0 <= starts[place] + step * max(bound(shape[axis]) - 1, 0) < grid[place]:
            return None
        axes[axis] = ViewAxis(shape[axis], _only(place, len(grid), step))
    return Layout(Frame(grid, units, over_memory=True), starts, tuple(axes))
