"""Making the graph's inputs from the arrays and numbers that the function reaches."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ixir.frontend.errors import Restart, internal, refusal
from ixir.frontend.ir.dtypes import DType, NDArray, native
from ixir.frontend.ir.function import Input
from ixir.frontend.ir.graph import Graph, Value
from ixir.frontend.ir.strides import in_units, is_nested
from ixir.frontend.memory.device_array import DeviceArray
from ixir.frontend.memory.host import Group, address, owner, view_at
from ixir.frontend.memory.spec import Spec
from ixir.frontend.mirror.guards import Guards, Source
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import PackedNumber
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.numbers import DTYPES, Number
from ixir.frontend.tracing.reinterpret import view_as
from ixir.frontend.tracing.specialisation import Example, Specialiser
from ixir.frontend.tracing.storage import Storage

# Captured arrays up to this many bytes may be specialised on, at the price of a comparison on each call.
_LARGEST_SPECIALISED = 1 << 16


class MemorySpan(NamedTuple):
    """The memory under arrays that overlap, which enters the program as one flat array."""

    start: int
    size: int  # in bytes
    dtype: DType


@dataclass(eq=False)
class Binding:
    """One input of the graph, and the slots that hold it on each call."""

    value: Value
    description: Input
    slot: int  # the array that the program gets
    home: int  # the caller's array; another slot where the program works on a native, aligned copy
    storage: Storage | None = None

    @property
    def is_written(self) -> bool:
        return self.storage is not None and self.storage.value is not self.value


def memory_key(array: NDArray) -> Hashable:
    return address(array), array.shape, array.strides, array.dtype


def spans_for(arrays: Sequence[NDArray], groups: Sequence[Group]) -> dict[Hashable, MemorySpan]:
    found = {}
    for group in groups:
        members = [arrays[position] for position, _ in group]
        found.update(dict.fromkeys(map(memory_key, members), _span_under(members)))
    return found


def _span_under(members: Sequence[NDArray]) -> MemorySpan:
    edges = [edge for member in members for edge in np.lib.array_utils.byte_bounds(member)]
    start, dtype = min(edges), members[0].dtype
    offsets = [offset for member in members for offset in (address(member) - start, *_strides(member))]
    uniform = all(member.dtype == dtype for member in members) and math.gcd(*offsets) % dtype.itemsize == 0
    if not (uniform or all(member.dtype.isnative for member in members)):
        raise refusal("overlapping byte-swapped arrays of different types", "Copy one of them.")
    return MemorySpan(start, max(edges) - start, dtype if uniform else np.dtype(np.uint8))


def _strides(array: NDArray | Spec) -> list[int]:
    """In bytes. An axis with nothing to step over may have any stride, so call it 0."""
    return [stride if dim > 1 and 0 not in array.shape else 0 for dim, stride in zip(array.shape, array.strides)]


def _native_copy(array: NDArray) -> NDArray:
    return array.astype(native(array.dtype), order="K")


@internal
class Inputs:
    def __init__(self, graph: Graph, guards: Guards) -> None:
        self._graph, self._guards = graph, guards
        self._spans, self._widened = current().memory.spans, current().memory.widened
        self._span_storages: dict[MemorySpan, Storage] = {}
        self.bindings: list[Binding] = []
        self.arrays: list[tuple[Source, Storage]] = []  # each real array, and the input that holds its memory
        self.specialised_on: dict[str, Any] = {}  # the arguments that the program is specialised on

    def array(self, source: Source) -> Array:
        real = self._guards.objects[source.slot]
        self._guards.require_signature(source)
        native(real.dtype)
        is_here = isinstance(real, np.ndarray)  # a Spec and a device array show only their layouts
        span = None if not is_here else self._spans.get(memory_key(real)) or _tangled_span(real)
        sources = [source] if is_here else []
        if is_here and source.path in self._widened:
            sources.append(base := self._base(source))
            members = [real, self._guards.objects[base.slot]]
            span = self._spans.get(memory_key(members[1])) or _span_under(members)
        if span is None:
            storage = self._storage(source)
            array = Array(storage, Layout.whole(storage))
        else:
            array = self._in_span(source, span)
            storage = self._span_storages[span]
        array.writeable = isinstance(real, Spec) or real.flags.writeable
        self.arrays += [(found, storage) for found in sources]
        return array

    def widen(self, storage: Storage) -> None:
        """For `as_strided`: start again where the cell holds only part of the memory that its arrays lie in."""
        held = {source.path: self._guards.objects[source.slot] for source, home in self.arrays if home is storage}
        if paths := [path for path, real in held.items() if owner(real) is not real and path not in self._widened]:
            self._widened.update(paths)
            raise Restart

    def _base(self, source: Source) -> Source:
        """The array's owner, which on a later call must lie around it in the same way."""

        def placement(array: NDArray) -> Hashable:
            base = owner(array)
            return address(array) - address(base), base.shape, base.strides, base.dtype

        seen = placement(self._guards.objects[source.slot])
        self._guards.require(source, lambda array: placement(array) == seen)
        return self._guards.reach(source, owner, source.path)

    def _storage(self, source: Source) -> Storage:
        real = self._guards.objects[source.slot]
        size = real.dtype.itemsize
        direct = real.dtype.isnative and (not isinstance(real, np.ndarray) or real.flags.aligned)
        direct &= math.gcd(*_strides(real)) % size == 0
        passed = source if direct or isinstance(real, Spec) else self._guards.reach(source, _native_copy, source.path)
        binding = self._bind(passed, "array", source)
        strides, unit = in_units(real.shape, real.strides, size)
        binding.storage = Storage(binding.value, strides, external=True)
        binding.storage.dtype, binding.storage.unit = real.dtype, unit
        fixed = source.role != "argument" or (not real.shape and real.dtype.kind in "biu")
        if fixed and isinstance(real, np.ndarray) and real.nbytes <= _LARGEST_SPECIALISED:
            self._offer(binding.value, source, np.array(real), passed)
        return binding.storage

    def _in_span(self, source: Source, span: MemorySpan) -> Array:
        real = self._guards.objects[source.slot]
        size, first = span.dtype.itemsize, address(real) - span.start
        if span not in self._span_storages:
            shape, strides = (span.size // size,), (size,)
            flat = partial(view_at, offset=-first, shape=shape, strides=strides, dtype=span.dtype, writeable=True)
            self._span_storages[span] = self._storage(self._guards.reach(source, flat, source.path))
        storage = self._span_storages[span]
        steps = tuple(stride // size for stride in real.strides)
        if real.dtype == span.dtype:
            return Array(storage, Layout.strided(storage, first // size, real.shape, steps))
        raw = Array(storage, Layout.strided(storage, first, (*real.shape, real.itemsize), (*steps, 1)))
        typed = view_as(raw, real.dtype)
        return typed.viewed(typed.layout.selected(real.ndim, 0))

    def number(self, source: Source) -> Number | Array:
        """A Python or NumPy scalar whose value the program reads at run time."""
        real = self._guards.objects[source.slot]
        self._guards.require_signature(source)
        boxed = self._guards.reach(source, partial(np.array, dtype=DTYPES.get(type(real))), source.path)
        value = self._bind(boxed, "scalar", boxed).value
        self._offer(value, source, real, boxed)
        return Array.result(value) if isinstance(real, np.generic) else Number(type(real), value)

    def packed(self, source: Source) -> list[Number]:
        """The elements of a list that `pack` takes, as one input."""
        packed = self._guards.reach(source, pack, source.path)
        array = self._guards.objects[packed.slot]
        self._guards.require_signature(packed)
        value = self._bind(packed, "array", packed).value
        self._offer(value, packed, array, packed)
        kind = int if array.dtype.kind == "i" else float
        return [PackedNumber(kind, value, position) for position in range(array.size)]

    def _bind(self, passed: Source, kind: Any, home: Source) -> Binding:
        real = self._guards.objects[passed.slot]
        value = Value(real.shape, native(real.dtype))
        strides = tuple(stride // real.dtype.itemsize for stride in _strides(real))
        kind = kind if passed.role == "argument" else "captured"
        description = Input(passed.path, kind, strides, isinstance(real, DeviceArray))
        self._graph.inputs.append(value)
        self.bindings.append(Binding(value, description, passed.slot, home.slot))
        return self.bindings[-1]

    def _offer(self, value: Value, source: Source, seen: Any, passed: Source) -> None:
        def pin() -> None:
            self._guards.require_equal(source, seen)
            if source.role == "argument":
                self.specialised_on[source.path] = seen

        current().state(Specialiser).examples[value] = Example(np.asarray(seen, value.dtype), pin, passed)


def _tangled_span(real: NDArray) -> MemorySpan | None:
    """The memory under an array that overlaps itself, other than a read-only broadcast."""
    moving = [(dim, stride) for dim, stride in zip(real.shape, real.strides) if stride or real.flags.writeable]
    shape, strides = tuple(dim for dim, _ in moving), tuple(stride for _, stride in moving)
    return None if is_nested((*shape, real.itemsize), (*strides, 1)) else _span_under([real])


def pack(items: Sequence[Any]) -> NDArray | None:
    """A list as an array, if it holds only ints or only floats."""
    kinds = set(map(type, items))
    try:
        return np.array(items, DTYPES[kinds.pop()]) if kinds in ({int}, {float}) else None
    except OverflowError:
        return None
