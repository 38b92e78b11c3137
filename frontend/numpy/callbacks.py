"""Calling the user's function on each line of an array."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ixir.frontend.numpy.axes import blank, require_elements
from ixir.frontend.numpy.shapes import moveaxis
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import as_array, as_axis
from ixir.frontend.tracing.registry import implements


def for_each_line(lines: Array, visit: Callable[[tuple[Any, ...]], object], *reached: Any, skipped: int = 0) -> None:
    """Call the user's code with the position of each line along the last axis, as a `for` of the user's would.

    `reached` holds the Python objects that the code may change, in which case the loop unrolls.
    """
    outer = lines.shape[:-1]

    def body(count: Any) -> None:
        visit(tuple(count // math.prod(outer[axis + 1 :]) % size for axis, size in enumerate(outer)))

    current().hooks.counted_loop(skipped, math.prod(outer), body, [visit, *reached])


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Callable[..., Any], axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Array:
    axis = as_axis(axis, as_array(arr).ndim)
    lines = moveaxis(arr, axis, -1)
    require_elements(lines.dims[:-1], "Cannot apply_along_axis when any iteration dimensions are 0")
    origin = (0,) * (lines.ndim - 1)
    first = as_array(func1d(lines[origin], *args, **kwargs))
    result = blank((*lines.dims[:-1], *first.dims), first.dtype)
    result[origin] = first

    def visit(position: tuple[Any, ...]) -> None:
        result[position] = as_array(func1d(lines[position], *args, **kwargs))

    for_each_line(lines, visit, func1d, args, kwargs, skipped=1)
    return moveaxis(result, range(len(origin), result.ndim), range(axis, axis + first.ndim))
