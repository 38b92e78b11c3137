"""Nests of loops that replace their arrays: each body is traced once, and every alias still shows."""

import os
import random

import numpy as np
import pytest
from support.harness import ALL_BACK_ENDS
from support.sources import function_of, random_block

import ixir as ix

PROGRAMS = int(os.environ.get("IXIR_FUZZ_PROGRAMS", "12"))


def relax(w, n):
    u, v, p = np.zeros(len(w)), w * 2, w + 1
    for _ in range(n[0]):
        r = w - u
        while np.abs(r).max() > 1e-3:
            for _ in range(n[1]):
                p = (p + r) / 2
                v = v / 2 + p
            u = u + r / 2
            r = w - u
    return u, v, p


def in_a_tuple(w, n):
    state = w * 1, w * 2
    for _ in range(n[0]):
        for _ in range(n[1]):
            for _ in range(n[2]):
                state = state[0] + state[1], state[1] - w * state[0]
    return state


def thinned(w, n):
    a = w[w > 0.1]
    t = a[:, None] * w[w < 0.8]
    for _ in range(n[0]):
        for _ in range(n[1]):
            for _ in range(n[2]):
                t = t[t.sum(1) > 1] * 0.9
                a = a[a > 0.2] * 1.1
    return a.sum() + t.sum()


class Oscillators:
    def __init__(self, w):
        self.u, self.v = w * 1, w * 2

    def run(self, w, n):
        for _ in range(n[0]):
            for _ in range(n[1]):
                for _ in range(n[2]):
                    self.u = self.u + self.v / 8
                    self.v = self.v - w * self.u / 8
                if self.u[0] > 1:
                    self.v = self.v / 2
        return self.u


@pytest.mark.parametrize("function", [relax, in_a_tuple, thinned, Oscillators.run])
def test_each_loop_of_a_nest_appears_once(function):
    def arguments(*trips):
        w = np.linspace(0, 1, 40)
        return [*[Oscillators(w)] * (function is Oscillators.run), w, np.array(trips)]

    jitted = ix.jit(function)
    for trips in (2, 3, 2), (2, 0, 1), (0, 1, 1):
        np.testing.assert_allclose(jitted(*arguments(*trips)), function(*arguments(*trips)))
    assert jitted.explain().count(", body:") == 3


STARTS = [
    "given",
    "given + 0",
    "given + 1",
    "given.copy()[::-1]",
    "given[given[:, 0] >= 0]",
    "(given + 2)[:, : n[6] % 3 + 1]",
]
STATEMENTS = [
    *["a = a + {k}", "b = (b + a.sum()) % 7", "pair = pair[0] + 1, pair[1] * 2 % 5", "box.c = box.c + 1"] * 4,
    *["a[:1] += {k}", "b[:1] += 1", "box.c[:1] += 1", "pair[0][:1] += 1", "given[0] += 1", "a.ravel()[:2] += 1"],
    *["b = a", "a, b = b, a", "a = a[:]", "box.c = a", "pair = pair[1], b", "s += a is b", "s += a is given"],
    *["a = a[a[:, 0] % 4 != {k}]", "a = (a + 1)[:, : n[6] % 3 + 1]", "s += a.sum() + box.c.sum()"],
]
HEADERS = ["if (s + n[{k}]) % 2:", *["for _ in range(n[{k}] % 3):"] * 2]


class Box:
    def __init__(self, c):
        self.c = c


def random_nest(seed):
    rng = random.Random(seed)
    lines = [f"{name} = {rng.choice(STARTS)}" for name in ("a", "b", "pair")]
    lines += ["pair, s = (pair, given * 2), n[0]", rng.choice(["box.c = given + 3", "pass", "box.c = b"])]
    lines += [f"kept = {rng.choice(['a', 'b[:1]', 'pair[0]', 'box.c', 'given', 'given'])}"]
    body = random_block(rng, 2, rng.sample(STATEMENTS, 3), HEADERS)
    lines += ["for _ in range(n[1] % 3):", *(f"    {line}" for line in body)]
    lines += [f"{name}[-1:] += {100 * 2**k}" for k, name in enumerate(["a", "b", "box.c", "pair[0]", "kept"])]
    lines += ["return [x.sum() for x in (a, b, *pair, box.c, kept, given)], s"]
    return function_of(f"<nest {seed}>", "given, box, n", lines)


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_nests_keep_every_alias(seed):
    function, source = random_nest(seed)
    jitted = ALL_BACK_ENDS["interpreter" if seed % 6 else "fused"](function)
    for n in np.random.default_rng(seed).integers(0, 9, (8, 7)):
        got, wanted = ([np.arange(12).reshape(4, 3), Box(np.ones((4, 3), int)), n] for _ in range(2))
        try:
            assert jitted(*got) == function(*wanted), source
        except ix.TraceError as error:
            pytest.skip(f"{error.construct} in\n{source}")
        np.testing.assert_array_equal(got[1].c, wanted[1].c, source)
