"""Dependence analysis: whether the trips of a counted loop may run in any order.

They may if the loop carries only arrays, which it indexes and updates, and no trip writes an element that another one
touches. Each position is an affine form in the counter, and two accesses are tested an axis at a time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from ixir.frontend.ir.dtypes import INT64, limits
from ixir.frontend.ir.graph import Dim, Graph, Node, Value, bound
from ixir.frontend.ir.intervals import Interval
from ixir.frontend.ir.primitives import Broadcast, Check, Elementwise, Index, Loop, Reshape, Update, literal
from ixir.frontend.ir.primitives.control import Control, DisjointLoop
from ixir.frontend.ir.primitives.indexing import Selection

_MOST_PAIRS = 4096  # of accesses to one array
_DEEPEST = 16  # operations of a position that are looked into


class Unknown(NamedTuple):
    """Some integer in an interval, which may be another one in each trip."""

    name: Hashable
    interval: Interval


@dataclass(frozen=True)
class Form:
    """`constant + sum(factor * term)`. A term is an `Unknown`, or a scalar that is the counter or never changes."""

    terms: Counter[Value | Unknown] = field(default_factory=Counter)
    constant: int = 0

    @staticmethod
    def between(low: int, high: int) -> Form:
        return Form(Counter([Unknown(object(), (low, high))]))

    def plus(self, other: Form, factor: int = 1) -> Form:
        terms = self.terms.copy()
        terms.update({term: factor * scale for term, scale in other.terms.items()})
        return Form(terms, self.constant + factor * other.constant)


class Access(NamedTuple):
    node: Node
    forms: list[Form]  # of each axis, and then of the difference of each two, which tells a triangle from its mirror


class Dependent(Exception):
    """Says why the trips must keep their order."""


def independent_updates(loop: Node) -> set[Node]:
    """Return the updates by which a loop's independent trips change what it carries, or raise `Dependent`."""
    assert isinstance(loop.op, Loop)
    body = loop.op.body
    if isinstance(loop.op, DisjointLoop):
        return {node for node in body.walk() if isinstance(node.op, Update)}
    scan = _Scan(body)
    scan.region(body, range(len(loop.results)), frozenset())
    updates = set()
    for accesses in scan.accesses.values():
        writes = [access for access in accesses if isinstance(access.node.op, Update)]
        if len(writes) * len(accesses) > _MOST_PAIRS:
            raise Dependent("it has too many accesses to compare")
        for write in writes:
            for other in accesses:
                if not any(_are_apart(a, b, body.inputs[0]) for a, b in zip(write.forms, other.forms)):
                    raise Dependent(f"one trip may write at {write.node.location} what another touches")
        updates |= {write.node for write in writes}
    return updates


