"""Reads and writes by index."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL, INT64, NDArray
from ixir.frontend.ir.graph import (
    Dim,
    Extent,
    Node,
    Primitive,
    Shape,
    Type,
    Value,
    bound,
    capacity,
    is_static,
    require,
)
from ixir.frontend.ir.intervals import Interval
from ixir.frontend.ir.primitives.elementwise import (
    Elementwise,
    apply,
    cast,
    defined_cast,
    derivative,
    result_dtype,
    tangent_of,
    times,
    unsplat,
    where,
)
from ixir.frontend.ir.primitives.movement import broadcast, filled, inverse, leading, move_axis, transpose
from ixir.frontend.ir.primitives.sources import Empty, dim_value, iota
from ixir.frontend.ir.rules import Batch, Tangents, Tape
from ixir.frontend.ir.schema import Positions, Schema, Slice, Window

__all__ = ["Index", "Nonzero", "Positions", "Schema", "Selection", "Slice", "Update", "Window", "flipped", "shifted"]


_LONGEST_PRINTED = 32


class _Batched(NamedTuple):
    """A selection for all examples. `perm` says where each of its axes is among the examples' stacked selections."""

    schema: Schema
    keys: list[Value]
    perm: list[int]


@dataclass(frozen=True)
class Selection(Primitive):
    """An operation on the elements that a schema selects."""

    schema: Schema

    def dims(self) -> Shape:
        return tuple(window.length for window in self.schema.windows)

    def map_dims(self, convert: Callable[[Dim], Dim]) -> Self:
        windows = tuple(window._replace(length=convert(window.length)) for window in self.schema.windows)
        return replace(self, schema=replace(self.schema, windows=windows))

    def _batched(self, batch: Batch, ndim: int, old: Sequence[Value], *, stacked: bool) -> _Batched:
        """Batch the schema and its keys. `ndim` is the rank of a source, and `stacked` whether each example has one."""
        point_shape, kept = batch.shape(self.schema.point_shape(old)), self.schema.kept_axes(ndim)
        rank, schema = len(point_shape), self.schema.after_new_axis() if stacked else self.schema
        axes = range(1 + rank + len(kept))
        if not any(map(batch.varies, old)):
            return _Batched(schema, [batch[key] for key in old], [*axes[1 : rank + 1], 0, *axes[rank + 1 :]])
        # A window whose start differs between the examples becomes an index array.
        points, starts = schema.split(old)
        varying = [window for window, start in starts.items() if batch.varies(start)]
        shape = (batch.size, *point_shape, *(window.length for window in varying))
        for axis, key in points.items():
            points[axis] = leading(batch.stacked(key), shape) if key.shape or batch.varies(key) else batch[key]
        for place, window in enumerate(varying, rank + 1):
            walk = apply("multiply", iota(shape, place), window.step)
            points[window.axis] = apply("add", leading(batch[starts.pop(window)], shape), walk)
        schema = replace(
            schema,
            # An example that is not running has skipped its checks.
            in_bounds=(schema.in_bounds or not schema.operand_dims) and not batch.running,
            distinct=stacked and (schema.distinct or capacity(point_shape) == 1) and not batch.running,
        )
        if stacked:
            points[0] = iota(shape)
        shift = 1 if stacked else 0
        first = [*axes[: rank + 1], *(1 + rank + kept.index(window.axis - shift) for window in varying)]
        schema, keys = schema.keyed(points, {window: batch[start] for window, start in starts.items()})
        return _Batched(schema, keys, [*first, *(axis for axis in axes if axis not in first)])

    def describe(self, *operands: Value) -> str:
        lists = self.schema.attribute(operands[0].shape)
        return " ".join(f"{name}={_shortened(entries)}" for name, entries in lists.items() if entries)


def _shortened(entries: list[int]) -> str:
    if len(entries) <= _LONGEST_PRINTED:
        return str(entries)
    return f"[{', '.join(map(str, entries[:4]))}, ... {len(entries)} in all]"


