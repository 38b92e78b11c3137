"""Ragged slots: how an array passes through a loop or a branch that decides its lengths.

A slot has one type on every path. So the array is padded to its bounds on the way in, its lengths go beside it, and it
is cropped to them on the way out. The schemas mark the two as a pair, so a back end may leave out the padding.
"""

from __future__ import annotations

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Node, Shape, Value
from ixir.frontend.ir.primitives.elementwise import unsplat
from ixir.frontend.ir.primitives.indexing import Index, Schema, Update, Window
from ixir.frontend.ir.primitives.sources import Empty, constant


def pad(x: Value, shape: Shape) -> Value:
    """Emit an array in the corner of a slot's shape."""
    schema, starts = _corner(x.shape, shape)
    return x if schema.is_whole else emit(Update(schema), emit(Empty(shape, x.dtype)), x, *starts)


def crop(slot: Value, shape: Shape) -> Value:
    """Emit the array that a slot holds. The lengths must be those that it had when it was padded."""
    schema, starts = _corner(shape, slot.shape)
    return emit(Index(schema), slot, *starts)


def is_pad(node: Node) -> bool:
    return isinstance(node.op, Update) and node.op.schema.is_ragged and isinstance(node.operands[0].op, Empty)


def is_pad_with_zeros(node: Node) -> bool:
    """Return whether a node pads a derivative. No crop reads the zeros."""
    is_set = isinstance(node.op, Update) and node.op.schema.is_ragged and node.op.mode == "set"
    return is_set and unsplat(node.operands[0]).is_constant


def is_crop(node: Node) -> bool:
    return isinstance(node.op, Index) and node.op.schema.is_ragged and not node.op.schema.operand_dims


def _corner(own: Shape, padded: Shape) -> tuple[Schema, list[Value]]:
    windows = tuple(Window(axis, 1, dim) for axis, dim in enumerate(own) if dim != padded[axis])
    return Schema(windows=windows, is_ragged=True), [constant(0, INT64)] * len(windows)
