"""Real objects for code that cannot take twins and tracers."""

from __future__ import annotations

import enum
import numbers
import pathlib
import re
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ixir.frontend.ir.graph import bounds, capacity
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.numbers import Number
from ixir.frontend.tracing.specialisation import can_specialise
from ixir.frontend.tracing.tracer import Tracer

_LARGEST_LOOK_ALIKE = 1 << 24  # elements
_IMMUTABLE = (
    str, bytes, bool, range, frozenset, numbers.Number, enum.Enum, pathlib.PurePath, re.Pattern, np.dtype,
    np.generic, types.NoneType, types.EllipsisType, types.NotImplementedType,
)  # fmt: skip
# In place of an attribute, an entry or a variable that is not there.
MISSING: Any = type("Missing", (), {"__repr__": lambda self: "<missing>"})()


class Proxy:
    """Stands for a library's object in traced code."""

    def __init__(self, original: Any) -> None:
        vars(self)["__ixir_original__"] = original


def original(item: Any) -> Any:
    """Return the object behind a proxy, and any other object unchanged."""
    return vars(item)["__ixir_original__"] if isinstance(item, Proxy) else item


def is_immutable(item: Any) -> bool:
    return item is MISSING or isinstance(item, _IMMUTABLE)


def _copied(item: Any) -> tree.Children | None:
    """A copy of a set may have another order, so one without tracers stays as it is."""
    is_kept = isinstance(item, set | frozenset) and not tree.holds(item, Tracer, tree.collections)
    return None if is_kept else tree.collections(item)


def specialised(item: Any, use: str, other: Callable[[Any], Any] = original) -> Any:
    """Copy nested containers with each tracer specialised to its value. `other` converts the other leaves."""
    return tree.mapped(lambda leaf: leaf.concrete(use) if isinstance(leaf, Tracer) else other(leaf), item, _copied)


def look_alike(item: Any) -> Any:
    """Return real objects that agree with these in all that tracing knows. Raise LookupError if there are none."""
    return tree.mapped(_look_alike, item, _copied)


def _look_alike(item: Any) -> Any:
    if isinstance(item, Array | Number) and capacity(item.graph_type.shape) <= _LARGEST_LOOK_ALIKE:
        if can_specialise(item.value):
            like = item.concrete("a look-alike")
        elif isinstance(item, Number) or item.is_scalar:
            like = item.real_type(0)
        else:
            like = np.zeros(bounds(item.dims), item.dtype)
        if isinstance(item, Array) and not item.is_scalar:
            like.flags.writeable = item.writeable
        return like
    if isinstance(item, set):
        return item.copy()
    if is_immutable(item) or isinstance(original(item), type):
        return original(item)
    raise LookupError("a library might run the user's code on it")
