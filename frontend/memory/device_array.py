"""Arrays that lie in a GPU's memory. Tracing sees only their layout."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Protocol
from weakref import WeakSet

import numpy as np

from ixir.frontend.ir.dtypes import DType, NDArray
from ixir.frontend.memory import dlpack


class Gpu(Protocol):
    """What an array needs of its device, which `runners.cuda` provides."""

    name: str

    def current(self) -> AbstractContextManager[None]: ...
    def owns(self, address: int) -> bool: ...
    def wait_for(self, stream: int) -> None: ...
    def allocate(self, size: int) -> Any: ...
    def download(self, target: int, source: int, size: int) -> None: ...
    def duplicate(self, target: int, source: int, size: int) -> None: ...
    def from_host(self, array: NDArray) -> DeviceArray: ...


OPEN_GPUS: WeakSet[Gpu] = WeakSet()


@dataclass(eq=False)
class Allocation:
    """The memory that some arrays share. It is there for as long as the `owner` lives."""

    owner: Any
    gpu: Gpu | None = None  # for another library's memory, found at its first use
    stream: int | None = None  # on which that library may still be writing
    on_export: Callable[[], None] = lambda: None


class DeviceArray:
    """An array on a GPU. Pass it to a jitted function or to another library, or copy it with `np.asarray`."""

    __module__ = "ixir"
    __array_ufunc__ = None  # arithmetic outside `jit` would copy to the host unseen

    def __init__(
        self,
        allocation: Allocation,
        address: int,
        shape: Sequence[int],
        strides: Sequence[int],
        dtype: DType,
        writeable: bool,
    ) -> None:
        self._allocation, self.address = allocation, address
        self.shape, self.strides, self.dtype = tuple(shape), tuple(strides), dtype
        self.flags = SimpleNamespace(writeable=writeable)
        seen = self._ghost().flags
        self.flags.forc, self.flags.num, self.itemsize = seen.forc, seen.num, dtype.itemsize

    @staticmethod
    def like(layout: NDArray, allocation: Allocation, address: int | None = None) -> DeviceArray:
        """Make an array with the layout of a ghost (see `_ghost`), and by default with its address."""
        first = layout.__array_interface__["data"][0] if address is None else address
        return DeviceArray(allocation, first, layout.shape, layout.strides, layout.dtype, layout.flags.writeable)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> tuple[int, int]:
        """The lowest address, and the number of bytes from there to the highest."""
        low, high = np.lib.array_utils.byte_bounds(self._ghost())
        return low, high - low if self.size else 0

    def __len__(self) -> int:
        return len(self._ghost())

    def __repr__(self) -> str:
        return f"ixir.DeviceArray(shape={self.shape}, dtype={self.dtype})"

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __eq__(self, other: object) -> bool:
        raise TypeError("compare a DeviceArray inside a jitted function, or copy it first with np.asarray")

    __hash__ = None  # type: ignore[assignment]

    def __reduce__(self) -> Any:
        raise TypeError("a DeviceArray cannot leave its process; use its copy(), or np.asarray for a NumPy array")

    def gpu(self) -> Gpu | None:
        """Return the open device that holds this memory, after waiting for the owner's pending work on it."""
        allocation = self._allocation
        if allocation.gpu is None:
            allocation.gpu = next((gpu for gpu in list(OPEN_GPUS) if not self.size or gpu.owns(self.address)), None)
        if allocation.gpu and allocation.stream:
            with allocation.gpu.current():
                allocation.gpu.wait_for(allocation.stream)
            allocation.stream = None
        return allocation.gpu

    def _require_gpu(self) -> Gpu:
        if gpu := self.gpu():
            return gpu
        raise ValueError("the array is not in the memory of the GPU that ixir uses")

    def _ghost(self) -> NDArray:
        """Return a *ghost*: a NumPy array at the device's addresses, for layout arithmetic. Reading it would crash."""
        interface = {"version": 3, "shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        interface["data"] = (self.address or self.dtype.itemsize, not self.flags.writeable)
        return np.asarray(SimpleNamespace(allocation=self._allocation, __array_interface__=interface))

    def overlaps(self, other: DeviceArray, test: Callable[[NDArray, NDArray], bool]) -> bool:
        return test(self._ghost(), other._ghost())

    def view_at(
        self, offset: int, shape: Sequence[int], strides: Sequence[int], dtype: DType, writeable: bool
    ) -> DeviceArray:
        return DeviceArray(self._allocation, self.address + offset, shape, strides, dtype, writeable)

    def __getitem__(self, key: Any) -> DeviceArray:
        parts = key if isinstance(key, tuple) else (key,)
        if not all(part is None or part is ... or type(part) in (int, slice) for part in parts):
            raise TypeError("outside a jitted function, a DeviceArray takes only integers and slices as indices")
        return self.like(self._ghost()[parts if ... in parts else (*parts, ...)], self._allocation)

    def view(self, dtype: Any) -> DeviceArray:
        return self.like(self._ghost().view(np.dtype(dtype)), self._allocation)

    def reshape(self, shape: Sequence[int]) -> DeviceArray:
        if self._ghost().flags.c_contiguous:
            return self.like(self._ghost().reshape(shape), self._allocation)
        return self._require_gpu().from_host(np.asarray(self).reshape(shape))

    def astype(self, dtype: Any, *, copy: bool = True) -> DeviceArray:
        if dtype != self.dtype:
            return self._require_gpu().from_host(np.asarray(self).astype(dtype))
        return self.copy() if copy else self

    def copy(self) -> DeviceArray:
        """Return a copy on the same device, with the same strides."""
        gpu, (low, size) = self._require_gpu(), self.span
        with gpu.current():
            block = gpu.allocate(size)
            gpu.duplicate(block.address, low, size)
        allocation = Allocation(block, gpu, on_export=block.share)
        return DeviceArray(allocation, block.address + self.address - low, self.shape, self.strides, self.dtype, True)

    def __setitem__(self, key: Any, old: DeviceArray) -> None:
        """Restore a `copy()` by `array[...] = old`. Any other write is an error."""
        layout = self.shape, self.strides, self.dtype
        is_copy = isinstance(old, DeviceArray) and (old.shape, old.strides, old.dtype) == layout
        if key is not ... or not is_copy or not self.flags.writeable:
            raise TypeError("write to a DeviceArray inside a jitted function")
        gpu = self._require_gpu()
        with gpu.current():
            gpu.duplicate(self.span[0], *old.span)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if copy is False:
            raise ValueError("a DeviceArray cannot become a NumPy array without a copy")
        if not self.size:
            return np.empty(self.shape, dtype or self.dtype)
        gpu, (low, size) = self._require_gpu(), self.span
        raw = np.empty(size, np.uint8)
        with gpu.current():
            gpu.download(raw.ctypes.data, low, size)
        array: NDArray = np.ndarray(self.shape, self.dtype, raw, self.address - low, self.strides)
        return array.astype(dtype or self.dtype, copy=not self.flags.forc)

    def __dlpack_device__(self) -> tuple[int, int]:
        """Return the DLPack device. That of the simulator is of a kind that no other library takes."""
        return dlpack.CUDA if self._require_gpu().name == "cuda" else dlpack.EXTENSION, 0

    def __dlpack__(self, *, stream: Any = None, dl_device: Any = None, copy: bool | None = None, **version: Any) -> Any:
        """Export the array. ixir's work on it has already ended, so any stream may use it at once."""
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if dl_device[0] != dlpack.CPU or copy is False:
                raise BufferError("a DeviceArray can go to another device only as a copy to the CPU")
            capsule = np.asarray(self).__dlpack__(**version)
            dlpack.mark_as_copy(capsule)
            return capsule
        array = self.copy() if copy else self
        array._allocation.on_export()
        capsule = array._ghost().__dlpack__(**version)
        dlpack.device_type(capsule).value = self.__dlpack_device__()[0]
        if copy:
            dlpack.mark_as_copy(capsule)
        return capsule

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._require_gpu().name != "cuda":
            raise AttributeError("the simulator's arrays have no __cuda_array_interface__")
        self._allocation.on_export()
        data = (self.address if self.size else 0, not self.flags.writeable)
        strides = None if self._ghost().flags.c_contiguous else self.strides
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": data, "strides": strides}
