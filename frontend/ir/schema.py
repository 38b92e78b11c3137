"""The indexing schema: which elements an `Index` reads or an `Update` writes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ixir.frontend.ir.dtypes import INT64, NDArray
from ixir.frontend.ir.graph import Dim, Shape, Type, Value, bound, capacity, require, require_axes


class Slice(NamedTuple):
    """`range(start, stop, step)` on an axis: static positions, all in range."""

    axis: int
    start: int
    stop: int
    step: int

    @property
    def length(self) -> int:
        return len(range(self.start, self.stop, self.step))

    def end(self, size: int) -> int:
        """Return the stop for a Python slice, in which -1 would count from the end."""
        return self.stop if self.stop >= 0 else -size - 1


class Window(NamedTuple):
    """A slice whose start is an operand. It lies inside the axis."""

    axis: int
    step: int
    length: Dim


@dataclass(frozen=True)
class Positions:
    """A static list of positions on an axis, all in range and none negative."""

    axis: int
    data: bytes = field(repr=False)

    @staticmethod
    def of(axis: int, positions: Any) -> Positions:
        return Positions(axis, np.asarray(positions, np.int64).tobytes())

    @property
    def array(self) -> NDArray:
        return np.frombuffer(self.data, np.int64)

    @cached_property
    def repeats(self) -> bool:
        return bool((np.diff(np.sort(self.array)) == 0).any())


@dataclass(frozen=True)
class Schema:
    """Which elements an `Index` reads or an `Update` writes. An axis that is not named is taken whole.

    The keys, which are operands, are one index array for each of `operand_dims` and then one start for
    each window. The index arrays have one shape, or are scalars; that shape leads the selection, and
    the other axes follow in order. A negative index counts from the end, and one out of range selects
    some element in range: the `Check` that comes before has already failed.
    """

    slices: tuple[Slice, ...] = ()
    lists: tuple[Positions, ...] = ()
    operand_dims: tuple[int, ...] = ()
    windows: tuple[Window, ...] = ()
    in_bounds: bool = False  # the index arrays are in range and not negative
    distinct: bool = False  # the index arrays never name an element twice
    drops: bool = False  # an update skips the points whose first index is its axis's length; only padding sets it
    unordered: bool = False  # an update may combine repeats in any order; only gradients set it
    is_ragged: bool = False  # the windows hold the whole of an array that a slot carries; see `ragged.py`

    @property
    def is_whole(self) -> bool:
        return not (self.slices or self.lists or self.operand_dims or self.windows)

    def may_repeat(self, keys: Sequence[Value]) -> bool:
        """Return whether some element may be selected twice."""
        pointwise = not self.distinct and capacity(self.point_shape(keys)) > 1
        return pointwise or any(positions.repeats for positions in self.lists)

    def point_shape(self, keys: Sequence[Value]) -> Shape:
        """Return the shape of the index arrays."""
        return next((key.shape for key in keys if key.shape), ())

    def kept_axes(self, ndim: int) -> list[int]:
        """Return the source's axes that no index array takes."""
        return [axis for axis in range(ndim) if axis not in self.operand_dims]

    def shape(self, source: Shape, keys: Sequence[Value]) -> Shape:
        """Return the shape of the selection."""
        lengths: dict[int, Dim] = {positions.axis: positions.array.size for positions in self.lists}
        lengths |= {part.axis: part.length for part in self.slices}
        lengths |= {window.axis: window.length for window in self.windows}
        kept = (lengths.get(axis, source[axis]) for axis in self.kept_axes(len(source)))
        return (*self.point_shape(keys), *kept)

    def attribute(self, source: Shape) -> dict[str, list[int]]:
        """Return the fields of the `ixir.index` attribute, the schema's public form."""
        return {
            "starts": [part.start for part in self.slices],
            "ends": [part.end(bound(source[part.axis])) for part in self.slices],
            "steps": [part.step for part in self.slices],
            "dims": [part.axis for part in self.slices],
            "indices": [position for part in self.lists for position in part.array.tolist()],
            "index_dims": [part.axis for part in self.lists for _ in range(part.array.size)],
            "operand_dims": list(self.operand_dims),
            "dynamic_dims": [window.axis for window in self.windows],
        }

    def verify(self, source: Shape, keys: Sequence[Value]) -> None:
        parts: list[Slice | Positions | Window] = [*self.slices, *self.lists, *self.windows]
        named = [*self.operand_dims, *(part.axis for part in parts)]
        require_axes(sorted(named), len(source))
        require(len(keys) == len(self.operand_dims) + len(self.windows), "has the wrong number of keys")
        points, starts = self.split(keys)
        require(all(x.dtype.kind in "iu" for x in points.values()), "has an index that is no integer")
        require(len({x.shape for x in points.values()} - {()}) <= 1, "has index arrays of several shapes")
        require(all(x.type == Type((), INT64) for x in starts.values()), "has a start that is no int64 scalar")
        # Nothing clamps a static position.
        ends = []
        for axis, start, stop, step in self.slices:
            if walk := range(start, stop, step):
                ends += [(axis, walk[0]), (axis, walk[-1])]
        for listed in self.lists:
            if listed.data:
                ends += [(listed.axis, listed.array.min()), (listed.axis, listed.array.max())]
        require(all(0 <= end < bound(source[axis]) for axis, end in ends), "has a position outside its axis")

    def numpy_key(self, source: tuple[int, ...], keys: Sequence[NDArray]) -> tuple[NDArray, ...]:
        """Return a NumPy index that makes this selection: one index array for each axis, clamped into range."""
        lines = {axis: np.arange(source[axis]) for axis in self.kept_axes(len(source))}
        lines |= {part.axis: np.arange(part.start, part.stop, part.step) for part in self.slices}
        lines |= {part.axis: part.array for part in self.lists}
        for window, start in zip(self.windows, keys[len(self.operand_dims) :]):
            lines[window.axis] = start + window.step * np.arange(bound(window.length))
        key = dict(zip(lines, np.ix_(*lines.values())))
        for axis, points in zip(self.operand_dims, keys):
            key[axis] = points.reshape(points.shape + (1,) * len(lines)).astype(np.int64)
        return tuple(
            np.clip(np.where(key[axis] < 0, key[axis] + size, key[axis]), 0, max(size - 1, 0))
            for axis, size in enumerate(source)
        )

    def keyed(self, points: dict[int, Value], starts: dict[Window, Value]) -> tuple[Schema, list[Value]]:
        """Return this schema with other index arrays and windows, and its keys. It is the inverse of `split`."""
        axes = tuple(sorted(points))
        keys = [*(points[axis] for axis in axes), *starts.values()]
        return replace(self, operand_dims=axes, windows=tuple(starts)), keys

    def split(self, keys: Sequence[Value]) -> tuple[dict[int, Value], dict[Window, Value]]:
        """Split the keys into the index arrays by axis, and the starts by window."""
        return dict(zip(self.operand_dims, keys)), dict(zip(self.windows, keys[len(self.operand_dims) :]))

    def after_new_axis(self) -> Schema:
        """Return the schema that makes this selection from each row of a new first axis."""
        return replace(
            self,
            slices=tuple(part._replace(axis=part.axis + 1) for part in self.slices),
            lists=tuple(replace(part, axis=part.axis + 1) for part in self.lists),
            operand_dims=tuple(axis + 1 for axis in self.operand_dims),
            windows=tuple(window._replace(axis=window.axis + 1) for window in self.windows),
        )


VALID_ROWS = Schema(operand_dims=(0,), in_bounds=True)  # positions in range along the first axis
