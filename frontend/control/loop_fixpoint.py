"""Tracing a loop's body until what it carries has settled, and emitting the loop."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ixir.frontend.control.branches import Truth, built, decided, select
from ixir.frontend.control.cond import Arms
from ixir.frontend.control.list_tracking import DynamicSequence
from ixir.frontend.control.regions import Body, Region, Variables
from ixir.frontend.control.resized_arrays import make_dynamic
from ixir.frontend.control.state_spec import TAG, StateSpec, blank
from ixir.frontend.control.state_variants import (
    CarriedBuffer,
    ContainerVariant,
    FixedObject,
    Path,
    Slot,
    StatePart,
    Variant,
    ViewVariant,
    contents,
    spoken,
)
from ixir.frontend.errors import internal, refusal
from ixir.frontend.ir.builder import building, emit_all
from ixir.frontend.ir.dtypes import BOOL, INT64
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.interpreter import Interpreter, ancestry
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.primitives import Loop, While, apply, constant, literal, where
from ixir.frontend.ir.strides import dense_strides
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.budget import Budget
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.tracing.union import TaggedUnion, narrowed, scalar_type, unions_in

_MOST_PASSES = 8
_WHERE = "in a loop whose length depends on data"
_GO: Slot = ((), None)


@dataclass
class BodyTrace:
    """One trace of the body."""

    body: Body
    counter: Value
    initial: dict[Slot, Value]
    inputs: dict[Slot, Value]
    final: dict[Slot, Value]
    storages: dict[Storage, Value]  # the inputs that stand for outer cells
    buffers: dict[CarriedBuffer, Storage]
    end: list[StatePart]
    go: Truth  # whether another iteration follows, if the count allows


class TraceMark:
    """What the trace has spent so far, so that a body that is traced again counts once."""

    def __init__(self) -> None:
        trace = current()
        self._operations, self.reserved, self._notes = trace.state(Budget).operations, trace.reserved, len(trace.notes)

    def rewind(self) -> None:
        trace = current()
        trace.state(Budget).operations, trace.reserved = self._operations, self.reserved
        del trace.notes[self._notes :]


class _LastWrites(dict[Hashable, list[Storage]]):
    """By site, what each loop wrote when it was last traced: a good guess for the next time."""


class Header(NamedTuple):
    """When a loop runs: for `trips` iterations, or for a `while`, from a condition that is `entered`."""

    trips: Value | None
    entered: Truth


class LoopFixpoint:
    """The body's variables may change type, and its arrays may change places.

    Each pass widens the form of the variables by what the body left in them. Where a variable can be one of
    several arrays, as after `a, b = b, a`, the body is traced for each, so that every write stays in place.
    """

    def __init__(
        self,
        site: Hashable,
        header: Header,
        step: Callable[[Value], Truth],
        variables: Variables,
        reaches: Sequence[Any],
    ) -> None:
        self._site, self._header, self._step, self._variables = site, header, step, variables
        self._region = Region(variables, reaches, _WHERE)
        self._entry = variables.read()
        self._storages = [
            storage for storage in current().state(_LastWrites).get(site, ()) if self._region.scope.is_outer(storage)
        ]
        self._copied: dict[Path, Array] = {}
        self._restart()

    def _restart(self) -> None:
        self._spec = StateSpec(self._region.scope)
        self._start = self._spec.describe({name: self._entered((name,), x) for name, x in self._entry.items()})
        self._shared: dict[Slot, Slot] = {}

    def _entered(self, path: Path, item: Any) -> Any:
        if path in self._copied:
            return item.copied(item.value, item.order)
        if not any(copied[: len(path)] == path for copied in self._copied):
            return item
        held = contents(item) or {}
        nest = ContainerVariant.of(item, held)
        return tree.build(type(item), {key: self._entered((*path, nest, key), part) for key, part in held.items()})

    @property
    def changes_shape(self) -> bool:
        shapes = (
            {o.layout.shape for o in variants if isinstance(o, ViewVariant)}
            for variants in self._spec.variants.values()
        )
        return any(len(found) > 1 for found in shapes)

    def converge(self) -> BodyTrace:
        trace = current()
        marks = TraceMark()
        for count in range(_MOST_PASSES):
            marks.rewind()
            size, last = self._spec.size, self._trace()
            written = list(last.body.written)
            # A cell that an earlier run of this loop wrote is a guess, and one that this run wrote stays.
            storages = list(dict.fromkeys([*self._storages, *written])) if count else written
            has_converged = set(storages) == set(self._storages) and size == self._spec.size
            trace.state(_LastWrites)[self._site] = self._storages = storages
            if self._revise_copies(last, is_first=not count):
                self._restart()
            elif self._share_tags(last, has_converged):
                return last
        name = max(self._spec.variants, key=lambda path: len(self._spec.variants[path]))[0]
        construct = f"{spoken(name)}, which has a new shape or kind after each iteration"
        remedy, key = "Keep it in an array of one shape, or change only its first axis.", (self._site, name)
        # Unrolled, a length that a branch decides would have one more alternative after each iteration.
        is_branching = any(part.union is not None for part in last.end if part.path == (name,))
        raise refusal(construct, remedy, blamed=[key], is_final=is_branching and key not in current().memory.carried)

    def _trace(self) -> BodyTrace:
        spec, variables, trips = self._spec, self._variables, self._header.trips
        inputs = spec.inputs()
        inputs |= {slot: inputs[leader] for slot, leader in self._shared.items()}
        start = spec.flatten(self._start)
        initial = {slot: start.get(slot) or blank(like) for slot, like in inputs.items()}
        counter = Value((), INT64, interval=(0, max(trips.interval[1] - 1, 0)) if trips and trips.interval else None)
        storages = {storage: Value(*storage.value.type) for storage in self._storages}
        with self._region.body(self._site, (), storages) as body:
            result = BodyTrace(body, counter, initial, inputs, {}, storages, {}, [], True)
            items, result.buffers = built(spec, variables, inputs)
            variables.write(items)
            result.final = self._split(result)
            result.go = decided(result.final.pop(_GO))
        return result

    def _split(self, current_pass: BodyTrace) -> dict[Slot, Value]:
        """Run the step once for each array that a variable may be. Gives the slots for the next iteration."""
        variables = self._variables
        read = {name: item for name, item in variables.read().items() if name not in variables.unread}
        union = next(filter(_has_several_arrays, unions_in(read)), None)
        if union is None:
            go = self._step(current_pass.counter)
            for name in variables.live:
                if plan := current().memory.carried.get((self._site, name)):
                    make_dynamic(variables, name, plan, self._region.scope)
            current_pass.end += (end := self._spec.describe(variables.read()))
            return {**self._spec.flatten(end), _GO: _value(go)}
        return self._from_position(0, union, current_pass)

    def _from_position(self, position: int, union: TaggedUnion, current_pass: BodyTrace) -> dict[Slot, Value]:
        def here() -> dict[Slot, Value]:
            self._variables.write(narrowed(self._variables.read(), union, position))
            return self._split(current_pass)

        if position == len(union.alternatives) - 1:
            return here()
        region, bodies, slots = Region(self._variables, (), _WHERE, watched=False), [], []
        for arm in (here, partial(self._from_position, position + 1, union, current_pass)):
            slots.append({_GO: _value(True)})  # for an arm that raises
            with region.body(None, (), {}) as body:
                slots[-1] = arm()
            bodies.append(body)
        return Arms(union.selects(position), bodies, slots, speculate=False).emit()

    @internal
    def _revise_copies(self, last: BodyTrace, is_first: bool) -> bool:
        """Pass by value an array that the body only reads and replaces, as in `x = f(x)`. True on a change."""
        cases = list(_cases(last.end))
        if is_first:
            for path, variants in self._spec.variants.items():
                match variants:
                    case [FixedObject(_, Array() as array), ViewVariant() as view] if _is_like(array, view, path):
                        if (
                            not any(variant == variants[0] for _, variant, _ in cases)
                            and array.storage not in last.body.touched
                        ):
                            self._copied[path] = array
            return bool(self._copied)
        kept = {item.storage for _, variant, item in cases if isinstance(variant, ViewVariant)}
        seen = {
            buffer.path for buffer, storage in last.buffers.items() if storage in kept or storage in last.body.touched
        } | {path for path, array in self._copied.items() if array.storage in last.body.touched}
        spoiled = seen & self._copied.keys()
        self._copied = {path: array for path, array in self._copied.items() if path not in spoiled}
        return bool(spoiled)

    @internal
    def _share_tags(self, last: BodyTrace, has_converged: bool) -> bool:
        """Give one input to tags that always agree, as those of `a` and `b` do. True if the pass holds."""
        if has_converged and all(last.final.get(s) is last.final.get(leader) for s, leader in self._shared.items()):
            return True
        start, leaders = self._spec.flatten(self._start), dict[Hashable, Slot]()
        self._shared = {}
        for path, variants in self._spec.variants.items():
            if len(variants) > 1 and (slot := (path, TAG)) in last.final and slot in start:
                self._shared[slot] = leaders.setdefault((start[slot], last.final[slot], len(variants)), slot)
        return False

    @internal
    def emit(self, last: BodyTrace) -> None:
        graph, (trips, entered) = last.body.graph, self._header
        slots = {value: slot for slot, value in last.inputs.items()}
        graph.inputs = [*slots, *last.storages.values()]
        graph.outputs = [last.final.get(slot, value) for value, slot in slots.items()]
        graph.outputs += [last.body.written.get(storage, value) for storage, value in last.storages.items()]
        operands = [*(last.initial[slot] for slot in slots.values()), *(storage.value for storage in last.storages)]
        outputs = dict(zip(graph.inputs, graph.outputs))
        if trips is not None and last.go is True:
            graph.inputs.insert(0, last.counter)
            results = emit_all(Loop(prune(graph)), trips, *operands)
        else:
            results = self._while(last, operands)
        after = dict(zip(outputs, results))
        for storage, value in last.storages.items():
            storage.value = after[value]
        for value, slot in slots.items():
            after[value].interval = value.interval
            if outputs[value] is value:
                after[value] = last.initial[slot]
            elif isinstance(slot[1], str):
                after[value] = self._last_tag(last, slot) or after[value]
        items, _ = built(self._spec, self._variables, {slot: after[value] for slot, value in last.inputs.items()})
        for name in {path[0] for path in self._copied}:
            items[name] = select(entered, items[name], self._entry[name])  # type: ignore[index]
        self._variables.finish(items)

    def _while(self, last: BodyTrace, operands: list[Value]) -> tuple[Value, ...]:
        graph, (trips, entered) = last.body.graph, self._header
        with building(region=True) as tail:
            go = _value(last.go)
            if trips is not None:
                following = apply("add", last.counter, 1)
                go = apply("logical_and", go, apply("less", following, trips))
                graph.inputs.append(last.counter)
                graph.outputs.append(where(go, following, last.counter))
        graph.nodes += tail.nodes
        graph.outputs.insert(0, go)
        return emit_all(While(prune(graph)), _value(entered), *operands, *[constant(0, INT64)] * (trips is not None))

    def _last_tag(self, last: BodyTrace, slot: Slot) -> Value | None:
        """A tag after the loop, where that can be told without running it."""
        (trips, entered), first, tag = self._header, last.initial[slot], last.inputs[slot]
        if (known := literal(last.final[slot])) is not None:
            return where(_value(entered), constant(known, INT64), first)
        count, state = literal(trips) if trips and last.go is True else None, literal(first)
        nodes, inputs = ancestry(last.final[slot])
        if count is None or state is None or inputs != [tag]:
            return None
        history: list[int] = []
        while state not in history:
            history.append(state)
            interpreter = Interpreter()
            interpreter.values[tag] = np.asarray(state)
            interpreter.run_nodes(nodes)
            state = int(interpreter.values[last.final[slot]])
        lead = history.index(state)
        return constant(history[count if count < lead else lead + (count - lead) % (len(history) - lead)], INT64)


def _value(condition: Truth) -> Value:
    return constant(condition, BOOL) if isinstance(condition, bool) else condition


def _has_several_arrays(union: TaggedUnion) -> bool:
    return (
        sum(
            isinstance(item, tuple | list | dict | Array | DynamicSequence) and not scalar_type(item)
            for item in union.alternatives
        )
        > 1
    )


def _cases(parts: Sequence[StatePart]) -> Iterator[tuple[Path, Variant, Any]]:
    for part in parts:
        for variant, item, children in part.cases:
            yield part.path, variant, item
            yield from _cases(children)


def _is_like(array: Array, view: ViewVariant, path: Path) -> bool:
    """Whether the view is a whole new array that nothing but its address tells from this one."""
    buffer = view.memory
    if not (
        isinstance(buffer, CarriedBuffer) and buffer.path == path and view.layout.shape == buffer.shape == array.dims
    ):
        return False
    steps = dense_strides(array.dims, array.order)
    return buffer.dtype == array.dtype and view.layout.strides == array.steps == steps and array.writeable
