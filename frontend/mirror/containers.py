"""Twins of tuples, lists, deques, dicts and sets."""

from __future__ import annotations

import operator
from collections import OrderedDict, UserList, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import takewhile
from numbers import Number
from types import NoneType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ixir.frontend.control.places import assignment_to
from ixir.frontend.errors import is_library, refusal
from ixir.frontend.mirror.effects import Effect, changes
from ixir.frontend.mirror.guards import MISSING, Source, same_value
from ixir.frontend.mirror.inputs import pack

if TYPE_CHECKING:
    from ixir.frontend.mirror.mirror import Mirror

_LONGEST_UNPACKED = 32


def _elements(mirror: Mirror, source: Source) -> list[Any]:
    count = len(mirror.real(source))
    mirror.guards.require(source, lambda items: len(items) == count)
    if count > _LONGEST_UNPACKED and (array := pack(mirror.real(source))) is not None:
        if mirror.varies(source, array):
            return mirror.inputs.packed(source)
        numbers = list(mirror.real(source))
        mirror.guards.require(source, lambda now: all(map(operator.is_, now, numbers)) or same_value(pack(now), array))
        return numbers
    return [mirror.reach(source, operator.itemgetter(i), f"{source.path}[{i}]") for i in range(count)]


def mirror_tuple(mirror: Mirror, source: Source) -> Any:
    kind = type(mirror.real(source))
    elements = _elements(mirror, source)
    if not is_library(kind.__module__):
        return tuple.__new__(mirror.fixed(kind), elements)
    return kind._make(elements) if hasattr(kind, "_make") else tuple(elements)


class ListTwin(UserList[Any]):
    """A list that reads the real one only when it must, so that `history.append(x)` needs no guard."""

    def __init__(self, load: Callable[[], list[Any]]) -> None:
        self._load = load
        self._data: list[Any] = []  # before loading, what has been appended
        self._loaded: list[Any] | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list

    @property
    def data(self) -> list[Any]:
        if self._loaded is None:
            self._loaded = self._load()
            self._data[:0] = self._loaded
        return self._data

    @data.setter
    def data(self, new: list[Any]) -> None:
        self._data = new

    def __iter__(self) -> Iterator[Any]:
        return iter(self.data)

    def __copy__(self) -> Any:
        return self.data.copy()

    def copy(self) -> Any:
        return self.data.copy()

    def __reduce_ex__(self, protocol: object) -> Any:
        return list, (self.data,)

    def append(self, item: Any) -> None:
        self._data.append(item)

    def extend(self, other: Iterable[Any]) -> None:
        self._data.extend(list(other))

    def __iadd__(self, other: Iterable[Any]) -> ListTwin:
        self.extend(other)
        return self

    def changes(self, source: Source) -> Iterator[Effect]:
        kept = self._loaded or []
        if len(self._data) < len(kept) or not all(map(operator.is_, kept, self._data)):
            yield Effect(source, operator.setitem, (slice(None), list(self._data)))
        elif len(self._data) > len(kept):
            yield Effect(source, list.extend, (self._data[len(kept) :],))


class AppendedTwin(ListTwin):
    """A list to which the program appends as many items as the data say."""

    def __init__(self, path: str, tail: Any) -> None:
        def refuse() -> NoReturn:
            construct = f"a use of `{path}` other than appending, in a call that appends to it depending on data"
            raise refusal(construct, "Collect the items in a list that the function makes, and return that.")

        super().__init__(refuse)
        vars(self).update(append=tail.append, extend=tail.extend)


def mirror_list(mirror: Mirror, source: Source) -> Any:
    if (tail := mirror.tail_of(source)) is not None:
        return mirror.remember(source, AppendedTwin(source.path, tail))
    twin = mirror.remember(source, ListTwin(lambda: _elements(mirror, source)))
    mirror.watch(lambda: twin.changes(source))
    if mirror.eager and source.role == "argument":
        len(twin)
    return twin


def mirror_deque(mirror: Mirror, source: Source) -> Any:
    most = mirror.real(source).maxlen
    mirror.guards.require(source, lambda real: real.maxlen == most)
    twin = mirror.remember(source, deque(maxlen=most))
    twin += (before := _elements(mirror, source))

    def changed() -> Iterator[Effect]:
        if len(twin) != len(before) or not all(map(operator.is_, twin, before)):
            yield Effect(source, _refill, (list(twin),))

    mirror.watch(changed)
    return twin


def _refill(queue: deque[Any], items: list[Any]) -> None:
    queue.clear()
    queue.extend(items)


def _storage(mapping: dict[Any, Any]) -> Any:
    """The class whose methods reach a dict's own entries, past any that the user overrides."""
    return OrderedDict if isinstance(mapping, OrderedDict) else dict


def stored_items(mapping: dict[Any, Any]) -> list[tuple[Any, Any]]:
    return list(_storage(mapping).items(mapping))


def _entry(key: Any, mapping: dict[Any, Any]) -> Any:
    return dict.__getitem__(mapping, key)


def _key(mirror: Mirror, key: Any) -> Any:
    """The code looks an object up by its twin."""
    if type(key) is tuple:
        return tuple(_key(mirror, part) for part in key)
    return key if isinstance(key, str | bytes | Number | np.generic | NoneType) else mirror.fixed(key)


def mirror_dict(mirror: Mirror, source: Source) -> Any:
    real = mirror.real(source)
    twin = mirror.remember(source, type(real)())
    if isinstance(real, defaultdict):
        twin.default_factory = mirror.reach(source, operator.attrgetter("default_factory"), source.path)
    fill_dict(mirror, source, twin)
    return twin


def fill_dict(mirror: Mirror, source: Source, twin: dict[Any, Any]) -> None:
    storage = _storage(twin)
    keys = list(storage.keys(mirror.real(source)))
    mirror.guards.require(source, lambda real: list(storage.keys(real)) == keys)
    for key in keys:
        entry = mirror.reach(source, partial(_entry, key), f"{source.path}[{key!r}]")
        storage.__setitem__(twin, _key(mirror, key), entry)
    before = dict(stored_items(twin))

    def changed() -> Iterator[Effect]:
        now = dict(stored_items(twin))
        # An entry that has moved is taken out and put back.
        pairs = zip(filter(now.__contains__, before), now)
        in_place = {key for key, _ in takewhile(lambda pair: pair[0] is pair[1], pairs)}
        yield from (Effect(source, storage.__delitem__, (key,)) for key in before if key not in in_place)
        kept = {key: before[key] for key in in_place}
        assignment = assignment_to(twin, lambda key: kept.get(key, MISSING))
        yield from changes(source, kept, now, storage.__setitem__, storage.__delitem__, assignment=assignment)

    mirror.watch(changed)


def mirror_set(mirror: Mirror, source: Source) -> Any:
    mirror.guards.require(source, set(mirror.real(source)).__eq__)
    before = {_key(mirror, item) for item in mirror.real(source)}
    twin = mirror.remember(source, set(before))

    def changed() -> Iterator[Effect]:
        if before != twin:
            yield Effect(source, set.symmetric_difference_update, ([*before ^ twin],))

    mirror.watch(changed)
    return twin
