"""`map`, `filter`, some of `itertools` and the functions that use them up, as streams and loops."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable
from types import CellType
from typing import Any

import numpy as np

from ixir.frontend.control.branches import as_bool, branch, negated, select, truth
from ixir.frontend.control.iterables import Counted
from ixir.frontend.control.loops import BREAK, NORMAL, Jumps, LoopStatement
from ixir.frontend.control.producers import Consumer, Producer
from ixir.frontend.control.regions import Variables
from ixir.frontend.control.restart import call_site
from ixir.frontend.control.streams import Nested, Stream, mapped
from ixir.frontend.errors import Restart
from ixir.frontend.numpy.axes import require
from ixir.frontend.pybuiltins.library_calls import callee
from ixir.frontend.pybuiltins.list_creation import comprehension
from ixir.frontend.pybuiltins.reducers import Running, can_stay, fold, run_each
from ixir.frontend.tracing.builtin_table import Use, overrides, version_of
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.trace_memory import Reason
from ixir.frontend.tracing.tracer import Tracer, dispatch
from ixir.frontend.tracing.union import ABSENT


def _for_each_item(function: Any, *iterables: Any) -> Callable[..., Any] | None:
    """Return what a stream calls in a function's place, or None if Python's own iterator must call it.

    That is so once the function has raised `StopIteration`, which ends such an iterator.
    """
    site = call_site()
    if site in current().memory.unrolled or not all(map(can_stay, iterables)):
        return None

    def call(*items: Any) -> Any:
        try:
            return callee(function)(*items)
        except StopIteration:
            current().memory.unrolled[site] = Reason("its function raises StopIteration")
            raise Restart from None

    return call


@overrides(map, Use.HEADER)
def _map(function: Any, /, *iterables: Any, **options: Any) -> Any:
    if options or not iterables or not (call := _for_each_item(function, *iterables)):
        return callee(map)(function, *iterables, **options)
    if len(iterables) > 1:
        return _starmap(function, version_of(zip, Use.HEADER)(*iterables))
    return mapped(call, *iterables)


@overrides(itertools.starmap, Use.HEADER)
def _starmap(function: Any, iterable: Any, /) -> Any:
    if not (call := _for_each_item(function, iterable)):
        return callee(itertools.starmap)(function, iterable)
    return mapped(lambda items: call(*items), iterable)


@overrides(filter, Use.HEADER)
def _filter(function: Any, iterable: Any, /) -> Any:
    if not (call := _for_each_item(bool if function is None else function, iterable)):
        return callee(filter)(function, iterable)
    return Stream(iterable, lambda item: (call(item), lambda: item))


@overrides(itertools.accumulate, Use.HEADER)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    if initial is not None or not (call := _for_each_item(operator.add if func is None else func, iterable)):
        return callee(itertools.accumulate)(iterable, func, initial=initial)
    total = Running()

    def each(item: Any) -> tuple[bool, Callable[[], Any]]:
        total.take(item, call)
        return True, lambda: total.value.cell_contents

    return Stream(iterable, each, total.cells)


@overrides(itertools.pairwise, Use.HEADER)
def _pairwise(iterable: Any, /) -> Any:
    if not can_stay(iterable):
        return callee(itertools.pairwise)(iterable)
    latest = Running()

    def each(item: Any) -> tuple[Any, Callable[[], Any]]:
        before, has_one = (cell.cell_contents for cell in latest.cells)
        latest.set(item)
        return before is not ABSENT and has_one, lambda: (before, item)

    return Stream(iterable, each, latest.cells)


@overrides(itertools.chain, Use.HEADER)
def _chain(*iterables: Any) -> Any:
    return _flattened(iterables) if any(map(can_stay, iterables)) else callee(itertools.chain)(*iterables)


@overrides(itertools.chain.from_iterable, Use.HEADER)
def _flattened(iterables: Any, /) -> Any:
    return mapped(lambda inner: Nested(inner, lambda item: (True, lambda: item)), iterables)


def _cut_short(iterable: Any, step: Callable[[Any, Consumer], Any], pull: Callable[[], Any], *state: CellType) -> Any:
    """Return a stream that may end early. `step` takes an item and the loop's body, and says whether it is the last."""

    def push(consumer: Consumer) -> None:
        jump = CellType(NORMAL)

        def body(item: Any) -> None:
            jump.cell_contents = select(truth(step(item, consumer)), BREAK, NORMAL)

        variables = Variables({"<jump>": jump}).with_cells(state).beside(consumer.variables)
        LoopStatement(variables, Jumps(jump), [body]).run_for(iterable, body)

    return Producer(push, pull).as_stream()


