"""Attribute access on tracers and twins, which shows the real object's attributes and none of ixir's own.

Rewritten code reads `x.name` as `holder(x).name`, and a special name such as `x.__doc__` as `attribute(x, "__doc__")`.
"""

from __future__ import annotations

from itertools import filterfalse
from operator import attrgetter
from types import ModuleType, NoneType
from typing import Any

from ixir.frontend.errors import refusal
from ixir.frontend.mirror import singletons
from ixir.frontend.mirror.classes import HOOKS
from ixir.frontend.mirror.containers import ListTwin
from ixir.frontend.mirror.foreign import foreign_attribute
from ixir.frontend.mirror.guards import Fetch
from ixir.frontend.mirror.libraries import Forbidden, Twin, TypeTwin
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.mirror.modules import ModuleTwin
from ixir.frontend.pybuiltins.introspection import (
    POSING_VALUES,
    class_of,
    defines,
    exemplar,
    is_posing,
    is_twin_class,
    real_class,
    unmirrored,
)
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import Use, overrides
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.handlers import catching
from ixir.frontend.tracing.real_objects import MISSING, original
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import TaggedUnion, per_alternative

# On a twin class these would show a base class of ixir's, so they are read from the real class.
_ANCESTRY = ("__base__", "__bases__", "__mro__")


def holder(item: Any) -> Any:
    """Return the object on which to get, set or delete the item's attributes. For most items, that is the item."""
    if type(item) is ModuleType:
        return current().hooks.twin_of(item)
    if isinstance(item, POSING_VALUES) or is_twin_class(item):
        return _Attributes(item)
    return singletons.holder(item)


class _Attributes:
    """Has just the attributes that an item's real object has."""

    def __init__(self, item: Any) -> None:
        object.__setattr__(self, "item", item)

    def __getattribute__(self, name: str) -> Any:
        item = object.__getattribute__(self, "item")
        if isinstance(item, TaggedUnion):
            return per_alternative(_getattr, item, name) if name.startswith("__") else item.__getattr__(name)
        if isinstance(item, type):
            return _class_attribute(item, name)
        if isinstance(item, Array) and item.foreign:
            return foreign_attribute(item, name)
        kind = real_class(item)
        _require_defined(kind, name)
        if name.startswith("__") and not hasattr(item, name):
            raise refusal(f"{kind.__name__}.{name}", "Read it outside the jitted function.")
        return getattr(item, name)

    def __setattr__(self, name: str, new: Any) -> None:
        item = object.__getattribute__(self, "item")
        if isinstance(item, TaggedUnion):
            per_alternative(_setattr, item, name, new)
            return
        if not isinstance(item, type):
            _require_defined(real_class(item), name)
        setattr(item, name, new)

    def __delattr__(self, name: str) -> None:
        delattr(object.__getattribute__(self, "item"), name)


def _require_defined(kind: type, name: str) -> None:
    if not defines(kind, name):
        raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}", name=name)


def _class_attribute(twin: type, name: str) -> Any:
    real = unmirrored(twin)
    if name in _ANCESTRY:
        return _from_real_class(real, attrgetter(name), f"{real.__name__}.{name}")
    if name == "mro":
        return lambda: list(_class_attribute(twin, "__mro__"))
    if name == "__subclasses__":
        older = _from_real_class(real, type.__subclasses__, f"the subclasses of {real.__name__}")
        return lambda: [*older, *filterfalse(is_twin_class, type.__subclasses__(twin))]
    if name == "__dict__":
        return mirror().classes.members(twin)
    if name.startswith("__") and not hasattr(real, name):
        raise AttributeError(f"type object {real.__name__!r} has no attribute {name!r}", name=name)
    return getattr(twin if hasattr(twin, name) else real, name)


def _from_real_class(real: type, fetch: Fetch, path: str) -> Any:
    return mirror().reach(mirror().guards.constant(real, real.__name__), fetch, path)


def _posed_as(item: Any) -> Any:
    """Return the real function, module or other object that a twin poses as. `MISSING` for `POSING_VALUES` too."""
    if isinstance(item, Twin):
        return original(item)
    if not is_posing(item) or isinstance(item, POSING_VALUES):
        return MISSING
    source = mirror().origin(item)
    return MISSING if source is None else mirror().real(source)


