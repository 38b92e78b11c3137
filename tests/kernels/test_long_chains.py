"""Unrolled chains of operations, whose code must grow with their length and no faster, and whose depth is no limit."""

import numpy as np
import pytest
from support.harness import BACK_ENDS, check

import ixir as ix
from ixir.dialect_emitters.kernels import algebra
from ixir.dialect_emitters.kernels.expr import walk
from ixir.dialect_emitters.kernels.planner import plan

RNG = np.random.default_rng(0)
SIDE = 12
I, J = RNG.permutation(SIDE), RNG.permutation(SIDE)  # noqa: E741
X = RNG.integers(0, SIDE, (SIDE, SIDE))


def test_ten_unrolled_steps_of_pointer_jumping():
    def jump(parent):
        for _ in [None] * 10:
            parent = parent[parent]
        return parent

    parent = np.maximum(np.arange(64) - 1, 0)
    check(jump, parent, back_ends=[*dict.fromkeys([*BACK_ENDS, "cuda-sim", "xla"])])
    assert "inlining would repeat its gathers" in ix.trace(jump, parent).explain()


STEPS = {
    "pointer jumping": lambda x, i, j: (x, i[i], j),
    "two gathers": lambda x, i, j: (x[i] + x[j], i, j),
    "each by the other": lambda x, i, j: (x, i[j], j[i]),
    "both axes": lambda x, i, j: (x[x, x.T], i, j),
    "along an axis": lambda x, i, j: (np.take_along_axis(x, x, 1), i, j),
    "clipped": lambda x, i, j: (x, i[np.clip(i - 1, 0, SIDE - 1)], j),
    "stencil": lambda x, i, j: (np.roll(x, 1, 0) + np.roll(x, -1, 0) + np.roll(x, 1, 1), i, j),
    "choices": lambda x, i, j: (np.where(x > 5, x.T, x[::-1]).reshape(6, -1).T.reshape(x.shape), i, j),
    "shuffles": lambda x, i, j: (x.reshape(8, -1).T.reshape(x.shape), i, j),
}


def unrolled(step, count):
    def chain(*state):
        for _ in [None] * count:
            state = step(*state)
        return state

    return chain


def expressions(function):
    kernels = plan(ix.trace(function, X, I, J)._function).kernels
    return sum(len(list(walk(kernel.exprs))) for kernel in kernels)


@pytest.mark.parametrize("name", STEPS)
def test_the_code_grows_linearly(name):
    assert expressions(unrolled(STEPS[name], 40)) < 40 * 250
    check(unrolled(STEPS[name], 40), X, I, J, back_ends=["fused"])


def test_nested_divisions_are_not_simplified_again_at_each_level(monkeypatch):
    calls, quotient = [], algebra.quotient
    monkeypatch.setattr(algebra, "quotient", lambda *operands: calls.append(operands) or quotient(*operands))
    expressions(unrolled(STEPS["shuffles"], 10))
    assert len(calls) < 2000


def test_a_repeated_gather_of_few_steps_is_still_inlined():
    def centred(table, ids, order):
        rows = table[ids[order]]
        return rows - rows.mean(-1, keepdims=True)

    assert "repeat its gathers" not in ix.trace(centred, X, I, J).explain()


def lookups_of_the_target(x, table):
    """No index can be out of range, so no check cuts the chain."""
    found = x[::-1]
    for _ in [None] * 62:
        found = table[found]
    x[:] = found


def deep_sources_under_deep_indices(x, table):
    index = table
    for level in list(range(8)):
        source = table ^ np.int8(level + 1)
        for _ in [None] * 50:
            source = source[table]
        index = source[index]
    x[:] = index


@pytest.mark.parametrize("function", [lookups_of_the_target, deep_sources_under_deep_indices])
def test_deeply_nested_loads_need_no_deep_recursion(function):
    x, table = RNG.integers(-128, 128, (2, 200), np.int8)
    check(function, x, table, back_ends=["fused", "cuda-sim"])
