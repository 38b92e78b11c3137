"""What the GPU tests share. IXIR_TEST_GPU=cuda, as `make test-gpu` sets it, runs them on real hardware."""

import importlib.util
import os
from functools import partial
from pathlib import Path

import numpy as np

import ixir as ix
from ixir.cache import Cache
from ixir.dialect_emitters.arithmetic.term import LIBRARY
from ixir.dialect_emitters.gpu.schedule import schedule
from ixir.dialect_emitters.kernels.planner import plan
from ixir.runners.cuda import simulator
from ixir.runners.cuda.device import Device
from ixir.runners.cuda.executable import GpuExecutable
from ixir.runners.cuda.simulator.driver import SimulatedDriver
from support import harness

DEVICE = os.environ.get("IXIR_TEST_GPU", "cuda-sim")
DTYPES = ["?", "i1", "u2", "i4", "u4", "i8", "f2", "f4", "f8", "c8", "c16"]
_LIBRARY = [getattr(np, name) for name in (*LIBRARY, "fmod") if hasattr(np, name)]

jit = partial(ix.jit, device=DEVICE)
check = partial(harness.check, back_ends=[DEVICE])
assert_like_numpy = partial(harness.assert_like_numpy, back_ends=[DEVICE])


def whole(*shape, dtype=np.float32, below=4, seed=0):
    """Small whole numbers, whose sums are exact in any order."""
    rng = np.random.default_rng(seed)
    numbers = rng.integers(0, below, shape)
    return (numbers + 1j * rng.integers(0, below, shape) if np.dtype(dtype).kind == "c" else numbers).astype(dtype)


def every_library_function(x):
    return [ufunc(*[x, x[::-1]][: ufunc.nin]) for ufunc in _LIBRARY]


def launches(function, *args):
    return schedule(plan(ix.trace(function, *args)._function)).plan.kernels


def kinds(function, *args):
    return [launch.name for launch in launches(function, *args)]


def own_simulator(**options):
    """A simulated device that no other test uses, and a `jit` for it."""
    device = Device("cuda-sim", SimulatedDriver(**options), simulator.image)

    def jit_there(function):
        cache = Cache(function, partial(GpuExecutable, device=device))
        return lambda *args: cache.call(args, {})

    return device, jit_there


def nvidia_file(pattern):
    """A file of NVIDIA's wheels, which the `dev` extra installs on Linux."""
    spec = importlib.util.find_spec("nvidia")
    found = [
        path for folder in (spec.submodule_search_locations if spec else ()) for path in Path(folder).glob(pattern)
    ]
    return max(found, default=None)
