"""`sum`, `min`, `max`, `any` and `all`, written as loops that can stay in the graph."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial, reduce
from types import CellType
from typing import Any, NamedTuple, TypeAlias

from ixir.frontend.control.branches import as_bool, branch, choose, select, truth
from ixir.frontend.control.iterables import counted
from ixir.frontend.control.list_tracking import DynamicSequence
from ixir.frontend.control.loops import BREAK, NORMAL, Jumps, LoopStatement
from ixir.frontend.control.regions import Variables
from ixir.frontend.control.stacked_lists import is_long_list
from ixir.frontend.pybuiltins.scalars import keep_extreme
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import overrides, version_of
from ixir.frontend.tracing.convert import is_traced
from ixir.frontend.tracing.numbers import kind_of
from ixir.frontend.tracing.union import ABSENT, TaggedUnion, per_alternative

# From an item of the iterable: whether it passes the filter, and a function that computes its term.
Each: TypeAlias = Callable[[Any], tuple[Any, Callable[[], Any]]]


class Nested(NamedTuple):
    """The term of a `for` in a comprehension that another `for` follows."""

    iterable: Any
    each: Each


_COMPENSATES = sys.version_info >= (3, 12)  # `sum` then corrects the rounding of Python floats
_BEATS = {min: operator.lt, max: operator.gt}


def each_item(item: Any) -> tuple[bool, Callable[[], Any]]:
    """The `Each` of `item for item in iterable`."""
    return True, lambda: item


def reduce_generator(function: Any, iterable: Any, each: Each, *rest: Any) -> Any:
    """Return `function((term for item in iterable if passes), *rest)`."""
    if function in (any, all) and not rest:
        return _search(function is any, iterable, each)
    if function in _BEATS and not rest:
        return _extreme(function, iterable, each)
    if function is sum and (is_long_list(iterable) or counted(iterable)):
        return _sum(iterable, each, *rest)
    return version_of(function)(_terms(iterable, each), *rest)


def _terms(iterable: Any, each: Each) -> Iterator[Any]:
    for term in (compute() for passes, compute in map(each, iterable) if passes):
        yield from _terms(*term) if type(term) is Nested else [term]


def run_each(iterable: Any, each: Each, step: Callable[[Any], None], jump: CellType, **cells: CellType) -> None:
    """Run `for item in iterable: if passes: step(term)`. `step` may assign the `cells`, and `jump` to break."""
    variables = Variables({"<jump>": jump, **cells})

    def take(term: Any) -> None:
        if type(term) is Nested:
            run_each(term.iterable, term.each, step, jump, **cells)
        else:
            step(term)

    def body(item: Any) -> None:
        passes, term = each(item)
        branch(truth(passes), lambda: take(term()), lambda: None, variables, [each])

    LoopStatement(variables, Jumps(jump), [each]).run_for(iterable, body)


def _sum(iterable: Any, each: Each, start: Any = 0) -> Any:
    total, lost = CellType(start), CellType(0.0)

    def step(term: Any) -> None:
        old = total.cell_contents
        total.cell_contents = new = old + term
        if _COMPENSATES:
            lost.cell_contents = lost.cell_contents + per_alternative(_rounding_error, old, term, new)

    run_each(iterable, each, step, CellType(NORMAL), total=total, lost=lost)
    return per_alternative(_corrected, total.cell_contents, lost.cell_contents) if _COMPENSATES else total.cell_contents


def _rounding_error(a: Any, b: Any, total: Any) -> Any:
    """Return what the addition `total = a + b` has lost, as in Neumaier's summation."""
    if kind_of(a) is not float or kind_of(b) is not float:
        return 0.0
    return select(truth(abs(a) >= abs(b)), (a - total) + b, (b - total) + a)


def _corrected(total: Any, lost: Any) -> Any:
    if kind_of(total) is not float:
        return total
    is_needed = (lost != 0) & (lost - lost == 0)  # and finite
    return select(truth(is_needed), total + lost, total)


def _search(wanted: bool, iterable: Any, each: Each) -> Any:
    """Return `any` if a true term is `wanted`, and otherwise `all`. The loop breaks at the first such term."""
    jump = CellType(NORMAL)

    def step(term: Any) -> None:
        is_wanted = as_bool(truth(term)) == wanted
        jump.cell_contents = is_wanted * BREAK  # `NORMAL` is 0, so this needs no branch

    run_each(iterable, each, step, jump)
    return (jump.cell_contents == BREAK) == wanted


def _extreme(function: Any, iterable: Any, each: Each) -> Any:
    best, found = CellType(ABSENT), CellType(False)

    def step(term: Any) -> None:
        old = best.cell_contents
        later = partial(keep_extreme, _BEATS[function], old, term)
        if old is ABSENT:
            best.cell_contents = term
        else:
            best.cell_contents = choose(truth(found.cell_contents), later, lambda: term, [old, term])
        found.cell_contents = True

    run_each(iterable, each, step, CellType(NORMAL), best=best, found=found)
    return choose(truth(found.cell_contents), lambda: best.cell_contents, lambda: function(()), [best.cell_contents])


def _keep_pair(beats: Callable[[Any, Any], Any], best: tuple[Any, Any], pair: tuple[Any, Any]) -> tuple[Any, Any]:
    """Take one step of `min` or `max` over pairs of a key and an item."""
    wins = truth(beats(pair[0], best[0]))
    return select(wins, pair[0], best[0]), select(wins, pair[1], best[1])


def _call(function: Any, *args: Any, **kwargs: Any) -> Any:
    if function in _BEATS and args and kwargs.keys() == {"key"} and kwargs["key"]:
        candidates = args if len(args) > 1 else args[0]
        pairs = [(kwargs["key"](item), item) for item in candidates]
        return reduce(partial(_keep_pair, _BEATS[function]), pairs)[1] if pairs else function(())
    if kwargs or not args:
        return function(*args, **kwargs)
    if function in _BEATS and (len(args) > 1 or isinstance(args[0], list | tuple)):
        items = args if len(args) > 1 else list(args[0])
        return reduce(partial(keep_extreme, _BEATS[function]), items) if is_traced(items) else function(items)
    if isinstance(args[0], Array | TaggedUnion | DynamicSequence) and counted(args[0]):
        return reduce_generator(function, args[0], each_item, *args[1:])
    if function in (any, all) and len(args) == 1 and isinstance(args[0], list | tuple) and is_traced(args[0]):
        return reduce_generator(function, args[0], each_item)
    return function(*args)


for _function in (sum, min, max, any, all):
    overrides(_function)(partial(_call, _function))
