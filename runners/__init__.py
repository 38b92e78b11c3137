"""Lowering modules and running them: one back end for each pair of a dialect and a device.

`Target.build` imports a back end, whose `build` turns a function into an *executable*: a callable from the input
arrays to the results. The back ends are in `cpu/`, `cuda/` and `xla/`, and `llvm/` makes their native code.
`pipeline.py` runs the stages of a lowering, `diagnostics.py` reports their failures, `tensor_executable.py` wraps a
pure module, `disk_cache.py` keeps code between processes, and `memory.py`, `threads.py` and `stack.py` look after the
process's resources.

>>> import numpy as np
>>> import ixir as ix
>>> x = np.arange(4)
>>> executable = Target.of(None, "cpu").build(ix.trace(lambda x: x[::-1] * 2, x)._function)
>>> executable((x,))
[array([6, 4, 2, 0])]
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import NamedTuple

from ixir.frontend import signals
from ixir.frontend.errors import CompilerError, refusal
from ixir.frontend.ir.function import Allocation, Executable, Function
from ixir.runners import disk_cache
from ixir.runners.diagnostics import DeviceError, compiling
from ixir.runners.memory import can_map_sparsely
from ixir.runners.stack import with_large_stack
from ixir.runners.threads import get_num_threads

__all__ = ["DEVICES", "DIALECTS", "TARGETS", "CompilerError", "DeviceError", "Target"]

DIALECTS = ("linalg", "stablehlo")
DEVICES = ("cpu", "cuda", "cuda-sim", "xla")

# The module whose `build(function, fuse)` gives an executable. A device's own dialect comes first.
_BACK_ENDS = {
    ("linalg", "cpu"): "ixir.runners.cpu.linalg",
    ("stablehlo", "cpu"): "ixir.runners.cpu.stablehlo",
    ("stablehlo", "xla"): "ixir.runners.xla.executable",
    ("linalg", "cuda"): "ixir.runners.cuda.hardware",
    ("linalg", "cuda-sim"): "ixir.runners.cuda.simulator",
}
_FUSED = "ixir.runners.cpu.fused"


class Target(NamedTuple):
    """A dialect and a device that has a back end for it."""

    dialect: str
    device: str

    @staticmethod
    def of(dialect: str | None, device: str) -> Target:
        """Return the target for the arguments of `jit`. Without a dialect, it has the device's own."""
        if device not in DEVICES:
            raise ValueError(f"device must be one of {', '.join(map(repr, DEVICES))}, not {device!r}")
        if dialect is not None and dialect not in DIALECTS:
            raise ValueError(f"dialect must be one of {', '.join(map(repr, DIALECTS))}, not {dialect!r}")
        for pair in _BACK_ENDS:
            if pair[1] == device and dialect in (None, pair[0]):
                return Target(*pair)
        raise ValueError(f"ixir cannot run the dialect {dialect!r} on the device {device!r}")

    @property
    def takes_free_axes(self) -> bool:
        """Whether one of its programs serves many shapes. The others get a program for each."""
        return self.dialect == "linalg"

    @property
    def allocation(self) -> Allocation:
        """How its programs take memory. A GPU says that it has no sparse memory only when a program needs some."""
        if not self.takes_free_axes:
            return "padded"
        return "sparse" if self.device != "cpu" or can_map_sparsely() else "sized"

    @signals.watched()
    def build(self, function: Function, *, fuse: bool = True, cache: bool = False) -> Executable:
        """Compile a function. Only now is the back end imported, since importing MLIR takes a while."""
        # The user's mistakes are found first, since what fails inside `compiling` counts as a bug.
        get_num_threads()
        if not fuse and self.device.startswith("cuda"):
            raise ValueError(f"the device {self.device!r} runs only fused kernels, so it needs fuse=True")
        if not self.device.startswith("cuda") and (given := next((x for x in function.inputs if x.on_gpu), None)):
            remedy = 'Use ix.jit(..., device="cuda"), or copy the array to the host.'
            raise refusal(f"`{given.name}`, an array on a GPU, for the device {self.device!r}", remedy)
        root = self.cache_root(cache)
        # That part of the back end loads MLIR only if the code is not on disk.
        back_end = self._back_end(_FUSED if root and fuse and self.dialect == "linalg" else _BACK_ENDS[self])
        purpose = f"{self.dialect} on {self.device}{'' if fuse else ', unfused'}"
        with disk_cache.using(root):
            executable: Executable = compiling(function, purpose, lambda: back_end.build(function, fuse))
        return executable

    def builder(self, cache: bool) -> Callable[[Function], Executable]:
        return partial(self.build, cache=True) if cache else self.build

    def cache_root(self, cache: bool) -> str | None:
        """Return the folder that keeps this target's code, if `cache` or the environment asks for one."""
        if cache and self.device != "cpu":
            raise ValueError(f"cache=True keeps code only for the device 'cpu', not for {self.device!r}")
        return disk_cache.chosen_root(cache) if self.device == "cpu" else None

    def _back_end(self, name: str) -> ModuleType:
        try:
            return with_large_stack(importlib.import_module, name)
        except ImportError as error:
            raise DeviceError(f"the device {self.device!r} needs a package that cannot be imported: {error}") from error


TARGETS = tuple(Target(*pair) for pair in _BACK_ENDS)
