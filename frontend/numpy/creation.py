"""Making new arrays: filled, counted, converted and copied."""

from __future__ import annotations

import operator
from itertools import islice
from typing import Any

import numpy as np

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, DType, native
from ixir.frontend.ir.graph import Dim, Shape, capacity, is_fixed, is_static
from ixir.frontend.ir.primitives import Empty, apply, broadcast, cast, dim_value, iota, literal, where
from ixir.frontend.ir.strides import Order, is_contiguous
from ixir.frontend.numpy.axes import blank, require, require_shape
from ixir.frontend.numpy.dispatch import UNSET
from ixir.frontend.numpy.indexing import fitted
from ixir.frontend.numpy.outputs import require_cast
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import as_array, as_dim, as_offset, as_shape, element, not_bool
from ixir.frontend.tracing.extents import Offset
from ixir.frontend.tracing.float_errors import checked_cast, quietly
from ixir.frontend.tracing.numbers import kind_of, number
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.reshaping import is_unbroken, view_or_copy
from ixir.frontend.tracing.sizes import cancelled, decided
from ixir.frontend.tracing.specialisation import Specialiser, can_specialise
from ixir.frontend.tracing.tracer import Tracer


def memory_order(order: str | None, ndim: int, like: Array | None = None) -> Order:
    """Return the order of the axes in memory that an `order` argument asks of a new array."""
    axes = tuple(range(ndim))
    match (order or ("C" if like is None else "K")).upper():
        case "C":
            return axes
        case "F":
            return axes[::-1]
        case "A" if like is not None:
            return axes[::-1] if like.ndim == ndim and c_or_f_order(like) != axes else axes
        case "K" if like is not None:
            return like.order if like.ndim == ndim else axes
    raise ValueError(f"order {order!r} is not permitted here")


def c_or_f_order(array: Array) -> Order:
    """Return Fortran order for an array that is contiguous only so, and otherwise C order."""
    return memory_order("F" if has_order(array, "F") and not has_order(array, "C") else "C", array.ndim)


def has_order(array: Array, order: str | None) -> bool:
    """Return whether the array is already laid out as an `order` argument asks."""
    if order is None or order.upper() == "K":
        return True
    if order.upper() == "A":
        return has_order(array, "C") or has_order(array, "F")
    axes = memory_order(order, array.ndim)
    if is_fixed(array.storage.shape) and not is_static(array.storage.shape):
        unbroken = decided(is_unbroken(array.viewed(array.layout.transposed(axes))))
        if unbroken.is_constant:
            return bool(literal(unbroken))
    return is_contiguous(array.dims, array.steps, axes)


def _require_addressable(shape: Shape, dtype: DType) -> None:
    if (
        capacity(dim for dim in shape if dim != 0 and (isinstance(dim, int) or not dim.count.is_size)) * dtype.itemsize
        >= 2**63
    ):
        raise ValueError("array is too big; `arr.size * arr.dtype.itemsize` is larger than the maximum possible size")


def _filled(shape: Shape, fill: Any, dtype: Any, order: Order) -> Array:
    kind = native(dtype)
    _require_addressable(shape, kind)
    if fill is UNSET:
        value = emit(Empty(shape, kind))
    elif kind_of(fill) is int:
        value = broadcast(element(fill, kind), shape)
    else:
        value = fitted(checked_cast(as_array(fill, kind if fill is None else None).value, kind), shape)
    array = Array.of(value, order)
    array.storage.dtype = np.dtype(dtype)
    return array


@implements(np.full, creates=True)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Array:
    dims = as_shape(not_bool(shape))
    dtype = as_array(fill_value).dtype if dtype is None else dtype
    return _filled(dims, fill_value, dtype, memory_order(order, len(dims)))


@implements(np.full_like, creates=True)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Array:
    like = as_array(a)
    dims = like.dims if shape is None else as_shape(not_bool(shape))
    array = _filled(dims, fill_value, like.dtype if dtype is None else dtype, memory_order(order, len(dims), like))
    array.storage.gathered = like.storage.gathered and order == "K"
    return array


