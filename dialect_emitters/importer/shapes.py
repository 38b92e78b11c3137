"""Constants, and the operations that move elements by static positions, or by those that shapes give."""

from __future__ import annotations

from collections.abc import Sequence

from ixir.dialect_emitters.importer import inference
from ixir.dialect_emitters.importer.elementwise import converted
from ixir.dialect_emitters.importer.walker import Op, rule, sizes
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.graph import Value, capacity
from ixir.frontend.ir.primitives import (
    Empty,
    Index,
    Schema,
    Slice,
    Update,
    broadcast,
    constant,
    iota,
    reshape,
    transpose,
)
from ixir.frontend.ir.primitives.elementwise import unsplat
from ixir.frontend.ir.primitives.indexing import flipped


@rule("constant", "arith.constant", "chlo.constant")
def _constant(op: Op) -> Value:
    return broadcast(constant(op.source.elements(op.operation)), op.shape)


@rule("iota")
def _iota(op: Op) -> Value:
    return converted(iota(op.shape, op["iota_dimension"]), op.dtype)


def reshaped(x: Value, shape: Sequence[int]) -> Value:
    """Reshape, and keep a repeated scalar recognisable as one."""
    return reshape(x, tuple(shape)) if unsplat(x).shape else broadcast(unsplat(x), tuple(shape))


@rule("reshape")
def _reshape(op: Op, x: Value) -> Value:
    return reshaped(x, op.shape)


@rule("transpose")
def _transpose(op: Op, x: Value) -> Value:
    return transpose(x, op["permutation"])


@rule("broadcast_in_dim")
def _broadcast_in_dim(op: Op, x: Value) -> Value:
    places = op["broadcast_dimensions"]
    lengths = dict(zip(places, sizes(x)))
    ordered = transpose(x, sorted(range(x.ndim), key=places.__getitem__))
    return broadcast(reshaped(ordered, [lengths.get(axis, 1) for axis in range(len(op.shape))]), op.shape)


@rule("broadcast")
def _broadcast(op: Op, x: Value) -> Value:
    return broadcast(x, op.shape)


@rule("reverse")
def _reverse(op: Op, x: Value) -> Value:
    for axis in op["dimensions"]:
        x = flipped(x, axis)
    return x


def box(shape: Sequence[int], spans: dict[int, range]) -> Schema:
    """Return the schema of some positions on some axes."""
    parts = ((axis, span) for axis, span in sorted(spans.items()) if span != range(shape[axis]))
    return Schema(tuple(Slice(axis, span.start, span[-1] + 1, span.step) for axis, span in parts))


def sliced(x: Value, spans: dict[int, range]) -> Value:
    return emit(Index(box(sizes(x), spans)), x)


@rule("slice")
def _slice(op: Op, x: Value) -> Value:
    return sliced(x, dict(enumerate(map(range, op["start_indices"], op["limit_indices"], op["strides"]))))


@rule("concatenate")
def _concatenate(op: Op, *parts: Value) -> Value:
    axis, start, joined = op["dimension"], 0, emit(Empty(op.shape, op.dtype))
    for part in parts:
        if length := sizes(part)[axis]:
            schema = box(op.shape, {axis: range(start, start := start + length)})
            joined = part if schema.is_whole else emit(Update(schema), joined, part)
    return joined


def padded(x: Value, fill: Value, lows: Sequence[int], highs: Sequence[int], gaps: Sequence[int]) -> Value:
    """Pad each axis at both ends, where a negative amount cuts, and between its elements."""
    shape, sources, targets = [], {}, {}
    for axis, (length, low, high, gap) in enumerate(zip(sizes(x), lows, highs, gaps)):
        step = gap + 1
        shape.append(max(low + high + length + max(length - 1, 0) * gap, 0))
        kept = sources[axis] = range(max(-(low // step), 0), min(-((low - shape[-1]) // step), length))
        targets[axis] = range(low + kept.start * step, low + kept.stop * step, step)
    background = broadcast(fill, tuple(shape))
    if not all(sources.values()):
        return background
    inside = sliced(x, sources)
    return (
        inside if capacity(inside.shape) == capacity(shape) else emit(Update(box(shape, targets)), background, inside)
    )


@rule("pad")
def _pad(op: Op, x: Value, fill: Value) -> Value:
    return padded(x, fill, op["edge_padding_low"], op["edge_padding_high"], op["interior_padding"])


@rule("get_dimension_size")
def _dimension_size(op: Op, x: Value) -> Value:
    return constant(x.shape[op["dimension"]], op.dtype)


@rule("dynamic_iota")
def _dynamic_iota(op: Op, _: Value) -> Value:
    return _iota(op)


@rule("dynamic_reshape")
def _dynamic_reshape(op: Op, x: Value, _: Value) -> Value:
    if capacity(x.shape) != capacity(op.shape):
        raise op.refusal(f"from {sizes(x)} to {op.shape}")
    return _reshape(op, x)


@rule("dynamic_broadcast_in_dim")
def _dynamic_broadcast(op: Op, x: Value, _: Value) -> Value:
    if any(length not in (1, op.shape[axis]) for length, axis in zip(sizes(x), op["broadcast_dimensions"])):
        raise op.refusal(f"from {sizes(x)} to {op.shape}")
    return _broadcast_in_dim(op, x)


@rule("real_dynamic_slice")
def _real_dynamic_slice(op: Op, x: Value, *vectors: Value) -> Value:
    spans = inference.spans(op, *vectors)
    if any(span.start < 0 or span.stop > length for span, length in zip(spans, sizes(x))):
        raise op.refusal(f"that leaves {sizes(x)}")
    return sliced(x, dict(enumerate(spans)))
