"""Tracing again until every loop, branch and list has found its form. Starting afresh undoes all that a body did."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeAlias, TypeVar

from ixir.frontend.control.lists import Plans, Retrace, change_of, lists
from ixir.frontend.control.regions import Variables
from ixir.frontend.errors import TraceError, user_frames
from ixir.frontend.tracing.context import Attempts, current, settled

T = TypeVar("T")
Site: TypeAlias = tuple[Hashable, ...]


def until_settled(run: Callable[[Attempts, Plans], T]) -> T:
    attempts, plans = Attempts(), Plans()
    while True:
        before = len(attempts.given_up)
        try:
            return run(attempts, plans)
        except Retrace:
            continue
        except TraceError as error:
            if len(attempts.given_up) > before:
                continue
            if not plans.adopt(error):
                raise
            # Some of them gave up only for these lists.
            attempts.given_up.clear()


def call_site() -> Site:
    """Names the running statement, the same in each attempt at a trace."""
    return tuple((id(frame.f_code), frame.f_lasti) for frame in user_frames())


@contextmanager
def attempt(site: Site, can_give_up: Callable[[], bool]) -> Iterator[None]:
    """Answer a refusal by tracing again from the start, with this loop or branch left to Python."""
    try:
        yield
    except TraceError as error:
        if "_settled" not in vars(error) and can_give_up():
            current().attempts.given_up[site] = _reason(error)
            settled(error)
        raise


def with_assignments(variables: Variables, site: Hashable, is_optional: Callable[[], bool], run: Callable[[], T]) -> T:
    """Trace a statement. If all its Python work is to assign attributes and the like, trace it again, carrying them.

    One that Python can run by itself does so only once that has failed, since what it leaves is then still known.
    """
    while True:
        try:
            return run()
        except TraceError as error:
            blamed, assigned = vars(error).pop("_assigned", ("", ()))
            if assigned and site not in lists().plans.by_key and is_optional():
                lists().plans.suspects[change_of(blamed)].append(site)
                raise
            if not assigned:
                raise
        for name, assignment in assigned:
            variables.adopt(name, assignment)


def _reason(error: TraceError) -> str:
    message, _, place = str(error).rpartition("\n  at ")
    construct = message.removeprefix("ixir cannot compile ").partition(". ")[0]
    if construct.startswith("Python work"):
        return f"it does Python work: {construct.partition(': ')[2]}"
    line = place.partition(": ")[0].rpartition(":")[2]
    return f"line {line} has " + construct.replace("an array's data", "a value that is known only at run time")
