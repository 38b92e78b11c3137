"""State specs: passing Python objects through a region as a flat set of graph values, called slots.

Say that one arm of a branch leaves `x = 0` and the other `x = a[i:]`. The spec has two variants for `x`, a Python int
and a view of `a`. Its slots are the int's value, the view's start and length, and a tag that says which variant holds.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ixir.frontend.control.list_tracking import CopiedArray, lists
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
    has_slot,
    label,
)
from ixir.frontend.errors import internal, refusal
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import FLOAT64, INT64, native
from ixir.frontend.ir.graph import Dim, Extent, Value, bound, bounds
from ixir.frontend.ir.primitives import Empty, cast, constant, literal, ragged, where
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.extents import offset
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.numbers import Number, number
from ixir.frontend.tracing.reshaping import Detached
from ixir.frontend.tracing.sizes import limit_padding
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import ABSENT, UNBOUND, TaggedUnion

_MOST_VARIANTS = 64  # at one path; the work grows with their cube
_WIDTH = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}  # the kinds of dtype, in the order of promotion


def tag_slot(path: Path) -> Slot:
    return path, "tag"


def is_tag(slot: Slot) -> bool:
    return isinstance(slot[1], str)


def blank(like: Value) -> Value:
    """Emit a value for a slot that nothing will read."""
    return emit(Empty(like.shape, like.dtype)) if like.shape else constant(0, like.dtype)


@internal
class StateSpec:
    """The variants that some variables may hold, and the slots that those need.

    `describe` widens the spec to cover the variables as they are now, `flatten` turns that description into slots,
    and `unflatten` makes objects from slots again. Variants are only ever appended, so a tag, which is a position
    among a path's variants, keeps its meaning as the spec grows.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.variants: dict[Path, list[Variant]] = {}
        self._prototypes: dict[Slot, Value] = {}  # for each slot but the tags, a value of its type and interval
        self.length_slots: dict[Slot, None] = {}  # those of them that hold a run-time length
        self._list_keys: dict[Path, dict[Hashable, None]] = {}  # the statements that make the plain lists at each path
        self._copied: dict[CarriedBuffer, CopiedArray] = {}  # the arrays of which a dynamic list may have a copy

    @property
    def size(self) -> int:
        """A number that grows whenever the spec does."""
        return sum(map(len, self.variants.values())) + len(self._copied)

    @property
    def is_polymorphic(self) -> bool:
        """Whether some path's variants differ in more than their memory or a scalar's type."""
        return any(len({*map(_rough_type, variants)} - {None}) > 1 for variants in self.variants.values())

    def inputs(self) -> dict[Slot, Value]:
        """Return a new value for each slot."""
        inputs = {
            slot: Value(like.shape, like.dtype, interval=like.interval) for slot, like in self._prototypes.items()
        }
        for path, variants in self.variants.items():
            if len(variants) > 1:
                inputs[tag_slot(path)] = Value((), INT64, interval=(0, len(variants) - 1))
        return inputs

    def describe(self, variables: Mapping[str, Any]) -> list[StatePart]:
        """Widen the spec by what the variables hold, and return each one's description."""
        return Describer(self._scope, self.variants, self._admit).describe(variables)

    def _admit(self, path: Path, variant: Variant) -> None:
        variants = self.variants.setdefault(path, [])
        if variant in variants:
            return
        variants.append(variant)
        if len(variants) > _MOST_VARIANTS:
            construct = f"{label(path[0])}, which may be any of more than {_MOST_VARIANTS} objects, depending on data"
            raise refusal(construct, "Keep it as a number or in an array.", is_final=True)
        if isinstance(variant, ScalarVariant):
            self._prototypes[path, variant.dtype] = Value((), variant.dtype)
        elif isinstance(variant, ViewVariant):
            lengths = dict(_length_prototypes(path, variant))
            self._prototypes.update(_view_prototypes(path, variant))
            self._prototypes |= lengths
            self.length_slots |= dict.fromkeys(lengths)

    def flatten(self, parts: Sequence[StatePart]) -> dict[Slot, Value]:
        """Emit the values of the slots that these parts use. The slots of other variants are left out."""
        return {slot: value for part in parts for slot, value in self._part_slots(part).items()}

    def _part_slots(self, part: StatePart) -> dict[Slot, Value]:
        path, union, cases = part
        variants = self.variants.get(path, [])
        slots: dict[Slot, Value] = {}
        for position, case in enumerate(cases):
            own = self._case_slots(path, case)
            if len(variants) > 1:
                own[tag_slot(path)] = constant(variants.index(case.variant), INT64)
            for slot, value in own.items():
                earlier = slots.get(slot, value)
                if union is None or earlier is value:
                    slots[slot] = value
                else:
                    slots[slot] = where(union.selects(position), value, earlier)
        # Where the alternatives are in the variants' order, the union's own tag serves.
        if union is not None and [case.variant for case in cases] == variants[: len(cases)]:
            slots[tag_slot(path)] = union.tag
        return slots

    def _case_slots(self, path: Path, case: Case) -> dict[Slot, Value]:
        variant, item, children = case
        if isinstance(variant, ScalarVariant):
            return dict(self._scalar_slots(path, variant, item))
        if isinstance(variant, ViewVariant):
            return dict(self._view_slots(path, variant, item))
        if isinstance(variant, ContainerVariant):
            self._list_keys.setdefault(path, {}).update(dict.fromkeys(lists().keys_of(item)))
        return self.flatten(children)

    def _scalar_slots(self, path: Path, variant: ScalarVariant, item: Any) -> Iterator[tuple[Slot, Value]]:
        """Fill the scalar's own slot and that of each wider dtype, as `TaggedUnion` promises."""
        value = item.value if isinstance(item, Tracer) else constant(item, variant.dtype)
        is_python_int = isinstance(item, int | Number) and value.dtype == INT64
        for other in self.variants[path]:
            if isinstance(other, ScalarVariant) and _WIDTH[other.dtype.kind] >= _WIDTH[variant.dtype.kind]:
                # NumPy takes a Python int to a narrow float by way of a Python float.
                source = cast(value, FLOAT64) if is_python_int and other.dtype.kind in "fc" else value
                yield (path, other.dtype), cast(source, other.dtype)

    def _view_slots(self, path: Path, variant: ViewVariant, array: Any) -> Iterator[tuple[Slot, Value]]:
        buffer, storage = variant.memory, array.storage
        if isinstance(buffer, CarriedBuffer):
            if buffer.ragged_axes and mirror().eager:  # then the padding takes memory
                limit_padding(buffer.shape, buffer.dtype.itemsize)
            yield buffer.slot, ragged.pad(storage.value, buffer.shape)
            for axis in buffer.ragged_axes:
                yield buffer.length_slot(axis), storage.shape[axis].count
            if storage in lists().copied:
                self._copied[buffer] = lists().copied[storage]
        for axis, start in enumerate(array.layout.starts):
            if isinstance(start, Value):
                yield variant.start_slot(path, axis), start
        for axis, dim in enumerate(array.dims):
            if has_slot(variant.layout.shape[axis]):
                yield variant.length_slot(path, axis), dim.count

    def unflatten(
        self, names: Iterable[str], slots: Mapping[Slot, Value]
    ) -> tuple[dict[str, Any], dict[CarriedBuffer, Storage]]:
        """Return the variables that the slots stand for, and the new storage of each carried buffer."""
        if any(map(is_tag, slots)):
            current().has_unions = True
        made = _Unflattener(self.variants, slots)
        variables = {name: made.at((name,)) for name in names}
        for path, items in made.lists:
            lists().note_plain(items, *self._list_keys.get(path, ()))
        for buffer in made.storages.keys() & self._copied.keys():
            lists().copied[made.storages[buffer]] = self._copied[buffer]._replace(value=made.storages[buffer].value)
        return variables, made.storages


