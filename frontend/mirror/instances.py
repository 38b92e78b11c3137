"""Making instances and reaching what they store, without running any of the user's code."""

from __future__ import annotations

import argparse
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

from ixir.frontend.tracing.real_objects import MISSING

# The classes of the standard library that only hold attributes, and so are mirrored as the user's are.
NAMESPACES = (SimpleNamespace, argparse.Namespace)


class TwinBase:
    """The root of every twin class. It gives instances a real `__dict__`, whatever their class's `__slots__`."""


# A twin class hides that dict behind a property, which loads every attribute first. These go past it.
instance_dict = vars(TwinBase)["__dict__"].__get__
set_instance_dict = vars(TwinBase)["__dict__"].__set__


def stored(name: str, instance: Any) -> Any:
    """Return what a real instance itself holds under a name, in its dict or its `__slots__`, or else `MISSING`."""
    if isinstance(getattr(type(instance), name, None), MemberDescriptorType):
        return getattr(instance, name, MISSING)
    return getattr(instance, "__dict__", {}).get(name, MISSING)


def stored_names(instance: Any) -> list[str]:
    """Return the names in a real instance's dict, and those of its `__slots__`."""
    names = list(getattr(instance, "__dict__", ()))
    for cls in type(instance).__mro__:
        if cls not in NAMESPACES:
            names += [name for name, member in vars(cls).items() if isinstance(member, MemberDescriptorType)]
    return names


def setter(cls: type) -> Any:
    """Return the function that stores an attribute past the user's `__setattr__`, which the trace has run already."""
    return SimpleNamespace.__setattr__ if issubclass(cls, SimpleNamespace) else object.__setattr__


def blank_instance(cls: type) -> Any:
    builtin: Any = next(base for base in (SimpleNamespace, dict, object) if issubclass(cls, base))
    return builtin.__new__(cls)


def rebuild(cls: type, attributes: dict[str, Any], items: dict[Any, Any], *, is_own_dict: bool = False) -> Any:
    """Make the real instance for a twin that the function has made. One that is a dict has `items` too."""
    instance = blank_instance(cls)
    if is_own_dict:
        instance.__dict__ = instance
    for name, item in attributes.items():
        setter(cls)(instance, name, item)
    if items:
        dict.update(instance, items)
    return instance
