"""The Sort primitive, against NumPy's stable sort."""

import numpy as np
import pytest
from support.harness import check

import ixir as ix

rng = np.random.default_rng(0)
DTYPES = "bool int8 uint16 int32 uint32 int64 uint64 float16 float32 float64 complex64 complex128".split()  # noqa: SIM905


def awkward(shape, dtype):
    """Many ties, and each extreme of the dtype."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        out = np.empty(shape, dtype)
        out.real, out.imag = awkward(shape, out.real.dtype), awkward(shape, out.real.dtype)
        return out
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        tiny = np.finfo(dtype).smallest_subnormal
        special = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, tiny, -tiny, 1, -1], dtype)
        common = rng.standard_normal(shape).astype(dtype)
    else:
        info = np.iinfo(dtype)
        special = np.array([info.min, info.max, 0, 1], dtype)
        common = rng.integers(info.min, info.max, shape, dtype)
    return np.where(rng.random(shape) < 0.4, rng.choice(special, shape), common)


def both(x):
    return np.sort(x, kind="stable"), np.argsort(x, kind="stable")


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype):
    check(both, awkward((15, 301), dtype))


@pytest.mark.parametrize("shape", [(0,), (3, 0), (0, 3), (1,), (4, 1), (2,), (5, 3), (2, 3, 17), (64,), (65,)])
def test_short_rows(shape):
    check(both, awkward(shape, "float32"))


@pytest.mark.parametrize(("shape", "dtype"), [((70_001,), "float64"), ((3, 40_000), "int32")])
def test_rows_that_threads_share(shape, dtype):
    check(both, awkward(shape, dtype), back_ends=["fused"])


def test_run_time_lengths():
    def kept(x, limit):
        return both(x[x < limit])

    x, compiled = awkward(20_000, "float32"), ix.jit(kept)
    for limit in np.float32([-np.inf, -3, -1, 0, 0.5, np.inf]):
        for got, expected in zip(compiled(x, limit), kept(x, limit)):
            assert got.tobytes() == expected.tobytes()
    check(lambda x, keep: both(x[:, keep]), awkward((3, 90), "float64"), rng.random(90) < 0.5)


@pytest.mark.parametrize("device", ["cpu", "cuda-sim"])
@pytest.mark.parametrize("dtype", ["int64", "uint64", "float64"])
def test_wide_keys_that_differ_in_either_half(dtype, device):
    def ranks(x, count):
        return np.argsort(x, kind="stable"), np.argsort(x[:, : count[0]], kind="stable")

    compiled, edges = ix.jit(ranks, device=device), [0, 1, -1, 2**31 - 1, -(2**31)]
    for highs in ([0], [0, 1], edges):
        halves = rng.choice(highs, (3, 200)), rng.choice([*edges, *range(20)], (3, 200))
        x = ((halves[0] << 32) + halves[1]).view(dtype)
        for count in np.array([[0], [150]]):
            assert all(map(np.array_equal, compiled(x, count), ranks(x, count)))
    assert compiled.cache_info().misses == 1


def test_many_integers_that_may_fit_32_bits():
    compiled, x = ix.jit(lambda x: np.sort(x)), rng.integers(-(2**31), 2**31, (2, 20_000))
    for x[1, -1] in (2**31 - 1, -(2**31), 2**31, -(2**31) - 1):
        assert np.array_equal(compiled(x), np.sort(x))
    assert compiled.cache_info().misses == 1


def test_another_axis_of_a_computed_array():
    check(lambda x: np.sort(x[::-1] * 2, axis=0, kind="stable") + 1, awkward((70, 70), "float64"))


def test_in_a_loop():
    def medians(x):
        out = np.zeros_like(x)
        for i in range(len(x)):
            out[i] = np.sort(x[: i + 1])[i // 2]
        return out

    def ranks(x):
        for i in range(len(x)):
            x[i] = np.argsort(x[i] - x[i - 1], kind="stable") << i * 7

    check(medians, awkward(150, "int32"))
    check(ranks, rng.integers(-9, 9, (8, 40)))
