"""A pytest plugin, for `make test-fallback`. Each call that a test sees refused is made twice more, in forked copies of
the process: in plain Python, and with `fallback=True`. The test fails unless the two give the same outcome.
"""

import multiprocessing
import re

import numpy as np
import pytest
from support.falling_back import eager_pieces, falling_back, observed

import ixir as ix
from ixir.cache import Cache
from ixir.frontend.tracing.context import active
from ixir.leaves import named_nodes

_ADDRESS = r"0x[0-9a-fA-F]+|(?<=\['data'\]\[0\]\", 'int', ')\d+"  # in a `repr`, or in an `__array_interface__`
_compared = []


def _summary(function, args, kwargs):
    """What a caller sees, as text that is the same in both processes."""
    try:
        outcome, effects = observed(lambda *given: function(*given, **kwargs), args)
    except BaseException as error:
        return f"escaped {type(error).__name__}"
    with np.printoptions(precision=5, suppress=True):
        nodes = named_nodes([outcome.result, outcome.arguments, kwargs], "")
        leaves = [(path, type(item).__name__, _text(item) if is_leaf else "") for path, item, is_leaf in nodes]
    return re.sub(_ADDRESS, "", str([type(outcome.error), leaves, effects]))


def _text(item):
    if isinstance(item, float | np.floating):
        item = np.asarray(item)
    if type(item) is np.ndarray and item.dtype.kind == "f":
        item = np.where(abs(item) < 1e-9, 0, item)  # what is left of a cancellation has either sign
    return repr(item)


def _forked(work, seconds):
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(False)
    process = context.Process(target=lambda: writer.send(work()))
    process.start()
    writer.close()
    try:
        return reader.recv() if reader.poll(seconds) else None
    finally:
        process.kill()
        process.join()


@pytest.fixture(autouse=True)
def compare_refused_calls(monkeypatch):
    strict, differences = Cache.call, []

    def with_fallback(function, args, kwargs):
        monkeypatch.setattr(Cache, "call", strict)
        with eager_pieces():
            return _summary(falling_back(function), args, kwargs)

    def call(cache, args, kwargs, *more):
        try:
            return strict(cache, args, kwargs, *more)
        except ix.TraceError:
            if type(cache) is Cache and not active.trace:
                function = cache._function
                expected, again = (_forked(lambda: _summary(function, args, kwargs), 2) for _ in range(2))
                if expected is None or expected != again:
                    raise  # it does not end in Python, or it reads a clock
                got = str(_forked(lambda: with_fallback(function, args, kwargs), 40))
                _compared.append(function)
                if got != expected:
                    differences.append(f"{function}\n  Python:   {expected:.600}\n  fallback: {got:.600}")
            raise

    monkeypatch.setattr(Cache, "call", call)
    yield
    assert not differences, "\n".join(differences)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"{len(_compared)} refused calls were compared")
