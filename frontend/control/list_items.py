"""The kinds of item that a dynamic list can hold, and how each is spread over the list's columns.

A list is stored as a struct of arrays. An item's numbers and arrays are its leaves, and each goes into a row of one
column. So `[(1, 2.0), None]` has two kinds, and three columns: the tags, an int64 and a float64.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from ixir.frontend.control.state_variants import ContainerVariant, FixedObject, ScalarVariant, contents
from ixir.frontend.errors import TraceError, refusal
from ixir.frontend.ir.dtypes import INT64, DType, NDArray
from ixir.frontend.ir.graph import bounds, is_static
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.lens import Lens
from ixir.frontend.tracing.sizes import require_static
from ixir.frontend.tracing.union import scalar_type


@dataclass(frozen=True)
class ArrayKind:
    """An array of a static shape, or a list that is stored as one."""

    shape: tuple[int, ...]
    dtype: DType
    listed: ScalarVariant | ArrayKind | None = None  # the kind of a list's items


@dataclass(frozen=True)
class RecordKind:
    """A tuple, or a list or a dict that nothing else holds, with the kind of each child."""

    container: ContainerVariant
    fields: tuple[Kind, ...]


Kind: TypeAlias = ScalarVariant | ArrayKind | RecordKind | FixedObject


class Column(NamedTuple):
    """A buffer with a row for each item. Kinds whose leaves at `position` have the same type share it."""

    position: int
    shape: tuple[int, ...]
    dtype: DType


TAGS = Column(-1, (), INT64)  # which kind each item has


def unsupported(what: str) -> TraceError:
    """Return the refusal of something that a dynamic list cannot hold or do."""
    return refusal(
        f"{what} in a list whose length depends on data",
        "Such a list holds numbers, arrays of fixed shapes, strings, None, and tuples of these.",
    )


def kind_of(item: Any, originals: dict[type, type], *, is_new: bool = False) -> Kind:
    """Return an item's kind. `originals` gives the real class for each twin class.

    A list or a dict is stored by value, so it must be `is_new`: nothing else may hold it.
    """
    if scalar := scalar_type(item):
        return ScalarVariant(*scalar)
    if isinstance(item, Array):
        require_static(item.dims)
        if not is_static(item.dims) or isinstance(item.storage, Lens) or not item.dtype.isnative:
            raise unsupported("an array of run-time length, or a reinterpreting view,")
        return ArrayKind(bounds(item.dims), item.dtype)
    if item is None or type(item) in (str, bytes, int):
        return FixedObject(repr(item), item)
    children = contents(item) if is_new or isinstance(item, tuple) else None
    if children is None:
        raise unsupported(f"a {item.__class__.__name__}")
    fields = tuple(kind_of(child, originals) for child in children.values())
    return RecordKind(ContainerVariant(originals.get(type(item), type(item)), tuple(children)), fields)


def length_of(kind: Kind) -> int | None:
    """Return the length of a kind that is a tuple, a list or a row of numbers."""
    if isinstance(kind, RecordKind) and issubclass(kind.container.kind, tuple | list):
        return len(kind.fields)
    return kind.shape[0] if isinstance(kind, ArrayKind) and len(kind.shape) == 1 and not kind.listed else None


def leaves(kind: Kind) -> list[ScalarVariant | ArrayKind]:
    if isinstance(kind, RecordKind):
        return [leaf for part in kind.fields for leaf in leaves(part)]
    return [] if isinstance(kind, FixedObject) else [kind]


def columns(kind: Kind) -> list[Column]:
    """Return the column of each leaf."""
    return [
        Column(position, leaf.shape if isinstance(leaf, ArrayKind) else (), leaf.dtype)
        for position, leaf in enumerate(leaves(kind))
    ]


def flatten(kind: Kind, item: Any) -> list[Any]:
    """Return the item's leaves."""
    if isinstance(kind, RecordKind):
        parts = (contents(item) or {}).values()
        return [leaf for inner, part in zip(kind.fields, parts) for leaf in flatten(inner, part)]
    return [] if isinstance(kind, FixedObject) else [item]


def unflatten(kind: Kind, given: Iterator[Any], class_of: Callable[[type], type] = lambda real: real) -> Any:
    """Make an item, taking its leaves from `given`. `class_of` gives the class to use for each real one."""
    if isinstance(kind, RecordKind):
        parts: dict[Hashable, Any] = {
            key: unflatten(inner, given, class_of) for key, inner in zip(kind.container.keys, kind.fields)
        }
        return tree.build(class_of(kind.container.kind), parts)
    return kind.item if isinstance(kind, FixedObject) else next(given)


def real_items(kinds: Sequence[Kind], stored: Sequence[Column], arrays: Sequence[NDArray]) -> list[Any]:
    """Return the real list, after a run has filled one of the `arrays` for each of the `stored` columns."""
    table = dict(zip(stored, arrays))

    def of_kind(kind: Kind, rows: Any) -> Iterator[Any]:
        by_leaf = [_real_leaves(leaf, table[column][rows]) for leaf, column in zip(leaves(kind), columns(kind))]
        if isinstance(kind, ScalarVariant | ArrayKind):
            return iter(by_leaf[0])
        by_item = zip(*by_leaf) if by_leaf else [()] * len(table[TAGS][rows])
        return (unflatten(kind, iter(own)) for own in by_item)

    if len(kinds) == 1:
        return list(of_kind(kinds[0], ...))
    by_tag = [of_kind(kind, table[TAGS] == tag) for tag, kind in enumerate(kinds)]
    return [next(by_tag[tag]) for tag in table[TAGS].tolist()]


def _real_leaves(leaf: ScalarVariant | ArrayKind, rows: NDArray) -> list[Any]:
    if isinstance(leaf, ArrayKind) and leaf.listed:
        return [_real_leaves(leaf.listed, row) for row in rows]
    if isinstance(leaf, ArrayKind):
        return [rows[k, ...].copy() for k in range(len(rows))]
    return rows.tolist() if leaf.is_python else list(rows)
