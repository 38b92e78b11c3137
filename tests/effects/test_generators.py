"""Generators wherever a program has them: in loops, after errors, under transforms and across threads."""

import copy
import random
import threading
from random import gauss

import numpy as np
import pytest
from numpy.random import default_rng, randn
from support.effects import ON_CPU, assert_same_effects

import ixir as ix

SHARED = default_rng(1)


def seeded():
    return (np.linspace(0, 1, 6), default_rng(2))


def metropolis(spins, beta):
    n = len(spins)
    for _ in range(200):
        i, j = np.random.randint(0, n), np.random.randint(0, n)
        around = spins[(i + 1) % n, j] + spins[i - 1, j] + spins[i, (j + 1) % n] + spins[i, j - 1]
        if around * spins[i, j] <= 0 or np.random.rand() < np.exp(-2 * beta * spins[i, j] * around):
            spins[i, j] *= -1


def test_a_loop_of_scalar_draws_stays_a_loop_and_needs_no_python():
    assert_same_effects(metropolis, lambda: (np.ones((4, 4), int), 0.3))
    program = ix.trace(metropolis, np.ones((4, 4), int), 0.3)
    assert "stays a loop" in program.explain() and "ixir_call_python" not in program.mlir(fuse=True)


def unused_and_equal_draws(x, rng):
    rng.random()
    rng.poisson(x)
    for _ in range(9):
        rng.normal()
    return rng.random() - rng.random()


def darts(x, rng):
    hits = 0
    for _ in range(50):
        hits += random.random() ** 2 + random.uniform(-1, 1) ** 2 < 1
    return 4 * hits / 50


def rejection_sampling(x, rng):
    while (z := rng.standard_normal()) < 1.5:
        x[rng.integers(len(x))] += randn() + gauss(0, 1)
    return z


def markov_chain(x, rng):
    moves, state, path = np.array([[0.1, 0.9], [0.6, 0.4]]), 0, []
    for _ in range(20):
        state = rng.choice(2, p=moves[state])
        path.append(state)
    random.shuffle(path)
    return path, random.choice(path)


def walk_on_a_grid(x, rng):
    east = north = 0
    for _ in range(30):
        step = random.choice(["N", "S", "E", "W"])
        if step == "N":
            north += 1
        elif step == "E":
            east += 1
        dx, dy = random.choice([(0, 1), (-1, 0)])
        east, north = east + dx, north + dy
    return east, north


def minibatches(x, rng):
    for _ in range(6):
        order = np.random.permutation(len(x))
        x[order[:2]] -= 0.1 * x[order[2:4]] + np.random.randn(2) * rng.binomial(1, 0.5, 2)


def made_inside(x, rng):
    for k in range(6):
        x[k] = default_rng(k).random() + np.random.RandomState(k).randn() + random.Random(k).random()
    own = np.random.Generator(np.random.Philox(np.random.SeedSequence(x.argmax())))
    first, second = own.spawn(2)
    return own.random(), first.random(), second.random(), default_rng(rng).random(), copy.deepcopy(rng).random()


def chosen_by_data(x, rng):
    other = default_rng(3) if x[1] > 0 else rng
    return other.random(), (rng if x[0] > 0 else other).random(), isinstance(other, np.random.Generator)


def global_functions(x, rng):
    np.random.seed(x.argmax())
    random.seed(4)
    return np.random.ranf(), np.random.sample(2), np.random.random(), np.random.random_sample(), random.random()


def outgrows_its_capacity(x, rng):
    hits = []
    print("start", random.random())
    while len(hits) < 1100:
        if np.random.randint(3):
            hits.append(rng.integers(6))
        if len(hits) % 500 == 0:
            print(len(hits), np.random.randn())
    return sum(hits)


@pytest.mark.parametrize(
    "function",
    [
        unused_and_equal_draws, darts, rejection_sampling, markov_chain, walk_on_a_grid, minibatches, made_inside,
        chosen_by_data, global_functions,
    ],
)  # fmt: skip
def test_programs(function):
    assert_same_effects(function, seeded, back_ends=None if function is rejection_sampling else ON_CPU[:2])


def test_a_call_that_runs_again_repeats_no_effect():
    assert_same_effects(outgrows_its_capacity, seeded, back_ends=["fused"])


def test_a_call_that_runs_again_keeps_the_systems_seed(capsys, monkeypatch):
    monkeypatch.setattr("ixir.runners.can_map_sparsely", lambda: False)

    def function():
        rng, items = default_rng(), []
        print(first := rng.random())
        while len(items) < 1100 + first:
            items.append(first)
        return first

    jitted = ix.jit(function)
    results = [jitted(), jitted()]
    assert [*map(float, capsys.readouterr().out.split())] == results and results[0] != results[1]
    assert jitted.cache_info().misses > 1


class Dropout:
    def __init__(self):
        self.rng, self.calls, self.last = default_rng(4), 0, None

    def __call__(self, x, position):
        self.calls += 1
        self.last = self.rng.random() + np.random.randn() + default_rng(1).random()
        print("before")
        return x[position] * (self.rng.random(x.shape) < 0.5)


@pytest.mark.parametrize("dialect", ["linalg", "stablehlo"])
def test_after_an_error_just_the_earlier_effects_have_happened(dialect, capsys):
    seen = []
    for call in (Dropout.__call__, ix.jit(Dropout.__call__, dialect=dialect)):
        np.random.seed(0)
        layer = Dropout()
        result = call(layer, np.ones(4), np.array([1]))
        with pytest.raises(IndexError, match="index 7 is out of bounds"):
            call(layer, np.ones(4), np.array([7]))
        seen.append((result.tolist(), layer.calls, layer.last, layer.rng.random(), randn(), capsys.readouterr().out))
    assert seen[0] == seen[1]


