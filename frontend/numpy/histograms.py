"""Counting into bins."""

from __future__ import annotations

from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import FLOAT64, INT64
from ixir.frontend.ir.graph import Dim, bound
from ixir.frontend.ir.primitives import apply, broadcast, cast, constant, dim_value, reshape
from ixir.frontend.numpy.axes import flattened, neighbours, part, require, require_shape, stretched, total_length
from ixir.frontend.numpy.bin_rules import estimated_bins, extremes, inexact
from ixir.frontend.numpy.grids import linspace
from ixir.frontend.numpy.joining import concatenate
from ixir.frontend.numpy.outputs import require_cast
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.searching import searchsorted
from ixir.frontend.numpy.selection import as_indices
from ixir.frontend.numpy.sorting import argsort
from ixir.frontend.numpy.ufuncs import as_operand, promoted
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.access import Access, Picks
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_dim, as_offset, not_bool
from ixir.frontend.tracing.float_errors import quietly, raising
from ixir.frontend.tracing.numbers import kind_of, length, number
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.specialisation import known

# Values known to stay below this get that many bins as their capacity, which spares a second compilation.
_FEW_BINS = 1 << 16


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Array:
    bins = as_indices(as_array(x) if since(2, 5) and as_array(x).dims != (0,) else x)
    if bins.ndim != 1:
        raise ValueError("bincount needs a 1-D array")
    require(as_array(bins, INT64) >= 0, ValueError, "'list' argument must have no negative elements")
    if weights is not None:
        weights = as_array(weights)
        require_cast(weights.dtype, FLOAT64, "safe")
        require_shape(weights.dims, bins.dims, "The weights and list don't have the same length.")
    # Of no elements, NumPy gives integers even with weights.
    weights = None if weights is None or bins.dims == (0,) else as_array(weights, FLOAT64)
    return _tally(bins, weights, _bin_count(bins, as_dim(not_bool(minlength))))


def _bin_count(bins: Array, least: Dim) -> Dim:
    highest = as_array(bins, INT64).max(initial=-1).value
    if (contents := known(highest)) is not None:
        highest = constant(contents)
    interval = bins.value.interval
    ceiling = interval[1] if interval and interval[1] < max(_FEW_BINS, bound(least)) else 2**62
    needed = apply("add", apply("maximum", apply("minimum", highest, ceiling), -1), 1)
    return total_length((least, extents.reserve(apply("maximum", apply("subtract", needed, dim_value(least)), 0))))


def _tally(bins: Array, weights: Array | None, count: Dim) -> Array:
    """Return the sum of the weights in each bin. The bins are known to be in range."""
    each = constant(1, INT64) if weights is None else weights.value
    sums = Array.of(broadcast(constant(0, each.dtype), (count,)))
    Access(sums.storage, sums.layout, Picks({0: cast(bins.value, INT64)}, bins.dims)).write(each, "add")
    return sums


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    samples = _samples(a)
    if weights is not None:
        require_shape(as_array(weights).dims, as_array(a).dims, "weights should have the same shape as a.")
    if isinstance(bins, str):
        if weights is not None:
            raise TypeError("Automated estimation of the number of bins is not supported for weighted data")
        first, last = _outer_edges(samples, range)
        inside = samples if range is None else samples[_between(samples, first, last)]
        # The samples are finite, so NumPy's first error can only be an overflow.
        with np.errstate(divide="ignore", invalid="ignore"):
            bins = estimated_bins(bins, inside, first, last)
    if as_array(bins).ndim:
        edges = as_array(bins)
        if edges.ndim != 1:
            raise ValueError("`bins` must be 1d, when an array")
        require(~np.greater(*neighbours(edges, 0)), ValueError, "`bins` must increase monotonically, when an array")
        return edges
    count = number(dim_value(as_offset(bins)))
    require(count > 0, ValueError, "`bins` must be positive, when an integer")
    first, last = _outer_edges(samples, range)
    dtype = promoted(*map(as_operand, () if range is None else range), samples)
    edges = linspace(first, last, count + 1, dtype=inexact(dtype))
    require(np.less(*neighbours(edges, 0)), ValueError, "Too many bins for data range")
    return edges


def _samples(a: Any) -> Array:
    samples = flattened(as_array(a))
    return as_array(samples, np.uint8) if samples.dtype.kind == "b" else samples


def _outer_edges(samples: Array, given: Any) -> list[Any]:
    first, last = extremes(samples) if given is None else given
    low, high = as_array(first), as_array(last)
    require(np.isfinite(low) & np.isfinite(high) & (low <= high), ValueError, "the range must be finite, and ascend")
    widened = [np.where(low == high, end + margin, end) for end, margin in ((low, -0.5), (high, 0.5))]
    return [new.item() if kind_of(end) else new for end, new in zip((first, last), widened)]


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> tuple[Any, Any]:
    samples, edges = _samples(a), histogram_bin_edges(a, bins, range, weights)
    count = total_length((edges.dims[0], -1))
    if not isinstance(bins, str) and as_array(bins).ndim:
        places = searchsorted(edges, samples, "right") - 1
        with quietly():
            inside = (places >= 0) & (samples[:, None] <= edges[-1:]).any(1)  # there may be no edge at all
        if weights is not None and raising():
            _signal_running_weights(samples, flattened(as_array(weights)), edges)
    else:
        ends = _outer_edges(samples, range)
        inside = _between(samples, *ends)
        places = _even_bins(as_array(samples, edges.dtype), edges, inside)
    # The last edge belongs to the last bin, and one more bin takes what lies outside.
    places = np.where(inside, places.clip(0, length(count) - 1), length(count))
    dtype = INT64 if weights is None else as_array(weights).native_dtype
    if weights is not None:
        weights = as_array(flattened(as_array(weights)), np.result_type(dtype, FLOAT64))
        weights = stretched(weights, samples.dims)
    counts = part(_tally(places, weights, total_length((count, 1))), 0, 0, count).astype(dtype)
    if density:
        before, after = neighbours(edges, 0)
        return counts / as_array(after - before, FLOAT64) / counts.sum(), edges
    return counts, edges


