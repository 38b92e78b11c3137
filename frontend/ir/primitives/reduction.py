"""Operations that combine or compare the elements along an axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL, FLOAT16, FLOAT32, INT64, DType, NDArray, component, limits
from ixir.frontend.ir.graph import (
    Dim,
    Extent,
    Node,
    Primitive,
    Type,
    Value,
    bound,
    capacity,
    counts,
    is_fixed,
    require_axes,
)
from ixir.frontend.ir.intervals import Interval
from ixir.frontend.ir.primitives.elementwise import (
    Elementwise,
    apply,
    cast,
    derivative,
    summed,
    times,
    where,
    zero_wins,
)
from ixir.frontend.ir.primitives.indexing import Index, flipped, shifted
from ixir.frontend.ir.primitives.movement import Broadcast, broadcast, move_axis, reshape
from ixir.frontend.ir.primitives.sources import constant, dim_value, iota
from ixir.frontend.ir.rules import Batch, Tangents, Tape
from ixir.frontend.ir.schema import Schema

# The functions that `Reduce` and `Scan` combine with.
REORDERABLE = frozenset(
    """add multiply minimum maximum fmin fmax logical_and logical_or logical_xor bitwise_and bitwise_or
    bitwise_xor""".split()  # noqa: SIM905
)


def identity(function: str, dtype: DType) -> Any:
    """Return the identity element of a reduction, as a NumPy scalar."""
    match function:
        case "add" | "logical_or" | "logical_xor" | "bitwise_or" | "bitwise_xor":
            return dtype.type(0)
        case "multiply" | "logical_and":
            return dtype.type(1)
        case "bitwise_and":
            return np.invert(dtype.type(0))
        case "fmin" | "fmax" if dtype.kind in "fc":
            return dtype.type(np.nan)
    infinity = complex(np.inf, np.inf) if dtype.kind == "c" else np.inf
    low, high = limits(dtype) if dtype.kind in "biu" else (-infinity, infinity)
    return dtype.type({"minimum": high, "fmin": high, "maximum": low, "fmax": low}[function])


@dataclass(frozen=True)
class Reduce(Primitive):
    """Combine along ascending `axes`, which go away, in any order. No elements give the identity."""

    name = "reduce"
    function: str
    axes: tuple[int, ...]

    def infer(self, *operands: Value) -> Type:
        (x,) = operands
        return Type(tuple(dim for axis, dim in enumerate(x.shape) if axis not in self.axes), x.dtype)

    def verify(self, *operands: Value) -> None:
        require_axes(self.axes, operands[0].ndim)

    def evaluate(self, *operands: NDArray) -> Any:
        (x,) = operands
        initial = identity(self.function, x.dtype)
        return getattr(np, self.function).reduce(x, self.axes, x.dtype, initial=initial)

    def jvp(self, node: Node, tangents: Tangents) -> Value:
        (x,), tangent = node.operands, tangents[node.operands[0]]
        if self.function == "add":
            return emit(self, tangent)
        if self.function == "multiply":
            return total(zero_wins(apply("multiply", tangent, self._product_of_others(x)), tangent), self.axes)
        won = self._winners(node)
        ties = apply("maximum", total(cast(won, component(x.dtype)), self.axes), 1)
        return apply("divide", total(where(won, tangent, 0), self.axes), cast(ties, x.dtype))

    def gradient(self, node: Node, tape: Tape) -> None:
        (x,), cotangent = node.operands, tape.take(node.result)
        if self.function == "add":
            tape.add(x, self._restored(cotangent, x))
        elif self.function == "multiply":
            spread = self._restored(cotangent, x)
            tape.add(x, tape.mask_nans(apply("multiply", spread, self._product_of_others(x)), spread))
        else:
            won = self._winners(node)
            share = apply("divide", cotangent, total(cast(won, x.dtype), self.axes))
            tape.add(x, where(won, self._restored(share, x), 0), masked=True)

    def _winners(self, node: Node) -> Value:
        """Emit the mask of the elements that equal their extreme. They share its derivative evenly."""
        (x,) = node.operands
        won = apply("equal", x, self._restored(node.result, x))
        return won if self.function in ("fmin", "fmax") else apply("logical_or", won, apply("isnan", x))

    def _restored(self, reduced: Value, x: Value) -> Value:
        """Broadcast a reduced value back to the shape of `x`."""
        kept = tuple(1 if axis in self.axes else dim for axis, dim in enumerate(x.shape))
        return broadcast(reshape(reduced, kept) if reduced.shape else reduced, x.shape)

    def _product_of_others(self, x: Value) -> Value:
        """Emit for each element the product of the others. It is 0 beside a zero, though the rest may overflow."""
        product, is_zero = self._running_products(x), cast(apply("equal", x, 0), INT64)
        has_zero = apply("greater", self._restored(total(is_zero, self.axes), x), is_zero)
        is_finite = self._restored(emit(Reduce("logical_and", self.axes), apply("isfinite", x)), x)
        return where(
            apply("logical_and", apply("isnan", product), apply("logical_and", has_zero, is_finite)), 0, product
        )

    def _running_products(self, x: Value) -> Value:
        """Multiply what comes before each element by what comes after. That works at zeros, where a division fails."""
        *rest, axis = self.axes
        before, after = (shifted(emit(Scan("multiply", axis), y), axis, 1, 1) for y in (x, flipped(x, axis)))
        along = apply("multiply", before, flipped(after, axis))
        if not rest:
            return along
        lines = Reduce("multiply", (axis,))
        across = Reduce("multiply", tuple(rest))._running_products(emit(lines, x))
        return apply("multiply", along, lines._restored(across, x))

    def batch(self, node: Node, batch: Batch) -> Value:
        return emit(replace(self, axes=tuple(axis + 1 for axis in self.axes)), batch[node.operands[0]])

    def fold(self, *operands: Value) -> Value | None:
        return None if self.axes else operands[0]

    def interval(self, *operands: Value) -> Interval | None:
        (x,) = operands
        if self.function != "add" or x.interval is None:
            return None
        most = capacity(x.shape[axis] for axis in self.axes)
        return min(x.interval[0], 0) * most, max(x.interval[1], 0) * most


@dataclass(frozen=True)
class Scan(Primitive):
    """Running results of a binary function along an axis, in order."""

    name = "scan"
    function: str
    axis: int

    def infer(self, *operands: Value) -> Type:
        return operands[0].type

    def verify(self, *operands: Value) -> None:
        require_axes([self.axis], operands[0].ndim)

    def evaluate(self, *operands: NDArray) -> Any:
        return getattr(np, self.function).accumulate(operands[0], self.axis, operands[0].dtype)

    def jvp(self, node: Node, tangents: Tangents) -> Value:
        tangent = tangents[node.operands[0]]
        if self.function == "add":
            return emit(self, tangent)
        by_previous, by_own = self._slopes(node)
        return self._recurrence(by_previous, times(by_own, tangent), 1)

    def gradient(self, node: Node, tape: Tape) -> None:
        (x,), cotangent, axis = node.operands, tape.take(node.result), self.axis
        if self.function == "add":
            return tape.add(x, flipped(emit(self, flipped(cotangent, axis)), axis))
        by_previous, by_own = self._slopes(node)
        carried = self._recurrence(shifted(by_previous, axis, -1, 0), cotangent, -1)
        tape.add(x, times(carried, by_own), masked=True)

    def interval(self, *operands: Value) -> Interval | None:
        (x,) = operands
        if self.function != "add" or x.interval is None or x.dtype == BOOL:
            return x.interval if self.function in ("minimum", "maximum") else None
        ends = [end * times for end in x.interval for times in (1, max(bound(x.shape[self.axis]), 1))]
        return min(ends), max(ends)

    def _slopes(self, node: Node) -> tuple[Value, Value]:
        """Emit each result's derivatives by the result before it, and by its own element."""
        (x,), y = node.operands, node.result
        one, previous = constant(1, x.dtype), shifted(y, self.axis, 1, 1)
        by_previous, by_own = (
            broadcast(derivative(self.function, slot, one, y, previous, x) or constant(0, x.dtype), x.shape)
            for slot in (0, 1)
        )
        is_first = apply("equal", iota(x.shape, self.axis), 0)
        return where(is_first, 0, by_previous), where(is_first, one, by_own)

    def _recurrence(self, factor: Value, sums: Value, distance: int) -> Value:
        """Solve `sums[i] += factor[i] * sums[i - distance]` by doubling the distance, which starts as 1 or -1."""
        while abs(distance) < bound(sums.shape[self.axis]):
            sums = apply("add", sums, times(factor, shifted(sums, self.axis, distance, 0)))
            factor, distance = times(factor, shifted(factor, self.axis, distance, 0)), 2 * distance
        return sums

    def batch(self, node: Node, batch: Batch) -> Value:
        return emit(replace(self, axis=self.axis + 1), batch[node.operands[0]])


