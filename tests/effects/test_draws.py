"""Each method of each generator gives Python's numbers and types, and leaves Python's state."""

import random

import numpy as np
import pytest
from support.effects import ON_CPU, assert_same_effects

GENERATORS = {"new": lambda: np.random.default_rng(5), "legacy": lambda: np.random.RandomState(5)}
V, M = np.array([0.2, 0.3, 0.5]), np.arange(12.0).reshape(3, 4)
# Each distribution's parameters, of which the first is traced.
DISTRIBUTIONS = {
    "beta": (2.0, 3), "binomial": (9, 0.4), "chisquare": (3.0,), "exponential": (2.0,), "f": (2.0, 5),
    "gamma": (2.0, 1.5), "geometric": (0.3,), "gumbel": (1.0, 2), "hypergeometric": (7, 5, 4), "laplace": (1.0, 2),
    "logistic": (1.0, 2), "lognormal": (1.0, 0.5), "logseries": (0.6,), "negative_binomial": (4, 0.4),
    "noncentral_chisquare": (3.0, 2), "noncentral_f": (3.0, 4, 2), "normal": (1.0, 0.3), "pareto": (3.0,),
    "poisson": (14.0,), "power": (3.0,), "rayleigh": (2.0,), "standard_gamma": (2.0,), "standard_t": (4.0,),
    "triangular": (0.0, 1, 3), "uniform": (-1.0, 2.7), "vonmises": (0.0, 2), "wald": (1.0, 2), "weibull": (2.0,),
    "zipf": (2.5,),
}  # fmt: skip


def one_back_end(key):
    """The interpreter, and in turn one that compiles."""
    return [*ON_CPU[:1], *([ON_CPU[1 + key % (len(ON_CPU) - 1)]] if ON_CPU[1:] else [])]


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_distribution_with_fixed_and_traced_parameters(name, kind):
    first, *rest = DISTRIBUTIONS[name]

    def draws(rng, number, array):
        draw = getattr(rng, name)
        fixed = draw(first, *rest), draw(first, *rest, 2), draw(first, *rest, size=()), draw(first, *rest, size=0)
        return fixed, draw(number, *rest), draw(array[0], *rest), draw(array, *rest), draw(array, *rest, (2, 3))

    back_ends = None if (name, kind) in (("normal", "new"), ("binomial", "legacy")) else ON_CPU[:1]
    assert_same_effects(draws, lambda: (GENERATORS[kind](), first, np.full(3, first)), back_ends=back_ends, calls=1)


def shuffled(rng, x, **options):
    rng.shuffle(x, **options)
    return x


def filled(draw, out, **options):
    return draw(out=out, **options) is out, out


BOTH = [
    lambda r, v, m: (r.random(), r.random(3), r.random((2, 1, 2)), r.standard_normal(), r.standard_normal(m.shape)),
    lambda r, v, m: (r.standard_exponential(), r.standard_exponential(2), r.standard_cauchy(), r.standard_cauchy(2)),
    lambda r, v, m: (
        r.normal(),
        r.normal(size=2),
        r.normal(m.T, v),
        r.uniform(),
        r.uniform(high=m + 1),
        r.exponential(),
    ),
    lambda r, v, m: (r.normal(scale=v.astype(np.float32)), r.uniform([0, 1], 2), r.gamma(shape=[v[0], 1], scale=2)),
    lambda r, v, m: (r.random((m > 4).sum()), r.normal(m[m > 4]), r.poisson(m[m > 4]), r.permutation(m[m > 4])),
    lambda r, v, m: (r.dirichlet(v), r.dirichlet([1, 2], 3), r.multinomial(9, v), r.multinomial(9, v, size=(2, 2))),
    lambda r, v, m: (r.multivariate_normal(v, np.diag(v)), r.multivariate_normal([0, 1], np.eye(2), 3)),
    lambda r, v, m: (r.choice(5), r.choice(5, 3), r.choice(5, ()), r.choice(v), r.choice(v, (2, 2)), r.choice(v, ())),
    lambda r, v, m: (r.choice(3, p=v), r.choice(v, 4, p=v), r.choice(9, 4, replace=False), r.choice(v, 2, False, v)),
    lambda r, v, m: (r.choice([-1, 1]), r.choice([-1, 1], size=3), r.choice(range(3, 9)), r.choice([v[0], 2.0])),
    lambda r, v, m: (r.choice(m[m > 4]), r.choice(m[m > 4], 2, replace=False), r.choice(np.flatnonzero(m), 0)),
    lambda r, v, m: (r.choice(["up", "down", "left"]) == "up", r.choice(1), r.choice(v[:1])),
    lambda r, v, m: (r.permutation(6), r.permutation(v), r.permutation(m), r.permutation([3, 1, 2]), r.permutation(0)),
    lambda r, v, m: (shuffled(r, v), shuffled(r, m.T), shuffled(r, [1, 2, 3, 4]), shuffled(r, m[:, :0]).shape),
]
ONLY = {
    "new": [
        lambda r, v, m: (r.integers(5), r.integers(-3, 3, 4), r.integers(1, 6, endpoint=True), r.integers(1)),
        lambda r, v, m: (
            r.integers(2**32),
            r.integers(2**40, size=2),
            r.integers(-(2**63), 2**63),
            r.integers(2**63 - 1),
        ),
        lambda r, v, m: (r.integers(9, dtype=int), r.integers(9, size=5, dtype=np.uint8), r.integers(2, dtype=bool)),
        lambda r, v, m: (r.integers(m.astype(int) + 1), r.integers(v.argmax(), 9), r.integers(9, dtype="i2")),
        lambda r, v, m: (r.random(dtype=np.float32), r.random(3, "f"), r.standard_normal(3, dtype=np.float32)),
        lambda r, v, m: (r.standard_exponential(2, method="inv"), r.standard_gamma(v, dtype=np.float32)),
        lambda r, v, m: (filled(r.random, v), filled(r.standard_normal, m.T), filled(r.standard_gamma, m, shape=2.0)),
        lambda r, v, m: (r.choice(m), r.choice(m, 2, axis=1), r.choice(9, 4, replace=False, shuffle=False)),
        lambda r, v, m: (r.permutation(m, axis=1), r.permuted(m), r.permuted(m.T), r.permuted(m.T, axis=0)),
        lambda r, v, m: (r.permuted(m, axis=1, out=m) is m, shuffled(r, m, axis=1)),
        lambda r, v, m: (r.multinomial([3, 9], v), r.multivariate_hypergeometric([4, 5, 6], 7, size=2)),
    ],
    "legacy": [
        lambda r, v, m: (r.rand(), r.rand(2, 3), r.randn(), r.randn(*m.shape), r.random_sample(2), r.tomaxint(2)),
        lambda r, v, m: (r.randint(5), r.randint(-3, 3, 4), r.randint(1), r.randint(2**32), r.randint(2**40, size=2)),
        lambda r, v, m: (
            r.randint(-(2**63), 2**63 - 1),
            r.randint(9, dtype=np.int64),
            r.randint(9, size=5, dtype="u1"),
        ),
        lambda r, v, m: (r.randint(m.astype(int) + 1), r.randint(v.argmax(), 9), r.randint(2, dtype=bool)),
        lambda r, v, m: (r.randn(), r.seed(3), r.randn(), r.seed(v.argmax()), r.rand(), r.seed([1, 2]), r.rand()),
        lambda r, v, m: (r.randn(), r.set_state([r.get_state(), r.randn(3)][0]), r.randn(3)),
    ],
}
METHODS = [(kind, function) for kind in GENERATORS for function in (*BOTH, *ONLY[kind])]


