"""Threads share the compilation of a large program, and LLVM skips the optimisation of what takes no time."""

import os
import sys

import numpy as np
import pytest
from support.processes import output_of

import ixir as ix
from ixir.runners.cpu import native

PROGRAM = """
from ixir.runners.cpu import native
def many_kernels(x, w):
    x = x @ w
    functions = np.sin, np.cos, np.tanh, np.abs, np.sqrt, np.square, np.arctan, np.negative
    pairs = (np.sum, 0), (np.max, 1)
    return [reduce(f(x[n:, n:] + 9), axis) for n, f in enumerate(functions) for reduce, axis in pairs]
x, w = np.random.default_rng(0).random((2, 200, 200))
def digest(**options):
    results = ix.jit(lambda *args: many_kernels(*args), **options)(x, w)
    for got, wanted in zip(results, many_kernels(x, w)):
        np.testing.assert_allclose(got, wanted, 1e-9, 1e-9)
    return __import__("hashlib").sha256(np.concatenate(results)).hexdigest()
"""
COUNTING = """
parts, lower_part = [], native._lower_part
native._lower_part = lambda part: parts.append(part) or lower_part(part)
print(digest(cache=True), len(parts))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cache needs Linux")
def test_parts_give_the_same_bits_on_any_threads_and_from_the_disk(tmp_path):
    pytest.importorskip("llvmlite")
    alone, shared, kept = (
        output_of(PROGRAM + COUNTING, IXIR_NUM_THREADS=threads, IXIR_CACHE_DIR=str(tmp_path / threads)).split()
        for threads in "144"
    )
    assert alone == shared
    assert int(shared[1]) >= 2
    assert kept == [shared[0], "0"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_or_an_exit_waits_for_llvm_on_another_thread():
    script = """
import itertools, os, threading, time, warnings
warnings.simplefilter("ignore")
def compile_for_ever():
    for n in itertools.count(1):
        ix.jit(lambda x: np.tan(x).sum())(np.ones(n))
ix.jit(np.sin)(np.ones(3))
threading.Thread(target=compile_for_ever, daemon=True).start()
for _ in range(4):
    time.sleep(0.03)
    if not os.fork():
        os._exit(int(ix.jit(lambda x: x.sum())(np.arange(4))))
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert output_of(script).split() == ["6"] * 4


def test_a_failure_in_a_part_is_reported(monkeypatch):
    def fail():
        raise MemoryError("in a part")

    monkeypatch.setattr(native, "_lower_part", lambda part: fail)
    functions = np.sin, np.cos, np.tanh, np.abs, np.sqrt, np.square, np.arctan
    arrays = [np.ones((90, 110 + n)) for n in range(len(functions))]
    with pytest.raises(MemoryError, match="in a part"):
        ix.jit(lambda xs: [f(x).sum(axis) for f, x in zip(functions, xs) for axis in (0, 1, None)])(arrays)


def test_only_a_sliver_of_the_work_is_left_unoptimised():
    def program(large, small):
        return np.exp(large), [np.sin(small[: n + 9]).sum(0) for n in range(0, 48, 2)]

    def cold_functions(size):
        module = ix.trace(program, ix.Spec((size,), np.float64), np.ones((60, 5))).mlir(fuse=True)
        return module.count('ixir.hint = "cold"')

    assert cold_functions(1000) <= 1
    assert cold_functions(10**8) > 20
