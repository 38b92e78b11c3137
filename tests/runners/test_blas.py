"""ixir's own `gemm` and `gemv`, called directly, for each kind of processor."""

import ctypes
import itertools
import mmap
import sys

import numpy as np
import pytest

from ixir.dialect_emitters.cpu.products import Routine
from ixir.runners.cpu import blas
from ixir.runners.llvm import processor
from ixir.runners.once import once

rng = np.random.default_rng(0)
SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 10)
LENGTHS = [*range(10), 12, 13, 15, 16, 17, 19, 24, 31, 32, 33, 47, 49, 64, 65, 127, 129, 256, 259, 530, 1031]


def fenced(rows, columns, dtype, padding):
    """A matrix of NaNs between its lines, which ends where reading would crash."""
    leading, page = columns + padding, mmap.PAGESIZE
    count = max(rows * leading - padding, 0)
    size = -(-count * dtype.itemsize // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + page), np.uint8)
    if sys.platform != "win32":
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), ctypes.c_size_t(page), 0) == 0
    flat = memory[size - count * dtype.itemsize : size].view(dtype)
    flat[:] = np.nan
    return flat, np.lib.stride_tricks.as_strided(flat, (rows, columns), (leading * dtype.itemsize, dtype.itemsize))


def product(routine, a, b, reach=None):
    (m, k), n, arguments, kept = a.shape, b.shape[1], [], []
    for given in (a.T if routine.a_transposed else a, b.T if routine.b_transposed else b, np.full((m, n), 77)):
        padding = int(rng.integers(3))
        flat, matrix = fenced(*given.shape, routine.dtype, padding)
        matrix[...] = given
        arguments += flat.ctypes.data, given.shape[1] + padding
        kept.append(flat)
    SIGNATURE(blas.address(routine))(m, n, k, *arguments, n if reach is None else reach)
    assert np.isnan(flat).sum() == flat.size - m * n, "it wrote between the lines, or read there"
    return matrix


def whole(dtype, *shape):
    return (rng.integers(-4, 5, shape) + (1j * rng.integers(-4, 5, shape) if dtype.kind == "c" else 0)).astype(dtype)


def agrees(routine, shapes):
    for m, n, k in shapes:
        a, b = whole(routine.dtype, m, k), whole(routine.dtype, k, n)
        expected, reach = np.einsum("ik,kj", a, b), int(rng.integers(1, 20))
        assert np.array_equal(product(routine, a, b), expected), (m, n, k)
        assert not np.tril(product(routine, a, b, reach) - expected, reach - 1).any(), (m, n, k, reach)


def some_shapes(count):
    return [shape for shape in rng.choice(LENGTHS, (count, 3)).tolist() if np.prod(shape) < 3e6]


@pytest.fixture
def processor_with(monkeypatch):
    def choose(bits, registers):
        monkeypatch.setattr(processor, "vectors", lambda: processor.Vectors("", bits, registers))
        for name in ("_routine", "_strip"):
            monkeypatch.setattr(blas, name, once(getattr(blas, name).__wrapped__))

    return choose


@pytest.mark.parametrize("code", "fdFD")
@pytest.mark.parametrize("layouts", [*itertools.product([False, True], repeat=2)])
def test_matrices(code, layouts):
    agrees(Routine(np.dtype(code), False, *layouts), some_shapes(150))


@pytest.mark.parametrize("code", "fdFD")
@pytest.mark.parametrize("transposed", [False, True])
def test_vectors(code, transposed):
    shapes = [(1, n, k) for _, n, k in some_shapes(150)]
    agrees(Routine(np.dtype(code), True, False, transposed), [*shapes, (1, 5, 9001)])


@pytest.mark.parametrize("vectors", [(512, 32), (256, 16), (128, 32), (128, 16)])
@pytest.mark.parametrize(
    "routine", [Routine(np.dtype("f"), False, True, False), Routine(np.dtype("D"), False, False, True)]
)
def test_other_processors_give_the_same_bits(processor_with, vectors, routine):
    a, b = (whole(routine.dtype, *shape) / 7 for shape in [(53, 700), (700, 301)])
    expected = product(routine, a, b)
    processor_with(*vectors)
    assert product(routine, a, b).tobytes() == expected.tobytes()
    agrees(routine, some_shapes(60))


@pytest.mark.parametrize(("m", "transposed"), [(1, True), (30, True), (30, False)])
def test_long_sums_stay_accurate(m, transposed):
    a, b = np.full((m, 1 << 18), 0.1, "f"), np.ones((1 << 18, 4), "f")
    np.testing.assert_allclose(product(Routine(a.dtype, m == 1, False, transposed), a, b), 0.1 * (1 << 18), rtol=2e-5)
