"""Recipes that build real Python objects from a program's outputs: results, and what effects store."""

from __future__ import annotations

import types
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from itertools import chain
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from ixir.frontend.control.either import Either
from ixir.frontend.dtypes import NDArray
from ixir.frontend.errors import Location, refusal
from ixir.frontend.graph import Extent, Value, capacity, is_static
from ixir.frontend.memory import view_at
from ixir.frontend.mirror.assembled import Assembled
from ixir.frontend.mirror.classes import rebuild
from ixir.frontend.mirror.containers import stored_items
from ixir.frontend.mirror.effects import Effect
from ixir.frontend.mirror.libraries import Forbidden, is_immutable, library_twin, original
from ixir.frontend.mirror.mirror import Mirror
from ixir.frontend.numpy.attributes import Flags, Flat
from ixir.frontend.primitives import literal, reshape, transpose
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.cell import Cell
from ixir.frontend.tracing.extents import Offset, size
from ixir.frontend.tracing.lens import Lens
from ixir.frontend.tracing.numbers import Number
from ixir.frontend.tracing.order import Order, is_nested
from ixir.frontend.tracing.standin import MARK


class Call:
    """What one call has to build from."""

    __slots__ = ("built", "objects", "outputs")

    def __init__(self, outputs: list[NDArray], objects: list[Any]) -> None:
        self.outputs = outputs
        self.objects = objects  # by slot
        self.built: dict[int, Any] = {}  # an object that occurs twice is built once


Replay: TypeAlias = Callable[[Call], None]
Recipe: TypeAlias = Callable[[Call], Any]
# Gives a place in memory: an array, and the bytes from its first element.
Placed: TypeAlias = Callable[[Call], tuple[NDArray, int]]


def _parts(item: Any, mirror: Mirror) -> list[Any]:
    if isinstance(item, Assembled):
        return item.parts()
    if isinstance(item, Either):
        return list(item.alternatives)
    if isinstance(item, slice):
        return [item.start, item.stop, item.step]
    if isinstance(item, tuple | list | set):
        return list(item)
    attributes = vars(item).values() if type(item) in mirror.classes.originals else ()
    return [*attributes, *chain.from_iterable(stored_items(item) if isinstance(item, dict) else ())]


def leaf_values(item: Any, mirror: Mirror, around: tuple[int, ...] = ()) -> list[Value]:
    """The traced values in a result, in order. One whose type depends on data gives its tag and each alternative."""
    if isinstance(item, Array | Number):
        return [item.value]
    parts = [] if id(item) in around else _parts(item, mirror)
    tag = [item.tag] if isinstance(item, Either) else []
    return [*tag, *(value for part in parts for value in leaf_values(part, mirror, (*around, id(item))))]


