"""Splitting a long float sum into levels, for a back end that adds in order.

The error then grows about as slowly as that of NumPy's pairwise sum.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.graph import Graph, Node, Value, bound, capacity
from ixir.frontend.ir.passes.labels import unlabelled
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Dot, Index, Reduce, Schema, Slice, apply, broadcast, reshape, transpose

_LONGEST = 128
_BLOCK = 32
_LONGEST_DOT = 1024
_FEW_PRODUCTS = 16


def block_sums(graph: Graph) -> Graph:
    """Split the long float sums and dot products of a graph, which must have static shapes."""
    return _Blocker().graph(graph)


class _Blocker(Rewriter):
    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        match node.op, operands:
            case Reduce("add", axes), [x] if x.dtype.kind in "fc" and capacity(x.shape[a] for a in axes) > _LONGEST:
                return [reduce(_sum_along, reversed(axes), x)]
            case Dot(), [a, b] if a.dtype.kind in "fc" and bound(a.shape[-1]) > _LONGEST_DOT:
                if capacity(node.result.shape[-2:]) <= _FEW_PRODUCTS:
                    *batch, m, k = a.shape
                    shape = (*batch, m, b.shape[-1], k)
                    columns = transpose(b, [*range(len(batch)), b.ndim - 1, b.ndim - 2])
                    left, right = reshape(a, (*batch, m, 1, k)), reshape(columns, (*batch, 1, *shape[-2:]))
                    return [_sum_along(apply("multiply", broadcast(left, shape), broadcast(right, shape)), a.ndim)]
        return super().rewrite(node, operands)


def _sum_along(x: Value, axis: int) -> Value:
    length = bound(x.shape[axis])
    if length <= _LONGEST:
        return emit(Reduce("add", (axis,)), x)
    even = length - length % _BLOCK
    blocks = reshape(_part(x, axis, 0, even), (*x.shape[:axis], even // _BLOCK, _BLOCK, *x.shape[axis + 1 :]))
    total = _sum_along(emit(Reduce("add", (axis + 1,)), blocks), axis)
    return total if even == length else apply("add", total, _sum_along(_part(x, axis, even, length), axis))


def _part(x: Value, axis: int, start: int, stop: int) -> Value:
    schema = unlabelled(Schema((Slice(axis, start, stop, 1),)))
    return x if stop - start == x.shape[axis] else emit(Index(schema), x)
