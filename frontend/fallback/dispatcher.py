"""Deciding, while a program runs, which of its functions and statements are compiled.

A function is first tried whole. If that is refused, it runs *split*: as Python, in which each statement is a `Site`
where a piece may start, and each call is a `CallSite` whose callee gets the same treatment. A refusal leaves the
statement that it blames to Python, so the pieces shrink until they compile. Sites that have proved useless are then
left out of the function's code, and cost nothing.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from ixir.frontend.fallback.outlining import CALLS, LOCALS, SITES, Outlined, Splittable
from ixir.frontend.fallback.payoff import weight
from ixir.frontend.fallback.pieces import Declined, NewPrograms, Piece, Tally, Why
from ixir.frontend.provenance import is_installed_apart, is_library

_HEAVIER = 2  # bits of weight, after which what was light is judged again
_LIGHT_VISITS = 16  # after which a light piece is no longer asked
_HEAP_TYPE = 1 << 9  # the flag of a class that may be written in Python
_AGAIN = object()  # the piece has been shortened


class Dispatcher(Tally):
    """All that one jitted function has learned about itself and its callees."""

    def __init__(self, function: Any, new_programs: NewPrograms, unwrap: Callable[[Any], Any]) -> None:
        """`unwrap` gives the plain function of a jitted one, and any other object as it is."""
        super().__init__(new_programs)
        self._function, self._unwrap = function, unwrap
        self._home = getattr(inspect.unwrap(function), "__module__", None)
        self.functions: dict[CodeType, SplitFunction | None] = {}  # None for a library's
        self.version = 0  # changes with any decision
        self.has_light_parts = False
        self._weight = -1
        self._entry = CallSite(self)
        self.opaque = Whole(self, None, getattr(function, "__name__", type(function).__name__))

    def prepared(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any]:
        """Return what to call for one call of the jitted function."""
        self.calls += 1
        if (self.has_light_parts or self._weight < 0) and (
            now := weight((*args, *kwargs.values()))
        ) >= self._weight + _HEAVIER:
            self._weight, self.has_light_parts = now, False
            self.version += 1
            for known in filter(None, self.functions.values()):
                known.reconsider()
        callee = self._entry(self._function)
        return callee if self._entry.callees else partial(self.opaque.call, self._function, lambda one: one)

    def callee(self, function: Any, site: CallSite) -> Any:
        """Return what to call in a function's place: itself, unless it is Python code of the user's."""
        kind = type(function)
        if kind is FunctionType:
            if (known := self._known(function)) is None:
                return function
            if known not in site.callees:
                site.callees.add(known)
                self.version += 1
            return known.replacement(function)
        if kind is MethodType:
            inner = self.callee(function.__func__, site)
            return function if inner is function.__func__ else MethodType(inner, function.__self__)
        if kind is partial:
            inner = self.callee(function.func, site)
            return function if inner is function.func else partial(inner, *function.args, **function.keywords)
        if (plain := self._unwrap(function)) is not function:
            return self.callee(plain, site)
        method = inspect.getattr_static(kind, "__call__", None) if kind.__flags__ & _HEAP_TYPE else None
        if type(method) is FunctionType and (inner := self.callee(method, site)) is not method:
            return MethodType(inner, function)
        return function

    def _known(self, function: FunctionType) -> SplitFunction | None:
        code = function.__code__
        if code not in self.functions:
            module = function.__globals__.get("__name__")
            is_foreign = is_library(module) or is_installed_apart(code.co_filename, module, self._home)
            self.functions[code] = None if is_foreign else SplitFunction(self, function)
        return self.functions[code]


class Attempt:
    """A place where a piece is tried. While the piece is light, only a quick look at the values' sizes is spent."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self.is_on = True
        self.reason: str | None = None  # why Python ran it last time
        self.ran: Piece | None = None  # what ran it last time, otherwise
        self.is_light = False
        self._weight = self._light_visits = 0
        self._may_change = False

    def _is_still_light(self, values: Any) -> bool:
        self._light_visits = visits = self._light_visits + 1
        if weight(values) >= self._weight + _HEAVIER or (self._may_change and visits & (visits - 1) == 0):
            return False
        if visits >= _LIGHT_VISITS and not (self._may_change and self._dispatcher.calls >= visits):
            self.turn_off(self.reason)
        return True

    def _note_light(self, declined: Declined, values: Any) -> None:
        self.is_light = self._dispatcher.has_light_parts = True
        self._weight, self._may_change = max(weight(values), self._weight), declined.may_change

    def turn_off(self, reason: str | None) -> None:
        self.is_on, self.reason, self.ran = False, reason, None
        self._dispatcher.version += 1

    def reconsider(self) -> None:
        if self.is_light:
            self.is_on, self.is_light, self._light_visits = True, False, 0


