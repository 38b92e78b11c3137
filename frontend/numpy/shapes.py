"""Views that change only the shape."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir import primitives
from ixir.frontend.ir.graph import Dim, Shape, Value, counts
from ixir.frontend.ir.primitives import apply, constant, dim_value, where
from ixir.frontend.ir.strides import dense_strides
from ixir.frontend.numpy.creation import copy_mode, memory_order
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.convert import (
    as_array,
    as_axes,
    as_axis,
    as_dim,
    as_offset,
    as_sequence,
    as_shape,
    follows_free_lengths,
    not_bool,
)
from ixir.frontend.tracing.lens import Lens
from ixir.frontend.tracing.numbers import number
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.reshaping import can_view, is_unbroken, view_or_copy
from ixir.frontend.tracing.specialisation import concrete, specialise


@implements(np.transpose, np.permute_dims, attribute="T")
def transpose(a: Any, axes: Any = None) -> Array:
    array = as_array(a)
    if axes is not None and len(as_sequence(axes)) != array.ndim:
        raise ValueError("axes don't match array")
    perm = range(array.ndim)[::-1] if axes is None else as_axes(not_bool(axes), array.ndim)
    return array.viewed(array.layout.transposed(perm))


@implements(method="transpose")
def transpose_method(a: Array, *axes: Any) -> Array:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes, method="swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Array:
    array = as_array(a)
    first, second = as_axis(axis1, array.ndim), as_axis(axis2, array.ndim)
    return transpose(array, [{first: second, second: first}.get(axis, axis) for axis in range(array.ndim)])


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    array = as_array(a)
    sources, targets = as_axes(source, array.ndim), as_axes(destination, array.ndim)
    if len(sources) != len(targets):
        raise ValueError("`source` and `destination` arguments must have the same number of elements")
    perm = [axis for axis in range(array.ndim) if axis not in sources]
    for target, axis in sorted(zip(targets, sources)):
        perm.insert(target, axis)
    return transpose(array, perm)


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: Any = None) -> Array:
    array, order, copy = as_array(a), order or "C", copy_mode(copy)
    if order.upper() == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    if not_bool(shape) is None:
        shape = array.shape
    if memory_order(order, 2 if order.upper() != "A" else array.ndim, array)[:1] not in ((), (0,)):
        return transpose(reshape(transpose(array), as_sequence(shape)[::-1], copy=copy))
    return reshaped(array, _new_shape(array, as_sequence(shape)), copy)


def reshaped(array: Array, shape: Shape, copy: bool | None = None) -> Array:
    """Reshape in C order to a shape of the same size. The result is a view wherever NumPy's is."""
    is_view = constant(False) if copy else can_view(array, shape)
    if copy is False:
        check(is_view, ValueError, "Unable to avoid creating a copy while reshaping")
    return view_or_copy(array, shape, constant(True) if copy is False else is_view)


def _new_shape(array: Array, lengths: list[Any]) -> Shape:
    own = {count: dim for dim in array.dims for count in counts([dim])}
    offsets = [as_offset(length) for length in lengths]
    for place, offset in enumerate(offsets):
        if not isinstance(offset, Value) or offset in own:
            continue
        if follows_free_lengths(offset):
            offsets[place] = -1 if concrete(apply("less", offset, 0), "a shape") else offset
        elif (fixed := specialise(offset)) is not None:
            offsets[place] = int(fixed)
    unknown = [place for place, offset in enumerate(offsets) if isinstance(offset, int) and offset < 0]
    if len(unknown) > 1:
        raise ValueError("can only specify one unknown dimension")
    shape: list[Dim] = [
        (own.get(offset) or as_dim(number(offset))) if isinstance(offset, Value) else offset for offset in offsets
    ]
    have, want = list(array.dims), [dim for place, dim in enumerate(shape) if place not in unknown]
    described = extents.describe(tuple(shape))
    for dim in [dim for dim in want if dim != 0]:
        if dim in have and not (unknown and counts([dim])):
            have.remove(dim)
            want.remove(dim)
    size, part = extents.size(have), extents.size(want)
    message = f"cannot reshape array of shape {extents.describe(array.dims)} into shape {described}"
    if not unknown:
        if 0 not in array.dims or 0 not in shape:
            extents.require_equal(extents.size(array.dims), extents.size(shape), ValueError, message)
    elif isinstance(size, int) and isinstance(part, int):
        if part == 0 or size % part:
            raise ValueError(message)
        shape[unknown[0]] = size // part
    else:
        shape[unknown[0]] = _quotient(size, part, message)
    return tuple(shape)


