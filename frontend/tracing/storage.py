"""Storage: what the views of one array share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ixir.frontend.errors import internal
from ixir.frontend.ir.dtypes import DType
from ixir.frontend.ir.graph import Shape, Value, bound, is_static
from ixir.frontend.ir.strides import Order, Strides, is_contiguous, order_like
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.budget import spend
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.extents import Offset

if TYPE_CHECKING:
    from ixir.frontend.tracing.array import Array


@internal
class Storage:
    """The memory that some views share, as the graph value that it holds now.

    A write rebinds `value` to a new value of the same type, so the graph stays pure and every view sees the write.
    """

    # For a lens, which has no memory of its own: the array that it shows.
    parent: Array | None = None
    # For a lens with one element for each of its parent's: `merge(new, old)` gives the parent's elements after a write.
    merge: Callable[[Value, Value], Value] | None = None
    # Where only the run knows whether the memory is read-only: true if it is.
    frozen: Value | None = None
    # For an input with free axes, which may have gaps: the strides of the caller's array, in bytes.
    given_strides: tuple[Offset, ...] | None = None

    def __init__(self, value: Value, strides: Strides, *, external: bool = False) -> None:
        self.trace = current()
        spend(self.trace)
        self.serial = self.trace.storages  # numbers the storages in the order of their creation
        self.reads = 0
        self.trace.storages += 1
        self._value = value
        self.shape: Shape = value.shape
        # These count each run-time length as its bound.
        self.strides = strides
        self.unit = value.dtype.itemsize  # the unit of the strides, in bytes
        # The dtype that the user sees, which may be byte-swapped.
        self.dtype: DType = value.dtype
        # Whether the caller owns the memory. Then even a write of every element is an update.
        self.external = external
        # Whether the strides are only a by-product of NumPy's advanced indexing, not worth returning.
        self.gathered = False

    @property
    def value(self) -> Value:
        current(self.trace)
        self.reads += 1
        return self._value

    @value.setter
    def value(self, new: Value) -> None:
        spend(current(self.trace))
        self.trace.record_write(self)
        self._value = new

    def reset(self, value: Value) -> None:
        """Rebind the value without recording a write, on entering or leaving a region."""
        self._value = value

    @property
    def order(self) -> Order:
        return order_like(self.shape, self.strides)

    @property
    def is_dense(self) -> bool:
        return is_static(self.shape) and is_contiguous(self.shape, self.strides, self.order)

    @property
    def byte_strides(self) -> tuple[Offset, ...]:
        """The strides that NumPy's array has."""
        if self.given_strides is not None:
            return self.given_strides
        if is_static(self.shape):
            return tuple(stride * self.unit for stride in self.strides)
        order = self.order
        tails = dict(zip(order[::-1], extents.tails(tuple(self.shape[axis] for axis in order), self.unit)))
        return tuple(tails[axis] for axis in range(len(order)))

    @property
    def has_true_strides(self) -> bool:
        """Whether `strides` are NumPy's in every run, so that they can say what aliases."""
        axes = zip(self.shape, self.strides, self.byte_strides)
        return all(bound(dim) <= 1 or stride * self.unit == true for dim, stride, true in axes)

    def lineage(self) -> Iterator[Storage]:
        """Yield this storage, and then each one that it is a lens on."""
        yield self
        if self.parent is not None:
            yield from self.parent.storage.lineage()

    @property
    def root(self) -> Storage:
        """The storage that has the memory, behind any lenses."""
        return self if self.parent is None else self.parent.storage.root
