"""The members of a twin class: descriptors that mirror the real member at its first use, and only then guard it."""

from __future__ import annotations

from operator import attrgetter
from types import FunctionType
from typing import TYPE_CHECKING, Any

from ixir.frontend.mirror.instances import TwinBase
from ixir.frontend.tracing.real_objects import MISSING
from ixir.frontend.tracing.text import Text
from ixir.frontend.tracing.tracer import Tracer

if TYPE_CHECKING:
    from ixir.frontend.mirror.mirror import Mirror

# Python and NumPy take only real numbers and arrays from the first of these, and real strings from the second.
_TO_VALUE = frozenset({"__bool__", "__len__", "__int__", "__index__", "__float__", "__complex__", "__array__"})
_TO_STRING = frozenset({"__repr__", "__str__", "__format__"})


class Member:
    """A method or a class attribute. As in Python, an instance's attribute of the same name hides it."""

    def __init__(self, mirror: Mirror, cls: type, name: str) -> None:
        self._mirror, self._cls, self._name = mirror, cls, name
        self._twin = MISSING

    @property
    def twin(self) -> Any:
        if self._twin is MISSING:
            source = self._mirror.guards.entry(vars(self._cls), self._name, f"{self._cls.__name__}.{self._name}")
            self._twin = self._mirror.twin(source)
        return self._twin

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is not None and not self._name.startswith("__"):
            own = self._mirror.classes.load(instance, self._name)
            if own is not MISSING:
                return own
        bind = getattr(type(self.twin), "__get__", None)
        return bind(self.twin, instance, owner) if bind else self.twin

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.twin(*args, **kwargs)


class _DataMember(Member):
    """A data descriptor, such as a property, which nothing hides."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self.twin.__get__(instance, owner)

    def __set__(self, instance: Any, new: Any) -> None:
        self.twin.__set__(instance, new)

    def __delete__(self, instance: Any) -> None:
        self.twin.__delete__(instance)


class _Conversion(Member):
    """A method such as `__len__`. Python gets its result made concrete, and `converted` gets it still traced."""

    def traced(self, instance: Any) -> Any:
        return super().__get__(instance, type(instance))()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self if self._name in _TO_VALUE else self.twin
        method = super().__get__(instance, owner)

        def real(*args: Any, **kwargs: Any) -> Any:
            result = method(*args, **kwargs)
            if isinstance(result, Text):
                return str(result)
            return result.concrete(f"a result of {self._name}") if isinstance(result, Tracer) else result

        return real


class _TupleConstructor(Member):
    """A named tuple's `__new__`. Only its defaults are mirrored, since they may be arrays."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if self._twin is MISSING:
            real = self._cls.__new__
            source = self._mirror.guards.constant(real, self._cls.__name__)
            defaults = self._mirror.reach(source, attrgetter("__defaults__"), f"{source.path}._field_defaults")
            self._twin = FunctionType(real.__code__, real.__globals__, real.__name__, defaults)
        return self._twin


def member_twin(mirror: Mirror, cls: type, name: str) -> Member:
    """Return the descriptor that stands for one of a real class's own members."""
    real = vars(cls)[name]
    if name == "__new__" and issubclass(cls, tuple) and _is_generated(real):
        return _TupleConstructor(mirror, cls, name)
    if name in _TO_VALUE | _TO_STRING and isinstance(real, FunctionType):
        return _Conversion(mirror, cls, name)
    if hasattr(type(real), "__set__"):
        return _DataMember(mirror, cls, name)
    return Member(mirror, cls, name)


def _is_generated(constructor: Any) -> bool:
    """Say whether `namedtuple` has made a `__new__`, which it does over globals that are no module's."""
    namespace = getattr(getattr(constructor, "__func__", None), "__globals__", {})
    return any(item is tuple.__new__ for item in namespace.values()) and "__spec__" not in namespace


def converted(item: Any, name: str) -> Any:
    """Call the user's method such as `__len__`, and leave its result traced. Without one, return the item."""
    member = getattr(type(item), name, None) if isinstance(item, TwinBase) else None
    return member.traced(item) if isinstance(member, _Conversion) else item
