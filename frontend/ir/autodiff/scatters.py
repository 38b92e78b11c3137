"""Accumulating the cotangents of an array's reads: by scatters into one buffer, or as a one-hot formula."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import INT32, INT64
from ixir.frontend.ir.graph import Node, Shape, Type, Value, bound
from ixir.frontend.ir.primitives import (
    Broadcast,
    Iota,
    Reshape,
    Schema,
    Slice,
    Update,
    apply,
    broadcast,
    cast,
    dim_value,
    iota,
    reshape,
    transpose,
    where,
)
from ixir.frontend.ir.primitives.indexing import from_end
from ixir.frontend.ir.primitives.movement import filled, inverse, leading, moved_back
from ixir.frontend.ir.primitives.reduction import total


class Scatter(NamedTuple):
    """The cotangent of one read, still to be added at the elements that it selected."""

    schema: Schema
    keys: Sequence[Value]
    cotangent: Value
    path: Sequence[Node] = ()  # the reshapes and transposes between the buffer and what was read

    @staticmethod
    def of(source: Value, schema: Schema, keys: Sequence[Value], cotangent: Value) -> Scatter:
        """Make a scatter. A list that repeats each position of a range equally becomes a slice and a sum."""
        rank, kept = len(schema.point_shape(keys)), schema.kept_axes(source.ndim)
        shape: list[Shape] = [(dim,) for dim in cotangent.shape]
        for part in schema.lists:
            line = part.array
            first, stop = int(line[0]), int(line[-1]) + 1
            copies = line.size // (stop - first) if stop > first else 0
            if copies and np.array_equal(line, np.arange(first, stop).repeat(copies)):
                shape[rank + kept.index(part.axis)] = (stop - first, copies)
                slices = [] if stop - first == source.shape[part.axis] else [Slice(part.axis, first, stop, 1)]
                lists = tuple(other for other in schema.lists if other is not part)
                schema = replace(schema, slices=tuple(sorted([*schema.slices, *slices])), lists=lists)
        inner = [place for dims in shape for place in range(len(dims))]
        split = reshape(cotangent, tuple(dim for dims in shape for dim in dims))
        return Scatter(schema, keys, total(split, tuple(axis for axis, place in enumerate(inner) if place)))


def accumulated(kind: Type, dense: Value | None, scatters: Sequence[Scatter]) -> Value:
    """Emit the sum of a dense cotangent, if there is one, and some scatters."""
    buffer = dense or filled(0, *kind)
    for scatter in scatters:
        is_first = not dense and scatter is scatters[0]
        for node in scatter.path:
            buffer = emit(node.op, buffer)
        if len(scatters) == 1 and (formula := _one_hot(buffer.shape, scatter)):
            buffer = formula if is_first else apply("add", buffer, formula)
        else:
            schema = replace(scatter.schema, unordered=scatter.schema.may_repeat(scatter.keys))
            mode = "set" if is_first and not schema.unordered else "add"
            buffer = emit(Update(schema, mode), buffer, scatter.cotangent, *scatter.keys)
        for node in reversed(scatter.path):
            buffer = moved_back(node, buffer)
    return buffer


def _one_hot(shape: Shape, scatter: Scatter) -> Value | None:
    """Emit a scatter that picks one element a row, as of `x[np.arange(n), labels]`, as a comparison, which fuses.

    Return None for any other scatter.
    """
    schema, points = scatter.schema, scatter.schema.point_shape(scatter.keys)
    if schema.slices or schema.lists or schema.windows or not points:
        return None
    keys = dict(zip(schema.operand_dims, scatter.keys))
    walks = {place: axis for axis, key in keys.items() if (place := _iota_axis(key)) is not None}
    rows = [place for place, dim in enumerate(points) if dim != 1]
    if not all(place in walks and shape[walks[place]] == points[place] for place in rows):
        return None
    leaders = [walks[place] for place in rows]
    picked = [axis for axis in keys if axis not in leaders]
    order = [*leaders, *picked, *schema.kept_axes(len(shape))]
    ordered = tuple(shape[axis] for axis in order)
    row_shape = ordered[: len(rows)]
    lifted = reshape(scatter.cotangent, (*row_shape, *[1] * len(picked), *ordered[len(keys) :]))
    formula = broadcast(lifted, ordered)
    for place, axis in enumerate(picked, len(rows)):
        narrow = INT32 if bound(shape[axis]) < 2**31 else INT64  # twice as many fit in a vector
        key = cast(from_end(cast(keys[axis], INT64), dim_value(shape[axis])), narrow)
        wanted = leading(reshape(key, row_shape) if key.shape else key, ordered)
        formula = where(apply("equal", cast(iota(ordered, place), narrow), wanted), formula, 0)
    return transpose(formula, inverse(order))


def _iota_axis(key: Value) -> int | None:
    """Return the axis along which an index array counts 0, 1, 2 and so on, if it is a rearranged `Iota`."""
    match key.op, key.operands:
        case Iota() as op, _:
            return op.axis
        case Broadcast(), [x] if (axis := _iota_axis(x)) is not None:
            return axis + key.ndim - x.ndim if x.shape[axis] == key.shape[axis - x.ndim] else None
        case Reshape(), [x] if (axis := _iota_axis(x)) is not None and x.shape[axis] != 1:
            old, new = ([a for a, dim in enumerate(y.shape) if dim != 1] for y in (x, key))
            if [x.shape[a] for a in old] == [key.shape[a] for a in new]:
                return new[old.index(axis)]
    return None
