"""Shaping reductions for a CPU: partial results for threads, and sums in blocks."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.across_rows import is_float_sum, runs_across, strip_columns, wide
from ixir.dialect_emitters.cpu.costs import work
from ixir.dialect_emitters.cpu.plan import Rewrite
from ixir.dialect_emitters.kernels.algebra import (
    ZERO,
    Substitution,
    apply,
    plus,
    scaled,
    terms_of,
)
from ixir.dialect_emitters.kernels.expr import (
    Const,
    Expr,
    Load,
    Nest,
    Reduction,
    Row,
    Var,
    find,
    volume,
    walk,
)
from ixir.dialect_emitters.kernels.hazards import spill
from ixir.dialect_emitters.kernels.loops import Loops, in_parts, strip_mined
from ixir.dialect_emitters.kernels.sizes import dense_buffer, typical_trips
from ixir.dialect_emitters.kernels.steps import Store
from ixir.frontend.ir.graph import bound, capacity
from ixir.frontend.ir.primitives import Reduce
from ixir.frontend.ir.primitives.reduction import identity


def _outer_reductions(store: Store) -> list[Reduction]:
    outermost = walk(store.exprs, lambda expr: not isinstance(expr, Nest))
    return [expr for expr in outermost if isinstance(expr, Reduction)]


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
        if around and runs_across(reduction, around[-1]):
            tasks = typical_trips(around[:-1]) * -(-typical_trips(around[-1:]) // strip_columns(reduction.dtype))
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
    sums = [x for x in nests if isinstance(x, Reduction) and is_float_sum(x) and lanes.isdisjoint(x.free)]
    if not sums:
        return None

    def block(expr: Expr) -> Expr:
        if not (isinstance(expr, Reduction) and is_float_sum(expr) and lanes.isdisjoint(expr.free)):
            return expr
        loops, body = list(expr.loops), expr.body
        precise = wide(expr.dtype)
        size = thresholds.SUM_BLOCK
        while loops:
            loop = loops.pop()
            # Above the first level float64 is precise enough for float32, but not for itself.
            if loop.bound > size and (body is expr.body or expr.dtype == precise):
                whole = loop
                outer, loop, position = strip_mined(whole, size)
                loops.append(outer)
                body = Substitution({whole: position})(body)
            body, size = apply("cast", Reduction("add", (loop,), body), dtype=precise), thresholds.SUM_FAN
        return apply("cast", body, dtype=expr.dtype)

    is_long = any(total.loops[-1].bound > thresholds.SUM_BLOCK for total in sums)
    reason = f"summed in blocks of {thresholds.SUM_BLOCK}: that is as accurate as NumPy's pairwise sum"
    return Rewrite(store.substituted(Substitution(rule=block)), reason if is_long else "")
