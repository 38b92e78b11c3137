"""Generator functions and `itertools` that hand their items to a loop, and the columns of `zip(*rows)`."""

import itertools

import numpy as np
import pytest
from support.harness import assert_same, check

import ixir as ix
from ixir.testing.comparison import Outcome

LONG = 3000


def data(size=LONG):
    return np.random.default_rng(0).normal(size=size)


def above(x, least=0.0):
    for i, v in enumerate(x):
        if v > least:
            yield i, v


def decay(y, *rates, **named):
    yield y
    while True:
        for rate in (*rates, *named.values()):
            y = y * rate
            yield y


def until_negative(x):
    for v in x:
        if v < -2.5:
            return "stopped"
        yield v


def both_ends(x):
    yield -1.0
    yield from x[:5]
    yield from (v for _, v in above(x, 1))
    yield


class Batches:
    def __init__(self, x):
        self.x, self.given = x, 0

    def of(self, size):
        for start in range(0, len(self.x), size):
            self.given += 1
            yield self.x[start : start + size]


def filtered_sum(x):
    total = 0
    for i, v in above(x):
        total += i * v
    return total, i


def jumps(x):
    count = 0
    for i, v in above(x):
        if v < 1:
            continue
        if v > 2.9:
            break
        count += 1
        x[i + 1] -= 1  # which the generator then reads
    else:
        count = -count
    return count, i


def early_return(x):
    for i, v in above(x, least=2):
        found = [i, v]
        if v > 3:
            return found
    return None


def nested_in_itself(x):
    pairs = 0
    for i, _ in above(x, 2):
        for j, _ in above(x[:i], 2):
            pairs += j
    return pairs


def endless(x):
    for count, y in enumerate(decay(x[:3], 0.999, slow=0.9999)):
        if abs(y).max() < 0.01:
            return count, y


def listed(x):
    return list(above(x)), np.array([v for _, v in above(x, 1)]), list(until_negative(x))


def reduced(x):
    return sum(until_negative(x)), max(above(x), key=lambda pair: pair[1]), any(v > 3 for v in until_negative(x))


def delegating(x):
    return [v for v in both_ends(x) if v is None or v < 2]


def of_a_method(x):
    batches = Batches(x)
    for batch in batches.of(3):
        batch -= batch.mean()
    return batches.given


def local_with_nonlocal(x):
    seen = 0

    def rising():
        nonlocal seen
        for a, b in itertools.pairwise(x):
            seen += 1
            if a < b:
                yield b - a

    return np.array([step * seen for step in rising()]), seen


def sliced(x):
    trajectory = np.array(list(itertools.islice(decay(x[:2], 0.99), 5, 2000, 7)))
    return trajectory, sum(itertools.islice(x, 1, None, 2)), list(itertools.islice(above(x), 40))


def taken_while(x):
    for v in itertools.takewhile(lambda v: v < 3, x):
        if v < -3.5:
            break
    return v, sum(itertools.takewhile(lambda v: v < 3, x))


def chained(x):
    rows = itertools.chain.from_iterable
    return sum(v * v for v in itertools.chain(x, [1.0], until_negative(x))), list(rows(x[:4].reshape(2, 2)))


def flattened(x):
    return sum(itertools.chain.from_iterable(x[i : i + 3] for i in range(len(x))))


def unzipped(x):
    places, heights = zip(*above(x))
    return x[list(places)], np.dot(places, heights), heights[1:], isinstance(places, tuple), hasattr(places, "append")


def unzipped_arrays(x):
    sums, doubles = map(np.array, zip(*[(row.sum(), row * 2) for row in x.reshape(-1, 3)]))
    xs, ys = zip(*x.reshape(-1, 2))
    return sums, doubles, max(xs), ys


ROLLED = [
    filtered_sum, jumps, early_return, nested_in_itself, endless, listed, reduced, delegating, of_a_method,
    local_with_nonlocal, sliced, taken_while, chained, flattened, unzipped, unzipped_arrays,
]  # fmt: skip


@pytest.mark.parametrize("function", ROLLED)
def test_the_program_does_not_grow_with_the_items(function):
    jitted = ix.jit(function)
    for make in (data, lambda: data()[::-1] * 0.8):
        Outcome.of(jitted, [make()]).assert_like(Outcome.of(function, [make()]), 1e-12, 0)
    assert jitted.explain().count("kernel ") < 400


@pytest.mark.parametrize("back_end", ["stablehlo", "cuda-sim"])
def test_other_back_ends(back_end):
    check(jumps, data(60), back_ends=[back_end])


@pytest.mark.parametrize(("function", "error"), [(filtered_sum, UnboundLocalError), (unzipped, ValueError)])
def test_no_items(function, error):
    check(function, -np.ones(99), raises=error)


def test_a_dynamic_tuple_is_no_index_or_key_and_does_not_change():
    def as_index(x):
        places, _ = zip(*above(x))
        return x[places]

    def extended(x):
        _, heights = zip(*above(x))
        heights[0] = 1

    def as_key(x):
        places, _ = zip(*above(x))
        return places in {(0, 2)}

    for function in (as_index, as_key):
        with pytest.raises(ix.TraceError, match="depends on data"):
            ix.jit(function)(data())
    check(extended, data(), raises=TypeError)


def test_the_gradient_through_a_generator():
    slopes = ix.jit(ix.grad(lambda x: sum(v * v for _, v in above(x))))(data())
    assert_same(slopes, np.where(data() > 0, 2 * data(), 0))


def guarded(x, log):
    try:
        yield from x
    except ZeroDivisionError:
        log.append("caught")


def exhausted(x):
    for v in x:
        yield v + next(iter(()))


def leaves(tree):
    for child in tree:
        yield from leaves(child) if isinstance(child, list) else [child]


def raising_in_the_body(x):
    log = []
    try:
        for _ in guarded(x, log):
            raise ZeroDivisionError
    except ZeroDivisionError:
        return log


def recursive(x):
    tree = [x[0]]
    for depth in range(60):
        tree = [tree, depth]
    return sum(leaves(tree))


@pytest.mark.parametrize(
    ("function", "error"),
    [(raising_in_the_body, None), (recursive, None), (lambda x: sum(exhausted(x)), RuntimeError)],
)
def test_generators_that_python_advances(function, error):
    check(function, np.arange(40.0), raises=error)


def test_a_generator_with_a_name_can_be_resumed():
    def function(x):
        items = decay(x, 0.5)
        for _ in items:
            break
        return next(items)

    check(function, np.ones(3))
    assert "it is a generator that Python advances" in ix.trace(function, np.ones(3)).explain()
