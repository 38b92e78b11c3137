"""Random loops and branches that change the lengths of arrays, with every ragged slot boxed however small it is."""

import os
import random

import numpy as np
import pytest
from support.harness import assert_same
from support.sources import function_of, random_block

import ixir as ix

PROGRAMS = int(os.environ.get("IXIR_FUZZ_PROGRAMS", "6"))
STATEMENTS = [
    "a = x[x > {k}] + 1",
    "a = a[a % 3 > 0]",
    "a = np.unique(a % 5) * 2",
    "a = np.append(a, {k})",
    "a = (a + {k})[1:]",
    "a = t.sum(0) % 11",
    "a[::2] += {k}",
    "t = x[x < {k}][:, None] + x[x > s % 7]",
    "t = t[t.sum(1) % 2 == 0]",
    "t = (t.T + 1).T",
    "t[:1] += s % 5",
    "s += a.sum() + t.sum() % 13",
]
SMOOTH_STATEMENTS = [
    "a = w[x > {k}] + 1",
    "a = x[x > {k}] * 1.0",
    "a = a[a > {k} / 5 + 0.01] * 1.1",
    "a = np.sin(a)[1:]",
    "a = t.sum(0) / 50",
    "t = w[x < {k}][:, None] * w[x > 4]",
    "t = t[t.sum(1) > {k} + 0.01] * 0.9",
    "t = np.cos(t)",
    "u = u + np.sin(a).sum() + t.sum() / 99",
    "s += 1",
]
HEADERS = ["if (s + {k}) % 3 == 0:", "if len(a) > {k}:", "for _ in range(x[{k}] % 3):"]


def program(seed, parameters, start, statements, result):
    body = (f"    {line}" for line in random_block(random.Random(seed), 2, statements, HEADERS))
    lines = [*start, "for _ in range(x[1] % 4):", *body, f"return {result}"]
    return function_of(f"<ragged {parameters} {seed}>", parameters, lines)


@pytest.fixture(autouse=True)
def nothing_is_small(monkeypatch):
    monkeypatch.setattr("ixir.dialect_emitters.kernels.boxing._SMALLEST", 0)
    monkeypatch.setattr("ixir.frontend.ir.autodiff.records._MOST_PADDED", 0)
    monkeypatch.setattr("ixir.frontend.ir.autodiff.residuals._SMALL_SLOT", 0)


def jit(function, seed):
    return ix.jit(function, device="cuda-sim" if seed % 8 == 2 else "cpu")


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_boxed_array_is_numpys(seed):
    start = ["a, s = x[x > 2], x[0]", "t = a[:, None] * x[x < 6]"]
    function, source = program(seed, "x", start, STATEMENTS, "a + 0, t + 0, s")
    jitted = jit(function, seed)
    for x in np.random.default_rng(seed).integers(0, 9, (6, 80)):
        try:
            got = jitted(x)
        except ix.TraceError as error:
            pytest.skip(f"{error.construct} in\n{source}")
        assert_same(got, function(x))


@pytest.mark.parametrize("seed", range(PROGRAMS // 2))
def test_its_derivatives_are_the_differences(seed):
    start = ["a, s, u = w[x > 2], x[0], w[0]", "t = a[:, None] * w[x < 6]"]
    f, source = program(seed, "w, x", start, SMOOTH_STATEMENTS, "np.sin(a).sum() + np.sin(t).sum() + u")
    both = jit(lambda w, x, d: [ix.grad(f)(w, x) @ d, ix.jvp(lambda w: f(w, x), [w], [d])[1]], seed)
    rng = np.random.default_rng(seed)
    for w, d, x in zip(rng.random((5, 40)), rng.normal(size=(5, 40)), rng.integers(0, 9, (5, 40))):
        difference = (f(w + 1e-7 * d, x) - f(w - 1e-7 * d, x)) / 2e-7
        np.testing.assert_allclose(both(w, x, d), difference, 1e-4, 1e-4, err_msg=source)
