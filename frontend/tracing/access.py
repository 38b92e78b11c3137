"""Reading or writing a view, with or without index arrays, as one `Index` or `Update` of its storage."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import INT64, NDArray
from ixir.frontend.ir.graph import Dim, Shape, Value, bound, bounds, capacity, is_static
from ixir.frontend.ir.primitives import (
    Index,
    Positions,
    Schema,
    Slice,
    Update,
    Window,
    apply,
    broadcast,
    cast,
    dim_value,
    iota,
    reshape,
    transpose,
)
from ixir.frontend.ir.primitives.indexing import from_end
from ixir.frontend.ir.primitives.movement import inverse
from ixir.frontend.ir.strides import is_nested
from ixir.frontend.tracing.extents import Offset
from ixir.frontend.tracing.layout import Layout, ViewAxis
from ixir.frontend.tracing.storage import Storage

# Where an axis of the selection belongs in the result: a sort key.
Rank: TypeAlias = tuple[int, int]


@dataclass(frozen=True)
class Picks:
    """Index arrays on some of a view's axes, already checked against their lengths."""

    points: dict[int, Value] = field(default_factory=dict)  # each broadcasts to `shape`
    shape: Shape = ()
    position: int = 0  # how many of the other axes come before `shape` in the result
    distinct: bool = False
    # The same indices, not negative, where they are static and form an outer product in this order.
    lists: dict[int, NDArray] | None = None
    inside: bool = False  # whether no memory holds them, and they are proved to be in range


