"""Loops whose lanes do not match their elements: complex numbers, rows of a few components, and runs."""

import numpy as np
import pytest
from support.harness import check

import ixir as ix

rng = np.random.default_rng(0)


def whole(*shape, dtype):
    """Small whole numbers, whose sums and products are exact."""
    return (rng.integers(-9, 9, shape) + 1j * rng.integers(-9, 9, shape)).astype(dtype)


@pytest.mark.parametrize(("length", "dtype"), [(11, "c16"), (77, "c8"), (2051, "c16")])
def test_complex_numbers_in_whole_and_partial_vectors(length, dtype):
    def mixed(z, w, places, count):
        z[1:] += w * z[1:].conj()
        chosen = np.where(z.real > 0, z[::-1] * w, 2j)
        return chosen, z[places] * z, (z * z).sum(), (z[:count] * w).sum(), z[:count] * z[1], (z[::2] + 1).imag

    z, places = whole(length, dtype=dtype), rng.integers(-length, length, length)
    check(mixed, z, z[3], places, length - 2, back_ends=["fused"], rtol=1e-6)


def test_a_complex_function_is_the_same_in_every_lane():
    z, wave = rng.normal(size=67) + 1j * rng.normal(size=67), ix.jit(lambda z: np.exp(z) / np.sqrt(z))
    np.testing.assert_array_equal(wave(z), np.concatenate([wave(z[i : i + 1]) for i in range(67)]))


def test_components_that_are_written_together():
    def shuffled(x, out):
        out[:, 0], out[:, 1], out[:, 2] = x[:, 1] * 2, x[:, 0], 7
        out[:, 1], out[:, 2] = out[:, 0] + 1, out[:, 1]
        return np.stack([x[:, 0] > 0, x[:, 1] > 0], -1), np.dstack([x, -x, x * x])

    check(shuffled, rng.normal(size=(2001, 2)), np.zeros((2001, 3)), back_ends=["fused"])


@pytest.mark.parametrize("dtype", ["f8", "u1"])
def test_short_long_and_empty_runs(dtype):
    x, repeat = rng.integers(0, 99, 5000).astype(dtype), ix.jit(np.repeat)
    for counts in (np.zeros(5000, int), np.arange(5000) // 4997, rng.integers(0, 9, 5000), rng.poisson(0.1, 5000) * 99):
        np.testing.assert_array_equal(repeat(x, counts), np.repeat(x, counts))
    assert "loop at" in repeat.explain()


def test_threads_share_the_parts_of_many_runs():
    repeat = ix.jit(np.repeat, dynamic=True)
    for length in (200_003, 65, 64, 5, 100_000):
        x, counts = rng.random(length), rng.integers(0, 12, length) * (rng.random(length) < 0.7)
        counts[length // 2] = 50_000
        np.testing.assert_array_equal(repeat(x, counts), np.repeat(x, counts))
    assert repeat.explain().count("none depends on another") == 2


def test_counts_whose_sum_wraps_are_too_large():
    with pytest.raises((MemoryError, ValueError)):
        ix.jit(np.repeat)(np.ones(3), np.array([2**63 - 1, 2**63 - 1, 5]))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_the_ends_of_a_long_convolution(mode):
    def both(x, taps):
        return np.convolve(x, taps, mode), np.correlate(taps, x, mode)

    check(both, rng.integers(1, 9, 20_000) * 1.0, np.array([1, np.inf, 2, 3]), back_ends=["fused"])


def test_positions_that_wrap_round_or_are_clamped():
    def neighbours(x, y):
        i = np.arange(70)
        x += np.roll(x, 1, 1) - np.roll(x, (2, -3), (0, 1))
        y[:, (i + 5) % 70] = x[:, np.minimum(i + 2, 69)] + x[:, np.maximum(i - 1, 0)]
        return np.roll(y, 35, 1), np.roll(x, 1000), x[:, (i + 60) % 65]

    check(neighbours, rng.normal(size=(40, 70)), np.zeros((40, 70)), back_ends=["fused", "stablehlo", "cuda-sim"])


@pytest.mark.parametrize("back_end", ["fused", "stablehlo", "cuda-sim"])
def test_a_roll_by_shifts_that_only_the_run_knows(back_end):
    def stream(f, shifts):
        for i in range(len(f)):
            f[i] += np.roll(f[i], shifts[i], (0, 1))
        return np.roll(f, shifts[1, 1], 2) - np.roll(f, shifts[2, 1], 2), np.roll(f[0], shifts[3, 1])

    shifts = np.array([[0, 0], [1, 1], [-1, -1], [3, 35], [0, 69], [7, 70], [-90, 71], [2, -(2**63)], [1, -141]])
    check(stream, rng.normal(size=(9, 40, 70)), shifts, back_ends=[back_end])
    assert "each side" in ix.trace(stream, np.zeros((9, 40, 70)), shifts).explain()


def test_a_long_count_of_bytes():
    mask = rng.random((3, 70_001)) < np.array([[0.5], [2], [0]])
    check(lambda m: (m.sum(1), np.count_nonzero(m), (m[0] & m[1]).mean()), mask, back_ends=["fused"])


def test_run_time_lengths_that_are_equal_or_broadcast():
    def shifted(x, start, stop):
        x[start:] = np.maximum(x[start:], x[:stop] + 1)

    for start, stop, error in ((7, -7, None), (7, 1, None), (4999, 1, None), (7, 2, ValueError)):
        check(shifted, rng.normal(size=5000), start, stop, back_ends=["fused"], raises=error)


def test_a_scan_of_costly_terms():
    check(lambda x: (np.cumsum(x / 4), np.maximum.accumulate(x / 3, 1)), whole(70, 71, dtype="c16").real)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "u4", "u8", "?"])
def test_sums_of_widened_integers_at_the_ends_of_their_dtype(dtype):
    def filters(x):
        a, b, c = (part.astype(np.int64) for part in (x[:-2], x[1:-1], x[2:]))
        return a - 2 * b + c, 30_000 * (a + b) - 7, (a - b) * 2**40, 2**30 * a + c

    ends = np.array([0, 1, -1, 2**7, 2**15 - 1, 2**15, 2**31 - 1, 2**31, 2**63 - 1])
    check(filters, np.random.default_rng(0).choice(ends, 900).astype(dtype), back_ends=["fused"])


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i4", "u4"])
def test_a_threshold_that_the_dtype_may_not_hold(dtype):
    def compared(x, limit):
        return x < limit, limit <= x, x == limit, limit != x, limit > x.astype(int)

    jitted, (low, high) = ix.jit(compared), (np.iinfo(dtype).min, np.iinfo(dtype).max)
    x = np.resize(np.array([low, low + 1, 0, 5, high - 1, high], dtype), 100)
    for limit in (low - 1, low, 5, high, high + 1, 2**32 + 5, -(2**63), 2**63 - 1):
        np.testing.assert_array_equal(jitted(x, limit), compared(x, limit))
