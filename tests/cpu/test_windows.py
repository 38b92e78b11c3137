"""Reductions of long sliding windows, several of which are taken at a time."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.harness import check

import ixir as ix

rng = np.random.default_rng(0)


@pytest.mark.parametrize(("dtype", "length", "width"), [("f8", 1001, 33), ("f4", 70_000, 300), ("i1", 355, 100)])
def test_rolling_statistics(dtype, length, width):
    def rolling(x):
        windows = sliding_window_view(x, width)
        return windows.max(1), windows.std(1), windows.argmin(1), (windows > 0).sum(1)

    x = (rng.normal(size=length) * 30).astype(dtype)
    assert "sliding" in ix.trace(rolling, x).explain()
    check(rolling, x, back_ends=["fused"], rtol=1e-5)


def test_windows_that_are_added_to_their_target_count_once():
    def accumulate(out, image, taps):
        out += (sliding_window_view(image, taps.shape) * taps).sum((2, 3))

    args = (rng.integers(0, 9, shape) for shape in ((44, 145), (50, 150), (7, 6)))
    check(accumulate, *args, back_ends=["fused"])


def test_a_complex_filter():
    x, taps = (rng.integers(-9, 9, size) + 1j * rng.integers(-9, 9, size) for size in (999, 50))
    check(lambda x, taps: np.correlate(x, taps), x, taps, back_ends=["fused"], atol=1e-300)


@pytest.mark.parametrize("mode", ["full", "same"])
def test_an_infinite_tap_of_a_long_filter_meets_no_padding(mode):
    x, taps = rng.random(1500) + 1, rng.random(900)
    for first in (0.5, np.inf):
        taps[0] = first
        check(lambda x, taps: np.convolve(x, taps, mode), x, taps, rtol=1e-12)
