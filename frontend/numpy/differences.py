"""Sums and differences of neighbouring elements."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, native
from ixir.frontend.ir.graph import Dim, bound, capacity, is_static
from ixir.frontend.ir.primitives import apply, dim_value
from ixir.frontend.numpy.axes import (
    blank,
    flattened,
    line,
    neighbours,
    part,
    replaced,
    require,
    require_elements,
    require_shape,
    stretched,
    total_length,
)
from ixir.frontend.numpy.dispatch import UNSET
from ixir.frontend.numpy.joining import at_least, concatenate
from ixir.frontend.numpy.outputs import deliver
from ixir.frontend.numpy.reductions import accumulate, total
from ixir.frontend.numpy.ufuncs import as_operand, promoted
from ixir.frontend.numpy.views import flip, windows
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import as_array, as_axes, as_axis
from ixir.frontend.tracing.float_errors import (
    quietly,
    refuse_if_raising,
)
from ixir.frontend.tracing.numbers import length, number
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.tracer import Tracer

_MANY_PRODUCTS = 1 << 20  # from which a second kernel for finite taps is worth compiling
_LONG_SIGNAL = 1 << 14  # whole windows, from which the ends are worth kernels of their own


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = UNSET, append: Any = UNSET) -> Any:
    times = operator.index(n)
    if times == 0:
        return a
    array = as_array(a)
    if times < 0 or not array.ndim:
        raise ValueError("diff requires an order that is not negative, and input that is at least one dimensional")
    axis = as_axis(axis, array.ndim)
    pieces = [as_array(piece) for piece in (prepend, array, append) if piece is not UNSET]
    if len(pieces) > 1:
        edge = replaced(array.dims, axis, 1)
        array = concatenate([piece if piece.ndim else stretched(piece, edge) for piece in pieces], axis)
    for _ in range(times):
        before, after = neighbours(array, axis)
        array = after != before if array.dtype == BOOL else after - before
    return array


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Array:
    before, after = neighbours(flattened(as_array(ary)), 0)
    pieces = [as_array(piece) for piece in (to_begin, after - before, to_end) if piece is not None]
    return concatenate(pieces, None, dtype=after.native_dtype) if len(pieces) > 1 else pieces[0]


def _cumulative(
    ufunc: np.ufunc, x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> Array:
    array = at_least(1, x)
    if axis is None and array.ndim > 1:
        raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
    if not include_initial:
        return accumulate(ufunc, array, axis or 0, dtype, out)
    running, axis = accumulate(ufunc, array, axis or 0, dtype), as_axis(axis or 0, array.ndim)
    first = stretched(as_array(ufunc.identity, running.dtype), replaced(array.dims, axis, 1))
    return deliver(concatenate([first, running], axis), out, "unsafe")


implements(np.cumulative_sum)(partial(_cumulative, np.add))
implements(np.cumulative_prod)(partial(_cumulative, np.multiply))


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    phases = as_array(p)
    axis, steps = as_axis(axis, phases.ndim), diff(phases, axis=axis)
    dtype = promoted(steps, as_operand(period))
    half = period // 2 if dtype.kind in "iu" else period / 2
    wrapped = (steps + half) % period - half
    # A step of exactly half a period keeps its direction.
    is_tie = (wrapped == -half) & (steps > 0) & (dtype.kind not in "iu" or period % 2 == 0)
    jumps = np.where(is_tie, half, wrapped) - steps
    jumps = np.where(abs(steps) < (period / 2 if discont is None else discont), 0, jumps)
    result = phases.astype(dtype)
    neighbours(result, axis)[1][...] = neighbours(phases, axis)[1] + jumps.cumsum(axis)
    return result


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Array:
    heights = as_array(y)
    axis = as_axis(axis, heights.ndim)
    if x is not None:
        points = as_array(x)
        dx = diff(points, axis=axis) if points.ndim > 1 else diff(points)[(..., *[None] * (heights.ndim - axis - 1))]
    before, after = neighbours(heights, axis)
    return total(dx * (after + before) / 2.0, axis)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    array = as_array(f)
    array = as_array(array, FLOAT64) if array.dtype.kind in "iu" else array
    axes = range(array.ndim) if axis is None else as_axes(axis, array.ndim)
    if len(varargs) not in (0, len(axes)) and (len(varargs) > 1 or as_array(varargs[0]).ndim):
        raise TypeError("invalid number of arguments")
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    slopes = [_slope(array, *pair, edge_order) for pair in zip(axes, (varargs or (1.0,)) * len(axes))]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(array: Array, axis: int, dx: Any, edge_order: int) -> Array:
    require(array.shape[axis] > edge_order, ValueError, "Shape of array too small to calculate a numerical gradient")
    result = blank(array.dims, array.dtype, array.order)
    f, slope = array.swapaxes(0, axis), result.swapaxes(0, axis)
    if as_array(dx).ndim:
        refuse_if_raising("np.gradient over an array of coordinates")
        _write_uneven_slope(slope, f, as_array(dx), edge_order)
        return result
    inner = total_length((f.dims[0], -2))
    part(slope, 0, 1, inner)[...] = (part(f, 0, 2, inner) - part(f, 0, 0, inner)) / (2.0 * dx)
    if edge_order == 1:
        slope[0], slope[-1] = (f[1] - f[0]) / dx, (f[-1] - f[-2]) / dx
    else:
        slope[0] = -1.5 / dx * f[0] + 2.0 / dx * f[1] + -0.5 / dx * f[2]
        slope[-1] = 0.5 / dx * f[-3] + -2.0 / dx * f[-2] + 1.5 / dx * f[-1]
    return result


def _write_uneven_slope(slope: Array, f: Array, coordinates: Array, edge_order: int) -> None:
    """Write the slope of the parabola through each point and its two neighbours, along the first axis."""
    require_shape(coordinates.dims, f.dims[:1], "distances must be scalars, or match the length of their dimension")
    coordinates = as_array(coordinates, FLOAT64) if coordinates.dtype.kind in "iu" else coordinates
    gaps = diff(coordinates)[(..., *[None] * (f.ndim - 1))]
    chords = diff(f, axis=0) / gaps
    (left, right), (rise, next_rise) = neighbours(gaps, 0), neighbours(chords, 0)
    bends = (next_rise - rise) / (left + right)
    part(slope, 0, 1, bends.dims[0])[...] = rise + bends * left
    slope[0] = chords[0] - bends[0] * gaps[0] if edge_order == 2 else chords[0]
    slope[-1] = chords[-1] + bends[-1] * gaps[-1] if edge_order == 2 else chords[-1]


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Array:
    with quietly():
        return _convolved(at_least(1, a), at_least(1, v), mode, mirrored=False)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Array:
    first, second = as_array(a), as_array(v)
    with quietly():
        return _convolved(first, flip(second).conj(), mode, mirrored=first.size < second.size)


def _convolved(a: Array, v: Array, mode: Any, mirrored: Any) -> Array:
    """Return a part of the full convolution. Where it cannot be centred, it lies to the left unless `mirrored`."""
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError("the arguments must be 1-D arrays")
    mode = mode.concrete("a mode") if isinstance(mode, Tracer) else mode
    # NumPy judges the mode, which has several spellings, and the length of its result tells which it is.
    mode = {2: "valid", 3: "same", 4: "full"}[np.correlate(np.ones(3), np.ones(2), mode).size]
    require_elements((*a.dims, *v.dims), "the arguments cannot be empty")
    dtype = native(np.result_type(a.dtype, v.dtype))
    wide = FLOAT32 if dtype == FLOAT16 else dtype
    taps, signal = sorted((as_array(as_array(x, dtype), wide) for x in (v, a)), key=lambda x: bound(x.dims[0]))
    shorter = number(apply("minimum", dim_value(a.dims[0]), dim_value(v.dims[0])))
    dropped = {"full": 0, "same": shorter - 1, "valid": 2 * shorter - 2}[mode]
    # With zeros at both ends of the signal, every result is a whole window of it times the taps.
    before = taps.size - 1 - (dropped + mirrored) // 2
    after = 2 * taps.size - 2 - dropped - before
    ahead, behind = (extents.extent(as_array(margin).value) for margin in (before, after))
    (size,), (width,) = signal.dims, taps.dims
    if not (isinstance(size, int) and isinstance(width, int) and size >= _LONG_SIGNAL + width):
        return as_array(_window_sums(signal, taps, ahead, behind), dtype)
    # Only the ends of a long signal need a padded copy.
    head, tail = (part(signal, 0, start, width - 1) for start in (0, size - width + 1))
    pieces = [(head, ahead, 0), (signal, 0, 0), (tail, 0, behind)]
    sums = [_window_sums(piece, taps, *margins) for piece, *margins in pieces if piece is signal or any(margins)]
    return as_array(concatenate(sums) if sums[1:] else sums[0], dtype)


def _window_sums(signal: Array, taps: Array, before: Dim, after: Dim) -> Array:
    """Convolve with every whole window of a signal that has so many zeros before and after it."""
    wide, margins = signal.native_dtype, [before, after]
    zeros = [stretched(as_array(0, wide), (margin,)) for margin in margins]
    runs = windows(signal if margins == [0, 0] else concatenate([zeros[0], signal, zeros[1]]), 0, taps.dims[0])
    if margins == [0, 0] or wide.kind not in "fc":
        return total(runs * flip(taps), 1, wide)

    def without_margins() -> Array:
        """An infinite tap must not meet the zeros."""
        source = line(runs.dims[0], 0, 2) + line(taps.dims[0]) - length(before)
        return total(np.where((source >= 0) & (source < signal.size), runs * flip(taps), 0), 1, wide)

    if not is_static(runs.dims) or capacity(runs.dims) < _MANY_PRODUCTS:
        return without_margins()
    is_finite = np.isfinite(taps).all()
    return as_array(current().hooks.choose(is_finite, lambda: total(runs * flip(taps), 1, wide), without_margins))
