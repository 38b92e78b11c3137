"""Placing writes that may meet at one element: by atomics, by electing the last writer, or in order."""

from __future__ import annotations

import math

from ixir.dialect_emitters.gpu.launches import Spread, Write
from ixir.dialect_emitters.gpu.reductions import SHORT, write_of
from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, dense_offset, plus, quotient, terms_of
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Load, volume
from ixir.dialect_emitters.kernels.steps import Store
from ixir.frontend.ir.dtypes import INT32, INT64
from ixir.frontend.ir.primitives.reduction import REORDERABLE


def scatter(store: Store) -> list[Spread]:
    """Return the launches for a store whose iterations may meet at one element."""
    write = write_of(store)
    if volume(store.ordered) > SHORT:
        if store.mode == "set":
            return _last_wins(store)
        if _commutes(store):
            return [Spread(store.loops, store.nodes, (write._replace(is_atomic=True),), team=1)]
    apart = tuple(loop for loop in store.loops if loop not in store.ordered)
    return [Spread(apart, store.nodes, (write,), store.ordered, team=1)]


def _commutes(store: Store) -> bool:
    target, given = store.buffer.dtype, store.value.dtype
    if target.kind == "c":  # no atomic is wide enough, so the parts must be independent
        return store.mode in ("add", "subtract") and given.kind == "c"
    if target == given or target.kind == given.kind == "f":
        return store.mode in REORDERABLE or store.mode == "subtract"
    return store.mode in ("add", "subtract", "multiply") and target.kind in "iu" and given.kind in "iu"


def _last_wins(store: Store) -> list[Spread]:
    """Let each writer bid its position for its target, and write only if that bid was the highest."""
    ordered, (terms, _) = frozenset(store.ordered), terms_of(store.offset)
    moving = {term: factor for term, factor in terms.items() if not term.free.isdisjoint(ordered)}
    loops, target, step = store.loops, store.offset, 1
    if all(term.free <= ordered for term in moving):  # then one election settles a whole row
        loops, step = store.ordered, math.gcd(*moving.values()) or 1
        target = Substitution({loop: ZERO for loop in store.loops if loop not in ordered})(target)
    dtype = INT32 if volume(ordered) < 2**31 else INT64
    bids = Buffer(dtype, -(-store.buffer.size // step), reason="which of several writes to an element is the last")
    bids.length = store.buffer.length and plus(quotient(store.buffer.length, step), 1)
    slot, bid = quotient(target, step), apply("cast", dense_offset(store.ordered), dtype=dtype)
    has_won = apply("equal", Load(bids, slot), bid)
    return [
        Spread(loops, store.nodes, (Write(bids, slot, Const(0, dtype)),), team=1),
        Spread(loops, store.nodes, (Write(bids, slot, bid, "maximum", is_atomic=True),), team=1),
        Spread(store.loops, store.nodes, (write_of(store)._replace(guard=has_won),), team=1),
    ]