class _Unflattener:
    """Makes objects from slots. Each view and each buffer is made once, so what aliased before still does."""

    def __init__(self, variants: Mapping[Path, Sequence[Variant]], slots: Mapping[Slot, Value]) -> None:
        self._variants, self._slots = variants, slots
        self._views: dict[ViewVariant, Array] = {}
        self.storages: dict[CarriedBuffer, Storage] = {}
        self.lists: list[tuple[Path, Any]] = []

    def at(self, path: Path) -> Any:
        """Return the object at a path: a tagged union, if only the run knows its variant."""
        variants = self._variants.get(path, [])
        if len(variants) < 2:
            return self._make(path, variants[0]) if variants else ABSENT
        tag = self._slots[tag_slot(path)]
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
                container = tree.build(kind, {key: self.at((*path, variant, key)) for key in keys})
                if kind is list:
                    self.lists.append((path, container))
                return container
        if variant not in self._views:
            storage = self._storage(variant.memory)
            self._views[variant] = Array(storage, self._layout(path, variant, storage), writeable=variant.writeable)
            self._views[variant].foreign = variant.foreign
        return self._views[variant]

    def _layout(self, path: Path, view: ViewVariant, storage: Storage) -> Layout:
        starts = tuple(
            offset(self._slots[view.start_slot(path, position)]) if start is RUN_TIME else start
            for position, start in enumerate(view.layout.starts)
        )
        axes = []
        for position, axis in enumerate(view.layout.axes):
            if has_slot(axis.length):
                axis = axis._replace(length=self._length(view.length_slot(path, position), axis.length.bound))
            axes.append(axis)
        frame = view.layout.frame
        return Layout(frame if frame.over_memory else frame._replace(shape=storage.shape), starts, tuple(axes))

    def _length(self, slot: Slot, most: int) -> Dim:
        count = offset(self._slots[slot])
        return count if isinstance(count, int) else Extent(count, most)

    def _storage(self, memory: Storage | CarriedBuffer) -> Storage:
        if not isinstance(memory, CarriedBuffer):
            return memory
        if memory not in self.storages:
            lengths = {x: self._length(memory.length_slot(x), bound(memory.shape[x])) for x in memory.ragged_axes}
            shape = tuple(lengths.get(axis, dim) for axis, dim in enumerate(memory.shape))
            value, strides = ragged.crop(self._slots[memory.slot], shape), memory.strides
            storage = Storage(value, strides) if memory.original is None else Detached(value, strides, memory.original)
            storage.dtype = memory.dtype
            self.storages[memory] = storage
        return self.storages[memory]


