"""`np.unique` of many numbers, which goes through a hash table where few are distinct."""

from unittest import mock

import numpy as np
import pytest
from support.harness import assert_same, check

import ixir as ix
from ixir.frontend.numpy import unique_by_hashing

rng = np.random.default_rng(0)
LONG = 1 << 17


def everything(keys):
    return np.unique(keys, return_index=True, return_inverse=True, return_counts=True)


def kinds_of_keys(size, dtype):
    def drawn(count):
        return rng.integers(0, 2**64, count, np.uint64).astype(dtype)

    few, rare = rng.choice(drawn(size // 30), size), rng.choice(drawn(3), size)
    rare[::11] = drawn(len(rare[::11]))
    sampled_alike = drawn(size)
    sampled_alike[::7] = sampled_alike[1::7] = 5  # which misleads the choice
    return few, rare, drawn(size), np.sort(few), np.full(size, few[0], dtype), sampled_alike


@pytest.mark.parametrize("dtype", ["i8", "u8", ">i4", "i1"])
def test_few_and_many_distinct_keys(dtype):
    jitted = ix.jit(everything)
    for keys in kinds_of_keys(LONG, dtype):
        assert_same(jitted(keys), everything(keys))
    assert jitted.cache_info().misses == 1


@pytest.mark.parametrize("dtype", ["f8", "f2"])
def test_floats_keep_their_first_zero_and_each_nan(dtype):
    def distinct(keys):
        return everything(keys), np.unique(keys, return_inverse=True, equal_nan=False)[0]

    jitted, keys = ix.jit(distinct), rng.normal(size=LONG).round(1).astype(dtype)
    for first, nans in ((0.0, 0), (-0.0, 99), (np.nan, 99), (1, LONG)):
        keys[0], keys[rng.integers(1, LONG, nans)] = first, np.nan
        (got, apart), (expected, all_nans) = jitted(keys), distinct(keys)
        assert_same(got, expected)
        np.testing.assert_array_equal(apart, all_nans)


def test_the_first_of_equal_floats_gets_the_gradient():
    keys = rng.integers(0, 50, LONG).astype(float)
    slopes = ix.jit(ix.grad(lambda x: np.unique(x).sum()))(keys)
    assert np.flatnonzero(slopes).tolist() == sorted(np.unique(keys, return_index=True)[1])


def test_an_image_of_labels_inside_a_try():
    def relabelled(image):
        try:
            return np.unique(image, return_inverse=True), np.unique(image.T)
        except Exception:
            return None

    check(relabelled, rng.integers(-9, 9, (400, 400), np.int16), back_ends=["fused"])


@mock.patch.multiple(unique_by_hashing, _SHORTEST=200, _SLOT_BITS=5, _PROBES=16)
def test_every_back_end_and_vmap():
    few, _, many, *_ = batch = np.stack(kinds_of_keys(300, "i4"))
    for keys in (few, many):
        check(everything, keys)

    def commonest(keys):
        values, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
        return values[counts.argmax()], inverse

    assert_same(ix.jit(ix.vmap(commonest))(batch), tuple(map(np.stack, zip(*map(commonest, batch)))))
