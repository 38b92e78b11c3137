"""Packing bits into bytes, and back."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ixir.frontend.ir.primitives import apply, dim_value
from ixir.frontend.numpy.axes import along, gather, line, require, total_length
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.registry import implements


def _weights(places: Any, bitorder: str) -> Any:
    """Return what the bit at each place is worth in its byte. Vectors cannot shift each byte by its own count."""
    np.packbits([0], bitorder=bitorder)  # type: ignore[call-overload]  # only to judge the order
    return 1 << (7 - places % 8 if bitorder.startswith("b") else places % 8).astype(np.uint8)


def _order(array: Array) -> str:
    return "F" if array.order == tuple(range(array.ndim))[::-1] else "C"


@implements(np.packbits)
def packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Any:
    array, axis = along(a, axis)
    if array.dtype.kind not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    size = extents.extent(apply("floor_divide", apply("add", dim_value(array.dims[axis]), 7), 8))
    places = line(size, 0, 2) * 8 + line(8)
    spread = (..., *[None] * (array.ndim - axis - 1))
    is_inside = places < array.shape[axis]
    is_set = (Array.of(gather(array, axis, (places * is_inside).value)) != 0) & is_inside[spread]
    packed = np.where(is_set, _weights(line(8), bitorder)[spread], 0).sum(axis + 1, np.uint8)
    return packed.copy(_order(array))


@implements(np.unpackbits)
def unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: str = "big") -> Any:
    array, axis = along(a, axis)
    if array.dtype != np.uint8:
        raise TypeError("Expected an input array of unsigned byte data type")
    size = stored = extents.size((array.dims[axis], 8))
    if count is not None:
        size = count = operator.index(count)
        if count < 0:
            is_enough = apply("greater_equal", dim_value(stored), -count)
            require(Array.of(is_enough), ValueError, "-count larger than number of elements")
            size = total_length((stored, count))
    places, spread = line(size), (..., *[None] * (array.ndim - axis - 1))
    is_inside = places < 8 * array.shape[axis]
    bytes_ = Array.of(gather(array, axis, (places // 8 * is_inside).value))
    bits = (bytes_ & _weights(places, bitorder)[spread] != 0) & is_inside[spread]
    return bits.astype(np.uint8, _order(array))