@dataclass(frozen=True)
class Sort(Primitive):
    """A stable sort along the last axis, with NaN last. It gives the elements, or their positions."""

    name = "sort"
    positions: bool

    def infer(self, *operands: Value) -> Type:
        (x,) = operands
        return Type(x.shape, INT64 if self.positions else x.dtype)

    def evaluate(self, *operands: NDArray) -> NDArray:
        (x,) = operands
        return np.argsort(x, kind="stable") if self.positions else np.sort(x, kind="stable")

    def jvp(self, node: Node, tangents: Tangents) -> Value:
        (x,) = node.operands
        schema, keys = self._permutation(x)
        return emit(Index(schema), tangents[x], *keys)

    def gradient(self, node: Node, tape: Tape) -> None:
        (x,) = node.operands
        tape.add_at(x, *self._permutation(x), tape.take(node.result))

    def _permutation(self, x: Value) -> tuple[Schema, list[Value]]:
        """Return the selection that sorts `x`."""
        keys = [*(iota(x.shape, axis) for axis in range(x.ndim - 1)), emit(Sort(positions=True), x)]
        return Schema(operand_dims=tuple(range(x.ndim)), in_bounds=True, distinct=True), keys

    def batch(self, node: Node, batch: Batch) -> Value:
        return emit(self, batch[node.operands[0]])

    def interval(self, *operands: Value) -> Interval | None:
        (x,) = operands
        return (0, max(bound(x.shape[-1]) - 1, 0)) if self.positions else x.interval