def _register_filler(new: Any, like: Any, fill: Any) -> None:
    @implements(new, creates=True)
    def from_shape(shape: Any, dtype: Any = None, order: str = "C") -> Array:
        return full(shape, fill, np.dtype(dtype), order)

    @implements(like, creates=True)
    def from_array(a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None) -> Array:
        return full_like(a, fill, dtype, order, subok, shape)


_register_filler(np.zeros, np.zeros_like, 0)
_register_filler(np.ones, np.ones_like, 1)
_register_filler(np.empty, np.empty_like, UNSET)


@implements(np.arange, creates=True)
def arange(*args: Any, **kwargs: Any) -> Array:
    if not args and "stop" not in kwargs:
        raise TypeError("arange() requires stop to be specified.")
    return _arange(*args, **kwargs)


def _arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Array:
    if start is None and stop is None:
        raise TypeError("arange() needs a stop that is not None.")
    if stop is None:
        start, stop = None, start
    given = [0 if start is None else start, stop, 1 if step is None else step]
    common = np.result_type(INT64, *(as_array(item).dtype for item in given))
    kind = native(common if dtype is None else dtype)
    if common == INT64 and not isinstance(fixed_if_possible(given[2]), Tracer):
        count = _whole_count(as_offset(given[0]), as_offset(given[1]), operator.index(given[2]))
        first, stride = given[0], given[2]
    else:
        first, stop, stride = map(fixed_if_possible, given)
        count = _fractional_count(stop - first, stride) if common.kind != "c" else 0
    if "c" in (common.kind, kind.kind) or kind == BOOL:
        fixed = (x.concrete("a bound of np.arange") if isinstance(x, Tracer) else x for x in given)
        return as_array(np.arange(*fixed, dtype=dtype))
    _require_addressable((count,), kind)
    if kind == common == INT64:
        origin = dim_value(as_offset(first))
        distances = apply("multiply", iota((count,)), dim_value(as_offset(fixed_if_possible(stride))))
        return as_array(Array.of(apply("add", origin, distances)), dtype)
    # NumPy stores the first two elements, and continues by their difference.
    wide = FLOAT32 if kind == FLOAT16 else kind
    stored = [0 if count == 0 else first, 0 if count in (0, 1) else first + stride]
    origin, second = (cast(as_array(item, kind).value, wide) for item in stored)
    positions = iota((count,))
    value = apply("add", origin, apply("multiply", cast(positions, wide), apply("subtract", second, origin)))
    value = where(apply("less", positions, 2), where(apply("less", positions, 1), origin, second), value)
    return as_array(Array.of(cast(value, kind)), dtype)


