"""Arrays that only one variable can reach, so that nothing can tell one from its copy.

Their identity need not pass through a loop or a branch. If it did, each `if c: x = f(x)` would add an alternative to
`x`, and each loop in a nest would trace its body once for the first `x` and once for the others. As in NumPy's reuse of
temporaries, reference counts say who can reach an array. A stray reference only keeps an alternative.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from types import CellType
from typing import Any

from ixir.frontend.control.state_variants import (
    CarriedBuffer,
    ContainerVariant,
    Path,
    ViewVariant,
    alternatives,
    as_data,
    has_slot,
    static_part,
)
from ixir.frontend.errors import internal
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Extent, bound, padded
from ixir.frontend.ir.primitives import constant, dim_value, where
from ixir.frontend.ir.strides import dense_strides
from ixir.frontend.mirror.assignments import Place
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.tracing.union import TaggedUnion


def _references(variable: Place) -> int:
    return sys.getrefcount(variable.cell_contents)


def _item_references(items: Sequence[Any], position: int) -> int:
    return sys.getrefcount(items[position])


def _storage_references(array: Array) -> int:
    return sys.getrefcount(array.storage)


# What those functions give where there is only one owner. It depends on the version of Python.
_UNSHARED = _references(CellType(object()))
_UNSHARED_ITEM = _item_references([object()], 0)
_UNSHARED_STORAGE = _storage_references(Array(object(), object()))  # type: ignore[arg-type]


def _is_sole_owner(variable: Place) -> bool:
    try:
        return _references(variable) == _UNSHARED
    except ValueError:  # it is unbound
        return False


def _is_unshared(items: Sequence[Any], position: int) -> bool:
    """Take an array by its position, since a name for it would add to its count."""
    return _item_references(items, position) == _UNSHARED_ITEM and _owns_storage(items[position])


def _owns_storage(item: Any) -> bool:
    return _is_plain(item) and _storage_references(item) == _UNSHARED_STORAGE + current().journals_of(item.storage)


@internal
def unshared_arrays(variables: Mapping[str, Place]) -> list[Path]:
    """Return where the variables and their tuples hold an unshared array, or a tagged union of such."""
    owners = [name for name, variable in variables.items() if _is_sole_owner(variable)]
    return [path for name in owners for path in _unshared_in((name,), variables[name].cell_contents)]


def _unshared_in(path: Path, item: Any) -> list[Path]:
    if isinstance(item, TaggedUnion):
        return [path] * all(_is_unshared(item.alternatives, k) for k in range(len(item.alternatives)))
    if not isinstance(item, tuple):
        return [path] * _owns_storage(item)
    variant = ContainerVariant.of(item, keys := range(len(item)))
    owned = [key for key in keys if _item_references(item, key) == _UNSHARED_ITEM]
    return [inner for key in owned for inner in _unshared_in((*path, variant, key), item[key])]


@internal
def merge_unshared(variables: Iterable[Place]) -> None:
    """Merge the like arrays of each tagged union that only its variable holds."""
    for variable in variables:
        if _is_sole_owner(variable) and isinstance(variable.cell_contents, TaggedUnion):
            variable.cell_contents = _merged(variable.cell_contents)


def copy_like(item: Array | TaggedUnion, view: ViewVariant) -> Array | TaggedUnion | None:
    """Return a copy that can share a variant with a view, if the two differ in nothing but their run-time lengths."""
    arrays, limits = alternatives(item), view.layout.shape
    if not all(_is_like(array, view) for array in arrays):
        return None
    most = [max(map(bound, dims)) for dims in zip(limits, *(array.dims for array in arrays))]

    def copy(array: Array) -> Array:
        if not _is_whole(array):  # its gaps must stay
            return array.copied(array.storage.value, array.storage.order).viewed(array.layout)
        axes = zip(array.dims, limits, most)
        shape = tuple(Extent(as_data(dim_value(dim)), n) if has_slot(limit) else dim for dim, limit, n in axes)
        return array.copied(array.viewed(array.layout.cropped(shape)).value, array.order)

    return TaggedUnion(item.tag, [*map(copy, arrays)]) if isinstance(item, TaggedUnion) else copy(item)


def _is_like(array: Array, view: ViewVariant) -> bool:
    buffer, limits = view.memory, view.layout.shape
    if not isinstance(buffer, CarriedBuffer) or buffer.original:
        return False
    if (array.ndim, array.dtype) != (len(limits), buffer.dtype):
        return False
    if not _is_whole(array):
        return padded(array.storage.shape) == buffer.shape and static_part(array.layout, buffer) == view.layout
    is_alike = all(has_slot(limit) or dim == limit for dim, limit in zip(array.dims, limits))
    return is_alike and view.layout.strides == dense_strides(limits, array.order)


def _merged(union: TaggedUnion) -> Any:
    items = union.alternatives
    unshared = [k for k in range(len(items)) if _is_unshared(items, k) and _is_whole(items[k])]
    alike = [
        k for k in unshared if items[k].storage.is_dense and _array_type(items[k]) == _array_type(items[unshared[0]])
    ]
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


def _is_plain(item: Any) -> bool:
    """Say whether the item is a writeable array on dense storage that the trace has made."""
    if not isinstance(item, Array) or type(item.storage) is not Storage or item.storage.external:
        return False
    storage = item.storage
    is_dense = storage.is_dense or storage.strides == dense_strides(storage.shape, storage.order)
    return is_dense and item.writeable and not (item.is_scalar or item.foreign or storage.frozen)


def _is_whole(array: Array) -> bool:
    return array.layout == Layout.whole(array.storage)


def _array_type(array: Array) -> tuple[Any, ...]:
    return array.dims, array.dtype, array.steps
