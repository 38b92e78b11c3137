"""Large enough stacks. LLVM and the largest kernels need more than a thread may have been given."""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, TypeVar

from ixir.dialect_emitters import headroom
from ixir.frontend import signals
from ixir.runners.once import ProcessLock

T = TypeVar("T")

_ENOUGH = 4 << 20
AMPLE = 16 << 20


def _own_size() -> int | None:
    """Return the size of this thread's stack, if the system says."""
    if sys.platform == "win32":
        return None
    libc = ctypes.CDLL(None)
    libc.pthread_self.restype = ctypes.c_size_t
    thread, size = ctypes.c_size_t(libc.pthread_self()), ctypes.c_size_t()
    if hasattr(libc, "pthread_get_stacksize_np"):
        libc.pthread_get_stacksize_np.restype = ctypes.c_size_t
        return int(libc.pthread_get_stacksize_np(thread))
    attributes = (ctypes.c_uint64 * 32)()
    if libc.pthread_getattr_np(thread, attributes):
        return None
    libc.pthread_attr_getstacksize(attributes, ctypes.byref(size))
    libc.pthread_attr_destroy(attributes)
    return size.value


class _StackSize(threading.local):
    def __init__(self) -> None:
        self.stack_size = _own_size() or _ENOUGH


_thread = _StackSize()


_sizing = ProcessLock()


@contextmanager
def ample_stacks() -> Iterator[None]:
    """Give a large stack to each thread that starts meanwhile."""
    with _sizing():
        before = threading.stack_size(AMPLE)
        try:
            yield
        finally:
            threading.stack_size(before)


def with_large_stack(function: Callable[..., T], *args: Any, needed: int = _ENOUGH) -> T:
    """Make a call: here, or if this thread's stack is smaller than `needed`, on a thread of its own."""
    if _thread.stack_size >= min(needed, _ENOUGH):
        return function(*args)
    headroom.require(2 * AMPLE, "start a thread with a larger stack")
    # The copied context lets Ctrl-C stop a compilation there, at its next checkpoint.
    with signals.watched(), ThreadPoolExecutor(1) as helper:
        with signals.held(), ample_stacks():
            future = helper.submit(copy_context().run, function, *args)
        return future.result()
