"""The loop fixed point: tracing a body until the state that it carries stops changing, and emitting the loop."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ixir.frontend.control.branches import Truth, decided
from ixir.frontend.control.cond import Arms
from ixir.frontend.control.entry_copies import EntryCopies
from ixir.frontend.control.list_tracking import DynamicSequence
from ixir.frontend.control.regions import Body, Region, Variables
from ixir.frontend.control.resized_arrays import make_dynamic
from ixir.frontend.control.state_spec import StateSpec, blank, is_tag
from ixir.frontend.control.state_variants import (
    CarriedBuffer,
    Path,
    Slot,
    StatePart,
    ViewVariant,
    label,
)
from ixir.frontend.errors import TraceError, internal, refusal
from ixir.frontend.ir.builder import building, emit_all
from ixir.frontend.ir.dtypes import BOOL, INT64
from ixir.frontend.ir.graph import Node, Value
from ixir.frontend.ir.interpreter import Interpreter, ancestry
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.primitives import Loop, While, apply, constant, literal, where
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.budget import Budget
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.sizes import note_counter
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.tracing.union import TaggedUnion, narrowed, scalar_type, unions_in

_MOST_PASSES = 8
_WHERE = "in a loop whose length depends on data"
_GOES_ON: Slot = ((), None)  # carries `BodyTrace.goes_on` out of the branches that split a union


class Header(NamedTuple):
    """What decides whether a loop runs."""

    trips: Value | None  # the number of iterations of a `for`; None for a `while`
    entered: Truth  # whether there is a first iteration


@dataclass
class BodyTrace:
    """One pass over the body."""

    body: Body
    counter: Value
    initial: dict[Slot, Value]  # the slots before the loop
    inputs: dict[Slot, Value]  # at the start of an iteration
    storages: dict[Storage, Value]  # the input that stands for each outer storage that the loop writes
    final: dict[Slot, Value] = field(default_factory=dict)  # the slots at the end of an iteration
    end: list[StatePart] = field(default_factory=list)  # the variables at the end of an iteration
    goes_on: Truth = True  # whether another iteration follows, if the count allows


class TraceMark:
    """What the trace has spent so far. Rewinding to it makes a body that is traced again count once."""

    def __init__(self) -> None:
        trace = current()
        self._operations = trace.state(Budget).operations
        self.reserved = trace.reserved
        self._notes = len(trace.notes)

    def rewind(self) -> None:
        trace = current()
        trace.state(Budget).operations = self._operations
        trace.reserved, trace.reserved_for_data = self.reserved, min(trace.reserved_for_data, self.reserved)
        del trace.notes[self._notes :]


class _LastWrites(dict[Hashable, list[Storage]]):
    """By site, what each loop wrote when it was last traced: a good guess for the next time."""


class LoopFixpoint:
    """Finds the state that a loop carries, by tracing its body under assumptions until they hold.

    A pass assumes a state spec, the outer storage that the body writes, the arrays that enter as copies, and the
    tags and lengths that are always equal. Each pass corrects these for the next. Only one that needed no correction is
    emitted, so its body is right for every iteration.

    Where a variable can be one of several arrays, as after `a, b = b, a`, the body is traced for each, so that every
    write stays in place.
    """

    def __init__(
        self,
        site: Hashable,
        header: Header,
        step: Callable[[Value], Truth],
        variables: Variables,
        reaches: Sequence[Any],
        unshared: Collection[Path] = (),
    ) -> None:
        """`step` runs one iteration, given the counter, and says whether the loop goes on.

        At the `unshared` paths are arrays that nothing else can reach.
        """
        self._site, self._header, self._step, self._variables = site, header, step, variables
        self._region = Region(variables, reaches, _WHERE)
        self._copies = EntryCopies(variables.read(), unshared)
        guess = current().state(_LastWrites).get(site, ())
        self._written = [storage for storage in guess if self._region.scope.is_outer(storage)]
        self._reset_spec()

    def _reset_spec(self) -> None:
        self._spec = StateSpec(self._region.scope)
        self._start = self._spec.describe(self._copies.variables())
        self._leaders: dict[Slot, Slot] = {}  # for a tag or a length, the slot whose input it shares

    @property
    def changes_shape(self) -> bool:
        """Whether some variable holds arrays of more than one shape."""
        return any(
            len({variant.layout.shape for variant in variants if isinstance(variant, ViewVariant)}) > 1
            for variants in self._spec.variants.values()
        )

    def converge(self) -> BodyTrace:
        """Return the first pass whose assumptions hold."""
        mark = TraceMark()
        for count in range(_MOST_PASSES):
            mark.rewind()
            size, assumed = self._spec.size, set(self._written)
            last = self._trace_body()
            # The first pass replaces the guess. After that, the set only grows.
            earlier = self._written if count else []
            self._written = list(dict.fromkeys([*earlier, *last.body.written]))
            current().state(_LastWrites)[self._site] = self._written
            if self._copies.revise(self._spec.variants, last.end, last.body.touched, is_first=not count):
                self._reset_spec()
            elif size == self._spec.size and assumed == set(self._written) and self._followers_agree(last):
                return last
            self._share_slots(last, with_lengths=count < _MOST_PASSES // 2)  # a wrong guess costs a pass
        raise self._divergence(last)

    def _divergence(self, last: BodyTrace) -> TraceError:
        """Return the refusal of a loop without a fixed point. It blames the variable with the most variants."""
        name = max(self._spec.variants, key=lambda path: len(self._spec.variants[path]))[0]
        key = self._site, name
        # Unrolled, a length that a branch decides would have one more alternative after each iteration.
        is_branching = any(part.union is not None for part in last.end if part.path == (name,))
        return refusal(
            f"{label(name)}, which has a new shape or kind after each iteration",
            "Keep it in an array of one shape, or change only its first axis.",
            blamed=[key],
            is_final=is_branching and key not in current().memory.carried,
        )

    def _trace_body(self) -> BodyTrace:
        spec, variables, trips = self._spec, self._variables, self._header.trips
        inputs = spec.inputs()
        inputs |= {slot: inputs[leader] for slot, leader in self._leaders.items()}
        start = spec.flatten(self._start)
        initial = {slot: start.get(slot) or blank(like) for slot, like in inputs.items()}
        initial |= {slot: initial[leader] for slot, leader in self._leaders.items()}
        for flag in self._copies.flags:
            inputs[flag], initial[flag] = Value((), BOOL), constant(False)
        counter = Value((), INT64, interval=(0, max(trips.interval[1] - 1, 0)) if trips and trips.interval else None)
        if trips is not None:
            note_counter(counter, trips)
        storages = {storage: Value(*storage.value.type) for storage in self._written}
        with self._region.body(self._site, (), storages) as body:
            this_pass = BodyTrace(body, counter, initial, inputs, storages)
            self._enter(*spec.unflatten(variables.live, inputs))
            this_pass.final = self._iterate(this_pass)
            this_pass.goes_on = decided(this_pass.final.pop(_GOES_ON))
        return this_pass

    def _enter(self, items: dict[str, Any], buffers: dict[CarriedBuffer, Storage]) -> None:
        self._copies.watch(items, buffers)
        self._variables.write(items)

    def _iterate(self, this_pass: BodyTrace) -> dict[Slot, Value]:
        """Run the step, once for each array that a variable may be. Return the slots for the next iteration."""
        variables = self._variables
        if (union := _union_to_split(variables)) is not None:
            return self._split_union(union, 0, this_pass)
        goes_on = self._step(this_pass.counter)
        for name in variables.live:
            if plan := current().memory.carried.get((self._site, name)):
                make_dynamic(variables, name, plan, self._region.scope)
        end = self._spec.describe(variables.read())
        this_pass.end += end
        flags = self._copies.new_flags(end, this_pass.inputs)
        return {**self._spec.flatten(end), **flags, _GOES_ON: _as_value(goes_on)}

    def _split_union(self, union: TaggedUnion, position: int, this_pass: BodyTrace) -> dict[Slot, Value]:
        """Emit a chain of branches with an iteration for each alternative from `position` on."""

        def here() -> dict[Slot, Value]:
            self._variables.write(narrowed(self._variables.read(), union, position))
            return self._iterate(this_pass)

        if position == len(union.alternatives) - 1:
            return here()
        region = Region(self._variables, (), _WHERE, watch_mutations=False)
        bodies, slots = [], []
        for arm in (here, partial(self._split_union, union, position + 1, this_pass)):
            left = {_GOES_ON: _as_value(True)}  # stays if the arm raises
            with region.body(None, (), {}) as body:
                left = arm()
            bodies.append(body)
            slots.append(left)
        return Arms(union.selects(position), bodies, slots, speculate=False).emit()

    @internal
    def _followers_agree(self, last: BodyTrace) -> bool:
        """Say whether the slots that share an input also end the iteration equal."""
        return all(last.final.get(slot) is last.final.get(leader) for slot, leader in self._leaders.items())

    @internal
    def _share_slots(self, last: BodyTrace, *, with_lengths: bool) -> None:
        """Give one input to slots that start equal and end equal.

        The tags of `a` and `b` do in a swap, and the lengths of all the arrays that one mask thins.
        """
        start, inputs = self._spec.flatten(self._start), self._spec.inputs()
        slots = [slot for slot in inputs if slot in last.final and is_tag(slot) and slot in start]
        slots += [slot for slot in self._spec.length_slots if slot in last.final and with_lengths]
        groups: dict[Hashable, Slot] = {}
        self._leaders = {}
        for slot in sorted(slots, key=lambda slot: slot not in start):
            key = is_tag(slot), last.final[slot], inputs[slot].interval
            # The length of a variant that the loop does not start with may start as anything.
            leader = groups.setdefault((*key, start[slot]) if slot in start else key, slot)
            self._leaders[slot] = leader
            groups.setdefault(key, leader)

    @internal
    def emit(self, last: BodyTrace) -> None:
        """Emit the loop of a converged pass, and rebind the variables and the storage to its results."""
        graph, trips = last.body.graph, self._header.trips
        slots = {value: slot for slot, value in last.inputs.items()}  # slots that share an input count once
        graph.inputs = [*slots, *last.storages.values()]
        graph.outputs = [last.final.get(slot, value) for value, slot in slots.items()]
        graph.outputs += [last.body.written.get(storage, value) for storage, value in last.storages.items()]
        operands = [*(last.initial[slot] for slot in slots.values()), *(storage.value for storage in last.storages)]
        outputs = dict(zip(graph.inputs, graph.outputs))
        if trips is not None and last.goes_on is True:
            graph.inputs.insert(0, last.counter)
            results = emit_all(Loop(prune(graph)), trips, *operands)
        else:
            results = self._emit_while(last, operands)

        after = dict(zip(outputs, results))  # by the body's input
        for storage, value in last.storages.items():
            storage.value = self._known_count(last, storage, outputs[value]) or after[value]
        for value, slot in slots.items():
            after[value].interval = value.interval
            is_reset = not value.shape and outputs[value] is last.initial[slot]
            if outputs[value] is value or is_reset:  # no iteration changes it
                after[value] = last.initial[slot]
            elif slot in self._copies.flags and literal(outputs[value]):
                after[value] = _as_value(self._header.entered)
            elif is_tag(slot):
                after[value] = self._known_tag(last, slot) or after[value]
        self._finish({slot: after[value] for slot, value in last.inputs.items()})

    def _finish(self, slots: dict[Slot, Value]) -> None:
        items, _ = self._spec.unflatten(self._variables.live, slots)
        self._copies.restore(items, slots)
        self._variables.finish(items)

    def _emit_while(self, last: BodyTrace, operands: list[Value]) -> tuple[Value, ...]:
        """Emit a `while`, or a `for` that may end early. The counter of that is one more carried value."""
        graph, trips = last.body.graph, self._header.trips
        with building(region=True) as tail:
            goes_on = _as_value(last.goes_on)
            if trips is not None:
                following = apply("add", last.counter, 1)
                goes_on = apply("logical_and", goes_on, apply("less", following, trips))
                graph.inputs.append(last.counter)
                graph.outputs.append(where(goes_on, following, last.counter))
        graph.nodes += tail.nodes
        graph.outputs.insert(0, goes_on)
        op, entered, zero = While(prune(graph)), _as_value(self._header.entered), constant(0, INT64)
        counters = [] if trips is None else [zero]
        return emit_all(op, entered, *operands, *counters)

    def _known_count(self, last: BodyTrace, storage: Storage, new: Value) -> Value | None:
        """Return an integer after a counted loop that steps it evenly, as appending does a list's length."""
        old, trips = last.storages[storage], self._header.trips
        if trips is None or last.goes_on is not True or old.type != ((), INT64):
            return None
        step = extents.difference(new, old)
        if step is None or not trips.interval or trips.interval[0] < 0 or abs(trips.interval[1] * step) >= 2**63:
            return None
        return apply("add", storage.value, apply("multiply", trips, step))

    def _known_tag(self, last: BodyTrace, slot: Slot) -> Value | None:
        """Return a tag's value after the loop, if that can be told without running the loop."""
        trips, entered = self._header
        initial, old, new = last.initial[slot], last.inputs[slot], last.final[slot]
        if (known := literal(new)) is not None:
            return where(_as_value(entered), constant(known, INT64), initial)
        if trips is None or last.goes_on is not True:
            return None
        count, first = literal(trips), literal(initial)
        nodes, inputs = ancestry(new)
        if count is None or first is None or inputs != [old]:
            return None
        return constant(_iterated(nodes, old, new, first, count), INT64)


def _iterated(nodes: list[Node], old: Value, new: Value, tag: int, count: int) -> int:
    """Return a tag after `count` steps from `old` to `new`. A tag has few values, so it soon enters a cycle."""
    history: list[int] = []
    while tag not in history:
        history.append(tag)
        interpreter = Interpreter()
        interpreter.values[old] = np.asarray(tag)
        interpreter.run_nodes(nodes)
        tag = int(interpreter.values[new])
    lead = history.index(tag)
    cycle = history[lead:]
    return history[count] if count < lead else cycle[(count - lead) % len(cycle)]


def _as_value(condition: Truth) -> Value:
    return constant(condition, BOOL) if isinstance(condition, bool) else condition


def _union_to_split(variables: Variables) -> TaggedUnion | None:
    read = {name: item for name, item in variables.read().items() if name not in variables.unread}
    return next(filter(_has_several_arrays, unions_in(read)), None)


def _has_several_arrays(union: TaggedUnion) -> bool:
    """Say whether more than one alternative is an array, or a container that may hold one."""
    holders = (item for item in union.alternatives if isinstance(item, tuple | list | dict | Array | DynamicSequence))
    return sum(not scalar_type(item) for item in holders) > 1
