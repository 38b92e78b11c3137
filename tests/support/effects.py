"""Comparing what a function prints and draws, compiled and not."""

import contextlib
import io
import random

import numpy as np

from ixir.testing.comparison import Outcome
from support.harness import ALL_BACK_ENDS, BACK_ENDS

# An effect needs the CPU.
ON_CPU = [name for name in BACK_ENDS if name in ("interpreter", "fused", "unfused", "stablehlo")]


def _observed(function, make_args, calls):
    """Each call's outcome and output, and what every generator draws after it."""
    np.random.seed(0)
    random.seed(0)
    for _ in range(calls):
        args = make_args()
        own = {
            k: x
            for k, x in enumerate(args)
            if isinstance(x, np.random.Generator | np.random.RandomState | random.Random)
        }
        rest = [None if k in own else x for k, x in enumerate(args)]
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
            outcome = Outcome.of(lambda *given, own=own: function(*(own.get(k, x) for k, x in enumerate(given))), rest)
        yield outcome, out.getvalue(), err.getvalue(), [*map(_next_draws, (np.random, random, *own.values()))]


def _next_draws(generator):
    """These show a kept normal number and a kept half of a word too."""
    if hasattr(generator, "gauss"):
        return generator.gauss(0, 1), generator.random()
    whole = generator.integers if isinstance(generator, np.random.Generator) else generator.randint
    return generator.standard_normal(), whole(1000), generator.random()


def assert_same_effects(function, make_args=tuple, *, back_ends=None, raises=None, calls=2, rtol=0.0):
    expected = list(_observed(function, make_args, calls))
    for outcome, *_ in expected:
        assert isinstance(outcome.error, raises or type(None)), f"Python gave {outcome.error!r}"
    for name in back_ends or ON_CPU:
        for want, got in zip(expected, _observed(ALL_BACK_ENDS[name](function), make_args, calls)):
            try:
                got[0].assert_like(want[0], rtol, 0.0)
                assert got[1:] == want[1:], (got[1:], want[1:])
            except Exception as problem:
                problem.add_note(f"on the back end {name!r}")
                raise
