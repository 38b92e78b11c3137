"""Making a function static for `linalg`, whose loops and slices take run-time lengths, so that writes need no masks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ixir.frontend.ir.builder import emit, emit_all
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Extent, Node, Primitive, Type, Value, bound, capacity
from ixir.frontend.ir.passes.checkify import Checkifier, StaticFunction, make_static
from ixir.frontend.ir.passes.free_shapes import make_free
from ixir.frontend.ir.passes.joins import Assemblies, Private
from ixir.frontend.ir.primitives import Index, Schema, Update, cast
from ixir.frontend.ir.primitives.elementwise import clamped
from ixir.frontend.ir.primitives.indexing import from_end


@dataclass(frozen=True)
class PartialUpdate(Update):
    """`update(x, new, *keys, allowed, *lengths)`: nothing unless `allowed`, and only so much of each axis of `new`."""

    def split(self, operands: Sequence[Value]) -> tuple[Sequence[Value], Value, Sequence[Value]]:
        """Return the operands of a plain update, `allowed`, and the lengths."""
        plain = 2 + len(self.schema.operand_dims) + len(self.schema.windows)
        return operands[:plain], operands[plain], operands[plain + 1 :]

    def infer(self, *operands: Value) -> Type:
        return super().infer(*self.split(operands)[0])

    def verify(self, *operands: Value) -> None:
        super().verify(*self.split(operands)[0])


@dataclass(frozen=True)
class Compact(Private, Primitive):
    """The count of a vector's true elements, and their positions, followed by others that are in range."""

    def infer(self, *operands: Value) -> list[Value]:
        (mask,) = operands
        size = capacity(mask.shape)
        return [Value((), INT64, interval=(0, size)), Value(mask.shape, INT64, interval=(0, size - 1))]


def prepare(function: Function, *, checks: bool = True) -> StaticFunction:
    """Make a function static. Its keys are not clamped and its windows may overhang: the emitter confines both."""
    if function.has_free_axes:
        return make_free(function, checks=checks, has_ordered_scatter=True)
    return make_static(function, kind=_Preparer, checks=checks)


class _Preparer(Checkifier):
    def __init__(self, function: Function, *, checks: bool) -> None:
        super().__init__(function, checks=checks)
        self._assemblies = Assemblies()

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if whole := self._assemblies.completed(node, operands):
            return [whole]
        if isinstance(node.op, Index):
            x, *keys = node.operands
            return [emit(node.op.map_dims(bound), self[x], *self._keys(node.op.schema, x, keys))]
        return super().rewrite(node, operands)

    def update(self, node: Node, allowed: Value) -> Value:
        assert isinstance(node.op, Update)
        x, new, *keys = node.operands
        op = PartialUpdate(node.op.map_dims(bound).schema, node.op.mode)
        lengths = (clamped(self.length(dim), 0, bound(dim)) for dim in new.shape)
        return emit(op, self[x], self[new], *self._keys(node.op.schema, x, keys), allowed, *lengths)

    def true_positions(self, mask: Value) -> Sequence[Value]:
        return emit_all(Compact(), mask) if capacity(mask.shape) else super().true_positions(mask)

    def _keys(self, schema: Schema, x: Value, keys: Sequence[Value]) -> list[Value]:
        """Return the padded keys. A negative one counts from its axis's true end, which only the graph knows."""
        padded = [self[key] for key in keys]
        for place, axis in enumerate(() if schema.in_bounds else schema.operand_dims):
            if isinstance(x.shape[axis], Extent):
                padded[place] = from_end(cast(padded[place], INT64), self.length(x.shape[axis]))
        return padded
