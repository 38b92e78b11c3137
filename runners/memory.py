"""Memory for results and scratch. Large blocks are recycled, since page faults cost more than most kernels."""

from __future__ import annotations

import mmap
import sys
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from ixir.frontend.ir.dtypes import DType, NDArray
from ixir.frontend.ir.graph import capacity
from ixir.frontend.ir.primitives.movement import inverse
from ixir.frontend.memory.host import address

SMALLEST_POOLED = 128 * 1024
MOST_IDLE_BYTES = 1 << 30
MOST_IDLE_BLOCKS = 16
_KEPT_SPARSE, _SPARSE_PROBE = 32 << 20, 1 << 38  # bytes
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)  # which Python names from 3.13 on
_ALIGNMENT = 64
_BYTE = np.dtype(np.uint8)

# Blocks that no array uses, oldest first, each with its aligned address. A deque needs no lock.
_idle: deque[tuple[NDArray, int]] = deque(maxlen=MOST_IDLE_BLOCKS)


class _Lease:
    """The base of an array on a pooled block. When the array's last view dies, the block is idle again."""

    __slots__ = ("__array_interface__", "_block")

    def __init__(self, shape: tuple[int, ...], dtype: DType, size: int) -> None:
        self._block = _take(size)
        self.__array_interface__ = {
            "version": 3,
            "data": (self._block[1], False),
            "shape": shape,
            "typestr": dtype.str,
        }

    @property
    def address(self) -> int:
        return self._block[1]

    def __del__(self, idle: deque[tuple[NDArray, int]] = _idle, most: int = MOST_IDLE_BYTES) -> None:
        try:
            idle.append(self._block)
            while sum(block.size for block, _ in tuple(idle)) > most:
                idle.popleft()
        except (AttributeError, IndexError):
            pass  # the allocation failed, or another thread emptied the pool


def release_idle() -> None:
    """Give the blocks that no array uses back to the system."""
    _idle.clear()


def _take(size: int) -> tuple[NDArray, int]:
    for _ in range(len(_idle)):
        try:
            block = _idle.pop()
        except IndexError:
            break
        if size <= block[0].size - _ALIGNMENT <= size + size // 4:
            return block
        _idle.appendleft(block)
    try:
        memory = np.empty(size + _ALIGNMENT, np.uint8)
    except MemoryError:
        release_idle()
        memory = np.empty(size + _ALIGNMENT, np.uint8)
    return memory, address(memory) + -address(memory) % _ALIGNMENT


def allocator(shape: tuple[int, ...], dtype: DType, order: tuple[int, ...] | None = None) -> Callable[[], NDArray]:
    """Return a function that makes an uninitialised array, with its axes in memory in this order."""
    if order is not None and order != tuple(range(len(shape))):
        allocate, perm = allocator(tuple(shape[axis] for axis in order), dtype), inverse(order)
        return lambda: allocate().transpose(perm)
    size = capacity(shape) * dtype.itemsize
    if size >= 2**62:
        raise MemoryError(f"the program needs an array of {size} bytes")
    if size < SMALLEST_POOLED:
        return partial(np.empty, shape, dtype)
    # NumPy lets an array be made writeable only if its base is a writeable array or a buffer.
    return lambda: np.asarray(_Lease(shape, dtype, size)).view()


def block(size: int) -> tuple[NDArray, int]:
    """Return so many uninitialised bytes, and their address."""
    if size < SMALLEST_POOLED:
        memory = np.empty(size, np.uint8)
        return memory, address(memory)
    lease = _Lease((size,), _BYTE, size)
    return np.asarray(lease), lease.address


def can_map_sparsely() -> bool:
    """Return whether addresses are free here: no limit counts them, and the system lends memory as it is touched."""
    if sys.platform != "linux" or sys.maxsize < 2**32:
        return False
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    try:
        mapped(_SPARSE_PROBE).close()
    except MemoryError:
        return False
    return all(limit == resource.RLIM_INFINITY for limit in limits)


def mapped(size: int) -> mmap.mmap:
    """Return addresses that get memory as they are written."""
    try:
        return mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    except OSError as error:
        raise MemoryError(f"the program cannot map {size} bytes") from error


class SparseBlock:
    """Mapped addresses."""

    def __init__(self, size: int) -> None:
        self._memory = mapped(size)
        self.address = address(np.frombuffer(self._memory, np.uint8))

    def trim(self, kept: int = _KEPT_SPARSE) -> None:
        """Give back all but the first bytes, which most runs need. The rest then reads as zeros."""
        if len(self._memory) > kept:
            self._memory.madvise(mmap.MADV_DONTNEED, kept)
