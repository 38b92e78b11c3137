"""Mutations: changes to Python objects that outlive the call, which every call replays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from ixir.frontend.mirror.assignments import Assignment
from ixir.frontend.mirror.guards import Source
from ixir.frontend.tracing.real_objects import MISSING


class Mutation(NamedTuple):
    """A change that each call makes by `apply(target, *arguments)`, with real objects for the twins."""

    target: Source
    apply: Callable[..., Any]
    arguments: tuple[Any, ...]
    scope: int = 0  # tells the modules and classes apart, which all have the root as their target
    # If this assigns a name that had a value, the way for a loop or a branch to carry it.
    assignment: Callable[[], Assignment | None] | None = None


def changes(
    target: Source,
    before: Mapping[Any, Any],
    after: Mapping[Any, Any],
    put: Callable[[Any, Any, Any], Any],
    delete: Callable[[Any, Any], Any],
    scope: int = 0,
    assignment: Callable[[Any], Assignment | None] = lambda name: None,
) -> Iterator[Mutation]:
    """Yield the mutations that turn one set of named twins into another."""
    for name, old in before.items():
        if name not in after and old is not MISSING:
            yield Mutation(target, delete, (name,), scope)
    for name, new in after.items():
        if before.get(name, MISSING) is not new:
            yield Mutation(target, put, (name, new), scope, partial(assignment, name))
