"""Tracing a loop's body until what it carries has settled, and emitting the loop."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ixir.frontend.control.branches import Truth, built, decided, select
from ixir.frontend.control.cond import Arms
from ixir.frontend.control.list_tracking import Sized
from ixir.frontend.control.regions import Body, Region, Variables
from ixir.frontend.control.resized_arrays import loosen
from ixir.frontend.control.state_spec import TAG, Form, blank
from ixir.frontend.control.state_variants import Fixed, Home, Nest, Option, Part, Path, Slot, View, contents, spoken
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
from ixir.frontend.tracing.storage import Cell
from ixir.frontend.tracing.union import Either, eithers, narrowed, scalar_type

_MOST_PASSES = 8
_WHERE = "in a loop whose length depends on data"
_GO: Slot = ((), None)


@dataclass
class Pass:
    """One trace of the body."""

    body: Body
    counter: Value
    initial: dict[Slot, Value]
    inputs: dict[Slot, Value]
    final: dict[Slot, Value]
    cells: dict[Cell, Value]  # the inputs that stand for outer cells
    homes: dict[Home, Cell]
    end: list[Part]
    go: Truth  # whether another iteration follows, if the count allows


class Marks:
    """What the trace has spent so far, so that a body that is traced again counts once."""

    def __init__(self) -> None:
        trace = current()
        self._operations, self.reserved, self._notes = trace.state(Budget).operations, trace.reserved, len(trace.notes)

    def rewind(self) -> None:
        trace = current()
        trace.state(Budget).operations, trace.reserved = self._operations, self.reserved
        del trace.notes[self._notes :]


class _LastWrites(dict[Hashable, list[Cell]]):
    """By site, what each loop wrote when it was last traced: a good guess for the next time."""


class Header(NamedTuple):
    """When a loop runs: for `trips` iterations, or for a `while`, from a condition that is `entered`."""

    trips: Value | None
    entered: Truth


class Carrier:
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
        self._cells = [cell for cell in current().state(_LastWrites).get(site, ()) if self._region.scope.is_outer(cell)]
        self._copied: dict[Path, Array] = {}
        self._restart()

    def _restart(self) -> None:
        self._form = Form(self._region.scope)
        self._start = self._form.describe({name: self._entered((name,), x) for name, x in self._entry.items()})
        self._shared: dict[Slot, Slot] = {}

    def _entered(self, path: Path, item: Any) -> Any:
        if path in self._copied:
            return item.copied(item.value, item.order)
        if not any(copied[: len(path)] == path for copied in self._copied):
            return item
        held = contents(item) or {}
        nest = Nest.of(item, held)
        return tree.build(type(item), {key: self._entered((*path, nest, key), part) for key, part in held.items()})

    @property
    def changes_shape(self) -> bool:
        shapes = ({o.layout.shape for o in options if isinstance(o, View)} for options in self._form.options.values())
        return any(len(found) > 1 for found in shapes)

    def settle(self) -> Pass:
        trace = current()
        marks = Marks()
        for count in range(_MOST_PASSES):
            marks.rewind()
            size, last = self._form.size, self._trace()
            written = list(last.body.written)
            # A cell that an earlier run of this loop wrote is a guess, and one that this run wrote stays.
            cells = list(dict.fromkeys([*self._cells, *written])) if count else written
            is_settled = set(cells) == set(self._cells) and size == self._form.size
            trace.state(_LastWrites)[self._site] = self._cells = cells
            if self._revise_copies(last, is_first=not count):
                self._restart()
            elif self._share_tags(last, is_settled):
                return last
        name = max(self._form.options, key=lambda path: len(self._form.options[path]))[0]
        construct = f"{spoken(name)}, which has a new shape or kind after each iteration"
        remedy, key = "Keep it in an array of one shape, or change only its first axis.", (self._site, name)
        # Unrolled, a length that a branch decides would have one more alternative after each iteration.
        is_branching = any(part.either is not None for part in last.end if part.path == (name,))
        raise refusal(construct, remedy, blamed=[key], is_final=is_branching and key not in current().memory.carried)

    def _trace(self) -> Pass:
        form, variables, trips = self._form, self._variables, self._header.trips
        inputs = form.inputs()
        inputs |= {slot: inputs[leader] for slot, leader in self._shared.items()}
        start = form.flatten(self._start)
        initial = {slot: start.get(slot) or blank(like) for slot, like in inputs.items()}
        counter = Value((), INT64, interval=(0, max(trips.interval[1] - 1, 0)) if trips and trips.interval else None)
        cells = {cell: Value(*cell.value.type) for cell in self._cells}
        with self._region.body(self._site, (), cells) as body:
            result = Pass(body, counter, initial, inputs, {}, cells, {}, [], True)
            items, result.homes = built(form, variables, inputs)
            variables.write(items)
            result.final = self._split(result)
            result.go = decided(result.final.pop(_GO))
        return result

    def _split(self, current_pass: Pass) -> dict[Slot, Value]:
        """Run the step once for each array that a variable may be. Gives the slots for the next iteration."""
        variables = self._variables
        read = {name: item for name, item in variables.read().items() if name not in variables.unread}
        either = next(filter(_has_several_arrays, eithers(read)), None)
        if either is None:
            go = self._step(current_pass.counter)
            for name in variables.live:
                if plan := current().memory.carried.get((self._site, name)):
                    loosen(variables, name, plan, self._region.scope)
            current_pass.end += (end := self._form.describe(variables.read()))
            return {**self._form.flatten(end), _GO: _value(go)}
        return self._from_position(0, either, current_pass)

    def _from_position(self, position: int, either: Either, current_pass: Pass) -> dict[Slot, Value]:
        def here() -> dict[Slot, Value]:
            self._variables.write(narrowed(self._variables.read(), either, position))
            return self._split(current_pass)

        if position == len(either.alternatives) - 1:
            return here()
        region, bodies, slots = Region(self._variables, (), _WHERE, watched=False), [], []
        for arm in (here, partial(self._from_position, position + 1, either, current_pass)):
            slots.append({_GO: _value(True)})  # for an arm that raises
            with region.body(None, (), {}) as body:
                slots[-1] = arm()
            bodies.append(body)
        return Arms(either.selects(position), bodies, slots, speculate=False).emit()

    @internal
    def _revise_copies(self, last: Pass, is_first: bool) -> bool:
        """Pass by value an array that the body only reads and replaces, as in `x = f(x)`. True on a change."""
        cases = list(_cases(last.end))
        if is_first:
            for path, options in self._form.options.items():
                match options:
                    case [Fixed(_, Array() as array), View() as view] if _is_like(array, view, path):
                        if (
                            not any(option == options[0] for _, option, _ in cases)
                            and array.cell not in last.body.touched
                        ):
                            self._copied[path] = array
            return bool(self._copied)
        kept = {item.cell for _, option, item in cases if isinstance(option, View)}
        seen = {home.path for home, cell in last.homes.items() if cell in kept or cell in last.body.touched} | {
            path for path, array in self._copied.items() if array.cell in last.body.touched
        }
        spoiled = seen & self._copied.keys()
        self._copied = {path: array for path, array in self._copied.items() if path not in spoiled}
        return bool(spoiled)

    @internal
    def _share_tags(self, last: Pass, is_settled: bool) -> bool:
        """Give one input to tags that always agree, as those of `a` and `b` do. True if the pass holds."""
        if is_settled and all(last.final.get(s) is last.final.get(leader) for s, leader in self._shared.items()):
            return True
        start, leaders = self._form.flatten(self._start), dict[Hashable, Slot]()
        self._shared = {}
        for path, options in self._form.options.items():
            if len(options) > 1 and (slot := (path, TAG)) in last.final and slot in start:
                self._shared[slot] = leaders.setdefault((start[slot], last.final[slot], len(options)), slot)
        return False

    @internal
    def emit(self, last: Pass) -> None:
        graph, (trips, entered) = last.body.graph, self._header
        slots = {value: slot for slot, value in last.inputs.items()}
        graph.inputs = [*slots, *last.cells.values()]
        graph.outputs = [last.final.get(slot, value) for value, slot in slots.items()]
        graph.outputs += [last.body.written.get(cell, value) for cell, value in last.cells.items()]
        operands = [*(last.initial[slot] for slot in slots.values()), *(cell.value for cell in last.cells)]
        outputs = dict(zip(graph.inputs, graph.outputs))
        if trips is not None and last.go is True:
            graph.inputs.insert(0, last.counter)
            results = emit_all(Loop(prune(graph)), trips, *operands)
        else:
            results = self._while(last, operands)
        after = dict(zip(outputs, results))
        for cell, value in last.cells.items():
            cell.value = after[value]
        for value, slot in slots.items():
            after[value].interval = value.interval
            if outputs[value] is value:
                after[value] = last.initial[slot]
            elif isinstance(slot[1], str):
                after[value] = self._last_tag(last, slot) or after[value]
        items, _ = built(self._form, self._variables, {slot: after[value] for slot, value in last.inputs.items()})
        for name in {path[0] for path in self._copied}:
            items[name] = select(entered, items[name], self._entry[name])  # type: ignore[index]
        self._variables.finish(items)

    def _while(self, last: Pass, operands: list[Value]) -> tuple[Value, ...]:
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

    def _last_tag(self, last: Pass, slot: Slot) -> Value | None:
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


def _has_several_arrays(either: Either) -> bool:
    return (
        sum(
            isinstance(item, tuple | list | dict | Array | Sized) and not scalar_type(item)
            for item in either.alternatives
        )
        > 1
    )


def _cases(parts: Sequence[Part]) -> Iterator[tuple[Path, Option, Any]]:
    for part in parts:
        for option, item, children in part.cases:
            yield part.path, option, item
            yield from _cases(children)


def _is_like(array: Array, view: View, path: Path) -> bool:
    """Whether the view is a whole new array that nothing but its address tells from this one."""
    home = view.memory
    if not (isinstance(home, Home) and home.path == path and view.layout.shape == home.shape == array.dims):
        return False
    steps = dense_strides(array.dims, array.order)
    return home.dtype == array.dtype and view.layout.strides == array.steps == steps and array.writeable
