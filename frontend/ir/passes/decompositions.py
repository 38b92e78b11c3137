"""A little linear algebra as loops of the graph, for the targets that have no LAPACK to call.

Each function takes stacks of matrices on the last two axes. Its results differ from LAPACK's by rounding.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import FLOAT64, INT32, INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Dim, Node, Value, bound, capacity
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.labels import unlabelled
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import (
    Index,
    Loop,
    Reduce,
    Schema,
    Sort,
    While,
    Window,
    apply,
    broadcast,
    cast,
    constant,
    dim_value,
    iota,
    where,
)
from ixir.frontend.ir.primitives.elementwise import Symbolic
from ixir.frontend.ir.primitives.inner_loops import FLAG_BITS
from ixir.frontend.ir.primitives.movement import filled, leading, move_axis
from ixir.frontend.ir.primitives.ufunc import Ufunc

SVD: np.ufunc = vars(np.linalg)["_umath_linalg"].svd
_EPSILON = float(np.finfo(FLOAT64).eps)
_MOST_SWEEPS = 60


def reduced(function: str, x: Any, rank: int = 1) -> Any:
    """Reduce the last axes."""
    return Symbolic(emit(Reduce(function, tuple(range(x.value.ndim - rank, x.value.ndim))), x.value))


def places(x: Any, axis: int) -> Any:
    """Return each element's position on an axis, which counts from the end."""
    return Symbolic(iota(x.value.shape, x.value.ndim + axis))


def spread(x: Any, like: Any) -> Any:
    """Repeat along new last axes."""
    return Symbolic(leading(x.value, like.value.shape))


def swapped(x: Any) -> Any:
    return Symbolic(move_axis(x.value, x.value.ndim - 1, x.value.ndim - 2))


def taken(x: Any, axis: int, key: Any) -> Any:
    """Index an axis, which counts from the end, by a scalar or a vector that is in range."""
    axis += x.value.ndim
    found = emit(Index(unlabelled(Schema(operand_dims=(axis,), in_bounds=True))), x.value, key.value)
    return Symbolic(move_axis(found, 0, axis) if key.value.shape else found)


def invalid_where(failed: Any) -> Value:
    """Return the flags with which LAPACK's loops report a failure."""
    return where(failed.value, constant(FLAG_BITS["invalid"], INT32), 0)


def _as_rows(row: Any, like: Any) -> Any:
    """Repeat a row for each of a matrix's."""
    return swapped(spread(row, swapped(like)))


def _looped(trips: Dim, step: Callable[..., Sequence[Any]], *initial: Any) -> list[Any]:
    inputs = [Value((), INT64, interval=(0, max(bound(trips) - 1, 0))), *(Value(*x.value.type) for x in initial)]
    with building(inputs, region=True) as body:
        body.outputs += [x.value for x in step(*map(Symbolic, inputs))]
    return [*map(Symbolic, emit_all(Loop(body), dim_value(trips), *(x.value for x in initial)))]


def eliminated(matrix: Any) -> tuple[Any, Any]:
    """Make the leading square upper triangular, with partial pivoting. Also return whether the swaps were odd."""
    size = matrix.value.shape[-2]

    def step(k: Any, x: Any, is_odd: Any) -> tuple[Any, Any]:
        column, rows = taken(x, -1, k), places(x, -2)
        sizes = np.where(places(column, -1) >= k, abs(column), -1)
        is_best = sizes == spread(reduced("maximum", sizes), sizes)
        best = np.maximum(reduced("minimum", np.where(is_best, places(column, -1), size)) % size, k)
        is_pivot = rows == spread(best, x)
        pivots = _as_rows(reduced("add", swapped(np.where(is_pivot, x, 0))), x)
        x = np.where(rows == k, pivots, np.where(is_pivot, _as_rows(taken(x, -2, k), x), x))
        column, pivot = taken(x, -1, k), taken(pivots, -1, k)
        factors = np.where(pivot == 0, 0, column / pivot)
        return np.where(rows > k, x - spread(factors, x) * pivots, x), is_odd != (best != k)

    upper, is_odd = _looped(size, step, matrix, Symbolic(filled(0, matrix.value.shape[:-2], np.dtype(bool))))
    return upper, is_odd


