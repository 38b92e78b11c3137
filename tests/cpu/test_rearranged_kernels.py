"""Programs that are large enough for the stages on short axes and serial kernels give NumPy's answer."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.harness import check

import ixir as ix

rng = np.random.default_rng(0)
N = 70_001


def forces(points):
    d = points[:, None] - points
    squares = (d**2).sum(-1)
    np.fill_diagonal(squares, np.inf)
    return (d / squares[..., None]).sum(1), (1 / squares).sum()


def moving_points(points):
    """Each step must pack the points again."""
    for _ in range(6):
        points += 1e-3 * np.exp(-((points[:, None] - points) ** 2).sum(-1)).mean(1)[:, None]
        points[:, 0] -= 1e-3 * abs(points[:, 1:2] - points[:, 0]).max(1)


def relax(table, places, values):
    np.minimum.at(table, places, values)
    np.maximum.at(table[::-1].copy(), places, values)


def smooth(u):
    u = u.copy()
    for _ in range(7):
        u[...] = np.roll(u, 1, 0) - u[:, ::-1] / 2
        corner = u[0]
        corner += 1
    return u, corner


def hard_floats(size):
    return rng.choice([0.0, -0.0, 1, -1, 2, np.inf, np.nan], size, p=[0.4, 0.4, 0.1, 0.003, 0.095, 0.001, 0.001])


CASES = {
    "pairs": (forces, [rng.normal(size=(203, 3))], 1e-11, "packed"),
    "pairs in a loop": (moving_points, [rng.normal(size=(150, 2))], 1e-11, "packed"),
    "windows": (lambda x: sliding_window_view(x, (3, 4)).max((2, 3)), [hard_floats((60, 70)) + 1], 0, "unrolled"),
    "a sum of planes": (lambda x: x.sum(0), [hard_floats((7, 3001)) * rng.random(3001)], 0, "unrolled"),
    "small matrices": (lambda a: a @ a, [rng.normal(size=(99, 8, 8))], 1e-12, "unrolled"),
    "least of many": (relax, [hard_floats(9000), rng.integers(-9000, 9000, N), hard_floats(N)], 0, "privatised"),
    "gathered weights": (lambda i, x: np.bincount(i, x[i]), [rng.integers(0, 99, N), rng.random(99)], 0, "fed"),
    "a gathered mask": (lambda i, x: i[x[i] > 0.5], [rng.integers(0, 99, N), rng.random(99)], 0, "fed"),
    "scans of rows": (lambda x: (x.cumsum(1), x.cumprod(1)), [rng.normal(size=(103, 50))], 0, "loops"),
    "a stencil in place": (smooth, [rng.random((20, 30))], 0, "trades addresses"),
    "costly columns": (lambda x: np.stack([x % 0.3, np.sin(x)], 1), [rng.normal(size=1003)], 1e-15, "loops"),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CASES)
def test_like_numpy(name):
    function, args, tolerance, sign = CASES[name]
    check(function, *args, rtol=tolerance, atol=tolerance, back_ends=["fused"])
    assert sign in ix.trace(function, *args).explain()


def test_setting_the_diagonal_of_a_fresh_table_stores_no_table():
    def nearest(x):
        distances = abs(x[:, None] - x)
        np.fill_diagonal(distances, np.inf)
        return distances.min(1)

    check(nearest, x := rng.random(300), back_ends=["fused"])
    assert "0 bytes of scratch memory" in ix.trace(nearest, x).explain()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_vectors_convert_integers_on_both_sides_of_32_bits(dtype):
    edges = np.array([2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**32, 2**53 + 1, -(2**62)])
    integers = rng.integers(-(2**31), 2**31, 2000)
    integers[rng.choice(2000, 21, replace=False)] = np.tile(edges, 3)
    check(lambda i, x: (i.astype(dtype), x.astype(int)), integers, (integers - 0.5).astype(dtype), back_ends=["fused"])