class Results:
    def __init__(self, mirror: Mirror, roots: list[Any], location: Location) -> None:
        """`roots` are all the objects that recipes will be asked for."""
        self._mirror, self._location = mirror, location
        self.values: list[Value] = []
        self.orders: list[Order] = []
        self._bindings = {binding.cell: binding for binding in mirror.inputs.bindings}
        self._recipes: dict[int, Recipe] = {}
        self._plain: dict[int, int] = {}
        self._memories: dict[Cell, Placed] = {}
        self._occurrences: Counter[int] = Counter()
        self._views: Counter[Cell] = Counter()
        self._count(roots, set())

    @property
    def cells(self) -> Collection[Cell]:
        """The memory that the results hold."""
        return self._views.keys()

    def _parts(self, item: Any) -> list[Any]:
        return _parts(item, self._mirror) if self._mirror.origin(item) is None else []

    def _count(self, item: Any, around: set[int]) -> None:
        if id(item) in around:
            raise refusal("a result that contains itself", "Return a tree of containers.", self._location)
        self._occurrences[id(item)] += 1
        if self._occurrences[id(item)] > 1:
            return
        if isinstance(item, Array):
            self._views.update(item.cell.lineage())
        for part in self._parts(item):
            self._count(part, around | {id(item)})

    def shortcut(self, item: Any) -> Callable[[list[NDArray]], Any] | None:
        """What an item's recipe does, where it needs no more than one of the outputs as it is."""
        if item is None:
            return lambda outputs: None
        return itemgetter(self._plain[id(item)]) if id(item) in self._plain else None

    def replay(self, effect: Effect) -> Replay:
        slot, apply, arguments = effect.target.slot, effect.apply, [*map(self.recipe, effect.arguments)]
        return lambda call: apply(call.objects[slot], *[argument(call) for argument in arguments])

    def recipe(self, item: Any) -> Recipe:
        key = id(item)
        if self._occurrences[key] < 2 or is_immutable(item):
            return self._new_recipe(item)
        if key not in self._recipes:
            build = self._new_recipe(item)

            def once(call: Call) -> Any:
                if key not in call.built:
                    call.built[key] = build(call)
                return call.built[key]

            self._recipes[key] = once
        return self._recipes[key]

    def _new_recipe(self, item: Any) -> Recipe:
        if isinstance(item, Either):
            tag, options = self._integer(item.tag), [*map(self.recipe, item.alternatives)]
            return lambda call: options[tag(call)](call)
        if source := self._mirror.origin(item):
            slot = source.slot
            return lambda call: call.objects[slot]
        if isinstance(item, Number):
            position = self._output(item.value)
            return lambda call: call.outputs[position].item()
        if isinstance(item, Array):
            return self._array(item)
        if isinstance(item, np.ndarray):
            return lambda call: item.copy("K")
        if isinstance(item, str) and MARK in item:
            raise refusal(
                "a string made from a traced value",
                "Return the value, and format it outside.",
                self._location,
            )
        originals = self._mirror.classes.originals
        if make := _constructor(item, originals.get(type(item))):
            parts = [self.recipe(part) for part in self._parts(item)]
            return lambda call: make([part(call) for part in parts])
        real = originals.get(item, item) if isinstance(item, type) else original(item)
        is_traced = isinstance(item, Forbidden | Flags | Flat | types.FunctionType)
        if is_traced or (real is item and library_twin(real, "") is not real):
            raise refusal(
                f"a {type(item).__name__} that outlives the call",
                "Return or store only arrays, numbers, strings, containers and instances of your own classes.",
                self._location,
            )
        return lambda call: real

    def _output(self, value: Value, order: Order | None = None) -> int:
        self.values.append(value)
        self.orders.append(tuple(range(value.ndim)) if order is None else order)
        return len(self.values) - 1

    def _integer(self, number: Offset | Extent) -> Recipe:
        if isinstance(number, int):
            return lambda call: number
        position = self._output(number.count if isinstance(number, Extent) else number)
        return lambda call: int(call.outputs[position])

    def _array(self, array: Array) -> Recipe:
        cell, dtype, writeable = array.cell, array.dtype, array.writeable
        if array.is_scalar:
            position = self._output(array.value)
            return lambda call: call.outputs[position][()]
        is_shared = any(held in self._bindings or self._views[held] > 1 for held in cell.lineage())
        if is_shared or cell.frozen is not None or not is_nested(array.dims, array.steps):
            return self._view(array)
        # Nothing else can see this memory, so compute only the view's own elements.
        position = self._output(array.value, None if cell.gathered else array.order)
        room = capacity(array.dims)
        if is_static(array.dims) and dtype.isnative and writeable:
            self._plain[id(array)] = position
            return lambda call: call.outputs[position]

        def finish(call: Call) -> NDArray:
            output = call.outputs[position]
            result = output.astype(dtype, copy=2 * output.size < room or not output.flags.forc)
            result.flags.writeable = writeable
            return result

        return finish

    def _view(self, array: Array) -> Recipe:
        place, dtype, writeable = self._place(array), array.dtype, array.writeable
        dims, strides = ([*map(self._integer, numbers)] for numbers in (array.dims, array.byte_strides))
        is_frozen = self._integer(array.cell.frozen or 0)

        def build(call: Call) -> NDArray:
            (base, first), shape = place(call), [dim(call) for dim in dims]
            steps = [stride(call) for stride in strides]
            return view_at(base, first if all(shape) else 0, shape, steps, dtype, writeable and not is_frozen(call))

        return build

    def _place(self, array: Array, offset: int = 0) -> Placed:
        """Where an array's first element lies, or the byte `offset` further on."""
        cell = array.cell
        if cell not in self._memories:
            self._memories[cell] = self._memory(cell)
        memory, first = self._memories[cell], self._integer(array.layout.in_bytes(cell)[0])

        def place(call: Call) -> tuple[NDArray, int]:
            base, start = memory(call)
            return base, start + first(call) + offset

        return place

    def _memory(self, cell: Cell) -> Placed:
        if binding := self._bindings.get(cell):
            home = binding.home
            return lambda call: (call.objects[home], 0)
        if not isinstance(cell, Lens):
            return self._own_memory(cell)
        seen = self._place(cell.parent, cell.offset)
        if literal(cell.is_view):
            return seen
        is_view, copy = self._integer(cell.is_view), self._own_memory(cell)
        return lambda call: (seen if is_view(call) else copy)(call)

    def _own_memory(self, cell: Cell) -> Placed:
        """An output with the cell's elements in their order, and no room between them."""
        value, order, dtype = cell.value, cell.order, cell.dtype
        if is_static(value.shape[axis] for axis in order[1:]):
            position = self._output(value, order)
        else:
            position = self._output(reshape(transpose(value, order), (size(value.shape),)))

        def memory(call: Call) -> tuple[NDArray, int]:
            if call.outputs[position].dtype != dtype:
                call.outputs[position] = call.outputs[position].byteswap(inplace=True).view(dtype)
            return call.outputs[position], 0

        return memory


def _constructor(item: Any, cls: type | None) -> Callable[[list[Any]], Any] | None:
    """How to make a container or an instance of `cls` again from its parts."""
    if isinstance(item, Assembled):
        return item.assembler()
    kind: Any = cls or type(item)
    if isinstance(item, tuple):
        return tuple if kind is tuple else lambda parts: tuple.__new__(kind, parts)
    if cls is not None:
        names = list(vars(item))
        return lambda parts: rebuild(kind, dict(zip(names, parts)), _paired(parts[len(names) :]))
    if isinstance(item, dict):
        factory = [original(item.default_factory)] if isinstance(item, defaultdict) else []
        return lambda parts: kind(*factory, _paired(parts))
    if kind is slice:
        return lambda parts: slice(*parts)
    return kind if kind in (list, set) else None


def _paired(parts: list[Any]) -> dict[Any, Any]:
    return dict(zip(parts[::2], parts[1::2]))
