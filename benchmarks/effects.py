"""Random numbers and sparse products beside plain Python. `--write` puts the table into docs/effects.md."""

import random
import sys
from functools import partial

import numpy as np
import scipy.sparse
from timing import ROOT, keep_memory_mapped, median_time, milliseconds, publish, ratio, table

import ixir as ix


def metropolis(spins, whole, real):
    n = len(spins)
    for _ in range(20 * n * n):
        i, j = whole(n), whole(n)
        around = spins[(i + 1) % n, j] + spins[i - 1, j] + spins[i, (j + 1) % n] + spins[i, j - 1]
        if real() < np.exp(-0.8 * spins[i, j] * around):
            spins[i, j] *= -1
    return spins.sum()


def brownian_motion(normal):
    x = 0.0
    for _ in range(100_000):
        x += normal() - 0.1 * x
    return x


def dropout(x, rng):
    return x * (rng.random(x.shape) < 0.9) / 0.9


def conjugate_gradients(a, b):
    x, r, p = np.zeros_like(b), b.copy(), b.copy()
    for _ in range(50):
        old, q = r @ r, a @ p
        step = old / (p @ q)
        x += step * p
        r -= step * q
        p = r + (r @ r) / old * p
    return x


def cases():
    """Each call gives new generators in the same states."""
    new, legacy, standard = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(300, 300))
    grid = scipy.sparse.kronsum(line, line).tocsr()
    spins = partial(np.ones, (32, 32), np.int64)
    return {
        "Metropolis, `Generator`": (metropolis, spins(), new.integers, new.random),
        "Metropolis, `RandomState`": (metropolis, spins(), legacy.randint, legacy.rand),
        "Metropolis, `random`": (metropolis, spins(), standard.randrange, standard.random),
        "normal draws alone, `Generator`": (brownian_motion, new.normal),
        "normal draws alone, `RandomState`": (brownian_motion, legacy.randn),
        "normal draws alone, `random`": (brownian_motion, standard.gauss),
        "dropout of a million": (dropout, np.ones(1_000_000), new),
        "CSR product, 90,000 rows of 5": (lambda a, x: a @ x, grid, np.ones(90_000)),
        "conjugate gradients on that matrix": (conjugate_gradients, grid, np.ones(90_000)),
    }


def main():
    keep_memory_mapped()
    rows = []
    for name in cases():
        (function, *args), (_, *same) = cases()[name], cases()[name]
        plain, compiled = partial(function, *args), partial(ix.jit(function), *same)
        np.testing.assert_allclose(compiled(), plain(), rtol=1e-6)
        theirs, ours = map(median_time, (plain, compiled))
        rows.append([name, milliseconds(theirs), milliseconds(ours), ratio(theirs / ours)])
    header = ["Program", "Python, ms", "ixir, ms", "Speed-up"]
    publish("effects", table(header, rows), "--write" in sys.argv, ROOT / "docs" / "effects.md")


if __name__ == "__main__":
    main()
