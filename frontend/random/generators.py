"""The twins of generators: the caller's, the global ones, and those that the function makes."""

from __future__ import annotations

import copy
import operator
import random
import types
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.builder import Builder, current_builder
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Type, Value
from ixir.frontend.ir.primitives import constant
from ixir.frontend.ir.session import SESSION, Session
from ixir.frontend.mirror.guards import Source
from ixir.frontend.mirror.libraries import Twin, TypeTwin
from ixir.frontend.mirror.mirror import Mirror, mirror
from ixir.frontend.random import states
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.deferred import Deferred, NotDeferrable, deferred, deferred_call
from ixir.frontend.tracing.effects import call_back, callback
from ixir.frontend.tracing.handlers import catcher
from ixir.frontend.tracing.numbers import Number
from ixir.frontend.tracing.real_objects import original
from ixir.frontend.tracing.text import placeholder
from ixir.frontend.tracing.tracer import Assembled, Tracer
from ixir.frontend.tracing.union import per_alternative

Generator, RandomState, Random = np.random.Generator, np.random.RandomState, random.Random
NUMPYS = (Generator, RandomState)
_BIT_GENERATORS = (np.random.MT19937, np.random.PCG64, np.random.PCG64DXSM, np.random.Philox, np.random.SFC64)
_ERRORS = (ValueError, TypeError, OverflowError, IndexError, ZeroDivisionError)  # for parameters that are not valid
_NAMES = {Generator: "Generator", RandomState: "RandomState", Random: "random"}

Find: TypeAlias = Callable[[Session], Any]
F = TypeVar("F", bound=Callable[..., Any])

# By the generator's class and the method's name, `trace(method, *args, **kwargs)`.
_METHODS: dict[tuple[type, str], Callable[..., Any]] = {}


def traces(kinds: Sequence[type], names: str) -> Callable[[F], F]:
    """Register the tracing version of some methods."""

    def register(function: F) -> F:
        _METHODS.update({(kind, name): function for kind in kinds for name in names.split() if hasattr(kind, name)})
        return function

    return register


class _Made:
    count = 0  # the objects that the program makes, each of which has a slot in the session


class RunTimeTwin(Twin, Assembled):
    """Stands for an object that only the running program touches. Its original is a spare one of the same class."""

    _find: Find

    def __init__(self, spare: Any, find: Find) -> None:
        super().__init__(spare)
        vars(self)["_find"] = find

    def __eq__(self, other: object) -> bool:
        return True if self is other else NotImplemented

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return placeholder(f"<{type(original(self)).__name__}>")

    __str__ = __repr__

    def __getattr__(self, name: str) -> Any:
        kind = type(original(self))
        if name.startswith("__") or not hasattr(original(self), name):
            raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
        if (kind, name) not in _METHODS:
            raise refusal(f"{kind.__name__}.{name}", "Use it outside the jitted function.")
        return partial(per_alternative, _METHODS[kind, name], Method(self, name))

    def __copy__(self) -> Twin:
        return made("a copy of a generator", copy.copy(original(self)), _deferred_call(copy.copy, [self], {}))

    def __deepcopy__(self, memo: object) -> Twin:
        return made("a copy of a generator", copy.deepcopy(original(self)), _deferred_call(copy.deepcopy, [self], {}))

    def __reduce_ex__(self, protocol: object) -> Any:
        raise refusal("pickling a generator", "Do it outside the jitted function.")

    def parts(self) -> list[Any]:
        return []

    def assembler(self) -> Callable[[list[Any]], Any]:
        find = self._find
        return lambda _: find(SESSION.get())

    def _address(self) -> Value | None:
        """Return the address of its bit generator, if native code can have that here."""
        if source := mirror().origin(self):
            if "_input" not in vars(self):
                found = mirror().guards.reach(source._replace(role="captured"), states.address, source.path)
                vars(self)["_input"] = mirror().inputs.number(found).value
            return self._input  # type: ignore[no-any-return]
        scope: Builder | None = current_builder()
        while scope and scope is not vars(self).get("_scope"):
            scope = scope.parent
        return vars(self)["_input"] if scope else None


