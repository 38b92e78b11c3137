"""`with` around code that may fail at run time, long after the trace has left the block."""

from __future__ import annotations

import contextlib
import dis
import inspect
import sys
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ixir.frontend.errors import Location, Signal, TraceError, refusal
from ixir.frontend.mirror.libraries import TypeTwin
from ixir.frontend.tracing.builtin_table import Use, overrides
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.handlers import Handler, enclosing, handlers
from ixir.frontend.tracing.internal_errors import require_own

_FROM_GENERATOR: Any = type(contextlib.contextmanager(iter)(()))


class Managed:
    """A context manager, as the traced code enters it.

    After a failed check, `recovery` repeats what the manager does to Python objects on its way out. That is all of
    it, provided that the manager neither looks at the exception, nor suppresses it, nor writes to an array.
    """

    def __init__(self, manager: Any) -> None:
        self._manager = manager
        self._enter, self._exit = manager.__enter__, manager.__exit__

    def __call__(self, function: Any) -> Any:
        return self._manager(function)

    def __enter__(self) -> Any:
        entered = self._enter()
        self._handler = Handler(sys._getframe(1))
        handlers().append(self._handler)
        return entered

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> Any:
        trace, location = current(), Location.of(sys._getframe(1))
        handlers().remove(self._handler)
        if error is not None:
            try:
                require_own(error)
            except (TraceError, Signal):
                self._exit(kind, error, traceback)
                raise
        if (failure := self._handler.seen) is None:
            return self._exit(kind, error, traceback)
        cleans_up, inspects_error = self._behaviour()
        with trace.journal() as written:
            first = trace.storages
            outcome = self._exit(kind, error, traceback)
        writes = any(storage.serial < first or storage.external for storage in written)
        if inspects_error or (cleans_up and (outcome or writes)):
            construct = f"a `with` that acts on exceptions, around code that may raise {failure.__name__} at run time"
            raise refusal(construct, "Move the `with` outside the jitted function, or that code out of it.", location)
        return outcome

    def _behaviour(self) -> tuple[bool, bool]:
        """Say whether the manager runs any code after an exception, and whether that depends on the exception."""
        if type(self._manager) is _FROM_GENERATOR:
            frame: Any = self._manager.gen.gi_frame
            tries, withs = enclosing(frame) if frame else (0, 0)
            return bool(tries or withs), bool(tries) and _has_except(frame.f_code)
        method = getattr(self._exit, "__func__", None)
        return True, isinstance(method, FunctionType) and _reads_arguments(method.__code__)


def managed(manager: Any) -> Any:
    """Wrap a context manager. Return anything else as it is, for Python to reject."""
    is_manager = all(hasattr(type(manager), name) for name in ("__enter__", "__exit__"))
    return Managed(manager) if is_manager and not isinstance(manager, Managed) else manager


overrides(np.errstate, Use.NAME)(TypeTwin(np.errstate, lambda **modes: Managed(np.errstate(**modes))))


def _has_except(code: CodeType) -> bool:
    names = [instruction.opname for instruction in dis.get_instructions(code)]
    is_bare = ("PUSH_EXC_INFO", "POP_TOP") in pairwise(names)
    return is_bare or "CHECK_EXC_MATCH" in names or "CHECK_EG_MATCH" in names


def _reads_arguments(code: CodeType) -> bool:
    """Say whether a method uses any of its parameters but `self`."""
    count = code.co_argcount + 1 if code.co_flags & inspect.CO_VARARGS else code.co_argcount
    used: set[str] = set()
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.haslocal + dis.hasfree:
            names = instruction.argval  # from Python 3.13, one instruction may name two variables
            used.update(names if isinstance(names, tuple) else [names])
    return not used.isdisjoint(code.co_varnames[1:count])
