"""Checking the invariants of a plan and of its arena, on which memory safety rests.

This runs after each pass if `IXIR_VERIFY` is set. Liveness comes from a data-flow analysis that shares nothing with the
packer's intervals, so that one mistake cannot be in both.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations, pairwise
from typing import TypeVar

from ixir.dialect_emitters.kernels.algebra import terms_of
from ixir.dialect_emitters.kernels.expr import Apply, Buffer, Element, Expr, Load, Nest, Sum, Var, walk
from ixir.dialect_emitters.kernels.steps import (
    Accumulate,
    Branch,
    Handover,
    Kernel,
    KernelPlan,
    Move,
    Repeat,
    RepeatWhile,
    RunChecks,
    Step,
    Store,
    buffers_of,
    location,
    walk_steps,
    written_by,
)
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Node
from ixir.frontend.ir.primitives import Empty, Update
from ixir.frontend.ir.verify import VerificationError, is_verifying

Buffers = frozenset[Buffer]
K = TypeVar("K", bound=Kernel)


def verified(plan: KernelPlan) -> KernelPlan:
    """Return a pass's output, checked if `IXIR_VERIFY` is set."""
    if is_verifying():
        verify_plan(plan)
    return plan


def verified_kernel(kernel: K, around: Sequence[Var] = ()) -> K:
    """Return one kernel, checked if `IXIR_VERIFY` is set. It may run inside the loops `around`."""
    if is_verifying():
        verify_kernel(kernel, around)
    return kernel


def verify_plan(plan: KernelPlan) -> None:
    """Check each kernel, and that every path writes a buffer before it reads it."""
    _verify_kernels(plan.steps)
    _Definitions(plan)


def writes_before_checks(plan: KernelPlan) -> dict[tuple[Node, Node], bool]:
    """Return, for each update of a caller's array and each check, whether the update comes first."""
    kernels = [*enumerate(plan.kernels)]
    writers = [(place, x) for place, x in kernels if any(buffer.kind == "input" for buffer in x.writes)]
    # An update's last kernel makes the write. Earlier ones copy for it.
    updates = {node: place for place, x in writers for node in x.nodes if isinstance(node.op, Update)}
    checks = {node: place for place, x in kernels if isinstance(x, RunChecks) for node in x.checks}
    return {(update, check): updates[update] < checks[check] for update in updates for check in checks}


def verify_order(plan: KernelPlan, before: Mapping[tuple[Node, Node], bool]) -> None:
    """Check that a failure still leaves the caller's arrays as it did, given an earlier `writes_before_checks`."""
    for (update, check), is_first in writes_before_checks(plan).items():
        if is_first != before.get((update, check), is_first):
            raise VerificationError(f"a write to an argument has passed the check at {check.location}")


def _verify_kernels(steps: Sequence[Step]) -> None:
    for step in walk_steps(steps):
        if isinstance(step, Kernel):
            verify_kernel(step)
            _verify_kernels(step.statements)


def verify_kernel(kernel: Kernel, around: Sequence[Var] = ()) -> None:
    """Check that variables are in scope, that types agree, and that no access with static loops leaves its buffer."""
    scope = _scope(kernel, [*kernel.loops, *kernel.own_loops], frozenset(around))
    _require(all(expr.free <= scope for expr in kernel.exprs), kernel, "uses a variable outside its loop")
    _require(all(buffer.kind != "constant" for buffer in kernel.writes), kernel, "writes a constant")
    for expr in walk([*kernel.loops, *kernel.exprs]):
        _require(not isinstance(expr, Element), kernel, "reads a value that has no place")
        match expr:
            case Nest():
                _scope(kernel, expr.loops, expr.free)
            case Load():
                _check_access(kernel, expr.buffer, expr.offset)
                _require(not expr.version or expr.version.dtype == expr.dtype, kernel, "loads another dtype")
            case Sum() | Var():
                _require(all(x.dtype == INT64 for x in expr.children), kernel, "counts in another dtype than int64")
            case Apply():
                operands = expr.children[1:] if expr.function in ("where", "zero_where") else expr.children
                _require(len({x.dtype for x in operands}) == 1, kernel, f"mixes dtypes in `{expr.function}`")
    if isinstance(kernel, Store):
        _check_access(kernel, kernel.buffer, kernel.offset)
        _require(kernel.mode != "set" or kernel.value.dtype == kernel.buffer.dtype, kernel, "stores another dtype")
        _require(set(kernel.ordered) <= set(kernel.loops), kernel, "orders a loop that it does not have")
    if isinstance(kernel, Move):
        kinds = {(buffer.kind, buffer.dtype, buffer.size, buffer.length) for buffer in kernel.buffers}
        own = "scratch", kernel.buffer.dtype, kernel.size, kernel.buffer.length
        _require(kinds == {own}, kernel, "trades unlike buffers")


