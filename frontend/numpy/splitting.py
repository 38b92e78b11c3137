"""Splitting an array into views."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from ixir.frontend.numpy.axes import require
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.shapes import moveaxis
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_axis
from ixir.frontend.tracing.registry import implements


@implements(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
    array = as_array(ary)
    size = array.shape[as_axis(axis, array.ndim) if since(2, 6) else axis]
    if as_array(indices_or_sections).ndim:
        cuts = [0, *indices_or_sections, None]
    else:
        sections = int(indices_or_sections)
        if sections <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(size, sections)
        cuts = [place * each + np.minimum(place, extra) for place in range(sections + 1)]
    whole = [slice(None)] * as_axis(axis, array.ndim)
    return [array[(*whole, slice(start, stop))] for start, stop in pairwise(cuts)]


@implements(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
    if not as_array(indices_or_sections).ndim:
        rest = as_array(ary).shape[axis] % as_array(indices_or_sections).item()
        require(rest == 0, ValueError, "array split does not result in an equal division")
    return array_split(ary, indices_or_sections, axis)


def _splitter(name: str, axis: int, least: int) -> Callable[[Any, Any], list[Array]]:
    def split_on_axis(ary: Any, indices_or_sections: Any) -> list[Array]:
        array = as_array(ary)
        if array.ndim < least:
            raise ValueError(f"{name} only works on arrays of {least} or more dimensions")
        return split(array, indices_or_sections, min(axis, array.ndim - 1))

    return split_on_axis


implements(np.vsplit)(_splitter("vsplit", axis=0, least=2))
implements(np.hsplit)(_splitter("hsplit", axis=1, least=1))
implements(np.dsplit)(_splitter("dsplit", axis=2, least=3))


@implements(np.unstack)
def unstack(x: Any, /, *, axis: Any = 0) -> tuple[Array, ...]:
    if not x.ndim:
        raise ValueError("Input array must be at least 1-d.")
    return tuple(moveaxis(x, axis, 0))
