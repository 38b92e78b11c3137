"""`for` and `while`: deciding whether a loop stays in the graph, and unrolling it where it does not."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from operator import length_hint
from types import CellType
from typing import Any

from ixir.frontend.control.branches import Truth, as_bool, branch, decided, fork, negated, select, truth
from ixir.frontend.control.concrete_replay import Stop
from ixir.frontend.control.iterables import Counted, counted
from ixir.frontend.control.list_tracking import lists
from ixir.frontend.control.look_ahead import LookAhead, ends_early, require_unspent
from ixir.frontend.control.loop_fixpoint import BodyTrace, Header, LoopFixpoint, TraceMark
from ixir.frontend.control.producers import Consumer, Producer
from ixir.frontend.control.regions import REMEDY, Variables
from ixir.frontend.control.restart import call_site, restart_on_refusal, with_assignments
from ixir.frontend.control.stacked_lists import is_long_list
from ixir.frontend.control.state_variants import ScalarVariant
from ixir.frontend.control.streams import Forever, Nested, Stream
from ixir.frontend.control.unrolling import unrolling
from ixir.frontend.control.unshared import unshared_arrays
from ixir.frontend.errors import Restart, refusal, user_location, withdraw
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import Check, apply, constant, literal
from ixir.frontend.ir.primitives.effects import gives_values
from ixir.frontend.mirror.assignments import Place
from ixir.frontend.tracing.budget import Budget
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.handlers import Unwinding
from ixir.frontend.tracing.numbers import number
from ixir.frontend.tracing.specialisation import can_specialise, specialise
from ixir.frontend.tracing.trace_memory import STACKED, Reason, Site
from ixir.frontend.tracing.union import ABSENT, TaggedUnion

# How the last statement ended: the values of the hidden variable `<jump>`. Those from `BREAK` on end a loop.
NORMAL, CONTINUE, BREAK, RETURN = range(4)

SHORT = 4  # a loop of up to this many iterations unrolls
_MOST_SHORT_COPIES = 16  # unless the short loops around it would then make more copies of its body
_MOST_RESHAPINGS = 64  # a loop of up to this many iterations unrolls if it makes arrays of changing shapes
_MOST_FOR_DATA = 8  # or this many, if data decides those
_MOST_IN_PYTHON = 10_000  # iterations of a loop that computes only with plain Python numbers
_WRAPPERS: tuple[type, ...] = (enumerate, zip, reversed, type(reversed([])))  # these may walk a long list
_IS_SHORT = Reason("it is short")
_IS_PLAIN = Reason("it computes only with Python numbers that are known while tracing")


@dataclass
class Jumps:
    """The hidden variables by which `break`, `continue` and `return` leave a body."""

    jump: Place | None = None  # None where the statement holds no jump
    result: Place | None = None  # None where it holds no `return`

    @property
    def pending(self) -> Any:
        """The jump that is under way, or `NORMAL`. It may be traced."""
        return self.jump.cell_contents if self.jump else NORMAL

    def clear(self) -> None:
        """Reset both at the start of code that runs only if no jump is under way."""
        if self.jump:
            self.jump.cell_contents = NORMAL
        if self.result:
            self.result.cell_contents = ABSENT

    def leave_loop(self) -> Any:
        """End every jump but a `return`. Say whether the loop ran to its end, so that its `else` runs."""
        completed = self.pending < BREAK
        if self.jump:
            self.jump.cell_contents = select(truth(self.pending == RETURN), RETURN, NORMAL) if self.result else NORMAL
        return completed


@dataclass
class LoopStatement:
    """One run of a `for` or a `while`. It becomes a loop in the graph, or Python unrolls it, with the same result.

    Unrolling specialises the program on the loop's length, so a loop whose length depends on array data must stay.
    """

    variables: Variables
    jumps: Jumps
    reaches: Sequence[Any]  # the functions and objects through which the body can reach anything
    is_explicit: bool = False  # whether the user asked for a loop, as by `fori_loop`, so that even a short one stays

    def __post_init__(self) -> None:
        self._trace, self._location = current(), user_location()

    def run_for(self, iterable: Any, body: Callable[[Any], object]) -> None:
        if isinstance(iterable, Stream):
            return self._run_stream(iterable, body)
        if isinstance(iterable, Producer):
            return self._run_producer(iterable, body)
        if isinstance(iterable, Forever):
            return self.run_while(lambda: True, lambda: body(None))
        sequence = counted(iterable)
        if sequence is None and isinstance(iterable, TaggedUnion):
            return self._split_union(iterable, body)
        if sequence is None:
            blamed = (STACKED,) if is_long_list(iterable) or isinstance(iterable, _WRAPPERS) else ()
            return self._unroll(iterable, body, Reason(f"it walks a {iterable.__class__.__name__}", blamed))
        lengths = [walked.dim for walked in sequence.lists]
        self._run_counted(sequence, iterable, body)
        if lengths != [walked.dim for walked in sequence.lists]:
            construct = "a `for` that changes the length of the list that it walks, which depends on data"
            raise refusal(construct, "Use `while position < len(items)`.", self._location)

    def _run_stream(self, stream: Stream, body: Callable[[Any], object]) -> None:
        """Run the loop over the stream's source, with the stream's own work in the body."""
        variables, reaches = self.variables.with_cells(stream.state), [*self.reaches, stream.each]

        def take(term: Any) -> None:
            if type(term) is Nested:
                LoopStatement(variables, self.jumps, reaches).run_for(term, body)
            else:
                body(term)

        def step(item: Any) -> None:
            passes, compute = stream.each(item)
            branch(truth(passes), lambda: take(compute()), _skip, variables, [*reaches, compute])

        replace(self, variables=variables, reaches=reaches).run_for(stream.source, step)

    def _run_producer(self, producer: Producer, body: Callable[[Any], object]) -> None:
        def has_ended(item: Any) -> Any:
            return as_bool(negated(self._iterate(partial(body, item))))

        producer.push(Consumer(has_ended, self.variables, self.reaches))

    def _split_union(self, union: TaggedUnion, body: Callable[[Any], object], position: int = 0) -> None:
        """Run the loop over each alternative from `position` on, under the branch that selects it."""
        here = partial(self.run_for, union.alternatives[position], body)
        rest = partial(self._split_union, union, body, position + 1)
        is_here = position == len(union.alternatives) - 1 or decided(union.selects(position))
        fork(is_here, here, rest, self.variables, [*self.reaches, union])

    def _run_counted(self, sequence: Counted, iterable: Any, body: Callable[[Any], object]) -> None:
        def step(counter: Value) -> Truth:
            return self._iterate(partial(body, sequence.at(number(counter))))

        trips, site = sequence.length, call_site()
        count: int | None = literal(trips)
        is_specialisable = partial(can_specialise, trips)
        reason = self._trace.memory.reason_to_unroll(site)
        if count is not None and count <= self._longest_short() and not sequence.is_stacked:
            reason = _IS_SHORT
        if not (reason and is_specialisable()):
            header = Header(trips, decided(apply("greater", trips, 0)))
            length = math.inf if count is None else count
            lists().most_trips.append(trips.interval[1] if trips.interval else 1)
            reason = self._try_to_emit(site, header, step, is_specialisable, length, [iterable])
            lists().most_trips.pop()
        if reason and sequence.is_stacked:
            # Python's own iterator would see changes to the list, and a copy's would not.
            if self._trace.memory.start_trial(site, reason.blamed):
                raise Restart
            raise refusal("a loop over a stacked list", "Stack it yourself.", self._location, is_final=True)
        if reason and trips.is_size and self._trace.memory.start_trial(site, reason.blamed):
            raise Restart  # unrolling would need a program for each length
        if reason:
            self._unroll(sequence, body, reason)

    def run_while(self, test: Callable[[], Any], body: Callable[[], object]) -> None:
        site, condition = call_site(), truth(test())
        if condition is False:
            return

        def step(_: Value | None = None) -> Truth:
            return self._test_again(self._iterate(body), test)

        def is_specialisable() -> bool:
            return isinstance(condition, bool) or can_specialise(condition)

        def try_to_emit(length: float) -> Reason | None:
            lists().whiles += 1
            reason = self._try_to_emit(site, Header(None, condition), step, is_specialisable, length)
            lists().whiles -= 1
            return reason

        def unroll(reason: Reason) -> None:
            nonlocal condition
            with self._unrolling(reason, _MOST_IN_PYTHON) as before_iteration:
                while is_specialisable():
                    if isinstance(condition, Value):
                        condition = bool(specialise(condition))
                    if not condition:
                        return
                    before_iteration()
                    condition = step()
                remedy = f"It could not stay a loop because {reason.text}. {REMEDY}"
                raise refusal("a `while` whose end depends on data", remedy, self._location, blamed=reason.blamed)

        if reason := self._trace.memory.reason_to_unroll(site):
            unroll(reason)  # an earlier trace has found that it cannot stay a loop
        elif reason := try_to_emit(0 if condition is True else math.inf):
            # Peel off iterations while the condition is known, up to a limit. The rest stays a loop after all.
            with self._unrolling(reason, _MOST_IN_PYTHON):
                for _ in range(_MOST_IN_PYTHON if reason == _IS_PLAIN else _MOST_RESHAPINGS):
                    if condition is not True:
                        break
                    condition = step()
            if condition is not False and (reason := try_to_emit(math.inf)):
                unroll(reason)

    def _test_again(self, goes_on: Truth, test: Callable[[], Any]) -> Truth:
        """Return `goes_on and test()`. The test may assign variables, by `:=`."""
        if isinstance(goes_on, bool):
            return goes_on and truth(test())
        result = CellType(False)

        def run_test() -> None:
            result.cell_contents = as_bool(truth(test()))

        variables = Variables({**self.variables.live, "<condition>": result}, self.variables.dead)
        branch(goes_on, run_test, _skip, variables, self.reaches)
        return truth(result.cell_contents)

    def _iterate(self, body: Callable[[], object]) -> Truth:
        """Run the body once. Say whether the loop goes on, as it does unless the body breaks or returns."""
        self.jumps.clear()
        body()
        return truth(self.jumps.pending < BREAK)

    def _try_to_emit(
        self,
        site: Site,
        header: Header,
        step: Callable[[Value], Truth],
        is_specialisable: Callable[[], bool],
        count: float,
        walked: Sequence[Any] = (),
    ) -> Reason | None:
        """Emit the loop, or else return why it is better unrolled.

        `count` is its length. It is infinite where the loop should stay, and 0 where running it will tell the length.
        """
        trace = self._trace
        mark = TraceMark()

        def converge() -> tuple[LoopFixpoint, BodyTrace]:
            mark.rewind()
            unshared = unshared_arrays(self.variables.live)
            fixpoint = LoopFixpoint(site, header, step, self.variables, [*self.reaches, *walked], unshared)
            return fixpoint, fixpoint.converge()

        with restart_on_refusal(site, is_specialisable):
            fixpoint, last = with_assignments(self.variables, site, is_specialisable, converge)
            # Unrolling fixes no length that follows data, as that of `np.bincount` does.
            most = _MOST_FOR_DATA if trace.reserved_for_data > mark.reserved else _MOST_RESHAPINGS
            reason = None
            if last.body.failure and is_specialisable():
                reason = Reason(f"its body raises {type(last.body.failure).__name__}")
            elif count <= most and (trace.reserved > mark.reserved or fixpoint.changes_shape):
                reason = Reason("the shapes in it change from one iteration to the next")
            elif count <= _MOST_IN_PYTHON and _is_plain(last):
                reason = _IS_PLAIN
            else:
                if self.variables.outliving and _can_raise(last):
                    trace.state(Unwinding).has_effects = True
                try:
                    fixpoint.emit(last)
                except Stop as stop:  # of a concrete replay
                    if self.variables.outliving:
                        withdraw(stop)
                        self._replay_up_to_failure(site, step, walked, stop.iterations)
                    raise Stop from None
                trace.note(self._location, "the loop stays a loop")
        if reason:
            mark.rewind()
        return reason

    def _replay_up_to_failure(
        self, site: Site, step: Callable[[Value], Truth], walked: Sequence[Any], iterations: int
    ) -> None:
        """Run the iterations that succeed as a loop, and peel off the one that fails, so that its assignments show."""
        count = constant(iterations)
        if iterations:
            fixpoint = LoopFixpoint(site, Header(count, True), step, self.variables, [*self.reaches, *walked])
            fixpoint.emit(fixpoint.converge())
        step(count)

    def _longest_short(self) -> int:
        """Return the most iterations with which this loop unrolls for being short."""
        if self.is_explicit:
            return 0
        copies = math.prod(length for _, reason, length in self._trace.state(Budget).unrolling if reason == _IS_SHORT)
        return max(min(SHORT, _MOST_SHORT_COPIES // copies), 1)

    def _unrolling(
        self, reason: Reason, length: int, *, is_exact: bool = False
    ) -> AbstractContextManager[Callable[[], None]]:
        """Record that the loop is being unrolled, for `explain()` and for the budget."""
        self._trace.note(self._location, f"the loop is unrolled, because {reason.text}")
        return unrolling(call_site(), self._location, reason, length, is_exact=is_exact)

    def _unroll(self, iterable: Iterable[Any], body: Callable[[Any], object], reason: Reason) -> None:
        """Run a `for` in Python. After a jump that depends on data, each later iteration runs under a branch."""
        require_unspent([iterable])
        items = iter(iterable)
        goes_on: Truth = True
        sequence = counted(iterable)
        length = int(specialise(sequence.length) or 0) if sequence else length_hint(items, 1)
        # The program could see how far an iterator has been advanced.
        is_iterator, ahead = items is iterable and not isinstance(items, enumerate | zip | reversed), LookAhead(items)
        with self._unrolling(reason, length, is_exact=bool(sequence) and not self.jumps.jump) as before_iteration:
            while (item := ahead.next(goes_on)) is not ABSENT:
                before_iteration()
                iteration = partial(self._iterate, partial(body, item))
                branch(goes_on, iteration, _skip, self.variables, [*self.reaches, item])
                goes_on = truth(self.jumps.pending < BREAK)
                if is_iterator and isinstance(goes_on, Value):
                    goes_on = self._decide_now(goes_on)
                if goes_on is False:
                    break
        ahead.finish()

    def _decide_now(self, goes_on: Value) -> bool:
        if not can_specialise(goes_on):
            raise ends_early()
        return bool(specialise(goes_on))


def _skip() -> None:
    pass


def _can_raise(last: BodyTrace) -> bool:
    """Say whether the body has a check that stands for an exception of NumPy's or Python's."""
    return any(isinstance(node.op, Check) and not node.op.is_limit for node in last.body.graph.walk())


def _is_plain(last: BodyTrace) -> bool:
    """Say whether the loop computes only with known Python numbers, so that Python's unbounded integers can serve."""
    graph, inputs = last.body.graph, {*last.inputs.values(), last.counter}
    given = [*last.initial.values(), *(value for value in graph.free_values() if value not in inputs)]
    given += [value for value in last.final.values() if value.node is None and value not in inputs]
    variants = [case.variant for part in last.end for case in part.cases]
    return (
        not last.storages
        and all(value.is_constant and not value.shape for value in given)
        and not any(result.shape or gives_values(node.op) for node in graph.walk() for result in node.results)
        and all(variant.is_python for variant in variants if isinstance(variant, ScalarVariant))
    )
