"""Avoiding union splitting, for calls that give the same on one merged value as on each alternative."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from functools import partial, reduce
from typing import Any

import numpy as np

from ixir.frontend.control.state_variants import alternatives
from ixir.frontend.ir.dtypes import INT64, DType
from ixir.frontend.ir.primitives import cast
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.numbers import number
from ixir.frontend.tracing.tracer import BINARY_OPERATORS, COMPARISONS, UNARY_OPERATORS, dispatch
from ixir.frontend.tracing.union import Method, TaggedUnion, per_alternative, scalar_type


def _operators(*names: str) -> set[Any]:
    return {getattr(operator, f"__{name}__") for name in names}


_IN_PLACE = _operators(*(f"i{name}" for name in BINARY_OPERATORS))
# These convert both operands to their common dtype.
_PROMOTING = {
    *BINARY_OPERATORS.values(), *COMPARISONS.values(), np.minimum, np.maximum,
    *_operators(*BINARY_OPERATORS, *COMPARISONS), *_IN_PLACE,
} - {operator.pow, operator.ipow}  # fmt: skip
# These only read their arguments, and give no view of them.
_REDUCTIONS = ("sum", "prod", "mean", "min", "max", "any", "all", "argmin", "argmax", "dot", "copy")
_READING = {
    *_operators(*BINARY_OPERATORS, *COMPARISONS, *UNARY_OPERATORS, "matmul"),
    *map(Method, _REDUCTIONS), *(getattr(np, name) for name in _REDUCTIONS), np.where, np.linalg.norm,
}  # fmt: skip
# These begin by making an array of their first argument.
_CONVERTING = {
    *(getattr(np, name) for name in _REDUCTIONS), np.var, np.std, np.median, np.cumsum, np.cumprod, np.diff, np.sort,
    np.argsort, np.unique, np.count_nonzero, np.linalg.norm,
}  # fmt: skip


def simplified(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Return the arguments with as few tagged unions as the function allows."""
    if isinstance(function, partial) and function.args:
        function = function.args[0]
    if function in (np.array, np.asarray) and args and type(args[0]) in (list, tuple):
        dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
        return (_of_one_dtype(args[0], dtype), *args[1:])
    if not isinstance(function, Hashable) or "out" in kwargs:
        return args
    args = _with_lists_converted(function, args)
    if function in (operator.getitem, operator.setitem):
        return _for_subscript(*args)
    if _only_reads(function, len(args)):
        args = tuple(_merged_arrays(item) if isinstance(item, TaggedUnion) else item for item in args)
    if len(args) == 2 and not kwargs and function in _PROMOTING:
        a, b = args
        if isinstance(a, TaggedUnion) and isinstance(b, Array | np.generic):
            return _promoted(a, b.dtype), b
        if isinstance(b, TaggedUnion) and isinstance(a, Array | np.generic):
            return a, _promoted(b, a.dtype)
    return args


def _for_subscript(array: Any, key: Any, *new: Any) -> tuple[Any, ...]:
    """Simplify `array[key]`, or `array[key] = new[0]`."""
    if new and isinstance(new[0], TaggedUnion):
        value = _merged_arrays(new[0])
        if isinstance(value, TaggedUnion) and isinstance(array, Array) and array.dtype.kind in "fc":
            value = _promoted(value, array.native_dtype)
        new = (value,)
    return (array, tree.replaced(key, TaggedUnion, as_index), *new)


def _only_reads(function: Any, count: int) -> bool:
    """Say whether a call with so many arguments neither writes one nor gives a view of one."""
    if isinstance(function, np.ufunc):
        return count <= function.nin
    return function in _READING and count <= 2


def _with_lists_converted(function: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return the arguments with an array for each list of mixed scalars that NumPy would turn into one."""
    if function in (operator.getitem, operator.setitem) and _has_axes(array := args[0]):
        key = tuple(map(_converted, args[1])) if type(args[1]) is tuple else _converted(args[1])
        return (array, key, *(_converted(new, array.dtype) for new in args[2:]))
    if isinstance(function, np.ufunc):
        stop = function.nin
    elif function in _PROMOTING and any(map(_has_axes, args)):
        stop = 2
    elif function in _CONVERTING:
        stop = 1
    else:
        return args
    start = 1 if function in _IN_PLACE else 0  # `items += x` extends the list
    return (*args[:start], *map(_converted, args[start:stop]), *args[stop:])


def _has_axes(item: Any) -> bool:
    return isinstance(item, Array) and item.ndim > 0


def _converted(item: Any, dtype: Any = None) -> Any:
    scalars = _of_one_dtype(item, dtype) if type(item) is list else item
    return item if scalars is item else per_alternative(partial(dispatch, np.asarray), scalars)


def _merged_arrays(union: TaggedUnion) -> Any:
    """Return a copy of the selected array if the alternatives differ only in their memory, and otherwise the union."""
    if not all(isinstance(item, Array) and item.ndim for item in union.alternatives):
        return union
    return union.merged() if len({(x.dims, x.dtype, x.order) for x in union.alternatives}) == 1 else union


def _of_one_dtype(items: Any, dtype: Any) -> Any:
    """Convert a list's scalars to the dtype of their array. That splits once on the dtype, and not on each scalar."""
    if sum(isinstance(item, TaggedUnion) for item in items) < 2:
        return items
    if not all(scalar_type(one) for item in items for one in alternatives(item)):
        return items
    if dtype is None:
        dtypes = (per_alternative(lambda one: dispatch(np.asarray, one).dtype, item) for item in items)
        dtype = reduce(partial(per_alternative, np.promote_types), dtypes)

    def converted(dtype: Any) -> Any:
        return tuple(per_alternative(lambda one: dispatch(np.asarray, one, dtype)[()], item) for item in items)

    return per_alternative(converted, dtype)


def _promoted(union: TaggedUnion, other: DType) -> Any:
    """Return one scalar if every alternative promotes with `other` to the same dtype, and otherwise the union."""
    results = set()
    for dtype, is_python in filter(None, map(scalar_type, union.alternatives)):
        # A Python number promotes weakly, which NumPy sees only from a value.
        results.add(np.result_type(dtype.type(0).item() if is_python else dtype, other))
    widened = union.widened(results.pop()) if len(results) == 1 else None
    return union if widened is None else widened


def as_index(union: TaggedUnion) -> Any:
    """Return a union of integers as one Python int, and any other union as it is."""
    kinds = [scalar_type(item) for item in union.alternatives]
    if not all(kind and kind[0].kind in "iu" and kind[0] != np.uint64 for kind in kinds):
        return union
    widened = union.widened(INT64)
    return number(cast((union if widened is None else widened).value, INT64))
