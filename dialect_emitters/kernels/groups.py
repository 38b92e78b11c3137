"""Disjoint groups of things, which merge as links between them are found."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


class Groups(dict[T, tuple[T, ...]]):
    """Each member's group, in the order in which its members were joined."""

    def join(self, *members: T) -> None:
        group = tuple(dict.fromkeys(other for member in members for other in self.get(member, [member])))
        self.update(dict.fromkeys(group, group))

    def distinct(self) -> list[tuple[T, ...]]:
        return [*{id(group): group for group in self.values()}.values()]
