"""Recipes for arrays. One that shares memory with an input or another result is a view, with NumPy's strides."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.graph import capacity, is_static
from ixir.frontend.ir.primitives import literal, reshape, transpose
from ixir.frontend.ir.strides import is_nested
from ixir.frontend.memory.host import view_at
from ixir.frontend.mirror.inputs import Binding
from ixir.frontend.mirror.outputs import CallOutputs, Outputs, Recipe
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.extents import size
from ixir.frontend.tracing.lens import Lens
from ixir.frontend.tracing.reshaping import Detached
from ixir.frontend.tracing.storage import Storage

# The recipe for an address: an array, and the bytes from its first element.
Address: TypeAlias = Callable[[CallOutputs], tuple[NDArray, int]]


class OutputAliasing:
    """Makes the recipes for arrays, so that two of them share memory exactly where NumPy's would.

    Storage that several results show is one output, and an input's is the caller's own array.
    """

    def __init__(self, outputs: Outputs, bindings: Iterable[Binding]) -> None:
        self._outputs, self._bindings = outputs, {binding.storage: binding for binding in bindings}
        self._memories: dict[Storage, Address] = {}
        self.views: Counter[Storage] = Counter()  # the results that show each storage, all counted before any recipe
        self.plain: dict[int, int] = {}  # by id, the arrays that are an output as it is
        self.scalars: dict[int, int] = {}  # and those that are the one element of an output

    def recipe(self, array: Array) -> Recipe:
        storage, dtype, writeable = array.storage, array.dtype, array.writeable
        if array.is_scalar:
            position = self.scalars[id(array)] = self._outputs.add(array.value)
            return lambda call: call.outputs[position][()]
        is_shared = any(held in self._bindings or self.views[held] > 1 for held in storage.lineage())
        if is_shared or storage.frozen is not None or not is_nested(array.dims, array.steps):
            return self._view(array)
        # Nothing else can see this memory, so compute only the view's own elements.
        position = self._outputs.add(array.value, None if storage.gathered else array.order)
        most = capacity(array.dims) * dtype.itemsize
        if is_static(array.dims) and dtype.isnative and writeable:
            self.plain[id(array)] = position
            return lambda call: call.outputs[position]

        def finish(call: CallOutputs) -> NDArray:
            # A result is copied if it would keep a much larger buffer alive.
            output = call.outputs[position]
            held = getattr(output.base, "nbytes", 0) if isinstance(output, np.ndarray) else most
            is_wasteful = 2 * output.size * dtype.itemsize < held
            result = output.astype(dtype, copy=is_wasteful or not output.flags.forc)
            result.flags.writeable = writeable
            return result

        return finish

    def _view(self, array: Array) -> Recipe:
        address, dtype, writeable = self._address(array), array.dtype, array.writeable
        dims = [*map(self._outputs.integer, array.dims)]
        strides = [*map(self._outputs.integer, array.byte_strides)]
        is_frozen = self._outputs.integer(array.storage.frozen or 0)

        def build(call: CallOutputs) -> NDArray:
            base, first = address(call)
            shape = [dim(call) for dim in dims]
            steps = [stride(call) for stride in strides]
            return view_at(base, first if all(shape) else 0, shape, steps, dtype, writeable and not is_frozen(call))

        return build

    def _address(self, array: Array, offset: int = 0) -> Address:
        """Return where an array's first element lies, or the byte `offset` further on."""
        storage = array.storage
        if storage not in self._memories:
            self._memories[storage] = self._memory(storage)
        memory, first = self._memories[storage], self._outputs.integer(array.layout.in_bytes(storage)[0])

        def address(call: CallOutputs) -> tuple[NDArray, int]:
            base, start = memory(call)
            return base, start + first(call) + offset

        return address

    def _memory(self, storage: Storage) -> Address:
        """Return where a storage begins: in an input, in the array under a lens, or in an output of its own."""
        if binding := self._bindings.get(storage):
            callers_register = binding.callers_register
            return lambda call: (call.objects[callers_register], 0)
        if isinstance(storage, Detached) and (
            storage.root in self._bindings or self.views[storage.root] > self.views[storage]
        ):
            raise storage.refusal("returning")
        if not isinstance(storage, Lens):
            return self._own_memory(storage)
        seen = self._address(storage.parent, storage.offset)
        if literal(storage.is_view):
            return seen
        is_view, copy = self._outputs.integer(storage.is_view), self._own_memory(storage)
        return lambda call: seen(call) if is_view(call) else copy(call)

    def _own_memory(self, storage: Storage) -> Address:
        """Add an output with the storage's elements in their order, and no padding between them."""
        value, order, dtype = storage.value, storage.order, storage.dtype
        if is_static(value.shape[axis] for axis in order[1:]):
            position = self._outputs.add(value, order)
        else:
            position = self._outputs.add(reshape(transpose(value, order), (size(value.shape),)))

        def memory(call: CallOutputs) -> tuple[NDArray, int]:
            if call.outputs[position].dtype != dtype:
                call.outputs[position] = call.outputs[position].byteswap(inplace=True).view(dtype)
            return call.outputs[position], 0

        return memory
