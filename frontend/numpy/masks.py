"""Reading and writing where a condition holds: `where`, `putmask`, `nonzero` and their kin."""

from __future__ import annotations

from typing import Any

import numpy as np

from ixir.frontend.ir import primitives
from ixir.frontend.ir.dtypes import BOOL
from ixir.frontend.ir.graph import Value, capacity
from ixir.frontend.ir.primitives import apply, broadcast, cast, dim_value, reshape
from ixir.frontend.numpy.axes import along, as_ndarray, cycled, flattened, gather, require, stretched
from ixir.frontend.numpy.creation import full_like
from ixir.frontend.numpy.indexing import fitted
from ixir.frontend.numpy.outputs import as_output, require_cast
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.selection import deliver_taken, take
from ixir.frontend.numpy.ufuncs import as_mask, as_operand, elementwise_result, operand_value, promoted
from ixir.frontend.tracing import extents, index_parsing
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.float_errors import checked_cast, deferred, quietly, raising, signal_cast
from ixir.frontend.tracing.numbers import kind_of
from ixir.frontend.tracing.registry import implements


@implements(np.where)
def where_(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    operands = [as_array(condition), *map(as_operand, choices)]
    arrays = [item for item in operands if isinstance(item, Array)]
    shape = extents.broadcast_shapes(*(array.dims for array in arrays))
    dtype = promoted(*operands[1:])
    # Unlike a ufunc, np.where used to let a Python int wrap.
    x, y = (operand_value(item if since(2, 5) else as_array(item), dtype, shape) for item in operands[1:])
    result = elementwise_result(primitives.where(operand_value(operands[0], BOOL, shape), x, y), shape, arrays)
    result.is_scalar = False
    return result


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    if len(condlist) != len(choicelist):
        raise ValueError("list of cases must be same length as list of conditions")
    if not len(condlist):
        raise ValueError("select with an empty condition list is not possible")
    conditions, choices = [*map(as_array, condlist)], [*map(as_operand, (*choicelist, default))]
    if any(condition.dtype != BOOL for condition in conditions):
        raise TypeError("invalid entry in condlist: should be boolean ndarray")
    shape = extents.broadcast_shapes(*(item.dims for item in conditions + choices if isinstance(item, Array)))
    *values, result = (operand_value(as_array(choice), promoted(*choices), shape) for choice in choices)
    for condition, value in zip(conditions[::-1], values[::-1]):
        result = primitives.where(operand_value(condition, BOOL, shape), value, result)
    return Array.of(broadcast(result, shape))


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Array:
    array, conditions = as_ndarray(x), as_array(condlist, BOOL)
    masks = list(conditions) if conditions.ndim > min(array.ndim, 1) else [conditions]
    if len(funclist) == len(masks) + 1:
        masks.append(~as_array(masks).any(0))
    if len(funclist) != len(masks):
        raise ValueError("piecewise needs as many functions as conditions, or one more")
    result = full_like(array, 0)
    for mask, piece in zip(masks, funclist):
        result[mask] = piece(array[mask], *args, **kwargs) if callable(piece) else piece
    return result


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    target = as_output(dst)
    if kind := kind_of(src):
        np.copyto(np.empty(0, target.dtype), kind(), casting)
    else:
        require_cast(as_array(src).dtype, target.dtype, casting)
    source, chosen = as_array(src, target.dtype if kind else None), None
    # NumPy converts a scalar first. It casts an array as it writes, and only where it does.
    value = fitted((cast if source.ndim else checked_cast)(source.value, target.native_dtype), target.dims)
    if where is not True:
        mask = as_mask(where)
        extents.require_broadcast(mask.dims, target.dims, "could not broadcast the where mask to the destination")
        chosen = broadcast(mask.value, target.dims)
        value = primitives.where(chosen, value, target.value)
    with deferred("cast"):
        if source.ndim and raising():
            signal_cast(fitted(source.value, target.dims), target.native_dtype, chosen)
        target.write(value)


def _masked_write(a: Any, mask: Any, values: Any) -> tuple[Array, Value, Array]:
    """Return the arguments of `putmask` and `place`: the target, the mask in its shape, and a line of values."""
    target, chosen = as_output(a), as_array(mask, BOOL)
    size = extents.size(target.dims)
    extents.require_equal(extents.size(chosen.dims), size, ValueError, "mask and data must be the same size")
    if isinstance(values, Array | np.ndarray) and as_array(values).real_type is np.ndarray:
        require_cast(values.dtype, target.dtype, "safe")
    flat = stretched(flattened(chosen), (size,))
    return target, reshape(flat.value, target.dims), flattened(as_array(values, target.dtype))


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    target, chosen, new = _masked_write(a, mask, values)
    if capacity(new.dims):
        chosen = apply("logical_and", chosen, apply("greater", dim_value(new.dims[0]), 0))
        target.write(primitives.where(chosen, cycled(new, target.dims), target.value))


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    target, chosen, new = _masked_write(arr, mask, vals)
    require(~Array.of(chosen) | (new.size > 0), ValueError, "Cannot insert from an empty array!")
    if capacity(new.dims):
        with quietly():
            ranks = (Array.of(chosen).cumsum() - 1) % new.size
        target.write(primitives.where(chosen, reshape(gather(new, 0, ranks.value), target.dims), target.value))


@implements(np.nonzero, method="nonzero")
def nonzero(a: Any) -> tuple[Array, ...]:
    array = as_array(a)
    if not array.ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed. Use np.atleast_1d(scalar).nonzero() instead.")
    return tuple(map(Array.of, index_parsing.nonzero(cast(array.value, BOOL))))


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Array:
    return nonzero(flattened(as_array(a)))[0]


@implements(np.argwhere)
def argwhere(a: Any) -> Any:
    array = as_ndarray(a)
    return np.transpose(as_array(nonzero(array))) if array.ndim else argwhere(array[None])[:, :0]


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Array:
    mask = as_array(condition, BOOL)
    if mask.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    array, axis = along(a, axis)
    if mask.dims[0] != array.dims[axis]:
        return take(array, flatnonzero(mask), axis, out)
    return deliver_taken(array.copied(array[(*[slice(None)] * axis, mask)].value), out)


@implements(method="compress")
def compress_method(a: Array, condition: Any, axis: Any = None, out: Any = None) -> Array:
    return compress(condition, a, axis, out)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Array:
    return compress(flattened(as_array(condition)), arr)