class Access:
    """The elements of a storage that a layout and some picks select. `shape` is that of NumPy's result."""

    def __init__(self, storage: Storage, layout: Layout, picks: Picks | None = None) -> None:
        if not storage.shape and (picks or capacity(layout.shape) != 1 or not is_static(layout.shape)):
            # Storage without axes has nothing to index, so take it as one of length 1.
            layout = Layout.strided(storage, 0, layout.shape, (0,) * len(layout.axes))
        self._storage, self._layout, self._picks = storage, layout, picks or Picks()
        others = [axis for a, axis in enumerate(layout.axes) if a not in self._picks.points]
        self._before, self._after = others[: self._picks.position], others[self._picks.position :]
        self.shape: Shape = (
            *(axis.length for axis in self._before),
            *self._picks.shape,
            *(axis.length for axis in self._after),
        )
        self._regrids = layout.frame.over_memory and storage.is_dense

    def read(self) -> Value:
        source = self._source()
        plan = self._by_axes(writing=False) or self._by_points()
        selected = emit(Index(plan.schema), source, *plan.keys)
        ranked = reshape(selected, plan.without_units(selected.shape))
        return broadcast(reshape(transpose(ranked, plan.perm), plan.unstretched), self.shape)

    def write(self, new: Value, mode: str = "set") -> None:
        """Write a value that broadcasts to `shape`."""
        parent, merge = self._storage.parent, self._storage.merge
        if parent is not None and merge and mode == "set" and not self._layout.frame.over_memory:
            picks = self._picks if self._picks.points else None
            under = Access(parent.storage, self._layout.within(parent.layout), picks)
            return under.write(merge(broadcast(new, self.shape), under.read()))
        source = self._source()
        plan = self._by_axes(writing=True) or self._by_points()
        selection = plan.schema.shape(source.shape, plan.keys)
        ranked = plan.without_units(selection)
        new = reshape(broadcast(new, self.shape), tuple(ranked[axis] for axis in plan.perm))
        new = reshape(transpose(new, inverse(plan.perm)), selection)
        if not (plan.schema.is_whole and mode == "set" and not self._storage.external):
            new = emit(Update(plan.schema, mode), source, new, *plan.keys)
            if new is source:
                return
        if self._regrids:
            order = self._storage.order
            new = transpose(reshape(new, tuple(self._storage.shape[axis] for axis in order)), inverse(order))
        self._storage.value = new

    def _source(self) -> Value:
        value = self._storage.value
        return reshape(transpose(value, self._storage.order), self._layout.frame.shape) if self._regrids else value

    def _by_axes(self, writing: bool) -> _Plan | None:
        """Plan with slices, windows and lists. None unless each axis of the frame serves at most one of the view."""
        layout, picks = self._layout, self._picks
        if layout.frame.over_memory and not self._regrids:
            return None
        ranked = {(0, a): axis for a, axis in enumerate(_coalesced(self._before))}
        ranked |= {(2, a): axis for a, axis in enumerate(_coalesced(self._after))}
        picked = {(1, place): a for place, a in enumerate(picks.lists or picks.points)}
        ranked |= {rank: layout.axes[a] for rank, a in picked.items()}
        users: dict[int, Rank] = {}
        for rank, axis in sorted(ranked.items(), key=lambda item: item[0] not in picked and item[1].length == 1):
            moved = [k for k, step in enumerate(axis.steps) if step]
            if len(moved) == 1 and moved[0] not in users:
                users[moved[0]] = rank
            elif rank in picked or (axis.length != 1 and (moved or writing or axis.length == 0)):
                return None

        builder = _SchemaBuilder(layout.frame.shape, picks.distinct, picks.inside)
        listed = picks.lists is not None and is_static(layout.frame.shape)
        listed &= all(isinstance(layout.starts[k], int) for k, rank in users.items() if rank in picked)
        for k, start in enumerate(layout.starts):
            if k not in users:
                builder.select(k, start)
                continue
            rank = users[k]
            axis = ranked[rank]
            if rank not in picked:
                builder.walk(k, start, axis, rank)
            elif listed and picks.lists:
                builder.pick_list(k, start + axis.steps[k] * picks.lists[picked[rank]], rank)
            else:
                builder.pick_points(k, start, axis, picks.points[picked[rank]], picks.shape)

        def unstretched(axes: list[ViewAxis]) -> list[Dim]:
            return [axis.length if any(axis.steps) else 1 for axis in axes]

        return builder.plan((*unstretched(self._before), *picks.shape, *unstretched(self._after)))

    def _by_points(self) -> _Plan:
        """Plan with an index array for every axis, which always works."""
        layout, picks, shape = self._layout, self._picks, self.shape
        places = [*range(len(self._before)), *range(len(shape) - len(self._after), len(shape))]
        walks = [(axis, iota(shape, place)) for axis, place in zip(self._before + self._after, places)]
        for a, points in picks.points.items():
            points = _position(points, layout.axes[a])
            lifted = reshape(points, (*points.shape, *[1] * len(self._after))) if points.shape else points
            walks.append((layout.axes[a], broadcast(lifted, shape)))
        keys = []
        for k, start in enumerate(layout.starts):
            key = dim_value(start)
            for axis, walk in walks:
                key = apply("add", key, apply("multiply", walk, axis.steps[k]))
            keys.append(broadcast(key, shape))
        if layout.frame.over_memory and not self._regrids:
            keys = _coordinates(keys[0], self._storage)
        distinct = is_nested(layout.shape, layout.strides) and (picks.distinct or not picks.points)
        schema = Schema(operand_dims=tuple(range(len(keys))), in_bounds=not picks.points, distinct=distinct)
        return _Plan(schema, keys, [(1, axis) for axis in range(len(shape))], shape)


@dataclass(frozen=True)
class _Plan:
    """A schema with its keys, and how to rearrange the selection into the result."""

    schema: Schema
    keys: list[Value]
    ranks: list[Rank | None]  # one for each axis of the selection; None for a selected axis of length 1
    unstretched: Shape  # the result's shape, with 1 for each broadcast axis

    def without_units(self, selection: Shape) -> Shape:
        return tuple(dim for dim, rank in zip(selection, self.ranks) if rank is not None)

    @property
    def perm(self) -> list[int]:
        ranks = [rank for rank in self.ranks if rank is not None]
        return sorted(range(len(ranks)), key=ranks.__getitem__)


