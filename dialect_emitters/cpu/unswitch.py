"""Making choices before a kernel's loops: which of some arrays it reads, and whether any of them is broadcast."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial, reduce

from ixir.dialect_emitters.cpu import costs, thresholds
from ixir.dialect_emitters.cpu.plan import CpuPlan, blocks
from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply
from ixir.dialect_emitters.kernels.expr import Apply, Buffer, Const, Expr, Load, Nest, find
from ixir.dialect_emitters.kernels.loops import offsets_in
from ixir.dialect_emitters.kernels.steps import Branch, Step, Store
from ixir.frontend.ir.dtypes import BOOL


def unswitch(plan: CpuPlan) -> None:
    """Put a branch in place of each select between arrays whose condition no loop changes."""
    for steps, _ in list(blocks(plan.steps)):
        steps[:] = [new for step in steps for new in _unstretched(plan, step) or _unswitched(plan, step)]


def _unstretched(plan: CpuPlan, step: Step) -> list[Step] | None:
    """Give a kernel a version for when no run-time length turns out to be 1. Its positions are then affine."""
    if type(step) is not Store or not step.nodes or costs.most_work(step) < thresholds.UNSWITCHED_WORK:
        return None
    tests = [test for product in find(Apply, offsets_in(step.exprs)) if (test := _stretch_test(product))]
    if not tests or _condition(step):
        return None
    flag = Buffer(BOOL, 1, reason="whether no operand is broadcast")
    plain = step.substituted(Substitution(dict.fromkeys(tests, Const(True, BOOL))))
    plan.reasons[plain].append("unswitched: this version is for operands of equal lengths")
    holds = reduce(partial(apply, "logical_and"), dict.fromkeys(tests))
    return [Store((), step.nodes, flag, ZERO, holds), Branch(step.nodes[0], flag, [plain], [step])]


def _stretch_test(product: Apply) -> Expr | None:
    """Return the test in `position * (length != 1)`, as which a run-time length is broadcast."""
    if product.function == "multiply" and product.free and isinstance(factor := product.children[1], Apply):
        test = factor.children[0]
        if factor.function == "cast" and test.dtype == BOOL and not test.free and not find(Nest, [test]):
            return test
    return None


def _unswitched(plan: CpuPlan, step: Step) -> list[Step]:
    if type(step) is not Store or not step.nodes or not _condition(step):
        return [step]
    if costs.most_work(step) < thresholds.UNSWITCHED_WORK:
        return [step]
    variants: list[Store] = []

    def branches(store: Store) -> Iterator[Step]:
        if len(variants) > thresholds.MOST_UNSWITCHED:
            return
        if (condition := _condition(store)) is None:
            variants.append(store)
            if not _changes_nothing(store):
                yield store
            return
        flag = Buffer(BOOL, 1, reason="it chooses among arrays")
        sides = (store.substituted(Substitution({condition: Const(side, BOOL)})) for side in (True, False))
        yield Store((), store.nodes, flag, ZERO, condition)
        yield Branch(store.nodes[0], flag, *(list(branches(side)) for side in sides))

    steps = list(branches(step))
    if len(variants) > thresholds.MOST_UNSWITCHED:
        return [step]
    for variant in variants:
        plan.reasons[variant].append("unswitched: a branch chooses its array, so it reads no other")
    return steps


def _condition(store: Store) -> Expr | None:
    """Return the first condition that picks an array, and that holds or fails for the whole kernel."""
    for select in find(Apply, store.exprs):
        if select.function == "where":
            condition, *sides = select.children
            picks = all(side.free for side in sides) and any(isinstance(side, Load) for side in sides)
            if picks and not condition.free and not find(Nest, [condition]):
                return condition
    return None


def _changes_nothing(store: Store) -> bool:
    value = store.value
    is_own = isinstance(value, Load) and value.buffer is store.buffer and value.offset is store.offset
    return is_own and store.mode == "set"
