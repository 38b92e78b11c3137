"""`np.linalg`, by the LAPACK loops that NumPy itself calls. Like NumPy, it works in double precision."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError, _linalg, _umath_linalg

from ixir.frontend.ir.dtypes import COMPLEX128, FLOAT16, FLOAT32, FLOAT64, DType, component
from ixir.frontend.ir.graph import Dim
from ixir.frontend.ir.primitives import apply, cast, dim_value, where
from ixir.frontend.ir.primitives.inner_loops import core_names
from ixir.frontend.ir.primitives.movement import filled
from ixir.frontend.numpy.axes import as_ndarray, part, require
from ixir.frontend.numpy.dispatch import UNSET
from ixir.frontend.numpy.gufuncs import stacked_result
from ixir.frontend.numpy.library_loops import flagged, run_loop, run_signalling
from ixir.frontend.numpy.real_or_complex import real_where
from ixir.frontend.numpy.releases import since
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.derivatives import differentiated_as, stopped
from ixir.frontend.tracing.registry import implements

_SINGULAR = "Singular matrix"
_NO_EIGENVALUES = "Eigenvalues did not converge"


def result_dtype(*arrays: Array) -> DType:
    """Return the dtype of a result: single precision only if every operand has it."""
    if any(x.native_dtype == FLOAT16 for x in arrays):
        raise TypeError("array type float16 is unsupported in linalg")
    return np.result_type(*(x.native_dtype if x.dtype.kind in "fc" else FLOAT64 for x in arrays))


def matrices(a: Any, *, square: bool = False) -> Array:
    """Convert an argument to a stack of matrices."""
    array = as_array(a)
    if array.ndim < 2:
        raise LinAlgError(f"{array.ndim}-dimensional array given. Array must be at least two-dimensional")
    if square:
        rows, columns = array.dims[-2:]
        extents.require_equal(rows, columns, LinAlgError, "Last 2 dimensions of the array must be square")
    return array


def lapack(
    name: str,
    function: str,
    arrays: Sequence[Array],
    failure: str | None = None,
    lengths: Mapping[str, Dim] | None = None,
    *,
    overwrites: bool = False,
) -> list[Any]:
    """Call one of NumPy's gufuncs for a function of `np.linalg`. `failure` is the message of its `LinAlgError`."""
    ufunc, dtype = getattr(_umath_linalg, name), result_dtype(*arrays[:2])
    codes = next(types for types in ufunc.types if types[0] == ("D" if dtype.kind == "c" else "d")).split("->")
    inputs = [cast(x.value, np.dtype(code)) for x, code in zip(arrays, codes[0])]
    arguments = ufunc, f"np.linalg.{function}", inputs, [*map(np.dtype, codes[1])], lengths
    if failure:
        *values, flags = run_loop(*arguments, with_flags=True)
        check(apply("logical_not", flagged(flags, "invalid")), LinAlgError, failure)
    else:
        values = run_loop(*arguments, overwrites=True) if overwrites else run_signalling(*arguments)
    ranks = [*map(len, core_names(ufunc))]
    results = [Array.of(values.pop(0), arrays[0].order)] if overwrites else []
    results += [stacked_result(x, rank, [*zip(arrays, ranks)]) for x, rank in zip(values, ranks[ufunc.nin :])]
    return [_narrowed(x) if component(dtype) == FLOAT32 else x for x in results]


def _narrowed(x: Array) -> Array:
    single = {FLOAT64: FLOAT32, COMPLEX128: np.dtype(np.complex64)}
    return x.astype(single[x.dtype]) if x.dtype in single else x


def shorter(array: Array) -> Dim:
    """Return the shorter side of the matrices."""
    rows, columns = array.dims[-2:]
    return rows if rows == columns else extents.extent(apply("minimum", dim_value(rows), dim_value(columns)))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    arrays = matrices(a, square=True), as_array(b)
    return lapack("solve1" if arrays[1].ndim == 1 else "solve", "solve", arrays, _SINGULAR)[0]


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    return lapack("inv", "inv", [matrices(a, square=True)], _SINGULAR)[0]


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    name = "cholesky_up" if upper else "cholesky_lo"
    return lapack(name, "cholesky", [matrices(a, square=True)], "Matrix is not positive definite")[0]


@implements(np.linalg.det)
def det(a: Any) -> Any:
    return lapack("det", "det", [matrices(a, square=True)])[0]


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    return _linalg.SlogdetResult(*lapack("slogdet", "slogdet", [matrices(a, square=True)]))


