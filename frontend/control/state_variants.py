"""Variants: the static part of what a variable holds at the end of a path through a region.

An object that the region makes is described by value. An older one keeps its identity, and so its aliasing.
What a variant leaves open, such as a scalar's value or a view's start, passes through the region in a slot.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from ixir.frontend.control.list_tracking import DynamicSequence, lists
from ixir.frontend.control.reachability import Snapshot, attributes, has_origin, referents
from ixir.frontend.errors import refusal
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import DType
from ixir.frontend.ir.graph import (
    Dim,
    Extent,
    Shape,
    Value,
    bound,
    bounds,
    capacity,
    is_fixed,
    is_static,
    padded,
)
from ixir.frontend.ir.primitives import Empty, broadcast, reshape
from ixir.frontend.ir.strides import Strides, is_nested
from ixir.frontend.mirror.libraries import Twin
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.numbers import WideInt
from ixir.frontend.tracing.reshaping import Detached, Reshaped
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import ABSENT, UNBOUND, TaggedUnion, scalar_type

# A position in the state: a variable's name, and then the variant and the key of each container on the way in.
Path: TypeAlias = tuple[Hashable, ...]
# Names one graph value that passes through a region: a path, and the value's role there.
Slot: TypeAlias = tuple[Path, Hashable]

RESULT = "<result>"  # the hidden variable that holds what a function returns
RUN_TIME: Any = "run-time"  # in a variant's layout, a start or a length that a slot holds
_LARGE, _SMALL_PART = 1 << 17, 8  # a view of at most an eighth of so many elements leaves a region without the rest


class Scope:
    """Tells what is older than a region from what the region makes."""

    def __init__(self, snapshot: Snapshot, local: Collection[str]) -> None:
        self.snapshot = snapshot
        self.local = local  # as in `Variables`
        self._first_storage = current().storages

    def is_outer(self, storage: Storage) -> bool:
        if storage.serial < self._first_storage:
            return True
        # The caller's arrays get their storage at the first use, which may be inside the region.
        return any(binding.storage is storage for binding in mirror().inputs.bindings)


@dataclass(frozen=True)
class FixedObject:
    """One particular object, which needs no slot: a constant, or anything that is older than the region."""

    key: Hashable
    item: Any = field(compare=False)


@dataclass(frozen=True)
class ScalarVariant:
    """Any Python number, or any NumPy scalar, of one dtype."""

    dtype: DType
    is_python: bool


@dataclass(frozen=True)
class CarriedBuffer:
    """A buffer of a fixed shape that carries storage out of the region that made it.

    Where data decides a length, its slot is ragged. The views of one storage share one buffer, so they still alias.
    """

    path: Path  # where the storage was first seen
    number: int  # tells apart the buffers of one path
    shape: Shape
    dtype: DType
    strides: Strides
    ragged_axes: tuple[int, ...] = ()  # those whose lengths have slots, and for which `shape` has the bounds
    original: Storage | None = None  # the outer storage that it may be a reshape of

    @property
    def slot(self) -> Slot:
        return self.path, self

    def length_slot(self, axis: int) -> Slot:
        return self.path, (self, axis)


@dataclass(frozen=True)
class ViewVariant:
    """An array that the region makes, as a view of outer storage or of a carried buffer."""

    memory: Storage | CarriedBuffer
    layout: Layout
    writeable: bool
    first_path: Path  # where this array object was first seen, so that two names for it stay one object
    foreign: type | None

    def start_slot(self, path: Path, axis: int) -> Slot:
        return path, (self, "start", axis)

    def length_slot(self, path: Path, axis: int) -> Slot:
        return path, (self, "length", axis)


@dataclass(frozen=True)
class ContainerVariant:
    """A tuple, or a list, dict or instance that the region makes. Each of its children has a path of its own."""

    kind: type
    keys: tuple[Hashable, ...]
    family: Hashable = None  # a dynamic list shares its slots only with those of its family

    @staticmethod
    def of(item: Any, keys: Iterable[Hashable]) -> ContainerVariant:
        return ContainerVariant(type(item), tuple(keys), item.family if isinstance(item, DynamicSequence) else None)


Variant: TypeAlias = FixedObject | ScalarVariant | ViewVariant | ContainerVariant


class Case(NamedTuple):
    """An object with its variant. A container has a part for each child."""

    variant: Variant
    item: Any
    children: list[StatePart]


class StatePart(NamedTuple):
    """What is at one path: a case for each alternative of a tagged union, none if it is absent, and otherwise one."""

    path: Path
    union: TaggedUnion | None
    cases: list[Case]


def label(variable: Hashable) -> str:
    """Name a variable in a message. Hidden ones, such as `<result>`, have their names in angle brackets."""
    name = str(variable)
    return f"the {name[1:-1]}" if name.startswith("<") else f"`{name}`"


def contents(item: Any) -> dict[Hashable, Any] | None:
    """Return a container's children by key, and None for any other object."""
    if isinstance(item, tuple) or type(item) is list:
        return dict(enumerate(item))
    return item if type(item) is dict else attributes(item)


