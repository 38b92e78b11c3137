"""Describing what variables hold at the end of a path through a region.

Objects that the region makes are described by value. Older ones keep their identity, and so their aliasing.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ixir.frontend.control.list_tracking import DynamicSequence
from ixir.frontend.control.reachability import Snapshot, attributes, has_origin, parts
from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import DType
from ixir.frontend.ir.graph import Extent, Shape, Value, bound, bounds
from ixir.frontend.ir.strides import Strides
from ixir.frontend.mirror.libraries import Twin
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.reshaping import Detached, Reshaped
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import ABSENT, UNBOUND, TaggedUnion, scalar_type

Path: TypeAlias = tuple[Hashable, ...]  # a variable's name, and the way into its containers
Slot: TypeAlias = tuple[Path, Hashable]

RUN_TIME: Any = "run-time"


class Scope:
    """Tells what is older than a region from what the region makes."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self._first_storage = snapshot, current().storages

    def is_outer(self, storage: Storage) -> bool:
        # The caller's arrays get their cells at the first use, which may be inside the region.
        return storage.serial < self._first_storage or any(b.storage is storage for b in mirror().inputs.bindings)


@dataclass(frozen=True)
class FixedObject:
    """One object."""

    key: Hashable
    item: Any = field(compare=False)


@dataclass(frozen=True)
class ScalarVariant:
    dtype: DType
    is_python: bool


@dataclass(frozen=True)
class CarriedBuffer:
    """Room for a cell that the region makes. Run-time lengths are padded to their bounds."""

    path: Path
    number: int
    shape: Shape
    dtype: DType
    strides: Strides
    ragged: tuple[int, ...] = ()  # the axes whose run-time lengths NumPy's strides depend on
    original: Storage | None = None  # the older memory that it may be a reshape of

    @property
    def slot(self) -> Slot:
        return self.path, self


@dataclass(frozen=True)
class ViewVariant:
    memory: Storage | CarriedBuffer
    layout: Layout  # with `RUN_TIME` for each start and length that a slot holds
    writeable: bool
    first: Path  # where the same object was first seen
    foreign: type | None


@dataclass(frozen=True)
class ContainerVariant:
    """A tuple, or a list, dict or instance that the region makes."""

    kind: type
    keys: tuple[Hashable, ...]
    family: Hashable = None  # growing lists share their slots only with their own

    @staticmethod
    def of(item: Any, keys: Iterable[Hashable]) -> ContainerVariant:
        return ContainerVariant(type(item), tuple(keys), item.family if isinstance(item, DynamicSequence) else None)


Variant: TypeAlias = FixedObject | ScalarVariant | ViewVariant | ContainerVariant


class Case(NamedTuple):
    variant: Variant
    item: Any
    children: list[StatePart]


class StatePart(NamedTuple):
    """What one place holds on one path."""

    path: Path
    union: TaggedUnion | None
    cases: list[Case]


def spoken(variable: Hashable) -> str:
    """Name a variable in a message. The tracer's own, such as `<result>`, are in angle brackets."""
    return f"the {name[1:-1]}" if (name := str(variable)).startswith("<") else f"`{name}`"


def contents(item: Any) -> dict[Hashable, Any] | None:
    """A container's items by key."""
    if isinstance(item, tuple) or type(item) is list:
        return dict(enumerate(item))
    return item if type(item) is dict else attributes(item)


def alternatives(item: Any) -> Sequence[Any]:
    return item.alternatives if isinstance(item, TaggedUnion) else [item]


