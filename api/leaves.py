"""Naming what an argument or a result holds by the Python that reaches it, as in `params['w']`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from types import ModuleType
from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.tracing import tree


def children(item: Any) -> dict[str, Any] | None:
    """Return what an object holds, keyed by the subscript or attribute that reaches it, or None for a leaf."""
    if isinstance(item, Mapping):
        return {f"[{key!r}]": part for key, part in item.items()}
    if isinstance(item, list | tuple):
        return {f"[{position}]": part for position, part in enumerate(item)}
    if is_dataclass(item) and not isinstance(item, type):
        return {f".{field.name}": getattr(item, field.name) for field in fields(item)}
    if getattr(item, "__dict__", None) and not isinstance(item, type | ModuleType | np.ndarray):
        return {f".{name}": part for name, part in vars(item).items() if not callable(part) or children(part)}
    return None


def named_nodes(item: Any, name: str) -> Iterator[tuple[str, Any, bool]]:
    """Yield the object and everything in it, parents first, each with its name and whether it is a leaf."""
    for path, part in tree.walk(item, lambda node: (children(node) or {}).items()):
        yield name + "".join(path), part, children(part) is None


def named_leaves(item: Any, name: str) -> list[tuple[str, Any]]:
    """Return the leaves inside containers and objects, each with its name."""
    return [(path, leaf) for path, leaf, is_leaf in named_nodes(item, name) if is_leaf]


def named_arrays(item: Any, name: str) -> list[tuple[str, NDArray]]:
    return [(path, leaf) for path, leaf in named_leaves(item, name) if isinstance(leaf, np.ndarray)]
