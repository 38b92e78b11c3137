"""New arrays that repeat or shift an array's elements: `roll`, `repeat`, `tile` and `resize`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import INT32, INT64, UINT64
from ixir.frontend.ir.graph import Dim, Extent, Shape, Value, capacity
from ixir.frontend.ir.passes.runs import run_numbers
from ixir.frontend.ir.primitives import apply, broadcast, cast, constant, dim_value, iota, reshape, where
from ixir.frontend.numpy.axes import (
    along,
    as_ndarray,
    cycled,
    flattened,
    gather,
    part,
    replaced,
    require,
    total_length,
)
from ixir.frontend.numpy.selection import as_indices
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.access import Access, Picks
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_axis, as_dim, as_offset, as_shape, is_integer, not_bool
from ixir.frontend.tracing.extents import Offset
from ixir.frontend.tracing.numbers import kind_of, to_integer
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.sizes import assume


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    array = as_ndarray(a)
    if axis is None:
        return array.copied(reshape(roll(flattened(array), shift, 0).value, array.dims))
    if max(_rank(shift), _rank(axis)) > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    shifts, axes = ([item] if not _rank(item) else list(item) for item in (shift, axis))
    result = array
    for pair in np.broadcast(range(len(shifts)), range(len(axes))):
        place = as_axis(axes[pair[1]], array.ndim)
        result = _rolled(result, _as_shift(shifts[pair[0]], array.dims[place]), place)
    return array.copied(result.value, array.order)


def _rank(item: Any) -> int:
    return 0 if kind_of(item) else as_array(item).ndim


def _as_shift(item: Any, size: Dim) -> Offset:
    """Convert a shift. NumPy drops a fraction."""
    if isinstance(item, Array) and item.native_dtype == UINT64:  # which an offset may not hold
        item = Array.result(apply("remainder", item.value, cast(dim_value(size), UINT64)))
    return as_offset(item) if is_integer(item) else extents.offset(to_integer(as_array(item).value))


def _rolled(array: Array, shift: Offset, axis: int) -> Array:
    size = array.dims[axis]
    if shift == 0 or size == 0:
        return array
    is_free, count = isinstance(size, Extent) and size.count.is_size, dim_value(size)
    if isinstance(shift, int):
        is_compared = is_free and assume(apply("less_equal", min(abs(shift), 2**62), count))
    else:
        is_compared = isinstance(size, int) and axis == array.order[-1]
    if is_compared:
        # Where only the run knows the length or the shift, a schedule can cut its loop as these comparisons change.
        moved = apply("subtract", iota((size,)), shift if is_free else apply("remainder", dim_value(shift), count))
        if isinstance(shift, int) and shift < 0:
            sources = where(apply("less", moved, count), moved, apply("subtract", moved, count))
        else:
            sources = where(apply("less", moved, 0), apply("add", moved, count), moved)
        picks = Picks({axis: apply("maximum", sources, 0)}, (size,), axis, distinct=True, inside=True)
        return Array.of(Access(array.storage, array.layout, picks).read(), array.order)
    if not (isinstance(shift, int) and isinstance(size, int)) or axis != array.order[-1]:
        # This form fuses with its users, and off the fastest axis it still reads whole rows.
        sources = apply("subtract", iota((size,)), apply("remainder", dim_value(shift), dim_value(size)))
        return Array.of(gather(array, axis, sources, distinct=True), array.order)
    # Along the fastest axis, a schedule can see where this one wraps, and cut its loop there.
    sources = apply("remainder", apply("add", iota((size,)), -shift % size), size)
    return Array.of(gather(array, axis, sources, distinct=True), array.order)


def _copies(value: Value, outer: Shape, inner: Shape) -> Value:
    """Repeat each axis `outer` times over, with each of its elements `inner` times."""
    triples = list(zip(outer, value.shape, inner))
    spread = reshape(value, tuple(size for dim in value.shape for size in (1, dim, 1)))
    kept = [place for place, dim in enumerate(size for triple in triples for size in triple) if dim != 1]
    full = tuple(triples[place // 3][place % 3] for place in kept)
    spread = broadcast(reshape(spread, tuple(spread.shape[place] for place in kept)), full)
    return reshape(spread, tuple(map(extents.size, triples)))


@implements(np.repeat, method="repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    counts = as_indices(repeats, "safe")
    array, axis = along(a, axis)
    if counts.ndim > 1:
        raise ValueError("object too deep for desired array")
    if counts.dims in ((), (1,)):
        ones = (1,) * array.ndim
        return array.copied(_copies(array.value, ones, replaced(ones, axis, as_dim(flattened(counts)[0]))))
    message = "operands could not be broadcast together: one count is needed for each element"
    extents.require_broadcast(counts.dims, (array.dims[axis],), message)
    require(counts >= 0, ValueError, "repeats may not contain negative values.")
    counts = as_array(Array.of(broadcast(counts.value, (array.dims[axis],))), INT64)
    # Counts too large for any memory must not wrap round to a small sum.
    most = apply("floor_divide", 2**62, apply("maximum", dim_value(array.dims[axis]), 1))
    total = as_dim(Array.of(apply("minimum", counts.value, most)).sum())
    return array.copied(gather(array, axis, run_numbers(counts.value, total, total_length((total, 1)))))


def passed(places: Array, dim: Dim) -> Any:
    """Count for each position of an axis the places that lie at it or before. A place may be the axis's end."""
    dtype = INT32 if capacity(places.dims) < 2**31 else INT64
    arrivals: Any = Array.of(broadcast(constant(0, dtype), (total_length((dim, 1)),)))
    np.add.at(arrivals, places, dtype.type(1))
    return part(arrivals, 0, 0, dim).cumsum(dtype=dtype)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Array:
    array, times = as_array(A), as_shape(reps)
    ndim = max(array.ndim, len(times))
    array = as_ndarray(array[(*[None] * (ndim - array.ndim), ...)])
    value = _copies(array.value, (1,) * (ndim - len(times)) + times, (1,) * ndim)
    return array.copied(value, array.order if all(count == 1 for count in times) else None)


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Array:
    array, shape = as_array(a), as_shape(not_bool(new_shape))
    zero = constant(0, array.native_dtype)
    if not capacity(array.dims):
        return array.copied(broadcast(zero, shape))
    return Array.of(where(as_array(array.size > 0).value, cycled(array, shape), zero))
