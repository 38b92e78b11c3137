"""Trying to run one function compiled, and saying why not if it must be left to Python."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from inspect import Parameter, Signature
from types import CodeType
from typing import Any, NamedTuple, Protocol

from ixir.frontend.capture.traced import Traced
from ixir.frontend.errors import CompilerError, Location, TraceError, Undone
from ixir.frontend.fallback.payoff import payoff

_FAILURES = 3  # after so many a piece is given up, unless most of its calls succeed
_COMPILATIONS = 4  # in one call of the jitted function, after which each must have earned its hits
_HITS_FOR_EACH = 32


class Programs(Protocol):
    """A cache of one function's compiled programs, each of which undoes its writes if it fails."""

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...
    def latest(self) -> Traced | None: ...


Admit = Callable[[Traced, list[Any]], None]  # may raise, to reject a new trace and its call's objects
NewPrograms = Callable[[Callable[..., Any], Admit], Programs]


class Why(Enum):
    REFUSED = auto()  # it never will compile
    FAILED = auto()  # this call raises an exception, or leaves a limit of compiled code
    LIGHT = auto()  # it would not pay
    UNSTABLE = auto()  # it would compile again and again


class Declined(Exception):
    """Nothing has happened, and Python must do the work."""

    def __init__(
        self, why: Why, reason: str, places: list[Location] | None = None, *, may_change: bool = False
    ) -> None:
        self.why, self.reason = why, reason
        self.places = places or []  # those that are to blame, the likeliest first
        self.may_change = may_change  # whether a piece that is light might pay on other data of the same size


class Tally:
    """What the pieces of one jitted function have in common."""

    def __init__(self, new_programs: NewPrograms) -> None:
        self.new_programs = new_programs
        self.calls = 0  # of the jitted function
        self.hits = self.misses = 0


class _Spending(NamedTuple):
    call: int
    compilations: int


class Piece:
    """The programs of one code object. The function itself is their first argument, so a new closure is no miss."""

    def __init__(self, tally: Tally, code: CodeType | None, name: str) -> None:
        self._tally = tally
        self.programs = tally.new_programs(_applier(code, name), self._approve)
        self._definition = code and Location(code.co_filename, code.co_firstlineno)
        self.hits = self._failures = 0
        self._spending = _Spending(0, 0)

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Return the function's result, or a `Declined`."""
        try:
            result = self.programs.call((function, *args), kwargs)
        except Declined as declined:
            return declined.with_traceback(None)
        except TraceError as error:
            # What is refused once the piece has ended, such as a value that it leaves, cites only its first line.
            cited = [] if error.location == self._definition else [error.location]
            return Declined(Why.REFUSED, f"ixir cannot compile {error.construct}", [*cited, *_places(error)])
        except CompilerError as error:
            return Declined(Why.REFUSED, str(error).splitlines()[0])
        except Undone as undone:
            return self._failure(undone.cause)
        self.hits += 1
        self._tally.hits += 1
        return result

    def _failure(self, error: BaseException) -> Declined:
        self._failures += 1
        is_hopeless = self._failures >= max(_FAILURES, self.hits // 4)
        reason = f"it {'keeps raising' if is_hopeless else 'has raised'} {type(error).__name__} when compiled"
        return Declined(Why.REFUSED if is_hopeless else Why.FAILED, reason, _places(error))

    def _approve(self, traced: Traced, objects: list[Any]) -> None:
        if traced.failure is not None:
            raise self._failure(traced.failure)
        pays, may_change = payoff(traced, objects)
        if not pays:
            raise Declined(Why.LIGHT, "there is too little work to pay for a call", may_change=may_change)
        call = self._tally.calls
        count = 1 + (self._spending.compilations if self._spending.call == call else 0)
        if count > max(_COMPILATIONS, self.hits // _HITS_FOR_EACH):
            raise Declined(Why.UNSTABLE, "it would compile again for nearly every call")
        self._spending = _Spending(call, count)
        self._tally.misses += 1


def _places(error: BaseException) -> list[Location]:
    """Return the lines of a traceback, innermost first."""
    return [Location(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)][::-1]


def _apply(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _applier(code: CodeType | None, name: str) -> Callable[..., Any]:
    """Return `_apply` with the names of the function and of its arguments, for messages."""
    named = partial(_apply)
    vars(named).update(__name__=name, __qualname__=name)
    if code:
        names = dict.fromkeys(("_", *code.co_varnames[: code.co_argcount]))
        vars(named).update(
            __code__=code, __signature__=Signature([Parameter(n, Parameter.POSITIONAL_ONLY) for n in names])
        )
    return named
