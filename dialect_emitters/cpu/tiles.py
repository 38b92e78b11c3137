"""Shaping a kernel's traffic with memory: transposes in tiles, tables of positions, stores past the caches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.costs import operations
from ixir.dialect_emitters.cpu.plan import Rewrite, Streamed
from ixir.dialect_emitters.cpu.thresholds import CACHE_LINE
from ixir.dialect_emitters.kernels.algebra import Substitution, apply, linear, stride, terms_of, widest_stride
from ixir.dialect_emitters.kernels.expr import Expr, Load, Nest, Reduction, Row, RowItem, Tile, Var, find, volume, walk
from ixir.dialect_emitters.kernels.loops import Loops, offsets_in, replaced, strides_of, strip_mined
from ixir.dialect_emitters.kernels.steps import Store
from ixir.frontend.ir import intervals
from ixir.frontend.ir.dtypes import INT32, INT64, limits


def tile(store: Store) -> Rewrite | None:
    """Where a load is contiguous along another loop than the innermost, walk both in small squares."""
    tiled = None if store.ordered else _tiled(store)
    return Rewrite(tiled, "tiled: a load is contiguous along an outer loop") if tiled else None


def _tiled(store: Store) -> Store | None:
    if not (nests := find(Nest, store.exprs)):
        squares = _squares(store.loops, store.exprs)
        return store.with_nest(*squares) if squares else None
    reduction, *others = nests
    if others or not isinstance(reduction, Reduction) or volume(reduction.loops) < thresholds.SHORTEST_TILED_REDUCTION:
        return None
    if squares := _squares(reduction.loops, [reduction.body]):
        loops, (body,) = squares
        return store.substituted(Substitution({reduction: Reduction(reduction.function, loops, body)}))
    return _tiled_rows(store, reduction)


def _tiled_rows(store: Store, reduction: Reduction) -> Store | None:
    """Reduce a strip of rows at a time, adding each square's share to their totals."""
    if not store.loops or len(reduction.loops) > 1 or reduction.loops[0].bound > thresholds.LONGEST_TILED_ROW:
        return None
    row, (column,) = store.loops[-1], reduction.loops
    if row.length.free or column.length.free or (edge := _edge(row, column, [reduction.body])) is None:
        return None
    strip, within, position = strip_mined(row, edge)
    columns, inner, place = strip_mined(column, edge)
    lane = Var(within.length, within.bound)
    body = Substitution({row: Substitution({within: lane})(position), column: place})(reduction.body)
    share = Reduction(reduction.function, (inner,), *_with_staged(lane, inner, [body]))
    totals = Row(lane, Reduction(reduction.function, (columns,), share))
    change = Substitution({reduction: RowItem(totals, within), row: position})
    return store.substituted(change, replaced(store.loops, row, strip, within))


def _squares(loops: Loops, exprs: Sequence[Expr]) -> tuple[Loops, list[Expr]] | None:
    if any(loop.length.free for loop in loops):
        return None
    for near in loops[:-1]:
        if (edge := _edge(near, loops[-1], exprs)) is None:
            continue
        outer, square, positions = loops, [], {}
        for loop in (near, loops[-1]):
            if loop.bound > edge + edge // 4:
                strip, within, positions[loop] = strip_mined(loop, edge)
                outer = replaced(outer, loop, strip)
            else:
                outer, within = replaced(outer, loop), loop
            square.append(within)
        return (*outer, *square), _with_staged(square[0], square[1], [*map(Substitution(positions), exprs)])
    return None


