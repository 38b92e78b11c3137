"""Operations that only a graph prepared for StableHLO has. No transform and no other back end sees them."""

from __future__ import annotations

from dataclasses import dataclass

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.graph import Primitive, Type, Value
from ixir.frontend.ir.passes.joins import Margin, Pad, Private, SourceAccess
from ixir.frontend.ir.passes.labels import unlabelled
from ixir.frontend.ir.primitives import Index, Schema, Slice


@dataclass(frozen=True)
class Label(Private, Primitive):
    """Its operand, whose operation gets the `ixir.index` of an access that took several."""

    traced: SourceAccess

    def infer(self, *operands: Value) -> Type:
        return operands[0].type


def padded(x: Value, axis: int, margin: Margin) -> Value:
    return emit(Pad(tuple(margin if a == axis else Margin() for a in range(x.ndim))), x)


def sliced(x: Value, axis: int, positions: range) -> Value:
    part = Slice(axis, positions.start, max(positions.stop, -1), positions.step)
    return emit(Index(unlabelled(Schema((part,)))), x)
