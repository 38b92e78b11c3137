"""Views that no layout describes, such as `x.real`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ixir.frontend.errors import refusal
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import broadcast, constant
from ixir.frontend.ir.strides import Strides, is_nested
from ixir.frontend.tracing.access import Access
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.extents import Offset
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.storage import Storage


class Lens(Storage):
    """Storage without memory of its own: a read decodes the parent array, and a write encodes into all of it.

    The elements are `decode(parent)`, and a write stores `encode(new, parent)`.
    """

    parent: Array
    offset = 0  # in bytes, from the parent's first element to this one's

    def __init__(
        self,
        parent: Array,
        decode: Callable[[Value], Value],
        encode: Callable[[Value, Value], Value],
        strides: Strides,
        byte_strides: Sequence[Offset],
    ) -> None:
        super().__init__(decode(parent.value), strides)
        # The user's own object may yet be given another shape.
        self.parent = Array(parent.storage, parent.layout, writeable=parent.writeable)
        self.frozen = parent.storage.frozen
        self.is_view = constant(True)  # see `Reshaped`
        self._decode, self._encode, self._byte_strides = decode, encode, tuple(byte_strides)

    @property
    def value(self) -> Value:
        return self._decode(self.parent.value)

    @value.setter
    def value(self, new: Value) -> None:
        self._store(new)

    def _store(self, new: Value) -> None:
        parent = self.parent
        if not is_nested(parent.dims, parent.steps):
            raise refusal("this write through a view of an array that overlaps itself", "Write to the array itself.")
        Access(parent.storage, parent.layout).write(broadcast(self._encode(new, parent.value), parent.dims))

    @property
    def byte_strides(self) -> tuple[Offset, ...]:
        return self._byte_strides

    def whole(self) -> Array:
        """Return the array that shows all of this lens."""
        return Array(self, Layout.whole(self), writeable=self.parent.writeable)
