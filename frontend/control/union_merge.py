"""Merging the arrays of a tagged union that nothing else can reach, since nothing can then tell them apart.

Without this, each `if c: x = f(x)` would add an alternative to `x`. As in NumPy's reuse of temporaries, reference
counts say who can reach an array. A stray reference only keeps an alternative.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from types import CellType
from typing import Any

from ixir.frontend.errors import internal
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.primitives import constant, where
from ixir.frontend.mirror.assignments import Place
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.tracing.union import TaggedUnion


def _references(variable: Place) -> int:
    return sys.getrefcount(variable.cell_contents)


def _array_references(items: Sequence[Any], position: int) -> tuple[int, int]:
    return sys.getrefcount(items[position]), sys.getrefcount(items[position].storage)


# What those functions give where there is only one owner. It depends on the version of Python.
_UNSHARED = _references(CellType(object()))
_UNSHARED_ARRAY = _array_references([Array(object(), object())], 0)  # type: ignore[arg-type]


@internal
def merge_unshared(variables: Iterable[Place]) -> None:
    """Merge the like arrays of each tagged union that only its variable holds."""
    for variable in variables:
        try:
            if isinstance(variable.cell_contents, TaggedUnion) and _references(variable) == _UNSHARED:
                variable.cell_contents = _merged(variable.cell_contents)
        except ValueError:  # it is unbound
            continue


def _merged(union: TaggedUnion) -> Any:
    items = union.alternatives  # used by position, since a name for an array would add to its count
    unshared = [k for k in range(len(items)) if _is_whole(items[k]) and _array_references(items, k) == _UNSHARED_ARRAY]
    alike = [k for k in unshared if _array_type(items[k]) == _array_type(items[unshared[0]])]
    if len(alike) < 2:
        return union
    value = items[alike[0]].value
    for position in alike[1:]:
        value = where(union.selects(position), items[position].value, value)
    others = [position for position in range(len(items)) if position not in alike]
    tag = constant(len(others), INT64)
    for new, old in enumerate(others):
        tag = where(union.selects(old), new, tag)
    array = items[alike[0]].copied(value, items[alike[0]].order)
    return TaggedUnion(tag, [*(items[position] for position in others), array]) if others else array


def _is_whole(item: Any) -> bool:
    """Say whether the item is a writeable array that shows all of some dense storage that the trace has made."""
    if not isinstance(item, Array) or type(item.storage) is not Storage or item.storage.external:
        return False
    return not item.is_scalar and item.writeable and item.storage.is_dense and item.layout == Layout.whole(item.storage)


def _array_type(array: Array) -> tuple[Any, ...]:
    return array.dims, array.dtype, array.steps
