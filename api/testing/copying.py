"""Copying a call's arguments, so that two calls start alike."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.memory.host import address
from ixir.leaves import named_arrays

T = TypeVar("T")
_ALIGNMENT = 64


def copy_with_layout(tree: T) -> T:
    """Return a deep copy whose arrays keep their strides, their flags and the way they overlap."""
    arrays = {
        id(x): x for _, x in named_arrays(tree, "") if type(x) in (np.ndarray, np.memmap) and not x.dtype.hasobject
    }
    copies: dict[int, Any] = {}
    for start, end, group in _address_ranges(list(arrays.values())):
        memory = bytearray(end - start + _ALIGNMENT)
        # From an address to an offset in `memory` that has the same alignment.
        shift = (start - address(np.frombuffer(memory, np.uint8))) % _ALIGNMENT - start
        for array in group:
            clone = np.ndarray(array.shape, array.dtype, memory, address(array) + shift, array.strides)
            clone[...] = array
            clone.flags.writeable = array.flags.writeable
            copies[id(array)] = clone
    return copy.deepcopy(tree, copies)


def _address_ranges(arrays: list[NDArray]) -> list[tuple[int, int, list[NDArray]]]:
    """Return the disjoint ranges of addresses that the arrays cover, each with its arrays."""
    found: list[tuple[int, int, list[NDArray]]] = []
    for array in sorted((array for array in arrays if array.size), key=byte_bounds):
        start, end = byte_bounds(array)
        if found and start < found[-1][1]:
            start, last_end, group = found.pop()
            found.append((start, max(end, last_end), [*group, array]))
        else:
            found.append((start, end, [array]))
    return found
