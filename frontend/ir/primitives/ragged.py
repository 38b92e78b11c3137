"""Ragged slots: how an array passes through a loop or a branch that decides its lengths.

A slot has one type on every path. So the array is padded to its bounds on the way in, its lengths go beside it, and it
is cropped to them on the way out. The schemas mark the two as a pair, so a back end may leave out the padding.
"""

from __future__ import annotations

from collections.abc import Sequence

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Graph, Node, Shape, Value
from ixir.frontend.ir.primitives.control import Control
from ixir.frontend.ir.primitives.elementwise import Elementwise, unsplat
from ixir.frontend.ir.primitives.indexing import Index, Schema, Update, Window
from ixir.frontend.ir.primitives.sources import Constant, Empty, constant


def pad(x: Value, shape: Shape, padding: Value | None = None) -> Value:
    """Emit an array in the corner of a slot's shape. By default the rest is undefined."""
    schema, starts = _corner(x.shape, shape)
    return x if schema.is_whole else emit(Update(schema), padding or emit(Empty(shape, x.dtype)), x, *starts)


def crop(slot: Value, shape: Shape) -> Value:
    """Emit the array that a slot holds. The lengths must be those that it had when it was padded."""
    schema, starts = _corner(shape, slot.shape)
    return emit(Index(schema), slot, *starts)


def is_corner(schema: Schema) -> bool:
    """Return whether a schema selects the array in a slot."""
    return schema.is_ragged and not schema.operand_dims


def is_pad(node: Node) -> bool:
    return isinstance(node.op, Update) and node.op.schema.is_ragged and isinstance(node.operands[0].op, Empty)


def is_any_pad(node: Node) -> bool:
    """Return whether a node pads an array, or pads a derivative with zeros."""
    is_set = isinstance(node.op, Update) and is_corner(node.op.schema) and node.op.mode == "set"
    return is_set and is_blank(node.operands[0])


def is_crop(node: Node) -> bool:
    return isinstance(node.op, Index) and is_corner(node.op.schema)


def is_blank(value: Value) -> bool:
    """Return whether a value is undefined or all zeros, as a slot is that holds nothing."""
    op = unsplat(value).op
    return isinstance(value.op, Empty) or (
        isinstance(op, Constant) and op.array.size == 1 and not any(op.array.tobytes())
    )


def terms_of(node: Node) -> Sequence[Value]:
    """Return the slots that a node combines, if it gives zeros wherever they all have zeros."""
    match node.op, node.operands:
        case Elementwise("add" | "cast"), terms:
            pass
        case Elementwise("where"), [condition, *terms] if not condition.shape:
            pass
        case Update(schema, "add"), [slot, *_] if is_corner(schema):
            terms = [slot]
        case _:
            return ()
    return terms if all(x.shape == node.result.shape or is_blank(x) for x in terms) else ()


def cropped_slots(graph: Graph) -> set[Value]:
    """Return the values that reach a crop, in the graph or in its loops and branches."""
    found: set[Value] = set()
    for node in reversed(graph.nodes):
        if is_crop(node):
            found.add(node.operands[0])
        elif isinstance(node.op, Control):
            found.update(*map(cropped_slots, bodies := node.op.regions.values()))
            for slot, result in enumerate(node.results, -len(node.results)):
                if result in found or any(body.inputs[slot] in found for body in bodies):
                    found.add(node.operands[slot])
        elif not found.isdisjoint(node.results):
            found.update(terms_of(node))
    return found


def _corner(own: Shape, padded: Shape) -> tuple[Schema, list[Value]]:
    windows = tuple(Window(axis, 1, dim) for axis, dim in enumerate(own) if dim != padded[axis])
    return Schema(windows=windows, is_ragged=True), [constant(0, INT64)] * len(windows)
