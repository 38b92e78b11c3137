"""`jit`, its cache, and `Program`."""

import dataclasses
import functools
import inspect
import os
import pickle
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from support.harness import assert_same, check

import ixir as ix

X = np.arange(12.0).reshape(3, 4)


@ix.jit
def scaled(x, factor=2):
    """Multiplies."""
    return x * factor


def test_the_cache_counts_compilations():
    scaled.cache_clear()
    for x in (X, X + 1, X.T, X.astype(np.float32), X):
        assert_same(scaled(x), x * 2)
    assert scaled.cache_info()[:2] == (2, 3)
    scaled.cache_clear()
    assert scaled.cache_info() == (0, 0, 128, 0)


def test_the_cache_is_bounded_and_keeps_what_is_used(monkeypatch):
    monkeypatch.setattr("ixir.cache.MOST_PROGRAMS", 3)
    first = ix.jit(lambda x: x[0], dynamic=False)
    for n in range(2, 8):
        first(np.ones(1)), first(np.ones(n))
    assert first.cache_info()[1:] == (7, 3, 3)


def test_numbers_do_not_recompile():
    @ix.jit
    def shifted(x, scale, k):
        return x[k % 3] * (scale / 2) + x.ravel()[k : k + 4].sum()

    for k in range(300):
        assert_same(shifted(X, k / 7, k), shifted.__wrapped__(X, k / 7, k))
    assert shifted.cache_info().misses == 1


def test_only_the_outcome_that_python_needs_is_specialised():
    @ix.jit
    def window(x, k, last):
        part = x[k : k + 4]
        return np.zeros(part.shape) + part, len(part), "ab"[k > last], f"{k % 2}"

    x = np.arange(300.0)
    for k in range(300):
        assert_same(window(x, k, 298), window.__wrapped__(x, k, 298))
    assert window.cache_info().misses == 2 + 3  # each parity, and each shorter window at the end


def test_a_number_that_python_needs_is_specialised():
    @ix.jit
    def tiled(x, n, names):
        return np.zeros((n, 2)) + x[0, 0], [10, 20, 30][n], {1: "one", 2: "two"}[n], f"{n:02d}", names * n

    for n in (1, 2, 1):
        assert_same(tiled(X, n, "ab"), tiled.__wrapped__(X, n, "ab"))
    assert tiled.cache_info().misses == 2


