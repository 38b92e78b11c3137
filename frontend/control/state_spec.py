"""Passing Python objects through a region, as graph values in *slots*.

A `Form` gathers what some variables can be on any path: at each place in them, a list of options, and where
there are several, a slot for the tag that says which.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ixir.frontend.control.list_tracking import Held, lists
from ixir.frontend.control.state_variants import (
    RUN_TIME,
    Case,
    Describer,
    Fixed,
    Home,
    Nest,
    Option,
    Part,
    Path,
    Scalar,
    Scope,
    Slot,
    View,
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
from ixir.frontend.tracing.storage import Cell
from ixir.frontend.tracing.tracer import StandIn
from ixir.frontend.tracing.union import ABSENT, UNBOUND, Either

TAG = "tag"
_MOST_OPTIONS = 64  # at one place; the work grows with their cube
_WIDTH = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


@internal
class Form:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.options: dict[Path, list[Option]] = {}
        self._samples: dict[Slot, Value] = {}  # each slot's type and interval
        self._makers: dict[Path, dict[Hashable, None]] = {}  # the statements that make each place's plain lists
        self._held: dict[Home, Held] = {}  # the arrays of which a growing list may have a copy

    @property
    def size(self) -> int:
        return sum(map(len, self.options.values())) + len(self._held)

    @property
    def is_ragged(self) -> bool:
        """Whether some variable differs between paths in more than its values, its memory and a scalar's type."""
        return any(len({*map(_outline, options)} - {None}) > 1 for options in self.options.values())

    def inputs(self) -> dict[Slot, Value]:
        """A new value for each slot."""
        tags = {(path, TAG): len(options) for path, options in self.options.items() if len(options) > 1}
        fresh = {slot: Value(like.shape, like.dtype, interval=like.interval) for slot, like in self._samples.items()}
        return fresh | {slot: Value((), INT64, interval=(0, count - 1)) for slot, count in tags.items()}

    def describe(self, variables: Mapping[str, Any]) -> list[Part]:
        """Take in the variables as they are at the end of one path."""
        return Describer(self._scope, self.options, self._admit, variables).parts

    def _admit(self, path: Path, option: Option) -> None:
        options = self.options.setdefault(path, [])
        if option in options:
            return
        options.append(option)
        if len(options) > _MOST_OPTIONS:
            construct = f"{spoken(path[0])}, which may be any of more than {_MOST_OPTIONS} objects, depending on data"
            raise refusal(construct, "Keep it as a number or in an array.", is_final=True)
        if isinstance(option, Scalar):
            self._samples[path, option.dtype] = Value((), option.dtype)
        elif isinstance(option, View):
            if isinstance(home := option.memory, Home):
                self._samples[home.slot] = Value(home.shape, native(home.dtype))
                for axis in home.ragged:
                    self._samples[home.path, (home, axis)] = Value((), INT64, interval=(0, bound(home.shape[axis])))
            for k, start in enumerate(option.layout.starts):
                if start is RUN_TIME:
                    self._samples[path, (option, "start", k)] = Value((), INT64)
            for k, dim in enumerate(option.layout.shape):
                if isinstance(dim, Extent):
                    self._samples[path, (option, "length", k)] = Value((), INT64, interval=(0, dim.bound))

    def flatten(self, described: Sequence[Part]) -> dict[Slot, Value]:
        """The slots that matter on one path."""
        return {slot: value for part in described for slot, value in self._flatten(part).items()}

    def _flatten(self, part: Part) -> dict[Slot, Value]:
        slots: dict[Slot, Value] = {}
        for position, case in enumerate(part.cases):
            own = dict(self._case_slots(part.path, case))
            if len(options := self.options[part.path]) > 1:
                own[part.path, TAG] = constant(options.index(case.option), INT64)
            for slot, value in own.items():
                known = slots.get(slot, value)
                slots[slot] = (
                    value
                    if known is value or part.either is None
                    else where(part.either.selects(position), value, known)
                )
        if (
            part.either is not None
            and [case.option for case in part.cases] == self.options[part.path][: len(part.cases)]
        ):
            slots[part.path, TAG] = part.either.tag
        return slots

    def _case_slots(self, path: Path, case: Case) -> Iterator[tuple[Slot, Value]]:
        option, item = case.option, case.item
        if isinstance(option, Scalar):
            value = item.value if isinstance(item, StandIn) else constant(item, option.dtype)
            for other in self.options[path]:
                if isinstance(other, Scalar) and _WIDTH[other.dtype.kind] >= _WIDTH[option.dtype.kind]:
                    # NumPy takes a Python int to a narrow float by way of a Python float.
                    by_float = isinstance(item, int | Number) and value.dtype == INT64 and other.dtype.kind in "fc"
                    yield (path, other.dtype), cast(cast(value, np.dtype(float)) if by_float else value, other.dtype)
        elif isinstance(option, View):
            if isinstance(option.memory, Home):
                yield option.memory.slot, _padded(item.cell, option.memory)
                for axis in option.memory.ragged:
                    yield (option.memory.path, (option.memory, axis)), item.cell.true_shape[axis].count
                if item.cell in lists().held:
                    self._held[option.memory] = lists().held[item.cell]
            for k, start in enumerate(item.layout.starts):
                if isinstance(start, Value):
                    yield (path, (option, "start", k)), start
            for k, dim in enumerate(item.dims):
                if isinstance(dim, Extent):
                    yield (path, (option, "length", k)), dim.count
        elif isinstance(option, Nest):
            self._makers.setdefault(path, {}).update(dict.fromkeys(lists().keys_of(item)))
        yield from self.flatten(case.children).items()

    def build(self, names: Sequence[str], slots: Mapping[Slot, Value]) -> tuple[dict[str, Any], dict[Home, Cell]]:
        """The variables that the slots stand for, and the new cells in them."""
        maker = _Maker(self.options, slots)
        variables = {name: maker.place((name,)) for name in names}
        for path, made in maker.lists:
            lists().note_plain(made, *self._makers.get(path, ()))
        for home in maker.cells.keys() & self._held.keys():
            lists().held[maker.cells[home]] = self._held[home]._replace(value=slots[home.slot])
        return variables, maker.cells


