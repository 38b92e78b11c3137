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
from ixir.frontend.mirror.free_axes import FreeAxes, FreeLayout
from ixir.frontend.mirror.guards import Guards, Source
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import PackedNumber
from ixir.frontend.tracing.extents import resolve_slice
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.numbers import DTYPES, Number
from ixir.frontend.tracing.reinterpret import view_as
from ixir.frontend.tracing.sizes import require_static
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
    """One input of the graph, and the registers that hold it on each call."""

    value: Value
    description: Input
    register: int  # the array that the program gets
    callers_register: int  # the caller's array, which differs if the program gets a native, aligned copy
    storage: Storage | None = None

    @property
    def is_written(self) -> bool:
        return self.storage is not None and self.storage.value is not self.value

    @property
    def is_copy(self) -> bool:
        return self.register != self.callers_register


def memory_key(array: NDArray) -> Hashable:
    return address(array), array.shape, array.strides, array.dtype


def spans_for(arrays: Sequence[NDArray], groups: Sequence[Group]) -> dict[Hashable, MemorySpan]:
    """Return the span under each group of overlapping arrays, by the `memory_key` of each member."""
    found = {}
    for group in groups:
        members = [arrays[position] for position, _ in group]
        found.update(dict.fromkeys(map(memory_key, members), _span_under(members)))
    return found


def _span_under(members: Sequence[NDArray]) -> MemorySpan:
    """Return the span that covers some arrays. It is of bytes unless they all lie on one grid of one dtype."""
    edges = [edge for member in members for edge in np.lib.array_utils.byte_bounds(member)]
    start, dtype = min(edges), members[0].dtype
    offsets = [offset for member in members for offset in (address(member) - start, *_strides(member))]
    uniform = all(member.dtype == dtype for member in members) and math.gcd(*offsets) % dtype.itemsize == 0
    if not (uniform or all(member.dtype.isnative for member in members)):
        raise refusal("overlapping byte-swapped arrays of different types", "Copy one of them.")
    return MemorySpan(start, max(edges) - start, dtype if uniform else np.dtype(np.uint8))


def _strides(array: Any) -> list[int]:
    """Return the strides in bytes. An axis with nothing to step over may have any stride, so call it 0."""
    return [stride if dim > 1 and 0 not in array.shape else 0 for dim, stride in zip(array.shape, array.strides)]


def _native_copy(array: NDArray) -> NDArray:
    return array.astype(native(array.dtype), order="K")


