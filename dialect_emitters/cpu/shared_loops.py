"""Sharing the trips of a Python loop among the threads, where no trip depends on another.

Each trip does just what it would do in order, so the bits are the same. If a check fails, the loop's writes are undone
and it runs again on one thread, which finds the first failure and leaves what came before it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from mmap import PAGESIZE

import numpy as np

from ixir.dialect_emitters.cpu import costs, thresholds
from ixir.dialect_emitters.cpu.plan import CpuPlan, SharedRepeat
from ixir.dialect_emitters.cpu.products import Product
from ixir.dialect_emitters.kernels.expr import Buffer, Load, find
from ixir.dialect_emitters.kernels.independence import Dependent, independent_updates
from ixir.dialect_emitters.kernels.sizes import buffer_like
from ixir.dialect_emitters.kernels.steps import (
    BlockOperation,
    Branch,
    Compress,
    Kernel,
    Move,
    Repeat,
    RunChecks,
    SortRows,
    Step,
    Store,
    bodies,
    buffers_of,
    walk_steps,
)

BYTE = np.dtype(np.uint8)


def share_loops(plan: CpuPlan) -> None:
    """Find the outermost loops whose trips are independent and have enough work."""
    uses = _uses(plan.steps)
    uses.update(plan.counts)

    def visit(steps: list[Step], in_loop: bool) -> None:
        for place, step in enumerate(steps):
            if type(step) is Repeat and _may_pay(step, in_loop):
                try:
                    steps[place] = shared = _shared(step, uses, plan)
                    plan.reasons[shared].append(f"threaded from {shared.least_trips} trips: none depends on another")
                    continue
                except Dependent as reason:
                    plan.reasons[step].append(f"in order: {reason}")
            for body in bodies(step):
                visit(body, in_loop or not isinstance(step, Branch))

    visit(plan.steps, False)


def _uses(steps: Sequence[Step]) -> Counter[Buffer]:
    return Counter(buffer for step in walk_steps(steps) for buffer in buffers_of(step))


def _may_pay(loop: Repeat, in_loop: bool) -> bool:
    """Return whether the loop can have enough work. Inside another it is compiled twice, so that must be likely."""
    count = loop.node.operands[0]
    trips = costs.likely_count(count) if in_loop and costs.comes_from_data(count) else costs.most_trips(loop)
    return trips >= thresholds.FEWEST_SHARED_TRIPS and trips * costs.likely_work(loop.body) >= thresholds.PARALLEL_WORK


def _shared(loop: Repeat, uses: Counter[Buffer], plan: CpuPlan) -> SharedRepeat:
    report = plan.report
    kernels = [step for step in walk_steps(loop.body) if isinstance(step, Kernel)]
    if any(isinstance(kernel, BlockOperation) for kernel in kernels):
        raise Dependent("a trip's own arrays would not fit on a thread's stack")
    if not all(isinstance(kernel, Store | Compress | RunChecks | Product | SortRows) for kernel in kernels):
        raise Dependent("it calls code from outside the program")
    updates, inside = independent_updates(loop.node), _uses(loop.body)
    private = {b for b, count in inside.items() if b.kind == "scratch" and count == uses[b] and b is not report}
    targets: dict[Buffer, bool] = {}  # with whether a second run could start from what the first has left
    for kernel in kernels:
        for buffer in kernel.buffers if isinstance(kernel, Move) else kernel.writes:
            if buffer in private or buffer is report:
                continue
            # The proof holds only for the updates' own elements, which lie where the counter says.
            is_update = type(kernel) is Store and kernel.nodes[:1] and kernel.nodes[0] in updates
            if not (is_update and isinstance(kernel, Store) and find(Load, [kernel.offset])):
                raise Dependent("each trip writes the whole of an array")
            targets[buffer] = targets.get(buffer, buffer.kind != "input") and kernel.mode == "set"
    large = [b for b in inside if b in private and b.bytes > thresholds.STACK and (b.is_sparse or b.length)]
    spilled = large if plan.has_open_capacities else []
    *offsets, part = accumulate((-(-b.bytes // PAGESIZE) * PAGESIZE for b in spilled), initial=0)
    if sum(b.bytes for b in private.difference(spilled)) > thresholds.STACK or part > thresholds.LARGEST_SPILL:
        raise Dependent("a trip's own arrays would not fit on a thread's stack")

    saved = []
    if any(isinstance(kernel, RunChecks) for kernel in kernels):
        read = {buffer for kernel in kernels for buffer in kernel.reads}
        saved = [buffer for buffer, is_fresh in targets.items() if not is_fresh or buffer in read]
    work, copying = costs.likely_work(loop.body), thresholds.BACKUP_WORK * sum(buffer.size for buffer in saved)
    least = max(-(-(thresholds.PARALLEL_WORK + copying) // work), thresholds.FEWEST_SHARED_TRIPS)
    # Fewer trips would leave threads idle that the largest kernel has work for.
    shares = max((costs.likely_work([kernel]) // thresholds.PARALLEL_WORK for kernel in kernels), default=0)
    least = max(least, min(shares * thresholds.FEWEST_SHARED_TRIPS, thresholds.ENOUGH_ITERATIONS))
    if least > costs.most_trips(loop) or sum(buffer.bytes for buffer in saved) > thresholds.LARGEST_BACKUP:
        raise Dependent(
            "saving what it writes, in case a check fails, would cost too much" if saved else "it has few trips"
        )
    backups = tuple((b, buffer_like(b.dtype, b, "it undoes a threaded loop if a check fails")) for b in saved)
    spill = Buffer(BYTE, part * thresholds.MOST_TASKS, reason="the tasks' own lists", is_sparse=True) if part else None
    return SharedRepeat(
        loop.node,
        loop.trips,
        loop.counter,
        loop.body,
        blanks=(*loop.blanks, *(copy for _, copy in backups), *filter(None, [spill])),
        targets=tuple(targets),
        backups=backups,
        least_trips=least,
        grain=-(-thresholds.TASK_WORK // work),
        spilled=tuple(zip(spilled, offsets)),
        spill=spill,
    )
