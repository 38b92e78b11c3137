"""Feeding a kernel that must run in order: threads and vectors first compute what is costly about its operands."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.costs import operations
from ixir.dialect_emitters.cpu.plan import CpuPlan, Rewrite, blocks
from ixir.dialect_emitters.kernels.algebra import stride
from ixir.dialect_emitters.kernels.expr import Const, Expr, FusedCheck, Load, Var, find, walk
from ixir.dialect_emitters.kernels.sizes import dense_buffer, typical, typical_trips
from ixir.dialect_emitters.kernels.steps import Accumulate, Compress, Kernel, Step, Store


def feed_scan(store: Store) -> Rewrite | None:
    """Store a scan's costly terms first, on vectors. The scan itself takes one element at a time."""
    if not isinstance(store, Accumulate) or store.value.dtype != store.buffer.dtype or store.buffer in store.reads:
        return None
    along = store.loops[-1]
    is_long = store.size >= thresholds.FED_SCAN and along.bound >= thresholds.ENOUGH_LANES
    if not is_long or not _is_costly(store.value, along):
        return None
    terms = Store(store.loops, store.nodes, store.buffer, store.offset, store.value)
    scan = replace(store, value=Load(store.buffer, store.offset))
    return Rewrite(scan, "fed: its terms are costly, so vectors compute them first", (terms,))


def feed_scatter(store: Store) -> Rewrite | None:
    """Store the costly values of a scatter that one thread must make."""
    if type(store) is not Store or store.ordered != store.loops or not _is_worth_threads(store, store.value):
        return None
    if not _is_costly(store.value, store.loops[-1], thresholds.UNCACHED):
        return None  # a gather from the cache takes less time than a value does to come from another core
    feeder, fed = _fed(store, store.value)
    return Rewrite(replace(store, value=fed), "fed: its values are costly, so threads compute them first", (feeder,))


def feed_masks(plan: CpuPlan) -> None:
    """Store each costly mask before one thread lists its positions."""

    def with_feeder(step: Step) -> Iterator[Step]:
        if type(step) is Compress and _is_worth_threads(step, step.keep):
            feeder, fed = _fed(step, step.keep)
            yield feeder
            plan.reasons[feeder].append("fed: a mask is costly, so threads compute it before one lists its positions")
            step = replace(step, keep=fed)
        yield step

    for steps, _ in blocks(plan.steps):
        steps[:] = [new for old in steps for new in with_feeder(old)]


def _is_worth_threads(kernel: Kernel, operand: Expr) -> bool:
    if not all(loop.is_regular for loop in kernel.loops) or typical_trips(kernel.loops) < thresholds.FED_KERNEL:
        return False
    return _is_costly(operand, kernel.loops[-1]) and not find(FusedCheck, [operand])


def _is_costly(operand: Expr, along: Var, least_bytes: int = 0) -> bool:
    """Return whether each step has a costly function, or gathers from a buffer that is known to have so many bytes."""

    def gathers(load: Load) -> bool:
        length = load.buffer.length or Const(load.buffer.size)
        size = typical(length) if Var(length, load.buffer.size).is_regular else 0
        return stride(load.offset, along) is None and size * load.dtype.itemsize >= least_bytes

    steps = (x for x in walk([operand], lambda expr: along in expr.free) if along in x.free)
    return any(operations(x) > 1 or (isinstance(x, Load) and gathers(x)) for x in steps)


def _fed(kernel: Kernel, operand: Expr) -> tuple[Store, Load]:
    buffer, offset = dense_buffer(operand.dtype, kernel.loops, "threads compute it for a kernel that runs in order")
    return Store(kernel.loops, kernel.nodes[1:] or kernel.nodes, buffer, offset, operand), Load(buffer, offset)
