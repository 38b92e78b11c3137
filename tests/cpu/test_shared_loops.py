"""Python loops whose trips the threads share: which do, their bits, their first error, and Ctrl-C in them."""

import os
import random
import sys

import numpy as np
import pytest
from support.harness import check
from support.processes import output_of

import ixir as ix
from ixir.dialect_emitters.kernels.independence import Dependent, independent_updates
from ixir.frontend.ir.primitives import Loop

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def three_threads():
    before = ix.get_num_threads()
    ix.set_num_threads(3)
    yield
    ix.set_num_threads(before)


def is_shared(function, *args):
    return "none depends on another" in ix.trace(function, *args).explain()


def nearest(points):
    out = np.empty(len(points))
    for i in range(len(points)):
        best = np.inf
        for j in range(len(points)):
            if i != j:
                best = min(best, abs(points[i, 0] - points[j, 0]))
        out[i] = best
    return out


def distances(points):
    table = np.zeros((len(points), len(points)))
    for i in range(len(points)):
        for j in range(i + 1, len(points)):
            table[i, j] = table[j, i] = np.sqrt(((points[i] - points[j]) ** 2).sum())
    return table


def eliminated(a):
    for k in range(len(a)):
        for i in range(k + 1, len(a)):
            a[i, k:] -= a[i, k] / (a[k, k] + len(a)) * a[k, k:]


def stepped(a):
    old, new = a.ravel().copy(), np.zeros(a.size)
    for _ in range(3):
        for i in range(1, a.size - 1):
            new[i] = old[i - 1] - old[i + 1] if old[i] > 0.3 else old[i] * 2
        old, new = new, old
    return old


def with_arrays_of_its_own(a):
    for i, row in enumerate(a):
        low, high = np.sort(row), row * 2
        for _ in range(i % 3):
            low, high = high[::-1] + 1, low
        row[:] = low - low[low > 0.5].size


def in_blocks(a):
    for start in range(0, len(a), 4):
        a[start : start + 4] = a[start : start + 4, :40] @ np.ones((40, a.shape[1]))


def collatz(a):
    steps = np.zeros(a.size, int)
    for i in range(9000):
        n = i + 1
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps[i] += 1
    return steps


@pytest.mark.parametrize(
    "function", [nearest, distances, eliminated, stepped, with_arrays_of_its_own, in_blocks, collatz]
)
def test_independent_trips(function):
    a = rng.random((300, 300))[:, : 100 if function is collatz else None]
    check(function, a, back_ends=["fused"], rtol=1e-9, atol=1e-12)
    assert is_shared(function, a)


def test_the_bits_do_not_depend_on_the_threads():
    points, jitted, seen = rng.random((401, 19), np.float32), ix.jit(distances), set()
    for threads in (1, 2, 7):
        ix.set_num_threads(threads)
        seen.add(jitted(points).tobytes())
    assert len(seen) == 1


def running(a):
    for i in range(1, len(a)):
        a[i] += a[i - 1]


def total(a):
    result = 0.0
    for row in a:
        result += (row - result).sum()
    return result


def wrapping(a):
    for i in range(-5, len(a)):
        a[i] *= 2


def scattered(a):
    for i in range(len(a)):
        a[int(a[i, 0])] *= 0.5


def with_one_scratch_row(a):
    scratch = np.zeros(a.shape[1])
    for i in range(len(a)):
        scratch[: i + 1] = a[i, : i + 1]
        a[i] = scratch[::-1]


def printing(a):
    for i in range(len(a)):
        a[i] *= 2
        print(i)


@pytest.mark.parametrize("function", [running, total, wrapping, scattered, with_one_scratch_row, printing])
def test_dependent_trips_keep_their_order(function):
    assert not is_shared(function, np.zeros((999, 999)))


def looked_up(table, places, counts, out):
    for i in range(len(places)):
        for j in range(places.shape[1]):
            counts[i] += 1
            out[i] = table[places[i, j]] + out[i]


