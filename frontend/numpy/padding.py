"""`np.pad`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Dim, Value, capacity, is_static
from ixir.frontend.ir.primitives import apply, dim_value
from ixir.frontend.numpy.axes import as_ndarray, blank, gather, line, part, require, total_length
from ixir.frontend.numpy.callbacks import for_each_line
from ixir.frontend.numpy.creation import c_or_f_order
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.shapes import moveaxis
from ixir.frontend.numpy.views import flip
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_axis, as_dim, as_offset
from ixir.frontend.tracing.extents import Offset
from ixir.frontend.tracing.float_errors import (
    quietly,
    raising,
    refuse_if_raising,
)
from ixir.frontend.tracing.numbers import length
from ixir.frontend.tracing.registry import implements

_PAD_OPTIONS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(("empty", "edge", "wrap"), ""),
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(("maximum", "minimum", "mean", "median"), "stat_length"),
}


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Array:
    source = as_ndarray(array)
    widths = _pad_widths(pad_width, source.ndim)
    if callable(mode):
        return _padded_by(mode, source, [(length(before), length(after)) for before, after in widths], options)
    if mode not in _PAD_OPTIONS:
        raise ValueError(f"mode {mode!r} is not supported")
    if unknown := set(options) - {_PAD_OPTIONS[mode]}:
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}: {unknown}")
    border = _odd_border if options.pop("reflect_type", None) == "odd" else _border
    given = options.get(_PAD_OPTIONS[mode], 0 if mode in ("constant", "linear_ramp") else None)
    settings = [(None, None)] * source.ndim if given is None else _pairs(given, source.ndim)
    if _PAD_OPTIONS[mode] == "stat_length" and given is not None:
        least = 1 if mode in ("maximum", "minimum") else 0
        is_possible = (as_array(given).round() >= least) | (source.size == 0)
        require(is_possible, ValueError, f"stat_length must be at least {least} for the mode {mode!r}")

    shape = tuple(total_length((dim, *pair)) for dim, pair in zip(source.dims, widths))
    result = blank(shape, source.dtype, c_or_f_order(source))
    # Each region is one axis wider than the one before, so the corners come from the padding so far.
    regions = [result]
    for axis in reversed(range(source.ndim)):
        regions.insert(0, part(regions[0], axis, _offset(widths[axis][0]), source.dims[axis]))
    regions[0].write(source.value)
    for axis, (inner, outer) in enumerate(pairwise(regions)):
        before, after = widths[axis]
        if mode not in ("constant", "empty"):
            is_possible = (source.shape[axis] > 0) | (length(before) + length(after) == 0)
            require(is_possible, ValueError, f"can't extend empty axis {axis} using the mode {mode!r}")
        for side, (start, width) in enumerate([(0, before), (total_length((before, source.dims[axis])), after)]):
            # NumPy computes a border of no width too, which shows only in its errors.
            may_raise = raising() and mode in ("linear_ramp", "mean", "median") and _has_elements(source)
            if (width != 0 or may_raise) and mode != "empty":
                new = border(mode, inner, axis, side, width, settings[axis][side])
                part(outer, axis, _offset(start), width)[...] = new
    return result


def _has_elements(array: Array) -> bool:
    return is_static(array.dims) and capacity(array.dims) > 0


def _offset(dim: Dim) -> Offset:
    return extents.offset(dim_value(dim))


def _padded_by(function: Callable[..., Any], source: Array, widths: list[tuple[Any, Any]], options: Any) -> Array:
    """Pad with the user's function, which fills the ends of each line of each axis in place."""
    result = pad(source, widths) if widths else source.copy()

    def fill(lines: Array, axis: int, position: tuple[Any, ...]) -> None:
        function(lines[(*position, ...)], widths[axis], axis, options)

    for axis in range(result.ndim):
        lines = moveaxis(result, axis, -1)
        for_each_line(lines, partial(fill, lines, axis), function, options)
    return result


def _pad_widths(pad_width: Any, ndim: int) -> list[tuple[Dim, Dim]]:
    if isinstance(pad_width, dict) and since(2, 4):
        by_axis = {as_axis(axis, ndim): _pad_widths(width, 1)[0] for axis, width in pad_width.items()}
        return [by_axis.get(axis, (0, 0)) for axis in range(ndim)]
    if isinstance(pad_width, dict) or as_array(pad_width).dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    return [(as_dim(before), as_dim(after)) for before, after in _pairs(pad_width, ndim)]


def _pairs(setting: Any, ndim: int) -> list[Any]:
    """Broadcast a setting to both ends of every axis."""
    table = np.broadcast_to(as_array(setting), (max(ndim, 1), 2))
    return [tuple(row) for row in table][:ndim]


def _border(mode: str, inner: Array, axis: int, side: int, width: Dim, setting: Any) -> Any:
    """Return the padding before (side 0) or after (side 1) the inner array on an axis."""
    size = inner.shape[axis]
    if mode == "constant":
        return setting
    if mode in ("wrap", "reflect", "symmetric"):
        positions = line(width) + (size if side else -length(width))
        return Array.of(gather(inner, axis, _source_positions(positions, inner.dims[axis], mode)))
    edge = part(inner, axis, as_offset(size - 1) if side else 0, 1)
    if mode == "edge":
        return edge
    if mode == "linear_ramp":
        ramp = np.linspace(setting, edge.squeeze(axis), length(width), endpoint=False, dtype=inner.dtype, axis=axis)
        return np.flip(ramp, axis) if side else ramp
    if setting is not None:
        count = as_dim(setting.round().astype(INT64))
        count = extents.extent(apply("minimum", dim_value(count), dim_value(inner.dims[axis])))
        inner = part(inner, axis, as_offset(size - length(count)) if side else 0, count)
    statistic = getattr(np, {"maximum": "max", "minimum": "min"}.get(mode, mode))(inner, axis, keepdims=True)
    return statistic.round() if inner.dtype.kind in "iu" else statistic


def _odd_border(mode: str, inner: Array, axis: int, side: int, width: Dim, setting: None) -> Any:
    """Reflect through the edge's value. Every second reflection adds twice the rise along the axis."""
    if not side:
        return np.flip(_odd_border(mode, flip(inner, axis), axis, 1, width, setting), axis)
    size = inner.shape[axis]
    skipped = 1 if mode == "reflect" else 0  # "reflect" does not repeat the edge
    period, positions = 2 * size - 2 * skipped, line(width, axis, inner.ndim) + size
    first, last = (_border("edge", inner, axis, end, 1, None) for end in (0, 1))
    even = _border(mode, inner, axis, 1, width, None)
    if raising() and inner.dtype.kind in "fc":
        if (length(width) + skipped <= size) is not True:
            refuse_if_raising('np.pad with reflect_type="odd" and a border that may be wider than the array')
        np.subtract(2 * last, even, where=size > 1)  # NumPy's one step
    with quietly():
        odd = np.where(positions % period < size, even, 2 * last - even)
        turns = positions // period
        return np.where(turns == 0, odd, odd + turns.astype(inner.dtype) * (2 * last - 2 * first))


@quietly()
def _source_positions(positions: Any, dim: Dim, mode: str) -> Value:
    """Map positions beyond an axis to those inside it that they repeat."""
    size = length(dim)
    period = {"wrap": size, "reflect": 2 * size - 2, "symmetric": 2 * size}[mode]
    phase = positions % period
    return as_array(np.where(phase < size, phase, period - phase - (mode == "symmetric"))).value
