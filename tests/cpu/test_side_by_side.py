"""Kernels that must run in order, each on a thread of its own."""

import numpy as np
import pytest
from support.harness import check

import ixir as ix

rng = np.random.default_rng(0)


def moments(cells, x):
    return np.bincount(cells, x), np.bincount(cells, x * x), np.cumsum(x)


def chained(cells, x):
    sums = np.zeros(len(x))
    np.add.at(sums, cells, x)
    return np.cumsum(sums)


def in_a_loop(cells, x):
    first, second = np.zeros(50), np.zeros(50)
    for _ in range(7):
        np.add.at(first, cells, x)
        np.add.at(second, cells[::-1], x)
        x[:50] = first / second


@pytest.mark.parametrize(("function", "is_shared"), [(moments, True), (chained, False), (in_a_loop, True)])
def test_independent_scatters_and_scans_keep_numpys_bits(function, is_shared):
    args = rng.integers(0, 50, 150_000), rng.random(150_000)
    assert ("side by side" in ix.trace(function, *args).explain()) == is_shared
    check(function, *args, back_ends=["fused"], rtol=0)


def test_a_bad_index_between_two_writes_leaves_only_the_first():
    def deposit(first, second, cells, others, x):
        np.add.at(first, cells, x)
        np.add.at(second, others, x)

    cells = rng.integers(0, 50, 150_000)
    args = np.zeros(50), np.zeros(50), cells, cells + 1, rng.random(150_000)
    check(deposit, *args, back_ends=["fused"], rtol=0, raises=IndexError)
