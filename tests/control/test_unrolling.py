"""When a loop is left to Python, and that nothing which Python does in one is ever done only once."""

import importlib.util
import linecache
import traceback
from collections import deque
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from support.harness import check

import ixir as ix
from ixir.frontend.tracing import budget

X = np.arange(1.0, 11.0)
CALLS = 0
HISTORY = []


def explained(function, *args):
    return ix.trace(function, *args).explain()


def appends(x):
    parts = []
    for i in range(8):
        x[i] += 1
        parts.append(x[i] * 2)
    return parts


def fills_a_dict(x):
    seen = {"sum": 0}
    for i in range(8):
        seen["sum"] += x[i]
    return seen


def sets_an_attribute(x):
    state = SimpleNamespace(total=0)
    for i in range(8):
        state.total += x[i]
    return state.total


def rotates_a_deque(x):
    window = deque([1, 2, 3])
    for i in range(8):
        window.rotate()
        x[i] *= window[0]


def consumes_an_iterator(x):
    weights = iter([1, 2, 3, 4, 5, 6, 7, 8, 9])
    for i in range(8):
        x[i] *= next(weights)
    return next(weights)


def consumes_a_generator(x):
    def powers():
        value = 1
        while True:
            yield (value := 2 * value)

    source = powers()
    for i in range(8):
        x[i] *= next(source)


def calls_a_counting_closure(x):
    count = 0

    def bump():
        nonlocal count
        count += 1
        return count

    for i in range(8):
        x[i] *= bump()


def indexes_a_list(x):
    functions = [np.sqrt, np.negative]
    for i in range(8):
        x[i] = functions[i % 2](x[i])


def formats_the_counter(x):
    weights = {"w2": 5, "w7": 3}
    for i in range(8):
        x[i] *= weights.get(f"w{i}", 1)


def formats_an_element(x):
    weights = {"2": 5, "7": 3}
    for i in np.arange(8):
        x[i] *= weights.get(str(i), 1)


def passes_the_counter_to_a_library(x):
    for i in range(8):
        if x[i] > 3:
            x[i] = float(Fraction(i, 4))


def walks_layers(x):
    for layer in [np.sqrt, np.negative, np.square]:
        if x.max() < 0:
            break
        x = layer(x)
    return x


def is_short(x):
    for i in range(3):
        x[i] = 0


def grows(x):
    for _ in range(9):
        x = np.concatenate([x, x[:1]])
    return x


def halves(x):
    while len(x) > 1:
        x = x[::2] * 2
    return x


def needs_large_integers(x):
    n = 1
    for i in range(1, 30):
        n *= i
    return x * (n % 1001)


def fails_at_once(x):
    for i in range(8):
        x[i] = 0
        x[:2] = x[:3]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (appends, "it changes `parts`"),
        (fills_a_dict, "it changes `seen`"),
        (sets_an_attribute, "it changes `state`"),
        (rotates_a_deque, "it changes `window`"),
        (consumes_an_iterator, "the iterator `weights`"),
        (consumes_a_generator, "the iterator `source`"),
        (calls_a_counting_closure, "it changes `bump`"),
        (indexes_a_list, "a Python integer"),
        (formats_the_counter, "a string made from"),
        (formats_an_element, "a string made from"),
        (passes_the_counter_to_a_library, "needs a Python number"),
        (walks_layers, "it walks a list"),
        (is_short, "it is short"),
        (grows, "`x`, which has a new shape"),
        (halves, "the shapes in it change"),
        (needs_large_integers, "only with Python numbers"),
    ],
)
def test_a_loop_unrolls_and_explain_says_why(function, reason):
    check(function, X, back_ends=["interpreter", "fused"])
    (line,) = [line for line in explained(function, X).splitlines() if "the loop is unrolled" in line]
    assert reason in line
    assert "test_unrolling.py:" in line


def spreads(rank, source, target):
    for _ in range(12):
        rank = np.tanh(np.bincount(target, rank[source], minlength=5))
    return (rank * rank).sum()


@pytest.mark.parametrize("highest", [5, 3000])
def test_a_loop_stays_where_data_decides_its_shapes(highest):
    args = np.linspace(0.1, 0.5, 5), np.arange(8) % 5, np.array([1, 2, 3, 4, 0, 2, 2, highest - 1])
    check(spreads, *args, rtol=1e-12)
    assert "stays a loop" in explained(spreads, *args)
    steps = 1e-6 * np.eye(5)
    slopes = [(spreads(args[0] + h, *args[1:]) - spreads(args[0] - h, *args[1:])) / 2e-6 for h in steps]
    np.testing.assert_allclose(ix.grad(spreads)(*args), slopes, atol=1e-7)


def test_a_variable_that_is_first_assigned_after_an_early_return():
    def f(x):
        if x[0] < 0:
            return x
        doubled = 2 * x
        return doubled

    for x in (X, -X):
        check(f, x, back_ends=["interpreter"])


def test_a_loop_walks_the_sequence_that_a_branch_chose():
    def f(x):
        for step in (1, 2, 3) if x[0] > 0 else [5]:
            x[step] = 0

    for x in (X, -X):
        check(f, x, back_ends=["interpreter"])


def test_an_error_in_the_first_iteration_keeps_its_writes():
    check(fails_at_once, X, raises=ValueError)


