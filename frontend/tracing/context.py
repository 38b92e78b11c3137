"""The trace that this thread is running, and how it gives Python a value that it needs at once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ixir.frontend import signals
from ixir.frontend.dtypes import NDArray
from ixir.frontend.errors import Location, refusal
from ixir.frontend.graph import Node, Value, capacity
from ixir.frontend.interpreter import Interpreter, ancestry, scalar_function

if TYPE_CHECKING:
    from ixir.frontend.mirror.guards import Source
    from ixir.frontend.mirror.mirror import Mirror
    from ixir.frontend.tracing.cell import Cell

_LARGEST_REMEMBERED = 1 << 16
# The most operations that one trace may make. Only unrolling comes near it.
BUDGET = 10_000
_RETRACINGS = 3  # how many budgets it may spend in all, on bodies that it traces again too
_LONG = 16  # an unrolled loop of this length is to blame for a spent budget
_MOST_CALLERS = 4
# Limits on guards that evaluate a value again on each call.
_MANY_OUTCOMES = 1 << 30
_LONGEST_GUARD = 64  # nodes
_MOST_OUTCOMES = 16  # guards in a trace


class Sample(NamedTuple):
    """What an input holds in this call, and a way to make the program depend on exactly that."""

    array: NDArray
    pin: Callable[[], None]
    source: Source  # of the array that the program gets


class Reason(NamedTuple):
    """Why a loop or a branch does not stay in the graph."""

    text: str
    blamed: tuple[Hashable, ...] = ()  # as in `TraceError`


_UNSEEN = Reason("it is a comprehension, or in a generator or a function whose source cannot be had")


@dataclass
class Attempts:
    """What outlives a trace that has to start again."""

    # The loops and branches that could not stay in the graph, by call stack, each with the reason.
    given_up: dict[tuple[Hashable, ...], Reason] = field(default_factory=dict)
    printed: int = 0  # calls of print(), which a later attempt does not repeat

    def reason(self, stack: tuple[Hashable, ...]) -> Reason | None:
        """Why to give up at once. A statement that has done so for several callers does for all."""
        same = [reason for known, reason in self.given_up.items() if known[0] == stack[0]]
        return self.given_up.get(stack) or (same[0] if len(same) >= _MOST_CALLERS else None)


@dataclass(eq=False)
class Handler:
    """Something that acts on exceptions, and that no frame's bytecode shows as a `try`."""

    frame: FrameType | None = None  # that of a `with`
    catches: type[BaseException] | None = None  # for a call, such as `hasattr`
    seen: type[BaseException] | None = None  # the first that compiled code may raise inside


