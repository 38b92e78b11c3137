"""Attributes, entries and globals that a loop or a branch assigns, and so must carry as it does its variables."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import CellType
from typing import Any, NamedTuple, TypeAlias

from ixir.frontend.tracing.real_objects import MISSING


@dataclass(eq=False, slots=True)
class Entry:
    """One of a dict's entries, which reads and writes as a closure's cell does."""

    mapping: dict[Any, Any]
    key: Hashable

    @property
    def cell_contents(self) -> Any:
        return dict.__getitem__(self.mapping, self.key)

    @cell_contents.setter
    def cell_contents(self, new: Any) -> None:
        dict.__setitem__(self.mapping, self.key, new)


Place: TypeAlias = CellType | Entry


class Assignment(NamedTuple):
    place: Place
    old: Any
    is_callers: bool = False  # whether the place outlives the call


def assignment_to(mapping: dict[Any, Any], original: Callable[[Any], Any]) -> Callable[[Any], Assignment | None]:
    """For the twin of a caller's object. `original` gives what a key held on entry."""

    def find(key: Any) -> Assignment | None:
        old = original(key)
        return None if old is MISSING else Assignment(Entry(mapping, key), old, is_callers=True)

    return find