def test_changes_to_the_callers_objects_happen_on_each_iteration_of_each_call():
    @ix.jit
    def f(x, model):
        global CALLS
        for _ in range(6):
            CALLS += 1
        for i in range(6):
            HISTORY.append(x[i])
        for _ in range(6):
            model.steps += 2

    model = SimpleNamespace(steps=0)
    for _ in range(3):
        f(X, model)
    assert (CALLS, HISTORY, model.steps) == (18, list(X[:6]) * 3, 36)


def test_print_runs_once_for_each_iteration_though_the_trace_starts_again(capsys):
    def f(x):
        print("start")
        for i in range(6):
            print(i)
        return appends(x)

    ix.jit(f)(X.copy())
    assert capsys.readouterr().out.split() == ["start", *"012345"]


def test_only_the_loop_that_does_python_work_unrolls():
    def f(x):
        sums = []
        for _ in range(6):
            for i in range(1, 10):
                x[i] += x[i - 1]
            sums.append(x[-1])
        for i in range(10):
            terms = []
            for k in range(5):
                terms.append(x[i] * k)
            x[i] = sum(terms)
        return sums

    check(f, X, back_ends=["interpreter"])
    assert [explained(f, X).count(text) for text in ("stays a loop", "is unrolled")] == [2, 2]


def collects_under_a_condition(x):
    found = set()
    for i in range(10):
        x[i] = 0
        if x[i - 1] > 3:
            found.add(len(found))
    return found


def catches(x):
    try:
        if x[0] > 0:
            raise ValueError
    except ValueError:
        x[0] = 0


def recurses(x):
    return recurses(x / 2) if x[0] > 0.01 else x


def leaves_an_iterator(x):
    items = iter([1, 2, 3])
    for item in items:
        if x[0] > item:
            break
    return list(items)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (collects_under_a_condition, r"(?s)changes `found`.*if x\[i - 1\] > 3"),
        (catches, "a `try` around"),
        (recurses, "recursion"),
        (leaves_an_iterator, "an iterator that ends early"),
    ],
)
def test_python_work_that_depends_on_data_is_refused_before_any_write(function, message):
    x = X.copy()
    with pytest.raises(ix.TraceError, match=message):
        ix.jit(function)(x)
    np.testing.assert_array_equal(x, X)


def test_unrolling_past_the_budget_names_the_loop_and_the_reason(monkeypatch):
    monkeypatch.setattr(budget, "MOST_OPERATIONS", 500)

    def f(x):
        log = {}
        for _ in range(10**9):
            for k in range(2):
                x[k] += 1
            log[len(log)] = x[0]

    with pytest.raises(ix.TraceError, match=r"(?s)more than 500 operations.*changes `log`.*in range\(10\*\*9\)"):
        ix.jit(f)(X.copy())


def test_numbers_that_steer_loops_and_branches_do_not_recompile():
    @ix.jit
    def f(x, n, rate):
        for i in range(n):
            if rate > 0.5 and i != n - 2:
                x = x * rate
        return x if rate else -x

    for n in range(30):
        np.testing.assert_array_equal(f(X, n, n / 30), f.__wrapped__(X, n, n / 30))
    assert f.cache_info().misses == 1


def test_a_number_is_specialised_on_where_python_needs_the_outcome():
    def f(x, n, flag):
        parts = []
        for i in range(n):
            parts.append(x[i])
        if flag > 2:
            parts.append(None)
        return parts, x[:2] if flag else x, fibonacci(flag)

    def fibonacci(k):
        return k if k < 2 else fibonacci(k - 1) + fibonacci(k - 2)

    jitted = ix.jit(f)
    for n, flag in [(2, 0), (3, 6), (0, 1), (3, 6)]:
        np.testing.assert_equal(jitted(X, n, flag), f(X, n, flag))
    assert jitted.cache_info().misses == 3


def test_a_branch_that_does_python_work_compiles_once_for_each_outcome():
    @ix.jit
    def f(x, rate):
        results = [x * rate]
        if rate > 0.5:
            results.append(x)
        return results

    for rate in np.linspace(0, 1, 40).tolist():
        np.testing.assert_array_equal(f(X, rate), f.__wrapped__(X, rate))
    assert f.cache_info().misses == 2


def test_a_traceback_keeps_the_users_lines():
    def f(x):
        for i in range(2):
            if i:
                x.no_such_attribute()

    with pytest.raises(AttributeError) as caught:
        ix.jit(f)(X)
    own = [(frame.name, frame.line) for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__]
    assert own[1:] == [("f", "for i in range(2):"), ("f", "if i:"), ("f", "x.no_such_attribute()")]


SOURCE = "def f(x):\n    for i in range(8):\n        x[i] += 1\n"


def test_a_function_without_source_unrolls():
    namespace = {}
    exec(SOURCE, namespace)
    check(namespace["f"], X, back_ends=["interpreter"])
    assert "its source cannot be had" in explained(namespace["f"], X)


def test_source_that_changed_after_the_import_is_not_used(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text(SOURCE)
    module = importlib.util.module_from_spec(spec := importlib.util.spec_from_file_location("edited", path))
    spec.loader.exec_module(module)
    path.write_text(SOURCE.replace("+=", "-="))
    linecache.checkcache()
    check(module.f, X, back_ends=["interpreter"])
    assert "its source cannot be had" in explained(module.f, X)