def _whole_count(start: Offset, stop: Offset, step: int) -> Dim:
    if step == 0:
        raise ZeroDivisionError("division by zero")
    if isinstance(start, int) and isinstance(stop, int):
        return max(-((start - stop) // step), 0)
    distance = extents.difference(dim_value(stop), dim_value(start))
    if distance is not None:
        return _whole_count(0, distance, step)
    rounded_up = apply(
        "add", cancelled(apply("subtract", dim_value(stop), dim_value(start))), step - (1 if step > 0 else -1)
    )
    return as_dim(number(apply("maximum", apply("floor_divide", rounded_up, step), 0)))


def fixed_if_possible(item: Any) -> Any:
    """Specialise on a number if that is possible, since it decides a shape. A free length stays as it is."""
    if not (isinstance(item, Tracer) and can_specialise(item.value)):
        return item
    is_free = any(source.is_size for source in current().state(Specialiser).inputs_of(item.value))
    return item if is_free else item.concrete("a length")


def _fractional_count(distance: Any, step: Any) -> Dim:
    steps = distance / step
    require(np.isfinite(steps), ValueError, "arange: cannot compute length")
    underflows = (steps == 0) & (distance != 0) & ~np.signbit(steps)
    with quietly():
        return as_dim(np.maximum(np.ceil(steps), underflows).astype(INT64))


def copy_mode(copy: Any) -> bool | None:
    """Read a `copy` argument as always (True), never (False) or only where needed (None)."""
    if isinstance(copy, str):
        raise ValueError("strings are not allowed for 'copy' keyword. Use True/False/None instead.")
    return None if copy is None or copy is np._CopyMode.IF_NEEDED else bool(copy)


@implements(np.array, creates=True)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Array:
    result, copy = as_array(object, dtype), copy_mode(copy)
    if result.is_scalar or (copy and result is object):
        result = result.copied(result.value, memory_order(order, result.ndim, result))
    else:
        result = _in_order(result, order)
    if copy is False and result is not object:
        raise ValueError("Unable to avoid copy while creating an array as requested")
    for _ in range(int(ndmin) - result.ndim):
        result = result.viewed(result.layout.inserted(0))
    return result


def _in_order(array: Array, order: str | None) -> Array:
    """Return the array where it is laid out as `order` asks, and otherwise a copy that is."""
    if order is None or order.upper() in ("A", "K"):
        return array
    axes = memory_order(order, array.ndim)  # its own inverse
    rows = array.viewed(array.layout.transposed(axes))
    if literal(fits := is_unbroken(rows)):
        return array
    result = view_or_copy(rows, rows.dims, fits)
    return result.viewed(result.layout.transposed(axes))


@implements(np.asarray, np.asanyarray, creates=True)
def asarray(a: Any, dtype: Any = None, order: str | None = None, *, copy: Any = None) -> Array:
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray, creates=True)
def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray, creates=True)
def asfortranarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.fromiter, creates=True)
def fromiter(iter: Any, dtype: Any, count: Any = -1) -> Array:
    wanted = operator.index(count)
    items = [*islice(iter, wanted if wanted >= 0 else None)]
    if len(items) < wanted:
        raise ValueError(f"iterator too short: Expected {wanted} but iterator had only {len(items)} items.")
    kind = np.dtype(dtype)
    result = blank((len(items), *kind.shape), kind.base) if not items else as_array(items, kind.base)
    require_shape(result.dims[1:], kind.shape, "setting an array element with a sequence.")
    return result


@implements(np.copy)
def copy(a: Any, order: str = "K", subok: bool = False) -> Array:
    return array(a, order=order)


@implements(method="copy")
def copy_method(a: Array, order: str = "C") -> Array:
    return a if a.is_scalar else array(a, order=order)


@implements(method="astype")
def astype(
    a: Array, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Array:
    kind = native(dtype)
    if isinstance(copy, np._CopyMode):
        raise ValueError("_CopyMode enum is not allowed for astype function. Use true/false instead.")
    require_cast(a.dtype, np.dtype(dtype), casting)
    if not copy and a.dtype == np.dtype(dtype) and (has_order(a, order) or order.upper() != "A"):
        return _in_order(a, order)
    result = Array.of(checked_cast(a.value, kind), memory_order(order, a.ndim, a))
    result.is_scalar, result.storage.dtype = a.is_scalar, np.dtype(dtype)
    result.storage.gathered = a.storage.gathered and order == "K"
    return result


@implements(np.astype, creates=True)
def astype_function(x: Any, dtype: Any, /, *, copy: Any = True) -> Array:
    if not isinstance(x, Array | np.ndarray | np.generic):
        raise TypeError("Input should be a NumPy array or scalar.")
    return astype(as_array(x), dtype, copy=copy)


def scalar_type_call(kind: type[np.generic], item: Any = 0, *imag: Any) -> Any:
    """Trace a call of a scalar type, such as `np.float32(x)`."""
    if imag:
        kind(0, *[0] * len(imag))  # only to judge the number of arguments
        item = Array.of(apply("complex", *(as_array(part, FLOAT64).value for part in (item, *imag))))
    converted = as_array(item, kind)
    return converted if converted.ndim else Array.result(converted.value)
