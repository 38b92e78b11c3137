"""Products of matrices that hold only 0 and 1, such as a graph's adjacency matrix with itself.

Each element counts the places where a row and a column are both 1. With those packed into words, one `popcount` does
64 multiplications. Every partial sum is exact, so the bits are those of any other order.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ixir.frontend.ir import intervals
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL, INT32, UINT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Node, Value, bound, capacity
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import (
    Broadcast,
    Dot,
    Elementwise,
    Index,
    Reduce,
    Reshape,
    Schema,
    Slice,
    Transpose,
    Update,
    apply,
    broadcast,
    cast,
    iota,
    literal,
    reshape,
)
from ixir.frontend.ir.primitives.movement import filled

_WORD = 64
_SHORTEST = 16  # of the three lengths. Packing a thinner product costs as much as multiplying it
_SMALLEST = 1 << 17  # multiplications
_DEEPEST = 1 << 24  # terms, up to which float32 counts exactly


def count_in_bits(function: Function) -> Function:
    products = {node for node in function.graph.walk() if _is_of_masks(node)}
    return replace(function, graph=prune(_Counter(products).graph(function.graph))) if products else function


def _is_of_masks(node: Node) -> bool:
    if not isinstance(node.op, Dot) or not isinstance(depth := node.operands[0].shape[-1], int):
        return False
    shape = node.result.shape
    is_thick = min(depth, *map(bound, shape[-2:])) >= _SHORTEST and capacity(shape) * depth >= _SMALLEST
    return is_thick and depth <= _DEEPEST and all(map(_is_mask, node.operands))


def _is_mask(x: Value) -> bool:
    """Return whether every element is 0 or 1. Which zero it is does not show in a sum that starts from 0.0."""
    if x.interval and intervals.within(x.interval, (0, 1)):
        return True
    match x.op, x.operands:
        case Elementwise("cast") | Transpose() | Reshape() | Broadcast() | Index(), [source, *_]:
            return _is_mask(source)
        case Elementwise("where"), [_, *sides]:
            return all(literal(side) in (0, 1) for side in sides)
    return False


class _Counter(Rewriter):
    def __init__(self, products: set[Node]) -> None:
        super().__init__()
        self._products = products

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if node not in self._products:
            return super().rewrite(node, operands)
        a, b = operands
        rows, columns = _packed(a, a.ndim - 1), _packed(b, b.ndim - 2)
        *batch, words, n = columns.shape
        pairs = reshape(rows, (*rows.shape, 1)), reshape(columns, (*batch, 1, words, n))
        both = apply("bitwise_and", *(broadcast(x, (*rows.shape, n)) for x in pairs))
        counts = emit(Reduce("add", (both.ndim - 2,)), apply("popcount", both))
        return [cast(cast(counts, INT32), node.result.dtype)]


def _packed(x: Value, axis: int) -> Value:
    """Emit a mask with 64 elements of an axis in each word."""
    length, before, after = bound(x.shape[axis]), x.shape[:axis], x.shape[axis + 1 :]
    words, mask = -(-length // _WORD), apply("not_equal", x, 0)
    if length % _WORD:
        padded = filled(False, (*before, words * _WORD, *after), BOOL)
        mask = emit(Update(Schema((Slice(axis, 0, length, 1),))), padded, mask)
    bits = cast(reshape(mask, (*before, words, _WORD, *after)), UINT64)
    places = cast(iota(bits.shape, axis + 1), UINT64)
    return emit(Reduce("bitwise_or", (axis + 1,)), apply("left_shift", bits, places))
