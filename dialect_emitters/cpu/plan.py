"""A kernel plan with the CPU's decisions, and the form that a stage of the schedule takes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, TypeAlias

from ixir.dialect_emitters.kernels.algebra import Substitution, stride
from ixir.dialect_emitters.kernels.expr import Apply, Buffer, Expr, Load, Parameter, Row, Var
from ixir.dialect_emitters.kernels.steps import (
    Branch,
    Compress,
    Kernel,
    KernelPlan,
    Move,
    Repeat,
    Step,
    Store,
    bodies,
    buffers_of,
    walk_steps,
    written_by,
)
from ixir.frontend.ir.dtypes import INT64


@dataclass(frozen=True, eq=False)
class Streamed(Store):
    """A store whose innermost loop goes straight to memory, past the caches."""


class Output(NamedTuple):
    buffer: Buffer
    offset: Expr
    value: Expr


@dataclass(frozen=True, eq=False, kw_only=True)
class Joined(Store):
    """A store with further outputs. An iteration computes all before it stores any."""

    others: tuple[Output, ...]

    @property
    def exprs(self) -> list[Expr]:
        return [expr for output in outputs_of(self) for expr in (output.offset, output.value)]

    @property
    def writes(self) -> list[Buffer]:
        return [*dict.fromkeys(output.buffer for output in outputs_of(self))]

    @property
    def stored(self) -> int:
        return self.size * sum(output.buffer is self.buffer for output in outputs_of(self))

    def substituted(self, change: Substitution, loops: tuple[Var, ...] | None = None) -> Self:
        others = tuple(Output(buffer, change(offset), change(value)) for buffer, offset, value in self.others)
        return replace(super().substituted(change, loops), others=others)


def outputs_of(store: Store) -> list[Output]:
    return [*(store.others if isinstance(store, Joined) else ()), Output(store.buffer, store.offset, store.value)]


@dataclass(frozen=True, eq=False)
class SetConstant(Store):
    """Sets a scalar that the next step reads in place of a constant."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Deal(Store):
    """A store whose offset loads one of `places`, and which then adds 1 to that. No stage rewrites it."""

    places: Buffer

    @property
    def writes(self) -> list[Buffer]:
        return [self.buffer, self.places]


@dataclass(frozen=True, eq=False)
class VectorCompress(Compress):
    """Computes `keep` on vectors along its innermost loop, which is short, and the items only where it holds."""

    @property
    def lists_positions(self) -> bool:
        """Whether its one item is an integer that goes up by 1 along that loop."""
        (_, item), *others = self.items
        position = item.children[0] if isinstance(item, Apply) and item.function == "cast" else item
        is_integer = item.dtype.kind in "iu" and item.dtype.itemsize > 1 and position.dtype == INT64
        return is_integer and not others and stride(position, self.loops[-1]) == 1


@dataclass(frozen=True, eq=False)
class CompressInParts(VectorCompress):
    """Each iteration of its first loop fills its own `stretch` of the lists, from one position up to another.

    Earlier kernels have stored the count, and filled slot 0.
    """

    stretch: tuple[Expr, Expr]

    @property
    def exprs(self) -> list[Expr]:
        return [*super().exprs, *self.stretch]

    @property
    def writes(self) -> list[Buffer]:
        return [buffer for buffer, _ in self.items]

    def substituted(self, change: Substitution, loops: tuple[Var, ...] | None = None) -> Self:
        start, end = map(change, self.stretch)
        return replace(super().substituted(change, loops), stretch=(start, end))


class SparseRow(Row):
    """A row of `where(keep, costly, 0)`. Where `keep` seldom holds, only those elements are computed."""


@dataclass(eq=False)
class Passes(Repeat):
    """A loop that a stage has made, whose trips must keep their order."""


