"""`ix.jit`, and the wrapper that sends a call to the cache, into an enclosing trace, or to the plain function."""

from __future__ import annotations

import functools
import inspect
import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from threading import get_ident
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from ixir.cache import Cache, CacheInfo
from ixir.explaining import kernels_of
from ixir.fallback import Fallback
from ixir.frontend.capture.request import signature_of
from ixir.frontend.errors import TraceError
from ixir.frontend.ir.function import Executable, Function
from ixir.frontend.tracing.context import active
from ixir.runners import Target
from ixir.shared_builds import shared_build

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")

_FALLBACK_HINT = "With `ix.jit(..., fallback=True)` this runs in Python, and the rest is still compiled."


_plain_threads: list[int] = []  # once for each `disabled` that a thread is in


@contextmanager
def disabled() -> Iterator[None]:
    """Run jitted functions as plain NumPy, on this thread."""
    _plain_threads.append(thread := get_ident())
    try:
        yield
    finally:
        _plain_threads.remove(thread)


class WrappedAnnotations(dict[str, Any]):
    """A wrapper class's `__annotations__`. An instance gives its function's, which Python 3.14 no longer copies."""

    def __get__(self, instance: Any, owner: type | None = None) -> dict[str, Any]:
        return self if instance is None else getattr(instance.__wrapped__, "__annotations__", {})


