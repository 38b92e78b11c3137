"""Vector loops whose last step is masked, and checks that look only at the ends of an even run of indices."""

import numpy as np
import pytest
from support.guard_pages import compilations

import ixir as ix
from ixir.dialect_emitters.kernels.expr import Reduction, find
from ixir.dialect_emitters.kernels.planner import plan

LENGTHS = [40, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 100]


def long(x):
    return np.exp(np.tanh(x))


def in_place(x, k):
    x[1:] += long(x[1:])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: (long(x) * 1e3).round(),
        lambda x, k: (long(x).sum() * 10).round(),
        lambda x, k: long(-np.abs(x) - 1).max() < 0.9,
        lambda x, k: (long(x[k]) * np.arange(len(x))).round(),
        lambda x, k: (long(x[np.arange(len(x)) // 2]) + 7 // (k + 1)).round(),
        lambda x, k: in_place(x, k) or np.round(x, out=x),
    ],
)
def test_the_spare_lanes_change_nothing(function, dtype):
    def make_args(n):
        rng = np.random.default_rng(n)
        return [rng.integers(-8, 8, n).astype(dtype) / 4, rng.permutation(n)]

    assert compilations(function, make_args, LENGTHS, dynamic=True) <= 2


def window(x, ends):
    return x[np.arange(ends[0], ends[0] + ends[1] % 8) * 2 + 1].sum()


def test_an_even_run_of_indices_fails_where_numpys_does():
    runs = [(0, 5), (0, 6), (-5, 7), (-6, 2), (90, 0), (4, 1), (5, 1)]
    assert compilations(window, lambda run: [np.arange(10.0), np.array(run, np.int32)], runs) == 1


def test_its_check_has_no_loop():
    function = ix.trace(window, np.arange(10.0), np.array([0, 5], np.int32))._function
    (flag,) = (kernel for kernel in plan(function).kernels if kernel.writes[0].reason == "whether a check failed")
    assert not find(Reduction, flag.exprs)
