"""Advancing an iterator past a jump that depends on data, as an unrolled loop must to trace the later iterations.

The run may have left the loop by then, so nothing may show that those items were taken.
"""

from __future__ import annotations

import gc
import inspect
from collections.abc import Iterable, Iterator
from functools import partial
from types import FunctionType, GeneratorType, MethodType
from typing import Any

from ixir.frontend.control.side_effects import SideEffectWatch
from ixir.frontend.control.state_variants import Scope
from ixir.frontend.control.streams import Stream
from ixir.frontend.errors import TraceError, refusal
from ixir.frontend.ir.builder import current_builder
from ixir.frontend.ir.graph import Value
from ixir.frontend.mirror.assignments import Place
from ixir.frontend.mirror.libraries import Forbidden
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.tracing.checks import only_if
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.internal_errors import require_own
from ixir.frontend.tracing.union import ABSENT

_CONSTRUCT, _REMEDY = "a loop over an iterator that ends early, depending on data", "Walk a list, a range or an array."


class _Spent(dict[int, Any]):
    """The iterators whose position depends on data, by id."""


def ends_early() -> TraceError:
    return refusal(_CONSTRUCT, _REMEDY)


class LookAhead:
    """The iterator of one unrolled loop."""

    def __init__(self, items: Iterator[Any]) -> None:
        self._items = items
        self._assigned: list[Place] = []  # by code that the run may not reach

    def next(self, goes_on: bool | Value) -> Any:
        """Return the next item, which the run takes only if it `goes_on`, or `ABSENT` at the end."""
        if not isinstance(goes_on, Value):
            return next(self._items, ABSENT)
        trace, nodes, sources = current(), current_builder().graph.nodes, _sources(self._items)
        watch = SideEffectWatch([("", one) for source in sources for one in _reached(source)], set(), mutations=True)
        scope, first = Scope(watch.snapshot, ()), len(nodes)
        with only_if(goes_on), trace.journal() as journal:
            try:
                item = next(self._items, ABSENT)
            except TraceError:
                raise
            except Exception as error:
                require_own(error)
                raise ends_early() from None
        is_written = any(scope.is_outer(storage) and storage.value is not old for storage, old in journal.items())
        if is_written or any(node.has_effect for node in nodes[first:]):
            raise ends_early()
        for change in watch.changes():
            if not change.assignments or any(one.outlives_call for one in change.assignments.values()):
                raise ends_early()
            self._assigned += [one.place for one in change.assignments.values()]
        trace.state(_Spent).update((id(one), one) for one in sources if not _is_users(one))
        return item

    def finish(self) -> None:
        """Forbid what the iterator has assigned, since its value depends on where the run leaves the loop."""
        for place in self._assigned:
            place.cell_contents = Forbidden(f"a use of what is assigned by {_CONSTRUCT}", _REMEDY)


def require_unspent(given: Iterable[Any]) -> None:
    """Refuse the use of an iterator that a loop has looked ahead in."""
    if (spent := current().state(_Spent)) and any(id(one) in spent for item in given for one in _sources(item)):
        raise ends_early()


def _sources(item: Any) -> list[Any]:
    """Return an iterator, and those that it takes its items from."""
    found = [item] if hasattr(type(item), "__next__") else []
    for source in found:
        held = (part for one in gc.get_referents(source) for part in (one if type(one) is tuple else [one]))
        found += [one for one in held if hasattr(type(one), "__next__") and not any(one is old for old in found)]
    return found


def _is_users(item: Any) -> bool:
    return type(item) in mirror().classes.originals


def _reached(source: Any) -> list[Any]:
    """Return the objects that an iterator may change, beside its own variables."""
    held = [one.each if isinstance(one, Stream) else one for one in (source, *gc.get_referents(source))]
    found = [one for one in held if isinstance(one, FunctionType | MethodType | partial) or _is_users(one)]
    if isinstance(source, GeneratorType) and (frame := source.gi_frame):
        found += map(frame.f_locals.get, inspect.getargs(frame.f_code).args)
    return found
