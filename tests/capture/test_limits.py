"""Every way in which tracing can blow up ends in a refusal, and a slow compilation says what it is doing."""

import io
import sys
import time
from unittest import mock

import numpy as np
import pytest

import ixir as ix
from ixir.frontend import progress
from ixir.frontend.control import reachability
from ixir.frontend.tracing import budget


def quicksort(x, lo=0, hi=11):
    if lo < hi:
        split = lo
        for j in range(lo, hi):
            if x[j] < x[hi]:
                x[split], x[j] = x[j], x[split]
                split += 1
        x[split], x[hi] = x[hi], x[split]
        quicksort(x, lo, split - 1)
        quicksort(x, split + 1, hi)


def fibonacci(x, n=40):
    return x[n % 3] if n < 2 else fibonacci(x, n - 1) + fibonacci(x, n - 2)


def endless_iterator(x):
    for _ in iter(int, 1):
        pass


def keyed_by_text(x):
    return {str(k): x * k for k in range(10**6)}


def many_types(x):
    a = b = c = d = e = 0
    for v in x:
        for w in x:
            for z in x:
                a, b, c, d, e = (v, 0.5, 1, np.float32(1), True) if v > w else (b + z, c * a, d - e, e + b, a * d)
    return a, b, c, d, e


def table_of_lists(x):
    table = [[0] * 99 for _ in range(99)]
    for i in range(98):
        for j in range(98):
            table[i + 1][j + 1] = table[i][j] + 1 if x[i % 12] < x[j % 12] else table[i][j + 1]
    return table[-1][-1]


def test_the_search_for_side_effects_counts_as_work():
    with (
        mock.patch.object(budget, "MOST_OPERATIONS", 1000),
        mock.patch.object(reachability, "referents", wraps=reachability.referents) as searched,
        pytest.raises(ix.TraceError, match="so much tracing"),
    ):
        ix.jit(table_of_lists)(np.arange(12.0))
    assert searched.call_count < 3000 * 12 * 2


@pytest.mark.parametrize("function", [quicksort, fibonacci, endless_iterator, keyed_by_text, many_types])
def test_the_work_of_all_the_traces_is_limited(function):
    with (
        mock.patch.object(budget, "MOST_OPERATIONS", 500),
        mock.patch.object(budget, "_exert", wraps=budget._exert) as exert,
        pytest.raises(ix.TraceError),
    ):
        ix.jit(function)(np.arange(12.0))
    assert sum(call.args[1] for call in exert.call_args_list) < 2 * 3 * 500 + 100


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("kind", [Terminal, io.StringIO])
def test_a_slow_compilation_speaks_only_on_a_terminal(kind, monkeypatch):
    stream = kind()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "PATIENCE", 0.01)

    def until_unrolling_is_reported(trace):
        while stream.isatty() and "unrolling" not in stream.getvalue():
            time.sleep(0.01)

    def weighted(x):
        for weight in (2, 3):
            x = x * weight
        return x

    with mock.patch("ixir.frontend.control.unrolling.spend_on_iteration", until_unrolling_is_reported):
        assert ix.jit(weighted)(np.ones(1)) == 6
    assert ("weighted: tracing: unrolling the loop at test_limits.py" in stream.getvalue()) == stream.isatty()
