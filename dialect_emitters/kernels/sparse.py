"""Sparse buffers: those with an open capacity, which get memory only where they are written."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TypeGuard

from ixir.dialect_emitters.kernels.algebra import ZERO, apply, plus
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, Load, Reduction, Var, find
from ixir.dialect_emitters.kernels.steps import (
    Clear,
    Kernel,
    KernelPlan,
    Move,
    Step,
    Store,
    replace_steps,
    users_of,
)
from ixir.frontend.errors import CapacityExceeded
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Value

_SMALLEST, _LARGEST = 1 << 22, 1 << 38  # bytes
_UNFILLABLE = 1 << 27  # elements


def mark_sparse_buffers(plan: KernelPlan, open_bounds: Sequence[int], *, can_clear: bool = False) -> None:
    """Mark the large buffers that have an open capacity. Raise if one is too large, or would be filled.

    `can_clear` says whether the system zeroes pages that are given back to it.
    """
    if not open_bounds:
        return

    def is_open(length: int) -> bool:
        return length >= _UNFILLABLE or any(length >= rows and length % rows == 0 for rows in open_bounds)

    fixed = [buffer for buffer in plan.buffers if buffer.kind != "input" and not buffer.length]
    for buffer in fixed:
        buffer.is_sparse = buffer.kind == "scratch" and buffer.bytes >= _SMALLEST and is_open(buffer.size)
    cleared = dict.fromkeys(step.buffer for step in plan.kernels if _clears(step))
    users = users_of(plan.steps) if cleared else {}
    for buffer in cleared:
        if can_clear:
            replace_steps(plan.steps, partial(_by_pages, buffer))
        elif all(_offsets(step, buffer) is not None for step in users[buffer]):
            replace_steps(
                plan.steps, partial(_on_demand, buffer, Buffer(INT64, 1, reason="how far a buffer is zeroed"))
            )

    unfillable = {buffer for buffer in fixed if buffer.size >= _UNFILLABLE}
    # Only a lone capacity stays within the address space. Other axes beside it multiply it.
    is_multiplied = any(buffer.length and buffer.length.range[0] >= _UNFILLABLE for buffer in plan.buffers)
    is_unfit = any(buffer.bytes > _LARGEST or buffer.kind == "result" for buffer in unfillable)
    touching = (x for x in plan.kernels if not isinstance(x, Move) and not unfillable.isdisjoint(x.buffers))
    loops = (loop for kernel in touching for loop in find(Var, [*kernel.loops, *kernel.exprs]))
    if is_multiplied or is_unfit or any(loop.is_static and is_open(loop.bound) for loop in loops):
        raise CapacityExceeded(CapacityExceeded.OPEN, 0)


def _by_pages(buffer: Buffer, step: Step) -> list[Step]:
    return [Clear((), step.nodes, buffer) if _clears(step) and step.buffer is buffer else step]


def _on_demand(buffer: Buffer, mark: Buffer, step: Step) -> list[Step]:
    """Zero a buffer only as far as each step reaches. The `mark` counts the elements that have a value."""
    if _clears(step) and step.buffer is buffer:
        return [Store((), step.nodes, mark, ZERO, Const(1)), Store((), step.nodes, buffer, ZERO, step.value)]
    if not (offsets := _offsets(step, buffer)):
        return [step]
    gap = Buffer(INT64, 1, reason="how much more of a buffer to zero")
    done, missing = (Load(x, ZERO, Value((), INT64, interval=(0, buffer.size))) for x in (mark, gap))
    end: Expr = done
    for offset in offsets:
        loops = tuple(sorted(offset.free, key=lambda loop: loop.serial))
        end = apply("maximum", end, Reduction("maximum", loops, plus(offset, 1)) if loops else plus(offset, 1))
    along, last = Var(missing, buffer.size), Const(buffer.size - 1)
    return [
        Store((), step.nodes, gap, ZERO, apply("subtract", end, done)),
        Store((along,), step.nodes, buffer, apply("minimum", plus(done, along), last), Const(0, buffer.dtype)),
        Store((), step.nodes, mark, ZERO, plus(done, missing)),
        step,
    ]


def _offsets(step: Step, buffer: Buffer) -> list[Expr] | None:
    """Return where a step touches a buffer, or None if that cannot be computed before it runs."""
    if not isinstance(step, Kernel) or buffer not in step.buffers:
        return []
    if not isinstance(step, Store) or isinstance(step, Move):
        return None
    offsets = [*(load.offset for load in step.loads if load.buffer is buffer), *[step.offset] * (step.buffer is buffer)]
    return None if any(load.buffer is buffer for load in find(Load, offsets)) else [*dict.fromkeys(offsets)]


def _clears(step: Step) -> TypeGuard[Store]:
    if not (isinstance(step, Store) and step.buffer.is_sparse and step.mode == "set" and isinstance(step.value, Const)):
        return False
    is_whole = step.size == step.buffer.size and all(loop.is_static for loop in step.loops)
    return is_whole and not any(step.value.value.tobytes())
