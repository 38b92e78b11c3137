"""Detecting a body's side effects: changes to any Python object that existed before it ran."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from types import CellType
from typing import Any, NamedTuple, TypeAlias

from ixir.frontend.control.reachability import Snapshot, attributes, referents
from ixir.frontend.mirror.assignments import Assignment, Entry
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.mirror.mutations import Mutation

# The mirror's mutations, each with a name, by the place that it changes.
Mutations: TypeAlias = dict[tuple[Any, ...], tuple[str, Mutation]]


class Change(NamedTuple):
    """One object that a body has changed."""

    name: str
    item: Any  # the object; for one of the caller's, its name again
    assignments: dict[str, Assignment] | None  # by name, if they are all that was done to it


class SideEffectWatch:
    """Compares the state after a body with that before it.

    The caller's objects are compared through the mirror's mutations. The function's own are compared with `snapshot`,
    which has all that the body can reach, and all that earlier mutations have stored.
    """

    def __init__(self, roots: list[tuple[str, Any]], skipped: set[int], *, mutations: bool) -> None:
        self._mutations = _mutations() if mutations else None
        self._stored = [
            (name, item) for name, mutation in (self._mutations or {}).values() for item in _stored(mutation)
        ]
        self.snapshot = Snapshot([*roots, *self._stored], skipped)

    def changes(self) -> Iterator[Change]:
        if self._mutations is not None:
            yield from self._new_mutations(self._mutations, _mutations())
        for name, item, held in self.snapshot.states.values():
            if not _same(held, referents(item)):
                yield Change(name, item, self._assignments(name, item, held))

    def _new_mutations(self, before: Mutations, now: Mutations) -> Iterator[Change]:
        for place, (name, mutation) in (before | now).items():
            earlier = before[place][1] if place in before else None
            if earlier and place in now and _same(_stored(earlier), _stored(mutation)):
                continue
            assignment = mutation.assignment() if mutation.assignment else None
            if assignment and earlier:
                # The place goes back to what the function had put there before the body.
                assignment = assignment._replace(old=earlier.arguments[1])
            yield Change(name, name, {name: assignment} if assignment else None)

    def _assignments(self, name: str, item: Any, held: list[Any]) -> dict[str, Assignment] | None:
        """Return the assignments that explain how an item has changed, if any do. `held` are its old referents."""
        outlives_call = Snapshot(self._stored).holds(item)
        if isinstance(item, CellType):
            return {name: Assignment(item, held[0], outlives_call)} if held and referents(item) else None
        if isinstance(item, dict):
            mapping = item
        elif not isinstance(item, tuple) and (own := attributes(item)) is not None:
            mapping, held = own, held[1:]  # an instance's first referent is its class
        else:
            return None
        old_keys, old_values = held[: len(held) // 2], held[len(held) // 2 :]
        if not _same(old_keys, list(mapping)):
            return None
        assignments = {}
        for (key, new), old in zip(dict.items(mapping), old_values):
            if new is not old:
                place = f"{name}[{key!r}]" if mapping is item else f"{name}.{key}"
                assignments[place] = Assignment(Entry(mapping, key), old, outlives_call)
        return assignments


def _mutations() -> Mutations:
    """Return the changes that the function has made to the caller's objects so far."""
    found: Mutations = {}
    for mutation in mirror().mutations():
        # The first argument names an attribute or an entry, unless the mutation is on a whole list or set.
        keys = [item for item in mutation.arguments[:1] if not isinstance(item, list | slice)]
        words = [mutation.target.path, *(key for key in keys if isinstance(key, str))]
        identities = [key if type(key) is str else id(key) for key in keys]
        place = mutation.target.register, mutation.scope, len(mutation.arguments), *identities
        found[place] = ".".join(filter(None, words)), mutation
    return found


def _stored(mutation: Mutation) -> list[Any]:
    """Return the objects that a mutation stores. A list of new items is made anew each time, so give the items."""
    stored = []
    for item in mutation.arguments:
        if type(item) is list and not mutation.assignment:
            stored += item
        elif not isinstance(item, slice):
            stored.append(item)
    return stored


def _same(before: list[Any], after: list[Any]) -> bool:
    if len(before) != len(after):
        return False
    return all(map(operator.is_, before, after)) or all(
        a is b or (type(a) is type(b) and type(a) in (bytes, str) and a == b) for a, b in zip(before, after)
    )
