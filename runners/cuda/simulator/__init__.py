"""The back end for `device="cuda-sim"`: the GPU's own kernels and host code, against a driver that runs on the CPU."""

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
    """Where a GPU gets PTX, the simulator gets the module that the PTX would be made from."""
    return str(kernels.operation.get_asm(assume_verified=True)).encode()