def alternatives(item: Any) -> Sequence[Any]:
    return item.alternatives if isinstance(item, TaggedUnion) else [item]


class Describer:
    """Finds the variant of each object in some variables, and refuses one that no variant describes.

    It reuses a `known` variant wherever one is large enough, so that a loop reaches its fixed point.
    """

    def __init__(
        self, scope: Scope, known: Mapping[Path, Sequence[Variant]], admit: Callable[[Path, Variant], None]
    ) -> None:
        """`admit` is called with each variant that is found, and adds it to `known`."""
        self._scope, self._known, self._admit = scope, known, admit
        self._buffers: dict[Storage, CarriedBuffer] = {}
        self._view_counts: Counter[Storage] = Counter()  # how often each storage is seen in the variables
        self._containers: dict[int, list[str]] = {}  # by the id of each mutable one, the variables that hold it
        self._first_paths: dict[int, Path] = {}  # by the id of each array

    def describe(self, variables: Mapping[str, Any]) -> list[StatePart]:
        for name, item in variables.items():
            self._count_views(name, item)
        return [self._part((name,), item) for name, item in variables.items()]

    def _children(self, item: Any) -> dict[Hashable, Any] | None:
        """Return the contents of a container that is described by value."""
        is_outer = not isinstance(item, tuple | WideInt) and self._scope.snapshot.holds(item)
        return None if is_outer else contents(item)

    def _count_views(self, name: str, item: Any) -> None:
        for one in alternatives(item):
            if isinstance(one, Array):
                self._view_counts.update(one.storage.lineage())
            elif (children := self._children(one)) is not None:
                self._require_one_name(name, one)
                for child in children.values():
                    self._count_views(name, child)

    def _require_one_name(self, name: str, container: Any) -> None:
        """Refuse a mutable container that is seen twice, since passing it by value would make two of it."""
        if isinstance(container, tuple | WideInt):
            return
        names = self._containers.setdefault(id(container), [])
        names.append(name)
        # No path reads both what a function returns and one of its local variables.
        is_returned = (
            len(names) == 2
            and any(one.startswith(RESULT) for one in names)
            and any(one in self._scope.local for one in names)
        )
        if len(names) > 1 and not is_returned:
            raise refusal(f"{label(name)}, a container that has two names after a loop or a branch", "Copy it.")

    def _is_shared(self, storage: Storage) -> bool:
        return self._view_counts[storage] > 1

    def _part(self, path: Path, item: Any) -> StatePart:
        if item is ABSENT:
            return StatePart(path, None, [])
        items = alternatives(item)
        # Shared storage takes its buffers first. The other alternatives exclude each other, so one more serves all.
        for one in items:
            if isinstance(one, Array) and self._is_shared(one.storage):
                self._memory(path, one)
        union = item if isinstance(item, TaggedUnion) else None
        return StatePart(path, union, [self._case(path, one) for one in items])

    def _case(self, path: Path, item: Any) -> Case:
        parts = []
        if kind := scalar_type(item):
            variant: Variant = ScalarVariant(*kind)
        elif (children := self._children(item)) is not None:
            variant = ContainerVariant.of(item, children)
            parts = [self._part((*path, variant, key), child) for key, child in children.items()]
        elif isinstance(item, Array) and not self._scope.snapshot.holds(item):
            if self._is_small_part(item):
                item = _compacted(item)
            variant = self._view(path, item)
        elif isinstance(item, str | bytes | int | range | np.dtype | Twin):
            variant = FixedObject((type(item).__name__, item), item)
        elif self._can_leave_region(item):
            variant = FixedObject(id(item), item)
        else:
            raise refusal(
                f"{label(path[0])}, a {type(item).__name__} that is made in a loop or a branch and used after it",
                "Keep only numbers, arrays and containers of them.",
            )
        self._admit(path, variant)
        return Case(variant, item, parts)

    def _is_small_part(self, array: Array) -> bool:
        """Say whether an array is all that is left of a much larger one that the region has made."""
        storage = array.storage
        is_plain = type(storage) is Storage and storage not in lists().copied and is_fixed(storage.shape)
        if not is_plain or self._scope.is_outer(storage) or self._is_shared(storage) or not is_fixed(array.dims):
            return False
        if not is_static(storage.shape) and array.ndim > 1:
            return False  # only the run knows where its gaps are
        is_small = capacity(storage.shape) >= max(_LARGE, _SMALL_PART * capacity(array.dims))
        return is_small and is_nested(array.dims, array.steps) and min(array.steps, default=0) >= 0

    def _can_leave_region(self, item: Any) -> bool:
        """Say whether the item holds nothing that belongs to the region."""
        if item is UNBOUND or self._scope.snapshot.holds(item) or has_origin(item):
            return True
        if isinstance(item, FunctionType):
            closure, *others = referents(item)
            return all(map(self._can_leave_region, [*(closure or ()), *others]))
        if isinstance(item, slice):
            return all(map(self._can_leave_region, referents(item)))
        if isinstance(item, Tracer | set | list | dict | Iterator):
            return False
        return isinstance(item, type) or not referents(item)

    def _memory(self, path: Path, array: Array) -> Storage | CarriedBuffer:
        """Return the array's storage if that is older than the region, and otherwise the buffer that carries it."""
        storage = array.storage
        if array.is_scalar or self._scope.is_outer(storage):
            return storage
        root = storage.root
        original = root if self._scope.is_outer(root) else None
        # A lens is carried as a copy. Only a reshape may be, and only if no other variable sees its root.
        is_root_seen = original is None and self._view_counts[root] > self._view_counts[storage]
        if root is not storage and (is_root_seen or not isinstance(storage, Reshaped | Detached)):
            raise refusal(
                f"{label(path[0])}, a view with other elements or run-time strides that is made in a loop or a branch",
                "Keep a copy of it.",
            )
        if storage not in self._buffers:
            self._buffers[storage] = self._buffer(path, storage, original)
        return self._buffers[storage]

    def _buffer(self, path: Path, storage: Storage, original: Storage | None) -> CarriedBuffer:
        number = sum(buffer.path == path and self._is_shared(other) for other, buffer in self._buffers.items())
        ragged_axes = tuple(axis for axis, dim in enumerate(storage.shape) if is_varying(dim))
        new = CarriedBuffer(path, number, padded(storage.shape), storage.dtype, storage.strides, ragged_axes, original)
        for view in self._known_views(path):
            old = view.memory
            if (
                isinstance(old, CarriedBuffer)
                and replace(old, shape=new.shape) == new
                and _fits(storage.shape, old.shape)
            ):
                return old
        return new

    def _view(self, path: Path, array: Array) -> ViewVariant:
        memory = self._memory(path, array)
        first_path = self._first_paths.setdefault(id(array), path)
        new = ViewVariant(memory, static_part(array.layout, memory), array.writeable, first_path, array.foreign)
        # A bound that shrinks on each iteration, as in `x = x[x > 0][1:]`, would never reach a fixed point.
        for old in self._known_views(path):
            if _without_bounds(old) == _without_bounds(new) and _fits(array.dims, _limits(old.layout.shape)):
                return old
        return new

    def _known_views(self, path: Path) -> Iterator[ViewVariant]:
        return (variant for variant in self._known.get(path, ()) if isinstance(variant, ViewVariant))


