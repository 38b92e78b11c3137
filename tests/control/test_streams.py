"""`map`, `filter`, generator expressions and their kin stay loops where their items are used as they are made."""

import collections
import functools
import itertools
import math
import operator

import numpy as np
import pytest
from support.harness import check

import ixir as ix

FUSED = ["interpreter", "fused"]


def normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape)


def first_large(x):
    for place, value in enumerate(filter(lambda v: v > 0, map(math.sin, x)), 1):
        if value > 0.99:
            return place, value
    return None


def moving_target(x):
    scale, total = 1.0, 0.0
    for value in (v * scale for v in x if v > 0):
        scale, total = 1 / (1 + value), total + value
    return total


def writes_ahead(x):
    for place, (before, after) in enumerate(itertools.pairwise(x), 1):
        x[place] = before - after


def triangle(x):
    total = 0.0
    for value in (x[i] * x[j] for i in range(len(x)) for j in range(i) if x[j] > 0):
        if value < 0:
            continue
        if (total := total + value) > 9:
            break
    return total


def recent_means(x):
    recent, means = collections.deque([1.0], maxlen=4), []
    for value in x:
        recent.append(float(value))
        means.append(sum(recent) / len(recent))
    return np.array(means), recent, recent.maxlen, list(recent)


def returns(x):
    found, total = [], 0.0
    for place, reward in reversed(list(enumerate(x))):
        total = reward + total / 2
        found.insert(0, (place, total))
    return found


def inserted_anywhere(x):
    found, front = [None], collections.deque()
    for value in x:
        found.insert(int(value * 9), value)
        front.appendleft(value)
    return found, front


def halvings(x):
    for count in itertools.count(1, 2):
        x = x / 2
        if abs(x).max() < 1e-3:
            return count, x


def repeated(x):
    for scale in itertools.repeat(0.5, len(x)):
        x = np.sin(x) * scale
    return x


LONG = {
    "next": lambda x: next((i for i, v in enumerate(x) if v > 1.5), None),
    "prod": lambda x: math.prod((1 + v / 9 for v in x), start=2),
    "min with a key": lambda x: min(range(len(x)), key=lambda i: abs(x[i])),
    "max of pairs with a key": lambda x: max(enumerate(x), key=operator.itemgetter(1)),
    "max of rows": lambda x: max(x.reshape(-1, 2), key=np.linalg.norm).copy(),
    "max with a default": lambda x: max((v for v in x if v > 1.5), default=None),
    "max with both": lambda x: max((v for v in x if v > 1.5), key=np.sin, default=-1),
    "max of tuples": lambda x: max((round(v), -i) for i, v in enumerate(x)),
    "count": halvings,
    "repeat": repeated,
    "map": lambda x: list(map(lambda a, b: a * b, x, x[1:])),
    "sum of a map": lambda x: sum(map(max, x, x[::-1])),
    "starmap": lambda x: sum(map(max, x, x[::-1])),
    "filter": lambda x: np.array(list(filter(None, np.round(x)))),
    "accumulate": lambda x: list(itertools.accumulate(x, lambda a, b: a / 2 + b)),
    "accumulated rows": lambda x: np.array(list(itertools.accumulate(x.reshape(-1, 2)))),
    "pairwise": lambda x: max(abs(b - a) for a, b in itertools.pairwise(x)),
    "reduce": lambda x: functools.reduce(operator.sub, (v * v for v in x)),
    "reduce from a start": lambda x: functools.reduce(np.maximum, x.reshape(-1, 2), 0),
    "fromiter": lambda x: np.fromiter((math.tanh(v) * 9 for v in x if v < 1), np.int8),
    "fromiter with a count": lambda x: np.fromiter(map(abs, x), float, count=len(x) - 3),
    "windows": lambda x: np.array([x[i : i + 5] for i in range(len(x) - 4)]),
    "sums in a list": lambda x: [sum(v * w for w in x[:6]) for v in x],
    **{f.__name__: f for f in (first_large, moving_target, writes_ahead, triangle, recent_means, returns)},
    "insert": inserted_anywhere,
}


@pytest.mark.parametrize("name", LONG)
def test_a_stream_agrees_with_python_in_a_program_that_does_not_grow(name):
    function, jitted = LONG[name], ix.jit(LONG[name], dynamic=False)
    for length in (6, 80):
        check(function, normal(length), rtol=1e-12, back_ends=FUSED)
    jitted(normal(900))
    assert jitted.explain().count("kernel ") < 90


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: functools.reduce(operator.add, (v for v in x if v > 9)), TypeError),
        (lambda x: np.fromiter((v for v in x if v > 0), float, 50), ValueError),
        (lambda x: np.fromiter((int(v * 999) for v in x), np.int8), OverflowError),
        (lambda x: next(v for v in x if v > 9), StopIteration),
        (lambda x: min((v for v in x if v > 9), key=abs), ValueError),
        (lambda x: list(map(math.sqrt, x)), ValueError),
        (lambda x: list(reversed(map(abs, x))), TypeError),
    ],
)
def test_errors_are_pythons(function, error):
    check(function, normal(60), raises=error, back_ends=FUSED)


def test_fromiter_takes_no_item_after_its_count():
    check(lambda x: np.fromiter(map(math.sqrt, x), float, 40), np.arange(39.0, -9, -1), back_ends=FUSED)


def test_stop_iteration_in_its_function_ends_a_map():
    def weighted(x):
        weights = iter([1, 2, 3])
        return list(map(lambda v: v * next(weights), x))  # noqa: C417

    check(weighted, normal(60))


def test_writes_go_through_the_rows_that_a_stream_gives():
    def edit(rows):
        max(rows, key=lambda row: row[0])[:] = 0
        next(row for row in rows if row[1] > 1)[2] += 1
        for before, after in itertools.pairwise(rows):
            after += before
        return functools.reduce(operator.iadd, rows)

    check(edit, normal(60, 3), back_ends=FUSED)


def test_another_function_of_such_a_name_gets_a_real_iterator():
    def accumulate(items):
        return [next(items), next(items)]

    def reduce(scale, items):
        return scale * len(items)

    check(lambda x, n: ([v + 1 for v in accumulate(v * 2 for v in x)], reduce(x, range(n))), normal(40), 5)


def test_closures_from_a_generator_share_its_variable():
    def late(x):
        kept = []
        for getter in ((lambda: v) for v in x):  # noqa: B023
            kept.append(getter)
        return kept[0]()

    check(late, normal(5))


def test_nested_lists_of_a_free_length():
    def distances(points):
        return np.array([[np.linalg.norm(a - b) for b in points] for a in points])

    jitted = ix.jit(distances)
    for points in (normal(40, 2), normal(330, 2)):
        np.testing.assert_allclose(jitted(points), distances(points))
    assert "unrolled" not in jitted.explain()


def test_many_dynamic_lists_go_to_one_call():
    def positive(x):
        return np.concatenate([*([v for v in x[k] if v > 0] for k in range(40))])

    check(positive, normal(40, 5), back_ends=["interpreter"])


def test_thousands_of_scalar_functions_share_their_code():
    def squashed(x):
        return np.array([*(math.tanh(v) for v in x)])

    assert ix.trace(squashed, normal(300)).mlir(fuse=True).count("math.tanh") < 5
    check(squashed, normal(300), rtol=1e-14, back_ends=["fused"])
