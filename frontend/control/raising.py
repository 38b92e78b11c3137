"""An exception that tracing meets in a loop or a branch, as a check that fails when the program gets there."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ixir.frontend.builder import emit_all, located
from ixir.frontend.dtypes import BOOL, INT64
from ixir.frontend.errors import (
    Location,
    cite_user_line,
    raised_at,
    refusal,
    user_location,
)
from ixir.frontend.faults import raise_if_fault, refuse_if_about_a_stand_in
from ixir.frontend.primitives import Check, cast, constant
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import enclosing_try
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import is_integer, is_traced
from ixir.frontend.tracing.numbers import Number

_DETAIL = object()
UNBOUND_MESSAGE = "cannot access local variable {!r} where it is not associated with a value"


@dataclass(frozen=True)
class Raise(Check):
    """A check that raises a copy of an exception that the user's code made while it was traced."""

    original: Any = None  # `_DETAIL` among its arguments stands for the next of the details

    def exception(self, details: Any, location: Location) -> BaseException:
        rest = iter(details)
        args = tuple(next(rest, "?") if item is _DETAIL else item for item in self.original.args)
        error: BaseException = self.error.__new__(self.error, *args)
        vars(error).update(vars(self.original))
        error.args = args
        if "\n  at " not in self.message:
            error.__notes__ = [*getattr(error, "__notes__", ()), location.cite("Raised by compiled code")]
        return error


def defer(error: Exception, where: str) -> None:
    """Raise an exception when the program gets here. `where` ends a refusal: "in a loop"."""
    raise_if_fault(error)
    # In doubt, the loop unrolls and Python gets its number.
    refuse_if_about_a_stand_in(error, is_doubt_enough=True)
    if handler := enclosing_try():
        construct = f"a `try` around code that raises {type(error).__name__} {where}"
        raise refusal(construct, "Move the `try` outside the jitted function.", handler) from None
    cite_user_line(error)
    with reporting():
        _emit_raise(error)


def _emit_raise(error: Exception) -> None:
    details = [item for item in error.args if isinstance(item, Number | Array) and is_integer(item)]
    # Only integers can leave a failed program, so any other traced value shows as its type.
    shown = [repr(item) if is_traced(item) else item for item in error.args]
    args = tuple(_DETAIL if any(item is d for d in details) else text for item, text in zip(error.args, shown))
    vars(error).update({name: repr(item) for name, item in vars(error).items() if is_traced(item)})
    error.args = tuple(shown)
    message, error.args = str(error).replace("{", "{{").replace("}", "}}"), args
    with located(_origin(error)):
        emit_all(Raise(type(error), message, error), constant(False, BOOL), *(cast(d.value, INT64) for d in details))
    error.__traceback__ = None


def as_local_error(error: Exception) -> Exception:
    """A body is a nested function, so Python takes an unbound local variable in it for a free one."""
    if type(error) is NameError and "free variable" in str(error):
        return UnboundLocalError(UNBOUND_MESSAGE.format(str(error).split("'")[1])).with_traceback(error.__traceback__)
    return error


@contextmanager
def reporting() -> Iterator[None]:
    """Let traced values into strings, as their types, while a message is made."""
    trace = current()
    outer, trace.is_reporting = trace.is_reporting, True
    try:
        yield
    finally:
        trace.is_reporting = outer


def _origin(error: Exception) -> Location:
    return raised_at(error) or user_location()
