"""`np.unique` of many numbers with few distinct values, such as labels.

A sample fills a hash table with one key a slot. Most elements find their key there, so only the table's keys and the
other elements need sorting. A second sample says at run time whether that is so. Either way gives the same result.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import INT32, INT64
from ixir.frontend.ir.graph import Type, Value, bound, is_static
from ixir.frontend.ir.primitives import (
    Index,
    Schema,
    Update,
    apply,
    bitcast,
    broadcast,
    cast,
    dim_value,
    iota,
)
from ixir.frontend.ir.primitives.collective import row
from ixir.frontend.ir.primitives.control import either
from ixir.frontend.ir.primitives.movement import filled
from ixir.frontend.ir.primitives.ragged import crop, pad
from ixir.frontend.ir.primitives.reduction import total
from ixir.frontend.ir.schema import VALID_ROWS
from ixir.frontend.numpy.axes import part
from ixir.frontend.numpy.joining import concatenate
from ixir.frontend.numpy.masks import flatnonzero
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array

_SHORTEST = 1 << 17  # keys, beside which the table costs little
_SLOT_BITS = 16
_SAMPLE_STEP = 7  # a prime, since data often has a period
_PROBES = 1024
_MISSED = 8  # one key in so many may be missing from the table
_WORD = np.dtype(np.uint32)


class Distinct(NamedTuple):
    """The results of `np.unique`, of which those that nobody asks for may be None."""

    values: Array
    indices: Array | None
    inverse: Array | None
    counts: Array | None


def suits_hashing(keys: Array) -> bool:
    is_line = keys.ndim == 1 and is_static(keys.dims)
    return is_line and keys.dtype.kind in "iuf" and _SHORTEST <= bound(keys.dims[0]) < 2**31


def by_hashing(keys: Array, by_sorting: Callable[..., Distinct], *wanted: bool) -> Distinct:
    """Choose between the two ways at run time. `wanted` are the flags for the indices, the inverse and the counts."""
    size, slots = bound(keys.dims[0]), (1 << _SLOT_BITS,)
    sample = part(keys, 0, 0, size // _SAMPLE_STEP, _SAMPLE_STEP).value
    table = emit(Update(VALID_ROWS), broadcast(keys[0].value, slots), sample, _slot(sample))
    probes = part(keys, 0, 1, _PROBES, size // (_PROBES * _SAMPLE_STEP) * _SAMPLE_STEP).value
    pays = apply("less", total(cast(_is_missing(table, probes), INT64), (0,)), _PROBES // _MISSED)

    names = [name for name, is_wanted in zip(Distinct._fields, (True, *wanted)) if is_wanted]
    rooms = {name: keys.dims if name == "inverse" else (size + (1 << _SLOT_BITS),) for name in names}
    kinds = [Type((), INT64), *(Type(rooms[name], keys.native_dtype if name == "values" else INT64) for name in names)]

    def outputs(found: Distinct) -> list[Value]:
        return [dim_value(found.values.dims[0]), *(pad(getattr(found, name).value, rooms[name]) for name in names)]

    count, *padded = either(
        pays,
        kinds,
        lambda: outputs(_through(table, keys.value, by_sorting, any(wanted))),
        lambda: outputs(by_sorting(keys, *wanted)),
    )
    shape = (extents.extent(count, size),)
    results = {name: x if name == "inverse" else crop(x, shape) for name, x in zip(names, padded)}
    others = (Array.of(results[name]) if name in results else None for name in Distinct._fields[1:])
    return Distinct(keys.copied(results["values"]), *others)


def _bits(keys: Value) -> Value:
    return bitcast(keys, np.dtype(f"u{keys.dtype.itemsize}"))


def _slot(keys: Value) -> Value:
    """Emit a multiplicative hash, in the 32 bits that vectors multiply quickly."""
    word = cast(_bits(keys), _WORD)
    if keys.dtype.itemsize > _WORD.itemsize:
        high = cast(apply("right_shift", _bits(keys), 32), _WORD)
        word = apply("add", word, apply("multiply", high, 0x85EBCA6B))
    return apply("right_shift", apply("multiply", word, 0x9E3779B1), 32 - _SLOT_BITS)


def _is_missing(table: Value, keys: Value) -> Value:
    """Emit which keys the table lacks. The two zeros have a slot each, and a NaN equals no key."""
    differs = apply("not_equal", _bits(row(table, _slot(keys))), _bits(keys))
    return apply("logical_or", differs, apply("isnan", keys))


def _through(table: Value, keys: Value, by_sorting: Callable[..., Distinct], needs_ranks: bool) -> Distinct:
    # A slot that no key has claimed holds the first key, which belongs to another.
    is_claimed = apply("equal", _slot(table), cast(iota(table.shape), _WORD))
    held = flatnonzero(Array.of(apply("logical_and", is_claimed, apply("equal", table, table)))).value
    missed = flatnonzero(Array.of(_is_missing(table, keys))).value
    candidates = concatenate([Array.of(row(*pair)) for pair in ((table, held), (keys, missed))])
    is_float = keys.dtype.kind == "f"
    values, _, ranks, _ = by_sorting(candidates, False, needs_ranks or is_float, False)
    if ranks is None:
        return Distinct(values, None, None, None)
    of_held, of_missed = part(ranks, 0, 0, held.shape[0]), part(ranks, 0, dim_value(held.shape[0]), missed.shape[0])
    by_slot = emit(Update(VALID_ROWS), filled(0, table.shape, INT32), cast(of_held.value, INT32), held)
    inverse = emit(Update(VALID_ROWS), cast(row(by_slot, _slot(keys)), INT64), of_missed.value, missed)

    def tally(mode: str, start: int, each: Value) -> Array:
        return Array.of(emit(Update(Schema(operand_dims=(0,)), mode), filled(start, values.dims, INT64), each, inverse))

    indices = tally("minimum", bound(keys.shape[0]), iota(keys.shape))
    if is_float:  # the first of equal ones has the sign of a zero, and gets the gradient
        values = Array.of(emit(Index(Schema(operand_dims=(0,))), keys, indices.value))
    return Distinct(values, indices, Array.of(inverse), tally("add", 0, filled(1, keys.shape, INT64)))