@pytest.mark.parametrize("bad", [[], [0], [1999], [1500, 700, 701], range(3, 2000)])
def test_the_first_error_is_raised_with_only_the_writes_before_it(bad):
    places = rng.integers(0, 9, (2000, 200))
    places[bad, 100] = 10 + np.array(bad, int)
    args = rng.random(9), places, np.arange(2000), np.zeros(2000)
    assert is_shared(looked_up, *args)
    check(looked_up, *args, back_ends=["fused"], raises=IndexError if bad else None)
    if bad:
        with pytest.raises(IndexError, match=f"index {10 + min(bad)} is out"):
            ix.jit(looked_up)(*args)


ENDLESS = """
import os, signal, threading

@ix.jit
def search(starts, table):
    out = np.zeros(len(starts), int)
    for i in range(len(starts)):
        place = starts[i]
        while place:
            place = table[place]
        out[i] = place
    return out

ix.set_num_threads(3)
table, starts = np.array([0, 1, 0]), np.full(50_000, 2)
search(starts, table)
assert "none depends" in search.explain()
starts[20_000:], starts[19_999] = 1, 3
try:
    search(starts, table)
except IndexError:
    print("error")
signal.signal(signal.SIGINT, signal.default_int_handler)
for endless in (slice(None), 0, 25_000, -1):
    starts[:], starts[endless] = 2, 1
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        search(starts, table)
    except KeyboardInterrupt:
        print("stopped")
print(search(np.full(50_000, 2), table).sum())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_an_error_or_ctrl_c_stops_trips_that_would_never_end(tmp_path):
    (file := tmp_path / "endless.py").write_text(ENDLESS)
    assert output_of("exec(compile(open(sys.argv[1]).read(), sys.argv[1], 'exec'))", file).split() == [
        "error",
        *["stopped"] * 4,
        "0",
    ]


def random_loop(draw):
    def position():
        return draw.choice(
            [
                "i",
                "i",
                "i",
                "i + 1",
                "2 * i",
                "2 * i + 1",
                "k",
                "j",
                "i + 1 + j",
                "3 * i + j",
                "19 - i",
                "i - 2",
                "0",
                "i + k",
            ]
        )

    def access():
        axes = (draw.choice([p := position(), p, p, f"{p}:{p} + 2", ":"]) for _ in range(2))
        return f"{draw.choice('aab')}[{', '.join(axes)}]"

    lines = [
        f"{access()} = {draw.choice(['0', access() + '.sum()'])} % 1000 + 7 * i + j"
        for _ in range(draw.choice([1, 1, 2]))
    ]
    body = "\n            ".join(lines)
    return f"""
def loop(a, b, k):
    k = k % 3
    for i in ORDER(range({draw.choice(["12", "k + 1, 12", "0, 20, 2"])})):
        for j in range({draw.choice(["3", "k + 1"])}):
            {body}
"""


def test_trips_that_are_found_independent_give_the_same_in_any_order(tmp_path):
    draw, found = random.Random(0), 0
    for number in range(int(os.environ.get("IXIR_FUZZ_PROGRAMS", "60"))):
        source, start = random_loop(draw), rng.integers(0, 999, (2, 64, 64))
        functions = []
        for order in ("", "reversed"):
            (file := tmp_path / f"loop{number}{order}.py").write_text(source.replace("ORDER", order))
            exec(compile(file.read_text(), file, "exec"), names := {})
            functions.append(names["loop"])
        graph = ix.trace(functions[0], *(x.copy() for x in start), 1)._function.graph
        try:
            independent_updates(next(node for node in graph.nodes if isinstance(node.op, Loop)))
        except Dependent:
            continue
        found += 1
        for k in range(3):
            forwards, backwards = start.copy(), start.copy()
            functions[0](*forwards, k), functions[1](*backwards, k)
            assert (forwards == backwards).all(), source
    assert found > 10
