"""Small functions that are a few calls of others."""

from __future__ import annotations

from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.numpy.axes import as_ndarray, line, require
from ixir.frontend.numpy.releases import since
from ixir.frontend.tracing.convert import as_array, as_axes, as_sequence
from ixir.frontend.tracing.extents import static
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.tracer import dispatch


@implements(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Any:
    array, sides = as_array(filt), trim.lower()
    if sides not in ("fb", "bf", "f", "b"):
        raise ValueError(f"unexpected character(s) in `trim`: {trim!r}")
    key = [slice(None)] * array.ndim
    for own in range(array.ndim) if axis is None else as_axes(axis, array.ndim):
        size, places = array.shape[own], line(array.dims[own])
        is_used = (array != 0).any(tuple(other for other in range(array.ndim) if other != own))
        start = np.where(is_used, places, size).min(initial=size) if "f" in sides else None
        key[own] = slice(start, np.where(is_used, places + 1, 0).max(initial=0) if "b" in sides else None)
    if not array.ndim:
        return filt if since(2, 4) else filt[()]
    return filt[key[0]] if array.ndim == 1 else filt[tuple(key)]


@implements(np.sort_complex)
def sort_complex(a: Any) -> Any:
    result = np.sort(as_array(a))
    return result if result.dtype.kind == "c" else result.astype("F" if result.dtype.char in "bhBH" else "D")


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: Any = 0) -> Any:
    first, last = as_ndarray(start), as_ndarray(stop)
    require((first != 0) & (last != 0), ValueError, "Geometric sequence cannot include zero")
    working = np.result_type(first.dtype, last.dtype, 1.0, np.dtype(dtype))
    direction = np.sign(first.astype(working))
    low, high = first.astype(working) / direction, last.astype(working) / direction
    points: Any = np.logspace(np.log10(low), np.log10(high), num, endpoint, dtype=working)
    # The ends are exact, whatever the logarithms have rounded.
    places = line(points.dims[0], 0, points.ndim)
    if endpoint:
        points = np.where(places == points.shape[0] - 1, high, points)
    points = np.where(places == 0, low, points) * direction
    return np.moveaxis(points, 0, axis).astype(dtype or working, copy=False)


@implements(np.apply_over_axes)
def apply_over_axes(func: Any, a: Any, axes: Any) -> Any:
    result: Any = as_array(a)
    for axis in as_sequence(axes):
        axis, ndim = axis + result.ndim if axis < 0 else axis, result.ndim
        result = func(result, axis)
        result = result if result.ndim == ndim else np.expand_dims(result, axis)
        if result.ndim != ndim:
            raise ValueError("function is not returning an array of the correct shape")
    return result


@implements(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> Any:
    first, second = as_array(a1), as_array(a2)
    for a, b in zip(first.dims[::-1], second.dims[::-1]):
        if a != b and 1 not in (a, b) and len({static(a, "a shape"), static(b, "a shape"), 1}) == 3:
            return False
    return (first == second).all().item()


@implements(np.asarray_chkfinite)
def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    array = dispatch(np.asarray, a, dtype, order)
    require(np.isfinite(array), ValueError, "array must not contain infs or NaNs")
    return array


@implements(np.require)
def require_layout(a: Any, dtype: Any = None, requirements: Any = None) -> Any:
    np.require([0], None, requirements)  # only to judge them
    wanted = {name.upper()[0] for name in requirements or ()}
    if "O" in wanted:
        raise refusal("np.require of an array that owns its data", "Use its `copy` method.")
    order = next(iter(wanted & {"C", "F"}), "A")
    array = dispatch(np.asarray, a, dtype, order if wanted else None)
    return array.copy(order) if "W" in wanted and not array.flags.writeable else array
