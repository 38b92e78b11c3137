"""Checking indices in the kernel that gathers with them, so that they are read and computed once.

Every gather clamps, so such a kernel may run before its check, provided that the caller cannot see what it writes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.products import as_product
from ixir.dialect_emitters.kernels.algebra import Substitution
from ixir.dialect_emitters.kernels.expr import Const, Expr, FusedCheck, Load, Nest, Reduction, find, walk
from ixir.dialect_emitters.kernels.loops import Loops
from ixir.dialect_emitters.kernels.steps import RunChecks, Step, Store
from ixir.frontend.ir.dtypes import BOOL

_DEEPEST = 5  # loops, whose every order is tried


class _PendingCheck(NamedTuple):
    scan: Store  # sets the flag on which `search` runs
    search: RunChecks


def watched(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps, with the checks that stand just before a kernel moved into it where they can be."""
    waiting: list[_PendingCheck] = []
    position = 0
    while position < len(steps):
        step, following = steps[position], steps[position + 1] if position + 1 < len(steps) else None
        if isinstance(step, Store) and isinstance(following, RunChecks) and following.flag is step.buffer:
            waiting.append(_PendingCheck(step, following))
            position += 2
            continue
        yield from _together(waiting, step)
        waiting, position = [], position + 1
    yield from (part for check in waiting for part in check)


def _together(checks: Sequence[_PendingCheck], step: Step) -> list[Step]:
    apart: list[Step] = [*(part for check in checks for part in check), step]
    if not checks or type(step) is not Store or step.buffer.kind == "input" or as_product(step):
        return apart
    if any(step.buffer in search.buffers for _, search in checks):
        return apart
    kernel, scans = step, []
    for scan, search in checks:
        if search.size >= thresholds.WATCHED and (watching := _watching(kernel, scan)):
            kernel, scan = watching, replace(scan, value=Const(False, BOOL))
        scans.append(scan)
    return apart if kernel is step else [*scans, kernel, *(search for _, search in checks)]


def _watching(store: Store, scan: Store) -> Store | None:
    """The store with the scan's test at a place that has the same loops, and loads all that the test does."""
    test = scan.value
    if not isinstance(test, Reduction) or len(test.loops) > _DEEPEST or find(Nest, [test.body]):
        return None

    def watch(body: Expr, loops: Loops) -> Expr | None:
        for order in permutations(loops) if len(loops) == len(test.loops) else ():
            if all(ours.length is theirs.length for ours, theirs in zip(order, test.loops)):
                failed = Substitution(dict(zip(test.loops, order)))(test.body)
                if set(find(Load, [failed])) <= set(store.loads):
                    return FusedCheck(body, failed, scan.buffer)
        return None

    value = watch(store.value, store.loops)
    for reduction in walk([store.value], lambda expr: not isinstance(expr, Nest)) if value is None else ():
        around = tuple(loop for loop in store.loops if loop in reduction.free)
        if (
            isinstance(reduction, Reduction)
            and around == store.loops
            and (body := watch(reduction.body, (*around, *reduction.loops)))
        ):
            value = Substitution({reduction: Reduction(reduction.function, reduction.loops, body)})(store.value)
            break
    nodes = tuple(dict.fromkeys((*store.nodes, *scan.nodes)))
    return None if value is None else replace(store, value=value, nodes=nodes)
