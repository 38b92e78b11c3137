"""Padding each extent to its bound. The elements beyond its count are masked where they would matter."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ixir.frontend.ir.builder import emit, emit_all
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Dim, Extent, Node, Shape, Value, bound, bounds, capacity, is_static
from ixir.frontend.ir.passes.labels import unlabelled
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.passes.selections import PaddedSelection, within_counts
from ixir.frontend.ir.primitives import (
    Broadcast,
    Dot,
    Empty,
    Index,
    Nonzero,
    Reduce,
    Reshape,
    Scan,
    Schema,
    Slice,
    Sort,
    Update,
    apply,
    broadcast,
    cast,
    constant,
    iota,
    ragged,
    reshape,
    where,
)
from ixir.frontend.ir.primitives.movement import reshape_groups
from ixir.frontend.ir.primitives.reduction import identity
from ixir.frontend.ir.primitives.ufunc import Ufunc


class Padder(Rewriter):
    """Copies a graph with static shapes. Every access stays in range, even on the garbage after a failed check."""

    def dim(self, dim: Dim) -> Dim:
        return bound(dim)

    def length(self, dim: Dim) -> Value:
        return self[dim.count] if isinstance(dim, Extent) else constant(dim, INT64)

    def valid(self, shape: Shape, axes: Iterable[int] | None = None) -> Value:
        """Emit the mask of the padded shape's elements that lie within the counts of these axes."""
        return within_counts(shape, range(len(shape)) if axes is None else axes, self.length)

    def filled(self, old: Value, axes: Iterable[int], padding: Any) -> Value:
        """Emit a value's counterpart with `padding` beyond the counts of these axes."""
        return where(self.valid(old.shape, axes), self[old], constant(padding, old.dtype))

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        match node.op, node.operands:
            case Reduce(function, axes), [x]:
                operands = [self.filled(x, axes, identity(function, x.dtype))]
            case Dot(), [a, b]:
                operands = [self.filled(a, [a.ndim - 1], 0), self.filled(b, [b.ndim - 2], 0)]
            case Sort(), [x]:
                last = {"f": np.nan, "c": complex(np.nan, np.nan)}.get(x.dtype.kind, identity("minimum", x.dtype))
                operands = [self.filled(x, [x.ndim - 1], last)]
            case Broadcast(shape), [x]:
                return [self._broadcast(x, shape)]
            case Reshape(shape), [x] if not is_static((*x.shape, *shape)):
                return [self._reshape(x, shape)]
            case Nonzero(), [mask]:
                flat = reshape(self.filled(mask, range(mask.ndim), False), (capacity(mask.shape),))
                count, positions = self.true_positions(flat)
                return [count, *unravelled(positions, [constant(n, INT64) for n in bounds(mask.shape)])]
            case Index(), [x, *_] if ragged.is_crop(node):
                return [_in_bounds(self[x], node.result.shape)]
            case Update(), [x, new, *_] if ragged.is_pad(node) and is_static(self.shape(x.shape)):
                return [_in_bounds(self[new], x.shape)]
            case Index(schema), [x, *keys]:
                return [self._selection(schema, x, keys).read(self[x])]
            case Ufunc() as op, _:
                return self._ufunc(op, node.operands)
            case Update(), _:
                return [self.update(node, constant(True))]
        return super().rewrite(node, operands)

    def update(self, node: Node, allowed: Value) -> Value:
        """Emit an update that writes no padding, and nothing at all unless the scalar `allowed` is true."""
        assert isinstance(node.op, Update)
        x, new, *keys = node.operands
        return self._selection(node.op.schema, x, keys).write(self[x], self[new], node.op.mode, allowed)

    def _ufunc(self, op: Ufunc, operands: Sequence[Value]) -> Sequence[Value]:
        """Give the loop the true lengths of its core axes, and zeros beyond the end of the stack."""
        ranks = [*map(len, op.loop.cores[: op.ufunc.nin]), *[0] * len(op.lengths)]
        new = [self.filled(x, range(x.ndim - rank), 0) for x, rank in zip(operands, ranks)]
        if is_static(op.lengths):
            return emit_all(op, *new)
        return emit_all(replace(op.map_dims(bound), is_padded=True), *new, *map(self.length, op.lengths))

    def true_positions(self, mask: Value) -> Sequence[Value]:
        """Emit the count of a vector's true elements and their positions. A prefix sum says where each one goes."""
        size, ones = bound(mask.shape[0]), cast(mask, INT64)
        places = where(mask, apply("subtract", emit(Scan("add", 0), ones), 1), size)
        zeros = broadcast(constant(0, INT64), (size,))
        schema = unlabelled(Schema(operand_dims=(0,), distinct=True, drops=True))
        positions = emit(Update(schema), zeros, iota((size,)), places)
        return emit(Reduce("add", (0,)), ones), positions

    def _selection(self, schema: Schema, x: Value, keys: Sequence[Value]) -> PaddedSelection:
        return PaddedSelection(schema, x.shape, keys, [self[key] for key in keys], self.length)

    def _broadcast(self, old: Value, shape: Shape) -> Value:
        x = self[old]
        for axis, (have, want) in enumerate(zip(old.shape, shape[len(shape) - old.ndim :])):
            if have not in (1, want):
                full = _resized(x, axis, bound(want))
                x = where(apply("equal", self.length(have), 1), broadcast(_resized(x, axis, 1), full.shape), full)
        return broadcast(x, bounds(shape))

    def _reshape(self, old: Value, shape: Shape) -> Value:
        padded = bounds(shape)
        runs = _runs(old.shape, shape)
        if all(is_static(have[1:] + want[1:]) for have, want in runs):
            x = reshape(self[old], tuple(capacity(have) for have, _ in runs))
            for axis, (_, want) in enumerate(runs):
                x = _resized(x, axis, capacity(want))
            return reshape(x, padded)
        if not old.shape:
            return broadcast(self[old], padded)
        position = broadcast(constant(0, INT64), padded)
        for axis, dim in enumerate(shape):
            position = apply("add", apply("multiply", position, self.length(dim)), iota(padded, axis))
        keys = unravelled(position, [self.length(dim) for dim in old.shape])
        return emit(Index(unlabelled(Schema(operand_dims=tuple(range(old.ndim))))), self[old], *keys)


