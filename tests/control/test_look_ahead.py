"""An unrolled loop takes items past a `break` that depends on data. Nothing may show that."""

import numpy as np
import pytest
from support.harness import check

import ixir as ix


def until_positive(x, items):
    for place, _ in enumerate(items):
        if x[place] > 0:
            break
    return place


@pytest.mark.parametrize(
    "use",
    [list, next, lambda rest: [*rest], lambda rest: [one for one in rest if one], lambda rest: max(v for v in rest)],
)
def test_the_rest_of_the_iterator_is_refused(use):
    def rest(x):
        items = iter([1, 2, 3])
        return until_positive(x, items), use(items)

    with pytest.raises(ix.TraceError, match="ends early"):
        ix.jit(rest)(np.ones(3))
    assert ix.jit(rest, fallback=True)(np.ones(3)) == rest(np.ones(3))


def test_a_named_zip_is_refused_in_a_second_loop():
    def resumed(x):
        pairs, total = zip([0, 1, 2], [4, 5, 6]), 0
        for place, _ in pairs:
            if x[place] > 0:
                break
        for _, weight in pairs:
            total += weight
        return total

    with pytest.raises(ix.TraceError, match="ends early"):
        ix.jit(resumed)(np.ones(3))


@pytest.mark.parametrize("kind", ["write", "append", "assign", "draw", "raise"])
def test_a_generator_that_does_more_than_yield_is_refused(kind):
    def run(x, rng):
        seen, count = [], 0

        def items():
            nonlocal count
            for k in range(3):
                match kind:
                    case "write":
                        x[2] += 1
                    case "append":
                        seen.append(k)
                    case "assign":
                        count += 1
                    case "draw":
                        rng.random()
                    case "raise" if k:
                        raise KeyError(k)
                yield k

        return until_positive(x, items()), seen, count

    with pytest.raises(ix.TraceError, match="ends early"):
        ix.jit(run)(np.ones(3), np.random.default_rng(0))


@pytest.mark.parametrize(("first", "error"), [(1.0, None), (-1.0, IndexError)])
def test_a_generators_check_fails_only_if_the_loop_gets_there(first, error):
    def batches(x, order):
        for k in range(3):
            yield x[order[k]] * 2

    check(
        lambda x, order: until_positive(x, batches(x, order)),
        np.array([first, 1, 1]),
        np.array([0, 9, 1]),
        raises=error,
    )


class Counting:
    def __init__(self):
        self.taken = 0


class Iterator(Counting):
    def __iter__(self):
        self.taken = 0
        return self

    def __next__(self):
        if self.taken == 3:
            raise StopIteration
        self.taken += 1
        return self.taken


class Iterable(Counting):
    def __iter__(self):
        for k in range(3):
            self.taken += 1
            yield k


class Sequence(Counting):
    def __getitem__(self, position):
        self.taken += 1
        return [0, 1, 2][position]


def any_positive(x, items):
    return any(x[k % 3] > 0 for k in items)


@pytest.mark.parametrize("kind", [Iterator, Iterable, Sequence])
@pytest.mark.parametrize("walk", [until_positive, any_positive])
def test_what_an_objects_iteration_assigns_cannot_be_used(kind, walk):
    def counted(x, items=None):
        items = items or kind()
        return walk(x, items), items.taken + 1

    for given in ((), (kind(),)):
        with pytest.raises(ix.TraceError, match="ends early"):
            ix.jit(counted)(np.ones(3), *given)


def test_an_iterator_that_starts_again_can_be_walked_twice():
    def twice(x):
        items = Iterator()
        return until_positive(x, items), until_positive(-x, items)

    check(twice, np.array([-1.0, 1, 1]))


def test_a_mapped_function_that_appends_is_refused():
    def logged(x):
        log = []
        return until_positive(x, map(lambda k: log.append(k), [1, 2, 3])), log  # noqa: C417

    with pytest.raises(ix.TraceError, match="ends early"):
        ix.jit(logged)(np.ones(3))
