"""Diagonals and triangles."""

from __future__ import annotations

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.graph import Shape, Value
from ixir.frontend.ir.primitives import apply, broadcast, constant, dim_value, iota, where
from ixir.frontend.numpy.axes import as_ndarray, cycled, flattened, line, part, require_shape, total_length
from ixir.frontend.numpy.creation import arange, fixed_if_possible, memory_order
from ixir.frontend.numpy.masks import nonzero
from ixir.frontend.numpy.reductions import total
from ixir.frontend.numpy.selection import put_flat
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_axis, as_dim, as_offset, as_shape, is_integer, not_bool
from ixir.frontend.tracing.extents import Offset
from ixir.frontend.tracing.registry import implements


def diagonal_view(array: Array, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Array:
    """Return the view that `np.diagonal` does, but as writeable as the array."""
    if array.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    first, second = as_axis(axis1, array.ndim), as_axis(axis2, array.ndim)
    if first == second:
        raise ValueError("axis1 and axis2 cannot be the same")
    k = dim_value(as_offset(offset))
    skipped = {first: apply("maximum", apply("negative", k), 0), second: apply("maximum", k, 0)}
    skipped = {axis: apply("minimum", start, dim_value(array.dims[axis])) for axis, start in skipped.items()}
    rows, columns = (apply("subtract", dim_value(array.dims[axis]), start) for axis, start in skipped.items())
    size = extents.extent(rows if rows is columns else apply("minimum", rows, columns))
    for axis, start in skipped.items():
        array = part(array, axis, extents.offset(start), size)
    return array.viewed(array.layout.diagonal(first, second, size))


@implements(np.diagonal, method="diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Array:
    view = diagonal_view(as_array(a), offset, axis1, axis2)
    return view.viewed(view.layout, writeable=False)


@implements(np.trace, method="trace")
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None) -> Array:
    return total(diagonal(a, offset, axis1, axis2), -1, dtype, out)


implements(np.linalg.diagonal)(lambda x, /, *, offset=0: diagonal(x, offset, -2, -1))
implements(np.linalg.trace)(lambda x, /, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype))


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Array:
    array = as_array(v)
    if array.ndim == 2:
        return diagonal(array, k)
    if array.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    distance, zero = as_dim(abs(k)), constant(0, array.native_dtype)
    size, offset = total_length((array.dims[0], distance)), dim_value(as_offset(fixed_if_possible(k)))
    result = block = array.copied(broadcast(zero, (size, size)))
    for axis, start in enumerate((apply("negative", offset), offset)):
        block = part(block, axis, extents.offset(apply("maximum", start, 0)), array.dims[0])
    block.write(where(_band("equal", block.dims, 0), broadcast(array.value, block.dims), zero))
    return result


implements(np.diagflat)(lambda v, k=0: diag(flattened(as_array(v)), k))


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if isinstance(a, list | tuple):
        raise AttributeError(f"{a.__class__.__name__!r} object has no attribute 'ndim'")
    array = as_array(a)
    if array.ndim < 2:
        raise ValueError("array must be at least 2-d")
    array.require_writeable()
    if array.ndim == 2 and wrap:
        step = array.shape[1] + 1
        return put_flat(array, (line(as_dim((array.size + step - 1) // step)) * step).value, val)
    if array.ndim > 2:
        require_shape(array.dims, array.dims[:1] * array.ndim, "All dimensions of input must be of equal length")
    while array.ndim > 1:
        array = diagonal_view(array)
    values = as_array(val, array.dtype)
    if 0 not in values.dims:
        array.write(cycled(values, array.dims))


def _band(comparison: str, shape: Shape, k: Offset) -> Value:
    """Compare the number of each element's diagonal, on the last two axes, with `k`."""
    rows, columns = iota(shape, len(shape) - 2), iota(shape, len(shape) - 1)
    return apply(comparison, apply("subtract", columns, rows), dim_value(k))


def _triangle_shape(rows: Any, columns: Any) -> Shape:
    """Convert a triangle's lengths. NumPy counts with `arange`, so a negative one is 0."""
    sizes = (rows, rows if columns is None else columns)
    return tuple(as_dim(np.maximum(size if is_integer(size) else math.ceil(size), 0)) for size in sizes)


def _edge(k: Any) -> Offset:
    """Convert the diagonal on which a triangle ends. NumPy takes a float, such as `n / 2`."""
    if is_integer(k) or as_array(k).dtype.kind != "f":
        return as_offset(k)
    if not float(k).is_integer():
        raise refusal(f"a triangle that ends on the diagonal {float(k)}", "Give `k` as a whole number.")
    return int(k)


@implements(np.eye, creates=True)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: str = "C") -> Array:
    shape = as_shape(not_bool((N, N if M is None else M)))
    return as_array(Array.of(_band("equal", shape, as_offset(k)), memory_order(order, 2)), np.dtype(dtype))


implements(np.identity, creates=True)(lambda n, dtype=None: eye(n, dtype=dtype))


@implements(np.tri, creates=True)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Array:
    return as_array(Array.of(_band("less_equal", _triangle_shape(N, M), _edge(k))), np.dtype(dtype))


def _triangle(comparison: str, m: Any, k: Any = 0) -> Any:
    array = as_ndarray(m)
    if not array.ndim:
        raise TypeError("a triangle needs an array with axes")
    mask = Array.of(_band(comparison, (array.dims * 2)[-2:], _edge(k)))
    return np.where(mask, array, array.dtype.type(0))


def _triangle_indices(comparison: str, n: Any, k: Any = 0, m: Any = None) -> tuple[Array, ...]:
    return nonzero(Array.of(_band(comparison, _triangle_shape(n, m), _edge(fixed_if_possible(k)))))


def _triangle_indices_from(comparison: str, arr: Any, k: Any = 0) -> tuple[Array, ...]:
    array = as_array(arr)
    if array.ndim != 2:
        raise ValueError("input array must be 2-d")
    return nonzero(Array.of(_band(comparison, array.dims, _edge(fixed_if_possible(k)))))


for _side, _comparison in (("tril", "less_equal"), ("triu", "greater_equal")):
    implements(getattr(np, _side))(partial(_triangle, _comparison))
    implements(getattr(np, f"{_side}_indices"))(partial(_triangle_indices, _comparison))
    implements(getattr(np, f"{_side}_indices_from"))(partial(_triangle_indices_from, _comparison))


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Array:
    bases = as_array(x)
    if bases.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    columns = line(bases.dims[0] if N is None else as_dim(N))
    powers = np.where(columns == 0, 1, as_array(bases, np.promote_types(bases.dtype, int))[:, None]).cumprod(1)
    return Array.of(as_array(powers if increasing else powers[:, ::-1]).value)


@implements(np.diag_indices, creates=True)
def diag_indices(n: Any, ndim: Any = 2) -> tuple[Array, ...]:
    return (arange(n),) * operator.index(ndim)


@implements(np.diag_indices_from)
def diag_indices_from(arr: Any) -> tuple[Array, ...]:
    array = as_array(arr)
    if array.ndim < 2:
        raise ValueError("input array must be at least 2-d")
    require_shape(array.dims, array.dims[:1] * array.ndim, "All dimensions of input must be of equal length")
    return (line(array.dims[0]),) * array.ndim
