"""The back end for `device="cuda"`: PTX, loaded by NVIDIA's driver."""

from __future__ import annotations

import sys
from ctypes import CDLL, c_void_p, cast

from ixir.dialect_emitters.mlir import Module
from ixir.frontend.ir.function import Executable, Function
from ixir.runners.cuda import ptx
from ixir.runners.cuda.device import Device, no_driver
from ixir.runners.cuda.driver import Driver
from ixir.runners.cuda.executable import GpuExecutable
from ixir.runners.diagnostics import DeviceError
from ixir.runners.once import once

LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


def build(function: Function, fuse: bool) -> Executable:
    return GpuExecutable(function, device())


@once
def device() -> Device:
    """Open the first GPU, or raise a `DeviceError` that says what is missing."""
    try:
        library = CDLL(LIBRARY)
        driver = Driver(lambda name: cast(getattr(library, name), c_void_p).value or 0)
    except (OSError, AttributeError) as error:
        raise no_driver(str(error)) from None
    found = Device("cuda", driver, _image)
    architecture(found.capability)
    ptx.toolchain()
    return found


def architecture(capability: int) -> str:
    """Return the newest known architecture that a GPU runs. The driver compiles the PTX of any older one."""
    older = [known for known in ptx.CAPABILITIES if known <= capability]
    if not older:
        oldest = ptx.CAPABILITIES[0]
        raise DeviceError(f"the GPU has compute capability {capability / 10}, and ixir needs {oldest / 10} or more")
    return f"sm_{older[-1]}"


def _image(kernels: Module, capability: int) -> bytes:
    return ptx.translate(kernels, architecture(capability)).encode()
