"""What the threads of a warp or a block do together. Every one of them must get here."""

from __future__ import annotations

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term, compute
from ixir.dialect_emitters.gpu.launches import WARP
from ixir.dialect_emitters.gpu.thread import Thread, combined, split
from ixir.dialect_emitters.linalg.scalars import constant, term
from ixir.dialect_emitters.mlir import ir
from ixir.frontend.ir.dtypes import BOOL, INT32, INT64

_DISTANCES = [1 << bit for bit in range(WARP.bit_length() - 1)]


def barrier() -> None:
    mlir.create("gpu.barrier")


def shuffle(item: Term, mode: str, lane: int) -> Term:
    """Return another lane's item. The hardware moves 32 bits at a time."""
    if item.dtype.kind == "c":
        return shuffle(item.real, mode, lane).complex(shuffle(item.imag, mode, lane))
    if item.dtype == BOOL:
        return shuffle(item.convert(INT32), mode, lane).not_equal(0)
    if item.dtype.itemsize == 8:
        low, high = (shuffle(word.convert(np.dtype(np.uint32)), mode, lane) for word in (item.bits, item.bits >> 32))
        return (low.convert(INT64) | (high.convert(INT64) << 32)).bitcast(item.dtype)
    bits = item.bits
    operands = [x.handle for x in (bits.convert(INT32), constant(lane, INT32), constant(WARP, INT32))]
    attributes = {"mode": ir.Attribute.parse(f"#gpu<shuffle_mode {mode}>")}
    moved = mlir.create("gpu.shuffle", operands, [mlir.scalar_type(INT32), mlir.scalar_type(BOOL)], attributes)
    return term(moved.results[0], INT32).convert(bits.dtype).bitcast(item.dtype)


def _from_each_warp(thread: Thread, team: int, item: Term) -> list[Term]:
    """Return the item of every warp's last lane."""
    warp, lane = split(thread.id, WARP)
    exchange = thread.shared(item.dtype, team // WARP)
    thread.when(lane.equal(WARP - 1), lambda: exchange.store(warp, item))
    barrier()
    items = [exchange.load(constant(other)) for other in range(team // WARP)]
    barrier()  # or a fast warp's next turn would overwrite them
    return items


def reduce(thread: Thread, team: int, function: str, item: Term) -> Term:
    """Combine the whole team's items, in a fixed tree. Every thread gets the result."""
    for distance in _DISTANCES:
        item = combined(function, item, shuffle(item, "xor", distance))
    items = _from_each_warp(thread, team, item) if team > WARP else [item]
    while len(items) > 1:
        items = [combined(function, x, y) for x, y in zip(items[::2], items[1::2])]
    return items[0]


def scan(thread: Thread, team: int, function: str, item: Term, carry: Term) -> tuple[Term, Term]:
    """Return the carry combined with the items up to this thread's, and with all of the team's."""
    warp, lane = split(thread.rank, WARP)
    for distance in _DISTANCES:
        item = (lane >= distance).where(compute(function, item.dtype, shuffle(item, "up", distance), item), item)
    before = carry
    totals = _from_each_warp(thread, team, item) if team > WARP else [shuffle(item, "idx", WARP - 1)]
    for other, total in enumerate(totals):
        before = warp.equal(other).where(carry, before)
        carry = compute(function, item.dtype, carry, total)
    return compute(function, item.dtype, before, item), carry
