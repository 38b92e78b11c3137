"""Room on the stack. LLVM and the largest kernels need more than a thread may have been given."""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

_ENOUGH = 4 << 20
_AMPLE = 16 << 20


def _own_size() -> int | None:
    """None where the system does not say."""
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


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stack_size = _own_size() or _ENOUGH


_thread = _Thread()


@contextmanager
def ample_stacks() -> Iterator[None]:
    """For the threads that start meanwhile."""
    before = threading.stack_size(_AMPLE)
    try:
        yield
    finally:
        if before != _AMPLE:  # otherwise another thread is here too, and restores it
            threading.stack_size(before)


def with_room(function: Callable[..., T], *args: Any, needed: int = _ENOUGH) -> T:
    """Make a call: here, or if this thread's stack is smaller than `needed`, on a thread of its own."""
    if _thread.stack_size >= min(needed, _ENOUGH):
        return function(*args)
    with ThreadPoolExecutor(1) as helper:
        with ample_stacks():
            future = helper.submit(function, *args)
        return future.result()
