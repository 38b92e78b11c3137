"""Seeing whether a body had a side effect: whether it changed any object that existed before it ran."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from types import CellType
from typing import Any, NamedTuple

from ixir.frontend.control.reachability import Snapshot, attributes, parts
from ixir.frontend.mirror.assignments import Assignment, Entry
from ixir.frontend.mirror.effects import Effect
from ixir.frontend.mirror.mirror import mirror


class Change(NamedTuple):
    name: str
    item: Any  # what has changed; for one of the caller's objects, the name again
    assignments: dict[str, Assignment] | None  # by name, if those are all that was done to it


class SideEffectWatch:
    """The state before a body. The `snapshot` has all that the body or an effect can reach."""

    def __init__(self, roots: list[tuple[str, Any]], skipped: set[int], *, effects: bool) -> None:
        self._effects = _effects() if effects else None
        stored = [(name, item) for name, effect in (self._effects or {}).values() for item in _stored(effect)]
        self.snapshot, self._stored = Snapshot([*roots, *stored], skipped), stored

    def changes(self) -> Iterator[Change]:
        if self._effects is not None:
            yield from self._to_the_callers(self._effects, _effects())
        for name, item, held in self.snapshot.states.values():
            if not _same(held, parts(item)):
                yield Change(name, item, self._assignments(name, item, held))

    def _to_the_callers(self, before: Effects, now: Effects) -> Iterator[Change]:
        for key, (name, effect) in (before | now).items():
            if key in before and key in now and _same(_stored(before[key][1]), _stored(now[key][1])):
                continue
            found = effect.assignment() if effect.assignment else None
            if found and key in before:
                found = found._replace(old=before[key][1].arguments[1])
            yield Change(name, name, found and {name: found})

    def _assignments(self, name: str, item: Any, held: list[Any]) -> dict[str, Assignment] | None:
        """`held` are the item's old parts: a cell's contents, or else keys and then values."""
        is_callers = Snapshot(self._stored).holds(item)
        if isinstance(item, CellType):
            return {name: Assignment(item, held[0], is_callers)} if held and parts(item) else None
        mapping = item if isinstance(item, dict) else None if isinstance(item, tuple) else attributes(item)
        old = held if mapping is item else held[1:]
        if mapping is None or not _same(old[: len(old) // 2], list(mapping)):
            return None
        return {
            f"{name}[{key!r}]" if mapping is item else f"{name}.{key}": Assignment(Entry(mapping, key), was, is_callers)
            for (key, new), was in zip(dict.items(mapping), old[len(mapping) :])
            if new is not was
        }


Effects = dict[tuple[Any, ...], tuple[str, Effect]]


def _effects() -> Effects:
    """The changes that the mirror has seen so far, by what they change, each with a name."""
    found: Effects = {}
    for effect in mirror().effects():
        key = [item for item in effect.arguments[:1] if not isinstance(item, list | slice)]
        name = ".".join(filter(None, (effect.target.path, *(item for item in key if isinstance(item, str)))))
        place = effect.target.slot, effect.scope, len(effect.arguments), *(k if type(k) is str else id(k) for k in key)
        found[place] = name, effect
    return found


def _stored(effect: Effect) -> list[Any]:
    given = (item for item in effect.arguments if not isinstance(item, slice))
    return [part for item in given for part in (item if type(item) is list and not effect.assignment else [item])]


def _same(before: list[Any], after: list[Any]) -> bool:
    if len(before) != len(after):
        return False
    return all(map(operator.is_, before, after)) or all(
        a is b or (type(a) is type(b) and type(a) in (bytes, str) and a == b) for a, b in zip(before, after)
    )
