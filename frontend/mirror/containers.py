"""Twins of tuples, lists, deques, dicts and sets.

Each holds the twins of the real container's items, under guards on its length or its keys. What differs from that
when the function ends becomes mutations. A list is read only when it must be, and the others at once.
"""

from __future__ import annotations

import copy
import operator
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from numbers import Number
from types import NoneType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.mirror.assignments import assignment_to
from ixir.frontend.mirror.guards import Source, same_value
from ixir.frontend.mirror.inputs import pack
from ixir.frontend.mirror.mutations import Mutation, changes
from ixir.frontend.provenance import is_library
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.real_objects import MISSING
from ixir.frontend.tracing.tracer import BINARY_OPERATORS, COMPARISONS

if TYPE_CHECKING:
    from ixir.frontend.mirror.mirror import Mirror

_LONGEST_UNPACKED = 32  # a longer sequence of numbers has one guard or one input, and not one for each number


def _item_twins(mirror: Mirror, source: Source) -> list[Any]:
    """Return the twins of a sequence's items, and guard its length."""
    real = mirror.real(source)
    count = len(real)
    mirror.guards.require(source, lambda now: len(now) == count)
    packed = pack(real) if count > _LONGEST_UNPACKED else None
    if packed is None:
        return [mirror.reach(source, operator.itemgetter(i), f"{source.path}[{i}]") for i in range(count)]
    if mirror.varies(source, packed):
        return mirror.inputs.packed(source)
    numbers = list(real)
    mirror.guards.require(source, lambda now: _are_identical(now, numbers) or same_value(pack(now), packed))
    return numbers


def _are_identical(first: Iterable[Any], second: Iterable[Any]) -> bool:
    """Say whether two sequences have the same objects, as far as the shorter one goes."""
    return all(map(operator.is_, first, second))


def mirror_tuple(mirror: Mirror, source: Source) -> Any:
    real = mirror.real(source)
    kind = type(real)
    is_users = not is_library(kind.__module__)
    if not (kind is tuple or is_users or hasattr(kind, "_make")):  # such as `sys.float_info`, which is a constant
        mirror.guards.require_equal(source, real)
        return real
    items = _item_twins(mirror, source)
    return tuple.__new__(mirror.fixed(kind) if is_users else kind, items)


class ListTwin:
    """A list that reads the real one only when it must, so that `history.append(x)` needs no guard.

    Appending goes to `_items`. Anything else goes through `data`, which first puts the real list's items in front.
    """

    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 1.0  # so that NumPy's scalars leave their operators to it

    def __new__(cls, items: Iterable[Any] = (), /, **options: Any) -> Any:
        """Give a library a plain list when it copies one by `type(items)(...)`. The mirror passes only keywords."""
        return object.__new__(cls) if options else list(items)

    def __init__(self, *, load: Callable[[], list[Any]]) -> None:
        self._load = load
        self._items: list[Any] = []
        self._loaded: list[Any] | None = None  # the twins of the real list's items, once they have been read

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list

    @property
    def data(self) -> list[Any]:
        """All the items, in a list of Python's own."""
        if self._loaded is None:
            self._loaded = self._load()
            self._items[:0] = self._loaded
        return self._items

    def __getattr__(self, name: str) -> Any:
        # For a name that lists lack, an empty one raises Python's error, and nothing need be loaded.
        return getattr(self.data if hasattr(list, name) else [], name)

    def __copy__(self) -> Any:
        return self.data.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self.data, memo)

    def __reduce_ex__(self, protocol: object) -> Any:
        return list, (self.data,)

    def append(self, item: Any, /) -> None:
        self._items.append(item)

    def extend(self, others: Iterable[Any], /) -> None:
        self._items.extend(list(others))

    def __iadd__(self, others: Any) -> Any:
        if isinstance(others, Array):
            return self.data + others  # NumPy's addition comes before the list's
        self.extend(others)
        return self

    def __imul__(self, count: Any) -> Any:
        result = self.data
        result *= count
        return self if result is self._items else result

    def changes(self, source: Source) -> Iterator[Mutation]:
        """Yield a mutation that extends the real list if that is enough, and otherwise one that refills it."""
        before = self._loaded or []
        if len(self._items) < len(before) or not _are_identical(before, self._items):
            yield Mutation(source, operator.setitem, (slice(None), list(self._items)))
        elif len(self._items) > len(before):
            yield Mutation(source, list.extend, (self._items[len(before) :],))


def _forward_to_items(name: str, function: Callable[..., Any]) -> None:
    setattr(ListTwin, f"__{name}__", lambda self, *others: function(self.data, *others))


def _reflected(function: Callable[[Any, Any], Any], items: list[Any], other: Any) -> Any:
    return function(other, items)


def _define_list_operators() -> None:
    """Give `ListTwin` even the operators that lists lack, so that the other operand meets a real list."""
    for name in (*COMPARISONS, "getitem", "setitem", "delitem", "contains"):
        _forward_to_items(name, getattr(operator, name))
    for function in (len, iter, reversed, repr):
        _forward_to_items(function.__name__, function)
    for name in (*BINARY_OPERATORS, "matmul"):
        binary = getattr(operator, f"__{name}__")
        _forward_to_items(name, pow if name == "pow" else binary)  # the builtin takes a modulus too
        _forward_to_items(f"r{name}", partial(_reflected, binary))


_define_list_operators()


def unwrapped(item: Any) -> Any:
    """Return a plain list in place of a twin, for code that neither keeps it nor asks which one it is."""
    return item.data if isinstance(item, ListTwin) else item


