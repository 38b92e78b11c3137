"""Records: the values that loops and branches save as they run, for the backward pass to read.

A saved value has one stack for a whole nest of regions, with a row for each time that its region runs. So a nest takes
memory in proportion to its iterations, however their number varies between the runs of an inner loop.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ixir.frontend.ir.autodiff.replay import fresh
from ixir.frontend.ir.builder import building, current_builder, emit, emit_all, located
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Dim, Extent, Graph, Node, Shape, Value, bound, capacity, is_fixed, padded
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import (
    Cond,
    Empty,
    Index,
    Loop,
    Schema,
    Update,
    Window,
    apply,
    constant,
    dim_value,
    iota,
)
from ixir.frontend.ir.primitives.reduction import length_product

_MOST_UNUSED = 1 << 26  # bytes. A stack may be this large for the sake of a bound that it seldom reaches
_MOST_PADDED = 32 << 10  # bytes of a value that is saved at its bounds
_NO_BOUND = 2**31 - 2  # from here on, an integer's interval is only that of its dtype
_ROW = Schema(operand_dims=(0,), distinct=True)


class Reserve(NamedTuple):
    """Finds room for a stack whose number of rows has no bound."""

    # From a row's bytes and how often the loop runs: a number of rows, and a function that checks the rows used.
    rows: Callable[[int, int], tuple[int, Callable[[Value], None]]]
    may_pack: bool  # whether arrays take their real lengths, so that a record gains by leaving out the padding


class _Pack(NamedTuple):
    """The handles of a ragged value's elements, which lie end to end, and of their number."""

    elements: Value
    end: Value


@dataclass(eq=False)
class Record:
    """What a region saves each time it runs.

    The backward pass is built first, on *handles*: values that stand for results which the node does not have yet.
    """

    region: Graph
    may_pack: bool = False
    stacks: dict[Value, Value] = field(default_factory=dict)  # the handle of each saved value's stack
    packs: dict[Value, _Pack] = field(default_factory=dict)  # the stack of such a value says where each run's starts
    inner: dict[Node, list[Record]] = field(default_factory=dict)  # the records that the region's own nodes add to
    # Reads that the forward pass does not make, by the node before which they are saved.
    reads: dict[Node, Node] = field(default_factory=dict)
    # The handles of the first row that one run of the node fills, and of the row after its last.
    first: Value = field(default_factory=lambda: Value((), INT64))
    end: Value = field(default_factory=lambda: Value((), INT64))

    def save(self, value: Value) -> None:
        if self.may_pack and not is_fixed(value.shape) and capacity(value.shape) * value.dtype.itemsize > _MOST_PADDED:
            self.packs.setdefault(value, _Pack(Value((1,), value.dtype), Value((), INT64)))
            self.stacks.setdefault(value, Value((1,), INT64))
        self.stacks.setdefault(value, Value((1, *padded(value.shape)), value.dtype))

    def nested(self) -> Iterator[Record]:
        """Yield this record and all that are inside it."""
        yield self
        for records in self.inner.values():
            for record in records:
                yield from record.nested()

    @property
    def contents(self) -> list[Value]:
        """The handles of all that this record's own region saves."""
        return [*self.stacks.values(), *(handle for pack in self.packs.values() for handle in pack)]

    @property
    def handles(self) -> list[Value]:
        return [self.first, self.end, *(handle for record in self.nested() for handle in record.contents)]

    def restore(self, values: Iterable[Value], row: Value, replay: Rewriter) -> None:
        """Give `replay` those of the values that are saved, as they were in one run of the region."""
        for value in values:
            if pack := self.packs.get(value):
                places = _places(replay.shape(value.shape), emit(Index(_ROW), replay[self.stacks[value]], row))
                replay.values[value] = emit(Index(_ROW), replay[pack.elements], places)
            elif value in self.stacks:
                schema, keys = _row(replay.shape(value.shape), value.shape, row)
                replay.values[value] = emit(Index(schema), replay[self.stacks[value]], *keys)


def defined_by(node: Node, records: Sequence[Record]) -> list[Value]:
    """Return a node's results, and the handles whose values differ between its runs."""
    return [*node.results, *(handle for record in records for handle in (record.first, record.end))]


def most_trips(node: Node) -> int | None:
    """Return a bound on a loop's iterations, if it has one."""
    high = (node.operands[0].interval or (0, _NO_BOUND))[1]
    return max(high, 0) if isinstance(node.op, Loop) and high < _NO_BOUND else None


def _row(shape: Shape, saved: Shape, row: Value) -> tuple[Schema, list[Value]]:
    """Return the selection of a value in a stack. A row that is out of range is harmless, and fails a later check."""
    parts = enumerate(zip(shape, saved), 1)
    windows = tuple(Window(axis, 1, dim) for axis, (dim, own) in parts if not is_fixed([own]) and dim != bound(own))
    return Schema(operand_dims=(0,), windows=windows), [row, *[constant(0, INT64)] * len(windows)]


def _places(shape: Shape, start: Value) -> Value:
    """Emit the positions of a value's elements in its pack. As with a row, those out of range are harmless."""
    places = iota(shape)
    for axis in range(1, len(shape)):
        places = apply("add", apply("multiply", places, dim_value(shape[axis])), iota(shape, axis))
    return apply("add", places, start)