class _State(RunTimeTwin):
    """A generator's state, which is only good for setting a generator to."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse()

    def _refuse(self, *_: Any) -> Any:
        raise refusal("a look into a generator's state", "Do it outside the jitted function.")

    __eq__ = __getitem__ = __iter__ = __len__ = _refuse
    __hash__ = RunTimeTwin.__hash__


@deferred.register
def _(twin: RunTimeTwin) -> Deferred:
    find = twin._find
    return Deferred((), lambda _: find(SESSION.get()), is_specialisable=False)


def _deferred_call(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Deferred:
    try:
        return deferred_call(function, args, kwargs)
    except NotDeferrable:
        remedy = "Pass numbers, arrays and lists of them."
        raise refusal("this kind of argument to a random generator", remedy) from None


class Method:
    """A generator's method, as its tracing version gets it."""

    def __init__(self, twin: RunTimeTwin, name: str) -> None:
        self.twin, self.name, self.kind = twin, name, type(original(twin))
        self.what = f"{_NAMES.get(self.kind, self.kind.__name__)}.{name}"

    def other(self, name: str) -> Method:
        """Return another method of the generator, which this one is made of."""
        method = Method(self.twin, name)
        method.what = self.what
        return method

    def trial(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the method of the spare generator, to learn the result's type or to get Python's own error."""
        return getattr(original(self.twin), self.name)(*args, **kwargs)

    def call(
        self,
        gives: Type | None,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        *,
        is_valid: bool = False,
        through: Callable[..., Any] = operator.call,
    ) -> Any:
        """Emit a callback that calls `through(real_method, *args, **kwargs)`, and return the value that it gives."""
        find, name = self.twin._find, self.name
        given = _deferred_call(lambda *args, **kwargs: (args, kwargs), args, kwargs)
        is_known = all(value.is_constant for value in given.values) or (given.is_specialisable and catcher(ValueError))
        if is_known and not is_valid:
            positional, keywords = given.preview()
            through(self.trial, *positional, **keywords)  # for arguments that are not valid, this raises
        errors = () if is_valid or is_known else _ERRORS
        # Where it can, native code calls the method itself, with no Python in between.
        is_lasting = mirror().origin(self.twin) is not None  # one that a loop makes is new on each trip
        build = given.build

        def with_fixed_arguments(session: Session) -> Callable[[], Any]:
            positional, keywords = build(())
            return partial(through, getattr(find(session), name), *positional, **keywords)

        def run(contents: Sequence[Any]) -> Any:
            positional, keywords = build(contents)
            return through(getattr(find(SESSION.get()), name), *positional, **keywords)

        if is_lasting and through is operator.call and not kwargs and all(map(_is_plain_number, args)):
            operands = [item.value if isinstance(item, Number) else constant(item) for item in args]
            results = callback(self.what, lambda session: getattr(find(session), name), operands, gives, errors)
        elif is_lasting and not given.values and not tree.holds((args, kwargs), RunTimeTwin):
            results = callback(self.what, with_fixed_arguments, (), gives, errors)
        else:
            results = call_back(self.what, given._replace(build=run), gives, errors)
        return results[0] if results else None


def _is_plain_number(item: Any) -> bool:
    kind = item.kind if isinstance(item, Number) else type(item)
    return kind is float or (kind is int and (isinstance(item, Number) or -(2**63) <= item < 2**63))


def made(what: str, spare: Any, call: Deferred, kind: type[RunTimeTwin] = RunTimeTwin) -> RunTimeTwin:
    """Emit a callback that makes an object and keeps it in the session. Return the object's twin."""
    state = current().state(_Made)
    slot, build = state.count, call.build
    state.count += 1
    has_address = isinstance(spare, NUMPYS)

    def make(contents: Sequence[Any]) -> int | None:
        new = SESSION.get().made[slot] = build(contents)
        return states.address(new) if has_address else None

    errors = _ERRORS if call.values and not catcher(ValueError) else ()
    results = call_back(what, call._replace(build=make), Type((), INT64) if has_address else None, errors)
    twin = kind(spare, lambda session: session.made[slot])
    if has_address:
        vars(twin).update(_input=results[0], _scope=current_builder())
    return twin


def _system_seed(kind: Any) -> Any:
    words = SESSION.get().system_seed()
    return words if kind is RandomState else int.from_bytes(words.tobytes(), "little")


def _new(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Trace a call that makes a generator, a bit generator or a seed sequence."""
    given = [*args, *kwargs.values()]
    if kind is np.random.default_rng and len(given) == 1 and type(original(given[0])) is Generator:
        return given[0]
    twins = [*tree.find(given, RunTimeTwin)]
    if any(map(mirror().origin, twins)):
        raise refusal("a generator that is made from the caller's", "Make it outside the jitted function.")
    spare_args, spare_kwargs = tree.mapped(_spare_argument, (args, kwargs))
    spare = kind(*spare_args, **spare_kwargs)  # for arguments that are not valid, this raises
    if all(item is None for item in given):
        call = Deferred((), lambda _: kind(_system_seed(kind)))
    else:
        call = _deferred_call(kind, args, kwargs)
    return made(kind.__name__, spare, call)


def _spare_argument(item: Any) -> Any:
    if not isinstance(item, Tracer):
        return original(item)
    return item.concrete("a seed") if catcher(ValueError) else _look_alike_seed(item)


def _look_alike_seed(item: Tracer) -> Any:
    """Return a valid seed of the item's type, without specialising on it."""
    if isinstance(item, Array) and not item.is_scalar:
        return np.ones([dim if isinstance(dim, int) else 1 for dim in item.dims], item.dtype)
    return item.real_type(1)


@traces((RandomState, Random), "seed")
def _seed(method: Method, /, *args: Any, **kwargs: Any) -> None:
    if any(item is not None for item in (*args, *kwargs.values())):
        method.call(None, args, kwargs)
        return
    method.trial(*args, **kwargs)
    find, kind = method.twin._find, method.kind
    callback(method.what, lambda session: lambda: find(session).seed(_system_seed(kind)), ())


@traces((RandomState, Random), "get_state getstate")
def _get_state(method: Method, /, *args: Any, **kwargs: Any) -> Any:
    name = method.name
    call = _deferred_call(lambda own, *a, **k: getattr(own, name)(*a, **k), [method.twin, *args], kwargs)
    return made(method.what, method.trial(*args, **kwargs), call, _State)


@traces((RandomState, Random), "set_state setstate")
def _set_state(method: Method, state: Any) -> None:
    method.call(None, [state], {}, is_valid=isinstance(state, _State))


@traces((Generator, np.random.SeedSequence), "spawn")
def _spawn(method: Method, n_children: Any) -> list[RunTimeTwin]:
    if mirror().origin(method.twin):  # no state of it counts its children, so it could not be rewound
        raise refusal("`spawn` of the caller's generator", "Spawn outside the jitted function, and pass the children.")
    spares = method.trial(operator.index(n_children))
    count = len(spares)
    children = made(method.what, spares, _deferred_call(lambda own: own.spawn(count), [method.twin], {}))
    return [made(method.what, x, _deferred_call(operator.getitem, [children, k], {})) for k, x in enumerate(spares)]


def generator_twin(mirror: Mirror, source: Source) -> Any:
    """Return the twin of a generator, of its method, or of what makes one. None for any other object."""
    real, guards = mirror.real(source), mirror.guards
    if type(real) in _NAMES:
        spare = np.random.default_rng(0) if type(real) is Generator else type(real)(0)
        return mirror.remember(source, RunTimeTwin(spare, partial(_callers, source.register)))
    if type(real) in (types.MethodType, types.BuiltinMethodType) and type(real.__self__) in _NAMES:
        name = real.__name__
        guards.require(source, lambda now: now.__name__ == name)
        twin = mirror.reach(source, operator.attrgetter("__self__"), f"{source.path}.__self__")
        return partial(_call_method, twin, name)
    if any(real is kind for kind in (*_NAMES, *_BIT_GENERATORS, np.random.SeedSequence, np.random.default_rng)):
        guards.require_identical(source)
        new = partial(per_alternative, partial(_new, real))
        return TypeTwin(real, new) if isinstance(real, type) else new
    if name := next((name for function, name in _GLOBAL_FUNCTIONS if function is real), None):
        guards.require_identical(source)
        generator = guards.entry(vars(np.random.mtrand), "_rand", "np.random")
        guards.require(generator, _is_default)
        if _is_default(mirror.real(generator)):
            return partial(_call_method, mirror.twin(generator), name)
    return None


# These act on the global generator, and are not its methods.
_GLOBAL_FUNCTIONS = ((np.random.seed, "seed"), (np.random.ranf, "random_sample"), (np.random.sample, "random_sample"))


def _is_default(generator: Any) -> bool:
    return type(states.bit_generator(generator)) is np.random.MT19937


def _call_method(twin: RunTimeTwin, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(twin, name)(*args, **kwargs)


def _callers(register: int, session: Session) -> Any:
    generator = session.objects[register]
    return session.copies.get(id(generator), generator)
