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
        self._storage, self.address = allocation, address
        self.shape, self.strides, self.dtype = tuple(shape), tuple(strides), dtype
        self.flags = SimpleNamespace(writeable=writeable)
        self.flags.forc = self._ghost().flags.forc

    @staticmethod
    def like(layout: NDArray, allocation: Allocation, address: int | None = None) -> DeviceArray:
        """An array with the layout of one that is never read, and by default with its address."""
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
        """The open device that has this memory, with the owner's work on it waited for."""
        allocation = self._storage
        if allocation.gpu is None:
            allocation.gpu = next((gpu for gpu in list(OPEN_GPUS) if not self.size or gpu.owns(self.address)), None)
        if allocation.gpu and allocation.stream:
            with allocation.gpu.current():
                allocation.gpu.wait_for(allocation.stream)
            allocation.stream = None
        return allocation.gpu

    def _home(self) -> Gpu:
        if gpu := self.gpu():
            return gpu
        raise ValueError("the array is not in the memory of the GPU that ixir uses")

    def _ghost(self) -> NDArray:
        """A NumPy array at the device's addresses, for layout arithmetic. Reading it would crash."""
        interface = {"version": 3, "shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        interface["data"] = (self.address or self.dtype.itemsize, not self.flags.writeable)
        return np.asarray(SimpleNamespace(allocation=self._storage, __array_interface__=interface))

    def overlaps(self, other: DeviceArray, test: Callable[[NDArray, NDArray], bool]) -> bool:
        return test(self._ghost(), other._ghost())

    def view_at(
        self, offset: int, shape: Sequence[int], strides: Sequence[int], dtype: DType, writeable: bool
    ) -> DeviceArray:
        return DeviceArray(self._storage, self.address + offset, shape, strides, dtype, writeable)

    def __getitem__(self, key: Any) -> DeviceArray:
        parts = key if isinstance(key, tuple) else (key,)
        if not all(part is None or part is ... or type(part) in (int, slice) for part in parts):
            raise TypeError("outside a jitted function, a DeviceArray takes only integers and slices as indices")
        return self.like(self._ghost()[parts if ... in parts else (*parts, ...)], self._storage)

    def view(self, dtype: Any) -> DeviceArray:
        return self.like(self._ghost().view(np.dtype(dtype)), self._storage)

    def reshape(self, shape: Sequence[int]) -> DeviceArray:
        if self._ghost().flags.c_contiguous:
            return self.like(self._ghost().reshape(shape), self._storage)
        return self._home().from_host(np.asarray(self).reshape(shape))

    def astype(self, dtype: Any, *, copy: bool = True) -> DeviceArray:
        if dtype != self.dtype:
            return self._home().from_host(np.asarray(self).astype(dtype))
        return self.copy() if copy else self

    def copy(self) -> DeviceArray:
        """With the same strides."""
        gpu, (low, size) = self._home(), self.span
        with gpu.current():
            block = gpu.allocate(size)
            gpu.duplicate(block.address, low, size)
        allocation = Allocation(block, gpu, on_export=block.share)
        return DeviceArray(allocation, block.address + self.address - low, self.shape, self.strides, self.dtype, True)

    def __setitem__(self, key: Any, old: DeviceArray) -> None:
        """Only `array[...] = old`, which puts back a `copy()`."""
        is_copy = isinstance(old, DeviceArray) and (old.shape, old.strides, old.dtype) == (
            self.shape,
            self.strides,
            self.dtype,
        )
        if key is not ... or not is_copy or not self.flags.writeable:
            raise TypeError("write to a DeviceArray inside a jitted function")
        with (gpu := self._home()).current():
            gpu.duplicate(self.span[0], *old.span)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if copy is False:
            raise ValueError("a DeviceArray cannot become a NumPy array without a copy")
        if not self.size:
            return np.empty(self.shape, dtype or self.dtype)
        gpu, (low, size) = self._home(), self.span
        raw = np.empty(size, np.uint8)
        with gpu.current():
            gpu.download(raw.ctypes.data, low, size)
        array: NDArray = np.ndarray(self.shape, self.dtype, raw, self.address - low, self.strides)
        return array.astype(dtype or self.dtype, copy=not self.flags.forc)

    def __dlpack_device__(self) -> tuple[int, int]:
        """The simulator's memory is of a kind that no other library takes."""
        return dlpack.CUDA if self._home().name == "cuda" else dlpack.EXTENSION, 0

    def __dlpack__(self, *, stream: Any = None, dl_device: Any = None, copy: bool | None = None, **version: Any) -> Any:
        """ixir's work on an array has ended before anyone gets it, so every stream may use it at once."""
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if dl_device[0] != dlpack.CPU or copy is False:
                raise BufferError("a DeviceArray can go to another device only as a copy to the CPU")
            capsule = np.asarray(self).__dlpack__(**version)
            dlpack.mark_as_copy(capsule)
            return capsule
        array = self.copy() if copy else self
        array._storage.on_export()
        capsule = array._ghost().__dlpack__(**version)
        dlpack.device_type(capsule).value = self.__dlpack_device__()[0]
        if copy:
            dlpack.mark_as_copy(capsule)
        return capsule

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._home().name != "cuda":
            raise AttributeError("the simulator's arrays have no __cuda_array_interface__")
        self._storage.on_export()
        data = (self.address if self.size else 0, not self.flags.writeable)
        strides = None if self._ghost().flags.c_contiguous else self.strides
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": data, "strides": strides}
