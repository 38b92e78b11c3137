"""How many threads a program may use."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable
from functools import cache

from ixir.runners.cgroups import cpu_quota

MOST_THREADS = 1024

_quota = cache(cpu_quota)
_chosen: int | None = None
# Called after each change.
listeners: list[Callable[[], None]] = []


def set_num_threads(n: int) -> None:
    """Let compiled programs use `n` threads. No result depends on the number."""
    global _chosen
    if not 1 <= operator.index(n) <= MOST_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MOST_THREADS}, not {n}")
    _chosen = operator.index(n)
    for listener in listeners:
        listener()


def get_num_threads() -> int:
    """Return the number from `set_num_threads`, `IXIR_NUM_THREADS` or `OMP_NUM_THREADS`, or else the usable cores."""
    if _chosen is not None:
        return _chosen
    if setting := os.environ.get("IXIR_NUM_THREADS", "").strip():
        if not (setting.isdecimal() and 1 <= int(setting) <= MOST_THREADS):
            raise ValueError(f"IXIR_NUM_THREADS must be an integer from 1 to {MOST_THREADS}, not {setting!r}")
        return int(setting)
    # OpenMP has a number for each level of nesting. A value that makes no sense is not ixir's to complain about.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost):
        return min(int(outermost), MOST_THREADS)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _quota() or MOST_THREADS, MOST_THREADS)