def _edge(near: Var, inner: Var, exprs: Sequence[Expr]) -> int | None:
    """Return a square's side, if some load calls for squares."""
    sizes = [load.dtype.itemsize for load in find(Load, exprs) if _crosses(load, near, inner)]
    return max(thresholds.TILE_EDGE // max(*sizes, 4), 2) if sizes else None


def _with_staged(near: Var, inner: Var, exprs: Sequence[Expr]) -> list[Expr]:
    crossing = [load for load in find(Load, exprs) if _crosses(load, near, inner)]
    if min(near.bound, inner.bound) * 32 < thresholds.TILE_EDGE:
        crossing = []  # so few lines stay in cache as they are
    return [
        *map(Substitution({load: _staged(load, near, inner) for load in crossing[: thresholds.MOST_STAGED]}), exprs)
    ]


def _crosses(load: Load, near: Var, inner: Var) -> bool:
    """Return whether a load is contiguous along `near`, and takes a new cache line at each step of `inner`."""
    is_far = abs(widest_stride(load.offset, inner) or 0) * load.dtype.itemsize >= CACHE_LINE
    return is_far and stride(load.offset, near) in (1, -1)


def _staged(load: Load, near: Var, inner: Var) -> Expr:
    """Return a load from a copy of its square.

    The copy reads along memory, and its rows do not compete for a cache set.
    """
    line = max(CACHE_LINE // load.dtype.itemsize, 1)
    return through_tile(load, (inner, near), ((-(-near.bound // line) | 1) * line, 1))


def through_tile(expr: Expr, loops: Loops, strides: Sequence[int], offset: Expr | None = None) -> Expr:
    """Return an expression as a read of a `Tile` on the stack, which holds its values over some loops."""
    own = tuple(Var(loop.length, loop.bound) for loop in loops)
    copy = Tile(own, tuple(strides), Substitution(dict(zip(loops, own)))(expr))
    return RowItem(copy, offset or linear(zip(loops, strides)))


def tabulate(store: Store) -> Rewrite | None:
    """Work out once the positions that every row gathers from, as in `x[:, columns]`."""
    if len(store.loops) < 2:
        return None
    inner = store.loops[-1]
    if inner.length.free or store.size < thresholds.TABULATED_ROWS * inner.bound:
        return None
    offsets = (store.offset, *offsets_in(store.exprs))
    terms = dict.fromkeys(term for offset in offsets for term in terms_of(offset)[0] if term.free == {inner})
    tables: dict[Expr, Expr] = {}
    for term in terms:
        is_gathered = not isinstance(term, Var | Load) and find(Load, [term]) and not find(Nest, [term])
        fits = 4 * inner.bound * len(terms) <= thresholds.STACK // 4 and intervals.within(term.range, limits(INT32))
        if is_gathered and fits:
            place = through_tile(apply("cast", term, dtype=INT32), (inner,), (1,))
            tables[term] = apply("cast", place, dtype=term.dtype)
    if not tables:
        return None
    return Rewrite(store.substituted(Substitution(tables)), "tabulated: every row gathers from the same positions")


def batch_scatter(store: Store) -> Rewrite | None:
    """Compute a batch of a scatter's positions and values on vectors, and leave only the writing to a scalar loop."""
    if type(store) is not Store or not store.loops or stride(store.offset, store.loops[-1]) is not None:
        return None
    inner = store.loops[-1]
    if (
        inner.bound < thresholds.SCATTER_BATCH
        or not (inner.is_static or inner.length.is_size)
        or find(Nest, store.exprs)
    ):
        return None
    if store.buffer.size >= 2**31 or (store.ordered and inner not in store.ordered):
        return None  # threads that own rows need to see which row an offset is in
    if sum(operations(expr) for expr in walk(store.exprs) if inner in expr.free) < thresholds.BATCHED_WORK:
        return None  # it hides behind the writes
    batch, within, position = strip_mined(inner, thresholds.SCATTER_BATCH)
    offset, value = map(Substitution({inner: position}), store.exprs)
    offset = apply("cast", through_tile(apply("cast", offset, dtype=INT32), (within,), (1,)), dtype=INT64)
    value = through_tile(value, (within,), (1,)) if within in value.free and not isinstance(value, Load) else value
    loops, ordered = (replaced(each, inner, batch, within) for each in (store.loops, store.ordered))
    reason = f"batched: it scatters single elements, so vectors compute {within.bound} positions at a time"
    return Rewrite(replace(store, loops=loops, offset=offset, value=value, ordered=ordered), reason)


def stream(store: Store) -> Rewrite | None:
    """Write a large result past the caches.

    A cached store first reads the line that it overwrites, and pushes the kernel's inputs out of the cache.
    """
    buffer = store.buffer
    if type(store) is not Store or store.mode != "set" or store.ordered or buffer.kind != "result":
        return None
    if buffer.bytes < thresholds.STREAMED or store.size != buffer.size or buffer.dtype.kind == "c":
        return None
    steps = tuple(stride(store.offset, loop) for loop in store.loops)
    if steps != strides_of(store.loops) or not all(loop.is_static for loop in store.loops):
        return None
    # Only runs of whole lines gain. Gathering shorter ones in a tile first costs more than it saves.
    run = store.loops[-1].bound * buffer.dtype.itemsize
    if len(store.loops) > 1 and (run % CACHE_LINE or run < thresholds.STREAMED_RUN):
        return None
    streamed = Streamed(store.loops, store.nodes, buffer, store.offset, store.value)
    return Rewrite(streamed, "streamed: the result is too large to stay in cache")
