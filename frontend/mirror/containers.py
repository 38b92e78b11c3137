"""Twins of tuples, lists, deques, dicts and sets."""

from __future__ import annotations

import copy
import operator
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import takewhile
from numbers import Number
from types import NoneType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.mirror.assignments import assignment_to
from ixir.frontend.mirror.effects import Effect, changes
from ixir.frontend.mirror.guards import Source, same_value
from ixir.frontend.mirror.inputs import pack
from ixir.frontend.provenance import is_library
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.real_objects import MISSING
from ixir.frontend.tracing.tracer import BINARY_OPERATORS, COMPARISONS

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
    if kind is not tuple and is_library(kind.__module__) and not hasattr(kind, "_make"):  # such as `sys.float_info`
        mirror.guards.require_equal(source, mirror.real(source))
        return mirror.real(source)
    elements = _elements(mirror, source)
    return tuple.__new__(kind if is_library(kind.__module__) else mirror.fixed(kind), elements)


class ListTwin:
    """A list that reads the real one only when it must, so that `history.append(x)` needs no guard.

    Everything but appending is done to `data`, which is a list of Python's own.
    """

    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 1.0  # so that NumPy's scalars leave their operators to it

    def __new__(cls, items: Iterable[Any] = (), /, **options: Any) -> Any:
        """A library copies a list by `type(items)(...)`."""
        return object.__new__(cls) if options else list(items)

    def __init__(self, *, load: Callable[[], list[Any]]) -> None:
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

    def __getattr__(self, name: str) -> Any:
        return getattr(self.data if hasattr(list, name) else [], name)

    def __copy__(self) -> Any:
        return self.data.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self.data, memo)

    def __reduce_ex__(self, protocol: object) -> Any:
        return list, (self.data,)

    def append(self, item: Any, /) -> None:
        self._data.append(item)

    def extend(self, others: Iterable[Any], /) -> None:
        self._data.extend(list(others))

    def __iadd__(self, others: Any) -> Any:
        if isinstance(others, Array):
            return self.data + others  # NumPy's addition comes before the list's
        self.extend(others)
        return self

    def __imul__(self, count: Any) -> Any:
        result = self.data
        result *= count
        return self if result is self._data else result

    def changes(self, source: Source) -> Iterator[Effect]:
        kept = self._loaded or []
        if len(self._data) < len(kept) or not all(map(operator.is_, kept, self._data)):
            yield Effect(source, operator.setitem, (slice(None), list(self._data)))
        elif len(self._data) > len(kept):
            yield Effect(source, list.extend, (self._data[len(kept) :],))


def unwrapped(item: Any) -> Any:
    """A list of Python's own in place of a twin, for code that neither keeps it nor asks which one it is."""
    return item.data if isinstance(item, ListTwin) else item


def _forward(name: str, function: Callable[..., Any]) -> None:
    setattr(ListTwin, f"__{name}__", lambda self, *others: function(self.data, *others))


def _reflected(function: Callable[[Any, Any], Any], items: list[Any], other: Any) -> Any:
    return function(other, items)


for _name in (*COMPARISONS, "getitem", "setitem", "delitem", "contains"):
    _forward(_name, getattr(operator, _name))
for _function in (len, iter, reversed, repr):
    _forward(_function.__name__, _function)
for _name in (*BINARY_OPERATORS, "matmul"):
    _forward(_name, pow if _name == "pow" else getattr(operator, f"__{_name}__"))
    _forward(f"r{_name}", partial(_reflected, getattr(operator, f"__{_name}__")))


class AppendedTwin(ListTwin):
    """A list to which the program appends as many items as the data say."""

    def __init__(self, *, path: str, tail: Any) -> None:
        def refuse() -> NoReturn:
            construct = f"a use of `{path}` other than appending, in a call that appends to it depending on data"
            raise refusal(construct, "Collect the items in a list that the function makes, and return that.")

        super().__init__(load=refuse)
        vars(self).update(append=tail.append, extend=tail.extend)


