"""Arrays that a loop makes longer or shorter on each iteration, carried with a dynamic first dimension."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ixir.frontend.control.list_capacity import capacity_of, require_capacity
from ixir.frontend.control.list_items import ArrayKind
from ixir.frontend.control.list_tracking import lists
from ixir.frontend.control.reachability import Snapshot
from ixir.frontend.control.regions import Variables
from ixir.frontend.control.state_variants import Scope, as_data
from ixir.frontend.errors import Restart
from ixir.frontend.ir.graph import Extent, bound, bounds, is_static
from ixir.frontend.ir.primitives import apply, dim_value
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.sizes import require_static
from ixir.frontend.tracing.trace_memory import ListPlan
from ixir.frontend.tracing.union import TaggedUnion


def make_dynamic(variables: Variables, name: str, plan: ListPlan, scope: Scope) -> None:
    """Make the first dimension of a variable's array dynamic, so that the loop reaches a fixed point."""
    others = variables.read()
    item = others.pop(name)
    reached = Snapshot(others.items()).states.values()
    shared = {state.item.storage.root for state in reached if isinstance(state.item, Array)}

    def dynamic(array: Any) -> Any:
        if not (isinstance(array, Array) and array.ndim) or scope.snapshot.holds(array):
            return array
        storage = array.storage
        is_aliased = (
            storage.parent is not None or scope.is_outer(storage) or storage in shared or storage in lists().copied
        )
        require_static(array.dims[1:])
        is_plain = is_static(array.dims[1:]) and array.order == tuple(range(array.ndim)) and array.dtype.isnative
        return _with_capacity(array, plan) if is_plain and not is_aliased else _as_dynamic_view(array)

    if isinstance(item, TaggedUnion):
        variables.write({name: TaggedUnion(item.tag, [*map(dynamic, item.alternatives)])})
    else:
        variables.write({name: dynamic(item)})


def _with_capacity(array: Array, plan: ListPlan) -> Array:
    """Return a copy whose length has a capacity for its bound, as `x = np.append(x, item)` needs."""
    count, row = dim_value(array.dims[0]), ArrayKind(bounds(array.dims[1:]), array.dtype)
    if row not in plan.kinds:
        plan.kinds.append(row)
        raise Restart
    require_capacity(plan, count)
    rows = capacity_of(plan).rows
    copy = Array.of(array.viewed(array.layout.cropped((Extent(apply("minimum", as_data(count), rows), rows),))).value)
    copy.writeable = array.writeable
    return copy


def _as_dynamic_view(array: Array) -> Array:
    """Return the same view with a run-time start and length, as `x = x[1:]` needs."""
    first, *rest = array.layout.axes
    axis = first._replace(length=Extent(dim_value(first.length), bound(first.length)), reach=None)
    return array.viewed(replace(array.layout, starts=tuple(map(dim_value, array.layout.starts)), axes=(axis, *rest)))
