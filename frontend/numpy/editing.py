"""Copies of an array with some positions added or left out."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import BOOL, INT64
from ixir.frontend.ir.primitives import apply, broadcast, constant, dim_value
from ixir.frontend.numpy.axes import (
    along,
    as_ndarray,
    blank,
    flattened,
    gather,
    line,
    part,
    replaced,
    require,
    require_shape,
    total_length,
)
from ixir.frontend.numpy.creation import c_or_f_order
from ixir.frontend.numpy.joining import concatenate
from ixir.frontend.numpy.repeating import passed
from ixir.frontend.numpy.shapes import expand_dims, moveaxis
from ixir.frontend.numpy.splitting import array_split
from ixir.frontend.tracing import extents, index_parsing
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_axis, as_offset
from ixir.frontend.tracing.extents import ResolvedSlice
from ixir.frontend.tracing.numbers import length, number
from ixir.frontend.tracing.registry import implements


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Array:
    array = as_array(arr) if axis is not None else flattened(as_array(arr))
    axis = as_axis(axis or 0, array.ndim)
    size = array.shape[axis]
    places = line(array.dims[axis])[obj] if isinstance(obj, slice) else _places(obj)
    require(
        (-size <= places) & (places <= size), IndexError, f"a position to insert at is out of bounds for axis {axis}"
    )
    if places.dims not in ((), (1,)):
        return _interleaved(array, axis, np.where(places < 0, places + size, places), values)
    new = as_ndarray(values, array.dtype)
    new = expand_dims(new, tuple(range(array.ndim - new.ndim)))
    new = new if places.ndim else moveaxis(new, 0, axis)
    middle = blank(replaced(array.dims, axis, new.dims[axis]), array.dtype)
    middle[...] = new
    before, after = array_split(array, flattened(places), axis)
    shape = replaced(array.dims, axis, total_length((array.dims[axis], new.dims[axis])))
    return array.copied(broadcast(concatenate([before, middle, after], axis).value, shape), c_or_f_order(array))


def _places(obj: Any) -> Any:
    """Read the positions or the mask that `insert` is given."""
    places = as_array(obj)
    if places.ndim > 1 or (places.dtype == BOOL and not places.ndim):
        raise ValueError("the argument obj to insert must be one dimensional, or an integer")
    if places.dtype == BOOL:
        return np.flatnonzero(places)
    if places.dtype.kind not in "iu" and (isinstance(obj, Array | np.ndarray) or places.dims != (0,)):
        raise (TypeError if places.dims in ((), (1,)) else IndexError)("the positions to insert at must be integers")
    return as_array(places, INT64)


def _interleaved(array: Array, axis: int, places: Any, values: Any) -> Array:
    """Return the array with a new element before each of several places."""
    size = total_length((array.dims[axis], places.dims[0]))
    result = blank(replaced(array.dims, axis, size), array.dtype, c_or_f_order(array))
    whole, dim = [slice(None)] * axis, array.dims[axis]
    result[(*whole, places + places.argsort().argsort())] = values
    result[(*whole, line(dim) + passed(places, dim))] = array
    return result


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Array:
    array, axis = along(arr, None if axis is None else as_axis(axis, as_array(arr).ndim))
    dim = array.dims[axis]
    if isinstance(obj, slice):
        start, stop = (None if end is None else as_offset(end) for end in (obj.start, obj.stop))
        step = 1 if obj.step is None else operator.index(obj.step)
        return _without(array, axis, extents.resolve_slice(start, stop, step, dim))
    key = as_array(obj)
    if key.dtype == BOOL:
        message = f"boolean array argument obj to delete must be one dimensional and match axis {axis}"
        require_shape(key.dims, (dim,), message)
    if key.dtype.kind in "iu" and all(size == 1 for size in key.dims):
        return _without(array, axis, ResolvedSlice(index_parsing.position(flattened(key)[0], dim, axis), 1, 1))
    keep = Array.of(broadcast(constant(True), (dim,)))
    keep[obj,] = False
    return as_array(array[(*[slice(None)] * axis, keep)])


def _without(array: Array, axis: int, gone: ResolvedSlice) -> Array:
    """Copy the array without a slice. Each position reads further on by the number of those deleted before it."""
    size = array.dims[axis]
    if isinstance(size, int) and isinstance(gone.start, int) and isinstance(gone.length, int) and gone.step == 1:
        end = gone.start + gone.length
        kept = [part(array, axis, 0, gone.start), part(array, axis, end, size - end)]
        return array.copied(concatenate(kept, axis).value, c_or_f_order(array))
    count, start = length(gone.length), number(dim_value(gone.start))
    rest = line(extents.extent(apply("subtract", dim_value(array.dims[axis]), dim_value(gone.length))))
    beyond, between = rest - (start + min(gone.step, 0) * (count - 1)), abs(gone.step) - 1
    passed = (beyond // between + 1).clip(0, count) if between else (beyond >= 0) * count
    return array.copied(gather(array, axis, (rest + passed).value), c_or_f_order(array))