@internal
class Inputs:
    """The graph's inputs.

    Arrays that overlap a written one must be views of one storage, so that each sees the other's writes. A trace
    finds out which those are only at its end, and then restarts with their `MemorySpan` in the trace memory.
    """

    def __init__(self, graph: Graph, guards: Guards) -> None:
        self._graph, self._guards = graph, guards
        self._spans, self._widened = current().memory.spans, current().memory.widened
        self._span_storages: dict[MemorySpan, Storage] = {}
        self._free_axes = FreeAxes(guards, self._bind_symbol)
        self.bindings: list[Binding] = []
        self.arrays: list[tuple[Source, Storage]] = []  # each real array, and the input that holds its memory
        self.specialised_on: dict[str, Any] = {}  # the arguments that the program is specialised on

    def array(self, source: Source) -> Array:
        """Return the tracer of a real array."""
        real = self._guards.objects[source.register]
        native(real.dtype)  # refuses a dtype that ixir lacks
        if isinstance(real, Spec) and real.has_free_axes:
            return self._free_spec(source)
        if self._free_axes.has_free_axis(source) and self._can_be_free(source):
            return self._free_array(source)
        self._guards.require_signature(source)
        span, sources = None, []
        if isinstance(real, np.ndarray):  # a Spec and a device array show only their layouts
            span = self._spans.get(memory_key(real)) or _self_overlap_span(real)
            sources.append(source)
            if source.path in self._widened:
                sources.append(self._base(source))
                base = self._guards.objects[sources[-1].register]
                span = self._spans.get(memory_key(base)) or _span_under([real, base])
        if span is None:
            storage = self._storage(source)
            array = Array(storage, Layout.whole(storage))
        else:
            array = self._in_span(source, span)
            storage = self._span_storages[span]
        array.writeable = isinstance(real, Spec) or real.flags.writeable
        self.arrays += [(found, storage) for found in sources]
        return array

    def _can_be_free(self, source: Source) -> bool:
        """Return whether the program gets an array as it is, and not as a copy or as part of a span."""
        real = self._guards.objects[source.register]
        if isinstance(real, DeviceArray):
            steps = tuple(stride // real.itemsize for stride in real.strides)
            return min(steps) >= 0 and math.gcd(*real.strides) % real.itemsize == 0 and is_nested(real.shape, steps)
        is_own = memory_key(real) not in self._spans and source.path not in self._widened
        is_plain = real.dtype.isnative and real.flags.aligned and math.gcd(*real.strides) % real.itemsize == 0
        return is_own and is_plain and _self_overlap_span(real) is None

    def _free_array(self, source: Source) -> Array:
        """Return the tracer of an array with free axes. The program gets it with each reversed axis flipped."""
        real, passed = self._guards.objects[source.register], source
        self._free_axes.require_kind(source)
        if flipped := [axis for axis, stride in enumerate(real.strides) if stride < 0]:
            passed = self._guards.reach(source, partial(np.flip, axis=flipped), source.path)
        free = self._free_axes.layout(passed)
        binding = self._bind(passed, "array", passed, free)
        binding.storage = storage = Storage(binding.value, free.strides, external=True)
        storage.given_strides = free.byte_strides
        if isinstance(real, np.ndarray):
            if source.role != "argument" and real.nbytes <= _LARGEST_SPECIALISED:
                self._add_example(binding.value, passed, np.array(self._guards.objects[passed.register]), passed)
            self.arrays.append((source, storage))
        layout = Layout.whole(storage)
        for axis in flipped:
            layout = layout.sliced(axis, resolve_slice(None, None, -1, free.shape[axis]))
        return Array(storage, layout, writeable=real.flags.writeable)

    def _free_spec(self, source: Source) -> Array:
        self._guards.require_signature(source)
        free = self._free_axes.of_spec(source)
        binding = self._bind(source, "array", source, free)
        binding.storage = storage = Storage(binding.value, free.strides, external=True)
        storage.dtype = self._guards.objects[source.register].dtype
        return Array(storage, Layout.whole(storage))

    def _bind_symbol(self, boxed: Source, value: Value, number: int) -> None:
        self._graph.inputs.append(value)
        example = int(self._guards.objects[boxed.register])
        description = Input(boxed.path, "scalar", (), symbol=number, typical=1 << (example - 1).bit_length())
        self.bindings.append(Binding(value, description, boxed.register, boxed.register))

    def widen(self, storage: Storage) -> None:
        """For `as_strided`: restart if the storage holds only part of the memory that its arrays lie in."""
        require_static(storage.shape)
        held = {source.path: self._guards.objects[source.register] for source, own in self.arrays if own is storage}
        if paths := [path for path, real in held.items() if owner(real) is not real and path not in self._widened]:
            self._widened.update(paths)
            raise Restart

    def _base(self, source: Source) -> Source:
        """Reach the owner of an array's memory, which on a later call must lie around it in the same way."""

        def placement(array: NDArray) -> Hashable:
            base = owner(array)
            return address(array) - address(base), base.shape, base.strides, base.dtype

        seen = placement(self._guards.objects[source.register])
        self._guards.require(source, lambda array: placement(array) == seen)
        return self._guards.reach(source, owner, source.path)

    def _storage(self, source: Source) -> Storage:
        """Make an input of one array. One that is byte-swapped or unaligned is copied on each call."""
        real = self._guards.objects[source.register]
        size = real.dtype.itemsize
        is_usable = real.dtype.isnative and (not isinstance(real, np.ndarray) or real.flags.aligned)
        is_usable &= math.gcd(*_strides(real)) % size == 0
        passed = source
        if not (is_usable or isinstance(real, Spec)):
            passed = self._guards.reach(source, _native_copy, source.path)
        binding = self._bind(passed, "array", source)
        strides, unit = in_units(real.shape, real.strides, size)
        binding.storage = Storage(binding.value, strides, external=True)
        binding.storage.dtype, binding.storage.unit = real.dtype, unit
        is_specialisable = source.role != "argument" or (not real.shape and real.dtype.kind in "biu")
        if is_specialisable and isinstance(real, np.ndarray) and real.nbytes <= _LARGEST_SPECIALISED:
            self._add_example(binding.value, source, np.array(real), passed)
        return binding.storage

    def _in_span(self, source: Source, span: MemorySpan) -> Array:
        """Return an array as a view of the span's storage, which the first of its arrays makes an input."""
        real = self._guards.objects[source.register]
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
        """Return the tracer of a Python or NumPy scalar, whose value the program reads at run time."""
        real = self._guards.objects[source.register]
        self._guards.require_signature(source)
        if (value := self._free_axes.integer(source)) is None:
            dtype, array = DTYPES.get(type(real)), np.array
            boxed = self._guards.reach(source, lambda number: array(number, dtype), source.path)
            value = self._bind(boxed, "scalar", boxed).value
            self._add_example(value, source, real, boxed)
        return Array.result(value) if isinstance(real, np.generic) else Number(type(real), value)

    def packed(self, source: Source) -> list[Number]:
        """Return the tracers of a list of numbers that enters as one input; see `pack`."""
        packed = self._guards.reach(source, pack, source.path)
        array = self._guards.objects[packed.register]
        self._guards.require_signature(packed)
        value = self._bind(packed, "array", packed).value
        self._add_example(value, packed, array, packed)
        kind = int if array.dtype.kind == "i" else float
        return [PackedNumber(kind, value, position) for position in range(array.size)]

    def _bind(self, passed: Source, kind: Any, callers: Source, free: FreeLayout | None = None) -> Binding:
        real = self._guards.objects[passed.register]
        value = Value(free.shape if free else real.shape, native(real.dtype))
        strides = free.strides if free else tuple(stride // real.dtype.itemsize for stride in _strides(real))
        kind = kind if passed.role == "argument" else "captured"
        description = Input(
            passed.path, kind, strides, isinstance(real, DeviceArray), pitches=free.pitches if free else ()
        )
        self._graph.inputs.append(value)
        self.bindings.append(Binding(value, description, passed.register, callers.register))
        return self.bindings[-1]

    def _add_example(self, value: Value, source: Source, seen: Any, passed: Source) -> None:
        """Let the program be specialised on an input, whose example value is `seen`."""

        def guard() -> None:
            self._guards.require_equal(source, seen)
            if source.role == "argument":
                self.specialised_on[source.path] = seen

        gives_a_size = partial(self._free_axes.gives_a_size, source)
        current().state(Specialiser).examples[value] = Example(
            np.asarray(seen, value.dtype), guard, passed, gives_a_size
        )


def _self_overlap_span(real: NDArray) -> MemorySpan | None:
    """Return the memory under an array that overlaps itself, unless it is a read-only broadcast."""
    moving = [(dim, stride) for dim, stride in zip(real.shape, real.strides) if stride or real.flags.writeable]
    shape, strides = tuple(dim for dim, _ in moving), tuple(stride for _, stride in moving)
    return None if is_nested((*shape, real.itemsize), (*strides, 1)) else _span_under([real])


def pack(items: Sequence[Any]) -> NDArray | None:
    """Return a list as an array if it holds only ints or only floats, and otherwise None."""
    kinds = set(map(type, items))
    try:
        return np.array(items, DTYPES[kinds.pop()]) if kinds in ({int}, {float}) else None
    except OverflowError:
        return None
