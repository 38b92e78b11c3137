"""Finding again, on each call, every Python object that the trace read, and seeing that it still fits."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from numbers import Number
from operator import is_, itemgetter
from typing import Any, Literal, NamedTuple, TypeAlias, cast

import numpy as np

from ixir.frontend.memory.host import Group, overlap_groups
from ixir.frontend.mirror.signatures import FLAGS, signature
from ixir.frontend.tracing.real_objects import MISSING

Fetch: TypeAlias = Callable[[Any], Any]
Condition: TypeAlias = Callable[[Any], Any]
Role: TypeAlias = Literal["argument", "captured", "static"]
# From a call's arguments to its objects by slot, or else to the path of something that no longer fits.
Bind: TypeAlias = Callable[[Sequence[Any]], list[Any] | str]

_FEW = 4
FUNCTION_PARTS = ("__defaults__", "__kwdefaults__", "__dict__")


def same_value(a: Any, b: Any) -> bool:
    """Equality that tells 1 from 1.0 and 0.0 from -0.0, and finds NaN equal to itself."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, float | complex | np.ndarray | np.generic):
        x, y = np.asarray(a), np.asarray(b)
        return bool(x.shape == y.shape and x.dtype == y.dtype and x.tobytes() == y.tobytes())
    if isinstance(a, tuple | list | set | frozenset):
        return len(a) == len(b) and (all(map(is_, a, b)) or all(map(same_value, a, b)))
    if isinstance(a, dict):
        return same_value([*a.items()], [*b.items()])
    # Equal ranges may end at different stops, equal decimals have different digits, and equal dtypes other types.
    return bool(a == b) and (isinstance(a, int) or not isinstance(a, range | Number | np.dtype) or repr(a) == repr(b))


def picker(slots: Sequence[int]) -> Callable[[list[Any]], tuple[Any, ...]]:
    if len(slots) > 1:
        return itemgetter(*slots)
    return (lambda objects: (objects[slots[0]],)) if slots else lambda objects: ()


class Source(NamedTuple):
    """Where the trace found an object."""

    slot: int  # its position in the list of a call's objects
    path: str
    role: Role


