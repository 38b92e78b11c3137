"""Questions about an object's class, identity and attributes, answered as the real object would."""

from __future__ import annotations

import abc
import operator
import typing
from types import ModuleType, NoneType, UnionType
from typing import Any

import numpy as np

from ixir.frontend.control.list_tracking import DynamicSequence
from ixir.frontend.errors import refusal
from ixir.frontend.mirror import singletons
from ixir.frontend.mirror.classes import converted, rebuild
from ixir.frontend.mirror.containers import ListTwin, SetTwin
from ixir.frontend.mirror.foreign import foreign_attribute
from ixir.frontend.mirror.libraries import Forbidden, Twin, TypeTwin, library_twin
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.mirror.modules import ModuleTwin
from ixir.frontend.provenance import is_library
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import Use, overrides
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.handlers import catching
from ixir.frontend.tracing.numbers import length
from ixir.frontend.tracing.real_objects import MISSING, original
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import TaggedUnion, per_alternative

# What a class's twin has of its own, in place of the real class's.
_STRUCTURE = ("__base__", "__bases__", "__mro__")


def real_class(item: Any) -> Any:
    return mirror().real_class(item)


def _real(item: Any) -> Any:
    """The class, function or module that a twin stands for, and the same for a tuple or a union of classes."""
    if type(item) is tuple:
        return tuple(map(_real, item))
    if isinstance(item, UnionType) or typing.get_origin(item) is typing.Union:
        return _real(item.__args__)
    return mirror().classes.originals.get(item, item) if isinstance(item, type) else original(item)


def _is_posing(item: Any) -> bool:
    """Whether an object's own class is one of ixir's."""
    return isinstance(item, Tracer | ListTwin | Twin | Forbidden) or type(item) in mirror().posing_classes


def _seen(cls: type) -> Any:
    """A real class as traced code sees it."""
    return library_twin(cls, cls.__name__) if is_library(cls.__module__) else mirror().fixed(cls)


