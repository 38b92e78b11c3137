"""Twins of the user's classes and their instances.

A class's twin has twins for bases and for methods, so `isinstance` and `super()` work unchanged.
"""

from __future__ import annotations

import abc
import enum
import typing
from collections.abc import Callable, Iterator
from functools import partial
from itertools import filterfalse
from types import MappingProxyType, MemberDescriptorType
from typing import TYPE_CHECKING, Any

from ixir.frontend.errors import refusal
from ixir.frontend.mirror.assignments import assignment_to
from ixir.frontend.mirror.containers import fill_dict
from ixir.frontend.mirror.guards import Source
from ixir.frontend.mirror.instances import (
    NAMESPACES,
    TwinBase,
    blank_instance,
    instance_dict,
    set_instance_dict,
    setter,
    stored,
    stored_names,
)
from ixir.frontend.mirror.members import Member, member_twin
from ixir.frontend.mirror.mutations import Mutation, changes
from ixir.frontend.mirror.sparse import sparse_members
from ixir.frontend.provenance import is_library
from ixir.frontend.tracing.real_objects import MISSING

if TYPE_CHECKING:
    from ixir.frontend.mirror.mirror import Mirror

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9  # flags of a class
_RAW_MEMORY = ("__array_interface__", "__array_struct__")
_TUPLE_FIELD = type(vars(Source)["path"])  # the class of a named tuple's fields
_STATELESS_BASES: tuple[Any, ...] = (object, abc.ABC, typing.Generic, typing.Protocol)

# The members that a twin class may have though its real class has not.
HOOKS = frozenset({"__getattr__", "__dict__", "__weakref__", "__class_getitem__"})
# Those that it takes as they are.
_COPIED = frozenset(
    """__module__ __doc__ __annotations__ __dataclass_fields__ __dataclass_params__ __match_args__
    _fields""".split()  # noqa: SIM905
)
# These would change how `type` makes the twin, so it gets them afterwards.
_COPIED_LATER = frozenset(
    """__slots__ __abstractmethods__ __orig_bases__ __parameters__ __static_attributes__ __firstlineno__
    __type_params__ __annotate_func__""".split()  # noqa: SIM905
)
# Those that it is made without.
_DROPPED = _COPIED_LATER | frozenset(
    """__dict__ __weakref__ __init_subclass__ __del__ _abc_impl __getattr__ __classcell__ __slotnames__
    __classdictcell__ __annotations_cache__""".split()  # noqa: SIM905
)