def _compacted(array: Array) -> Array:
    """Copy a view into little memory. Gaps stay wherever it had them, so that the same reshapes are copies."""
    order, dims, steps = array.order, bounds(array.dims), array.steps
    moving = [axis for axis in order if dims[axis] > 1]
    gaps = {inner for outer, inner in pairwise(moving) if steps[outer] != steps[inner] * dims[inner]}
    spacing = 2 if moving and steps[moving[-1]] > 1 else 1
    shape = (*(dims[axis] + 1 if axis in gaps else dim for axis, dim in enumerate(array.dims)), spacing)
    whole = array.copied(emit(Empty(shape, array.native_dtype)), (*order, len(dims)))
    copy = whole.viewed(whole.layout.selected(len(dims), 0).cropped(array.dims))
    copy.write(array.value)
    copy.writeable, copy.foreign = array.writeable, array.foreign
    return copy


def static_part(layout: Layout, memory: Storage | CarriedBuffer) -> Layout:
    """Return the layout over `memory`, with `RUN_TIME` in place of each graph value."""
    frame = layout.frame
    if isinstance(memory, CarriedBuffer):
        frame = frame._replace(shape=bounds(frame.shape) if frame.over_memory else memory.shape)
    starts = (RUN_TIME if isinstance(start, Value) else start for start in layout.starts)
    axes = (
        axis._replace(length=replace(axis.length, count=RUN_TIME)) if is_varying(axis.length) else axis
        for axis in layout.axes
    )
    return Layout(frame, tuple(starts), tuple(axes))


def _fits(shape: Shape, limits: Shape) -> bool:
    """Say whether each static dimension equals its limit, and each dynamic one stays within it."""
    pairs = zip(shape, limits)
    return all(
        dim.bound <= limit if is_varying(dim) and isinstance(limit, int) else dim == limit for dim, limit in pairs
    )


def _limits(shape: Shape) -> Shape:
    return tuple(bound(dim) if has_slot(dim) else dim for dim in shape)


def is_varying(dim: Dim) -> TypeGuard[Extent]:
    """Say whether a length depends on data. A size does not, and is the same throughout a call."""
    return isinstance(dim, Extent) and not dim.count.is_size


def as_data(count: Value) -> Value:
    """Return a count that is no size, so that a length made from it gets a slot."""
    return reshape(broadcast(count, (1,)), ()) if count.is_size else count


def has_slot(dim: Dim) -> TypeGuard[Extent]:
    """Say whether a length in a variant's layout passes through the region."""
    return isinstance(dim, Extent) and dim.count is RUN_TIME


def _without_bounds(view: ViewVariant) -> ViewVariant:
    axes = (axis._replace(length=RUN_TIME) if has_slot(axis.length) else axis for axis in view.layout.axes)
    return replace(view, layout=view.layout.with_axes(axes))
