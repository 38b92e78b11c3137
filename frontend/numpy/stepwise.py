"""Ufunc methods as loops of one ufunc call a step, for the ufuncs that no primitive combines with."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ixir.frontend.ir.graph import Value, bound
from ixir.frontend.ir.primitives import apply, broadcast, dim_value, iota, reshape, where
from ixir.frontend.numpy.axes import flattened, part, selected
from ixir.frontend.numpy.looping import looped
from ixir.frontend.numpy.ufuncs import call_ufunc
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.float_errors import deferred

_BLOCK = 16  # elements: some vectors, and few enough for one thread of a GPU


def reduced(ufunc: np.ufunc, rows: Array, initial: Value | None, mask: Array | None) -> Value:
    """Combine along the first axis, in order."""

    def step(i: Value, state: Array) -> None:
        chosen = True if mask is None else selected(mask, 0, i)
        call_ufunc(ufunc, state, selected(rows, 0, i), out=state, where=chosen, casting="unsafe")

    first = selected(rows, 0, 0).value if initial is None else broadcast(initial, rows.dims[1:])
    return looped(1 if initial is None else 0, dim_value(rows.dims[0]), step, first)[0]


def accumulated(ufunc: np.ufunc, elements: Value, axis: int) -> Value:
    def step(i: Value, state: Array) -> None:
        previous, current = selected(state, axis, apply("subtract", i, 1)), selected(state, axis, i)
        call_ufunc(ufunc, previous, current, out=current, casting="unsafe")

    return looped(1, dim_value(elements.shape[axis]), step, elements)[0]


def segments_reduced(
    ufunc: np.ufunc, array: Array, axis: int, starts: Array, firsts: Value, reduce: Callable[[Array], Array] | None
) -> Value:
    """Combine each segment's first element with those up to the next segment's start.

    If the order is free, `reduce` takes most of a long segment in blocks. Their length is static, so nothing is padded.
    """

    def add_element(i: Value, state: Array) -> None:
        call_ufunc(ufunc, state, selected(array, axis, i), out=state, casting="unsafe")

    def reduce_segment(j: Value, state: Array) -> None:
        after = apply("add", j, 1)
        following = selected(starts, 0, apply("minimum", after, apply("subtract", count, 1))).value
        stop = where(apply("less", after, count), following, dim_value(array.dims[axis]))
        slot, start = selected(state, axis, j), apply("add", selected(starts, 0, j).value, 1)
        total, rest = slot.value, start
        if reduce and bound(array.dims[axis]) > _BLOCK:

            def add_block(number: Value, state: Array) -> None:
                block = part(array, axis, apply("add", start, apply("multiply", number, _BLOCK)), _BLOCK)
                call_ufunc(ufunc, state, reduce(block), out=state, casting="unsafe")

            blocks = apply("floor_divide", apply("maximum", apply("subtract", stop, start), 0), _BLOCK)
            (total,), rest = looped(0, blocks, add_block, total), apply("add", start, apply("multiply", blocks, _BLOCK))
        slot.write(*looped(rest, stop, add_element, total))

    count = dim_value(starts.dims[0])
    return looped(0, count, reduce_segment, firsts)[0]


def applied_at(ufunc: np.ufunc, target: Array, key: Any, *others: Any) -> None:
    """Emit `ufunc.at` as a loop, for any ufunc of one result."""
    if ufunc.nout != 1:
        raise ValueError("Only single output ufuncs supported at this time")
    if len(others) != ufunc.nin - 1:
        raise ValueError(f"the ufunc {ufunc.__name__} needs {ufunc.nin} operands")
    size = extents.size(target.dims)
    picked = Array.of(reshape(iota((size,)), target.dims))[key]
    operands = [*map(as_array, others)]
    for operand in operands:
        extents.require_broadcast(operand.dims, picked.dims, "array is not broadcastable to correct shape")
    places, *lines = (flattened(Array.of(broadcast(x.value, picked.dims))) for x in (picked, *operands))

    def step(i: Value, state: Array) -> None:
        slot = selected(state, 0, selected(places, 0, i).value)
        call_ufunc(ufunc, slot, *(selected(line, 0, i) for line in lines), out=slot, casting="unsafe")

    with deferred("at"):
        target.write(reshape(looped(0, dim_value(places.dims[0]), step, flattened(target).value)[0], target.dims))
