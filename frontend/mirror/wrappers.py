"""Twins of the callables and descriptors that only hold other objects."""

from __future__ import annotations

import copy
import functools
import inspect
import types
from collections.abc import Callable
from operator import attrgetter, methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np

from ixir.frontend.errors import is_library
from ixir.frontend.mirror.guards import Source
from ixir.frontend.mirror.libraries import is_immutable, library_twin
from ixir.frontend.tracing.standin import StandIn

if TYPE_CHECKING:
    from ixir.frontend.mirror.mirror import Mirror

_DISPATCHING = functools.singledispatch(repr).__code__  # type: ignore[attr-defined]
_UNDER_ERRSTATE = np.errstate()(repr).__code__


def wrapper_twin(mirror: Mirror, source: Source) -> Any:
    """None for any other object."""

    def part(name: str) -> Any:
        return mirror.reach(source, attrgetter(name), f"{source.path}.{name}")

    match real := mirror.real(source):
        case types.FunctionType() if real.__code__ is _DISPATCHING:
            return lambda first, /, *args, **kwargs: _registered(mirror, source, first)(first, *args, **kwargs)
        case types.FunctionType() if real.__code__ is _UNDER_ERRSTATE:
            mirror.guards.require_identical(source)
            return inspect.getclosurevars(real).nonlocals["self"](part("__wrapped__"))
        case functools.singledispatchmethod():
            return _DispatchingMethod(mirror, mirror.guards.reach(source, attrgetter("dispatcher"), source.path))
        case types.MethodType() if not is_library(getattr(real.__func__, "__module__", None)):
            return types.MethodType(part("__func__"), part("__self__"))
        case types.BuiltinMethodType() if isinstance(real.__self__, list | dict | set | np.ndarray):
            return getattr(part("__self__"), part("__name__"))
        case functools.partial():
            kind = type(real) if is_library(type(real).__module__) else functools.partial
            return kind(part("func"), *part("args"), **part("keywords"))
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
            body = functools.cache(lambda: functools.cache(part("__wrapped__")))
            return functools.partial(_memoised, mirror, source, body)
    return None


def _memoised(mirror: Mirror, source: Source, body: Callable[[], Any], /, *args: Any, **kwargs: Any) -> Any:
    """What an `lru_cache` holds is state like any other, so ask the real one where the arguments allow."""
    plain = [item.concrete("an argument of a cached function") if isinstance(item, StandIn) else item for item in args]
    if not all(map(is_immutable, [*plain, *kwargs.values()])):
        return body()(*args, **kwargs)
    place = source._replace(role="captured")
    return mirror.reach(place, lambda real: real(*plain, **kwargs), f"{source.path}{tuple(plain)}")


def _registered(mirror: Mirror, source: Source, item: Any) -> Any:
    """What a `singledispatch` function has for the class that an item has without `jit`."""
    kind = item.real_type if isinstance(item, StandIn) else item.__class__
    kind = mirror.classes.originals.get(kind, kind)
    return mirror.reach(source, methodcaller("dispatch", kind), f"{source.path}.dispatch({kind.__name__})")


class _DispatchingMethod:
    def __init__(self, mirror: Mirror, dispatcher: Source) -> None:
        self._choose = functools.partial(_registered, mirror, dispatcher)

    def __get__(self, instance: Any, owner: type | None = None) -> Callable[..., Any]:
        return lambda first, /, *args, **kwargs: self._choose(first).__get__(instance, owner)(first, *args, **kwargs)
