"""Random loops and branches that change the lengths of arrays, with every ragged slot boxed however small it is."""

import linecache
import os
import random

import numpy as np
import pytest
from support.harness import assert_same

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
HEADERS = ["if (s + {k}) % 3 == 0:", "if len(a) > {k}:", "for _ in range(x[{k}] % 3):"]


def block(rng, depth):
    for _ in range(rng.randint(1, 2)):
        k = rng.randrange(7)
        if depth and rng.random() < 0.5:
            yield (header := rng.choice(HEADERS).format(k=k))
            yield from (f"    {line}" for line in block(rng, depth - 1))
            if header.startswith("if") and rng.random() < 0.5:
                yield "else:"
                yield from (f"    {line}" for line in block(rng, depth - 1))
        else:
            yield rng.choice(STATEMENTS).format(k=k)


def program(seed):
    start = ["a, s = x[x > 2], x[0]", "t = a[:, None] * x[x < 6]", "for _ in range(x[1] % 4):"]
    lines = [*start, *(f"    {line}" for line in block(random.Random(seed), 2)), "return a + 0, t + 0, s"]
    source, name, scope = "def f(x):\n" + "".join(f"    {line}\n" for line in lines), f"<ragged {seed}>", {"np": np}
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    exec(compile(source, name, "exec"), scope)
    return scope["f"], source


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_boxed_array_is_numpys(seed, monkeypatch):
    monkeypatch.setattr("ixir.dialect_emitters.kernels.boxing._SMALLEST", 0)
    function, source = program(seed)
    jitted = ix.jit(function, device="cuda-sim" if seed % 8 == 2 else "cpu")
    for x in np.random.default_rng(seed).integers(0, 9, (6, 80)):
        try:
            got = jitted(x)
        except ix.TraceError as error:
            pytest.skip(f"{error.construct} in\n{source}")
        assert_same(got, function(x))