class Whole(Attempt):
    """The attempt to compile all of a function."""

    def __init__(self, dispatcher: Dispatcher, code: CodeType | None, name: str) -> None:
        super().__init__(dispatcher)
        self._piece = Piece(dispatcher, code, name)
        self.declined: Declined | None = None

    def call(self, function: Any, split: Callable[[Any], Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the function compiled, or else its `split` version."""
        if not self.is_on or (self.is_light and self._is_still_light(args)):
            return (function if self.is_light else split(function))(*args, **kwargs)
        result = self._piece.call(function, args, kwargs)
        if type(result) is not Declined:
            self.ran, self.reason = self._piece, None
            return result
        self.declined, self.reason, self.ran = result, result.reason, None
        if result.why is Why.LIGHT:
            self._note_light(result, args)
            if self._piece.hits:  # it pays for other arguments, so it must stay on
                self._light_visits = -(1 << 62)
            return function(*args, **kwargs)
        if result.why is not Why.FAILED:
            self.is_light = False
            self.turn_off(result.reason)
        return split(function)(*args, **kwargs)


class Ended(NamedTuple):
    """What a piece has left, for the split function to take."""

    last: int  # the last statement that it stood for
    jump: int
    result: Any
    variables: dict[str, Any]


class Site(Attempt):
    """A statement of a split function. The piece that starts here takes the statements after it as far as it can."""

    def __init__(self, dispatcher: Dispatcher, owner: SplitFunction, number: int) -> None:
        super().__init__(dispatcher)
        self._owner, self._number = owner, number
        self.is_refused = self.is_visited = False
        self.statements = owner.tree.following(number)  # those of its piece
        self._inputs: tuple[str, ...] | None = None
        self._pieces: dict[tuple[str, ...], tuple[Outlined, Piece]] = {}  # by the inputs that have values

    def refuse(self, reason: str | None) -> None:
        self.is_refused, self.is_light = True, False
        self.turn_off(reason)

    def end_before(self, number: int) -> None:
        if number in self.statements[1:]:
            self.statements, self._inputs, self._pieces = self.statements[: self.statements.index(number)], None, {}

    def run(self, variables: dict[str, Any], shared: FunctionType) -> Ended | None:
        """Run the piece on the function's variables. `shared` holds the cells of those that closures use."""
        if not self.is_visited:
            self.is_visited = True
            self._dispatcher.version += 1
        ended = None
        while self.is_on and (ended := self._try(variables, shared)) is _AGAIN:
            ended = None
        variables.clear()  # before Python 3.13 the frame keeps this dict, and with it all that it holds
        return ended

    def _try(self, variables: dict[str, Any], shared: FunctionType) -> Any:
        statements = self.statements
        if self._inputs is None:
            self._inputs = self._owner.tree.inputs(statements)
        names = tuple(filter(variables.__contains__, self._inputs))
        args = tuple(map(variables.__getitem__, names))
        if self.is_light and self._is_still_light(variables.values()):
            return None
        if names not in self._pieces:
            outlined = self._owner.tree.outlined(statements, names)
            self._pieces[names] = outlined, Piece(self._dispatcher, outlined.code, outlined.code.co_name)
        (code, outputs), piece = self._pieces[names]
        cells = dict(zip(shared.__code__.co_freevars, shared.__closure__ or ())) if code.co_freevars else {}
        function = FunctionType(code, shared.__globals__, None, None, tuple(map(cells.__getitem__, code.co_freevars)))
        result = piece.call(function, args, {})
        if type(result) is Declined:
            return self._decline(result, piece, variables)
        self.ran, self.reason = piece, None
        return Ended(statements[-1], result[0], result[1], dict(zip(outputs[result[0]], result[2:])))

    def _decline(self, declined: Declined, piece: Piece, variables: dict[str, Any]) -> Any:
        owner = self._owner
        self.reason, self.ran = declined.reason, None
        if declined.why is Why.REFUSED:
            owner.blame(declined, self.statements)
            return _AGAIN
        if declined.why is Why.UNSTABLE:
            for number in self.statements:
                owner.sites[number].turn_off(declined.reason)
        elif declined.why is Why.LIGHT:
            self._note_light(declined, variables.values())
            if piece.hits:
                self._light_visits = -(1 << 62)
            for number in [inner for outer in self.statements for inner in owner.tree.inside(outer)][1:]:
                if not (part := owner.sites[number]).is_refused:  # a part of it is lighter still
                    part.is_light = True
                    part.turn_off(declined.reason)
        return None


class CallSite:
    """A call that Python makes in a split function."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self.callees: set[SplitFunction] = set()
        self.is_visited = False

    def __call__(self, function: Any) -> Any:
        if not self.is_visited:
            self.is_visited = True
            self._dispatcher.version += 1
        return self._dispatcher.callee(function, self)


class SplitFunction:
    """What is known of one code object."""

    def __init__(self, dispatcher: Dispatcher, function: FunctionType) -> None:
        self._dispatcher, self.code = dispatcher, function.__code__
        self.whole = Whole(dispatcher, self.code, function.__name__)
        self.sites: list[Site] = []
        self.obstacle: str | None = None  # why it cannot be split
        self._calls: list[CallSite] = []
        self._is_parsed = False
        self._version = -1
        self._kept: Any = None
        self._split: CodeType | None = None
        if self.code.co_flags & inspect.CO_GENERATOR:
            self.whole.turn_off("it is a generator")

    def replacement(self, function: FunctionType) -> Callable[..., Any]:
        """Return what to call in a function's place. Once that is Python, it adds no frame to a recursion."""
        if self.whole.is_on:
            return partial(self.whole.call, function, self._split_version)
        return function if self.whole.is_light else self._split_version(function)

    def reconsider(self) -> None:
        for attempt in (self.whole, *self.sites):
            attempt.reconsider()

    def _split_version(self, function: FunctionType) -> FunctionType:
        if not self._is_parsed:
            self._parse(function)
        if self._version != self._dispatcher.version and self.obstacle is None:
            self._update_code()
        if (code := self._split) is None:
            return function
        cells = {**dict(zip(self.code.co_freevars, function.__closure__ or ())), **self._cells}
        closure = tuple(map(cells.__getitem__, code.co_freevars))
        version = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
        version.__kwdefaults__ = function.__kwdefaults__
        return version

    def _parse(self, function: FunctionType) -> None:
        tree = Splittable.of(self.code, function.__globals__)
        if isinstance(tree, str):
            self.obstacle = tree
        else:
            self.tree = tree
            self.sites = [Site(self._dispatcher, self, number) for number in range(len(tree.statements))]
            self._calls = [CallSite(self._dispatcher) for _ in tree.calls]
            self._cells = {SITES: CellType(self.sites), CALLS: CellType(self._calls), LOCALS: CellType(locals)}
            for number in range(len(self.sites)):
                if reason := tree.obstacle(number):
                    self._leave_to_python(number, reason)
            declined = self.whole.declined
            if declined and declined.why is Why.REFUSED and self._blamed(declined, tree.following(0)):
                self.blame(declined, tree.following(0))
        self._is_parsed = True

    def _update_code(self) -> None:
        self._version = self._dispatcher.version
        runs = {number: site.statements for number, site in enumerate(self.sites) if site.is_on}
        calls = [number for number, call in enumerate(self._calls) if not call.is_visited or _may_pay(call.callees)]
        if self._kept != (runs, calls):
            self._split = self.tree.split(runs, calls) if runs or calls else None
            self._kept = runs, calls

    def blame(self, declined: Declined, run: Sequence[int]) -> None:
        """Shorten a refused run: to before the statement that is to blame, or if none is, by half."""
        if blamed := self._blamed(declined, run):
            for number in blamed:
                is_innermost = number == blamed[-1]
                self._leave_to_python(
                    number, declined.reason if is_innermost else "it holds a line that runs in Python"
                )
        elif len(run) == 1:
            self._leave_to_python(run[0], declined.reason)
        else:
            self.sites[run[0]].end_before(run[len(run) // 2])

    def _blamed(self, declined: Declined, run: Sequence[int]) -> list[int]:
        """Return the statements in a run that hold the line of a refusal, outermost first."""
        own = {inner for outer in run for inner in self.tree.inside(outer)}
        for place in declined.places:
            if place.file == self.code.co_filename and (
                found := [k for k in self.tree.holding(place.line) if k in own]
            ):
                return found
        return []

    def _leave_to_python(self, number: int, reason: str) -> None:
        self.sites[number].refuse(reason)
        for site in self.sites[:number]:
            site.end_before(number)

    def has_promise(self) -> bool:
        """Say whether any of its own statements is compiled, or is a loop that is still to be tried."""
        is_loop = (isinstance(node, ast.For | ast.While) for node in self.tree.statements) if self.sites else ()
        tried = (site.is_on and (site.is_visited or loops) for site, loops in zip(self.sites, is_loop))
        return self.whole.is_on or any(tried)

    def callees(self) -> Iterator[SplitFunction]:
        return (callee for call in self._calls for callee in call.callees)


def _may_pay(callees: set[SplitFunction]) -> bool:
    reached = list(callees)
    for function in reached:
        if function.has_promise():
            return True
        reached += [callee for callee in {*function.callees()} if callee not in reached]
    return False
