"""Ranges, coordinate grids and conversions between kinds of index."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import BOOL, INT64
from ixir.frontend.ir.graph import Shape, capacity
from ixir.frontend.ir.primitives import apply, broadcast, constant, iota, where
from ixir.frontend.numpy.axes import as_ndarray, line, replaced, require
from ixir.frontend.numpy.creation import arange, array
from ixir.frontend.numpy.joining import concatenate
from ixir.frontend.numpy.masks import flatnonzero
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.selection import as_indices, brought_in_range, unravelled
from ixir.frontend.numpy.shapes import expand_dims, moveaxis, reshaped
from ixir.frontend.numpy.ufuncs import as_operand, promoted
from ixir.frontend.numpy.views import broadcast_arrays
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_dim, as_shape, not_bool
from ixir.frontend.tracing.float_errors import quietly, raising
from ixir.frontend.tracing.numbers import length
from ixir.frontend.tracing.registry import implements


@implements(np.linspace, creates=True)
def linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: Any = 0
) -> Any:
    ends = [as_operand(end) for end in (start, stop)]
    working = promoted(*ends, 1.0)
    first, last = (as_array(end, working) for end in ends)
    count, delta = as_dim(num), _span(first, last)
    steps = length(count) - 1 if endpoint else length(count)
    positions = line(count, 0, delta.ndim + 1)
    with quietly():
        step, counted = delta / steps, as_array(positions, working)
    if raising():
        np.divide(delta, steps, where=steps > 0)
    # NumPy scales in the other order where the step underflows, and does not divide by no steps.
    stride = np.where(as_array(steps > 0), step, delta)
    with quietly():
        underflows, scaled_last = (step == 0).any(), counted / steps * delta
    points = np.where(underflows, scaled_last, counted * stride) + first
    if endpoint:
        points = np.where((positions == steps) & (steps > 0), last, points)
    if dtype is not None:
        points = (np.floor(points) if np.dtype(dtype).kind in "iu" else points).astype(dtype)
    points = points.copy("C") if since(2, 6) else points
    samples = moveaxis(points, 0, axis) if axis != 0 else points
    return (samples, step if steps > 0 else math.nan) if retstep else samples


def _span(first: Any, last: Any) -> Any:
    if not since(2, 6):
        return last - first
    differ = first != last  # equal infinities are no distance apart
    return np.subtract(last, first, where=differ, out=np.zeros_like(differ, first.dtype, order="C"))[()]


@implements(np.logspace)
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None, axis: Any = 0
) -> Array:
    if as_array(base).ndim:
        ndim = max(as_array(item).ndim for item in (start, stop, base))
        start, stop, base = (array(item, copy=None, ndmin=ndim) for item in (start, stop, base))
        base = expand_dims(base, axis)
    return as_array(np.power(base, linspace(start, stop, num, endpoint, axis=axis)), dtype)


@implements(np.indices, creates=True)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    shape = as_shape(not_bool(tuple(dimensions)))
    if sparse:
        return tuple(as_array(line(dim, axis, len(shape)), np.dtype(dtype)) for axis, dim in enumerate(shape))
    whole = (len(shape), *shape)
    grid = broadcast(constant(0, INT64), whole)
    for axis in range(len(shape)):
        grid = where(apply("equal", iota(whole), axis), iota(whole, axis + 1), grid)
    return as_array(Array.of(grid), np.dtype(dtype))


@implements(np.fromfunction, creates=True)
def fromfunction(function: Callable[..., Any], shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*indices(shape, dtype), **kwargs)


def _on_own_axes(lines: list[Array]) -> list[Array]:
    ones = (1,) * len(lines)
    return [reshaped(item, replaced(ones, axis, extents.size(item.dims))) for axis, item in enumerate(lines)]


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Array, ...]:
    lines = [as_array(item, INT64 if isinstance(item, list | tuple) and not item else None) for item in args]
    if any(item.ndim != 1 for item in lines):
        raise ValueError("Cross index must be 1 dimensional")
    return tuple(_on_own_axes([flatnonzero(item) if item.dtype == BOOL else item for item in lines]))


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    grids: Any = _on_own_axes([*map(as_ndarray, xi)])
    if indexing == "xy" and len(grids) > 1:
        grids = [grid.swapaxes(0, 1) for grid in grids]
    grids = grids if sparse else broadcast_arrays(*grids)
    if copy:
        return tuple(grid.copy() for grid in grids)
    return tuple(grids) if since(2, 5) else grids


def _is_count(step: Any) -> bool:
    """Return whether a slice's step is imaginary, and so gives the number of points."""
    return step is not None and as_array(step).dtype.kind == "c"


