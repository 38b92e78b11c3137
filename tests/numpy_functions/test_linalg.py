"""`np.linalg` and `np.fft`. They run NumPy's own loops, so most lines must agree bit for bit."""

import numpy as np
import pytest
from support.harness import check
from support.snippets import suite

import ixir as ix

DTYPES = ["int16", "float32", "float64", "complex64"]

test_linear_systems = suite(
    """
    np.linalg.solve(s, m), np.linalg.solve(s.T, m[:, 0]), np.linalg.solve([s, s.T], m), np.linalg.solve(s, [m, f])
    np.linalg.solve([s, s[::-1]], v[:4]), np.linalg.solve(s, m[:, :0]), np.linalg.solve(s[:0, :0], e)
    np.linalg.inv(s), np.linalg.inv(np.array([[s, s.T], [s[::-1], s]]).swapaxes(0, 1)), np.linalg.inv(s[None][:0])
    np.linalg.det(s), np.linalg.det(t[..., :3, :2][:, :2]), np.linalg.det(s[:0, :0]), np.linalg.slogdet(s)
    np.linalg.slogdet(t[:, :2, :2]).logabsdet, np.linalg.slogdet(s * 0)
    p = s @ s.conj().T; np.linalg.cholesky(p), np.linalg.cholesky([p, 2 * p], upper=True)
    ~ np.linalg.matrix_power(s, -2)
    = np.linalg.tensorsolve(s.reshape(4, 2, 2), v[:4]), np.linalg.tensorsolve(s.reshape(2, 4, 2), v[:4], axes=(0, 2))
    = np.linalg.tensorinv(s.reshape(2, 2, 4)), np.linalg.tensorinv(s.reshape(4, 2, 2), ind=1)
    np.linalg.outer(v, i)
    = np.linalg.cross(t, t[::-1], axis=1)
    ! np.linalg.inv(s * 0)
    ! np.linalg.solve([s, s * 0], m)
    ! np.linalg.solve(s, v)
    ! np.linalg.solve(s, z)
    ! np.linalg.inv(m)
    ! np.linalg.det(v)
    ! np.linalg.det(s.real.astype(np.float16))
    ! np.linalg.cholesky(s * 0)
    =! np.linalg.tensorsolve(t, v[:2])
    =! np.linalg.tensorinv(s, 0)
    ! np.linalg.outer(m, v)
    ! np.linalg.cross(v[:2], v[:2])
    """,
    "float64",
    dtypes=DTYPES,
)

test_factorisations = suite(
    """
    np.linalg.eigh(s), np.linalg.eigh([s, s.T], "u").eigenvectors
    np.linalg.eigvalsh(s), np.linalg.eigvalsh(s, UPLO="U")
    np.linalg.svd(m), np.linalg.svd(t, full_matrices=False), np.linalg.svd(f.T, compute_uv=False), np.linalg.svdvals(t)
    ~ np.linalg.svd(s, hermitian=True), np.linalg.svd(s, compute_uv=False, hermitian=True), np.linalg.svd(e).S
    np.linalg.qr(m), np.linalg.qr(m.T).Q, np.linalg.qr(m, "r"), np.linalg.qr(e)
    np.linalg.qr(f, mode="raw")
    ? np.linalg.qr(m, "economic"), m
    = np.linalg.qr(t.mT, "complete"), np.linalg.qr(m, "complete")
    = np.linalg.lstsq(m.T, v[:5]), np.linalg.lstsq(m, f, rcond=0.3), np.linalg.lstsq(m.T * 0, f.T)
    = np.linalg.lstsq(e, v[:0]), np.linalg.lstsq(m.T, m.T[:, :0])
    np.linalg.lstsq(m.T, v[:5], rcond=h / 99)
    ~ np.linalg.pinv(m), np.linalg.pinv(t, rcond=[0.1, h]), np.linalg.pinv(s, hermitian=True), np.linalg.pinv(m, rtol=h)
    ~ np.linalg.pinv(m + 0.0, rtol=None), np.linalg.pinv(e).shape
    np.linalg.matrix_rank(m), np.linalg.matrix_rank(t, tol=k), np.linalg.matrix_rank(v)
    np.linalg.matrix_rank(m, rtol=h)
    np.linalg.matrix_rank(s, hermitian=True), np.linalg.matrix_rank(np.outer(v, w))
    ~ np.linalg.cond(m), np.linalg.cond(t, -2), np.linalg.cond(s, 1), np.linalg.cond([s, s * 0], "fro")
    ! np.linalg.eigh(s, "X")
    ! np.linalg.svd(m * np.nan)
    ! np.linalg.eigvals(s * np.inf)
    ! np.linalg.qr(m, "other")
    ! np.linalg.lstsq(m, v)
    ! np.linalg.lstsq(t, v)
    ! np.linalg.pinv(m, 0.1, rtol=0.1)
    ! np.linalg.matrix_rank(m, 1, rtol=1)
    ! np.linalg.cond(e)
    """,
    "float64",
    dtypes=DTYPES,
)

