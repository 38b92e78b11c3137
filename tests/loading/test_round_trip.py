"""A loaded module of ours acts as the function that was traced."""

import collections
import copy
import dataclasses
import enum
import os
import pickle
import random
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from support.export_programs import INDEXING, OTHERS, normal
from support.harness import ANY_ZERO
from support.random_growth import GrowthGenerator
from support.random_programs import LAYOUTS, Generator

import ixir as ix
from ixir.testing.comparison import Outcome, assert_same

both = pytest.mark.parametrize("dialect", ["linalg", "stablehlo"])
PROGRAMS = INDEXING | OTHERS
CASES = [(name, dialect) for name in PROGRAMS for dialect in ("linalg", "stablehlo")]
X = np.array([0.5, -2.0, 3.0, 1.5])


def loaded(function, *args, dialect="stablehlo", **kwargs):
    return ix.load(ix.trace(function, *args, **kwargs).mlir(dialect))


def assert_acts_alike(module, function, *args):
    ours, theirs = (Outcome.of(run, copy.deepcopy(args)) for run in (module, function))
    assert type(ours.error) is type(theirs.error), ours.error
    assert_same((ours.result, ours.arguments), (theirs.result, theirs.arguments), 1e-5, 1e-5)


@pytest.mark.parametrize(("name", "dialect"), CASES if os.environ.get("IXIR_TEST_COMPILE_ALL") else CASES[::7])
def test_ordinary_programs(name, dialect):
    function, make_args = PROGRAMS[name]
    assert_acts_alike(loaded(function, *make_args(), dialect=dialect), function, *make_args())


def nested(x, n):
    constants = (
        None,
        True,
        -0.0,
        2**70,
        1j,
        b"\0",
        "é",
        range(3),
        np.float32(0.1),
        np.array([[1, 2]]),
        x.dtype,
        {3, "a"},
    )
    return {"a": [x[x > 0], (x.sum(), np.asarray(x[0]))], 2: n + 1, (1, None): constants, "none": ()}


def grown(x):
    total = 0
    for item in x:
        if item > 1:
            total += item
    return total, (x * 2 if x[0] > 0 else None)


def listed(x):
    found = []
    for i in range(len(x)):
        if x[i] > 1:
            found.append((i, x[i]))
        elif x[i] < 0:
            found.append(None)
    return found


def stateful(state, log, x):
    state["w"] = state["w"] - x
    state["calls"] += 1
    del state["old"]
    log.append(x.max())
    return state


@both
def test_results_keep_their_containers_types_and_constants(dialect):
    assert_acts_alike(loaded(nested, X, 3, dialect=dialect), nested, X, 4)


@both
@pytest.mark.parametrize("function", [grown, listed])
def test_results_that_depend_on_data(function, dialect):
    module = loaded(function, X, dialect=dialect)
    for x in (X, -abs(X), X * 0):
        assert_acts_alike(module, function, x)


def test_changes_to_the_arguments_containers_are_made():
    args = {"w": np.ones(4), "calls": 0, "old": "x"}, [1], X
    module = loaded(stateful, *args)
    assert_acts_alike(module, stateful, *args)
    assert_acts_alike(ix.jit(lambda *args: module(*args)), stateful, *args)
    state = copy.deepcopy(args[0])
    assert module(state, [1], X) is state


class Pair(NamedTuple):
    low: object
    high: object


@dataclasses.dataclass
class Model:
    w: object
    steps: int = 0


def test_classes_are_matched_by_their_attributes_and_come_back_as_stand_ins():
    def fit(model, pair):
        model.w *= pair.high
        model.steps += 1
        return Pair(model.w.min(), pair.low), Model(model.w + 1)

    module = loaded(fit, Model(X.copy()), Pair(1, 2.0))
    for run in (module, ix.jit(lambda *args: module(*args))):
        model = Model(X.copy(), 5)
        pair, made = run(model, (7, 3.0))
        assert (pair.low, pair.high, type(pair).__name__, model.steps) == (-6, 7, "Pair", 6)
        assert_same(made, SimpleNamespace(w=X * 3 + 1, steps=0))


