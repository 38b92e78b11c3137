"""Finding the lists that must be dynamic, and making sure that the program cannot tell them from Python's.

A list starts as Python's own, a *plain* list. If a loop or a branch that changes it can neither stay in the graph nor
be left to Python, the trace restarts, and the statement that made the list now makes a `DynamicList`.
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
    """A sequence whose length only the run knows: what this folder needs of a `DynamicList`."""

    __slots__ = ()

    @property
    def dim(self) -> Dim:
        raise NotImplementedError

    @property
    def family(self) -> Hashable:
        """A key that is equal for sequences that differ only in their buffers' values."""
        raise NotImplementedError

    def __getitem__(self, position: Any) -> Any:
        raise NotImplementedError


class Capacity(NamedTuple):
    site: int  # its position among the trace memory's capacities
    rows: int


class CopiedArray(NamedTuple):
    """An array of which a dynamic list has a copy, where Python's list would hold the array itself."""

    value: Value  # when it was copied
    plan: ListPlan
    is_read: bool  # whether it was read from the list, and not put into it
    location: Location


class ListTracker:
    """One trace's record of its lists.

    It knows the statement that made each plain list, so that a refusal can blame that statement. It also knows each
    object that a dynamic list has copied, so that it can refuse a trace in which the copy would show.
    """

    def __init__(self) -> None:
        self.most_trips: list[int] = []  # the most iterations of each `for` that is being traced
        self.whiles = 0  # how many are being traced
        self.capacities: dict[ListPlan, Capacity] = {}
        self.epilogue: list[Callable[[list[Any]], None]] = []  # see `Traced.epilogue`
        self.copied: dict[Storage, CopiedArray] = {}
        self.latest_literal: Any = None  # the last list or dict that was written out where it is appended
        self.is_returning = False  # whether the caller gets any dynamic list
        self.outliving: list[ListPlan] = []  # one for each list of arrays that the caller gets
        self._keys: dict[int, tuple[list[Hashable], Any]] = {}  # by the id of each plain list, which is kept alive
        self._shared: set[ListPlan] = set()  # those with an array that the caller or another item has too
        self._containers: list[tuple[Any, list[int], Location]] = []  # as they were read from a dynamic list

    def note_plain(self, items: Any, *keys: Hashable) -> None:
        """Record the statements that may have made a plain list."""
        self._keys[id(items)] = list(keys), items

    def keys_of(self, items: Any) -> list[Hashable]:
        """Return the statements that may have made a plain list."""
        return self._keys[id(items)][0] if id(items) in self._keys else []

    def blame(self, changed: Iterable[Any]) -> list[Hashable]:
        """Return the keys of the changed lists. One of the caller's is given by its path, which is its key."""
        return [key for item in changed for key in ([item] if isinstance(item, str) else self.keys_of(item))]

    def needs_dynamic_list(self, items: list[Any]) -> TraceError:
        """Return the refusal of a change to a plain list, which a restart with a dynamic list will lift."""
        work = f"it changes the list on line {user_location().line}"
        return side_effect(work, "that depends on data", "Make the list in the function.", self.keys_of(items))

    def note_copy(self, array: Array, plan: ListPlan, *, is_read: bool) -> None:
        """Record that an array was copied into a dynamic list, or out of one."""
        storage = array.storage
        if storage in self.copied:
            self._shared |= {plan, self.copied[storage].plan}
        elif storage.external or not array.writeable:
            self._shared.add(plan)
        current().record_write(storage)  # so that no loop passes it by value
        self.copied.setdefault(storage, CopiedArray(storage.value, plan, is_read, user_location()))

    def nest(self, inner: ListPlan, outer: ListPlan) -> None:
        """Record that one list holds copies of another's arrays."""
        if inner in self._shared:
            self._shared.add(outer)

    def is_copy(self, array: Array) -> bool:
        """Say whether an array was read from a list, where Python would have given the one that was put in."""
        return array.storage in self.copied and self.copied[array.storage].is_read

    def note_container(self, item: list[Any] | dict[Any, Any]) -> None:
        """Record that a list or a dict was copied out of a dynamic list."""
        self._containers.append((item, _identities(item), user_location()))

    def require_copies_unseen(self, returned: Collection[Storage]) -> None:
        """Refuse a finished trace if the program or its caller could observe that dynamic lists store copies."""
        for storage, copy in self.copied.items():
            if storage.value is not copy.value:
                construct = "a write to an array that is also in a list whose length depends on data"
                raise refusal(construct, _COPY, copy.location)
        for item, before, location in self._containers:
            if _identities(item) != before:
                construct = "a change to an item of a list whose length depends on data"
                raise refusal(construct, "Replace the whole item.", location)
        # The caller gets copies in the outliving lists, and in the returned arrays that were read from a list.
        arrays = [copy for storage, copy in self.copied.items() if storage in returned]
        results = Counter([*self.outliving, *(copy.plan for copy in arrays)])
        for plan in (*self.outliving, *(copy.plan for copy in arrays if copy.is_read)):
            if plan in self._shared or results[plan] > 1:
                construct = "a list whose length depends on data, and whose arrays share memory with other results"
                place = next((copy.location for copy in self.copied.values() if copy.plan is plan), None)
                raise refusal(f"{construct} or with the caller's", _COPY, place)


def _identities(item: list[Any] | dict[Any, Any]) -> list[int]:
    return [*map(id, (*item, *item.values()) if isinstance(item, dict) else item)]


def lists() -> ListTracker:
    """Return the running trace's tracker."""
    return current().state(ListTracker)
