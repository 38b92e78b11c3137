"""The functions that the CPU computes without libm: within 4 ULP of NumPy, with its special values."""

import numpy as np
import pytest

import ixir as ix

SPECIAL = [0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 3e38, -3e38]
UNARY = [
    np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.cbrt, np.sin, np.cos, np.tan, np.arcsin,
    np.arccos, np.arctan, np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh, np.arctanh,
]  # fmt: skip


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
        1 + rng.normal(0, 1e-3, count // 10),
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


def with_special_pairs(x, y):
    info = np.finfo(x.dtype)
    grids = np.meshgrid(*[np.array([*SPECIAL, info.max, info.smallest_subnormal], x.dtype)] * 2)
    return [np.concatenate([line, grid.ravel()], dtype=x.dtype) for line, grid in zip((x, y), grids)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_power(dtype):
    x, rng = samples(dtype), np.random.default_rng(1)
    over_the_whole_range = rng.uniform(-1.1, 1.1, x.size) * np.log(np.finfo(dtype).max) / np.log(abs(x))
    y = np.choose(
        rng.integers(0, 3, x.size), [rng.integers(-9, 9, x.size), rng.normal(0, 9, x.size), over_the_whole_range]
    )
    assert_close(np.power, *with_special_pairs(x, y))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_that_are_roots(dtype):
    assert_close(lambda x: np.stack([x**-1.5, x**-0.5, x**1.5, x**2.5]), samples(dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_arctan2_and_remainders(dtype):
    x, rng = samples(dtype), np.random.default_rng(1)
    divisors = x / rng.integers(1, 99, x.size)
    y = np.choose(rng.integers(0, 3, x.size), [rng.permutation(x), x * rng.uniform(-3, 3, x.size), divisors])
    x, y = with_special_pairs(x, y)
    assert_close(np.arctan2, x, y)
    np.testing.assert_array_equal(ix.jit(lambda x, y: (np.fmod(x, y), x % y))(x, y), (np.fmod(x, y), x % y))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_result_that_a_float_can_hold_is_exact(dtype):
    """Programs truncate these, as in `int(np.log10(n))`."""
    bits = np.finfo(dtype).nmant
    pairs = [(base, k) for base in range(2, 400) for k in range(bits) if base**k < 2**bits]
    bases, exponents, powers = np.array([(base, k, base**k) for base, k in pairs], dtype).T
    np.testing.assert_array_equal(ix.jit(lambda x, y: x**y)(bases, exponents), powers)
    roots, twos, tens = (np.arange(*ends, dtype=dtype) for ends in [(1, 2 ** (bits // 3)), (-140, 127), (0, bits // 3)])
    cubes, of_two, of_ten = (
        roots * roots * roots,
        np.ldexp(dtype(1), twos.astype(int)),
        (10 ** tens.astype(int)).astype(dtype),
    )
    got = ix.jit(lambda a, b, c, d: (np.cbrt(a), np.log2(b), np.log10(c), np.exp2(d)))(cubes, of_two, of_ten, twos)
    for result, expected in zip(got, (roots, twos, tens, of_two)):
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("function", [np.exp, np.sin, np.tanh, np.tan, np.log10])
def test_a_result_depends_on_neither_its_lane_nor_its_neighbours(function):
    x = np.random.default_rng(2).permutation(samples(np.float32, 30))
    compiled = ix.jit(lambda x: function(x))
    np.testing.assert_array_equal(compiled(x), [compiled(item) for item in x])
