"""Integer division and powers on vectors, against NumPy at the edges of every dtype."""

import numpy as np
import pytest
from support.harness import assert_same

import ixir as ix

DTYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
rng = np.random.default_rng(0)


def edges(dtype):
    """The numbers around each power of two, with either sign."""
    near = ((np.uint64(1) << np.arange(64, dtype=np.uint64))[:, None] + np.arange(-2, 3).astype(np.uint64)).ravel()
    return np.unique(np.concatenate([near, -near]).astype(dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@np.errstate(all="ignore")
def test_quotients_and_remainders(dtype):
    def divided(x, y):
        return x // y, x % y, np.fmod(x, y)

    jitted, y = ix.jit(divided), edges(dtype)[:, None]
    factors = (rng.integers(0, 2**64, 200, np.uint64) >> rng.integers(0, 64, 200, np.uint64)).astype(dtype)
    multiples = y * np.sort(factors)
    for x in (y.T, multiples, multiples - 1, multiples + 1):
        assert_same(jitted(x, y), divided(x, y))
        assert_same(jitted(y, x), divided(y, x))


@pytest.mark.parametrize("dtype", DTYPES)
def test_powers_wrap(dtype):
    x, jitted = edges(dtype), ix.jit(lambda x, n: x**n)
    exponents = x[x >= 0][:, None]
    assert_same(jitted(x, exponents), x**exponents)
    assert_same(jitted(x[:, None], exponents.T), x[:, None] ** exponents.T)
    for n in (0, 1, 2, 5, 127):
        assert_same(jitted(x, n), x**n)
    assert_same(jitted(x[-1], exponents[5, 0]), np.power(x[-1], exponents[5, 0]))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@np.errstate(all="ignore")
def test_an_exponent_that_is_an_argument_gives_the_exact_operation(dtype):
    x, jitted = np.append(rng.normal(size=999), [0.0, -0.0, np.inf, -np.inf]).astype(dtype), ix.jit(lambda x, p: x**p)
    for p, exact in ((1, x), (2, x * x), (2.0, x * x), (-1, 1 / x), (0.5, np.sqrt(x))):
        assert_same(jitted(x, p), exact)
    mixed = rng.choice([1, 2, 3, -1, 0.5, 0.3], len(x)).astype(dtype)
    np.testing.assert_allclose(jitted(x, mixed), x**mixed, rtol=4 * np.finfo(dtype).eps)
