"""The project's own programs on a GPU: the indexing cases, the workloads with their gradients, and random ones."""

import os
import random

import numpy as np
import pytest
from support.gpu_harness import DEVICE, assert_like_numpy, jit, own_simulator, whole
from support.gpu_workloads import SMALL, gradient_of
from support.harness import assert_program_agrees
from support.numpy_cases import CASES
from support.random_programs import Generator
from support.workloads import WORKLOADS

import ixir as ix

PROGRAMS = int(os.environ.get("IXIR_FUZZ_PROGRAMS", "25"))
SEED = int(os.environ.get("IXIR_FUZZ_SEED", "0"))


@pytest.mark.parametrize(("function", "make_args"), CASES, ids=[function.__name__ for function, _ in CASES])
def test_case(function, make_args):
    may_raise = function.__name__.endswith(("raises", "read_only", "nothing", "is_kept"))
    assert_like_numpy(function, make_args, raises=... if may_raise else None)


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(name):
    assert_like_numpy(WORKLOADS[name][0], lambda: SMALL[name](np.random.default_rng(0)), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_gradient_agrees_with_the_cpu(name):
    got, expected = (compile(gradient_of(name))(*SMALL[name](np.random.default_rng(0))) for compile in (jit, ix.jit))
    assert any(np.any(gradient) for gradient in expected)
    for gradient, wanted in zip(got, expected, strict=True):
        np.testing.assert_allclose(gradient, wanted, rtol=1e-3, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize("number", range(PROGRAMS))
def test_random_program(number):
    assert_program_agrees(Generator(random.Random(f"{SEED} {number}")).draw(), back_ends=[DEVICE])


def test_memory_follows_the_lengths_of_a_call():
    def one_hot(y):
        return y[:, None] == np.unique(y)

    device, jit_there = own_simulator(memory=4 << 20)  # its bounds would take 36 MB, and the other branch 48
    y = whole(6000, dtype=np.int64, below=5)
    np.testing.assert_array_equal(jit_there(one_hot)(y), one_hot(y))
    assert jit_there(lambda y: y.sum() if y[0] >= 0 else np.tile(y, (999, 1)).cumsum(0).max())(y) == y.sum()
    with pytest.raises(MemoryError, match="the GPU has no room"):
        jit_there(one_hot)(np.arange(6000))
    assert device.driver.memory.used <= 4 << 20


def test_a_failed_check_allocates_nothing_for_the_lengths_after_it():
    def pairs(x, i):
        picked = x[x > x[i[0]]]
        return picked[:, None] - picked

    assert_like_numpy(pairs, lambda: [whole(900), np.array([900])], raises=IndexError)


@pytest.mark.parametrize("is_resident", [False, True])
def test_one_program_serves_many_lengths(is_resident):
    def summary(x, labels):
        x[labels == 0] -= x.max(0)
        return np.sort(x[:, 0]), np.bincount(labels), x @ x.T

    jitted = jit(summary, dynamic=True)
    for n, most in [(7, 3), (2, 2), (90, 3000), (33, 9)]:
        x, labels = whole(2 * n, 5).copy()[::2], np.arange(n) * 77 % most
        expected = summary(plain := x.copy(), labels)
        x = ix.to_device(x.base, DEVICE)[::2] if is_resident else x
        for got, wanted in zip((*jitted(x, labels), x), (*expected, plain)):
            np.testing.assert_array_equal(np.asarray(got), wanted)
    assert jitted.cache_info().misses == 1
