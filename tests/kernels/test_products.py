"""Matrix products: which ones go to BLAS, and that they agree with NumPy."""

import numpy as np
import pytest
from harness import check

import ixir as ix

rng = np.random.default_rng(0)


def whole(*shape, dtype="float32"):
    """Small whole numbers, whose sums are exact in any order."""
    numbers = rng.integers(1, 5, shape)
    return (numbers + 1j * rng.integers(1, 5, shape) if np.dtype(dtype).kind == "c" else numbers).astype(dtype)


def agrees(function, *args):
    check(function, *args, back_ends=["fused"])
    return "\n".join(line for line in ix.trace(function, *args).explain().splitlines() if line[0] != " ")


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_uneven_tiles(dtype):
    assert "BLAS" in agrees(lambda a, b: a @ b, whole(601, 37, dtype=dtype), whole(37, 1100, dtype=dtype))


@pytest.mark.parametrize(
    "product",
    [
        lambda a, b: a.T @ b,
        lambda a, b: a @ b.T,
        lambda a, b: (a.T @ b.T).T,
        lambda a, b: a[3:50, 5:] @ b[:-5, 7:40],
        lambda a, b: a @ a.T,
        lambda a, b: a.reshape(4, 16, 64) @ b,
        lambda a, b: a.reshape(64, 4, 16).transpose(1, 0, 2) @ b.reshape(64, 4, 16).transpose(1, 2, 0),
    ],
)
def test_views_need_no_copy(product):
    assert "1 kernel, 0 bytes of scratch" in (plan := agrees(product, whole(64, 64), whole(64, 64)))
    assert "BLAS" in plan


@pytest.mark.parametrize(
    "product",
    [
        lambda a, b: a[::-1] @ b[:, ::2],
        lambda a, b: a[[5, 3, 3, 60] * 8] @ (b + 1),
        lambda a, b: np.broadcast_to(a[0], (64, 64)) @ b,
        lambda a, b: a[a[:, 0] > 2] @ b,
        lambda a, b: a[:, b[0] > 2] @ b[b[0] > 2],
        lambda a, b: a[:, b[0] > 9] @ b[b[0] > 9],
        lambda a, b: a[a[:, 0] > 9] @ b,
        lambda a, b: (a[:, :, None] * b).sum(1),
    ],
)
def test_other_operands(product):
    agrees(product, whole(64, 64), whole(64, 64))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    "product",
    [lambda a: a @ a[0], lambda a: a[:, 1] @ a, lambda a: a.T[5:] @ (a[:, 0] + 1), lambda a: a[:, :99] @ a[:99, :1]],
)
def test_vectors(product, dtype):
    assert "BLAS" in agrees(product, whole(515, 700, dtype=dtype))


@pytest.mark.parametrize("rows", [8, 13, 31])
def test_a_few_long_rows_by_a_vector(rows):
    assert "BLAS" in agrees(lambda a: a @ a[0], whole(rows, 20_000))


def test_in_place():
    def square(a):
        a @= a

    agrees(square, whole(40, 40))


def test_small_and_integer_products_are_loops():
    assert "BLAS" not in agrees(lambda a, b: a @ b, whole(500, 3, 3), whole(500, 3, 3))
    assert "BLAS" not in agrees(lambda a, b: a @ b, whole(40, 40, dtype="int32"), whole(40, 40, dtype="int32"))


def test_the_bits_do_not_depend_on_the_threads():
    a, b = rng.standard_normal((2, 700, 700), np.float32)
    product, before, results = ix.jit(lambda a, b: (a @ b, a @ b[0], a[0] @ b)), ix.get_num_threads(), set()
    try:
        for threads in (1, 2, 5):
            ix.set_num_threads(threads)
            results.add(b"".join(result.tobytes() for result in product(a, b)))
    finally:
        ix.set_num_threads(before)
    assert len(results) == 1
