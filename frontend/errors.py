"""ixir's own exceptions, and the user's source line that every error and graph node names."""

from __future__ import annotations

import linecache
import os
import sys
import threading
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FrameType
from typing import NamedTuple

_STANDARD_LIBRARY = (
    os.path.dirname(os.path.realpath(os.__file__)),
    os.path.realpath(os.path.join(sys.base_prefix, "DLLs")),
)


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def cite(self, message: str) -> str:
        quote = f": {self.source}" if self.source else ""
        return message if self == NOWHERE else f"{message}\n  at {self.file}:{self.line}{quote}"


NOWHERE = Location("<unknown>", 0)


@cache
def is_library(module: str | None) -> bool:
    """Whether a module is ixir's, NumPy's or the standard library's."""
    package = (module or "").partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in ("ixir", "numpy") and module != "ixir.demo"
    # A user's module may hide one of the standard library.
    file = getattr(sys.modules.get(package), "__file__", None)
    return file is None or os.path.realpath(file).startswith(_STANDARD_LIBRARY)


def user_frames() -> Iterator[FrameType]:
    """The frames of the user's code on this thread's stack, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    # What starts the command line is not the user's.
    while frame is not None and frame.f_globals.get("__name__") != "ixir.cli":
        if not is_library(frame.f_globals.get("__name__")):
            yield frame
        frame = frame.f_back


def user_location() -> Location:
    frame = next(user_frames(), None)
    return Location(frame.f_code.co_filename, frame.f_lineno) if frame else NOWHERE


def raised_at(error: BaseException) -> Location | None:
    """The last of the user's lines in a traceback."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not is_library(frame.f_globals.get("__name__")):
            return Location(frame.f_code.co_filename, line)
    return None


class TraceError(Exception):
    """ixir cannot compile the function so that it does what NumPy does. Nothing has been written."""

    __module__ = "ixir"


class CompilerError(RuntimeError):
    """A bug in ixir stopped a compilation. Nothing has been written. `reproducer` is the file to report."""

    __module__ = "ixir"
    reproducer: Path | None = None


def refusal(construct: str, remedy: str, location: Location | None = None) -> TraceError:
    """A `TraceError` that names the construct, the user's line and a way round."""
    error = TraceError((location or user_location()).cite(f"ixir cannot compile {construct}. {remedy}"))
    _watch.refusals.append(error)
    return error


class _Watch(threading.local):
    def __init__(self) -> None:
        self.refusals: deque[TraceError] = deque(maxlen=0)


_watch = _Watch()


@contextmanager
def refusals_uncaught() -> Iterator[None]:
    """Ends with `raise_caught_refusal`."""
    outer, _watch.refusals = _watch.refusals, deque()
    try:
        yield
    finally:
        try:
            raise_caught_refusal()
        finally:
            _watch.refusals = outer


def raise_caught_refusal() -> None:
    """Raise again a refusal that the user's code or native code has caught. Neither would do so without `jit`."""
    for error in _watch.refusals:
        last = error.__traceback__.tb_frame if error.__traceback__ else None
        # Where `struct.pack` calls `__float__`, that is the last frame, and before Python 3.12 there is none.
        if not last or last.f_code.co_name.startswith("__") or not is_library(last.f_globals.get("__name__")):
            raise error from None


def cite_user_line(error: BaseException) -> None:
    """Add the user's line to an error that ixir or NumPy raised on the user's behalf."""
    location = raised_at(error)
    if location is None or isinstance(error, TraceError | KeyError):
        return
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_message = len(error.args) == 1 and isinstance(error.args[0], str)
    if is_library(frame.f_globals.get("__name__")) and is_message and "\n  at " not in error.args[0]:
        error.args = (location.cite(error.args[0]),)
