"""Sizes: lengths and strides that only the run knows, and buffers that take as much memory as those say.

A bound proves intervals and guides heuristics. Memory follows the size, since bounds multiply: a table of the
distances between the 100 points that a mask keeps of 200,000 has a bound of 320 GB.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, times
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, Load, Var, find
from ixir.dialect_emitters.kernels.steps import Place
from ixir.frontend.ir.dtypes import DType
from ixir.frontend.ir.strides import Order

PADDED = 32 << 10  # bytes up to which a buffer takes its bound, since constant strides are faster
_UNADDRESSABLE = 1 << 62  # bytes from which a size could wrap


def can_follow_sizes(dtype: DType, most: int, padded: int = PADDED) -> bool:
    """Return whether a buffer of at most so many elements is better allocated at run time."""
    return padded < most * dtype.itemsize < _UNADDRESSABLE


def size_of(loop: Var) -> Expr:
    """Return a loop's length if memory can be laid out by it, and otherwise its bound."""
    return loop.length if loop.length.is_size and not isinstance(loop.length, Const) else Const(loop.bound)


def typical(size: Expr) -> int:
    """Return about what a size was in the call that was traced. What the inputs' shapes leave open is at its bound."""
    given = {load: Const(load.buffer.typical) for load in find(Load, [size]) if load.buffer.typical}
    return (
        max(Substitution(given | dict.fromkeys(size.free, ZERO))(size).range, key=abs)
        if given
        else max(size.range, key=abs)
    )


def typical_trips(loops: Iterable[Var]) -> int:
    """Return about how often a nest of loops runs. A free length's bound would tell a heuristic too much."""

    def trips(loop: Var) -> int:
        is_free = any(load.buffer.typical for load in find(Load, [loop.length]))
        return min(max(typical(loop.length), 1), loop.bound) if is_free else loop.bound

    return math.prod(map(trips, loops))


def dense_place(dtype: DType, axes: Sequence[Var], reason: str, order: Order | None = None) -> Place:
    """Return a new buffer with an element for each iteration of some loops, by default in their order."""
    most = math.prod(axis.bound for axis in axes)
    lengths = [size_of(axis) if can_follow_sizes(dtype, most) else Const(max(axis.bound, 1)) for axis in axes]
    order = tuple(range(len(axes))) if order is None else order
    strides = {axis: times(lengths[later] for later in order[place + 1 :]) for place, axis in enumerate(order)}
    buffer = Buffer(dtype, most, reason=reason)
    if not all(isinstance(length, Const) for length in lengths):
        buffer.length = room_for(lengths)
    return Place(buffer, tuple(strides[axis] for axis in range(len(axes))))


def exact_place(dtype: DType, most: int, lengths: Sequence[Expr], reason: str) -> Place:
    """Return a new buffer on the heap in C order, laid out by the lengths alone, whatever their bounds."""
    strides = tuple(times(lengths[axis + 1 :]) for axis in range(len(lengths)))
    return Place(Buffer(dtype, most, reason=reason, length=room_for(lengths)), strides)


def dense_buffer(dtype: DType, loops: Sequence[Var], reason: str) -> tuple[Buffer, Expr]:
    """Return a new buffer that some loops walk in order, and the offset at which they are."""
    place = dense_place(dtype, loops, reason)
    return place.buffer, place.offset(loops)


def room_for(lengths: Sequence[Expr]) -> Expr:
    """Return the elements of a buffer. A load that is hoisted out of an empty loop reads position 0 of its axis."""
    return times(apply("maximum", length, Const(1)) for length in lengths)


def buffer_like(dtype: DType, like: Buffer, reason: str) -> Buffer:
    """Return a new buffer with as many elements as another."""
    return Buffer(dtype, like.size, reason=reason, length=like.length)
