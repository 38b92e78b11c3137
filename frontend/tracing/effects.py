"""Putting effects into the graph that is being traced."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ixir.frontend.errors import refusal, side_effect
from ixir.frontend.ir.builder import emit_all
from ixir.frontend.ir.graph import Type, Value
from ixir.frontend.ir.primitives.effects import Callback, Effectful, Reraise, gives_values
from ixir.frontend.ir.session import Session
from ixir.frontend.tracing.budget import spend
from ixir.frontend.tracing.checks import emit_check
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.deferred import Deferred
from ixir.frontend.tracing.handlers import catcher


class _Effects:
    callbacks = 0  # how many have been emitted
    depth: int | None = None  # how many regions are around the outermost derivative that runs them again


@contextmanager
def recomputed_regions() -> Iterator[None]:
    """Declare that the loops and branches that are traced in the block will be run again, as `jacfwd`'s are."""
    state = current().state(_Effects)
    outer = state.depth
    state.depth = len(current().regions) if outer is None else outer
    try:
        yield
    finally:
        state.depth = outer


def emit_effect(op: Effectful, *operands: Value) -> tuple[Value, ...]:
    trace = current()
    spend(trace)
    depth = trace.state(_Effects).depth
    if gives_values(op) and depth is not None and len(trace.regions) > depth:
        remedy = "The derivative would draw again. Draw all the numbers before it."
        raise side_effect(f"it calls {op.what}", "in a loop or a branch under jacfwd, or under vjp outside jit", remedy)
    return emit_all(op, *operands)


def callback(
    what: str,
    bind: Callable[[Session], Callable[..., Any]],
    operands: Sequence[Value],
    gives: Type | None = None,
    errors: tuple[type[BaseException], ...] = (),
) -> Sequence[Value]:
    """Emit a callback, and return its result if any. `errors` are what it raises for some operands."""
    if handler := next(filter(None, map(catcher, errors)), None):
        construct = f"a `try` around {what}, which may raise {errors[0].__name__} at run time"
        raise refusal(construct, "Move the `try` outside the jitted function.", handler)
    state = current().state(_Effects)
    state.callbacks += 1
    ok, *results = emit_effect(Callback(what, state.callbacks, bind, gives), *operands)
    if errors:
        emit_check(Reraise(errors[0], "", others=errors[1:]), ok)
    else:  # only Ctrl-C or the system can stop it, and no handler is refused for those
        emit_all(Reraise(OSError, "", is_limit=True), ok)
    return results


def call_back(
    what: str, call: Deferred, gives: Type | None = None, errors: tuple[type[BaseException], ...] = ()
) -> Sequence[Value]:
    """Emit a callback that makes a deferred call."""
    build = call.build
    return callback(what, lambda session: lambda *contents: build(contents), call.values, gives, errors)


def output(what: str, call: Deferred) -> None:
    """Emit a callback that writes something out. It does so once, even if the call has to run again."""
    build = call.build
    callback(what, lambda session: lambda *contents: session.is_new_output() and build(contents), call.values)
