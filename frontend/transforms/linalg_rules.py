"""The tangents of NumPy's LAPACK loops. Each formula takes the operands, the results and the operands' tangents.

A formula checks nothing: where a derivative does not exist, it gives NaN or infinity.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg as loops

from ixir.frontend.errors import TraceError
from ixir.frontend.ir.builder import building, emit_all
from ixir.frontend.ir.graph import Dim, Graph, Value, bound
from ixir.frontend.ir.passes.decompositions import substituted
from ixir.frontend.ir.primitives import Cond, Transpose, apply, dim_value
from ixir.frontend.ir.primitives.elementwise import Symbolic
from ixir.frontend.ir.primitives.movement import filled
from ixir.frontend.ir.primitives.ufunc import Ufunc
from ixir.frontend.numpy.axes import line, part
from ixir.frontend.numpy.linalg import lapack, shorter
from ixir.frontend.numpy.looping import looped
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.extents import Offset, extent, require_equal

_PANEL = 64  # columns


def _call(name: str, *arrays: Any, **options: Any) -> list[Any]:
    return lapack(name, f"{name} (for a derivative)", arrays, **options)


def _inverse(a: Any) -> Any:
    return _call("inv", a)[0]


def _svd(a: Any) -> list[Any]:
    return _call("svd_s", a, lengths={"p": shorter(a)})


def _h(a: Any) -> Any:
    return a.mT.conj()


def _below(a: Any) -> Any:
    """Return how far each element lies below the diagonal."""
    return line(a.dims[-2], 0, 2) - line(a.dims[-1], 1, 2)


def _diagonal_of_product(a: Any, b: Any) -> Any:
    return (a.mT * b).sum(-2)


def _hermitian(t: Any, side: int) -> Any:
    """Return the matrix that LAPACK sees in the lower triangle, or with a `side` of -1 in the upper."""
    offset = side * _below(t)
    return np.where(offset > 0, t, np.where(offset == 0, t.real, _h(t)))


def _over_gaps(m: Any, values: Any) -> Any:
    """Divide `m[i, j]` by `values[j] - values[i]`, and clear the diagonal."""
    is_diagonal = _below(m) == 0
    return np.where(is_diagonal, 0, m) / np.where(is_diagonal, 1, values[..., None, :] - values[..., None])


def _solve(name: str, a: Any, b: Any, x: Any, da: Any, db: Any) -> list[Any]:
    if da is not None:
        moved = da @ x if name == "solve" else (da * x[..., None, :]).sum(-1)
        db = -moved if db is None else db - moved
    return _call(name, a, db)


def _solve_transposed(a: Array, b: Any, x: Any, g: Array) -> Any:
    """Solve for a vector. Users pass a Cholesky factor too, for want of a triangular solver, and that needs no LU."""
    source = a.value
    is_flipped = isinstance(source.op, Transpose) and source.op.perm == (*range(a.ndim - 2), a.ndim - 1, a.ndim - 2)
    source = source.operands[0] if is_flipped else source
    if isinstance(source.op, Ufunc) and source.op.ufunc in (loops.cholesky_lo, loops.cholesky_up) and g.ndim < a.ndim:
        is_lower = (source.op.ufunc is loops.cholesky_up) != is_flipped
        sides = Symbolic(a.mT.value), Symbolic(g[..., None].value)
        return Array.of(substituted(*sides, is_lower=is_lower, has_unit_diagonal=False).value)[..., 0]
    return _call("solve1", a.mT, g)[0]


def _det(a: Any, det: Any, t: Any) -> list[Any]:
    """Use the adjugate. Only where a matrix is singular does that take an SVD."""
    quick = det[..., None, None] * _inverse(a)
    is_quick = np.isfinite(quick).all((-2, -1), keepdims=True) | ~np.isfinite(a).all((-2, -1), keepdims=True)
    old, kept = Value(*quick.value.type), Value(*quick.value.type)
    with building([old], region=True) as careful:
        u, s, vh = _svd(np.where(is_quick, 0, a))
        others = np.where(_below(u) == 0, 1, s[..., None, :]).prod(-1)
        sign = (_call("det", u)[0] * _call("det", vh)[0])[..., None, None]
        by_svd = sign * (_h(vh) * others[..., None, :]) @ _h(u)
        careful.outputs = [as_array(np.where(is_quick, Array.of(old), by_svd)).value]
    (adjugate,) = emit_all(Cond(Graph([kept], [], [kept]), careful), is_quick.all().value, quick.value)
    return [_diagonal_of_product(Array.of(adjugate), t).sum(-1)]


def _slogdet(a: Any, sign: Any, logarithm: Any, t: Any) -> list[Any]:
    trace = (_inverse(a).mT * t).sum((-2, -1))
    return [1j * sign * trace.imag if a.dtype.kind == "c" else 0, trace.real]


def _cholesky(side: int, a: Any, factor: Any, t: Any) -> list[Any]:
    """Follow the factorisation a panel of columns at a time. That takes a tenth of the work of whole products."""
    lower, given, size = as_array(factor if side > 0 else _h(factor)), as_array(_hermitian(t, side)), a.dims[-1]

    def step(number: Value, moved: Array) -> None:
        at, rows, width = _panel(number, size)
        done, panel = extent(at), _block(given, at, rows, at, width)
        for x, y in ((moved, lower), (lower, moved)):
            panel = panel - _block(x, at, rows, 0, done) @ _h(_block(y, at, width, 0, done))
        _block(moved, at, rows, at, width).write(_cholesky_panel(_block(lower, at, rows, at, width), panel).value)

    if bound(size) <= 2 * _PANEL:
        moved = _cholesky_panel(lower, given)
    else:
        moved = Array.of(looped(0, _panel_count(size), step, filled(0, *lower.value.type))[0])
    moved = np.where(_below(moved) >= 0, moved, 0)
    return [moved if side > 0 else _h(moved)]


def _cholesky_panel(columns: Any, t: Any) -> Any:
    """Return the tangent of a factor's first columns, given that of the matrix's."""
    width = t.dims[-1]
    inverse = _inverse(_block(columns, 0, width, 0, width))
    scaled = t @ _h(inverse)
    m = inverse @ _block(scaled, 0, width, 0, width)
    return scaled - columns @ _upper_half(m)


def _cholesky_transposed(side: int, a: Any, factor: Any, g: Any) -> Any:
    """Go through the panels last to first. The cotangent is kept Hermitian, so that each takes one large product."""
    lower, given = (as_array(x if side > 0 else _h(x)) for x in (factor, np.where(side * _below(g) >= 0, g.conj(), 0)))
    size = a.dims[-1]

    def step(turn: Value, total: Array) -> None:
        at, rows, width = _panel(apply("subtract", apply("subtract", _panel_count(size), 1), turn), size)
        columns = _block(lower, at, rows, at, width)
        moved = _block(given, at, rows, at, width) - _block(total, at, rows, at, rows) @ columns
        panel = _cholesky_panel_transposed(columns, moved)
        for block, added in (
            (_block(total, at, rows, at, width), panel),
            (_block(total, at, width, at, rows), _h(panel)),
        ):
            block += added

    if bound(size) <= 2 * _PANEL:
        total = (whole := _cholesky_panel_transposed(lower, given.copy())) + _h(whole)
    else:
        total = Array.of(looped(0, _panel_count(size), step, filled(0, *lower.value.type))[0])
    offset = side * _below(total)
    return np.where(offset > 0, total, np.where(offset == 0, total.real / 2, 0)).conj()


def _cholesky_panel_transposed(columns: Any, g: Any) -> Any:
    """Return the cotangent of a matrix's first columns, given that of the factor's, which this overwrites."""
    width = g.dims[-1]
    inverse, top = _inverse(_block(columns, 0, width, 0, width)), _block(g, 0, width, 0, width)
    top -= _h(inverse) @ _upper_half(_h(columns) @ g)
    return g @ inverse


def _upper_half(m: Any) -> Any:
    return np.where(_below(m) < 0, m, np.where(_below(m) == 0, m / 2, 0))


def _panel_count(size: Dim) -> Value:
    return apply("floor_divide", apply("add", dim_value(size), _PANEL - 1), _PANEL)


def _panel(number: Value, size: Dim) -> tuple[Value, Dim, Dim]:
    """Return where a panel meets the diagonal, its rows from there on, and its width."""
    at = apply("multiply", number, _PANEL)
    left = apply("subtract", dim_value(size), at)
    return at, extent(left, bound(size)), extent(left, _PANEL)


def _block(a: Array, row: Offset, rows: Dim, column: Offset, columns: Dim) -> Array:
    return part(part(a, a.ndim - 2, row, rows), a.ndim - 1, column, columns)


def _eigh(side: int, a: Any, values: Any, vectors: Any, t: Any) -> list[Any]:
    moved = _hermitian(t, side) @ vectors
    return [(vectors.conj() * moved).sum(-2).real, vectors @ _over_gaps(_h(vectors) @ moved, values)]


def _eigvalsh(side: int, a: Any, values: Any, t: Any) -> list[Any]:
    _, vectors = _call("eigh_lo" if side > 0 else "eigh_up", a)
    return _eigh(side, a, values, vectors, t)[:1]


def _eig(a: Any, values: Any, vectors: Any, t: Any) -> list[Any]:
    return [_diagonal_of_product(_inverse(vectors), t @ vectors), "the eigenvectors"]


def _eigvals(a: Any, values: Any, t: Any) -> list[Any]:
    again, vectors = _call("eig", a)
    nearest = abs(values[..., None] - again[..., None, :]).argmin(-1)  # the two loops may differ in their order
    return [np.take_along_axis(_eig(a, again, vectors, t)[0], nearest, -1)]


def _singular_values(a: Any, values: Any, t: Any) -> list[Any]:
    u, _, vh = _svd(a)
    return [(u.conj() * (t @ _h(vh))).sum(-2).real]


def _thin_svd(a: Any, u: Any, s: Any, vh: Any, t: Any) -> list[Any]:
    v, columns = _h(vh), s[..., None, :]
    right, left = t @ v, _h(t) @ u
    m = _h(u) @ right
    # The Hermitian part turns both factors alike, and the rest turns them against each other.
    alike = _over_gaps(m + _h(m), s) / 2
    against = (m - _h(m)) / np.where(_below(m) == 0, np.where(columns == 0, 1, 2 * columns), columns + s[..., None]) / 2
    du, dv = u @ (alike + against), v @ (alike - against)
    if u.dims[-2] != s.dims[-1]:
        du += (right - u @ m) / columns
    if v.dims[-2] != s.dims[-1]:
        dv += (left - v @ _h(m)) / columns
    return [du, (u.conj() * right).sum(-2).real, _h(dv)]


def _full_svd(a: Any, u: Any, s: Any, vh: Any, t: Any) -> list[Any]:
    count = s.dims[-1]
    du, ds, dvh = _thin_svd(a, part(u, u.ndim - 1, 0, count), s, part(vh, vh.ndim - 2, 0, count), t)
    if u.dims[-1] != vh.dims[-1]:  # so that the values' second derivatives do not need the larger factor's first
        (ds,) = _singular_values(a, s, t)
    return [partial(_if_square, du), ds, partial(_if_square, dvh)]


def _if_square(thin: Array) -> Any:
    """Return a thin factor's tangent as the full one's. They must be the same, since extra vectors are arbitrary."""
    why, (rows, columns) = "the larger factor, without full_matrices=False,", thin.dims[-2:]
    if isinstance(rows, int) and isinstance(columns, int):
        return thin if rows == columns else why
    require_equal(rows, columns, TraceError, f"ixir has no derivative of {why} of np.linalg.svd")
    return thin


def _lstsq(a: Any, b: Any, rcond: Any, x: Any, residuals: Any, rank: Any, values: Any, *tangents: Any) -> list[Any]:
    """Differentiate the pseudo-inverse at a constant rank, as Golub and Pereyra do."""
    (da, db, _), (u, s, vh) = tangents, _svd(a)
    is_kept = line(s.dims[-1]) < rank[..., None]
    pseudo, rest = (_h(vh) * np.where(is_kept, 1 / np.where(is_kept, s, 1), 0)[..., None, :]) @ _h(u), b - a @ x
    if da is None:
        return [pseudo @ db, 2 * (rest.conj() * db).sum(-2).real, 0, 0]
    moved, free = -(da @ x) if db is None else db - da @ x, _h(da) @ (_h(pseudo) @ x)
    dx = pseudo @ (moved + _h(pseudo) @ (_h(da) @ rest) - a @ free) + free
    return [dx, 2 * (rest.conj() * moved).sum(-2).real, 0, (u.conj() * (da @ _h(vh))).sum(-2).real]


TANGENTS: dict[np.ufunc, Callable[..., Any]] = {
    loops.solve: partial(_solve, "solve"),
    loops.solve1: partial(_solve, "solve1"),
    loops.inv: lambda a, inverse, t: [-(inverse @ t @ inverse)],
    loops.det: _det,
    loops.slogdet: _slogdet,
    loops.cholesky_lo: partial(_cholesky, 1),
    loops.cholesky_up: partial(_cholesky, -1),
    loops.eigh_lo: partial(_eigh, 1),
    loops.eigh_up: partial(_eigh, -1),
    loops.eigvalsh_lo: partial(_eigvalsh, 1),
    loops.eigvalsh_up: partial(_eigvalsh, -1),
    loops.eig: _eig,
    loops.eigvals: _eigvals,
    loops.svd: _singular_values,
    loops.svd_s: _thin_svd,
    loops.svd_f: _full_svd,
    loops.lstsq: _lstsq,
}
TRANSPOSES: dict[np.ufunc, tuple[int, Callable[..., Any]]] = {
    loops.solve: (1, lambda a, b, x, g: _call("solve", a.mT, g)[0]),
    loops.solve1: (1, _solve_transposed),
    loops.cholesky_lo: (0, partial(_cholesky_transposed, 1)),
    loops.cholesky_up: (0, partial(_cholesky_transposed, -1)),
}
