"""An array that a loop makes longer or shorter on each iteration, as one whose length is known at run time."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ixir.frontend.control.list_capacity import require_capacity, reserved
from ixir.frontend.control.list_items import Block
from ixir.frontend.control.list_tracking import lists
from ixir.frontend.control.reachability import Snapshot
from ixir.frontend.control.regions import Variables
from ixir.frontend.control.state_variants import Scope
from ixir.frontend.errors import Restart
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.graph import Extent, bound, bounds, is_static
from ixir.frontend.ir.primitives import Empty, apply, dim_value
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.extents import ResolvedSlice
from ixir.frontend.tracing.trace_memory import ListPlan
from ixir.frontend.tracing.union import TaggedUnion


def make_dynamic(variables: Variables, name: str, plan: ListPlan, scope: Scope) -> None:
    """Give the array that an iteration leaves in a variable a form that the next one's will fit too."""
    others = variables.read()
    item = others.pop(name)
    shared = {one.storage.root for _, one, _ in Snapshot(others.items()).states.values() if isinstance(one, Array)}

    def dynamic(array: Any) -> Any:
        if not (isinstance(array, Array) and array.ndim) or scope.snapshot.holds(array):
            return array
        storage = array.storage
        is_own = not (
            storage.parent is not None or scope.is_outer(storage) or storage in shared or storage in lists().held
        )
        is_plain = is_static(array.dims[1:]) and array.order == tuple(range(array.ndim)) and array.dtype.isnative
        return _in_a_buffer(array, plan) if is_own and is_plain else _at_run_time(array)

    if isinstance(item, TaggedUnion):
        variables.write({name: TaggedUnion(item.tag, [*map(dynamic, item.alternatives)])})
    else:
        variables.write({name: dynamic(item)})


def _in_a_buffer(array: Array, plan: ListPlan) -> Array:
    """A copy at the start of a buffer, as for `x = np.append(x, item)`."""
    count, row = dim_value(array.dims[0]), Block(bounds(array.dims[1:]), array.dtype)
    if row not in plan.kinds:
        plan.kinds.append(row)
        raise Restart
    require_capacity(plan, count)
    rows = reserved(plan).rows
    room = Array.of(emit(Empty((rows, *row.shape), row.dtype)))
    length = Extent(apply("minimum", count, rows), rows)
    used = room.viewed(room.layout.sliced(0, ResolvedSlice(0, 1, length)), writeable=array.writeable)
    room.viewed(used.layout).write(array.viewed(array.layout.sliced(0, ResolvedSlice(0, 1, length))).value)
    return used


def _at_run_time(array: Array) -> Array:
    """The same view, as for `x = x[1:]`."""
    first, *rest = array.layout.axes
    axis = first._replace(length=Extent(dim_value(first.length), bound(first.length)), reach=None)
    return array.viewed(replace(array.layout, starts=tuple(map(dim_value, array.layout.starts)), axes=(axis, *rest)))
