"""Reads and writes by index arrays: `gather` and `scatter`, with NumPy's order among repeats."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term, compute
from ixir.dialect_emitters.arithmetic.updates import updated
from ixir.dialect_emitters.stablehlo import ops, reductions
from ixir.dialect_emitters.stablehlo.machine import broadcast, operation, shape_of
from ixir.frontend.ir.dtypes import COMPLEX128, FLOAT64, INT64
from ixir.frontend.ir.primitives.reduction import REORDERABLE

# Any order of these updates gives the same result, but for the rounding of floats.
_UNORDERED = REORDERABLE | {"subtract"}
# The low bits of these depend only on the operands' low bits.
_MODULAR = frozenset({"add", "subtract", "multiply", "bitwise_and", "bitwise_or", "bitwise_xor"})


@dataclass(frozen=True)
class Points:
    """Positions on some axes of a tensor. Its other axes are taken whole. A write skips a point out of range."""

    source: tuple[int, ...]
    coordinates: dict[int, Term]  # int64 tensors of one shape, by ascending axis
    whole_axes: list[int]  # where the other axes are in the selection
    may_repeat: bool
    may_drop: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(next(iter(self.coordinates.values())))

    def gather(self, x: Term) -> Term:
        axes, shape = list(self.coordinates), list(self.shape)
        for place, axis in zip(self.whole_axes, self._other_axes()):
            shape.insert(place, self.source[axis])
        numbers = mlir.stablehlo.GatherDimensionNumbers.get(self.whole_axes, axes, [], [], axes, len(self.shape))
        sizes = [1 if axis in axes else length for axis, length in enumerate(self.source)]
        return operation("gather", [x, self._indices()], shape, x.dtype, dimension_numbers=numbers, slice_sizes=sizes)

    def update(self, x: Term, new: Term, mode: str) -> tuple[Term, Term]:
        """Return `x` after the writes, as if made in C order, and the result of the operation that makes them."""
        if x.dtype.kind in "iu" and new.dtype.kind in "iu" and mode in _MODULAR:
            new = compute("cast", x.dtype, new)
        if mode == "set":
            written = (self._last_of_each() if self.may_repeat else self)._scatter(x, new)
        elif mode in _UNORDERED and new.dtype == x.dtype:
            written = self._scatter(x, new, partial(updated, mode))
        elif not self.may_repeat:
            written = self._scatter(x, updated(mode, self.gather(x), new))
        elif mode in _UNORDERED and (x.dtype.char, new.dtype) in (("f", FLOAT64), ("F", COMPLEX128)):
            return self._scatter_wider(x, new, mode)
        else:
            written = self._one_by_one(x, new, mode)
        return written, written

    def _other_axes(self) -> list[int]:
        return [axis for axis in range(len(self.source)) if axis not in self.coordinates]

    def _indices(self) -> Term:
        """Return the coordinates as one tensor. A single index array needs no axis for them."""
        first, *rest = self.coordinates.values()
        return ops.stack([first, *rest]) if rest else first

    def _scatter(self, x: Term, new: Term, combine: Callable[[Term, Term], Term] = lambda _, new: new) -> Term:
        axes = list(self.coordinates)
        numbers = mlir.stablehlo.ScatterDimensionNumbers.get(self.whole_axes, axes, [], [], axes, len(self.shape))
        unique = not (self.may_repeat or self.may_drop)
        operands = [x, self._indices(), new]
        return ops.combining(
            "scatter", operands, self.source, combine, scatter_dimension_numbers=numbers, unique_indices=unique
        )

    def _scatter_wider(self, x: Term, new: Term, mode: str) -> tuple[Term, Term]:
        """Scatter in the wider dtype, since a scatter has only one, and round each step to the narrower."""

        def combine(old: Term, item: Term) -> Term:
            return compute("cast", new.dtype, compute("cast", x.dtype, updated(mode, old, item)))

        written = self._scatter(compute("cast", new.dtype, x), new, combine)
        return compute("cast", x.dtype, written), written

    def _last_of_each(self) -> Points:
        """Return the points, with each that a later one overwrites moved out of range."""
        count, lengths = math.prod(self.shape), [self.source[axis] for axis in self.coordinates]
        turn = ops.reshape(ops.iota([count]), self.shape)
        if count * count <= math.prod(lengths):
            last = self._last_by_comparing(count)
        else:
            table = Points(tuple(lengths), dict(enumerate(self.coordinates.values())), [], True, self.may_drop)
            last = table.gather(table._scatter(ops.full(lengths, -1, INT64), turn, partial(updated, "maximum")))
        axis, first = next(iter(self.coordinates.items()))
        moved = {**self.coordinates, axis: last.equal(turn).where(first, self.source[axis])}
        return replace(self, coordinates=moved, may_repeat=False, may_drop=True)

    def _last_by_comparing(self, count: int) -> Term:
        """Return for each point the last that equals it. Few points are cheaper to compare than to tabulate."""
        pairs = (count, count)
        turns = ops.iota(pairs, 1)
        for coordinate in self.coordinates.values():
            line = ops.reshape(coordinate, [count])
            turns = broadcast(line, pairs, [0]).equal(broadcast(line, pairs, [1])).where(turns, -1)
        return ops.reshape(reductions.reduce("maximum", turns, [1]), self.shape)

    def _one_by_one(self, x: Term, new: Term, mode: str) -> Term:
        count, others = math.prod(self.shape), [self.source[axis] for axis in self._other_axes()]
        point_axes = [axis for axis in range(len(shape_of(new))) if axis not in self.whole_axes]
        rows = ops.reshape(ops.transpose(new, [*point_axes, *self.whole_axes]), [count, *others])
        lines = {axis: ops.reshape(coordinate, [count]) for axis, coordinate in self.coordinates.items()}

        def step(turn: Term, target: Term) -> list[Term]:
            coordinates = {axis: ops.layer(line, 0, turn) for axis, line in lines.items()}
            point = Points(self.source, coordinates, [*range(1, len(others) + 1)], False, self.may_drop)
            return [point._scatter(target, updated(mode, point.gather(target), ops.layer(rows, 0, turn)))]

        return ops.for_loop(0, count, [x], step)[0]
