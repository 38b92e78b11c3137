"""`ufunc.reduce`, `ufunc.accumulate` and the reductions built on them."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, DType, native
from ixir.frontend.ir.graph import Value, bound, is_static
from ixir.frontend.ir.primitives import Reduce, Scan, apply, broadcast, cast, constant, iota, reshape, transpose
from ixir.frontend.ir.primitives import where as select
from ixir.frontend.ir.primitives.elementwise import clamped
from ixir.frontend.ir.primitives.reduction import REORDERABLE, identity
from ixir.frontend.ir.strides import iteration_order
from ixir.frontend.numpy import stepwise
from ixir.frontend.numpy.axes import along, gather, part, replaced, require, require_elements, stretched
from ixir.frontend.numpy.dispatch import UNSET
from ixir.frontend.numpy.outputs import as_output, deliver, deliver_as_is
from ixir.frontend.numpy.reduction_errors import signal_accumulation, signal_reduction
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.ufuncs import as_mask, is_among, primitive_name
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_axes, is_integer, not_bool
from ixir.frontend.tracing.float_errors import checked_cast, deferred, raising
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.specialisation import known

_MANY_CANDIDATES, _BLOCK = 1 << 16, 2048  # elements from which `argmax` goes by blocks, and those in one


def reduced_axes(array: Array, axis: Any) -> tuple[int, ...]:
    if not_bool(axis) is None or (not array.ndim and is_integer(axis) and operator.index(axis) in (0, -1)):
        return tuple(range(array.ndim))
    return tuple(sorted(as_axes(axis if isinstance(axis, tuple) else operator.index(axis), array.ndim)))


def _reduction_result(value: Value, array: Array, axes: tuple[int, ...], keepdims: Any) -> Array:
    """Return the array for a reduced value, in the memory order that NumPy gives it."""
    order = iteration_order(array.ndim, [(array.dims, array.steps)])
    if keepdims is not UNSET and keepdims:
        value = reshape(value, tuple(1 if axis in axes else dim for axis, dim in enumerate(array.dims)))
    else:
        order = tuple(axis - sum(gone < axis for gone in axes) for axis in order if axis not in axes)
    result = Array.result(value, order)
    result.storage.gathered = array.storage.gathered
    return result


def _loop_dtype(ufunc: np.ufunc, array: Array, dtype: Any, out: Any) -> DType:
    if (ufunc.nin, ufunc.nout) != (2, 1):
        raise ValueError("only a ufunc of two operands and one result can reduce or accumulate")
    target = None if out is None else as_output(out).native_dtype
    signature = (None if dtype is None else np.dtype(dtype), None, None)
    loop = ufunc.resolve_dtypes(
        (target, array.native_dtype, None), signature=signature, reduction=True, casting="unsafe"
    )
    return native(loop[0])


@implements(np.ufunc.reduce)
def reduce(
    ufunc: np.ufunc,
    /,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = UNSET,
    where: Any = True,
) -> Array:
    array = as_array(array)
    axes = reduced_axes(array, axis)
    loop = _loop_dtype(ufunc, array, dtype, out)
    if initial is UNSET:
        initial = None if ufunc.identity is None else np.asarray(ufunc.identity).astype(loop)
    start = None if initial is None else as_array(initial, loop).value
    if start is not None and start.shape:
        raise ValueError("setting an array element with a sequence.")
    mask = None if where is True or where is UNSET else as_mask(where)
    if mask is not None:
        if start is None:
            raise ValueError(f"reduction operation {ufunc.__name__!r} needs 'initial' to use a where mask")
        extents.require_broadcast(mask.dims, array.dims, "the where mask does not broadcast to the operand")
        mask = stretched(mask, array.dims)
    if start is None:
        message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        require_elements((array.dims[axis] for axis in axes), message)
    combine = _in_any_order if is_among(ufunc, REORDERABLE) else _in_order
    with deferred("reduce"):
        value = combine(ufunc, checked_cast(array.value, loop), axes, start, mask)
        return deliver(_reduction_result(value, array, axes, keepdims), out, "unsafe")


def _in_any_order(ufunc: np.ufunc, x: Value, axes: tuple[int, ...], start: Value | None, mask: Array | None) -> Value:
    name = primitive_name(ufunc, x.dtype)
    # NumPy adds and multiplies float16 in float32.
    value = cast(x, FLOAT32 if x.dtype == FLOAT16 else x.dtype)
    neutral = constant(identity(name, value.dtype))
    chosen = None if mask is None else mask.value
    terms = value if chosen is None else select(chosen, value, neutral)
    value = emit(Reduce(name, axes), terms)
    # The sum of a lone -0.0 is 0.0.
    if start is not None and not (axes and known(cast(start, value.dtype)) == known(neutral)):
        value = apply(name, cast(start, value.dtype), value)
    if raising():
        signal_reduction(ufunc, terms, axes, start and cast(start, value.dtype), chosen, value)
    return checked_cast(value, x.dtype)


def _in_order(ufunc: np.ufunc, x: Value, axes: tuple[int, ...], start: Value | None, mask: Array | None) -> Value:
    if len(axes) > 1 and ufunc.identity is None:
        raise ValueError(f"reduction operation {ufunc.__name__!r} is not reorderable: give at most one axis")
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = (extents.size(x.shape[axis] for axis in axes), *(x.shape[axis] for axis in kept))

    def rows(value: Value) -> Array:
        return Array.of(reshape(transpose(value, [*axes, *kept]), shape))

    return stepwise.reduced(ufunc, rows(x), start, None if mask is None else rows(mask.value))


@implements(np.ufunc.accumulate)
def accumulate(ufunc: np.ufunc, /, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Array:
    array = as_array(array)
    axis, loop = _single_axis(array, axis), _loop_dtype(ufunc, array, dtype, out)
    with deferred("accumulate"):
        elements = checked_cast(array.value, loop)
        if is_among(ufunc, REORDERABLE):
            value = emit(Scan(primitive_name(ufunc, loop), axis), elements)
            signal_accumulation(ufunc, elements, axis, value)
        else:
            value = stepwise.accumulated(ufunc, elements, axis)
        return deliver(Array.of(value, iteration_order(array.ndim, [(array.dims, array.steps)])), out, "unsafe")


@implements(np.ufunc.reduceat)
def reduceat(ufunc: np.ufunc, /, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Array:
    array, starts = as_array(array), as_array(indices, INT64)
    axis, loop = _single_axis(array, axis), _loop_dtype(ufunc, array, dtype, out)
    if starts.ndim != 1:
        raise ValueError("the indices of reduceat must have one axis")
    inside = (starts >= 0) & (starts < array.shape[axis])
    require(inside, IndexError, f"an index of {ufunc.__name__}.reduceat is out of bounds")
    wide = FLOAT32 if loop == FLOAT16 else loop
    if ufunc is np.add and loop.kind in "fc":
        wide = np.result_type(loop, FLOAT64)  # as precise as NumPy's pairwise sum, where there is a wider dtype
    with deferred("reduceat"):
        elements = Array.of(cast(checked_cast(array.value, loop), wide))
        in_blocks = axis == array.order[-1] and is_among(ufunc, REORDERABLE)
        of_block = partial(reduce, ufunc, axis=axis, dtype=wide, initial=None) if in_blocks else None
        firsts = gather(elements, axis, starts.value)
        value = stepwise.segments_reduced(ufunc, elements, axis, starts, firsts, of_block)
        return deliver(Array.of(checked_cast(value, loop), array.order), out, "unsafe")


def _single_axis(array: Array, axis: Any) -> int:
    if not array.ndim:
        raise TypeError("cannot accumulate on a scalar")
    axes = reduced_axes(array, axis)
    if len(axes) != 1:
        raise ValueError("accumulate does not allow multiple axes")
    return axes[0]


def _total(
    ufunc: np.ufunc,
    /,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = UNSET,
    where: Any = True,
) -> Array:
    return reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)


def extreme(
    ufunc: np.ufunc,
    /,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = UNSET,
    where: Any = True,
) -> Array:
    return reduce(ufunc, a, axis, None, out, keepdims, initial, where)


def _truth(
    ufunc: np.ufunc, /, a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Array:
    return reduce(ufunc, a, axis, BOOL, out, keepdims, UNSET, where)


def _truth_method(
    ufunc: np.ufunc, a: Array, /, axis: Any = None, dtype: Any = None, *args: Any, **kwargs: Any
) -> Array:
    """Trace the method `any` or `all`, which unlike the function takes a dtype before `out`."""
    return reduce(ufunc, a, axis, BOOL if dtype is None else dtype, *args, **kwargs)


total = implements(np.sum, method="sum")(partial(_total, np.add))
implements(np.prod, method="prod")(partial(_total, np.multiply))
implements(np.max, np.amax, method="max")(partial(extreme, np.maximum))
implements(np.min, np.amin, method="min")(partial(extreme, np.minimum))
for _function, _ufunc in ((np.any, np.logical_or), (np.all, np.logical_and)):
    implements(_function)(partial(_truth, _ufunc))
    implements(method=_function.__name__)(partial(_truth if since(2, 6) else _truth_method, _ufunc))


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    count = total(as_array(as_array(a), BOOL), axis, INT64, keepdims=keepdims)
    return count if since(2, 3) or axis is not None or keepdims else count.item()


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    highest, lowest = (reduce(ufunc, a, axis, keepdims=keepdims) for ufunc in (np.maximum, np.minimum))
    return np.subtract(highest, lowest, out)


def _position_of(ufunc: np.ufunc, /, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Array:
    """Return the first position that holds the extreme, or a NaN."""
    whole = as_array(a)
    array, place = along(whole, axis)
    require_elements([array.dims[place]], f"attempt to get arg{ufunc.__name__[:3]} of an empty sequence")
    is_long = array.ndim == 1 and is_static(array.dims) and bound(array.dims[0]) >= _MANY_CANDIDATES
    first = _by_blocks(ufunc, array) if is_long else _first_extreme(ufunc, array, place)
    if keepdims is not UNSET and keepdims:
        first = reshape(first, (1,) * whole.ndim if array is not whole else replaced(whole.dims, place, 1))
    return deliver_as_is(Array.result(first), out)


def _first_extreme(ufunc: np.ufunc, array: Array, place: int) -> Value:
    x, last = array.value, bound(array.dims[place]) - 1
    found = apply("equal", x, broadcast(reduce(ufunc, array, place, keepdims=True).value, x.shape))
    if x.dtype.kind in "fc":
        found = apply("logical_or", found, apply("isnan", x))
    # Twice as many narrow positions fit in a vector.
    positions = cast(iota(x.shape, place), INT32 if last < 2**31 else INT64)
    first = cast(emit(Reduce("minimum", (place,)), select(found, positions, last)), INT64)
    return clamped(first, 0, last)  # lets a later gather drop its check


def _by_blocks(ufunc: np.ufunc, line: Array) -> Value:
    """Take one pass for each block's extreme, and search only the first block that has the line's."""
    size = bound(line.dims[0])
    shape = (-(-size // _BLOCK), _BLOCK)

    def start(block: Value) -> Value:
        """The last block overlaps the one before."""
        return apply("minimum", apply("multiply", block, _BLOCK), size - _BLOCK)

    blocks = Array.of(gather(line, 0, apply("add", start(iota(shape, 0)), iota(shape, 1))))
    first = start(_first_extreme(ufunc, reduce(ufunc, blocks, 1), 0))
    return apply("add", first, _first_extreme(ufunc, part(line, 0, first, _BLOCK), 0))


implements(np.argmax, method="argmax")(partial(_position_of, np.maximum))
implements(np.argmin, method="argmin")(partial(_position_of, np.minimum))


def _running(ufunc: np.ufunc, /, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Array:
    return accumulate(ufunc, *along(a, axis), dtype, out)


implements(np.cumsum, method="cumsum")(partial(_running, np.add))
implements(np.cumprod, method="cumprod")(partial(_running, np.multiply))
