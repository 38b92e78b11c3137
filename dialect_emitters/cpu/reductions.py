"""Shaping reductions for a CPU: loops along memory, partial results for threads, sums in blocks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.costs import work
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
    terms_of,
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
    walk,
)
from ixir.dialect_emitters.kernels.hazards import spill
from ixir.dialect_emitters.kernels.loops import Loops, in_parts, offsets_in, replaced, strip_mined
from ixir.dialect_emitters.kernels.sizes import dense_buffer, typical_trips
from ixir.dialect_emitters.kernels.steps import Accumulate, Store
from ixir.frontend.ir.dtypes import COMPLEX128, FLOAT64, DType
from ixir.frontend.ir.graph import bound, capacity
from ixir.frontend.ir.primitives import Reduce
from ixir.frontend.ir.primitives.reduction import identity


def _outer_reductions(store: Store) -> list[Reduction]:
    outermost = walk(store.exprs, lambda expr: not isinstance(expr, Nest))
    return [expr for expr in outermost if isinstance(expr, Reduction)]


def _columns(dtype: DType) -> int:
    """Return how many columns a strip takes."""
    return thresholds.COLUMN_STRIP // max(dtype.itemsize, 4)


def split(store: Store, in_loop: bool = False) -> Rewrite | None:
    """Give each long reduction that has few results a first stage, which threads can share."""
    totals: dict[Expr, Expr] = {}
    partials = []
    for reduction in _outer_reductions(store):
        around = tuple(loop for loop in store.loops if loop in reduction.free)
        results, first = volume(around), reduction.loops[0]
        if in_loop and not first.is_regular:
            continue  # its bound says little: a sparse row has the whole matrix for one
        tasks = typical_trips(around)
        if around and _runs_across(reduction, around[-1]):
            tasks = typical_trips(around[:-1]) * -(-typical_trips(around[-1:]) // _columns(reduction.dtype))
        if tasks >= thresholds.ENOUGH_TASKS or work([reduction]) * results < thresholds.PARALLEL_WORK:
            continue
        # Many partial results of each of many results would cost more to write than the inputs to read.
        shortest = thresholds.SHORTEST_PART if results >= thresholds.ENOUGH_TASKS else 1
        parts = min(thresholds.SPLIT_PARTS, first.bound // shortest)
        if not around and len(reduction.loops) == 1 and first.is_static:
            parts = max(parts, first.bound // thresholds.LONGEST_PART)
        if parts < 2:
            continue
        if repeated := _repeated_reductions(reduction, around):
            stores, rest = spill(store, repeated, "each part of a reduction would compute it again")
            return (split(rest, in_loop) or Rewrite(rest)).after(stores, partial(split, in_loop=in_loop))
        worthwhile = thresholds.TASK_WORK * typical_trips([first]) // work([reduction], typical_trips)
        if not around and (size := _whole_rows(store, first)):
            part, inner, position = strip_mined(first, size)
        else:
            part, inner, position = in_parts(first, parts, Const(max(shortest, worthwhile)))
        body = Substitution({first: position})(reduction.body)
        buffer, offset = dense_buffer(reduction.dtype, (part, *around), "the partial results of a reduction")
        share = Reduction(reduction.function, (inner, *reduction.loops[1:]), body)
        partials.append(Store((part, *around), store.nodes, buffer, offset, share))
        totals[reduction] = Reduction(reduction.function, (part,), Load(buffer, offset))
    if not partials:
        return None
    reason = f"split: too few results for threads, so it combines {partials[0].loops[0].bound} partial ones"
    return Rewrite(store.substituted(Substitution(totals)), reason, tuple(partials))


def _whole_rows(store: Store, loop: Var) -> int | None:
    """Return the length of parts that are whole rows of what is reduced, so that bands of rows can take them."""
    shapes = (node.operands[0].shape for node in store.nodes if isinstance(node.op, Reduce))
    rows = next((bound(x[0]) for x in shapes if len(x) > 1 and loop.is_static and capacity(x) == loop.bound), 0)
    if rows < thresholds.SPLIT_PARTS:
        return None
    width = loop.bound // rows
    return width * max(
        -(-rows // thresholds.MOST_ROW_PARTS), min(thresholds.ROW_PART // width, rows // thresholds.SPLIT_PARTS)
    )


def _repeated_reductions(reduction: Reduction, around: Loops) -> list[Reduction]:
    """Return the reductions inside that none of this one's loops changes, such as the maximum in `argmax`."""
    inside = walk([reduction.body], lambda expr: not (isinstance(expr, Reduction) and expr.free <= set(around)))
    return [expr for expr in inside if isinstance(expr, Reduction) and expr.free <= set(around)]


def _runs_across(reduction: Reduction, column: Var) -> bool:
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
    most = max(min(fitting, *(_columns(reduction.dtype) for reduction in reductions)), thresholds.FEWEST_COLUMNS)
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
        if not _is_float_sum(expr) or first.bound <= 2 * block:
            return _from_row(expr, column)
        blocks, inner, position = strip_mined(first, block)
        body = Substitution({first: position})(expr.body)
        share = _from_row(Reduction("add", (inner, *expr.loops[1:]), body), column)
        total = Reduction("add", (blocks,), apply("cast", share, dtype=_wide(expr.dtype)))
        return apply("cast", _from_row(total, column), dtype=expr.dtype)

    return store.substituted(Substitution(rule=as_row))


def _from_row(reduction: Reduction, column: Var) -> Expr:
    lane = Var(column.length, column.bound)
    return RowItem(Row(lane, Substitution({column: lane})(reduction)), column)


