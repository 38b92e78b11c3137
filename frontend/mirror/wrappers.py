"""Twins of the callables and descriptors that only hold other objects."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import reprlib
import types
from collections.abc import Callable, Sequence
from operator import attrgetter, itemgetter, methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.mirror.guards import Source
from ixir.frontend.mirror.instances import rebuild
from ixir.frontend.mirror.libraries import library_twin
from ixir.frontend.provenance import is_library
from ixir.frontend.tracing.context import running
from ixir.frontend.tracing.real_objects import is_immutable, original
from ixir.frontend.tracing.tracer import Tracer

if TYPE_CHECKING:
    from ixir.frontend.mirror.mirror import Mirror

# A decorator's wrappers all share one code object, which tells them from other functions.
_DISPATCHING = functools.singledispatch(repr).__code__  # type: ignore[attr-defined]
# All that these decorators do is cut short the repr of a cycle.
_CUTTING_CYCLES = (dataclasses.make_dataclass("_", []).__repr__.__code__, reprlib.recursive_repr()(repr).__code__)
_UNDER_ERRSTATE = np.errstate()(repr).__code__


def wrapper_twin(mirror: Mirror, source: Source) -> Any:
    """Return the same kind of wrapper around the twins of what it holds, and None for any other object."""

    def part(name: str) -> Any:
        return mirror.reach(source, attrgetter(name), f"{source.path}.{name}")

    match real := mirror.real(source):
        case types.FunctionType() if real.__code__ is _DISPATCHING:
            return lambda first, /, *args, **kwargs: _registered(mirror, source, first)(first, *args, **kwargs)
        case types.FunctionType() if real.__code__ is _UNDER_ERRSTATE:
            mirror.guards.require_identical(source)
            return inspect.getclosurevars(real).nonlocals["self"](part("__wrapped__"))
        case types.FunctionType() if real.__code__ in _CUTTING_CYCLES:
            return part("__wrapped__")
        case functools.singledispatchmethod():
            return _DispatchingMethod(mirror, mirror.guards.reach(source, attrgetter("dispatcher"), source.path))
        case types.MethodType() if not is_library(getattr(real.__func__, "__module__", None)):
            return types.MethodType(part("__func__"), part("__self__"))
        case types.BuiltinMethodType() if isinstance(real.__self__, list | dict | set | np.ndarray):
            return getattr(part("__self__"), part("__name__"))
        case functools.partial():
            kind = type(real) if is_library(type(real).__module__) else functools.partial
            twin = mirror.remember(source, kind(part("func"), *part("args"), **part("keywords")))
            if type(real) is functools.partial:
                twin.__dict__ = part("__dict__")
            return twin
        case functools.partialmethod():
            return functools.partialmethod(part("func"), *part("args"), **part("keywords"))
        case np.vectorize():
            vectorized = copy.copy(real)
            vars(vectorized).update(pyfunc=part("pyfunc"), _ufunc={})
            return library_twin(vectorized, source.path)
        case staticmethod() | classmethod():
            return type(real)(part("__func__"))
        case property():
            return property(part("fget"), part("fset"), part("fdel"))
        case functools.cached_property():
            cached = functools.cached_property(part("func"))
            cached.attrname = real.attrname
            return cached
        case functools._lru_cache_wrapper():
            return Memoised(mirror, source)
    return None


class Memoised:
    """A function under `lru_cache`. What the cache holds is state like any other, so every call asks the real one."""

    def __init__(self, mirror: Mirror, source: Source) -> None:
        vars(self).update(_mirror=mirror, _source=source._replace(role="captured"))
        mirror.remember(source, self)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return repr(self._mirror.real(self._source))

    def __reduce__(self) -> str:
        return str(self._source.path)  # `copy` then takes it as it is

    def __setattr__(self, name: str, new: Any) -> None:
        raise refusal(f"an assignment to `{self._source.path}.{name}`", "Do it outside the jitted function.")

    def __getattr__(self, name: str) -> Any:
        if name in ("cache_clear", "cache_info"):
            raise refusal(f"`{self._source.path}.{name}`", "Call it outside the jitted function.")
        getattr(self._mirror.real(self._source), name)
        return self._mirror.reach(self._source, attrgetter(name), f"{self._source.path}.{name}")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        mirror, path = self._mirror, self._source.path
        hash((args, *kwargs.values()))  # raises as the cache would
        sources: list[Source] = []
        try:
            recipe = self._recipe((args, tuple(kwargs.values())), sources)
        except LookupError:
            return self._on_new_objects(*args, **kwargs)

        names = list(kwargs)

        def fetch(real: Any, *objects: Any) -> Any:
            positional, values = recipe(objects)
            with running(None):
                return real(*positional, **dict(zip(names, values)))

        shown = tuple(item for item in args if is_immutable(item))
        return mirror.twin(mirror.guards.reach_together([self._source, *sources], fetch, f"{path}{shown}"))

    @functools.cached_property
    def _on_new_objects(self) -> Any:
        """A cache of the trace's own, for keys that the call makes and that equal only themselves."""
        return functools.cache(self.__wrapped__)

    def _recipe(self, item: Any, sources: list[Source]) -> Callable[[Sequence[Any]], Any]:
        """Return a function that makes the real key from the objects of `sources`, to which this adds.

        Raises `LookupError` if the key has no real counterpart.
        """
        mirror = self._mirror
        if isinstance(item, Tracer):
            item = item.concrete("an argument of a cached function")
        if (source := mirror.origin(item)) is not None:
            sources.append(source)
            return itemgetter(len(sources) - 1)
        kind = mirror.classes.originals.get(type(item), type(item))
        if isinstance(item, tuple):
            parts = [self._recipe(part, sources) for part in item]
            return lambda objects: tuple.__new__(kind, [part(objects) for part in parts])
        if kind is not type(item) and not isinstance(item, type) and kind.__eq__ is not object.__eq__:
            fields = {name: self._recipe(part, sources) for name, part in vars(item).items()}
            return lambda objects: rebuild(kind, {name: part(objects) for name, part in fields.items()}, {})
        real = mirror.classes.originals.get(item, item) if isinstance(item, type) else original(item)
        if real is item and library_twin(real, "") is not real:
            raise LookupError
        return lambda objects: real


def _registered(mirror: Mirror, source: Source, item: Any) -> Any:
    """Return what a `singledispatch` function has for the class that an item has without `jit`."""
    kind = mirror.real_class(item)
    return mirror.reach(source, methodcaller("dispatch", kind), f"{source.path}.dispatch({kind.__name__})")


class _DispatchingMethod:
    def __init__(self, mirror: Mirror, dispatcher: Source) -> None:
        self._choose = functools.partial(_registered, mirror, dispatcher)

    def __get__(self, instance: Any, owner: type | None = None) -> Callable[..., Any]:
        return lambda first, /, *args, **kwargs: self._choose(first).__get__(instance, owner)(first, *args, **kwargs)
