"""DLPack capsules of GPU tensors. NumPy makes and reads them only for the CPU, so this patches their device."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import NDArray

CPU, CUDA, EXTENSION, CUDA_MANAGED = 1, 2, 12, 13
LEGACY_STREAM = 1

# Where each kind of capsule keeps its tensor's device type.
_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}
_FLAGS_OFFSET, _IS_COPIED = 24, 1 << 1
_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def device_type(capsule: Any) -> ctypes.c_int32:
    """Return the device type of an unconsumed capsule, as a field that can be assigned."""
    name = _name(capsule)
    if name not in _OFFSETS:
        raise BufferError(f"a capsule named {name!r} is no DLPack tensor")
    return ctypes.c_int32.from_address(_pointer(capsule, name) + _OFFSETS[name])


def mark_as_copy(capsule: Any) -> None:
    """Tell the consumer that it alone has the memory. Only a versioned capsule has flags."""
    if (name := _name(capsule)) == b"dltensor_versioned":
        ctypes.c_uint64.from_address(_pointer(capsule, name) + _FLAGS_OFFSET).value |= _IS_COPIED


class _Disguise:
    """A producer whose capsule claims to be on the CPU."""

    def __init__(self, producer: Any) -> None:
        self._producer = producer

    def __dlpack__(self, *, max_version: Any = None, **_: Any) -> Any:
        # The producer makes the stream that it is given wait for its own work.
        version = {"max_version": max_version} if max_version else {}
        capsule = self._producer.__dlpack__(stream=LEGACY_STREAM, **version)
        self.field = device_type(capsule)
        self.device, self.field.value = self.field.value, CPU
        return capsule


def ghost(producer: Any) -> NDArray:
    """Return a NumPy array at a GPU tensor's addresses, which must never be read. Its `base` keeps the tensor alive."""
    disguise: Any = _Disguise(producer)
    array = np.from_dlpack(disguise)
    disguise.field.value = disguise.device
    return array
