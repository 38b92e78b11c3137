"""Loops that count, append, add up or search, whose costly part the threads share all the same."""

import numpy as np
import pytest
from support.harness import assert_same, check
from support.schedule_cases import threads

import ixir as ix

rng = np.random.default_rng(0)


def arguments(bad=None):
    picks = rng.integers(0, 3000, (200, 2000))
    if bad is not None:
        picks[bad, 7] = 3000 + bad[0]
        picks[bad[-1], 7] = 3000 + bad[-1]
    return rng.random(3000), picks


def listed(x, picks):
    return np.array([np.sqrt(x[row]).sum() for row in picks])


def two_a_trip(x, picks):
    found = [-1.0]
    for row in picks:
        found += [x[row].max(), x[row].min()]
    return found


def flat_pairs(x, picks):
    return [(x[row] * p).max() for p in x[:40] for row in picks[:50]]


def counted_down(x, picks):
    out, place = np.zeros(len(picks)), len(picks)
    for row in picks:
        place -= 1
        out[place] = x[row].max()
    return out, place


def added_up(x, picks):
    total, above = 0, 0
    for row in picks:
        total += (mean := x[row].mean())
        if mean > 0.5:
            above += 1
    return total, above


def searched(x, picks):
    best, place, ends = np.inf, None, np.zeros(2)
    for number, row in enumerate(picks):
        halves = x[row].reshape(2, -1).sum(1)
        if halves.sum() < best:
            best, place, ends = halves.sum(), number, halves
    return best, place, ends


def filtered(x, picks):
    return [row[0] for row in picks if x[row].mean() > 0.5]


def in_steps(x, picks):
    scale = 1.0
    for _ in range(6):
        total = 0.0
        for row in picks:
            total += np.exp(-scale * x[row]).max()
        scale = total / 100
    return scale


def written(x, picks):
    scores, total = x[:1000].copy(), 0.0
    for number, row in enumerate(picks):
        total += scores[row % 1000].sum()
        x[number] = total


def checked_and_written(x, picks):
    scores, total = x.copy(), 0.0
    for number, row in enumerate(picks):
        total += scores[row].sum()
        x[number] = total


def fed_back(x, picks):
    total = 0.0
    for row in picks:
        total = np.sin(x[row] + total).mean()
    return total


SHARED = [listed, two_a_trip, flat_pairs, counted_down, added_up, searched, filtered, in_steps, written]


@pytest.mark.parametrize("function", [*SHARED, checked_and_written, fed_back])
def test_the_bits_do_not_depend_on_the_threads(function):
    (x, picks), jitted, results = arguments(), ix.jit(function), []
    for count in (1, 3):
        with threads(count):
            results.append((jitted(own := x.copy(), picks), own))
    assert_same(*results)
    assert ("none depends on another" in jitted.explain()) == (function in SHARED)
    check(function, x, picks, back_ends=["fused"], rtol=1e-12)


@pytest.mark.parametrize("function", [listed, added_up, checked_and_written])
def test_the_first_error_comes_after_the_writes_before_it(function):
    with threads(3), pytest.raises(IndexError, match="index 3060 "):
        ix.jit(function)(*arguments([60, 190]))
    check(function, *arguments([60, 190]), back_ends=["fused"], raises=IndexError, rtol=1e-12)


@pytest.mark.parametrize("function", [listed, counted_down, added_up])
def test_any_number_of_trips(function):
    (x, picks), jitted = arguments(), ix.jit(function, dynamic=True)
    for count in (200, 3, 0, 77):
        np.testing.assert_allclose(
            np.hstack([*jitted(x, picks[:count]), 0]), np.hstack([*function(x, picks[:count]), 0])
        )
