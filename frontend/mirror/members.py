"""The attributes of an enum's member. It has no twin, since it must stay the object that `is` finds."""

from __future__ import annotations

import enum
import inspect
from functools import cached_property
from operator import attrgetter
from typing import Any

from ixir.frontend.errors import is_library, refusal
from ixir.frontend.tracing.context import current


def holder(item: Any) -> Any:
    """What rewritten code asks for an attribute of the item."""
    kind = type(item)
    return _Attributes(item) if isinstance(kind, enum.EnumType) and not is_library(kind.__module__) else item


class _Attributes:
    def __init__(self, member: enum.Enum) -> None:
        object.__setattr__(self, "member", member)

    def __getattribute__(self, name: str) -> Any:
        member, host = object.__getattribute__(self, "member"), current().host
        found = inspect.getattr_static(member, name, None)
        getter = found.func if isinstance(found, cached_property) else getattr(found, "fget", None)
        if getter and not is_library(getter.__module__):
            return current().mirror(getter)(member)
        if host is None or not (name == "value" or name in vars(member)):
            return getattr(member, name)
        path = f"{type(member).__name__}.{member.name}"
        return host.reach(host.guards.constant(member, path), attrgetter(name), f"{path}.{name}")

    def __setattr__(self, name: str, new: Any = None) -> None:
        raise refusal(f"a change of `{name}` on an enum's member", "Keep that state on an ordinary object.")

    __delattr__ = __setattr__
