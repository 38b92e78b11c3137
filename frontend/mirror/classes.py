"""Twins of the user's classes and their instances.

A class's twin has twins for bases and for methods, so `isinstance` and `super()` work unchanged.
"""

from __future__ import annotations

import abc
import argparse
import enum
import types
import typing
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from ixir.frontend.control.places import assignment_to
from ixir.frontend.errors import is_library
from ixir.frontend.mirror.containers import fill_dict
from ixir.frontend.mirror.effects import changes
from ixir.frontend.mirror.guards import MISSING, Source
from ixir.frontend.tracing.standin import StandIn

if TYPE_CHECKING:
    from ixir.frontend.mirror.mirror import Mirror

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9  # a class written in Python has only the second flag
_NAMESPACES = (types.SimpleNamespace, argparse.Namespace)
_STATELESS_BASES: tuple[Any, ...] = (object, abc.ABC, typing.Generic, typing.Protocol)
CONVERSIONS = frozenset({"__bool__", "__len__", "__int__", "__index__", "__float__", "__complex__", "__array__"})
_COPIED = frozenset(
    """__module__ __doc__ __annotations__ __dataclass_fields__ __dataclass_params__ __match_args__
    _fields _field_defaults""".split()  # noqa: SIM905
)
_DROPPED = frozenset(
    """__dict__ __weakref__ __slots__ __init_subclass__ __del__ __abstractmethods__ _abc_impl __orig_bases__
    __parameters__ __getattr__ __static_attributes__ __firstlineno__ __classcell__ __type_params__
    __slotnames__ __annotate_func__ __annotations_cache__""".split()  # noqa: SIM905
)


def _stored(name: str, instance: Any) -> Any:
    """What an instance itself holds under a name, in its dict or in a slot."""
    slot = getattr(type(instance), name, None)
    if isinstance(slot, types.MemberDescriptorType):
        return getattr(instance, name, MISSING)
    return getattr(instance, "__dict__", {}).get(name, MISSING)


def _stored_names(instance: Any) -> list[str]:
    members = (vars(cls).items() for cls in type(instance).__mro__ if cls not in _NAMESPACES)
    slots = [name for items in members for name, item in items if isinstance(item, types.MemberDescriptorType)]
    return [*getattr(instance, "__dict__", ()), *slots]


def _is_mirrored(cls: type) -> bool:
    plain = (*_STATELESS_BASES, *_NAMESPACES, tuple, dict)
    own = cls in _NAMESPACES or not is_library(cls.__module__)
    return own and all(
        base in plain
        or base.__module__ in ("collections.abc", "argparse")
        or (not is_library(base.__module__) and base.__flags__ & _HEAP_TYPE and not base.__flags__ & _IMMUTABLE_TYPE)
        for base in cls.__mro__
    )


def _is_metaclass(item: Any) -> bool:
    """Whether the item is one that the user has written."""
    is_own = isinstance(item, type) and issubclass(item, type) and not is_library(item.__module__)
    return is_own and not issubclass(item, enum.EnumType)


class _Member:
    """A class attribute, mirrored at its first use."""

    def __init__(self, classes: Classes, cls: type, name: str) -> None:
        self._classes, self._cls, self._name = classes, cls, name
        self._twin = MISSING

    @property
    def twin(self) -> Any:
        if self._twin is MISSING:
            mirror, members, name = self._classes.mirror, vars(self._cls), self._name
            self._twin = mirror.reach(mirror.root, partial(members.get, name), f"{self._cls.__name__}.{name}")
        return self._twin

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is not None and not self._name.startswith("__"):
            stored = self._classes.load(instance, self._name)
            if stored is not MISSING:
                return stored
        bind = getattr(type(self.twin), "__get__", None)
        return bind(self.twin, instance, owner) if bind else self.twin

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.twin(*args, **kwargs)


class _DataMember(_Member):
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self.twin.__get__(instance, owner)

    def __set__(self, instance: Any, new: Any) -> None:
        self.twin.__set__(instance, new)

    def __delete__(self, instance: Any) -> None:
        self.twin.__delete__(instance)


class _Conversion(_Member):
    """A method from which Python takes only a real number, and NumPy only a real array."""

    def traced(self, instance: Any) -> Any:
        return super().__get__(instance, type(instance))()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        method = super().__get__(instance, owner)

        def real(*args: Any, **kwargs: Any) -> Any:
            result = method(*args, **kwargs)
            return result.concrete(f"a result of {self._name}") if isinstance(result, StandIn) else result

        return real


def converted(item: Any, name: str) -> Any:
    """What one of the `CONVERSIONS` gives, still traced, if the item's class has it. Otherwise the item."""
    member = getattr(type(item), name, None) if isinstance(item, _Plain) else None
    return member.traced(item) if isinstance(member, _Conversion) else item


class _Plain:
    """The root of every twin class. It gives instances a real `__dict__`."""


_instance_dict = vars(_Plain)["__dict__"].__get__


