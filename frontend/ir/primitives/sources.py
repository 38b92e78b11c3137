"""Operations without operands."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import INT64, DType, NDArray, native
from ixir.frontend.ir.graph import (
    Dim,
    Extent,
    Node,
    Primitive,
    Shape,
    Type,
    Value,
    bound,
    bounds,
    require_axes,
)
from ixir.frontend.ir.intervals import Interval
from ixir.frontend.ir.rules import Batch, Tangents, Tape


@dataclass(frozen=True)
class Source(Primitive):
    """An operation without operands. It passes on no gradient, and is the same for every example."""

    def jvp(self, node: Node, tangents: Tangents) -> None:
        pass

    def gradient(self, node: Node, tape: Tape) -> None:
        pass

    def batch(self, node: Node, batch: Batch) -> Value:
        return batch.repeated(emit(self))


@dataclass(frozen=True)
class Shaped(Primitive):
    """An operation that has its result's shape as a parameter."""

    shape: Shape

    def dims(self) -> Shape:
        return self.shape

    def map_dims(self, convert: Callable[[Dim], Dim]) -> Self:
        return replace(self, shape=tuple(map(convert, self.shape)))

    def describe(self, *operands: Value) -> str:
        return ""


@dataclass(frozen=True)
class Constant(Source):
    name = "constant"
    type: Type
    data: bytes = field(repr=False)

    @property
    def array(self) -> NDArray:
        return np.frombuffer(self.data, self.type.dtype).reshape(bounds(self.type.shape))

    def infer(self, *operands: Value) -> Type:
        return self.type

    def evaluate(self, *operands: NDArray) -> NDArray:
        return self.array

    def interval(self, *operands: Value) -> Interval | None:
        array = self.array
        return (int(array.min()), int(array.max())) if array.size and array.dtype.kind in "biu" else None

    def describe(self, *operands: Value) -> str:
        return " ".join(np.array2string(self.array, threshold=16, separator=", ").split())


@dataclass(frozen=True)
class Iota(Shaped, Source):
    """Each element is its own coordinate on one axis."""

    name = "iota"
    axis: int

    def infer(self, *operands: Value) -> Type:
        return Type(self.shape, INT64)

    def verify(self, *operands: Value) -> None:
        require_axes([self.axis], len(self.shape))

    def evaluate(self, *operands: NDArray) -> NDArray:
        shape = bounds(self.shape)
        return np.broadcast_to(np.indices(shape, np.int64, sparse=True)[self.axis], shape)

    def interval(self, *operands: Value) -> Interval:
        return 0, max(bound(self.shape[self.axis]) - 1, 0)

    def describe(self, *operands: Value) -> str:
        return f"axis={self.axis}"


@dataclass(frozen=True)
class Empty(Shaped, Source):
    """An array whose contents do not matter until they are written."""

    name = "empty"
    dtype: DType

    def infer(self, *operands: Value) -> Type:
        return Type(self.shape, self.dtype)

    def evaluate(self, *operands: NDArray) -> NDArray:
        return np.zeros(bounds(self.shape), self.dtype)


def constant(data: Any, dtype: DType | None = None) -> Value:
    array = np.asarray(data, dtype)
    array = array.astype(native(array.dtype), copy=False)
    return emit(Constant(Type(array.shape, array.dtype), array.tobytes()))


def literal(value: Value) -> Any:
    """Return the Python number that a scalar constant holds, or None for any other value."""
    return value.op.array.item() if isinstance(value.op, Constant) and not value.shape else None


def iota(shape: Shape, axis: int = 0) -> Value:
    return emit(Iota(shape, axis))


def dim_value(dim: Dim | Value) -> Value:
    """Return a length or a position as an int64 scalar."""
    if isinstance(dim, Value):
        return dim
    return dim.count if isinstance(dim, Extent) else constant(dim, INT64)
