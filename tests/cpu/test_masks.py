"""Masks on the CPU: their lists of positions, costly work under them, and choices among whole arrays."""

import numpy as np
import pytest
from support.harness import check

import ixir as ix

rng = np.random.default_rng(0)


def patchy(*shape):
    """Numbers from 0 to 1, in stretches where none, a few, half, most and all are below 0.5."""
    size = np.prod(shape)
    density = rng.permutation(np.resize([0, 0.003, 0.05, 0.45, 0.55, 0.99, 1], size // 2500 + 1)).repeat(2500)[:size]
    return ((rng.random(size) >= density) * 0.5 + rng.uniform(0.01, 0.49, size)).reshape(shape)


def explained(function, *args, **options):
    check(function, *args, back_ends=["fused"], **options)
    return ix.trace(function, *args).explain()


def shrinking(x):
    x, sizes = x.ravel(), np.zeros(4, int)
    for step in range(4):
        x = x[x < 0.5] * 1.4
        sizes[step] = len(x)
    return x, sizes


@pytest.mark.parametrize("shape", [(600_001,), (701, 803), (17, 40_003)])
@pytest.mark.parametrize("function", [lambda x: x[x < 0.5], lambda x: np.nonzero(x < 0.5), lambda x: x[x < 0]])
def test_threads_list_a_long_mask(function, shape):
    assert "in parts" in explained(function, patchy(*shape))


def test_arrays_that_one_mask_thins_have_one_length():
    def escape(c):
        z, age = np.zeros_like(c), np.zeros(len(c), int)
        for _ in range(30):
            z, age = z * z + c, age + 1
            stays = z < 2
            z, c, age = z[stays], c[stays], age[stays]
        return z, age

    assert "check" not in explained(escape, np.linspace(-2, 1, 999)).partition(", body:")[2].partition("\nbuffer")[0]


@pytest.mark.parametrize("dtype", ["float64", "int64"])
@pytest.mark.parametrize("axis", [None, 1])
def test_a_count_over_wide_elements_is_exact(dtype, axis):
    x = (patchy(70, 3001) * 99).astype(dtype)
    explained(lambda x: (((x > 9) & (x < 50)).sum(axis), np.count_nonzero(x < 0, axis)), x)


def two_masks(x):
    rows, columns = np.nonzero(x < 0.5)
    return columns[rows % 3 == 0], x[rows, columns].cumsum()


@pytest.mark.parametrize("shape", [(301, 67), (3, 6151)])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[x < 0.5],
        lambda x: x.T[x.T < 0.5],
        lambda x: x[x < 0],
        lambda x: np.nonzero(x < 0.5),
        lambda x: np.argwhere(x < 0.5)[::-1] + 1,
        lambda x: np.flatnonzero(x < 0.5)[:5],
        lambda x: np.sort(np.nonzero(x < 0.5)[1]),
        shrinking,
        two_masks,
    ],
)
def test_positions(function, shape):
    explained(function, patchy(*shape))


def test_a_mask_of_several_axes_has_one_list():
    plan = explained(lambda x: x[x < 0.5], patchy(20, 300, 3))
    assert "compacted" in plan and plan.count("the positions of a mask") == 2  # with its count


def test_a_mask_whose_positions_are_not_read_is_only_counted():
    assert "counted" in explained(lambda x: x[x < 0.5].mean(), patchy(20_000), rtol=1e-12)


def written_back(x):
    rare = x < 0.5
    x[rare] = np.sin(x[rare]) ** 1.7 + np.arctan(x[rare])


def in_a_loop(x):
    for step in range(3):
        x[step:] = np.where(x[step:] < 0.5, x[step:] ** (1.1 + step), x[step:])


@pytest.mark.parametrize("shape", [(40_001,), (131, 301)])
@pytest.mark.parametrize(
    "function",
    [
        written_back,
        in_a_loop,
        lambda x: np.where(x >= 0.5, 1, np.cbrt(x) * np.arange(x.shape[-1])),
        lambda x: np.where(x < 0.5, np.log10(x), 0) + np.where(x > 0.9, x[::-1] ** x, x.max()),
        lambda x: (x[x < 0.5] ** 1.7).sum(),
        lambda x: np.where(x < 0.5, np.exp(x * 1j), 2).sum(-1),
        lambda x: np.where(x < 0.5, x**1.7, -1).max(),
    ],
)
def test_costly_work_under_a_mask(function, shape):
    assert "sparse" in explained(function, patchy(*shape), rtol=1e-12)


def test_work_that_is_cheap_or_needed_anyway_stays_a_select():
    spec = ix.Spec((10**5,), "float64")
    for function in (lambda x: np.where(x > 0, x, np.exp(x)), lambda x: np.where(x**1.7 > 1, x**1.7, 0)):
        assert "sparse" not in ix.trace(function, spec).explain()


def picked(x, choices, matrices):
    for row in range(len(x)):
        x[row] = x[row] @ matrices[choices[row]]


def best_so_far(rows):
    best = np.zeros(rows.shape[1])
    for row in rows:
        best = np.where(row[0] > best[0], row, best)
    return best


def test_a_choice_among_arrays_is_a_branch():
    x, matrices = rng.integers(0, 4, (12, 80)) * 1.0, [rng.integers(0, 4, (80, 80)) * 1.0 for _ in range(4)]
    assert "unswitched" in explained(picked, x, np.arange(12) % 4, matrices)
    assert "unswitched" in explained(best_so_far, rng.random((20, 3000)))


def test_a_list_that_is_made_in_a_loop_gets_no_row_for_each_trip():
    def last_pair(stop):
        pair = [0.0, 0.0]
        for a in np.arange(0, stop[0], 0.25):
            for b in np.arange(0, stop[0], 0.25):
                if a < b:
                    pair = [a, b]
                    if a < 0.1:
                        pair[1] = -1.0
        return pair

    scratch_bytes = int(explained(last_pair, np.ones(1)).split()[3])
    assert scratch_bytes < 200_000
