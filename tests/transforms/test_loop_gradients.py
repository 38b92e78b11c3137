"""Reverse mode through every kind of loop: its answers, and the memory that it plans."""

import math

import numpy as np
import pytest
from support.harness import ALL_BACK_ENDS
from support.transform_oracles import assert_close, finite_differences, interpreted

import ixir as ix
from ixir.runners.memory import can_map_sparsely


def newton(x):
    root = x.copy()
    while abs(root * root - x).max() > 1e-13:
        root = (root + x / root) / 2
    return root.sum()


def first_passage(x):
    level = 0.0
    for i, step in enumerate(x):
        if i % 3 == 1:
            continue
        level += step * np.cos(level)
        if level > 1.2:
            return level * i
    return level


def newton_for_each(x):
    out = np.zeros_like(x)
    for i in range(len(x)):
        root = 1 + out[i - 1]
        while abs(root * root - x[i]) > 1e-13:
            root = (root + x[i] / root) / 2
        out[i] = root * (1 + out[i - 1] / 9)
    return out.sum()


def insertion_sort(x):
    x = np.sin(7 * x)
    for i in range(1, len(x)):
        j = i
        while j > 0 and x[j - 1] > x[j]:
            x[j - 1], x[j] = x[j] * 1.01, np.tanh(x[j - 1])
            j -= 1
    return x @ np.arange(len(x))


def warping(x):
    d = np.zeros((len(x) + 1, len(x) + 1))
    for i in range(len(x)):
        for j in range(len(x)):
            if abs(i - j) < 4:
                d[i + 1, j + 1] = (x[i] - j / 9) ** 2 + np.tanh(d[i, j] * d[i, j + 1]) + d[i + 1, j] / 2
            elif d[i, j] > 0.3:
                d[i + 1, j + 1] = d[i, j] ** 2 / 9
    return d.sum()


def relaxation(x):
    u, change = np.outer(x, x), 1.0
    while change > 1e-2:
        change = 0.0
        for i in range(1, len(x) - 1):
            for j in range(1, len(x) - 1):
                new = np.sin(u[i - 1, j] + u[i, j + 1]) / 4
                change, u[i, j] = max(change, abs(new - u[i, j])), new
    return (u * u).sum()


