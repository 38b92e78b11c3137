"""Products of matrices of 0 and 1, which count bits."""

import numpy as np
import pytest
from support.harness import check

import ixir as ix

rng = np.random.default_rng(0)


def counts_bits(function, *args):
    return "popcount" in ix.trace(function, *args).explain()


@pytest.mark.parametrize(("dtype", "depth"), [("?", 64), ("f4", 200), ("f8", 63), ("i1", 700), ("c8", 128), ("f2", 65)])
def test_the_product_of_two_masks(dtype, depth):
    def shared(a, b):
        return (a > 0.2).astype(dtype) @ b.astype(dtype).T

    args = rng.random((70, depth)), rng.random((50, depth)) < 0.8
    assert counts_bits(shared, *args)
    check(shared, *args, back_ends=["fused"], rtol=0)


def test_stacks_selections_and_rows_that_data_chooses():
    def overlaps(stack, keep):
        ones = np.where(stack, 1.0, 0.0)
        return ones @ ones[0].T, ones[1][keep] @ ones[2, :, ::-1].T

    args = rng.random((3, 60, 100)) < 0.3, rng.random(60) < 0.5
    assert "BLAS multiplies" not in ix.trace(overlaps, *args).explain()
    check(overlaps, *args, back_ends=["fused"], rtol=0)


@pytest.mark.parametrize("other", [lambda m: m * 2, lambda m: np.where(m, 1.0, -1.0), lambda m: np.where(m, np.nan, 0)])
def test_other_values_are_multiplied(other):
    def product(mask):
        return other(mask) @ mask

    mask = rng.random((80, 80)) < 0.5
    assert not counts_bits(product, mask)
    check(product, mask, back_ends=["fused"])
