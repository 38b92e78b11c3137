"""`jit(fallback=True)`: Python's outcome, with what can be compiled still compiled."""

import contextlib
import heapq
import logging
import math
import pickle
import random
import threading
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pytest
from support.falling_back import assert_like_python, eager_pieces, falling_back, marks

import ixir as ix

COMPILED, PYTHON = "compiled", "Python"


def values(n=12):
    return np.sin(np.arange(n) * 1.7)


def shortest_paths(x):
    weights = np.abs(x[:, None] - x[::-1]) + 0.1
    distance = np.full(len(x), np.inf)
    distance[0], heap = 0, [(0.0, 0)]
    while heap:
        far, u = heapq.heappop(heap)
        for v in np.flatnonzero(far + weights[u] < distance):
            distance[v] = far + weights[u, v]
            heapq.heappush(heap, (distance[v], v))
    return distance


def counted_signs(x):
    x *= 2
    return Counter("+" if v > 0 else "-" for v in x), {int(v) for v in x}


def merge_sort(x):
    if len(x) < 2:
        return x
    pivot = x[0]
    return np.concatenate([merge_sort(x[x < pivot]), x[x == pivot], merge_sort(x[x > pivot])])


def sent_to(x):
    def averages():
        total = count = 0
        while True:
            total += yield total / max(count, 1)
            count += 1

    generator = averages()
    next(generator)
    return [str(generator.send(v)) for v in np.cumsum(x)]


def closures_share_variables(x):
    total, names = 0.0, []

    def note():
        nonlocal total
        names.append(f"{total:.3f}".lstrip("0"))
        total += 1

    for v in x:
        total += v * v
        note()
    return total, names, (lambda: total)()


def handlers(x):
    events = []
    for k in (1, 40, 2):
        try:
            x[:3] += 1
            x[k] = math.log(x[k] - 1.5)
        except IndexError as error:
            events.append(str(error))
        except ValueError:
            continue
        else:
            events.append(k)
        finally:
            x[-1] += 1
    return events


@contextlib.contextmanager
def doubled(x):
    x *= 2
    try:
        yield len(str(x[0]))
    finally:
        x /= 2


def managed(x):
    with doubled(x) as digits, contextlib.suppress(IndexError):
        x += digits
        x[np.array([1, 99])] = 0
    return x


def long_integers(x):
    product = 1
    for v in x:
        product *= int(abs(v) * 1e6) + 2
    return product


def fails_halfway(x):
    x[:4] = 7
    print("before", x[0])
    for k in range(20):
        x[k] += np.random.rand()
    print("never")


def draws(x):
    rng = np.random.default_rng(3)
    for k in range(len(x)):
        x[k] += rng.normal() + random.random()
    label = str(rng.choice(["a", "b"]))
    x += np.random.normal(size=len(x))
    return label, rng.random()


def unbound(x):
    if x[0] > 5:
        y = str(x[1])
    x += 1
    return y


def deleted(x):
    y = x + 1
    name = repr(y)
    del y
    return name, sorted(locals())


class Base:
    def step(self, x):
        x[1:] += x[:-1]
        return f"{x[-1]:.2f}".split(".")


@dataclass
class Solver(Base):
    history: list = field(default_factory=list)

    def step(self, x):
        x *= 0.5
        self.history.append(super().step(x))

    def __call__(self, x):
        for _ in range(3):
            self.step(x)
        return self


def methods(x):
    return Solver()(x)


@pytest.mark.parametrize(
    "function",
    [
        *(shortest_paths, counted_signs, merge_sort, sent_to, closures_share_variables, handlers, managed),
        *(long_integers, fails_halfway, draws, unbound, deleted, methods, lambda x: str(x + 1).split()),
    ],
)
def test_the_outcome_is_pythons(function):
    with eager_pieces():
        assert_like_python(function, lambda: [values()], calls=3, rtol=1e-14)
    assert_like_python(function, lambda: [values()], rtol=1e-14)


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.ma.masked_less(values(), 0),
        lambda: np.array([1, 2], object),
        lambda: np.array(["2001-01-01"], "M8[D]") - np.datetime64("2000-01-01"),
        lambda: np.ones((2, 2)).view(np.matrix),
    ],
)
def test_arguments_that_ixir_cannot_take(make):
    with eager_pieces():
        assert_like_python(lambda x: repr(x * 2), lambda: [make()])


def ridges(image):
    out = np.zeros_like(image)
    for i in range(1, len(image) - 1):
        if image[i] >= max(image[i - 1], image[i + 1]):
            out[i] = image[i]
    return out


def described(image):
    name = str(image[0])[:3]
    return name, ridges(image)


def pipeline(images):
    found = {}
    for image in images:
        name, lines = described(image)
        found[name] = lines
    return found


def test_the_hot_loop_is_found_two_calls_down():
    jitted = assert_like_python(pipeline, lambda: [[values(500), values(500)[::-1].copy()]], native=True)
    marked = marks(jitted)
    assert marked["return name, ridges(image)"] == COMPILED
    assert "out[i] = image[i]" in jitted.explain().partition("kernel")[2]
    assert marked["name = str(image[0])[:3]"] == marked["found[name] = lines"] == PYTHON
    assert jitted.cache_info().misses == 1


