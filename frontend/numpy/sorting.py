"""Sorting."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL, INT64
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import (
    Empty,
    Schema,
    Sort,
    Update,
    apply,
    cast,
    constant,
    iota,
    reshape,
    transpose,
    where,
)
from ixir.frontend.ir.primitives.movement import inverse
from ixir.frontend.numpy.axes import along, require, require_shape
from ixir.frontend.numpy.selection import take_along_axis
from ixir.frontend.numpy.ufuncs import primitive_name
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_axis
from ixir.frontend.tracing.registry import implements


def _sorted(array: Array, axis: int, *, positions: bool, descending: bool) -> Value:
    perm = [*(a for a in range(array.ndim) if a != axis), axis]
    lines = transpose(array.value, perm)
    if positions and not descending and lines.op == Sort(positions=True):
        return transpose(_inverse(lines), inverse(perm))
    result = emit(Sort(positions), _reversed_order(lines) if descending else lines)
    return transpose(_reversed_order(result) if descending and not positions else result, inverse(perm))


def _inverse(order: Value) -> Value:
    """Return the inverse of a permutation along the last axis, which is what sorting it gives."""
    *rows, places = (iota(order.shape, axis) for axis in range(order.ndim))
    schema = Schema(operand_dims=tuple(range(order.ndim)), in_bounds=True, distinct=True)
    return emit(Update(schema), emit(Empty(*order.type)), places, *rows, order)


def _reversed_order(x: Value) -> Value:
    """Map elements so that they sort the other way. Ties stay ties, NaN stays last, and the map is its own inverse."""
    return apply("negative" if x.dtype.kind in "fc" else primitive_name(np.invert, x.dtype), x)


def _descends(**options: Any) -> bool:
    """Let NumPy judge a sort's options, and tell the direction. Every sort here is stable."""
    return bool(np.argsort([0, 1], **options)[0])


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, **options: Any) -> Array:
    descending = _descends(kind=kind, order=order, **options)
    array, axis = along(a, None) if axis is None else (as_array(a), as_axis(axis, as_array(a).ndim))
    return array.copied(_sorted(array, axis, positions=False, descending=descending), array.order)


@implements(method="sort")
def sort_method(a: Array, axis: Any = -1, kind: Any = None, order: Any = None, **options: Any) -> None:
    a.write(sort(a, as_axis(axis, a.ndim), kind, order, **options).value)


@implements(np.argsort, method="argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, **options: Any) -> Array:
    descending = _descends(kind=kind, order=order, **options)
    return Array.of(_sorted(*along(a, axis), positions=True, descending=descending))


def _partitioned(sorter: Any, a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None) -> Any:
    """Partition by sorting, since a sorted array is partitioned at every position."""
    np.partition([0], 0, kind=kind)  # only to judge the kind
    array, place = along(a, None if axis is None else operator.index(axis))
    cuts, size = as_array(kth), array.shape[place]
    if cuts.dtype.kind not in "iu":
        raise (ValueError if cuts.dtype == BOOL else TypeError)("Partition index must be integer")
    require(((cuts >= -size) & (cuts < size)) | (array.size == 0), ValueError, "kth out of bounds")
    return sorter(a, axis, order=order)


implements(np.partition)(partial(_partitioned, sort))
implements(method="partition")(partial(_partitioned, sort_method))
implements(np.argpartition, method="argpartition")(partial(_partitioned, argsort))


@implements(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Array:
    if not len(keys):
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    first, *others = map(as_array, keys)
    axis = operator.index(axis)
    if not first.ndim and not any(key.ndim for key in others):
        return Array.result(reshape(argsort(first, axis).value, ()))
    order = argsort(first, axis)
    for key in others:
        require_shape(key.dims, first.dims, "all keys need to be the same shape")
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return Array.result(reshape(order.value, first.dims))


def precedes(x: Value, y: Value) -> Value:
    """Emit `x < y` in the order of `np.sort`, in which NaN comes last."""
    if x.dtype.kind == "c":
        keys = [(_nan_rank(x), _nan_rank(y)), *((apply(part, x), apply(part, y)) for part in ("real", "imag"))]
        before = constant(False)
        for a, b in reversed(keys):
            before = where(precedes(b, a), False, apply("logical_or", precedes(a, b), before))
        return before
    if x.dtype.kind == "f":
        return apply("logical_and", apply("logical_not", apply("greater_equal", x, y)), apply("equal", x, x))
    return apply("less", x, y)


def _nan_rank(z: Value) -> Value:
    real, imag = (cast(apply("isnan", apply(part, z)), INT64) for part in ("real", "imag"))
    return apply("add", apply("multiply", real, 2), imag)
