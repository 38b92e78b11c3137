"""Telling the function's own exceptions from those that only tracing causes.

Both come out of ixir's frames, since ixir raises on behalf of NumPy and Python.
"""

from __future__ import annotations

import dis
import traceback
from itertools import takewhile
from types import FrameType
from typing import Any

from ixir.frontend import signals
from ixir.frontend.errors import (
    INTERNAL_CODE,
    RELAY_CODE,
    InternalError,
    Signal,
    TraceError,
    raise_pending,
    raised_at,
    refusal,
)
from ixir.frontend.provenance import Owner, frame_owner, is_mirrored, is_rewritten
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.real_objects import look_alike
from ixir.frontend.tracing.tracer import Tracer

_NEVER_BUGS = (MemoryError, RecursionError, ImportError, FloatingPointError, Warning)


def require_own(error: BaseException) -> None:
    """Return only if the function would raise this exception without `jit` too. Otherwise raise the true cause.

    Call it while the trace still runs.
    """
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    signals.checkpoint()
    if isinstance(error, KeyboardInterrupt):
        is_raised_by_user = frames and is_mirrored(frames[-1]) and is_raised_by_statement(error)
        if not is_raised_by_user:
            raise error
    raise_pending()
    if isinstance(error, TraceError | Signal):
        raise error
    if isinstance(error, Exception) and _is_bug(error, frames):
        raise InternalError from error
    if isinstance(error, TypeError) and frames and _may_reject_a_tracer(error, frames[-1]):
        raise rejection(error) from None


def rejection(error: TypeError) -> TraceError:
    """Return the refusal of a call that has rejected a tracer, and would have taken the real object."""
    construct = f"a call that needs a Python number or a real array, and not a traced one ({error})"
    return refusal(construct, "Use NumPy's function, or call it outside.", raised_at(error))


def _may_reject_a_tracer(error: TypeError, last: FrameType) -> bool:
    """Return whether a tracer may have caused this error in a call that rewritten code does not intercept."""
    is_unwatched = is_mirrored(last) and not is_rewritten(last.f_code) and _instruction(error).startswith("CALL")
    is_suspect = is_unwatched or frame_owner(last) is Owner.STANDARD_LIBRARY
    return is_suspect and any(isinstance(item, Tracer) for item in last.f_locals.values())


def _is_bug(error: Exception, frames: list[FrameType]) -> bool:
    """Return whether an exception is an internal error. In doubt, it is the function's own."""
    called = list(takewhile(lambda frame: not is_mirrored(frame), frames[::-1]))  # innermost first
    inner = next((frame for frame in called if frame_owner(frame) is Owner.IXIR), None)
    if inner is None or isinstance(error, _NEVER_BUGS) or inner.f_code in RELAY_CODE:
        return False
    is_internal = any(frame.f_code in INTERNAL_CODE for frame in called)
    is_meant = inner is called[0] and is_raised_by_statement(error)
    if is_meant and type(error) is not RuntimeError:
        return is_internal or isinstance(error, AssertionError | NotImplementedError)
    call = next((frame for frame in called[::-1] if frame.f_code is current().hooks.call_numpy.__code__), None)
    if call:
        function, args, kwargs = (call.f_locals[name] for name in call.f_code.co_varnames[:3])
        if (is_valid := _numpy_accepts(function, args, kwargs)) is not None:
            return is_valid
    return is_internal or (is_meant and call is None) or (inner is called[0] and isinstance(error, NameError))


def is_raised_by_statement(error: BaseException) -> bool:
    """Return whether an exception comes from a `raise` statement."""
    return _instruction(error) == "RAISE_VARARGS"


def _instruction(error: BaseException) -> str:
    """Return the name of the bytecode instruction that raised."""
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    return dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] if entry else ""


def _numpy_accepts(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | None:
    """Return whether NumPy accepts look-alikes of these arguments, or None if there are none to try."""
    try:
        positional, keywords = look_alike((args, kwargs))
    except Exception:  # there is no look-alike, or the bug is in the way of making one
        return None
    try:
        function(*positional, **keywords)
    except Exception:
        return False
    return True