def _hermitian(function: str, a: Any, triangle: str) -> list[Any]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    name = f"{function}_{'lo' if triangle.upper() == 'L' else 'up'}"
    return lapack(name, function, [matrices(a, square=True)], _NO_EIGENVALUES)


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    return _linalg.EighResult(*_hermitian("eigh", a, UPLO))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return _hermitian("eigvalsh", a, UPLO)[0]


def eigenvalues(function: str, a: Any) -> list[Any]:
    """Return the results of `eig` or `eigvals` as LAPACK's loop gives them, which is complex."""
    array = matrices(a, square=True)
    is_finite = as_array(np.isfinite(array))
    require(is_finite, LinAlgError, "Array must not contain infs or NaNs")
    # A module on tensors goes on after a failed check, and LAPACK would complain.
    return lapack(function, function, [Array.of(where(is_finite.value, array.value, 0), array.order)], _NO_EIGENVALUES)


def _real_if_possible(function: str, a: Any) -> Any:
    results = eigenvalues(function, a)
    if as_array(a).dtype.kind == "c" or since(2, 5):
        return results
    return real_where((results[0].imag == 0).all(), *results)


implements(np.linalg.eig)(lambda a: _linalg.EigResult(*_real_if_possible("eig", a)))
implements(np.linalg.eigvals)(lambda a: _real_if_possible("eigvals", a)[0])


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if hermitian:
        return _svd_by_eigh(a) if compute_uv else np.sort(abs(eigvalsh(a)))[..., ::-1]
    array = matrices(a)
    name = "svd" if not compute_uv else "svd_f" if full_matrices else "svd_s"
    results = lapack(name, "svd", [array], "SVD did not converge", {"p": shorter(array)})
    return _linalg.SVDResult(*results) if compute_uv else results[0]


def _svd_by_eigh(a: Any) -> Any:
    values, vectors = eigh(a)
    order = np.argsort(abs(values))[..., ::-1]
    values, vectors = np.take_along_axis(values, order, -1), np.take_along_axis(vectors, order[..., None, :], -1)
    return _linalg.SVDResult(vectors, abs(values), (vectors * np.copysign(1.0, values)[..., None, :]).mT.conj())


implements(np.linalg.svdvals)(lambda x, /: svd(x, compute_uv=False))


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r", "raw"):
        np.linalg.qr(np.eye(1), mode)  # type: ignore[call-overload]  # rejects it, or warns of an old name
        mode = "economic" if mode.startswith("e") else "reduced"
    array = matrices(a)
    narrow: Any = partial(as_array, dtype=result_dtype(array))
    count = shorter(array)
    wide = as_array(array, np.result_type(result_dtype(array), FLOAT64))
    packed, scales = lapack("qr_r_raw", "qr", [wide], lengths={"p": count}, overwrites=True)
    if mode in ("raw", "economic"):
        return (narrow(packed.mT), narrow(scales)) if mode == "raw" else narrow(packed)
    is_complete = mode == "complete" and operator.gt(*array.shape[-2:])
    r = narrow(np.triu(packed if is_complete else part(packed, packed.ndim - 2, 0, count)))
    smooth = cache(partial(_qr_nearby, wide, packed))
    r = differentiated_as(r, lambda: np.triu(_with_rows(smooth().mT.conj() @ wide, r.dims[-2])))
    if mode == "r":
        return r
    with np.errstate(all="ignore"):
        (q,) = lapack("qr_complete" if is_complete else "qr_reduced", "qr", [packed, scales])
    return _linalg.QRResult(narrow(q if is_complete else differentiated_as(q, smooth)), r)


def _qr_nearby(a: Array, packed: Array) -> Any:
    """Return Q as a smooth function of the matrices near `a`, with the signs of its factorisation `packed`.

    Divided by the present R, such a matrix is nearly orthonormal, so a Cholesky factor finishes the job stably.
    """
    count, last = shorter(a), a.ndim - 1
    r = np.triu(part(part(Array.of(stopped(packed.value)), last, 0, count), last - 1, 0, count))
    nearly = part(a, last, 0, count) @ lapack("inv", "qr", [as_array(r)])[0]
    return nearly @ lapack("inv", "qr", lapack("cholesky_up", "qr", [nearly.mT.conj() @ nearly]))[0]


