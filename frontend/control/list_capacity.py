"""The capacity of a dynamic list: how many items its buffers hold, and how that grows."""

from __future__ import annotations

import math

from ixir.frontend.control import list_items
from ixir.frontend.control.list_items import TAGS, Column
from ixir.frontend.control.list_tracking import Capacity, lists
from ixir.frontend.errors import CapacityExceeded, Restart
from ixir.frontend.ir.graph import Value, capacity
from ixir.frontend.ir.primitives import apply, constant, literal
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.specialisation import known
from ixir.frontend.tracing.trace_memory import ListPlan

_ELEMENTS_PER_UNIT = 128  # of capacity, so that a list of large items starts with fewer rows
_MOST_FORESEEN = 1 << 22  # up to so many elements, a list starts with a row for each iteration of the loops around it
_GROWTH = 4  # a loop stops at the first item too many, so how much it would need is a guess


def plan_columns(plan: ListPlan) -> list[Column]:
    """Return the columns of the plan's lists. The tags are left out where one kind's own columns give the length."""
    columns = [*dict.fromkeys(column for kind in plan.kinds for column in list_items.columns(kind))]
    return columns if columns and len(plan.kinds) == 1 else [TAGS, *columns]


def _elements(plan: ListPlan) -> int:
    """Return the number of elements in one row of all the columns."""
    return max(sum(capacity(column.shape) for column in plan_columns(plan)), 1)


def _weight(plan: ListPlan) -> int:
    """Return the units of the trace memory's capacity that one item takes."""
    return max(_elements(plan) // _ELEMENTS_PER_UNIT, 1)


def capacity_of(plan: ListPlan) -> Capacity:
    """Return the capacity that all the lists of one statement have. The first use reserves it."""
    capacities = lists().capacities
    if plan not in capacities:
        site, units = extents.next_capacity()
        rows = max(units // _weight(plan), _GROWTH)
        if site in current().memory.opened and current().memory.may_open:
            rows = extents.opened(rows, _elements(plan))
        capacities[plan] = Capacity(site, rows)
    return capacities[plan]


def require_room(plan: ListPlan, end: Value) -> None:
    """Restart with just enough capacity, if tracing can tell that a list has outgrown it."""
    site, rows = capacity_of(plan)
    if (needed := literal(end)) is not None and needed > rows:
        current().memory.capacities[site] = needed * _weight(plan)
        raise Restart


def require_capacity(plan: ListPlan, count: Value) -> None:
    """Emit a check that so many items fit. If tracing can already tell that they may not, restart with more."""
    site, rows = capacity_of(plan)
    weight = _weight(plan)
    grown = _GROWTH * rows * weight
    iterations = math.prod(lists().most_trips)
    assert count.interval is not None
    memory = current().memory
    is_unforeseen = rows < count.interval[1] and (lists().whiles or iterations > _MOST_FORESEEN // _elements(plan))
    if is_unforeseen and memory.may_open and site not in memory.opened:
        memory.opened.add(site)
        raise Restart
    if rows < count.interval[1] and rows < iterations <= _MOST_FORESEEN // _elements(plan):
        current().memory.capacities[site] = (iterations + rows) * weight
        raise Restart
    if (known(count) or count.interval[0]) > rows:
        current().memory.capacities[site] = grown
        raise Restart
    fits, message = apply("less_equal", count, rows), f"a list outgrows its capacity of {rows}"
    check(fits, CapacityExceeded, message, constant(site), constant(grown), is_limit=True)
