"""The functions that call the user's code on each line of an array."""

import math

import numpy as np
import pytest
from support.harness import check

import ixir as ix


def with_mean(line, widths, axis, options):
    before, after = widths
    line[:before] = options.get("first", 0) + axis
    line[len(line) - after :] = line[before : len(line) - after].max()


def test_pad_with_a_function():
    x = np.asfortranarray(np.arange(60, dtype=np.int16).reshape(3, 4, 5))
    check(lambda x, k: np.pad(x, ((1, 2), (0, 1), (2, 0)), with_mean, first=k), x, 7)
    check(lambda x: np.pad(x[x[:, 0, 0] > 9], 1, with_mean), x, back_ends=["interpreter", "fused"])
    check(lambda x: np.pad(x[0, 0, 0], 1, with_mean), x, back_ends=["interpreter"])


def test_apply_along_axis():
    x = np.arange(60.0).reshape(3, 4, 5) % 7
    check(lambda x: [np.apply_along_axis(f, 1, x) for f in (np.diag, lambda line: line[line > 2].sum())], x)


def test_many_lines_stay_a_loop():
    def both(x):
        return np.apply_along_axis(np.cumsum, 0, np.pad(x, 1, with_mean))

    assert len(str(ix.trace(both, ix.Spec((3000, 4000), float))).splitlines()) < 200


def test_a_function_that_changes_python_objects():
    def numbered(x):
        seen = []

        def fill(line, *_):
            seen.append(line[1])
            line[0] = len(seen)

        return np.pad(x, 1, fill), seen

    check(numbered, np.arange(30.0).reshape(5, 6), back_ends=["interpreter"])


def ramp(x, slope=2):
    return 0 if x < 0 else slope * x


RAMP = np.vectorize(ramp)


@pytest.mark.parametrize("start", [-1.5, 1.5])
def test_vectorize(start):
    def calls(x):
        pair = np.vectorize(lambda a, table: (a * table[0], a > 0), otypes="f?", excluded={1})
        return RAMP(x, slope=np.arange(3)), pair(x[x > 0], [2, 3]), np.vectorize(math.floor)(x[0, 0])

    check(calls, np.array([[start], [2.25]]), back_ends=["interpreter", "fused"])
    check(lambda x: RAMP(x[:0]), np.ones(2), raises=ValueError, back_ends=["interpreter"])
