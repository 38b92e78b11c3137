"""NumPy arrays as raw memory: views at an address, and which arrays overlap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ixir.frontend.ir.dtypes import DType, NDArray
from ixir.frontend.memory.device_array import DeviceArray

# Arrays that share memory: each one's position in a list, and its address from the group's lowest byte.
Group: TypeAlias = tuple[tuple[int, int], ...]

_EFFORT = 10_000


class _RawMemory:
    """Memory that `base` keeps alive."""

    def __init__(self, base: NDArray, interface: dict[str, Any]) -> None:
        self.base = base
        self.__array_interface__ = interface


def address(array: NDArray) -> int:
    return int(array.__array_interface__["data"][0])


def view_at(
    base: NDArray, offset: int, shape: Sequence[int], strides: Sequence[int], dtype: DType, writeable: bool
) -> NDArray:
    """Return a view that starts `offset` bytes after the first element of `base`. Strides are in bytes too."""
    if isinstance(base, DeviceArray):
        return base.view_at(offset, shape, strides, dtype, writeable)
    if base.flags.forc and base.flags.writeable and base.size:
        try:
            view: NDArray = np.ndarray(shape, dtype, base, offset, strides)
        except (TypeError, ValueError):
            pass  # it reaches outside `base`
        else:
            view.flags.writeable = writeable
            return view
    data = (address(base) + offset, not writeable)
    interface = {"version": 3, "data": data, "shape": (*shape,), "strides": (*strides,), "typestr": dtype.str}
    return np.asarray(_RawMemory(base, interface))


def owner(array: NDArray) -> NDArray:
    """Return the array that holds all of this one's memory, as far as its bases show."""
    found, link = array, array.base
    while isinstance(link, np.ndarray) or hasattr(link, "__array_interface__"):
        if isinstance(link, np.ndarray) and _is_dense(link):
            found = link
        link = getattr(link, "base", None)
    return found


def _is_dense(array: NDArray) -> bool:
    low, high = np.lib.array_utils.byte_bounds(array)
    return high - low == array.nbytes


def overlap(a: NDArray, b: NDArray) -> bool:
    """Return whether two arrays share memory. Where that is too costly to decide, assume that they do."""
    try:
        return bool(np.may_share_memory(a, b) and np.shares_memory(a, b, max_work=_EFFORT))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def overlap_groups(arrays: Sequence[NDArray], written: Sequence[int]) -> tuple[Group, ...]:
    """Group each of the `written` arrays with those that it overlaps. An array that overlaps none is in no group."""
    if _own_their_memory(arrays):
        return ()
    groups: list[set[int]] = []
    for target in written:
        found = {other for other, array in enumerate(arrays) if other != target and overlap(arrays[target], array)}
        if found:
            found.add(target)
            found.update(*(group for group in groups if group & found))
            groups = [*(group for group in groups if not group & found), found]
    return tuple(sorted(_located(sorted(group), arrays) for group in groups))


def _own_their_memory(arrays: Sequence[NDArray]) -> bool:
    """Return whether each array lies in an allocation of its own, which is the common case and quick to see."""
    owners = set()
    for array in arrays:
        owner = array.base
        if owner is None:
            owner = array
        elif type(owner) is not np.ndarray or owner.base is not None:
            return False
        owners.add(id(owner))
    return len(owners) == len(arrays)


def _located(members: list[int], arrays: Sequence[NDArray]) -> Group:
    lowest = min(np.lib.array_utils.byte_bounds(arrays[member])[0] for member in members)
    return tuple((member, address(arrays[member]) - lowest) for member in members)