@dataclass(frozen=True)
class Dot(Primitive):
    """The matrix product of `[..., m, k]` and `[..., k, n]`, whose leading axes are equal."""

    name = "dot"

    def infer(self, *operands: Value) -> Type:
        a, b = operands
        assert a.shape[:-2] == b.shape[:-2] and a.shape[-1] == b.shape[-2] and a.dtype == b.dtype
        return Type((*a.shape[:-1], b.shape[-1]), a.dtype)

    def evaluate(self, *operands: NDArray) -> Any:
        return np.matmul(*operands)

    def jvp(self, node: Node, tangents: Tangents) -> Value | None:
        a, b = node.operands
        pairs = (tangents.get(a), b), (a, tangents.get(b))
        terms = [emit(self, left, right) for left, right in pairs if left and right]
        return summed(terms) if terms else None

    def gradient(self, node: Node, tape: Tape) -> None:
        (a, b), cotangent = node.operands, tape.take(node.result)
        # A sign would cost a pass over an operand. On the product, it joins the sum that follows.
        is_negated = isinstance(cotangent.op, Elementwise) and cotangent.op.function == "negative"
        cotangent = cotangent.operands[0] if is_negated else cotangent

        def add(value: Value, left: Value, right: Value) -> None:
            product = emit(self, left, right)
            tape.add(value, apply("subtract", 0, product) if is_negated else product)

        if tape.wants(a):
            add(a, cotangent, _transposed(b))
        if tape.wants(b) and b.node in tape and _is_one_matrix(b) and is_fixed(a.shape):
            # One product over the rows of the whole stack, and not one for each matrix and then their sum.
            add(b.operands[0], _transposed(_rows(a)), _rows(cotangent))
        elif tape.wants(b):
            add(b, _transposed(a), cotangent)

    def batch(self, node: Node, batch: Batch) -> Value:
        a, b = (batch.shielded(x) if batch.varies(x) else batch.stacked(x) for x in node.operands)
        if is_fixed((*a.shape, *b.shape)):
            # A matrix that the examples share takes part in one large product.
            if _is_one_matrix(b):
                return reshape(emit(self, _rows(a), b.operands[0]), (*a.shape[:-1], b.shape[-1]))
            if _is_one_matrix(a):
                product = emit(self, _rows(_transposed(b)), _transposed(a.operands[0]))
                return _transposed(reshape(product, (*b.shape[:-2], b.shape[-1], a.shape[-2])))
        return emit(self, a, b)


def _transposed(x: Value) -> Value:
    return move_axis(x, x.ndim - 1, x.ndim - 2)


def _rows(x: Value) -> Value:
    return reshape(x, (length_product(x.shape[:-1]), x.shape[-1]))


def length_product(dims: Sequence[Dim]) -> Dim:
    """Return the product of some lengths."""
    if not counts(dims):
        return capacity(dims)
    return Extent(reduce(lambda a, b: apply("multiply", a, b), map(dim_value, dims)), capacity(dims))


def _is_one_matrix(x: Value) -> bool:
    return isinstance(x.op, Broadcast) and x.operands[0].shape == x.shape[-2:] and is_fixed(x.shape)


def total(x: Value, axes: tuple[int, ...]) -> Value:
    """Emit a sum that keeps the dtype, though float16 adds in float32."""
    return cast(emit(Reduce("add", axes), cast(x, FLOAT32 if axes and x.dtype == FLOAT16 else x.dtype)), x.dtype)
