"""Exceptions and exits that depend on data, and the statements that act on them."""

import collections.abc
import contextlib
import pickle
import signal
import sys
import time
import types
import warnings

import numpy as np
import pytest
from support.harness import BACK_ENDS, assert_like_numpy, assert_same, check

import ixir as ix

X = np.array([3.0, -1.0, 4.0])
GOOD, BAD = np.array([0, 2, 1]), np.array([0, 7, 1])


class Abort(BaseException):
    pass


def exits(x):
    sys.exit("diverged")


def quits(x):
    exit("diverged")


def aborts(x):
    raise Abort(3)


def interrupts(x):
    raise KeyboardInterrupt


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize(
    ("leave", "kind"), [(exits, SystemExit), (quits, SystemExit), (aborts, Abort), (interrupts, KeyboardInterrupt)]
)
def test_any_exception_waits_for_its_branch_and_keeps_the_writes(leave, kind, back_end):
    def function(x, state):
        x[0] = 1
        state.steps += 1
        if np.isnan(x).any():
            leave(x)
        x[1] = 2

    compiled, state, x = BACK_ENDS[back_end](function), types.SimpleNamespace(steps=0), X.copy()
    compiled(x, state)
    assert x.tolist() == [1, 2, 4]
    x = np.array([0, 0, np.nan])
    with pytest.raises(kind) as caught:
        compiled(x, state)
    assert x[:2].tolist() == [1, 0] and state.steps == 2
    assert kind is not SystemExit or caught.value.code == "diverged"


@pytest.mark.parametrize("transform", [ix.jit, ix.vmap])
def test_writes_before_an_exit_are_kept(transform):
    def function(x):
        x[0] = 1
        sys.exit(2)

    x = np.zeros((2, 2))
    with pytest.raises(SystemExit) as caught:
        transform(function)(x)
    assert caught.value.code == 2 and x.sum() == 2


def test_a_signals_exception_is_not_compiled_into_a_branch():
    def handler(*_):
        raise TimeoutError

    class Stream:
        def write(self, text):
            if not calls:
                calls.append(text)
                signal.raise_signal(signal.SIGUSR1)

    def function(x):
        if x[0] > 0:
            warnings.warn("positive", stacklevel=1)
        return x

    calls, compiled, before = [], ix.jit(function), signal.signal(signal.SIGUSR1, handler)
    try:
        with warnings.catch_warnings(action="always"):
            warnings.showwarning = lambda *_: Stream().write("")
            with pytest.raises(TimeoutError):
                compiled(-X)
            assert compiled(X) is X
    finally:
        signal.signal(signal.SIGUSR1, before)


@contextlib.contextmanager
def borrowed_first(x):
    old, x[0] = x[0], 2
    try:
        yield
    finally:
        x[0] = old


@contextlib.contextmanager
def translated():
    try:
        yield
    except IndexError as error:
        raise KeyError from error


class Rollback:
    def __init__(self, x):
        self.x = x

    def __enter__(self):
        self.old = self.x.copy()

    def __exit__(self, kind, error, traceback):
        if kind:
            self.x[...] = self.old


class Swallow:
    def __enter__(self):
        pass

    def __exit__(self, *_):
        return True


def stacked(i):
    stack = contextlib.ExitStack()
    stack.enter_context(contextlib.suppress(IndexError))
    return stack


@pytest.mark.parametrize(
    "manager",
    [
        borrowed_first,
        Rollback,
        stacked,
        lambda i: translated(),
        lambda i: Swallow(),
        lambda i: contextlib.suppress(IndexError),
    ],
)
def test_a_manager_that_acts_on_a_run_time_error_is_refused(manager):
    def function(i):
        with manager(i):
            i[i] = 0

    def cannot_fail(i):
        with manager(i):
            i[1] = i[5]

    with pytest.raises(ix.TraceError, match="`with`"):
        ix.jit(function)(i := BAD.copy())
    assert_same(i, BAD)
    check(cannot_fail, BAD, raises=...)


def test_a_manager_without_source_is_refused_unless_it_is_errstate():
    namespace = {"np": np, "contextlib": contextlib}
    template = "def {}(i):\n with {}:\n  return i[i]\n"
    exec(template.format("a", "contextlib.suppress(IndexError)") + template.format("b", "np.errstate()"), namespace)
    with pytest.raises(ix.TraceError):
        ix.jit(namespace["a"])(BAD)
    check(namespace["b"], BAD, raises=IndexError)


class Flag:
    def __init__(self, state):
        self.state = state

    def __enter__(self):
        self.state.depth += 1

    def __exit__(self, *_):
        self.state.depth -= 1
        self.state.exits += 1


@contextlib.contextmanager
def careful(state):
    state.depth += 1
    try:
        yield
    finally:
        state.depth -= 1


@contextlib.contextmanager
def careless(state):
    state.depth = True
    yield
    state.depth = False