@dataclass(eq=False, kw_only=True)
class SharedRepeat(Repeat):
    """A loop whose trips the threads share, if there are `least_trips`. A task takes at least `grain` of them.

    Each trip writes its own elements of the `targets`. Any other buffer that it writes is private to its thread.
    `backups` pair some targets with the copies that can undo a run in which a check has failed.
    """

    targets: tuple[Buffer, ...]
    backups: tuple[tuple[Buffer, Buffer], ...]
    least_trips: int
    grain: int
    # The private buffers that have an open capacity, by their offsets in each task's equal part of `spill`.
    spilled: tuple[tuple[Buffer, int], ...] = ()
    spill: Buffer | None = None

    def outer_buffers(self, report: Buffer) -> list[Buffer]:
        """Return the buffers that all the threads see."""
        inside = list(walk_steps(self.body))
        own = {self.counter, *(buffer for step in inside for buffer in written_by(step))} - {*self.targets, report}
        touched = [self.trips, *(buffer for step in inside for buffer in buffers_of(step))]
        return [*(buffer for buffer in dict.fromkeys(touched) if buffer not in own), *filter(None, [self.spill])]


@dataclass(eq=False, kw_only=True)
class Bands(SharedRepeat):
    """A loop over bands of some kernels' iterations. It has no checks, and the threads always share it."""

    backups: tuple[tuple[Buffer, Buffer], ...] = ()
    least_trips: int = 0
    grain: int = 1


class Ownership(NamedTuple):
    """For each of the `blocks` of a scatter's updates, `sift` lists those that fall into the thread's rows."""

    blocks: Var
    sift: Compress


class Partition(NamedTuple):
    """A kernel as `total` tasks, no two of which write one element. `kernel` does those from `begin` to `end`.

    With an `owner`, a task is a group of the target's rows, and `kernel` makes the updates of one block's list.
    """

    kernel: Store | CompressInParts
    begin: Parameter
    end: Parameter
    total: Expr
    is_large: Expr  # whether this run has enough work for threads
    owner: Ownership | None = None


@dataclass(eq=False)
class CpuPlan(KernelPlan):
    """A plan that the stages edit in place. After each, it computes what it did before and passes the verifier."""

    reasons: defaultdict[Step, list[str]] = field(default_factory=lambda: defaultdict(list))  # for `explain()`
    partitions: dict[Kernel, Partition] = field(default_factory=dict)
    prefetches: dict[Kernel, dict[Var, list[Load]]] = field(default_factory=dict)  # by innermost loop
    has_open_capacities: bool = False

    def banded(self) -> set[Step]:
        """Return the steps inside loops over bands."""
        return {inner for step in walk_steps(self.steps) if isinstance(step, Bands) for inner in walk_steps(step.body)}


class Rewrite(NamedTuple):
    """The kernel that takes a store's place, the reason, and any kernels that must run before it."""

    kernel: Kernel
    reason: str = ""
    before: tuple[Kernel, ...] = ()

    def after(self, stores: Iterable[Store], rule: Rule) -> Rewrite:
        """Return this rewrite with some new stores in front, to which a rule is applied in turn."""
        rewrites = (rule(store) or Rewrite(store) for store in stores)
        kernels = (kernel for rewrite in rewrites for kernel in (*rewrite.before, rewrite.kernel))
        return self._replace(before=(*kernels, *self.before))


Rule: TypeAlias = Callable[[Store], Rewrite | None]


def blocks(steps: list[Step], in_loop: bool = False) -> Iterator[tuple[list[Step], bool]]:
    """Yield each list of steps, which the caller may edit, and whether a loop is around it."""
    yield steps, in_loop
    for step in steps:
        for body in bodies(step):
            yield from blocks(body, in_loop or not isinstance(step, Branch))


def each_store(rule: Rule, in_loops: Rule | None = None) -> Callable[[CpuPlan], None]:
    """Return the stage that applies a rule to every store. Those inside loops may have a rule of their own."""

    def stage(plan: CpuPlan) -> None:
        for steps, in_loop in blocks(plan.steps):
            steps[:] = _rewritten(plan, steps, in_loops if in_loop and in_loops else rule)

    return stage


def _rewritten(plan: CpuPlan, steps: list[Step], rule: Rule) -> Iterator[Step]:
    for step in steps:
        if not isinstance(step, Store) or isinstance(step, Move | Deal) or not (rewrite := rule(step)):
            yield step
            continue
        plan.reasons[rewrite.kernel] = plan.reasons.pop(step, [])
        if rewrite.reason:
            plan.reasons[rewrite.kernel].append(rewrite.reason)
        yield from (*rewrite.before, rewrite.kernel)
