"""Packing a plan's scratch buffers into one block, so that later ones reuse the memory of dead ones."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Collection, Sequence
from itertools import count
from typing import NamedTuple

from ixir.dialect_emitters.kernels.expr import Buffer
from ixir.dialect_emitters.kernels.steps import KernelPlan, Step, bodies, buffers_of, sizes_of, trading_groups
from ixir.dialect_emitters.kernels.verify import verify_arena
from ixir.frontend.ir.verify import is_verifying

ALIGNMENT = 64
_WORD = 8


class Arena(NamedTuple):
    """One block of scratch memory. No two buffers that are live together share a byte of it."""

    size: int  # in bytes
    offsets: dict[Buffer, int]


def pack(plan: KernelPlan, *, with_scalars: bool = False, late: Collection[Buffer] = ()) -> Arena:
    """Give each scratch buffer an offset, the zeroed ones first, but for those that are allocated `late`.

    Scalars are left to registers, unless they are asked for or the caller reads them.
    """
    lives = _lifetimes(plan.steps)
    forever = (-1, max((last for _, last in lives.values()), default=0) + 1)
    visible = dict.fromkeys([*plan.counts, *([plan.report] if plan.report in lives else [])], forever)
    lives = {b: life for b, life in lives.items() if b.kind == "scratch" and (with_scalars or b.size > 1)} | visible
    lives = {buffer: life for buffer, life in lives.items() if buffer not in late}
    offsets: dict[Buffer, int] = {}
    gaps, size = _Gaps(), 0
    for buffer in plan.zeroed:
        lives.pop(buffer, None)
        offsets[buffer], size = size, size + _rounded(buffer.bytes, _WORD)
    if size:
        gaps.take(_rounded(size, ALIGNMENT))
    events = [(time, ends, buffer) for buffer, life in lives.items() for ends, time in enumerate(life)]
    for _, ends, buffer in sorted(events, key=lambda event: event[:2]):
        taken = _rounded(buffer.bytes, ALIGNMENT)
        if ends:
            gaps.release(offsets[buffer], taken)
        else:
            offsets[buffer] = gaps.take(taken)
            size = max(size, offsets[buffer] + buffer.bytes)
    if is_verifying():
        verify_arena(plan, size, offsets, late)
    return Arena(size, offsets)


def _rounded(size: int, unit: int) -> int:
    return -(-max(size, 1) // unit) * unit


class _Gaps:
    """The free ranges of an endless block, in order."""

    def __init__(self) -> None:
        self._ranges: list[tuple[int, float]] = [(0, math.inf)]

    def take(self, size: int) -> int:
        place = next(place for place, (start, end) in enumerate(self._ranges) if start + size <= end)
        start, end = self._ranges[place]
        if start + size < end:
            self._ranges[place] = start + size, end
        else:
            del self._ranges[place]
        return start

    def release(self, start: int, size: int) -> None:
        place = bisect(self._ranges, (start, 0))
        end = self._ranges.pop(place)[1] if self._ranges[place][0] == start + size else start + size
        if place and self._ranges[place - 1][1] == start:
            place -= 1
            start = self._ranges.pop(place)[0]
        self._ranges.insert(place, (start, end))


def _lifetimes(steps: Sequence[Step]) -> dict[Buffer, tuple[int, int]]:
    """Return the first and the last time at which each buffer is live."""
    lives: dict[Buffer, tuple[int, int]] = {}
    clock = count()

    def visit(step: Step) -> list[Buffer]:
        start, touched = next(clock), [*buffers_of(step), *sizes_of(step)]
        for buffer in touched:
            lives.setdefault(buffer, (start, start))
        inside = [buffer for body in bodies(step) for inner in body for buffer in visit(inner)]
        end = next(clock)
        # What exists when a loop starts is needed again on each trip.
        lives.update((b, (lives[b][0], end)) for b in (*touched, *inside) if lives[b][0] <= start)
        return list(dict.fromkeys([*touched, *inside]))

    for step in steps:
        visit(step)
    for group in trading_groups(steps):
        lives.update(dict.fromkeys(group, (min(lives[b][0] for b in group), max(lives[b][1] for b in group))))
    return lives
