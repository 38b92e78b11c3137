"""Making a list in traced code: a plain one, or a `DynamicList` where an earlier trace has found that it must be."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator
from functools import partial
from operator import itemgetter
from types import CellType
from typing import Any

import numpy as np

from ixir.frontend.control import list_items
from ixir.frontend.control.branches import truth
from ixir.frontend.control.iterables import Counted, counted
from ixir.frontend.control.list_capacity import capacity_of, plan_columns
from ixir.frontend.control.list_tracking import lists
from ixir.frontend.control.look_ahead import require_unspent
from ixir.frontend.control.loops import NORMAL
from ixir.frontend.control.producers import Producer
from ixir.frontend.control.restart import call_site
from ixir.frontend.control.streams import Stream, mapped, unrolled
from ixir.frontend.control.unrolling import FEW, unrolling
from ixir.frontend.errors import Restart, TraceError, side_effect, user_location
from ixir.frontend.ir.dtypes import INT64, DType
from ixir.frontend.ir.graph import Extent, Value, bound
from ixir.frontend.mirror.guards import Source
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.numpy.axes import require_elements
from ixir.frontend.pybuiltins.dynamic_list import DynamicList
from ixir.frontend.pybuiltins.reducers import can_stay, run_each
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import overrides
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.specialisation import can_specialise, specialise
from ixir.frontend.tracing.trace_memory import ListPlan, Reason
from ixir.frontend.tracing.tracer import Tracer, dispatch
from ixir.frontend.tracing.union import TaggedUnion, per_alternative


def _new_dynamic(kind: type, plan: ListPlan, most: int | None = None) -> DynamicList:
    current().has_unions = True
    return DynamicList.empty(kind, plan, most)


def listed(made: Any) -> Any:
    """Return a list or a deque that has just been made, or the dynamic list that takes its place."""
    if type(made) not in (list, deque):
        return made
    key = call_site()
    if (plan := current().memory.carried.get(key)) is None:
        lists().note_plain(made, key)
        return made
    return _new_dynamic(type(made), plan, getattr(made, "maxlen", None)).__iadd__(made)


def as_item(made: Any) -> Any:
    """Mark a list or a dict that is written out where it is appended. Nothing else holds it, so it may be copied."""
    lists().latest_literal = made
    return made


def _constructed(kind: type, *args: Any, **kwargs: Any) -> Any:
    match args:
        case [DynamicList() as other] if not kwargs:
            return DynamicList.copy(other, kind)
        case [Array() | Counted() | Stream() as walked] if kind is list and not kwargs and can_stay(walked):
            return comprehension(walked)
        case [TaggedUnion() as union] if not kwargs and any(isinstance(one, DynamicList) for one in union.alternatives):
            return per_alternative(partial(_constructed, kind), *args)
    return listed(kind(*args, **kwargs))


for _kind in (list, deque):
    overrides(_kind)(partial(_constructed, _kind))


def comprehension(iterable: Any, *part: Hashable) -> Any:
    """Return `[item for item in iterable]`. A statement that makes several gives each a `part` of its own."""
    key = (*call_site(), *part)
    if (plan := current().memory.carried.get(key)) is not None:
        found = _new_dynamic(list, plan)
        run_each(iterable, found.append, CellType(NORMAL), CellType(found))
        return found

    def needed_now(item: Any) -> Any:
        if isinstance(item, Value) and not can_specialise(item):
            raise side_effect("it is a list comprehension", "that depends on data", "Write it as a loop.", [key])
        return specialise(item) if isinstance(item, Value) else item

    def walk(source: Any) -> Iterator[Any]:
        require_unspent([source])
        if sequence := counted(source):
            if sequence.length.is_size and current().memory.start_trial(key, [key]):
                raise Restart  # unrolling would need a program for each length
            needed_now(sequence.length)
        try:
            for item in source:
                before_iteration()
                yield item
        except TraceError as error:
            if isinstance(source, Producer):
                error.blamed += (key,)  # for a dynamic list it can keep its own branches
            raise

    with unrolling(key, user_location(), Reason("it is a comprehension", (key,)), 0) as before_iteration:
        made = [*unrolled(iterable, walk, lambda passes: needed_now(truth(passes)))]
    lists().note_plain(made, key)
    return made


def unzipped(rows: Any, count: int) -> Iterator[Any]:
    """Return `zip(*rows)` for an assignment to so many names. Of many rows, each column may be a dynamic tuple."""
    if isinstance(rows, Stream | Counted):
        rows = comprehension(rows)
    if isinstance(rows, Array):
        is_table = rows.ndim == 2 and rows.dims[1] == count and bound(rows.dims[0]) > FEW
    else:
        is_table = isinstance(rows, DynamicList) and {*map(list_items.length_of, rows.kinds)} == {count}
    if not is_table:
        require_unspent([rows])
        return zip(*rows)
    message = f"not enough values to unpack (expected {count}, got 0)"
    require_elements([rows.dims[0] if isinstance(rows, Array) else rows.dim], message)
    columns = (comprehension(mapped(itemgetter(place), rows), place) for place in range(count))
    return (column.copy(tuple) if isinstance(column, DynamicList) else tuple(column) for column in columns)


def extend(plain: list[Any], others: Any, /) -> None:
    """Run `plain.extend(others)`, which needs a dynamic list if the number of new items depends on data."""
    if isinstance(others, Tracer) and (sequence := counted(others)) and not can_specialise(sequence.length):
        raise lists().needs_dynamic_list(plain)
    plain.extend(others)


def insert(plain: list[Any], position: Any, item: Any, /) -> None:
    """Run `plain.insert(position, item)`, which needs a dynamic list if the position depends on data."""
    if isinstance(position, Tracer) and not can_specialise(position.value):
        raise lists().needs_dynamic_list(plain)
    plain.insert(position, item)


def to_list(array: Array, /) -> Any:
    """Return `array.tolist()`."""
    if array.ndim and (isinstance(array.dims[0], Extent) or (array.size > FEW and not array.value.is_constant)):
        return comprehension(mapped(lambda row: as_item(row.tolist()), array))
    return listed(dispatch(np.ndarray.tolist, array))


def tail_of(source: Source) -> DynamicList | None:
    """Return the dynamic list that takes what is appended to a caller's list, if that list needs one.

    Its buffers are inputs that each call makes, so what was appended before a failure still reaches the real list.
    """
    if (plan := current().memory.carried.get(source.path)) is None:
        return None
    columns, target = plan_columns(plan), source.register

    def new_buffer(shape: tuple[int, ...], dtype: DType) -> tuple[Array, int]:
        parent, path = source._replace(role="captured"), f"what is appended to {source.path}"
        made = mirror().guards.reach(parent, lambda _: np.zeros(shape, dtype), path)
        return mirror().inputs.array(made), made.register

    rows = capacity_of(plan).rows
    first, _ = new_buffer((), INT64)
    end, end_register = new_buffer((), INT64)
    buffers, registers = zip(*(new_buffer((rows, *column.shape), column.dtype) for column in columns))
    kinds = plan.kinds

    def extend_real(objects: list[Any]) -> None:
        filled = [objects[register][: objects[end_register]] for register in registers]
        objects[target].extend(list_items.real_items(kinds, columns, filled))

    lists().epilogue.append(extend_real)
    tail = DynamicList(list, plan, (first, end), list(buffers))
    tail.note_outliving()
    current().has_unions = True
    return tail
