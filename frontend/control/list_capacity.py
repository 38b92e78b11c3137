"""How many items the buffers of a growing list have room for, and getting more."""

from __future__ import annotations

import math

from ixir.frontend.control import list_items
from ixir.frontend.control.list_items import TAGS, Column
from ixir.frontend.control.list_tracking import Capacity, lists
from ixir.frontend.errors import CapacityExceeded, Restart
from ixir.frontend.ir.graph import Value, capacity
from ixir.frontend.ir.primitives import apply, constant
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.specialisation import known
from ixir.frontend.tracing.trace_memory import ListPlan

_ROW = 128  # an item counts against the capacity once for so many elements
_MOST_FORESEEN = 1 << 22  # up to so many elements, a list has room for an item on each iteration from the start
_GROWTH = 4  # a loop stops at the first item too many, so how much it would need is a guess


def held_columns(plan: ListPlan) -> list[Column]:
    held = [*dict.fromkeys(column for kind in plan.kinds for column in list_items.columns(kind))]
    return held if held and len(plan.kinds) == 1 else [TAGS, *held]


def _elements(plan: ListPlan) -> int:
    return max(sum(capacity(column.shape) for column in held_columns(plan)), 1)


def _weight(plan: ListPlan) -> int:
    return max(_elements(plan) // _ROW, 1)


def reserved(plan: ListPlan) -> Capacity:
    """The lists of one statement share a capacity, which `jit` grows."""
    capacities = lists().capacities
    if plan not in capacities:
        site, room = extents.next_capacity()
        capacities[plan] = Capacity(site, max(room // _weight(plan), _GROWTH))
    return capacities[plan]


def require_capacity(plan: ListPlan, end: Value) -> None:
    """Check that so many items fit. Where tracing can tell that more room is needed, it starts again with it."""
    (site, room), weight = reserved(plan), _weight(plan)
    wish, iterations = _GROWTH * room * weight, math.prod(lists().trips)
    assert end.interval is not None
    if room < iterations <= _MOST_FORESEEN // _elements(plan):
        current().memory.capacities[site] = (iterations + room) * weight
        raise Restart
    if (known(end) or end.interval[0]) > room:
        current().memory.capacities[site] = wish
        raise Restart
    message = f"a list outgrows its capacity of {room}"
    check(
        apply("less_equal", end, room), CapacityExceeded, message, *(constant(x) for x in (site, wish)), is_limit=True
    )
