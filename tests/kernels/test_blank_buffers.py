"""Arrays that start empty and that a loop fills, beside scratch buffers that live for one trip."""

import numpy as np
import pytest
from support.harness import BACK_ENDS, check

RNG = np.random.default_rng(0)
X, LABELS = RNG.standard_normal((150, 4)), RNG.integers(0, 4, 150)
EVERYWHERE = [*dict.fromkeys([*BACK_ENDS, "cuda-sim"])]


def test_class_means_collected_in_a_list():
    def class_means(x, y):
        return np.array([x[y == c].mean(0) for c in np.unique(y)])

    check(class_means, X, LABELS, rtol=1e-12, back_ends=[*EVERYWHERE, "xla"])


def twice_summed(column):
    """The first sum's buffer is dead by the time that the caller stores anything."""
    return np.cumsum(np.cumsum(column)[::-1])[::-1]


def read_afterwards(x, y):
    out = np.empty(len(x))
    for i in range(len(x)):
        out[i] = twice_summed(x[:, 0] * i)[7]
    return out.cumsum()


def read_only_in_the_loop(x, y):
    seen, total = np.empty(len(x)), 0.0
    for i in range(len(x)):
        seen[i] = twice_summed(x[:, 1] + i)[-1]
        total += seen[i // 2]
    return total


def filled_by_a_while(x, y):
    queue, n = np.empty(len(x)), 0
    while n < 100 + y[0]:
        queue[n] = twice_summed(x[:, y[n]])[n]
        n += 1
    return queue[:n].sum()


def filled_under_a_branch(x, y):
    kept, n = np.empty(len(x)), 0
    for i in range(len(x)):
        if y[i] % 2:
            kept[n] = twice_summed(x[:, y[i]])[i]
            n += 1
    return kept[:n].sum()


def filled_by_an_inner_loop(x, y):
    total = 0.0
    for c in range(y[1] + 2):
        row = np.empty(80)
        for j in range(80):
            row[j] = twice_summed(x[:, 2] * (j - c))[j]
        total += row.max()
    return total


def appended_scalars(x, y):
    spreads = []
    for row in x:
        spreads.append(twice_summed(x[:, 0] * row[1])[3])
    return max(spreads), sum(spreads)


@pytest.mark.parametrize(
    "function",
    [
        read_afterwards,
        read_only_in_the_loop,
        filled_by_a_while,
        filled_under_a_branch,
        filled_by_an_inner_loop,
        appended_scalars,
    ],
)
def test_what_one_trip_stores_outlasts_the_next(function):
    check(function, X, LABELS, rtol=1e-11, back_ends=["fused", "cuda-sim"])
