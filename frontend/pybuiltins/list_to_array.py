"""A growing list as NumPy's functions take it: an array, whose dtype and shape depend on what the list holds."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.control import list_items
from ixir.frontend.control.branches import choose, split_unions, truth
from ixir.frontend.control.list_items import TAGS, Block, Kind, Record
from ixir.frontend.control.state_variants import ScalarVariant
from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import FLOAT64, INT64, DType
from ixir.frontend.numpy.dispatch import call
from ixir.frontend.pybuiltins.dynamic_list import DynamicList
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.numbers import length, to_integer
from ixir.frontend.tracing.tracer import call_traced, dispatch

_TELLING = (np.block, np.histogramdd, np.dstack)  # these tell a list from an array, or take it item by item


def split_unions_and_lists(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """As `split_unions`, in a trace that has growing lists."""
    if isinstance(function, partial) and function.func is call_traced:
        function = partial(_call, *function.args)
    return split_unions(function, args, kwargs)


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    found = next(tree.find((args, kwargs), DynamicList, tree.plain_containers), None)
    if found is None:
        return call(function, args, kwargs)

    def given(new: Any) -> Any:
        positional, keywords = tree.replaced((args, kwargs), DynamicList, lambda one: new if one is found else one)
        return dispatch(function, *positional, **keywords)

    if not found.kinds or (isinstance(found.dim, int) and not found.dim):
        return given([])
    if function in _TELLING:
        raise refusal(f"np.{function.__name__} of a list whose length depends on data", "Convert it with np.array.")
    target = _target(function, found, args, kwargs)

    def filled(array: Array) -> Any:
        if target is not None and target.kind in "iu" and all(_is_python(kind) for kind in found.kinds):
            array = Array.of(to_integer(array.value, target))
        if function in _JOINS and args and args[0] is found:
            return _JOINS[function](array, *args[1:], **kwargs)
        return given(array)

    arrays = [_of_kind(kind, found) for kind in found.kinds]
    if len({array.dims for array in arrays}) > 1:
        raise list_items.unfit("an array made from items of different shapes")
    full = partial(_promoted, found, arrays, sorted({array.dtype for array in arrays}, key=str), (), filled)
    # An empty list is float64 of one axis, except as an index.
    is_key = function in (operator.getitem, operator.setitem) and any(
        one is found for one in tree.find(args[1], DynamicList, tree.plain_containers)
    )
    dtypes = {array.dtype for array in arrays}
    if arrays[0].ndim == 1 and function not in _JOINS and dtypes == {INT64 if is_key else FLOAT64}:
        return full()
    if arrays[0].ndim == 1 and target is not None and len(dtypes) == 1 and function is not operator.setitem:
        return full()
    return choose(truth(length(found.dim) > 0), full, partial(given, []), (args, kwargs))


def _target(function: Any, found: DynamicList, args: tuple[Any, ...], kwargs: dict[str, Any]) -> DType | None:
    """The dtype that the call converts the list's items to, one by one."""
    if function is operator.setitem and args[2] is found and isinstance(args[0], Array):
        return args[0].native_dtype
    if function in (np.array, np.asarray) and args and args[0] is found:
        dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
        return None if dtype is None else np.dtype(dtype).newbyteorder("=")
    return None


def _is_python(kind: Kind) -> bool:
    return all(isinstance(leaf, ScalarVariant) and leaf.is_python for leaf in list_items.leaves(kind))


def _of_kind(kind: Kind, found: DynamicList) -> Array:
    """All the rows, as if each item were of this kind."""
    columns = map(found.rows, list_items.columns(kind))

    def stacked(part: Kind) -> Array:
        if isinstance(part, ScalarVariant | Block):
            return Array.of(next(columns).value)
        if not (isinstance(part, Record) and issubclass(part.nest.kind, tuple | list) and part.fields):
            raise list_items.unfit("an array made from items that are not numbers")
        array: Array = dispatch(np.stack, [*map(stacked, part.fields)], 1)
        return array

    return stacked(kind)


def _promoted(
    found: DynamicList,
    arrays: Sequence[Array],
    undecided: Sequence[DType],
    present: tuple[DType, ...],
    use: Callable[[Array], Any],
) -> Any:
    """Use the array in the dtype that the items promote to, with a branch for each dtype that some may have."""
    if len(arrays) == 1:
        return use(arrays[0])
    tags = found.rows(TAGS)
    if len(undecided) > (0 if present else 1):
        dtype, *rest = undecided
        having = [tag for tag, array in enumerate(arrays) if array.dtype == dtype]
        some, none = (partial(_promoted, found, arrays, rest, now, use) for now in ((*present, dtype), present))
        return choose(truth(dispatch(np.any, [(tags == tag).any() for tag in having])), some, none, [found, arrays])
    dtype = np.result_type(*present, *undecided)
    result = arrays[0].astype(dtype)
    for tag, array in list(enumerate(arrays))[1:]:
        result = dispatch(np.where, (tags == tag)[(..., *[None] * (array.ndim - 1))], array.astype(dtype), result)
    return use(Array.of(result.value))


def _stack(array: Array, axis: Any = 0, **options: Any) -> Any:
    return dispatch(np.concatenate, [dispatch(np.moveaxis, array, 0, axis).copy()], **options)


def _concatenate(array: Array, axis: Any = 0, **options: Any) -> Any:
    if axis is None:
        return dispatch(np.concatenate, [array.ravel()], **options)
    if array.ndim == 1:
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = np.lib.array_utils.normalize_axis_index(axis, array.ndim - 1)
    count, *shape = array.shape
    shape[axis] *= count
    return dispatch(np.concatenate, [dispatch(np.moveaxis, array, 0, axis).copy().reshape(shape)], **options)


def _at_least(ndim: int, array: Array) -> Array:
    padded: Array = array[(slice(None), *[None] * (ndim + 1 - array.ndim))]
    return padded


_JOINS: dict[Any, Callable[..., Any]] = {
    np.stack: _stack,
    np.concatenate: _concatenate,
    np.vstack: lambda array, **options: _concatenate(_at_least(2, array), **options),
    np.hstack: lambda array, **options: _concatenate(_at_least(1, array), int(array.ndim > 2), **options),
    np.column_stack: lambda array, **options: (
        _concatenate(array, 1, **options) if array.ndim > 2 else _stack(_at_least(1, array), 1, **options)
    ),
}
