"""Long arrays, and values at the ends of their dtypes."""

import numpy as np
import pytest
from support.snippets import agree, arguments

LONG = """
    np.searchsorted(np.sort(v), w), np.searchsorted(np.sort(v)[u > 9], v, "right")
    v.argmax(), v.reshape(3, -1).argmin(1)
    np.histogram(v, 37), np.histogram(np.round(v, 1), 20, (-1, 1)), np.unique(u, True, True, True), np.bincount(u * 99)
    np.repeat(v, u % 3), np.round(v * 100, 2), np.linspace(v[0], v[1], 3001), np.arange(0.1, 300, 0.1, v.dtype)
    np.interp(w, np.sort(v), w), np.roll(v.reshape(3, -1), (2, 777), (0, 1))
    ~ np.add.reduceat(np.tile(abs(v), 3), [0, 5000]) / 4000
    np.quantile(v, [0.01, 1 / 3]), np.median(v)
"""

EXTREMES = """
    v.sum(), v.prod(), v.cumsum(), v.sum(dtype=v.dtype), np.diff(v), np.ptp(v), v.argmin(), np.dot(v, w), np.outer(v, w)
    np.sort(v), np.unique(v), np.searchsorted(np.sort(v), w), np.searchsorted(np.sort(v), -1), np.isin(v, w[:3])
    np.clip(v, -(2**70), 2**70), np.clip(v, w, 5), np.where(keep, v, w), np.einsum("i,i", v, w), np.trace(np.diag(v))
    np.isclose(v, w), np.convolve(v, w), np.median(v), np.take(w, v // 2, mode="clip"), np.histogram(v, 4)
    ~ v.mean(), v.var(), np.linalg.norm(v), np.average(v, weights=u)
    ? np.take(w, v)
    ? np.full(3, k * 2**40, v.dtype)
    ? np.pad(v, 1, constant_values=k * 100)
    ? np.concatenate([v, k * 100], None)
    ? np.arange(250, 260, dtype=v.dtype)
"""


def long(dtype):
    rng = np.random.default_rng(2)
    v, w = rng.standard_normal((2, 3003)).astype(dtype)
    return {"v": v, "w": w, "u": rng.integers(0, 40, 3003)}


def extreme(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    v = np.array([high, low, 1, high - 1, low + 1, 0, high], dtype)
    return arguments(dtype) | {"v": v, "w": np.roll(v, 2)}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_arrays(dtype):
    agree(LONG, dtype, make=long, compiled=int(dtype == "float64"))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
def test_extreme_integers(dtype):
    agree(EXTREMES, dtype, make=extreme, compiled=0)