def _view_prototypes(path: Path, view: ViewVariant) -> Iterator[tuple[Slot, Value]]:
    buffer = view.memory
    if isinstance(buffer, CarriedBuffer):
        yield buffer.slot, Value(buffer.shape, native(buffer.dtype))
    for axis, start in enumerate(view.layout.starts):
        if start is RUN_TIME:
            yield view.start_slot(path, axis), Value((), INT64)


def _length_prototypes(path: Path, view: ViewVariant) -> Iterator[tuple[Slot, Value]]:
    if isinstance(buffer := view.memory, CarriedBuffer):
        for axis in buffer.ragged_axes:
            yield buffer.length_slot(axis), Value((), INT64, interval=(0, bound(buffer.shape[axis])))
    for axis, dim in enumerate(view.layout.shape):
        if has_slot(dim):
            yield view.length_slot(path, axis), Value((), INT64, interval=(0, dim.bound))


def _rough_type(variant: Variant) -> Hashable:
    """Return a key that all scalars share, as do the arrays of one shape and dtype. None for an unbound variable."""
    match variant:
        case FixedObject(_, Array() as array):
            return bounds(array.dims), array.dtype
        case ViewVariant(memory, layout):
            return bounds(layout.shape), memory.dtype
        case FixedObject(_, item) if item is UNBOUND:
            return None
    return ScalarVariant if isinstance(variant, ScalarVariant) else variant
