"""The back end for `device="cuda-sim"`: the GPU's own kernels and host code, against a driver that runs on the CPU.

Start with `driver.py`, which has the real driver's functions, rules and limits. `kernels.py` adapts NVVM kernels to
this processor with a bounds check on every access, and `grid.py` runs their threads as coroutines, out of order.

The driver counts its calls:

>>> import numpy as np
>>> import ixir as ix
>>> x, driver = np.arange(4), SimulatedDriver()
>>> executable = GpuExecutable(ix.trace(lambda x: x * x, x)._function, Device("cuda-sim", driver, image))
>>> executable((x,)), driver.calls["cuLaunchKernel"]
([array([0, 1, 4, 9])], 1)
"""

from __future__ import annotations

from ixir.dialect_emitters.mlir import Module
from ixir.frontend.ir.function import Executable, Function
from ixir.runners.cuda.device import Device
from ixir.runners.cuda.executable import GpuExecutable
from ixir.runners.cuda.simulator.driver import SimulatedDriver
from ixir.runners.once import once


def build(function: Function, fuse: bool) -> Executable:
    return GpuExecutable(function, device())


@once
def device() -> Device:
    return Device("cuda-sim", SimulatedDriver(), image)


def image(kernels: Module, capability: int) -> bytes:
    """Return what the simulator loads where a GPU gets PTX: the module that the PTX would be made from."""
    return str(kernels.operation.get_asm(assume_verified=True)).encode()
