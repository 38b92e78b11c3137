"""The stages that put a kernel into the plain form that the later ones expect."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.plan import Rewrite
from ixir.dialect_emitters.kernels.algebra import Substitution, apply, inlined, stride
from ixir.dialect_emitters.kernels.expr import (
    Apply,
    Const,
    Expr,
    Load,
    Nest,
    Reduction,
    Row,
    RowItem,
    Var,
    find,
    volume,
)
from ixir.dialect_emitters.kernels.loops import by_stride, merged, offsets_in, strip_mined, undivided, with_simple_loops
from ixir.dialect_emitters.kernels.steps import Store
from ixir.frontend.ir import intervals
from ixir.frontend.ir.dtypes import BOOL, FLOAT64, INT32, limits

_SHORT = np.dtype(np.uint16)


def stack_bytes(rows: Iterable[Row]) -> int:
    return sum(row.loops[0].bound * row.dtype.itemsize for row in rows)


def fit_stack(store: Store) -> Rewrite | None:
    """Where a kernel's rows would not fit on a thread's stack, compute their elements again instead."""
    size = stack_bytes(find(Row, store.exprs))
    if size <= thresholds.STACK:
        return None
    change = Substitution(rule=lambda expr: inlined(expr) if isinstance(expr, RowItem) else expr)
    return Rewrite(store.substituted(change), f"rows recomputed: their {size} bytes would not fit on the stack")


def simplify_loops(store: Store) -> Rewrite:
    return Rewrite(simplified(store))


def simplified(store: Store) -> Store:
    """Return a store whose loops, and those of its reductions, are merged and free of divisions."""
    return with_simple_loops(store.substituted(Substitution(rule=_simple_reduction)))


def _simple_reduction(expr: Expr) -> Expr:
    """Return a reduction with its loops in memory order and merged, and with narrow integers where they suffice."""
    if not isinstance(expr, Reduction):
        return expr
    loops, (body,) = undivided(expr.loops, [expr.body])
    if not any(nest.free & set(loops) for nest in find(Nest, [body])):
        loops = by_stride(loops, offsets_in([body]))
    loops, (body,) = merged(loops, [body])
    if _fits_int32(expr) and expr.function == "add" and _counts_bytes(loops[-1], body):
        blocks, inner, position = strip_mined(loops[-1], thresholds.COUNT_BLOCK)
        block = Reduction("add", (inner,), apply("cast", Substitution({loops[-1]: position})(body), dtype=_SHORT))
        loops, body = (*loops[:-1], blocks), block
    if _fits_int32(expr) and expr.function == "add" and _counts_words(loops[-1], body):
        ones = apply("where", body.children[0], Const(1, FLOAT64), Const(0, FLOAT64))
        return apply("cast", Reduction("add", loops, ones), dtype=expr.dtype)
    if _fits_int32(expr):
        return apply("cast", Reduction(expr.function, loops, apply("cast", body, dtype=INT32)), dtype=expr.dtype)
    return Reduction(expr.function, loops, body)


def _counts_bytes(loop: Var, body: Expr) -> bool:
    """Return whether a loop counts along a long run of bytes. In 16 bits, a vector holds twice as many again."""
    if not loop.is_static or loop.bound < 4 * thresholds.COUNT_BLOCK or find(Nest, [body]):
        return False
    loads = (load for load in find(Load, [body]) if loop in load.free)
    return intervals.within(body.range, (0, 1)) and all(x.dtype.itemsize == stride(x.offset, loop) == 1 for x in loads)


def _counts_words(loop: Var, body: Expr) -> bool:
    """Return whether a loop counts a mask over a long run of 64-bit elements.

    In floats the count is as exact, and LLVM does not pack the mask and spread it again as it does for integers.
    """
    is_count = isinstance(body, Apply) and body.function == "cast" and body.children[0].dtype == BOOL
    loads = [load for load in find(Load, [body]) if loop in load.free]
    is_long = loop.bound >= thresholds.COUNT_IN_FLOATS and bool(loads) and not find(Nest, [body])
    return is_count and is_long and all(x.dtype.itemsize == 8 and stride(x.offset, loop) == 1 for x in loads)


def _fits_int32(reduction: Reduction) -> bool:
    """Return whether an int64 reduction, such as a count, fits int32. A vector then holds twice as many."""
    if reduction.dtype.kind not in "iu" or reduction.dtype.itemsize != 8:
        return False
    (low, high), size = reduction.body.range, volume(reduction.loops)
    if reduction.function == "add":
        return intervals.within((low * size, high * size), limits(INT32))
    is_never_empty = size > 0 and all(loop.is_static for loop in reduction.loops)  # since the identities differ
    is_extreme = reduction.function in ("minimum", "maximum")
    return is_extreme and is_never_empty and intervals.within((low, high), limits(INT32))