@dataclass(frozen=True)
class Index(Selection):
    """`index(x, *keys)`: the selected elements."""

    name = "index"

    def infer(self, *operands: Value) -> Type:
        x, *keys = operands
        return Type(self.schema.shape(x.shape, keys), x.dtype)

    def verify(self, *operands: Value) -> None:
        self.schema.verify(operands[0].shape, operands[1:])

    def evaluate(self, *operands: NDArray) -> Any:
        x, *keys = operands
        key = self.schema.numpy_key(x.shape, keys)
        return x[key] if x.size else np.zeros_like(sum(key), x.dtype)

    def jvp(self, node: Node, tangents: Tangents) -> Value:
        x, *keys = node.operands
        return emit(self, tangents[x], *keys)

    def gradient(self, node: Node, tape: Tape) -> None:
        x, *keys = node.operands
        tape.add_at(x, self.schema, keys, tape.take(node.result))

    def batch(self, node: Node, batch: Batch) -> Value:
        x, *old = node.operands
        schema, keys, perm = self._batched(batch, x.ndim, old, stacked=batch.varies(x))
        return transpose(emit(Index(schema), batch[x], *keys), inverse(perm))

    def fold(self, *operands: Value) -> Value | None:
        x = operands[0]
        if self.schema.is_whole:
            return x
        return broadcast(unsplat(x), self.infer(*operands).shape) if unsplat(x) is not x else None

    def interval(self, *operands: Value) -> Interval | None:
        # From an axis that turns out empty, a gather whose check fails reads memory that holds anything.
        x = operands[0]
        is_filled = capacity(x.shape) and is_static(x.shape[a] for a in self.schema.operand_dims)
        return x.interval if self.schema.in_bounds or is_filled else None