def _with_rows(a: Any, rows: Dim) -> Array:
    """Pad the matrices with rows of zeros."""
    padded = Array.of(filled(0, (*a.dims[:-2], rows, a.dims[-1]), a.dtype))
    part(padded, a.ndim - 2, 0, a.dims[-2]).write(a.value)
    return padded


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    left, given = as_array(a), as_array(b)
    right = given[:, None] if given.ndim == 1 else given
    for array in (left, right):
        if array.ndim != 2:
            raise LinAlgError(f"{array.ndim}-dimensional array given. Array must be two-dimensional")
    extents.require_equal(left.dims[0], right.dims[0], LinAlgError, "Incompatible dimensions")
    (m, n), columns = left.shape, extents.static(right.dims[1], "the number of right-hand sides")
    cutoff = as_ndarray(np.finfo(FLOAT64).eps * np.maximum(m, n) if rcond is None else rcond)
    right = right if columns else as_array(np.zeros_like(right, shape=(m, 1)))  # LAPACK needs one
    failure = "SVD did not converge in Linear Least Squares"
    x, residuals, rank, values = lapack("lstsq", "lstsq", [left, right, cutoff], failure, {"p": shorter(left)})
    x = np.where(as_array(m > 0), x, 0)
    kept = extents.extent(as_array(np.where((rank == n) & (m > n), columns, 0), np.int64).value)
    return (x[:, 0] if given.ndim == 1 else x[:, :columns]).copy(), part(residuals, 0, 0, kept).copy(), rank, values


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = UNSET) -> Any:
    array = as_array(a)
    if rcond is not None and rtol is not UNSET:
        raise ValueError("`rtol` and `rcond` can't both be set.")
    if rcond is None:
        rcond = 1e-15 if rtol is UNSET else rtol
    if rcond is None:
        rcond = _longer(array) * np.finfo(array.dtype).eps
    if 0 in array.dims[-2:]:
        return np.empty_like(array.mT, order="C")
    u, values, vh = svd(array.conj(), full_matrices=False, hermitian=hermitian)
    is_kept = values > as_ndarray(rcond)[..., None] * values.max(-1, keepdims=True, initial=0)
    inverses = np.where(is_kept, 1 / np.where(is_kept, values, 1), 0)
    return vh.mT @ (inverses[..., None] * u.mT)


def _longer(array: Array) -> Any:
    """Return the longer side of the matrices, as a Python int."""
    return np.maximum(*array.shape[-2:]).item()


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    if rtol is not None and tol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    array = as_array(A)
    if array.ndim < 2:
        return (array != 0).any().astype(int).item()
    values = svd(array, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return np.count_nonzero(values > as_ndarray(tol)[..., None], axis=-1)
    share = _longer(array) * np.finfo(values.dtype).eps if rtol is None else as_ndarray(rtol)[..., None]
    return np.count_nonzero(values > values.max(-1, keepdims=True, initial=0) * share, axis=-1)


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    array = as_array(x)
    for length in array.shape[-2:]:
        require(length != 0, LinAlgError, "cond is not defined on empty arrays")
    with np.errstate(all="ignore"):
        if p is None or p in (2, -2):
            values = svd(array, compute_uv=False)
            ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
        else:
            dtype = result_dtype(matrices(array, square=True))
            (inverse,) = lapack("inv", "cond", [as_array(array, np.result_type(dtype, FLOAT64))])
            ratio = np.linalg.norm(array, p, (-2, -1)) * np.linalg.norm(inverse, p, (-2, -1))
            ratio = ratio.astype(component(dtype) if since(2, 4) else dtype)
    return np.where(np.isnan(ratio) & ~np.isnan(array).any((-2, -1)), np.inf, ratio)[()]


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    left, right = as_array(a), as_array(b)
    order = [*range(left.ndim)]
    for axis in () if axes is None else axes:
        order.append(order.pop(order.index(axis)))
    left = left.transpose(order)
    shape = left.dims[right.ndim - left.ndim :]
    size = extents.size(shape)
    message = "Input arrays must satisfy the requirement prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])"
    extents.require_equal(extents.size(left.dims), extents.size((size, size)), LinAlgError, message)
    side = extents.static(size, "the size of a tensor")
    return solve(left.reshape(side, side), right.ravel()).reshape(left.shape[right.ndim - left.ndim :])


@implements(np.linalg.tensorinv)
def tensorinv(a: Any, ind: Any = 2) -> Any:
    array = as_array(a)
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    side = extents.static(extents.size(array.dims[ind:]), "the size of a tensor")
    return inv(array.reshape(side, -1)).reshape(array.shape[ind:] + array.shape[:ind])


@implements(np.linalg.outer)
def outer(x1: Any, x2: Any, /) -> Any:
    left, right = as_array(x1), as_array(x2)
    if (left.ndim, right.ndim) != (1, 1):
        raise ValueError(
            f"Input arrays must be one-dimensional, but they have {left.ndim} and {right.ndim} dimensions."
        )
    return np.outer(left, right)


@implements(np.linalg.cross)
def cross(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    left, right = as_array(x1), as_array(x2)
    for array in (left, right):
        extents.require_equal(array.dims[axis], 3, ValueError, "Both input arrays must be 3-dimensional vectors")
    return np.cross(left, right, axis=axis)
