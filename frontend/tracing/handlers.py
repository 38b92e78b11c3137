"""What on the Python stack would act on an exception. Compiled code can only raise to the jitted function's caller."""

from __future__ import annotations

import dis
from collections.abc import Iterator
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
    """Something that acts on exceptions, and that no frame's bytecode shows as a `try`."""

    frame: FrameType | None = None  # that of a `with`
    catches: type[BaseException] | None = None  # for a call, such as `hasattr`
    seen: type[BaseException] | None = None  # the first that compiled code may raise inside


@dataclass
class Unwinding:
    """What an exception at run time would have to pass through."""

    handlers: list[Handler] = field(default_factory=list)
    # Whether a Python object has changed by the time of some check, so that a failure must leave it so.
    has_effects: bool = False


def handlers() -> list[Handler]:
    return current().state(Unwinding).handlers


def catcher(error: type[BaseException]) -> Location | None:
    """Where something would catch an exception of this class, or clean up after it, if it were raised now."""
    if any(handler.catches and issubclass(error, handler.catches) for handler in handlers()):
        return user_location()
    for frame in traced_frames():
        if (whose := frame_owner(frame)) is Owner.USER:
            tries, withs = enclosing(frame)
            # A `with` that is among the handlers judges for itself when it ends.
            if tries or withs > sum(handler.frame is frame for handler in handlers()) or _ends_iteration(frame, error):
                return Location.of(frame)
        elif whose is Owner.STANDARD_LIBRARY and issubclass(error, _excepted(frame)):
            return user_location()
    return None


@contextmanager
def catching(error: type[BaseException]) -> Iterator[None]:
    """Say that ixir or native code catches this on the user's behalf."""
    handlers().append(handler := Handler(catches=error))
    try:
        yield
    finally:
        handlers().remove(handler)


def enclosing(frame: FrameType) -> tuple[int, int]:
    """How many `try` and `with` statements are around a frame's instruction."""
    kinds = [kind for span, kinds in _protected(frame.f_code) if frame.f_lasti in span for kind in kinds]
    return kinds.count(False), kinds.count(True)


@lru_cache(maxsize=1024)
def _protected(code: CodeType) -> list[tuple[range, list[bool]]]:
    """Each span of bytecode that has a handler, and for each statement around it whether that is a `with`."""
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
    """The built-in exceptions that a library's frame may be about to catch, as `Mapping.get` does a `KeyError`."""
    named = (frame.f_builtins.get(name) for name in frame.f_code.co_names) if enclosing(frame)[0] else ()
    return tuple(item for item in named if isinstance(item, type) and issubclass(item, LookupError | AttributeError))


def _ends_iteration(frame: FrameType, error: type[BaseException]) -> bool:
    """Python walks an object that has only `__getitem__` until that raises an `IndexError`."""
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
