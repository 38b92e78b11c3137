"""The project's own programs on a GPU: the indexing cases, the workloads with their gradients, and random ones."""

import os
import random

import numpy as np
import pytest
from support.gpu_harness import DEVICE, assert_like_numpy, jit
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
