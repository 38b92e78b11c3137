"""Tracing again until every loop, branch and list has found its form. Starting afresh undoes all that a body did."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from ixir.frontend.control.regions import Variables
from ixir.frontend.errors import Restart, TraceError, withdraw
from ixir.frontend.provenance import user_frames
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.trace_memory import Reason, Site

T = TypeVar("T")


def call_site() -> Site:
    """Names the running statement, the same in each attempt at a trace."""
    return tuple((id(frame.f_code), frame.f_lasti) for frame in user_frames())


@contextmanager
def attempt(site: Site, can_give_up: Callable[[], bool]) -> Iterator[None]:
    """Answer a refusal by tracing again from the start, with this loop or branch left to Python."""
    try:
        yield
    except TraceError as error:
        if error.is_final or not can_give_up():
            raise
        withdraw(error)
        current().memory.unrolled[site] = _reason(error)
        raise Restart from None


def with_assignments(variables: Variables, site: Hashable, is_optional: Callable[[], bool], run: Callable[[], T]) -> T:
    """Trace a statement. If its only side effect is to assign attributes and the like, trace it again, carrying them.

    One that Python can run by itself does so only once that has failed, since what it leaves is then still known.
    """
    while True:
        try:
            return run()
        except TraceError as error:
            assignments, error.assignments = error.assignments, None
            if not assignments:
                raise
            if site not in current().memory.carried and is_optional():
                error.blamed += (site,)
                raise
            withdraw(error)
        for name, assignment in assignments.items():
            variables.adopt(name, assignment)


def _reason(error: TraceError) -> Reason:
    if error.side_effect:
        return Reason(f"it has a side effect: {error.side_effect}", error.blamed)
    # In a loop, the counter counts as data.
    construct = error.construct.replace("an array's data", "a value that is known only at run time")
    return Reason(f"line {error.location.line} has {construct}", error.blamed)
