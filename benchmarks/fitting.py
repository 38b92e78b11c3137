"""The gradients of three models that people fit, beside JAX's best form. With `--write`, the table goes to the docs.

ixir gets each model as plain NumPy. JAX gets every form that `forms_for_jax` has, and its fastest counts.
"""

import argparse
import importlib.util
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from timing import figure, keep_memory_mapped, median_time, milliseconds, publish, ratio, table, timed

import ixir as ix

GAMMA, FAR = 0.1, 1e30


def sigmoid(x, xp):
    return 1 / (1 + xp.exp(-x))


def cell(params, h, c, x, xp=np):
    n = h.shape[1]
    z = x @ params["input"] + h @ params["hidden"] + params["bias"]
    c = sigmoid(z[:, :n], xp) * c + sigmoid(z[:, n : 2 * n], xp) * xp.tanh(z[:, 2 * n : 3 * n])
    return sigmoid(z[:, 3 * n :], xp) * xp.tanh(c), c


def lstm(params, xs, targets):
    h, c, outputs = np.zeros_like(targets[0]), np.zeros_like(targets[0]), []
    for x in xs:
        h, c = cell(params, h, c, x)
        outputs.append(h)
    return ((np.stack(outputs) - targets) ** 2).mean()


def soft_minimum(a, b, c, xp=np):
    least = xp.minimum(xp.minimum(a, b), c)
    return least - GAMMA * xp.log(
        xp.exp((least - a) / GAMMA) + xp.exp((least - b) / GAMMA) + xp.exp((least - c) / GAMMA)
    )


def warping(a, b):
    d = np.full((len(a) + 1, len(b) + 1), FAR)
    d[0, 0] = 0
    for i in range(len(a)):
        for j in range(len(b)):
            d[i + 1, j + 1] = (a[i] - b[j]) ** 2 + soft_minimum(d[i, j], d[i, j + 1], d[i + 1, j])
    return d[-1, -1]


def warping_by_diagonals(a, b):
    d = np.full((len(a) + 1, len(b) + 1), FAR)
    d[0, 0] = 0
    for k in range(len(a) + len(b) - 1):
        i = np.arange(max(0, k + 1 - len(b)), min(k + 1, len(a)))
        j = k - i
        d[i + 1, j + 1] = (a[i] - b[j]) ** 2 + soft_minimum(d[i, j], d[i, j + 1], d[i + 1, j])
    return d[-1, -1]


def covariance(theta, x, xp=np):
    scaled = x / xp.exp(theta[2:])
    squares = ((scaled[:, None] - scaled) ** 2).sum(-1)
    return xp.exp(theta[0] - squares / 2) + xp.exp(theta[1]) * xp.eye(len(x))


def likelihood(theta, x, y):
    factor = np.linalg.cholesky(covariance(theta, x))
    white = np.linalg.solve(factor, y)
    return white @ white / 2 + np.log(np.diag(factor)).sum()


def forms_for_jax():
    import jax
    import jax.numpy as jnp
    from jax.scipy.linalg import solve_triangular

    jax.config.update("jax_enable_x64", True)

    def scanned_lstm(params, xs, targets):
        def step(state, x):
            state = cell(params, *state, x, jnp)
            return state, state[0]

        return ((jax.lax.scan(step, (jnp.zeros_like(targets[0]),) * 2, xs)[1] - targets) ** 2).mean()

    def by_rows(a, b):
        def element(left, given):
            cost, corner, above = given
            return (cost + soft_minimum(corner, above, left, jnp),) * 2

        def row(above, item):
            new = jax.lax.scan(element, FAR, ((item - b) ** 2, above[:-1], above[1:]))[1]
            return jnp.append(FAR, new), None

        return jax.lax.scan(row, jnp.full(len(b) + 1, FAR).at[0].set(0), a)[0][-1]

    def by_diagonals(a, b):
        def diagonal(last_two, k):
            (older, newer), j = last_two, k - jnp.arange(len(a))
            new = (a - b[j.clip(0, len(b) - 1)]) ** 2 + soft_minimum(older[:-1], newer[:-1], newer[1:], jnp)
            return (newer, jnp.append(FAR, jnp.where((j >= 0) & (j < len(b)), new, FAR))), None

        far = jnp.full(len(a) + 1, FAR)
        return jax.lax.scan(diagonal, (far.at[0].set(0), far), jnp.arange(len(a) + len(b) - 1))[0][1][-1]

    def by_cholesky(theta, x, y):
        factor = jnp.linalg.cholesky(covariance(theta, x, jnp))
        white = solve_triangular(factor, y, lower=True)
        return white @ white / 2 + jnp.log(jnp.diag(factor)).sum()

    def by_lu(theta, x, y):
        k = covariance(theta, x, jnp)
        return (y @ jnp.linalg.solve(k, y) + jnp.linalg.slogdet(k)[1]) / 2

    return {
        lstm: [scanned_lstm],
        **dict.fromkeys([warping, warping_by_diagonals], (by_rows, by_diagonals)),
        likelihood: [by_cholesky, by_lu],
    }