def mean_field(x):
    x = x.copy()
    for i in range(len(x)):
        if x[i] > 0.4:
            x[[i, i // 2]] = np.tanh((x * x).mean())
        else:
            x[i] *= x.max()
    return (x * x).sum()


def cholesky(x):
    a = np.outer(x, x) + np.eye(len(x))
    for i in range(len(x)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])
    return a.sum()


def sparse_sweep(x):
    starts, y = np.cumsum(np.arange(len(x) + 1) % 3), x.copy()
    for i in range(len(x)):
        for k in range(starts[i], starts[i + 1]):
            y[i] += y[k * 7 % len(x)] * y[i] / 5
    return y.sum()


def scaling_at(x):
    y = x.copy()
    for i in range(1, len(x)):
        np.multiply.at(y, i, y[i - 1] + 0.5)
    return y.sum()


def recurrent(x):
    h, out = np.zeros(len(x)), np.empty((9, len(x)))
    for t in range(9):
        out[t] = h = np.tanh(np.outer(x, x - 0.5) @ h + x)
    return (out * out).sum()


SIZES = {
    **dict.fromkeys([newton, first_passage, relaxation, recurrent], 10),
    **dict.fromkeys([newton_for_each, sparse_sweep, scaling_at], 50),
    insertion_sort: 30,
    warping: 10,
    mean_field: 30,
    cholesky: 14,
}
COMPILED = [(warping, "fused"), (mean_field, "fused"), (relaxation, "stablehlo"), (newton, "stablehlo")]


def start(n, seed=0):
    return np.random.default_rng(seed).uniform(0.2, 0.9, n)


@pytest.mark.parametrize(("function", "back_end"), [*((f, "interpreter") for f in SIZES), *COMPILED])
def test_both_modes_against_differences(function, back_end):
    x, direction = start(SIZES[function]), start(SIZES[function], 1)
    both = ALL_BACK_ENDS[back_end](lambda x: (ix.value_and_grad(function)(x), ix.jvp(function, [x], [direction])))
    (value, gradient), (again, slope) = both(x)
    assert_close([value, again, slope], [function(x), function(x), gradient @ direction], 1e-10)
    assert_close(slope, (function(x + 1e-7 * direction) - function(x - 1e-7 * direction)) / 2e-7, 1e-5)


@pytest.mark.parametrize(("function", "size"), [(newton, 3), (first_passage, 8), (mean_field, 30), (warping, 6)])
def test_second_derivatives_and_batches(function, size):
    xs, direction, gradient = start((2, size)), start(size, 1), ix.grad(function)

    def every_way(xs):
        twice = ix.grad(lambda x: gradient(x) @ direction)(xs[0]), ix.jvp(gradient, [xs[0]], [direction])[1]
        return ix.vmap(gradient)(xs), ix.grad(lambda xs: ix.vmap(function)(xs).sum())(xs), *twice

    of_each, of_all, reverse, forward = interpreted(every_way)(xs)
    assert_close([of_all, reverse], [of_each, forward], 1e-9)
    assert_close([of_each[1]], finite_differences(function, [xs[1]]), 1e-5)


def largest(function, *args):
    graph = ix.trace(ix.grad(function), *args)._function.graph
    return max(math.prod(getattr(d, "bound", d) for d in x.shape) for node in graph.walk() for x in node.results)


@pytest.mark.parametrize(("function", "most"), [(warping, 501**2), (mean_field, 2 * 500), (cholesky, 500**2)])
def test_no_array_is_saved_whole_in_each_iteration(function, most):
    assert largest(function, start(500)) <= most


def test_the_forward_loop_runs_once():
    graph = ix.trace(ix.value_and_grad(recurrent), start(20))._function.graph
    assert [node.op.name for node in graph.nodes].count("loop") == 2


def test_a_record_grows_as_it_is_written_and_the_writes_happen_once():
    def decay(x, calls):
        calls[0] += 1
        y = x * 1
        while y > 0.5:
            y = y * y**1e-3 - 1e-4
        return y

    calls, gradient = np.zeros(1), ix.grad(decay)
    found = gradient(np.float64(0.999), calls)
    assert_close(found, ix.jvp(lambda x: decay(x, np.zeros(1)), [0.999], [1.0])[1], 1e-9)
    assert calls == 1 and gradient.cache_info().misses == (1 if can_map_sparsely() else 2)


def test_float16_sums_in_float32_across_iterations():
    def function(w, n):
        total = np.float32(0)
        for i in range(n):
            total += w[i % 2] + w.sum()
        return total

    assert_close(ix.grad(function)(np.ones(2, np.float16), np.array(6000)), np.full(2, 9000, np.float16), 1e-3)


@pytest.mark.parametrize(
    "slope",
    [
        ix.grad,
        ix.jacfwd,
        ix.jacrev,
        lambda f: ix.grad(ix.checkpoint(f)),
        lambda f: lambda x, rng: ix.jvp(lambda x: f(x, rng), [x], [1.0])[1],
        lambda f: lambda x, rng: ix.vjp(lambda x: f(x, rng), x)[1](1.0)[0],
    ],
    ids=["grad", "jacfwd", "jacrev", "checkpoint", "jvp", "vjp"],
)
def test_no_derivative_draws_or_prints_again(slope, capsys):
    def walk(x, rng):
        level = rng.random()
        for _ in range(3):
            for _ in range(2):
                level = level * np.exp(x * rng.standard_normal())
            print("step")
        return level

    rng, same = np.random.default_rng(0), np.random.default_rng(0)
    first, total = same.random(), same.standard_normal(6).sum()
    assert_close(slope(walk)(0.3, rng), first * total * np.exp(0.3 * total))
    assert rng.random() == same.random() and capsys.readouterr().out == "step\n" * 3
