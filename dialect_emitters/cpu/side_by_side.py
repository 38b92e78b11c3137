"""Giving each of some long kernels that must run in order a thread, such as two histograms with weights."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeGuard

from ixir.dialect_emitters.cpu import costs, thresholds
from ixir.dialect_emitters.cpu.bands import commutes
from ixir.dialect_emitters.cpu.plan import Bands, CpuPlan, SetConstant, SharedRepeat
from ixir.dialect_emitters.kernels.algebra import ZERO, apply
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Load
from ixir.dialect_emitters.kernels.steps import Accumulate, Branch, Step, Store, bodies, location
from ixir.frontend.ir.dtypes import BOOL, INT64
from ixir.frontend.ir.graph import Graph, Node, Value
from ixir.frontend.ir.primitives import Cond, Loop


def run_side_by_side(plan: CpuPlan) -> None:
    def visit(steps: list[Step]) -> None:
        for step in steps:
            for body in () if isinstance(step, SharedRepeat) else bodies(step):
                visit(body)
        steps[:] = _grouped(plan, [*steps])

    visit(plan.steps)


def _is_long_and_serial(step: Step) -> TypeGuard[Store]:
    if not (isinstance(step, Store) and type(step) in (Store, Accumulate) and step.writes == [step.buffer]):
        return False
    is_serial = bool(step.loops) and step.ordered == step.loops and all(loop.is_regular for loop in step.loops[:1])
    return is_serial and step.buffer.size > 1 and costs.likely_work([step]) >= 2 * thresholds.PARALLEL_WORK


def _grouped(plan: CpuPlan, pending: list[Step]) -> Iterator[Step]:
    while pending:
        first = pending.pop(0)
        if not _is_long_and_serial(first):
            yield first
            continue
        group, passed = [first], list[Step]()
        for step in pending[:]:
            if len(passed) > thresholds.MOST_PASSED or not commutes(step, group):
                break
            if _is_long_and_serial(step):
                yield from passed
                del pending[: len(passed) + 1]
                group, passed = [*group, step], []
            else:
                passed.append(step)
        yield from _as_tasks(plan, group) if group[1:] else group


def _as_tasks(plan: CpuPlan, kernels: Sequence[Store]) -> list[Step]:
    """Return a shared loop, each of whose trips runs one kernel."""
    trips, counter = (Buffer(INT64, 1, reason="it deals kernels out to threads") for _ in range(2))
    nodes, place, body = kernels[0].nodes[:1], location(kernels[0]), list[Step]()
    for number, kernel in enumerate(kernels):
        is_its_turn = Buffer(BOOL, 1, reason=counter.reason)
        body.append(SetConstant((), nodes, is_its_turn, ZERO, apply("equal", Load(counter, ZERO), Const(number))))
        body.append(Branch(Node(Cond(Graph(), Graph()), (), location(kernel)), is_its_turn, [kernel]))
    count, targets = Value((), INT64, interval=(len(kernels),) * 2), tuple(kernel.buffer for kernel in kernels)
    loop = Bands(Node(Loop(Graph()), (count,), place), trips, counter, body, blanks=targets, targets=targets)
    plan.reasons[loop].append("side by side: each kernel must run in order, but none depends on another")
    return [SetConstant((), nodes, trips, ZERO, Const(len(kernels))), loop]
