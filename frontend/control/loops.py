"""`for` and `while`: deciding whether a loop stays in the graph, and unrolling it where it does not."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import length_hint
from types import CellType
from typing import Any

from ixir.frontend.control.branches import Truth, as_bool, branch, decided, fork, select, truth
from ixir.frontend.control.iterables import Counted, counted
from ixir.frontend.control.list_tracking import lists
from ixir.frontend.control.loop_fixpoint import BodyTrace, Header, LoopFixpoint, TraceMark
from ixir.frontend.control.regions import REMEDY, Variables
from ixir.frontend.control.restart import attempt, call_site, with_assignments
from ixir.frontend.control.state_variants import ScalarVariant
from ixir.frontend.errors import refusal, user_location
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import Check, apply, literal
from ixir.frontend.mirror.assignments import Place
from ixir.frontend.tracing.budget import Budget, Unrolling
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.numbers import number
from ixir.frontend.tracing.specialisation import can_specialise, specialise
from ixir.frontend.tracing.trace_memory import Reason, Site
from ixir.frontend.tracing.union import ABSENT, TaggedUnion

# How the last statement ended: the values of the hidden variable that stands for jumps.
NORMAL, CONTINUE, BREAK, RETURN = range(4)

SHORT = 4  # a loop of up to this many iterations unrolls
_MOST_SHORT_COPIES = 16  # unless the short loops around it would then make more copies of its body
_MOST_RESHAPINGS = 64  # a loop of up to this many iterations unrolls if it makes arrays of changing shapes
_MOST_IN_PYTHON = 10_000  # iterations of a loop that computes only with plain Python numbers
_IS_SHORT = Reason("it is short")
_IS_PLAIN = Reason("it computes only with Python numbers that are known while tracing")


@dataclass
class Jumps:
    """The hidden variables by which `break`, `continue` and `return` leave a body."""

    signal: Place | None = None
    result: Place | None = None  # None where the statement holds no `return`

    @property
    def now(self) -> Any:
        return self.signal.cell_contents if self.signal else NORMAL

    def clear(self) -> None:
        """Start on code that runs only if no jump is under way."""
        for cell, item in ((self.signal, NORMAL), (self.result, ABSENT)):
            if cell:
                cell.cell_contents = item

    def leave_loop(self) -> Any:
        """End a `break`. Says whether the loop ran to its end."""
        completed = self.now < BREAK
        if self.signal:
            self.signal.cell_contents = select(truth(self.now == RETURN), RETURN, NORMAL) if self.result else NORMAL
        return completed


@dataclass
class LoopStatement:
    """One run of a loop statement."""

    variables: Variables
    jumps: Jumps
    reaches: Sequence[Any]
    is_explicit: bool = False  # whether the user asked for a loop by name, however short

    def __post_init__(self) -> None:
        self._trace, self._location = current(), user_location()

    def run_for(self, iterable: Any, body: Callable[[Any], object]) -> None:
        sequence = counted(iterable)
        if sequence is None and isinstance(iterable, TaggedUnion):
            return self._each_alternative(iterable, body)
        if sequence is None:
            return self._unroll(iterable, body, Reason(f"it walks a {iterable.__class__.__name__}"))
        lengths = [walked.dim for walked in sequence.lists]
        self._count(sequence, iterable, body)
        if lengths != [walked.dim for walked in sequence.lists]:
            construct = "a `for` that changes the length of the list that it walks, which depends on data"
            raise refusal(construct, "Use `while position < len(items)`.", self._location)

    def _each_alternative(self, union: TaggedUnion, body: Callable[[Any], object], position: int = 0) -> None:
        here = partial(self.run_for, union.alternatives[position], body)
        rest = partial(self._each_alternative, union, body, position + 1)
        is_here = position == len(union.alternatives) - 1 or decided(union.selects(position))
        fork(is_here, here, rest, self.variables, [*self.reaches, union])

    def _count(self, sequence: Counted, iterable: Any, body: Callable[[Any], object]) -> None:
        trips, site = sequence.length, call_site()
        count: int | None = literal(trips)
        is_optional = partial(can_specialise, trips)
        reason = self._trace.memory.reason_to_unroll(site)
        if count is not None and count <= (0 if self.is_explicit else self._longest_short()):
            reason = _IS_SHORT
        if not (reason and is_optional()):

            def step(counter: Value) -> Truth:
                return self._iterate(partial(body, sequence.at(number(counter))))

            header = Header(trips, decided(apply("greater", trips, 0)))
            lists().trips.append(trips.interval[1] if trips.interval else 1)
            reason = self._keep(site, header, step, is_optional, math.inf if count is None else count, [iterable])
            lists().trips.pop()
        if reason:
            self._unroll(sequence, body, reason)

    def run_while(self, test: Callable[[], Any], body: Callable[[], object]) -> None:
        site, go = call_site(), truth(test())
        if go is False:
            return

        def step(_: Value | None = None) -> Truth:
            goes_on = self._iterate(body)
            if isinstance(goes_on, bool):
                return goes_on and truth(test())
            result = CellType(False)
            both = Variables({**self.variables.live, "<condition>": result}, self.variables.dead)
            branch(goes_on, lambda: setattr(result, "cell_contents", as_bool(truth(test()))), _skip, both, self.reaches)
            return truth(result.cell_contents)

        def is_optional() -> bool:
            return isinstance(go, bool) or can_specialise(go)

        forced = self._trace.memory.reason_to_unroll(site)
        reason = forced or self._keep(site, Header(None, go), step, is_optional, 0 if go is True else math.inf)
        if not reason:
            return
        most = math.inf if forced else _MOST_IN_PYTHON if reason == _IS_PLAIN else _MOST_RESHAPINGS
        with self._unrolling(reason, _MOST_IN_PYTHON):
            for count in itertools.count():
                if forced and not is_optional():
                    construct = "a `while` whose end depends on data"
                    remedy = f"It could not stay a loop because {reason.text}. {REMEDY}"
                    raise refusal(construct, remedy, self._location, blamed=reason.blamed)
                if forced and isinstance(go, Value):
                    go = bool(specialise(go))
                if go is False:
                    return
                if isinstance(go, Value) or count == most:
                    break
                go = step()
        self._keep(site, Header(None, go), step, is_optional, math.inf)

    def _iterate(self, body: Callable[[], object]) -> Truth:
        """Run the body once. Says whether it left by its end or by `continue`."""
        self.jumps.clear()
        body()
        return truth(self.jumps.now < BREAK)

    def _keep(
        self,
        site: Site,
        header: Header,
        step: Callable[[Value], Truth],
        is_optional: Callable[[], bool],
        count: float,
        walked: Sequence[Any] = (),
    ) -> Reason | None:
        """Emit the loop, or say why it is better unrolled. `count` is its length, or 0 to leave that open."""
        trace = self._trace
        marks = TraceMark()

        def converge() -> tuple[LoopFixpoint, BodyTrace]:
            marks.rewind()
            fixpoint = LoopFixpoint(site, header, step, self.variables, [*self.reaches, *walked])
            return fixpoint, fixpoint.converge()

        with attempt(site, is_optional):
            fixpoint, last = with_assignments(self.variables, site, is_optional, converge)
            reason = None
            if last.body.failure and is_optional():
                reason = Reason(f"its body raises {type(last.body.failure).__name__}")
            elif count <= _MOST_RESHAPINGS and (trace.reserved > marks.reserved or fixpoint.changes_shape):
                reason = Reason("the shapes in it change from one iteration to the next")
            elif count <= _MOST_IN_PYTHON and _is_plain(last):
                reason = _IS_PLAIN
            else:
                if self.variables.callers and _can_raise(last):
                    construct = f"a loop that assigns `{self.variables.callers[0]}` and may raise an exception"
                    remedy = "Its assignments would be lost. Use a local variable, and assign that after the loop."
                    raise refusal(construct, remedy, self._location)
                fixpoint.emit(last)
                trace.note(self._location, "the loop stays a loop")
        if reason:
            marks.rewind()
        return reason

    def _longest_short(self) -> int:
        copies = math.prod(length for _, reason, length in self._trace.state(Budget).unrolling if reason == _IS_SHORT)
        return max(min(SHORT, _MOST_SHORT_COPIES // copies), 1)

    @contextmanager
    def _unrolling(self, reason: Reason, length: int) -> Iterator[None]:
        self._trace.note(self._location, f"the loop is unrolled, because {reason.text}")
        self._trace.state(Budget).unrolling.append(Unrolling(self._location, reason, length))
        try:
            yield
        finally:
            self._trace.state(Budget).unrolling.pop()

    def _unroll(self, iterable: Iterable[Any], body: Callable[[Any], object], reason: Reason) -> None:
        items = iter(iterable)
        goes_on: Truth = True
        sequence = counted(iterable)
        length = int(specialise(sequence.length) or 0) if sequence else length_hint(items, 1)
        with self._unrolling(reason, length):
            for item in items:
                branch(
                    goes_on, partial(self._iterate, partial(body, item)), _skip, self.variables, [*self.reaches, item]
                )
                goes_on = truth(self.jumps.now < BREAK)
                if (
                    isinstance(goes_on, Value)
                    and items is iterable
                    and not isinstance(items, enumerate | zip | reversed)
                ):
                    goes_on = self._decide_now(goes_on)
                if goes_on is False:
                    break

    def _decide_now(self, goes_on: Value) -> bool:
        if not can_specialise(goes_on):
            construct = "a loop over an iterator that ends early, depending on data"
            raise refusal(construct, "Walk a list, a range or an array.", self._location)
        return bool(specialise(goes_on))


def _skip() -> None:
    pass


def _can_raise(last: BodyTrace) -> bool:
    """Whether the body has a check that stands for an exception of NumPy's or Python's."""
    return any(isinstance(node.op, Check) and not node.op.is_limit for node in last.body.graph.walk())


def _is_plain(last: BodyTrace) -> bool:
    """Whether Python can run the loop by itself, with its own unbounded integers."""
    graph, inputs = last.body.graph, {*last.inputs.values(), last.counter}
    given = [*last.initial.values(), *(value for value in graph.free_values() if value not in inputs)]
    given += [value for value in last.final.values() if value.node is None and value not in inputs]
    variants = [case.variant for part in last.end for case in part.cases]
    return (
        not last.storages
        and all(value.is_constant and not value.shape for value in given)
        and not any(result.shape for node in graph.walk() for result in node.results)
        and all(variant.is_python for variant in variants if isinstance(variant, ScalarVariant))
    )
