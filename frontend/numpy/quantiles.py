"""Medians and quantiles, read from a sorted copy."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import FLOAT64, INT64, DType
from ixir.frontend.ir.graph import capacity
from ixir.frontend.ir.primitives import reshape
from ixir.frontend.numpy.axes import blank, line, require, stretched
from ixir.frontend.numpy.outputs import as_output, deliver
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.selection import take_along_axis
from ixir.frontend.numpy.shapes import broadcast_view, reshaped
from ixir.frontend.numpy.sorting import argsort, sort
from ixir.frontend.numpy.statistics import spread_weights
from ixir.frontend.numpy.ufuncs import as_operand
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.access import Access, Picks
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_axes
from ixir.frontend.tracing.float_errors import quietly, raising
from ixir.frontend.tracing.numbers import kind_of
from ixir.frontend.tracing.registry import implements

# Hyndman and Fan's alpha and beta, which place the sample's points in its distribution.
_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}


class _Ranking:
    """The elements that each result is taken from, in order."""

    def __init__(self, a: Any, axis: Any, skips_nan: bool) -> None:
        self._array = array = as_array(a)
        self._axes = tuple(range(array.ndim)) if axis is None else as_axes(axis, array.ndim)
        self._kept = [place for place in range(array.ndim) if place not in self._axes]
        self.shape = tuple(array.dims[place] for place in self._kept)
        self._rows = sort(rows := self._as_rows(array))
        self._skips_nan = skips_nan
        self.count: Any = as_array(self._rows.shape[-1])
        if skips_nan:
            self.count = (rows == rows).sum(-1)  # before the sort, which can then be asked for a few ranks

    def _as_rows(self, array: Array) -> Array:
        size = extents.size(array.dims[place] for place in self._axes)
        return reshaped(array.transpose([*self._kept, *self._axes]), (*self.shape, size))

    def weighted_rank(self, fractions: Any, weights: Array) -> Any:
        """Return the rank of the first element at which the weights so far reach each fraction of them all."""
        order = argsort(self._as_rows(self._array))
        rows = take_along_axis(self._as_rows(stretched(weights, self._array.dims)), order, -1)
        running = (np.where(self._rows == self._rows, rows, 0) if self._skips_nan else rows).cumsum(-1, FLOAT64)
        shares = np.divide(running, running[..., -1:], where=(self.count > 0)[..., None] if raising() else True)
        is_sound = (shares[..., -1] == 1) | (self.count == 0)
        require(is_sound | (not since(2, 4)), ValueError, "Weights included NaN, inf or were all zero.")
        shares = shares.astype(fractions.dtype) if fractions.dtype.kind == "f" else shares
        return ((shares < fractions[..., None]) | (shares == 0)).sum(-1)

    def at(self, rank: Any) -> Any:
        """Return the elements of some ranks, which broadcast with the results. An empty row gives any value."""
        shape = extents.broadcast_shapes(rank.dims, self.shape)
        if not capacity(self._rows.dims):
            return blank(shape, self._rows.dtype)
        inside = np.maximum(np.minimum(rank.astype(INT64), self.count - 1), 0)
        lines = (line(dim, axis, len(self.shape)) for axis, dim in enumerate(self.shape))
        points = {axis: index.value for axis, index in enumerate((*lines, inside))}
        return Array.result(Access(self._rows.storage, self._rows.layout, Picks(points, shape)).read())

    def finished(self, result: Any, out: Any, keepdims: bool, *, is_weighted: bool = False) -> Array:
        if self._array.dtype.kind in "fc" and not self._skips_nan:
            last = self.at(self.count - 1)
            result = np.where(last != last, last, result)
        if result.dtype.kind in "fc":
            result = np.where(self.count == 0, np.nan, result)
        shape = result.dims
        if keepdims:
            own = (1 if axis in self._axes else dim for axis, dim in enumerate(self._array.dims))
            shape = (*shape[: len(shape) - len(self.shape)], *own)
        # NumPy's NaN-skipping forms go row by row, so the quantiles of a row lie together.
        lead = result.ndim - len(self.shape) if self._skips_nan and not is_weighted else 0
        order = (*range(lead, len(shape)), *range(lead))
        make = Array.of if is_weighted else Array.result
        return deliver(make(reshape(result.value, shape), order), out, "unsafe")


def _median(
    skips_nan: bool, /, a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    ranking = _Ranking(a, axis, skips_nan)
    low, high = ranking.at((ranking.count - 1) // 2), ranking.at(ranking.count // 2)
    with quietly():
        middle = np.where(ranking.count % 2 == 1, low, np.mean(as_array([low, high]), 0))
    if raising():
        # NumPy takes the mean of one or two elements. Without any, only `nanmedian` lets the division pass.
        count = np.broadcast_to(ranking.count, low.shape)
        used = as_array([(count > 0) | skips_nan, (count > 0) & (count % 2 == 0)])
        np.mean(np.where(count > 0, as_array([low, high]), 0), 0, where=used)
    return ranking.finished(middle, out, keepdims)


def _quantile(
    skips_nan: bool,
    whole: int,
    /,
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Any = None,
) -> Array:
    dtype, weak = as_array(a).dtype, not isinstance(as_operand(q), Array)
    if dtype.kind == "c":
        raise TypeError("a must be an array of real numbers")
    ranking = _Ranking(a, axis, skips_nan)
    fractions = _fractions(q, whole, dtype)
    require((fractions >= 0) & (fractions <= 1), ValueError, f"q must be in the range [0, {whole}]")
    require(skips_nan or ranking.count > 0, IndexError, "cannot take a quantile of no elements")
    fractions = fractions[(..., *[None] * len(ranking.shape))]
    if weights is not None:
        if method != "inverted_cdf":
            raise ValueError(f"Only method 'inverted_cdf' supports weights. Got: {method}.")
        weights = spread_weights(as_array(weights), as_array(a), axis)
        require(~(weights < 0), ValueError, "Weights must be non-negative.")
        return ranking.finished(ranking.at(ranking.weighted_rank(fractions, weights)), out, keepdims, is_weighted=True)
    count = ranking.count.astype(fractions.dtype if fractions.dtype.kind == "f" else INT64)
    rank, share = _place(method, count, fractions)
    if share is None:
        return ranking.finished(ranking.at(rank), out, keepdims)
    low, high = ranking.at(rank), ranking.at(rank + 1)
    if raising():
        low, high = (np.where(ranking.count > 0, end, dtype.type(0))[()] for end in (low, high))
    rest, gap = 1 - share, high - low
    if weak:
        share, rest = (x.astype(np.result_type(dtype, 1.0)) for x in (share, rest))
    is_low, from_low, back = share < 0.5, low + gap * share, gap * rest
    from_high = np.subtract(high, back, where=~is_low if raising() else True)
    result = ranking.finished(np.where(is_low, from_low, from_high), None, keepdims)
    if out is not None and not (skips_nan or keepdims):  # a ufunc writes it, and so broadcasts
        result = broadcast_view(result, as_output(out).dims)
    return deliver(result, out, "unsafe")


def _fractions(q: Any, whole: int, dtype: DType) -> Any:
    if since(2, 4) or dtype.kind != "f":
        return as_array(q) / whole if whole != 1 else as_array(q)
    # Earlier releases work in the precision of the data.
    return as_array(np.divide(q, dtype.type(whole))) if whole != 1 else as_array(q, dtype if kind_of(q) else None)


def _place(method: str, count: Any, q: Any) -> tuple[Any, Any]:
    """Return the rank of a quantile, and how far it lies toward the next, or None where the method takes an element."""
    match method:
        case "lower" | "higher" | "nearest":
            return {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}[method]((count - 1) * q), None
        case "inverted_cdf":
            return np.ceil(count * q - 1), None
        case "closest_observation":
            rank = count * q - 1 - 0.5
            return np.floor(rank) + (rank % 2 != 1), None
        case "linear" if q.dtype.kind != "f":
            return (count - 1) * q, None
        case "linear" | "midpoint":
            rank = (count - 1) * q
        case "averaged_inverted_cdf":
            rank = count * q - 1
        case _ if method in _POSITIONS:
            alpha, beta = _POSITIONS[method]
            rank = count * q + (alpha + q * (1 - alpha - beta)) - 1
        case _:
            raise ValueError(f"{method!r} is not a valid method")
    share = rank - np.floor(rank)
    if method in ("midpoint", "averaged_inverted_cdf"):
        share = ((share != 0).astype(share.dtype) + (method != "midpoint")) / 2
    if method == "averaged_inverted_cdf":
        share = share.astype(rank.dtype)
    return np.floor(rank), share


for _prefix in ("", "nan"):
    implements(getattr(np, f"{_prefix}median"))(partial(_median, bool(_prefix)))
    implements(getattr(np, f"{_prefix}quantile"))(partial(_quantile, bool(_prefix), 1))
    implements(getattr(np, f"{_prefix}percentile"))(partial(_quantile, bool(_prefix), 100))
