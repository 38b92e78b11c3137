"""Reading and writing at given positions: `take`, `put`, `choose` and their kin."""

from __future__ import annotations

from typing import Any

import numpy as np

from ixir.frontend.ir import primitives
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Dim, Value
from ixir.frontend.ir.primitives import apply, broadcast, cast, dim_value
from ixir.frontend.ir.primitives.indexing import from_end
from ixir.frontend.numpy.axes import along, cycled, flattened, gather, line, part, require, require_elements
from ixir.frontend.numpy.outputs import as_output, deliver, deliver_as_is, require_cast
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.ufuncs import as_operand, operand_value, promoted
from ixir.frontend.tracing import extents, index_parsing
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_axis
from ixir.frontend.tracing.numbers import length
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.reshaping import is_unbroken


def as_indices(indices: Any, casting: Any = "same_kind") -> Array:
    """Convert an argument of positions, which keeps its own integer dtype where it has one."""
    if not isinstance(indices, Array | np.ndarray):
        return as_array(indices, INT64)
    array = as_array(indices)
    require_cast(array.dtype, INT64, casting)
    return array if array.dtype.kind in "iu" else as_array(array, INT64)


def brought_in_range(indices: Value, size: Dim, mode: Any) -> Value:
    """Apply the mode "wrap" or "clip" to positions. The mode "raise" leaves them to be checked."""
    match mode:
        case "raise" | 2 | None:
            return indices
        case "wrap" | 1:
            return apply("remainder", cast(indices, INT64), dim_value(size))
        case "clip" | 0:
            return apply("maximum", apply("minimum", cast(indices, INT64), apply("subtract", dim_value(size), 1)), 0)
    raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")


@implements(np.take, method="take")
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Array:
    array, axis = along(a, axis)
    positions = brought_in_range(as_indices(indices).value, array.dims[axis], mode)
    rows = extents.size(array.dims[:axis])
    if isinstance(rows, int) and rows:
        value = array[(*[slice(None)] * axis, Array.of(positions))].value
    else:
        # NumPy checks the positions once for each row, so not at all without rows.
        positions = cast(positions, INT64)
        checked = (extents.extent(dim_value(rows), 1), *positions.shape)
        index_parsing.check_bounds(broadcast(positions, checked), array.dims[axis], axis)
        value = gather(array, axis, positions)
    return deliver_taken(array.copied(value) if value.shape else Array.result(value), out)


def deliver_taken(result: Array, out: Any) -> Array:
    return deliver(result, out, "unsafe") if since(2, 5) else deliver_as_is(result, out)


@implements(np.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    target = as_output(a)
    positions = flattened(as_indices(ind, "safe")).value
    size = extents.size(target.dims)
    is_possible = (length(size) > 0) | (length(positions.shape[0]) == 0)
    require(is_possible, IndexError, "cannot replace elements of an empty array")
    put_flat(target, brought_in_range(positions, size, mode), v)


@implements(method="put")
def put_method(a: Array, indices: Any, values: Any, mode: str = "raise") -> None:
    put(a, indices, values, mode)


def put_flat(target: Array, positions: Value, new: Any) -> None:
    """Write at a line of positions in C order. The values repeat as needed, and none means no write."""
    values = flattened(as_array(new, target.dtype))
    any_values = apply("greater", dim_value(values.dims[0]), 0)
    count = extents.extent(primitives.where(any_values, dim_value(positions.shape[0]), 0))
    if count == 0:
        return
    used = part(Array.of(positions), 0, 0, count)
    size = extents.size(target.dims)
    if layout := target.layout.reshaped(target.storage, (size,)):
        target.viewed(layout)[used] = Array.of(cycled(values, used.dims))
        return
    flat = cast(used.value, INT64)
    index_parsing.check_bounds(flat, size, 0)
    key = unravelled(from_end(flat, dim_value(size)), target.dims)
    target[tuple(map(Array.of, key))] = Array.of(cycled(values, used.dims))


def unravelled(position: Value, shape: tuple[Dim, ...]) -> list[Value]:
    """Return the coordinates of a position in C order."""
    coordinates = []
    for dim in reversed(shape):
        coordinates.append(apply("remainder", position, dim_value(dim)))
        position = apply("floor_divide", position, dim_value(dim))
    return coordinates[::-1]


def _key_along(array: Array, indices: Any, axis: int) -> tuple[Array, ...]:
    positions = as_array(indices)
    if positions.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if positions.ndim != array.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    return tuple(positions if a == axis else line(dim, a, array.ndim) for a, dim in enumerate(array.dims))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    array = flattened(as_array(arr)) if axis is None else as_array(arr)
    axis = as_axis(0 if axis is None else axis, array.ndim)
    return array[_key_along(array, indices, axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    target = as_output(arr)
    if axis is None and not since(2, 4):
        return put_flat(target, _key_along(flattened(target), indices, 0)[0].value, values)
    if axis is None:
        # NumPy writes to `np.asarray(arr.flat)`, which is read-only unless it is a view.
        require(Array.result(is_unbroken(target)), ValueError, "assignment destination is read-only")
        target, axis = target.ravel(), 0
    target[_key_along(target, indices, as_axis(axis, target.ndim))] = values


@implements(np.choose)
def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Array:
    selector = as_indices(a, "safe")
    table = choices if isinstance(choices, Array) and choices.ndim else None
    options = [] if table is not None else [as_operand(choice) for choice in choices]
    count = len(options) if table is None else table.dims[0]
    require_elements([count], "0-length sequence.")
    shapes = [option.dims for option in options if isinstance(option, Array)] if table is None else [table.dims[1:]]
    shape = extents.broadcast_shapes(selector.dims, *shapes)
    chosen = Array.of(broadcast(brought_in_range(cast(selector.value, INT64), count, mode), shape))
    require((chosen >= 0) & (chosen < length(count)), ValueError, "invalid entry in choice array")
    if table is not None:
        skipped = len(shape) - table.ndim + 1
        lines = (line(dim, axis, len(shape)) for axis, dim in enumerate(table.dims[1:], skipped))
        value = table[(chosen, *lines)].value
    else:
        value, *others = (operand_value(as_array(option), promoted(*options), shape) for option in options)
        for place, other in enumerate(others, 1):
            value = primitives.where(apply("equal", chosen.value, place), other, value)
    return deliver(Array.result(broadcast(value, shape)), out, "unsafe")


@implements(method="choose")
def choose_method(a: Array, *choices: Any, out: Any = None, mode: str = "raise") -> Array:
    return choose(a, choices[0] if len(choices) == 1 else choices, out, mode)
