"""Regions: tracing the body of a loop or a branch into a graph of its own, in a way that can be undone."""

from __future__ import annotations

from collections.abc import Collection, Container, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import CellType
from typing import Any

from ixir.frontend.control.deferred_errors import as_local_error, defer
from ixir.frontend.control.list_tracking import lists
from ixir.frontend.control.reachability import closure_of
from ixir.frontend.control.side_effects import Change, SideEffectWatch
from ixir.frontend.control.state_variants import Scope, label
from ixir.frontend.errors import (
    TraceError,
    raise_pending,
    refusal,
    side_effect,
)
from ixir.frontend.ir.builder import building
from ixir.frontend.ir.graph import Graph, Value
from ixir.frontend.mirror.assignments import Assignment, Place
from ixir.frontend.tracing.budget import recursive_call, spend, spend_on_search
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.internal_errors import require_own
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.tracing.union import UNBOUND

REMEDY = "There, only assign to what has a value already, write to arrays, and append to lists."


def cell_contents(cell: Place) -> Any:
    """Return what a variable holds, or `UNBOUND`."""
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
    """The variables that a statement assigns, by name. The statement's bodies see them through these cells."""

    live: dict[str, Place] = field(default_factory=dict)  # those that something may read later
    dead: Mapping[str, CellType] = field(default_factory=dict)
    unread: Collection[str] = ()  # the live ones that a loop's body never reads before it assigns them
    local: Collection[str] = ()  # the live ones that nothing can read once the function is returning
    outliving: list[str] = field(default_factory=list)  # the live ones that outlive the call

    def read(self) -> dict[str, Any]:
        return {name: cell_contents(cell) for name, cell in self.live.items()}

    def write(self, items: Mapping[str, Any]) -> None:
        for name, item in items.items():
            fill(self.live[name], item)

    def with_cells(self, cells: Iterable[CellType]) -> Variables:
        """Return these variables, and some that have no names."""
        return replace(
            self, live=self.live | {f"<{number}>": cell for number, cell in enumerate(cells, len(self.live))}
        )

    def beside(self, others: Variables) -> Variables:
        """Return these variables and those of another function, which get other names where they must."""
        taken, names = {*self.live, *self.dead}, dict[str, str]()
        for name in (*others.live, *others.dead):
            taken.add(names.setdefault(name, _unused_name(name, taken)))
        live = self.live | {names[name]: cell for name, cell in others.live.items()}
        dead = {**self.dead, **{names[name]: cell for name, cell in others.dead.items()}}
        unread, local, outliving = (
            [names[name] for name in group if name in names]
            for group in (others.unread, others.local, others.outliving)
        )
        return Variables(live, dead, [*self.unread, *unread], local, outliving)

    def adopt(self, name: str, assignment: Assignment) -> None:
        """Undo an assignment to an attribute or the like, and treat its place as a live variable from now on."""
        name = _unused_name(name, self.live)
        self.live[name] = assignment.place
        assignment.place.cell_contents = assignment.old
        if assignment.outlives_call:
            self.outliving.append(name)

    def finish(self, items: Mapping[str, Any]) -> None:
        """Set the live variables, and unbind the dead ones, whose contents belong to a region that has ended."""
        self.write(items)
        for cell in self.dead.values():
            fill(cell, UNBOUND)


@dataclass
class Body:
    """One trace of a region."""

    graph: Graph
    written: dict[Storage, Value] = field(default_factory=dict)  # the last value of each outer storage that it changed
    touched: Collection[Storage] = ()  # all storage that it wrote, or whose identity it depends on
    failure: BaseException | None = None  # what the body raises whenever it runs to its end


class Region:
    """Traces the bodies of one loop or branch.

    After each body, all outer storage and every variable is as it was before, so the next body starts from the same
    state. A body that changes anything else has a side effect, and is refused.
    """

    def __init__(
        self, variables: Variables, reaches: Iterable[Any], where: str, *, watch_mutations: bool = True
    ) -> None:
        """`reaches` are the bodies' functions and objects. `where` ends a refusal, as in "in a loop"."""
        self._places = [*variables.live.values(), *variables.dead.values()]
        self._before = [*map(cell_contents, self._places)]
        roots = [*variables.live.items(), *(root for item in reaches for root in closure_of(item))]
        skipped = {*map(id, self._places)}
        self._watch = SideEffectWatch(roots, skipped, mutations=watch_mutations)
        spend_on_search(current(), len(self._watch.snapshot.states))
        self.scope = Scope(self._watch.snapshot, variables.local)
        self._where = where

    @contextmanager
    def body(self, site: Hashable, inputs: Iterable[Value], carried: Mapping[Storage, Value]) -> Iterator[Body]:
        """Trace into a new graph, in which the `carried` storage holds these values. An exception becomes a check."""
        trace, snapshot = current(), self.scope.snapshot
        if snapshot.iterator:
            raise side_effect(f"it uses the iterator `{snapshot.iterator}`", self._where, REMEDY)
        outside = {storage: storage.value for storage in carried}
        for storage, value in carried.items():
            trace.record_write(storage)  # the regions around this one must see the value from outside
            storage.reset(value)
        spend(trace)
        trace.regions.append(site)
        with building(inputs, region=True) as graph, trace.journal() as journal:
            body = Body(graph, touched=journal)
            try:
                yield body
                raise_pending()
            except RecursionError:
                raise refusal(f"recursion {self._where}", "Write it as a loop.", recursive_call()) from None
            except BaseException as error:
                require_own(error)
                body.failure = as_local_error(error)
                defer(body.failure, self._where)
            finally:
                trace.regions.pop()
                outer = {storage: old for storage, old in journal.items() if self.scope.is_outer(storage)}
                body.written = {storage: storage.value for storage, old in outer.items() if storage.value is not old}
                for storage, value in (outer | outside).items():
                    storage.reset(value)
                for variable, item in zip(self._places, self._before):
                    fill(variable, item)
        if changes := list(self._watch.changes()):
            raise self._refusal(changes)

    def _refusal(self, changes: list[Change]) -> TraceError:
        """Return the refusal of side effects, with what `with_assignments` or a restart needs to lift it."""
        blamed = lists().blame(change.item for change in changes)
        error = side_effect(f"it changes {label(changes[0].name)}", self._where, REMEDY, blamed)
        if all(change.assignments for change in changes):
            error.assignments = {}
            for change in changes:
                for name, assignment in (change.assignments or {}).items():
                    error.assignments[_unused_name(name, error.assignments)] = assignment
        return error


def _unused_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "'"
    return name
