"""Loops and branches in the back ends: what they carry, what they copy, and how they stop."""

import signal
import sys

import numpy as np
import pytest
from support.harness import ALL_BACK_ENDS, check

import ixir as ix

X, Y, Z = np.random.default_rng(0).integers(-9, 9, (3, 100))

CARRIED = {
    "swap": lambda i, s: (s[1], s[0], s[2]),
    "rotate": lambda i, s: (s[1] + 0, s[2] + 0, s[0] + i),
    "both read the old": lambda i, s: (s[0] + s[1], s[0] - s[1], s[2]),
    "history": lambda i, s: (s[1] * 1, s[1][::-1] + s[0], s[2]),
    "one source twice": lambda i, s: (s[2] + 0, s[2] + 0, s[2][::-1] + s[0]),
    "reversed": lambda i, s: (s[0][::-1] + i, s[1][::-1] + s[0], s[2][s[2] % 100]),
    "running": lambda i, s: (np.cumsum(s[1]) % 7, np.cumsum(s[0]) % 5, s[2] - s[2].sum() // 9),
}


@pytest.mark.parametrize("name", CARRIED)
def test_carried_values_change_at_once(name):
    body = CARRIED[name]

    def run(x, y, z, n):
        return [part + 0 for part in ix.fori_loop(0, n[0], body, (x + 1, y + 1, z + 1))]

    check(run, X, Y, Z, np.array([5]))


def test_a_new_array_each_trip_is_not_copied():
    def power(a, x):
        return ix.fori_loop(0, 7, lambda i, x: a @ x % 11, x + 1)

    a = np.arange(10_000).reshape(100, 100) % 5
    check(power, a, X)
    check(lambda x: ix.fori_loop(0, 7, lambda i, x: x[::-1] + i, x + 1), X)
    assert "trades" in ix.trace(lambda x: ix.fori_loop(0, 7, lambda i, x: x[::-1] + i, x + 1), X).explain()


def test_a_value_from_before_the_loop_outlives_its_memory():
    def run(x):
        before, total = x[::2] * 1, x.sum()

        def body(i, _):
            x[i] = before[i] + total + x[i + 1]

        ix.fori_loop(0, 50, body, None)
        return before

    check(run, X)


def test_a_failed_check_keeps_the_earlier_writes():
    def run(x, places):
        def inner(j, _):
            x[0] += 1
            x[places[j]] = j

        ix.fori_loop(0, 3, lambda i, _: ix.fori_loop(0, 6 + i, inner, None), None)

    check(run, X, np.array([5, 6, 7, 8, 9, 10, 100, 12]), raises=IndexError)


@pytest.mark.parametrize("trips", [-3, 0, 1, 3_000_001])
def test_a_long_loop_runs_in_stretches(trips):
    total = ix.jit(lambda n: ix.fori_loop(0, n[0], lambda i, total: total + (i ^ 5), np.int64(0)))
    assert total(np.array([trips])) == (np.arange(trips) ^ 5).sum()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a timer signal")
@pytest.mark.parametrize("back_end", ["fused", "unfused", "stablehlo"])
@pytest.mark.parametrize(
    "endless",
    [
        lambda x: ix.while_loop(lambda x: x.min() > -99, lambda x: x[::-1] + 0, x)[0] * 1.0,
        lambda x: ix.fori_loop(0, 2**60, lambda i, total: np.sin(total + 1), x[0] * 1.0),
    ],
)
def test_a_signal_interrupts_a_loop(back_end, endless):
    compiled = ALL_BACK_ENDS[back_end](lambda x, go: ix.cond(go[0], endless, lambda x: x[0] * 0.0, x))
    compiled(X, np.array([False]))
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            compiled(X, np.array([True]))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("back_end", ["fused", "unfused", "stablehlo"])
def test_running_out_of_memory(back_end):
    with pytest.raises(MemoryError):
        ALL_BACK_ENDS[back_end](lambda x: np.cumsum(np.broadcast_to(x[:1], 2**55) + 1)[x[1] + 9])(X)


@pytest.mark.parametrize("columns", [0, 2, 10])
def test_a_run_time_length_that_simplifies_to_a_constant_below_its_bound(columns):
    def total(x, k):
        stop = k[0] + columns
        return x[:, : stop - k[0]].sum()

    def clear(x, k):
        x[:, : k[0] + columns - k[0]] = 0

    for function in (total, clear):
        check(function, np.arange(40).reshape(4, 10), np.array([3]), back_ends=["fused", "cuda-sim"])
