"""Large results are recycled, but only once nothing can see them, and only so many."""

import tracemalloc

import numpy as np
import pytest

import ixir as ix
from ixir.runners import memory

BYTE = np.dtype(np.uint8)


@pytest.fixture(autouse=True)
def traced_memory():
    memory.release_idle()
    tracemalloc.start()
    yield
    tracemalloc.stop()
    memory.release_idle()


def test_a_block_is_reused_only_after_its_last_view_is_gone():
    add, x = ix.jit(lambda x, y: x + y), np.zeros(100_000)
    first = add(x, 1.0)
    address, view = first.ctypes.data, first[5:].reshape(5, -1)
    del first
    second = add(x, 2.0)
    assert second.ctypes.data != address and (view == 1).all()
    del view
    assert add(x, 3.0).ctypes.data == address and (second == 2).all()


def test_only_so_many_blocks_stay_idle():
    size = memory.SMALLEST_POOLED
    arrays = [memory.allocator((size,), BYTE)() for _ in range(3 * memory.MOST_IDLE_BLOCKS)]
    del arrays
    assert tracemalloc.get_traced_memory()[0] // size == memory.MOST_IDLE_BLOCKS


def test_only_so_many_bytes_stay_idle():
    size = memory.MOST_IDLE_BYTES * 2 // 5  # never touched, so never resident
    arrays = [memory.allocator((size,), BYTE)() for _ in range(4)]
    del arrays
    assert tracemalloc.get_traced_memory()[0] // size == 2


def test_a_small_array_does_not_hold_a_large_block():
    memory.allocator((8 << 20,), BYTE)()
    small = memory.allocator((1 << 20,), BYTE)()
    memory.release_idle()
    assert tracemalloc.get_traced_memory()[0] < 2 * small.nbytes


def test_a_large_result_can_be_made_writeable_again():
    result = ix.jit(lambda x: x + 1)(np.zeros(100_000))
    result.setflags(write=False)
    result.setflags(write=True)
    result[0] = 2
    assert result[:2].tolist() == [2, 1]


def test_a_large_result_of_a_run_time_length_comes_from_a_gpu():
    x = np.arange(200_000.0)
    assert np.array_equal(ix.jit(lambda x: x[x > 5], device="cuda-sim")(x), x[6:])
