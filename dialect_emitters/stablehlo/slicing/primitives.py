"""Operations that only a graph prepared for StableHLO has. No transform and no other back end sees them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.graph import Primitive, Shape, Type, Value, bound, bounds
from ixir.frontend.ir.passes.labels import unlabelled
from ixir.frontend.ir.primitives import Index, Schema, Slice

SourceAccess: TypeAlias = tuple[Schema, Shape]  # an access as the user wrote it, and the shape of its source


class _Private:
    """An inherited name keeps an operation out of the registry, and so spares it the transforms' rules."""

    name: ClassVar[str] = "stablehlo"


@dataclass(frozen=True)
class Concatenate(_Private, Primitive):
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
class Pad(_Private, Primitive):
    """`pad(x, fill)`, or `pad(x)` with zeros."""

    margins: tuple[Margin, ...]
    writes: tuple[SourceAccess, ...] = ()  # those that it stands for

    def infer(self, *operands: Value) -> Type:
        return Type(tuple(map(Margin.widened, self.margins, bounds(operands[0].shape))), operands[0].dtype)

    def fold(self, *operands: Value) -> Value | None:
        return operands[0] if self.infer(*operands) == operands[0].type else None


@dataclass(frozen=True)
class Label(_Private, Primitive):
    """Its operand, whose operation gets the `ixir.index` of an access that took several."""

    traced: SourceAccess

    def infer(self, *operands: Value) -> Type:
        return operands[0].type


def padded(x: Value, axis: int, margin: Margin) -> Value:
    return emit(Pad(tuple(margin if a == axis else Margin() for a in range(x.ndim))), x)


def sliced(x: Value, axis: int, positions: range) -> Value:
    part = Slice(axis, positions.start, max(positions.stop, -1), positions.step)
    return emit(Index(unlabelled(Schema((part,)))), x)
