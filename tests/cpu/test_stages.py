"""Each stage of the CPU's schedule gives its reason in `explain()`, and shows its work in a dump."""

import numpy as np
import pytest

import ixir as ix
from ixir.dialect_emitters.cpu.schedule import STAGES


def floats(*shape):
    return ix.Spec(shape, "float32")


def integers(*shape):
    return ix.Spec(shape, "int64")


def shares(x):
    parts = [x / 2**power for power in range(6)]
    return sum([part - part.max(-1, keepdims=True) for part in parts])


def add_at(x, i):
    np.add.at(x, i, 1)


def unrolled(x):
    for i in list(range(30)):
        x[i] *= i + 0.5


def by_rows(x):
    for row in x:
        row -= row.max()


def falling(points, steps):
    points = points.copy()
    for _ in range(steps):
        points[:, 2] -= points[:, 0]
    return points


# By stage: a program that it changes, and the start of its reason.
CASES = {
    "unswitch": (lambda x, y, i: np.where(i > 0, x, y), [floats(9999), floats(9999), integers()], "unswitched"),
    "feed masks": (lambda x: x[np.sin(x) > 0], [floats(10**5)], "fed"),
    "compact": (lambda x: x[x > 0], [floats(9999)], "compacted"),
    "fuse checks": (lambda x, i: x[i], [floats(99), integers(5000)], "fused check"),
    "radix": (np.argsort, [integers(10**4)], "a radix sort"),
    "narrow": (lambda x: x.astype(int).cumsum(0) * 0.5, [ix.Spec((999, 999), "uint8")], "narrowed"),
    "fit the stack": (shares, [floats(99, 60_000)], "rows recomputed"),
    "products": (lambda a: a @ a, [floats(64, 64)], "BLAS: 262144 multiplications"),
    "large products": (np.matmul, [floats(700, 700)] * 2, "NumPy's BLAS"),
    "share masks": (np.flatnonzero, [ix.Spec((1 << 20,), bool)], "in parts"),
    "split products": (lambda a: a.T @ a, [floats(10**5, 16)], "split product"),
    "peel": (lambda x: x + np.roll(x, 1), [floats(9999)], "peeled"),
    "interleave": (lambda x: np.stack([x, -x], 1), [floats(9999)], "interleaved"),
    "scan across rows": (lambda x: x.cumsum(0), [floats(99, 99)], "across rows"),
    "feed scans": (lambda x: np.exp(x).cumsum(), [floats(9999)], "fed"),
    "privatise": (add_at, [integers(10), integers(10**6)], "privatised"),
    "feed scatters": (lambda x, i: np.bincount(i, np.exp(x)), [floats(10**5), integers(10**5)], "fed"),
    "split reductions": (lambda x: x.max(), [floats(10**6)], "split: too few results for threads, so it combines 122"),
    "pack": (lambda x: x[:, :1] - x[:, 0], [floats(999, 3)], "packed"),
    "unroll": (lambda x: x.sum(0), [floats(9, 9999)], "unrolled"),
    "slide": (lambda x: np.convolve(x, x[:50], "valid"), [floats(999)], "sliding"),
    "reduce across rows": (lambda x: x.max(0), [floats(99, 99)], "across rows"),
    "tile": (lambda x: x + x.T, [floats(999, 999)], "tiled"),
    "strips": (lambda x: np.exp(x - x[0]), [floats(10**5, 3)], "in strips"),
    "tabulate": (lambda x, i: np.take(x, i, 1), [floats(999, 99), integers(50)], "tabulated"),
    "batch scatters": (lambda x, i: np.add.at(x, i * i % 7, np.exp(i / 9)), [floats(10), integers(999)], "batched"),
    "block sums": (lambda x: x.sum(), [floats(5000)], "summed in blocks"),
    "sparsify": (lambda x: np.where(x > 0, x**1.7, 0), [floats(10**5)], "sparse"),
    "stream": (lambda x: x + 1, [floats(10**7)], "streamed"),
    "share loops": (by_rows, [floats(999, 999)], "threaded from"),
    "bands": (lambda x: (x + 1, x - 1), [floats(10**6)], "in bands"),
    "planes": (falling, [floats(9999, 3), 99], "in planes"),
    "join": (lambda x: (x.min(), x.max()), [floats(999)], "joined"),
    "side by side": (lambda x, y: (x.cumsum(), y.cumsum()), [floats(10**6)] * 2, "side by side"),
    "lift constants": (unrolled, [floats(30, 99)], "constants lifted"),
    "threads": (lambda x: x + 1, [floats(10**6)], "threaded: about"),
    "prefetch": (lambda x, i: x[i], [floats(10**5, 64), integers(3000)], "prefetched"),
}


@pytest.mark.parametrize("stage", [stage for stage in STAGES if stage != "simplify loops"])
def test_a_reason_appears_at_its_stage(stage, tmp_path, monkeypatch):
    function, specs, reason = CASES[stage]
    program = ix.trace(function, *specs)
    monkeypatch.setenv("IXIR_DUMP", str(tmp_path))
    assert f"  - {reason}" in program.explain()
    first = next(file for file in sorted(tmp_path.glob("*/*.txt")) if f"# {reason}" in file.read_text())
    assert first.stem[3:].replace("-", " ") == stage


@pytest.mark.parametrize(
    ("function", "specs", "reason"),
    [
        (lambda x: x + 1, [floats(99)], "serial: about"),
        (lambda x: x.cumsum(), [floats(10**6)], "serial: its writes must keep their order"),
        (lambda x: x[x > 0] + 1, [floats(10**6)], "threaded where the run-time size is large"),
        (add_at, [floats(999, 64), integers(10**5)], "threaded: each thread owns some rows"),
        (lambda x: np.sort(x), [integers(99)], "serial: 99 records"),
        (lambda a: a @ a, [floats(128, 128)], "threaded: 2097152 multiplications"),
        (lambda a: a @ a, [floats(4, 4)], "no BLAS: loops do as well"),
        (lambda a: a @ a, [integers(64, 64)], "no BLAS: it has no routine for int64"),
    ],
)
def test_why_or_why_not(function, specs, reason):
    assert f"\n  - {reason}" in ix.trace(function, *specs).explain()


def test_a_dump_shows_loops_and_expressions(tmp_path, monkeypatch):
    program = ix.trace(lambda x: x[1:] * 2, floats(4, 8))
    monkeypatch.setenv("IXIR_DUMP", str(tmp_path))
    program.explain()
    (before,), (after,) = tmp_path.glob("*/*-plan.txt"), tmp_path.glob("*/*-simplify-loops.txt")
    assert "for i0 < 3 for i1 < 8:" in before.read_text()
    assert "for i0 < 24:" in after.read_text() and "b1[i0] = multiply(b0[i0 + 8], 2.0)" in after.read_text()
