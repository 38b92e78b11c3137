"""The matrix norms that need singular values."""

import numpy as np
import pytest
from support.harness import check
from support.snippets import suite

import ixir as ix

test_norms = suite(
    """
    ~ np.linalg.norm(t, "nuc", (2, 0), keepdims=True)
    =~ np.linalg.norm(m, 2)
    = np.linalg.norm(e, "nuc"), np.linalg.matrix_norm(t[:0], ord=k)
    =! np.linalg.norm(e, -2)
    =! np.linalg.norm(m * np.nan, 2)
    ! np.linalg.norm(m.real.astype(np.float16), 2)
    """,
    "float32",
    dtypes=["float32", "complex128"],
)


def norms(x):
    return [np.linalg.matrix_norm(x, ord=order) for order in (2, -2, "nuc")]


def test_diagonal_matrices_are_exact():
    diagonals = [(0, 0, 0), (1, 1, 1), (3, -1e-200, 0.1), (1e308, 0, 0), (5e-324, 0, 0), (1, np.inf, 2)]
    got = ix.jit(norms)(np.array([np.diag(diagonal) for diagonal in diagonals]))
    expected = [[0, 1, 3, 1e308, 5e-324, np.nan], [0, 1, 1e-200, 0, 0, np.nan], [0, 3, 3.1, 1e308, 5e-324, np.nan]]
    np.testing.assert_array_equal(got, expected)


def test_hard_matrices():
    rng = np.random.default_rng(0)
    dense, line = rng.standard_normal((24, 17)), np.arange(17.0)
    hilbert = 1 / (np.arange(24)[:, None] + line + 1)
    stack = np.array([dense, np.ones((24, 17)), hilbert, dense * 10**-line, dense[:, :2] @ dense[:2]])
    scales = np.array([1, 1e300, 1e-300])[:, None]
    check(lambda x: np.array(norms(x)) / scales, stack * scales[..., None, None], atol=1e-13, back_ends=["fused"])


def test_vmap_and_grad():
    x = np.random.default_rng(1).standard_normal((3, 2, 4))
    np.testing.assert_allclose(ix.vmap(lambda x: np.linalg.norm(x, 2))(x), norms(x)[0], rtol=1e-14)
    with pytest.raises(ix.TraceError, match="the gradient of singular values"):
        ix.grad(lambda x: np.linalg.norm(x, "nuc"))(x[0])
