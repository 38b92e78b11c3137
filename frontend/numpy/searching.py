"""Searching what is sorted."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import INT32, INT64, native
from ixir.frontend.ir.graph import Type, Value, bound, capacity, is_static
from ixir.frontend.ir.primitives import (
    Loop,
    Reduce,
    apply,
    broadcast,
    cast,
    constant,
    dim_value,
    iota,
    reshape,
    where,
)
from ixir.frontend.ir.primitives.collective import row
from ixir.frontend.ir.primitives.control import either
from ixir.frontend.ir.primitives.elementwise import clamped
from ixir.frontend.ir.primitives.movement import filled
from ixir.frontend.numpy.axes import gather, neighbours, require, require_shape
from ixir.frontend.numpy.selection import take
from ixir.frontend.numpy.sorting import precedes
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.registry import implements

_MANY_NEEDLES = 1 << 16  # from which it pays to ask whether they ascend
_LONG_TABLE = 64
_BLOCK = 32  # ascending needles, of which only the first searches the whole table

# Says of a position in the table and a needle whether the needle goes after that element.
IsPassed = Callable[[Value, Value], Value]


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Array:
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    table, wanted = as_array(a), as_array(v)
    if table.ndim != 1:
        raise ValueError("searchsorted needs a 1-D array to search")
    if sorter is not None:
        order = as_array(sorter)
        if order.dtype.kind not in "iu":
            raise TypeError("sorter must only contain integers")
        require_shape(order.dims, table.dims, "sorter.size must equal a.size")
        require((order >= 0) & (order < table.size), ValueError, "Sorter index out of range.")
        table = take(table, order)
    dtype = native(np.result_type(table.dtype, wanted.dtype))
    needles, (size,) = cast(wanted.value, dtype), table.dims

    def is_passed(position: Value, needle: Value) -> Value:
        found = cast(gather(table, 0, position), dtype)
        return precedes(found, needle) if side == "left" else apply("logical_not", precedes(needle, found))

    is_long = wanted.ndim == 1 and is_static(wanted.dims) and capacity(wanted.dims) >= _MANY_NEEDLES
    if not (is_long and isinstance(size, int) and _LONG_TABLE <= size < 2**30 and dtype.kind in "iuf"):
        return Array.result(_bisected(needles, table, is_passed))
    table = Array.of(table.value)  # read before the arms, which share it
    earlier, later = neighbours(Array.of(needles), 0)
    ascends = emit(Reduce("logical_and", (0,)), apply("less_equal", earlier.value, later.value))
    (found,) = either(
        ascends,
        [Type(needles.shape, INT32)],
        lambda: [cast(_from_neighbours(needles, size, is_passed), INT32)],
        lambda: [cast(_bisected(needles, table, is_passed), INT32)],
    )
    return Array.result(clamped(cast(found, INT64), 0, size))


def _bisected(needles: Value, table: Array, is_passed: IsPassed) -> Value:
    """Bisect without branches or a loop, so that the search fuses with its users and runs in vectors."""
    (size,) = table.dims
    low, width = constant(0, INT64), dim_value(size)
    for _ in range(max(bound(size) - 1, 0).bit_length()):
        half = apply("floor_divide", width, 2)
        middle = apply("add", low, half)
        low, width = where(is_passed(middle, needles), middle, low), apply("subtract", width, half)
    if size != 0:
        low = apply("minimum", apply("add", low, cast(is_passed(low, needles), INT64)), dim_value(size))
    return broadcast(low, needles.shape)


def _from_neighbours(needles: Value, size: int, is_passed: IsPassed) -> Value:
    """Search for ascending needles. Each lies between the first of its block and the first of the next."""

    def advanced(low: Value, sought: Value, distance: Value) -> Value:
        """Move each position on by halving steps, which add up to at least a distance."""
        powers = constant(1 << np.arange(size.bit_length()), INT32)
        trips = emit(Reduce("add", (0,)), cast(apply("less_equal", powers, distance), INT64))
        trip, place = Value((), INT64), Value(*low.type)
        with building([trip, place], region=True) as body:
            step = apply(
                "left_shift", constant(1, INT32), cast(apply("subtract", apply("subtract", trips, 1), trip), INT32)
            )
            further = apply("minimum", apply("add", place, step), size)
            last = apply("maximum", apply("subtract", further, 1), 0)
            body.outputs.append(where(is_passed(last, sought), further, place))
        return emit_all(Loop(body), trips, low)[0]

    count = capacity(needles.shape)
    blocks = -(-count // _BLOCK)
    firsts = apply("minimum", apply("multiply", iota((blocks + 1,)), _BLOCK), count - 1)
    ends = advanced(filled(0, firsts.shape, INT32), row(needles, firsts), constant(size, INT32))
    starts, stops = (part.value for part in neighbours(Array.of(ends), 0))
    widest = emit(Reduce("maximum", (0,)), apply("subtract", stops, starts))
    spread = reshape(broadcast(reshape(starts, (blocks, 1)), (blocks, _BLOCK)), (blocks * _BLOCK,))
    return advanced(Array.of(spread)[:count].value, needles, widest)
