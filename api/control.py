"""Loops and branches as functions. Their bodies may write in place, and outside `jit` they are plain Python."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import CellType
from typing import Any, TypeVar

from ixir.frontend.control.branches import branch, truth
from ixir.frontend.control.iterables import counted_range
from ixir.frontend.control.loops import Jumps, LoopStatement
from ixir.frontend.control.regions import Variables
from ixir.frontend.tracing.context import active
from ixir.frontend.tracing.registry import takes_unions

T = TypeVar("T")


@takes_unions
def fori_loop(lo: Any, hi: Any, body: Callable[[Any, T], T], init: T) -> T:
    """Run `state = body(i, state)` for each `i` in `range(lo, hi)`, from `init`, and return the last state."""
    if not active.trace:
        for i in range(lo, hi):
            init = body(i, init)
        return init
    state = CellType(init)
    loop = LoopStatement(Variables({"<state>": state}), Jumps(), [body], is_explicit=True)
    loop.run_for(counted_range(lo, hi), lambda i: _advance(state, partial(body, i)))
    return state.cell_contents  # type: ignore[no-any-return]


@takes_unions
def while_loop(cond: Callable[[T], Any], body: Callable[[T], T], init: T) -> T:
    """Run `state = body(state)` for as long as `cond(state)` is true, from `init`, and return the last state."""
    if not active.trace:
        while cond(init):
            init = body(init)
        return init
    state = CellType(init)
    loop = LoopStatement(Variables({"<state>": state}), Jumps(), [cond, body], is_explicit=True)
    loop.run_while(lambda: cond(state.cell_contents), partial(_advance, state, body))
    return state.cell_contents  # type: ignore[no-any-return]


@takes_unions
def cond(pred: Any, if_true: Callable[..., T], if_false: Callable[..., T], *operands: Any) -> T:
    """Return `if_true(*operands)` if `pred` is true, and otherwise `if_false(*operands)`. Only one of them runs."""
    if not active.trace:
        return (if_true if pred else if_false)(*operands)
    result = CellType(operands)
    then = partial(_advance, result, partial(_unpacking, if_true))
    otherwise = partial(_advance, result, partial(_unpacking, if_false))
    branch(truth(pred), then, otherwise, Variables({"<result>": result}), (if_true, if_false))
    return result.cell_contents  # type: ignore[no-any-return]


def _unpacking(function: Callable[..., T], operands: tuple[Any, ...]) -> T:
    return function(*operands)


def _advance(state: CellType, function: Callable[[Any], Any]) -> None:
    state.cell_contents = function(state.cell_contents)