class _Maker:
    def __init__(self, options: Mapping[Path, Sequence[Option]], slots: Mapping[Slot, Value]) -> None:
        self._options, self._slots = options, slots
        self._views: dict[View, Array] = {}
        self.cells: dict[Home, Cell] = {}
        self.lists: list[tuple[Path, Any]] = []

    def place(self, path: Path) -> Any:
        options = self._options.get(path, [])
        if len(options) < 2:
            return self._make(path, options[0]) if options else ABSENT
        tag = self._slots[path, TAG]
        if (known := literal(tag)) is not None:
            return self._make(path, options[known])
        return Either(tag, [self._make(path, option) for option in options])

    def _make(self, path: Path, option: Option) -> Any:
        match option:
            case Fixed(_, item):
                return item
            case Scalar(dtype, is_python):
                value = self._slots[path, dtype]
                return number(value) if is_python else Array.result(value)
            case Nest(kind, keys):
                made = tree.build(kind, {key: self.place((*path, option, key)) for key in keys})
                self.lists += [(path, made)] * (kind is list)
                return made
        if option not in self._views:
            layout = _filled(option.layout, lambda role, k: self._slots[path, (option, role, k)])
            self._views[option] = Array(self._cell(option.memory), layout, writeable=option.writeable)
            self._views[option].foreign = option.foreign
        return self._views[option]

    def _cell(self, memory: Cell | Home) -> Cell:
        if not isinstance(memory, Home):
            return memory
        if memory not in self.cells:
            value, strides = self._slots[memory.slot], memory.strides
            cell = Cell(value, strides) if memory.original is None else Detached(value, strides, memory.original)
            lengths = {axis: extent(self._slots[memory.path, (memory, axis)]) for axis in memory.ragged}
            cell.dtype, cell.true_shape = memory.dtype, tuple(lengths.get(k, dim) for k, dim in enumerate(cell.shape))
            self.cells[memory] = cell
        return self.cells[memory]


def _outline(option: Option) -> Hashable:
    match option:
        case Fixed(_, Array() as array):
            return bounds(array.dims), array.dtype
        case View(memory, layout):
            return bounds(layout.shape), memory.dtype
        case Fixed(_, item) if item is UNBOUND:
            return None
    return Scalar if isinstance(option, Scalar) else option


def blank(like: Value) -> Value:
    """Something for a slot whose value does not matter."""
    return emit(Empty(like.shape, like.dtype)) if like.shape else constant(0, like.dtype)


def _padded(cell: Cell, home: Home) -> Value:
    """The cell's value in its home's shape, which may leave more room than the cell's own bounds."""
    if is_static(cell.shape):
        return cell.value
    room = Array.of(emit(Empty(home.shape, cell.value.dtype)))
    room.viewed(room.layout.cropped(cell.shape)).write(cell.value)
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
