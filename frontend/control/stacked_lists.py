"""Walking a long list of like items by a counter, through one stacked copy of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.control import list_items
from ixir.frontend.control.list_items import ArrayKind, Kind
from ixir.frontend.control.list_tracking import lists
from ixir.frontend.control.state_variants import ScalarVariant
from ixir.frontend.control.unrolling import FEW
from ixir.frontend.errors import TraceError, withdraw
from ixir.frontend.ir.strides import dense_strides
from ixir.frontend.mirror.guards import Source
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.numbers import number
from ixir.frontend.tracing.trace_memory import STACKED, ListPlan
from ixir.frontend.tracing.tracer import Tracer


def is_long_list(item: Any) -> bool:
    return (type(item) is tuple or item.__class__ is list) and not isinstance(item, Tracer) and len(item) > FEW


def stacked(sequence: Any) -> Callable[[Any], Any] | None:
    """Return a function from a position to a list's item, if lists are stacked and this one's items are alike."""
    plan = current().memory.carried.get(STACKED)
    if plan is None or not is_long_list(sequence) or (kind := _common_kind(items := list(sequence))) is None:
        return None
    leaves = list_items.leaves(kind)
    parts = list(zip(*(list_items.flatten(kind, item) for item in items)))
    if not all(isinstance(leaf, ScalarVariant) or _are_inputs(part) for leaf, part in zip(leaves, parts)):
        return None
    readers = [
        partial(_array_at, part, plan) if isinstance(leaf, ArrayKind) else _numbers(part, leaf)
        for leaf, part in zip(leaves, parts)
    ]

    def at(position: Any) -> Any:
        if not isinstance(position, Tracer):
            return items[position]
        return list_items.unflatten(kind, (read(position) for read in readers), current().hooks.twin_of)

    return at


def _numbers(numbers: Sequence[Any], kind: ScalarVariant) -> Callable[[Any], Any]:
    sources = tuple(filter(None, (mirror().alias_of(one) for one in numbers if isinstance(one, Tracer))))
    column = _stack(sources) if len(sources) == len(numbers) and not mirror().eager else as_array(numbers)
    return lambda position: number(column[position].value) if kind.is_python else column[position]


class _Stacks(dict[tuple[Source, ...], Array]):
    """The inputs that each call makes by stacking its objects, so that the program does not grow with their number."""


def _stack(sources: tuple[Source, ...]) -> Array:
    stacks = current().state(_Stacks)
    if sources not in stacks:
        stack = mirror().guards.reach_together(sources, lambda *rows: np.array(rows), f"{sources[0].path} and the rest")
        stacks[sources] = mirror().inputs.array(stack)
    return stacks[sources]


def _array_at(arrays: Sequence[Array], plan: ListPlan, position: Any) -> Array:
    for array in arrays:
        lists().note_copy(array, plan, is_read=False)
    row: Array = _stack(tuple(filter(None, map(mirror().origin, arrays))))[position]
    lists().note_copy(row, plan, is_read=True)
    return row


def _common_kind(items: list[Any]) -> Kind | None:
    try:
        kinds = {list_items.kind_of(item, mirror().classes.originals) for item in items}
    except TraceError as error:
        withdraw(error)
        return None
    return kinds.pop() if len(kinds) == 1 else None


def _are_inputs(arrays: Sequence[Array]) -> bool:
    """Say whether these are the caller's own arrays on the host, in C order and as they came."""
    if mirror().eager:
        return False  # a module's inputs are its function's arguments
    unwritten = {binding.value for binding in mirror().inputs.bindings if not binding.description.on_gpu}
    return all(
        array.ndim
        and (source := mirror().origin(array))
        and type(mirror().real(source)) is np.ndarray
        and array.writeable
        and array.storage.value in unwritten
        and array.steps == dense_strides(array.dims, tuple(range(array.ndim)))
        for array in arrays
    )
