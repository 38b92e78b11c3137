"""Norms of vectors and matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import FLOAT16, FLOAT32, FLOAT64
from ixir.frontend.numpy.linalg import svd
from ixir.frontend.numpy.products import as_in_dot
from ixir.frontend.numpy.reductions import total
from ixir.frontend.numpy.shapes import expand_dims, moveaxis
from ixir.frontend.numpy.statistics import averaged_axes, squared_magnitude
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_axes
from ixir.frontend.tracing.derivatives import flat_at_zero
from ixir.frontend.tracing.float_errors import raising
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.tracer import Tracer


def _inexact(x: Any) -> Array:
    array = as_array(x)
    return array if array.dtype.kind in "fc" else as_array(array, FLOAT64)


def _as_order(order: Any) -> Any:
    return order.concrete("the order of a norm") if isinstance(order, Tracer) else order


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    array, order = _inexact(x), _as_order(ord)
    if axis is None:
        axes = tuple(range(array.ndim))
    else:
        axes = as_axes(axis if isinstance(axis, tuple) else int(axis), array.ndim)
    if len(axes) not in (1, 2) and (axis is not None or order is not None):
        raise ValueError("Improper number of dimensions to norm.")
    if order is None or (len(axes), order) in ((1, 2), (2, "fro"), (2, "f")):
        if axis is not None:
            return _vector_norm(array, 2, axes, keepdims)
        wide = as_array(array, FLOAT32) if array.native_dtype == FLOAT16 else array
        with as_in_dot():  # NumPy takes a dot product, which rounds once
            squares = total(squared_magnitude(wide), keepdims=keepdims)
            return np.sqrt(flat_at_zero(squares if wide is array else squares.astype(FLOAT16)))
    if len(axes) == 1:
        return _vector_norm(array, order, axes, keepdims)
    if order in (2, -2, "nuc"):
        values = svd(moveaxis(array, axes, (-2, -1)), compute_uv=False)
        result = _vector_norm(values, 1 if order == "nuc" else np.inf * order, (-1,), keepdims=False)
        return expand_dims(result, axes) if keepdims else result
    if order not in (1, -1, np.inf, -np.inf):
        raise ValueError("Invalid norm order for matrices.")
    row_axis, column_axis = axes
    sums = total(abs(array), row_axis if abs(order) == 1 else column_axis, keepdims=True)
    return _vector_norm(sums, np.inf * order, axes, keepdims)


def _vector_norm(array: Array, order: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order {order!r} for vectors")
    if order is None or order == 2:
        if raising() and array.dtype.kind == "c":
            np.multiply(array.conj(), array)  # NumPy computes the imaginary part too
        return np.sqrt(flat_at_zero(total(squared_magnitude(array), axes, keepdims=keepdims)))
    sizes = abs(array)
    if abs(order) == np.inf:
        return sizes.max(axes, keepdims=keepdims, initial=0) if order > 0 else sizes.min(axes, keepdims=keepdims)
    if order in (0, 1):
        return total(sizes if order else sizes != 0, axes, sizes.dtype, keepdims=keepdims)
    powers = total((flat_at_zero(sizes) ** order).astype(sizes.dtype), axes, keepdims=keepdims)
    return flat_at_zero(powers) ** np.reciprocal(order, dtype=sizes.dtype)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    array = _inexact(x)
    return _vector_norm(array, _as_order(ord), averaged_axes(array, axis), keepdims)


implements(np.linalg.matrix_norm)(lambda x, /, *, keepdims=False, ord="fro": norm(x, ord, (-2, -1), keepdims))
