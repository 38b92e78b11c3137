"""Walking and rebuilding nested containers.

What counts as a container differs between uses, so each function takes a `Split`. That gives a node's children with
their keys, and None for a leaf.
"""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Children: TypeAlias = Iterable[tuple[Hashable, Any]]
Split: TypeAlias = Callable[[Any], Children | None]

_COLLECTIONS = (list, set, frozenset)


def containers(item: Any) -> Children | None:
    """Split tuples, lists, dicts and slices, and their subclasses: whatever NumPy's arguments nest in."""
    if isinstance(item, tuple | list):
        return enumerate(item)
    if isinstance(item, slice):
        return enumerate((item.start, item.stop, item.step))
    return item.items() if isinstance(item, dict) else None


def sequences(item: Any) -> Children | None:
    return enumerate(item) if isinstance(item, tuple | list) else None


def plain_containers(item: Any) -> Children | None:
    """Split only Python's own tuples, lists, dicts and slices."""
    return containers(item) if type(item) in (tuple, list, dict, slice) else None


def collections(item: Any) -> Children | None:
    """Split sets and deques too."""
    return enumerate(item) if isinstance(item, set | frozenset | deque) else containers(item)


def build(kind: Any, children: Mapping[Hashable, Any]) -> Any:
    """Make a container or an instance from its children. None of a subclass's own code runs."""
    if issubclass(kind, tuple):
        return tuple.__new__(kind, children.values())
    if kind in (*_COLLECTIONS, deque):
        return kind(children.values())
    if kind is slice:
        return slice(*children.values())
    if kind is dict:
        return dict(children)
    instance = object.__new__(kind)
    vars(instance).update(children)
    return instance


def rebuilt(node: Any, children: Mapping[Any, Any]) -> Any:
    """Return a node like this one, with other children."""
    if isinstance(node, tuple | slice) or type(node) is dict:
        return build(type(node), children)
    if isinstance(node, deque):
        return deque(children.values(), node.maxlen)
    if kind := next((kind for kind in _COLLECTIONS if isinstance(node, kind)), None):
        return build(kind, children)
    new = copy.copy(node)
    assign: Any = type(new).__setitem__ if isinstance(new, dict) else object.__setattr__
    for key, child in children.items():
        assign(new, key, child)
    return new


def walk(tree: Any, split: Split = containers, above: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield each node and leaf, parents first, with the keys that lead to it. A cycle is not followed."""
    yield tuple(key for _, key in above), tree
    if not any(tree is parent for parent, _ in above):
        for key, child in split(tree) or ():
            yield from walk(child, split, (*above, (tree, key)))


def leaves(tree: Any, split: Split = containers) -> list[Any]:
    children = split(tree)
    return [tree] if children is None else [leaf for _, child in children for leaf in leaves(child, split)]


def find(tree: Any, kind: type[T], split: Split = containers) -> Iterator[T]:
    """Yield the leaves of one class."""
    if isinstance(tree, kind):
        yield tree
        return
    for _, child in split(tree) or ():
        if type(child) not in (int, float):  # a long list is mostly these
            yield from find(child, kind, split)


def holds(tree: Any, kind: type, split: Split = containers) -> bool:
    """Return whether some leaf is of this class."""
    return next(find(tree, kind, split), None) is not None


def mapped(function: Callable[[Any], Any], tree: Any, split: Split = containers) -> Any:
    """Return new containers with each leaf converted."""
    if (children := split(tree)) is None:
        return function(tree)
    return rebuilt(tree, {key: mapped(function, child, split) for key, child in children})


def replaced(tree: Any, kind: type[T], convert: Callable[[T], Any], split: Split = plain_containers) -> Any:
    """Convert the leaves of one class. A container that holds none stays the same object."""

    def holding(item: Any) -> Children | None:
        return split(item) if holds(item, kind, split) else None

    return mapped(lambda leaf: convert(leaf) if isinstance(leaf, kind) else leaf, tree, holding)