def test_a_callbacks_error_keeps_the_earlier_writes_and_changes():
    def function(x, rng, log):
        for k in range(len(x)):
            x[k] = rng.random()
        log["first"] = rng.random()
        return rng.poisson(-x), rng.random()

    assert_same_effects(function, lambda: (*seeded(), {}), raises=ValueError)


def test_any_error_of_a_draw_keeps_the_earlier_changes():
    def function(x, rng, log):
        log["first"] = rng.random()
        return random.expovariate(x[0].item())

    assert_same_effects(function, lambda: (*seeded(), {}), raises=ZeroDivisionError, back_ends=ON_CPU[:1])


def test_each_call_finds_its_own_generator(monkeypatch):
    jitted = ix.jit(lambda rng: rng.random() + SHARED.integers(100))
    for bits in (np.random.PCG64, np.random.MT19937, np.random.SFC64):
        monkeypatch.setitem(globals(), "SHARED", default_rng(7))
        assert jitted(np.random.Generator(bits(3))) == np.random.Generator(bits(3)).random() + default_rng(7).integers(
            100
        )
    assert jitted.cache_info().misses == 1
    twice, rng, same = ix.jit(lambda a, b: (a.random(), b.random())), default_rng(0), default_rng(0)
    for other in (rng, np.random.Generator(rng.bit_generator)):
        assert twice(rng, other) == (same.random(), same.random())


def test_a_generator_outlives_the_call():
    def function(seed, given):
        rng = default_rng(seed)
        rng.random()
        return rng, given

    jitted, given = ix.jit(function), default_rng(0)
    for seed in (1, 2):
        rng, returned = jitted(seed, given)
        assert returned is given and rng.random() == default_rng(seed).random(2)[1]
    assert jitted.cache_info().misses == 1


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x, rng: rng.bytes(3), "Generator.bytes"),
        (lambda x, rng: rng.spawn(2), "spawn"),
        (lambda x, rng: (rng.random(), input()), "input"),
        (lambda x, rng: {rng.integers(3): 2}, "depends on"),
        (lambda x, rng: np.random.get_state()[1], "state"),
        (lambda x, rng: random.SystemRandom().random(), "SystemRandom"),
        (lambda x, rng: random.getrandbits(64), "63 bits"),
        (lambda x, rng: ix.grad(lambda v: rng.gamma(v).sum())(x), "Generator.gamma"),
    ],
)
def test_a_refusal_draws_nothing(function, named):
    x, rng = seeded()
    with pytest.raises(ix.TraceError, match=named):
        ix.jit(function)(x, rng)
    assert rng.random() == seeded()[1].random()


def test_tracing_draws_nothing_and_other_targets_refuse_by_name(tmp_path):
    x, rng = seeded()
    program = ix.trace(lambda x, rng: x + rng.random(), x, rng)
    for export in (
        program.mlir,
        program.ptx,
        lambda: program.save(tmp_path / "out"),
        lambda: program.compile(device="xla"),
    ):
        with pytest.raises(ix.TraceError, match=r"Generator\.random"):
            export()
    assert program.compile()(x, rng)[0] == seeded()[1].random()


def test_a_handler_for_a_draws_error_is_refused():
    def function(x, rng):
        try:
            return rng.poisson(x)
        except ValueError:
            return 0

    with pytest.raises(ix.TraceError, match="try"):
        ix.jit(function)(*seeded())


def test_under_vmap_the_examples_draw_in_turn(capsys):
    def one(row, rng):
        row += rng.random()
        print(row)
        return row.sum() * rng.normal(size=2), rng.poisson(3)

    def looped(x, rng):
        return tuple(map(np.array, zip(*[one(row, rng) for row in x])))

    seen = []
    for function in (looped, ix.vmap(one, in_axes=(0, None))):
        x, rng = np.arange(6.0).reshape(3, 2), default_rng(0)
        seen.append(([part.tolist() for part in function(x, rng)], x.tolist(), rng.random(), capsys.readouterr().out))
    assert seen[0] == seen[1]


def test_under_grad_each_effect_happens_once(capsys):
    def price(volatility, rng):
        level = np.ones(3)
        for day in range(8):
            level = level * np.exp(rng.normal(0, volatility, 3))
            print(day)
        return (level * rng.choice([1.0, 2.0])).sum()

    rng, same = default_rng(0), default_rng(0)
    slope = ix.grad(price)(0.1, rng)
    assert capsys.readouterr().out.split() == [*"01234567"]
    total = same.standard_normal((8, 3)).sum(0)
    np.testing.assert_allclose(slope, (total * np.exp(0.1 * total)).sum() * same.choice([1.0, 2.0]))
    assert rng.random() == same.random()


def test_under_fallback_a_failed_run_is_drawn_again_by_python():
    def function(x, rng):
        first = rng.random()
        return first + x[rng.integers(7, 9)]

    x, rng = seeded()
    with pytest.raises(IndexError):
        ix.jit(function, fallback=True)(x, rng)
    with pytest.raises(IndexError):
        function(x, same := seeded()[1])
    assert rng.random() == same.random()


def test_threads_that_share_a_generator_get_each_number_once():
    jitted, rng, results = ix.jit(lambda rng: (rng.random(50_000), rng.poisson(0))[0]), default_rng(0), []
    jitted(default_rng(1))
    threads = [threading.Thread(target=lambda: results.extend(jitted(rng) for _ in range(5))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(np.sort(np.concatenate(results)), np.sort(default_rng(0).random(1_000_000)))