def inspected(item: Any) -> Any:
    """Return the object that `inspect` should look at in the item's place."""
    real = _posed_as(item)
    return item if real is MISSING or isinstance(item, Forbidden) else real


def attribute(item: Any, name: str) -> Any:
    """Return `item.name`, for special names too."""
    if name == "__class__":
        return class_of(item)
    if name == "dtype" and isinstance(item, TypeTwin):  # the twin has one for NumPy's sake
        return original(item).dtype
    if name.startswith("__") and not isinstance(item, TaggedUnion):
        return _special_attribute(item, name)
    return getattr(holder(item), name)


def _special_attribute(item: Any, name: str) -> Any:
    """Read a name such as `__doc__`, for which ixir's own classes have values that the user must not see."""
    if (real := _posed_as(item)) is not MISSING:
        found = getattr(real, name)
        if name == "__dict__" and not isinstance(item, ModuleTwin):
            raise refusal(f"the `__dict__` of {item!r}", "Read each attribute by its name.")
        return found if isinstance(item, Twin) or isinstance(found, str | tuple | NoneType) else getattr(item, name)
    if name in ("__doc__", "__hash__") and is_posing(item):
        found = getattr(exemplar(item), name)
        if not callable(found):
            return found
    if type(item) in mirror().classes.originals and not isinstance(item, type):
        return _special_attribute_of_instance(item, name)
    return getattr(holder(item), name)


def _special_attribute_of_instance(item: Any, name: str) -> Any:
    kind = real_class(item)
    if name in HOOKS and not defines(kind, name):
        return type(item).__getattr__(item, name)  # as if the twin class had no such member
    if not hasattr(item, name) and defines(kind, name):
        return getattr(kind, name)  # the twin class has dropped it
    return getattr(item, name)


@overrides(getattr, Use.NAME)
def _getattr(item: Any, name: str, default: Any = MISSING, /) -> Any:
    if isinstance(name, Tracer):
        name = name.concrete("an attribute's name")
    elif not isinstance(name, str):
        return getattr(item, name)  # raises Python's own error
    if default is MISSING:
        return attribute(item, name)
    if isinstance(item, TaggedUnion):
        return per_alternative(_getattr, item, name, default)
    try:
        with catching(AttributeError):
            return attribute(item, name)
    except AttributeError:
        return default


@overrides(hasattr, Use.NAME)
def _hasattr(item: Any, name: str, /) -> Any:
    if isinstance(item, TaggedUnion):
        return per_alternative(_hasattr, item, name)
    # Every array's class has `mT`, but reading it raises for fewer than two axes.
    if isinstance(item, Tracer | ListTwin) and isinstance(name, str) and name != "mT":
        return defines(real_class(item), name)
    if isinstance(item, Forbidden) and (source := mirror().origin(item)) is not None:
        return mirror().reach(source, lambda real: hasattr(real, name), f"{source.path}.{name}")
    absent = object()
    return _getattr(item, name, absent) is not absent


@overrides(setattr, Use.NAME)
def _setattr(item: Any, name: str, new: Any, /) -> None:
    setattr(holder(item), name.concrete("an attribute's name") if isinstance(name, Tracer) else name, new)


@overrides(delattr, Use.NAME)
def _delattr(item: Any, name: str, /) -> None:
    delattr(holder(item), name)


# These two need an argument, since the rewriter leaves a function alone if it calls one of them without.
@overrides(dir)
def _dir(item: Any, /) -> list[str]:
    classes = mirror().classes
    if isinstance(item, POSING_VALUES):
        return dir(real_class(item))
    if isinstance(item, type):
        return dir(unmirrored(item))
    if (real := _posed_as(item)) is not MISSING and not isinstance(item, ModuleTwin):
        return dir(real)
    if type(item) in classes.originals and real_class(item).__dir__ is object.__dir__:
        return sorted({*dir(real_class(item)), *classes.attributes(item)})
    return dir(item)


@overrides(vars)
def _vars(item: Any, /) -> Any:
    if (found := _getattr(item, "__dict__", None)) is None:
        raise TypeError("vars() argument must have __dict__ attribute")
    return found
