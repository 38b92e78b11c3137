"""Finding the exception handlers on the Python stack. Compiled code can raise only to the jitted function's caller."""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from ixir.frontend.errors import Location, traced_frames, user_location
from ixir.frontend.provenance import Owner, frame_owner
from ixir.frontend.tracing.context import current


@dataclass(eq=False)
class Handler:
    """An exception handler that no frame's bytecode shows as a `try`: a `with`, or a call that catches."""

    frame: FrameType | None = None  # that of a `with` or a `try`
    catches: type[BaseException] | None = None  # for a call, such as `hasattr`
    named: Callable[[], list[Any]] | None = None  # for a `try`, gives what its `except` clauses name
    seen: type[BaseException] | None = None  # the first exception that compiled code may raise inside


@dataclass
class Unwinding:
    """The handlers that an exception at run time would have to pass through."""

    handlers: list[Handler] = field(default_factory=list)
    # Whether a Python object has changed by the time of some check, so that a failure must leave it so.
    has_effects: bool = False


class Trying:
    """Wraps the body of a `try`, so that an exception which no `except` names may pass."""

    def __init__(self, named: Callable[[], list[Any]]) -> None:
        self._named = named

    def __enter__(self) -> None:
        self._handler = Handler(sys._getframe(1), named=self._named)
        handlers().append(self._handler)

    def __exit__(self, *exception: object) -> None:
        handlers().remove(self._handler)


def _lets_pass(handler: Handler, error: type[BaseException]) -> bool:
    try:
        return handler.named is not None and not issubclass(error, tuple(handler.named()))
    except (NameError, AttributeError, TypeError):  # Python would raise that instead
        return False


def handlers() -> list[Handler]:
    return current().state(Unwinding).handlers


def catcher(error: type[BaseException]) -> Location | None:
    """Return the line that would catch an exception of this class raised now, or clean up after it, if any."""
    if any(handler.catches and issubclass(error, handler.catches) for handler in handlers()):
        return user_location()
    for frame in traced_frames():
        if (whose := frame_owner(frame)) is Owner.USER:
            tries, withs = enclosing(frame)
            # A `with` that is among the handlers judges for itself when it ends.
            own = [handler for handler in handlers() if handler.frame is frame] if tries or withs else []
            passed = sum(_lets_pass(handler, error) for handler in own)
            if tries > passed or withs > len(own) or _ends_iteration(frame, error):
                return Location.of(frame)
        elif whose is Owner.STANDARD_LIBRARY and issubclass(error, _excepted(frame)):
            return user_location()
    return None


@contextmanager
def catching(error: type[BaseException]) -> Iterator[None]:
    """Declare that ixir or native code catches this exception in the block, on the user's behalf."""
    handler = Handler(catches=error)
    handlers().append(handler)
    try:
        yield
    finally:
        handlers().remove(handler)


def enclosing(frame: FrameType) -> tuple[int, int]:
    """Count the `try` statements and the `with` statements around a frame's current instruction."""
    kinds = [kind for span, kinds in _protected(frame.f_code) if frame.f_lasti in span for kind in kinds]
    return kinds.count(False), kinds.count(True)


@lru_cache(maxsize=1024)
def _protected(code: CodeType) -> list[tuple[range, list[bool]]]:
    """Return each span of bytecode that has a handler, and for each statement around it whether that is a `with`."""
    if not code.co_exceptiontable:
        return []
    bytecode = dis.Bytecode(code)
    names = {instruction.offset: instruction.opname for instruction in bytecode}
    entries = vars(bytecode)["exception_entries"]

    def around(target: int | None) -> Iterator[bool]:
        for _ in entries:
            if target is None:
                return
            if names[target] == "PUSH_EXC_INFO":
                yield names.get(target + 2) == "WITH_EXCEPT_START"
            target = next((entry.target for entry in entries if entry.start <= target < entry.end), None)

    return [(range(entry.start, entry.end), [*around(entry.target)]) for entry in entries]


def _excepted(frame: FrameType) -> tuple[Any, ...]:
    """Return the built-in exceptions that a library's frame may catch, as `Mapping.get` does a `KeyError`."""
    named = (frame.f_builtins.get(name) for name in frame.f_code.co_names) if enclosing(frame)[0] else ()
    return tuple(item for item in named if isinstance(item, type) and issubclass(item, LookupError | AttributeError))


def _ends_iteration(frame: FrameType, error: type[BaseException]) -> bool:
    """Return whether the error would end a loop over an object that has only `__getitem__`, as `IndexError` does."""
    if frame.f_code.co_name != "__getitem__" or not issubclass(error, IndexError):
        return False
    caller = frame.f_back
    while caller and (caller.f_code.co_name == "__getitem__" or frame_owner(caller) is Owner.IXIR):
        if frame_owner(caller) is Owner.IXIR and _is_subscripting(caller):
            return False
        caller = caller.f_back
    if caller is None or caller not in traced_frames():
        return False
    return not (_is_subscripting(caller) or "__getitem__" in caller.f_code.co_names)


def _is_subscripting(frame: FrameType) -> bool:
    running = [one for one in dis.get_instructions(frame.f_code) if one.offset <= frame.f_lasti][-1]
    return running.opname == "BINARY_SUBSCR" or running.argrepr == "[]"
