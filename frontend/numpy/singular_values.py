"""Singular values, as loops over the primitives, so that every back end computes them.

Reflections make each matrix bidiagonal, and bisection then finds all of its values at once. As in NumPy, the work is in
double precision, and the error is a few roundings of the largest value.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ixir.frontend.ir.builder import building, emit_all
from ixir.frontend.ir.dtypes import FLOAT16, FLOAT64, INT64, component
from ixir.frontend.ir.graph import Dim, Value, capacity
from ixir.frontend.ir.primitives import While, apply, bitcast, broadcast, constant, dim_value, where
from ixir.frontend.ir.primitives.movement import filled
from ixir.frontend.numpy.axes import blank, line, require, selected
from ixir.frontend.numpy.looping import looped
from ixir.frontend.numpy.statistics import squared_magnitude
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.float_errors import quietly
from ixir.frontend.tracing.numbers import number

_TINY = float(np.finfo(FLOAT64).smallest_normal)


def singular_values(matrices: Array) -> Any:
    """Return the singular values of each matrix on the last two axes, largest first."""
    if matrices.native_dtype == FLOAT16:
        raise TypeError("array type float16 is unsupported in linalg")
    require(matrices == matrices, np.linalg.LinAlgError, "SVD did not converge")
    *stack, rows, columns = matrices.dims
    count, dtype = extents.extent(apply("minimum", dim_value(rows), dim_value(columns))), matrices.native_dtype
    if not capacity((*stack, count)):
        return blank((*stack, count), component(dtype))
    return _in_double(as_array(matrices, np.result_type(dtype, FLOAT64)), count).astype(component(dtype))


@quietly()
def _in_double(wide: Any, count: Dim) -> Any:
    largest = np.maximum(abs(wide.real), abs(wide.imag)).max((-2, -1), initial=0)[..., None]
    scale = np.where(largest > 2.0**900, 2.0**-100, np.where(largest < 2.0**-900, 2.0**200, 1))
    is_finite = np.isfinite(largest)
    entries = _bidiagonal(np.where(is_finite[..., None], wide * scale[..., None], 0), count)
    return np.where(is_finite, _bisected(entries, count) / scale, np.nan)


def _bidiagonal(matrices: Any, count: Dim) -> Array:
    """Bidiagonalise, and return the magnitudes of the entries on the diagonal and above it, in turn."""

    def step(k: Value, work: Array, entries: Array) -> None:
        at = number(k)
        entries[..., 2 * at] = _reflect(work, k, at)
        entries[..., 2 * at + 1] = _reflect(work.mT, k, at + 1)

    entries = filled(0, (*matrices.dims[:-2], extents.size((2, count))), FLOAT64)
    return Array.of(looped(0, dim_value(count), step, matrices.value, entries)[1])


def _reflect(work: Array, column: Value, first: Any) -> Any:
    """Reflect the rows from `first` on, so that only that one is not zero in a column. Return its magnitude there."""
    rows = line(work.dims[-2])
    x = np.where(rows >= first, selected(work, work.ndim - 1, column), 0)
    largest = abs(x).max(-1, keepdims=True, initial=_TINY)
    x = x / largest
    size = np.sqrt(squared_magnitude(x).sum(-1, keepdims=True))
    pivot = np.where(rows == first, x, 0).sum(-1, keepdims=True)
    normal = np.where(rows == first, x + np.where(pivot == 0, 1, np.sign(pivot)) * size, x)
    shares = (normal.conj()[..., None] * work).sum(-2) / np.where(size == 0, 1, size * (size + abs(pivot)))
    work -= normal[..., None] * shares[..., None, :]
    return (size * largest)[..., 0]


def _bisected(entries: Any, count: Dim) -> Array:
    """Find the values by bisecting their bits, which ends in 63 steps on the last bit of even the smallest."""
    shape = (*entries.dims[:-1], count)
    above_all = broadcast((3 * entries.max(-1, keepdims=True, initial=0)).value, shape)
    low, high = Value(shape, FLOAT64), Value(shape, FLOAT64)
    with building([low, high], region=True) as body:
        start, stop = (Array.of(bitcast(end, INT64)) for end in (low, high))
        middle = bitcast((start + (stop - start) // 2).value, FLOAT64)
        is_reached = (_count_from(Array.of(middle), entries) > line(count)).value
        body.outputs += [
            (stop - start > 2).any().value,
            where(is_reached, middle, low),
            where(is_reached, high, middle),
        ]
    return Array.of(emit_all(While(body, "singular values"), constant(True), filled(0, shape, FLOAT64), above_all)[0])


def _count_from(x: Array, entries: Array) -> Array:
    """Return how many singular values are at least `x`, which is positive.

    They are the positive eigenvalues of the tridiagonal matrix that has the entries beside a diagonal of zeros.
    So by Sylvester's law there is one for each pivot of that matrix, less `x`, that is not negative.
    """

    def step(k: Value, pivot: Array, found: Array) -> None:
        entry = selected(entries, entries.ndim - 1, k)[..., None]
        pivot[...] = -x - np.where(entry == 0, 0, entry * (entry / pivot))
        found += pivot >= 0

    return Array.of(looped(0, dim_value(entries.dims[-1]), step, (-x).value, filled(0, x.dims, INT64))[1])
