import numpy as np
import pytest
from support.snippets import agree, arguments, suite

test_reductions = suite(
    """
    m.sum(), np.sum(f, 0), np.sum(t, (0, 2), keepdims=True), np.sum(t, 1)
    m.sum(dtype=np.complex64), np.sum(e, 0), z.sum()
    np.sum(m, 1, where=mask), m.sum(initial=k), np.sum([v, w], axis=k - 2), np.sum(m, ())
    o = np.zeros(5, complex); np.sum(m, 0, out=o) is o, o
    ~ np.prod(v), m.prod(1, keepdims=True), np.prod(m, 0, where=mask, initial=2), np.prod(s, dtype=complex), np.prod(e)
    m.max(), np.min(f, 1), np.amax(t, (0, 1), keepdims=True)
    np.amin(z), m.min(0, where=mask, initial=1), e.max(initial=z)
    o = np.zeros(4, m.dtype); m.max(1, out=o)
    m.any(), np.all(f, 0), np.any(t, -1, keepdims=True), np.all(m, where=mask), e.all(), np.any(m, 0, np.zeros(5))
    m.argmax(), np.argmin(f), np.argmax(t, 1), t.argmin(axis=0, keepdims=True), np.argmax(m, keepdims=True), z.argmax()
    o = np.zeros(4, np.int32); np.argmin(m, 1, out=o)
    np.cumsum(f), m.cumsum(1), np.cumsum(t, axis=0), v.cumsum(dtype=complex), np.cumsum(z), np.cumsum(e, 0)
    ~ np.cumprod(v), m.cumprod(0), np.cumprod(m, 1, complex, np.zeros((4, 5), complex))
    np.cumulative_sum(v, include_initial=True), np.cumulative_sum(m, axis=1), np.cumulative_prod(v[:3])
    ? np.ptp(m), np.ptp(f, 1, keepdims=True)
    ! e.max()
    ! v[u > 9].min()
    ! v[u > 9].argmax()
    ! m.max(where=mask)
    ! m.sum(2)
    ! m.sum((0, 0))
    ! np.sum(m, 0, out=np.zeros(3))
    ! np.argmax(m, 0, out=np.zeros(5))
    """,
    "float32",
)

test_statistics = suite(
    """
    ~ m.mean(), np.mean(f, 0), np.mean(t, (0, 2), keepdims=True), np.mean(m, 1, where=mask), v.mean(dtype=np.complex64)
    ~ o = np.zeros(5, complex); np.mean(m, 0, out=o) is o, o, np.mean(e, 0), np.mean(z)
    ~ m.var(), np.var(f, 1, ddof=1), np.var(t, (0, 1), keepdims=True)
    ~ np.var(m, 0, where=mask), np.var(v, ddof=k), v.var(ddof=9)
    ~ m.std(), np.std(f, 0, correction=1), np.std(m, 1, mean=m.mean(1, keepdims=True)), np.std(v, dtype=complex)
    ~ o = np.zeros(4); np.std(m.real, 1, out=o) is o, o
    ~ np.average(m), np.average(v, weights=u), np.average(m, 0, i, returned=True), np.average(m, 1, mask, keepdims=True)
    =~ np.cov(m), np.cov(v, w), np.cov(f, rowvar=False, bias=True)
    ~ np.cov(v, ddof=0), np.cov(v, w, fweights=u, aweights=u + h)
    =~ np.cov(m, dtype=complex), np.corrcoef(m)
    ~ np.corrcoef(v, w)
    ~ np.linalg.norm(t), np.linalg.norm(m, axis=1)
    ~ np.linalg.norm(m, "fro", keepdims=True), np.linalg.norm(t, 1, (2, 0))
    ~ [np.linalg.norm(v, order) for order in (0, 1, k, 3, h, -1, np.inf, -np.inf)]
    ~ [np.linalg.norm(m, order) for order in (1, -1, np.inf, -np.inf)]
    ~ np.linalg.vector_norm(t, axis=(0, 1)), np.linalg.vector_norm(m, ord=1), np.linalg.matrix_norm(t)
    ! np.average(v, weights=u * 0)
    ! np.average(m, weights=i)
    ! np.linalg.norm(t, 1)
    ! np.linalg.norm(v, "fro")
    ! np.cov(t)
    """,
    "float64",
)