def _scope(kernel: Kernel, loops: Iterable[Var], outside: frozenset[Var]) -> frozenset[Var]:
    """Check some loops, and return the variables that are in scope inside them."""
    for loop in loops:
        _require(loop.length.free <= outside, kernel, "has a loop whose length depends on an inner one")
        _require(loop not in outside, kernel, "opens a loop twice")
        _require(loop.length.range[0] <= loop.bound, kernel, "has a loop longer than its bound")
        outside |= {loop}
    return outside


def _check_access(kernel: Kernel, buffer: Buffer, offset: Expr) -> None:
    _require(offset.dtype == INT64, kernel, "has an offset that is no int64")
    # Only then is every offset in the interval's range sure to be reached.
    if kernel.size and all(isinstance(term, Var) and term.is_static and term.bound for term in terms_of(offset)[0]):
        _require(offset.range[0] >= 0 and offset.range[1] < buffer.size, kernel, f"leaves {_named(buffer)}")


class _Definitions:
    """A forward analysis of the buffers that hold a value on every path.

    `starts` has, for each step, the buffers that it gives a value when they had none. Whatever else it writes keeps
    the rest of its contents.
    """

    def __init__(self, plan: KernelPlan) -> None:
        self.starts: dict[Step, Buffers] = {}
        given = (b for b in plan.buffers if b.kind in ("input", "constant") or not b.size)
        defined = self._steps(plan.steps, frozenset([*given, *plan.zeroed]))
        for buffer in (*(place.buffer for place in plan.results), *plan.counts):
            if buffer.size and buffer not in defined:
                raise VerificationError(f"the plan may end without writing {_named(buffer)}")

    def _steps(self, steps: Sequence[Step], defined: Buffers) -> Buffers:
        for step in steps:
            for buffer in _reads(step):
                _require(buffer in defined, step, f"reads {_named(buffer)} before it is written")
            self.starts[step] = frozenset(written_by(step)) - defined
            defined = self._after(step, defined)
        return defined

    def _after(self, step: Step, defined: Buffers) -> Buffers:
        if isinstance(step, Kernel) and step.statements:
            return self._steps(step.statements, defined)
        defined |= self.starts[step]
        if isinstance(step, Kernel):
            return defined - _spent(step)
        if isinstance(step, Branch):
            return self._steps(step.if_true, defined) & self._steps(step.if_false, defined)
        # The body may not run at all, or again after it has spent a buffer.
        while lost := defined - self._steps(step.body, defined):
            defined -= lost
        return defined


def _spent(kernel: Kernel) -> Buffers:
    return frozenset(b for b in kernel.reads if b.size) if isinstance(kernel, Move | Handover) else frozenset()


def _reads(step: Step) -> list[Buffer]:
    match step:
        case Repeat():
            return [step.trips]
        case RepeatWhile():
            return [step.go]
        case Branch():
            return [step.predicate]
        case Store() if _builds_on_its_target(step):
            return [*step.reads, step.buffer]
    return step.reads