@dataclass(eq=False)
class Trace:
    # Turns what the user's code reaches into what the trace sees: a function into its tracing twin.
    mirror: Callable[[Any], Any] = lambda item: item
    # The inputs that the program may be specialised on.
    samples: dict[Value, Sample] = field(default_factory=dict)
    # Room for each length that has no static bound, in the order of tracing; see `extents.reserve`.
    capacities: list[int] = field(default_factory=list)
    reserved: int = 0
    # For `explain()`: decisions of the tracer that the graph does not show.
    notes: list[str] = field(default_factory=list)
    attempts: Attempts = field(default_factory=Attempts)
    # What holds the twins of the caller's objects.
    host: Mirror | None = None
    # Runs a call once for each alternative among its arguments. It is set when the first `Either` is made.
    distribute: Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any] | None = None
    regions: list[Hashable] = field(default_factory=list)  # the loops and branches being traced
    unrolling: list[tuple[Location, Reason, int]] = field(default_factory=list)  # each with its reason and length
    hints: dict[Hashable, list[Cell]] = field(default_factory=dict)  # what each loop wrote last time
    # The `with` statements and the calls under way that an exception at run time would have to pass through.
    handlers: list[Handler] = field(default_factory=list)
    # Whether a Python object has changed by the time of some check, so that a failure must leave it so.
    has_effect_before_a_check: bool = False
    has_foreign_arrays: bool = False
    is_making_text: bool = False  # whether a `Text` or a message takes the placeholders that are made now
    placeholders: int = 0
    cells: int = 0
    operations: int = 0
    printed: int = 0
    _effort: int = 0
    _outcomes: int = 0
    _blocked: tuple[set[Value], set[Value]] = field(default_factory=lambda: (set(), set()))
    _journals: list[dict[Cell, Value]] = field(default_factory=list)
    _interpreter: Interpreter = field(default_factory=Interpreter)

    def specialise(self, value: Value) -> NDArray | None:
        """A value's contents, pinning the inputs that it depends on. None if it depends on array data."""
        known = self._interpreter.values
        if not self.can_specialise(value):
            return None
        nodes, inputs = ancestry(value, known)
        if inputs and self._guard_outcome(value, nodes, inputs):
            return known[value]
        for source in inputs:
            self._blocked[True].clear()
            known[source] = self.samples[source].array
            self.samples[source].pin()
        self._interpreter.run_nodes(nodes)
        contents = known[value]
        for result in (result for node in nodes for result in node.results):
            if capacity(result.shape) > _LARGEST_REMEMBERED:
                del known[result]
        return contents

    def _guard_outcome(self, value: Value, nodes: list[Node], inputs: list[Value]) -> bool:
        """Where many numbers give one value, as every `k` does one `len(x[k : k + 4])`, depend on only that value."""
        low, high = value.interval or (0, _MANY_OUTCOMES)
        is_simple = 0 < len(nodes) <= _LONGEST_GUARD and not any(node.can_fail or node.op.regions for node in nodes)
        is_scalar = not any(item.shape for item in (*inputs, *(result for node in nodes for result in node.results)))
        if not (is_simple and is_scalar and high - low < _MANY_OUTCOMES and self._outcomes < _MOST_OUTCOMES):
            return False
        if self.host is None or self.host.eager:
            return False
        known, samples = self._interpreter.values, [self.samples[source] for source in inputs]
        fixed = {use: known[use] for node in nodes for use in node.uses if use in known}
        outcome = scalar_function(value, nodes, inputs, fixed)
        seen = outcome(*(sample.array for sample in samples))
        known[value] = np.asarray(seen, value.dtype)
        self.host.guards.require_together([sample.source for sample in samples], lambda *now: outcome(*now) == seen)
        self._outcomes += 1
        self._blocked[True].clear()
        return True

    def can_specialise(self, value: Value, *, freely: bool = False) -> bool:
        """Whether `specialise` would succeed; with `freely`, without pinning another input."""
        known, blocked, pending = self._interpreter.values, self._blocked[freely], [value]
        users: dict[Value, Value | None] = {value: None}
        for item in pending:
            if item.is_constant or item in known:
                continue
            if item in blocked or (item.node is None and (freely or item not in self.samples)):
                # Remembering the way here keeps a long chain from being walked for each of its links.
                user: Value | None = item
                while user is not None:
                    blocked.add(user)
                    user = users[user]
                return False
            unseen = [use for use in (item.node.uses if item.node else ()) if use not in users]
            users.update(dict.fromkeys(unseen, item))
            pending += unseen
        return True

    def note(self, location: Location, text: str) -> None:
        if (line := f"{location}: {text}") not in self.notes:
            self.notes.append(line)

    def spend(self) -> None:
        """Count one operation against the budget."""
        signals.checkpoint()
        self.operations += 1
        self._effort += 1
        if self.operations <= BUDGET and self._effort <= _RETRACINGS * BUDGET:
            return
        if self.distribute and self.regions and all(length < _LONG for _, _, length in self.unrolling):
            construct = "so many combinations of types and identities that depend on data"
            raise refusal(construct, "Give each variable one type, as in `total = x.dtype.type(0)`.", is_final=True)
        where, reason, _ = max(self.unrolling, key=lambda loop: loop[2], default=(None, _UNSEEN, 0))
        raise refusal(
            f"a loop that unrolls to more than {BUDGET:,} operations",
            f"It could not stay a loop because {reason.text}. See docs/control-flow.md.",
            where,
            blamed=reason.blamed,
            is_final=True,
        )

    @contextmanager
    def journal(self) -> Iterator[dict[Cell, Value]]:
        """Collect each cell that is written meanwhile, with the value that it held at first."""
        self._journals.append({})
        try:
            yield self._journals[-1]
        finally:
            self._journals.pop()

    def record_write(self, cell: Cell) -> None:
        for journal in self._journals:
            journal.setdefault(cell, cell.value)


class _Active(threading.local):
    trace: Trace | None = None


active = _Active()


def current(owner: Trace | None = None) -> Trace:
    """The running trace, which must be the `owner` of the stand-in that asks."""
    if active.trace is None or owner not in (None, active.trace):
        raise refusal(
            "a traced value that has escaped its trace, or crossed to another thread",
            "Return the value from the jitted function, and use what the call returns.",
        )
    return active.trace


@contextmanager
def running(trace: Trace | None) -> Iterator[None]:
    outer, active.trace = active.trace, trace
    try:
        yield
    finally:
        active.trace = outer


def known(value: Value) -> NDArray | None:
    """A value's contents, if it depends on no input at all."""
    return current().specialise(value) if value.is_constant else None


def concrete(value: Value, use: str) -> NDArray:
    """A value's contents, for a `use` such as "a shape" that cannot wait until run time."""
    contents = current().specialise(value)
    if contents is None:
        raise refusal(
            f"{use} that depends on an array's data",
            "Python needs this value while tracing. Compute it outside the jitted function and pass it "
            "in, or keep it in arrays, as np.where does.",
        )
    return contents
