"""The functions of `math` and `cmath` on values that only the run knows."""

import cmath
import itertools
import math

import numpy as np
import pytest
from support.harness import ALL_BACK_ENDS, assert_same

FLOATS = [0.0, -0.0, 0.3, -2.5, 1.0, 5.0, -3.0, 171.7, 1e-320, 1.7e308, math.inf, -math.inf, math.nan]
INTS = [0, 1, -4, 6, 20, 30, 2**31 - 1]
COMPLEXES = [0j, 1 + 0j, -2 + 0.5j, 0.3 - 4j, 800 + 1j, 1 - 800j]
CASES = {
    **dict.fromkeys([math.erf, math.erfc, math.gamma, math.lgamma, math.frexp, math.modf, math.ulp], (FLOATS,)),
    **dict.fromkeys([math.remainder, math.nextafter, math.isclose], (FLOATS, FLOATS)),
    **dict.fromkeys([math.gcd, math.lcm], (INTS, INTS[:-1], [3, -2])),
    math.hypot: (FLOATS, [3.0, math.nan], [4.0]),
    math.ldexp: (FLOATS, [-1080, 3, 2000]),
    math.isqrt: ([*INTS, 2**63 - 1, 2**62 - 1, 94906267**2 - 1],),
    math.factorial: ([*INTS[:5], 2.0],),
    math.perm: ([0, -1, 9, 20], INTS),
    math.comb: ([*INTS[:-1], 66], [*INTS, 33]),
    cmath.rect: (FLOATS[:8], FLOATS[:8]),
    cmath.isclose: (COMPLEXES, COMPLEXES),
    **{
        function: (COMPLEXES,)
        for name, function in vars(cmath).items()
        if callable(function) and name not in ("rect", "isclose", "__loader__")
    },
}


def outcome(function, *args):
    try:
        return function(*args)
    except (ValueError, OverflowError, TypeError) as error:
        return type(error)


@pytest.mark.parametrize("function", CASES, ids=lambda f: f"{f.__module__}.{f.__name__}")
def test_values_and_errors(function):
    def call(*arrays):
        return function(*[x.item() for x in arrays])

    compiled = ALL_BACK_ENDS["fused" if function.__module__ == "math" else "interpreter"](call)
    for args in itertools.product(*CASES[function]):
        got = outcome(compiled, *(np.array([x]) for x in args))
        assert_same(got, outcome(function, *args), rtol=4e-15, atol=1e-15 * (function is math.lgamma), name=str(args))


def test_an_integer_beyond_64_bits_is_an_error():
    with pytest.raises(OverflowError, match="64 bits"):
        ALL_BACK_ENDS["fused"](lambda n: math.factorial(n[0]))(np.array([21]))


def test_fsum_rounds_once():
    def total(x):
        return math.fsum(x)

    rng, compiled = np.random.default_rng(0), ALL_BACK_ENDS["fused"](total)
    rows = [rng.normal(size=6) * 2.0 ** (rng.integers(-1074, 900) + rng.integers(0, 110, 6)) for _ in range(2000)]
    rows += [[*row[:3], -row[0], -row[1], row[5]] for row in rows[:500]]
    ties = [[1, 2.0**-53, tail, 0, 0, 0] for tail in (0, 1e-300, -1e-300)]
    specials = [[1, 2, 3, 4, a, b] for a in (math.inf, 1.7e308) for b in (-math.inf, math.nan, 1e308, 0)]
    for row in np.array([*rows, *ties, *specials, [0] * 6]):
        assert_same(outcome(compiled, row), outcome(total, row), name=str(row))


@pytest.mark.parametrize("back_end", ["interpreter", "fused"])
def test_functions_of_iterables(back_end):
    def calls(x):
        positive = []
        for item in x:
            if item > 0:
                positive.append(item)
        sums = math.fsum(v * v for v in x), math.fsum([x[0], 1]), math.fsum(positive), math.fsum(x[x > 9])
        return sums, math.dist(x[:2], (x[2], 1)), math.prod(x), math.isclose(x[0], 0.5, abs_tol=x[2]), math.fsum([1])

    x = np.array([0.1, -0.7, 3.0])
    assert_same(ALL_BACK_ENDS[back_end](calls)(x), calls(x), rtol=1e-15)
