"""Dividing a kernel's work into tasks that threads can run at once, with no atomics.

The tasks are the same whatever the number of threads, so every element takes the same path through the code.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.costs import own_work, run_time_work
from ixir.dialect_emitters.cpu.plan import CompressInParts, CpuPlan, Ownership, Partition
from ixir.dialect_emitters.cpu.products import Product
from ixir.dialect_emitters.cpu.thresholds import CACHE_LINE
from ixir.dialect_emitters.kernels.algebra import (
    ZERO,
    Substitution,
    apply,
    linear,
    plus,
    quotient,
    terms_of,
    times,
    unravel,
)
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, Load, Nest, Parameter, Var, find, volume, walk
from ixir.dialect_emitters.kernels.loops import Loops, strip_mined
from ixir.dialect_emitters.kernels.sizes import typical, typical_trips
from ixir.dialect_emitters.kernels.steps import Accumulate, Compress, Kernel, Move, NativeCalls, SortRows, Store
from ixir.dialect_emitters.kernels.verify import verified_kernel
from ixir.frontend.ir.dtypes import BOOL, INT64


def assign_threads(plan: CpuPlan) -> None:
    """Decide for each kernel whether threads share it, and partition the stores that they do."""
    banded = plan.banded()
    for kernel in plan.kernels:
        if kernel not in banded and (reason := _assign(plan, kernel)):
            plan.reasons[kernel].append(reason)


def _assign(plan: CpuPlan, kernel: Kernel) -> str | None:
    """Return the reason for `explain()`, unless the kernel is too plain to need one."""
    if isinstance(kernel, Product | SortRows):
        unit = "multiplications" if isinstance(kernel, Product) else "records"
        if kernel.size < least_shared(kernel):
            return f"serial: {kernel.size} {unit}, and threads pay from {least_shared(kernel)}"
        return _threaded(f"{kernel.size} {unit}", is_large(kernel))
    if isinstance(kernel, NativeCalls) and is_shared(kernel):
        return _threaded(f"about {kernel.size} operations in {volume(kernel.loops)} tasks", is_large(kernel))
    if isinstance(kernel, CompressInParts):
        plan.partitions[kernel] = _by_parts(kernel)
        return _threaded(f"{kernel.loops[0].bound} parts", Const(True, BOOL))
    if isinstance(kernel, Compress):
        return "serial: it appends in order"
    if not isinstance(kernel, Store) or isinstance(kernel, Move) or not kernel.loops or not kernel.size:
        return None
    each = _work_per_iteration(kernel)
    total = kernel.size * each
    if total < thresholds.PARALLEL_WORK:
        return f"serial: about {total} operations, and threads pay from {thresholds.PARALLEL_WORK}"
    size = times(Const(loop.bound) if loop.length.free else loop.length for loop in kernel.loops)
    has_enough = apply("greater_equal", size, Const(thresholds.PARALLEL_WORK // each))
    if any(load.is_size for load in kernel.loads):
        total = max(typical(run_time_work(kernel)), 1)
        has_enough = apply("greater_equal", run_time_work(kernel), Const(thresholds.PARALLEL_WORK))
    if kernel.loops[0] not in kernel.ordered:
        plan.partitions[kernel] = partition = _by_iterations(kernel, total, has_enough)
        return _threaded(f"about {total} operations in {partition.end.range[1]} tasks", has_enough)
    if not isinstance(kernel, Accumulate) and (owned := _by_owner(kernel, has_enough)):
        plan.partitions[kernel] = owned
        return _threaded("each thread owns some rows of the target", has_enough)
    return "serial: its writes must keep their order"


def _threaded(how: str, has_enough: Expr) -> str:
    return f"threaded: {how}" if isinstance(has_enough, Const) else f"threaded where the run-time size is large: {how}"


def least_shared(kernel: Product | SortRows) -> int:
    """Return the size from which a product or a sort is worth threads."""
    if isinstance(kernel, SortRows):
        return thresholds.PARALLEL_SORT
    if not kernel.is_shared:
        return kernel.size + 1
    if kernel.rows.bound == 1:
        return thresholds.PARALLEL_GEMV
    sides, grain = (kernel.rows.bound, kernel.columns.bound), thresholds.PRODUCT_GRAIN
    # A thin product takes its time in packing, and in the idle lanes of its tiles.
    return thresholds.PARALLEL_GEMM * math.prod(min(side, grain) for side in sides) // grain**2


def is_shared(kernel: NativeCalls) -> bool:
    """Return whether threads may share a kernel's calls."""
    return kernel.is_parallel and volume(kernel.loops) > 1 and kernel.size >= thresholds.PARALLEL_WORK


