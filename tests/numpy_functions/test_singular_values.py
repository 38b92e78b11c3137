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


def test_hard_matrices():
    pytest.importorskip("jax")
    rng = np.random.default_rng(0)
    dense, line = rng.standard_normal((24, 17)), np.arange(17.0)
    hilbert = 1 / (np.arange(24)[:, None] + line + 1)
    stack = np.array([dense, np.ones((24, 17)), hilbert, dense * 10**-line, dense[:, :2] @ dense[:2]])
    scales = np.array([1, 1e300, 1e-250])[:, None]
    check(lambda x: np.array(norms(x)) / scales, stack * scales[..., None, None], atol=1e-13, back_ends=["xla"])


@pytest.mark.parametrize("back_end", ["xla", "cuda-sim"])
def test_targets_without_lapack_have_their_own_loops(back_end):
    pytest.importorskip("jax" if back_end == "xla" else "llvmlite")
    x = np.array([[3, 1j, 0], [-1, 2, 0.5], [0, 0, 0], [4, 4j, 1]])
    check(lambda x: np.linalg.svdvals(x[x[:, 0] != 0][:, :2]), x, rtol=1e-14, back_ends=[back_end])
    special = np.array([np.zeros((2, 2)), np.diag([1, np.inf]), np.diag([-1e308, 0])])
    check(np.linalg.svdvals, special, rtol=1e-15, back_ends=[back_end])
    check(np.linalg.svdvals, special * np.nan, raises=np.linalg.LinAlgError, back_ends=[back_end])


def test_vmap():
    x = np.random.default_rng(1).standard_normal((3, 2, 4))
    np.testing.assert_array_equal(ix.vmap(lambda x: np.linalg.norm(x, 2))(x), norms(x)[0])
