"""Every shape of kernel gives NumPy's values, and the same bits on any number of threads."""

import os
import pickle
import random
import zlib

import numpy as np
import pytest
from support.harness import assert_like_numpy, check
from support.random_programs import Generator
from support.schedule_cases import PROGRAMS, arguments, lowered, threads

import ixir as ix

FUSED = {"back_ends": ["fused"]}
rng = np.random.default_rng(0)


def seed_of(name, number=0):
    return zlib.crc32(name.encode()) + number


def integers(*shape, dtype=np.float32):
    return rng.integers(-4, 5, shape).astype(dtype)


@pytest.mark.parametrize("number", range(2))
@pytest.mark.parametrize("name", PROGRAMS)
def test_small_arrays_on_the_paths_of_large_ones(name, number):
    seed = seed_of(name, number)
    # Sums of float16 round, and the sign of a zero among equals depends on the order.
    rtol = 2e-3 if arguments(seed)[0].dtype == np.float16 else 1e-30
    with lowered(), threads(3):
        assert_like_numpy(PROGRAMS[name], lambda: arguments(seed), rtol=rtol, **FUSED)


@pytest.mark.parametrize("seed", range(int(os.environ.get("IXIR_FUZZ_PROGRAMS", "12"))))
def test_random_programs_on_the_paths_of_large_ones(seed):
    program = Generator(random.Random(seed), lengths=(1, 2, 3, 9, 16, 21, 37)).draw()
    with lowered(), threads(3):
        assert_like_numpy(*program.load(), raises=..., atol=1e-300, **FUSED)


@pytest.mark.parametrize("name", ["row sums", "column sums", "total", "running", "bags", "add rows", "shared rows"])
def test_the_bits_do_not_depend_on_the_threads(name):
    def outcome(count):
        args = arguments(seed_of(name), whole=False)
        with threads(count):
            return pickle.dumps((compiled(*args), args))

    compiled = ix.jit(PROGRAMS[name])
    with lowered():
        assert outcome(1) == outcome(2) == outcome(3) == outcome(7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_tiles_with_remainders(dtype):
    x, y = integers(3, 401, 333, dtype=dtype), integers(333, 3, 401, dtype=dtype)
    check(lambda x, y: np.add(x, y.transpose(1, 2, 0), out=x), x, y, **FUSED)


def test_a_result_that_bypasses_the_caches():
    def doubled(x):
        return x * np.float64(2)

    x = integers(1 << 16, 64)
    assert "ixir.streaming" in ix.trace(doubled, x).mlir("linalg", fuse=True)
    check(doubled, x, **FUSED)
    check(lambda x: x.reshape(-1)[3:] * np.float64(2), x, **FUSED)


def test_gathered_rows_are_prefetched():
    def gather(x, rows):
        return x[rows] * 2

    args = integers(9000, 40), rng.integers(-9000, 9000, 5003)
    assert "memref.prefetch" in ix.trace(gather, *args).mlir("linalg", fuse=True)
    check(gather, *args, **FUSED)
    for rows, is_prefetched in ((100_000, False), (500_000, True)):
        program = ix.trace(gather, ix.Spec((rows, 3), np.float32), ix.Spec((60_000,), np.int64))
        assert ("memref.prefetch" in program.mlir("linalg", fuse=True)) == is_prefetched


def test_gathered_columns_share_their_positions():
    check(lambda x, columns: np.take(x, columns, 1), integers(700, 50), rng.integers(-50, 50, 333), **FUSED)


@pytest.mark.parametrize("width", [1, 24])
def test_repeated_rows_get_their_updates_in_order(width):
    table = np.zeros((300_000 // width, width), np.float32)
    rows = rng.zipf(1.3, 60_000) * 7919 % len(table)
    with threads(4):
        check(np.add.at, table, rows, rng.standard_normal((len(rows), width), np.float32), **FUSED)


def test_a_large_histogram():
    with threads(3):
        check(lambda counts, x: np.add.at(counts, x, 1), np.arange(100), rng.integers(-100, 100, 400_001), **FUSED)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint64])
@pytest.mark.parametrize("length", [127, 128, 256, 40_000])
def test_indices_of_any_width_wrap_alike(dtype, length):
    info = np.iinfo(dtype)
    index = np.linspace(max(info.min, -length), min(info.max, length - 1), 45).astype(dtype)
    check(lambda x, index: x[index], np.arange(length), index, **FUSED)


def test_a_bad_index_far_beyond_32_bits_is_not_mistaken_for_a_good_one():
    rows = np.arange(100)
    rows[77] += 2**32
    check(lambda x, rows: x[rows], integers(100), rows, raises=IndexError, **FUSED)


@pytest.mark.parametrize("length", [8, 13, 32, 45, 100])
def test_a_nan_in_any_lane_reaches_the_extremes(length):
    x = integers(length + 1, length)
    x[np.arange(length), np.arange(length)] = np.nan
    check(lambda x: (x.max(1), x.min(1), x.max(0)), x, rtol=1e-30, **FUSED)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1000,), (100_003,), (3_000_001,), (1001, 999)])
