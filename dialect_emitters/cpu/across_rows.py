"""Reductions and scans whose vectors run across their rows: down columns, and over windows that slide."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.plan import Rewrite
from ixir.dialect_emitters.kernels.algebra import (
    ZERO,
    Substitution,
    apply,
    linear,
    plus,
    run_time_stride,
    scaled,
    stride,
)
from ixir.dialect_emitters.kernels.expr import (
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
from ixir.dialect_emitters.kernels.loops import offsets_in, replaced, strip_mined
from ixir.dialect_emitters.kernels.steps import Accumulate, Store
from ixir.frontend.ir.dtypes import COMPLEX128, FLOAT64, DType


def strip_columns(dtype: DType) -> int:
    """Return how many columns a strip takes."""
    return thresholds.COLUMN_STRIP // max(dtype.itemsize, 4)


def runs_across(reduction: Reduction, column: Var) -> bool:
    """Return whether memory is denser along a kernel's loop than along the reduction's own."""
    inner = reduction.loops[-1]
    strides = [(stride(o, inner), stride(o, column)) for o in offsets_in([reduction.body]) if inner in o.free]
    # A short window that slides is as dense either way, and across rows it needs no sum of a vector's lanes.
    slides = volume(reduction.loops) <= thresholds.SHORT_ROW <= column.bound
    jumps = any(across and (down is None or abs(down) + slides > abs(across)) for down, across in strides)
    smooth = all(across is not None and abs(across) <= thresholds.WIDEST_COLUMN_STEP for _, across in strides)
    unrolled = volume(reduction.loops) <= thresholds.UNROLLED_REDUCTION
    inside = (nest for nest in find(Nest, [reduction.body]) if column in nest.free)
    nested = any(not nest.free.isdisjoint(reduction.loops) for nest in inside)
    return jumps and smooth and column.bound >= thresholds.FEWEST_COLUMNS and not unrolled and not nested


def reduce_across_rows(store: Store) -> Rewrite | None:
    """Reduce a strip of columns at a time, so that the vector loop runs along the rows."""
    if not store.loops or store.loops[-1] in store.ordered:
        return None
    column = store.loops[-1]
    reductions = [reduction for reduction in find(Reduction, store.exprs) if _is_columnar(reduction, column, store)]
    if not reductions:
        return None
    fitting = thresholds.STACK // sum(3 * reduction.dtype.itemsize for reduction in reductions)
    most = max(min(fitting, *(strip_columns(reduction.dtype) for reduction in reductions)), thresholds.FEWEST_COLUMNS)
    if column.bound > most:
        strip, inner, position = strip_mined(column, most)
        store = store.substituted(Substitution({column: position}), replaced(store.loops, column, strip, inner))
        column = inner
    reason = f"across rows: memory is denser that way, so it reduces {column.bound} columns at a time"
    return Rewrite(_in_rows(store, _is_columnar), reason)


def slide_windows(store: Store) -> Rewrite | None:
    """Reduce as many neighbouring windows at a time as the registers hold, as for a long filter."""
    if (
        type(store) is not Store
        or not store.loops
        or store.ordered
        or store.mode != "set"
        or store.buffer in store.reads
    ):
        return None
    column, reductions = store.loops[-1], find(Reduction, store.exprs)
    sizes = [reduction.dtype.itemsize for reduction in reductions if _slides(reduction, column, store)]
    if not sizes or not column.is_static or column.bound < 4 * (width := thresholds.SLIDING_ROW // max(4, *sizes)):
        return None
    # The last strip overlaps the one before, so that all have one length.
    strip, lane = (Var(Const(count), count) for count in (-(-column.bound // width), width))
    position = plus(apply("minimum", scaled(strip, width), Const(column.bound - width)), lane)
    store = store.substituted(Substitution({column: position}), replaced(store.loops, column, strip, lane))
    return Rewrite(_in_rows(store, _slides), f"sliding: {width} neighbouring windows are reduced at a time")


def _slides(reduction: Reduction, column: Var, store: Store) -> bool:
    """Return whether each step of a kernel's loop moves a long window on by one element."""
    inner = reduction.loops[-1]
    if volume(reduction.loops) <= thresholds.SHORT_ROW or not reduction.free <= set(store.loops):
        return False
    moving = [offset for offset in offsets_in([reduction.body]) if offset.free >= {inner, column}]
    inside = (nest for nest in find(Nest, [reduction.body]) if not nest.free.isdisjoint(reduction.loops))
    is_window = all(stride(offset, column) == 1 and stride(offset, inner) in (1, -1) for offset in moving)
    return bool(moving) and is_window and not any(inside)


def _in_rows(store: Store, is_chosen: Callable[[Reduction, Var, Store], bool]) -> Store:
    """Give some reductions a row of totals along the store's innermost loop."""
    column = store.loops[-1]

    def as_row(expr: Expr) -> Expr:
        if not (isinstance(expr, Reduction) and is_chosen(expr, column, store)):
            return expr
        first = expr.loops[0]
        block = -(-thresholds.COLUMN_BLOCK // max(volume(expr.loops[1:]), 1))
        if not is_float_sum(expr) or first.bound <= 2 * block:
            return _from_row(expr, column)
        blocks, inner, position = strip_mined(first, block)
        body = Substitution({first: position})(expr.body)
        share = _from_row(Reduction("add", (inner, *expr.loops[1:]), body), column)
        total = Reduction("add", (blocks,), apply("cast", share, dtype=wide(expr.dtype)))
        return apply("cast", _from_row(total, column), dtype=expr.dtype)

    return store.substituted(Substitution(rule=as_row))


def _from_row(reduction: Reduction, column: Var) -> Expr:
    lane = Var(column.length, column.bound)
    return RowItem(Row(lane, Substitution({column: lane})(reduction)), column)


def is_float_sum(reduction: Reduction) -> bool:
    return reduction.function == "add" and reduction.dtype.kind in "fc"


def wide(dtype: DType) -> DType:
    return COMPLEX128 if dtype.kind == "c" else FLOAT64


def _is_columnar(reduction: Reduction, column: Var, store: Store) -> bool:
    return reduction.free <= set(store.loops) and runs_across(reduction, column)


def scan_across_rows(store: Store) -> Rewrite | None:
    """Run a scan down columns a row at a time, each from the one before."""
    if not isinstance(store, Accumulate) or len(store.loops) < 2 or find(Nest, store.exprs):
        return None
    *outer, column, along = store.loops
    step, dtype = run_time_stride(store.offset, along), store.buffer.dtype
    is_long = along.is_regular and along.length.range[0] > 1
    if step is None or step is ZERO or not is_long or store.value.dtype != dtype:
        return None
    if stride(store.offset, column) != 1 or column.bound < thresholds.FEWEST_SCAN_COLUMNS:
        return None
    plain = Store((*outer, column), store.nodes, store.buffer, store.offset, store.value)
    row = Var(plus(along.length, -1), along.bound - 1)
    value = apply(store.mode, Load(store.buffer, linear([(store.offset, 1), (step, -1)])), store.value)
    positions: dict[Expr, Expr] = {along: plus(row, 1)}
    if column.bound > (most := strip_columns(dtype) // 4):
        strip, inner, positions[column] = strip_mined(column, most)
        outer, column = [*outer, strip], inner
    rest = replace(plain, value=value, ordered=(row,)).substituted(Substitution(positions), (*outer, row, column))
    reason = "across rows: memory is denser that way, so each row of the scan comes from the one before"
    return Rewrite(rest, reason, (plain.substituted(Substitution({along: ZERO})),))