class Classes:
    """One trace's twins of classes and instances.

    A real class has one twin, whose members are mirrored at their first use. The twin of a caller's instance starts
    empty, and loads each attribute at its first use. So the program has guards only for what it reads, and whatever
    differs from what was loaded is a mutation.
    """

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._twins: dict[type, type] = {}  # by the real class
        self.originals: dict[type, type] = {}  # the real class of each twin but a metaclass's
        self._is_making_twin = False
        self._initial: dict[type, dict[str, Any]] = {}  # what each twin class held when it was made
        self._loaded: dict[int, dict[str, Any]] = {}  # what was read from each real instance, by its twin's id
        self._by_dict: dict[int, tuple[Any, Source]] = {}  # the first instance to have each real `__dict__`

    def is_twin(self, item: Any) -> bool:
        return isinstance(item, TwinBase) or (isinstance(item, type) and issubclass(item, TwinBase))

    def twin(self, source: Source) -> Any:
        """Return the twin of a user's class or instance, and None for any other object."""
        real = self._mirror.real(source)
        if _is_users_metaclass(real):
            self._mirror.guards.require_identical(source)
            return self._metaclass(real)
        if not isinstance(real, type):
            return self._instance(source) if _is_mirrored(type(real)) else None
        if not _is_mirrored(real):
            return None
        self._mirror.guards.require_identical(source)
        return self._class(real)

    # Instances

    def _instance(self, source: Source) -> Any:
        mirror, real = self._mirror, self._mirror.real(source)
        twin = mirror.remember(source, blank_instance(self._class(type(real))))
        if isinstance(real, dict):
            fill_dict(mirror, source, twin)
        if not self._share_dict(source, twin):
            self._watch_instance(source, twin)
            if mirror.eager and source.role == "argument":
                self.attributes(twin)
        return twin

    def _share_dict(self, source: Source, twin: Any) -> bool:
        """Mirror a `__dict__` that is the instance itself, or that another instance has too. Say whether it is."""
        real, guards = self._mirror.real(source), self._mirror.guards
        real_dict = getattr(real, "__dict__", None) if type(real).__dictoffset__ else None
        if real_dict is None:
            return False
        if isinstance(real, dict):
            is_own_dict = real_dict is real
            guards.require(source, lambda now: (vars(now) is now) == is_own_dict)
            if is_own_dict:
                set_instance_dict(twin, twin)
                return True
        first, first_source = self._by_dict.setdefault(id(real_dict), (twin, source))
        if first is twin:
            return False
        guards.require_together([source, first_source], lambda a, b: vars(a) is vars(b))
        set_instance_dict(twin, instance_dict(first))
        self._loaded[id(twin)] = self._loaded[id(first)]
        return True

    def _watch_instance(self, source: Source, twin: Any) -> None:
        loaded = self._loaded[id(twin)] = {}
        attributes = instance_dict(twin)

        def on_entry(name: str) -> Any:
            self.load(twin, name)
            return loaded[name]

        put, assignment = setter(type(self._mirror.real(source))), assignment_to(attributes, on_entry)
        self._mirror.watch(lambda: changes(source, loaded, attributes, put, object.__delattr__, assignment=assignment))

    def load(self, instance: Any, name: str) -> Any:
        """Mirror an attribute of the real instance into its twin, and return it. `MISSING` if none is left to load."""
        source, loaded = self._mirror.origin(instance), self._loaded.get(id(instance))
        if source is None or loaded is None or name in loaded:
            return MISSING
        if name in _RAW_MEMORY and stored(name, self._mirror.real(source)) is not MISSING:
            remedy = "NumPy would read its memory while tracing. Pass np.asarray of it."
            raise refusal(f"`{source.path}`, which has `{name}`", remedy)
        twin = loaded[name] = self._mirror.reach(source, partial(stored, name), f"{source.path}.{name}")
        # The function may have assigned the attribute without reading it.
        return MISSING if twin is MISSING else instance_dict(instance).setdefault(name, twin)

    def attributes(self, instance: Any) -> dict[str, Any]:
        """Load all of an instance's attributes, and return its `__dict__`."""
        if (source := self._mirror.origin(instance)) and id(instance) in self._loaded:
            names = stored_names(self._mirror.real(source))
            self._mirror.guards.require(source, lambda real: stored_names(real) == names)
            for name in filterfalse(_RAW_MEMORY.__contains__, names):
                self.load(instance, name)
        attributes: dict[str, Any] = instance_dict(instance)
        return attributes

    # Classes

    def members(self, twin: type) -> Any:
        """Return a twin class's `__dict__` as the user should see it: without hooks, and with what was dropped."""
        real, own = vars(self.originals[twin]), vars(twin)
        added = [name for name in own if name not in self._initial[twin]]
        members = {}
        for name in (*real, *added):
            if name in own:
                members[name] = own[name].twin if isinstance(own[name], Member) else own[name]
            elif name in _DROPPED:
                members[name] = real[name]
        return MappingProxyType(members)

    def _class(self, cls: type) -> type:
        if cls not in self._twins:
            twin = self._twins[cls] = self._new_class(cls)
            self.originals[twin] = cls
            for name in _COPIED_LATER & vars(cls).keys():
                setattr(twin, name, vars(cls)[name])
            self._watch_class(cls, twin)
        return self._twins[cls]

    def _new_class(self, cls: type) -> type:
        bases = [self._class(base) if _is_mirrored(base) else base for base in cls.__bases__]
        bases = [base for base in bases if base not in _STATELESS_BASES and base.__module__ != "argparse"]
        members = _namespace_members(cls) if cls in NAMESPACES else dict(self._members(cls))
        meta = self._metaclass(type(cls))
        namespace = {
            **self._hooks(cls),
            **members,
            **sparse_members(self._mirror, cls),
            "__qualname__": cls.__qualname__,
        }
        self._is_making_twin = True
        try:
            # The metaclass has done its part in making the real class, so only `type` makes the twin.
            twin: type = type.__new__(meta, cls.__name__, (*bases, TwinBase), namespace)
        finally:
            self._is_making_twin = False
        return twin

    def _watch_class(self, cls: type, twin: type) -> None:
        mirror, real_members, count = self._mirror, vars(cls), len(vars(cls))
        before = self._initial[twin] = dict(vars(twin))
        # A new member could hide an inherited one.
        mirror.guards.require(mirror.root._replace(path=cls.__name__), lambda _: len(real_members) == count)

        def put(_: None, name: str, new: Any) -> None:
            setattr(cls, name, new)

        def delete(_: None, name: str) -> None:
            delattr(cls, name)

        def changed() -> Iterator[Mutation]:
            # Python adds some of the dropped members by itself, as `copy` does `__slotnames__`.
            now = {name: item for name, item in vars(twin).items() if name in before or name not in _DROPPED}
            return changes(mirror.root, before, now, put, delete, scope=id(cls))

        mirror.watch(changed)

    def _metaclass(self, meta: type) -> Any:
        """Return the twin of a user's metaclass, and `type` for any other."""
        if not _is_users_metaclass(meta):
            return type
        if meta not in self._twins:
            bases = dict.fromkeys(map(self._metaclass, meta.__bases__))
            members = dict(self._members(meta))
            if "__getattr__" in vars(meta):
                members["__getattr__"] = Member(self._mirror, meta, "__getattr__")
            type_last = tuple(sorted(bases, key=lambda base: base is type))
            self._twins[meta] = type(meta.__name__, type_last, members)
        return self._twins[meta]

    def _members(self, cls: type) -> Iterator[tuple[str, Any]]:
        for name, item in vars(cls).items():
            if name in _DROPPED or isinstance(item, MemberDescriptorType):
                continue
            if name in _COPIED or type(item) is _TUPLE_FIELD or (name == "__hash__" and item is None):
                yield name, item
            else:
                yield name, member_twin(self._mirror, cls, name)

    # Hooks

    def _hooks(self, cls: type) -> dict[str, Any]:
        """Return the special methods by which a twin class's instances load their attributes and act as real ones."""
        hooks = {"__getattr__": self._getattr_hook(cls), "__dict__": property(self.attributes, self._assign_dict)}
        if "__init_subclass__" in vars(cls):
            hooks["__init_subclass__"] = classmethod(self._init_subclass_hook(cls))
        if not any(map(_is_mirrored, cls.__bases__)):
            hooks["__setattr__"] = self._setattr_hook(cls)
        if issubclass(cls, typing.Generic):
            hooks["__class_getitem__"] = classmethod(lambda twin, parameters: twin)
        if cls.__bases__ == (object,):
            hooks["__delattr__"] = self._delattr_hook()
            hooks["__getstate__"] = lambda instance: dict(self.attributes(instance))
        return hooks

    def _getattr_hook(self, cls: type) -> Callable[[Any, str], Any]:
        owner = next((base for base in cls.__mro__ if "__getattr__" in vars(base)), None)
        users_own = owner and Member(self._mirror, owner, "__getattr__")

        def get(instance: Any, name: str) -> Any:
            if (found := self.load(instance, name)) is not MISSING:
                return found
            if users_own:
                return users_own(instance, name)
            raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}")

        return get

    def _setattr_hook(self, cls: type) -> Callable[[Any, str, Any], None]:
        def assign(instance: Any, name: str, new: Any) -> None:
            if name == "__class__" and self._mirror.origin(instance):
                raise refusal("an assignment to the `__class__` of the caller's object", "Do it outside.")
            # A twin always has a dict, so `__slots__` would not limit it.
            kind = self.originals.get(type(instance))
            if kind and not kind.__dictoffset__ and not any(name in vars(base) for base in kind.__mro__):
                raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
            twin: Any = self._twins[cls]
            super(twin, instance).__setattr__(name, new)

        return assign

    def _init_subclass_hook(self, cls: type) -> Callable[..., None]:
        def subclassed(new: type, /, **options: Any) -> None:
            if not self._is_making_twin:  # a real class has been through this already
                Member(self._mirror, cls, "__init_subclass__").__get__(None, new)(**options)

        return subclassed

    def _delattr_hook(self) -> Callable[[Any, str], None]:
        def delete(instance: Any, name: str) -> None:
            self.load(instance, name)
            object.__delattr__(instance, name)

        return delete

    def _assign_dict(self, instance: Any, new: dict[str, Any]) -> None:
        if self._mirror.origin(instance) or self._mirror.origin(new):
            raise refusal("an assignment to `__dict__` that outlives the call", "Assign each attribute.")
        set_instance_dict(instance, new)


