"""What loops and branches share: the variables that they assign, and tracing a body so that it can be undone."""

from __future__ import annotations

from collections.abc import Collection, Container, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CellType
from typing import Any

from ixir.frontend.control.deferred_errors import as_local_error, defer
from ixir.frontend.control.list_tracking import lists
from ixir.frontend.control.reachability import closure_of
from ixir.frontend.control.side_effects import Change, SideEffectWatch
from ixir.frontend.control.state_variants import Scope, spoken
from ixir.frontend.errors import (
    TraceError,
    raise_pending,
    refusal,
    side_effect,
)
from ixir.frontend.ir.builder import building
from ixir.frontend.ir.graph import Graph, Value
from ixir.frontend.mirror.assignments import Assignment, Place
from ixir.frontend.tracing.budget import spend
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.internal_errors import require_own
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.tracing.union import UNBOUND

REMEDY = "There, only assign to what has a value already, write to arrays, and append to lists."


def cell_contents(cell: Place) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


def fill(cell: Place, item: Any) -> None:
    cell.cell_contents = item
    if item is UNBOUND and isinstance(cell, CellType):
        del cell.cell_contents


@dataclass
class Variables:
    """The variables that a statement assigns."""

    live: dict[str, Place] = field(default_factory=dict)  # those that something may read later
    dead: Mapping[str, CellType] = field(default_factory=dict)
    unread: Collection[str] = ()  # the live ones that a loop's body assigns before it reads them
    callers: list[str] = field(default_factory=list)  # the live ones that outlive the call

    def read(self) -> dict[str, Any]:
        return {name: cell_contents(cell) for name, cell in self.live.items()}

    def write(self, items: Mapping[str, Any]) -> None:
        for name, item in items.items():
            fill(self.live[name], item)

    def adopt(self, name: str, assignment: Assignment) -> None:
        """Undo an assignment, and count its place as a variable."""
        name = _unused(name, self.live)
        self.live[name], assignment.place.cell_contents = assignment.place, assignment.old
        self.callers += [name] * assignment.is_callers

    def finish(self, items: Mapping[str, Any]) -> None:
        """Leave the statement. What the dead variables hold belongs to a region, so it must go."""
        self.write(items)
        for cell in self.dead.values():
            fill(cell, UNBOUND)


@dataclass
class Body:
    """One trace of a region."""

    graph: Graph
    written: dict[Storage, Value] = field(default_factory=dict)  # the outer cells' last values
    touched: Collection[Storage] = ()
    failure: BaseException | None = None  # what the body raises whenever it runs to its end


class Region:
    """Traces bodies of one loop or branch, and leaves the cells and variables as it found them."""

    def __init__(self, variables: Variables, reaches: Iterable[Any], what: str, *, watched: bool = True) -> None:
        """`reaches` are the body's functions and objects. `what` ends a refusal: "in a loop"."""
        self._places = [*variables.live.values(), *variables.dead.values()]
        self._before = [*map(cell_contents, self._places)]
        roots = [*variables.live.items(), *(root for item in reaches for root in closure_of(item))]
        skipped = {*map(id, self._places)}
        self._watch = SideEffectWatch(roots, skipped, effects=watched)
        self.scope = Scope(self._watch.snapshot)
        self._what = what

    @contextmanager
    def body(self, site: Hashable, inputs: Iterable[Value], carried: Mapping[Storage, Value]) -> Iterator[Body]:
        """Trace into a new region, in which the `carried` cells hold these values. An exception becomes a check."""
        trace, snapshot = current(), self.scope.snapshot
        if snapshot.iterator:
            raise side_effect(f"it uses the iterator `{snapshot.iterator}`", self._what, REMEDY)
        outside = {cell: cell.value for cell in carried}
        for cell, value in carried.items():
            trace.record_write(cell)  # the regions around this one must see the value from outside
            cell.reset(value)
        spend(trace)
        trace.regions.append(site)
        with building(inputs, region=True) as graph, trace.journal() as journal:
            body = Body(graph, touched=journal)
            try:
                yield body
                raise_pending()
            except RecursionError:
                raise refusal(f"recursion {self._what}", "Write it as a loop.") from None
            except BaseException as error:
                require_own(error)
                body.failure = as_local_error(error)
                defer(body.failure, self._what)
            finally:
                trace.regions.pop()
                outer = {cell: first for cell, first in journal.items() if self.scope.is_outer(cell)}
                body.written = {cell: cell.value for cell, first in outer.items() if cell.value is not first}
                for cell, value in (outer | outside).items():
                    cell.reset(value)
                for variable, item in zip(self._places, self._before):
                    fill(variable, item)
        if changes := list(self._watch.changes()):
            raise self._for_changes(changes)

    def _for_changes(self, changes: list[Change]) -> TraceError:
        """The refusal, with what `with_assignments` and `Plans.adopt` need to answer it."""
        blamed = lists().blame(change.item for change in changes)
        error = side_effect(f"it changes {spoken(changes[0].name)}", self._what, REMEDY, blamed)
        if all(change.assignments for change in changes):
            error.assignments = {}
            for name, assignment in (pair for one in changes for pair in (one.assignments or {}).items()):
                error.assignments[_unused(name, error.assignments)] = assignment
        return error


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "'"
    return name
