"""`sum`, `min`, `max`, `any` and `all`, written as loops that can stay in the graph."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from functools import partial, reduce
from types import CellType
from typing import Any

from ixir.frontend.control.branches import as_bool, choose, select, truth
from ixir.frontend.control.iterables import Counted, counted
from ixir.frontend.control.list_tracking import DynamicSequence
from ixir.frontend.control.loops import BREAK, NORMAL, Jumps, LoopStatement
from ixir.frontend.control.regions import Variables
from ixir.frontend.control.stacked_lists import is_long_list
from ixir.frontend.control.streams import Stream
from ixir.frontend.pybuiltins.scalars import keep_extreme
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import overrides, version_of
from ixir.frontend.tracing.convert import is_traced
from ixir.frontend.tracing.numbers import kind_of
from ixir.frontend.tracing.union import ABSENT, TaggedUnion, per_alternative

_COMPENSATES = sys.version_info >= (3, 12)  # `sum` then corrects the rounding of Python floats
_BEATS = {min: operator.lt, max: operator.gt}


def can_stay(iterable: Any) -> bool:
    """Say whether a loop over an iterable may stay in the graph."""
    return isinstance(iterable, Stream) or is_long_list(iterable) or counted(iterable) is not None


def reduce_items(function: Any, iterable: Any, *rest: Any) -> Any:
    """Return `function(iterable, *rest)`."""
    if function in (any, all) and not rest:
        return _search(function is any, iterable)
    if function in _BEATS and not rest:
        return fold(partial(keep_extreme, _BEATS[function]), iterable, lambda: function(()))
    if function is sum and can_stay(iterable.source if isinstance(iterable, Stream) else iterable):
        return _sum(iterable, *rest)
    return version_of(function)(iter(iterable), *rest)


def run_each(iterable: Any, step: Callable[[Any], None], jump: CellType, *cells: CellType) -> None:
    """Run `for item in iterable: step(item)`. `step` may assign the `cells`, and `jump` to break."""
    LoopStatement(Variables({"<jump>": jump}).with_cells(cells), Jumps(jump), [step]).run_for(iterable, step)


class Running:
    """A value that a loop updates with each item, and that may have none before the first."""

    def __init__(self, initial: Any = ABSENT) -> None:
        self.cells = self.value, self.is_set = CellType(initial), CellType(initial is not ABSENT)

    def set(self, item: Any) -> None:
        self.value.cell_contents, self.is_set.cell_contents = item, True

    def take(self, item: Any, combine: Callable[[Any, Any], Any]) -> None:
        old, is_set = (cell.cell_contents for cell in self.cells)
        has_old = old is not ABSENT and truth(is_set)
        self.set(choose(has_old, lambda: combine(old, item), lambda: item, [old, item, combine]))


def fold(combine: Callable[[Any, Any], Any], iterable: Any, if_empty: Callable[[], Any], *initial: Any) -> Any:
    """Return `functools.reduce(combine, iterable, *initial)`."""
    total = Running(*initial)
    run_each(iterable, lambda item: total.take(item, combine), CellType(NORMAL), *total.cells)
    value, is_set = (cell.cell_contents for cell in total.cells)
    return choose(truth(is_set), lambda: value, if_empty, [value])


def _sum(iterable: Any, start: Any = 0) -> Any:
    total, lost = CellType(start), CellType(0.0)

    def step(term: Any) -> None:
        old = total.cell_contents
        total.cell_contents = new = old + term
        if _COMPENSATES:
            lost.cell_contents = lost.cell_contents + per_alternative(_rounding_error, old, term, new)

    run_each(iterable, step, CellType(NORMAL), total, lost)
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


def _search(wanted: bool, iterable: Any) -> Any:
    """Return `any` if a true term is `wanted`, and otherwise `all`. The loop breaks at the first such term."""
    jump = CellType(NORMAL)

    def step(term: Any) -> None:
        is_wanted = as_bool(truth(term)) == wanted
        jump.cell_contents = is_wanted * BREAK  # `NORMAL` is 0, so this needs no branch

    run_each(iterable, step, jump)
    return (jump.cell_contents == BREAK) == wanted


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
    if isinstance(args[0], Array | TaggedUnion | DynamicSequence | Counted | Stream) and can_stay(args[0]):
        return reduce_items(function, *args)
    if function in (any, all) and len(args) == 1 and isinstance(args[0], list | tuple) and is_traced(args[0]):
        return reduce_items(function, args[0])
    return function(*args)


for _function in (sum, min, max, any, all):
    overrides(_function)(partial(_call, _function))
