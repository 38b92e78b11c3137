"""Joining arrays into one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import native
from ixir.frontend.ir.graph import Dim
from ixir.frontend.ir.primitives import broadcast, dim_value, reshape
from ixir.frontend.ir.strides import Order, iteration_order
from ixir.frontend.numpy.axes import (
    as_ndarray,
    blank,
    flattened,
    part,
    replaced,
    require_elements,
    require_shape,
    selected,
    total_length,
)
from ixir.frontend.numpy.outputs import as_output, deliver, require_cast
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.shapes import expand_dims, moveaxis, reshaped
from ixir.frontend.numpy.ufuncs import as_operand, promoted
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_axis, not_bool
from ixir.frontend.tracing.float_errors import checked_cast
from ixir.frontend.tracing.numbers import kind_of
from ixir.frontend.tracing.registry import implements


def _pieces(arrays: Any) -> list[Any]:
    if not hasattr(arrays, "__getitem__"):
        raise TypeError('arrays to join must be passed as a "sequence" type such as list or tuple')
    if not len(arrays):
        raise ValueError("need at least one array to concatenate")
    return list(arrays)


def _lifted(arrays: Any, lift: Callable[[Any], Array]) -> tuple[Any, int]:
    """Return the pieces with the axes of length 1 that `lift` adds, and their rank. An array's rows stay one array."""
    if not _is_stacked(arrays):
        pieces = [*map(lift, _pieces(arrays))]
        return pieces, pieces[0].ndim
    dims = lift(selected(arrays, 0, 0)).dims
    return reshaped(arrays, (arrays.dims[0], *dims)), len(dims)


def _is_stacked(arrays: Any) -> bool:
    return isinstance(arrays, Array) and arrays.ndim > 0 and arrays.dims[0] != 0


def _rows_joined(rows: Array, axis: Any) -> Array:
    """Concatenate an array's rows by one reshape, however many there are."""
    require_elements(rows.dims[:1], "need at least one array to concatenate")
    if axis is None:
        return flattened(rows)
    if rows.ndim == 1:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    first, axis = selected(rows, 0, 0), as_axis(axis, rows.ndim - 1)
    shape = replaced(first.dims, axis, extents.size((rows.dims[0], first.dims[axis])))
    return Array.of(reshape(moveaxis(rows, 0, axis).value, shape), _joined_order([first]))


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Array:
    if out is not None and dtype is not None:
        raise TypeError("concatenate() only takes `out` or `dtype` as an argument, but both were provided.")
    operands = [_rows_joined(arrays, axis)] if _is_stacked(arrays) else [*map(as_operand, _pieces(arrays))]
    if out is not None:
        kind = as_output(out).dtype
    else:
        kind = promoted(*operands) if dtype is None else np.dtype(dtype)
    if since(2, 6) and kind.kind in "iu":  # a Python int must fit, where it used to wrap
        operands = [as_array(item, kind) if kind_of(item) is int else item for item in operands]
    pieces = [item if isinstance(item, Array) else as_array(as_array(item), kind) for item in operands]
    if not_bool(axis) is None:
        pieces, axis = [*map(flattened, pieces)], 0
    first = pieces[0]
    if not first.ndim:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = as_axis(axis, first.ndim)
    message = "all the input array dimensions except for the concatenation axis must match exactly"
    for piece in pieces:
        if piece.ndim != first.ndim:
            raise ValueError("all the input arrays must have same number of dimensions")
        require_shape(replaced(piece.dims, axis), replaced(first.dims, axis), message)
    for piece in pieces:
        require_cast(piece.dtype, kind, casting)
    lengths: list[Dim] = [0, *(piece.dims[axis] for piece in pieces)]
    *starts, total = accumulate(lengths, lambda a, b: total_length((a, b)))
    result = blank(replaced(first.dims, axis, total), kind, _joined_order(pieces))
    for piece, start in zip(pieces, starts):
        target = part(result, axis, extents.offset(dim_value(start)), piece.dims[axis])
        target.write(broadcast(checked_cast(piece.value, native(kind)), target.dims))
    return deliver(result, out, "unsafe")


def _joined_order(pieces: Sequence[Array]) -> Order:
    """Return the memory order of a concatenation. NumPy sorts the axes as for a ufunc, but from the other end."""
    ndim = pieces[0].ndim
    mirrored = [(piece.dims[::-1], tuple(2**63 - abs(step) for step in piece.steps[::-1])) for piece in pieces]
    return tuple(ndim - 1 - axis for axis in reversed(iteration_order(ndim, mirrored)))


@implements(np.stack)
def stack(arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    pieces, ndim = _lifted(arrays, as_ndarray)
    if not _is_stacked(pieces):
        for piece in pieces:
            require_shape(piece.dims, pieces[0].dims, "all input arrays must have the same shape")
    axis = as_axis(axis, ndim + 1)
    return concatenate(_lifted(pieces, partial(expand_dims, axis=axis))[0], axis, out, dtype=dtype, casting=casting)


def at_least(ndim: int, a: Any) -> Array:
    """Apply `np.atleast_1d`, `np.atleast_2d` or `np.atleast_3d` to one array."""
    array = as_ndarray(a)
    while array.ndim < ndim:
        array = expand_dims(array, 2 if array.ndim == 2 else 0)
    return array


def _each_at_least(ndim: int, *arrays: Any) -> Any:
    return at_least(ndim, arrays[0]) if len(arrays) == 1 else tuple(at_least(ndim, array) for array in arrays)


implements(np.atleast_1d)(partial(_each_at_least, 1))
implements(np.atleast_2d)(partial(_each_at_least, 2))
implements(np.atleast_3d)(partial(_each_at_least, 3))


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    pieces, ndim = _lifted(tup, partial(at_least, 1))
    return concatenate(pieces, min(ndim - 1, 1), dtype=dtype, casting=casting)


@implements(np.vstack, *filter(None, [vars(np).get("row_stack")]))
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    return concatenate(_lifted(tup, partial(at_least, 2))[0], 0, dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Any) -> Array:
    return concatenate(_lifted(tup, partial(at_least, 3))[0], 2)


def _as_columns(a: Any) -> Array:
    array = at_least(1, a)
    return expand_dims(array, 1) if array.ndim == 1 else array


@implements(np.column_stack)
def column_stack(tup: Any) -> Array:
    return concatenate(_lifted(tup, _as_columns)[0], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Array:
    return concatenate((as_array(arr), as_array(values)), axis)


@implements(np.block)
def block(arrays: Any) -> Array:
    def leaves(item: Any, depth: int) -> list[tuple[Array, int]]:
        if isinstance(item, tuple):
            raise TypeError("np.block takes nested lists, not tuples")
        if isinstance(item, list):
            return [leaf for inner in _pieces(item) for leaf in leaves(inner, depth + 1)]
        return [(as_ndarray(item), depth)]

    found = leaves(arrays, 0)
    depths = {depth for _, depth in found}
    if len(depths) > 1:
        raise ValueError("List depths are mismatched")
    ndim = max(*depths, *(array.ndim for array, _ in found))

    def joined(item: Any, depth: int) -> Array:
        if depth:
            return concatenate([joined(inner, depth - 1) for inner in item], -depth)
        array = as_ndarray(item)
        return expand_dims(array, tuple(range(ndim - array.ndim)))

    return joined(arrays, *depths) if depths != {0} else joined(arrays, 0).copy()
