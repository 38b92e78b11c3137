"""Which lists must grow at run time, and making sure that nothing can tell them from Python's.

A list starts as Python's own. If a loop or a branch that changes it can neither stay nor be left to Python, the
trace starts again, and the statement that made the list now makes a `DynamicList`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any, NamedTuple

from ixir.frontend.errors import Location, TraceError, refusal, side_effect, user_location
from ixir.frontend.ir.graph import Dim, Value
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.tracing.trace_memory import ListPlan
from ixir.frontend.tracing.tracer import Tracer

_COPY = "Append a copy, as in `found.append(x.copy())`, or convert the list with np.array."


class DynamicSequence(Tracer):
    """A sequence whose length is known at run time."""

    __slots__ = ()

    @property
    def dim(self) -> Dim:
        raise NotImplementedError

    @property
    def family(self) -> Hashable:
        """Equal for those that differ only in their arrays' values."""
        raise NotImplementedError

    def __getitem__(self, position: Any) -> Any:
        raise NotImplementedError


class Capacity(NamedTuple):
    site: int  # among the trace's capacities
    rows: int


class Held(NamedTuple):
    """An array that Python's list would share with a variable, while a growing list has a copy."""

    value: Value
    plan: ListPlan
    is_read: bool  # whether it was read from the list, and not put into it
    location: Location


class ListTracker:
    """One trace's record of its lists."""

    def __init__(self) -> None:
        self.trips: list[int] = []  # the most iterations of each `for` that is being traced
        self.capacities: dict[ListPlan, Capacity] = {}
        # What each call ends with, given its objects, even if it fails.
        self.epilogue: list[Callable[[list[Any]], None]] = []
        self.held: dict[Storage, Held] = {}
        self.newest: Any = None  # the last list or dict that was written out as an item
        self.outliving: list[ListPlan] = []  # one for each list of arrays that the caller gets
        self._keys: dict[int, tuple[list[Hashable], Any]] = {}  # by the id of each plain list, which is kept alive
        self._shared: set[ListPlan] = set()  # those with an array that the caller or another item has too
        self._read: list[tuple[Any, Any, Location]] = []

    def note_plain(self, items: Any, *keys: Hashable) -> None:
        self._keys[id(items)] = list(keys), items

    def keys_of(self, items: Any) -> list[Hashable]:
        """The statements that may have made a plain list."""
        return self._keys[id(items)][0] if id(items) in self._keys else []

    def blame(self, changed: Iterable[Any]) -> list[Hashable]:
        """The keys of some objects, and of the paths of the caller's."""
        return [key for item in changed for key in ([item] if isinstance(item, str) else self.keys_of(item))]

    def needs_growth(self, items: list[Any]) -> TraceError:
        """The refusal of a use of a plain list that a growing one allows."""
        work = f"it changes the list on line {user_location().line}"
        return side_effect(work, "that depends on data", "Make the list in the function.", self.keys_of(items))

    def hold(self, array: Array, plan: ListPlan, *, is_read: bool) -> None:
        storage = array.storage
        if storage in self.held or storage.external or not array.writeable:
            self._shared |= {plan, self.held[storage].plan} if storage in self.held else {plan}
        current().record_write(storage)  # so that no loop passes it by value
        self.held.setdefault(storage, Held(storage.value, plan, is_read, user_location()))

    def hold_container(self, item: list[Any] | dict[Any, Any]) -> None:
        self._read.append((item, _identities(item), user_location()))

    def audit(self, returned: Collection[Storage]) -> None:
        """Refuse a finished trace in which a copy did not do for the object itself."""
        for storage, held in self.held.items():
            if storage.value is not held.value:
                construct = "a write to an array that is also in a list whose length depends on data"
                raise refusal(construct, _COPY, held.location)
        for item, before, location in self._read:
            if _identities(item) != before:
                construct = "a change to an item of a list whose length depends on data"
                raise refusal(construct, "Replace the whole item.", location)
        arrays = [held for storage, held in self.held.items() if storage in returned]
        holders = Counter([*self.outliving, *(held.plan for held in arrays)])
        for plan in (*self.outliving, *(held.plan for held in arrays if held.is_read)):
            if plan in self._shared or holders[plan] > 1:
                construct = "a list whose length depends on data, and whose arrays share memory with other results"
                place = next((held.location for held in self.held.values() if held.plan is plan), None)
                raise refusal(f"{construct} or with the caller's", _COPY, place)


def _identities(item: list[Any] | dict[Any, Any]) -> list[int]:
    return [*map(id, (*item, *item.values()) if isinstance(item, dict) else item)]


def lists() -> ListTracker:
    return current().state(ListTracker)
