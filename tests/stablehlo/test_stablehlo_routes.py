"""Without an index array there is no `gather` and no `scatter`, and the slices in their place give NumPy's values."""

import os
import random
import re

import numpy as np
import pytest
from support import (
    judges,  # noqa: F401
    strided_programs,
)
from support.harness import ALL_BACK_ENDS, check

import ixir as ix
from ixir.testing.comparison import Outcome

PROGRAMS = int(os.environ.get("IXIR_FUZZ_PROGRAMS", "15"))
READS = """
    x.diagonal(); x.diagonal(k); np.trace(x, -1); np.einsum("ii->i", x[:, : len(x)]); np.diag(x[0]); np.tril(x)
    tricks.sliding_window_view(x, 3, 1); tricks.sliding_window_view(x, (2, 3))[::2, ::-2]; np.convolve(x[0], x[1, :3])
    tricks.as_strided(x[1:], (3, 4), (-16, 24)); x.ravel()[3:27].reshape(4, 6)[:, :4]; x.T.flat[3::5]; x[True]
    np.roll(x, k, 0); np.roll(x, -k); np.roll(x, (2, 1), (0, 1)); np.rot90(x); np.delete(x, k, 1); np.insert(x, k, 1, 0)
    ix.upsample_nearest(x[None, None], 2); np.repeat(x, 3, 1); np.tile(x, (2, 2)); np.resize(x, 3 * x.size + 1)
    np.pad(x, 2); np.pad(x, 2, "edge"); np.pad(x, 3, "wrap"); np.pad(x, 3, "reflect"); np.pad(x, 3, "symmetric")
    np.diff(x, 2); np.cumsum(x, 1); np.prod(x, 1); np.kron(x, x[:2, :2]); np.cross(x[:, :3], x[:, 3:6])
    np.gradient(x)[0]; x[k:][::-1]; np.roll(x[k:], 1, 0); np.cumsum(x[k:], 0); x[k:].reshape(-1, 4)
    x[k:] + x[k : k + len(x)]
"""
# These have no gradient, or one that goes back through the order that the data has.
ONLY_FORWARDS = "np.sort(x); np.median(x, 1); np.percentile(x, 30, 1); x.view(np.uint8)[:, 1:].view(np.int8)"
WRITES = """
    np.fill_diagonal(x, x[0]); np.fill_diagonal(x[::-1], k, wrap=True); np.einsum("ii->i", x[:, : len(x)])[k:] += 1
    tricks.sliding_window_view(x, 3, 1, writeable=True)[...] = k; x.ravel()[3:27].reshape(4, 6)[:, k] = 0
    x.T.flat[1::3] = x[0]; x.flat[k : k + 3] = 0; x[True] = 1; np.add.at(np.einsum("ii->i", x[:3, :3]), slice(2), 1)
"""


def parts(text):
    return [part.strip() for part in re.split("[;\n]", text.strip())]


def function(body):
    scope = {**strided_programs.SCOPE, "ix": ix}
    exec(f"def f(x, k): {body}", scope)
    return scope["f"]


def matrix(scale=1):
    return np.arange(48.0 * scale**2).reshape(6 * scale, 8 * scale) * 5 % 7 + 1


def operations(f, x):
    return re.findall(r'stablehlo\.(\w+)["( ]', ix.trace(f, x, 2).mlir("stablehlo"))


def assert_only_slices(f, x):
    assert not {"gather", "scatter"} & {*operations(f, x)}


@pytest.mark.parametrize("body", [*(f"return {read}" for read in parts(f"{READS}{ONLY_FORWARDS}")), *parts(WRITES)])
def test_no_gather_and_a_module_that_does_not_grow(body):
    f = function(body)
    assert_only_slices(f, matrix(12))
    assert len(operations(f, matrix(12))) <= len(operations(f, matrix(3))) + 2
    check(f, matrix(), 2, rtol=1e-15, back_ends=["reference"])


@pytest.mark.parametrize("read", parts(READS))
def test_nor_in_a_batch_of_gradients(read):
    f = function(f"return (({read}) ** 2).sum()")
    gradients, batch = ix.vmap(ix.grad(f), (0, None)), np.stack([matrix(), matrix()[::-1]])
    assert_only_slices(gradients, batch)
    if "pad" in read or "tricks" in read or "roll" in read:
        got, expected = (
            ALL_BACK_ENDS[name](lambda x, k: gradients(x, k))(batch, 2) for name in ("reference", "interpreter")
        )
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_random_strided_view(seed):
    source, make_args = strided_programs.draw(random.Random(seed))
    expected = Outcome.of(strided_programs.load(source, strided_programs.in_c_order), make_args())
    for name in ("reference", "xla" if seed % 2 else "stablehlo"):
        Outcome.of(ALL_BACK_ENDS[name](strided_programs.load(source)), make_args()).assert_like(expected, 0, 0)


def test_a_write_through_windows_keeps_every_bit():
    def write(x, v):
        np.lib.stride_tricks.sliding_window_view(x[1:], 2, writeable=True)[...] = v

    x, v = np.array([-0.0, 1, 2, 3, 4]), np.array([[-0.0, 7], [5e-324, 8], [np.inf, -0.0]])
    ix.jit(write, device="xla")(x, v)
    assert x.tobytes() == np.array([-0.0, -0.0, 5e-324, np.inf, -0.0]).tobytes()


def test_at_through_windows_still_adds_in_order():
    def accumulate(x, v):
        np.add.at(x, np.arange(6000) // 3, v)

    check(accumulate, np.full(2000, 2.0**24, "f4"), np.ones(6000, "f4"), back_ends=["stablehlo"])


def test_a_failed_check_stops_a_write_along_a_route():
    def write(x, k):
        np.fill_diagonal(x, 0)
        np.lib.stride_tricks.sliding_window_view(x[k], 2, writeable=True)[...] = -1

    check(write, matrix(), 6, raises=IndexError, back_ends=["stablehlo", "reference"])


def test_positions_that_need_a_far_larger_array_are_gathered():
    def skewed(x, k):
        line = np.arange(5000)
        return x[line % 71, line // 3 % 67]

    assert "gather" in operations(skewed, matrix(12))
    check(skewed, matrix(12), 0, back_ends=["stablehlo"])


@pytest.mark.parametrize("body", ["x[:3] = 1; x[2:5] = 2; x[5] = 3", "x[:3] = 1; x[1:4] = 1; x[4:] = x[:2]"])
def test_writes_that_overlap_are_not_joined(body):
    check(function(f"x = np.empty(6); {body}; return x"), 0, 0, back_ends=["reference"])


@pytest.mark.parametrize("k", [0, 3, 5])
def test_examples_that_are_not_running_may_have_positions_out_of_range(k):
    def shift(x, line, k):
        def example(row, i):
            if i + k % 8 < len(line):
                row[i + k % 8] = line[i + k % 8]
            if 0 <= 7 - 2 * i < len(row) and i >= k % 2:
                row[7 - 2 * i] = -1

        ix.vmap(example)(x, np.arange(len(x)))

    got, expected = np.zeros((2, 6, 2 + k))
    ALL_BACK_ENDS["reference"](shift)(got, matrix()[0, : 2 + k], k)
    ALL_BACK_ENDS["interpreter"](shift)(expected, matrix()[0, : 2 + k], k)
    np.testing.assert_array_equal(got, expected)
