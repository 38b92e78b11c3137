"""Random programs against NumPy. None may be refused. `make fuzz` sets IXIR_FUZZ_PROGRAMS to run many more."""

import os
import random
import re

import numpy as np
import pytest
from support.guard_pages import guarded
from support.harness import ANY_ZERO, BACK_ENDS, assert_program_agrees, check
from support.random_growth import GrowthGenerator
from support.random_programs import Generator, ViewGenerator, laid_out

import ixir as ix
from ixir.testing.comparison import Outcome

PROGRAMS = int(os.environ.get("IXIR_FUZZ_PROGRAMS", "20"))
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


def lengths_to_try(rng):
    """What the lengths that a program was drawn for become. Equal ones stay equal, so most statements still fit."""
    odd_one, large = rng.choice([2, 3, 4, 6]), rng.choice([9, 17, 33, 70])
    return [
        lambda n: n,
        lambda n: n + (n > 1),
        lambda n: large if n == odd_one else n,
        lambda n: min(n, 2),
        lambda n: 1 if n == odd_one else n,
        lambda n: 0 if n == odd_one else n,
    ]


@pytest.mark.parametrize("number", range(PROGRAMS if PROGRAMS > 100 else PROGRAMS // 3))
def test_a_random_program_agrees_at_several_shapes(number):
    """Each input ends at a page that cannot be read. Only a call at the shapes that it was drawn for must compile."""
    program, jitted = drawn(number), None
    for turn, resize in enumerate(lengths_to_try(random.Random(number))):
        function, make_args = program.load(lambda shape, *rest, f=resize: guarded(laid_out((*map(f, shape),), *rest)))
        jitted = jitted or ix.jit(function, dynamic=True)

        def arguments(make=make_args):
            return [guarded(x) if type(x) is np.ndarray and x.base is None and x.size else x for x in make()]

        try:
            expected = Outcome.of(function, arguments())
        except (IndexError, ValueError):
            continue  # an argument is a view of another, and that has become too short
        actual = Outcome.of(jitted, arguments())
        try:
            # A reshape may have become a read-only view, which NumPy's `ufunc.at` fails to notice.
            is_protected = re.search(r"read-only\n.*\.at\(", str(actual.error))
            if not (turn and (is_protected or isinstance(actual.error, ix.TraceError))):
                actual.assert_like(expected, 0.0, ANY_ZERO)
        except AssertionError as error:
            error.add_note(f"at the shapes {[np.shape(x) for x in arguments()]}\n{program.source}")
            raise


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


@pytest.mark.parametrize(("count", "error"), [(0, None), (2, IndexError), (5, None)])
def test_a_mask_that_turns_out_empty_fits_any_axis(count, error):
    def halve(x, count):
        mask = x[: count[0]] > 3
        x[mask] /= 2
        return x[mask], x[mask[:, 0]].sum()

    check(halve, np.arange(15.0).reshape(5, 3), np.array([count]), raises=error)
