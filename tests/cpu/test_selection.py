"""Sorts of which only a few ranks are read: they give what the whole sort would."""

import numpy as np
import pytest

import ixir as ix

rng = np.random.default_rng(0)


def arrangements(shape, dtype):
    """Data in no order and in order, with ties, with NaNs and zeros, and with its smallest where a sample looks."""
    plain = (rng.normal(size=shape) * 1e4).astype(dtype)
    yield from (plain, np.sort(plain), np.sort(plain)[..., ::-1].copy(), plain % 3, plain // 300, np.zeros_like(plain))
    if plain.dtype.kind == "f":
        yield np.where(rng.random(shape) < 0.004, rng.choice(np.array([np.nan, -np.nan, 0, -0.0], dtype), shape), plain)
    drawn, misleading = np.arange(shape[-1] // 32), plain.copy()
    misleading[(0,) * (len(shape) - 1)][drawn * 32 + drawn * 0x9E3779B1 % 2**32 // (2**27 + 1)] = -50_000 - drawn
    yield misleading


CASES = [
    (lambda x: np.median(x), (70_001,), "f8"),
    (lambda x: np.percentile(x, [3, 60]), (150_000,), "i4"),
    (lambda x: np.sort(x)[[0, 35_000, 35_002, -1]], (70_000,), "f4"),
    (lambda x: np.argsort(-x, kind="stable")[:10], (70_000,), "i8"),
    (lambda x: np.argsort(x, kind="stable")[..., 1:4], (7, 30, 400), "f8"),
    (lambda x: np.argsort(x, kind="stable")[:, ::-1][:, :5], (200, 401), "f4"),
    (lambda x: np.median(x, 1), (9, 40_000), "f4"),
]


@pytest.mark.parametrize(("function", "shape", "dtype"), CASES)
def test_the_ranks_are_those_of_a_stable_sort(function, shape, dtype):
    jitted = ix.jit(function)
    for x in arrangements(shape, dtype):
        np.testing.assert_array_equal(jitted(x), function(x))
    assert "only a few ranks" in jitted.explain()


def test_a_rank_that_only_the_run_knows():
    x, jitted = np.random.default_rng(0).normal(size=10**5), ix.jit(lambda x, i: np.sort(x)[i])
    assert all(jitted(x, np.array(i)) == np.sort(x)[i] for i in (0, 1, 777, 50_000, 99_999, -1, -(10**5)))
    assert "only a few ranks" in jitted.explain()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: np.sort(x)[:50_000],
        lambda x, i: ((y := np.sort(x))[0], y),
        lambda x, i: (y := np.sort(x))[0] + y.mean(),
    ],
)
def test_a_sort_whose_other_ranks_may_be_read_is_whole(function):
    assert "only a few ranks" not in ix.trace(function, ix.Spec((10**5,), "f8"), ix.Spec((), "i8")).explain()


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x, k: np.argsort(x, kind="stable")[-k:], (70_000,)),
        (lambda x, k: np.sort(x)[:, ::-1][:, :k], (70, 1000)),
        (lambda x, k: np.partition(x, k)[..., k], (2, 40_000)),
    ],
)
def test_ranks_that_only_the_run_knows(function, shape):
    jitted, x = ix.jit(function), rng.integers(0, 10**5, shape).astype("f4")
    for k in (0, 1, 15, 16, 17, 255, 256, 257, 900, -1, -256, -257):
        np.testing.assert_array_equal(jitted(x, k), function(x, k))
    assert "only a few ranks" in jitted.explain()
