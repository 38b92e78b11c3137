"""A tensor with named axes, and the moves that a route is made of."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from ixir.dialect_emitters.stablehlo.slicing.primitives import padded, sliced
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.graph import Value, bound, capacity
from ixir.frontend.ir.passes.joins import Concatenate, Margin
from ixir.frontend.ir.passes.labels import unlabelled
from ixir.frontend.ir.primitives import Index, Schema, Window, broadcast, reshape, transpose

Name: TypeAlias = Hashable


class Grid(NamedTuple):
    value: Value
    names: tuple[Name, ...]

    def length(self, name: Name) -> int:
        return bound(self.value.shape[self.names.index(name)])

    def renamed(self, old: Name, new: Name) -> Grid:
        return Grid(self.value, tuple(new if name == old else name for name in self.names))

    def arranged(self, names: Sequence[Name]) -> Grid:
        return Grid(transpose(self.value, map(self.names.index, names)), tuple(names))

    def split(self, name: Name, parts: Mapping[Name, int]) -> Grid:
        axis, shape = self.names.index(name), self.value.shape
        value = reshape(self.value, (*shape[:axis], *parts.values(), *shape[axis + 1 :]))
        return Grid(value, (*self.names[:axis], *parts, *self.names[axis + 1 :]))

    def merged(self, names: Sequence[Name], name: Name) -> Grid:
        """Merge some axes into one, in this order."""
        axis, others = min(map(self.names.index, names)), [other for other in self.names if other not in names]
        moved = self.arranged([*others[:axis], *names, *others[axis:]]).value
        shape = (*moved.shape[:axis], capacity(map(self.length, names)), *moved.shape[axis + len(names) :])
        return Grid(reshape(moved, shape), (*others[:axis], name, *others[axis:]))

    def stretched(self, name: Name, length: int, axis: int) -> Grid:
        """Add an axis along which all is equal."""
        before, after = self.value.shape[:axis], self.value.shape[axis:]
        value = broadcast(reshape(self.value, (*before, 1, *after)), (*before, length, *after))
        return Grid(value, (*self.names[:axis], name, *self.names[axis:]))

    def joined(self, name: Name, other: Grid) -> Grid:
        operands = self.value, other.arranged(self.names).value
        return self._replace(value=emit(Concatenate(self.names.index(name)), *operands))

    def padded(self, name: Name, low: int, high: int) -> Grid:
        return self._replace(value=padded(self.value, self.names.index(name), Margin(low, high)))

    def cut(self, name: Name, start: int, length: int, step: int = 1) -> Grid:
        """Slice evenly spaced positions. Those beyond the axis hold anything."""
        size, positions = self.length(name), range(start, start + step * length, step)
        low, high = sorted((positions[0], positions[-1]))
        if low >= 0 and high < size:
            tight = range(start, positions[-1] + (1 if step > 0 else -1), step)
            if tight == range(size):
                return self
            return self._replace(value=sliced(self.value, self.names.index(name), tight))
        if high < 0 or low >= size:
            return self.cut(name, start - low, length, step)
        inside = self.cut(name, max(low, 0), min(high + 1, size) - max(low, 0))
        return inside.padded(name, max(-low, 0), max(high + 1 - size, 0)).cut(name, start - low, length, step)

    def window(self, name: Name, start: Value, length: int) -> Grid:
        schema = unlabelled(Schema(windows=(Window(self.names.index(name), 1, length),)))
        return self._replace(value=emit(Index(schema), self.value, start))