def test_a_written_argument_is_returned_as_itself():
    def clear(x):
        x[0] = 0
        return x

    x = X.copy()
    assert loaded(clear, x)(x) is x and x[0] == 0


@both
def test_errors_keep_their_class_their_line_and_the_earlier_writes(dialect):
    class Unstable(ArithmeticError):
        pass

    def step(x, i):
        x[0] = 9
        x[i] = 7
        if x.sum() > 100:
            raise Unstable("too {large}")

    module, x = loaded(step, X, 1, dialect=dialect), X.copy()
    with pytest.raises(IndexError, match=r"out of bounds(.|\n)*test_round_trip.py:\d+"):
        module(x, 4)
    assert x.tolist() == [9, -2, 3, 1.5]
    with pytest.raises(ArithmeticError, match=r"too \{large\}") as caught:
        module(X * 100, 1)
    assert type(caught.value).__name__ == "Unstable"


def test_a_length_beyond_the_capacity_is_an_error():
    module = loaded(np.bincount, np.arange(3))
    assert module(np.array([2, 2, 0])).tolist() == [1, 0, 2]
    with pytest.raises(RuntimeError, match="exceeds the capacity of 1024"):
        module(np.array([5000, 0, 0]))


class Mode(enum.Enum):
    UP = 1
    DOWN = 2


def test_what_was_compiled_in_must_be_passed_again():
    def made(x, n, name, mode, function):
        return function(x).reshape(n, -1) * mode.value

    args = X, 2, "a", Mode.UP, np.sin
    module = loaded(made, *args)
    assert_acts_alike(module, made, *args)
    assert_acts_alike(lambda x, n, *_: module(x, n), made, *args)
    assert_acts_alike(ix.jit(lambda *args: module(*args)), made, *args)
    for place, other in enumerate((4, "b", Mode.DOWN, np.cos), 1):
        with pytest.raises(TypeError, match="was traced for"):
            module(*args[:place], other, *args[place + 1 :])


def test_keywords_keep_the_functions_order():
    def mixed(a, b=1, c=2, d=3, *, e):
        return a + 10 * b + 100 * c + 1000 * e

    module = loaded(mixed, 0, e=0, c=0, b=0)
    assert module(1, 2, 3, e=4) == module(e=4, c=3, a=1, b=2) == 4321
    with pytest.raises(TypeError, match="4 arguments by position"):
        module(1, 2, 3, 4)


def test_captured_arrays_follow_the_arguments():
    table = normal(9)
    module = loaded(lambda i: table[i], 3)
    assert module(2, table) == module(2, table=table) == table[2]
    with pytest.raises(TypeError, match=r"table is missing.*captured"):
        module(2)


def test_long_lists_and_an_array_passed_twice():
    function = lambda x, y, items: (x + y).sum() + np.array(items).sum()  # noqa: E731
    module = loaded(function, X, X, list(range(40)))
    assert module(X, X, [1] * 40) == function(X, X, [1] * 40)
    with pytest.raises(TypeError, match="one object as x and as y"):
        module(X, X + 1, [1] * 40)


@both
def test_any_layout_and_unsigned_integers(dialect):
    def halve(x):
        x[1:] //= 2
        return x.T.max(0)

    module = loaded(halve, np.zeros((3, 2), "u2"), dialect=dialect)
    whole = np.arange(65000, 65012, dtype="u2").reshape(2, 6)
    for x in (whole.copy().T[::-2], whole[:, :3].T.astype(">u2")):
        expected = x.copy()
        assert module(x).tolist() == halve(expected).tolist() and (x == expected).all()
    assert_same(loaded(lambda x: x, whole, dialect=dialect)(whole), whole)


