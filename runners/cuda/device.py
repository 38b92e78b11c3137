"""One GPU as ixir holds it: its primary context, a stream, pooled memory and loaded modules."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from ctypes import c_int, c_uint64, c_void_p
from typing import NamedTuple

import numpy as np

from ixir.dialect_emitters.mlir import Module
from ixir.frontend.ir.dtypes import NAMES, DType, NDArray
from ixir.frontend.memory.device_array import OPEN_GPUS, Allocation, DeviceArray
from ixir.frontend.memory.host import address
from ixir.runners.cuda.driver import CudaConstant, Driver, DriverError, Result
from ixir.runners.diagnostics import DeviceError

ORDINAL = 0  # CUDA_VISIBLE_DEVICES chooses which GPU that is
MOST_IDLE_BYTES = 1 << 30
_SMALLEST_BLOCK = 512
_LOG_BYTES = 4096


class _Idle(NamedTuple):
    address: int
    size: int
    was_shared: bool
    is_managed: bool


class DeviceBlock:
    """Device memory, which returns to the pool when this object dies."""

    def __init__(self, address: int, size: int, pool: deque[_Idle], is_managed: bool) -> None:
        self.address, self.size, self._pool, self._is_managed = address, size, pool, is_managed
        self._is_shared = False

    def share(self) -> None:
        """Note that another library sees this block, and may still have work queued on it when it lets go."""
        self._is_shared = True

    def __del__(self, idle: type[_Idle] = _Idle) -> None:
        self._pool.append(idle(self.address, self.size, self._is_shared, self._is_managed))


class Kernels:
    """A loaded module. `table` holds the handles of its functions."""

    def __init__(self, functions: Sequence[int]) -> None:
        self.table = (c_void_p * len(functions))(*functions)


class Device:
    """A GPU, real or simulated. All its work goes through one stream. Most methods need `with device.current()`."""

    def __init__(self, name: str, driver: Driver, image: Callable[[Module, int], bytes]) -> None:
        """`image` makes what the driver loads, from NVVM kernels and a compute capability such as 80."""
        self.name, self.driver, self._image = name, driver, image
        try:
            driver("cuInit", 0)
            count = driver.get(c_int, "cuDeviceGetCount")
        except DriverError as error:
            if error.code == Result.STUB_LIBRARY:
                raise no_driver("the libcuda that was found is the toolkit's stub") from error
            if error.code != Result.NO_DEVICE:
                raise
            count = 0
        if not count:
            raise DeviceError(
                'device="cuda" found the NVIDIA driver but no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES, '
                'or use device="cpu" or "cuda-sim".'
            )
        handle = driver.get(c_int, "cuDeviceGet", ORDINAL)
        major, minor, is_paged = (
            driver.get(c_int, "cuDeviceGetAttribute", attribute, handle)
            for attribute in (
                CudaConstant.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                CudaConstant.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                CudaConstant.DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
            )
        )
        self.capability = 10 * major + minor
        self.can_map_sparsely = bool(is_paged)  # then managed memory gets its pages as they are touched
        self._context = driver.get(c_void_p, "cuDevicePrimaryCtxRetain", handle)
        # Finalisers run at any moment and on any thread, so they only append to these.
        self._idle: deque[_Idle] = deque()
        self._retired: deque[int] = deque()
        self._lock = threading.RLock()
        with self.current():
            # This kind of stream takes turns with the legacy default stream, on which arrays are handed over.
            self.stream = driver.get(c_void_p, "cuStreamCreate", CudaConstant.STREAM_DEFAULT)
        OPEN_GPUS.add(self)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Enter the device's context. The thread's own, which may be another library's, is put back afterwards."""
        with self.driver.session():
            self.driver("cuCtxPushCurrent_v2", self._context)
            try:
                yield
                with self._lock:
                    self.trim(MOST_IDLE_BYTES)
                    while self._retired:
                        self.driver("cuModuleUnload", self._retired.popleft())
            finally:
                with suppress(DriverError):  # a context that has failed says so in every call
                    self.driver.get(c_void_p, "cuCtxPopCurrent_v2")

    def allocate(self, size: int, *, may_stay_unused: bool = False) -> DeviceBlock:
        """Return a block. One that `may_stay_unused` gets its pages as they are touched, if the device can do that."""
        is_managed = may_stay_unused and self.can_map_sparsely
        call, *flags = ("cuMemAllocManaged", CudaConstant.MEM_ATTACH_GLOBAL) if is_managed else ("cuMemAlloc_v2",)
        grain = max(_SMALLEST_BLOCK, 1 << max(size.bit_length() - 4, 0))
        size = max(-(-size // grain), 1) * grain
        with self._lock:
            if idle := next((x for x in self._idle.copy() if x.size == size and x.is_managed == is_managed), None):
                self._reclaim(idle)
                return DeviceBlock(idle.address, size, self._idle, is_managed)
            for is_last_try in (False, True) if size < 2**63 else ():
                try:
                    return DeviceBlock(self.driver.get(c_uint64, call, size, *flags), size, self._idle, is_managed)
                except DriverError as error:
                    if error.code != Result.OUT_OF_MEMORY:
                        raise
                if not is_last_try:
                    self.trim(0)
        raise MemoryError(f"the GPU has no room for {size} more bytes")

    @contextmanager
    def sparse_block(self, size: int) -> Iterator[int]:
        """Lend addresses that get memory only where they are written."""
        start = self.driver.get(c_uint64, "cuMemAllocManaged", size, CudaConstant.MEM_ATTACH_GLOBAL)
        try:
            yield start
        finally:
            with suppress(DriverError):  # a context that has failed has said so
                self.driver("cuMemFree_v2", start)

    def trim(self, most: int) -> None:
        """Give the oldest idle blocks back to the driver, until only so many bytes are left."""
        with self._lock:
            blocks = self._idle.copy()
            excess = sum(idle.size for idle in blocks) - most
            while excess > 0:
                self._reclaim(idle := blocks.popleft())
                self.driver("cuMemFree_v2", idle.address)
                excess -= idle.size

    def _reclaim(self, idle: _Idle) -> None:
        if idle.was_shared:
            self.driver("cuCtxSynchronize")
        self._idle.remove(idle)

    def upload(self, target: int, source: int, size: int) -> None:
        if size:
            self.driver("cuMemcpyHtoDAsync_v2", target, source, size, self.stream)

    def download(self, target: int, source: int, size: int) -> None:
        if size:
            self.driver("cuMemcpyDtoHAsync_v2", target, source, size, self.stream)
            self.synchronize()

    def duplicate(self, target: int, source: int, size: int) -> None:
        if size:
            self.driver("cuMemcpyDtoDAsync_v2", target, source, size, self.stream)
            self.synchronize()

    def from_host(self, array: NDArray) -> DeviceArray:
        """Copy an array to the device, in C order. This needs no current context."""
        if array.dtype not in NAMES:
            raise TypeError(f"a GPU holds bool and numbers in the machine's byte order, not {array.dtype}")
        packed = np.asarray(array, order="C")
        with self.current():
            block = self.allocate(packed.nbytes)
            self.upload(block.address, address(packed), packed.nbytes)
            self.synchronize()
        return self.array(block, packed.shape, packed.strides, packed.dtype)

    def array(self, block: DeviceBlock, shape: Sequence[int], strides: Sequence[int], dtype: DType) -> DeviceArray:
        return DeviceArray(Allocation(block, self, on_export=block.share), block.address, shape, strides, dtype, True)

    def owns(self, address: int) -> bool:
        """Return whether an address is in this device's memory. This needs no current context."""
        with self.current():
            try:
                ordinal = self.driver.get(
                    c_int, "cuPointerGetAttribute", CudaConstant.POINTER_ATTRIBUTE_DEVICE_ORDINAL, address
                )
            except DriverError as error:
                if error.code != Result.INVALID_VALUE:
                    raise
                return False
        return ordinal == ORDINAL

    def synchronize(self) -> None:
        self.driver("cuStreamSynchronize", self.stream)

    def wait_for(self, stream: int) -> None:
        """Hold back what follows until another stream has done what it has now."""
        event = self.driver.get(c_void_p, "cuEventCreate", CudaConstant.EVENT_DISABLE_TIMING)
        try:
            self.driver("cuEventRecord", event, stream)
            self.driver("cuStreamWaitEvent", self.stream, event, 0)
        finally:
            self.driver("cuEventDestroy_v2", event)

    def load(self, kernels: Module, names: Sequence[str]) -> Kernels:
        if not names:
            return Kernels([])
        image, log = self._image(kernels, self.capability), ctypes.create_string_buffer(_LOG_BYTES)
        options = (c_int * 2)(CudaConstant.JIT_ERROR_LOG_BUFFER, CudaConstant.JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        values = (c_void_p * 2)(ctypes.addressof(log), _LOG_BYTES - 1)
        try:
            module = self.driver.get(c_void_p, "cuModuleLoadDataEx", image, len(options), options, values)
        except DriverError as error:
            error.args = (f"{error}\n{log.value.decode(errors='replace')}".strip(),)
            raise
        try:
            loaded = Kernels(
                [self.driver.get(c_void_p, "cuModuleGetFunction", module, name.encode()) for name in names]
            )
        except BaseException:
            self._retired.append(module)
            raise
        weakref.finalize(loaded, self._retired.append, module)
        return loaded


def no_driver(reason: str) -> DeviceError:
    return DeviceError(
        f'device="cuda" found no NVIDIA driver ({reason}). Install the driver, or use device="cpu" or "cuda-sim".'
    )
