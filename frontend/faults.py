"""Telling a bug of ixir's from an exception that the function would raise without `jit`.

Both come out of ixir's frames, since ixir raises on behalf of NumPy and Python. In doubt, it is the function's.
"""

from __future__ import annotations

import dis
import re
import traceback
from itertools import takewhile
from types import FrameType
from typing import Any

import numpy as np

from ixir.frontend.errors import TraceError, is_library, raise_caught_refusal, raised_at, refusal
from ixir.frontend.graph import bounds, capacity
from ixir.frontend.mirror.libraries import is_immutable, original
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.numbers import Number
from ixir.frontend.tracing.registry import FUNCTIONS
from ixir.frontend.tracing.standin import StandIn, dispatch

# These work on graphs and on ixir's own records, and never on the user's objects as they come.
_MACHINERY = tuple(
    f"ixir.frontend.{name}"
    for name in (
        *("builder", "graph", "intervals", "passes", "primitives", "tracing.cell", "tracing.layout"),
        *(f"mirror.{name}" for name in ("effects", "guards", "inputs", "outlines")),
        *(f"control.{name}" for name in ("carrying", "expressions", "forms", "liveness", "options", "owners")),
        *(f"control.{name}" for name in ("rewriting", "snapshot", "source", "statements", "syntax", "wiring")),
        *(f"transforms.{name}" for name in ("batch", "dependence", "ragged", "region_", "scatters", "tape")),
    )
)
_CONVERSION = "constant"  # the one function there that does, as in np.asarray(300, np.int8)
# These raise again what the user's code has raised in a loop or a branch.
_RELAYS = ("ixir.frontend.interpreter", "ixir.frontend.control.branches")
_NEVER_BUGS = (TraceError, MemoryError, RecursionError, ImportError, Warning)
_STAND_INS = re.compile(r"\b(Array|Number|PackedNumber|Either|GrowingList|ListTwin)\b")
# What Python would say of the real object too.
_MISUSE = re.compile("unsupported operand|not supported between|object is not|does not support|has no len|concatenate")
_RAISE = dis.opmap["RAISE_VARARGS"]
_LARGEST_LOOK_ALIKE = 1 << 24  # elements


class Fault(BaseException):
    """Carries a bug, its cause, out of a trace. No `except Exception` on the way takes it for the function's."""


def raise_if_fault(error: BaseException | None) -> None:
    """Call this on an exception that comes out of traced code, while the trace still runs."""
    if isinstance(error, Fault):
        raise error
    if isinstance(error, Exception) and _is_fault(error):
        raise Fault from error


def refuse_if_about_a_stand_in(error: Exception, *, is_doubt_enough: bool = False) -> None:
    """Code that knows nothing of tracing may reject an object that it would have taken without `jit`."""
    raise_caught_refusal()
    if not isinstance(error, TypeError):
        return
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    is_foreign = is_library(_module(frame)) and _module(frame).partition(".")[0] not in ("ixir", "numpy")
    is_named = _STAND_INS.search(str(error)) and not _MISUSE.search(str(error))
    is_suspect = is_foreign or re.search(r"\b(Number|Either)\b", str(error))
    has_judged_one = is_foreign and any(isinstance(item, StandIn) for item in frame.f_locals.values())
    if is_named or has_judged_one or (is_suspect and is_doubt_enough):
        construct = f"a call that needs a Python number or a real array, and not a traced one ({error})"
        raise refusal(construct, "Use NumPy's function, or call it outside.", raised_at(error)) from None


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_ours(frame: FrameType) -> bool:
    return _module(frame).partition(".")[0] == "ixir" and is_library(_module(frame))


def _is_fault(error: Exception) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    # What the last of the traced code has called, innermost first. Traced code has mirrored globals.
    called = list(takewhile(lambda frame: type(frame.f_globals) is dict, frames[::-1]))
    inner = next(filter(_is_ours, called), None)
    if inner is None or isinstance(error, _NEVER_BUGS) or _module(inner) in _RELAYS:
        return False
    is_meant = inner is called[0] and _is_raised_by_statement(error)
    if is_meant and type(error) is not RuntimeError:
        return isinstance(error, AssertionError | NotImplementedError) or _module(inner).startswith(_MACHINERY)
    call = next((frame for frame in called[::-1] if frame.f_code is FUNCTIONS[dispatch].__code__), None)
    if (
        call
        and (is_valid := _numpy_accepts(*(call.f_locals[name] for name in call.f_code.co_varnames[:3]))) is not None
    ):
        return is_valid
    if (is_meant and call is None) or (inner is called[0] and isinstance(error, NameError)):
        return True
    return _module(inner).startswith(_MACHINERY) and inner.f_code.co_name != _CONVERSION


def _is_raised_by_statement(error: Exception) -> bool:
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    return entry is not None and entry.tb_frame.f_code.co_code[entry.tb_lasti] == _RAISE


def _numpy_accepts(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool | None:
    """Whether NumPy takes arguments that are like these in all that tracing knows. None if it cannot be asked."""
    try:
        positional, keywords = _look_alike(args), {name: _look_alike(item) for name, item in kwargs.items()}
    except Exception:  # there is no look-alike, or the bug is in the way of making one
        return None
    try:
        function(*positional, **keywords)
    except Exception:
        return False
    return True


def _look_alike(item: Any) -> Any:
    if isinstance(item, Array | Number) and capacity(item.graph_type.shape) <= _LARGEST_LOOK_ALIKE:
        if current().can_specialise(item.value):
            like = item.concrete("a look-alike")
        elif isinstance(item, Number) or item.is_scalar:
            like = item.real_type(0)
        else:
            like = np.zeros(bounds(item.dims), item.dtype)
        if isinstance(item, Array) and not item.is_scalar:
            like.flags.writeable = item.writeable
        return like
    if isinstance(item, slice):
        return slice(*_look_alike((item.start, item.stop, item.step)))
    if isinstance(item, list | tuple):
        return (list if isinstance(item, list) else tuple)(map(_look_alike, item))
    if is_immutable(item) or isinstance(original(item), type):
        return original(item)
    raise LookupError("NumPy might run the user's code on it")
