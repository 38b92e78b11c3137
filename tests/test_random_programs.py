"""`make fuzz` sets IXIR_FUZZ_PROGRAMS to run many more."""

import os

import numpy as np
from harness import assert_like_numpy, check
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from random_programs import Generator, ViewGenerator

PROGRAMS = int(os.environ.get("IXIR_FUZZ_PROGRAMS", "150"))
# The sign of a zero that `maximum` or a reordered sum gives depends on the processor, so compare values only.
ANY_ZERO = 1e-300


def assert_program_agrees(program, **options):
    assert_like_numpy(*program.load(), raises=..., atol=ANY_ZERO, **options)


def _draw(rng):
    return rng.choice([Generator, Generator, Generator, ViewGenerator])(rng).draw()


@seed(int(os.environ.get("IXIR_FUZZ_SEED", "0")))
@settings(max_examples=PROGRAMS, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=True).map(_draw))
def test_random_programs_agree_with_numpy(program):
    assert_program_agrees(program)


def test_a_stepped_window_of_one_element_beside_a_dropped_axis():
    def bump(x, mask, row, start):
        rows = x[mask, ::2]
        rows[row, start::2] += 3
        return rows

    check(bump, np.arange(16).reshape(4, 2, 2), np.ones((4, 2), bool), np.int32(-4), np.int32(-1))
