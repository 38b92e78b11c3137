"""`sum`, `min`, `max`, `any` and `all`, written as loops that can stay in the graph."""

from __future__ import annotations

import sys
from collections.abc import Callable, ValuesView
from functools import partial, reduce
from types import CellType
from typing import Any

from ixir.frontend.control.branches import as_bool, choose, select, truth
from ixir.frontend.control.iterables import Counted, counted
from ixir.frontend.control.list_tracking import DynamicSequence
from ixir.frontend.control.loops import BREAK, NORMAL, Jumps, LoopStatement
from ixir.frontend.control.producers import Producer
from ixir.frontend.control.regions import Variables
from ixir.frontend.control.stacked_lists import is_long_list
from ixir.frontend.control.streams import Stream, mapped
from ixir.frontend.pybuiltins.comparisons import compare
from ixir.frontend.pybuiltins.scalars import keep_extreme
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import overrides
from ixir.frontend.tracing.convert import is_traced
from ixir.frontend.tracing.numbers import kind_of
from ixir.frontend.tracing.union import ABSENT, TaggedUnion, per_alternative

_COMPENSATES = sys.version_info >= (3, 12)  # `sum` then corrects the rounding of Python floats
_BEATS = {min: partial(compare, "lt"), max: partial(compare, "gt")}


def can_stay(iterable: Any) -> bool:
    """Say whether a loop over an iterable may stay in the graph."""
    return isinstance(iterable, Stream | Producer) or is_long_list(iterable) or counted(iterable) is not None


def run_each(iterable: Any, step: Callable[[Any], None], jump: CellType, *cells: CellType) -> None:
    """Run `for item in iterable: step(item)`. `step` may assign the `cells`, and `jump` to break."""
    LoopStatement(Variables({"<jump>": jump}).with_cells(cells), Jumps(jump), [step]).run_for(iterable, step)


class Running:
    """A value that a loop updates with each item, and that may have none before the first."""

    def __init__(self, initial: Any = ABSENT) -> None:
        self.cells = self.value, self.is_set = CellType(initial), CellType(initial is not ABSENT)

    def set(self, item: Any) -> None:
        self.value.cell_contents, self.is_set.cell_contents = item, True

    def get(self, otherwise: Callable[[], Any]) -> Any:
        value, is_set = (cell.cell_contents for cell in self.cells)
        return choose(truth(is_set), lambda: value, otherwise, [value, otherwise])

    def take(self, item: Any, combine: Callable[[Any, Any], Any]) -> None:
        old, is_set = (cell.cell_contents for cell in self.cells)
        has_old = old is not ABSENT and truth(is_set)
        self.set(choose(has_old, lambda: combine(old, item), lambda: item, [old, item, combine]))


def fold(combine: Callable[[Any, Any], Any], iterable: Any, if_empty: Callable[[], Any], *initial: Any) -> Any:
    """Return `functools.reduce(combine, iterable, *initial)`."""
    total = Running(*initial)
    run_each(iterable, lambda item: total.take(item, combine), CellType(NORMAL), *total.cells)
    return total.get(if_empty)


def _sum(iterable: Any, /, start: Any = 0) -> Any:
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


def _extreme(function: Any, iterable: Any, *, key: Any = None, default: Any = ABSENT) -> Any:
    """Return `min` or `max`. With a `key`, it runs over pairs of a key and an item."""

    def if_empty() -> Any:
        item = function(()) if default is ABSENT else default
        return item if key is None else (ABSENT, item)

    def keep_pair(best: tuple[Any, Any], pair: tuple[Any, Any]) -> tuple[Any, Any]:
        wins = truth(_BEATS[function](pair[0], best[0]))
        return select(wins, pair[0], best[0]), select(wins, pair[1], best[1])

    if key is None:
        return fold(partial(keep_extreme, _BEATS[function]), iterable, if_empty)
    return fold(keep_pair, mapped(lambda item: (key(item), item), iterable), if_empty)[1]


def _call(function: Any, *args: Any, **kwargs: Any) -> Any:
    if not args:
        return function(**kwargs)
    items = args if function in _BEATS and len(args) > 1 else args[0]
    if isinstance(items, ValuesView):
        items = list(items)
    is_listed = isinstance(items, list | tuple) and function is not sum and is_traced(items)
    is_long = isinstance(items, Array | TaggedUnion | DynamicSequence | Counted | Stream) and can_stay(items)
    if function in _BEATS and kwargs.keys() <= ({"key", "default"} if len(args) == 1 else {"key"}):
        if is_listed and not kwargs.get("key"):
            return reduce(partial(keep_extreme, _BEATS[function]), items)
        if is_long or kwargs.get("key"):
            return _extreme(function, items, **kwargs)
    if function in (any, all) and len(args) == 1 and not kwargs and (is_long or is_listed):
        return _search(function is any, items)
    if function is sum and is_long and can_stay(items.source if isinstance(items, Stream) else items):
        return _sum(*args, **kwargs)
    return function(*args, **kwargs)


for _function in (sum, min, max, any, all):
    overrides(_function)(partial(_call, _function))
