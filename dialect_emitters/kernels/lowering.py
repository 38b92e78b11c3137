"""Each operation as a scalar expression of its output coordinates. Fusion is inlining these."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from ixir.dialect_emitters.kernels.algebra import (
    ZERO,
    apply,
    linear,
    plus,
    quotient,
    ravel,
    remainder,
    unravel,
)
from ixir.dialect_emitters.kernels.expr import Const, Element, Expr, Reduction, Var
from ixir.frontend.errors import NOWHERE
from ixir.frontend.ir.dtypes import INT64, NDArray
from ixir.frontend.ir.graph import Dim, Extent, Node, Shape, Type, Value, bound, capacity
from ixir.frontend.ir.primitives import (
    Broadcast,
    Constant,
    Dot,
    Elementwise,
    Empty,
    Index,
    Iota,
    Positions,
    Reduce,
    Reshape,
    Schema,
    Transpose,
)
from ixir.frontend.ir.primitives.movement import inverse, reshape_groups

# The operations that have such an expression. The others need loops of their own.
FUSIBLE = (Elementwise, Index, Reshape, Transpose, Broadcast, Reduce, Dot, Iota, Empty)


def length(dim: Dim) -> Expr:
    return at(dim.count) if isinstance(dim, Extent) else Const(dim)


def at(value: Value, coordinates: Sequence[Expr] = ()) -> Expr:
    """Return one element of a value. A scalar ignores the coordinates."""
    if not capacity(value.shape):
        return Const(0, value.dtype)
    if isinstance(value.op, Constant) and capacity(value.shape) == 1:
        return Const(value.op.array.reshape(()), value.dtype)
    return Element(value, coordinates if value.shape else ())


def visits(exprs: Iterable[Expr]) -> int:
    """Return how often these are evaluated, once hoisted out of every loop that they do not depend on."""
    return max((loop.visits for expr in exprs for loop in expr.free), default=1)


def open_loops(shape: Shape, order: Iterable[int] | None = None, outer: int = 1) -> tuple[tuple[Var, ...], list[Expr]]:
    """Return loops over a shape, in some order of its axes, and the coordinates. An axis of length 1 needs none."""
    coordinates: list[Expr] = [ZERO] * len(shape)
    loops = []
    for axis in range(len(shape)) if order is None else order:
        if shape[axis] != 1:
            outer *= max(bound(shape[axis]), 1)
            coordinates[axis] = loop = Var(length(shape[axis]), bound(shape[axis]), outer)
            loops.append(loop)
    return tuple(loops), coordinates


def reduce_over(function: str, loops: tuple[Var, ...], body: Expr) -> Expr:
    """Return the body reduced over some loops, of which there may be none."""
    if loops:
        return Reduction(function, loops, body)
    # Even a sum of one element starts from 0, which turns -0.0 into 0.0.
    return apply("add", body, Const(0, body.dtype)) if function == "add" else body


def define(node: Node, coordinates: Sequence[Expr]) -> Expr:
    """Return a fusible node's result at the coordinates, in terms of its operands' elements."""
    result = node.result
    match node.op, node.operands:
        case Elementwise(function, dtype), operands:
            return apply(function, *(at(x, coordinates) for x in operands), dtype=dtype)
        case Iota(axis=axis), _:
            return coordinates[axis]
        case Empty(), _:
            return Const(0, result.dtype)
        case Transpose(perm), [x]:
            return at(x, [coordinates[axis] for axis in inverse(perm)])
        case Reshape(), [x]:
            return at(x, _reshaped(x.shape, result.shape, coordinates) if capacity(x.shape) else ())
        case Broadcast(), [x]:
            skipped = result.ndim - x.ndim
            return at(x, [*map(_stretched, x.shape, result.shape[skipped:], coordinates[skipped:])])
        case Index(schema), [x, *keys]:
            return at(x, selected(schema, x.shape, keys, coordinates))
        case Reduce(function, axes), [x]:
            loops, inner = open_loops(tuple(x.shape[axis] for axis in axes), outer=visits(coordinates))
            kept, reduced = iter(coordinates), iter(inner)
            return reduce_over(function, loops, at(x, [next(reduced if a in axes else kept) for a in range(x.ndim)]))
        case Dot(), [a, b]:
            *batch, i, j = coordinates
            loops, (k,) = open_loops(a.shape[-1:], outer=visits(coordinates))
            return reduce_over("add", loops, apply("multiply", at(a, [*batch, i, k]), at(b, [*batch, k, j])))
    raise AssertionError(f"{node.op.name} is not fusible")


def _reshaped(old: Shape, new: Shape, coordinates: Sequence[Expr]) -> list[Expr]:
    source: list[Expr] = [ZERO] * len(old)
    for sources, targets in reshape_groups(old, new):
        position = ravel([coordinates[axis] for axis in targets], [length(new[axis]) for axis in targets])
        for axis, coordinate in zip(sources, unravel(position, [length(old[axis]) for axis in sources])):
            source[axis] = coordinate
    return source


def _stretched(have: Dim, want: Dim, coordinate: Expr) -> Expr:
    """Return an operand's coordinate on a broadcast axis. An extent may turn out to be 1 at run time."""
    if have == 1:
        return ZERO
    if have == want or not isinstance(have, Extent):
        return coordinate
    return apply("multiply", coordinate, apply("cast", apply("not_equal", length(have), Const(1)), dtype=INT64))


