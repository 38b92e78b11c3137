"""Lifting the refusal of a loop or a branch: by carrying what it assigns, or by a restart that leaves it to Python."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from ixir.frontend.control.regions import Variables
from ixir.frontend.errors import Restart, TraceError, withdraw
from ixir.frontend.provenance import user_frames
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.trace_memory import Reason, Site, TraceMemory

T = TypeVar("T")


def call_site() -> Site:
    """Return a key for the running statement that is the same after a restart."""
    return tuple((id(frame.f_code), frame.f_lasti) for frame in user_frames())


def restarting(memory: TraceMemory, trace_once: Callable[[], T]) -> T:
    """Run the one restart loop. Starting afresh undoes all that a trace did to its twins."""
    while True:
        try:
            return trace_once()
        except Restart:
            pass
        except TraceError as error:
            if not memory.lift(error.blamed):
                raise


@contextmanager
def restart_on_refusal(site: Site, is_specialisable: Callable[[], bool]) -> Iterator[None]:
    """On a refusal, restart the trace with this loop or branch left to Python.

    That needs its length or its condition while tracing. `is_specialisable` says whether the program can be
    specialised on it.
    """
    try:
        yield
    except TraceError as error:
        if error.is_final or not is_specialisable():
            raise
        withdraw(error)
        current().memory.unrolled[site] = _reason(error)
        raise Restart from None


def with_assignments(
    variables: Variables, site: Hashable, is_specialisable: Callable[[], bool], run: Callable[[], T]
) -> T:
    """Trace a statement. If its only side effect is to assign attributes and the like, trace it again, carrying them.

    A statement that Python could run is left to Python first, since what it assigns is then still known while tracing.
    It carries its assignments only once a later refusal has blamed it.
    """
    while True:
        try:
            return run()
        except TraceError as error:
            assignments, error.assignments = error.assignments, None
            if not assignments:
                raise
            if site not in current().memory.carried and is_specialisable():
                error.blamed += (site,)
                raise
            withdraw(error)
        for name in [*assignments]:  # no reference to the old contents may stay, or they would count as shared
            variables.adopt(name, assignments.pop(name))


def _reason(error: TraceError) -> Reason:
    if error.side_effect:
        return Reason(f"it has a side effect: {error.side_effect}", error.blamed)
    # In a loop, the counter counts as data.
    construct = error.construct.replace("an array's data", "a value that is known only at run time")
    return Reason(f"line {error.location.line} has {construct}", error.blamed)
