"""`np.polyfit`, `np.roots` and their kin, whose coefficients start with the highest power."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import FLOAT64
from ixir.frontend.ir.graph import Extent, Value, bound
from ixir.frontend.ir.primitives import dim_value
from ixir.frontend.numpy.axes import as_ndarray, line, part, require, require_elements, selected, total_length
from ixir.frontend.numpy.linalg import eigenvalues, lstsq
from ixir.frontend.numpy.looping import looped
from ixir.frontend.numpy.real_or_complex import real_where
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import overrides
from ixir.frontend.tracing.convert import as_array, is_traced
from ixir.frontend.tracing.extents import are_alike
from ixir.frontend.tracing.numbers import length
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.tracer import dispatch
from ixir.frontend.tracing.union import per_alternative

_MOST_UNROLLED = 32  # steps of Horner's rule, which then fuse into one pass over the points


def _coefficients(p: Any) -> Any:
    if isinstance(p, np.poly1d):
        raise refusal("arithmetic on an np.poly1d and a traced array", "Use its `coeffs`.")
    return np.atleast_1d(as_array(p))


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    coefficients, points = as_array(p), as_array(x)
    result: Any = np.zeros_like(points)
    if not (coefficients.ndim and isinstance(count := coefficients.dims[0], Extent)):
        for coefficient in coefficients:
            result = result * points + coefficient
        return result
    if count.bound <= _MOST_UNROLLED:
        padded = np.zeros_like(coefficients, shape=(count.bound, *coefficients.shape[1:]))
        part(as_array(padded), 0, 0, count).write(coefficients.value)
        for i, coefficient in enumerate(padded):
            result = np.where(i < as_array(length(count)), result * points + coefficient, result)
        return result[()]

    def step(i: Value, total: Array) -> None:
        total[...] = total * points + selected(coefficients, 0, i)

    start = np.zeros_like(result * points + selected(coefficients, 0, 0))
    return Array.result(looped(0, count.count, step, as_array(start).value)[0])


def fit_samples(x: Any, y: Any, w: Any) -> tuple[Any, Any, Any]:
    """Convert and check the points, the values and the weights of a fit."""
    x, y, w = (None if item is None else as_ndarray(item) + 0.0 for item in (x, y, w))
    if x.ndim != 1:
        raise TypeError("expected 1D vector for x")
    require_elements(x.dims, "expected non-empty vector for x", TypeError)
    if y.ndim not in (1, 2):
        raise TypeError("expected 1D or 2D array for y")
    extents.require_equal(x.dims[0], y.dims[0], TypeError, "expected x and y to have same length")
    if w is not None:
        if w.ndim != 1:
            raise TypeError("expected a 1-d array for weights")
        extents.require_equal(w.dims[0], y.dims[0], TypeError, "expected w and y to have the same length")
    return x, y, w


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: Any, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False) -> Any:
    order = int(deg) + 1
    if deg < 0:
        raise ValueError("expected deg >= 0")
    x, y, w = fit_samples(x, y, w)
    rcond = x.size * np.finfo(x.dtype).eps if rcond is None else rcond
    powers: Any = np.vander(x, order)
    if w is not None:
        powers *= w[:, None]
        y *= w[:, None] if y.ndim == 2 else w
    scale = np.sqrt((powers * powers).sum(axis=0))
    powers /= scale
    scaled, residuals, rank, values = lstsq(powers, y, rcond)
    coefficients = (scaled.T / scale).T
    if full:
        return coefficients, residuals, rank, values, rcond
    if not cov:
        return coefficients
    covariance = np.linalg.inv(np.dot(powers.T, powers)) / np.outer(scale, scale)
    covariance = covariance if y.ndim == 1 else covariance[:, :, None]
    if cov == "unscaled":
        return coefficients, covariance
    require(x.size > order, ValueError, "the number of data points must exceed order to scale the covariance matrix")
    columns = y.dims[1] if y.ndim == 2 else 1
    extents.require_equal(residuals.dims[0], columns, ValueError, "a fit of deficient rank has no residuals")
    return coefficients, covariance * (part(residuals, 0, 0, columns) / (x.size - order))


@implements(np.roots)
def roots(p: Any) -> Any:
    """Take the eigenvalues of the companion matrix. Each zero at the end of `p` adds a root of 0."""
    coefficients = _coefficients(p)
    if coefficients.ndim != 1:
        raise ValueError("Input must be a rank-1 array.")
    led = coefficients if coefficients.dtype.kind in "fc" else coefficients.astype(FLOAT64)
    if not (isinstance(p, list | tuple) and not is_traced(p[0]) and p[0] != 0):  # as in [1, b, c], of a known degree
        led = np.trim_zeros(led, "f")
    core = np.trim_zeros(led, "b")
    degree, count = total_length((core.dims[0], -1)), total_length((led.dims[0], -1))
    if not bound(degree):
        return np.zeros_like(led, FLOAT64, shape=0)
    first_row = -part(core, 0, 1, degree) / core[:1].sum()
    companion = np.where(line(degree, 0, 2) == 0, first_row, line(degree, 0, 2) == line(degree) + 1)
    (found,) = eigenvalues("eigvals", companion)
    result: Any = np.zeros_like(found, shape=bound(count))
    part(result, 0, 0, degree).write(found.value)
    result = part(result, 0, 0, count).copy()
    return result if coefficients.dtype.kind == "c" else real_where((found.imag == 0).all(), result)[0]


@implements(np.poly)
def poly(seq_of_zeros: Any) -> Any:
    zeros = _coefficients(seq_of_zeros)
    if zeros.ndim == 2 and are_alike(zeros.dims[:1], zeros.dims[1:]) and zeros.dims[0] != 0:
        (zeros,) = eigenvalues("eigvals", zeros)
    elif zeros.ndim == 1:
        zeros = zeros.astype(np.mintypecode(zeros.dtype.char))
    else:
        raise ValueError("input must be 1d or non-empty square 2d array.")
    if zeros.dims == (0,):
        return 1.0

    def step(i: Value, product: Array) -> None:
        product[1:] -= selected(zeros, 0, i) * product[:-1]

    one = (line(total_length((zeros.dims[0], 1))) == 0).astype(zeros.dtype)
    result = Array.of(looped(0, dim_value(zeros.dims[0]), step, one.value)[0])
    if zeros.dtype.kind != "c":
        return result
    return real_where((np.sort(zeros) == np.sort(zeros.conj())).all(), result)[0]


def _combined(function: Any, a1: Any, a2: Any) -> Any:
    """Add or subtract, with zeros in front of the shorter."""
    pair = [_coefficients(a1), _coefficients(a2)]
    size = np.maximum(as_array(pair[0].shape[0]), pair[1].shape[0])
    padded = [as_array(np.zeros_like(x, shape=(size, *x.shape[1:]))) for x in pair]
    for long, x in zip(padded, pair):
        part(long, 0, extents.offset((size - x.shape[0]).value), x.dims[0]).write(x.value)
    return function(*padded)


implements(np.polyadd)(partial(_combined, operator.add))
implements(np.polysub)(partial(_combined, operator.sub))


def without_leading_zeros(p: Any, is_zero: Any = None) -> Any:
    """Return the view from the first coefficient that is not zero, or else of the last."""
    coefficients = _coefficients(p)
    if coefficients.ndim > 1:
        raise ValueError("Polynomial must be 1d only.")
    if coefficients.dims == (0,):
        return np.zeros_like(coefficients, shape=1)
    is_zero, last = coefficients == 0 if is_zero is None else is_zero, coefficients.size - 1
    return coefficients[np.where(is_zero, last, line(coefficients.dims[0])).min(initial=last) :]


implements(np.polymul)(lambda a1, a2: np.convolve(without_leading_zeros(a1), without_leading_zeros(a2)))


@overrides(np.poly1d)
def poly1d(c_or_r: Any, r: bool = False, variable: str | None = None) -> np.poly1d:
    """Make NumPy's own object around traced coefficients. Its constructor would need their number."""
    if not is_traced(c_or_r):
        return np.poly1d(c_or_r, r, variable)
    made = np.poly1d([0], variable=variable)
    coefficients = dispatch(np.poly, c_or_r) if r else dispatch(np.asarray, c_or_r)
    vars(made)["coeffs"] = per_alternative(without_leading_zeros, coefficients)
    return made


