"""Queries about types and memory, which need no element."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.graph import bounds, is_static
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.numbers import Number
from ixir.frontend.tracing.real_objects import original
from ixir.frontend.tracing.registry import implements


def _dummy(item: Any) -> Any:
    """Return a plain object of the same type and dtype."""
    if isinstance(item, Array):
        return item.dtype.type(0) if item.is_scalar else np.zeros((1,) * item.ndim, item.dtype)
    if isinstance(item, Number):
        return item.kind()
    return [*map(_dummy, item)] if isinstance(item, list) else original(item)


def _register(function: Any) -> None:
    @implements(function)
    def asked(*args: Any, **kwargs: Any) -> Any:
        return function(*map(_dummy, args), **{name: _dummy(item) for name, item in kwargs.items()})


for _function in (np.result_type, np.can_cast, np.isscalar, np.iterable, np.iscomplexobj, np.isrealobj, np.common_type):
    _register(_function)
implements(np.isfortran)(lambda a: as_array(a).flags.fnc)


@implements(np.shares_memory)
def shares_memory(a: Any, b: Any, /, max_work: Any = None) -> Any:
    if current().memory.is_on_trial:  # lists then hold copies
        raise refusal("np.shares_memory beside a list that is walked at run time", "Ask outside the jitted function.")
    x, y = as_array(a), as_array(b)
    first, second = x.storage.root, y.storage.root
    if x.is_scalar or y.is_scalar or (first is not second and not (first.external and second.external)):
        return False
    if x.storage is y.storage and {*x.layout.axes} == {*y.layout.axes} and x.layout.starts == y.layout.starts:
        return x.size > 0
    p, q = x.layout.first(), y.layout.first()
    is_fixed = is_static(x.dims + y.dims) and x.storage.has_true_strides
    if not (x.storage is y.storage and is_fixed and isinstance(p, int) and isinstance(q, int)):
        raise refusal("np.shares_memory of these arrays", "Ask outside the jitted function.")
    return np.shares_memory(_addresses(x, p - min(p, q)), _addresses(y, q - min(p, q)))


_ORIGIN = np.empty(1, np.uint8)


def _addresses(array: Array, first: int) -> NDArray:
    """Return an array of bytes with the same layout, which must never be read."""
    return as_strided(as_strided(_ORIGIN, (first + 1,), (1,))[first:], bounds(array.dims), array.steps)
