"""The nodes whose tensors have dynamic shapes, in the forms that `frontend/ir/passes/free_shapes.py` leaves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import partial

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term, compute
from ixir.dialect_emitters.arithmetic.updates import updated
from ixir.dialect_emitters.signature import tensor_shape
from ixir.dialect_emitters.stablehlo import ops, reductions
from ixir.dialect_emitters.stablehlo.machine import LENGTHS, broadcast, constant, operation, shape_of, stretched, vector
from ixir.frontend.ir import primitives as p
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Dim, Extent, Node, Shape, Value, is_static
from ixir.frontend.ir.passes.free_shapes import Spare, lifted_axes
from ixir.frontend.ir.primitives.reduction import identity


class DynamicEmitter:
    """`tensor_of` gives the tensor of a value that is in scope, such as a count."""

    def __init__(self, tensor_of: Callable[[Value], Term]) -> None:
        self._tensor_of = tensor_of

    def emit(self, node: Node, operands: Sequence[Term]) -> Term:
        shape, dtype = node.result.shape, node.result.dtype
        sizes = tensor_shape(shape)
        match node.op, operands:
            case p.Elementwise(function), _:
                context = copy_context()
                context.run(LENGTHS.set, self._lengths(shape))
                result = context.run(compute, function, dtype, *operands)
                return result if shape_of(result) else self._broadcast(result, shape)
            case p.Iota(axis=axis), _:
                return self._iota(shape, axis)
            case p.Empty(), _:
                return self._broadcast(constant(0, dtype), shape)
            case p.Broadcast(), [x]:
                return self._broadcast(x, shape)
            case p.Reshape(), [x]:
                return stretched(x, self._lengths(shape), sizes, lifted_axes(node.operands[0].shape, shape))
            case p.Transpose(perm), [x]:
                return ops.transpose(x, perm)
            case p.Reduce(function, axes), [x]:
                inputs, combine = [x, constant(identity(function, dtype), dtype)], reductions.combiner(function, dtype)
                return ops.combining("reduce", inputs, sizes, combine, dimensions=list(axes))
            case p.Dot(), [a, b]:
                return reductions.dot(a, b)
            case p.Sort(positions), [x]:
                sorted_ = [x, self._iota(shape, len(shape) - 1)] if positions else [x]
                return ops.stable_sort(sorted_, reductions.before)[-1]
            case Spare(_, axes), [x]:
                zeros, highs = [0] * len(shape), [int(axis in axes) for axis in range(len(shape))]
                padding = {"edge_padding_low": zeros, "edge_padding_high": highs, "interior_padding": zeros}
                return operation("pad", [x, constant(0, dtype)], sizes, dtype, **padding)
            case p.Index(schema), [x, *starts] if schema.windows:
                return self._slice(node.operands[0].shape, schema.windows, x, starts)
            case p.Index(), [x, *keys]:
                return self._gather(node.operands[1].shape, x, keys)
            case p.Update(_, mode), [x, new, positions]:
                indices = self._column(positions, node.operands[2].shape)
                numbers = mlir.stablehlo.ScatterDimensionNumbers.get([], [0], [], [], [0], 1)
                step: Callable[[Term, Term], Term] = (lambda _, item: item) if mode == "set" else partial(updated, mode)
                return ops.combining("scatter", [x, indices, new], sizes, step, scatter_dimension_numbers=numbers)
        raise AssertionError(f"{node.op.title} has no dynamic form")

    def _length(self, dim: Dim) -> Term:
        return self._tensor_of(dim.count) if isinstance(dim, Extent) else constant(dim, INT64)

    def _lengths(self, shape: Shape) -> Term:
        return vector([*map(self._length, shape)])

    def _iota(self, shape: Shape, axis: int) -> Term:
        return operation("dynamic_iota", [self._lengths(shape)], tensor_shape(shape), INT64, iota_dimension=axis)

    def _broadcast(self, x: Term, shape: Shape) -> Term:
        sizes = tensor_shape(shape)
        return broadcast(x, sizes) if is_static(shape) else stretched(x, self._lengths(shape), sizes)

    def _column(self, x: Term, shape: Shape) -> Term:
        """Give a tensor of this shape a last axis of length 1."""
        if is_static(shape):
            return ops.reshape(x, (*shape_of(x), 1))
        return stretched(x, self._lengths((*shape, 1)), (*shape_of(x), 1), range(len(shape)))

    def _slice(self, source: Shape, windows: Sequence[p.Window], x: Term, starts: Sequence[Term]) -> Term:
        ends = [start + self._length(window.length) * window.step for window, start in zip(windows, starts)]
        limits = [end.call("minimum", self._length(dim)) for end, dim in zip(ends, source)]
        steps = constant([window.step for window in windows], INT64)
        sizes = tensor_shape(tuple(window.length for window in windows))
        return operation("real_dynamic_slice", [x, vector(starts), vector(limits), steps], sizes, x.dtype)

    def _gather(self, points: Shape, x: Term, keys: Sequence[Term]) -> Term:
        axes, whole, rank = [*range(len(keys))], shape_of(x)[len(keys) :], len(points)
        indices = ops.concatenate([self._column(key, points) for key in keys], rank) if keys[1:] else keys[0]
        numbers = mlir.stablehlo.GatherDimensionNumbers.get([*range(rank, rank + len(whole))], axes, [], [], axes, rank)
        sizes = [*[1] * len(keys), *whole]
        shape = (*tensor_shape(points), *whole)
        return operation("gather", [x, indices], shape, x.dtype, dimension_numbers=numbers, slice_sizes=sizes)
