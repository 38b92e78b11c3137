"""Distinct elements, and operations on sets of them."""

from __future__ import annotations

from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL, INT64, UINT64, limits
from ixir.frontend.ir.graph import Type, Value, capacity, is_static
from ixir.frontend.ir.primitives import Empty, Schema, Update, apply, cast, dim_value, iota, reshape
from ixir.frontend.ir.primitives.collective import row
from ixir.frontend.ir.primitives.control import either
from ixir.frontend.ir.primitives.movement import filled
from ixir.frontend.ir.schema import VALID_ROWS
from ixir.frontend.numpy.axes import along, as_ndarray, flattened, gather, line, neighbours, require
from ixir.frontend.numpy.joining import concatenate
from ixir.frontend.numpy.masks import flatnonzero
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.searching import searchsorted
from ixir.frontend.numpy.selection import take
from ixir.frontend.numpy.shapes import moveaxis, reshaped
from ixir.frontend.numpy.sorting import argsort, lexsort, sort
from ixir.frontend.numpy.unique_by_hashing import Distinct, by_hashing, suits_hashing
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_axis
from ixir.frontend.tracing.registry import implements


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    whole = as_array(ar)
    array, place = along(whole, None if axis is None else as_axis(axis, whole.ndim))
    joins_nans = bool(equal_nan) and array.ndim == 1 and (axis is None or since(2, 4))
    wanted = bool(return_index), bool(return_inverse), bool(return_counts)
    by_sorting = partial(_by_sorting, axis=place, equal_nan=joins_nans)
    found = by_hashing(array, by_sorting, *wanted) if suits_hashing(array) else by_sorting(array, *wanted)
    if found.inverse is not None and axis is None:
        found = found._replace(inverse=Array.of(reshape(found.inverse.value, whole.dims)))
    return (found.values, *compress(found[1:], wanted)) if any(wanted) else found.values


def _by_sorting(array: Array, index: bool, inverse: bool, counts: bool, *, axis: int, equal_nan: bool) -> Distinct:
    if array.ndim == 1:
        order = argsort(array) if index or inverse else None
        ordered = sort(array) if order is None else array.copied(gather(array, 0, order.value))
    else:
        rows = moveaxis(array, axis, 0)
        keys = reshaped(rows, (rows.dims[0], extents.size(rows.dims[1:]))).T[::-1]
        order = lexsort(keys) if len(keys) else line(rows.dims[0])
        ordered = take(array, order, axis)
    is_first = _differs_from_previous(ordered, axis, equal_nan=equal_nan)
    firsts, others = flatnonzero(is_first), (a for a in range(array.ndim) if a != axis)
    found = Distinct(array.copied(gather(ordered, axis, firsts.value), (axis, *others)), None, None, None)
    if index and order is not None:
        found = found._replace(indices=Array.of(gather(order, 0, firsts.value)))
    if inverse and order is not None:
        each_once = Update(Schema(operand_dims=(0,), in_bounds=True, distinct=True))
        ranks = emit(each_once, emit(Empty(order.dims, INT64)), (is_first.cumsum() - 1).value, order.value)
        found = found._replace(inverse=Array.of(ranks))
    if counts:
        following = line(firsts.dims[0]) + 1
        ends = Array.of(gather(firsts, 0, (following % firsts.size).value))
        found = found._replace(counts=as_array(np.where(following < firsts.size, ends, is_first.size) - firsts))
    return found


def _differs_from_previous(ordered: Array, axis: int, *, equal_nan: bool) -> Any:
    positions = line(ordered.dims[axis])
    previous = Array.of(gather(ordered, axis, apply("maximum", apply("subtract", iota(positions.dims), 1), 0)))
    differs: Any = ordered != previous
    if equal_nan and ordered.dtype.kind in "fc":
        differs &= previous == previous
    return differs.any(tuple(a for a in range(ordered.ndim) if a != axis)) | (positions == 0)


def _register_unique(function: Any, *flags: bool) -> None:
    result_type = type(function([0]))
    implements(function)(lambda x, /: result_type(*unique(x, *flags, equal_nan=False)))


