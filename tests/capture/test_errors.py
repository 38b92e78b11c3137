"""Errors and refusals name the user's line, and lose nothing."""

import itertools
import random
import struct
import threading
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from support.harness import BACK_ENDS, assert_same, check

import ixir as ix

X = np.arange(12.0).reshape(3, 4)
HERE = Path(__file__)


def float_mask(x):
    x[...] = ix.masked_fill(x, x * 0.5, 0)


def sliced_and_indexed(x):
    x[...] = ix.index(x, starts=[0], ends=[2], dims=[1], indices=[0], index_dims=[1])


def unequal_lists(x):
    x[...] = ix.index(x, starts=[0, 1], ends=[2], dims=[1])


def zero_step(x):
    x[...] = ix.index(x, starts=[0], ends=[2], steps=[0], dims=[1])


def bad_permutation(x):
    ix.PermutedDims(x, (1, 1))[0, 0] = 5


def static_index(x):
    x[1, [0, 7]] = 5


def listed_position(x):
    x[...] = ix.index(x, indices=[7], index_dims=[1])


def run_time_index(x):
    x[:, x[1].astype(int) - np.array([4, 4, -1, -2])] = 5


def accumulated_index(x):
    np.add.at(x, (0, x[1].astype(int)[::-1]), 1)


def unused_gather(x):
    x[:, x[1, 3].astype(int)]


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (float_mask, TypeError, r"(?s)mask != 0.*nonzero=True"),
        (sliced_and_indexed, ValueError, "axis 1 stands more than once"),
        (unequal_lists, ValueError, "same length"),
        (zero_step, ValueError, "step cannot be zero"),
        (bad_permutation, ValueError, "not a permutation"),
        *(
            (function, IndexError, "index 7 is out of bounds for axis 1 with size 4")
            for function in (static_index, listed_position, run_time_index, accumulated_index, unused_gather)
        ),
    ],
)
def test_an_error_names_the_line_and_writes_nothing(function, error, message, back_end):
    x = X.copy()
    with pytest.raises(error, match=message) as raised:
        BACK_ENDS[back_end](function)(x)
    assert f"test_errors.py:{function.__code__.co_firstlineno + 1}" in str(raised.value)
    assert_same(x, X)


def test_writes_before_an_error_are_kept_and_later_ones_are_not():
    def run_time(x, i):
        x[0] = -1
        x[1:] *= x[i].sum()
        x[0] = -2

    def while_tracing(x):
        x[0] = -1
        return x + np.ones(3)

    def raised_by_the_user(x, i):
        x[0] = -1
        x[i] = 0
        raise KeyError("mine")

    check(run_time, X, np.array([1, 3]), raises=IndexError)
    check(while_tracing, X, raises=ValueError)
    check(raised_by_the_user, X, np.array([1]), raises=KeyError)
    check(raised_by_the_user, X, np.array([5]), raises=IndexError)


def test_a_write_through_a_reshape_whose_old_value_is_needed_is_kept():
    def scalar(x, y, i):
        x[True] += 3
        old = x.max()
        x[...] = 2
        return old, y[i]

    def reshaped(x, y, i):
        x.reshape(-1)[1] = 50
        old = x.copy()
        x[0] = 2
        return old, y[i]

    for function, x in ((scalar, np.array(3)), (reshaped, X), (reshaped, X.T.copy())):
        check(function, x, X, np.array([1]))
        check(function, x, X, np.array([9]), raises=IndexError)


def test_the_first_of_several_failures_is_reported():
    def two_gathers(x, i, j):
        return x[i] + x[j]

    for run in BACK_ENDS.values():
        with pytest.raises(IndexError, match="index -5 is"):
            run(two_gathers)(X[0], np.array([0, -5, 9]), np.array([8, 0, 0]))


@pytest.mark.parametrize("index", [2**62, -(2**63), 2**63 - 1, 2**32])
def test_extreme_indices_do_not_wrap_into_range(index):
    check(lambda x, i: x[i], X, np.array([index]), raises=IndexError)
    check(lambda x, i: x[i], X, index, raises=IndexError)
    check(lambda x, i: (x[i:], x[:i], x[i::-1]), X, index)


