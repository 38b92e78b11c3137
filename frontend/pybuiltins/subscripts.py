"""Run-time integers where Python or a layout would need one at once: `len`, a position in a list, a slice's step."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from types import CellType
from typing import Any, NoReturn

from ixir.frontend.control.branches import choose, select, truth
from ixir.frontend.control.iterables import counted_range
from ixir.frontend.control.list_tracking import DynamicSequence, lists
from ixir.frontend.control.union_promotion import as_index
from ixir.frontend.ir.graph import bound
from ixir.frontend.ir.primitives import apply, dim_value, iota
from ixir.frontend.ir.primitives.indexing import from_end
from ixir.frontend.ir.strides import dense_strides
from ixir.frontend.mirror.members import converted
from ixir.frontend.pybuiltins.tables import Position, position_of
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import Use, overrides
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import as_array, as_offset, is_integer
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.numbers import Number, length, number
from ixir.frontend.tracing.reshaping import Detached
from ixir.frontend.tracing.specialisation import can_specialise
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import TaggedUnion, per_alternative, scalar_type

_MOST_BUFFERS, _MOST_CHOICES = 4, 32


@overrides(len, Use.NAME)
def _len(item: Any, /) -> Any:
    if isinstance(item, TaggedUnion):
        return per_alternative(_len, item)
    if isinstance(item, DynamicSequence):
        return length(item.dim)
    if (own := converted(item, "__len__")) is not item:
        return own if isinstance(own, Tracer) else operator.index(own)
    return item.shape[0] if isinstance(item, Array) and item.ndim else len(item)


def _is_run_time(item: Any, *, freely: bool = False) -> bool:
    """Say whether the item is an integer that the program cannot be specialised on, or with `freely`, is not yet."""
    return isinstance(item, Array | Number) and is_integer(item) and not can_specialise(item.value, freely=freely)


def lookup(container: Any, key: Any) -> Any:
    """Return `container[key]`. A list of numbers of one type serves as a table, and a short one as a choice."""
    if type(container) is dict and (found := position_of(key, container)):
        return choose(truth(found.is_found), partial(_value_at, container, found), partial(_miss, key), [container])
    if isinstance(key, TaggedUnion) and isinstance(container, dict):
        return per_alternative(lambda holder, one: holder.cell_contents[one], CellType(container), key)
    if not (isinstance(key, Tracer) and (type(container) is tuple or container.__class__ is list)):
        return container[key]
    key = as_index(key) if isinstance(key, TaggedUnion) else key
    items = list(container) if _is_run_time(key, freely=True) else []
    if not container and is_integer(key):
        raise IndexError(f"{container.__class__.__name__} index out of range")
    kinds = {*map(scalar_type, items)}
    if len(kinds) == 1 and (kind := kinds.pop()):
        dtype, is_python = kind
        position = _checked_position(key, len(items))
        found = as_array(items, dtype)[position]
        return number(found.value) if is_python else found
    if _are_records(items) and _is_run_time(key):
        return tuple(lookup(column, key) for column in zip(*items))
    if items and _is_choice(items, key) and _is_run_time(key):
        position = _checked_position(key, len(items))
        return reduce(lambda rest, k: select(truth(position == k), items[k], rest), range(1, len(items)), items[0])
    return container[key]


def get(mapping: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    """Return `mapping.get(key, default)`."""
    if found := position_of(key, mapping):
        return select(truth(found.is_found), _value_at(mapping, found), default)
    return mapping.get(key, default)


def _value_at(mapping: dict[Any, Any], found: Position) -> Any:
    values = list(mapping.values())
    return lookup(values, Array.result(found.position.value)) if len(values) > 1 else values[0]


def _miss(key: Any) -> NoReturn:
    raise KeyError(key.merged() if isinstance(key, TaggedUnion) else key)


def _is_choice(items: list[Any], key: Any) -> bool:
    """Say whether a tagged union of the items is worth making."""
    if len(items) <= _MOST_BUFFERS and all(isinstance(item, Array) for item in items):
        return True
    # A loop that picks by its counter is better unrolled.
    return len(items) <= _MOST_CHOICES and (isinstance(key, Array) or not current().regions)


def _are_records(items: list[Any]) -> bool:
    """Say whether the items are tuples of numbers, with one type in each place, as a table of steps is."""
    kinds = {tuple(map(scalar_type, item)) if type(item) is tuple else (None,) for item in items}
    return len(kinds) == 1 and all(kinds.pop())


def _checked_position(key: Any, count: int) -> Any:
    position, size = dim_value(as_offset(key)), dim_value(count)
    check(apply("in_range", position, size), IndexError, "list index out of range")
    return number(from_end(position, size))


class _Assignable:
    """A list or a dict as the target of an assignment whose key may be traced."""

    def __init__(self, container: Any) -> None:
        self._container = container

    def __getitem__(self, key: Any) -> Any:
        return lookup(self._container, key)

    def __setitem__(self, key: Any, new: Any) -> None:
        container = self._container
        if type(container) is list and _is_run_time(as_index(key) if isinstance(key, TaggedUnion) else key):
            raise lists().needs_dynamic_list(container)
        if isinstance(key, TaggedUnion) and isinstance(container, dict):
            per_alternative(_store, CellType(container), key, new)
        else:
            container[key] = new


def _store(holder: CellType, key: Any, new: Any) -> None:
    """Assign an entry. The dict comes in a cell, since `per_alternative` would copy one that holds a tagged union."""
    holder.cell_contents[key] = new


def assignable(container: Any) -> Any:
    """Wrap the target of `container[key] = new`, where the key is computed."""
    return _Assignable(container) if type(container) in (list, dict) else container


class Stepped:
    """Wraps an array so that a slice with a run-time step, which no layout describes, becomes an index array."""

    def __init__(self, array: Any, read: Callable[[Any, Any], Any]) -> None:
        self._array, self._read = array, read

    def __getitem__(self, key: Any) -> Any:
        return per_alternative(self._read, self._array, key)

    def __setitem__(self, key: Any, new: Any) -> None:
        per_alternative(
            lambda array, key, new: array.__setitem__(_with_positions(array, key), new), self._array, key, new
        )


def stepped(container: Any) -> Any:
    """Wrap the target of an assignment to a slice with a computed step. `+=` reads it first."""
    is_array = isinstance(container, Array | TaggedUnion)
    return Stepped(container, lambda array, key: array[_with_positions(array, key)]) if is_array else container


def stepped_view(container: Any) -> Any:
    """Wrap an object from which a slice with a computed step is read."""
    return Stepped(container, _as_view) if isinstance(container, Array | TaggedUnion) else container


def _as_view(array: Any, key: Any) -> Any:
    """Return `array[key]`. With a run-time step, that is a copy that stands for the view until either is written."""
    if (indexed := _with_positions(array, key)) is key:
        return array[key]
    copy = array[indexed]
    storage = Detached(
        copy.value, dense_strides(copy.dims, copy.order), array.storage.root, "a slice with a run-time step"
    )
    storage.dtype = copy.dtype
    return Array(storage, Layout.whole(storage), writeable=array.writeable)


def _with_positions(array: Any, key: Any) -> Any:
    """Return the key with an index array for its one slice with a run-time step, if that selects the same."""
    if not isinstance(array, Array):
        return key
    items = list(key) if isinstance(key, tuple) else [key]
    axes = [axis for axis, part in enumerate(items) if isinstance(part, slice) and _is_run_time(part.step)]
    singles = [axis for axis, part in enumerate(items) if not isinstance(part, slice)]
    advanced = sorted(axes + singles)
    # NumPy moves the axis of an index array that a slice separates from an integer.
    if len(axes) != 1 or advanced[-1] - advanced[0] >= len(advanced) or len(items) > array.ndim:
        return key
    if not all(is_integer(items[axis]) and not isinstance(items[axis], bool) for axis in singles):
        return key
    items[axes[0]] = _positions(items[axes[0]], array, axes[0])
    return tuple(items)


def _positions(part: slice, array: Array, axis: int) -> Array:
    """Return the positions that a slice selects, by the rules of `slice.indices`."""
    size, step = array.shape[axis], number(dim_value(as_offset(part.step)))
    check(apply("not_equal", step.value, 0), ValueError, "slice step cannot be zero")
    rises = truth(step > 0)
    low, high = select(rises, 0, -1), select(rises, size, size - 1)

    def clamped(end: Any, default: Any) -> Any:
        if end is None:
            return default
        position = from_end(dim_value(as_offset(end)), dim_value(array.dims[axis]))
        position = apply("maximum", position, dim_value(as_offset(low)))
        return number(apply("minimum", position, dim_value(as_offset(high))))

    start = clamped(part.start, select(rises, low, high))
    stop = clamped(part.stop, select(rises, high, low))
    count = counted_range(start, stop, step).length
    steps = iota((extents.extent(count, bound(array.dims[axis])),))
    positions = apply("add", dim_value(as_offset(start)), apply("multiply", steps, step.value))
    # They are all in range. Showing that spares a pass to check them.
    last = apply("subtract", dim_value(array.dims[axis]), 1)
    return Array.of(apply("maximum", apply("minimum", positions, last), 0))
