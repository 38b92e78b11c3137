"""Passing a dynamic list to NumPy, as an array whose dtype and shape depend on what the list holds."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.control import list_items
from ixir.frontend.control.branches import choose, split_unions, truth
from ixir.frontend.control.list_items import TAGS, ArrayKind, Kind, RecordKind
from ixir.frontend.control.state_variants import ScalarVariant
from ixir.frontend.control.unrolling import FEW
from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import FLOAT64, INT64, DType
from ixir.frontend.numpy.dispatch import call
from ixir.frontend.pybuiltins.dynamic_list import DynamicList
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.numbers import length, to_integer
from ixir.frontend.tracing.tracer import SCALAR_OPERATORS, call_traced, dispatch
from ixir.frontend.tracing.union import TaggedUnion, scalar_type

_NEED_A_LIST = (np.block, np.histogramdd, np.dstack)  # these tell a list from an array, or take it item by item


def split_unions_and_lists(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Do as `split_unions`, and give a function of NumPy's an array for each dynamic list."""
    if isinstance(function, partial) and function.func is call_traced:
        if function.args[0] in (np.real, np.imag) and len(args) == 1 and isinstance(args[0], TaggedUnion):
            return getattr(args[0], function.args[0].__name__)
        function = partial(_call_numpy, *function.args)
    return split_unions(function, args, kwargs)