def test_sums_are_about_as_accurate_as_pairwise_ones(dtype, shape):
    x = np.full(shape, 0.1, dtype)[..., 1:]
    exact = np.longdouble(dtype(0.1)) * x.size
    assert abs(ix.jit(lambda x: x.sum())(x) - exact) <= 12 * np.finfo(dtype).eps * exact


def test_sums_down_columns_are_accurate_too():
    x = np.full((500_000, 8), 0.1, np.float32)
    np.testing.assert_allclose(ix.jit(lambda x: x.sum(0))(x), 50_000, rtol=2e-6)


def test_a_call_into_libm_amid_vector_code():
    x, n = rng.random(1003), rng.integers(-3, 4, 1003)
    check(lambda x, n: np.arctan2(np.sin(x), x % 0.3) + np.cbrt(x) + np.tan(x) + 7 // n, x, n, rtol=1e-12, **FUSED)


def test_views_that_bufferization_makes_are_left_to_llvm():
    check(lambda m, z: np.concatenate([m, z, 2], None), integers(4, 5), integers(1), back_ends=["unfused"])


def test_vector_loops_neither_contract_nor_reorder():
    x, y, z = rng.standard_normal((3, 1003), np.float32)
    check(lambda x, y, z: (x * y + z - x + y) / z[0], x, y, z, **FUSED)


def test_more_rows_than_a_stack_holds():
    def shares(x):
        parts = [x / 2**power for power in range(6)]
        return sum([part - part.max(-1, keepdims=True) for part in parts])

    x = integers(2, 60_000)
    assert "keeps a row" not in ix.trace(shares, x).explain()
    check(shares, x, **FUSED)


GATHERS = {
    "elements": lambda x, i: x[0][i] * 2,
    "pairs": lambda x, i: x[i % 5, i] + x[0, i + 1],
    "sums": lambda x, i: x[1][i].sum(1),
}


@pytest.mark.parametrize("name", GATHERS)
def test_a_gather_checks_its_own_indices(name):
    def after_a_write(x, i):
        x[4] = 7
        return GATHERS[name](x, i)

    x, i = integers(5, 100), rng.integers(-100, 99, (5003, 37))
    assert ix.trace(GATHERS[name], x, i).explain().count(" b1") == 2  # one kernel reads them, and the buffer's line
    compiled = ix.jit(after_a_write)
    np.testing.assert_array_equal(compiled(x, i), after_a_write(x, i))
    for place in ((5002, 36), (2500, 3), (0, 0)):
        i[place], x[4] = 1000 + place[0], 0
        with pytest.raises(IndexError, match=f"index {i[place]} "):
            compiled(x, i)
        assert (x[4] == 7).all()


def test_a_gather_into_an_argument_waits_for_its_check():
    def assign(out, x, i):
        out[:] = x[i]

    i = np.r_[np.zeros(9000, int), 100]
    check(assign, np.zeros(i.size, np.float32), integers(100) + 9, i, raises=IndexError, **FUSED)


def test_the_parts_of_a_reduction_share_the_one_inside_it():
    x = integers(4096, 100)
    assert "would compute it again" in ix.trace(lambda x: x.argmax(0), x).explain()
    check(lambda x: x.argmax(0), x, **FUSED)


def test_a_mask_over_long_rows_visits_only_its_own():
    def doubled(x, mask):
        x[mask] *= 2

    args = integers(3000, 64), rng.random(3000) < 0.1
    assert "where" not in str(ix.trace(doubled, *args))
    check(doubled, *args, **FUSED)
