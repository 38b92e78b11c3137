"""Threads, forks and long runs."""

import gc
import multiprocessing
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.harness import assert_same

import ixir as ix


@ix.jit
def rows(x, i):
    x[0] = i[0]
    return x[i].sum(1)


def large_call(seed):
    x, i = np.full((512, 512), float(seed)), np.arange(512)[::-1]
    expected = rows.__wrapped__(x.copy(), i)
    return bool((rows(x, i) == expected).all())


def test_many_threads_at_once():
    rows.cache_clear()
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(large_call, range(64)))
    assert rows.cache_info().misses == 1


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_in_another_process(method):
    assert large_call(1)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.map_async(large_call, range(3)).get(120) == [True] * 3
        assert_same(pool.apply_async(rows, (np.ones((2, 2)), np.array([1]))).get(120), np.array([2.0]))


def test_memory_stays_flat():
    x, i = np.ones((4, 4)), np.array([1, 2])
    rows(x, i)
    gc.collect()
    for _ in range(3000):  # Python's own free lists fill up
        rows(x, i)
    references = sys.getrefcount(x)
    tracemalloc.start()
    for _ in range(20_000):
        rows(x, i)
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 10_000 and sys.getrefcount(x) == references


def test_the_cache_keeps_no_argument_alive():
    x = np.ones(3)
    alive, jitted = weakref.ref(x), ix.jit(lambda tree: tree["x"][1:] * 2)
    jitted({"x": x})
    del x
    gc.collect()
    assert alive() is None


def test_results_outlive_the_program_and_each_other():
    doubled = ix.jit(lambda x: x * 2)
    kept = [doubled(np.full(100_000, float(n)))[::2] for n in range(4)]
    doubled.cache_clear()
    gc.collect()
    assert [set(view) for view in kept] == [{0.0}, {2.0}, {4.0}, {6.0}]


def test_a_long_unrolled_program_needs_no_recursion():
    def chain(x):
        for step in [1.0] * 1500:
            x = x[::-1] + step
        return x

    assert_same(ix.jit(chain)(np.arange(4.0)), np.arange(4.0) + 1500)


SMALL_STACKS = """
import threading, numpy as np, ixir as ix

def softmax(s):
    e = np.exp(s - s.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)

threading.stack_size(128 << 10)
thread = threading.Thread(target=lambda: print(round(ix.jit(softmax)(np.ones((64, 60_000), "f4")).sum())))
thread.start()
thread.join()
print(threading.stack_size() >> 10)
"""


def test_on_a_thread_with_a_small_stack():
    assert subprocess.check_output([sys.executable, "-c", SMALL_STACKS], text=True).split() == ["64", "128"]
