"""Calls that give the same on each alternative of an `TaggedUnion` as on one merged value, and so need no branch."""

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
    """The arguments, with as few `TaggedUnion`s as the function allows."""
    function = function.args[0] if isinstance(function, partial) and function.args else function
    if function in (np.array, np.asarray) and args and type(args[0]) in (list, tuple):
        return (_of_one_dtype(args[0], args[1] if len(args) > 1 else kwargs.get("dtype")), *args[1:])
    if not isinstance(function, Hashable) or "out" in kwargs:
        return args
    args = _with_lists_converted(function, args)
    if function in (operator.getitem, operator.setitem):
        array, key, *new = args
        if new and isinstance(new[0], TaggedUnion):
            new = [_read(new[0])]
        if new and isinstance(new[0], TaggedUnion) and isinstance(array, Array) and array.dtype.kind in "fc":
            new = [_promoted(new[0], array.native_dtype)]
        return (array, tree.replaced(key, TaggedUnion, as_index), *new)
    if len(args) <= function.nin if isinstance(function, np.ufunc) else function in _READING and len(args) <= 2:
        args = tuple(_read(item) if isinstance(item, TaggedUnion) else item for item in args)
    if len(args) == 2 and not kwargs and function in _PROMOTING:
        a, b = args
        if isinstance(a, TaggedUnion) and isinstance(b, Array | np.generic):
            return _promoted(a, b.dtype), b
        if isinstance(b, TaggedUnion) and isinstance(a, Array | np.generic):
            return a, _promoted(b, a.dtype)
    return args


def _with_lists_converted(function: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The arguments, with an array for each list of mixed scalars that NumPy would turn into one."""
    if function in (operator.getitem, operator.setitem) and _has_axes(array := args[0]):
        key = tuple(map(_converted, args[1])) if type(args[1]) is tuple else _converted(args[1])
        return (array, key, *(_converted(new, array.dtype) for new in args[2:]))
    is_arithmetic = function in _PROMOTING and any(map(_has_axes, args))
    count = function.nin if isinstance(function, np.ufunc) else 2 if is_arithmetic else int(function in _CONVERTING)
    # `items += x` extends the list.
    kept = int(function in _IN_PLACE)
    return (*args[:kept], *map(_converted, args[kept:count]), *args[max(kept, count) :])


def _has_axes(item: Any) -> bool:
    return isinstance(item, Array) and item.ndim > 0


def _converted(item: Any, dtype: Any = None) -> Any:
    scalars = _of_one_dtype(item, dtype) if type(item) is list else item
    return item if scalars is item else per_alternative(partial(dispatch, np.asarray), scalars)


def _read(union: TaggedUnion) -> Any:
    """Arrays that differ only in their memory, as a copy of the selected one."""
    if not all(isinstance(item, Array) and item.ndim for item in union.alternatives):
        return union
    return union.merged() if len({(x.dims, x.dtype, x.order) for x in union.alternatives}) == 1 else union


def _of_one_dtype(items: Any, dtype: Any) -> Any:
    """Scalars, all converted to the dtype of their array: one choice of it, and not one for each scalar."""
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
    kinds = [scalar_type(item) for item in union.alternatives]
    results = {np.result_type(kind[0].type(0).item() if kind[1] else kind[0], other) for kind in kinds if kind}
    widened = union.widened(results.pop()) if len(results) == 1 else None
    return union if widened is None else widened


def as_index(union: TaggedUnion) -> Any:
    """An integer of several types as a Python int."""
    kinds = [scalar_type(item) for item in union.alternatives]
    if not all(kind and kind[0].kind in "iu" and kind[0] != np.uint64 for kind in kinds):
        return union
    widened = union.widened(INT64)
    return number(cast((union if widened is None else widened).value, INT64))
