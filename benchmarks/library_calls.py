"""Linear algebra, FFTs and special functions beside NumPy's. Arguments other than `--write` pick rows by name."""

import sys
import time
from functools import partial

import numpy as np
from scipy import special
from timing import keep_memory_mapped, median_time, milliseconds, publish, ratio, table

import ixir as ix


def kalman_filter(readings):
    """Track a point in the plane from noisy positions."""
    motion, sensor = np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4)
    state, spread, path = np.zeros(4), np.eye(4), np.empty((len(readings), 4))
    for t, reading in enumerate(readings):
        state, spread = motion @ state, motion @ spread @ motion.T + 0.01 * np.eye(4)
        gain = spread @ sensor.T @ np.linalg.inv(sensor @ spread @ sensor.T + np.eye(2))
        state, spread = state + gain @ (reading - sensor @ state), spread - gain @ sensor @ spread
        path[t] = state
    return path


def split_step(start, potential):
    """Take ten steps of Schrödinger's equation."""
    k = np.fft.fftfreq(len(start))
    psi, drift = start + 0j, np.exp(-1j * (k[:, None] ** 2 + k**2))
    for _ in range(10):
        psi = np.fft.ifft2(drift * np.fft.fft2(psi * np.exp(-0.1j * potential)))
    return abs(psi) ** 2


CASES = [
    ("solve", np.linalg.solve, (1000, 1000), (1000,)),
    ("svd", np.linalg.svd, (400, 400)),
    ("eigh", np.linalg.eigh, (500, 500)),
    ("fft", np.fft.fft, (1 << 20,)),
    ("fft2", np.fft.fft2, (512, 512)),
    ("inv", np.linalg.inv, (20_000, 4, 4)),
    ("eigh", np.linalg.eigh, (2000, 8, 8)),
    ("gammaln", special.gammaln, (500_000,)),
    ("erf", special.erf, (500_000,)),
    ("expit", special.expit, (500_000,)),
    ("kalman_filter", kalman_filter, (2000, 2)),
    ("split_step", split_step, (256, 256), (256, 256)),
]
_TURNS = 5
_BLAS_SPINS = 0.15  # seconds for which NumPy's BLAS threads keep their cores after a call


def measure(function, *shapes):
    rng = np.random.default_rng(0)
    args, compiled = [rng.standard_normal(shape) for shape in shapes], ix.jit(function)
    ix.testing.assert_matches_numpy(function, *args, rtol=1e-9)
    compiled(*args)
    time.sleep(_BLAS_SPINS)
    turns = [[median_time(partial(each, *args), 0.1) for each in (compiled, function)] for _ in range(_TURNS)]
    ours, theirs = np.median(turns, axis=0)
    return milliseconds(theirs), milliseconds(ours), ratio(ours / theirs)


def main():
    keep_memory_mapped()
    words, rows = [word for word in sys.argv[1:] if word != "--write"], []
    for name, function, *shapes in CASES:
        if not words or name in words:
            sizes = ", ".join("\N{MULTIPLICATION SIGN}".join(map(str, shape)) for shape in shapes)
            rows.append([f"`{name}`", sizes, *measure(function, *shapes)])
    header = ["function", "shapes", "NumPy, ms", "ixir, ms", "share of NumPy's time"]
    publish("library_calls", table(header, rows), "--write" in sys.argv)


if __name__ == "__main__":
    main()
