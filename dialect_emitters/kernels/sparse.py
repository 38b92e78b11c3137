"""Sparse buffers: those with an open capacity, which get memory only where they are written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeGuard

from ixir.dialect_emitters.kernels.expr import Const, Var, find
from ixir.dialect_emitters.kernels.steps import Clear, KernelPlan, Move, Step, Store, bodies, walk_steps
from ixir.frontend.errors import CapacityExceeded

_SMALLEST, _LARGEST = 1 << 22, 1 << 38  # bytes
_UNFILLABLE = 1 << 27  # elements


def mark_sparse_buffers(plan: KernelPlan, open_bounds: Sequence[int], *, can_clear: bool = False) -> None:
    """Mark the large buffers that have an open capacity. Raise if one is too large, or would be filled."""
    if not open_bounds:
        return

    def is_open(length: int) -> bool:
        return length >= _UNFILLABLE or any(length >= rows and length % rows == 0 for rows in open_bounds)

    fixed = [buffer for buffer in plan.buffers if buffer.kind != "input" and not buffer.length]
    for buffer in fixed:
        buffer.is_sparse = buffer.kind == "scratch" and buffer.bytes >= _SMALLEST and is_open(buffer.size)
    for steps in [plan.steps, *(body for step in walk_steps(plan.steps) for body in bodies(step))]:
        steps[:] = [Clear((), step.nodes, step.buffer) if can_clear and _clears(step) else step for step in steps]

    unfillable = {buffer for buffer in fixed if buffer.size >= _UNFILLABLE}
    # Only a lone capacity stays within the address space. Other axes beside it multiply it.
    is_multiplied = any(buffer.length and buffer.length.range[0] >= _UNFILLABLE for buffer in plan.buffers)
    is_unfit = any(buffer.bytes > _LARGEST or buffer.kind == "result" for buffer in unfillable)
    touching = (x for x in plan.kernels if not isinstance(x, Move) and not unfillable.isdisjoint(x.buffers))
    loops = (loop for kernel in touching for loop in find(Var, [*kernel.loops, *kernel.exprs]))
    if is_multiplied or is_unfit or any(loop.is_static and is_open(loop.bound) for loop in loops):
        raise CapacityExceeded(CapacityExceeded.OPEN, 0)


def _clears(step: Step) -> TypeGuard[Store]:
    if not (isinstance(step, Store) and step.buffer.is_sparse and step.mode == "set" and isinstance(step.value, Const)):
        return False
    is_whole = step.size == step.buffer.size and all(loop.is_static for loop in step.loops)
    return is_whole and not any(step.value.value.tobytes())