@pytest.mark.parametrize("case", range(len(METHODS)))
def test_numpys_other_methods(case):
    kind, function = METHODS[case]
    back_ends = one_back_end(case // 2) if case % 2 else ON_CPU[:1]
    assert_same_effects(function, lambda: (GENERATORS[kind](), V.copy(), M.copy()), back_ends=back_ends, calls=1)


STANDARD = [
    lambda r, v, n: (r.random(), r.uniform(1, 2), r.uniform(v[0], n), r.gauss(0, 1), r.gauss(v, n), r.normalvariate()),
    lambda r, v, n: (r.expovariate(2), r.expovariate(v[0]), r.triangular(0, n), r.triangular(v[0], 2, mode=1)),
    lambda r, v, n: (r.betavariate(2, n), r.gammavariate(2, v[1]), r.lognormvariate(v[0], 1), r.paretovariate(n)),
    lambda r, v, n: (r.vonmisesvariate(0, n), r.weibullvariate(1, n), r.getrandbits(40)),
    lambda r, v, n: (r.randint(1, 6), r.randint(0, n), r.randrange(n), r.randrange(1, 99, n), r.randint(v.argmax(), 9)),
    lambda r, v, n: (r.choice([-1, 1]), r.choice(v), r.choice(range(2, 40, 3)), r.choice([(0, 1), (1, 0), (2, 2)])),
    lambda r, v, n: (r.choice("ab") == "a", r.choices([1, 2, 3], k=4), r.choices(range(3), v), r.choices(v, k=0)),
    lambda r, v, n: (r.sample(range(9), 3), r.sample([0.5, 1.5, 2.5], 2), r.sample([1, 2], 3, counts=[2, 2])),
    lambda r, v, n: (shuffled(r, [1, 2, 3, 4, 5]), shuffled(r, v)),
    lambda r, v, n: (r.seed(n), r.random(), r.seed("text"), r.setstate([r.getstate(), r.random()][0]), r.random()),
]


@pytest.mark.parametrize("case", range(len(STANDARD)))
def test_the_standard_librarys_methods(case):
    assert_same_effects(STANDARD[case], lambda: (random.Random(5), V.copy(), 4), back_ends=one_back_end(case), calls=1)


@pytest.mark.parametrize("kind", GENERATORS)
@pytest.mark.parametrize(
    ("draw", "error"),
    [
        (lambda r, v: r.normal(0, -v), ValueError),
        (lambda r, v: r.normal(v, size=2), ValueError),
        (lambda r, v: r.normal(v * 1j), TypeError),
        (lambda r, v: r.uniform(0, v * np.inf), OverflowError),
        (lambda r, v: r.poisson(-v[0]), ValueError),
        (lambda r, v: r.poisson(-1), ValueError),
        (lambda r, v: r.beta(1), TypeError),
        (lambda r, v: r.random(-1), ValueError),
        (lambda r, v: r.random(2.0), TypeError),
        (lambda r, v: r.choice(3, p=v * 2), ValueError),
        (lambda r, v: r.choice(v, 4, replace=False), ValueError),
        (lambda r, v: r.choice(v[v > 9]), ValueError),
        (lambda r, v: r.choice(v.argmin()), ValueError),
        (lambda r, v: r.no_such_method(), AttributeError),
    ],
)
def test_parameters_that_are_not_valid(draw, error, kind):
    def function(rng, v):
        v[2] = rng.random()
        draw(rng, v)
        v[1] = rng.random()

    assert_same_effects(function, lambda: (GENERATORS[kind](), V.copy()), raises=error, back_ends=ON_CPU[:1], calls=1)
