"""Raising an error when a traced condition is false: now if that is known, and otherwise at run time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ixir.frontend.errors import CapacityExceeded, Signal, refusal, user_location
from ixir.frontend.ir.builder import emit_all
from ixir.frontend.ir.graph import CheckFailed, Value, capacity, is_static
from ixir.frontend.ir.primitives import Check, apply, constant
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.handlers import Unwinding, catcher, handlers
from ixir.frontend.tracing.sizes import assume, decided
from ixir.frontend.tracing.specialisation import specialise


class _Conditions(list[Value]):
    """What must hold for the run to reach the code that is being traced, beside its regions' conditions."""


@contextmanager
def only_if(condition: Value) -> Iterator[None]:
    """Let the block's checks fail only where a condition holds."""
    conditions = current().state(_Conditions)
    conditions.append(condition)
    try:
        yield
    finally:
        conditions.pop()


def check(ok: Value, error: type[BaseException], message: str, *details: Value, is_limit: bool = False) -> None:
    """Raise `error` unless all of `ok` is true. The details, which are integers, fill the message's fields.

    A *limit* is an error that Python would not raise, so the function's own handlers must never see it.
    """
    if ok.interval == (1, 1) or not capacity(ok.shape) or assume(ok):
        return
    if ok.is_size and not is_limit and not current().regions and decided(ok) is not ok:
        raise error(message.format(*["?"] * len(details)))  # the driver traces again with static shapes, for the words
    if is_limit and error is OverflowError and not ok.is_constant and current().memory.is_on_trial:
        # Unrolled, the loop might have computed this with Python's own integers.
        error, details = CapacityExceeded, (constant(CapacityExceeded.TRIALS), constant(0))
    op = Check(error, message, is_limit)
    handler = None if issubclass(error, Signal) else catcher(error)
    if handler or all(value.is_constant for value in (ok, *details)):
        contents = [specialise(value) for value in (ok, *details)]
        if all(array is not None for array in contents):
            try:
                op.evaluate(*(array for array in contents if array is not None))
            except CheckFailed as failure:
                raise _raised_now(op, failure.exception(user_location())) from None
            return
        raise refusal(
            f"a `try` around an operation that may raise {error.__name__} at run time",
            "Move the `try` outside the jitted function, or test the condition with np.where.",
            handler,
        )
    emit_check(op, ok, *details)
    if ok.interval == (0, 0) and is_static(ok.shape):
        # Nothing after this can run. The emitted check fails first, and its message has the details.
        raise _raised_now(op, error(message.format(*["?"] * len(details))))


def _raised_now(op: Check, error: BaseException) -> BaseException:
    if op.is_limit and not isinstance(error, Signal) and (handlers() or catcher(op.error)):
        return refusal(f"a `try` or a `with` around this: {op.message}", "Compute it outside the jitted function.")
    return error


def emit_check(op: Check, ok: Value, *details: Value) -> None:
    """Emit a check, and tell the handlers around it that compiled code may raise there."""
    unwinding = current().state(Unwinding)
    if not (unwinding.has_effects or issubclass(op.error, Signal)):
        unwinding.has_effects = current().hooks.has_effects()
    for condition in () if issubclass(op.error, Signal) else current().state(_Conditions):
        ok = apply("logical_or", ok, apply("logical_not", condition))
    if not op.is_limit:
        for handler in unwinding.handlers:
            handler.seen = handler.seen or op.error
    emit_all(op, ok, *details)
