"""The Python objects that a loop's or a branch's body can reach."""

from __future__ import annotations

import gc
import logging
from collections.abc import Collection, Iterable
from enum import Enum
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ixir.frontend.control.list_tracking import DynamicSequence
from ixir.frontend.errors import internal
from ixir.frontend.mirror.assignments import Entry
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.provenance import Owner, is_library, owner
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.union import TaggedUnion

_ATOMS = frozenset({int, float, complex, bool, str, bytes, range, type(None)})
_OPAQUE = (ModuleType, CodeType, np.generic, np.dtype, np.ufunc, logging.Logger, Enum)


def has_origin(item: Any) -> bool:
    """Whether the item is the twin of one of the caller's objects."""
    return mirror().origin(item) is not None


def attributes(item: Any) -> dict[Any, Any] | None:
    """Those of an instance of one of the user's classes, or of a growing list."""
    return vars(item) if isinstance(item, DynamicSequence) or type(item) in mirror().classes.originals else None


def parts(item: Any) -> list[Any]:
    """The objects that an item holds. What a twin of the caller's holds is the mirror's to watch."""
    kind = type(item)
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


@internal
class Snapshot:
    """All that can be reached from some roots, as it is now."""

    def __init__(self, roots: Iterable[tuple[str, Any]], skipped: Collection[int] = ()) -> None:
        """The objects whose ids are `skipped` may change, and what they hold may not."""
        self.states: dict[int, tuple[str, Any, list[Any]]] = {}  # by id, each with its name and its parts
        self.iterator: str | None = None  # the name of one that can be reached
        pending = list(roots)
        seen = set()
        for name, item in pending:
            if type(item) in _ATOMS or id(item) in seen:
                continue
            seen.add(id(item))
            held = parts(item)
            if id(item) not in skipped:
                self.states[id(item)] = name, item, held
            if hasattr(type(item), "__next__") and is_library(type(item).__module__):
                self.iterator = name if type(item).__module__ in ("builtins", "itertools") else self.iterator
            elif not isinstance(item, Array):
                pending += [(name, part) for part in held if type(part) not in _ATOMS]

    def holds(self, item: Any) -> bool:
        return id(item) in self.states or has_origin(item)


def closure_of(function: Any) -> list[tuple[str, Any]]:
    """What a body can reach apart from globals, by name."""
    if not isinstance(function, FunctionType) or has_origin(function):
        return [("an object", function)]
    cells: tuple[CellType, ...] = function.__closure__ or ()
    return [*zip(function.__code__.co_freevars, cells), ("a default argument", function.__defaults__)]