def _grid(sparse: bool, key: Any) -> Any:
    """`np.mgrid[key]` and `np.ogrid[key]`."""
    if isinstance(key, slice) and not _is_count(key.step):
        return arange(key.start or 0, key.stop, key.step)
    lines, parameters = [], []
    for piece in (key,) if isinstance(key, slice) else key:
        start, stop, step = 0 if piece.start is None else piece.start, piece.stop, piece.step
        if _is_count(step):
            parameters += [start, stop, abs(step)]
            count = int(abs(step))
            step = (stop - start) / float(count - 1) if count != 1 else 1
        else:
            step = 1 if step is None else step
            parameters += [start, stop, step]
            count = arange(start, stop, step).size
            require(sparse or (stop - start) / step > -1, ValueError, "negative dimensions are not allowed")
        lines.append((line(as_dim(count)), step, start))
    dtype = promoted(0, *map(as_operand, parameters))
    grids = _on_own_axes([as_array(positions, dtype) * step + start for positions, step, start in lines])
    if isinstance(key, slice):
        return grids[0]
    return tuple(grids) if sparse else as_array(broadcast_arrays(*grids), dtype)


implements(np.mgrid)(partial(_grid, False))
implements(np.ogrid)(partial(_grid, True))


def _joined_key(settings: list[int], key: Any) -> Array:
    """`np.r_[key]` and `np.c_[key]`. The settings are the axis, the least rank, and where a piece's own axes start."""
    items = list(key) if isinstance(key, tuple) else [key]
    if isinstance(items[0], str):
        directive = items.pop(0)
        if directive in ("r", "c") or not isinstance(key, tuple):
            raise refusal("np.r_ or np.c_ with a string that asks for np.matrix", "Use np.block.")
        given = [*map(int, directive.split(","))]
        settings = given + settings[len(given) :]
    axis, ndim, first = settings[:3]
    operands = [as_operand(_range_of(item) if isinstance(item, slice) else item) for item in items]
    pieces = []
    for item, operand in zip(items, operands):
        piece = as_array(operand, promoted(*operands))
        added = max(ndim - piece.ndim, 0)
        if isinstance(item, slice):
            start = first % ndim
        else:
            start = min(first + added + 1 if first < 0 else first, added)
        pieces.append(expand_dims(piece, [*range(start), *range(start + piece.ndim, ndim)]) if added else piece)
    return concatenate(pieces, axis)


def _range_of(piece: slice) -> Any:
    start = 0 if piece.start is None else piece.start
    if _is_count(piece.step):
        return linspace(start, piece.stop, int(abs(piece.step)))
    return arange(start, piece.stop, piece.step)


implements(np.r_)(partial(_joined_key, [0, 1, -1]))
implements(np.c_)(partial(_joined_key, [-1, 2, 0]))


def _slowest_first(items: list[Any], order: str) -> list[Any]:
    if order not in ("C", "F"):
        raise ValueError("only 'C' or 'F' order is permitted")
    return items if order == "C" else items[::-1]


def _as_coordinates(item: Any) -> Array:
    return as_array(as_indices(as_array(item)), INT64)


def _require_countable(shape: Shape) -> None:
    if capacity(shape) >= 2**63:
        raise ValueError("invalid dims: array size defined by dims is larger than the maximum possible size.")


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Array:
    shape, coordinates = as_shape(dims), [*map(_as_coordinates, multi_index)]
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    if not len(coordinates) == len(modes) == len(shape):
        raise ValueError(f"multi_index and mode must be sequences of length {len(shape)}")
    _require_countable(shape)
    is_empty = length(extents.size(extents.broadcast_shapes(*(item.dims for item in coordinates)))) == 0
    position = Array.result(constant(0, INT64))
    for coordinate, dim, each in _slowest_first([*zip(coordinates, shape, modes)], order):
        inside = Array.of(brought_in_range(coordinate.value, dim, each), coordinate.order)
        require((inside >= 0) & (inside < length(dim)) | is_empty, ValueError, "invalid entry in coordinates array")
        position = position * length(dim) + inside
    return position


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Array, ...]:
    positions, dims = _as_coordinates(indices), as_shape(shape)
    _require_countable(dims)
    if positions.ndim and not dims:
        raise ValueError("multiple indices are not supported for 0d arrays")
    inside = (positions >= 0) & (positions < length(extents.size(dims)))
    require(inside, ValueError, f"an index is out of bounds for an array of shape {extents.describe(dims)}")
    coordinates = unravelled(positions.value, tuple(_slowest_first(list(dims), order)))
    return tuple(map(Array.result, _slowest_first(coordinates, order)))