@implements(np.polydiv)
def polydiv(u: Any, v: Any) -> tuple[Any, Any]:
    dividend, divisor = _coefficients(u) + 0.0, _coefficients(v) + 0.0
    dtype, scale = (dividend[0] + divisor[0]).dtype, 1.0 / divisor[0]
    steps = dividend.size - divisor.size + 1

    def step(k: Value, quotient: Array, rest: Array) -> None:
        digit = scale * selected(rest, 0, k)
        selected(quotient, 0, k).write(digit.value)
        window = part(rest, 0, k, divisor.dims[0])
        window -= digit * divisor

    start = np.zeros_like(dividend, dtype, shape=np.maximum(steps, 1)), dividend.astype(dtype)
    quotient, rest = map(Array.of, looped(0, as_array(steps).value, step, *(as_array(x).value for x in start)))
    return quotient, without_leading_zeros(rest, np.isclose(rest, 0, rtol=1e-14))


@implements(np.polyder)
def polyder(p: Any, m: Any = 1) -> Any:
    if int(m) < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    result: Any = as_array(p)
    for _ in range(int(m)):
        result = result[:-1]
        result = result * (result.shape[0] - line(result.dims[0]))
    return result


@implements(np.polyint)
def polyint(p: Any, m: Any = 1, k: Any = None) -> Any:
    order = int(m)
    if order < 0:
        raise ValueError("Order of integral must be positive (see polyder)")
    constants = _coefficients(np.zeros(order) if k is None else k)
    if len(constants) == 1 and order > 1:
        constants = constants[0] * np.ones(order)
    if len(constants) < order:
        raise ValueError("k must be a scalar or a rank-1 array of length 1 or >m.")
    result: Any = as_array(p)
    for i in range(order):
        result = np.concatenate((result / (result.shape[0] - line(result.dims[0])), constants[i : i + 1]))
    return result
