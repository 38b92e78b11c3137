"""Matrix products: which ones go to BLAS, and that they agree with NumPy."""

import numpy as np
import pytest
from support.harness import check
from support.processes import output_of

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


@pytest.mark.parametrize(
    "product",
    [
        lambda a, b: b.reshape(-1, 96) @ a.transpose(0, 2, 1).reshape(96, -1),
        lambda a, b: a.transpose(1, 0, 2).reshape(70, -1) @ b.reshape(96, -1),
        lambda a, b: b.reshape(96, -1).T @ a[:, np.arange(24)[:, None] + np.arange(8), 0].reshape(96, -1),
    ],
)
def test_an_operand_that_is_reshaped_from_a_view_is_packed(product):
    assert "BLAS multiplies" in agrees(product, whole(12, 70, 8), whole(96, 40))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    "product", [lambda a: a[0].T @ a[0], lambda a: a[1, 1:] @ a[1, 1:].T, lambda a: a @ a.transpose(0, 2, 1)]
)
def test_half_of_a_symmetric_product_is_computed(product, dtype):
    agrees(product, a := whole(2, 259, 601, dtype=dtype))
    assert "symmetric" in ix.trace(product, a).explain()


def test_a_product_of_shifted_views_is_not_symmetric():
    agrees(product := lambda a: a[1:].T @ a[:-1], a := whole(200, 300))
    assert "symmetric" not in ix.trace(product, a).explain()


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


def test_infinities_and_nans_reach_only_their_own_rows_and_columns():
    a, b = whole(37, 41), whole(41, 43)
    a[36, 40], a[3, 0], b[40, 42], b[0, 7] = np.inf, np.nan, -np.inf, np.inf
    with np.errstate(invalid="ignore"):
        for product in (lambda a, b: a @ b, lambda a, b: a @ b.T.copy().T):
            np.testing.assert_array_equal(ix.jit(product)(a, b), np.einsum("ik,kj", a, b))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    "product", [lambda a, b: a @ b @ a, lambda a, b: a.T[1:] @ b[:, 2:], lambda a, b: np.stack([a, b]) @ b.T]
)
def test_numpy_takes_a_program_of_large_products(product, dtype, monkeypatch):
    monkeypatch.setattr("ixir.dialect_emitters.cpu.thresholds.LARGE_PRODUCT", 1 << 20)
    monkeypatch.setattr("ixir.dialect_emitters.cpu.thresholds.PRODUCTS_OVER_REST", 1)
    plan = agrees(product, whole(130, 130, dtype=dtype), whole(130, 130, dtype=dtype))
    assert "calls" in plan
    assert "BLAS multiplies" not in plan


def test_it_does_not_where_its_spinning_threads_would_slow_the_rest():
    specs = [ix.Spec((n, n), np.float32) for n in (700, 700, 9000)]
    alone = ix.trace(lambda a, b, c: a @ b, *specs).explain()
    beside = ix.trace(lambda a, b, c: (a @ b, np.exp(c)), *specs).explain()
    assert "NumPy's BLAS" in alone and "NumPy's BLAS" not in beside


@pytest.mark.parametrize("columns", [8192, 6000])
def test_a_wide_operand_is_computed_a_strip_at_a_time(columns):
    def patches(w, x, starts):
        return w @ x[starts[:, None] + np.arange(columns)]

    args = whole(20, 150, dtype="float64"), whole(20_000, dtype="float64"), rng.integers(0, 9000, 150)
    assert "BLAS multiplies" in ix.trace(patches, *args).explain()
    assert int(agrees(patches, *args).split(" bytes")[0].split()[-1]) < 150 * columns * 8 // 4


CROWDED = """
import hashlib, threading, threadpoolctl

a, b = np.random.default_rng(0).standard_normal((2, 16, 300, 300), np.float32)
product = ix.jit(lambda a, b: (a @ b, a.reshape(-1, 300) @ b[0, 0], a[0].T @ b[0]))
seen = set()

def note(*operands):
    seen.add(hashlib.sha256(b"".join(result.tobytes() for result in product(*operands))).hexdigest())

for limit in (1, 8):
    with threadpoolctl.threadpool_limits(limit):
        note(a, b)
if sys.argv[1] == "crowded":
    ix.set_num_threads(768)
    many, ones = ix.jit(lambda a: a @ a), np.ones((1000, 128, 128), np.float32)
    assert (many(ones) == 128).all()
    note(a, b)
    start, sums = threading.Barrier(700), []
    many(ones[0])
    callers = [threading.Thread(target=lambda: (start.wait(), sums.append(many(ones[0]).sum()))) for _ in range(700)]
    for step in (threading.Thread.start, threading.Thread.join):
        [*map(step, callers)]
    assert sums == [128**3] * 700
print(*seen)
"""


def test_neither_a_crowd_of_threads_nor_another_librarys_setting_changes_the_bits():
    (digest,) = output_of(CROWDED, "crowded", OPENBLAS_NUM_THREADS="4").split()
    assert output_of(CROWDED, "alone", OPENBLAS_NUM_THREADS="1", IXIR_NUM_THREADS="1").split() == [digest]