def substituted(triangle: Any, right: Any, *, is_lower: bool, has_unit_diagonal: bool) -> Any:
    """Solve a triangular system. The other triangle is not used."""
    size = triangle.value.shape[-1]

    def step(turn: Any, x: Any) -> list[Any]:
        k = turn if is_lower else Symbolic(dim_value(size)) - 1 - turn
        column, row, rows = taken(triangle, -1, k), taken(x, -2, k), places(x, -2)
        solved = _as_rows(row if has_unit_diagonal else row / spread(taken(column, -1, k), row), x)
        is_left = rows > k if is_lower else rows < k
        return [np.where(rows == k, solved, np.where(is_left, x - spread(column, x) * solved, x))]

    return _looped(size, step, right)[0]


def singular_values(matrix: Any, count: Dim) -> list[Value]:
    """Return the largest `count` values and the flags. One-sided Jacobi rotations make the rows orthogonal."""
    *stack, height, width = matrix.value.shape
    if not capacity(matrix.value.shape):
        return [filled(0, (*stack, count), FLOAT64), filled(0, tuple(stack), INT32)]
    rows = matrix if bound(height) <= bound(width) else swapped(matrix)
    largest = reduced("maximum", np.maximum(abs(rows.real), abs(rows.imag) if rows.dtype.kind == "c" else 0), 2)
    is_usable = np.isfinite(largest) & (largest > 0)
    scale = np.where(is_usable, np.minimum(np.maximum(largest, 2.0**-1000), 2.0**1000), 1)
    scaled: Any = np.where(spread(is_usable, rows), rows / spread(scale, rows).astype(rows.dtype), 0)

    x, sweeps = Symbolic(Value(*scaled.value.type)), Symbolic(Value((), INT64))
    with building([x.value, sweeps.value], region=True) as body:
        rotated, has_turned = _looped(rows.value.shape[-2], _rotated, x, Symbolic(constant(False)))
        body.outputs += [(has_turned & (sweeps < _MOST_SWEEPS)).value, rotated.value, (sweeps + 1).value]
    orthogonal = Symbolic(emit_all(While(body), constant(True), scaled.value, constant(0, INT64))[0])

    lengths = np.sqrt(_inner(orthogonal, orthogonal).real)
    values: Any = np.where(spread(largest < np.inf, lengths), lengths, np.nan)
    ascending = emit(Sort(positions=False), (-values * spread(scale, lengths)).value)
    first = unlabelled(Schema(windows=(Window(len(stack), 1, count),)))
    descending = apply("absolute", emit(Index(first), ascending, constant(0, INT64)))
    return [descending, invalid_where(reduced("logical_or", rows != rows, 2))]


def _inner(x: Any, y: Any) -> Any:
    return reduced("add", x * np.conjugate(y))


def _rotated(k: Any, x: Any, has_turned: Any) -> tuple[Any, Any]:
    """Rotate each pair of rows whose positions add up to `k`, modulo their number."""
    *_, height, width = x.value.shape
    own = Symbolic(iota((height,)))
    others = (k - own) % Symbolic(dim_value(height))
    partner, squares = taken(x, -2, others), _inner(x, x).real
    other_squares, overlap = taken(squares, -1, others), _inner(x, partner)
    order: Any = Symbolic(broadcast(cast(np.sign(others - own).value, FLOAT64), squares.value.shape))
    noise = _EPSILON * np.sqrt(squares * other_squares * bound(width)) + _EPSILON**2 / 16
    # Both rows of a pair must decide alike, so the later takes the earlier one's inner product.
    overlap = np.where(order > 0, overlap, np.conjugate(taken(overlap, -1, others)))
    turns, gap = (abs(overlap) > noise) & (order != 0), (other_squares - squares) / (2 * abs(overlap))
    tangent = np.where(turns, np.where(gap == 0, order, np.sign(gap)) / (abs(gap) + np.hypot(gap, 1)), 0)
    step = np.where(turns, np.sign(overlap) * tangent.astype(x.dtype), 0)
    new = (x - spread(step, x) * partner) / spread(np.hypot(tangent, 1), x).astype(x.dtype)
    return new, has_turned | reduced("logical_or", turns, squares.value.ndim)


class _SingularValues(Rewriter):
    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if _is_svd(node):
            return singular_values(Symbolic(operands[0]), self.dim(node.results[0].shape[-1]))
        return super().rewrite(node, operands)


def _is_svd(node: Node) -> bool:
    return isinstance(node.op, Ufunc) and node.op.ufunc is SVD and not node.op.is_padded


def with_own_singular_values(function: Function) -> Function:
    """Return the function with loops in place of each call of LAPACK for singular values alone."""
    if not any(map(_is_svd, function.graph.walk())):
        return function
    return replace(function, graph=prune(_SingularValues().graph(function.graph)))
