"""Programs whose every call has other shapes, and each in the form that suits the other compilers.

`PROGRAMS[name]` is `(function, make_calls)`, and `make_calls(rng)` gives the arguments of all the calls.
"""

import os
import tempfile

import numpy as np


def suppression(boxes, scores):
    """Return which boxes greedy non-maximum suppression keeps."""
    order = np.argsort(-scores)
    x1, y1, x2, y2 = boxes[order].T
    area = (x2 - x1) * (y2 - y1)
    alive = np.ones(len(order), np.bool_)
    for i in range(len(order)):
        if alive[i]:
            width = np.maximum(np.minimum(x2[i], x2[i + 1 :]) - np.maximum(x1[i], x1[i + 1 :]), 0)
            height = np.maximum(np.minimum(y2[i], y2[i + 1 :]) - np.maximum(y1[i], y1[i + 1 :]), 0)
            shared = width * height
            alive[i + 1 :] &= shared <= 0.5 * (area[i] + area[i + 1 :] - shared)
    return alive


def sets_of_boxes(rng):
    corners = (rng.random((n, 2)) * 100 for n in rng.integers(200, 2000, 200))
    return [(np.hstack([low, low + 5 + rng.random(low.shape) * 20]), rng.random(len(low))) for low in corners]


def message_passing(x, src, dst, weights):
    for w in weights:
        total = np.zeros_like(x)
        np.add.at(total, dst, x[src])
        x = np.tanh(total @ w)
    return x.mean(0)


def graphs(rng):
    weights = rng.standard_normal((3, 64, 64), np.float32) / 32
    sizes = rng.integers(100, 2000, 200)
    return [(rng.standard_normal((n, 64), np.float32), *rng.integers(0, n, (2, 8 * n)), weights) for n in sizes]


def attention(ids, table, query, key):
    x = table[ids]
    scores = (x @ query) @ (x @ key).T + (np.tri(len(x), dtype=np.float32) - 1) * 1e9
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True) @ x).mean(0)


def growing_sequence(rng):
    ids, table = rng.integers(0, 1000, 512), rng.standard_normal((1000, 64), np.float32)
    query, key = rng.standard_normal((2, 64, 64), np.float32) / 16
    return [(ids[:n], table, query, key) for n in range(1, 513)]


PROGRAMS = {
    "suppression, 200 sets of boxes": (suppression, sets_of_boxes),
    "message passing, 200 graphs": (message_passing, graphs),
    "attention, lengths 1 to 512": (attention, growing_sequence),
}


def version(system, name):
    """Import a system, and return a program as it runs it. Nothing is compiled yet."""
    function = PROGRAMS[name][0]
    if system == "NumPy":
        return function
    if system == "ixir":
        import ixir as ix

        ix.jit(np.negative)(np.ones(1))  # which imports the back end
        return ix.jit(function)
    return {"JAX": _in_jax, "torch.compile": _in_torch, "Numba": _in_numba}[system]()[function]


def _in_jax():
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    jax.jit(jnp.negative)(np.ones(1))

    def suppress(boxes, scores):
        x1, y1, x2, y2 = boxes[jnp.argsort(-scores)].T
        area, later = (x2 - x1) * (y2 - y1), jnp.arange(len(scores))

        def step(i, alive):
            width = jnp.maximum(jnp.minimum(x2[i], x2) - jnp.maximum(x1[i], x1), 0)
            shared = width * jnp.maximum(jnp.minimum(y2[i], y2) - jnp.maximum(y1[i], y1), 0)
            return alive & ~(alive[i] & (later > i) & (shared > 0.5 * (area[i] + area - shared)))

        return jax.lax.fori_loop(0, len(scores), step, jnp.ones(len(scores), bool))

    def pass_messages(x, src, dst, weights):
        for w in weights:
            x = jnp.tanh(jnp.zeros_like(x).at[dst].add(x[src]) @ w)
        return x.mean(0)

    def attend(ids, table, query, key):
        x = table[ids]
        scores = (x @ query) @ (x @ key).T + (jnp.tri(len(x), dtype=x.dtype) - 1) * 1e9
        return (jax.nn.softmax(scores) @ x).mean(0)

    return {suppression: jax.jit(suppress), message_passing: jax.jit(pass_messages), attention: jax.jit(attend)}


def _in_torch():
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp()
    import torch

    torch.compile(torch.neg)(torch.ones(1))

    @torch.compile
    def overlaps(boxes, scores):
        x1, y1, x2, y2 = boxes[torch.argsort(-scores)].T
        area = (x2 - x1) * (y2 - y1)
        width = (torch.minimum(x2[:, None], x2) - torch.maximum(x1[:, None], x1)).clamp(min=0)
        shared = width * (torch.minimum(y2[:, None], y2) - torch.maximum(y1[:, None], y1)).clamp(min=0)
        return (shared > 0.5 * (area[:, None] + area - shared)).triu(1)

    def suppress(boxes, scores):
        """The loop branches on data, which `torch.compile` leaves to Python."""
        covers, alive = overlaps(boxes, scores).numpy(), np.ones(len(scores), bool)
        for i, row in enumerate(covers):
            if alive[i]:
                alive &= ~row
        return alive

    @torch.compile
    def pass_messages(x, src, dst, weights):
        for w in weights:
            x = torch.tanh(torch.zeros_like(x).index_add(0, dst, x[src]) @ w)
        return x.mean(0)

    @torch.compile
    def attend(ids, table, query, key):
        x = table[ids]
        scores = (x @ query) @ (x @ key).T + (torch.ones(len(x), len(x)).tril() - 1) * 1e9
        return (scores.softmax(-1) @ x).mean(0)

    def on_arrays(function):
        return lambda *args: function(*map(torch.from_numpy, args))

    return {suppression: on_arrays(suppress), message_passing: on_arrays(pass_messages), attention: on_arrays(attend)}


def _in_numba():
    from numba import njit

    njit(lambda x: -x)(np.ones(1))

    @njit
    def suppress(boxes, scores):
        b = boxes[np.argsort(-scores)]
        alive = np.ones(len(b), np.bool_)
        for i in range(len(b)):
            if alive[i]:
                area = (b[i, 2] - b[i, 0]) * (b[i, 3] - b[i, 1])
                for j in range(i + 1, len(b)):
                    width = max(min(b[i, 2], b[j, 2]) - max(b[i, 0], b[j, 0]), 0)
                    shared = width * max(min(b[i, 3], b[j, 3]) - max(b[i, 1], b[j, 1]), 0)
                    alive[j] &= shared <= 0.5 * (area + (b[j, 2] - b[j, 0]) * (b[j, 3] - b[j, 1]) - shared)
        return alive

    @njit
    def pass_messages(x, src, dst, weights):
        for layer in range(len(weights)):
            total = np.zeros_like(x)
            for edge in range(len(src)):
                for k in range(x.shape[1]):
                    total[dst[edge], k] += x[src[edge], k]
            x = np.tanh(total @ weights[layer])
        return x.sum(0) / len(x)

    @njit
    def attend(ids, table, query, key):
        x = table[ids]
        weights = (x @ query) @ (x @ key).T
        for i in range(len(x)):
            row = np.exp(weights[i, : i + 1] - weights[i, : i + 1].max())
            weights[i, : i + 1], weights[i, i + 1 :] = row / row.sum(), 0
        return (weights @ x).sum(0) / len(x)

    return {suppression: suppress, message_passing: pass_messages, attention: attend}