def models():
    rng = np.random.default_rng(0)

    def normal(*shape, scale=1.0):
        return rng.normal(0, scale, shape).astype(np.float32)

    params = {"input": normal(64, 512, scale=0.1), "hidden": normal(128, 512, scale=0.1), "bias": normal(512)}
    series, points = np.cumsum(rng.normal(0, 0.1, (2, 500)), 1), rng.normal(size=(1000, 3))
    return {
        "LSTM, 100 steps": (lstm, params, normal(100, 32, 64), normal(100, 32, 128)),
        "Soft time warping, by cells": (warping, *series),
        "Soft time warping, by diagonals": (warping_by_diagonals, *series),
        "Gaussian process": (likelihood, np.array([0, -2.0, 0, 0, 0]), points, np.sin(points.sum(1))),
    }


def measured(call):
    """The result, the seconds that compiling adds to the first call, and the seconds of a later one."""
    result, first = timed(call)
    later = median_time(call, 0.5)
    return result, first - later, later


def in_jax(function, args):
    import jax

    gradient, placed = jax.jit(jax.grad(function)), jax.device_put(args)
    return measured(lambda: jax.block_until_ready(gradient(*placed)))


def require_close(got, expected):
    assert np.abs(got - expected).max() <= 1e-3 * np.abs(expected).max(), "the gradient differs from JAX's"


def compared(function, args, forms):
    """ixir's seconds to run and to compile, and then those of JAX's fastest form."""
    gradient = ix.grad(function)
    result, compiling, seconds = measured(lambda: gradient(*args))
    if not forms:
        return seconds, compiling
    expected, their_compiling, theirs = min((in_jax(form, args) for form in forms), key=lambda found: found[2])
    ix.tree_map(require_close, result, expected)
    return seconds, compiling, theirs, their_compiling


def in_a_new_process(name):
    forms = forms_for_jax() if importlib.util.find_spec("jax") else {}
    # What a process pays only once is no part of a model's compile time. For ixir, that includes its routines of BLAS.
    warm_up = [lambda x: ((x @ x) ** 2).sum()]
    for dtype in (np.float32, np.float64):
        compared(*warm_up, [np.ones((200, 200), dtype)], warm_up if forms else [])
    function, *args = models()[name]
    return compared(function, args, forms.get(function))


def row(name, runs):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as processes:
        seconds, compiling, *theirs = np.median([*processes.map(in_a_new_process, [name] * runs)], 0)
    if not theirs:
        return name, milliseconds(seconds), "-", "-", figure(compiling), "-"
    times = milliseconds(seconds), milliseconds(theirs[0]), ratio(theirs[0] / seconds)
    return name, *times, figure(compiling), figure(theirs[1])


def main():
    keep_memory_mapped()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--only", default="", help="a part of one model's name")
    parser.add_argument("--runs", type=int, default=5, help="the processes for each model, of which the median counts")
    options = parser.parse_args()
    rows = [row(name, options.runs) for name in models() if options.only in name]
    header = ["Gradient of", "ixir (ms)", "JAX (ms)", "Speed-up", "ixir compiles (s)", "JAX compiles (s)"]
    publish("fitting", table(header, rows), options.write)


if __name__ == "__main__":
    main()