test_differences = suite(
    """
    np.diff(v), np.diff(f, 2, 0), np.diff(t, k), np.diff(v, 9), np.diff(m, prepend=z, append=s), np.diff(v, 0) is v
    ? np.ediff1d(m), np.ediff1d(v, to_end=z, to_begin=w[:2])
    ~ np.trapezoid(v), np.trapezoid(m, i, axis=0), np.trapezoid(m, dx=h)
    ?~ np.gradient(v), np.gradient(f, h), np.gradient(m, 2.0, axis=1, edge_order=2)
    ~ [np.convolve(v, s[0], mode) for mode in ("full", "same", "valid")], np.convolve(i, v, "same")
    ~ [np.correlate(s[0], v, mode) for mode in ("full", "same", "valid")], np.correlate(v, s[0], "same")
    ?~ np.gradient(m * 1.0, np.arange(4) ** 2, axis=0), np.gradient(v * 1.0, np.arange(7.0) ** 2, edge_order=2)
    ?~ np.unwrap(m.real * 3.0), np.unwrap(u * 5, period=k * 2), np.unwrap(f.real * 1.0, h, 0, period=1)
    ! np.diff(z)
    ! np.convolve(v, v[u > 9])
    """,
    "float32",
)

test_sorting = suite(
    """
    np.sort(v), np.sort(f, 0), np.sort(t, None), np.sort(m, kind="stable"), np.sort(e, stable=True)
    np.argsort(v, kind="stable"), f.argsort(0, "stable"), np.argsort(t, None, stable=True), np.argsort(z)
    x = f.copy("K"); x[1:].sort(); x.sort(axis=0); x
    np.partition(v, 3)[3], v[np.argpartition(v, k)[k]], np.sort(np.partition(m, 1, axis=0)[:2], 0), np.lexsort((v, u))
    x = np.sort(v); np.searchsorted(x, m), x.searchsorted(w, "right"), np.searchsorted(x, h), np.searchsorted(x[:0], w)
    np.searchsorted(v, f, sorter=v.argsort(stable=True)), np.searchsorted([0, 1, 2], v, side="right")
    np.searchsorted(v[u > 9], z)
    np.unique(m), np.unique(f, return_index=True, return_inverse=True, return_counts=True), np.unique(e), np.unique(z)
    = np.unique(m[:, :2] > 0, True, True, True, axis=0), np.unique(m[:2], axis=1).copy()
    tuple(np.unique_counts(v)), tuple(np.unique_inverse(m)), tuple(np.unique_all(v)), np.sort(np.unique_values(v))
    np.isin(m, v), np.isin(v, [0, k], invert=True), np.isin(z, v), np.isin(f, np.tile(w, 5))
    np.union1d(v, i), np.intersect1d(v, m, return_indices=True), np.setdiff1d(m, v[:2])
    ~ np.median(v), np.median(f, 0), np.median(t, (0, 2), keepdims=True), np.median(m, 1, np.zeros(4, complex))
    ?~ np.quantile(v, 0.3), np.percentile(m, [10, 50, 100], axis=1)
    ?~ np.quantile(t, h, (0, 1), keepdims=True), np.quantile(v, 1)
    ?~ [np.quantile(m, 0.4, method=how) for how in ("lower", "higher", "nearest", "midpoint")]
    ! np.sort(z)
    ! np.sort(v, kind="other")
    ! np.partition(v, 7)
    ! np.searchsorted(m, 1)
    ! np.searchsorted(v, 1, "middle")
    ! np.quantile(v.real * 1.0, h * 3)
    """,
    "float32",
)

test_bins = suite(
    """
    np.bincount(u), np.bincount(u, v), np.bincount(u, minlength=9), np.bincount(u[:0], minlength=k), np.bincount(keep)
    np.bincount(u * 1000).nonzero(), np.bincount(u % 3, weights=w, minlength=3)
    np.bincount(u.astype(np.uint8)).argmax()
    np.histogram(m), np.histogram(v, 3, (0, k)), np.histogram(m, [-1, 0, 1, 4]), np.histogram(z, 2), np.histogram(e, 2)
    ~ np.histogram(m, 4, density=True), np.histogram(m, 3, weights=f), np.histogram(v, np.sort(u), weights=u * h)
    np.histogram_bin_edges(v, k), np.histogram(v, 4, range=(h, h))
    np.digitize(m, [0, 1, 1, 3]), np.digitize(v, np.sort(w)[::-1], right=True), np.digitize(h, np.sort(w))
    ~ np.interp(m, np.arange(7) - 1.25, v), np.interp(h, [0, 1], v[:2])
    ~ np.interp(v, [0, 1, 2], w[:3], left=k, right=-1)
    ~ np.interp(v, [1], [z]), np.interp(m, [0, 1.5, 5], v[:3] * 1j, period=3), np.interp(v, np.sort(u), w)
    ! np.bincount(i)
    ! np.bincount(i.astype(np.uint64))
    ! np.bincount(j)
    ! np.bincount(u * 1.0)
    ! np.bincount(u, i)
    np.histogram(v, u.max()), np.histogram(v, "sturges")
    ! np.histogram(v, "other")
    ! np.histogram(v, 0)
    ! np.histogram(v, 3, (k, 0))
    ! np.histogram(v, i)
    ! np.histogram(v * np.nan)
    ! np.digitize(v, i)
    ! np.interp(h, v, i)
    """,
    "float64",
    dtypes=["bool", "int8", "int64", "uint16", "float16", "float32", "float64"],
)


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
def test_estimated_bins(dtype):
    lines = """
    np.histogram(m, "auto"), np.histogram(e, "auto"), np.histogram(v, "fd", (8, 9))
    [np.histogram_bin_edges(t, rule, (0, 4)) for rule in ("sqrt", "sturges", "rice", "scott", "fd")]
    np.histogram(m, "doane"), np.histogram(v[:2], "doane"), np.histogram(t, "stone"), np.histogram(v, "stone", (8, 9))
    """
    agree(lines, dtype, compiled=0)