def selected(schema: Schema, source: Shape, keys: Sequence[Value], coordinates: Sequence[Expr]) -> list[Expr]:
    """Return where an element of a selection lies in its source."""
    rank = len(schema.point_shape(keys))
    places = dict(zip(schema.kept_axes(len(source)), coordinates[rank:]))
    for part in schema.slices:
        places[part.axis] = linear([(places[part.axis], part.step)], part.start)
    for positions in schema.lists:
        places[positions.axis] = _listed(positions, places[positions.axis])
    for window, start in zip(schema.windows, keys[len(schema.operand_dims) :]):
        # An empty window may start at the end.
        first = apply("minimum", at(start), apply("maximum", plus(length(source[window.axis]), -1), ZERO))
        places[window.axis] = linear([(first, 1), (places[window.axis], window.step)])
    for axis, key in zip(schema.operand_dims, keys):
        index = at(key, coordinates[:rank])
        places[axis] = apply("cast", index if schema.in_bounds else _safe(index, source[axis]), dtype=INT64)
    return [places[axis] for axis in range(len(source))]


def _safe(index: Expr, dim: Dim) -> Expr:
    """Return an index counted from the start and kept in range, whatever memory holds when it is read."""
    size, one = apply("cast", length(dim), dtype=index.dtype), Const(1, index.dtype)
    if index.range[1] < 0:
        index = apply("add", index, size)
    last = apply("subtract", apply("maximum", size, one), one)
    if index.range[0] >= 0 and index.range[1] <= last.range[0]:
        return index
    # What a bad index reads does not matter, so its high bits may go. As unsigned, a negative index is large.
    unsigned = np.dtype(f"u{min(index.dtype.itemsize, 4 if bound(dim) < 2**31 else 8)}")
    place, size, last = (apply("cast", x, dtype=unsigned) for x in (index, size, last))
    if index.range[0] < 0:
        place = apply("minimum", place, apply("add", place, size))
    return apply("minimum", place, last)


def _listed(positions: Positions, place: Expr) -> Expr:
    """Return a static list's entry: a formula where the list is a stride, a repeat or a cycle, and else a lookup."""
    line = positions.array
    counting = np.arange(line.size)
    repeat = int(np.argmax(line != line[0])) or line.size
    step = int(line[repeat] - line[0]) if repeat < line.size else 0
    if np.array_equal(line, line[0] + step * (counting // repeat)):
        return linear([(quotient(place, repeat), step)], int(line[0]))
    low, period = int(line.min()), int(line.max() - line.min()) + 1
    if np.array_equal(line, low + (counting + line[0] - low) % period):
        return plus(remainder(plus(place, int(line[0]) - low), period), low)
    return at(_table(positions), [place])


@lru_cache(maxsize=16)
def _table(positions: Positions) -> Value:
    line: NDArray = positions.array
    op = Constant(Type(line.shape, INT64), positions.data)
    node = Node(op, (), NOWHERE, is_constant=True)
    node.results = (Value(line.shape, INT64, node, op.interval()),)
    return node.result