class Guards:
    """Writes one straight-line Python function, since every call runs it.

    Slot `n` is its variable `o<n>`. The slots start with the call's arguments, and each fetch adds one.
    """

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.objects: list[Any] = [*arguments, MISSING]  # as the trace saw them; the last is any global's parent
        self.root = len(arguments)
        self._names: dict[str, Any] = {"ndarray": np.ndarray, "signature": signature, f"o{self.root}": MISSING}
        self._lines = [
            f"if len(arguments) != {self.root}: return 'the number of arguments'",
            f"[{', '.join(f'o{slot}' for slot in range(self.root))}] = arguments",
        ]
        self._signed: dict[int, int | None] = {}  # by slot, the line that tests it
        self._distinct: list[int] = []
        for slot in range(self.root):
            self.require_signature(Source(slot, "an argument", "argument"))

    def _name(self, item: Any) -> str:
        name = f"c{len(self._names)}"
        self._names[name] = item
        return name

    def _test(self, condition: str, path: str) -> None:
        self._lines.append(f"if not ({condition}): return {path!r}")

    def reach(self, parent: Source, fetch: Fetch, path: str) -> Source:
        return self.reach_together([parent], fetch, path)

    def reach_together(self, parents: Sequence[Source], fetch: Callable[..., Any], path: str) -> Source:
        self.objects.append(fetch(*(self.objects[parent.slot] for parent in parents)))
        given = ", ".join(f"o{parent.slot}" for parent in parents)
        self._lines.append(f"o{len(self.objects) - 1} = {self._name(fetch)}({given})")
        return Source(len(self.objects) - 1, path, parents[0].role)

    def entry(self, namespace: Mapping[str, Any], name: str, path: str) -> Source:
        """What a module or a class holds under a name, or `MISSING`."""
        if sys.version_info >= (3, 15) and isinstance(lazy := namespace.get(name), types.LazyImportType):
            cast(dict[str, Any], namespace)[name] = lazy.resolve()  # as Python does at the name's first use
        self.objects.append(namespace.get(name, MISSING))
        self._lines.append(f"o{len(self.objects) - 1} = {self._name(namespace)}.get({name!r}, o{self.root})")
        return Source(len(self.objects) - 1, path, "captured")

    def constant(self, item: Any, path: str) -> Source:
        """A slot for an object that is the same on every call."""
        slot = len(self.objects)
        self.objects.append(item)
        self._names[f"o{slot}"] = item
        if not isinstance(item, np.ndarray):
            self._signed[slot] = None
        return Source(slot, path, "captured")

    def require(self, source: Source, holds: Condition) -> None:
        self.require_together([source], holds)

    def require_state(self, holds: Callable[[], Any], path: str) -> None:
        """A condition on something that is in no slot, such as a setting."""
        self._test(f"{self._name(holds)}()", path)

    def require_together(self, sources: Sequence[Source], holds: Callable[..., Any]) -> None:
        self._test(f"{self._name(holds)}({', '.join(f'o{source.slot}' for source in sources)})", sources[0].path)

    def require_identical(self, source: Source) -> None:
        if self._signed.get(source.slot) == len(self._lines) - 1:
            self._lines.pop()  # identity implies the outline
        self._test(f"o{source.slot} is {self._name(self.objects[source.slot])}", source.path)

    def require_equal(self, source: Source, seen: Any) -> None:
        item, name = f"o{source.slot}", self._name(seen)
        self._test(f"{item} is {name} or {self._name(same_value)}({item}, {name})", source.path)

    def require_function(self, source: Source) -> None:
        """The same code over the same globals, with nothing in the parts that are empty now."""
        item, seen = f"o{source.slot}", self.objects[source.slot]
        same = [f"{item}.{name} is {self._name(getattr(seen, name))}" for name in ("__code__", "__globals__")]
        empty = [f"not {item}.{name}" for name in FUNCTION_PARTS if not getattr(seen, name)]
        self._test(" and ".join([*same, *empty]), source.path)

    def require_signature(self, source: Source) -> None:
        if source.slot in self._signed:
            return
        item, seen = f"o{source.slot}", signature(self.objects[source.slot])
        test = f"signature({item}) == {self._name(seen)}"
        if isinstance(seen, tuple) and seen[0] is not int:
            dtype, shape, strides, flags = seen
            same = f"{item}.dtype is {self._name(dtype)} and {item}.shape == {shape} and {item}.strides == {strides}"
            test = f"type({item}) is ndarray and {same} and {item}.flags.num & {FLAGS} == {flags} or {test}"
        elif isinstance(seen, type) and seen is not int:
            test = f"type({item}) is {self._name(seen)}"
        self._signed[source.slot] = len(self._lines)
        self._test(test, source.path)

    def require_distinct(self, source: Source) -> None:
        self._distinct.append(source.slot)

    def require_same(self, source: Source, first: Source) -> None:
        self._test(f"o{source.slot} is o{first.slot}", source.path)

    def require_overlaps(self, slots: Sequence[int], written: Sequence[int]) -> tuple[Group, ...]:
        """Require the arrays in these slots to overlap the written ones, given by position, as they do now."""
        groups = overlap_groups([self.objects[slot] for slot in slots], written)
        if written and len(slots) > 1:
            arrays = [f"o{slot}" for slot in slots]
            test = f"{self._name(overlap_groups)}([{', '.join(arrays)}], {list(written)}) == {groups}"
            # Distinct arrays that own their memory cannot overlap.
            owners = " and ".join(f"{array}.base is None" for array in arrays)
            self._test(test if groups else f"{owners} or {test}", "how the arrays overlap")
        return groups

    def compile(self) -> Bind:
        """End the trace. The function keeps none of its objects alive but those that it compares with."""
        by_type: dict[type, list[int]] = {}
        for slot in self._distinct:
            item = self.objects[slot]
            by_type.setdefault(np.ndarray if isinstance(item, np.ndarray) else type(item), []).append(slot)
        for slots in by_type.values():
            pairs = " and ".join(f"o{a} is not o{b}" for a, b in combinations(slots[: _FEW + 1], 2))
            count = f"len({{{', '.join(f'id(o{slot})' for slot in slots)}}}) == {len(slots)}"
            if pairs:
                self._test(pairs if len(slots) <= _FEW else count, "which objects are the same")
        body = [*self._lines, f"return [{', '.join(f'o{slot}' for slot in range(len(self.objects)))}]"]
        exec("\n    ".join(["def bind(arguments):", *body]), self._names)
        bind: Bind = self._names.pop("bind")
        return bind