class _SchemaBuilder:
    """Builds a plan from what each axis of the frame needs, given in the order of the axes."""

    def __init__(self, frame: Shape, distinct: bool, inside: bool) -> None:
        self._frame, self._distinct, self._inside = frame, distinct, inside
        self._slices: list[Slice] = []
        self._lists: list[Positions] = []
        self._points: dict[int, Value] = {}
        self._windows: dict[Window, Value] = {}
        self._point_shape: Shape | None = None
        self._ranks: list[Rank | None] = []

    def select(self, k: int, start: Offset) -> None:
        if isinstance(start, Value):
            self._points[k] = start
        else:
            self.walk(k, start, ViewAxis(1, (1,) * len(self._frame)), None)

    def walk(self, k: int, start: Offset, axis: ViewAxis, rank: Rank | None) -> None:
        step, length, dim = axis.steps[k], axis.length, self._frame[k]
        self._ranks.append(rank)
        if length == dim and start == 0 and (step == 1 or dim == 1):
            return
        if length == 0:
            self._slices.append(Slice(k, 0, 0, 1))
        elif isinstance(start, int) and isinstance(length, int):
            reach = axis.reach or abs(step) * (length - 1) + 1
            stop = start + reach if step > 0 else start - reach
            self._slices.append(Slice(k, start, max(min(stop, bound(dim)), -1), step))
        else:
            self._windows[Window(k, step, length)] = dim_value(start)

    def pick_list(self, k: int, positions: NDArray, rank: Rank) -> None:
        self._ranks.append(rank)
        if positions.size:
            self._lists.append(Positions.of(k, positions))
        else:
            self._slices.append(Slice(k, 0, 0, 1))

    def pick_points(self, k: int, start: Offset, axis: ViewAxis, points: Value, shape: Shape) -> None:
        if (start, axis.steps[k], axis.length) != (0, 1, self._frame[k]):
            points = apply("add", dim_value(start), apply("multiply", _position(points, axis), axis.steps[k]))
        # A scalar may stay one, so long as some other index array carries the shape.
        self._points[k] = points if self._point_shape and not points.shape else broadcast(points, shape)
        self._point_shape = shape

    def plan(self, unstretched: Shape) -> _Plan:
        schema = Schema(
            tuple(self._slices),
            tuple(self._lists),
            tuple(self._points),
            tuple(self._windows),
            in_bounds=bool(self._points) and (self._point_shape is None or self._inside),
            distinct=self._distinct and self._point_shape is not None,
        )
        ranks = [*((1, axis) for axis in range(len(self._point_shape or ()))), *self._ranks]
        return _Plan(schema, [*self._points.values(), *self._windows.values()], ranks, unstretched)


def _position(points: Value, axis: ViewAxis) -> Value:
    return from_end(cast(points, INT64), dim_value(axis.length))


def _coalesced(axes: list[ViewAxis]) -> list[ViewAxis]:
    """Merge neighbouring axes that together walk the frame with one step."""
    merged: list[ViewAxis] = []
    for axis in axes:
        if merged and _continues(merged[-1], axis):
            merged[-1] = ViewAxis(capacity((merged[-1].length, axis.length)), axis.steps)
        else:
            merged.append(axis)
    return merged


def _continues(outer: ViewAxis, inner: ViewAxis) -> bool:
    """Return whether one step of `outer` moves as far as the whole of `inner`."""
    lengths = outer.length, inner.length
    if not (any(inner.steps) and is_static(lengths) and min(bounds(lengths)) > 1):
        return False
    return outer.steps == tuple(step * bound(inner.length) for step in inner.steps)


def _coordinates(address: Value, storage: Storage) -> list[Value]:
    """Emit the coordinates of the element at an offset from the storage's lowest address."""
    keys = [apply("multiply", address, 0)] * len(storage.shape)
    for axis in sorted(range(len(keys)), key=lambda axis: -abs(storage.strides[axis])):
        stride, last = storage.strides[axis], bound(storage.shape[axis]) - 1
        if stride and last > 0:
            steps = apply("floor_divide", address, abs(stride))
            keys[axis] = steps if stride > 0 else apply("subtract", last, steps)
            address = apply("remainder", address, abs(stride))
    return keys
