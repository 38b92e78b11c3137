"""A few ranks of many short rows, as in a median filter: each is one expression of minima and maxima.

That is a sorting network without the comparisons that the rank does not need. Vectors then run across the rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain

from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, Load, Var, volume
from ixir.dialect_emitters.kernels.lowering import reduce_over
from ixir.dialect_emitters.kernels.sizes import dense_buffer
from ixir.dialect_emitters.kernels.sort_keys import from_key, is_zero, key_of, packed, sort_keys
from ixir.dialect_emitters.kernels.steps import Branch, Step, Store
from ixir.frontend.ir.dtypes import BOOL, INT32, INT64, DType

_LONGEST_ROW = 49
_MOST_COMPARISONS = 1000  # in the networks of all the ranks
_FEWEST_ROWS = 256


def suits_networks(loops: Sequence[Var], dtype: DType, positions: bool, spans: Sequence[range]) -> bool:
    """Return whether networks beat a sort. The last loop runs along a row, and a record must be one word."""
    *rows, along = loops
    fits = dtype.kind != "c" and along.bound <= _LONGEST_ROW and not (positions and dtype.itemsize == 8)
    count = sum(map(len, spans))
    is_small = fits and count <= 4 and count * len([*_comparisons(along.bound)]) <= _MOST_COMPARISONS
    return is_small and volume(rows) >= _FEWEST_ROWS


def network_steps(copy: Store, along: Var, positions: bool, spans: Sequence[range]) -> list[Step]:
    """Return steps that store some ranks of what `copy` does, sorted along its innermost loop."""
    rows, steps = copy.loops[:-1], list[Step]()
    if not isinstance(copy.value, Load):
        buffer, offset = dense_buffer(copy.value.dtype, (along, *rows), "each rank of a sort reads it")
        steps.append(Store(copy.loops, copy.nodes, buffer, offset, copy.value))
        copy = replace(copy, value=Load(buffer, offset))

    def at(place: int, expr: Expr) -> Expr:
        return Substitution({along: Const(place)})(expr)

    def store(rank: int, value: Expr) -> Store:
        return Store(rows, copy.nodes, copy.buffer, at(rank, copy.offset), value)

    item, ranks = copy.value, [*chain(*spans)]
    record = packed([*sort_keys(item), apply("cast", along, dtype=INT32)])[0] if positions else key_of(item)
    ordered = _sorted([at(place, record) for place in range(along.bound)])
    if positions:
        return steps + [store(rank, apply("bitwise_and", ordered[rank], Const(2**31 - 1, INT64))) for rank in ranks]
    steps += [store(rank, from_key(ordered[rank], item.dtype)) for rank in ranks]
    if item.dtype.kind != "f":
        return steps
    items, stored = [at(n, item) for n in range(along.bound)], [at(n, Load(copy.buffer, copy.offset)) for n in ranks]
    needed = Buffer(BOOL, 1, reason="a sort keeps the order of 0.0 and -0.0")
    any_zero = reduce_over("logical_or", rows, reduce(partial(apply, "logical_or"), map(is_zero, stored)))
    repair: list[Step] = [store(rank, _in_order(items, rank, old)) for rank, old in zip(ranks, stored)]
    return [*steps, Store((), copy.nodes, needed, ZERO, any_zero), Branch(copy.nodes[0], needed, repair)]


def _in_order(items: Sequence[Expr], rank: int, found: Expr) -> Expr:
    """Return the zero that a stable sort has at a rank, if it has one there, and otherwise what was found."""

    def counted(total: Expr, holds: Expr) -> Expr:
        return apply("add", total, apply("cast", holds, dtype=INT32))

    place: Expr = Const(0, INT32)
    place = reduce(counted, (apply("less", item, Const(0, item.dtype)) for item in items), place)
    for item in items:
        is_here = apply("logical_and", is_zero(item), apply("equal", place, Const(rank, INT32)))
        found, place = apply("where", is_here, item, found), counted(place, is_zero(item))
    return found


def _sorted(records: list[Expr]) -> list[Expr]:
    for low, high in _comparisons(len(records)):
        pair = records[low], records[high]
        records[low], records[high] = apply("minimum", *pair), apply("maximum", *pair)
    return records


def _comparisons(length: int) -> Iterator[tuple[int, int]]:
    """Yield the pairs of Batcher's odd-even merge sort."""
    for level in range((length - 1).bit_length()):
        run = 1 << level
        for gap in (run >> halvings for halvings in range(level + 1)):
            for first in range(gap % run, length - gap, 2 * gap):
                lows = range(first, min(first + gap, length - gap))
                yield from ((low, low + gap) for low in lows if low // (2 * run) == (low + gap) // (2 * run))
