"""Comparing `jit(fallback=True)` with plain Python."""

import contextlib
import io
import random
import warnings
from unittest import mock

import numpy as np

import ixir as ix
from ixir.frontend.fallback import payoff, pieces
from ixir.jitted import Jitted
from ixir.runners import Target
from ixir.testing.comparison import Outcome
from support.harness import interpreted


def eager_pieces():
    """Compile each piece however small, so that small programs try all that large ones would."""
    return mock.patch.object(pieces, "payoff", lambda *_: payoff.Payoff(True, False))


def falling_back(function, *, native=False):
    """Unless `native`, the pieces run in the graph's interpreter, which compiles nothing."""
    if native:
        return ix.jit(function, fallback=True)
    # The interpreter would fill the whole of an open capacity.
    with mock.patch.object(Target, "allocation", "sized"):
        return Jitted(function, Target("linalg", "cpu"), (), (), fallback=True, build=interpreted)


def observed(function, args):
    """A call's outcome, what it prints, and where it leaves the global generators."""
    np.random.seed(0)
    random.seed(0)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        outcome = Outcome.of(function, args)
    return outcome, (printed.getvalue(), np.random.rand(), random.random())


def assert_like_python(function, make_args, *, native=False, calls=2, rtol=0.0):
    """Return the jitted function. Later calls matter, since they run what the first has learned."""
    jitted = falling_back(function, native=native)
    for _ in range(calls):
        expected, effects = observed(function, make_args())
        got, seen = observed(jitted, make_args())
        got.assert_like(expected, rtol, rtol)
        assert seen == effects
        assert str(got.error) == str(expected.error)
    return jitted


def marks(jitted):
    """Each source line of `explain()`, with its mark."""
    with warnings.catch_warnings(action="ignore"):
        rows = (line.partition(" | ") for line in jitted.explain().splitlines())
    return {text.split("  <- ")[0].strip(): " ".join(head.split()[1:]) for head, bar, text in rows if bar}