@both
def test_wrong_arguments_are_rejected_before_any_write(dialect):
    def add(into, parts, k):
        into += parts["a"] * k

    module, into = loaded(add, X, {"a": X + 1}, 2, dialect=dialect), X.copy()
    wrong = {
        r"f64\[4\] for into, not f64\[3\]": (into[:3], {"a": X}, 2),
        r"not f32\[4\]": (into, {"a": X.astype("f4")}, 2),
        "one dict with 'a', not one with 'b'": (into, {"b": X}, 2),
        r"i64\[\] for k, not a float": (into, {"a": X}, 2.5),
        "not a NoneType": (into, {"a": None}, 2),
        "not a MaskedArray": (into, {"a": np.ma.array(X)}, 2),
        "not a list of 2": (into, {"a": [[1], [2, 3]]}, 2),
        "needs an array": (X.tolist(), {"a": X}, 2),
        "read-only": (np.broadcast_to(1.0, 4), {"a": X}, 2),
        "shares memory with parts": (into, {"a": into[::-1]}, 2),
        "shares memory": (into, {"a": into}, 2),
        "k is missing": (into, {"a": X}),
    }
    for message, args in wrong.items():
        with pytest.raises(TypeError, match=message):
            module(*args)
    assert (into == X).all()
    module(into, collections.OrderedDict(a=[1, 1, 1, 1]), 2)
    module(into, np.ones(4), np.int64(1))
    assert (into == X + 3).all()


calls = 0


def test_what_a_module_cannot_hold_is_refused_unless_the_signature_is_ignored():
    def counting(x):
        global calls
        calls += 1
        return x + 1

    for function, message in ((counting, "changes a global"), (lambda x: (x + 1, Mode.UP), "Mode.UP")):
        text = ix.trace(function, X).mlir("stablehlo")
        with pytest.raises(ix.TraceError, match=message):
            ix.load(text)
        assert_same(ix.load(text, signature=False)(X), (X + 1, np.int32(0)))


def test_every_kind_of_source(tmp_path):
    program = ix.trace(nested, X, 3)
    for name in ("m.mlir", "m.mlirbc"):
        program.save(tmp_path / name, checks=name == "m.mlir")
    artifact = (tmp_path / "m.mlirbc").read_bytes()
    sources = str(tmp_path / "m.mlir"), tmp_path / "m.mlirbc", artifact, program.module("stablehlo")
    for module in (*map(ix.load, sources), pickle.loads(pickle.dumps(ix.load(artifact)))):
        assert_acts_alike(module, nested, X, 4)


def test_inside_jit_it_writes_in_place_and_picks_alternatives():
    def mark(x, i):
        x[i] = 5
        return x[x > 1]

    module, other = loaded(mark, X, 1), loaded(grown, X)
    twice = lambda f, g: lambda x, rows, i: (f(x, i), f(rows[1], -1).sum(), g(x))  # noqa: E731
    compiled = ix.jit(twice(module, other))
    for i in (1, 7):
        assert_acts_alike(compiled, twice(mark, grown), X, np.stack([X, -X]), i)
    large = np.zeros(10_000)
    store = loaded(lambda x, i: x.__setitem__(i, 1), large, 0)
    assert "buffer b" in (plan := ix.trace(store, large, 0).explain()) and plan.count("80000 bytes") <= 1


@pytest.mark.parametrize("number", range(int(os.environ.get("IXIR_FUZZ_PROGRAMS", 4))))
def test_random_programs(number):
    rng = random.Random(f"load-{number}")
    layouts = [layout for layout in LAYOUTS if layout != "swapped"]  # a module's results have the machine's byte order
    program = (GrowthGenerator(rng) if number % 10 == 9 else Generator(rng, layouts=layouts, overlaps=False)).draw()
    function, make_args = program.load()
    expected = Outcome.of(function, make_args())
    traced = Outcome.of(partial(ix.trace, function), make_args())
    if traced.error:
        assert expected.error, program.source
        return
    for dialect in ("linalg", "stablehlo"):
        got = Outcome.of(ix.load(traced.result.mlir(dialect)), make_args())
        assert type(got.error) is type(expected.error), (program.source, got.error)
        assert_same((got.result, got.arguments), (expected.result, expected.arguments), atol=ANY_ZERO)
