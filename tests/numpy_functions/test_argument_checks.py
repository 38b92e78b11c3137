"""Arguments that NumPy's own tests and SciPy pass, and that NumPy takes or rejects in ways of its own."""

import numpy as np
import pytest
from support.harness import check
from support.snippets import agree

import ixir as ix
from ixir.frontend.numpy.releases import since

LINES = """
    np.delete(v, (0, 1)), np.delete(m, ((0, 1), (1, 3)), 1), np.insert(v, [], []), np.insert(v, keep, z)
    np.unique(np.stack([m, f, m], 2), axis=2), np.unique(t, axis=-1, return_inverse=True, return_counts=True)
    np.unique(v * np.nan, axis=0), np.isin(u, i, kind="table"), np.isin(v, w, kind="sort")
    np.histogram(v.real, []), np.histogram(v.real, [1]), np.histogram(v.real, [], weights=w)
    np.diag_indices(1j), np.diag_indices(h * 5), np.diag_indices(True), np.complex64(h, k), np.complex128(u[0], 2)
    np.equal(2**70, 2**70, keep.copy()), np.less(2**70, 2**71, keep.copy()), np.greater(k, -(2**70), keep.copy())
    np.ravel_multi_index([last, i[:0]], (3, 0)), np.roll(v, u[0].astype(np.uint64) + np.uint64(2**63 + 1))
    np.convolve(u, i, 2), np.correlate(u, i, k - 1), np.digitize(2**54 + u, [2**54 + 1, 2**54 - 1])
    np.quantile(keep, keep), np.quantile(u, [0, 1], method="averaged_inverted_cdf")
    np.quantile(u, h, weights=u, method="inverted_cdf"), np.percentile(u, 50, out=np.zeros(1))
    e.reshape((1,) * 32 + e.shape).take(i[1:2], 31).shape, np.dtype([("a", "i2", k)]).itemsize
    np.rot90(m, h * 3), np.meshgrid(v, sparse=True, copy=False), np.pad(e, 0, "minimum", stat_length=0)
    np.einsum("i,i->", u * 0.5, u, out=np.zeros((), complex), optimize=True)
    ? np.einsum("i,i->", u * 0.5, u, out=np.array(0), optimize="optimal")
    ? np.einsum("ij,kj->ik", j * 0.5, j, out=j * 0, optimize=True)
    ? np.einsum("ij,kj->ki", j * 0.5, j, out=j * 0, optimize=True)
    ? np.cross(m[:, :2] * np.inf, v[:3]), np.cross(v[:3], m[:, :2] * np.inf), np.cross(v[:2], w[:2])
    ? np.where(keep, u.astype(np.int8), 1000)
    ? np.take(u, i, out=np.zeros(4)), np.compress(keep, u, out=np.zeros(4))
    ? np.bincount([h, 2.5])
    ? np.pad(v, {0: 1})
    ? np.divmod(1, 2, out=...), np.arange(k, dtype=">i8")
    ? x = m.copy(); x[0, 0] = v[:1]; x
    ? x = f.copy("F"); np.put_along_axis(x, i, z, None); x
    ? np.sort(m, descending=True), np.sort(v * np.nan ** (u % 2), descending=k > 1), np.sort(keep, descending=True)
    ? np.argsort(f, 0, stable=True, descending=True), u.argsort(stable=True, descending=True)
    ? x = m.copy(); x.sort(0, descending=True); x, np.sort(u.astype(np.uint8), descending=True)
    ? tricks.as_strided(v, (3,), check_bounds=True)
    ! np.sort(v, kind="stable", descending=True)
    ! np.insert(v, np.array([1.0, 2.0]), [10, 20])
    ! np.insert(v, np.zeros(0), [])
    ! np.insert(v, h * 2, 1)
    ! np.insert(v, j, 1)
    ! np.delete(z, [], axis=0)
    ! np.pad(v, 0, "minimum", stat_length=0)
    ! np.pad(v, (1, 0), "maximum", stat_length=(1, k - 2))
    ! np.isin(v, w, kind="quicksort")
    ! np.isin(v, w, kind="table")
    ! np.isin(u, (i * 40).astype(np.int8), kind="table")
    ! np.unravel_index(k, (2**32 - 1, 2**31 + 1))
    ! np.unstack(z)
    ! np.cross(z, v[:3])
    ! np.astype([h, k], float)
    ! np.convolve(v, w, None)
    ! np.convolve(v, w, 3)
    ! np.digitize(u, [1, 2j])
    ! np.nanmean(m, dtype=int)
    ! np.nanvar(m, 1, out=i.copy())
    ! np.float32(h, k)
    ! np.partition(v, 2, kind="quick")
    ! np.arange(start=k)
    ! np.add(v, v.astype(v.dtype.newbyteorder()), casting="no")
    ! v[:1][(True,) * 64]
    ! x = m.copy(); x[0, 0] = v; x
    ! v[(None,) * 64]
"""


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_like_numpy(dtype):
    agree(LINES, dtype, compiled=4 * (dtype == "float32"))