@dataclass(frozen=True)
class Update(Selection):
    """`update(x, new, *keys)`: `x` with the selection written, element by element in C order.

    `new` has the selection's shape. `mode` is "set" or a binary function of the old and the new element,
    which is computed in the dtype of `new`.
    """

    name = "update"
    mode: str = "set"

    def infer(self, *operands: Value) -> Type:
        x, new, *keys = operands
        assert new.shape == self.schema.shape(x.shape, keys)
        assert new.dtype == x.dtype or self.mode != "set"
        return x.type

    def verify(self, *operands: Value) -> None:
        self.schema.verify(operands[0].shape, operands[2:])

    def evaluate(self, *operands: NDArray) -> NDArray:
        x, new, *keys = operands
        if self.schema.is_whole and self.mode == "set":
            return new
        out = x.flatten()
        if not (x.size and new.size):
            return x
        key = self.schema.numpy_key(x.shape, keys)
        places = np.broadcast_to(np.ravel_multi_index(key, x.shape) if key else 0, new.shape).ravel()
        if self.schema.drops:
            first = keys[0].reshape(keys[0].shape + (1,) * (new.ndim - keys[0].ndim))
            kept = np.broadcast_to(first < x.shape[self.schema.operand_dims[0]], new.shape).ravel()
            places, new = places[kept], new.ravel()[kept]
        if self.mode == "set":
            out[places] = new.ravel()
        elif new.dtype == x.dtype == result_dtype(self.mode, x.dtype):
            getattr(np, self.mode).at(out, places, new.ravel())
        else:
            combine = Elementwise(self.mode, result_dtype(self.mode, new.dtype))
            for place, item in zip(places, new.ravel()):
                combined = combine.evaluate(np.asarray(out[place], new.dtype), item)
                out[place] = defined_cast(np.asarray(combined), x.dtype)
        return out.reshape(x.shape)

    def jvp(self, node: Node, tangents: Tangents) -> Value:
        x, new, *keys = node.operands
        if self.mode in ("set", "add", "subtract"):
            return emit(self, tangents[x], tangents[new], *keys)
        if self.schema.may_repeat(keys):
            slopes = self._through_repeats(node, filled(1, *x.type))
            own = tangents[x], cast(tangents[new], x.dtype)
            return emit(Update(self.schema, "add"), *map(times, slopes, own), *keys)
        old, of_old = (cast(emit(Index(self.schema), array, *keys), new.dtype) for array in (x, tangents[x]))
        combined = tangent_of(self.mode, (of_old, tangents.get(new)), apply(self.mode, old, new), old, new)
        return emit(Update(self.schema), tangents[x], cast(combined or filled(0, *new.type), x.dtype), *keys)

    def gradient(self, node: Node, tape: Tape) -> None:
        (x, new, *keys), cotangent = node.operands, tape.take(node.result)
        picked = cast(emit(Index(self.schema), cotangent, *keys), new.dtype)
        if self.mode == "set":
            tape.add(new, self._of_last_writes(picked, x, keys), masked=self.schema.may_repeat(keys))
            if not self.schema.is_whole:
                tape.add(x, emit(self, cotangent, filled(0, *new.type), *keys), masked=True)
        elif self.mode in ("add", "subtract"):
            tape.add(new, picked if self.mode == "add" else apply("negative", picked))
            tape.add(x, cotangent)
        elif self.schema.may_repeat(keys):
            for operand, part in zip((x, new), self._through_repeats(node, cotangent)):
                tape.add(operand, cast(part, operand.dtype), masked=True)
        else:
            old = cast(emit(Index(self.schema), x, *keys), new.dtype)
            parts = (derivative(self.mode, slot, picked, apply(self.mode, old, new), old, new) for slot in (0, 1))
            of_old, of_new = (tape.mask_nans(part, picked) if part else filled(0, *new.type) for part in parts)
            tape.add(new, of_new, masked=True)
            tape.add(x, emit(Update(self.schema), cotangent, cast(of_old, x.dtype), *keys), masked=True)

    def _of_last_writes(self, picked: Value, x: Value, keys: Sequence[Value]) -> Value:
        """Zero the cotangents of the writes that a later one replaces: write each one's number, and see whose stays."""
        if not self.schema.may_repeat(keys):
            return picked
        numbers = filled(0, picked.shape, INT64)
        for axis, dim in enumerate(picked.shape):
            numbers = apply("add", apply("multiply", numbers, bound(dim)), iota(picked.shape, axis))
        stayed = emit(Index(self.schema), emit(self, emit(Empty(x.shape, INT64)), numbers, *keys), *keys)
        return where(apply("equal", stayed, numbers), picked, 0)

    def _through_repeats(self, node: Node, cotangent: Value) -> tuple[Value, Value]:
        """Emit the cotangents of the array and of the new elements, for a selection that may repeat an element."""
        x, new, *keys = node.operands
        new, zeros = cast(new, x.dtype), filled(0, *x.type)

        def read(array: Value) -> Value:
            return emit(Index(self.schema), array, *keys)

        def summed(start: Value, parts: Value) -> Value:
            return emit(Update(self.schema, "add"), start, parts, *keys)

        if self.mode in ("minimum", "maximum", "fmin", "fmax"):
            old_won, new_won = apply("equal", x, node.result), apply("equal", new, read(node.result))
            share = apply("divide", cotangent, summed(cast(old_won, x.dtype), cast(new_won, x.dtype)))
            return where(old_won, share, 0), where(new_won, read(share), 0)
        if self.mode not in ("multiply", "divide"):
            remedy = "Gather, compute and assign instead, on indices without repeats, or use ix.custom_vjp."
            raise refusal(f"the derivative of np.{self.mode}.at", remedy, node.location)
        of_old = emit(self, cotangent, new, *keys)
        if self.mode == "divide":
            return of_old, apply("negative", apply("divide", read(apply("multiply", cotangent, node.result)), new))
        # The product of the others, without a division by zero. One other zero still has a derivative.
        is_zero = apply("equal", new, 0)
        safe, count, zero = where(is_zero, 1, new), cast(is_zero, x.dtype), where(is_zero, new, 0)
        others, other = (apply("subtract", read(summed(zeros, own)), own) for own in (count, zero))
        factor = where(apply("equal", others, 0), 1, where(apply("equal", others, 1), other, 0))
        product = apply("divide", read(apply("multiply", cotangent, emit(self, x, safe, *keys))), safe)
        return of_old, apply("multiply", product, factor)

    def batch(self, node: Node, batch: Batch) -> Value:
        x, new, *old = node.operands
        schema, keys, perm = self._batched(batch, x.ndim, old, stacked=True)
        op, target, values = Update(schema, self.mode), batch.stacked(x), batch.stacked(new)
        if not batch.running:
            return emit(op, target, transpose(values, perm), *keys)
        # An example that is not running must keep its array as it is.
        if self.mode == "set" or (self.mode == "add" and new.dtype == x.dtype and x.dtype.kind != "c"):
            idle = emit(Index(schema), target, *keys) if self.mode == "set" else -0.0
            running = transpose(leading(batch.running, values.shape), perm)
            return emit(op, target, where(running, transpose(values, perm), idle), *keys)
        written = emit(op, target, transpose(values, perm), *keys)
        return emit(Update(Schema()), target, where(leading(batch.running, target.shape), written, target))

    def fold(self, *operands: Value) -> Value | None:
        x, new, *_ = operands
        return x if capacity(new.shape) == 0 or capacity(x.shape) == 0 else None

    def overwritten(self, operands: Sequence[Value]) -> range:
        return range(1)

    def describe(self, *operands: Value) -> str:
        return f"{self.mode} {super().describe(*operands)}".rstrip()


