"""Helpers on one axis that the functions share. None checks an index, and none specialises on a length."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import DType, native
from ixir.frontend.ir.graph import Dim, Extent, Shape, Value
from ixir.frontend.ir.primitives import Empty, apply, broadcast, dim_value, iota, reshape
from ixir.frontend.ir.strides import Order
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.access import Access, Picks
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.convert import as_array, as_axis, not_bool
from ixir.frontend.tracing.extents import Offset, ResolvedSlice


def as_ndarray(item: Any, dtype: Any = None) -> Array:
    """Convert as `np.asarray` does, so that a NumPy scalar becomes an array without axes."""
    array = as_array(item, dtype)
    return Array.of(array.value) if array.is_scalar else array


def blank(shape: Shape, dtype: DType, order: Order | None = None) -> Array:
    """Make an array of undefined elements, as `np.empty` does."""
    array = Array.of(emit(Empty(shape, native(dtype))), order)
    array.storage.dtype = dtype
    return array


def replaced(shape: Shape, axis: int, *dims: Dim) -> Shape:
    """Return a shape with any number of lengths in place of one."""
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def total_length(dims: Iterable[Dim]) -> Dim:
    """Return the sum of some lengths, or 0 where it is negative."""
    return extents.extent(reduce(lambda a, b: apply("add", a, b), map(dim_value, dims)))


def line(dim: Dim, axis: int = 0, ndim: int = 1) -> Array:
    """Return `np.arange(dim)` on one axis of an array whose other lengths are 1."""
    return Array.of(reshape(iota((dim,)), replaced((1,) * ndim, axis, dim)))


def part(array: Array, axis: int, start: Offset, length: Dim, step: int = 1) -> Array:
    """Return the view of a slice that is known to lie inside the axis."""
    span = ResolvedSlice(start, step, length) if length != 0 else ResolvedSlice(0, 1, 0)
    return array.viewed(array.layout.sliced(axis, span))


def selected(array: Array, axis: int, position: Offset) -> Array:
    """Return the view at a position that lies inside the axis."""
    return array.viewed(array.layout.selected(axis, position))


def neighbours(array: Array, axis: int) -> tuple[Array, Array]:
    """Return the views `x[:-1]` and `x[1:]` along an axis."""
    length = total_length((array.dims[axis], -1))
    return part(array, axis, 0, length), part(array, axis, 1, length)


def gather(array: Array, axis: int, positions: Value, *, distinct: bool = False) -> Value:
    """Emit `np.take` of positions that are in range. A negative one counts from the end."""
    return Access(array.storage, array.layout, Picks({axis: positions}, positions.shape, axis, distinct)).read()


def flattened(array: Array) -> Array:
    """Return the elements in C order on one axis, for reading."""
    return array if array.ndim == 1 else array.copied(reshape(array.value, (extents.size(array.dims),)))


def along(a: Any, axis: Any) -> tuple[Array, int]:
    """Convert an array and an axis argument. An axis of None flattens the array."""
    array = as_array(a)
    if axis is None or not array.ndim:
        array = flattened(array)
    return array, as_axis(0 if axis is None else not_bool(axis), array.ndim)


def stretched(array: Array, shape: Shape) -> Array:
    """Return the array in a shape that it is known to broadcast to, for reading."""
    return array.copied(broadcast(array.value, shape))


def cycled(array: Array, shape: Shape) -> Value:
    """Return the elements, repeated as often as needed to fill a shape."""
    flat, size = flattened(array), extents.size(shape)
    if flat.dims == (1,):
        return broadcast(reshape(flat.value, ()), shape)
    if flat.dims != (size,):
        flat = Array.of(gather(flat, 0, apply("remainder", iota((size,)), dim_value(flat.dims[0]))))
    return reshape(flat.value, shape)


def require(condition: Any, error: type[Exception], message: str) -> None:
    """Raise an error unless all of a condition, traced or not, is true."""
    if not isinstance(condition, bool):
        check(as_array(condition).value, error, message)
    elif not condition:
        raise error(message)


def require_elements(dims: Iterable[Dim], message: str, error: type[Exception] = ValueError) -> None:
    """Raise an error if any of these lengths is 0."""
    for dim in dims:
        if isinstance(dim, Extent):
            check(apply("greater", dim.count, 0), error, message)
        elif dim == 0:
            raise error(message)


def require_shape(have: Shape, want: Shape, message: str, error: type[Exception] = ValueError) -> None:
    if len(have) != len(want):
        raise error(message)
    for a, b in zip(have, want):
        extents.require_equal(a, b, error, message)
