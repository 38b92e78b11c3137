"""Resources that a process makes only once, such as a device or the thread pool."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def once(make: Callable[P, T]) -> Callable[P, T]:
    """Cache a function's results. Unlike `functools.cache`, a second thread waits for the first one's."""
    made: dict[Hashable, T] = {}
    lock = threading.RLock()

    def forget_other_threads() -> None:
        nonlocal lock
        lock = threading.RLock()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=forget_other_threads)

    @wraps(make)
    def get(*args: P.args, **kwargs: P.kwargs) -> T:
        key = args, *kwargs.items()
        with lock:
            if key not in made:
                made[key] = make(*args, **kwargs)
            return made[key]

    return get