def test_complex_samples():
    lines = """
    np.histogram(m.real + 0j, 5), np.histogram(m, 3, (0, 2)), np.histogram(v, np.sort(w)), np.histogram(z, "sqrt")
    ~ np.histogram(v.real * (1 + 1j), 3, density=True), np.histogram(m, [-1, 0, 1, 4], weights=f)
    ? np.histogram([z * 0, 1 + 1j, 0.5 - 3j])
    ? np.histogram(m, "sturges")
    """
    agree(lines, "complex64", compiled=0)


test_quantile_methods = suite(
    """
    ~ [np.quantile(m, [0, 0.1, 0.5, 0.8, 1], 1, method=how) for how in ("inverted_cdf", "closest_observation")]
    ~ [np.percentile(v, [0, 30, 300 / 7, 100], method=how) for how in ("averaged_inverted_cdf", "hazen", "weibull")]
    ~ [np.nanquantile(m, h, 0, method=f"{how}_unbiased") for how in ("median", "normal")]
    ~ np.quantile(v, 0.3, method="interpolated_inverted_cdf")
    np.quantile(v, [0, 0.3, 1], weights=u, method="inverted_cdf")
    np.nanpercentile(m, 40, 0, weights=abs(f) + 1, method="inverted_cdf")
    ! np.quantile(v, h, weights=u)
    ? np.quantile(v, h, weights=u * 0, method="inverted_cdf")
    ! np.quantile(v, h, method="other")
    """,
    "float32",
    dtypes=["int8", "float32"],
)

test_core_axes_and_paths = suite(
    """
    np.matmul(s, m, axes=[(0, 1), (0, 1), (1, 0)]), np.matmul(t, t, axes=[(0, 2), (2, 0), (0, 1)])
    np.matmul(s, i, axes=[(1, 0), 0, 0]), np.matmul(t, m, order="F"), np.matmul(s, m, signature="DD->D")
    np.matmul(s, m, out=np.zeros((2, 4, 5), complex)), np.matvec(t, i, out=np.zeros((2, 3), complex))
    np.vecdot(m, f, axis=k - 2, keepdims=True), np.vecdot(m, f.T, axes=[0, 1]), np.vecmat(i, m, dtype=complex)
    = np.einsum("i,i", v, w, optimize=True), np.einsum(",", z, z, optimize=True)
    = np.einsum("ij,jk->ki", s, m, optimize=True), np.einsum("ij,k->", s, i, optimize="optimal")
    np.einsum("ij,jk,k", s, m, u[u > 0], optimize=["einsum_path", (0, 1), (0, 1)])
    =? np.cross(m[:, :2], v[:3])
    ! np.matmul(s, m, axis=0)
    ! np.matmul(s, m, where=True)
    ! x = s.copy(); x @= s[0]; x
    ! np.einsum("ij,jk", m, m, optimize=True)
    """,
    "float32",
    dtypes=["bool", "int8", "float32", "complex64"],
)