_register_unique(np.unique_all, True, True, True)
_register_unique(np.unique_inverse, False, True, False)
_register_unique(np.unique_counts, False, False, True)
implements(np.unique_values)(lambda x, /: unique(x, equal_nan=False))

_FEW_CANDIDATES = 32
_TABLE_BYTES = 4  # for each element, which cost less to clear than a search takes


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> Any:
    wanted, candidates = as_ndarray(element), flattened(as_array(test_elements))
    np.isin(np.empty(0, wanted.dtype), np.empty(0, candidates.dtype), kind=kind)  # only to judge the kind
    if kind == "table" and candidates.dtype.kind == "i":
        least, most = limits(candidates.native_dtype)
        # Only ends of opposite signs can be that far apart, and for those this sum cannot wrap.
        fits = candidates.max(initial=least) <= most + candidates.min(initial=0)
        require(fits, RuntimeError, "kind='table' needs a range of test_elements that their dtype can hold")
    found: Any
    if capacity(candidates.dims) <= _FEW_CANDIDATES:
        found = (wanted[..., None] == candidates).any(-1)
    elif (
        np.result_type(wanted.dtype, candidates.dtype).kind in "iu" and is_static(wanted.dims) and capacity(wanted.dims)
    ):
        found = Array.of(_among_integers(wanted, candidates))
    else:
        found = _found_by_search(wanted, candidates)
    return Array.of((found ^ invert).value)


def _found_by_search(wanted: Array, candidates: Array) -> Any:
    table = sort(candidates)
    place = searchsorted(table, wanted)
    nearest = apply("minimum", place.value, apply("subtract", dim_value(table.dims[0]), 1))
    return (place < table.size) & (Array.of(gather(table, 0, nearest)) == wanted)


def _among_integers(wanted: Array, candidates: Array) -> Value:
    """Look integers up in a table of bools, or search for them if the candidates turn out too far apart for one."""
    size = min(_TABLE_BYTES * (capacity(wanted.dims) + capacity(candidates.dims)), 2**30)
    least, most = limits(candidates.native_dtype)
    low, high = candidates.min(initial=most).value, candidates.max(initial=least).value

    def above_low(x: Value) -> Value:
        """The difference is exact, and one below 0 wraps to more than that of any candidate."""
        return apply("subtract", *(cast(cast(item, INT64), UINT64) for item in (x, low)))

    def entry(x: Value) -> Value:
        return cast(apply("minimum", above_low(x), size), INT64)

    def by_table() -> list[Value]:
        unmarked, marks = filled(False, (size + 1,), BOOL), filled(True, candidates.dims, BOOL)
        return [row(emit(Update(VALID_ROWS), unmarked, marks, entry(candidates.value)), entry(wanted.value))]

    fits, kind = apply("less", above_low(high), size), Type(wanted.dims, BOOL)
    return either(fits, [kind], by_table, lambda: [_found_by_search(wanted, candidates).value])[0]


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(concatenate((as_array(ar1), as_array(ar2)), axis=None))


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    """Find the common elements, each of which stands twice in the sorted concatenation."""
    first, second = (flattened(as_array(ar)) if assume_unique else unique(ar) for ar in (ar1, ar2))
    both = concatenate([first, second])
    before, after = neighbours(sort(both), 0)
    is_shared = before == after
    if not return_indices:
        return before[is_shared]
    in_first, in_second = (places[is_shared] for places in neighbours(argsort(both), 0))
    places = [in_first, in_second - first.size]
    if not assume_unique:
        places = [unique(ar, return_index=True)[1][place] for ar, place in zip((ar1, ar2), places)]
    return before[is_shared], *places


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    first = flattened(as_array(ar1)) if assume_unique else unique(ar1)
    return first[isin(first, ar2, invert=True)]


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    both = sort(concatenate([as_array(ar) if assume_unique else unique(ar) for ar in (ar1, ar2)], axis=None))
    is_first = _differs_from_previous(both, 0, equal_nan=False)
    return both[is_first & np.roll(is_first, -1)]
