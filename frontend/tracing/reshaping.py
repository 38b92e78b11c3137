"""Deciding whether a reshape is a view or a copy, which may depend on run-time lengths."""

from __future__ import annotations

from functools import partial, reduce

from ixir.frontend.errors import TraceError, refusal
from ixir.frontend.ir.graph import Shape, Value, is_static
from ixir.frontend.ir.primitives import apply, constant, dim_value, literal, reshape, where
from ixir.frontend.ir.strides import Strides, dense_strides, is_contiguous
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.extents import Offset, advance, offset, product, tails
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.lens import Lens
from ixir.frontend.tracing.sizes import canonical, decided, require_static
from ixir.frontend.tracing.storage import Storage

_CHOSEN_RESHAPE = "a reshape to run-time lengths, of an array that a loop or a branch has chosen"
_both, _either = partial(apply, "logical_and"), partial(apply, "logical_or")


def view_or_copy(array: Array, shape: Shape, is_view: Value) -> Array:
    """Reshape an array in C order. The result shares its memory in the runs where `is_view` holds."""
    is_view = decided(canonical(is_view))
    if literal(is_view) is False:
        return array.copied(reshape(array.value, shape))
    if literal(is_view) and (layout := array.layout.reshaped(array.storage, shape)):
        return array.viewed(layout)
    storage = Reshaped(array, shape, is_view)
    return Array(storage, Layout.whole(storage), writeable=array.writeable or not literal(is_view))


class Reshaped(Lens):
    """A lens in the runs where `is_view` holds, and a copy in the others."""

    def __init__(self, parent: Array, shape: Shape, is_view: Value) -> None:
        self._copy = Array.of(reshape(parent.value, shape))
        super().__init__(
            parent,
            partial(reshape, shape=shape),
            lambda new, old: where(is_view, reshape(new, old.shape), old),
            dense_strides(shape),
            _strides_after(parent, shape, is_view),
        )
        self.dtype, self.is_view = parent.dtype, is_view
        if not parent.writeable:
            self.frozen = is_view
        elif self.frozen is not None:
            self.frozen = _both(is_view, self.frozen)
        # While the parent and the copy hold these, the copy is right in every run.
        self._agreed = parent.storage.value, self._copy.storage.value

    @property
    def value(self) -> Value:
        parent, copy = self.parent.storage.value, self._copy.storage.value
        if self._agreed == (parent, copy):
            return copy
        return where(self.is_view, super().value, copy)

    @value.setter
    def value(self, new: Value) -> None:
        if current().regions:  # each write would copy the whole array
            require_static(self.parent.dims[1:])
        if self.parent.writeable:
            self._store(new)
        self._copy.storage.value = new
        self._agreed = self.parent.storage.value, new


class Detached(Storage):
    """A copy that replaces a view, as when a `Reshaped` leaves its region. A write to either side is refused."""

    parent: Array

    def __init__(self, value: Value, strides: Strides, original: Storage, what: str = _CHOSEN_RESHAPE) -> None:
        super().__init__(value, strides)
        self._what = what
        self.parent, self._seen = Array(original, Layout.whole(original)), original.value

    @property
    def value(self) -> Value:
        if self.parent.storage.value is not self._seen:
            raise self.refusal("a write to the array behind")
        return super().value

    @value.setter
    def value(self, new: Value) -> None:
        raise self.refusal("a write through")

    def refusal(self, use: str) -> TraceError:
        return refusal(f"{use} {self._what}", "Take a copy of it.")


def _equal(a: Offset, b: Offset) -> Value:
    x, y = canonical(dim_value(a)), canonical(dim_value(b))
    return constant(True) if a == b or x is y else apply("equal", x, y)


def _is_fixed(array: Array, *shapes: Shape) -> bool:
    """Return whether the place of each element is known while tracing."""
    return is_static(sum(shapes, array.dims)) and array.storage.has_true_strides


def is_unbroken(array: Array) -> Value:
    """Emit the test that an array is C-contiguous."""
    if _is_fixed(array):
        return constant(is_contiguous(array.dims, array.steps))
    *expected, total = tails(array.dims, array.dtype.itemsize)
    axes = zip(array.dims[::-1], array.byte_strides[::-1], expected)
    fits = [_either(_equal(dim_value(dim), 1), _equal(stride, dense)) for dim, stride, dense in axes]
    return _either(reduce(_both, fits, constant(True)), _equal(total, 0))


def can_view(array: Array, shape: Shape) -> Value:
    """Emit the test that a reshape needs no copy.

    NumPy's rule: wherever the array's memory is not contiguous across two axes, the new shape has a boundary too.
    """
    if array.layout.reshaped(array.storage, shape):
        return constant(True)
    if _is_fixed(array, shape):
        return constant(False)
    boundaries, fits, expected = tails(shape), constant(True), dim_value(0)
    for dim, stride, tail in zip(array.dims[::-1], array.byte_strides[::-1], tails(array.dims)):
        is_unit = _equal(dim_value(dim), 1)
        reasons = [is_unit, _equal(stride, expected), *(_equal(tail, boundary) for boundary in boundaries)]
        fits = _both(fits, reduce(_either, reasons))
        expected = where(is_unit, expected, dim_value(product(stride, dim)))
    return reduce(_either, [is_unbroken(array), fits, _equal(boundaries[-1], 0)])


def _strides_after(array: Array, shape: Shape, is_view: Value) -> list[Offset]:
    """Return the byte strides of a reshape.

    In a view, an axis's stride is the distance to the element that lies one tail of the new shape further in C order.
    """
    dense = tails(shape, array.dtype.itemsize)[-2::-1]
    if literal(unbroken := is_unbroken(array)) or unbroken is is_view:
        return dense
    strides = []
    for position, usual in zip(tails(shape)[-2::-1], dense):
        distance: Offset = 0
        for dim, stride, tail in zip(array.dims[::-1], array.byte_strides[::-1], tails(array.dims)):
            coordinate = apply("remainder", apply("floor_divide", dim_value(position), dim_value(tail)), dim_value(dim))
            distance = advance(distance, 1, product(coordinate, stride))
        strides.append(offset(where(is_view, dim_value(distance), dim_value(usual))))
    return strides
