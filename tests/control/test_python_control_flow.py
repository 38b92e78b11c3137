"""Python's own statements on traced values: each must agree with NumPy, and stay in the graph."""

import math

import numpy as np
import pytest
from support.control_cases import CASES, INPUTS, X
from support.harness import check

import ixir as ix


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_numpy_from_one_program(name, compiled_once):
    compiled_once(CASES[name], INPUTS, rtol=1e-12, atol=1e-12)
    assert "unrolled" not in ix.trace(CASES[name], *INPUTS[0]).explain()


def test_the_program_grows_linearly_with_branches_that_may_replace_an_array():
    def f(x, keys):
        for k in keys:
            if x[k] > 0:
                x = x - 1
        return x

    short, long = (len(str(ix.trace(f, X, (0, 1) * n)).splitlines()) for n in (5, 10))
    assert long < 2.3 * short


def validated(x, n):
    for i in range(n):
        x[i] += 1
        assert x[i] != 6, f"six at {i}"
        if x[i] > 9:
            raise KeyError(i, "large")
    return x[n]


def unbound(x, n):
    if x[0] > 0:
        y = 1
    for i in range(n):
        z = i
    return y + z


def domain(x, n):
    for i in range(n):
        x[i] = math.log(x[i]) + math.exp(x[i] * 100) + 1 / (i - 2)


def never_valid(x, n):
    for _ in range(int(x[0] > 2)):
        x[0] = 1
        x[:2] = x[:3]
    return max(item for item in x[:n])


@pytest.mark.parametrize("function", [validated, unbound, domain, never_valid])
def test_an_error_is_raised_only_when_it_is_reached_and_keeps_earlier_writes(function, compiled_once):
    compiled_once(function, [*INPUTS, (X + 5, 7), (np.ones(10), 5)], raises=..., rtol=1e-12)


def test_a_raised_exception_keeps_its_class_and_its_arguments():
    class Diverged(Exception):
        def __init__(self, where, *, code):
            super().__init__(where)
            self.code = code

    @ix.jit
    def f(x):
        if x.max() > 8:
            raise Diverged("{top}", code=3)

    f(-X)
    with pytest.raises(Diverged) as caught:
        f(X)
    assert (caught.value.args, caught.value.code) == (("{top}",), 3)
    assert 'raise Diverged("{top}", code=3)' in caught.value.__notes__[0]


def test_an_ambiguous_condition_is_numpys_error():
    check(lambda x: 1 if x > 0 else 2, X, raises=ValueError)
    check(lambda x: 1 if x[x > 4] else 2, X, raises=ValueError)
    check(lambda x: 1 if x[x > 8] else 2, X)
