"""Passing Python objects through a region, as graph values in *slots*.

A `StateSpec` gathers what some variables can be on any path: at each place in them, a list of options, and where
there are several, a slot for the tag that says which.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ixir.frontend.control.list_tracking import Held, lists
from ixir.frontend.control.state_variants import (
    RUN_TIME,
    CarriedBuffer,
    Case,
    ContainerVariant,
    Describer,
    FixedObject,
    Path,
    ScalarVariant,
    Scope,
    Slot,
    StatePart,
    Variant,
    ViewVariant,
    spoken,
)
from ixir.frontend.errors import internal, refusal
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import INT64, native
from ixir.frontend.ir.graph import Extent, Value, bound, bounds, is_static
from ixir.frontend.ir.primitives import Empty, cast, constant, literal, where
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.extents import extent, offset
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.numbers import Number, number
from ixir.frontend.tracing.reshaping import Detached
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import ABSENT, UNBOUND, TaggedUnion

TAG = "tag"
_MOST_VARIANTS = 64  # at one place; the work grows with their cube
_WIDTH = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


@internal
class StateSpec:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.variants: dict[Path, list[Variant]] = {}
        self._samples: dict[Slot, Value] = {}  # each slot's type and interval
        self._makers: dict[Path, dict[Hashable, None]] = {}  # the statements that make each place's plain lists
        self._held: dict[CarriedBuffer, Held] = {}  # the arrays of which a growing list may have a copy

    @property
    def size(self) -> int:
        return sum(map(len, self.variants.values())) + len(self._held)

    @property
    def is_ragged(self) -> bool:
        """Whether some variable differs between paths in more than its values, its memory and a scalar's type."""
        return any(len({*map(_rough_type, variants)} - {None}) > 1 for variants in self.variants.values())

    def inputs(self) -> dict[Slot, Value]:
        """A new value for each slot."""
        tags = {(path, TAG): len(variants) for path, variants in self.variants.items() if len(variants) > 1}
        fresh = {slot: Value(like.shape, like.dtype, interval=like.interval) for slot, like in self._samples.items()}
        return fresh | {slot: Value((), INT64, interval=(0, count - 1)) for slot, count in tags.items()}

    def describe(self, variables: Mapping[str, Any]) -> list[StatePart]:
        """Take in the variables as they are at the end of one path."""
        return Describer(self._scope, self.variants, self._admit, variables).parts

    def _admit(self, path: Path, variant: Variant) -> None:
        variants = self.variants.setdefault(path, [])
        if variant in variants:
            return
        variants.append(variant)
        if len(variants) > _MOST_VARIANTS:
            construct = f"{spoken(path[0])}, which may be any of more than {_MOST_VARIANTS} objects, depending on data"
            raise refusal(construct, "Keep it as a number or in an array.", is_final=True)
        if isinstance(variant, ScalarVariant):
            self._samples[path, variant.dtype] = Value((), variant.dtype)
        elif isinstance(variant, ViewVariant):
            if isinstance(buffer := variant.memory, CarriedBuffer):
                self._samples[buffer.slot] = Value(buffer.shape, native(buffer.dtype))
                for axis in buffer.ragged:
                    self._samples[buffer.path, (buffer, axis)] = Value(
                        (), INT64, interval=(0, bound(buffer.shape[axis]))
                    )
            for k, start in enumerate(variant.layout.starts):
                if start is RUN_TIME:
                    self._samples[path, (variant, "start", k)] = Value((), INT64)
            for k, dim in enumerate(variant.layout.shape):
                if isinstance(dim, Extent):
                    self._samples[path, (variant, "length", k)] = Value((), INT64, interval=(0, dim.bound))

    def flatten(self, described: Sequence[StatePart]) -> dict[Slot, Value]:
        """The slots that matter on one path."""
        return {slot: value for part in described for slot, value in self._flatten(part).items()}

    def _flatten(self, part: StatePart) -> dict[Slot, Value]:
        slots: dict[Slot, Value] = {}
        for position, case in enumerate(part.cases):
            own = dict(self._case_slots(part.path, case))
            if len(variants := self.variants[part.path]) > 1:
                own[part.path, TAG] = constant(variants.index(case.variant), INT64)
            for slot, value in own.items():
                known = slots.get(slot, value)
                slots[slot] = (
                    value if known is value or part.union is None else where(part.union.selects(position), value, known)
                )
        if (
            part.union is not None
            and [case.variant for case in part.cases] == self.variants[part.path][: len(part.cases)]
        ):
            slots[part.path, TAG] = part.union.tag
        return slots

    def _case_slots(self, path: Path, case: Case) -> Iterator[tuple[Slot, Value]]:
        variant, item = case.variant, case.item
        if isinstance(variant, ScalarVariant):
            value = item.value if isinstance(item, Tracer) else constant(item, variant.dtype)
            for other in self.variants[path]:
                if isinstance(other, ScalarVariant) and _WIDTH[other.dtype.kind] >= _WIDTH[variant.dtype.kind]:
                    # NumPy takes a Python int to a narrow float by way of a Python float.
                    by_float = isinstance(item, int | Number) and value.dtype == INT64 and other.dtype.kind in "fc"
                    yield (path, other.dtype), cast(cast(value, np.dtype(float)) if by_float else value, other.dtype)
        elif isinstance(variant, ViewVariant):
            if isinstance(variant.memory, CarriedBuffer):
                yield variant.memory.slot, _padded(item.storage, variant.memory)
                for axis in variant.memory.ragged:
                    yield (variant.memory.path, (variant.memory, axis)), item.storage.true_shape[axis].count
                if item.storage in lists().held:
                    self._held[variant.memory] = lists().held[item.storage]
            for k, start in enumerate(item.layout.starts):
                if isinstance(start, Value):
                    yield (path, (variant, "start", k)), start
            for k, dim in enumerate(item.dims):
                if isinstance(dim, Extent):
                    yield (path, (variant, "length", k)), dim.count
        elif isinstance(variant, ContainerVariant):
            self._makers.setdefault(path, {}).update(dict.fromkeys(lists().keys_of(item)))
        yield from self.flatten(case.children).items()

    def build(
        self, names: Sequence[str], slots: Mapping[Slot, Value]
    ) -> tuple[dict[str, Any], dict[CarriedBuffer, Storage]]:
        """The variables that the slots stand for, and the new cells in them."""
        maker = _Maker(self.variants, slots)
        variables = {name: maker.place((name,)) for name in names}
        for path, made in maker.lists:
            lists().note_plain(made, *self._makers.get(path, ()))
        for buffer in maker.storages.keys() & self._held.keys():
            lists().held[maker.storages[buffer]] = self._held[buffer]._replace(value=slots[buffer.slot])
        return variables, maker.storages