@pytest.mark.parametrize(
    ("a", "b"), [(7, -2), (-7, 0), (2.5, 0.0), (-8.0, 3), (2**53 + 1, float(2**53)), (1 + 2j, 2), (0.0, -1), (3, 2**70)]
)
def test_python_numbers_keep_pythons_rules(a, b):
    check(lambda a, b: (a + b, a - b, a * b, -a, abs(b), a == b, a != b, type(a + b).__name__), a, b)
    for operation in (lambda a, b: a / b, lambda a, b: (a // b, a % b, a < b, a >= b), lambda a, b: a ** min(b, 3)):
        if a != 2**53 + 1:
            check(operation, a, b, raises=..., rtol=1e-15)
    check(lambda a, b: (a.real > b, b <= a.real), a, b)


@pytest.mark.parametrize(
    "operation", [lambda a: a + a, lambda a: -a - a - 1, lambda a: a * 2, lambda a: a << 1, lambda a: a**2]
)
def test_an_int_never_wraps(operation):
    assert ix.jit(operation)(2**30) == operation(2**30)
    with pytest.raises(OverflowError):
        ix.jit(operation)(2**62)


def test_traced_numbers_promote_weakly():
    small = np.array([100, -100], np.int8)
    check(lambda x, n, f: (x + n, x.astype(np.float32) * f, x < 10 * n, isinstance(n, int)), small, 100, 0.3)
    check(lambda x, n: x + n, small, 300, raises=OverflowError)
    check(lambda x, n: (x + n, type(n)(3)), small, np.int64(300))


def test_static_arguments():
    def head(x, n, scale=1.0):
        return x[:n] * scale

    jitted = ix.jit(head, static_argnums=1, static_argnames="scale")
    for args, kwargs in (((1,), {}), ((2, 0.0), {}), ((2, -0.0), {}), ((), {"n": 2, "scale": 3}), ((1,), {})):
        assert_same(jitted(X, *args, **kwargs), head(X, *args, **kwargs))
    assert jitted.cache_info().misses == 4
    assert "f64[2,4]" in str(ix.trace(jitted, X, 2))


@pytest.mark.parametrize(
    "options",
    [
        {"dialect": "tosa"},
        {"device": "tpu"},
        {"dialect": "linalg", "device": "xla"},
        {"static_argnums": 5},
        {"static_argnames": "y"},
    ],
)
def test_impossible_options_raise(options):
    with pytest.raises(ValueError, match=r"dialect|device|static"):
        ix.jit(lambda x: x, **options)


class Point(NamedTuple):
    x: np.ndarray
    y: float

    def norm(self):
        return self.x * self.x + self.y + np.zeros(4)


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: np.ndarray
    bias: float = 0.5
    name: str = "dense"


def test_nested_arguments_and_results():
    def update(tree, *rest, layer):
        tree["w"][1][0] += rest[0].y
        new = dataclasses.replace(layer, weight=layer.weight - 1)
        return {"point": Point(rest[0].norm(), 1.0), "layer": new, "same": tree["w"], "more": [None, (new.bias,)]}

    def call(function):
        tree = {"w": [X.copy(), X.copy()], "n": 3}
        return function(tree, Point(X, 2.0), layer=Layer(X, 0.25)), tree

    (got, tree), (expected, expected_tree) = call(ix.jit(update)), call(update)
    assert_same(tree, expected_tree)
    assert got["same"] is tree["w"]
    assert type(got["layer"]) is Layer
    assert_same(vars(got.pop("layer")), vars(expected.pop("layer")))
    assert_same(got, expected)


def test_methods_nesting_and_wrappers():
    class Model:
        def __init__(self, weight):
            self.weight = weight

        @ix.jit
        def __call__(self, x):
            return scaled(x, self.weight) + ix.jit(functools.partial(self.offset, by=1))(x)

        def offset(self, x, by):
            return x + np.ones(4) * by

    for weight in (X + 2, X + 1):
        assert_same(Model(weight)(X), X * weight + X + 1)
    assert Model.__call__.cache_info().misses == 1
    assert_same(ix.jit(np.sqrt)(X), np.sqrt(X))


def test_jit_keeps_the_signature_and_pickles():
    assert (scaled.__name__, scaled.__doc__) == ("scaled", "Multiplies.")
    assert list(inspect.signature(scaled).parameters) == ["x", "factor"]
    assert pickle.loads(pickle.dumps(scaled)) is scaled
    assert_same(pickle.loads(pickle.dumps(ix.jit(Point.norm)))(Point(X, 1.0)), X * X + 1)


def run_python(source, **environment):
    command = [sys.executable, "-c", f"import numpy as np, ixir as ix\n{source}"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)


def test_ixir_disable_calls_the_plain_function():
    source = "print(ix.jit(lambda x: x.__class__.__module__)(np.ones(1)))"
    assert run_python(source, IXIR_DISABLE="1").stdout == "numpy\n"


def test_the_number_of_threads():
    assert run_python("print(ix.get_num_threads())", IXIR_NUM_THREADS="3").stdout == "3\n"
    assert "IXIR_NUM_THREADS must be" in run_python("ix.get_num_threads()", IXIR_NUM_THREADS="many").stderr
    with pytest.raises(ValueError, match="threads"):
        ix.set_num_threads(0)


def overwrite(x, i):
    x[i] = 0
    return x.sum()


def test_tracing_writes_nothing_and_prints_a_line_an_operation():
    x = X.copy()
    program = ix.trace(overwrite, x, np.array([1]))
    assert_same(x, X)
    assert str(program) == str(ix.trace(overwrite, ix.Spec((3, 4), float), ix.Spec(1, np.int64)))
    line = overwrite.__code__.co_firstlineno + 1
    assert any(
        "update(" in text and f"operand_dims=[0]  # test_jit.py:{line}" in text for text in str(program).split("\n")
    )
    assert f'loc("test_jit.py":{line}:0)' in program.mlir(locations=True)
    assert "x[i] = 0" in program.explain()


@pytest.mark.parametrize("fuse", [True, False])
def test_a_compiled_program_checks_its_arguments(fuse):
    spec = ix.Spec((3, 4), np.float64)
    run = ix.trace(lambda x, y, n: x + y * np.ones(n), spec, spec, 4).compile(fuse=fuse)
    assert_same(run(X, X + 1, 4), 2 * X + 1)
    assert_same(run(np.asfortranarray(X), X, 4), 2 * X)
    for args in ((X[1:], X, 4), (X, X.astype(np.float32), 4), (X, X, 1), (X, X, 4.0), (X, X)):
        with pytest.raises(TypeError, match="was traced for"):
            run(*args)


def test_main_takes_the_leaves_in_order_and_then_captured_arrays():
    table = np.ones(5, np.int8)
    program = ix.trace(lambda tree, k: table[k] + tree["b"][1], {"a": X, "b": [0.5, X[0]]}, 2)
    (main,) = (line for line in program.mlir().splitlines() if "@main" in line)
    assert main.split("->")[0].count("tensor") == 5
    assert "%arg0: tensor<3x4xf64>, %arg1: tensor<f64>, %arg2: tensor<4xf64>, %arg3: tensor<i64>" in main
    assert "%arg4: tensor<5xi8>) -> (tensor<4xf64>, tensor<i32>)" in main


def test_brief_calls_keep_their_results_and_layouts_apart():
    jitted = ix.jit(lambda x, i: (x[i] - x.mean(0), x.T + 1))
    x = np.arange(16.0).reshape(4, 4)
    calls = [(x, 1), (x, 2), (x.T, 2), (x[::-1], 3), (x, True + 2)]
    results = [jitted(*args) for args in calls]
    with pytest.raises(IndexError, match="index 7"):
        jitted(x, 7)
    for args, result in zip([*calls, (x, 0)], [*results, jitted(x, 0)]):
        for got, expected in zip(result, jitted.__wrapped__(*args), strict=True):
            np.testing.assert_array_equal(got, expected)
