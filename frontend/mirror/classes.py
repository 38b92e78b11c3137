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
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from ixir.frontend.errors import refusal
from ixir.frontend.mirror.assignments import assignment_to
from ixir.frontend.mirror.containers import fill_dict
from ixir.frontend.mirror.effects import changes
from ixir.frontend.mirror.guards import Source
from ixir.frontend.provenance import is_library
from ixir.frontend.tracing.real_objects import MISSING
from ixir.frontend.tracing.text import Text
from ixir.frontend.tracing.tracer import Tracer

if TYPE_CHECKING:
    from ixir.frontend.mirror.mirror import Mirror

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9  # a class written in Python has only the second flag
_NAMESPACES = (types.SimpleNamespace, argparse.Namespace)
_TUPLE_FIELD = type(vars(Source)["slot"])
_STATELESS_BASES: tuple[Any, ...] = (object, abc.ABC, typing.Generic, typing.Protocol)
CONVERSIONS = frozenset({"__bool__", "__len__", "__int__", "__index__", "__float__", "__complex__", "__array__"})
_TEXTS = frozenset({"__repr__", "__str__", "__format__"})
_COPIED = frozenset(
    """__module__ __doc__ __annotations__ __dataclass_fields__ __dataclass_params__ __match_args__
    _fields""".split()  # noqa: SIM905
)
# These would change how `type` makes the twin, so it gets them afterwards.
_COPIED_LATER = frozenset(
    """__slots__ __abstractmethods__ __orig_bases__ __parameters__ __static_attributes__ __firstlineno__
    __type_params__ __annotate_func__""".split()  # noqa: SIM905
)
_DROPPED = _COPIED_LATER | frozenset(
    """__dict__ __weakref__ __init_subclass__ __del__ _abc_impl __getattr__ __classcell__ __slotnames__
    __classdictcell__ __annotations_cache__""".split()  # noqa: SIM905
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
            self._twin = mirror.twin(mirror.guards.entry(members, name, f"{self._cls.__name__}.{name}"))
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
    """A method from which Python takes only a real number or string, and NumPy only a real array."""

    def traced(self, instance: Any) -> Any:
        return super().__get__(instance, type(instance))()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self if self._name in CONVERSIONS else self.twin
        method = super().__get__(instance, owner)

        def real(*args: Any, **kwargs: Any) -> Any:
            result = method(*args, **kwargs)
            if isinstance(result, Text):
                return str(result)
            return result.concrete(f"a result of {self._name}") if isinstance(result, Tracer) else result

        return real


class _TupleConstructor(_Member):
    """A named tuple's `__new__`, whose defaults may be arrays."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if self._twin is MISSING:
            mirror, real = self._classes.mirror, self._cls.__new__
            source = mirror.guards.constant(real, self._cls.__name__)
            defaults = mirror.reach(source, attrgetter("__defaults__"), f"{source.path}._field_defaults")
            self._twin = types.FunctionType(real.__code__, real.__globals__, real.__name__, defaults)
        return self._twin


def _is_generated(constructor: Any) -> bool:
    """Whether `namedtuple` has made a `__new__`, over globals that are no module's."""
    namespace = getattr(getattr(constructor, "__func__", None), "__globals__", {})
    return any(item is tuple.__new__ for item in namespace.values()) and "__spec__" not in namespace


def converted(item: Any, name: str) -> Any:
    """What one of the `CONVERSIONS` gives, still traced, if the item's class has it. Otherwise the item."""
    member = getattr(type(item), name, None) if isinstance(item, _Plain) else None
    return member.traced(item) if isinstance(member, _Conversion) else item


class _Plain:
    """The root of every twin class. It gives instances a real `__dict__`."""


_instance_dict, _set_instance_dict = vars(_Plain)["__dict__"].__get__, vars(_Plain)["__dict__"].__set__


class Classes:
    # What a twin has, even if its class has not.
    HOOKS = frozenset({"__getattr__", "__dict__", "__weakref__", "__class_getitem__"})

    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self._twins: dict[type, type] = {}
        self.originals: dict[type, type] = {}
        self._is_twinning = False
        self._initial: dict[type, dict[str, Any]] = {}  # what each twin class held when it was made
        self._loaded: dict[int, dict[str, Any]] = {}  # what was read from each real instance, by twin
        self._by_dict: dict[int, tuple[Any, Source]] = {}  # the first instance to have each real `__dict__`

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
        if self._shares_attributes(source, instance):
            return instance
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

    def _shares_attributes(self, source: Source, instance: Any) -> bool:
        """Give a twin its `__dict__` if the real one is the instance itself, or that of another instance."""
        real, guards = self.mirror.real(source), self.mirror.guards
        if (held := getattr(real, "__dict__", None) if type(real).__dictoffset__ else None) is None:
            return False
        if isinstance(real, dict):
            is_own = held is real
            guards.require(source, lambda now: (vars(now) is now) == is_own)
            if is_own:
                _set_instance_dict(instance, instance)
                return True
        first, first_source = self._by_dict.setdefault(id(held), (instance, source))
        if first is not instance:
            guards.require_together([source, first_source], lambda a, b: vars(a) is vars(b))
            _set_instance_dict(instance, _instance_dict(first))
            self._loaded[id(instance)] = self._loaded[id(first)]
        return first is not instance

    def members(self, twin: type) -> Any:
        """A class's `__dict__`."""
        real, own = vars(self.originals[twin]), vars(twin)
        names = [name for name in own | real if name in real or name not in self._initial[twin]]
        found = {name: own.get(name, real.get(name)) for name in (*real, *names) if name in own or name in _DROPPED}
        return types.MappingProxyType({k: x.twin if isinstance(x, _Member) else x for k, x in found.items()})

    def load(self, instance: Any, name: str) -> Any:
        """Mirror one attribute of the real instance into its twin."""
        source, loaded = self.mirror.origin(instance), self._loaded.get(id(instance))
        if source is None or loaded is None or name in loaded:
            return MISSING
        twin = loaded[name] = self.mirror.reach(source, partial(_stored, name), f"{source.path}.{name}")
        return twin if twin is MISSING else _instance_dict(instance).setdefault(name, twin)

    def attributes(self, instance: Any) -> dict[str, Any]:
        """An instance's `__dict__`, with nothing left to load."""
        if (source := self.mirror.origin(instance)) and id(instance) in self._loaded:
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
                members = _namespace_members(cls)
            # A metaclass has done its part in making the class, so only `type` makes the twin.
            meta, namespace = (
                self._metaclass(type(cls)),
                {**self._hooks(cls), **members, "__qualname__": cls.__qualname__},
            )
            self._is_twinning = True
            try:
                twin: type = type.__new__(meta, cls.__name__, (*bases, _Plain), namespace)
            finally:
                self._is_twinning = False
            self._twins[cls], self.originals[twin] = twin, cls
            for name in _COPIED_LATER & vars(cls).keys():
                setattr(twin, name, vars(cls)[name])
            before, real_members, count = dict(vars(twin)), vars(cls), len(vars(cls))
            self._initial[twin] = before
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
            if name == "__new__" and issubclass(cls, tuple) and _is_generated(item):
                yield name, _TupleConstructor(self, cls, name)
            elif name in _COPIED or type(item) is _TUPLE_FIELD or (name == "__hash__" and item is None):
                yield name, item
            elif name in CONVERSIONS | _TEXTS and isinstance(item, types.FunctionType):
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

        def share(instance: Any, held: dict[str, Any]) -> None:
            if self.mirror.origin(instance) or self.mirror.origin(held):
                raise refusal("an assignment to `__dict__` that outlives the call", "Assign each attribute.")
            _set_instance_dict(instance, held)

        def assign(instance: Any, name: str, new: Any) -> None:
            if name == "__class__" and self.mirror.origin(instance):
                raise refusal("an assignment to the `__class__` of the caller's object", "Do it outside.")
            kind = self.originals.get(type(instance))
            if kind and not kind.__dictoffset__ and not any(name in vars(base) for base in kind.__mro__):
                raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
            twin: Any = self._twins[cls]
            super(twin, instance).__setattr__(name, new)

        def subclassed(new: type, /, **options: Any) -> None:
            if not self._is_twinning:  # a real class has been through this already
                _Member(self, cls, "__init_subclass__").__get__(None, new)(**options)

        hooks: dict[str, Any] = {"__getattr__": get, "__dict__": property(self.attributes, share)}
        if "__init_subclass__" in vars(cls):
            hooks["__init_subclass__"] = classmethod(subclassed)
        if not any(map(_is_mirrored, cls.__bases__)):
            hooks["__setattr__"] = assign
        if issubclass(cls, typing.Generic):
            hooks["__class_getitem__"] = classmethod(lambda twin, parameters: twin)
        if cls.__bases__ == (object,):
            hooks |= {"__delattr__": delete, "__getstate__": lambda instance: dict(self.attributes(instance))}
        return hooks


def _namespace_members(cls: type) -> dict[str, Any]:
    """Those of `SimpleNamespace` or `argparse.Namespace`, whose own would not see what is still to be loaded."""
    members = {
        "__init__": lambda self, **given: _instance_dict(self).update(given),
        "__repr__": lambda self: repr(cls(**vars(self))),
        "__eq__": lambda self, other: vars(self) == vars(other) if isinstance(other, type(self)) else NotImplemented,
    }
    if hasattr(cls, "__contains__"):
        members["__contains__"] = lambda self, name: name in vars(self)
    return {**members, "__module__": cls.__module__, "__doc__": cls.__doc__}


def _setter(cls: type) -> Any:
    """Store an attribute without running the user's `__setattr__` again: the trace already has."""
    return types.SimpleNamespace.__setattr__ if issubclass(cls, types.SimpleNamespace) else object.__setattr__


def _blank(cls: type) -> Any:
    """An instance for which none of the user's code has run."""
    builtin: Any = next(base for base in (types.SimpleNamespace, dict, object) if issubclass(cls, base))
    return builtin.__new__(cls)


def rebuild(cls: type, attributes: dict[str, Any], items: dict[Any, Any], *, is_own_dict: bool = False) -> Any:
    """A real instance for a twin that the function made."""
    instance = _blank(cls)
    if is_own_dict:
        instance.__dict__ = instance
    for name, item in attributes.items():
        _setter(cls)(instance, name, item)
    if items:
        dict.update(instance, items)
    return instance
