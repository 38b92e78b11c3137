"""Means, spreads and covariances."""

from __future__ import annotations

from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import FLOAT16, FLOAT32, FLOAT64
from ixir.frontend.ir.primitives import broadcast, dim_value
from ixir.frontend.numpy.axes import require, require_shape
from ixir.frontend.numpy.dispatch import UNSET
from ixir.frontend.numpy.joining import at_least, concatenate
from ixir.frontend.numpy.reductions import reduced_axes, total
from ixir.frontend.numpy.ufuncs import as_mask
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_axes
from ixir.frontend.tracing.derivatives import flat_at_zero
from ixir.frontend.tracing.extents import are_alike
from ixir.frontend.tracing.registry import implements


def _element_count(array: Array, axes: tuple[int, ...], keepdims: Any, where: Any) -> Array:
    """Return how many elements each result of a reduction combines."""
    if where is True or where is UNSET:
        return Array.result(dim_value(extents.size(array.dims[axis] for axis in axes)))
    return total(Array.of(broadcast(as_mask(where).value, array.dims)), axes, keepdims=keepdims)


def averaged_axes(array: Array, axis: Any) -> tuple[int, ...]:
    return reduced_axes(array, axis if array.ndim or axis is None else as_axes(axis, 0))


def _divided(summed: Any, count: Any) -> Any:
    """Divide a sum by its count, in the sum's dtype and memory. NumPy divides in double precision."""
    if summed.is_scalar:
        return (summed / count).astype(summed.dtype)
    return np.divide(summed, count, out=summed, casting="unsafe")


@implements(np.mean, method="mean")
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    array = as_array(a)
    axes = averaged_axes(array, axis)
    halves = dtype is None and array.native_dtype == FLOAT16
    if halves:
        dtype = FLOAT32
    elif dtype is None and array.dtype.kind in "biu":
        dtype = FLOAT64
    summed, count = total(array, axes, dtype, out, keepdims, where=where), _element_count(array, axes, keepdims, where)
    if halves and out is None:
        return (summed / count if summed.is_scalar else _divided(summed, count)).astype(FLOAT16)
    return _divided(summed, count)


def squared_magnitude(x: Any) -> Any:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


@implements(np.var, method="var")
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = UNSET,
) -> Any:
    array = as_array(a)
    if correction is not UNSET:
        if ddof != 0:
            raise ValueError("ddof and correction can't be provided simultaneously.")
        ddof = correction
    axes = averaged_axes(array, axis)
    dtype = FLOAT64 if dtype is None and array.dtype.kind in "biu" else dtype
    if mean is None or mean is UNSET:
        mean = _divided(total(array, axes, dtype, None, True, where=where), _element_count(array, axes, True, where))
    summed = total(squared_magnitude(array - mean), axes, dtype, out, keepdims, where=where)
    return _divided(summed, np.maximum(_element_count(array, axes, keepdims, where) - ddof, 0))


def root(variance: Any) -> Any:
    flat = flat_at_zero(variance)
    return np.sqrt(flat).astype(variance.dtype) if variance.is_scalar else np.sqrt(flat, out=variance)


implements(np.std, method="std")(lambda *args, **kwargs: root(var(*args, **kwargs)))


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = False) -> Any:
    array = as_array(a)
    axes = averaged_axes(array, None if axis is None else as_axes(axis, array.ndim))
    if weights is None:
        result = mean(array, axes, keepdims=keepdims)
        scale = _element_count(array, axes, keepdims, True).astype(result.dtype)
    else:
        weights = spread_weights(as_array(weights), array, axis)
        dtype = np.result_type(array.dtype, weights.dtype, FLOAT64 if array.dtype.kind in "biu" else array.dtype)
        scale = total(weights, axes, dtype, keepdims=keepdims)
        require(scale != 0, ZeroDivisionError, "Weights sum to zero, can't be normalized")
        result = total(np.multiply(array, weights, dtype=dtype), axes, keepdims=keepdims) / scale
    return (result, Array.result(broadcast(scale.value, result.dims))) if returned else result


def spread_weights(weights: Array, array: Array, axis: Any) -> Any:
    message = "Shape of weights must be consistent with shape of a along specified axis."
    if weights.ndim == array.ndim and (axis is None or are_alike(weights.dims, array.dims)):
        require_shape(weights.dims, array.dims, message, TypeError)
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = as_axes(axis, array.ndim)
    require_shape(weights.dims, tuple(array.dims[place] for place in axes), message)
    return np.expand_dims(weights.transpose(np.argsort(axes)), tuple({*range(array.ndim)} - {*axes}))


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is not None:
        require(ddof % 1 == 0, ValueError, "ddof must be integer")
    given = [as_array(item) for item in (m, y) if item is not None]
    if any(item.ndim > 2 for item in given):
        raise ValueError("m and y may have at most 2 dimensions")
    dtype = np.result_type(*(item.dtype for item in given), FLOAT64) if dtype is None else dtype
    tables = [at_least(2, as_array(item, dtype)) for item in given]
    turned = [not rowvar and given[0].ndim != 1, not rowvar and tables[-1].dims[0] != 1]
    tables = [table.T if turn else table for table, turn in zip(tables, turned)]
    if tables[0].dims[0] == 0:
        return as_array(np.empty((0, 0)))
    samples = concatenate(tables) if y is not None else tables[0]
    counts, trust = (_observation_weights(item, samples) for item in (fweights, aweights))
    if counts is not None:
        require(counts == np.rint(counts), TypeError, "fweights must be integer")
    if counts is None:
        weights = trust
    else:
        weights = counts if trust is None else counts * trust
    centres, sums = average(samples, 1, weights, returned=True)
    if ddof is None:
        ddof = 0 if bias else 1
    if weights is None:
        freedom = samples.shape[1] - ddof
    else:
        freedom = sums[0] - (ddof if trust is None else ddof * total(weights * trust) / sums[0])
    centred = (samples - centres[:, None]).astype(dtype)
    products = centred.dot((centred if weights is None else centred * weights).T.conj())
    products *= np.divide(1, np.maximum(as_array(freedom), 0))
    return products.squeeze()


def _observation_weights(item: Any, samples: Array) -> Any:
    if item is None:
        return None
    weights = as_array(item, FLOAT64)
    require_shape(weights.dims, samples.dims[1:], "one weight is needed for each sample", RuntimeError)
    require(~(weights < 0), ValueError, "weights cannot be negative")
    return weights


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    matrix = cov(x, y, rowvar, dtype=dtype)
    if not matrix.ndim:
        return matrix / matrix
    spreads = np.sqrt(matrix.diagonal().real)
    matrix = matrix / spreads[:, None] / spreads
    for side in (matrix.real, matrix.imag) if matrix.dtype.kind == "c" else (matrix,):
        side.clip(-1, 1, out=side)
    return matrix