def _is_one(dim: Dim) -> bool:
    return bool(concrete(apply("equal", dim_value(dim), 1), "squeeze on a length"))


def _quotient(size: Dim, part: Dim, message: str) -> Dim:
    total, divisor = dim_value(size), dim_value(part)
    divides = apply("equal", apply("remainder", total, divisor), 0)
    check(apply("logical_and", apply("greater", divisor, 0), divides), ValueError, message)
    return size if part == 1 else extents.extent(apply("floor_divide", total, apply("maximum", divisor, 1)))


@implements(method="reshape")
def reshape_method(a: Array, *shape: Any, order: str = "C", copy: Any = None) -> Array:
    if not shape:
        raise TypeError("reshape() takes exactly 1 argument (0 given)")
    return reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@implements(np.ravel, method="ravel")
def ravel(a: Any, order: str = "C") -> Array:
    array = as_array(a)
    array = transpose(array, memory_order(order or "C", array.ndim, array))
    return view_or_copy(array, (extents.size(array.dims),), is_unbroken(array))


@implements(method="flatten")
def flatten(a: Array, order: str = "C") -> Array:
    return reshaped(transpose(a, memory_order(order or "C", a.ndim, a)), (extents.size(a.dims),), copy=True)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Array:
    array = as_array(a)
    layout = array.layout
    for new in sorted(as_axes(axis, array.ndim + len(as_sequence(axis)))):
        layout = layout.inserted(new)
    return array.viewed(layout)


@implements(np.squeeze, method="squeeze")
def squeeze(a: Any, axis: Any = None) -> Array:
    array = as_array(a)
    if axis is None:
        axes = [place for place, dim in enumerate(array.dims) if _is_one(dim)]
    elif not array.ndim and not isinstance(axis, tuple) and axis in (0, -1):
        axes = []
    else:
        axes = sorted(as_axes(not_bool(axis), array.ndim))
    if not axes:
        return array
    layout = array.layout
    for place in reversed(axes):
        extents.require_equal(array.dims[place], 1, ValueError, "cannot squeeze out an axis of size {}, not {}")
        layout = layout.selected(place, 0)
    return array.viewed(layout)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Array:
    view = broadcast_view(as_array(array), as_shape(not_bool(shape)))
    view.writeable = False
    return view


def broadcast_view(source: Array, dims: Shape) -> Array:
    message = f"cannot broadcast shape {extents.describe(source.dims)} to {extents.describe(dims)}"
    extents.require_broadcast(source.dims, dims, message)
    own = dims[len(dims) - source.ndim :]
    stretched = tuple(want if counts([have]) else have for have, want in zip(source.dims, own))
    if stretched != source.dims:
        source = _stretched(source, stretched)
    view = source.viewed(source.layout.broadcast(dims))
    view.is_scalar = False
    return view


def _stretched(array: Array, dims: Shape) -> Array:
    """Broadcast axes whose length may be 1 at run time."""

    def encode(new: Value, old: Value) -> Value:
        raise refusal("a write to a broadcast of run-time lengths", "Write to the array itself.")

    strides = [
        stride if have == want else extents.offset(where(apply("equal", dim_value(have), 1), 0, dim_value(stride)))
        for have, want, stride in zip(array.dims, dims, array.byte_strides)
    ]
    lens = Lens(array, partial(primitives.broadcast, shape=dims), encode, dense_strides(dims, array.order), strides)
    lens.dtype = array.dtype
    return lens.whole()
