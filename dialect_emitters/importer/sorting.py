"""Sorts, which are always stable. A comparator that orders by keys gives the graph's own, and any other a network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ixir.dialect_emitters.importer.combiners import on_arrays, scalars
from ixir.dialect_emitters.importer.elementwise import function, total_order
from ixir.dialect_emitters.importer.shapes import sliced
from ixir.dialect_emitters.importer.walker import Op, rule, sizes
from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Graph, Value
from ixir.frontend.ir.interpreter import ancestry
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Elementwise, Index, Loop, Schema, Sort, apply, cast, constant, iota, where
from ixir.frontend.ir.primitives.collective import row
from ixir.frontend.ir.primitives.movement import move_axis


def _taken(x: Value, order: Value) -> Value:
    keys = (iota(order.shape, axis) for axis in range(x.ndim - 1))
    return emit(Index(Schema(operand_dims=tuple(range(x.ndim)), in_bounds=True)), x, *keys, order)


@rule("sort")
def _sort(op: Op, *operands: Value) -> list[Value]:
    last = len(op.shape) - 1
    axis = op.get("dimension", -1) % len(op.shape)
    lines = [move_axis(x, axis, last) for x in operands]
    with building(scalars([x.dtype for x in lines for _ in range(2)]), region=True) as comparator:
        comparator.outputs = op.regions[0](*comparator.inputs)
        found = _KeyFinder(comparator).keys(comparator.outputs[0])
    if not found:
        order = _by_network(prune(comparator), lines)
        return [move_axis(_taken(x, order), last, axis) for x in lines]
    keys = on_arrays(prune(replace(comparator, outputs=found)), *(x for x in lines for _ in range(2)))
    order = emit(Sort(positions=True), keys[-1])
    for key in keys[-2::-1]:
        order = _taken(order, emit(Sort(positions=True), _taken(key, order)))
    return [move_axis(emit(Sort(positions=False), x) if keys == [x] else _taken(x, order), last, axis) for x in lines]


def _operands_of(value: Value, name: str) -> tuple[Value, ...]:
    return value.operands if isinstance(value.op, Elementwise) and value.op.function == name else ()


class _KeyFinder:
    """Reads a comparator as a lexicographic order. It emits into the comparator, where equal operations merge."""

    def __init__(self, comparator: Graph) -> None:
        self._first, self._second = comparator.inputs[::2], comparator.inputs[1::2]
        self._mirrored = Rewriter()
        self._mirrored.values.update(zip((*self._first, *self._second), (*self._second, *self._first)))
        self._mirrored.nodes(list(comparator.nodes))

    def keys(self, before: Value) -> list[Value] | None:
        """Return the keys of the first element by which it ascends, the most significant first."""
        if pair := _compared(before):
            return self._key(*pair)
        either = _operands_of(before, "logical_or")
        both = _operands_of(either[1], "logical_and") if either else ()
        if not both or not (pair := _compared(either[0])):
            return None
        low, high = pair
        ties = apply("equal", low, high), apply("equal", high, low), apply("logical_not", apply("less", high, low))
        major, minor = self._key(low, high), self.keys(both[1])
        if both[0] not in ties or not major or not minor:
            return None
        is_implied = minor[0].dtype.kind == "f" and major == [apply("not_equal", minor[0], minor[0])]  # NaN is last
        return minor if is_implied else major + minor

    def _key(self, low: Value, high: Value) -> list[Value] | None:
        used = set(ancestry(low)[1])
        if self._mirrored[low] is not high:
            return None
        if used.isdisjoint(self._second):
            return [next((x for x in self._first if x.dtype.kind == "f" and low is _numpy_order(x)), low)]
        return [_reversed_order(high)] if used.isdisjoint(self._first) else None


def _compared(value: Value) -> tuple[Value, ...]:
    """Return the lower and the higher side of a strict comparison."""
    return _operands_of(value, "less") or _operands_of(value, "greater")[::-1]


def _numpy_order(x: Value) -> Value:
    """Emit the key by which JAX gets the order that the graph's sort has: the zeros equal, and every NaN last."""
    return total_order(where(apply("not_equal", x, x), np.nan, where(apply("equal", x, 0), 0, x)))


def _reversed_order(x: Value) -> Value:
    return function("negative" if x.dtype.kind in "fc" else "invert", x)


def _by_network(comparator: Graph, lines: Sequence[Value]) -> Value:
    """Return the positions that sort each line, by a bitonic network in which every exchange goes the same way."""
    shape = sizes(lines[0])
    levels = range((shape[-1] - 1).bit_length())
    masks = [mask for level in levels for mask in ((2 << level) - 1, *(1 << k for k in reversed(range(level))))]
    own = iota(shape, len(shape) - 1)
    if not masks:
        return own

    def before(first: Value, second: Value) -> Value:
        return on_arrays(comparator, *(_taken(x, order) for x in lines for order in (first, second)))[0]

    with building([Value((), INT64, interval=(0, len(masks) - 1)), Value(shape, INT64)], region=True) as body:
        turn, order = body.inputs
        order = apply("minimum", apply("maximum", order, 0), shape[-1] - 1)
        partner = apply("bitwise_xor", own, row(constant(masks, INT64), turn))
        partner = where(apply("less", partner, shape[-1]), partner, own)
        low, high = (_taken(order, apply(end, own, partner)) for end in ("minimum", "maximum"))
        is_tie_broken = apply("logical_and", apply("logical_not", before(low, high)), apply("less", high, low))
        body.outputs = [where(apply("logical_or", before(high, low), is_tie_broken), _taken(order, partner), order)]
    return emit_all(Loop(body), constant(len(masks), INT64), own)[0]


@rule("chlo.top_k")
def _top_k(op: Op, x: Value) -> list[Value]:
    order = emit(Sort(positions=True), _reversed_order(total_order(x) if x.dtype.kind == "f" else x))
    first = sliced(order, {x.ndim - 1: range(op["k"])})
    return [_taken(x, first), cast(first, op.types[1].dtype)]