def mirror_list(mirror: Mirror, source: Source) -> Any:
    if (tail := mirror.language.appended_to(source)) is not None:
        return mirror.remember(source, AppendedTwin(path=source.path, tail=tail))
    twin = mirror.remember(source, ListTwin(load=lambda: _elements(mirror, source)))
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


def _base_class(mapping: dict[Any, Any]) -> Any:
    """The class whose methods reach a dict's own entries, past any that the user overrides."""
    return OrderedDict if isinstance(mapping, OrderedDict) else dict


def stored_items(mapping: dict[Any, Any]) -> list[tuple[Any, Any]]:
    return list(_base_class(mapping).items(mapping))


def mirror_keys(mirror: Mirror, source: Source, walk: Callable[[Any], Iterable[Any]] = iter) -> list[Any]:
    """A dict's keys or a set's members, in order. The code looks an object up by its twin."""
    found = mirror.guards.reach(source._replace(role="static"), lambda real: list(walk(real)), source.path)
    keys = mirror.real(found)
    if all(map(_is_own_twin, keys)):
        mirror.guards.require_equal(found, keys)
        return list(keys)
    return _elements(mirror, found)


def _is_own_twin(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(_is_own_twin, key))
    return isinstance(key, str | bytes | Number | np.generic | NoneType)


def mirror_dict(mirror: Mirror, source: Source) -> Any:
    real = mirror.real(source)
    twin = mirror.remember(source, type(real)())
    if isinstance(real, defaultdict):
        twin.default_factory = mirror.reach(source, operator.attrgetter("default_factory"), source.path)
    fill_dict(mirror, source, twin)
    return twin


def fill_dict(mirror: Mirror, source: Source, twin: dict[Any, Any]) -> None:
    mapping = _base_class(twin)
    keys, real_keys = mirror_keys(mirror, source, mapping.keys), list(mapping.keys(mirror.real(source)))
    values = mirror.guards.reach(source, lambda real: list(mapping.values(real)), source.path)
    for position, (key, real_key) in enumerate(zip(keys, real_keys)):
        shown = repr(real_key) if _is_own_twin(real_key) else f"key {position}"
        mapping.__setitem__(twin, key, mirror.reach(values, operator.itemgetter(position), f"{source.path}[{shown}]"))
    before = dict(stored_items(twin))

    def changed() -> Iterator[Effect]:
        now = dict(stored_items(twin))
        # An entry that has moved is taken out and put back.
        pairs = zip(filter(now.__contains__, before), now)
        in_place = {key for key, _ in takewhile(lambda pair: pair[0] is pair[1], pairs)}
        yield from (Effect(source, mapping.__delitem__, (key,)) for key in before if key not in in_place)
        kept = {key: before[key] for key in in_place}
        assignment = assignment_to(twin, lambda key: kept.get(key, MISSING))
        yield from changes(source, kept, now, mapping.__setitem__, mapping.__delitem__, assignment=assignment)

    mirror.watch(changed)


class SetTwin(set[Any]):
    """A set whose members come in the real one's order, which depends on its history, until it gains one."""

    def __init__(self, members: list[Any]) -> None:
        super().__init__(members)
        self._order = members

    def __iter__(self) -> Iterator[Any]:
        return filter(self.__contains__, self._order) if self <= {*self._order} else super().__iter__()

    def pop(self) -> Any:
        self.remove(first := next(iter(self), MISSING))
        return first

    def __reduce__(self) -> tuple[Any, ...]:
        return set, ([*self],)

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, self))}}}" if self else "set()"


def mirror_set(mirror: Mirror, source: Source) -> Any:
    members = mirror_keys(mirror, source)
    before = set(members)
    twin = mirror.remember(source, set(members) if all(map(operator.is_, before, members)) else SetTwin(members))

    def changed() -> Iterator[Effect]:
        if before != twin:
            yield Effect(source, set.symmetric_difference_update, ([*before ^ twin],))

    mirror.watch(changed)
    return twin
