"""Guarding the attributes of objects that have no twin because their identity matters, such as an enum's members."""

from __future__ import annotations

import enum
import inspect
from functools import cached_property
from operator import attrgetter
from pathlib import Path, PurePath
from typing import Any

from ixir.frontend.errors import refusal
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.provenance import is_library
from ixir.frontend.tracing.context import current

_CONSTANTS = (enum.Enum, enum.EnumType, int, float, complex, str, bytes, frozenset, PurePath)


def holder(item: Any) -> Any:
    """Return the object on which to get or set a singleton's attributes. Any other item serves as it is."""
    kind = type(item)
    cls = item if kind is enum.EnumType else kind
    is_users = issubclass(kind, _CONSTANTS) and not is_library(cls.__module__)
    return _Attributes(item) if is_users or issubclass(kind, Path) else item


def _is_shared(item: Any) -> bool:
    """Say whether the item is an enum that is older than the call, or one of its members."""
    family = item if isinstance(item, type) else type(item)
    if not isinstance(family, enum.EnumType):
        return False
    return any(seen is family or type(seen) is family for seen in mirror().guards.objects)


def _may_change(item: Any, name: str) -> bool:
    """Say whether an attribute is data, which each call must read again."""
    if isinstance(item, enum.EnumType):
        is_data = name in vars(item) and not name.startswith("_") and not hasattr(vars(item)[name], "__get__")
        return is_data and name not in item.__members__  # Python lets nobody rebind a member
    return isinstance(item, enum.Enum) and (name == "value" or name in vars(item))


class _Attributes:
    """Mirrors a singleton's properties and data, and refuses changes that would outlive the call."""

    def __init__(self, item: Any) -> None:
        object.__setattr__(self, "item", item)

    def __getattribute__(self, name: str) -> Any:
        item = object.__getattribute__(self, "item")
        host = mirror()
        if isinstance(item, Path) and hasattr(Path, name) and not hasattr(PurePath, name):
            raise refusal(f"Path.{name}, which uses the file system", "Do that outside the jitted function.")
        found = None if isinstance(item, type) else inspect.getattr_static(item, name, None)
        getter = found.func if isinstance(found, cached_property) else getattr(found, "fget", None)
        if getter and not is_library(getter.__module__):
            return current().hooks.twin_of(getter)(item)
        if not (_may_change(item, name) and _is_shared(item)):
            return getattr(item, name)
        path = getattr(item, "__name__", None) or f"{type(item).__name__}.{item.name}"
        return host.reach(host.guards.constant(item, path), attrgetter(name), f"{path}.{name}")

    def __setattr__(self, name: str, new: Any) -> None:
        setattr(_changeable(object.__getattribute__(self, "item"), name), name, new)

    def __delattr__(self, name: str) -> None:
        delattr(_changeable(object.__getattribute__(self, "item"), name), name)


def _changeable(item: Any, name: str) -> Any:
    if _is_shared(item):
        raise refusal(f"a change of `{name}` on {item!r}", "Keep that state on an ordinary object.")
    return item
