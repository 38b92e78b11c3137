"""Seeing that writes which fill an empty array are one concatenation or one padding, as both dialects have."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import ClassVar, NamedTuple, TypeAlias

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.graph import Node, Primitive, Shape, Type, Value, bound, bounds, capacity
from ixir.frontend.ir.primitives import Empty, Schema, Update
from ixir.frontend.ir.primitives.elementwise import unsplat

SourceAccess: TypeAlias = tuple[Schema, Shape]  # an access as the user wrote it, and the shape of its source


class Private:
    """An operation of one back end alone. Its inherited name keeps it out of the registry, so it needs no rules."""

    name: ClassVar[str] = "private"


@dataclass(frozen=True)
class Concatenate(Private, Primitive):
    axis: int
    writes: tuple[SourceAccess, ...] = ()  # those that it stands for

    def infer(self, *operands: Value) -> Type:
        shape, length = operands[0].shape, sum(bound(x.shape[self.axis]) for x in operands)
        return Type((*shape[: self.axis], length, *shape[self.axis + 1 :]), operands[0].dtype)


class Margin(NamedTuple):
    """How many elements are added before, after and between those of an axis."""

    low: int = 0
    high: int = 0
    gap: int = 0

    def widened(self, length: int) -> int:
        return self.low + length + self.gap * (length - 1) + self.high


@dataclass(frozen=True)
class Pad(Private, Primitive):
    """`pad(x, fill)`, or `pad(x)` with zeros."""

    margins: tuple[Margin, ...]
    writes: tuple[SourceAccess, ...] = ()  # those that it stands for

    def infer(self, *operands: Value) -> Type:
        return Type(tuple(map(Margin.widened, self.margins, bounds(operands[0].shape))), operands[0].dtype)

    def fold(self, *operands: Value) -> Value | None:
        return operands[0] if self.infer(*operands) == operands[0].type else None


class _Piece(NamedTuple):
    schema: Schema
    box: tuple[range, ...]
    value: Value


class Assemblies:
    """Follows each array from when it is empty, until it is full or something else uses it."""

    def __init__(self) -> None:
        self._open: dict[Value, tuple[list[_Piece], int]] = {}  # the pieces, and the elements still missing

    def completed(self, node: Node, operands: list[Value]) -> Value | None:
        """Take the next node with its padded operands, and return the whole array if this write fills it."""
        found = [self._open.pop(x, None) for x in node.operands]
        if not (isinstance(node.op, Update) and node.op.mode == "set" and len(operands) == 2):
            return None
        schema, shape = node.op.schema, bounds(node.result.shape)
        state = ([], capacity(shape)) if isinstance(node.operands[0].op, Empty) else found[0]
        if state is None or schema.lists or any(part.step != 1 and part.length > 1 for part in schema.slices):
            return None
        runs = {part.axis: range(part.start, part.start + part.length) for part in schema.slices}
        box = tuple(runs.get(axis, range(length)) for axis, length in enumerate(shape))
        pieces, missing = state[0], state[1] - math.prod(map(len, box))
        pieces.append(_Piece(schema, box, operands[1]))
        if missing or len(pieces) == 1:
            self._open[node.result] = pieces, missing
            return None
        writes = tuple((piece.schema, shape) for piece in pieces)
        return _padded(pieces, shape, writes) or _joined(pieces, shape, writes)


def _joined(pieces: list[_Piece], shape: tuple[int, ...], writes: tuple[SourceAccess, ...]) -> Value | None:
    axes = {axis for piece in pieces for axis, run in enumerate(piece.box) if len(run) != shape[axis]}
    if len(axes) != 1:
        return None
    (axis,) = axes
    pieces = sorted(pieces, key=lambda piece: piece.box[axis].start)
    if any(a.box[axis].stop != b.box[axis].start for a, b in pairwise(pieces)):
        return None
    return emit(Concatenate(axis, writes), *(piece.value for piece in pieces))


def _padded(pieces: list[_Piece], shape: tuple[int, ...], writes: tuple[SourceAccess, ...]) -> Value | None:
    """Return a `pad` of the first piece, if all the others are one scalar."""
    inner, *borders = pieces
    fill, *others = {unsplat(piece.value) for piece in borders}
    if others or fill.shape or len(borders) > 2 * len(shape):
        return None
    if any(
        all(p.start < q.stop and q.start < p.stop for p, q in zip(a.box, b.box)) for a, b in combinations(pieces, 2)
    ):
        return None
    margins = tuple(Margin(run.start, length - run.stop) for run, length in zip(inner.box, shape))
    return emit(Pad(margins, writes), inner.value, fill)