@dataclass(frozen=True)
class Nonzero(Primitive):
    """The number of true elements of a mask, and then their coordinates on each axis, in C order."""

    name = "nonzero"

    def infer(self, *operands: Value) -> list[Value]:
        (mask,) = operands
        most = capacity(mask.shape)
        count = Value((), INT64, interval=(0, most))
        found = (Extent(count, most),)
        return [count, *(Value(found, INT64, interval=(0, max(bound(dim) - 1, 0))) for dim in mask.shape)]

    def verify(self, *operands: Value) -> None:
        require(operands[0].dtype == BOOL, "needs a mask")

    def evaluate(self, *operands: NDArray) -> list[Any]:
        return [np.count_nonzero(operands[0]), *np.nonzero(operands[0])]

    def jvp(self, node: Node, tangents: Tangents) -> None:
        pass

    def gradient(self, node: Node, tape: Tape) -> None:
        pass

    def batch(self, node: Node, batch: Batch) -> Sequence[Value]:
        raise AssertionError("the counts would differ between the examples, so the graph is padded first")


def from_end(index: Value, n: Value) -> Value:
    """Add the length `n` to an index where it is negative."""
    return where(apply("less", index, 0), apply("add", index, n), index)


def _taken(x: Value, axis: int, positions: Value) -> Value:
    return move_axis(emit(Index(Schema(operand_dims=(axis,), in_bounds=True)), x, positions), 0, axis)


def flipped(x: Value, axis: int) -> Value:
    """Reverse one axis."""
    dim = x.shape[axis]
    if isinstance(dim, Extent):
        return _taken(x, axis, apply("subtract", apply("subtract", dim.count, 1), iota((dim,))))
    return emit(Index(Schema((Slice(axis, dim - 1, -1, -1),))), x) if dim > 1 else x


def shifted(x: Value, axis: int, distance: int, fill: int) -> Value:
    """Move the elements up an axis, with `fill` in the places that they leave."""
    last = apply("subtract", dim_value(x.shape[axis]), 1)
    wanted = apply("subtract", iota((x.shape[axis],)), distance)
    sources = apply("maximum", apply("minimum", wanted, last), 0)
    inside = move_axis(leading(apply("equal", sources, wanted), move_axis(x, axis, 0).shape), 0, axis)
    return where(inside, _taken(x, axis, sources), fill)
