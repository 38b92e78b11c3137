"""ixir's own exceptions, and the user's source line that every error and graph node names.

Code that handles one of these reads its class and its fields, and never its text.
"""

from __future__ import annotations

import ast
import linecache
import os
import sys
import threading
import traceback
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeVar

from ixir.frontend.provenance import Owner, frame_owner, frames, is_dependency, user_frames

T = TypeVar("T", bound=Callable[..., Any])


class Location(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int

    @staticmethod
    def of(frame: FrameType) -> Location:
        return Location(frame.f_code.co_filename, frame.f_lineno)

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def cite(self, message: str) -> str:
        """Return the message with this file, line and source text appended."""
        quote = f": {self.source}" if self.source else ""
        return message if self == NOWHERE else Cited(f"{message}\n  at {self.file}:{self.line}{quote}")


NOWHERE = Location("<unknown>", 0)


class Cited(str):
    """A message that already names the user's line."""

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def user_location() -> Location:
    """Return the line that the user's innermost frame is running."""
    frame = next(user_frames(), None)
    return Location.of(frame) if frame else NOWHERE


def raised_at(error: BaseException) -> Location | None:
    """Return the user's innermost line in an exception's traceback."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame_owner(frame) is Owner.USER:
            return Location(frame.f_code.co_filename, line)
    return None


def cite_user_line(error: BaseException) -> None:
    """Add the user's line to an error that ixir or NumPy raised on the user's behalf."""
    location = raised_at(error)
    if location is None or not isinstance(error, Exception) or isinstance(error, TraceError | KeyError):
        return
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    if frame_owner(frame) is not Owner.USER and [*map(type, error.args)] == [str]:
        error.args = (location.cite(error.args[0]),)


def call_as_written(frame: FrameType | None = None) -> str | None:
    """Return the source of the callee in a frame's current call, such as "special.erf".

    The default is the user's innermost frame.
    """
    if (frame := frame or next(user_frames(), None)) is None:
        return None
    first, last, left, right = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    if first is None or last is None:
        return None
    lines = [linecache.getline(frame.f_code.co_filename, line).encode() for line in range(first, last + 1)]
    lines[-1] = lines[-1][:right]
    try:
        node = ast.parse(b"(" + b"".join(lines)[left:] + b")", mode="eval").body
    except SyntaxError:
        return None
    return ast.unparse(node.func) if isinstance(node, ast.Call) else None


class TraceError(Exception):
    """ixir cannot compile the function so that it does what NumPy does. Nothing has been written."""

    __module__ = "ixir"
    construct = ""  # what cannot be compiled
    location = NOWHERE
    # The lists and the statements that would lift the refusal if the program carried them at run time.
    blamed: tuple[Hashable, ...] = ()
    # If a loop or a branch is refused for a side effect: what it does, and its assignments by name if it does no more.
    side_effect: str | None = None
    assignments: dict[str, Any] | None = None
    # Whether unrolling the loops around the construct cannot help.
    is_final = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


class CompilerError(RuntimeError):
    """A bug in ixir stopped a compilation. Nothing has been written. `reproducer` is the file to report."""

    __module__ = "ixir"
    reproducer: Path | None = None


class Signal(BaseException):
    """ixir's own way to unwind traced code. Like a refusal, it is raised again if that code catches it."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        _traced_call.note(self)


class Restart(Signal):
    """Abandons the trace and starts another. Its raiser has first added a fact to the trace memory."""


class InternalError(Signal):
    """Carries a bug in ixir, its `__cause__`, out of a trace."""


class CapacityExceeded(Signal):
    """A length outgrew the capacity reserved for it. `jit` reserves more and runs again."""

    TRIALS = -1  # the site of an integer that outgrew 64 bits in a loop that could have been unrolled
    OPEN = -2  # that of a program that an open capacity does not suit, as where it would pass over the whole

    def __init__(self, site: int, needed: int) -> None:
        super().__init__(site, needed)
        self.site, self.needed = site, needed


class Undone(Signal):
    """A program has failed with `cause`, and has left everything as it was, so that Python can take over."""

    def __init__(self, cause: BaseException) -> None:
        super().__init__(cause)
        self.cause = cause


def refusal(
    construct: str,
    remedy: str,
    location: Location | None = None,
    *,
    blamed: Iterable[Hashable] = (),
    is_final: bool = False,
) -> TraceError:
    """Return a `TraceError` that names the construct, the user's line and a remedy."""
    if caller := _caller_of_dependency():
        # What another package does inside means nothing to the user.
        call = call_as_written(caller)
        callee = f"`{call}`" if call else "a call"
        construct = f"{callee}, whose code cannot be traced at {location or user_location()}"
        remedy, location = "Call it outside the jitted function, and pass in what it gives.", Location.of(caller)
    location = location or user_location()
    error = TraceError(location.cite(f"ixir cannot compile {construct}. {remedy}"))
    error.construct, error.location, error.blamed, error.is_final = construct, location, tuple(blamed), is_final
    _traced_call.note(error)
    return error


def side_effect(action: str, where: str, remedy: str, blamed: Iterable[Hashable] = ()) -> TraceError:
    """Return the refusal of a side effect that would happen a number of times that depends on data."""
    error = refusal(f"a side effect {where}: {action}", remedy, blamed=blamed)
    error.side_effect = action
    return error


def _caller_of_dependency() -> FrameType | None:
    """Return the user's frame that called into another installed package, if the trace is inside one."""
    stack = [frame for frame in traced_frames() if frame_owner(frame) is Owner.USER]
    if not (stack and is_dependency(stack[0], stack[-1])):
        return None
    return next(frame for frame in stack if not is_dependency(frame, stack[-1]))


class _TracedCall(threading.local):
    root: FrameType | None = None  # the frame that calls the traced function
    pending: BaseException | None = None  # the first refusal or signal that ixir has not handled

    def note(self, error: BaseException) -> None:
        if self.root is not None and self.pending is None:
            self.pending = error


_traced_call = _TracedCall()


@contextmanager
def traced_call(root: FrameType) -> Iterator[None]:
    """Mark `root` as the frame that calls the traced function. On exit, raise any refusal or signal that was caught."""
    outer = _traced_call.root, _traced_call.pending
    _traced_call.root, _traced_call.pending = root, None
    try:
        yield
        raise_pending()
    finally:
        _traced_call.root, _traced_call.pending = outer


def traced_frames() -> Iterator[FrameType]:
    """Iterate over the frames of the traced call, innermost first."""
    return frames(_traced_call.root) if _traced_call.root else iter(())


def raise_pending() -> None:
    """Raise again a refusal or a signal that the user's code or native code has caught and dropped."""
    if _traced_call.pending is not None:
        raise _traced_call.pending from _traced_call.pending.__cause__


def withdraw(error: BaseException) -> None:
    """Mark a refusal as handled by ixir, so that `raise_pending` does not raise it again."""
    if _traced_call.pending is error:
        _traced_call.pending = None


INTERNAL_CODE: set[CodeType] = set()


def internal(definition: T) -> T:
    """Mark a function or a class that handles only ixir's own data, so that any exception in it is a bug."""
    members = vars(definition).values() if isinstance(definition, type) else [definition]
    functions = (getattr(member, "fget", None) or getattr(member, "__func__", member) for member in members)
    codes = [function.__code__ for function in functions if hasattr(function, "__code__")]
    # A dataclass shares methods, such as `__replace__`, with the user's.
    file = sys._getframe(1).f_code.co_filename
    INTERNAL_CODE.update(code for code in codes if code.co_filename == file)
    return definition


RELAY_CODE: set[CodeType] = set()


def relays(function: T) -> T:
    """Mark a function that passes on the user's own exceptions, so that none counts as an internal error."""
    RELAY_CODE.add(function.__code__)
    return function