def _call_numpy(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Convert the first dynamic list among the arguments, and dispatch again."""
    every = [*tree.find((args, kwargs), DynamicList, tree.plain_containers)]
    if len(every) > FEW and function not in _NEED_A_LIST:
        # One after another, they would overflow the stack.
        args = tuple(x if isinstance(x, DynamicList) else tree.replaced(x, DynamicList, _without_branch) for x in args)
        every = [*tree.find((args, kwargs), DynamicList, tree.plain_containers)]
        if len(every) > FEW:
            raise refusal("so many lists whose lengths depend on data in one call", "Convert each with np.array.")
    if not every:
        return call(function, args, kwargs)
    found = every[0]

    def call_with(new: Any) -> Any:
        positional, keywords = tree.replaced((args, kwargs), DynamicList, lambda one: new if one is found else one)
        return dispatch(function, *positional, **keywords)

    if function is operator.mul and any(map(scalar_type, args)):  # which repeats a list, or raises
        raise refusal("a scalar times a list whose length depends on data", "Convert it with np.array.")
    if found.real_type is tuple and not _takes_tuples(function):
        raise refusal("this use of a tuple whose length depends on data", "Convert it with np.array.")
    if not found.kinds or (isinstance(found.dim, int) and not found.dim):
        return call_with([])
    if function in _NEED_A_LIST:
        raise refusal(f"np.{function.__name__} of a list whose length depends on data", "Convert it with np.array.")
    target = _target_dtype(function, found, args, kwargs)

    def call_with_array(array: Array) -> Any:
        if target is not None and target.kind in "iu" and all(_is_python(kind) for kind in found.kinds):
            array = Array.of(to_integer(array.value, target))
        if function in _JOINS and args and args[0] is found:
            return _JOINS[function](array, *args[1:], **kwargs)
        return call_with(array)

    arrays = [_of_kind(kind, found) for kind in found.kinds]
    if len({array.dims for array in arrays}) > 1:
        raise list_items.unsupported("an array made from items of different shapes")
    dtypes = {array.dtype for array in arrays}
    if_not_empty = partial(_promoted, found, arrays, sorted(dtypes, key=str), (), call_with_array)
    # An empty list is float64 of one axis, except as an index. It needs a branch only if a full one differs.
    is_key = function in (operator.getitem, operator.setitem) and any(
        one is found for one in tree.find(args[1], DynamicList, tree.plain_containers)
    )
    if arrays[0].ndim == 1 and function not in _JOINS and dtypes == {INT64 if is_key else FLOAT64}:
        return if_not_empty()
    if arrays[0].ndim == 1 and target is not None and len(dtypes) == 1 and function is not operator.setitem:
        return if_not_empty()
    return choose(truth(length(found.dim) > 0), if_not_empty, partial(call_with, []), (args, kwargs))


def _takes_tuples(function: Any) -> bool:
    """Say whether a function takes a tuple as it does a list. An index does not."""
    is_numpys = isinstance(function, np.ufunc | type(np.dot)) or function in (np.array, np.asarray)
    return is_numpys or function in SCALAR_OPERATORS.values()


def _without_branch(items: DynamicList) -> Array | DynamicList:
    """Return a list as an array, if its type cannot depend on what it holds."""
    if len(items.kinds) != 1:
        return items
    array = _of_kind(items.kinds[0], items)
    return array if (array.ndim, array.dtype) == (1, FLOAT64) or truth(length(items.dim) > 0) is True else items


def _target_dtype(function: Any, found: DynamicList, args: tuple[Any, ...], kwargs: dict[str, Any]) -> DType | None:
    """Return the dtype that the call converts the list's items to, one by one, if it names one."""
    if function is operator.setitem and args[2] is found and isinstance(args[0], Array):
        return args[0].native_dtype
    if function in (np.array, np.asarray) and args and args[0] is found:
        dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
        return None if dtype is None else np.dtype(dtype).newbyteorder("=")
    return None


def _is_python(kind: Kind) -> bool:
    return all(isinstance(leaf, ScalarVariant) and leaf.is_python for leaf in list_items.leaves(kind))


def _of_kind(kind: Kind, found: DynamicList) -> Array:
    """Return all the rows as an array, as if each item were of this kind."""
    columns = map(found.rows, list_items.columns(kind))

    def stacked(part: Kind) -> Array:
        if isinstance(part, ScalarVariant | ArrayKind):
            return Array.of(next(columns).value)
        if not (isinstance(part, RecordKind) and issubclass(part.container.kind, tuple | list) and part.fields):
            raise list_items.unsupported("an array made from items that are not numbers")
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
    """Merge the `arrays` of all kinds, in the dtype that the list's items promote to, and `use` the result.

    That dtype depends on which kinds occur, so this branches on whether each `undecided` dtype is `present`.
    """
    if len(arrays) == 1:
        return use(arrays[0])
    tags = found.rows(TAGS)
    # The list is not empty, so if no other dtype is present, the last one is.
    if len(undecided) > 1 or (undecided and present):
        dtype, *rest = undecided
        occurs = [(tags == tag).any() for tag, array in enumerate(arrays) if array.dtype == dtype]
        if_present = partial(_promoted, found, arrays, rest, (*present, dtype), use)
        if_absent = partial(_promoted, found, arrays, rest, present, use)
        return choose(truth(dispatch(np.any, occurs)), if_present, if_absent, [found, arrays])
    dtype = np.result_type(*present, *undecided)
    result = arrays[0].astype(dtype)
    for tag, array in enumerate(arrays[1:], 1):
        new_axes = [None] * (array.ndim - 1)
        result = dispatch(np.where, (tags == tag)[..., *new_axes], array.astype(dtype), result)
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
    """Give each item at least `ndim` axes."""
    new_axes = [None] * (ndim + 1 - array.ndim)
    padded: Array = array[:, *new_axes]
    return padded


def _vstack(array: Array, **options: Any) -> Any:
    return _concatenate(_at_least(2, array), **options)


def _hstack(array: Array, **options: Any) -> Any:
    return _concatenate(_at_least(1, array), 1 if array.ndim > 2 else 0, **options)


def _column_stack(array: Array, **options: Any) -> Any:
    return _concatenate(array, 1, **options) if array.ndim > 2 else _stack(_at_least(1, array), 1, **options)


# NumPy's joining functions, on one array whose first axis runs over the items.
_JOINS: dict[Any, Callable[..., Any]] = {
    np.stack: _stack,
    np.concatenate: _concatenate,
    np.vstack: _vstack,
    np.hstack: _hstack,
    np.column_stack: _column_stack,
}