def _builds_on_its_target(store: Store) -> bool:
    """Return whether the buffer's new value is partly its old one. Updates of `np.empty` may have none to build on."""
    root = store.nodes[0] if store.nodes else None
    if root and isinstance(root.op, Update):
        is_partial = store.mode != "set" or store.stored < store.buffer.size
        first = root.operands[0]
        while isinstance(first.op, Update):
            first = first.operands[0]
        return is_partial and not isinstance(first.op, Empty)
    return store.mode != "set" and not isinstance(store, Accumulate)


def verify_arena(plan: KernelPlan, size: int, offsets: Mapping[Buffer, int], late: Collection[Buffer] = ()) -> None:
    """Check that the buffers lie in the arena, and that no two share a byte while both are live."""
    for buffer, offset in offsets.items():
        if offset < 0 or offset + buffer.bytes > size or offset % buffer.dtype.itemsize:
            raise VerificationError(f"{_named(buffer)} lies outside the arena, or is not aligned")
    for buffer in plan.buffers:
        if buffer.kind == "scratch" and buffer.size > 1 and buffer not in offsets and buffer not in late:
            raise VerificationError(f"{_named(buffer)} has no place in the arena")
    # The caller reads these afterwards, and the report after any check.
    liveness = _BufferLiveness(_Definitions(plan).starts, frozenset([*plan.counts, plan.report, *plan.zeroed]))
    liveness.before(plan.steps, frozenset())
    partners = _partners(plan.steps)
    for step, live in liveness.during.items():
        homes = {home for buffer in live for home in partners.get(buffer, [buffer]) if home in offsets and home.size}
        for first, second in combinations(homes, 2) if _overlap(homes, offsets) else ():
            problem = f"runs while {_named(first)} and {_named(second)} are live and overlap"
            _require(not _overlap([first, second], offsets), step, problem)


class _BufferLiveness:
    """A backward analysis. `during` has, for each step, the buffers that it touches or that are read after it."""

    def __init__(self, starts: Mapping[Step, Buffers], always: Buffers) -> None:
        self._starts, self._always = starts, always
        self.during: dict[Step, Buffers] = {}

    def before(self, steps: Sequence[Step], live: Buffers) -> Buffers:
        for step in reversed(steps):
            touched = frozenset(buffers_of(step))
            if isinstance(step, Branch):
                live = self.before(step.if_true, live) | self.before(step.if_false, live)
            elif not isinstance(step, Kernel):
                # The next trip follows the body, and so does the end of the loop.
                live |= touched - frozenset(step.blanks)
                while needed := self.before(step.body, live) - live:
                    live |= needed
            self.during[step] = live | touched | self._always
            live = (live | touched) - self._starts[step]
        return live


def _partners(steps: Sequence[Step]) -> dict[Buffer, set[Buffer]]:
    """Return, for each buffer that trades addresses, the buffers at whose offsets it may come to lie."""
    homes: dict[Buffer, set[Buffer]] = defaultdict(set)
    moves = [step.buffers for step in walk_steps(steps) if isinstance(step, Move)]
    while unsettled := [pair for pair in moves if not homes[pair[0]] == homes[pair[1]] >= set(pair)]:
        for first, second in unsettled:
            homes[first] = homes[second] = homes[first] | homes[second] | {first, second}
    return homes


def _overlap(buffers: Iterable[Buffer], offsets: Mapping[Buffer, int]) -> bool:
    spans = sorted((offsets[buffer], offsets[buffer] + buffer.bytes) for buffer in buffers)
    return any(start < end for (_, end), (start, _) in pairwise(spans))


def _named(buffer: Buffer) -> str:
    return f"the {buffer.kind} buffer of {buffer.size} {buffer.dtype} ({buffer.reason})"


def _require(holds: bool, step: Step, problem: str) -> None:
    if not holds:
        origin = f" for `{step.nodes[0].op.title}` at {location(step)}" if step.nodes else ""
        raise VerificationError(f"the {type(step).__name__}{origin} {problem}")
