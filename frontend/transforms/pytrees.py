"""Nested tuples, lists, dicts, dataclasses and plain objects, whose leaves the transforms act on."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from functools import partial
from types import MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ixir.frontend.ir.graph import Value
from ixir.frontend.memory.device_array import DeviceArray
from ixir.frontend.provenance import is_library
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.numbers import Number, kind_of
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import TaggedUnion


def is_numeric(leaf: Any) -> bool:
    return isinstance(leaf, Tracer | np.ndarray | np.number | np.bool_ | int | float | complex)


def leaf_array(leaf: Any) -> Array:
    """Convert a numeric leaf to a traced array."""
    return leaf.merged() if isinstance(leaf, TaggedUnion) else as_array(leaf)


def is_float(leaf: Any) -> bool:
    """Return whether a leaf is a float or complex number or array. It need not be traced."""
    if isinstance(leaf, TaggedUnion):
        return any(map(is_float, leaf.alternatives))
    if kind := kind_of(leaf):
        return kind in (float, complex)
    return (
        is_numeric(leaf) and (leaf if isinstance(leaf, np.ndarray | np.generic) else as_array(leaf)).dtype.kind in "fc"
    )


def _children(item: Any) -> tree.Children | None:
    if isinstance(item, tuple | list | dict):
        return tree.containers(item)
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        return ((field.name, getattr(item, field.name)) for field in dataclasses.fields(item))
    attributes = _attributes(item)
    if "data" in attributes and type(item).__module__.startswith("scipy.sparse."):  # `issparse` knows no twin
        return [("data", item.data)]  # so a gradient is a matrix with the same pattern
    return attributes.items() if attributes and _holds_parameters(item) else None


def _attributes(item: Any) -> dict[str, Any]:
    """Return what an instance of one of the user's classes holds, and nothing for any other object."""
    kind = type(item)
    if is_numeric(item) or isinstance(item, type | Enum | ModuleType):
        return {}
    if is_library(kind.__module__) and not isinstance(item, SimpleNamespace):
        return {}
    members = (pair for cls in kind.__mro__ if cls is not SimpleNamespace for pair in vars(cls).items())
    slots = [name for name, member in members if isinstance(member, MemberDescriptorType) and hasattr(item, name)]
    return {**{name: getattr(item, name) for name in slots}, **getattr(item, "__dict__", {})}


def _holds_parameters(instance: Any) -> bool:
    """Return whether a plain object leads to an array or a float, and never back to itself."""
    pending, seen, found = [instance], set(), False
    for item in pending:
        parts = tree.containers(item) or _attributes(item).items()
        for _, part in parts:
            if part is instance:
                return False
            if id(part) not in seen:
                seen.add(id(part))
                pending.append(part)
                found = found or not _is_setting(part)
    return found


def _is_setting(leaf: Any) -> bool:
    """Return whether an object's attribute is neither an array nor a float, as a size, a name or a function is."""
    return not (
        is_float(leaf) or (isinstance(leaf, Array | np.ndarray | DeviceArray) and not getattr(leaf, "is_scalar", False))
    )


def _parts(item: Any) -> dict[Any, Any] | None:
    return None if (children := _children(item)) is None else dict(children)


leaves = partial(tree.leaves, split=_children)
mapped = partial(tree.mapped, split=_children)


def mapped_parameters(convert: Callable[[Any], Any], item: Any, others: Callable[[Any], Any] = lambda x: x) -> Any:
    """Convert the leaves. Within objects, convert only floats, give other arrays to `others`, and keep the settings."""

    def inside(leaf: Any) -> Any:
        return leaf if _is_setting(leaf) else (convert if is_float(leaf) else others)(leaf)

    def outside(part: Any) -> Any:
        return convert(part) if _children(part) is None else mapped(inside, part)

    return tree.mapped(outside, item, lambda part: None if isinstance(part, slice) else tree.containers(part))


def with_floats(item: Any, values: Iterable[Value]) -> Any:
    """Return the same containers with a new array or number for each float, of the same kind and in the same order."""
    remaining = iter(values)

    def replace(leaf: Any) -> Any:
        if not is_float(leaf):
            return leaf
        if kind := kind_of(leaf):
            return Number(kind, next(remaining))
        old = leaf_array(leaf)
        return (Array.result if old.is_scalar else Array.of)(next(remaining), old.order)

    return mapped(replace, item)


def tree_map(function: Callable[..., Any], first: Any, *rest: Any, in_object: bool = False) -> Any:
    """Apply a function to the leaves of several trees that are in the same place. See `ix.tree_map`."""
    keys = _parts(first)
    if keys is None:
        is_kept = first is None or (in_object and (_is_setting(first) or any(other is None for other in rest)))
        return first if is_kept else function(first, *rest)
    others = []
    for parts in map(_parts, rest):
        if parts is None or parts.keys() != keys.keys():
            raise ValueError(
                f"the trees differ: the first has {_described(keys)} where another has {_described(parts)}"
            )
        others.append(parts)
    in_object = in_object or not isinstance(first, tuple | list | dict)
    new = {
        key: tree_map(function, x, *(parts[key] for parts in others), in_object=in_object) for key, x in keys.items()
    }
    return tree.rebuilt(first, new)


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