def relax(u, log):
    for step in range(30):
        u[1:-1] = (u[2:] + u[:-2]) / 2
        u *= 0.999
        if step % 10 == 0:
            log.write(f"{step} {u.max():.4f}".encode())


def test_the_body_of_a_python_loop_is_compiled_once():
    class Log(list):
        write = list.append

    jitted = assert_like_python(relax, lambda: [values(50_000), Log()], native=True)
    assert marks(jitted)["u *= 0.999"] == COMPILED
    assert marks(jitted)["for step in range(30):"] == PYTHON
    assert jitted.cache_info().misses <= 2
    assert jitted.cache_info().hits >= 58


def test_a_stored_string_is_not_blamed_on_the_statement_before_it():
    def cool(u, log):
        for step in map(int, "01234"):
            u *= 0.5
            if step % 2:
                log.append(f"{u.max():.3f}")
            len(str(u[0]))

    def cool_and_log(u, log):
        for step in range(5):
            len(str(u[0]))
            u *= 0.5
            log.append(f"{step}: {u.max():.3f}")

    for function in (cool, cool_and_log):
        assert marks(assert_like_python(function, lambda: [values(100_000), []]))["u *= 0.5"] == COMPILED


def test_a_loop_that_draws_is_compiled_and_draws_once():
    def walk(rng, n):
        x = 0.0
        for _ in range(n):
            x = 0.9 * x + rng.normal()
        return str(x)[:8]

    jitted = assert_like_python(walk, lambda: [np.random.default_rng(0), 5000], native=True)
    assert marks(jitted)["x = 0.9 * x + rng.normal()"] == COMPILED


def test_a_function_that_compiles_whole_is_one_program():
    jitted = assert_like_python(ridges, lambda: [values(500)])
    assert set(marks(jitted).values()) == {COMPILED}
    assert jitted.cache_info()[:2] == (1, 1)


def test_what_would_not_pay_is_not_compiled_until_it_is_larger():
    jitted = falling_back(lambda x: str(np.sqrt(x * x + 1).sum())[:5])
    with pytest.warns(RuntimeWarning, match="ran in Python"):
        jitted(values(3))
    assert jitted.cache_info().misses == 0

    def norm(x):
        total = np.sqrt(x * x + 1).sum()
        return str(total)[:5]

    jitted = assert_like_python(norm, lambda: [values(3)])
    assert jitted.cache_info().misses == 0
    assert "too little work" in jitted.explain()
    assert jitted(values(100_000)) == norm(values(100_000))
    assert jitted.cache_info().misses == 1


def test_a_function_of_which_nothing_compiled_warns_once():
    jitted = ix.jit(lambda x: str(x).upper(), fallback=True)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert jitted(np.array([np.nan])) == jitted(np.array([np.nan])) == "[NAN]"
    assert [(one.category, one.filename) for one in caught] == [(RuntimeWarning, __file__)]


def test_explain_gives_each_reason():
    with eager_pieces():
        jitted = assert_like_python(described, lambda: [values()])
    (line,) = (line for line in jitted.explain().splitlines() if "name = str" in line)
    assert "<- ixir cannot compile" in line


def test_a_traceback_shows_the_users_lines():
    def inner(x):
        x += 1
        return x[int(x[0]) + 99]

    def outer(x):
        name = str(x[0]).strip("0")
        return name, inner(x)

    with eager_pieces(), pytest.raises(IndexError) as caught:
        falling_back(outer)(x := np.zeros(4))
    lines = [frame.line for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__]
    assert lines[-2:] == ["return name, inner(x)", "return x[int(x[0]) + 99]"]
    assert caught.value.__context__ is None
    assert x.tolist() == [1] * 4


def test_logs_and_warnings_come_on_every_call(caplog):
    def noisy(x):
        x += 1
        logging.getLogger("user").warning("sum %s", x.sum())
        warnings.warn("careful", FutureWarning, stacklevel=1)

    jitted, x = falling_back(noisy), np.zeros(2)
    with eager_pieces(), pytest.warns(FutureWarning) as caught:
        jitted(x), jitted(x)
    assert caplog.messages == ["sum 2.0", "sum 4.0"]
    assert len(caught) == 2


def test_a_piece_that_would_always_compile_again_is_left_to_python():
    def prefixes(x):
        found = []
        for k in range(40):
            mode = f"mode {k}"
            total = x.sum() * len(mode + "!")
            found.append(str(total)[:4])
        return found

    with eager_pieces():
        assert assert_like_python(prefixes, lambda: [values()]).cache_info().misses <= 8


def test_threads_share_one_function():
    jitted, results = falling_back(described), []
    threads = [threading.Thread(target=lambda: results.append(jitted(values(300)))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    name, lines = described(values(300))
    assert [(ours, theirs.tolist()) for ours, theirs in results] == [(name, lines.tolist())] * 4


def test_the_argument_survives_pickling():
    restored = pickle.loads(pickle.dumps(ix.jit(described, fallback=True)))
    assert restored(values(500))[0] == "0.0"


def test_the_default_is_strict_and_mentions_the_argument():
    with pytest.raises(ix.TraceError, match="fallback=True"):
        ix.jit(shortest_paths)(values())
