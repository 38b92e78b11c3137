"""Views that walk the same memory in another way: flips, windows and explicit strides."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib import stride_tricks

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Dim, Shape, bound, capacity, is_static
from ixir.frontend.ir.primitives import apply, dim_value
from ixir.frontend.ir.strides import Strides, dense_strides, is_contiguous
from ixir.frontend.numpy.axes import as_ndarray, part, require, total_length
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.shapes import broadcast_view, moveaxis, swapaxes
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import as_array, as_axes, as_axis, as_sequence, as_shape, is_integer
from ixir.frontend.tracing.layout import Layout, ViewAxis
from ixir.frontend.tracing.numbers import length, number
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.tracer import Tracer


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Array:
    array = as_array(m)
    axes = range(array.ndim) if axis is None else as_axes(axis, array.ndim)
    if not array.ndim:
        return Array.result(array.value)
    array = array.viewed(array.layout)
    for place in axes:
        dim = array.dims[place]
        array = part(array, place, extents.offset(dim_value(total_length((dim, -1)))), dim, -1)
    return array


def _flipped_matrix(m: Any, axis: int) -> Array:
    if as_array(m).ndim <= axis:
        raise ValueError(f"Input must be >= {axis + 1}-d.")
    return flip(m, axis)


implements(np.flipud)(lambda m: _flipped_matrix(m, 0))
implements(np.fliplr)(lambda m: _flipped_matrix(m, 1))


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Array:
    array, plane = as_array(m), [*map(operator.index, axes)]
    if len(plane) != 2 or not all(-array.ndim <= axis < array.ndim for axis in plane):
        raise ValueError(f"axes={tuple(plane)} must be two axes of an array of ndim={array.ndim}")
    first, second = as_axes(plane, array.ndim)
    rest = (as_array(k, INT64) if since(2, 5) and not is_integer(k) else k) % 4
    rest = rest.concrete("a number of turns") if isinstance(rest, Tracer) else rest
    turns = next((turns for turns in range(3) if rest == turns), 3)
    flipped = flip(array, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


@implements(np.rollaxis)
def rollaxis(a: Any, axis: Any, start: Any = 0) -> Array:
    array = as_array(a)
    source = as_axis(axis, array.ndim)
    before = array.ndim if start == array.ndim else as_axis(start, array.ndim)
    return moveaxis(array, source, before - 1 if source < before else before)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Array, ...]:
    arrays = [*map(as_ndarray, args)]
    shape = extents.broadcast_shapes(*(array.dims for array in arrays))
    return tuple(array if array.dims == shape else broadcast_view(array, shape) for array in arrays)


def windows(array: Array, axis: int, width: Dim) -> Array:
    """Return each run of `width` elements along an axis, on a new last axis. The axis is at least that long."""
    axes = list(array.layout.axes)
    count = extents.extent(apply("subtract", dim_value(array.dims[axis]), apply("subtract", dim_value(width), 1)))
    axes[axis] = ViewAxis(count, axes[axis].steps)
    return array.viewed(array.layout.with_axes([*axes, ViewAxis(width, axes[axis].steps)]))


@implements(stride_tricks.sliding_window_view)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    array, widths = as_ndarray(x), as_shape(window_shape)
    axes = range(array.ndim) if axis is None else [as_axis(place, array.ndim) for place in as_sequence(axis)]
    if len(axes) != len(widths):
        raise ValueError(f"window_shape has {len(widths)} elements, for {len(axes)} axes")
    for place, width in zip(axes, widths):
        message = "window shape cannot be larger than input array shape"
        require(length(array.dims[place]) >= length(width), ValueError, message)
        array = windows(array, place, width)
    return array.viewed(array.layout, writeable=bool(writeable))


@implements(stride_tricks.as_strided)
def as_strided(
    x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True, **options: Any
) -> Array:
    stride_tricks.as_strided(np.empty(0), **options)  # only to judge `check_bounds`: no view here leaves its base
    array = as_ndarray(x)
    if shape is None and strides is None:
        return array.viewed(array.layout, writeable=bool(writeable))
    dims = array.dims if shape is None else as_shape(shape)
    if strides is not None:
        steps = _in_elements(strides, array.storage.unit)
    else:
        steps = dense_strides(dims) if array.flags.c_contiguous else array.steps
    if len(steps) != len(dims):
        raise ValueError("mismatch in length of strides and shape")
    layout = _along_own_axes(array, dims, steps) or _within_storage(array, dims, steps)
    if layout is None:
        current().hooks.widen_input(array.storage.root)
        raise refusal("an as_strided view that may reach memory outside its base", "Use sliding_window_view.")
    return array.viewed(layout, writeable=bool(writeable))


def _in_elements(strides: Any, itemsize: int) -> Strides:
    steps = [divmod(operator.index(stride), itemsize) for stride in strides]
    if any(rest for _, rest in steps):
        raise refusal("a stride that is not a whole number of elements", "View the array as a narrower dtype first.")
    return tuple(step for step, _ in steps)


def _along_own_axes(array: Array, shape: Shape, strides: Strides) -> Layout | None:
    """Return the view in which each axis walks along one of the array's, and all stay inside them."""
    if not (is_static(array.dims) and capacity(array.dims) and array.storage.has_true_strides):
        return None
    slack = [bound(dim) - 1 for dim in array.dims]
    widest_first = sorted((a for a in range(array.ndim) if array.steps[a]), key=lambda a: -abs(array.steps[a]))
    axes = []
    for dim, stride in zip(shape, strides):
        if not stride or bound(dim) <= 1:
            axes.append(array.layout.still_axis(dim))
            continue
        for own in widest_first:
            times, rest = divmod(stride, array.steps[own])
            if not rest and 0 < times * (bound(dim) - 1) <= slack[own]:
                slack[own] -= times * (bound(dim) - 1)
                axes.append(ViewAxis(dim, tuple(times * step for step in array.layout.axes[own].steps)))
                break
        else:
            return None
    return array.layout.with_axes(axes)


def _within_storage(array: Array, shape: Shape, strides: Strides) -> Layout | None:
    storage, first = array.storage, array.layout.first()
    if not capacity(shape):
        return Layout.strided(storage, 0, shape, strides)
    if not (storage.has_true_strides and is_contiguous(storage.shape, storage.strides, storage.order)):
        return None
    lowest = highest = number(dim_value(first))
    for dim, stride in zip(shape, strides):
        lowest, highest = lowest + min(stride, 0) * (length(dim) - 1), highest + max(stride, 0) * (length(dim) - 1)
    inside = (lowest >= 0) & (highest < length(extents.size(storage.shape))) | (length(extents.size(shape)) == 0)
    if inside is False:
        return None
    require(inside, ValueError, "the as_strided view leaves the array that was passed in; pass its whole base")
    return Layout.strided(storage, first, shape, strides)
