"""The limits on the work of tracing, which only unrolling, union splitting and recursion come near."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ixir.frontend import signals
from ixir.frontend.errors import Location, TraceError, refusal
from ixir.frontend.provenance import user_frames
from ixir.frontend.tracing.context import Trace
from ixir.frontend.tracing.trace_memory import Reason

MOST_OPERATIONS = 10_000  # in one program
_RETRACINGS = 3  # a compilation may spend this many times as much, with all that it traces again or throws away
_REGIONS_PER_OPERATION = 4  # an operation costs more inside many open regions, since tracing walks the stack
_ITERATIONS_PER_OPERATION = 25  # of an unrolled loop, even if they emit nothing
_OBJECTS_PER_OPERATION = 12
_COPIES_PER_OPERATION = 2
_LONG = 16  # an unrolled loop of this length, or a recursion of this depth, is to blame for a spent budget


class Unrolling(NamedTuple):
    """A loop that Python is running, so that its body is traced once for each iteration."""

    location: Location | None
    reason: Reason
    length: int


_UNSEEN = Unrolling(
    None, Reason("it is a generator that Python advances, a dict or set comprehension, or has no source"), 0
)


class Budget:
    """The operations that one trace has emitted."""

    def __init__(self) -> None:
        self.operations = 0  # a body that is traced again counts once
        self.subscripts = 0  # of arrays. A view emits nothing until it is used
        self.unrolling: list[Unrolling] = []  # the loops that Python is running, outermost first


def spend(trace: Trace) -> None:
    """Count one operation, and refuse the function if that exceeds the budget."""
    trace.state(Budget).operations += 1
    _exert(trace, 1 + len(trace.regions) / _REGIONS_PER_OPERATION)


def spend_on_iteration(trace: Trace) -> None:
    _exert(trace, 1 / _ITERATIONS_PER_OPERATION)


def spend_on_search(trace: Trace, objects: int) -> None:
    """Count the objects that a loop or a branch can reach, which are searched for side effects."""
    _exert(trace, objects / _OBJECTS_PER_OPERATION)


def spend_on_copy(trace: Trace, nodes: int) -> None:
    """Count the nodes of a branch's arms, which each branch around it copies again."""
    _exert(trace, nodes / _COPIES_PER_OPERATION)


def _exert(trace: Trace, effort: float) -> None:
    signals.checkpoint()
    budget, memory = trace.state(Budget), trace.memory
    memory.effort += effort
    # Where Python can take over, giving up costs little.
    most_effort = MOST_OPERATIONS * (1 if memory.is_undoable else _RETRACINGS)
    is_hopeless = memory.is_undoable and len(trace.regions) > _LONG and recursive_call()
    if budget.operations > MOST_OPERATIONS or memory.effort > most_effort or is_hopeless:
        raise _exhausted(trace, max(budget.unrolling, key=lambda loop: loop.length, default=_UNSEEN))


def recursive_call() -> Location | None:
    """Return the line that is on the stack many times, if any is. Of several, the last holds the call."""
    counts = Counter(map(Location.of, user_frames()))
    return max((line for line, count in counts.items() if count >= _LONG), default=None)


def _exhausted(trace: Trace, longest: Unrolling) -> TraceError:
    if call := recursive_call():
        return refusal("recursion that goes so deep, or branches so often", "Write it as a loop.", call, is_final=True)
    if trace.has_unions and trace.regions and longest.length < _LONG:
        construct = "so many combinations of types and identities that depend on data"
        return refusal(construct, "Give each variable one type, as in `total = x.dtype.type(0)`.", is_final=True)
    is_too_long = trace.state(Budget).operations > MOST_OPERATIONS
    if longest is _UNSEEN and not is_too_long:
        remedy = "Its loops and branches had to be traced again too often. Jit a part of it, or nest them less deeply."
        return refusal("a function that takes so much tracing", remedy, is_final=True)
    return refusal(
        f"a loop that unrolls to {f'more than {MOST_OPERATIONS:,} operations' if is_too_long else 'so much tracing'}",
        f"It could not stay a loop because {longest.reason.text}. See docs/control-flow.md.",
        longest.location,
        blamed=longest.reason.blamed,
        is_final=True,
    )
