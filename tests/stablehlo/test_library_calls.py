"""Exports that use StableHLO's `fft`, `cholesky` and `triangular_solve`: on XLA, and loaded again."""

import itertools

import numpy as np
import pytest
from support.harness import ALL_BACK_ENDS, assert_same, check

import ixir as ix

pytest.importorskip("jax")

RNG = np.random.default_rng(0)
A = RNG.normal(size=(2, 4, 4)) + 1j * RNG.normal(size=(2, 4, 4))


def transforms(z):
    x = z.real
    plain = np.fft.fft(z, 3), np.fft.ifftn(z, norm="ortho"), np.fft.fft(x.astype(np.float32), 6, axis=1) > 0
    return *plain, np.fft.rfft(x), np.fft.rfft2(x, (3, 5)), np.fft.irfft(z), np.fft.irfft(z, 5, 0)


def systems(a):
    gram, real = a @ a.conj().mT, a[0].real
    solved = np.linalg.solve(a, real[0]), np.linalg.solve(real, a[..., :2].imag), np.linalg.inv(real)
    return (
        *solved,
        np.linalg.det(a),
        *np.linalg.slogdet(a.real),
        np.linalg.cholesky(gram),
        np.linalg.cholesky(gram, upper=True),
    )


@pytest.mark.parametrize(
    ("function", "operations"), [(transforms, ["fft"]), (systems, ["cholesky", "triangular_solve"])]
)
def test_exports_agree_with_numpy(function, operations):
    text = ix.trace(function, A).mlir("stablehlo")
    assert all(f"stablehlo.{name}" in text for name in operations)
    check(function, A, atol=1e-12, back_ends=["xla"])
    assert_same(ix.load(text)(A), function(A), atol=1e-12)


def test_run_time_sizes():
    def corner(a, n):
        block = a[: n[0], : n[0]]
        return np.linalg.solve(block, block + 1), np.linalg.det(block), np.linalg.cholesky(block @ block.T)

    check(corner, A[0].real, np.array([3]), atol=1e-12, back_ends=["xla"])
    with pytest.raises(ix.TraceError, match=r"np\.fft\.fft in StableHLO"):
        ix.trace(lambda x: np.fft.fft(x[x > 0]), A.real).mlir("stablehlo")


@pytest.mark.parametrize("function", [np.linalg.inv, np.linalg.cholesky])
def test_a_failure_sets_the_status(function):
    check(function, np.array([np.eye(2), [[1, 2], [2, 4]]]), raises=np.linalg.LinAlgError, back_ends=["xla"])


def test_loading_every_form_of_triangular_solve():
    kind = "tensor<2x4x4xcomplex<f64>>"
    forms = [*itertools.product((True, False), (True, False), (True, False), ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"))]
    lines = [
        f'%{i} = "stablehlo.triangular_solve"(%a, %b) {{left_side = {left}, lower = {lower}, '.lower()
        + f"unit_diagonal = {unit}, ".lower()
        + f"transpose_a = #stablehlo<transpose {how}>}} : ({kind}, {kind}) -> {kind}"
        for i, (left, lower, unit, how) in enumerate(forms)
    ]
    names, kinds = ", ".join(f"%{i}" for i in range(len(forms))), ", ".join([kind] * len(forms))
    text = f"func.func @main(%a: {kind}, %b: {kind}) -> ({kinds}) {{ {' '.join(lines)} return {names} : {kinds} }}"
    for x, (left, lower, unit, how) in zip(ALL_BACK_ENDS["interpreter"](ix.load(text))(A, A[::-1]), forms):
        triangle = np.where(unit & np.eye(4, dtype=bool), 1, np.tril(A) if lower else np.triu(A))
        triangle = {"NO_TRANSPOSE": triangle, "TRANSPOSE": triangle.mT, "ADJOINT": triangle.mT.conj()}[how]
        np.testing.assert_allclose(triangle @ x if left else x @ triangle, A[::-1], atol=1e-11)
