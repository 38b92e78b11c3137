"""The part of the CUDA driver's C interface that ixir uses. The tests compare all of it with `cuda.h`."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from ctypes import c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p
from enum import IntEnum
from typing import Any

from ixir.runners.diagnostics import DeviceError

_POINTER, _ADDRESS = c_void_p, c_uint64  # into the host's memory, or a handle; into the device's

# The parameters of each exported symbol. Every one returns a `CUresult`.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuGetErrorName": (c_int, _POINTER),
    "cuGetErrorString": (c_int, _POINTER),
    "cuDeviceGetCount": (_POINTER,),
    "cuDeviceGet": (_POINTER, c_int),
    "cuDeviceGetAttribute": (_POINTER, c_int, c_int),
    "cuDevicePrimaryCtxRetain": (_POINTER, c_int),
    "cuCtxPushCurrent_v2": (_POINTER,),
    "cuCtxPopCurrent_v2": (_POINTER,),
    "cuCtxSynchronize": (),
    "cuStreamCreate": (_POINTER, c_uint),
    "cuStreamSynchronize": (_POINTER,),
    "cuStreamWaitEvent": (_POINTER, _POINTER, c_uint),
    "cuEventCreate": (_POINTER, c_uint),
    "cuEventRecord": (_POINTER, _POINTER),
    "cuEventDestroy_v2": (_POINTER,),
    "cuMemAlloc_v2": (_POINTER, c_size_t),
    "cuMemAllocManaged": (_POINTER, c_size_t, c_uint),
    "cuMemFree_v2": (_ADDRESS,),
    "cuMemcpyHtoDAsync_v2": (_ADDRESS, _POINTER, c_size_t, _POINTER),
    "cuMemcpyDtoHAsync_v2": (_POINTER, _ADDRESS, c_size_t, _POINTER),
    "cuMemcpyDtoDAsync_v2": (_ADDRESS, _ADDRESS, c_size_t, _POINTER),
    "cuMemsetD8Async": (_ADDRESS, c_ubyte, c_size_t, _POINTER),
    "cuPointerGetAttribute": (_POINTER, c_int, _ADDRESS),
    "cuModuleLoadDataEx": (_POINTER, _POINTER, c_uint, _POINTER, _POINTER),
    "cuModuleUnload": (_POINTER,),
    "cuModuleGetFunction": (_POINTER, _POINTER, _POINTER),
    "cuLaunchKernel": (_POINTER, *[c_uint] * 7, _POINTER, _POINTER, _POINTER),
}


class Result(IntEnum):
    """`CUDA_ERROR_...`."""

    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    NOT_INITIALIZED = 3
    STUB_LIBRARY = 34
    NO_DEVICE = 100
    INVALID_DEVICE = 101
    INVALID_CONTEXT = 201
    INVALID_PTX = 218
    INVALID_HANDLE = 400
    NOT_FOUND = 500
    ILLEGAL_ADDRESS = 700
    MISALIGNED_ADDRESS = 716
    LAUNCH_FAILED = 719
    UNKNOWN = 999


class CudaConstant(IntEnum):
    """`CU_...`."""

    DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
    DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
    DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS = 89
    MEM_ATTACH_GLOBAL = 1
    POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9
    JIT_ERROR_LOG_BUFFER = 5
    JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6
    STREAM_DEFAULT = 0
    EVENT_DISABLE_TIMING = 2


class DriverError(DeviceError):
    """A call to the driver failed with the `CUresult` in `code`."""

    code = 0


def prototype(name: str) -> Any:
    return ctypes.CFUNCTYPE(c_int, *SIGNATURES[name])


class Driver:
    """Calls that raise. `find` gives a symbol's address, in NVIDIA's library or in the simulator."""

    def __init__(self, find: Callable[[str], int]) -> None:
        self.addresses = {name: find(name) for name in SIGNATURES}
        self._functions = {name: prototype(name)(address) for name, address in self.addresses.items()}

    def __call__(self, name: str, *arguments: Any) -> None:
        if code := self._functions[name](*arguments):
            raise self.error(name, code)

    def session(self) -> AbstractContextManager[None]:
        """Return what goes around each use of a context."""
        return nullcontext()

    def get(self, kind: Any, name: str, *arguments: Any) -> int:
        """Call a function that gives its answer through its first parameter."""
        answer = kind()
        self(name, ctypes.byref(answer), *arguments)
        return int(answer.value or 0)

    def error(self, name: str, code: int) -> BaseException:
        label, meaning = c_char_p(), c_char_p()
        self._functions["cuGetErrorName"](code, ctypes.byref(label))
        self._functions["cuGetErrorString"](code, ctypes.byref(meaning))
        described = b": ".join(filter(None, (label.value, meaning.value))).decode(errors="replace")
        error = DriverError(f"{name} failed with {described or f'the unknown error {code}'}")
        error.code = code
        return error
