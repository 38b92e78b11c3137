"""Making a list in traced code: Python's own, or a `DynamicList` where an earlier attempt has found that it must be."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from types import CellType
from typing import Any

import numpy as np

from ixir.frontend.control import list_items
from ixir.frontend.control.branches import truth
from ixir.frontend.control.iterables import Counted, counted
from ixir.frontend.control.list_capacity import held_columns, reserved
from ixir.frontend.control.list_tracking import lists
from ixir.frontend.control.loops import NORMAL
from ixir.frontend.control.restart import call_site
from ixir.frontend.errors import side_effect
from ixir.frontend.ir.dtypes import INT64, DType
from ixir.frontend.ir.graph import Extent, Value
from ixir.frontend.mirror.guards import Source
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.pybuiltins.dynamic_list import DynamicList
from ixir.frontend.pybuiltins.reducers import Each, run_each
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import overrides
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.specialisation import can_specialise, specialise
from ixir.frontend.tracing.trace_memory import ListPlan
from ixir.frontend.tracing.tracer import Tracer, dispatch
from ixir.frontend.tracing.union import TaggedUnion, per_alternative


def _growing(kind: type, plan: ListPlan) -> DynamicList:
    current().has_unions = True
    return DynamicList.empty(kind, plan)


def listed(made: Any) -> Any:
    """What stands for a list or a deque that has just been made."""
    if not (type(made) is list or (type(made) is deque and made.maxlen is None)):
        return made
    key = call_site()
    if (plan := current().memory.carried.get(key)) is None:
        lists().note_plain(made, key)
        return made
    return _growing(type(made), plan).__iadd__(made)


def as_item(made: Any) -> Any:
    """A list or a dict that is written out where it is appended, and so has no other name."""
    lists().newest = made
    return made


def _constructed(kind: type, *args: Any, **kwargs: Any) -> Any:
    match args:
        case [DynamicList() as other] if not kwargs:
            return other.copy(kind)
        case [Array() | Counted() as walked] if kind is list and not kwargs and counted(walked):
            return comprehension(walked, lambda item: (True, lambda: item))
        case [TaggedUnion()] if not kwargs and any(isinstance(one, DynamicList) for one in args[0].alternatives):
            return per_alternative(partial(_constructed, kind), *args)
    return listed(kind(*args, **kwargs))


for _kind in (list, deque):
    overrides(_kind)(partial(_constructed, _kind))


def comprehension(iterable: Any, each: Each) -> Any:
    """`[term for item in iterable if passes]`."""
    key = call_site()
    if (plan := current().memory.carried.get(key)) is not None:
        run_each(iterable, each, (found := _growing(list, plan)).append, CellType(NORMAL), found=CellType(found))
        return found

    def now(item: Any) -> Any:
        if isinstance(item, Value) and not can_specialise(item):
            raise side_effect("it is a list comprehension", "that depends on data", "Write it as a loop.", [key])
        return specialise(item) if isinstance(item, Value) else item

    if sequence := counted(iterable):
        now(sequence.length)
    made = [term() for passes, term in map(each, iterable) if now(truth(passes))]
    lists().note_plain(made, key)
    return made


def extend(plain: list[Any], others: Any, /) -> None:
    """`plain.extend(others)`."""
    if isinstance(others, Tracer) and (sequence := counted(others)) and not can_specialise(sequence.length):
        raise lists().needs_growth(plain)
    plain.extend(others)


def to_list(array: Array, /) -> Any:
    """`array.tolist()`."""
    if array.ndim and isinstance(array.dims[0], Extent):
        return comprehension(array, lambda row: (True, lambda: as_item(row.tolist())))
    return listed(dispatch(np.ndarray.tolist, array))


def tail_of(source: Source) -> DynamicList | None:
    """Takes what is appended to a caller's list. It fills buffers that each call makes, and that outlast a failure."""
    if (plan := current().memory.carried.get(source.path)) is None:
        return None
    host, held = mirror(), held_columns(plan)
    place = source._replace(role="captured")

    def buffer(shape: tuple[int, ...], dtype: DType) -> tuple[Array, int]:
        made = host.guards.reach(place, lambda _: np.zeros(shape, dtype), f"what is appended to {source.path}")
        return host.inputs.array(made), made.slot

    rows = reserved(plan).rows
    (first, _), (end, count) = buffer((), INT64), buffer((), INT64)
    columns, slots = zip(*(buffer((rows, *column.shape), column.dtype) for column in held))
    make: Callable[[list[Any]], list[Any]] = partial(list_items.real_items, plan.kinds, held)
    target = source.slot
    lists().epilogue.append(lambda objects: objects[target].extend(make([objects[k][: objects[count]] for k in slots])))
    tail = DynamicList(list, plan, (first, end), list(columns))
    tail.outlive()
    current().has_unions = True
    return tail
