"""The products that are not ufuncs: `dot`, `tensordot`, `cross` and their kin."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import reduce
from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import DType, native
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import apply, cast, iota, reshape, transpose
from ixir.frontend.numpy.axes import as_ndarray, flattened, require
from ixir.frontend.numpy.joining import stack
from ixir.frontend.numpy.matmul import matmul, matrix_product
from ixir.frontend.numpy.outputs import as_output, deliver
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.shapes import expand_dims, moveaxis, reshaped
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_sequence, is_integer
from ixir.frontend.tracing.float_errors import deferred, quietly, raising
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.reshaping import is_unbroken


def contracted(a: Value, b: Value, a_axes: Sequence[int], b_axes: Sequence[int], dtype: DType, batch: int = 0) -> Value:
    """Return the sum of products over paired axes. The `batch` leading axes of both lead, then the rest of each."""
    a_rest, b_rest = (
        [axis for axis in range(batch, x.ndim) if axis not in gone] for x, gone in ((a, a_axes), (b, b_axes))
    )
    for first, second in zip(a_axes, b_axes):
        extents.require_equal(a.shape[first], b.shape[second], ValueError, "shapes not aligned: {} != {}")
    rows, columns, leading = [a.shape[axis] for axis in a_rest], [b.shape[axis] for axis in b_rest], a.shape[:batch]
    left = transpose(a, [*range(batch), *a_rest, *a_axes])
    right = transpose(b, [*range(batch), *b_axes, *b_rest])
    left = reshape(left, (*leading, extents.size(rows), extents.size(a.shape[axis] for axis in a_axes)))
    right = reshape(right, (*leading, extents.size(b.shape[axis] for axis in b_axes), extents.size(columns)))
    return reshape(matrix_product(left, right, dtype), (*leading, *rows, *columns))


def as_in_dot() -> AbstractContextManager[None]:
    """Return the context of a call of `dot` or `inner`, which look for floating-point errors from NumPy 2.3 on."""
    return deferred("dot") if since(2, 3) else quietly()


def _product(a: Array, b: Array, a_axes: Sequence[int], b_axes: Sequence[int]) -> Value:
    with as_in_dot():
        return contracted(a.value, b.value, a_axes, b_axes, native(np.result_type(a.dtype, b.dtype)))


@implements(np.dot, method="dot")
def dot(a: Any, b: Any, out: Any = None) -> Array:
    x, y = as_array(a), as_array(b)
    if not (x.ndim and y.ndim) and (np.result_type(x.dtype, y.dtype).char not in "fdFD" or x.ndim + y.ndim > 2):
        return as_array(np.multiply(x, y, out))
    with as_in_dot():
        value = _product(x, y, [x.ndim - 1], [max(y.ndim - 2, 0)]) if x.ndim and y.ndim else _scaled(x, y)
        result = Array.result(value)
        if out is not None:
            fits = Array.result(is_unbroken(as_output(out))) & (out.dtype == result.dtype)
            require(fits, ValueError, "output array is not acceptable (must have the right datatype and be a C-Array)")
        delivered = deliver(result, out)
    return delivered if result.ndim else result


def _scaled(x: Array, y: Array) -> Value:
    """Multiply as BLAS does, which adds the multiple to zeros in C order, and skips a factor of zero."""
    with quietly():
        product, factor = x * y, y if x.ndim else x
        is_long = as_array(product.size > 1)
        result = np.where(is_long, np.where((factor == 0) & np.isnan(product), 0, product + 0), product)
    if raising():
        np.multiply(x, y, where=~is_long | (factor != 0))
    return as_array(result).value


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Array:
    x, y = as_array(a), as_array(b)
    return Array.result(_product(x, y, [x.ndim - 1], [y.ndim - 1])) if x.ndim and y.ndim else dot(x, y)


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Array:
    with quietly():
        return dot(flattened(as_array(a)).conj(), flattened(as_array(b)))


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply(flattened(as_array(a))[:, None], flattened(as_array(b))[None], out)


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    x, y = as_array(a), as_array(b)
    pairs = (range(-operator.index(axes), 0), range(axes)) if is_integer(axes) else map(as_sequence, axes)
    first, second = ([range(z.ndim)[axis] for axis in chosen] for z, chosen in zip((x, y), pairs, strict=True))
    if len(first) != len(second) or len({*first}) + len({*second}) < 2 * len(first):
        raise ValueError("shape-mismatch for sum")
    return Array.of(_product(x, y, first, second))


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    x, y = as_array(a), as_array(b)
    if not (x.ndim and y.ndim):
        return np.multiply(x, y)
    ndim = max(x.ndim, y.ndim)
    x, y = (expand_dims(z, tuple(range(ndim - z.ndim))) for z in (x, y))
    blocks = expand_dims(x, tuple(range(1, 2 * ndim, 2))) * expand_dims(y, tuple(range(0, 2 * ndim, 2)))
    return reshaped(blocks, tuple(map(extents.size, zip(x.dims, y.dims))))


@implements(np.cross)
def cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    if not (as_array(a).ndim and as_array(b).ndim):
        raise ValueError("At least one array has zero dimension")
    x, y = moveaxis(a, axisa, -1), moveaxis(b, axisb, -1)
    sizes = [extents.static(z.dims[-1], "the length of a vector") for z in (x, y)]
    allowed = (3,) if since(2, 5) else (2, 3)
    if not {*sizes} <= {*allowed}:
        raise ValueError(f"a cross product needs vectors of {' or '.join(map(str, allowed))} elements")

    def minor(i: int, j: int) -> Any:
        """Leave out a product with the third element of a 2-vector, since an infinity times 0 is not 0."""
        if i >= sizes[0] or j >= sizes[1]:
            return np.negative(x[..., j] * y[..., i])
        first = x[..., i] * y[..., j]
        return np.subtract(first, x[..., j] * y[..., i]) if j < sizes[0] and i < sizes[1] else first

    if sizes == [2, 2]:
        return as_ndarray(minor(0, 1))
    return moveaxis(Array.of(stack([minor(1, 2), minor(2, 0), minor(0, 1)], -1).value), -1, axisc)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None) -> Array:
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    return dot(reduce(dot, arrays[:-1]), arrays[-1], out)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Array:
    matrix, exponent = as_array(a), operator.index(n)
    if matrix.ndim < 2:
        raise np.linalg.LinAlgError("Array must be at least two-dimensional")
    rows, columns = matrix.dims[-2:]
    extents.require_equal(rows, columns, np.linalg.LinAlgError, "Last 2 dimensions of the array must be square")
    if exponent < 0:
        matrix, exponent = as_array(np.linalg.inv(matrix)), -exponent
    if exponent == 0:
        on_diagonal = apply("equal", *(iota(matrix.dims, matrix.ndim - back) for back in (2, 1)))
        return matrix.copied(cast(on_diagonal, matrix.native_dtype), matrix.order)
    result = matrix
    for bit in bin(exponent)[3:]:
        result = matmul(matmul(result, result), matrix) if bit == "1" else matmul(result, result)
    return result


implements(np.linalg.tensordot)(lambda x1, x2, /, *, axes=2: tensordot(x1, x2, axes))
