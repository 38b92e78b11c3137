"""Telling a user at a terminal what a slow compilation is doing."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

PATIENCE = 2.0  # seconds before the first line, and between two

_activities: ContextVar[list[str] | None] = ContextVar("activities", default=None)


@contextmanager
def doing(activity: str) -> Iterator[None]:
    """Name what the block does, within what the blocks around it do. The outermost one starts the clock."""
    if (activities := _activities.get()) is not None:
        activities.append(activity)
        try:
            yield
        finally:
            activities.pop()
    elif getattr(sys.stderr, "isatty", bool)():
        with _reporting([activity]):
            yield
    else:
        yield


@contextmanager
def _reporting(activities: list[str]) -> Iterator[None]:
    ended, stream = threading.Event(), sys.stderr

    def report() -> None:
        said = ""
        while not ended.wait(PATIENCE):
            if (line := f"ixir: {': '.join(activities[:3])}") != said:
                print(said := line, file=stream, flush=True)

    reporter = threading.Thread(target=report, daemon=True)
    token = _activities.set(activities)
    reporter.start()
    try:
        yield
    finally:
        ended.set()
        _activities.reset(token)
        reporter.join()
