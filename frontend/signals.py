"""Ctrl-C while compiling, and whatever else a signal's handler raises.

Python raises such an exception at almost any point. Native code may then swallow it or put another in its place, and a
context manager may be left half entered. So during a compilation each handler is wrapped. It still runs at once, but
its exception is recorded, waits where raising it would do harm, and is what the compilation ends with in any case.
"""

from __future__ import annotations

import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, TypeAlias

Handler: TypeAlias = Callable[[int, FrameType | None], Any]

_SIGNALS = tuple(signal.valid_signals())
_sigaction = None if sys.platform == "win32" else ctypes.CDLL(None).sigaction


class _Watch:
    """The state of the signal handlers during one compilation: the exception raised, and whether it must wait."""

    def __init__(self, outside: FrameType | None) -> None:
        self.outside = outside  # the innermost frame that is no part of the compilation
        self.is_open = True
        self.holds = 0
        self.raised: BaseException | None = None

    def wrap(self, handler: Handler) -> Handler:
        def wrapper(number: int, frame: FrameType | None) -> None:
            try:
                handler(number, frame)
            except BaseException as error:
                if not self.is_open:
                    raise
                # A second Ctrl-C gets out of a context manager that blocks.
                must_wait = self.holds or (self.raised is None and self._is_switching_context(frame))
                self.raised = error
                if not must_wait:
                    raise

        return wrapper

    def _is_switching_context(self, frame: FrameType | None) -> bool:
        while frame is not None and frame is not self.outside:
            if frame.f_code.co_name in ("__enter__", "__exit__"):
                return True
            frame = frame.f_back
        return False


_watch: ContextVar[_Watch | None] = ContextVar("watch", default=None)


def _open_watch() -> _Watch | None:
    watch = _watch.get()
    return watch if watch and watch.is_open else None


@contextmanager
def watched() -> Iterator[None]:
    """Wrap the signal handlers. If one raises, the block ends with that exception, even if something has caught it."""
    if _open_watch() or threading.current_thread() is not threading.main_thread():
        yield
        return
    watch, wrapped = _Watch(sys._getframe(2)), []
    try:
        _watch.set(watch)
        for number in _SIGNALS:
            if callable(handler := signal.getsignal(number)):
                wrapper = watch.wrap(handler)
                wrapped.append((number, handler, wrapper))
                _replace_handler(number, wrapper)
        yield
    finally:
        watch.holds += 1
        try:
            for number, handler, wrapper in wrapped:
                if signal.getsignal(number) is wrapper:
                    _replace_handler(number, handler)
        finally:
            watch.is_open, raised = False, watch.raised
            watch.outside = watch.raised = None
        if raised is not None:
            raise raised from None


@contextmanager
def held() -> Iterator[None]:
    """Defer a handler's exception until a `checkpoint`, or the end of the block."""
    with watched():
        watch = _open_watch() or _Watch(None)
        watch.holds += 1
        try:
            yield
        finally:
            watch.holds -= 1
        checkpoint()


def checkpoint() -> None:
    """Raise a handler's exception that was deferred, or that something has caught."""
    if (watch := _open_watch()) and watch.raised is not None:
        raise watch.raised


def _replace_handler(number: int, handler: Handler) -> None:
    """Replace only Python's handler. `signal.signal` alone would drop the flags, and any handler of native code."""
    if _sigaction is None:
        signal.signal(number, handler)
        return
    action = ctypes.create_string_buffer(512)
    _sigaction(number, None, action)
    try:
        signal.signal(number, handler)
    finally:
        _sigaction(number, action, None)