class Jitted(Generic[P, R]):
    """A function that runs compiled. It has the function's name, docstring and signature."""

    __annotations__ = WrappedAnnotations()
    __wrapped__: Callable[P, R]

    def __init__(
        self,
        function: Callable[P, R],
        target: Target,
        numbers: Sequence[int],
        names: Sequence[str],
        fallback: bool = False,
        cache: bool = False,
        dynamic: bool | None = None,
        build: Callable[[Function], Executable] | None = None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.target = target
        self._options = target, numbers, names, fallback, cache, dynamic
        self._disabled = os.environ.get("IXIR_DISABLE", "0") not in ("", "0")
        self._static = _StaticArguments(function, numbers, names)
        build = build or target.builder(cache)
        dynamic = dynamic if target.takes_free_axes else False
        self._cache = Cache(function, build, self._static, dynamic=dynamic, allocation=target.allocation)
        self._fallback = None
        if fallback:
            self._fallback = Fallback(function, build, self._static, _plain_function, dynamic, target.allocation)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R
        if trace := active.trace:
            result = trace.hooks.twin_of(self.__wrapped__)(*args, **kwargs)
        elif self._disabled or (_plain_threads and get_ident() in _plain_threads):
            result = self.__wrapped__(*args, **kwargs)
        elif fallback := self._fallback:
            result = fallback.dispatcher.prepared(args, kwargs)(*args, **kwargs)
            if fallback.is_unreviewed:
                fallback.warn_if_idle()
        else:
            try:
                result = self._cache.call(args, kwargs)
            except TraceError as error:
                error.args = (f"{error}\n{_FALLBACK_HINT}",)
                raise
        return result

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Jitted[P, R]: ...
    @overload
    def __get__(
        self: Jitted[Concatenate[Any, Q], R], instance: object, owner: type | None = None
    ) -> Callable[Q, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def cache_info(self) -> CacheInfo:
        """Return the cache's statistics, as in `functools`. `misses` counts compilations."""
        return (self._fallback or self._cache).info()

    def cache_clear(self) -> None:
        """Drop the compiled programs."""
        (self._fallback or self._cache).clear()

    def explain(self) -> str:
        """Describe the latest call: its kernels, and with `fallback=True` which lines ran compiled, and why not."""
        if self._fallback and self._fallback.dispatcher.calls:
            return self._fallback.explain()
        traced = self._cache.latest()
        return kernels_of(traced) if traced else f"{self!r} has run no compiled program yet"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickle by name if the name means this object, as after `@jit`. Compiled code is never pickled."""
        name = vars(self).get("__qualname__", "")
        found: object = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        # cloudpickle sends what `__main__` defines by value, since the other process has another `__main__`.
        by_name = found is self and not (self.__module__ == "__main__" and _pickled_by_value())
        return name if by_name else (_unpickled, (self.__wrapped__, *self._options))

    def __repr__(self) -> str:
        return f"ix.jit({self.__wrapped__!r})"


def _plain_function(function: Any) -> Any:
    return function.__wrapped__ if type(function) is Jitted else function


def _unpickled(
    function: Callable[P, R],
    target: Target,
    numbers: Sequence[int],
    names: Sequence[str],
    fallback: bool = False,
    cache: bool = False,
    dynamic: bool | None = None,
) -> Jitted[P, R]:
    """Rebuild a jitted function. A cluster does so for each task, so these copies share their native code."""
    return Jitted(
        function, target, numbers, names, fallback, cache, dynamic, functools.partial(shared_build, target, cache=cache)
    )


def _pickled_by_value() -> bool:
    return "cloudpickle" in sys._getframe(2).f_globals.get("__name__", "")


class _StaticArguments:
    """Which arguments of a call are static, whether they come by position or by name."""

    def __init__(self, function: Callable[..., Any], numbers: Sequence[int], names: Sequence[str]) -> None:
        self._numbers, self._names = set(numbers), set(names)
        if not (numbers or names):
            return
        parameters = signature_of(function).parameters
        kinds = {parameter.kind for parameter in parameters.values()}
        positional = [p.name for p in parameters.values() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        unknown = self._names - parameters.keys()
        if unknown and inspect.Parameter.VAR_KEYWORD not in kinds:
            raise ValueError(f"static_argnames names {min(unknown)!r}, which is not a parameter")
        if inspect.Parameter.VAR_POSITIONAL not in kinds:
            if not all(-len(positional) <= number < len(positional) for number in numbers):
                raise ValueError(f"static_argnums is out of range for {len(positional)} positional parameters")
            self._numbers = {number % len(positional) for number in numbers}
        self._names |= {name for number, name in enumerate(positional) if number in self._numbers}
        self._numbers |= {number for number, name in enumerate(positional) if name in self._names}

    def __call__(self, count: int, keywords: Sequence[str]) -> set[int]:
        """Return the static positions among `count` positional arguments and the keywords that follow them."""
        by_position = {number for number in range(count) if {number, number - count} & self._numbers}
        return by_position | {position for position, name in enumerate(keywords, count) if name in self._names}


@overload
def jit(
    fn: Callable[P, R],
    *,
    dialect: str | None = None,
    device: str = "cpu",
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    fallback: bool = False,
    cache: bool = False,
    dynamic: bool | None = None,
) -> Jitted[P, R]: ...
@overload
def jit(
    fn: None = None,
    *,
    dialect: str | None = None,
    device: str = "cpu",
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    fallback: bool = False,
    cache: bool = False,
    dynamic: bool | None = None,
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(
    fn: Callable[P, R] | None = None,
    *,
    dialect: str | None = None,
    device: str = "cpu",
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    fallback: bool = False,
    cache: bool = False,
    dynamic: bool | None = None,
) -> Any:
    """Compile a NumPy function. Calling the result does what calling `fn` does, or raises `TraceError`.

    `dialect` is "linalg" or "stablehlo", and by default the device's own. Numbers among the static
    arguments are compiled in as constants; other numbers are read at run time wherever Python allows.
    With `fallback=True`, what cannot be compiled runs in Python, and the rest is still compiled.
    With `cache=True`, native code is kept on disk for later processes.
    Once an axis's length changes it is compiled for any length. `dynamic=True` starts so, and `False` never does.
    """
    if not (dynamic is None or isinstance(dynamic, bool)):
        raise TypeError(f"dynamic must be None, True or False, not {dynamic!r}")
    target = Target.of(dialect, device)
    target.cache_root(cache)  # which raises now if the cache cannot work
    numbers = [*map(operator.index, static_argnums if isinstance(static_argnums, Iterable) else [static_argnums])]
    names = [static_argnames] if isinstance(static_argnames, str) else list(static_argnames)

    def decorate(function: Callable[P, R]) -> Jitted[P, R]:
        if not callable(function):
            raise TypeError(f"ix.jit needs a function, not a {type(function).__name__}")
        return Jitted(function, target, numbers, names, fallback, cache, dynamic)

    return decorate if fn is None else decorate(fn)
