"""Matrix products and sorts beside NumPy's. Arguments other than `--write` pick the rows that contain them."""

import sys
import time
from functools import partial

import numpy as np
from timing import keep_memory_mapped, median_time, milliseconds, publish, ratio, table

import ixir as ix

ROUTINES = {
    "a @ b": lambda a, b: a @ b,
    "a.T @ b": lambda a, b: a.T @ b,
    "sort": lambda a: np.sort(a),
    "argsort": lambda a: np.argsort(a),
}
CASES = [
    ("a @ b", "float32", (1024, 1024), (1024, 1024)),
    ("a @ b", "float64", (1024, 1024), (1024, 1024)),
    ("a @ b", "float32", (200, 200), (200, 200)),
    ("a @ b", "float32", (8192, 256), (256, 64)),
    ("a.T @ b", "float32", (4096, 256), (4096, 512)),
    ("a @ b", "float32", (64, 128, 64), (64, 64, 128)),
    ("a @ b", "float64", (10_000, 4, 4), (10_000, 4, 4)),
    ("a @ b", "float32", (2048, 2048), (2048,)),
    ("a @ b", "float64", (2048,), (2048, 2048)),
    ("sort", "float32", (1_000_000,)),
    ("sort", "float64", (1_000_000,)),
    ("sort", "int64", (1_000_000,)),
    ("sort", "float32", (1000, 1000)),
    ("argsort", "float32", (1_000_000,)),
    ("argsort", "float64", (1_000_000,)),
    ("argsort", "float32", (10_000, 100)),
]
_TURNS = 7
_BLAS_SPINS = 0.15  # seconds for which NumPy's BLAS threads keep their cores after a call


def measure(name, dtype, *shapes):
    rng = np.random.default_rng(0)
    scale = 2**40 if dtype == "int64" else 1
    args = [(rng.standard_normal(shape) * scale).astype(dtype) for shape in shapes]
    function, compiled = ROUTINES[name], ix.jit(ROUTINES[name])
    got, expected = compiled(*args), function(*args)
    if name == "argsort":  # NumPy's default leaves the order of ties open
        got, expected = (np.take_along_axis(args[0], order, -1) for order in (got, expected))
    np.testing.assert_allclose(got, expected, atol=1e-2 if "@" in name else 0)
    turns = []
    for _ in range(_TURNS):
        time.sleep(_BLAS_SPINS * ("@" in name))
        turns.append([median_time(partial(each, *args), 0.08) for each in (compiled, function)])
    ours, theirs = np.median(turns, axis=0)
    return milliseconds(theirs), milliseconds(ours), ratio(ours / theirs)


def main():
    keep_memory_mapped()
    words, rows = [word for word in sys.argv[1:] if word != "--write"], []
    for name, dtype, *shapes in CASES:
        labels = [f"`{name}`", dtype, ", ".join("\N{MULTIPLICATION SIGN}".join(map(str, shape)) for shape in shapes)]
        if all(word in " ".join(labels) for word in words):
            rows.append([*labels, *measure(name, dtype, *shapes)])
    header = ["routine", "dtype", "shapes", "NumPy, ms", "ixir, ms", "share of NumPy's time"]
    publish("routines", table(header, rows), "--write" in sys.argv)


if __name__ == "__main__":
    main()
