"""Searches for many needles, which start from their neighbours' places if they ascend."""

from unittest import mock

import numpy as np
import pytest
from support.harness import assert_same, check

import ixir as ix
from ixir.frontend.numpy import searching

rng = np.random.default_rng(0)


def places(table, needles):
    return np.searchsorted(table, needles), table.searchsorted(needles, "right")


def tables(size):
    even = np.sort(rng.normal(size=size))
    with_nans = np.concatenate([[-np.inf], even[3:], [np.inf, np.nan]])
    return even, even.round(), even * 1e-9, even + 100, even - 100, with_nans, np.zeros(size)


def needles(count):
    ascending = np.sort(rng.normal(size=count))
    ends = np.concatenate([[-np.inf], ascending[2:], [np.inf]])
    return ascending, ascending.round(), ends, np.append(ascending[1:], np.nan), ascending[::-1].copy(), np.zeros(count)


def test_ascending_and_other_needles_in_any_table():
    jitted = ix.jit(places)
    for table in tables(1024):
        for sought in needles(70_001):
            assert_same(jitted(table, sought), places(table, sought))


@mock.patch.object(searching, "_MANY_NEEDLES", 40)
@pytest.mark.parametrize("dtype", ["f8", "i2"])
def test_every_back_end_and_transform(dtype):
    table, batch = (tables(70)[0] * 9).astype(dtype), np.stack(needles(100)[::4]) * 9
    for sought in batch:
        check(places, table, sought)
    assert_same(ix.jit(ix.vmap(places, in_axes=(None, 0)))(table, batch), places(table, batch))
    slopes = ix.jit(ix.grad(lambda x: np.interp(x, np.linspace(-99, 99, 70), np.linspace(0, 99, 70)).sum()))(batch[0])
    np.testing.assert_allclose(slopes, 0.5)
