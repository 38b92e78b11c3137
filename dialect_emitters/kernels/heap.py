"""The buffers that a program allocates while it runs: those of a run-time size, and large ones in a branch.

Each lies in a *slot*, which keeps its block of memory and asks for a larger one only when a buffer does not fit.
Buffers that are never live together share a slot.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from ixir.dialect_emitters.kernels.expr import Buffer, Var, find
from ixir.dialect_emitters.kernels.steps import Branch, KernelPlan, Move, Step, bodies, buffers_of, trading_groups

_LARGE_IN_A_BRANCH = 1 << 20  # bytes
_MOST_SPARSE = 1 << 36


@dataclass
class Heap:
    slots: dict[Buffer, int] = field(default_factory=dict)
    before: dict[Step, list[Buffer]] = field(default_factory=lambda: defaultdict(list))  # what a step needs allocated

    @property
    def slot_count(self) -> int:
        return max(self.slots.values(), default=-1) + 1


class _Visit(NamedTuple):
    """A step, with the times at which it starts and ends, and the list of steps that it is in."""

    step: Step
    block: int
    start: int
    end: int


def plan_heap(plan: KernelPlan, excluded: Collection[Buffer] = ()) -> Heap:
    """Choose the buffers to allocate late. Each is allocated in the innermost list of steps that has all its uses."""
    firsts: dict[Buffer, list[_Visit]] = {}
    lasts: dict[Buffer, list[_Visit]] = {}
    for path in _paths(plan.steps):
        for buffer in buffers_of(path[-1].step):
            firsts.setdefault(buffer, path)
            lasts[buffer] = path
    groups = {buffer: group for group in trading_groups(plan.steps) for buffer in group}
    lives = []
    for buffer in firsts:
        group = groups.get(buffer, (buffer,))
        if buffer.kind not in ("scratch", "result") or any(member in excluded for member in group):
            continue
        first = min((firsts[member] for member in group), key=lambda path: path[-1].start)
        last = max((lasts[member] for member in group), key=lambda path: path[-1].start)
        depth = 0 if buffer.kind == "result" else sum(a.block == b.block for a, b in zip(first, last)) - 1
        is_in_branch = any(isinstance(visit.step, Branch) for visit in first[:depth])
        if buffer.length or buffer.is_sparse or (is_in_branch and _LARGE_IN_A_BRANCH <= buffer.bytes < 1 << 62):
            lives.append((first[depth], last[depth].end, buffer))

    heap = Heap()
    busy_until: list[float] = []
    for first_use, end, buffer in sorted(lives, key=lambda life: life[0].start):
        # A result keeps its block, so it has a slot of its own, which is no larger than it needs.
        is_alone = buffer.kind == "result" or buffer.is_sparse
        free = (slot for slot, until in enumerate(busy_until) if until < first_use.start and not is_alone)
        heap.slots[buffer] = slot = next(free, len(busy_until))
        busy_until[slot : slot + 1] = [float("inf") if is_alone else end]
        heap.before[first_use.step].append(buffer)
    return heap


def _paths(steps: Sequence[Step]) -> Iterator[list[_Visit]]:
    """Yield for each step, in order, the steps around it and then itself."""
    blocks = count()

    def size(step: Step) -> int:
        return 1 + sum(size(inner) for body in bodies(step) for inner in body)

    def walk(body: Sequence[Step], around: list[_Visit], time: int) -> Iterator[list[_Visit]]:
        block = next(blocks)
        for step in body:
            path = [*around, _Visit(step, block, time, time + size(step) - 1)]
            yield path
            time += 1
            for inner in bodies(step):
                yield from walk(inner, path, time)
                time += sum(map(size, inner))

    return walk(steps, [], 0)


def sparse_buffers(plan: KernelPlan, open_bounds: Sequence[int]) -> set[Buffer] | None:
    """Return the buffers that have an open capacity, or None if one is too large or a kernel passes over it whole."""

    def is_open(buffer: Buffer) -> bool:
        is_multiple = any(buffer.size % rows == 0 for rows in open_bounds)
        is_large = buffer.size >= max(open_bounds) or (is_multiple and buffer.size > 0)
        return buffer.length is None and buffer.kind in ("scratch", "result") and is_large

    found = {buffer for buffer in plan.buffers if is_open(buffer)} if open_bounds else set()
    # Only a lone capacity stays within the address space. Other axes beside it multiply it.
    is_multiplied = any(x.length and x.length.range[0] >= min(open_bounds) for x in plan.buffers if open_bounds)
    if is_multiplied or any(buffer.bytes > _MOST_SPARSE for buffer in found):
        return None
    for kernel in plan.kernels:
        if not isinstance(kernel, Move) and not found.isdisjoint(kernel.buffers):
            loops = find(Var, [*kernel.loops, *kernel.exprs])
            if any(loop.is_static and loop.bound >= min(open_bounds) // 2 for loop in loops):
                return None
    return None if any(buffer.kind == "result" for buffer in found) else found