@pytest.mark.parametrize(
    "manager",
    [
        Flag,
        careful,
        careless,
        lambda _: np.errstate(all="ignore"),
        lambda _: contextlib.nullcontext(),
        lambda _: warnings.catch_warnings(),
    ],
)
@pytest.mark.parametrize("index", [GOOD, BAD])
def test_other_managers_end_as_in_python(manager, index):
    def function(i, state):
        with manager(state):
            return i[i]

    def make_args():
        return index.copy(), types.SimpleNamespace(depth=False if manager is careless else 0, exits=0)

    assert_like_numpy(function, make_args, raises=IndexError if index is BAD else None)


class UntilNegative:
    def __init__(self, x):
        self.x, self.position = x, -1

    def __iter__(self):
        return self

    def __next__(self):
        self.position += 1
        if self.position == len(self.x) or self.x[self.position] < 0:
            raise StopIteration
        return self.x[self.position]


class Positive:
    def __init__(self, x):
        self.x = x

    def __getitem__(self, position):
        return self.x[self.x > 0][position]

    @property
    def first(self):
        if self.x[0] > 0:
            raise AttributeError
        return self.x[0]


class Table(collections.abc.Mapping):
    def __init__(self, x):
        self.x = x

    def __getitem__(self, key):
        if self.x[key] < 0:
            raise KeyError(key)
        return self.x[key]

    def __iter__(self):
        return iter(range(3))

    def __len__(self):
        return 3


def summed(items):
    total = 0
    for item in items:
        total += item
    return total


@pytest.mark.parametrize(
    "function",
    [
        lambda x: summed(UntilNegative(x)),
        lambda x: list(UntilNegative(x)),
        lambda x: next(UntilNegative(-x), None),
        lambda x: summed(Positive(x)),
        lambda x: [*Positive(x)],
        lambda x: hasattr(Positive(x), "first"),
        lambda x: Table(x).get(1, 0),
    ],
)
def test_an_exception_that_a_protocol_would_catch_is_refused(function):
    with pytest.raises(ix.TraceError):
        ix.jit(function)(X)


def test_such_an_exception_may_leave_the_jitted_function():
    def advance(x):
        if x[1] < 0:
            raise StopIteration
        return Positive(x)[2]

    check(advance, X, raises=StopIteration)
    check(advance, np.abs(X) - 1, raises=IndexError)


def test_an_attribute_of_one_of_several_objects():
    def function(x):
        best = x if x[0] > 0 else None
        return hasattr(best, "shape"), getattr(best, "size", 0)

    check(function, X)
    check(function, -X)


def bare(x):
    found = []
    try:
        for item in x:
            if item > 0:
                found.append(item)
    except BaseException:
        return "caught"
    return found


def in_a_generator(x):
    def attempts():
        try:
            yield time.time()
        except Exception:
            yield 0

    return next(attempts())


def suppressed(x):
    with contextlib.suppress(BaseException):
        return time.time()


def test_the_users_handlers_see_nothing_of_tracing():
    with contextlib.suppress(ix.TraceError):
        check(bare, X)
    for function in (in_a_generator, suppressed):
        with pytest.raises(ix.TraceError, match=r"time\.time") as caught:
            ix.jit(function)(X)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    "error",
    [
        TypeError("Array must be 2-D, and not a Number or Either"),
        NameError("free variable 'a'"),
        ValueError("a\n  at b"),
    ],
)
def test_the_words_of_an_exception_decide_nothing(error):
    kind, (message,) = type(error), error.args

    def at_once(x):
        raise kind(message)

    def later(x):
        if x[0] > 0:
            raise kind(message)

    for function in (at_once, later):
        with pytest.raises(kind) as caught:
            ix.jit(function)(X)
        assert type(caught.value) is kind and caught.value.args == (message,)


def test_the_words_of_an_exception_lose_no_assignment():
    def function(x, state):
        for item in x[x != 0]:
            state.total += item
            if item < 0:
                raise ValueError("a Python int left 64 bits")

    assert_like_numpy(function, lambda: (X.copy(), types.SimpleNamespace(total=0.0)), raises=ValueError)


def test_a_while_on_an_argument_whose_body_always_raises():
    def count_up(x, i):
        while i < 5:
            x[0] += 1
            i += 6 // 0
        return i

    jitted, x = ix.jit(count_up), np.zeros(2)
    assert jitted(x, 7) == 7
    with pytest.raises(ZeroDivisionError):
        jitted(x, -1)
    assert jitted(x, 5) == 5 and x.tolist() == [1, 0]


@pytest.mark.parametrize(
    "compute",
    [
        lambda n: n * 2**62 * 4 % 7,
        lambda n: n * 2**60 / 3,
        lambda n: (-1.0 * n) ** 0.5,
        lambda n: n**70,
        lambda n: hex(n << 70),
    ],
)
def test_no_handler_sees_an_error_that_python_would_not_raise(compute):
    def caught(n):
        try:
            return compute(n)
        except Exception:
            return "handled"

    def suppressed(n):
        with contextlib.suppress(Exception):
            return compute(max(n, 3))

    for function in (caught, suppressed):
        with pytest.raises((ix.TraceError, OverflowError, ValueError)):
            ix.jit(function)(3)
        with warnings.catch_warnings(action="ignore"):
            assert ix.jit(function, fallback=True)(3) == function(3)
