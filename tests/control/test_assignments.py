"""Attributes, entries and globals that are assigned under a loop or a branch that depends on data."""

from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from support.harness import ALL_BACK_ENDS, assert_like_numpy, assert_same, check

import ixir as ix

X = np.array([3.0, -1.0, 4.0, 1.0, -5.0, 9.0])
QUICK = ["interpreter", "fused"]
POSITIVES = 0


class Stopper:
    def __init__(self):
        self.best, self.waited, self.weights, self.counts = np.inf, 0, None, {"better": 0}
        self.recent = deque(maxlen=2)

    def see(self, weights):
        loss = (weights**2).sum()
        self.recent.append(loss)
        if loss < self.best:
            self.best, self.waited, self.weights = loss, 0, weights.copy()
            self.counts["better"] += 1
        else:
            self.waited += 1
        return self.waited >= 2


@pytest.mark.parametrize("name", QUICK)
def test_state_follows_the_branch_on_each_call(name):
    plain, ours, compiled = Stopper(), Stopper(), ALL_BACK_ENDS[name](Stopper.see)
    for scale in (3, 4, 2, 5, 6, 1):
        assert compiled(ours, X * scale) == plain.see(X * scale)
        assert_same(vars(ours), vars(plain))


def test_a_while_loop_carries_attributes():
    def cool(state):
        while np.abs(state.u).max() > 0.01:
            state.u = state.u / 2
            state.t += 0.1
            state.steps += 1

    assert_like_numpy(cool, lambda: [SimpleNamespace(u=X.copy(), t=0.0, steps=0)])


def test_objects_that_the_function_makes_and_closures():
    @dataclass
    class Sums:
        total: float

    def tally(x):
        sums, signs, calls = Sums(0.0), {"+": 0, "-": 0}, 0

        def count():
            nonlocal calls
            calls += 1

        for item in x:
            signs["+" if item > 0 else "-"] += 1
            if item > 2:
                sums.total += item
                count()
        return sums.total, signs, calls

    check(tally, X, back_ends=QUICK)


def test_a_global(monkeypatch):
    monkeypatch.setitem(globals(), "POSITIVES", 0)

    @ix.jit
    def count(x):
        global POSITIVES
        if x > 0:
            POSITIVES += 1

    for item in X:
        count(np.array(item))
    assert POSITIVES == 4


def test_a_list_that_is_assigned_at_positions_that_depend_on_data():
    def components(edges):
        parent = list(range(7))

        def find(a):
            while parent[a] != a:
                a = parent[a]
            return a

        for a, b in edges:
            parent[find(a)] = find(b)
        return parent

    check(components, np.array([[0, 1], [2, 3], [1, 3], [5, 6], [6, 5]]), back_ends=QUICK)


@pytest.mark.parametrize("position", [1, 2, 99])
def test_assignments_before_a_failure_in_a_branch_are_kept(position):
    def step(state, x, i):
        state.calls += 1
        if x[0] > 0:
            state.taken += 1
            if x[i] < 0:
                raise ValueError("negative")
        state.finished += 1

    def arguments():
        return SimpleNamespace(calls=0, taken=0, finished=0), X, np.array(position)

    assert_like_numpy(step, arguments, raises=..., back_ends=QUICK)


def test_a_loop_that_fails_has_made_its_assignments():
    def scan(state, x):
        while x[state.k] > 0:
            state.k += 1

    assert_like_numpy(scan, lambda: (SimpleNamespace(k=np.int64(0)), np.ones(9)), raises=IndexError, back_ends=QUICK)


def test_what_a_region_cannot_carry_is_refused():
    def new_attribute(state, x):
        if x[0] > 0:
            state.fresh = 1

    with pytest.raises(ix.TraceError, match=r"changes `state\.fresh`"):
        ix.jit(new_attribute)(SimpleNamespace(k=np.int64(0)), X)
