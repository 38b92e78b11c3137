"""Attributes, entries and globals that a loop or a branch assigns, and so must carry as it does its variables."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import CellType
from typing import Any, NamedTuple, TypeAlias

from ixir.frontend.tracing.real_objects import MISSING


@dataclass(eq=False, slots=True)
class Entry:
    """An entry of a dict, with the interface of a closure cell."""

    mapping: dict[Any, Any]
    key: Hashable

    @property
    def cell_contents(self) -> Any:
        return dict.__getitem__(self.mapping, self.key)

    @cell_contents.setter
    def cell_contents(self, new: Any) -> None:
        dict.__setitem__(self.mapping, self.key, new)


Place: TypeAlias = CellType | Entry  # anything that a region can carry as a variable


class Assignment(NamedTuple):
    """A place that a body has assigned, and what it held before."""

    place: Place
    old: Any
    outlives_call: bool = False


def assignment_to(mapping: dict[Any, Any], original: Callable[[Any], Any]) -> Callable[[Any], Assignment | None]:
    """Return a `Mutation.assignment` by key, for a twin's entries. `original` gives what a key held on entry."""

    def find(key: Any) -> Assignment | None:
        old = original(key)
        return None if old is MISSING else Assignment(Entry(mapping, key), old, outlives_call=True)

    return find
