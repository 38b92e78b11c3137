"""Turning an exception that tracing meets in a region into a check that fails when the program gets there."""

from __future__ import annotations

import builtins
import traceback
from contextlib import suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ixir.frontend.errors import Cited, Location, cite_user_line, raised_at, refusal, traced_frames, user_location
from ixir.frontend.ir.builder import located
from ixir.frontend.ir.dtypes import BOOL, INT64
from ixir.frontend.ir.primitives import Check, cast, constant
from ixir.frontend.provenance import Owner, frame_owner
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import emit_check
from ixir.frontend.tracing.convert import is_integer, is_traced
from ixir.frontend.tracing.handlers import catcher
from ixir.frontend.tracing.numbers import Number
from ixir.frontend.tracing.text import Text, formatted, making_text, previewed

_DETAIL = object()
UNBOUND_MESSAGE = "cannot access local variable {!r} where it is not associated with a value"


@dataclass(frozen=True)
class Raise(Check):
    """A check that raises a copy of an exception that the user's code made while it was traced."""

    original: Any = None  # `_DETAIL` among its arguments stands for the next of the details

    def exception(self, details: Any, location: Location) -> BaseException:
        rest = iter(details)
        args = tuple(next(rest, "?") if item is _DETAIL else item for item in self.original.args)
        error = _copy(self.original, args)
        if not any(isinstance(item, Cited) for item in args):
            error.add_note(location.cite("Raised by compiled code"))
        return error


def _copy(error: BaseException, args: tuple[Any, ...]) -> BaseException:
    """Return the same exception with other arguments. None of the user's code runs."""
    kind = type(error)
    native: Any = next(base for base in kind.__mro__ if getattr(builtins, base.__name__, None) is base)
    new: BaseException = native.__new__(kind, *args)
    with suppress(TypeError):
        native.__init__(new, *args)  # it fills fields such as `SystemExit.code`
    new.args = args
    vars(new).update(vars(error))
    if hasattr(error, "__notes__"):
        new.__notes__ = [*error.__notes__]
    return new


def defer(error: BaseException, where: str) -> None:
    """Emit a check that raises the exception when the program gets here. `where` ends a refusal, as in "in a loop"."""
    raisers = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][::-1]
    if isinstance(error, StopIteration) and _may_end_an_iteration([*raisers, *traced_frames()]):
        remedy = "Compiled code cannot end an iterator. Write the loop with `while` and `break`."
        raise refusal(f"a StopIteration {where}", remedy, raised_at(error)) from None
    if handler := catcher(type(error)):
        construct = f"a `try` around code that raises {type(error).__name__} {where}"
        raise refusal(construct, "Move the `try` outside the jitted function.", handler) from None
    cite_user_line(error)
    details = [item for item in error.args if isinstance(item, Number | Array) and is_integer(item)]
    # Only integers can leave a failed program, so any other traced value shows as its type.
    is_detail = [any(item is detail for detail in details) for item in error.args]
    shown = with_previews(error)
    with making_text():
        message = str(shown).replace("{", "{{").replace("}", "}}")
    kept = _copy(shown, tuple(_DETAIL if flag else item for flag, item in zip(is_detail, shown.args)))
    with located(raised_at(error) or user_location()):
        op = Raise(type(error), message, original=kept)
        emit_check(op, constant(False, BOOL), *(cast(detail.value, INT64) for detail in details))
    error.__traceback__ = None


def _may_end_an_iteration(frames: list[FrameType]) -> bool:
    """Say whether the exception leaves any function but the jitted one, so that an iterator's user may catch it."""
    return len({frame.f_code.co_qualname for frame in frames if frame_owner(frame) is Owner.USER}) > 1


def with_previews(error: BaseException) -> BaseException:
    """Return the exception without tracers: each becomes its value if that is constant, and otherwise its type."""

    def shown(item: Any) -> Any:
        if isinstance(item, Number | Array) and item.value.is_constant:
            return item.concrete("an exception")
        if is_traced(item) and not isinstance(item, Text):
            item = formatted(repr, item)
        return previewed(item)

    if not is_traced([*error.args, *vars(error).values()]):
        return error
    new = _copy(error, tuple(map(shown, error.args))).with_traceback(error.__traceback__)
    for name, item in vars(error).items():
        vars(new)[name] = [*map(shown, item)] if name == "__notes__" else shown(item)
    return new


def as_local_error(error: BaseException) -> BaseException:
    """Turn a `NameError` for a free variable into an `UnboundLocalError`.

    Rewriting makes each body a nested function, so Python takes the user's local variables for free ones.
    """
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    if type(error) is NameError and entry and error.name in entry.tb_frame.f_code.co_freevars:
        return UnboundLocalError(UNBOUND_MESSAGE.format(error.name)).with_traceback(error.__traceback__)
    return error
