"""The trace that this thread is running."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ixir.frontend.errors import Location, refusal
from ixir.frontend.ir.graph import Value
from ixir.frontend.tracing.trace_memory import TraceMemory

if TYPE_CHECKING:
    from ixir.frontend.tracing.storage import Storage

T = TypeVar("T")


class Hooks(Protocol):
    """What tracers need from the folders above this one. `capture/` provides it, so that imports run one way."""

    def call_numpy(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Trace, fold or refuse a call of NumPy."""

    def split_unions(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call a function once for each alternative among its arguments, under the branch that selects it."""

    def choose(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        """Call one of two functions, under a branch that stays in the graph."""

    def counted_loop(self, start: Any, stop: Any, body: Callable[[Any], object], reaches: Sequence[Any]) -> None:
        """Run `for i in range(start, stop): body(i)`. `reaches` are the objects that the body may change."""

    def twin_of(self, item: Any) -> Any:
        """Return what traced code sees in place of an object that is the same on every call."""

    def widen_input(self, storage: Storage) -> None:
        """Restart with all of the caller's memory around this storage as an input, unless it is one already."""

    def has_effects(self) -> bool:
        """Return whether the function has changed any of the caller's Python objects so far."""


class Trace:
    """One run of a function on tracers. Every tracer belongs to one, and is refused in any other."""

    hooks: Hooks

    def __init__(self, memory: TraceMemory) -> None:
        self.memory = memory
        self.notes: list[str] = []  # for `explain()`: the decisions that the graph does not show
        self.regions: list[Hashable] = []  # the loops and branches being traced, outermost first
        self.storages = 0  # how many have been made
        self.reserved = 0  # how many of the memory's capacities are in use
        self.reserved_for_data = 0  # the number of the last one that holds a length which follows an array's data
        self.open_bounds: set[int] = set()  # of the capacities that are open
        # Until one of these exists, a call of NumPy need not look for them among its arguments.
        self.has_unions = self.has_foreign_arrays = False
        self._journals: list[dict[Storage, Value]] = []
        self._states: dict[type, Any] = {}

    def state(self, kind: type[T]) -> T:
        """Return this trace's instance of a class, so that each job keeps its own state. The first use makes it."""
        found: T = self._states[kind] if kind in self._states else self.install(kind())
        return found

    def install(self, state: T) -> T:
        """Make an object this trace's instance of its class, for state whose constructor takes arguments."""
        self._states[type(state)] = state
        return state

    def note(self, location: Location, text: str) -> None:
        """Add a line to `explain()`, once."""
        if (line := f"{location}: {text}") not in self.notes:
            self.notes.append(line)

    @contextmanager
    def journal(self) -> Iterator[dict[Storage, Value]]:
        """Record each storage that is written in the block, with the value that it held before."""
        self._journals.append({})
        try:
            yield self._journals[-1]
        finally:
            self._journals.pop()

    def journals_of(self, storage: Storage) -> int:
        """Return how many open journals refer to a storage."""
        return sum(storage in journal for journal in self._journals)

    def record_write(self, storage: Storage) -> None:
        for journal in self._journals:
            journal.setdefault(storage, storage.value)


class _Active(threading.local):
    trace: Trace | None = None


active = _Active()


def current(owner: Trace | None = None) -> Trace:
    """Return the running trace, which must be the `owner` of the tracer that asks."""
    if active.trace is None or owner not in (None, active.trace):
        raise refusal(
            "a traced value that has escaped its trace, or crossed to another thread",
            "Return the value from the jitted function, and use what the call returns.",
        )
    return active.trace


@contextmanager
def running(trace: Trace | None) -> Iterator[None]:
    """Make a trace, or none, this thread's current one for the block."""
    outer, active.trace = active.trace, trace
    try:
        yield
    finally:
        active.trace = outer


def allow_irreversible(what: str) -> None:
    """Refuse something that cannot be undone, or that happens while tracing, if Python can do it instead."""
    if current().memory.is_undoable:
        raise refusal(f"{what} so that it can be undone", "It runs in Python.", is_final=True)
