"""Outside calls: those that are not known to be pure, such as other packages' native functions.

Their results are never frozen. Each is a fetch among the program's guards, so it runs again on every call, before the
compiled code does. One call may try several programs and trace several times, so a log keeps it to one run.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from threading import get_ident
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ixir.frontend.errors import call_as_written, refusal, side_effect
from ixir.frontend.ir.session import Progress
from ixir.frontend.mirror.guards import same_value
from ixir.frontend.tracing.context import allow_irreversible, current, running
from ixir.frontend.tracing.convert import tracers_in
from ixir.frontend.tracing.real_objects import is_immutable, original, specialised
from ixir.frontend.tracing.specialisation import can_specialise

if TYPE_CHECKING:
    from ixir.frontend.mirror.mirror import Mirror

_REMEDY = "Call it outside the jitted function, and pass in what it gives."


class _Raised(NamedTuple):
    error: Exception


class _Entry(NamedTuple):
    function: Any
    arguments: Any
    outcome: Any


# By thread, the outside calls that the running call of a jitted function has made.
LOGS: dict[int, list[_Entry]] = {}
# Likewise, how far the effects of a call had got when it had to start again.
_PROGRESS: dict[int, Progress] = {}


def forget_calls() -> None:
    LOGS.pop(get_ident(), None)
    _PROGRESS.pop(get_ident(), None)


def keep_progress(progress: Progress) -> None:
    LOGS.setdefault(get_ident(), [])  # so that the end of the call forgets it
    _PROGRESS[get_ident()] = progress


def progress_so_far() -> Progress:
    return _PROGRESS.pop(get_ident(), None) or Progress()


class _TouchesArguments:
    """The outcome of a call that changes an argument or returns a view of one."""


def _outcome(position: int, function: Callable[..., Any], arguments: Any, _: Any) -> Any:
    """Make the outside call at a position in the log, unless the log has it already. This is a guard's fetch."""
    log = LOGS.setdefault(get_ident(), [])
    if position < len(log) and log[position].function == function and same_value(log[position].arguments, arguments):
        return log[position].outcome
    args, kwargs = given = copy.deepcopy(arguments)
    try:
        with running(None):
            outcome = function(*args, **kwargs)
    except Exception as error:
        outcome = _Raised(error)
    results = outcome if isinstance(outcome, tuple | list) else [outcome]
    if not same_value(given, arguments) or _may_share_memory(results, (*args, *kwargs.values())):
        outcome = _TouchesArguments()
    log[position:] = [_Entry(function, arguments, outcome)]
    return outcome


def _may_share_memory(results: Sequence[Any], arguments: Sequence[Any]) -> bool:
    arrays = [item for item in arguments if isinstance(item, np.ndarray)]
    return any(np.may_share_memory(a, b) for a in results if isinstance(a, np.ndarray) for b in arrays)


@dataclass
class OutsideCalls:
    """Numbers the outside calls of one trace."""

    mirror: Mirror
    count: int = 0


def call_outside(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function on arguments that are fixed for this program, now and on each later call."""
    trace, name = current(), call_as_written() or getattr(function, "__name__", type(function).__name__)
    calls = trace.state(OutsideCalls)
    mirror = calls.mirror
    if not all(can_specialise(item.value) for item in tracers_in((args, kwargs))):
        raise refusal(f"`{name}` on traced data, since it is native code of another package", _REMEDY)
    allow_irreversible(f"the call of `{name}`")
    if trace.regions:
        raise side_effect(f"it calls `{name}`, which is not known to be pure", "in a loop or a branch", _REMEDY)

    def plain(item: Any) -> Any:
        if is_immutable(real := original(item)) or isinstance(real, type | np.ndarray):
            return real
        raise refusal(f"`{name}` on a {item.__class__.__name__}, since it is native code of another package", _REMEDY)

    fetch = partial(_outcome, calls.count, function, specialised((args, kwargs), "an argument", plain))
    source = mirror.guards.reach(mirror.root, fetch, f"{name}() number {calls.count + 1}")
    calls.count += 1
    match mirror.real(source):
        case _TouchesArguments():
            raise refusal(f"`{name}`, which changes an argument or returns a view of one", _REMEDY)
        case _Raised(error):
            kind, details = type(error), error.args
            mirror.guards.require(
                source, lambda now: type(now) is _Raised and type(now.error) is kind and now.error.args == details
            )
            raise error
    return mirror.twin(source)
