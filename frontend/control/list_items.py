"""The kinds of item that a growing list can hold, and how each is spread over the list's columns."""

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
from ixir.frontend.tracing.union import scalar_type


@dataclass(frozen=True)
class Block:
    """An array."""

    shape: tuple[int, ...]
    dtype: DType


@dataclass(frozen=True)
class Record:
    nest: ContainerVariant
    fields: tuple[Kind, ...]


Kind: TypeAlias = ScalarVariant | Block | Record | FixedObject


class Column(NamedTuple):
    """Holds, for each item, its number or array at one position among its leaves."""

    position: int
    shape: tuple[int, ...]
    dtype: DType


TAGS = Column(-1, (), INT64)  # which kind each item has


def unfit(what: str) -> TraceError:
    return refusal(
        f"{what} in a list whose length depends on data",
        "Such a list holds numbers, arrays of fixed shapes, strings, None, and tuples of these.",
    )


def kind_of(item: Any, originals: dict[type, type], *, is_new: bool = False) -> Kind:
    """A list or a dict can be kept by value only if it `is_new`, so that it has no other name."""
    if scalar := scalar_type(item):
        return ScalarVariant(*scalar)
    if isinstance(item, Array):
        if not is_static(item.dims) or isinstance(item.storage, Lens) or not item.dtype.isnative:
            raise unfit("an array of run-time length, or a reinterpreting view,")
        return Block(bounds(item.dims), item.dtype)
    if item is None or type(item) in (str, bytes, int):
        return FixedObject(repr(item), item)
    held = contents(item) if is_new or isinstance(item, tuple) else None
    if held is None:
        raise unfit(f"a {item.__class__.__name__}")
    fields = tuple(kind_of(part, originals) for part in held.values())
    return Record(ContainerVariant(originals.get(type(item), type(item)), tuple(held)), fields)


def leaves(kind: Kind) -> list[ScalarVariant | Block]:
    if isinstance(kind, Record):
        return [leaf for part in kind.fields for leaf in leaves(part)]
    return [] if isinstance(kind, FixedObject) else [kind]


def columns(kind: Kind) -> list[Column]:
    return [Column(k, leaf.shape if isinstance(leaf, Block) else (), leaf.dtype) for k, leaf in enumerate(leaves(kind))]


def taken_apart(kind: Kind, item: Any) -> list[Any]:
    """The item's leaves."""
    if isinstance(kind, Record):
        parts = (contents(item) or {}).values()
        return [leaf for inner, part in zip(kind.fields, parts) for leaf in taken_apart(inner, part)]
    return [] if isinstance(kind, FixedObject) else [item]


def put_together(kind: Kind, given: Iterator[Any], class_of: Callable[[type], type] = lambda real: real) -> Any:
    """An item from its leaves."""
    if isinstance(kind, Record):
        parts: dict[Hashable, Any] = {
            key: put_together(inner, given, class_of) for key, inner in zip(kind.nest.keys, kind.fields)
        }
        return tree.build(class_of(kind.nest.kind), parts)
    return kind.item if isinstance(kind, FixedObject) else next(given)


def real_items(kinds: Sequence[Kind], held: Sequence[Column], arrays: Sequence[NDArray]) -> list[Any]:
    """The list that some rows of real columns stand for."""
    table = dict(zip(held, arrays))

    def of_kind(kind: Kind, rows: Any) -> Iterator[Any]:
        found = [_real_leaves(leaf, table[column][rows]) for leaf, column in zip(leaves(kind), columns(kind))]
        if isinstance(kind, ScalarVariant | Block):
            return iter(found[0])
        rests = zip(*found) if found else [()] * len(table[TAGS][rows])
        return (put_together(kind, iter(rest)) for rest in rests)

    if len(kinds) == 1:
        return list(of_kind(kinds[0], ...))
    sources = [of_kind(kind, table[TAGS] == tag) for tag, kind in enumerate(kinds)]
    return [next(sources[tag]) for tag in table[TAGS].tolist()]


def _real_leaves(leaf: ScalarVariant | Block, rows: NDArray) -> list[Any]:
    if isinstance(leaf, Block):
        return [rows[k, ...].copy() for k in range(len(rows))]
    return rows.tolist() if leaf.is_python else list(rows)
