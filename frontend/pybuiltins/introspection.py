"""Questions about an object's class and identity, answered as they would be for the real object.

A tracer or a twin *poses* if its own class is one of ixir's. A `ListTwin` poses as a list, and a `Number` as a float.
"""

from __future__ import annotations

import abc
import typing
from types import UnionType
from typing import Any

import numpy as np

from ixir.frontend.mirror.containers import ListTwin, SetTwin
from ixir.frontend.mirror.instances import rebuild
from ixir.frontend.mirror.libraries import Forbidden, Twin, TypeTwin, library_twin
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.provenance import is_library
from ixir.frontend.tracing.builtin_table import Use, overrides
from ixir.frontend.tracing.real_objects import original
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import TaggedUnion, per_alternative

# These pose as instances of Python's and NumPy's own classes, whose attributes all come from the class.
POSING_VALUES = (Tracer, ListTwin, SetTwin)


def is_posing(item: Any) -> bool:
    return isinstance(item, Tracer | ListTwin | Twin | Forbidden) or type(item) in mirror().posing_classes


def real_class(item: Any) -> Any:
    return mirror().real_class(item)


def unmirrored(item: Any) -> Any:
    """Return the class, function or module that a twin stands for. A tuple or a union of classes gives a tuple."""
    if type(item) is tuple:
        return tuple(map(unmirrored, item))
    if _is_type_union(item):
        return unmirrored(item.__args__)
    return mirror().classes.originals.get(item, item) if isinstance(item, type) else original(item)


def is_twin_class(item: Any) -> bool:
    return isinstance(item, type) and unmirrored(item) is not item


def defines(cls: type, name: str) -> bool:
    """Say whether a class gives its instances an attribute. `hasattr` would find the metaclass's too."""
    return any(name in vars(base) for base in cls.__mro__)


def exemplar(item: Any) -> Any:
    """Return an object of the item's real class that has its attributes, whatever their values."""
    if isinstance(item, POSING_VALUES):
        kind = real_class(item)
        return np.empty(0) if kind is np.ndarray else kind.__new__(kind)
    classes = mirror().classes
    if type(item) in classes.originals and not isinstance(item, tuple | type):
        return rebuild(classes.originals[type(item)], dict(classes.attributes(item)), {})
    source = mirror().origin(item)
    return unmirrored(item) if source is None else mirror().real(source)


def _mirrored(cls: type) -> Any:
    """Return a real class as traced code sees it."""
    return library_twin(cls, cls.__name__) if is_library(cls.__module__) else mirror().fixed(cls)


def _type(*args: Any, **kwargs: Any) -> Any:
    if len(args) == 1:
        (item,) = args
        if not kwargs and (is_posing(item) or isinstance(item, np.generic)):
            return _mirrored(real_class(item))
        if is_twin_class(item):
            return _mirrored(type(unmirrored(item)))
    return type(*args, **kwargs)


overrides(type, Use.NAME)(TypeTwin(type, _type))


def class_of(item: Any) -> Any:
    """Return `item.__class__`."""
    return _type(item) if is_posing(item) or isinstance(item, np.generic | type) else item.__class__


@overrides(isinstance, Use.NAME)
def _isinstance(item: Any, classes: Any, /) -> Any:
    if isinstance(item, TaggedUnion):
        return per_alternative(_isinstance, item, classes)
    return any(_is_instance_of(item, cls) for cls in _flattened(classes))


def _is_instance_of(item: Any, cls: Any) -> bool:
    real = unmirrored(cls)
    if _has_own_check(cls, "__instancecheck__"):
        return isinstance(item, cls)
    # A protocol looks at attributes. What is no class is an alias such as `typing.Sequence`, or a mistake.
    if getattr(real, "_is_protocol", False) or not isinstance(real, type):
        return isinstance(exemplar(item), real)
    if _guarded_issubclass(real_class(item), real):
        return True
    # A class that the function itself defines derives from twins, and not from real classes.
    return isinstance(cls, type) and type.__instancecheck__(cls, item) and not is_posing(item)


@overrides(issubclass, Use.NAME)
def _issubclass(cls: Any, classes: Any, /) -> bool:
    return any(_is_subclass_of(cls, base) for base in _flattened(classes))


def _is_subclass_of(cls: Any, base: Any) -> bool:
    if _has_own_check(base, "__subclasscheck__"):
        return issubclass(cls, base)
    is_inherited = isinstance(cls, type) and isinstance(base, type) and base in cls.__mro__
    return is_inherited or _guarded_issubclass(unmirrored(cls), unmirrored(base))


def _is_type_union(item: Any) -> bool:
    return isinstance(item, UnionType) or typing.get_origin(item) is typing.Union


def _flattened(classes: Any) -> list[Any]:
    """Return each class in a second argument of `isinstance`."""
    if _is_type_union(classes):
        classes = classes.__args__
    if isinstance(classes, tuple):
        return [cls for part in classes for cls in _flattened(part)]
    return [classes]


def _has_own_check(cls: Any, name: str) -> bool:
    """Say whether the user's metaclass decides, so that its code must be traced."""
    return any(name in vars(meta) and not is_library(meta.__module__) for meta in type(unmirrored(cls)).__mro__)


def _guarded_issubclass(cls: Any, base: Any) -> bool:
    """Compare real classes. The user's abstract class needs a guard, since others may be registered with it later."""
    answer = issubclass(cls, base)
    if (
        isinstance(base, abc.ABCMeta)
        and not is_library(base.__module__)
        and base in mirror().classes.originals.values()
    ):
        mirror().guards.require_state(lambda: issubclass(cls, base) == answer, base.__name__)
    return answer


@overrides(callable, Use.NAME)
def _callable(item: Any, /) -> Any:
    if isinstance(item, TaggedUnion):
        return per_alternative(_callable, item)
    return defines(real_class(item), "__call__") if is_posing(item) else callable(item)


def is_same(a: Any, b: Any) -> bool:
    """Return `a is b` for two distinct objects, which may be twins of one number or tuple."""
    guards = mirror().guards
    found = [(item, mirror().alias_of(item)) for item in (a, b)]
    if all(source is None for _, source in found):
        return original(a) is original(b)
    if any(source is None and isinstance(item, Tracer) for item, source in found):
        return False  # the function has computed it
    sources = [source or guards.constant(item, "an object") for item, source in found]
    first, second = map(mirror().real, sources)
    answer = first is second
    if type(first) is type(second):
        guards.require_together(sources, lambda x, y: (x is y) == answer)
    return answer


@overrides(id, Use.NAME)
def _id(item: Any, /) -> int:
    source = mirror().origin(item) or mirror().alias_of(item)
    if source is None:
        return id(unmirrored(item) if isinstance(item, type) else original(item))
    mirror().guards.require_identical(source)
    return id(mirror().real(source))
