"""The reductions that skip NaN."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.numpy.axes import require
from ixir.frontend.numpy.outputs import deliver
from ixir.frontend.numpy.reductions import extreme
from ixir.frontend.numpy.statistics import mean, root, var
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.float_errors import quietly, raising
from ixir.frontend.tracing.registry import implements


def _without_nan(a: Any, replacement: float) -> Any:
    array = as_array(a)
    return np.where(array != array, replacement, array) if array.dtype.kind in "fc" else array


def _replacing(function: Callable[..., Any], neutral: float, /, a: Any, *args: Any, **kwargs: Any) -> Any:
    return function(_without_nan(a, neutral), *args, **kwargs)


implements(np.nansum)(partial(_replacing, np.sum, 0))
implements(np.nanprod)(partial(_replacing, np.prod, 1))
implements(np.nancumsum)(partial(_replacing, np.cumsum, 0))
implements(np.nancumprod)(partial(_replacing, np.cumprod, 1))


implements(np.nanmax)(partial(extreme, np.fmax))
implements(np.nanmin)(partial(extreme, np.fmin))


def _position_of(
    function: Callable[..., Any], worst: float, /, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
) -> Any:
    array = as_array(a)
    if array.dtype.kind in "fc":
        require(np.any(array == array, axis) | (array.size == 0), ValueError, "All-NaN slice encountered")
    return function(_without_nan(array, worst), axis, out, keepdims=keepdims)


implements(np.nanargmax)(partial(_position_of, np.argmax, -np.inf))
implements(np.nanargmin)(partial(_position_of, np.argmin, np.inf))


def _on_numbers(
    function: Callable[..., Any],
    /,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    *args: Any,
    where: Any = True,
    **kwargs: Any,
) -> Any:
    array = as_array(a)
    if array.dtype.kind not in "fc":
        return function(array, axis, dtype, out, *args, where=where, **kwargs)
    if any(np.dtype(kind).kind not in "fc" for kind in (dtype, None if out is None else out.dtype)):
        raise TypeError("If a is inexact, then dtype and out must be inexact")
    if raising():
        _signal_moments(array, axis, dtype, where, kwargs.get("mean"), is_spread=function is var)
    with quietly():
        return function(array, axis, dtype, out, *args, where=(array == array) & where, **kwargs)


def _signal_moments(array: Any, axis: Any, dtype: Any, where: Any, centre: Any, *, is_spread: bool) -> None:
    """Take NumPy's steps, only for their errors. It lets a division by a count of zero pass."""
    is_number = array == array
    if centre is None:
        summed = np.sum(np.where(is_number, array, 0), axis, dtype, keepdims=True, where=where)
        with quietly():
            centre = (summed / np.sum(is_number, axis, keepdims=True, where=where)).astype(summed.dtype)
    if is_spread:
        gaps = np.subtract(array, centre, out=np.zeros_like(array), where=is_number & where, casting="unsafe")
        np.sum((gaps * gaps.conj()).real, axis, dtype)


implements(np.nanmean)(partial(_on_numbers, mean))


@implements(np.nanvar)
def nanvar(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: Any = 0, keepdims: Any = False, **options: Any
) -> Any:
    array = as_array(a)
    result = _on_numbers(var, array, axis, dtype, out, ddof, keepdims, **options)
    if array.dtype.kind not in "fc":
        return result
    count = np.sum(array == array, axis, keepdims=keepdims, where=options.get("where", True))
    return deliver(as_array(np.where(count > options.get("correction", ddof), result, np.nan))[()], out)


implements(np.nanstd)(lambda *args, **kwargs: root(nanvar(*args, **kwargs)))
