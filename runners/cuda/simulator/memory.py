"""The simulated device's memory. Its addresses mean nothing to the host, and what is fresh holds no zeros."""

from __future__ import annotations

from bisect import bisect_right
from itertools import count

import numpy as np

from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.memory.host import address
from ixir.runners.memory import mapped

_RANGES = count(1 << 60, 1 << 52)  # one for each device, beyond what any processor maps
_ALIGNMENT = 256
_POISON, _POISONED = 0xA5, 1 << 16  # and the bytes of managed memory that hold it


class DeviceMemory:
    def __init__(self, capacity: int) -> None:
        self.capacity, self.used = capacity, 0
        self._blocks: dict[int, NDArray] = {}
        self._starts: list[int] = []
        self._next = next(_RANGES)

    def allocate(self, size: int) -> int | None:
        """Return a new address, or None if memory is short. None is given twice, so a stale one is always caught."""
        if self.used + size > self.capacity:
            return None
        try:
            block = np.full(size, _POISON, np.uint8)
        except MemoryError:
            return None
        self.used += size
        return self._place(block)

    def map(self, size: int) -> int:
        """Return the address of managed memory, which does not count against the device's own."""
        block = np.frombuffer(mapped(size), np.uint8)
        block[:_POISONED] = _POISON
        return self._place(block)

    def _place(self, block: NDArray) -> int:
        start, self._next = self._next, self._next + (block.size // _ALIGNMENT + 2) * _ALIGNMENT
        self._blocks[start] = block
        self._starts.append(start)
        return start

    def free(self, start: int) -> bool:
        if start not in self._blocks:
            return False
        block = self._blocks.pop(start)
        self.used -= block.size if block.flags.owndata else 0
        self._starts.remove(start)
        return True

    def room(self, start: int) -> int:
        """Return the bytes from an address to the end of the allocation before it."""
        place = bisect_right(self._starts, start)
        return self._starts[place - 1] + self._blocks[self._starts[place - 1]].size - start if place else 0

    def locate(self, start: int, size: int) -> int | None:
        """Return where the host keeps some bytes, if they lie within one allocation."""
        if not (place := bisect_right(self._starts, start)):
            return None
        base = self._starts[place - 1]
        block = self._blocks[base]
        return address(block) + start - base if start + size <= base + block.size else None