def _signal_running_weights(samples: Array, weights: Array, edges: Any) -> None:
    """Take NumPy's steps for uneven bins, only for their errors: the differences of a running sum."""
    order = argsort(samples)
    running = concatenate([np.zeros(1, weights.dtype), weights[order].cumsum()])
    reached = [searchsorted(samples[order], edges[:-1]), searchsorted(samples[order], edges[-1:], "right")]
    np.diff(running[concatenate(reached)])


def _between(samples: Any, first: Any, last: Any) -> Any:
    return (samples >= first) & (samples <= last)


@quietly()
def _even_bins(samples: Any, edges: Any, inside: Any) -> Any:
    """Estimate each sample's bin, and correct it by one where rounding put it across an edge."""
    count = edges.size - 1
    guess = ((samples - edges[0]) / (edges[-1] - edges[0]) * count).astype(INT64)
    if samples.dtype.kind == "c":
        # NumPy estimates by the projection on the range, but orders by the real part, so it can miss every bin.
        is_near = (guess >= -count - 1) & (guess <= count)
        require(is_near | ~inside, IndexError, "a complex sample lies too far from the range")
        is_before = (guess < 0) | ((guess == 0) & (samples < edges[0]))
        require(~(is_before & inside), ValueError, "a complex sample lies before the first bin")
    guess = guess.clip(0, count - 1)
    guess = guess - (samples < edges[guess])
    return guess + (samples >= edges[guess + 1])


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    values, edges = as_array(x), as_array(bins)
    if values.dtype.kind == "c":
        raise TypeError("x may not be complex")
    if edges.ndim != 1:
        raise ValueError("bins must be a 1-D array")
    require_cast(edges.dtype, FLOAT64, "safe")
    before, after = neighbours(as_array(edges, FLOAT64), 0)  # NumPy finds the direction in double precision
    falls = (before > after).any()
    require(~(falls & (before < after).any()), ValueError, "bins must be monotonically increasing or decreasing")
    places = searchsorted(np.where(falls, np.flip(edges), edges), values, "left" if right else "right")
    return np.where(falls, edges.size - places, places)[()]


@implements(np.histogramdd)
def histogramdd(sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    is_table = isinstance(sample, Array | np.ndarray) and sample.ndim == 2
    columns = [*(as_array(sample).T if is_table else np.atleast_2d(as_array(sample)))]
    each = [bins] * len(columns) if _is_one_number(bins) else bins
    if len(each) != len(columns):
        raise ValueError("The dimension of bins must be equal to the dimension of the sample x.")
    if range is not None and len(range) != len(columns):
        raise ValueError("range argument must have one entry per dimension")
    edges = [*map(_axis_edges, columns, each, [None] * len(columns) if range is None else range)]
    # Each axis has a bin at either end for what lies outside, and its last edge belongs to the bin before.
    shape = tuple(total_length((x.dims[0], 1)) for x in edges)
    places: Any = 0
    for column, own, dim in zip(columns, edges, shape):
        places = places * length(dim) + searchsorted(own, column, "right") - (column == own[-1])
    if weights is not None:
        require_cast(as_array(weights).dtype, FLOAT64, "safe")
        require_shape(as_array(weights).dims, places.dims, "The weights and list don't have the same length.")
        weights = stretched(as_array(weights, FLOAT64), places.dims)
    table = _tally(places.clip(0, length(extents.size(shape)) - 1), weights, extents.size(shape))
    counts = Array.of(reshape(cast(table.value, FLOAT64), shape))[(slice(1, -1),) * len(shape)]
    if density:
        total = counts.sum()
        for axis, own in enumerate(edges):
            counts = counts / np.diff(own)[(..., *[None] * (len(shape) - axis - 1))]
        counts = counts / total
    return counts, edges


def _is_one_number(bins: Any) -> bool:
    return not isinstance(bins, list | tuple) and not as_array(bins).ndim


def _axis_edges(samples: Array, bins: Any, given: Any) -> Any:
    if _is_one_number(bins):
        require(bins >= 1, ValueError, "`bins` must be positive, when an integer")
        first, last = _outer_edges(samples, given)
        return linspace(first, last, number(dim_value(as_offset(bins))) + 1)
    return histogram_bin_edges(samples, bins)


@implements(np.histogram2d)
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    if not _is_one_number(bins) and len(bins) not in (1, 2):
        bins = [as_array(bins)] * 2
    counts, edges = histogramdd([x, y], bins, range, density, weights)
    return counts, *edges
