"""Ctrl-C while compiling. IXIR_TEST_INTERRUPTS=n tries n moments of each compilation."""

import contextlib
import ctypes
import os
import random
import signal
import sys
import tempfile

import numpy as np
import pytest
from support.interrupting import interrupt, moments
from support.processes import output_of

import ixir as ix
from ixir.dialect_emitters.mlir import ir
from ixir.frontend import signals
from ixir.runners import stack

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
TRIALS = int(os.environ.get("IXIR_TEST_INTERRUPTS", "18"))


def work(x, i):
    for k in range(3):
        if x[k] > 0:
            x[i] += x[k]
    return np.concatenate([x[x > 1], [len(i)]]).sum()


def arguments():
    return np.arange(5.0), np.arange(2)


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, tmp_path):
    """A process that was started in the background ignores SIGINT."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
    assert not list(tmp_path.iterdir()), "a reproducer was written"


def survives(make, run, trials=TRIALS, **sent):
    run(make())
    found, kept, errors = moments(lambda: run(make())), [], np.geterr()
    for moment in random.Random(0).sample(found, min(trials, len(found))):
        subject = make()
        # Like a notebook, keep the exception, and so its frames.
        kept.append(interrupt(lambda subject=subject: run(subject), moment, **sent))
        assert ir.Context.current is None and np.geterr() == errors, moment
        run(subject)
    assert sum(error is not None for error in kept) > len(kept) // 2


def agrees(jitted):
    assert jitted(*arguments()) == work(*arguments())


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("target", [{}, {"dialect": "stablehlo"}, {"device": "cuda-sim"}], ids=str)
def test_at_any_moment_of_a_first_call(target):
    survives(lambda: ix.jit(work, **target), agrees, TRIALS // (3 if target else 1))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_at_any_moment_of_tracing():
    expected = str(ix.trace(work, *arguments()))

    def traces(programs):
        programs.append(ix.trace(work, *arguments()))

    programs = []
    survives(lambda: programs, traces, 4 * TRIALS)
    assert {*map(str, programs)} == {expected}


def test_while_another_thread_compiles_for_a_small_stack(monkeypatch):
    monkeypatch.setattr(stack._thread, "stack_size", 1 << 20)
    survives(lambda: ix.jit(work), agrees, TRIALS // 3)


def test_a_handler_of_any_signal_may_raise_an_ordinary_exception():
    def expire(number, frame):
        raise TimeoutError

    before = signal.signal(signal.SIGUSR1, expire)
    try:
        survives(lambda: ix.jit(work), agrees, TRIALS // 3, number=signal.SIGUSR1, expected=TimeoutError)
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_in_a_callback_of_mlir():
    def emit():
        return ix.trace(work, *arguments()).compile()

    inside = [moment for moment in moments(emit) if moment[0][0].co_qualname == "operations.<locals>.visit"]
    assert inside and all(interrupt(emit, moment) for moment in inside)


def test_a_function_that_swallows_it_is_not_compiled_as_if_that_were_its_course():
    def careless(x):
        try:
            return swallowed(x)
        except BaseException:
            return x

    def swallowed(x):
        return x + 1

    def call():
        assert jitted(np.zeros(1)) == 1

    jitted = ix.jit(careless)
    place = next(place for place, _ in moments(call) if place[0].co_name == swallowed.__name__)
    jitted.cache_clear()
    assert interrupt(call, (place, 1))
    call()


def test_a_second_one_leaves_a_context_manager_that_blocks():
    reached = []

    @contextlib.contextmanager
    def stuck():
        for attempt in range(3):
            signal.raise_signal(signal.SIGINT)
            reached.append(attempt)
        yield

    with pytest.raises(KeyboardInterrupt), signals.watched(), stuck():
        pass
    assert reached == [0]


def test_handlers_are_left_as_they_were_and_one_that_returns_disturbs_nothing():
    def action():
        ctypes.CDLL(None).sigaction(signal.SIGUSR1, None, found := ctypes.create_string_buffer(512))
        return found.raw[:16], found.raw[136:140]  # in glibc, the function and the mask, and the flags

    def note(number, frame):
        seen.append(number)

    seen, before = [], signal.signal(signal.SIGUSR1, note)
    try:
        signal.siginterrupt(signal.SIGUSR1, False)
        expected = action()
        with signals.held():
            signal.raise_signal(signal.SIGUSR1)
            assert seen == [signal.SIGUSR1]
        agrees(ix.jit(work))
        assert (signal.getsignal(signal.SIGUSR1), action()) == (note, expected)
    finally:
        signal.signal(signal.SIGUSR1, before)


IMPORTING = """
import os, signal

signal.signal(signal.SIGINT, signal.default_int_handler)
imports = 0

def hook(event, details):
    global imports
    if event == "import" and (imports := imports + 1) == chosen:
        signal.raise_signal(signal.SIGINT)

def outcome():
    function = ix.jit(lambda x: x + 1)
    sys.addaudithook(hook)
    try:
        function(np.ones(2))
    except KeyboardInterrupt:
        return 0 if function(np.ones(2)).sum() == 4 else 1
    return 1 if imports >= chosen else 2

ix.trace(lambda x: x + 1, np.ones(2))
for chosen in range(1, 1000, int(sys.argv[1])):
    if (child := os.fork()) == 0:
        os._exit(outcome())
    print(status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    if status:
        break
"""


def test_while_mlir_is_imported():
    *interrupted, beyond_the_last = output_of(IMPORTING, max(200 // TRIALS, 1)).split()
    assert len(interrupted) > 3 and beyond_the_last == "2"
