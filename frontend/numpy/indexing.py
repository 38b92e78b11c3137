"""`x[key]`, `x[key] = value` and `ufunc.at`."""

from __future__ import annotations

import operator
from contextlib import nullcontext
from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import native
from ixir.frontend.ir.graph import Shape, Value
from ixir.frontend.ir.primitives import apply, broadcast, cast, reshape
from ixir.frontend.ir.primitives.elementwise import UFUNCS
from ixir.frontend.ir.strides import Order, iteration_order
from ixir.frontend.numpy.outputs import as_output
from ixir.frontend.numpy.stepwise import applied_at
from ixir.frontend.numpy.ufunc_errors import can_signal
from ixir.frontend.numpy.ufuncs import check_exponent, is_among, primitive_name
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.access import Access
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, element
from ixir.frontend.tracing.float_errors import checked_cast, deferred, quietly, raising, signal, signal_cast
from ixir.frontend.tracing.index_parsing import Key, parse
from ixir.frontend.tracing.numbers import kind_of, to_integer
from ixir.frontend.tracing.registry import implements

# The others run as a loop, which has a gradient where a scatter with repeats has none.
_SCATTERED = UFUNCS - {"logaddexp", "logaddexp2"}


@implements(operator.getitem)
def getitem(array: Array, key: Any) -> Array:
    parsed = parse(array, key)
    if not (parsed.points or parsed.gives_copy or parsed.gives_scalar):
        view = array.viewed(parsed.layout)
        view.is_scalar = False
        return view
    value = Access(array.storage, parsed.layout, parsed.picks()).read()
    if parsed.gives_scalar:
        return Array.result(value)
    result = array.copied(value, _gathered_order(parsed))
    result.storage.gathered = True
    return result


def _gathered_order(parsed: Key) -> Order:
    """Return the memory order of a gather. NumPy lays the index arrays' axes out slowest, wherever they stand."""
    rest = [axis for axis in range(len(parsed.layout.axes)) if axis not in parsed.points]
    shape, strides = parsed.layout.shape, parsed.layout.strides
    rank = len(parsed.point_shape)
    indices = [(index.dims, index.steps) for index in parsed.arrays if index.dtype.kind != "b"]
    leading = range(rank) if any(shape[axis] != 1 for axis in rest) else iteration_order(rank, indices)
    trailing = iteration_order(len(rest), [(tuple(shape[a] for a in rest), tuple(strides[a] for a in rest))])
    return (
        *(parsed.position + axis for axis in leading),
        *(axis if axis < parsed.position else axis + rank for axis in trailing),
    )


@implements(operator.setitem)
def setitem(array: Array, key: Any, new: Any) -> None:
    if array.is_scalar:
        raise TypeError(f"'numpy.{array.real_type.__name__}' object does not support item assignment")
    array.require_writeable()
    parsed = parse(array, key)
    if isinstance(new, Array) and not parsed.points and (new.storage, new.layout) == (array.storage, parsed.layout):
        return  # the second half of `x[a:b] += y`
    is_cast_late = _is_cast_late(new, array, parsed)
    with quietly() if is_cast_late else nullcontext():
        value = _assigned(new, array, strict=not parsed.points)
    if parsed.gives_scalar and value.shape:
        # Whether NumPy takes a sequence of one element, and with which error not, depends on its release.
        dummy = np.zeros([min(dim, 2) if isinstance(dim, int) else 1 for dim in value.shape], value.dtype)
        np.empty(1, value.dtype)[0] = dummy if isinstance(new, Array | np.ndarray) else dummy.tolist()
    only_mask = parsed.masks_only and len(parsed.arrays) == 1 and parsed.arrays[0].ndim == array.ndim
    if only_mask and (not isinstance(key, tuple) or len(key) == 1) and value.ndim > 1:
        raise TypeError("NumPy boolean array indexing assignment requires a 0 or 1-dimensional input")
    value = fitted(value, parsed.shape)
    with deferred("cast"):
        if is_cast_late and raising():
            signal_cast(fitted(as_array(new).value, parsed.shape), array.native_dtype)
        Access(array.storage, parsed.layout, parsed.picks()).write(value)


def _is_cast_late(new: Any, array: Array, parsed: Key) -> bool:
    """Tell whether NumPy casts as it writes, and so raises after the write. It converts most scalars first."""
    if not isinstance(new, Array | np.ndarray | np.float32 | np.float64 | np.complex128):
        return False
    return new.ndim > 0 or (parsed.gives_scalar and array.dtype.kind in "fc")


def _assigned(new: Any, array: Array, strict: bool) -> Value:
    """Convert the right side to the array's dtype. A scalar that does not fit is an error; an array wraps."""
    dtype = array.native_dtype
    if kind_of(new):
        return element(new, dtype)
    if isinstance(new, Array) and new.is_scalar and strict and dtype.kind == "i" and new.dtype.kind in "iuf":
        return to_integer(new.value, dtype)
    if isinstance(new, np.generic) and strict:
        slot = np.empty((), dtype)
        slot[()] = new
        return as_array(slot).value
    return checked_cast(as_array(new).value, dtype) if isinstance(new, np.ndarray) else as_array(new, dtype).value


def fitted(value: Value, shape: Shape) -> Value:
    """Broadcast a value to the shape that it is assigned to, and drop extra leading axes of length 1."""
    message = (
        f"could not broadcast input array from shape {extents.describe(value.shape)} "
        f"into shape {extents.describe(shape)}"
    )
    extra = max(value.ndim - len(shape), 0)
    extents.require_broadcast(value.shape, (1,) * extra + shape, message)
    return broadcast(reshape(value, value.shape[extra:]), shape)


@implements(np.ufunc.at)
def at(ufunc: np.ufunc, array: Any, key: Any, new: Any = None, /) -> None:
    target = as_output(array)
    if ufunc.nin != 2 or not is_among(ufunc, _SCATTERED):
        others = () if new is None else (new,)
        return applied_at(ufunc, target, key, *others)
    if new is None:
        raise ValueError("second operand needed for ufunc")
    operand = as_array(new)
    parsed = parse(target, key)
    loop = ufunc.resolve_dtypes((target.native_dtype, operand.native_dtype, None), casting="unsafe")
    # A scatter does not show the steps in which an error may happen.
    may_raise = raising() and (can_signal(ufunc, loop[0]) or loop[2] != target.native_dtype)
    if loop[0] != loop[1] or may_raise:
        return applied_at(ufunc, target, key, new)
    name = primitive_name(ufunc, native(loop[0]))
    picks = parsed.picks()
    extents.require_broadcast(operand.dims, parsed.shape, "array is not broadcastable to correct shape")
    value = broadcast(cast(operand.value, loop[1]), parsed.shape)
    check_exponent(name, value)
    access = Access(target.storage, parsed.layout, picks)
    access.write(value, name)
    if raising() and _compares_nans(ufunc, target, parsed, operand):
        signal("at", {"invalid": apply("isnan", access.read())}, parsed.shape)


def _compares_nans(ufunc: np.ufunc, target: Array, parsed: Key, operand: Array) -> bool:
    """Return whether NumPy takes its fast loop for `maximum.at` or `minimum.at`, which finds a NaN invalid."""
    is_line = target.ndim == 1 and len(parsed.shape) <= 1 and (parsed.gives_scalar or bool(parsed.points))
    return ufunc in (np.maximum, np.minimum) and is_line and operand.dtype == target.dtype and target.dtype.char in "fd"
