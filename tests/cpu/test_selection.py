"""Sorts of which only a few ranks are read: they give what the whole sort would."""

import numpy as np
import pytest
from support.harness import assert_same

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
    (lambda x: np.argsort(x, 0, kind="stable")[-7:-2], (1003, 70), "f8"),
    (lambda x: np.sort(x)[:, [0, 2, -3]], (500, 141), "f2"),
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


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: np.argsort(x[x > 0], kind="stable")[::-1][:20],
        lambda x, k: np.sort(x[x > -5], kind="stable")[3:k],
        lambda x, k: np.argsort(np.stack([x, -x])[:, x > 0], kind="stable")[:, -k:],
    ],
)
def test_the_ends_of_a_length_that_only_the_run_knows(function, dynamic):
    jitted = ix.jit(function, dynamic=dynamic)
    for x in (*rows_of((70_000,), "f4"), np.arange(-69_990, 10, dtype="f4")):
        for k in (0, 7, 3000, 60_000):
            assert_same_bits(jitted(x, k), function(x, k))
    assert "selects in" in jitted.explain()


def assert_same_bits(got, wanted):
    np.testing.assert_array_equal(got, wanted)
    assert (np.signbit(got) == np.signbit(wanted))[wanted == 0].all()


def rows_of(shape, dtype):
    """As `arrangements`, and then mostly zeros of both signs."""
    yield from arrangements(shape, dtype) if shape[-1] >= 32 else [(rng.normal(size=shape) * 50).astype(dtype)]
    yield rng.choice([-1, -0.0, 0, 0, -0.0, 1, np.nan if dtype[0] == "f" else 2], shape).astype(dtype)


def stable(x):
    return np.sort(x, kind="stable")


@pytest.mark.parametrize(
    ("function", "shape", "dtype", "sign"),
    [
        (lambda x: stable(x)[..., 4], (30, 20, 9), "f4", "a network"),
        (lambda x: stable(-x)[:, [0, 12, 24]], (300, 25), "f8", "a network"),
        (lambda x: np.median(x, 0), (6, 999), "i2", "a network"),
        (lambda x: np.argsort(x, kind="stable")[:, -2:], (999, 7), "f2", "a network"),
        (lambda x: stable(x)[:, [3, 150, 151]], (9, 301), "f8", "selects in"),
        (lambda x: np.argsort(x, kind="stable")[:, 99:140], (9, 300), "f8", "selects in"),
        (lambda x: np.argsort(x, kind="stable")[1500], (3000,), "i2", "selects in"),
        (lambda x: np.nanmedian(x, 0), (500, 9), "f4", "selects in"),
        (lambda x: np.nanquantile(x, [0.2, 0.7], method="lower"), (3000,), "i4", "selects in"),
        (lambda x: np.argsort(x, kind="stable"), (40_001,), "f8", "a radix sort"),
        (lambda x: np.argsort(x, kind="stable"), (3, 9000), "i2", "a radix sort"),
        (lambda x: np.argsort(np.argsort(x, 0, "stable"), 0), (9000, 2), "f4", "a radix sort"),
    ],
)
def test_each_way_gives_the_stable_order(function, shape, dtype, sign):
    jitted = ix.jit(function)
    for x in rows_of(shape, dtype):
        with np.errstate(all="ignore"):
            wanted = function(x)
        check = np.testing.assert_array_equal if "nanmedian" in function.__code__.co_names else assert_same_bits
        check(jitted(x), wanted)
    assert sign in jitted.explain()


@pytest.mark.parametrize("length", [2, 3, 5, 6, 7, 10, 11])
def test_a_network_sorts_all_rows_of_zeros_and_ones(length):
    """By the zero-one principle, it then sorts any row."""
    rows = np.tile(np.arange(2**length)[:, None] >> np.arange(length) & 1, (512, 1))[:2048].astype("i1")
    ranks = sorted({0, length // 2, length - 2})
    jitted = ix.jit(lambda x: np.sort(x)[:, ranks])
    np.testing.assert_array_equal(jitted(rows), np.sort(rows)[:, ranks])
    assert "a network" in jitted.explain()


def test_a_median_on_free_axes_selects():
    jitted = ix.jit(lambda x, q: (np.median(x, 1), np.quantile(x[0], q), np.argsort(x[1])), dynamic=True)
    for shape in [(3, 9000), (2, 2), (5, 13), (4, 20_000)]:
        x = rng.normal(size=shape)
        for got, wanted in zip(jitted(x, 0.3), jitted.__wrapped__(x, 0.3)):
            np.testing.assert_array_equal(got, wanted)
    assert jitted.cache_info().misses == 1
    assert "selects in" in jitted.explain()


@pytest.mark.parametrize("dtype", ["f4", "u1", "?", "c16"])
def test_the_first_extreme_of_a_long_line(dtype):
    def extremes(x):
        return x.argmax(), x[::-1].argmin(keepdims=True)

    jitted, size = ix.jit(extremes), 70_001
    for places in ([], [0, 5], [2047, 2048], [size - 1], [size - 2048, size - 400], [69_700, 69_631]):
        for background, mark in ((0, 1), (1, 0), (1, np.nan if dtype in ("f4", "c16") else 1)):
            x = np.full(size, background, dtype)
            x[places] = mark
            assert_same(jitted(x), extremes(x))