def _runs(old: Shape, new: Shape) -> list[tuple[Shape, Shape]]:
    """Pair each run of axes that a reshape regroups with the run that it becomes. Axes of bound 1 are left out."""
    old, new = (tuple(dim for dim in shape if bound(dim) != 1) for shape in (old, new))
    last: list[tuple[Shape, Shape]] = []
    while old and new and old[-1] == new[-1]:
        last.insert(0, (old[-1:], new[-1:]))
        old, new = old[:-1], new[:-1]
    first = [(tuple(old[a] for a in src), tuple(new[a] for a in dst)) for src, dst in reshape_groups(old, new)]
    return first + last


def _in_bounds(x: Value, shape: Shape) -> Value:
    """Truncate or extend each axis of `x` to the bound that it has in a shape."""
    for axis, dim in enumerate(shape):
        x = _resized(x, axis, bound(dim))
    return x


def _resized(x: Value, axis: int, length: int) -> Value:
    """Truncate one axis of `x`, or extend it with undefined elements."""
    have = bound(x.shape[axis])
    if have == length:
        return x
    common = unlabelled(Schema((Slice(axis, 0, min(have, length), 1),)))
    if have > length:
        return emit(Index(common), x)
    return emit(Update(common), emit(Empty((*x.shape[:axis], length, *x.shape[axis + 1 :]), x.dtype)), x)


def unravelled(position: Value, lengths: Sequence[Value]) -> list[Value]:
    coordinates = []
    for length in lengths[:0:-1]:
        coordinates.append(apply("remainder", position, length))
        position = apply("floor_divide", position, length)
    return [position, *coordinates[::-1]][: len(lengths)]
