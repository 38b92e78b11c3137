"""The systems under test. Each runs in a process of its own, which sleeps while another is timed."""

import ctypes
import gc
import multiprocessing
import os
import platform
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from timing import KEEP_MAPPED, cold_time, median_time, paused_time, timed
from workloads import WORKLOADS

PACKAGES = {
    "NumPy": "numpy",
    "ixir": "ixir",
    "JAX": "jax",
    "torch.compile": "torch",
    "torch eager": "torch",
    "Numba": "numba",
}
RIVALS = ("JAX", "torch.compile", "torch eager")
# The peers may reorder arithmetic, and `grid_sample` rounds its coordinates.
_TOLERANCE = {"ixir": 1e-4}
_PEER_TOLERANCE = 2e-3
_CHUNK = 1 << 16
_TURN = 0.08  # seconds
_PAUSE = 0.03  # for the threads of the system before to stop spinning
_LONG_ENOUGH = 1  # seconds. A system whose turns' medians add up to this takes no more
_loaded = {}


class Timing(NamedTuple):
    first: float
    median: float
    extra_bytes: int | None = None  # the peak beyond arguments and results
    cold: float | None = None


def installed():
    return [system for system, package in PACKAGES.items() if find_spec(package)]


@contextmanager
def processes(systems, keep_mapped):
    """For each system, a function that calls a function in that system's process."""
    environment = {name: value for name, value in os.environ.items() if name not in KEEP_MAPPED}
    environment |= {"JAX_PLATFORMS": "cpu", **(KEEP_MAPPED if keep_mapped else {})}
    with patch.dict(os.environ, environment, clear=True), ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {system: stack.enter_context(ProcessPoolExecutor(1, spawn)) for system in systems}
        yield {system: partial(_call_in, pool) for system, pool in pools.items()}


def _call_in(pool, function, *args):
    return pool.submit(function, *args).result()


class _Plain:
    def __init__(self, function, args):
        self._function, self.args = function, args

    def __call__(self):
        return self._function(*self.args)


def _program(system, name, args):
    match system:
        case "NumPy":
            return _Plain(WORKLOADS[name][0], args)
        case "ixir":
            return _Plain(import_module("ixir").jit(WORKLOADS[name][0]), args)
        case "torch.compile":
            return import_module("peers.in_torch").Program(name, args, compiled=True)
    return import_module(f"peers.in_{PACKAGES[system]}").Program(name, args)


def load(system, name, folder, count):
    """Make a workload this process's own, on the arguments in a folder, and give the seconds of its first call.

    NumPy goes first, and leaves what the others must match.
    """
    files = [folder / f"argument{position}.npy" for position in range(count)]
    program = _program(system, name, [np.load(file) for file in files])
    result, first = adopt(system, program)
    outputs = {"result": result, **dict(enumerate(program.args))}
    for key, output in outputs.items():
        file = folder / f"expected_{key}.npy"
        if system == "NumPy":
            if output is not None and (key == "result" or not np.array_equal(output, np.load(files[key], "r"))):
                np.save(file, output)
        elif file.exists() and not _agree(np.asarray(output), np.load(file, "r"), system):
            raise AssertionError(f"{system} and NumPy disagree on {name}")
    return first


def adopt(system, call):
    """Make any call this process's own. Gives the result of the first, and its seconds."""
    _loaded[system] = call
    return timed(call)


def in_turns(workers, count, paused=False):
    """Each system's median over short turns, so that all meet the same changes in a shared machine's speed."""
    turns = {system: [] for system in workers}
    for _ in range(count):
        for system, call in workers.items():
            if sum(turns[system]) < _LONG_ENOUGH:
                turns[system].append(call(_take_turn, system, paused))
    return {system: median(seconds) for system, seconds in turns.items()}


def _take_turn(system, paused):
    time.sleep(_PAUSE)
    return paused_time(_loaded[system]) if paused else median_time(_loaded[system], _TURN)


def unload(system, with_memory, with_cold):
    """The last two fields of a `Timing`."""
    program = _loaded.pop(system)
    return _extra_bytes(system, program) if with_memory else None, cold_time(program) if with_cold else None


def release_memory():
    """Unmap what a large workload has left, or the processes together would keep more than the machine has."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _agree(got, expected, system):
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        return False
    got, expected, tolerance = got.ravel(), np.asarray(expected).ravel(), _TOLERANCE.get(system, _PEER_TOLERANCE)
    pieces = ((got[i : i + _CHUNK], expected[i : i + _CHUNK]) for i in range(0, got.size, _CHUNK))
    return all(np.array_equal(a, b) or np.allclose(a, b, tolerance, tolerance) for a, b in pieces)


def _extra_bytes(system, program):
    """NumPy reports its allocations to `tracemalloc`, and ixir allocates through NumPy."""
    if system == "ixir":
        import_module("ixir.runners.memory").release_idle()
    tracemalloc.start()
    result = program()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return max(peak - getattr(result, "nbytes", 0), 0)


def call_overhead(system):
    """Seconds for a cached call on small NumPy arrays, until the result is ready."""

    def gather(x, ids):
        return x[ids] * 2 + 1

    args = np.arange(64, dtype=np.float32).reshape(8, 8), np.array([3, 1, 4])
    function = gather if system == "NumPy" else import_module(PACKAGES[system]).jit(gather)
    np.testing.assert_array_equal(function(*args), gather(*args))
    return median_time((lambda: function(*args).block_until_ready()) if system == "JAX" else partial(function, *args))


def compile_time(system, layers):
    """Seconds for the first call of an unrolled stack of equal layers."""

    def stack(x, ids, gains):
        for gain in gains:
            y = x[ids] * gain
            x = x + y / (1 + (y * y).mean(-1, keepdims=True))
        return x

    rng = np.random.default_rng(0)
    args = rng.random((256, 256), np.float32), rng.permutation(256), [*rng.random((layers, 256), np.float32)]
    result, seconds = timed(lambda: np.asarray(import_module(PACKAGES[system]).jit(stack)(*args)))
    np.testing.assert_allclose(result, stack(*args), rtol=1e-3)
    return seconds
