"""Watching a loop that Python unrolls, and starting again with it rolled up if that proves costly.

Unrolling keeps the most known while tracing, so it comes first. Once it has emitted much, what kept the loop out of the
graph, such as a list that it appends to, is carried at run time on trial. Any refusal ends the trials.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ixir.frontend import progress
from ixir.frontend.errors import Location, Restart
from ixir.frontend.tracing.budget import Budget, Unrolling, spend_on_iteration
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.trace_memory import Reason, Site

FEW = 32  # so many iterations of a small body fuse better than they loop
# Unrolling is costly past any of these numbers of iterations and operations.
_COSTLY = ((8, 500), (FEW, 64), (10_000, -1))


@contextmanager
def unrolling(
    site: Site, location: Location, reason: Reason, length: int, *, is_exact: bool = False
) -> Iterator[Callable[[], None]]:
    """Record that a loop is being unrolled. The block calls what it gets before each iteration.

    Where the `length` is exact, two iterations show what all would cost.
    """
    trace = current()
    budget = trace.state(Budget)
    first, count, is_judged = (budget.operations, budget.subscripts), 0, False

    def before_iteration() -> None:
        nonlocal count, is_judged
        spend_on_iteration(trace)
        count += 1
        trips, spent = count, max(budget.operations - first[0], budget.subscripts - first[1])
        if is_exact and count > 2:
            trips, spent = length, spent * (length - 1) // (count - 1)
        if not is_judged and any(trips > most and spent > emitted for most, emitted in _COSTLY):
            is_judged = True
            if trace.memory.start_trial(site, reason.blamed) or trace.memory.end_trial(site):
                raise Restart

    budget.unrolling.append(Unrolling(location, reason, length))
    try:
        with progress.doing(f"unrolling the loop at {location}, because {reason.text}"):
            yield before_iteration
    finally:
        budget.unrolling.pop()
