"""Work that leaves a loop, and short loops that become one kernel."""

import re

import numpy as np
import pytest
from support.harness import check

import ixir as ix

rng = np.random.default_rng(0)


def misfits(x, scales, count):
    out = np.zeros(len(scales))
    for i in range(count):
        for j in range(40):
            out[i] += (np.exp(-x) * scales[i] + j).sum() + np.sort(x)[i]
    return out


def test_costly_work_leaves_every_loop_that_does_not_change_it():
    args = rng.random(500), rng.random(9)
    before, _, inside = ix.trace(misfits, *args, 9).explain().split("\nbuffer ")[0].partition("loop at")
    for operation in (r"[ \[]exp[ \]]", r"[ \[]sort[ \]]"):
        assert re.search(operation, before) and not re.search(operation, inside)
    for count, error in ((0, None), (9, None), (10, IndexError)):
        check(misfits, *args, count, back_ends=["fused"], rtol=1e-12, raises=error)


def test_work_on_what_the_loop_writes_stays():
    def decay(x, y):
        for i in range(40):
            y += np.exp(x)
            x[i] = 0

    check(decay, rng.random(500), np.zeros(500), back_ends=["fused"], rtol=1e-12)


def test_a_library_call_that_leaves_a_loop_fails_only_if_the_loop_runs():
    def spectra(a, count):
        total = 0.0
        for i in range(count):
            total += np.linalg.eigvalsh(np.linalg.inv(a))[0] * i
        return total

    for a, count, error in [(1, 3, None), (0, 0, None), (0, 2, np.linalg.LinAlgError)]:
        check(spectra, np.eye(3) * a, count, back_ends=["fused"], raises=error)


def taps_by_sum(x, taps):
    return sum(tap * x[:, i : i + 200] for i, tap in enumerate(taps))


def taps_in_two_loops(x, taps):
    out = np.zeros((196, 200))
    for i in range(3):
        for j in range(5):
            out += taps[j] * x[i : i + 196, j : j + 200]
    return out


def horner(x, taps):
    y = np.zeros_like(x)
    for c in taps:
        y = y * x + c
    return y


@pytest.mark.parametrize("function", [taps_by_sum, taps_in_two_loops, horner])
def test_a_short_accumulation_is_one_kernel_with_numpys_bits(function):
    args, jitted = (rng.random((200, 204)), rng.random(5)), ix.jit(function)
    np.testing.assert_array_equal(jitted(*args), function(*args))
    assert ": 1 kernel," in jitted.explain()


def test_an_accumulation_into_an_argument_writes_it():
    def bump(x, steps):
        for step in steps:
            x += step

    check(bump, rng.random(20_000), rng.random(5), back_ends=["fused"])


def test_indices_that_no_trip_changes_fail_in_the_first_after_its_earlier_writes():
    def spread(x, places, count):
        for _ in range(count):
            x[0] += 1
            x[:] = x[places]

    places = rng.permutation(5000)
    assert ix.trace(spread, np.ones(5000), places, 3).explain().partition("loop at")[0].count("in_range") == 1
    for shift, count, error in ((0, 3, None), (1, 0, None), (1, 3, IndexError)):
        check(spread, rng.random(5000), places + shift, count, back_ends=["fused"], raises=error)


def test_a_table_of_run_time_length_is_computed_before_it_is_gathered():
    program = ix.trace(lambda keys: np.log1p(np.bincount(keys))[keys], np.zeros(5000, int))
    assert "index arrays read it" in program.explain()


@pytest.mark.parametrize("back_end", ["fused", "cuda-sim"])
def test_a_row_that_several_passes_read_is_gathered_once(back_end):
    def spreads(x, picks):
        drawn = x[picks]
        return (drawn - drawn.min(1, keepdims=True)).max(1)

    args = rng.random(50), rng.integers(-50, 50, (400, 100))
    assert "keeps a row of 100" in ix.trace(spreads, *args).explain()
    check(spreads, *args, back_ends=[back_end])


def relaxed(distance, edges, length, rounds):
    for _ in range(rounds):
        if length[0] < 2:
            np.minimum.at(distance, edges[:, 1], distance[edges[:, 0] - 1] + length)


@pytest.mark.parametrize(("nodes", "dtype"), [(300, "i8"), (70_000, "i4")])
def test_indices_that_no_trip_changes_are_wrapped_once(nodes, dtype):
    distance, length = rng.random(nodes) * 9, rng.random(20_000)
    edges = rng.integers(1 - nodes, nodes, (20_000, 2)).astype(dtype)
    narrow = "u16" if nodes < 2**16 else "u32"
    assert ix.trace(relaxed, distance, edges, length, 3).explain().count(f": {narrow}[20000]") == 2
    check(relaxed, distance, edges, length, 3, back_ends=["fused"])
    edges[-1, 1] = nodes
    for rounds, first, error in ((0, 1, None), (3, 2, None), (3, 1, IndexError)):
        length[0] = first
        check(relaxed, distance, edges, length, rounds, back_ends=["fused"], raises=error)


def test_indices_into_an_axis_whose_length_data_decides():
    def walk(x, places):
        kept = x[x > 0]
        for _ in range(9):
            kept[:] = np.cumsum(kept[places])[: len(kept)] % 1
        return kept

    places = rng.integers(-40, 40, 20_000)
    for x, error in (
        (rng.normal(size=200), None),
        (rng.normal(size=200) - 1.5, IndexError),
        (-np.ones(200), IndexError),
    ):
        check(walk, x, places, back_ends=["fused"], raises=error)


def test_indices_that_the_loop_writes_are_read_in_each_trip():
    def chase(parent, x):
        for _ in range(6):
            x += x[parent]
            parent[::2] = -parent[1::2]

    check(chase, rng.integers(1, 20_000, 20_000), rng.random(20_000), back_ends=["fused"])
