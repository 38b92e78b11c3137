"""`np.interp`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import FLOAT64
from ixir.frontend.ir.primitives import apply
from ixir.frontend.numpy.axes import gather, require, require_elements, require_shape
from ixir.frontend.numpy.joining import concatenate
from ixir.frontend.numpy.outputs import require_cast
from ixir.frontend.numpy.searching import searchsorted
from ixir.frontend.numpy.sorting import argsort
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.derivatives import differentiated_as
from ixir.frontend.tracing.float_errors import quietly
from ixir.frontend.tracing.registry import implements


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    points, knots, heights = as_array(x), as_array(xp), as_array(fp)
    if heights.dtype.kind == "c":
        sides = [
            [None if item is None else side(item) for item in (heights, left, right)] for side in (np.real, np.imag)
        ]
        return Array.result(apply("complex", *(interp(x, xp, f, low, high, period).value for f, low, high in sides)))
    if period is None:
        for item in (points, knots):
            require_cast(item.dtype, FLOAT64, "safe")
        if any(end.ndim or end.dtype.kind == "c" for end in (as_array(x) for x in (left, right) if x is not None)):
            raise TypeError("left and right must be real numbers")
    points, knots, heights = (as_array(item, FLOAT64) for item in (points, knots, heights))
    if knots.ndim != 1:
        raise ValueError("Data points must be 1-D sequences")
    require_shape(heights.dims, knots.dims, "fp and xp are not of the same length.")
    require_elements(knots.dims, "array of sample points is empty")
    if period is not None:
        require(period != 0, ValueError, "period must be a non-zero value")
        points, order = points % abs(period), argsort(knots % abs(period))
        knots, heights, left, right = knots[order] % abs(period), heights[order], None, None
        knots = concatenate([knots[-1] - abs(period), knots, knots[0] + abs(period)], None)
        heights = concatenate([heights[-1], heights, heights[0]], None)
    with quietly():
        result = _between_knots(points, knots, heights)
    result = np.where(points < knots[0], heights[0] if left is None else left, result)
    return Array.result(np.where(points > knots[-1], heights[-1] if right is None else right, result).value)


def _between_knots(points: Any, knots: Array, heights: Array) -> Any:
    last = knots.size - 1
    below = np.maximum(searchsorted(knots, points, "right") - 1, 0)
    above = np.minimum(below + 1, last)
    x0, x1, y0, y1 = (Array.of(gather(table, 0, at.value)) for table in (knots, heights) for at in (below, above))
    # Beyond the last knot there is no run, and a slope of NaN would reach the gradient.
    slope = (y1 - y0) / np.where(below == above, 1, x1 - x0)
    result = straight = slope * (points - x0) + y0
    # An infinite knot or height spoils one side only.
    other = slope * (points - x1) + y1
    result = np.where(result == result, result, np.where((other != other) & (y0 == y1), y0, other))
    result = np.where((points != points) & (last > 0), points, np.where((points == x0) | (below == last), y0, result))
    # On a knot, the slope is that of the next segment.
    return differentiated_as(result, lambda: np.where((points == x0) & np.isfinite(slope), straight, result))
