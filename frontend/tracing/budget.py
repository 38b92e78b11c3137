"""The limit on the work of one trace, which only unrolling and union splitting come near."""

from __future__ import annotations

from typing import NamedTuple

from ixir.frontend import signals
from ixir.frontend.errors import Location, TraceError, refusal
from ixir.frontend.tracing.context import Trace
from ixir.frontend.tracing.trace_memory import Reason

MOST_OPERATIONS = 10_000
_RETRACINGS = 3  # a trace may spend this many times as much, counting the bodies that it traces again
_LONG = 16  # an unrolled loop of this length is to blame for a spent budget


class Unrolling(NamedTuple):
    """A loop that Python is running, so that its body is traced once for each iteration."""

    location: Location | None
    reason: Reason
    length: int


_UNSEEN = Unrolling(
    None, Reason("it is a comprehension, or in a generator or a function whose source cannot be had"), 0
)


class Budget:
    """The operations that one trace has emitted."""

    def __init__(self) -> None:
        self.operations = 0  # a body that is traced again counts once
        self.effort = 0  # it counts each time
        self.unrolling: list[Unrolling] = []  # the loops that Python is running, outermost first


def spend(trace: Trace) -> None:
    """Count one operation, and refuse the function if that exceeds the budget."""
    signals.checkpoint()
    budget = trace.state(Budget)
    budget.operations += 1
    budget.effort += 1
    if budget.operations > MOST_OPERATIONS or budget.effort > _RETRACINGS * MOST_OPERATIONS:
        raise _exhausted(trace, max(budget.unrolling, key=lambda loop: loop.length, default=_UNSEEN))


def _exhausted(trace: Trace, longest: Unrolling) -> TraceError:
    if trace.has_unions and trace.regions and longest.length < _LONG:
        construct = "so many combinations of types and identities that depend on data"
        return refusal(construct, "Give each variable one type, as in `total = x.dtype.type(0)`.", is_final=True)
    return refusal(
        f"a loop that unrolls to more than {MOST_OPERATIONS:,} operations",
        f"It could not stay a loop because {longest.reason.text}. See docs/control-flow.md.",
        longest.location,
        blamed=longest.reason.blamed,
        is_final=True,
    )
