"""SciPy's sparse matrices as operands."""

import numpy as np
import pytest
import scipy.sparse as sp
from support.harness import ALL_BACK_ENDS, BACK_ENDS, assert_like_numpy

import ixir as ix

KINDS = [sp.csr_array, sp.csc_array, sp.coo_array, sp.csr_matrix, sp.csc_matrix, sp.coo_matrix]
RNG = np.random.default_rng(0)
DENSE = RNG.normal(size=(5, 4)) * (RNG.random((5, 4)) < 0.5) * [[0], [1], [1], [1], [0]]
X, Y = RNG.normal(size=(4, 3)), RNG.normal(size=(2, 5))


def check(function, matrix, *args, **options):
    assert_like_numpy(lambda *rest: function(matrix, *rest), lambda: [x.copy() for x in args], **options)


def products(a, x, y):
    return a @ x, a @ x[:, 0], a @ x[:, :1], a.dot(x), y @ a, y[0] @ a, a.T @ y.T, a @ [1, 2, 3, 4]


def others(a, x, y):
    sums = (a.sum(0), a.sum(axis=-1)) if isinstance(a, sp.sparray) else ()
    diagonals = [a.diagonal(k) for k in (0, 1, -2, 9)]
    return (2 * a) @ x, (-a * x[0, 0]).T.toarray(), a.toarray(), diagonals, a.shape, a.sum(), (a / 3) @ x, sums


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("function", [products, others])
def test_each_class(function, kind):
    back_ends = None if (function, kind) == (products, sp.csr_array) else ["interpreter"]
    check(function, kind(DENSE), X, Y, back_ends=back_ends, rtol=1e-15)


def test_a_matrix_multiplies_with_a_star():
    check(lambda a, x, y: (a * x, y * a), sp.csr_matrix(DENSE), X, Y, back_ends=["interpreter"])


@pytest.mark.parametrize(("left", "right"), ["ff", "fd", "ii", "bf", "??", "?d", "Fd", "be"])
def test_dtypes(left, right):
    check(
        lambda a, x: a @ x,
        sp.csr_array((DENSE * 9).astype(left)),
        (X * 9).astype(right),
        back_ends=["interpreter"],
        rtol=1e-6,
    )


@pytest.mark.parametrize("kind", KINDS[:3])
def test_empty_matrices_and_repeated_entries(kind):
    repeated = sp.coo_array(([1.0, 2.0, 4.0], ([0, 0, 0], [3, 1, 3])), shape=(1, 4))
    for matrix in (kind((5, 4)), kind((0, 4)), kind(repeated)):
        check(lambda a, x: (a @ x, a @ x[:, 0], a.toarray()), matrix, X, back_ends=["interpreter"])
    check(lambda a, x: a @ x[1:], kind(DENSE), X, raises=ValueError, back_ends=["interpreter"])


def conjugate_gradients(a, b):
    x, r, p = np.zeros_like(b), b.copy(), b.copy()
    while (old := r @ r) > 1e-20:
        step = old / (p @ (q := a @ p))
        x += step * p
        r -= step * q
        p = r + (r @ r) / old * p
    return x


def test_a_solver_takes_any_matrix_of_the_same_size_and_finds_the_rows_once():
    jitted, b = ix.jit(conjugate_gradients), np.arange(9.0)
    for middle in (3.0, 4.0):
        a = sp.diags([-1.0, middle, -1.0], [-1, 0, 1], shape=(9, 9), format="csr")
        np.testing.assert_allclose(a @ jitted(a, b), b, atol=1e-9)
    assert jitted.cache_info().misses == 1
    before, _, after = str(ix.trace(conjugate_gradients, a, b)).partition("while")
    assert "scan" in before and "scan" not in after


def test_the_cpu_shares_a_csr_products_rows_and_keeps_scipys_bits():
    a, x = sp.random_array((3000, 3000), density=0.01, format="csr", rng=0), RNG.normal(size=3000)
    assert "none depends on another" in ix.trace(lambda a, x: a @ x, a, x).explain()
    check(lambda a, x: a @ x, a, x, back_ends=["fused"])


@pytest.mark.parametrize("name", BACK_ENDS)
@pytest.mark.parametrize(("array", "bad"), [("indices", 4), ("indices", -1), ("indptr", 99)])
def test_a_broken_matrix_raises(array, bad, name):
    a = sp.csr_array(DENSE)
    getattr(a, array)[1] = bad
    with pytest.raises((IndexError, ValueError), match="sparse matrix"):
        ALL_BACK_ENDS[name](lambda a, x: a @ x)(a, X[:, 0])


def test_transforms_and_the_gpu():
    a = sp.csr_array(DENSE)
    np.testing.assert_allclose(ix.grad(lambda x: (Y.T * (a @ x)).sum())(X[:, :2]), DENSE.T @ Y.T)
    np.testing.assert_allclose(ix.vmap(lambda x: a @ x)(X.T), (DENSE @ X).T)
    np.testing.assert_allclose(ix.jit(lambda x: a @ x, device="cuda-sim")(X), DENSE @ X)


def test_a_matrix_can_be_returned():
    result = ix.jit(lambda a: 2 * a.T)(sp.csr_array(DENSE))
    assert type(result) is sp.csc_array and (result.toarray() == 2 * DENSE.T).all()