def _type(*args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs and (_is_posing(args[0]) or isinstance(args[0], np.generic)):
        return _seen(real_class(args[0]))
    if len(args) == 1 and isinstance(args[0], type) and _real(args[0]) is not args[0]:
        return _seen(type(_real(args[0])))
    return type(*args, **kwargs)


def class_of(item: Any) -> Any:
    """`item.__class__`."""
    return _type(item) if _is_posing(item) or isinstance(item, np.generic | type) else item.__class__


def _flat(classes: Any) -> list[Any]:
    is_union = isinstance(classes, UnionType) or typing.get_origin(classes) is typing.Union
    parts = classes.__args__ if is_union else classes if isinstance(classes, tuple) else None
    return [classes] if parts is None else [one for part in parts for one in _flat(part)]


def _has_own_check(cls: Any, name: str) -> bool:
    """Whether the user's metaclass decides, whose code must be traced."""
    return any(name in vars(meta) and not is_library(meta.__module__) for meta in type(_real(cls)).__mro__)


def _derives(kind: Any, cls: Any) -> bool:
    """`issubclass` of real classes. An abstract class may have others registered with it later."""
    if not (
        isinstance(cls, abc.ABCMeta) and not is_library(cls.__module__) and cls in mirror().classes.originals.values()
    ):
        return issubclass(kind, cls)
    answer = issubclass(kind, cls)
    mirror().guards.require_state(lambda: issubclass(kind, cls) == answer, cls.__name__)
    return answer


@overrides(isinstance, Use.NAME)
def _isinstance(item: Any, classes: Any, /) -> Any:
    if isinstance(item, TaggedUnion):
        return per_alternative(_isinstance, item, classes)
    return any(_is_one(item, cls) for cls in _flat(classes))


def _is_one(item: Any, cls: Any) -> bool:
    real = _real(cls)
    if _has_own_check(cls, "__instancecheck__"):
        return isinstance(item, cls)
    if getattr(real, "_is_protocol", False):
        return isinstance(_exemplar(item), real)
    if not isinstance(real, type):
        return isinstance(_exemplar(item), real)  # an alias such as `typing.Sequence`, or a mistake
    return _derives(real_class(item), real) or (
        isinstance(cls, type) and type.__instancecheck__(cls, item) and not _is_posing(item)
    )


def _exemplar(item: Any) -> Any:
    """An object of the real class that has the item's attributes, whatever their values."""
    if isinstance(item, Tracer | ListTwin | SetTwin):
        kind = real_class(item)
        return np.empty(0) if kind is np.ndarray else kind.__new__(kind)
    classes = mirror().classes
    if type(item) in classes.originals and not isinstance(item, tuple | type):
        return rebuild(classes.originals[type(item)], dict(classes.attributes(item)), {})
    source = mirror().origin(item)
    return _real(item) if source is None else mirror().real(source)


@overrides(issubclass, Use.NAME)
def _issubclass(cls: Any, classes: Any, /) -> bool:
    def is_below(base: Any) -> bool:
        if _has_own_check(base, "__subclasscheck__"):
            return issubclass(cls, base)
        is_local = isinstance(cls, type) and isinstance(base, type) and base in cls.__mro__
        return is_local or _derives(_real(cls), _real(base))

    return any(map(is_below, _flat(classes)))


def is_same(a: Any, b: Any) -> bool:
    """`a is b`, for objects that are not one twin. Numbers and tuples get a twin each time that they are reached."""
    first, second = map(mirror().alias_of, (a, b))
    if first is None and second is None:
        return original(a) is original(b)
    if any(source is None and isinstance(item, Tracer) for source, item in ((first, a), (second, b))):
        return False
    guards = mirror().guards
    sources = [source or guards.constant(item, "an object") for source, item in ((first, a), (second, b))]
    answer = operator.is_(*map(mirror().real, sources))
    if type(mirror().real(sources[0])) is type(mirror().real(sources[1])):
        guards.require_together(sources, lambda x, y: (x is y) == answer)
    return bool(answer)


def _defines(cls: type, name: str) -> bool:
    return any(name in vars(base) for base in cls.__mro__)


def holder(item: Any) -> Any:
    """What rewritten code asks for an attribute of the item."""
    if type(item) is ModuleType:
        return current().hooks.twin_of(item)
    if isinstance(item, Tracer | ListTwin | SetTwin) or (isinstance(item, type) and _real(item) is not item):
        return _Attributes(item)
    return singletons.holder(item)


class _Attributes:
    """Shows just the attributes that the real object has."""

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
        if not _defines(kind, name):
            raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}", name=name)
        if name.startswith("__") and not hasattr(item, name):
            raise refusal(f"{kind.__name__}.{name}", "Read it outside the jitted function.")
        return getattr(item, name)

    def __setattr__(self, name: str, new: Any) -> None:
        item = object.__getattribute__(self, "item")
        if not isinstance(item, TaggedUnion | type) and not _defines(kind := real_class(item), name):
            raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}", name=name)
        if isinstance(item, TaggedUnion):
            per_alternative(_setattr, item, name, new)
        else:
            setattr(item, name, new)

    def __delattr__(self, name: str) -> None:
        delattr(object.__getattribute__(self, "item"), name)


def _class_attribute(twin: type, name: str) -> Any:
    host, real = mirror(), _real(twin)
    if name in _STRUCTURE:
        return host.reach(
            host.guards.constant(real, real.__name__), operator.attrgetter(name), f"{real.__name__}.{name}"
        )
    if name == "mro":
        return lambda: list(_class_attribute(twin, "__mro__"))
    if name == "__subclasses__":
        found = host.reach(
            host.guards.constant(real, real.__name__), type.__subclasses__, f"the subclasses of {real.__name__}"
        )
        return lambda: [*found, *filter(lambda cls: _real(cls) is cls, type.__subclasses__(twin))]
    if name == "__dict__":
        return host.classes.members(twin)
    if name.startswith("__") and not hasattr(real, name):
        raise AttributeError(f"type object {real.__name__!r} has no attribute {name!r}", name=name)
    return getattr(twin if hasattr(twin, name) else real, name)


def _behind(item: Any) -> Any:
    """The real function, module or class, if the item is a twin that has none of its special attributes."""
    if isinstance(item, Twin):
        return original(item)
    source = mirror().origin(item) if _is_posing(item) and not isinstance(item, Tracer | ListTwin | SetTwin) else None
    return MISSING if source is None else mirror().real(source)


