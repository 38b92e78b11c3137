"""What loops and branches share: the variables that they assign, and tracing a body so that it can be undone."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CellType
from typing import Any, TypeAlias, TypeVar

from ixir.frontend.builder import building, emit_all, located
from ixir.frontend.control.changes import Change, Watch
from ixir.frontend.control.either import UNBOUND
from ixir.frontend.control.lists import change_of, lists
from ixir.frontend.control.options import Scope
from ixir.frontend.control.places import Assignment, Place
from ixir.frontend.control.snapshot import closure_of
from ixir.frontend.dtypes import BOOL, INT64
from ixir.frontend.errors import (
    Location,
    TraceError,
    cite_user_line,
    raised_at,
    refusal,
    user_frames,
    user_location,
)
from ixir.frontend.faults import raise_if_fault, refuse_if_about_a_stand_in
from ixir.frontend.graph import Graph, Value
from ixir.frontend.primitives import Check, cast, constant
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.cell import Cell
from ixir.frontend.tracing.checks import enclosing_try
from ixir.frontend.tracing.context import current, settled
from ixir.frontend.tracing.convert import is_integer, is_traced
from ixir.frontend.tracing.numbers import Number

T = TypeVar("T")
Site: TypeAlias = tuple[Hashable, ...]

REMEDY = "There, only assign to what has a value already, write to arrays, and append to lists."
_DETAIL = object()
UNBOUND_MESSAGE = "cannot access local variable {!r} where it is not associated with a value"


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
        while name in self.live:
            name += "'"
        self.live[name], assignment.place.cell_contents = assignment.place, assignment.old
        self.callers += [name] * assignment.is_callers

    def finish(self, items: Mapping[str, Any]) -> None:
        """Leave the statement. What the dead variables hold belongs to a region, so it must go."""
        self.write(items)
        for cell in self.dead.values():
            fill(cell, UNBOUND)


@dataclass(frozen=True)
class Raise(Check):
    """A check that raises a copy of an exception that the user's code made while it was traced."""

    original: Any = None  # `_DETAIL` among its arguments stands for the next of the details

    def exception(self, details: Any, location: Location) -> BaseException:
        rest = iter(details)
        args = tuple(next(rest, "?") if item is _DETAIL else item for item in self.original.args)
        error: BaseException = self.error.__new__(self.error, *args)
        vars(error).update(vars(self.original))
        error.args = args
        vars(error)["_details"] = tuple(details)
        if "\n  at " not in self.message:
            error.__notes__ = [*getattr(error, "__notes__", ()), location.cite("Raised by compiled code")]
        return error


@dataclass
class Body:
    """One trace of a region."""

    graph: Graph
    written: dict[Cell, Value] = field(default_factory=dict)  # the outer cells' last values
    touched: Collection[Cell] = ()
    failure: Exception | None = None  # what the body raises whenever it runs to its end