class Describer:
    def __init__(
        self,
        scope: Scope,
        known: Mapping[Path, Sequence[Variant]],
        admit: Callable[[Path, Variant], None],
        variables: Mapping[str, Any],
    ) -> None:
        self._scope, self._known, self._admit = scope, known, admit
        self._buffers: dict[Storage, CarriedBuffer] = {}
        self._firsts: dict[int, Path] = {}
        self._references: Counter[Storage] = Counter()
        for name, item in variables.items():
            self._count(name, item)
        self.parts = [self._part((name,), item) for name, item in variables.items()]

    def _contents(self, item: Any) -> dict[Hashable, Any] | None:
        is_outer = not isinstance(item, tuple) and self._scope.snapshot.holds(item)
        return None if is_outer else contents(item)

    def _count(self, name: str, item: Any) -> None:
        for one in alternatives(item):
            if isinstance(one, Array):
                self._references.update(one.storage.lineage())
            elif (held := self._contents(one)) is not None:
                if not isinstance(one, tuple) and self._firsts.setdefault(id(one), place := (name,)) is not place:
                    raise refusal(
                        f"{spoken(name)}, a container that has two names after a loop or a branch", "Copy it."
                    )
                for child in held.values():
                    self._count(name, child)

    def _part(self, path: Path, item: Any) -> StatePart:
        if item is ABSENT:
            return StatePart(path, None, [])
        items = alternatives(item)
        for one in items:
            if isinstance(one, Array) and self._references[one.storage] > 1:
                self._memory(path, one)  # cells that other places need get a home of their own
        return StatePart(
            path, item if isinstance(item, TaggedUnion) else None, [self._case(path, one) for one in items]
        )

    def _case(self, path: Path, item: Any) -> Case:
        children = []
        if kind := scalar_type(item):
            variant: Variant = ScalarVariant(*kind)
        elif (held := self._contents(item)) is not None:
            variant = ContainerVariant.of(item, held)
            children = [self._part((*path, variant, key), child) for key, child in held.items()]
        elif isinstance(item, Array) and not self._scope.snapshot.holds(item):
            variant = self._view(path, item)
        elif isinstance(item, str | bytes | int | range | np.dtype | Twin):
            variant = FixedObject((type(item).__name__, item), item)
        elif self._is_lasting(item):
            variant = FixedObject(id(item), item)
        else:
            raise refusal(
                f"{spoken(path[0])}, a {type(item).__name__} that is made in a loop or a branch and used after it",
                "Keep only numbers, arrays and containers of them.",
            )
        self._admit(path, variant)
        return Case(variant, item, children)

    def _is_lasting(self, item: Any) -> bool:
        """Whether the item holds nothing that belongs to the region."""
        if item is UNBOUND or self._scope.snapshot.holds(item) or has_origin(item):
            return True
        if isinstance(item, FunctionType | slice):
            held = [*(getattr(item, "__closure__", None) or ()), *parts(item)[isinstance(item, FunctionType) :]]
            return all(map(self._is_lasting, held))
        return not isinstance(item, Tracer | set | list | dict | Iterator) and (
            isinstance(item, type) or not parts(item)
        )

    def _memory(self, path: Path, array: Array) -> Storage | CarriedBuffer:
        storage = array.storage
        if array.is_scalar or self._scope.is_outer(storage):
            return storage
        root = storage.root
        original = root if self._scope.is_outer(root) else None
        is_shown = original is None and self._references[root] > self._references[storage]
        if root is not storage and (is_shown or not isinstance(storage, Reshaped | Detached)):
            construct = (
                f"{spoken(path[0])}, a view with other elements or run-time strides that is made in a loop or a branch"
            )
            raise refusal(construct, "Keep a copy of it.")
        if storage not in self._buffers:
            taken = sum(buffer.path == path and self._references[c] > 1 for c, buffer in self._buffers.items())
            ragged = tuple(axis for axis in storage.order[1:] if isinstance(storage.true_shape[axis], Extent))
            buffer = CarriedBuffer(path, taken, bounds(storage.shape), storage.dtype, storage.strides, ragged, original)
            earlier = (view.memory for view in self._views(path) if isinstance(view.memory, CarriedBuffer))
            fitting = (
                old for old in earlier if replace(old, shape=buffer.shape) == buffer and _fits(storage.shape, old.shape)
            )
            self._buffers[storage] = next(fitting, buffer)
        return self._buffers[storage]

    def _view(self, path: Path, array: Array) -> ViewVariant:
        memory, layout = self._memory(path, array), array.layout
        frame = layout.frame
        if isinstance(memory, CarriedBuffer):
            frame = frame._replace(shape=bounds(frame.shape) if frame.over_memory else memory.shape)
        starts = (RUN_TIME if isinstance(start, Value) else start for start in layout.starts)
        axes = (
            axis._replace(length=replace(axis.length, count=RUN_TIME)) if isinstance(axis.length, Extent) else axis
            for axis in layout.axes
        )
        first = self._firsts.setdefault(id(array), path)
        view = ViewVariant(memory, Layout(frame, tuple(starts), tuple(axes)), array.writeable, first, array.foreign)
        # A bound that shrinks on each iteration, as in `x = x[x > 0][1:]`, would never settle.
        alike = (old for old in self._views(path) if _unbounded(old) == _unbounded(view))
        return next((old for old in alike if _fits(layout.shape, bounds(old.layout.shape))), view)

    def _views(self, path: Path) -> Iterator[ViewVariant]:
        return (variant for variant in self._known.get(path, ()) if isinstance(variant, ViewVariant))


def _fits(shape: Shape, room: Shape) -> bool:
    return all(dim.bound <= bound(most) if isinstance(dim, Extent) else dim == most for dim, most in zip(shape, room))


def _unbounded(view: ViewVariant) -> ViewVariant:
    axes = (axis._replace(length=RUN_TIME) if isinstance(axis.length, Extent) else axis for axis in view.layout.axes)
    return replace(view, layout=view.layout.with_axes(axes))