def _is_mirrored(cls: type) -> bool:
    """Say whether a class gets a twin: it is the user's or a namespace, and a twin can hold all of its state."""
    return (cls in NAMESPACES or not is_library(cls.__module__)) and all(map(_is_transparent, cls.__mro__))


def _is_transparent(base: type) -> bool:
    """Say whether a base class keeps no state where the mirror cannot see it."""
    if base in (*_STATELESS_BASES, *NAMESPACES, tuple, dict) or base.__module__ in ("collections.abc", "argparse"):
        return True
    is_written_in_python = base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
    return is_written_in_python and not is_library(base.__module__)


def _is_users_metaclass(item: Any) -> bool:
    is_metaclass = isinstance(item, type) and issubclass(item, type)
    return is_metaclass and not is_library(item.__module__) and not issubclass(item, enum.EnumType)


def _namespace_members(cls: type) -> dict[str, Any]:
    """Return the members of a namespace's twin. The real ones would not see the attributes that are still to load."""
    members = {
        "__init__": lambda self, **given: instance_dict(self).update(given),
        "__repr__": lambda self: repr(cls(**vars(self))),
        "__eq__": lambda self, other: vars(self) == vars(other) if isinstance(other, type(self)) else NotImplemented,
    }
    if hasattr(cls, "__contains__"):
        members["__contains__"] = lambda self, name: name in vars(self)
    return {**members, "__module__": cls.__module__, "__doc__": cls.__doc__}
