"""Turning what the user passes, such as lists, numbers and shapes, into traced arrays and graph values."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence, Set
from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import INT64, DType, native
from ixir.frontend.ir.graph import Dim, Shape, Value
from ixir.frontend.ir.primitives import (
    Empty,
    Index,
    Schema,
    Slice,
    Update,
    apply,
    broadcast,
    cast,
    constant,
    reshape,
)
from ixir.frontend.ir.strides import order_like
from ixir.frontend.tracing import extents, tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.extents import Offset
from ixir.frontend.tracing.float_errors import checked_cast
from ixir.frontend.tracing.length_history import bound_for
from ixir.frontend.tracing.numbers import Number, WideInt, kind_of, to_integer
from ixir.frontend.tracing.specialisation import FEW_SIZES, Specialiser, can_specialise, concrete, specialise
from ixir.frontend.tracing.tracer import Tracer

_LARGEST_FREE = 1 << 56


class PackedNumber(Number):
    """An element of a long list of numbers. The list enters the program as one array, its `pack`."""

    __slots__ = ("position",)

    def __init__(self, kind: type, pack: Value, position: int) -> None:
        super().__init__(kind, pack)
        self.position = position

    @property
    def pack(self) -> Value:
        return self._value

    def concrete(self, use: str) -> Any:
        return concrete(self.pack, use)[self.position].item()

    @property
    def value(self) -> Value:
        part = Slice(0, self.position, self.position + 1, 1)
        return reshape(emit(Index(Schema((part,))), super().value), ())


def tracers_in(item: Any) -> Iterator[Tracer]:
    return tree.find(item, Tracer)


def is_traced(item: Any) -> bool:
    return tree.holds(item, Tracer)


def plain(item: Any) -> Any:
    """Return nested sequences as real lists. NumPy's native code cannot read a mirrored list."""
    if isinstance(item, list | tuple) and any(isinstance(part, list | tuple) for part in item):
        return [plain(part) for part in item]
    return list(item) if isinstance(item, list) and type(item) is not list else item


def as_array(item: Any, dtype: Any = None) -> Array:
    """Convert as `np.asarray` does, except that a traced NumPy scalar stays one."""
    if isinstance(item, Array):
        if dtype is None or item.dtype == dtype:
            return item
        array = Array.of(checked_cast(item.value, native(dtype)), item.order)
    elif isinstance(item, Number):
        array = Array.of(item.value if dtype is None else element(item, native(dtype)))
    elif is_traced(item):
        array = Array.of(_stacked(item, None if dtype is None else native(dtype)))
    else:
        return _constant_array(item, dtype)
    array.storage.dtype = array.dtype if dtype is None else np.dtype(dtype)
    return array