def _is_float_sum(reduction: Reduction) -> bool:
    return reduction.function == "add" and reduction.dtype.kind in "fc"


def _wide(dtype: DType) -> DType:
    return COMPLEX128 if dtype.kind == "c" else FLOAT64


def _is_columnar(reduction: Reduction, column: Var, store: Store) -> bool:
    return reduction.free <= set(store.loops) and _runs_across(reduction, column)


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
    if column.bound > (most := _columns(dtype) // 4):
        strip, inner, positions[column] = strip_mined(column, most)
        outer, column = [*outer, strip], inner
    rest = replace(plain, value=value, ordered=(row,)).substituted(Substitution(positions), (*outer, row, column))
    reason = "across rows: memory is denser that way, so each row of the scan comes from the one before"
    return Rewrite(rest, reason, (plain.substituted(Substitution({along: ZERO})),))


def privatise(store: Store, in_loop: bool = False) -> Rewrite | None:
    """Give threads their own copies of a small table to scatter into, if no grouping changes a bit."""
    dtype, copies = store.buffer.dtype, thresholds.PRIVATE_TABLES
    is_exact = store.mode in ("minimum", "maximum") or (store.mode == "add" and dtype.kind in "iu")
    if type(store) is not Store or not is_exact or dtype.kind == "c" or store.value.dtype != dtype:
        return None
    (low, high), factors = store.offset.range, terms_of(store.offset)[0].values()
    if len(store.loops) != 1 or not store.ordered or not store.loops[0].is_regular or list(factors) != [1]:
        return None
    if low < 0 or high >= store.buffer.size or store.size < thresholds.FED_KERNEL:
        return None
    (whole,), each_entry = store.loops, thresholds.PRIVATE_ADDITIONS * copies
    if store.buffer.length is None:
        visits = typical_trips([whole]) // (high - low + 1)
        copies = min(max(visits // thresholds.PRIVATE_ADDITIONS, 2), copies) & -2
        return _privatised(store, Const(high - low + 1), low, copies) if visits >= copies else None
    if in_loop:
        return None
    # Only the run knows whether the table is small, so one of the two ways gets no iterations.
    size = store.buffer.length
    pays = apply(
        "greater_equal", whole.length, apply("maximum", scaled(size, each_entry), Const(thresholds.PARALLEL_WORK))
    )

    def only_if(first: Expr, second: Expr) -> Store:
        loop = Var(apply("where", pays, first, second), whole.bound)
        return store.substituted(Substitution({whole: loop}), (loop,))

    small = apply("minimum", apply("where", pays, size, ZERO), Const(whole.bound // each_entry))
    shared = _privatised(only_if(whole.length, ZERO), small, 0, copies)
    return shared._replace(before=(only_if(ZERO, whole.length), *shared.before))


def _privatised(store: Store, size: Expr, low: int, copies: int) -> Rewrite:
    """Scatter into copies of the `size` entries from `low` on, and then combine those in order."""
    (whole,), dtype = store.loops, store.buffer.dtype
    copy, inner, position = in_parts(whole, copies, Const(1))
    every = Var(Const(copy.bound), copy.bound)
    entry = Var(size, size.range[1])
    tables, place = dense_buffer(dtype, (every, entry), "the tables that threads scatter into")
    shared = replace(store, buffer=tables, offset=Substitution({every: copy, entry: plus(store.offset, -low)})(place))
    clear = Store((every, entry), store.nodes, tables, place, Const(identity(store.mode, dtype), dtype))
    fill = replace(shared, ordered=(inner,)).substituted(Substitution({whole: position}), (copy, inner))
    entries = (Substitution({every: Const(number)})(Load(tables, place)) for number in range(every.bound))
    total = reduce(partial(apply, store.mode), entries)
    merge = Store((entry,), store.nodes, store.buffer, plus(entry, low), total, store.mode)
    return Rewrite(
        merge, f"privatised: the table is small, so threads write to {copy.bound} copies first", (clear, fill)
    )


def block_sums(store: Store) -> Rewrite | None:
    """Add floats level by level, so that the error grows as slowly as that of NumPy's pairwise sum.

    A sum across rows has its blocks already.
    """
    nests = find(Nest, store.exprs)
    lanes = {row.loops[0] for row in nests if isinstance(row, Row) and isinstance(row.body, Reduction)}
    sums = [x for x in nests if isinstance(x, Reduction) and _is_float_sum(x) and lanes.isdisjoint(x.free)]
    if not sums:
        return None

    def block(expr: Expr) -> Expr:
        if not (isinstance(expr, Reduction) and _is_float_sum(expr) and lanes.isdisjoint(expr.free)):
            return expr
        loops, body = list(expr.loops), expr.body
        wide = _wide(expr.dtype)
        size = thresholds.SUM_BLOCK
        while loops:
            loop = loops.pop()
            # Above the first level float64 is precise enough for float32, but not for itself.
            if loop.bound > size and (body is expr.body or expr.dtype == wide):
                whole = loop
                outer, loop, position = strip_mined(whole, size)
                loops.append(outer)
                body = Substitution({whole: position})(body)
            body, size = apply("cast", Reduction("add", (loop,), body), dtype=wide), thresholds.SUM_FAN
        return apply("cast", body, dtype=expr.dtype)

    is_long = any(total.loops[-1].bound > thresholds.SUM_BLOCK for total in sums)
    reason = f"summed in blocks of {thresholds.SUM_BLOCK}: that is as accurate as NumPy's pairwise sum"
    return Rewrite(store.substituted(Substitution(rule=block)), reason if is_long else "")
