"""Kernels and loops that go band by band: they give the bits that they give in order, or are left alone."""

import numpy as np
import pytest

import ixir as ix
from ixir.dialect_emitters.cpu.schedule import STAGES

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=shape)


def summaries(x):
    return x.min(), x.max(), x.sum()


def moments(w, g, m):
    m = 0.9 * m + np.sin(g)
    return w - m / (1 + g * g), m


def sweep(d, r):
    for k in range(1, r.shape[1]):
        ratio = 1 / (4 + d[:, k - 1] ** 2)
        d[:, k] = 4 - ratio
        r[:, k] -= ratio * r[:, k - 1]


def ensemble(x, v, steps):
    time = 0.0
    for _ in range(steps):
        x, v = v, np.sin(x + time) - v
        time += 0.25
        if time > 1:
            x = x * 0.5
    return x, v, time


def trajectory(noise):
    path = np.empty((len(noise) + 1, noise.shape[1]))
    path[0] = 1
    for t in range(len(noise)):
        path[t + 1] = np.cos(path[t]) + noise[t]
    return path


def restarts(x):
    time, totals = 0.0, np.zeros(3)
    for run in range(3):
        x = x[::-1].copy()
        for _ in range(40):
            x = np.sin(x) + time
            time += 0.5
        totals[run] = x[7]
    return totals


def layers(x, first, second):
    return np.tanh(x @ first) @ second


def planes(f):
    mean = np.sin(f).mean(axis=(0, 2), keepdims=True)
    return mean, np.exp(f - mean)


BANDED = {
    planes: [normal(32, 64, 500)],
    summaries: [normal(400_003)],
    moments: [normal(331, 307) for _ in range(3)],
    sweep: [normal(2003, 30), normal(2003, 31)[:, 1:]],
    ensemble: [normal(9001), normal(9001), 7],
    trajectory: [normal(30, 6007)],
    restarts: [normal(9001)],
    layers: [normal(3001, 20), normal(20, 60), normal(60, 10)],
    (lambda a, x: (a @ x) @ a): [normal(1101, 1000), normal(1000)],
    (lambda x, w: (x.T * np.exp(w)) @ x): [normal(20_011, 12), normal(20_011)],
    (lambda x: np.roll(np.exp(x), 3, 1).cumsum(1) - x): [normal(401, 500)],
    (lambda x, w: np.argsort(-(x @ w), 1)[:, :5]): [normal(3001, 8), normal(8, 300)],
    (lambda x: np.sort(x, 1)[:, 1:] * 2): [np.round(normal(2003, 90) * 9).astype(np.int32)],
    (lambda x: np.argsort(x, 1, kind="stable")): [np.round(normal(1003, 300)).astype(np.float32)],
    # The keys of these rows do not fit on a stack.
    (lambda x: np.sort(x, 1) + 1): [np.round(normal(17, 140_001) * 9).astype(np.int32)],
    (lambda x: np.partition(x, 70_000, 1)[:, 70_000]): [np.round(normal(17, 140_001) * 99).astype(np.int32)],
}


def outcome(function, args):
    args = [np.copy(x) if isinstance(x, np.ndarray) else x for x in args]
    result = function(*args)
    return [x for x in (*(result if isinstance(result, tuple) else [result]), *args) if x is not None]


@pytest.mark.parametrize("function", BANDED)
def test_bands_change_no_bit(function, monkeypatch):
    args, jitted = BANDED[function], ix.jit(function)
    banded = outcome(jitted, args)
    assert "in bands" in jitted.explain()
    monkeypatch.setitem(STAGES, "bands", lambda plan: None)
    for got, plain, expected in zip(banded, outcome(ix.jit(function), args), outcome(function, args), strict=True):
        np.testing.assert_array_equal(got, plain)
        np.testing.assert_allclose(got, expected, rtol=1e-7, atol=1e-7)


def diffuse(x):
    for _ in range(40):
        x[1:] += np.sin(x[:-1])


def normalise(x):
    for _ in range(40):
        x[:] = np.sin(x) / x[5]


def mirror(x):
    for _ in range(40):
        x[:] = np.sin(x[::-1])


@pytest.mark.parametrize("function", [diffuse, normalise, mirror])
def test_a_loop_whose_bands_would_meet_keeps_its_order(function):
    lines = ix.trace(function, ix.Spec((200_000,), "f8")).explain().splitlines()
    assert not any(line.startswith("  - in bands") for line in lines)


def test_a_failed_check_comes_after_the_writes_before_it_and_no_others():
    def twice(x, y, i):
        x += np.sin(y)
        first = y[i]
        y += x * first

    x, y = np.zeros(200_000), np.ones(200_000)
    with pytest.raises(IndexError):
        ix.jit(twice)(x, y, 10**6)
    assert np.allclose(x, np.sin(1)) and (y == 1).all()


def test_indices_are_tested_as_a_cached_row_is_filled():
    @ix.jit
    def spreads(x, picks):
        a = x[picks]
        return ((a - a.mean(axis=1, keepdims=True)) ** 2).sum(axis=1)

    x, picks = normal(500), rng.integers(-500, 500, (400, 500))
    np.testing.assert_allclose(spreads(x, picks), 500 * x[picks].var(axis=1))
    assert "fused check" in spreads.explain()
    picks[399, 499] = 500
    with pytest.raises(IndexError, match="index 500"):
        spreads(x, picks)


def test_what_only_the_bands_use_takes_a_band_of_memory():
    def shares(x):
        e = np.exp(x)
        return e + 1, e - 1

    summary = ix.trace(shares, ix.Spec((10**7,), "f8")).explain().splitlines()[0]
    assert int(summary.split(", ")[1].split()[0]) < 10**6


@pytest.mark.parametrize(("function", "widths"), [(moments, [(), (), ()]), (sweep, [(30,), (30,)]), (summaries, [()])])
def test_bands_of_a_free_axis(function, widths):
    jitted, rows = ix.jit(function), 200_000 if widths[0] == () else 3000
    for length in (rows + 1, rows, 2, rows // 7, 2 * rows + 3):
        args = [normal(length, *width) for width in widths]
        for got, expected in zip(outcome(jitted, args), outcome(function, args), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-7, atol=1e-7)
    assert "in bands" in jitted.explain() and jitted.cache_info().misses == 2
