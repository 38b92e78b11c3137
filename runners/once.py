"""Resources that a process makes only once, such as a device or the thread pool."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable
from functools import wraps
from typing import ParamSpec, TypeVar

from ixir.frontend import signals

P = ParamSpec("P")
T = TypeVar("T")


class ProcessLock:
    """A lock that lives as long as the process. It is free in a forked child, which lacks the thread that held it."""

    def __init__(self) -> None:
        self._renew()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self._lock = threading.RLock()

    def __call__(self) -> threading.RLock:
        return self._lock


def once(make: Callable[P, T]) -> Callable[P, T]:
    """Cache a function's results. A second thread waits for the first one's, and Ctrl-C leaves none half made."""
    made: dict[Hashable, T] = {}
    lock = ProcessLock()

    @wraps(make)
    def get(*args: P.args, **kwargs: P.kwargs) -> T:
        key = args, *kwargs.items()
        with lock():
            if key not in made:
                with signals.held():
                    made[key] = make(*args, **kwargs)
            return made[key]

    return get
