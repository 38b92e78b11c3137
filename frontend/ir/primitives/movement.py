"""Operations that rearrange elements without computing."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import DType, NDArray
from ixir.frontend.ir.graph import (
    Extent,
    Node,
    Primitive,
    Shape,
    Type,
    Value,
    bounds,
    capacity,
    is_static,
    require,
)
from ixir.frontend.ir.intervals import Interval
from ixir.frontend.ir.primitives.sources import Shaped, constant
from ixir.frontend.ir.rules import Batch, Tangents, Tape


@dataclass(frozen=True)
class Movement(Primitive):
    def jvp(self, node: Node, tangents: Tangents) -> Value:
        return emit(self, tangents[node.operands[0]])

    def interval(self, *operands: Value) -> Interval | None:
        return operands[0].interval


@dataclass(frozen=True)
class Reshape(Shaped, Movement):
    """The same elements in C order."""

    name = "reshape"
    rearranges = True

    def infer(self, *operands: Value) -> Type:
        return Type(self.shape, operands[0].dtype)

    def verify(self, *operands: Value) -> None:
        (x,) = operands
        is_same_size = not is_static((*self.shape, *x.shape)) or capacity(self.shape) == capacity(x.shape)
        require(is_same_size, "changes the number of elements")

    def evaluate(self, *operands: NDArray) -> NDArray:
        return operands[0].reshape(bounds(self.shape))

    def gradient(self, node: Node, tape: Tape) -> None:
        tape.add(node.operands[0], moved_back(node, tape.take(node.result)))

    def batch(self, node: Node, batch: Batch) -> Value:
        return reshape(batch[node.operands[0]], (batch.size, *self.shape))

    def fold(self, *operands: Value) -> Value | None:
        (x,) = operands
        if isinstance(x.op, Reshape):
            return reshape(x.operands[0], self.shape)
        return x if x.shape == self.shape else None


@dataclass(frozen=True)
class Transpose(Movement):
    name = "transpose"
    rearranges = True
    perm: tuple[int, ...]

    def infer(self, *operands: Value) -> Type:
        (x,) = operands
        return Type(tuple(x.shape[axis] for axis in self.perm), x.dtype)

    def verify(self, *operands: Value) -> None:
        require(sorted(self.perm) == [*range(operands[0].ndim)], "has no permutation of its axes")

    def evaluate(self, *operands: NDArray) -> NDArray:
        return operands[0].transpose(self.perm)

    def gradient(self, node: Node, tape: Tape) -> None:
        tape.add(node.operands[0], moved_back(node, tape.take(node.result)))

    def batch(self, node: Node, batch: Batch) -> Value:
        return transpose(batch[node.operands[0]], [0, *(axis + 1 for axis in self.perm)])

    def fold(self, *operands: Value) -> Value | None:
        (x,) = operands
        if isinstance(x.op, Transpose):
            return transpose(x.operands[0], [x.op.perm[axis] for axis in self.perm])
        if isinstance(x.op, Broadcast) and not x.operands[0].shape:
            return broadcast(x.operands[0], self.infer(x).shape)
        return x if self.perm == tuple(range(x.ndim)) else None


@dataclass(frozen=True)
class Broadcast(Shaped, Movement):
    """NumPy's broadcasting: axes align at the end, and one of length 1, static or not, stretches."""

    name = "broadcast"

    def infer(self, *operands: Value) -> Type:
        return Type(self.shape, operands[0].dtype)

    def verify(self, *operands: Value) -> None:
        (x,) = operands
        aligned = zip(x.shape[::-1], self.shape[::-1])
        fits = all(have in (1, want) or not is_static((have, want)) for have, want in aligned)
        require(x.ndim <= len(self.shape) and fits, "has a shape to which its operand does not stretch")

    def evaluate(self, *operands: NDArray) -> NDArray:
        return np.broadcast_to(operands[0], bounds(self.shape))

    def gradient(self, node: Node, tape: Tape) -> None:
        tape.add(node.operands[0], tape.take(node.result))

    def batch(self, node: Node, batch: Batch) -> Value:
        return batch.stretched(node.operands[0], self.shape)

    def fold(self, *operands: Value) -> Value | None:
        (x,) = operands
        if isinstance(x.op, Broadcast):
            return broadcast(x.operands[0], self.shape)
        return x if x.shape == self.shape else None


def reshape(x: Value, shape: Shape) -> Value:
    return emit(Reshape(shape), x)


def transpose(x: Value, perm: Iterable[int]) -> Value:
    return emit(Transpose(tuple(perm)), x)


def broadcast(x: Value, shape: Shape) -> Value:
    return emit(Broadcast(shape), x)


def filled(number: complex, shape: Shape, dtype: DType) -> Value:
    return broadcast(constant(number, dtype), shape)


def leading(x: Value, shape: Shape) -> Value:
    """Broadcast with the axes aligned at the start."""
    return broadcast(reshape(x, (*x.shape, *[1] * (len(shape) - x.ndim))) if x.shape else x, shape)


def move_axis(x: Value, source: int, target: int) -> Value:
    perm = [axis for axis in range(x.ndim) if axis != source]
    return transpose(x, [*perm[:target], source, *perm[target:]])


def swap_leading(x: Value) -> Value:
    return move_axis(x, 0, 1)


def moves(x: Value) -> list[Node]:
    """Return the reshapes and transposes that lead from `unaliased(x)` to `x`."""
    found = []
    while x.node and isinstance(x.op, Reshape | Transpose):
        found.append(x.node)
        x = x.operands[0]
    return found[::-1]


def moved_back(node: Node, x: Value) -> Value:
    """Undo on `x` what a reshape or a transpose did to its operand."""
    return transpose(x, inverse(node.op.perm)) if isinstance(node.op, Transpose) else reshape(x, node.operands[0].shape)


def inverse(perm: Iterable[int]) -> tuple[int, ...]:
    """Return the inverse of a permutation."""
    return tuple(position for position, _ in sorted(enumerate(perm), key=lambda pair: pair[1]))


def reshape_groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """Pair the shortest runs of old and new axes that hold the same elements. Axes of length 1 are in none."""
    sources = [axis for axis, dim in enumerate(old) if dim != 1]
    targets = [axis for axis, dim in enumerate(new) if dim != 1]
    groups = []
    while sources and targets:
        run = _common_run([old[axis] for axis in sources], [new[axis] for axis in targets])
        if run is None:
            break
        groups.append((sources[: run[0]], targets[: run[1]]))
        sources, targets = sources[run[0] :], targets[run[1] :]
    return [*groups, (sources, targets)] if sources or targets else groups


def _common_run(old: list[int | Extent], new: list[int | Extent]) -> tuple[int, int] | None:
    """Return how many leading axes of each shape hold the same elements, or None if that is not known."""
    if old[0] == new[0]:
        return 1, 1
    i = j = 1
    while i <= len(old) and j <= len(new) and isinstance(old[i - 1], int) and isinstance(new[j - 1], int):
        have, want = capacity(old[:i]), capacity(new[:j])
        if have == want:
            return (i, j) if have else None
        i, j = (i + 1, j) if have < want else (i, j + 1)
    return None
