"""Finding the Python objects that the body of a loop or a branch can reach."""

from __future__ import annotations

import gc
import logging
from collections.abc import Collection, Iterable
from enum import Enum
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ixir.frontend.control.list_tracking import DynamicSequence
from ixir.frontend.errors import internal
from ixir.frontend.mirror.assignments import Entry
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.provenance import Owner, is_library, owner
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.numbers import Number, WideInt
from ixir.frontend.tracing.union import TaggedUnion

_ATOMS = frozenset({int, float, complex, bool, str, bytes, range, type(None)})
_OPAQUE = (ModuleType, CodeType, np.generic, np.dtype, np.ufunc, logging.Logger, Enum)


def has_origin(item: Any) -> bool:
    """Say whether the item is the twin of one of the caller's objects."""
    return mirror().origin(item) is not None


def attributes(item: Any) -> dict[Any, Any] | None:
    """Return the `__dict__` of a dynamic list, a wide int or an instance of the user's class, or else None."""
    has_own = isinstance(item, DynamicSequence | WideInt) or type(item) in mirror().classes.originals
    return vars(item) if has_own else None


def referents(item: Any) -> list[Any]:
    """Return the objects that an item holds. The list changes whenever the item does.

    It is empty for the twin of a caller's object, which the mirror watches.
    """
    kind = type(item)
    if kind is Number:  # the commonest, in a table that is a list of lists
        return []
    if isinstance(item, TaggedUnion):
        return list(item.alternatives)
    if isinstance(item, Entry):
        return [item.cell_contents]
    if isinstance(item, Array):
        return [item.layout, item.writeable, item.storage]
    if isinstance(item, _OPAQUE) or has_origin(item):
        return []
    if isinstance(item, FunctionType):
        return [item.__closure__, item.__defaults__, item.__kwdefaults__, *vars(item).values()]
    if isinstance(item, BuiltinFunctionType):
        return [item.__self__]
    if isinstance(item, type):
        return [] if is_library(item.__module__) else [*vars(item).values()]
    if isinstance(item, dict):
        return [*item, *item.values()]
    if (held := attributes(item)) is not None:
        return [kind, *held, *held.values(), *(item if isinstance(item, tuple) else ())]
    if owner(kind.__module__) is Owner.IXIR:
        return [vars(item).get("__wrapped__")] if kind.__dictoffset__ else []
    if isinstance(item, np.ndarray | bytearray):
        return [bytes(item)]
    if kind.__dictoffset__ and any("__dict__" in vars(base) for base in kind.__mro__):  # a `TypeVar` hides its own
        object.__getattribute__(item, "__dict__")  # Python makes it on demand, which would look like a change
    return gc.get_referents(item)


class ObjectState(NamedTuple):
    name: str  # of the root that leads to it
    item: Any
    referents: list[Any]


@internal
class Snapshot:
    """The objects that can be reached from some named roots, each with what it holds now."""

    def __init__(self, roots: Iterable[tuple[str, Any]], skipped: Collection[int] = ()) -> None:
        """The objects whose ids are `skipped` are not recorded, but what they hold is."""
        self.states: dict[int, ObjectState] = {}  # by id
        self.iterator: str | None = None  # names a root that leads to a built-in iterator, whose state cannot be seen
        pending = list(roots)
        seen = set()
        for name, item in pending:
            kind = type(item)
            if kind in _ATOMS or id(item) in seen:
                continue
            seen.add(id(item))
            held = referents(item)
            if id(item) not in skipped:
                self.states[id(item)] = ObjectState(name, item, held)
            if hasattr(kind, "__next__") and is_library(kind.__module__):
                if kind.__module__ in ("builtins", "itertools"):
                    self.iterator = name
            elif not isinstance(item, Array):
                pending += [(name, part) for part in held if type(part) not in _ATOMS]

    def holds(self, item: Any) -> bool:
        """Say whether the item is older than the snapshot, as all of the caller's objects are."""
        return id(item) in self.states or has_origin(item)


def closure_of(function: Any) -> list[tuple[str, Any]]:
    """Return the named roots of what a body can reach, apart from its globals."""
    if not isinstance(function, FunctionType) or has_origin(function):
        return [("an object", function)]
    cells: tuple[CellType, ...] = function.__closure__ or ()
    return [*zip(function.__code__.co_freevars, cells), ("a default argument", function.__defaults__)]
