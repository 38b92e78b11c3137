"""`np.isin` of integers, which looks them up in a table where the candidates lie close together."""

import numpy as np
import pytest
from support.harness import check


@pytest.mark.parametrize("dtypes", [("i8", "i8"), ("u8", "u8"), ("i1", "u4"), ("u2", "i1"), ("i8", "u8"), ("?", "i4")])
def test_near_and_far_candidates_at_both_ends_of_a_dtype(dtypes):
    def among(x, near, far):
        return np.isin(x, near), np.isin(x, far, invert=True), np.isin(x[0, 0], near), np.isin(x, near[near == 77])

    ends = np.array([0, 2**7, 2**16, 2**32, 2**63], np.uint64)[:, None] + np.arange(-20, 20).astype(np.uint64)
    ends = ends[:2] if dtypes == ("i8", "u8") else ends  # which NumPy compares as floats or not, by their range
    x, candidates = ends.astype(dtypes[0]), ends[:, ::2].astype(dtypes[1])
    for near in (candidates[0], candidates[-1], candidates[-1, :10], candidates[-1, 10:]):
        check(among, x, np.resize(near, 40), candidates.ravel(), back_ends=["interpreter"])
    check(among, x, np.resize(near, 40), candidates.ravel(), back_ends=None if dtypes == ("i8", "i8") else ["fused"])
