"""Random programs against NumPy. None may be refused. `make fuzz` sets IXIR_FUZZ_PROGRAMS to run many more."""

import os
import random

import numpy as np
import pytest
from support.harness import BACK_ENDS, assert_program_agrees, check
from support.random_growth import GrowthGenerator
from support.random_programs import Generator, ViewGenerator

from ixir.testing.comparison import Outcome

PROGRAMS = int(os.environ.get("IXIR_FUZZ_PROGRAMS", "40"))
SEED = int(os.environ.get("IXIR_FUZZ_SEED", "0"))
TURNS = [Generator, Generator, ViewGenerator, Generator, GrowthGenerator]
# These share their padding, and take seconds to compile a program with loops, so they take turns at those.
ON_TENSORS = ("unfused", "stablehlo")


def drawn(number):
    return TURNS[number % len(TURNS)](random.Random(f"{SEED}-{number}")).draw()


@pytest.mark.parametrize("number", range(PROGRAMS))
def test_a_random_program_agrees_with_numpy(number):
    back_ends = [*BACK_ENDS]
    if TURNS[number % len(TURNS)] is GrowthGenerator and {*ON_TENSORS} <= {*back_ends}:
        back_ends.remove(ON_TENSORS[number % 2])
    assert_program_agrees(drawn(number), back_ends=back_ends)


@pytest.mark.parametrize("kind", dict.fromkeys(TURNS))
def test_most_programs_run_to_their_end(kind):
    """One that raises agrees with NumPy too, but tests only what comes before."""
    programs = [drawn(number).load() for number in range(max(PROGRAMS, 200)) if TURNS[number % len(TURNS)] is kind]
    ended = sum(Outcome.of(function, make_args()).error is None for function, make_args in programs)
    print(f"{ended} of {len(programs)} programs of {kind.__name__} run to their end")
    assert ended >= 0.8 * len(programs)


def test_a_stepped_window_of_one_element_beside_a_dropped_axis():
    def bump(x, mask, row, start):
        rows = x[mask, ::2]
        rows[row, start::2] += 3
        return rows

    check(bump, np.arange(16).reshape(4, 2, 2), np.ones((4, 2), bool), np.int32(-4), np.int32(-1))
