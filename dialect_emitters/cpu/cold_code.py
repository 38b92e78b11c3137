"""Finding the code of a long program that is not worth optimising: it is a sliver of the work in every run.

LLVM compiles such *cold* code several times sooner.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ixir.dialect_emitters.cpu import blas, costs, thresholds
from ixir.dialect_emitters.cpu.plan import CpuPlan, SharedRepeat
from ixir.dialect_emitters.cpu.products import Product
from ixir.dialect_emitters.kernels.expr import volume
from ixir.dialect_emitters.kernels.steps import Branch, Kernel, NativeCalls, Repeat, RepeatWhile, Step, Store, bodies


class ColdCode(NamedTuple):
    kernels: frozenset[Kernel] = frozenset()
    has_main: bool = False


def cold_code(plan: CpuPlan) -> ColdCode:
    if len(plan.kernels) < thresholds.MANY_KERNELS:
        return ColdCode()
    allowed = _least_work(plan.steps) / thresholds.COLD_SHARE
    runs = dict(_most_runs(plan.steps, 1))
    shared = {inner for step in runs if isinstance(step, SharedRepeat) for inner, _ in _most_runs(step.body, 1)}
    in_main = sum(count * _work_in_main(step) for step, count in runs.items() if step not in shared)
    shares = {
        step: count * _own_work(step) for step, count in runs.items() if isinstance(step, Store | Product | NativeCalls)
    }
    kernels, spent = [], 0.0
    for kernel in sorted(shares, key=shares.__getitem__):
        if (spent := spent + shares[kernel]) <= allowed:
            kernels.append(kernel)
    return ColdCode(frozenset(kernels), in_main <= allowed)


def _most_runs(steps: Sequence[Step], count: float) -> Iterator[tuple[Step, float]]:
    for step in steps:
        yield step, count
        trips = costs.most_trips(step) if isinstance(step, Repeat) else math.inf if isinstance(step, RepeatWhile) else 1
        for body in bodies(step):
            yield from _most_runs(body, count * max(trips, 1))


def _work_in_main(step: Step) -> int:
    is_inlined = isinstance(step, Kernel) and costs.is_scalar(step)
    return thresholds.COLD_CALL + (_own_work(step) if is_inlined else 0)  # type: ignore[arg-type]


def _own_work(kernel: Kernel) -> int:
    """Return the most work outside BLAS and other libraries."""
    if isinstance(kernel, Product):
        return thresholds.COLD_CALL * blas.task_count(kernel).range[1]
    return thresholds.COLD_CALL * volume(kernel.loops) if isinstance(kernel, NativeCalls) else costs.most_work(kernel)


def _least_work(steps: Sequence[Step]) -> int:
    return sum(map(_least, steps))


def _least(step: Step) -> int:
    match step:
        case Product() if costs.is_static(step):
            return volume([*step.loops, *step.own_loops]) // thresholds.GEMM_SPEED
        case NativeCalls() if costs.is_static(step):
            return step.size // thresholds.LIBRARY_SPEED
        case Store() if costs.is_static(step):
            return costs.most_work(step)
        case Branch():
            return min(map(_least_work, bodies(step)))
        case Repeat():
            return max((step.node.operands[0].interval or (0, 0))[0], 0) * _least_work(step.body)
    return 0
