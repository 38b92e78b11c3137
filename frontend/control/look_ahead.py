"""Advancing an iterator past a jump that depends on data, as an unrolled loop must to trace the later iterations.

The run may have left the loop by then, so nothing may show that those items were taken.
"""

from __future__ import annotations

import gc
import inspect
from collections.abc import Iterable, Iterator
from types import GeneratorType
from typing import Any

from ixir.frontend.control.side_effects import SideEffectWatch
from ixir.frontend.control.state_variants import Scope
from ixir.frontend.errors import TraceError, refusal
from ixir.frontend.ir.builder import current_builder
from ixir.frontend.ir.graph import Value
from ixir.frontend.tracing.checks import only_if
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.internal_errors import require_own
from ixir.frontend.tracing.union import ABSENT


class _Spent(dict[int, Any]):
    """The iterators whose position depends on data, by id."""


def ends_early() -> TraceError:
    return refusal("a loop over an iterator that ends early, depending on data", "Walk a list, a range or an array.")


def look_ahead(items: Iterator[Any], goes_on: Value) -> Any:
    """Return the next item, which the run takes only if it `goes_on`, or `ABSENT` at the end."""
    trace, nodes, sources = current(), current_builder().graph.nodes, _sources(items)
    frames = [one.gi_frame for one in sources if isinstance(one, GeneratorType) and one.gi_frame]
    shared = [(frame, name) for frame in frames for name in frame.f_code.co_freevars]
    given = [(frame, name) for frame in frames for name in inspect.getargs(frame.f_code).args]
    roots = [(name, frame.f_locals.get(name)) for frame, name in shared + given]
    watch = SideEffectWatch(roots, {*map(id, sources)}, mutations=True)
    scope, first = Scope(watch.snapshot, ()), len(nodes)
    with only_if(goes_on), trace.journal() as journal:
        try:
            item = next(items, ABSENT)
        except TraceError:
            raise
        except Exception as error:
            require_own(error)
            raise ends_early() from None
    is_rebound = any(frame.f_locals.get(name, old) is not old for (frame, name), (_, old) in zip(shared, roots))
    is_written = any(scope.is_outer(storage) and storage.value is not old for storage, old in journal.items())
    if is_rebound or is_written or any(node.has_effect for node in nodes[first:]) or any(watch.changes()):
        raise ends_early()
    trace.state(_Spent).update((id(one), one) for one in sources)
    return item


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
