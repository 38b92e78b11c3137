"""Fused bounds checks: testing indices in the kernel that gathers with them, so that they are read only once.

Every gather clamps, so such a kernel may run before its check, provided that the caller cannot see what it writes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.plan import CpuPlan, blocks
from ixir.dialect_emitters.cpu.products import goes_to_blas
from ixir.dialect_emitters.cpu.simplify import stack_bytes
from ixir.dialect_emitters.kernels.algebra import Substitution
from ixir.dialect_emitters.kernels.expr import Const, Expr, FusedCheck, Load, Nest, Reduction, Row, find, walk
from ixir.dialect_emitters.kernels.loops import Loops
from ixir.dialect_emitters.kernels.steps import RunChecks, Step, Store
from ixir.frontend.ir.dtypes import BOOL


class _PendingCheck(NamedTuple):
    test: Store  # a fast pass, which sets the flag on which `search` runs
    search: RunChecks


def fuse_checks(plan: CpuPlan) -> None:
    """Move the checks that stand just before a kernel into it, outside loops."""
    for steps, in_loop in blocks(plan.steps):
        if not in_loop:
            steps[:] = _fused(plan, steps)


def _fused(plan: CpuPlan, steps: Sequence[Step]) -> Iterator[Step]:
    pending: list[_PendingCheck] = []
    position = 0
    while position < len(steps):
        match steps[position : position + 2]:
            case [Store() as test, RunChecks() as search] if search.flag is test.buffer:
                pending.append(_PendingCheck(test, search))
                position += 2
            case [step, *_]:
                yield from _together(plan, pending, step)
                pending, position = [], position + 1
    yield from (part for check in pending for part in check)


def _together(plan: CpuPlan, checks: Sequence[_PendingCheck], step: Step) -> list[Step]:
    """Return the checks and the step after them, with as many tests inside that step as fit."""
    apart: list[Step] = [*(part for check in checks for part in check), step]
    if not checks or type(step) is not Store or step.buffer.kind == "input" or goes_to_blas(step):
        return apart
    if any(step.buffer in search.buffers for _, search in checks):
        return apart
    kernel, tests = step, []
    for test, search in checks:
        if search.size >= thresholds.FUSED_CHECK and (value := _with_test(kernel, test)):
            kernel = replace(kernel, value=value, nodes=tuple(dict.fromkeys((*kernel.nodes, *test.nodes))))
            test = replace(test, value=Const(False, BOOL))
        tests.append(test)
    if kernel is step:
        return apart
    plan.reasons[kernel].append("fused check: it tests its indices as it reads them, which saves a pass")
    return [*tests, kernel, *(search for _, search in checks)]


def _with_test(store: Store, test: Store) -> Expr | None:
    """Return the store's value with the test at a place that has the same loops, and loads all that the test does."""
    any_failed = test.value
    if not isinstance(any_failed, Reduction) or len(any_failed.loops) > thresholds.DEEPEST_CHECK:
        return None
    if find(Nest, [any_failed.body]):
        return None

    def checked(body: Expr, loops: Loops) -> Expr | None:
        if len(loops) != len(any_failed.loops):
            return None
        for order in permutations(loops):
            if all(ours.length is theirs.length for ours, theirs in zip(order, any_failed.loops)):
                failed = Substitution(dict(zip(any_failed.loops, order)))(any_failed.body)
                if set(find(Load, [failed])) <= set(store.loads):
                    return FusedCheck(body, failed, test.buffer)
        return None

    if value := checked(store.value, store.loops):
        return value
    for expr in walk([store.value], lambda expr: not isinstance(expr, Nest)):
        if not (isinstance(expr, Reduction) and expr.free >= set(store.loops)):
            continue
        if body := checked(expr.body, (*store.loops, *expr.loops)):
            return Substitution({expr: Reduction(expr.function, expr.loops, body)})(store.value)
    # A row is filled whole, unless the rows are too large for the stack.
    rows = find(Row, [store.value])
    for row in rows if stack_bytes(rows) <= thresholds.STACK else ():
        if row.free == set(store.loops) and (body := checked(row.body, (*store.loops, *row.loops))):
            return Substitution({row: Row(row.loops[0], body)})(store.value)
    return None