class AppendedTwin(ListTwin):
    """A list that gains a number of items that depends on data. They go to `tail`, and any other use is refused."""

    def __init__(self, *, path: str, tail: Any) -> None:
        def refuse() -> NoReturn:
            construct = f"a use of `{path}` other than appending, in a call that appends to it depending on data"
            raise refusal(construct, "Collect the items in a list that the function makes, and return that.")

        super().__init__(load=refuse)
        vars(self).update(append=tail.append, extend=tail.extend)


def mirror_list(mirror: Mirror, source: Source) -> Any:
    if (tail := mirror.language.appended_to(source)) is not None:
        return mirror.remember(source, AppendedTwin(path=source.path, tail=tail))
    twin = mirror.remember(source, ListTwin(load=lambda: _item_twins(mirror, source)))
    mirror.watch(lambda: twin.changes(source))
    if mirror.eager and source.role == "argument":
        len(twin)  # loads it
    return twin


def mirror_deque(mirror: Mirror, source: Source) -> Any:
    maxlen = mirror.real(source).maxlen
    mirror.guards.require(source, lambda real: real.maxlen == maxlen)
    twin = mirror.remember(source, deque(maxlen=maxlen))
    before = _item_twins(mirror, source)
    twin.extend(before)

    def changed() -> Iterator[Mutation]:
        if len(twin) != len(before) or not _are_identical(twin, before):
            yield Mutation(source, _refill, (list(twin),))

    mirror.watch(changed)
    return twin


def _refill(queue: deque[Any], items: list[Any]) -> None:
    queue.clear()
    queue.extend(items)


def _builtin_dict(mapping: dict[Any, Any]) -> Any:
    """Return the class whose methods reach a dict's own entries, past any that the user overrides."""
    return OrderedDict if isinstance(mapping, OrderedDict) else dict


def stored_items(mapping: dict[Any, Any]) -> list[tuple[Any, Any]]:
    return list(_builtin_dict(mapping).items(mapping))


def mirror_keys(mirror: Mirror, source: Source, walk: Callable[[Any], Iterable[Any]] = iter) -> list[Any]:
    """Return the twins of a dict's keys or a set's members, in order. Numbers among them are never run-time values."""
    found = mirror.guards.reach(source._replace(role="static"), lambda real: list(walk(real)), source.path)
    keys = mirror.real(found)
    if all(map(_is_plain_key, keys)):
        mirror.guards.require_equal(found, keys)
        return list(keys)
    return _item_twins(mirror, found)


def _is_plain_key(key: Any) -> bool:
    """Say whether a key is its own twin, and can be guarded by equality."""
    if type(key) is tuple:
        return all(map(_is_plain_key, key))
    return isinstance(key, str | bytes | Number | np.generic | NoneType)


def mirror_dict(mirror: Mirror, source: Source) -> Any:
    real = mirror.real(source)
    twin = mirror.remember(source, type(real)())
    if isinstance(real, defaultdict):
        twin.default_factory = mirror.reach(source, operator.attrgetter("default_factory"), source.path)
    fill_dict(mirror, source, twin)
    return twin


def fill_dict(mirror: Mirror, source: Source, twin: dict[Any, Any]) -> None:
    """Give an empty twin the twins of a real dict's entries, and watch it for changes."""
    builtin = _builtin_dict(twin)
    keys = mirror_keys(mirror, source, builtin.keys)
    real_keys = list(builtin.keys(mirror.real(source)))
    values = mirror.guards.reach(source, lambda real: list(builtin.values(real)), source.path)
    for position, (key, real_key) in enumerate(zip(keys, real_keys)):
        shown = repr(real_key) if _is_plain_key(real_key) else f"key {position}"
        value = mirror.reach(values, operator.itemgetter(position), f"{source.path}[{shown}]")
        builtin.__setitem__(twin, key, value)
    mirror.watch(partial(_dict_changes, source, dict(stored_items(twin)), twin))


def _dict_changes(source: Source, before: dict[Any, Any], twin: dict[Any, Any]) -> Iterator[Mutation]:
    """Yield the mutations that give the real dict the twin's entries, in the twin's order."""
    builtin, now = _builtin_dict(twin), dict(stored_items(twin))
    # The entries that lead in their old order stay where they are. The others are taken out and put back.
    in_place = {}
    for old_key, new_key in zip((key for key in before if key in now), now):
        if old_key is not new_key:
            break
        in_place[old_key] = before[old_key]
    for key in before:
        if key not in in_place:
            yield Mutation(source, builtin.__delitem__, (key,))
    assignment = assignment_to(twin, lambda key: in_place.get(key, MISSING))
    yield from changes(source, in_place, now, builtin.__setitem__, builtin.__delitem__, assignment=assignment)


class SetTwin(set[Any]):
    """A set that iterates in the real one's order until it gains a member. A set's order depends on its history."""

    def __init__(self, members: list[Any]) -> None:
        super().__init__(members)
        self._order = members

    def __iter__(self) -> Iterator[Any]:
        return filter(self.__contains__, self._order) if self <= {*self._order} else super().__iter__()

    def pop(self) -> Any:
        first = next(iter(self), MISSING)
        self.remove(first)  # raises `KeyError` if the set is empty
        return first

    def __reduce__(self) -> tuple[Any, ...]:
        return set, ([*self],)

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, self))}}}" if self else "set()"


def mirror_set(mirror: Mirror, source: Source) -> Any:
    members = mirror_keys(mirror, source)
    before = set(members)
    keeps_order = _are_identical(before, members)
    twin = mirror.remember(source, set(members) if keeps_order else SetTwin(members))

    def changed() -> Iterator[Mutation]:
        if before != twin:
            yield Mutation(source, set.symmetric_difference_update, ([*before ^ twin],))

    mirror.watch(changed)
    return twin