def test_a_gather_from_no_positions_reads_nothing_wild():
    def chained(x, table, i):
        kept = x[x < 0]
        (positions,) = np.nonzero(kept)
        return x[table[positions[i]]]

    poisoned = ix.jit(lambda x: np.sort(x)[0])
    poisoned(np.full(50_000, 2**60))  # leaves its scratch memory in the pool
    check(chained, np.ones(50_000), np.zeros(50_000, int), np.array([0, 0]), raises=IndexError)


RNG = np.random.default_rng(0)
COUNTER = iter(range(10**9))


def swallows(x):
    try:
        return np.asmatrix(x)
    except Exception:
        return x


def handles_a_run_time_error(x):
    try:
        return x[x[0].astype(int)]
    except IndexError:
        return x


REFUSED = {
    "Generator.bytes": lambda x: RNG.bytes(2),
    "random.SystemRandom": lambda x: x + random.SystemRandom().random(),
    "time.time": lambda x: x + time.time(),
    "COUNTER": lambda x: x + next(COUNTER),
    "open": lambda x: open(__file__),  # noqa: SIM115
    "Path.exists": lambda x: x + HERE.exists(),
    "np.load": lambda x: np.load("weights.npy"),
    "np.asmatrix": swallows,
    "try": handles_a_run_time_error,
    "string": lambda x: f"sum: {x.sum()}",
    "function that outlives": lambda x: lambda: x,
    "outlives the call": lambda x: x.flat,
    "dtype": lambda x: x.astype(object),
    "Python float": lambda x: struct.pack("d", x[0, 0]),
    "depends on an array's data": lambda x: [*itertools.islice(x, x.argmin())],
    "Rational": lambda x: Fraction(x.argmax(), 3).numerator,
    "diagonal 0.5": lambda x: np.triu(x, 0.5),
    "Python integer": lambda x: hex(x[0, 0].astype(int)),
}


@pytest.mark.parametrize("construct", REFUSED)
def test_a_refusal_names_the_construct_and_comes_before_any_write(construct):
    def function(x):
        x[0] = 1
        return REFUSED[construct](x)

    x = X.copy()
    with pytest.raises(ix.TraceError, match=rf"(?s){construct}.*test_errors\.py:\d+"):
        ix.jit(function)(x)
    assert_same(x, X)


def test_a_loop_unrolls_where_native_code_hides_that_it_needs_the_counter():
    def function(x):
        for i in range(6):
            x[0] += len([*itertools.islice("abcd", i)])

    check(function, X)


@pytest.mark.parametrize(
    "array",
    [np.array([None]), np.array(["a"]), np.ma.masked_array([1.0]), np.zeros(2, "i4,f4"), np.zeros(1, "M8[s]")],
    ids=["object", "string", "masked", "structured", "datetime"],
)
def test_an_unsupported_array_is_refused(array):
    with pytest.raises(ix.TraceError, match="plain ndarray"):
        ix.jit(lambda x: x)(array)


def test_an_escaped_value_is_refused():
    escaped = threading.local()
    ix.jit(lambda x, keep: keep(x), static_argnums=1)(X, lambda x: None)
    with pytest.raises(ZeroDivisionError) as raised:
        ix.jit(lambda x: x + 1 // 0)(X)
    (escaped.value,) = (entry.locals["x"] for entry in raised.traceback if entry.name == "<lambda>")
    with pytest.raises(ix.TraceError, match="escaped"):
        escaped.value + 1
    with pytest.raises(ix.TraceError, match="escaped"):
        ix.jit(lambda y: y + 1)(escaped.value)


def test_a_failed_allocation_is_a_memory_error():
    for name in set(BACK_ENDS) - {"interpreter", "xla"}:
        with pytest.raises(MemoryError):
            BACK_ENDS[name](lambda x: x[:, :1] + np.zeros(2**46))(X)


@pytest.mark.parametrize(
    "line",
    [
        "divmod(k, v)",
        "np.squeeze(z, -1)",
        "m.reshape(None)",
        "m.reshape()",
        "np.rot90(m, 2.0)",
        "np.rot90(m, k)",
        "[next(flat := m.flat), *flat]",
        "round(v)",
        "round(v[0] > 0)",
        "pow(v, 2, 3)",
        "np.flip(z, 0)",
    ],
)
def test_unusual_calls_end_as_in_numpy(line):
    function = eval(f"lambda k, z, v, m: {line}")
    check(function, 7, np.array(1.0), np.arange(1, 4), np.eye(2, 3), raises=..., back_ends=["interpreter"])