class _Maker:
    def __init__(self, variants: Mapping[Path, Sequence[Variant]], slots: Mapping[Slot, Value]) -> None:
        self._variants, self._slots = variants, slots
        self._views: dict[ViewVariant, Array] = {}
        self.storages: dict[CarriedBuffer, Storage] = {}
        self.lists: list[tuple[Path, Any]] = []

    def place(self, path: Path) -> Any:
        variants = self._variants.get(path, [])
        if len(variants) < 2:
            return self._make(path, variants[0]) if variants else ABSENT
        tag = self._slots[path, TAG]
        if (known := literal(tag)) is not None:
            return self._make(path, variants[known])
        return TaggedUnion(tag, [self._make(path, variant) for variant in variants])

    def _make(self, path: Path, variant: Variant) -> Any:
        match variant:
            case FixedObject(_, item):
                return item
            case ScalarVariant(dtype, is_python):
                value = self._slots[path, dtype]
                return number(value) if is_python else Array.result(value)
            case ContainerVariant(kind, keys):
                made = tree.build(kind, {key: self.place((*path, variant, key)) for key in keys})
                self.lists += [(path, made)] * (kind is list)
                return made
        if variant not in self._views:
            layout = _filled(variant.layout, lambda role, k: self._slots[path, (variant, role, k)])
            self._views[variant] = Array(self._storage(variant.memory), layout, writeable=variant.writeable)
            self._views[variant].foreign = variant.foreign
        return self._views[variant]

    def _storage(self, memory: Storage | CarriedBuffer) -> Storage:
        if not isinstance(memory, CarriedBuffer):
            return memory
        if memory not in self.storages:
            value, strides = self._slots[memory.slot], memory.strides
            storage = Storage(value, strides) if memory.original is None else Detached(value, strides, memory.original)
            lengths = {axis: extent(self._slots[memory.path, (memory, axis)]) for axis in memory.ragged}
            storage.dtype, storage.true_shape = (
                memory.dtype,
                tuple(lengths.get(k, dim) for k, dim in enumerate(storage.shape)),
            )
            self.storages[memory] = storage
        return self.storages[memory]


def _rough_type(variant: Variant) -> Hashable:
    match variant:
        case FixedObject(_, Array() as array):
            return bounds(array.dims), array.dtype
        case ViewVariant(memory, layout):
            return bounds(layout.shape), memory.dtype
        case FixedObject(_, item) if item is UNBOUND:
            return None
    return ScalarVariant if isinstance(variant, ScalarVariant) else variant


def blank(like: Value) -> Value:
    """Something for a slot whose value does not matter."""
    return emit(Empty(like.shape, like.dtype)) if like.shape else constant(0, like.dtype)


def _padded(storage: Storage, buffer: CarriedBuffer) -> Value:
    """The cell's value in its home's shape, which may leave more room than the cell's own bounds."""
    if is_static(storage.shape):
        return storage.value
    room = Array.of(emit(Empty(buffer.shape, storage.value.dtype)))
    room.viewed(room.layout.cropped(storage.shape)).write(storage.value)
    return room.value


def _filled(template: Layout, slot: Callable[[str, int], Value]) -> Layout:
    starts = (offset(slot("start", k)) if start is RUN_TIME else start for k, start in enumerate(template.starts))
    axes = []
    for k, axis in enumerate(template.axes):
        if isinstance(axis.length, Extent):
            count = offset(slot("length", k))
            axis = axis._replace(length=count if isinstance(count, int) else Extent(count, axis.length.bound))
        axes.append(axis)
    return Layout(template.frame, tuple(starts), tuple(axes))
