"""The functions that the CPU computes without libm: within 4 ULP of NumPy, with its special values."""

import numpy as np
import pytest

import ixir as ix

SPECIAL = [0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 3e38, -3e38]
UNARY = [np.exp, np.expm1, np.tanh, np.log, np.log1p, np.sin, np.cos]


def samples(dtype, count=30_000):
    """Any bits, each scale, the ends of `exp`'s range, and the zeros of the sine and the cosine."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    patterns = np.frombuffer(rng.bytes(count * info.bits // 8), dtype)
    ends = np.log([info.max, info.smallest_normal, info.smallest_subnormal])
    parts = [
        patterns[~np.isnan(patterns)],
        *(rng.uniform(-scale, scale, count) for scale in (1e-3, 1, 4, 110, 760, 1e5, 3e9)),
        *(end + rng.uniform(-1, 1, count // 10) for end in ends),
        np.arange(count) * np.pi / 2,
        SPECIAL,
    ]
    return np.concatenate(parts, dtype=dtype)


def assert_close(function, *args):
    got = ix.jit(lambda *args: function(*args))(*args)
    with np.errstate(all="ignore"):
        expected = function(*args)
    np.testing.assert_array_equal(np.isnan(got), np.isnan(expected))
    np.testing.assert_array_equal(np.isinf(got), np.isinf(expected))
    got, expected = got[~np.isnan(got)], expected[~np.isnan(got)]
    np.testing.assert_array_equal(np.signbit(got), np.signbit(expected))
    np.testing.assert_array_max_ulp(got, expected, 4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", UNARY)
def test_accuracy(function, dtype):
    assert_close(function, samples(dtype))


def test_power():
    x, rng = samples(np.float32), np.random.default_rng(1)
    y = np.where(rng.random(x.size) < 0.5, rng.integers(-9, 9, x.size), rng.normal(0, 9, x.size))
    assert_close(np.power, x, y.astype(np.float32))
    assert_close(np.power, *(grid.ravel() for grid in np.meshgrid(np.float32(SPECIAL), np.float32(SPECIAL))))
    assert_close(np.power, 1 + rng.uniform(-1e-3, 1e-3, 9999).astype(np.float32), np.full(9999, 8e4, np.float32))


@pytest.mark.parametrize("function", [np.exp, np.sin, np.tanh])
def test_a_result_depends_on_neither_its_lane_nor_its_neighbours(function):
    x = np.random.default_rng(2).permutation(samples(np.float32, 30))
    compiled = ix.jit(lambda x: function(x))
    np.testing.assert_array_equal(compiled(x), [compiled(item) for item in x])
