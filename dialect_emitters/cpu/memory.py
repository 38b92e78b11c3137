"""Where a scheduled plan's buffers lie: in the arena, or on the heap, whose slots start with small blocks after it."""

from __future__ import annotations

from dataclasses import dataclass, field

from ixir.dialect_emitters.cpu.plan import CpuPlan, SharedRepeat
from ixir.dialect_emitters.kernels.arena import ALIGNMENT, pack
from ixir.dialect_emitters.kernels.expr import Buffer
from ixir.dialect_emitters.kernels.heap import Heap, plan_heap
from ixir.dialect_emitters.kernels.steps import buffers_of, walk_steps

FIRST_BLOCK = 16 << 10  # bytes that each slot has in the scratch memory, so that a small call allocates only that


@dataclass
class MemoryMap:
    """The scratch memory is the arena, a word for the runner's `handle` on the heap, and each slot's first block."""

    offsets: dict[Buffer, int] = field(default_factory=dict)
    arena_size: int = 0
    heap: Heap = field(default_factory=Heap)

    @property
    def handle(self) -> int:
        return -(-self.arena_size // ALIGNMENT) * ALIGNMENT

    def first_block(self, slot: int) -> int:
        return self.handle + ALIGNMENT + slot * FIRST_BLOCK

    @property
    def size(self) -> int:
        return self.first_block(self.heap.slot_count) if self.heap.slots else self.arena_size


def lay_out(plan: CpuPlan) -> MemoryMap:
    """Give each buffer its memory. One that the threads of a shared loop have on their stacks takes its bound."""
    private: set[Buffer] = set()
    for step in walk_steps(plan.steps):
        if isinstance(step, SharedRepeat):
            touched = {buffer for inner in walk_steps(step.body) for buffer in buffers_of(inner)}
            private |= touched.difference(step.outer_buffers(plan.report), dict(step.spilled))
    heap = plan_heap(plan, private)
    size, offsets = pack(plan, late=heap.slots)
    return MemoryMap(offsets, size, heap)
