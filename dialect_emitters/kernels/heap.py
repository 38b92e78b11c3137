"""The buffers that a program allocates while it runs: those of a run-time size, and large ones in a branch.

Each lies in a *slot*, which keeps its block of memory and asks for a larger one only when a buffer does not fit.
Buffers that are never live together share a slot. Slots may trade blocks, so the runner knows each block by a *key*,
which is the number of the slot that it started in.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise
from typing import NamedTuple, TypeAlias

from ixir.dialect_emitters.kernels.expr import Buffer
from ixir.dialect_emitters.kernels.steps import (
    Branch,
    Handover,
    KernelPlan,
    Step,
    bodies,
    buffers_of,
    trading_groups,
)

LARGE_IN_A_BRANCH = 1 << 20  # bytes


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


_Path: TypeAlias = list[_Visit]  # the steps around a step, and then itself


def plan_heap(plan: KernelPlan, excluded: Collection[Buffer] = ()) -> Heap:
    """Choose the buffers to allocate late. Each is allocated in the innermost list of steps that has all its uses."""
    uses: dict[Buffer, list[_Path]] = defaultdict(list)
    for path in _paths(plan.steps):
        for buffer in buffers_of(path[-1].step):
            uses[buffer].append(path)
    groups = {buffer: group for group in trading_groups(plan.steps) for buffer in group}
    lives = []
    for buffer in uses:
        group = groups.get(buffer, (buffer,))
        if buffer.kind in ("input", "constant") or any(member in excluded for member in group):
            continue
        first = min((uses[member][0] for member in group), key=lambda path: path[-1].start)
        last = max((uses[member][-1] for member in group), key=lambda path: path[-1].start)
        depth = 0 if buffer.kind == "result" else sum(a.block == b.block for a, b in zip(first, last)) - 1
        is_large = LARGE_IN_A_BRANCH <= buffer.bytes < 1 << 62
        sites = _in_arms(buffer, uses[buffer]) if is_large and buffer not in groups else []
        is_in_branch = buffer.kind == "scratch" and (sites or any(isinstance(x.step, Branch) for x in first[:depth]))
        if buffer.length or buffer.is_sparse or buffer.kind == "box" or (is_large and is_in_branch):
            lives.append((first[depth].start, last[depth].end, buffer, sites or [first[depth].step]))

    heap = Heap()
    busy_until: list[float] = []
    for start, end, buffer, sites in sorted(lives, key=lambda life: life[0]):
        # A result keeps its block, so it has a slot of its own, which is no larger than it needs.
        is_alone = buffer.kind != "scratch" or buffer.is_sparse
        free = (slot for slot, until in enumerate(busy_until) if until < start and not is_alone)
        heap.slots[buffer] = slot = next(free, len(busy_until))
        busy_until[slot : slot + 1] = [float("inf") if is_alone else end]
        for step in sites:
            if buffer.kind != "box" and not (isinstance(step, Handover) and buffer is step.target):
                heap.before[step].append(buffer)
    return heap


def _in_arms(buffer: Buffer, uses: Sequence[_Path]) -> list[Step]:
    """Return the steps before which to allocate a branch's result, if only some arms ever touch it.

    Allocating it again changes nothing, since its slot keeps the block.
    """
    (*around, first), *others = uses
    if not (isinstance(first.step, Branch) and buffer in first.step.blanks):
        return []
    sites: dict[int, Step] = {}  # by the arm
    for path in others:
        arms = [inner for outer, inner in pairwise(path[len(around) :]) if isinstance(outer.step, Branch)]
        if not arms:
            return []
        sites.setdefault(arms[0].block, arms[0].step)
    return [*sites.values()]


def _paths(steps: Sequence[Step]) -> Iterator[_Path]:
    """Yield each step's path, in order."""
    blocks = count()

    def size(step: Step) -> int:
        return 1 + sum(size(inner) for body in bodies(step) for inner in body)

    def walk(body: Sequence[Step], around: _Path, time: int) -> Iterator[_Path]:
        block = next(blocks)
        for step in body:
            path = [*around, _Visit(step, block, time, time + size(step) - 1)]
            yield path
            time += 1
            for inner in bodies(step):
                yield from walk(inner, path, time)
                time += sum(map(size, inner))

    return walk(steps, [], 0)