def _handed(is_wanted: Any, item: Any, consumer: Consumer) -> Any:
    """Give the loop's body an item if it is wanted, and say whether the loop has ended."""
    ended = CellType(False)

    def hand() -> None:
        ended.cell_contents = consumer(item)

    branch(truth(is_wanted), hand, lambda: None, Variables().with_cells([ended]).beside(consumer.variables), [hand])
    return ended.cell_contents


@overrides(itertools.takewhile, Use.HEADER)
def _takewhile(predicate: Any, iterable: Any, /) -> Any:
    if not (call := _for_each_item(predicate, iterable)):
        return callee(itertools.takewhile)(predicate, iterable)

    def step(item: Any, consumer: Consumer) -> Any:
        holds = truth(call(item))
        return _handed(as_bool(holds), item, consumer) | as_bool(negated(holds))

    return _cut_short(iterable, step, lambda: callee(itertools.takewhile)(predicate, iterable))


@overrides(itertools.islice, Use.HEADER)
def _islice(iterable: Any, /, *limits: Any) -> Any:
    limits = tuple(operator.index(limit) if isinstance(limit, Tracer) else limit for limit in limits)
    itertools.islice((), *limits)  # only to judge them
    span, taken = slice(*limits), CellType(0)
    start, stride = span.start or 0, span.step or 1
    if not can_stay(iterable) or (span.stop is not None and span.stop <= start):
        return callee(itertools.islice)(iterable, *limits)

    def step(item: Any, consumer: Consumer) -> Any:
        place = taken.cell_contents
        taken.cell_contents = place + 1
        is_wanted = True if (start, stride) == (0, 1) else (place >= start) & ((place - start) % stride == 0)
        return _handed(is_wanted, item, consumer) | (span.stop is not None and place + 1 >= span.stop)

    return _cut_short(iterable, step, lambda: itertools.islice(iterable, *limits), taken)


@overrides(functools.reduce, Use.HEADER)
def _reduce(function: Any, iterable: Any, /, *initial: Any, **options: Any) -> Any:
    if options or len(initial) > 1 or not can_stay(iterable):
        return callee(functools.reduce)(function, iterable, *initial, **options)
    return fold(callee(function), iterable, lambda: functools.reduce(function, ()), *initial)


@overrides(math.prod, Use.HEADER)
def _prod(iterable: Any, /, *, start: Any = 1) -> Any:
    if not can_stay(iterable):
        return callee(math.prod)(iterable, start=start)
    return fold(operator.mul, iterable, lambda: start, start)


@overrides(next, Use.HEADER)
def _next(iterator: Any, /, *default: Any) -> Any:
    if not isinstance(iterator, Stream) or len(default) > 1:
        return callee(next)(iter(iterator) if isinstance(iterator, Counted) else iterator, *default)
    first, jump = Running(), CellType(NORMAL)

    def take(item: Any) -> None:
        first.set(item)
        jump.cell_contents = BREAK

    run_each(iterator, take, jump, *first.cells)
    return first.get(lambda: next(iter(()), *default))


@overrides(np.fromiter, Use.HEADER)
def _fromiter(iter: Any, dtype: Any, count: Any = -1, **options: Any) -> Any:
    if options or np.dtype(dtype).shape or not can_stay(iter) or operator.index(count) == 0:
        return dispatch(np.fromiter, iter, dtype, count, **options)
    if (wanted := operator.index(count)) < 0:
        items = comprehension(mapped(lambda item: dispatch(np.fromiter, [item], dtype)[0], iter))
        return dispatch(np.array, items, dtype)
    result, filled, jump = dispatch(np.empty, wanted, dtype), CellType(0), CellType(NORMAL)

    def put(item: Any) -> None:
        result[filled.cell_contents] = item
        filled.cell_contents += 1
        jump.cell_contents = (filled.cell_contents == wanted) * BREAK

    run_each(iter, put, jump, filled)
    require(filled.cell_contents == wanted, ValueError, f"iterator too short: Expected {wanted} items.")
    return result