def _are_apart(first: Form, second: Form, counter: Value) -> bool:
    """Return whether two forms differ whenever they are evaluated in different trips."""
    steps = first.terms[counter], second.terms[counter]
    low = high = first.constant - second.constant
    spans: list[tuple[int, Interval | None]] = []
    for term in {*first.terms, *second.terms}:
        if isinstance(term, Unknown) or (term is counter and steps[0] != steps[1]):
            spans += (first.terms[term], term.interval), (-second.terms[term], term.interval)
        else:
            spans.append((first.terms[term] - second.terms[term], term.interval))
    for factor, interval in spans:
        ends = [factor * end for end in interval or limits(INT64)]
        low, high = low + min(ends), high + max(ends)
    if steps[0] != steps[1] or not steps[0]:
        return low > 0 or high < 0
    # The counters add a multiple of the step to this, which is not 0.
    return all(multiple == 0 for multiple in range(-(-low // abs(steps[0])), high // abs(steps[0]) + 1)[:2])


def _below(test: Value) -> set[tuple[Value, Dim]]:
    """Return the index that a test keeps below some length, with that length. A list tests its new count."""
    match test.op, test.operands:
        case Elementwise("in_range"), [index, length] if length.interval:
            return {(index, length.interval[1])}
        case Elementwise("less_equal"), [count, most] if count.op == Elementwise("add", INT64) and most.interval:
            is_next = literal(count.operands[1]) == 1 and count.interval != limits(INT64)
            return {(count.operands[0], most.interval[1])} if is_next else set()
    return set()


class _Scan:
    """Follows each carried array through a loop's body, and lists the accesses to it."""

    def __init__(self, body: Graph) -> None:
        self._counter = body.inputs[0]
        self._varying = {self._counter}
        self._arrays: dict[Value, int] = {}  # the slot of each version of a carried array
        self.accesses: dict[int, list[Access]] = {}

    def region(self, graph: Graph, slots: range | list[int | None], checked: frozenset[tuple[Value, Dim]]) -> None:
        """Scan a region, whose last inputs and outputs are the arrays of some slots."""
        self._varying.update(graph.inputs)
        carried = zip(graph.inputs[::-1], slots[::-1])
        self._arrays.update({value: slot for value, slot in carried if slot is not None})
        for node in graph.nodes:
            checked |= self._node(node, checked)
        expected = [*[None] * (len(graph.outputs) - len(slots)), *slots]
        if [*map(self._arrays.get, graph.outputs)] != expected:
            raise Dependent("each trip hands a value to the next")

    def _node(self, node: Node, checked: frozenset[tuple[Value, Dim]]) -> set[tuple[Value, Dim]]:
        """Scan a node, and return the index that it checks, if any, with the length."""
        op, slots = node.op, [*map(self._arrays.get, node.operands)]
        if isinstance(op, Control) or not self._varying.isdisjoint(node.uses):
            self._varying.update(node.results)
        is_followed = [
            (isinstance(op, Control) and k > 0) or (isinstance(op, Selection) and k == 0) for k in range(len(slots))
        ]
        if any(slot is not None and not followed for slot, followed in zip(slots, is_followed)):
            raise Dependent("each trip uses a value that the one before has changed")
        if isinstance(op, Control):
            passed = [slot for slot in slots if slot is not None]
            if len(set(passed)) < len(passed):
                raise Dependent("it carries two copies of one array")
            for region in op.regions.values():
                self.region(region, slots[1:], checked)
            self._arrays.update({result: slot for result, slot in zip(node.results, slots[1:]) if slot is not None})
        elif op.regions:
            raise Dependent(f"it has a {op.name}")
        elif isinstance(op, Index | Update) and slots[0] is not None:
            axes = list(self._positions(node, op, checked))
            forms = [*axes, *(a.plus(b, -1) for a, b in combinations(axes, 2))]
            self.accesses.setdefault(slots[0], []).append(Access(node, forms))
            if isinstance(op, Update):
                self._arrays[node.result] = slots[0]
        elif isinstance(op, Check):
            return _below(node.operands[0])
        return set()

    def _positions(self, node: Node, op: Selection, checked: frozenset[tuple[Value, Dim]]) -> Iterator[Form]:
        schema, shape = op.schema, node.operands[0].shape
        points, starts = schema.split(node.operands[2 if isinstance(op, Update) else 1 :])
        forms = {}
        for axis, key in points.items():
            dim = shape[axis]
            if key.op == Elementwise("minimum", INT64) and (last := literal(key.operands[1])) is not None:
                key = key.operands[0] if (key.operands[0], dim) in checked and last + 1 == dim else key
            low, high = key.interval or limits(INT64)
            # A negative index wraps, and one out of range is clamped.
            is_inside = isinstance(dim, int) and low >= 0 and (high < dim or (key, dim) in checked)
            if schema.in_bounds or is_inside:
                forms[axis] = self._form(key)
        for window, start in starts.items():
            forms[window.axis] = self._form(start).plus(Form.between(0, max(bound(window.length) - 1, 0)), window.step)
        for part in schema.slices:
            forms[part.axis] = Form(constant=part.start).plus(Form.between(0, max(part.length - 1, 0)), part.step)
        for axis, dim in enumerate(shape):
            yield forms.get(axis) or Form.between(0, max(bound(dim) - 1, 0))

    def _form(self, value: Value, depth: int = 0) -> Form:
        interval = value.interval or limits(INT64)
        if interval[0] == interval[1]:
            return Form(constant=interval[0])
        # Arithmetic that may wrap has all of int64 for its interval.
        if value.dtype == INT64 and interval != limits(INT64) and depth < _DEEPEST:
            match value.op:
                case Broadcast() | Reshape() if not value.operands[0].shape:
                    return self._form(value.operands[0], depth + 1)
                case Elementwise("add" | "subtract" | "multiply" as function):
                    x, y = (self._form(operand, depth + 1) for operand in value.operands)
                    if function != "multiply":
                        return x.plus(y, 1 if function == "add" else -1)
                    if not (x.terms and y.terms):
                        return Form().plus(x, y.constant) if x.terms else Form().plus(y, x.constant)
        if value.shape:
            return Form.between(*interval)
        is_unknown = value in self._varying and value is not self._counter
        return Form(Counter([Unknown(value, interval) if is_unknown else value]))