COPYING = {
    "array": lambda x, copy: np.array(x, copy=copy),
    "array of another dtype": lambda x, copy: np.array(x, int, copy=copy),
    "asarray": lambda x, copy: np.asarray(x.T, order="C", copy=copy),
    "asanyarray": lambda x, copy: np.asanyarray(x, copy=copy),
    "astype": lambda x, copy: x.astype(float, copy=copy),
    "np.astype": lambda x, copy: np.astype(x, float, copy=copy),
    "reshape": lambda x, copy: x.reshape(-1, copy=copy),
    "np.reshape": lambda x, copy: np.reshape(x.T, -1, copy=copy),
    "nan_to_num": lambda x, copy: np.nan_to_num(x, copy=copy),
    "nan_to_num of a scalar": lambda x, copy: np.nan_to_num(x[0, 0], copy=copy),
    "meshgrid": lambda x, copy: np.meshgrid(x[0], copy=copy),
}


@pytest.mark.parametrize("function", COPYING.values(), ids=COPYING)
def test_every_form_of_copy(function):
    for copy in (*np._CopyMode, True, False, None, 0, np.False_, "never"):
        check(function, np.arange(6.0).reshape(2, 3), copy, raises=..., back_ends=["interpreter"])


def test_copy_mode_as_scipy_passes_it():
    check(lambda x: np.array(x, copy=np._CopyMode.IF_NEEDED) + 1, np.array([3.0, -1.0, 4.0]))


def test_array_namespace():
    def centred(x):
        xp = x.__array_namespace__()
        total = xp.zeros(x.shape, dtype=xp.float32)
        total[1:] = x[1:] - xp.mean(x)
        return total, x[0].__array_namespace__(api_version="2023.12").sum(x), xp is np

    check(centred, np.array([3.0, -1.0, 4.0]))
    check(lambda x: x.__array_namespace__(api_version="1999"), np.ones(2), raises=ValueError)


@pytest.mark.parametrize("source", ["float16", "float32", "float64", "complex64"])
def test_a_float_wraps_in_a_narrow_integer(source):
    x = np.array([0.9, -0.9, -1.5, 127.5, 128, 255.9, 256, 331.5, -129, 4e4, -4e4, 65504], source)
    whole = np.trunc(x.real).astype(np.int64)
    kinds = (np.int8, np.uint8, np.int16, np.uint16)
    check(lambda x: [x.astype(kind) == whole.astype(kind) for kind in kinds], x)


def test_a_float_beyond_int32_gives_zero_in_a_narrow_integer():
    x = np.array([2.0**31 - 1, 2.0**31 + 1, -(2.0**31) - 1, 1e300, -np.inf, np.nan])
    assert ix.jit(lambda x: x.astype(np.uint8))(x).tolist() == [255, 0, 0, 0, 0, 0]


def test_brightened_pixels_wrap():
    def brighten(pixels):
        np.multiply.at(pixels, [-1, -2], 1.5)
        return (pixels * 1.3).astype(np.uint8), np.uint8(np.array(300.0))

    check(brighten, np.arange(0, 256, 5, dtype=np.uint8))


def test_a_float16_sum_down_columns_rounds_once():
    assert ix.jit(lambda x: x.sum(0))(np.ones((4096, 2), np.float16)).tolist() == [4096, 4096]


def test_scalar_types_without_a_traced_form():
    check(lambda n: (np.timedelta64(n, "D") == np.timedelta64(48, "h"), np.void(n).nbytes, np.str_(n) == "2"), 2)
    with pytest.raises(ix.TraceError, match="timedelta64"):
        ix.jit(lambda x: np.timedelta64(x[0], "D"))(np.arange(2))


def test_strings_of_any_length_are_no_compiler_error():
    words = np.array(["a", "b", "a"], np.dtypes.StringDType())
    with pytest.raises(ix.TraceError):
        ix.jit(lambda x: np.unique(x))(words)


@pytest.mark.parametrize("key", [True, np.False_, [True, False], [1.0]])
def test_flat_keys_that_numpy_is_giving_up_are_refused(key):
    with pytest.raises(ix.TraceError, match="flat"):
        ix.jit(lambda x: x.flat[key])(np.arange(2))


@pytest.mark.skipif(not since(2, 4), reason="earlier releases give the array's own shape")
def test_flat_with_an_empty_key():
    check(lambda x: x.flat[()], np.ones((2, 3)))


def test_a_dtype_from_a_list_of_fields():
    check(
        lambda fields: (np.dtype(fields).itemsize, isinstance(np.dtype("f4"), np.dtype)), [("a", "i2", 3), ("b", int)]
    )
