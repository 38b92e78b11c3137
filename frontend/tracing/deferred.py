"""Deferred objects: Python objects that only the run can make, as the arguments of a callback."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import singledispatch
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from ixir.frontend.ir.dtypes import NAMES
from ixir.frontend.ir.graph import Type, Value
from ixir.frontend.tracing.specialisation import can_specialise, specialise


class Deferred(NamedTuple):
    """An object as it is at this point of the program: `build` makes it from the contents of `values`."""

    values: tuple[Value, ...]
    build: Callable[[Sequence[Any]], Any]
    # Whether Python may have it while tracing, by specialising on Python numbers.
    is_specialisable: bool = True

    def preview(self) -> Any:
        """Make the object while tracing, with an `Unknown` for whatever only the run knows."""
        known = (x.is_constant or (not x.shape and can_specialise(x)) for x in self.values)
        return self.build([specialise(x) if is_known else None for x, is_known in zip(self.values, known)])


class Unknown:
    """Shows as the same text however it is formatted."""

    def __init__(self, shown: str) -> None:
        self._shown = shown

    def __repr__(self) -> str:
        return self._shown

    def __format__(self, spec: str) -> str:
        return self._shown

    def __getitem__(self, key: Any) -> Unknown:
        return self

    def __getattr__(self, name: str) -> Unknown:
        if name.startswith("_"):
            raise AttributeError(name)
        return self


class NotDeferrable(Exception):
    """An object exists only in the trace, as a twin of the user's instance does."""


def type_text(kind: Type) -> str:
    dims = ",".join(str(dim) if isinstance(dim, int) else "?" for dim in kind.shape)
    return f"<ixir traced {NAMES[kind.dtype]}[{dims}]>"


def fixed(item: Any) -> Deferred:
    return Deferred((), lambda _: item)


def leaf(values: Sequence[Value], make: Callable[..., Any], shown: str, is_specialisable: bool) -> Deferred:
    """Defer `make(*contents)`, whose preview is `shown`."""

    def build(contents: Sequence[Any]) -> Any:
        return Unknown(shown) if any(part is None for part in contents) else make(*contents)

    return Deferred(tuple(values), build, is_specialisable)


def spans(parts: Sequence[Deferred], start: int = 0) -> list[tuple[Callable[[Sequence[Any]], Any], slice]]:
    """Return each part's `build`, and where its values lie among those of all the parts."""
    ends = pairwise(accumulate((len(part.values) for part in parts), initial=start))
    return [(part.build, slice(*span)) for part, span in zip(parts, ends)]


def applied(function: Callable[..., Any], *parts: Deferred) -> Deferred:
    """Defer a call of a function on deferred objects."""
    builders = spans(parts)
    return Deferred(
        tuple(value for part in parts for value in part.values),
        lambda contents: function(*[build(contents[span]) for build, span in builders]),
        all(part.is_specialisable for part in parts),
    )


@singledispatch
def deferred(item: Any) -> Deferred:
    """Defer a copy of an object. `pybuiltins/deferring.py` has the rule for each kind."""
    raise NotDeferrable


def deferred_call(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Deferred:
    if not kwargs:
        return applied(function, *map(deferred, args))
    return applied(lambda given, named: function(*given, **named), deferred(tuple(args)), deferred(kwargs))
