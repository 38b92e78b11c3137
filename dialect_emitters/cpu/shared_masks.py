"""Listing a long mask on the threads: count each part, sum the counts, and let each part fill its own stretch."""

from __future__ import annotations

from ixir.dialect_emitters.cpu import costs, thresholds
from ixir.dialect_emitters.cpu.plan import CompressInParts, CpuPlan, VectorCompress
from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, plus
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Load, Reduction, Var
from ixir.dialect_emitters.kernels.loops import strip_mined
from ixir.dialect_emitters.kernels.steps import Accumulate, Step, Store, replace_steps
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Value


def share_masks(plan: CpuPlan) -> None:
    replace_steps(plan.steps, lambda step: _in_parts(plan, step))


def _in_parts(plan: CpuPlan, kernel: Step) -> list[Step]:
    if not isinstance(kernel, VectorCompress) or not _is_worth_threads(kernel):
        return [kernel]
    first, *others = kernel.loops
    part, within, position = strip_mined(first, -(-first.bound // thresholds.MASK_PARTS))
    change, nodes = Substitution({first: position}), kernel.nodes
    loops, keep = (within, *change.loops(others)), change(kernel.keep)
    counts, ends = (Buffer(INT64, part.bound + 1, reason="the counts of a mask's parts") for _ in range(2))
    version, each = Value((), INT64, interval=(0, kernel.size)), Var(Const(part.bound + 1), part.bound + 1)
    items = tuple((buffer, change(item)) for buffer, item in kernel.items)
    stretch = Load(ends, part, version), Load(ends, plus(part, 1), version)
    listing = CompressInParts((part, *loops), nodes, keep, items, kernel.count, stretch)
    plan.reasons[listing] = [
        *plan.reasons.pop(kernel, []),
        "in parts: each is counted first, so that threads can list them",
    ]
    return [
        Store((), nodes, counts, ZERO, ZERO),
        Store((part,), nodes, counts, plus(part, 1), Reduction("add", loops, apply("cast", keep, dtype=INT64))),
        Accumulate((each,), nodes, ends, each, Load(counts, each), "add", (each,)),
        Store((), nodes, kernel.count, ZERO, Load(ends, Const(part.bound))),
        *(Store((), nodes, buffer, ZERO, Const(0, buffer.dtype)) for buffer, _ in items),
        listing,
    ]


def _is_worth_threads(kernel: VectorCompress) -> bool:
    """The mask is computed twice, so it must be cheap. It must also be known to be long."""
    first, *others = kernel.loops
    is_long = first.is_static and all(loop.is_static for loop in others[:-1]) and kernel.size >= thresholds.SHARED_MASK
    is_cheap = costs.work([kernel.keep]) <= thresholds.CHEAP_MASK
    return is_long and is_cheap and bool(others) and first.bound >= thresholds.FEWEST_BANDS
