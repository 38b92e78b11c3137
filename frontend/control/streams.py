"""Streams: generator expressions, `map` and their kin, where a loop takes their items as they are made.

Nothing else can advance such an iterator, so its work becomes a part of the loop's body.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat
from types import CellType
from typing import Any, TypeAlias

# From an item of the source: whether it passes the filter, and a function that computes its term.
Each: TypeAlias = Callable[[Any], tuple[Any, Callable[[], Any]]]


@dataclass(frozen=True)
class Stream:
    """`(term for item in source if passes)`. The `state` is what `each` keeps from one item to the next."""

    source: Any
    each: Each
    state: tuple[CellType, ...] = ()

    def __iter__(self) -> Iterator[Any]:
        return unrolled(self, iter, bool)


class Nested(Stream):
    """The term of a `for` in a comprehension that another `for` follows. Its own terms take its place."""


class Forever:
    """A source that never ends, over which a loop is a `while`."""

    def __iter__(self) -> Iterator[None]:
        return repeat(None)


def mapped(function: Callable[[Any], Any], source: Any) -> Stream:
    return Stream(source, lambda item: (True, lambda: function(item)))


def unrolled(iterable: Any, walk: Callable[[Any], Iterable[Any]], holds: Callable[[Any], Any]) -> Iterator[Any]:
    """Yield the items in Python. `walk` takes each source that is no stream, and `holds` decides each filter."""
    if not isinstance(iterable, Stream):
        yield from walk(iterable)
        return
    for passes, compute in map(iterable.each, unrolled(iterable.source, walk, holds)):
        if holds(passes):
            yield from unrolled(term, walk, holds) if type(term := compute()) is Nested else [term]
