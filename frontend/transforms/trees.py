"""Nested tuples, lists, dicts and dataclasses, whose leaves the transforms act on."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.either import Either
from ixir.frontend.tracing.standin import StandIn


def is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, StandIn | np.ndarray | np.number | np.bool_ | int | float | complex)


def leaf_array(leaf: Any) -> Array:
    return leaf.merged() if isinstance(leaf, Either) else as_array(leaf)


def _parts(item: Any) -> dict[Any, Any] | None:
    if isinstance(item, tuple | list):
        return dict(enumerate(item))
    if isinstance(item, dict):
        return item
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    return None


def _rebuilt(item: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(item, tuple):
        return tuple.__new__(type(item), parts.values())
    if isinstance(item, list):
        return list(parts.values())
    new = copy.copy(item)
    for key, part in parts.items():
        (type(new).__setitem__ if isinstance(new, dict) else object.__setattr__)(new, key, part)
    return new


def leaves(tree: Any) -> list[Any]:
    parts = _parts(tree)
    return [tree] if parts is None else [leaf for part in parts.values() for leaf in leaves(part)]


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    parts = _parts(tree)
    return function(tree) if parts is None else _rebuilt(tree, {k: mapped(function, x) for k, x in parts.items()})


def replaced(tree: Any, new_leaves: Iterable[Any]) -> Any:
    remaining = iter(new_leaves)
    return mapped(lambda _: next(remaining), tree)


def outline(tree: Any, leaf: Callable[[Any], Any]) -> Any:
    """The structure alone, in plain tuples and dicts."""
    parts = _parts(tree)
    if parts is None:
        return leaf(tree)
    inner = {key: outline(part, leaf) for key, part in parts.items()}
    return tuple(inner.values()) if isinstance(tree, tuple | list) else inner


def paired(prefix: Any, tree: Any, mismatch: str) -> Iterator[tuple[Any, Any]]:
    """Each leaf of `prefix` with the part of `tree` in its place, in the order of `tree`."""
    keys, parts = _parts(prefix), _parts(tree)
    if keys is None:
        yield prefix, tree
    elif parts is None or keys.keys() != parts.keys():
        raise ValueError(f"{mismatch}: {_described(keys)} where there is {_described(parts)}")
    else:
        for key, part in parts.items():
            yield from paired(keys[key], part, mismatch)


def _described(parts: dict[Any, Any] | None) -> str:
    if parts is None:
        return "a single value"
    return f"a sequence of {len(parts)}" if list(parts) == [*range(len(parts))] else f"the keys {list(parts)}"