test_products = suite(
    """
    m @ f.T, np.matmul(s, m), v @ w, s @ i, t @ m, i @ m, np.matmul(t, t.mT), e.T @ e, np.matmul(s, s, dtype=complex)
    = np.matmul(np.stack([t, t]).swapaxes(0, 1), m).strides
    o = np.zeros((4, 5), complex); np.matmul(s, m, out=o) is o, o
    np.dot(v, w), s.dot(m), np.dot(t, t.mT), np.dot(t, i)
    np.dot(m, k), np.dot(z, z), np.dot(s, m, out=np.zeros_like(m))
    np.outer(v, m), np.outer(v, i, out=np.zeros((7, 4), complex)), np.inner(m, f)
    np.vdot(m, f), np.vecdot(m, f, axis=0)
    np.tensordot(m, f), np.tensordot(t, m, 1), np.tensordot(t, t, ((0, 2), (0, -1)))
    np.tensordot(v, i, 0), np.tensordot(s, m, (0, 0))
    np.kron(s[:2], j), np.kron(v, j), np.linalg.multi_dot([s, s, m])
    np.linalg.matrix_power(s[:2, :2], 3), np.linalg.matrix_power(s, 0)
    =? np.cross(m[:, :3], v[:3]), np.cross(t, t[::-1], axis=1)
    np.einsum("ij,jk", s, m), np.einsum("ij,ij->i", m, f), np.einsum("i,j->ji", v, i), np.einsum("bij,bkj->bik", t, t)
    np.einsum("ii", s), np.einsum("ii->i", s), np.einsum("ji", m)
    np.einsum("...j->...", t), np.einsum("ij->", f), np.einsum("", z)
    np.einsum("...i,i...->...", s, s), np.einsum("i,ij,j", i, s, s[0], optimize=True)
    np.einsum("ij,j->ij", m, v[:1])
    np.einsum(s, [0, 1], m, [1, 2], [2, 0]), np.einsum(t, [..., 1], i, [1])
    np.einsum("ij,->j", m, z), np.einsum("ij,jk", f.T, s, order="C")
    np.einsum("i,i", v, w, dtype=complex), np.einsum("ij->j", m, out=np.zeros(5, complex)), np.einsum("ij,ij->ij", f, f)
    x = s.copy(); np.einsum("ii->i", x)[:] = 1; x
    np.matvec(s, i), np.vecmat(s[0], m)
    ! m @ m
    ! z @ v
    ! np.dot(m, v)
    ! np.tensordot(m, s)
    ! np.dot(s, m, out=np.zeros_like(f, order="F"))
    ! np.einsum("ij,jk", m, m)
    ! np.einsum("ii", m)
    ! np.einsum("i->j", v)
    ! np.einsum("i", m)
    """,
    "float32",
)


def with_nans(dtype):
    given = arguments(dtype)
    given["v"][[1, 4]] = np.nan
    given["w"][[0, 5]] = np.inf, -np.inf
    given["m"][2], given["m"][0, 1] = np.nan, np.nan
    if given["v"].dtype.kind == "c":
        given["v"][[2, 6]] = complex(1, np.nan), complex(np.nan, np.nan)
    return given


NANS = """
    v.max(), m.min(1), v.argmax(), m.argmin(0), w.argmax()
    np.nanmax(m, 1), np.nanmin(v), np.nanargmax(v), np.nanargmin(m, 0)
    np.nansum(m, 0), np.nancumsum(v), np.nancumprod(v), np.nanprod(m, 1, keepdims=True)
    ~ np.nanmean(m, 1), np.nanmean(v), np.nanvar(m, 0, ddof=2), np.nanstd(m, axis=1), np.nanstd(v)
    np.sort(v), v.argsort(stable=True), np.searchsorted(np.sort(v), v), np.searchsorted(np.sort(v), v, "right")
    np.unique(v, return_counts=True)[1], np.unique(v, equal_nan=False), np.isin(v, v), np.isin(v, np.tile(v, 5))
    ~ np.median(v.real), np.median(m.real, 1), np.nanmedian(m.real, 1)
    ~ np.nanquantile(v.real, 0.4), np.percentile(m.real, 30, 1)
    np.isclose(v, v), np.isclose(v, v, equal_nan=True), np.isclose(w, w)
    np.array_equal(v, v), np.array_equal(v, v, True)
    np.nan_to_num(v), np.nan_to_num(w), np.nan_to_num(w, posinf=k)
    np.isposinf(w.real), np.isneginf(w.real), np.clip(v, 0, 1)
    np.interp(v.real, np.arange(7) - 2.0, w.real), np.histogram(v.real, 3, (0, 2)), np.convolve(u * 1.0, w.real[:2])
    ~ w.real**h, np.power(w.real, 0.5), np.signbit((-0.0 * u) ** h)
    ~ np.nanpercentile(m.real, [10, 50], axis=0)
    ! np.nanargmax(m, 1)
"""


def test_real_nans():
    agree(NANS, "float64", make=with_nans)


def test_complex_nans():
    agree(NANS, "complex64", make=with_nans, compiled=0)