def _constant_array(item: Any, dtype: Any) -> Array:
    if isinstance(item, np.ndarray) and type(item) not in (np.ndarray, np.memmap):
        raise refusal(f"a {type(item).__name__}", "Pass a plain ndarray, such as np.asarray(x) or x.filled().")
    data = np.asarray(plain(item), dtype)
    array = Array.of(constant(data), order_like(data.shape, tuple(s // data.itemsize for s in data.strides)))
    array.storage.dtype = data.dtype
    return array


def _common_dtype(items: Sequence[Any]) -> DType:
    def dtypes(item: Any) -> set[DType]:
        if isinstance(item, Tracer):
            return {item.graph_type.dtype}
        if is_traced(item):
            return set().union(*map(dtypes, item))
        return {np.asarray(plain(item)).dtype}

    if not isinstance(items, list | tuple):
        raise refusal(f"an array made from a {type(items).__name__}", "Pass a list of arrays or numbers.")
    return native(np.result_type(*dtypes(items)))


def _whole_pack(items: Any) -> Value | None:
    """Return the array that a list entered the program as, if the list is unchanged."""
    first = items[0] if isinstance(items, list | tuple) else None
    if not isinstance(first, PackedNumber) or first.pack.shape != (len(items),):
        return None
    pack = first.pack
    in_order = (type(item) is PackedNumber and item.pack is pack and item.position == i for i, item in enumerate(items))
    return pack if all(in_order) else None


def _stacked(items: Sequence[Any], dtype: DType | None) -> Value:
    if (pack := _whole_pack(items)) is not None:
        dtype = pack.dtype if dtype is None else dtype
        return to_integer(pack, dtype) if dtype.kind in "iu" else checked_cast(pack, dtype)
    dtype = _common_dtype(items) if dtype is None else dtype
    rows = [as_array(item, dtype).value for item in items]
    shape = rows[0].shape
    stacked = emit(Empty((len(rows), *shape), dtype))
    message = "setting an array element with a sequence: the lengths {} and {} differ"
    for position, row in enumerate(rows):
        if row.ndim != len(shape):
            raise ValueError("setting an array element with a sequence: the shape is inhomogeneous")
        for have, want in zip(row.shape, shape):
            extents.require_equal(have, want, ValueError, message)
        place = Schema((Slice(0, position, position + 1, 1),))
        stacked = emit(Update(place), stacked, reshape(broadcast(row, shape), (1, *shape)))
    return stacked


def element(item: Any, dtype: DType) -> Value:
    """Convert a Python number as NumPy does to store it in an array of this dtype, with the same errors."""
    if not isinstance(item, Number):
        return constant(item, dtype)
    if isinstance(item, WideInt) and (dtype == np.uint64 or dtype.kind in "fc"):
        return item.bits.unsigned() if dtype.kind == "u" else checked_cast(item.bits.as_float(), dtype)
    if item.kind is complex and dtype.kind in "iuf":
        raise TypeError(f"cannot convert a complex number to {dtype}")
    if dtype.kind in "iu":
        return to_integer(item.value, dtype)
    # NumPy takes an int to a narrow float by way of a Python float.
    return checked_cast(cast(item.value, np.dtype(float)) if item.kind is int else item.value, dtype)


def is_integer(item: Any) -> bool:
    """Return whether `operator.index` takes the item, traced or not."""
    if isinstance(item, (Array, np.ndarray)):
        return not item.ndim and item.dtype.kind in "iu"
    return kind_of(item) in (int, bool) if kind_of(item) else hasattr(type(item), "__index__")


def as_offset(item: Any) -> Offset:
    """Convert an integer to an int, or to an int64 scalar if it is known only at run time."""
    if not isinstance(item, Tracer):
        return operator.index(item)
    if not is_integer(item):
        raise TypeError(f"{item.real_type.__name__!r} object cannot be interpreted as an integer")
    value = item.value
    if value.is_constant:
        return operator.index(item)
    if value.dtype == np.uint64:
        value = apply("minimum", value, 2**63 - 1)
    return cast(value, INT64)


def as_dim(item: Any) -> Dim:
    """Convert a length that the user asks for. Unless free lengths give it, it is static if it can be specialised."""
    count = as_offset(item)
    if isinstance(count, Value) and follows_free_lengths(count):
        return _free_dim(count)
    if isinstance(count, Value) and (contents := specialise(count)) is not None:
        count = int(contents)
    if isinstance(count, Value):
        check(apply("greater_equal", count, 0), ValueError, "negative dimensions are not allowed")
        return extents.reserve(count)
    if count < 0:
        raise ValueError("negative dimensions are not allowed")
    return count


def follows_free_lengths(count: Value) -> bool:
    """Return whether an array's length depends on free lengths and on no data. Its integers may become free too."""
    if count.is_size or not can_specialise(count):
        return count.is_size
    specialiser = current().state(Specialiser)
    inputs = specialiser.inputs_of(count)
    low, high = count.interval or (0, _LARGEST_FREE)
    for source in inputs if high - low >= FEW_SIZES else ():
        specialiser.examples[source].gives_a_size()
    return any(source.is_size for source in inputs)


def _free_dim(count: Value) -> Dim:
    check(apply("greater_equal", count, 0), ValueError, "negative dimensions are not allowed")
    if count.interval and count.interval[1] < _LARGEST_FREE:
        return extents.extent(count)
    if not current().state(Specialiser).guards_outcomes:
        return extents.extent(count, _LARGEST_FREE)
    # Intervals say nothing of `int(0.8 * n)`, so a guard gives it a bound.
    most = bound_for(max(int(current().state(Specialiser).example(count)), 1))
    concrete(apply("less_equal", count, most), "a length")
    return extents.extent(count, most)


def as_sequence(item: Any) -> list[Any]:
    """Convert an integer, or a sequence of them, to a list."""
    return [item] if is_integer(item) or kind_of(item) else list(item)


def not_bool(item: Any) -> Any:
    """Return an axis or a shape unchanged, but reject a bool in it, as NumPy's native functions do."""
    if any(kind_of(part) is bool for part in (item if isinstance(item, list | tuple) else [item])):
        raise TypeError("an integer is required, not a bool")
    return item


def as_shape(item: Any) -> Shape:
    if isinstance(item, Set | dict):
        raise TypeError(f"expected a sequence of integers or a single integer, got a {item.__class__.__name__}")
    return tuple(map(as_dim, as_sequence(item)))


def as_axis(axis: Any, ndim: int) -> int:
    return int(np.lib.array_utils.normalize_axis_index(operator.index(axis), ndim))


def as_axes(axes: Any, ndim: int) -> tuple[int, ...]:
    return tuple(np.lib.array_utils.normalize_axis_tuple([*map(operator.index, as_sequence(axes))], ndim))