def is_large(kernel: Product | SortRows | NativeCalls) -> Expr:
    """Return whether this run of a product, a sort or some calls has enough work for threads."""
    if isinstance(kernel, NativeCalls):
        least = -(-thresholds.PARALLEL_WORK // kernel.cost)
        return apply("greater_equal", times(loop.length for loop in kernel.loops), Const(max(least, 2)))
    if isinstance(kernel, SortRows):
        size = times([kernel.length, kernel.rows])
    else:
        size = times(Const(x.bound) if x.length.free else x.length for x in (*kernel.loops, *kernel.own_loops))
    return apply("greater_equal", size, Const(least_shared(kernel)))


def _work_per_iteration(kernel: Store) -> int:
    """Return the average work of an iteration. What is hoisted is shared among the inner loops' iterations."""
    total, own = kernel.size, set(kernel.loops)
    for part in walk(kernel.exprs):
        if part.free <= own and not isinstance(part, Const | Var):
            depth = max((place for place, loop in enumerate(kernel.loops, 1) if loop in part.free), default=0)
            total += volume(kernel.loops[:depth]) * own_work(part)
    return total // kernel.size


def _as_one(loops: Loops) -> Var:
    """Return one loop as long as several. All but the first must have sizes for lengths."""
    return Var(times(loop.length for loop in loops), volume(loops))


def _spread(position: Expr, loops: Loops) -> Substitution:
    """Return the substitution that puts each of the loops at its part of one flat position."""
    return Substitution(dict(zip(loops, unravel(position, [loop.length for loop in loops]))))


def _by_iterations(kernel: Store, all_work: int, has_enough: Expr) -> Partition:
    """Share the leading loops, as one. Going deeper than a hoisted nest would compute it again."""
    nests = [nest for nest in find(Nest, kernel.exprs) if nest.free and nest.free <= set(kernel.loops)]
    count = 1
    while count < len(kernel.loops) - 1 and typical_trips(kernel.loops[:count]) < thresholds.ENOUGH_ITERATIONS:
        loop, leading = kernel.loops[count], set(kernel.loops[:count])
        if loop in kernel.ordered or not loop.is_regular or any(nest.free <= leading for nest in nests):
            break
        count += 1
    whole = _as_one(kernel.loops[:count])
    tasks, within, position = strip_mined(whole, _task_size(whole, all_work, count == len(kernel.loops) and not nests))
    begin, end, task, number = _tasks(tasks)
    numbered = Substitution({tasks: number})
    change = _spread(numbered(position), kernel.loops[:count])
    part = kernel.substituted(change, (task, *numbered.loops([within]), *change.loops(kernel.loops[count:])))
    return Partition(verified_kernel(part), begin, end, tasks.length, has_enough)


def _by_parts(kernel: CompressInParts) -> Partition:
    part = kernel.loops[0]
    begin, end, task, number = _tasks(part)
    change = Substitution({part: number})
    own = kernel.substituted(change, (task, *change.loops(kernel.loops[1:])))
    return Partition(own, begin, end, part.length, Const(True, BOOL))


def _tasks(tasks: Var) -> tuple[Parameter, Parameter, Var, Expr]:
    """Return the limits of some of a loop's iterations, a loop over those, and its position in the whole."""
    begin, end = Parameter((0, tasks.bound)), Parameter((0, tasks.bound))
    task = Var(linear([(end, 1), (begin, -1)]), tasks.bound)
    # The sum is below the number of tasks. Saying so keeps the intervals of the offsets tight.
    return begin, end, task, apply("minimum", plus(begin, task), Const(tasks.bound - 1))


def _task_size(loop: Var, all_work: int, is_innermost: bool) -> int:
    """Return the iterations of a task: whole vectors of an innermost loop, and if possible a divisor of the length."""
    trips = typical_trips([loop])
    size = min(-(-thresholds.TASK_WORK * trips // all_work), max(loop.bound, thresholds.TASK_WORK))
    size = max(size, trips // thresholds.MOST_TASKS if loop.is_regular else 1)
    unit = CACHE_LINE if is_innermost else 1
    size = -(-size // unit) * unit
    return next((even for even in range(size, 2 * size, unit)[:256] if loop.bound % even == 0), size)


def _dealt(run: Expr) -> Expr:
    """Hash each run of rows to a group, since popular rows are often neighbours, as frequent words are."""
    word = np.dtype(np.uint32)
    mixed = apply("multiply", apply("cast", run, dtype=word), Const(0x9E3779B1, word))
    return apply("cast", apply("right_shift", mixed, Const(32 - thresholds.OWNER_GROUP_BITS, word)), dtype=INT64)


def _by_owner(kernel: Store, has_enough: Expr) -> Partition | None:
    """Give each thread some of the target's rows. Each row then gets its updates in order."""
    points, rest = kernel.loops[: len(kernel.ordered)], kernel.loops[len(kernel.ordered) :]
    ordered = set(points)
    if ordered != set(kernel.ordered) or not all(loop.is_regular for loop in points[1:]):
        return None
    # Every thread reads all the indices, which pays only if an update takes much longer than that.
    if typical_trips(rest) < thresholds.SHORTEST_OWNED_ROW:
        return None
    if kernel.buffer in kernel.reads:
        return None
    terms = {term: factor for term, factor in terms_of(kernel.offset)[0].items() if term.free & ordered}
    if not terms or not all(term.free <= ordered for term in terms):
        return None
    unit = math.gcd(*terms.values())
    row = linear((term, factor // unit) for term, factor in terms.items())
    low, high = row.range
    if high - low >= kernel.buffer.size and kernel.buffer.length is None:
        return None
    group, groups = plus(row, -low), high - low + 1
    row_bytes = unit * kernel.buffer.dtype.itemsize
    if groups * row_bytes >= thresholds.UNCACHED:
        group, groups = _dealt(quotient(group, -(-thresholds.OWNED_RUN // row_bytes))), 1 << thresholds.OWNER_GROUP_BITS
    begin, end = Parameter((0, groups)), Parameter((0, groups))

    # A list spares a branch that random indices would defeat, and tells what to prefetch.
    size = thresholds.OWNER_BLOCK
    blocks, item, position = strip_mined(_as_one(points), size)
    mine, count = Buffer(np.dtype(np.uint16), size), Buffer(INT64, 1)
    distance = linear([(_spread(position, points)(group), 1), (begin, -1)])
    pair = (apply("cast", x, dtype=np.dtype(np.uint64)) for x in (distance, linear([(end, 1), (begin, -1)])))
    sift = Compress(
        (item,), kernel.nodes, apply("less", *pair), ((mine, apply("cast", item, dtype=mine.dtype)),), count
    )
    entry = Var(Load(count, ZERO), size)
    change = _spread(linear([(blocks, size), (apply("cast", Load(mine, entry), dtype=INT64), 1)]), points)
    update = replace(kernel, ordered=(entry,)).substituted(change, (entry, *change.loops(rest)))
    owner = Ownership(blocks, verified_kernel(sift, [blocks]))
    return Partition(verified_kernel(update, [blocks]), begin, end, Const(groups), has_enough, owner)