class Region:
    """Traces bodies of one loop or branch, and leaves the cells and variables as it found them."""

    def __init__(self, variables: Variables, reaches: Iterable[Any], what: str, *, watched: bool = True) -> None:
        """`reaches` are the body's functions and objects. `what` ends a refusal: "in a loop"."""
        self._cells = [*variables.live.values(), *variables.dead.values()]
        self._before = [*map(cell_contents, self._cells)]
        roots = [*variables.live.items(), *(root for item in reaches for root in closure_of(item))]
        skipped = {*map(id, self._cells)}
        self._watch = Watch(roots, skipped, effects=watched)
        self.scope = Scope(self._watch.snapshot)
        self._what = what

    @contextmanager
    def body(self, site: Hashable, inputs: Iterable[Value], carried: Mapping[Cell, Value]) -> Iterator[Body]:
        """Trace into a new region, in which the `carried` cells hold these values. An exception becomes a check."""
        trace, snapshot = current(), self.scope.snapshot
        if snapshot.iterator:
            raise self._python_work(f"it uses the iterator `{snapshot.iterator}`")
        outside = {cell: cell.value for cell in carried}
        for cell, value in carried.items():
            trace.record_write(cell)  # the regions around this one must see the value from outside
            cell.reset(value)
        trace.spend()
        trace.regions.append(site)
        with building(inputs, region=True) as graph, trace.journal() as journal:
            body = Body(graph, touched=journal)
            try:
                yield body
            except TraceError:
                raise
            except RecursionError:
                raise refusal(f"recursion {self._what}", "Write it as a loop.") from None
            except Exception as error:
                body.failure = error
                self._defer(as_local_error(error))
            finally:
                trace.regions.pop()
                outer = {cell: first for cell, first in journal.items() if self.scope.is_outer(cell)}
                body.written = {cell: cell.value for cell, first in outer.items() if cell.value is not first}
                for cell, value in (outer | outside).items():
                    cell.reset(value)
                for variable, item in zip(self._cells, self._before):
                    fill(variable, item)
        if changes := list(self._watch.changes()):
            raise self._for_changes(changes)

    def _for_changes(self, changes: list[Change]) -> TraceError:
        """The refusal, with what `with_assignments` and `Plans.adopt` need to answer it."""
        lists().suspect(name := changes[0].name, (change.item for change in changes))
        error = self._python_work(change_of(name))
        if all(change.assignments for change in changes):
            vars(error)["_assigned"] = name, [pair for one in changes for pair in (one.assignments or {}).items()]
        return error

    def _python_work(self, work: str) -> TraceError:
        return refusal(f"Python work {self._what}: {work}", REMEDY)

    def _defer(self, error: Exception) -> None:
        raise_if_fault(error)
        # In doubt, the loop unrolls and Python gets its number.
        refuse_if_about_a_stand_in(error, is_doubt_enough=True)
        if handler := enclosing_try():
            construct = f"a `try` around code that raises {type(error).__name__} {self._what}"
            raise refusal(construct, "Move the `try` outside the jitted function.", handler) from None
        cite_user_line(error)
        with reporting():
            self._emit_raise(error)

    def _emit_raise(self, error: Exception) -> None:
        details = [item for item in error.args if isinstance(item, Number | Array) and is_integer(item)]
        # Only integers can leave a failed program, so any other traced value shows as its type.
        shown = [repr(item) if is_traced(item) else item for item in error.args]
        args = tuple(_DETAIL if any(item is d for d in details) else text for item, text in zip(error.args, shown))
        vars(error).update({name: repr(item) for name, item in vars(error).items() if is_traced(item)})
        error.args = tuple(shown)
        message, error.args = str(error).replace("{", "{{").replace("}", "}}"), args
        with located(_origin(error)):
            emit_all(
                Raise(type(error), message, error), constant(False, BOOL), *(cast(d.value, INT64) for d in details)
            )
        error.__traceback__ = None


def as_local_error(error: Exception) -> Exception:
    """A body is a nested function, so Python takes an unbound local variable in it for a free one."""
    if type(error) is NameError and "free variable" in str(error):
        return UnboundLocalError(UNBOUND_MESSAGE.format(str(error).split("'")[1])).with_traceback(error.__traceback__)
    return error


@contextmanager
def reporting() -> Iterator[None]:
    """Let traced values into strings, as their types, while a message is made."""
    trace = current()
    outer, trace.is_reporting = trace.is_reporting, True
    try:
        yield
    finally:
        trace.is_reporting = outer


def call_site() -> Site:
    """Names the running statement, the same in each attempt at a trace."""
    return tuple((id(frame.f_code), frame.f_lasti) for frame in user_frames())


@contextmanager
def attempt(site: Site, can_give_up: Callable[[], bool]) -> Iterator[None]:
    """Answer a refusal by tracing again from the start, with this loop or branch left to Python."""
    try:
        yield
    except TraceError as error:
        if "_settled" not in vars(error) and can_give_up():
            current().attempts.given_up[site] = _reason(error)
            settled(error)
        raise


def with_assignments(variables: Variables, site: Hashable, is_optional: Callable[[], bool], run: Callable[[], T]) -> T:
    """Trace a statement. If all its Python work is to assign attributes and the like, trace it again, carrying them.

    One that Python can run by itself does so only once that has failed, since what it leaves is then still known.
    """
    while True:
        try:
            return run()
        except TraceError as error:
            blamed, assigned = vars(error).pop("_assigned", ("", ()))
            if assigned and site not in lists().plans.by_key and is_optional():
                lists().plans.suspects[blamed].append(site)
                raise
            if not assigned:
                raise
        for name, assignment in assigned:
            variables.adopt(name, assignment)


def _reason(error: TraceError) -> str:
    message, _, place = str(error).rpartition("\n  at ")
    construct = message.removeprefix("ixir cannot compile ").partition(". ")[0]
    if construct.startswith("Python work"):
        return f"it does Python work: {construct.partition(': ')[2]}"
    line = place.partition(": ")[0].rpartition(":")[2]
    return f"line {line} has " + construct.replace("an array's data", "a value that is known only at run time")


def _origin(error: Exception) -> Location:
    return raised_at(error) or user_location()
