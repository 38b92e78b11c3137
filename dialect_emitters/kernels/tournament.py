"""The k smallest or largest of each row, as `np.argsort(x)[:k]` reads them, in one pass over the row.

A row is cut into blocks, and each block is ranked by its best element. Whatever lies in another block than the k best
is beaten by one element of each of those, so only they are sorted. Ties go by position in both rounds.
"""

from __future__ import annotations

import math
from dataclasses import replace

from ixir.dialect_emitters.kernels.algebra import Substitution, apply, clamped, plus, quotient, scaled
from ixir.dialect_emitters.kernels.expr import Const, Expr, Load, Reduction, Var
from ixir.dialect_emitters.kernels.sizes import dense_buffer
from ixir.dialect_emitters.kernels.sort_keys import packed, sort_keys
from ixir.dialect_emitters.kernels.sorting import FEW_RANKS, Rows
from ixir.dialect_emitters.kernels.steps import Step, Store
from ixir.frontend.ir.dtypes import FLOAT32, FLOAT64, INT32, INT64

_SHORTEST_BLOCK = 8


def _count(span: range, length: int) -> int:
    """Return how many ranks lie between the nearer end of a row and the far end of a span."""
    return min(span.stop, length - span.start)


def _block(count: int, length: int) -> int:
    """Return the size of a block that gives both rounds about as many records."""
    return max(1 << round(math.log2(length / count) / 2), _SHORTEST_BLOCK)


def suits_tournament(span: range, length: int) -> bool:
    count = _count(span, length)
    size = _block(count, length)
    return 2 * (length // size + count * size + length % size) <= length


def tournament_steps(copy: Store, along: Var, positions: bool, span: range) -> list[Step]:
    """Return steps that store a span near one end of what `sort_steps` would."""
    length, outer = along.bound, copy.loops[:-1]
    count = _count(span, length)
    is_low, size = count == span.stop, _block(count, length)
    block, member, entry = (Var(Const(n), n) for n in (length // size, size, count * size + length % size))

    def at(position: Expr) -> Expr:
        return Substitution({along: position})(copy.value)

    def rows(loop: Var, ranks: range) -> Rows:
        return Rows(replace(copy, loops=(*outer, loop)), loop, ((Const(ranks[0]), Const(ranks[-1])),))

    last_winner, first = (count - 1, 0) if is_low else (block.bound - count,) * 2
    best = _best_key(at(plus(scaled(block, size), member)), member, is_low)
    heats, ranked = rows(block, range(last_winner, last_winner + 1)).ordered([best])

    # What is left over after the last whole block goes straight to the final.
    winner = Substitution({block: plus(clamped(quotient(entry, size), count), first)})(ranked)
    inside = plus(scaled(winner, size), apply("remainder", entry, Const(size)))
    is_inside = apply("less", entry, Const(count * size))
    place = apply("where", is_inside, inside, plus(entry, length - entry.bound))
    places, offset = dense_buffer(INT32, [*outer, entry], FEW_RANKS)
    listing = Store((*outer, entry), copy.nodes[:1], places, offset, apply("cast", place, dtype=INT32))

    def in_row(word: Expr) -> Expr:
        return clamped(apply("cast", apply("cast", word, dtype=INT32), dtype=INT64), length)

    shift, listed = 0 if is_low else length - entry.bound, Load(places, offset)
    ranks = range(span.start - shift, span.stop - shift)
    final, word = rows(entry, ranks).sorted(packed([*sort_keys(at(in_row(listed))), listed]))
    step = Var(Const(len(span)), len(span))
    found = in_row(Substitution({entry: plus(step, ranks.start)})(word))
    target = Substitution({along: plus(step, span.start)})(copy.offset)
    result = Store((*outer, step), copy.nodes, copy.buffer, target, found if positions else at(found))
    return [*heats, listing, *final, result]


def _best_key(item: Expr, member: Var, is_low: bool) -> Expr:
    if item.dtype in (FLOAT32, FLOAT64):  # which compare faster than their keys. NaN sorts last
        return sort_keys(Reduction("fmin" if is_low else "maximum", (member,), item))[0]
    return Reduction("minimum" if is_low else "maximum", (member,), sort_keys(item)[0])
