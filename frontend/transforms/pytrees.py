"""Nested tuples, lists, dicts and dataclasses, whose leaves the transforms act on."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.tracing import tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import TaggedUnion


def is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, Tracer | np.ndarray | np.number | np.bool_ | int | float | complex)


def leaf_array(leaf: Any) -> Array:
    """Convert a numeric leaf to a traced array."""
    return leaf.merged() if isinstance(leaf, TaggedUnion) else as_array(leaf)


def _children(item: Any) -> tree.Children | None:
    if dataclasses.is_dataclass(item) and not isinstance(item, type | tuple | list | dict):
        return ((field.name, getattr(item, field.name)) for field in dataclasses.fields(item))
    return None if isinstance(item, slice) else tree.containers(item)


def _parts(item: Any) -> dict[Any, Any] | None:
    return None if (children := _children(item)) is None else dict(children)


leaves = partial(tree.leaves, split=_children)
mapped = partial(tree.mapped, split=_children)


def replaced(structure: Any, new_leaves: Iterable[Any]) -> Any:
    """Return the same containers with other leaves, taken in order."""
    remaining = iter(new_leaves)
    return mapped(lambda _: next(remaining), structure)


def structure(item: Any, leaf: Callable[[Any], Any]) -> Any:
    """Return the same nesting in plain tuples and dicts, with each leaf converted."""
    parts = _parts(item)
    if parts is None:
        return leaf(item)
    inner = {key: structure(part, leaf) for key, part in parts.items()}
    return tuple(inner.values()) if isinstance(item, tuple | list) else inner


def paired(prefix: Any, item: Any, mismatch: str) -> Iterator[tuple[Any, Any]]:
    """Yield each leaf of `prefix` with the part of `item` in its place, in the order of `item`."""
    keys, parts = _parts(prefix), _parts(item)
    if keys is None:
        yield prefix, item
    elif parts is None or keys.keys() != parts.keys():
        raise ValueError(f"{mismatch}: {_described(keys)} where there is {_described(parts)}")
    else:
        for key, part in parts.items():
            yield from paired(keys[key], part, mismatch)


def _described(parts: dict[Any, Any] | None) -> str:
    if parts is None:
        return "a single value"
    return f"a sequence of {len(parts)}" if list(parts) == [*range(len(parts))] else f"the keys {list(parts)}"