def emit_recording(node: Node, records: Sequence[Record], copier: Rewriter, reserve: Reserve) -> None:
    """Emit a copy of a loop or a branch that fills its records, and give `copier` its results and their handles."""
    state: dict[Value, Value] = {}
    checks = {}
    with located(node.location):
        for record, runs in _runs(node, records, _Runs((), is_open=False, is_exact=True, is_outermost=True)):
            most = max(capacity(runs.trips), 1)
            size = sum(capacity(x.shape) * x.dtype.itemsize for x in record.stacks.values())
            rows = length_product(copier.shape(runs.trips)) or 1
            if size and (runs.is_open or not (runs.is_exact or most * size <= _MOST_UNUSED)):
                rows, checks[record.end] = reserve.rows(size, most)
            state[record.end] = constant(0, INT64)
            state |= {x: emit(Empty((rows, *copier.shape(x.shape[1:])), x.dtype)) for x in record.stacks.values()}
            for elements, end in record.packs.values():
                room, checks[end] = reserve.rows(elements.dtype.itemsize, most)
                state |= {elements: emit(Empty((room,), elements.dtype)), end: constant(0, INT64)}
        _Recorder(copier, state).control(node, records)
        for end, check in checks.items():
            check(state[end])
    copier.values.update(state)


def record_in_place(node: Node, records: Sequence[Record], reserve: Reserve) -> dict[Value, Value]:
    """Turn a node of a graph under construction into one that fills its records, and return the handles' values."""
    copier, builder = Rewriter(), current_builder()
    with building() as copy:  # not as a region, which would reuse equal nodes that stand later
        emit_recording(node, records, copier, reserve)
    (new,) = (emitted for emitted in copy.nodes if emitted.op.regions)
    node.op, node.operands, node.results = new.op, new.operands, (*node.results, *new.results[len(node.results) :])
    for result in node.results:
        result.node = node
    node.changed()
    while node not in builder.graph.nodes and builder.parent:
        builder = builder.parent
    place = builder.graph.nodes.index(node)
    builder.graph.nodes[place : place + 1] = [node if emitted is new else emitted for emitted in copy.nodes]
    return {handle: copier[handle] for record in records for handle in record.handles}


@dataclass(frozen=True)
class _Runs:
    """How often a region runs: at most the product of `trips`, which if it `is_open` has a factor with no bound."""

    trips: Shape
    is_open: bool
    is_exact: bool  # whether that is worth allocating whatever its size
    is_outermost: bool = False

    def inside(self, node: Node) -> _Runs:
        if isinstance(node.op, Cond):
            return _Runs(self.trips, self.is_open, self.is_outermost)
        if (trips := most_trips(node)) is None:
            return _Runs(self.trips, is_open=True, is_exact=False)
        count = node.operands[0]
        is_size = count.is_size and count.interval is not None and count.interval[0] >= 0
        own: Dim = Extent(count, trips) if is_size else trips
        is_exact = self.is_outermost or (self.is_exact and (count.is_constant or is_size))
        return _Runs((*self.trips, own), self.is_open, is_exact)


def _runs(node: Node, records: Sequence[Record], around: _Runs) -> Iterator[tuple[Record, _Runs]]:
    runs = around.inside(node)
    for record in records:
        yield record, runs
        for inner, own in record.inner.items():
            yield from _runs(inner, own, runs)


class _Recorder:
    """Copies a nest of regions, which carry the `state`: the present value of each stack's handle and each `end`."""

    def __init__(self, copier: Rewriter, state: dict[Value, Value]) -> None:
        self._copier, self._state = copier, state

    def control(self, node: Node, records: Sequence[Record]) -> None:
        copier, state = self._copier, self._state
        slots = [x for record in records for inner in record.nested() for x in (inner.end, *inner.contents)]
        carried = [state[slot] for slot in slots]
        copier.values.update((record.first, state[record.end]) for record in records)
        regions = {}
        for name, region in node.op.regions.items():
            added = fresh(carried)
            state.update(zip(slots, added))
            with building([*map(copier.fresh, region.inputs), *added], region=True) as regions[name]:
                self._region(node, region, [record for record in records if record.region is region])
                regions[name].outputs = [*(copier[x] for x in region.outputs), *(state[slot] for slot in slots)]
        results = emit_all(replace(node.op, **regions), *(copier[x] for x in node.operands), *carried)
        state.update(zip(slots, results[len(node.results) :]))
        copier.values.update(zip(node.results, results))
        copier.values.update((record.end, state[record.end]) for record in records)

    def _region(self, node: Node, region: Graph, records: Sequence[Record]) -> None:
        copier, state, rows = self._copier, self._state, {}
        for record in records:
            rows[record] = state[record.end]
            state[record.end] = apply("add", rows[record], 1)
            if isinstance(node.op, Loop):  # the same row, in a form that index analysis can follow
                rows[record] = apply("add", copier[record.first], copier[region.inputs[0]])

        def push(values: Sequence[Value]) -> None:
            for record, row in rows.items():
                for value in values:
                    if value in record.stacks:
                        self._push(record, value, row)

        # Each value is saved at once, before the region can overwrite its source.
        push([*region.inputs, *region.free_values()])
        for inner in region.nodes:
            with located(inner.location):
                for read in (record.reads[inner] for record in records if inner in record.reads):
                    copier.nodes([read])
                    push(read.results)
                if own := [nested for record in records for nested in record.inner.get(inner, ())]:
                    self.control(inner, own)
                else:
                    copier.nodes([inner])
                push(defined_by(inner, own))

    def _push(self, record: Record, value: Value, row: Value) -> None:
        state, stack, new = self._state, record.stacks[value], self._copier[value]
        if pack := record.packs.get(value):
            start = state[pack.end]
            state[pack.elements] = emit(Update(_ROW), state[pack.elements], new, _places(new.shape, start))
            state[pack.end] = apply("add", start, dim_value(length_product(new.shape)))
            state[stack] = emit(Update(_ROW), state[stack], start, row)
        else:
            schema, keys = _row(new.shape, value.shape, row)
            state[stack] = emit(Update(schema), state[stack], new, *keys)