def inspected(item: Any) -> Any:
    """What `inspect` should look at."""
    return item if (real := _behind(item)) is MISSING or isinstance(item, Forbidden) else real


def attribute(item: Any, name: str) -> Any:
    """`item.name`. A twin's own class has special attributes that are no business of the user's."""
    if name == "__class__":
        return class_of(item)
    if name == "dtype" and isinstance(item, TypeTwin):  # the twin has one for NumPy's sake
        return original(item).dtype
    if not name.startswith("__") or isinstance(item, TaggedUnion):
        return getattr(holder(item), name)
    if (real := _behind(item)) is not MISSING:
        found = getattr(real, name)
        if name == "__dict__" and not isinstance(item, ModuleTwin):
            raise refusal(f"the `__dict__` of {item!r}", "Read each attribute by its name.")
        return found if isinstance(item, Twin) or isinstance(found, str | tuple | NoneType) else getattr(item, name)
    if name in ("__doc__", "__hash__") and _is_posing(item) and not callable(found := getattr(_exemplar(item), name)):
        return found
    if type(item) not in mirror().classes.originals or isinstance(item, type):
        return getattr(holder(item), name)
    kind = real_class(item)
    if name in mirror().classes.HOOKS and not _defines(kind, name):
        return type(item).__getattr__(item, name)
    return getattr(item, name) if hasattr(item, name) or not _defines(kind, name) else getattr(kind, name)


@overrides(getattr, Use.NAME)
def _getattr(item: Any, name: str, default: Any = MISSING, /) -> Any:
    if not isinstance(name, str):
        name = name.concrete("an attribute's name") if isinstance(name, Tracer) else getattr(item, name)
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
    if isinstance(item, Tracer | ListTwin) and isinstance(name, str) and name != "mT":
        return _defines(real_class(item), name)
    if isinstance(item, Forbidden) and (source := mirror().origin(item)) is not None:
        return mirror().reach(source, lambda real: hasattr(real, name), f"{source.path}.{name}")
    return _getattr(item, name, absent := object()) is not absent


@overrides(setattr, Use.NAME)
def _setattr(item: Any, name: str, new: Any, /) -> None:
    setattr(holder(item), name.concrete("an attribute's name") if isinstance(name, Tracer) else name, new)


@overrides(delattr, Use.NAME)
def _delattr(item: Any, name: str, /) -> None:
    delattr(holder(item), name)


@overrides(callable, Use.NAME)
def _callable(item: Any, /) -> Any:
    if isinstance(item, TaggedUnion):
        return per_alternative(_callable, item)
    return _defines(real_class(item), "__call__") if _is_posing(item) else callable(item)


@overrides(len, Use.NAME)
def _len(item: Any, /) -> Any:
    if isinstance(item, TaggedUnion):
        return per_alternative(_len, item)
    if isinstance(item, DynamicSequence):
        return length(item.dim)
    if (own := converted(item, "__len__")) is not item:
        return own if isinstance(own, Tracer) else operator.index(own)
    return item.shape[0] if isinstance(item, Array) and item.ndim else len(item)


@overrides(id, Use.NAME)
def _id(item: Any, /) -> int:
    if (source := mirror().origin(item) or mirror().alias_of(item)) is None:
        return id(_real(item) if isinstance(item, type) else original(item))
    mirror().guards.require_identical(source)
    return id(mirror().real(source))


@overrides(dir)
def _dir(item: Any, /) -> list[str]:
    """The rewriter leaves a function alone if it calls this or `vars` without an argument."""
    classes = mirror().classes
    if isinstance(item, Tracer | ListTwin | SetTwin):
        return dir(real_class(item))
    if isinstance(item, type):
        return dir(_real(item))
    if (real := _behind(item)) is not MISSING and not isinstance(item, ModuleTwin):
        return dir(real)
    if type(item) in classes.originals and real_class(item).__dir__ is object.__dir__:
        return sorted({*dir(real_class(item)), *classes.attributes(item)})
    return dir(item)


@overrides(vars)
def _vars(item: Any, /) -> Any:
    if (found := _getattr(item, "__dict__", None)) is None:
        raise TypeError("vars() argument must have __dict__ attribute")
    return found


overrides(type, Use.NAME)(TypeTwin(type, _type))
