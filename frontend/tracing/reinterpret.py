"""Views that reinterpret an array's bytes: as another dtype, or as the parts of complex numbers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL, DType, component, native
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import (
    Index,
    Reduce,
    Schema,
    Slice,
    apply,
    bitcast,
    broadcast,
    cast,
    constant,
    dim_value,
    iota,
    reshape,
    where,
)
from ixir.frontend.ir.strides import in_units
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.lens import Lens


def view_as(array: Array, dtype: DType) -> Array:
    """Return `array.view(dtype)`. If the sizes differ, the last axis must be contiguous and divisible."""
    decode = partial(_reinterpreted, array.dtype, dtype)

    def encode(new: Value, old: Value) -> Value:
        return _reinterpreted(dtype, array.dtype, new)

    return _lens(array, dtype, decode, encode, resizes=dtype.itemsize != array.dtype.itemsize).whole()


def view_of_part(array: Array, side: str) -> Array:
    """Return a complex array's `real` or `imag`, as a view."""
    dtype = component(array.native_dtype).newbyteorder(array.dtype.byteorder)

    def encode(new: Value, old: Value) -> Value:
        return apply("complex", *(new if name == side else apply(name, old) for name in ("real", "imag")))

    lens = _lens(array, dtype, partial(apply, side), encode, resizes=False)
    lens.offset = dtype.itemsize if side == "imag" else 0
    return lens.whole()


def _lens(
    array: Array,
    dtype: DType,
    decode: Callable[[Value], Value],
    encode: Callable[[Value, Value], Value],
    *,
    resizes: bool,
) -> Lens:
    padded, true = [step * array.storage.unit for step in array.steps], [*array.byte_strides]
    if resizes:
        padded[-1] = true[-1] = dtype.itemsize
    strides, unit = in_units(array.dims, padded, dtype.itemsize)
    lens = Lens(array, decode, encode, strides, true)
    lens.dtype, lens.unit = dtype, unit
    lens.merge = None if resizes else encode
    return lens


def _reinterpreted(old: DType, new: DType, value: Value) -> Value:
    """Reinterpret a value's bytes. Graph values are in this machine's byte order, whatever the memory's is."""
    value = same_bytes(value if old.isnative else swapped_bytes(value), native(new))
    return value if new.isnative else swapped_bytes(value)


def swapped_bytes(value: Value) -> Value:
    if value.dtype.kind == "c":
        return apply("complex", *(swapped_bytes(apply(side, value)) for side in ("real", "imag")))
    if value.dtype.itemsize == 1:
        return value
    bits = _unsigned(value)
    swapped = constant(0, bits.dtype)
    for shift in range(0, 8 * bits.dtype.itemsize, 8):
        byte = apply("bitwise_and", apply("right_shift", bits, shift), 0xFF)
        swapped = apply("bitwise_or", apply("left_shift", swapped, 8), byte)
    return bitcast(swapped, value.dtype)


def same_bytes(value: Value, dtype: DType) -> Value:
    """Reinterpret a value's bytes, little-endian, as another dtype. A change of size scales the last axis."""
    if not value.shape and "c" in (value.dtype.kind, dtype.kind):
        return reshape(same_bytes(reshape(value, (1,)), dtype), ())
    if value.dtype.kind == "c":
        value = _interleaved(apply("real", value), apply("imag", value))
    bits = _resized(_unsigned(value), np.dtype(f"u{component(dtype).itemsize}"))
    parts = cast(bits, BOOL) if dtype == BOOL else bitcast(bits, component(dtype))
    if dtype.kind != "c":
        return parts
    pairs = _grouped(parts, 2)
    real, imag = (emit(Index(Schema((Slice(parts.ndim, side, side + 1, 1),))), pairs) for side in (0, 1))
    return reshape(apply("complex", real, imag), pairs.shape[:-1])


def _unsigned(value: Value) -> Value:
    return (cast if value.dtype == BOOL else bitcast)(value, np.dtype(f"u{value.dtype.itemsize}"))


def _spread(value: Value, copies: int) -> Value:
    return broadcast(reshape(value, (*value.shape, 1)), (*value.shape, copies))


def _merged(value: Value) -> Value:
    return reshape(value, (*value.shape[:-2], extents.size(value.shape[-2:])))


def _grouped(value: Value, size: int) -> Value:
    *outer, length = value.shape
    return reshape(value, (*outer, extents.extent(apply("floor_divide", dim_value(length), size)), size))


def _interleaved(even: Value, odd: Value) -> Value:
    shape = (*even.shape, 2)
    return _merged(where(cast(iota(shape, even.ndim), BOOL), _spread(odd, 2), _spread(even, 2)))


def _resized(bits: Value, dtype: DType) -> Value:
    narrow, wide = sorted((bits.dtype, dtype), key=lambda kind: kind.itemsize)
    copies = wide.itemsize // narrow.itemsize
    if copies == 1:
        return bits
    pieces = _spread(bits, copies) if dtype == narrow else cast(_grouped(bits, copies), wide)
    shifts = cast(apply("multiply", iota(pieces.shape, pieces.ndim - 1), 8 * narrow.itemsize), wide)
    if dtype == narrow:
        return _merged(cast(apply("right_shift", pieces, shifts), narrow))
    return emit(Reduce("bitwise_or", (pieces.ndim - 1,)), apply("left_shift", pieces, shifts))
