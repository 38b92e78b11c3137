"""Shaping a plan's kernels for a CPU: contiguous inner loops, tiles that stay in cache, work for threads.

No choice here depends on the number of threads, so neither does any result.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ixir.dialect_emitters.cpu import reductions, thresholds
from ixir.dialect_emitters.cpu.fused_checks import watched
from ixir.dialect_emitters.cpu.products import as_product
from ixir.dialect_emitters.cpu.strips import in_strips
from ixir.dialect_emitters.cpu.tiles import batched, streamed, tabulated, tiled
from ixir.dialect_emitters.kernels.algebra import Substitution, inlined
from ixir.dialect_emitters.kernels.expr import Expr, Row, RowItem, find
from ixir.dialect_emitters.kernels.loops import merged, undivided
from ixir.dialect_emitters.kernels.steps import Branch, Kernel, KernelPlan, Move, Step, Store, bodies
from ixir.dialect_emitters.kernels.verify import verified, verified_kernel

# Each takes one kernel to one, in this order.
_SHAPERS = (reductions.across_rows, tiled, in_strips, tabulated, batched, reductions.blocked_sums)


def schedule(plan: KernelPlan) -> KernelPlan:
    return verified(replace(plan, steps=list(_steps(plan.steps, in_loop=False))))


def _steps(steps: list[Step], in_loop: bool) -> Iterator[Step]:
    for step in steps if in_loop else watched(steps):
        for body in bodies(step):
            body[:] = _steps(body, in_loop or not isinstance(step, Branch))
        yield from _kernels(step, in_loop) if isinstance(step, Store) and not isinstance(step, Move) else [step]


def _kernels(store: Store, in_loop: bool) -> Iterator[Kernel]:
    store = _within_stack(store).substituted(Substitution(rule=reductions.tidied))
    for rewrite in (undivided, merged):
        loops, (offset, value) = rewrite(store.loops, store.exprs, store.ordered)
        store = replace(store, loops=loops, offset=offset, value=value)
    if found := as_product(store):
        copies, product = found
        yield from (kernel for copy in copies for kernel in _kernels(copy, in_loop))
        yield product
        return
    stages = (stage for part in reductions.running_across_rows(store) for stage in reductions.privatised(part))
    for part in (part for stage in stages for part in reductions.split(stage, in_loop)):
        for shape in _SHAPERS if in_loop else (*_SHAPERS, streamed):
            part = verified_kernel(shape(part))
        yield part


def _within_stack(store: Store) -> Store:
    """Where a kernel's rows would not fit on a thread's stack, compute their elements again instead."""
    if sum(row.loops[0].bound * row.dtype.itemsize for row in find(Row, store.exprs)) <= thresholds.STACK:
        return store

    def rule(expr: Expr) -> Expr:
        if isinstance(expr, RowItem) and isinstance(expr.row, Row):
            return inlined(expr)
        return expr

    return store.substituted(Substitution(rule=rule))
