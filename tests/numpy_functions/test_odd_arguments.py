"""Arguments that few would write, and that NumPy takes or rejects all the same."""

import numpy as np
import pytest
from support.harness import check
from support.snippets import agree

LINES = """
    np.take(v, i * 9, mode=0), np.take(v, i, mode=None), np.astype(v, float, device="cpu")
    ? m.any(dtype=bool), m.all(0, None, None, True)
    np.concatenate([m.flat, v]), np.dot(a=m.flat, b=f.flat)
    np.tri(-k), np.tri(k, -1), np.tril_indices(-k), np.diag_indices(-k), np.mgrid[()], np.ogrid[3:k, :2]
    np.roll(v, h * 3), np.pad(m, 1, "maximum", stat_length=1.6), np.einsum(b"i,i", v, w), np.bincount(u[:0], u[:0], 3)
    np.unique(e, axis=0), np.unique(e, axis=1), np.unique(m[:, :0], axis=0, return_counts=True)
    np.dot(m * np.inf, 0), np.dot(-0.0 * v, k), np.dot(j, k, out=np.zeros((2, 2), np.float32))
    np.r_["0,2", v, w], np.r_["1,2,0", v, w], np.r_["-1", m, f], np.r_["0,3,-2", v, w], np.c_[0:7, v]
    ~ (-v) ** h, f ** (h * 3), (v * np.inf) ** h, np.signbit(((-0.0 * v) ** h).real)
    np.histogram(v.real, 2, (u.min().astype(np.int8), np.int8(3)))
    np.triu(s, h * 2), np.tri(k, k=-1.0), np.tril_indices(3, h * 2), np.lexsort(v), np.array_equal([v, w[:2]], v)
    np.fromiter(v, v.dtype), np.fromiter((x > 1 for x in u), int, 3), np.fromiter([], bool), np.fromiter(j, (float, 2))
    np.sort(m, True), np.delete(m, 1, True), np.swapaxes(m, True, 0), np.lexsort((m, f), True), np.tile(v, True)
    ~ np.average(m, True)
    ! np.fromiter(u, int, 8)
    ! np.fromiter(j, int)
    ! m.sum(True)
    ! m.mean((0, k > 1))
    ! m.take(i, True)
    ! np.concatenate([m, f], True)
    ! m.transpose(True, False)
    ! m[:, :1].squeeze(True)
    ! m.reshape(True, -1)
    ! np.zeros((k, True))
    ? np.round(u, 1, keep.copy())
    ? np.row_stack([v, w])
    ! x = e.copy(); x.put([0], [], mode="clip"); x
    ! np.take_along_axis(z, i * 0, 0)
    ! np.choose(keep, z)
    ! np.copyto(m.copy(), f, where=mask[None])
    ! np.unravel_index(u * 0, ())
    ! np.fill_diagonal([[k]], 1)
    ! np.roll(m, j, 0)
    ! np.pad(m, 1, "minimum", stat_length=-1)
    ! np.split(m, 2.5)
    ! np.sum(m, other=1)
    ! np.argmax(m, 0.0)
    ! np.cumsum(m, ())
    ! np.searchsorted(v[:2], 1, sorter=keep[:2])
    ! np.interp(u, [1, 2], [0, 1], left=w)
    ! np.linspace(0, k, 3, device="gpu")
    ! np.unique(z, axis=0)
    ! np.r_["x", v]
    ! np.add(v, w, v.copy(), out=v.copy())
    ! np.add(v, w, out=(v.copy(), v.copy()))
    ! np.divmod(u, 1, out=u.copy())
    ! np.add(v, w, signature="DD->D", dtype=complex)
    ! np.matmul.outer(s, s)
"""


@pytest.mark.parametrize("dtype", ["float16", "complex128"])
def test_like_numpy(dtype):
    agree(LINES, dtype, compiled=len(LINES))  # so large a step that one line is compiled


def test_a_root_with_a_run_time_exponent():
    check(lambda z, exponent: z**exponent, np.array([-4, complex(-4, -0.0), complex(9, -0.0), -2j]), 0.5, rtol=1e-15)
    check(lambda z, exponent: (z**exponent).real, np.array([-4 + 0j]), 0.5)
