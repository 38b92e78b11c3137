"""The rules by which a histogram picks its number of bins."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ixir.frontend.ir.dtypes import FLOAT64, INT64, DType, native
from ixir.frontend.ir.graph import bound
from ixir.frontend.ir.primitives.reduction import identity
from ixir.frontend.numpy.axes import line, require
from ixir.frontend.numpy.differences import diff
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.searching import searchsorted
from ixir.frontend.numpy.sorting import sort
from ixir.frontend.numpy.ufuncs import as_operand, promoted
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.float_errors import quietly

_LEAST_CANDIDATES = 100


def estimated_bins(rule: str, x: Any, first: Any, last: Any) -> Any:
    """Return the number of bins that a rule gives for the samples `x`, which lie between `first` and `last`."""
    if rule not in _RULES:
        raise ValueError(f"{rule!r} is not a valid estimator for `bins`")
    if x.dims == (0,):
        return 1
    size, (least, most) = as_array(x.size), extremes(x)
    span = np.subtract(most, least, dtype=inexact(x.dtype))
    width = _RULES[rule](_Sample(x, size, span, first, last))
    has_width = (size > 0) & (width != 0)
    width = np.maximum(width, 1) if x.dtype.kind in "iu" else width
    count = np.subtract(last, first, dtype=inexact(promoted(*map(as_operand, (first, last))))) / width
    if count.dtype.kind == "c":
        require(~has_width, TypeError, "a complex number of bins cannot be rounded")
        return 1
    return np.where(has_width, np.ceil(count), 1).astype(INT64)


def inexact(dtype: DType) -> DType:
    return native(dtype) if dtype.kind in "fc" else FLOAT64


def extremes(samples: Array) -> tuple[Any, Any]:
    """Return the least and the greatest sample, or 0 and 1 where there is none."""
    if samples.dims == (0,):
        return 0, 1
    lowest, highest = (identity(name, samples.native_dtype) for name in ("maximum", "minimum"))
    empty = as_array(samples.size == 0)
    return np.where(empty, 0, samples.min(initial=highest)), np.where(empty, 1, samples.max(initial=lowest))


class _Sample(NamedTuple):
    x: Any
    size: Any
    span: Any  # from the least sample to the greatest
    first: Any
    last: Any


def _sqrt(sample: _Sample) -> Any:
    return sample.span / np.sqrt(sample.size)


def _sturges(sample: _Sample) -> Any:
    return sample.span / (np.log2(sample.size) + 1.0)


def _rice(sample: _Sample) -> Any:
    return sample.span / (2.0 * sample.size ** (1 / 3)).item()


def _scott(sample: _Sample) -> Any:
    return ((24.0 * np.pi**0.5 / sample.size) ** (1 / 3)).item() * sample.x.std()


def _fd(sample: _Sample) -> Any:
    # Unlike percentile, this takes a sample that turns out empty.
    return 2.0 * np.subtract(*np.nanpercentile(sample.x, [75, 25])) * sample.size ** (-1 / 3)


def _auto(sample: _Sample) -> Any:
    fd, sturges = _fd(sample), _sturges(sample)
    if not since(2, 3):
        return np.where(fd > 0, np.minimum(fd, sturges), sturges)
    return np.minimum(np.maximum(fd, _sqrt(sample) / 2), sturges)


def _doane(sample: _Sample) -> Any:
    x, n = sample.x, sample.size
    skew, by_chance = (((x - x.mean()) / x.std()) ** 3).mean(), np.sqrt(6.0 * (n - 2) / ((n + 1.0) * (n + 3)))
    return np.where((n > 2) & (x.std() > 0), sample.span / (1.0 + np.log2(n) + np.log2(1.0 + abs(skew) / by_chance)), 0)


@quietly()
def _stone(sample: _Sample) -> Any:
    """Return the width of least risk. Each row of a table holds the edges of one candidate, and then padding."""
    x, n, span, first, last = sample
    if x.dtype.kind == "c":
        return span
    most = max(_LEAST_CANDIDATES, math.isqrt(bound(x.dims[0])))
    bins, places = line(most, 0, 2) + 1, line(most + 1)
    ends = [*map(as_operand, (first, last))]
    low, high = (as_array(end, promoted(*ends, 1.0)) for end in ends)
    edges = places.astype(low.dtype) * ((high - low) / bins.astype(low.dtype)) + low
    below = searchsorted(sort(x), edges.astype(inexact(promoted(*ends, x))))
    shares = diff(np.where(places < bins, below, n)) / n
    widths = span / bins[:, 0].astype(span.dtype)
    risks = (2 - (n + 1) * (shares * shares).sum(1)) / widths
    is_tried = bins[:, 0] <= np.maximum(np.sqrt(n), _LEAST_CANDIDATES)
    return widths[np.where(is_tried, risks, np.inf).argmin()]


_RULES = {rule.__name__[1:]: rule for rule in (_sqrt, _sturges, _rice, _scott, _fd, _auto, _doane, _stone)}