class Classes:
    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self._twins: dict[type, type] = {}
        self.originals: dict[type, type] = {}
        self._loaded: dict[int, dict[str, Any]] = {}  # what was read from each real instance, by twin

    def is_twin(self, item: Any) -> bool:
        return isinstance(item, _Plain) or (isinstance(item, type) and issubclass(item, _Plain))

    def twin(self, source: Source) -> Any:
        """The twin of a user's class or instance, and None for any other object."""
        real = self.mirror.real(source)
        if _is_metaclass(real):
            self.mirror.guards.require_identical(source)
            return self._metaclass(real)
        if not _is_mirrored(real if isinstance(real, type) else type(real)):
            return None
        if isinstance(real, type):
            self.mirror.guards.require_identical(source)
            return self._class(real)
        instance: Any = self.mirror.remember(source, _blank(self._class(type(real))))
        if isinstance(real, dict):
            fill_dict(self.mirror, source, instance)
        loaded = self._loaded[id(instance)] = {}
        put, delete = _setter(type(real)), object.__delattr__

        def on_entry(name: str) -> Any:
            self.load(instance, name)
            return loaded[name]

        assignment = assignment_to(stored := _instance_dict(instance), on_entry)
        self.mirror.watch(lambda: changes(source, loaded, stored, put, delete, assignment=assignment))
        if self.mirror.eager and source.role == "argument":
            self.attributes(instance)
        return instance

    def load(self, instance: Any, name: str) -> Any:
        """Mirror one attribute of the real instance into its twin."""
        source, loaded = self.mirror.origin(instance), self._loaded.get(id(instance))
        if source is None or loaded is None or name in loaded:
            return MISSING
        twin = loaded[name] = self.mirror.reach(source, partial(_stored, name), f"{source.path}.{name}")
        return twin if twin is MISSING else _instance_dict(instance).setdefault(name, twin)

    def attributes(self, instance: Any) -> dict[str, Any]:
        """An instance's `__dict__`, with nothing left to load."""
        if source := self.mirror.origin(instance):
            names = _stored_names(self.mirror.real(source))
            self.mirror.guards.require(source, lambda real: _stored_names(real) == names)
            for name in names:
                self.load(instance, name)
        stored: dict[str, Any] = _instance_dict(instance)
        return stored

    def _class(self, cls: type) -> type:
        if cls not in self._twins:
            bases = [self._class(base) if _is_mirrored(base) else base for base in cls.__bases__]
            bases = [base for base in bases if base not in _STATELESS_BASES and base.__module__ != "argparse"]
            members = {} if cls in _NAMESPACES else dict(self._members(cls))
            if cls in _NAMESPACES:
                members["__init__"] = lambda instance, **given: _instance_dict(instance).update(given)
            # A metaclass has done its part in making the class, so only `type` makes the twin.
            twin = type.__new__(
                self._metaclass(type(cls)),
                cls.__name__,
                (*bases, _Plain),
                {**self._hooks(cls), **members, "__qualname__": cls.__qualname__},
            )
            self._twins[cls], self.originals[twin] = twin, cls
            before, real_members, count = dict(vars(twin)), vars(cls), len(vars(cls))
            # A new member could hide an inherited one.
            self.mirror.guards.require(
                self.mirror.root._replace(path=cls.__name__), lambda _: len(real_members) == count
            )

            def put(_: None, name: str, new: Any) -> None:
                setattr(cls, name, new)

            def now() -> dict[str, Any]:
                return {name: item for name, item in vars(twin).items() if name not in _DROPPED - before.keys()}

            def delete(_: None, name: str) -> None:
                delattr(cls, name)

            self.mirror.watch(lambda: changes(self.mirror.root, before, now(), put, delete, id(cls)))
        return self._twins[cls]

    def _metaclass(self, meta: type) -> Any:
        if not _is_metaclass(meta):
            return type
        if meta not in self._twins:
            bases = dict.fromkeys(map(self._metaclass, meta.__bases__))
            members = dict(self._members(meta))
            if "__getattr__" in vars(meta):
                members["__getattr__"] = _Member(self, meta, "__getattr__")
            self._twins[meta] = type(meta.__name__, tuple(sorted(bases, key=lambda base: base is type)), members)
        return self._twins[meta]

    def _members(self, cls: type) -> Iterator[tuple[str, Any]]:
        for name, item in vars(cls).items():
            if name in _DROPPED or isinstance(item, types.MemberDescriptorType):
                continue
            generated = issubclass(cls, tuple) and (
                name == "__new__" or type(item).__module__ == "_collections" or name in getattr(cls, "_fields", ())
            )
            if name in _COPIED or generated or (name == "__hash__" and item is None):
                yield name, item
            elif name in CONVERSIONS:
                yield name, _Conversion(self, cls, name)
            else:
                yield name, (_DataMember if hasattr(type(item), "__set__") else _Member)(self, cls, name)

    def _hooks(self, cls: type) -> dict[str, Any]:
        owner = next((base for base in cls.__mro__ if "__getattr__" in vars(base)), None)
        fallback = owner and _Member(self, owner, "__getattr__")

        def get(instance: Any, name: str) -> Any:
            if (stored := self.load(instance, name)) is not MISSING:
                return stored
            if fallback:
                return fallback(instance, name)
            raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")

        def delete(instance: Any, name: str) -> None:
            self.load(instance, name)
            object.__delattr__(instance, name)

        hooks: dict[str, Any] = {"__getattr__": get, "__dict__": property(self.attributes)}
        if issubclass(cls, typing.Generic):
            hooks["__class_getitem__"] = classmethod(lambda twin, parameters: twin)
        if cls.__bases__ == (object,):
            hooks |= {"__delattr__": delete, "__getstate__": lambda instance: dict(self.attributes(instance))}
        return hooks


def _setter(cls: type) -> Any:
    """Store an attribute without running the user's `__setattr__` again: the trace already has."""
    return types.SimpleNamespace.__setattr__ if issubclass(cls, types.SimpleNamespace) else object.__setattr__


def _blank(cls: type) -> Any:
    """An instance for which none of the user's code has run."""
    builtin: Any = next(base for base in (types.SimpleNamespace, dict, object) if issubclass(cls, base))
    return builtin.__new__(cls)


def rebuild(cls: type, attributes: dict[str, Any], items: dict[Any, Any]) -> Any:
    """A real instance for a twin that the function made."""
    instance = _blank(cls)
    for name, item in attributes.items():
        _setter(cls)(instance, name, item)
    if items:
        dict.update(instance, items)
    return instance