test_transforms = suite(
    """
    = np.fft.fft(v), np.fft.fft(f, 3, 0), np.fft.fft(t, n=6, axis=1, norm="ortho"), np.fft.fft(e), np.fft.fft(e, 2, 0)
    np.fft.ifft(m), np.fft.ifft(f, k, norm="forward"), np.fft.fft(v, norm="forward"), np.fft.ifft(v[:3], u[2] + 2)
    = np.fft.rfft(v.real), np.fft.rfft(m.real, axis=0), np.fft.rfft(v.real, 12, norm="ortho"), np.fft.ihfft(m.real, 4)
    ~ np.fft.rfft(v.real[keep]), np.fft.rfft(m.real), np.fft.ihfft(v.real, norm="forward")
    np.fft.irfft(v), np.fft.irfft(f, 5, 0, "ortho"), np.fft.hfft(v), np.fft.hfft(m, 3, norm="forward")
    np.fft.fft2(m), np.fft.ifft2(t, (2, 5)), np.fft.fftn(t), np.fft.ifftn(t, (-1, 2), (2, 0), "ortho")
    np.fft.fftn(m, axes=())
    = np.fft.rfft2(f.real), np.fft.rfftn(t.real, axes=(2, 0)), np.fft.fftn(t, (3, 3)), np.fft.fftn(m, (None, 2), (0, 0))
    np.fft.irfft2(m), np.fft.irfftn(t), np.fft.irfftn(t, (3, 5), (0, 1)), np.fft.fft2(t, axes=(0, 1))
    o = np.zeros_like(m, complex); np.fft.fft(m, axis=0, out=o) is o, np.fft.fft2(m, out=o) is o, o
    o = np.zeros_like(m, complex); np.fft.ifft2(m, out=o) is o, np.fft.ifftn(o, out=o) is o, o
    np.fft.fftshift(m), np.fft.ifftshift(t, 1), np.fft.fftshift(v), np.fft.ifftshift(f, (0, 1))
    np.fft.fftfreq(len(v), h), np.fft.fftfreq(6), np.fft.rfftfreq(len(v), d=v[0].real + 9), np.fft.rfftfreq(k)
    ! np.fft.fft(v, 0)
    ! np.fft.fft(v[u > 9])
    ! np.fft.irfft(v[:1])
    ! np.fft.fft(v, axis=1)
    ! np.fft.fft(z)
    ! np.fft.fft(v, norm="other")
    ! np.fft.rfft(v * 1j)
    ! np.fft.fft(v, out=np.zeros(3, complex))
    ! np.fft.fft(v, out=np.zeros_like(v, float))
    ! np.fft.fftn(m, (2,), (0, 1))
    ! np.fft.fftfreq(h)
    """,
    "float64",
    dtypes=[*DTYPES, "float16", "bool"],
)

ROTATION, STRETCH = np.array([[0.0, -2.0], [1.0, 0.5]]), np.array([[3.0, 1.0], [0.5, 1.0]])


@pytest.mark.parametrize("a", [ROTATION, STRETCH, np.float32([STRETCH, ROTATION]), STRETCH * 1j])
def test_eigenvalues_are_real_or_complex_as_the_data_say(a):
    def modes(a):
        values, vectors = np.linalg.eig(a)
        leading = vectors[..., np.argmax(abs(values)) % 2].real
        return (
            values,
            np.linalg.eig(a),
            np.sort(np.linalg.eigvals(a).real),
            leading,
            np.real(vectors)[0],
            values.imag + 1,
        )

    check(modes, a, back_ends=["interpreter", "fused"])


def test_a_failure_in_a_loop_keeps_the_earlier_writes():
    def descend(a, out):
        for i in range(len(out)):
            if i % 2 == 0:
                out[i] = np.linalg.solve(a - i * np.eye(2), out[i - 1] + 1)

    check(descend, np.diag([4.0, 9.0]), np.zeros((8, 2)), raises=np.linalg.LinAlgError)


def test_nan_is_no_failure():
    check(lambda a: np.linalg.inv(a), np.array([[[np.nan, 1], [2, 3]], [[1, 2], [3, 4]]]))


@pytest.mark.parametrize("function", [np.linalg.inv, np.linalg.eigvalsh, np.linalg.det, np.fft.fft2])
def test_threads_share_a_stack(function):
    x = np.random.default_rng(0).normal(size=(5, 101, 6, 6))[::-1].swapaxes(0, 1)
    assert "threaded" in ix.trace(function, x).explain()
    check(function, x, back_ends=["fused"])


def test_a_transform_down_columns_copies_nothing():
    assert "1 kernel, 0 bytes" in ix.trace(lambda x: np.fft.fft(x, axis=0), np.ones((8, 9), complex)).explain()


@pytest.mark.parametrize("place", [None, 0, 1234, 2999])
def test_one_singular_matrix_in_a_long_stack(place):
    stack = np.random.default_rng(0).random((3000, 3, 3)) + np.eye(3)
    if place is not None:
        stack[place] = 1
    error = None if place is None else np.linalg.LinAlgError
    check(lambda a: np.linalg.inv(a), stack, back_ends=["fused"], raises=error)
    check(lambda a: np.linalg.inv(a.reshape(30, 100, 3, 3).swapaxes(0, 1)), stack, back_ends=["fused"], raises=error)


def test_a_singular_matrix_that_vmap_skips_does_not_fail():
    def inverse(a):
        return np.linalg.inv(a) if a[0, 0] else a

    stack = np.tile([np.zeros((2, 2)), 2 * np.eye(2)], (100, 1, 1))
    np.testing.assert_array_equal(ix.jit(ix.vmap(inverse))(stack), stack / 4)


@pytest.mark.parametrize(("side", "is_threaded"), [(3, False), (24, True)])
def test_threads_share_only_matrices_that_outlast_the_librarys_lock(side, is_threaded):
    program = ix.trace(lambda a: np.linalg.det(a), ix.Spec((9999, side, side), float))
    assert ("threaded" in program.explain()) == is_threaded
