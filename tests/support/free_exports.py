"""Programs to export with free axes. Each has its specs, and makes its arguments for the lengths `n` and `m`."""

import numpy as np

import ixir as ix


def floats(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def indices(count, below):
    return np.random.default_rng(1).integers(-below, max(below, 1), count)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def add_rows(table, ids, rows):
    np.add.at(table, ids, rows)


def set_points(x, ids):
    x[ids] = np.arange(len(ids))
    return x[::-1]


def tally(x, ids):
    total = np.zeros_like(x)
    np.add.at(total, ids, x[ids])
    return total


def stencil(x):
    x[1:-1] = (x[:-2] + x[2:]) / 2
    return x[::2, 1:].T


def running(x):
    total = np.zeros(x.shape[1], x.dtype)
    for i in range(len(x)):
        total = total * 0.5 + x[i]
    return total


def selected(x):
    kept = x[x > 0]
    return kept, kept.sum(), np.sort(kept)[1:]


MATRIX = [ix.Spec(("n", "m"), "float32")], lambda n, m: [floats(n, m)]
POINTS = [ix.Spec("n", "float32"), ix.Spec(None, "int64")], lambda n, m: [floats(n), indices(m, n)]
ROWS = [ix.Spec((9, 4), "float32"), ix.Spec("n", "int64"), ix.Spec(("n", 4), "float32")]

PROGRAMS = {
    "gather": (
        lambda table, ids, rows: table[ids] + rows,
        ROWS,
        lambda n, m: [floats(9, 4), indices(n, 9), floats(n, 4)],
    ),
    "gather points": (lambda x, ids: x[ids], *POINTS),
    "scatter": (add_rows, ROWS, lambda n, m: [floats(9, 4), indices(n, 9), floats(n, 4)]),
    "scatter points": (set_points, *POINTS),
    "scatter into zeros": (tally, *POINTS),
    "reductions": (lambda x: (x.sum(0), x.mean(), x.argmax(1)), *MATRIX),
    "softmax": (softmax, *MATRIX),
    "product": (lambda x: x @ x.T + np.tri(len(x), dtype=np.float32), *MATRIX),
    "broadcast": (lambda x, ids: x + ids, *POINTS),
    "stencil": (stencil, *MATRIX),
    "reshapes": (lambda x: np.concatenate([x.ravel(), x.reshape(x.shape[1], len(x))[0]]), *MATRIX),
    "scan and sort": (lambda x: (x.cumsum(1), np.argsort(x.round(), 0, "stable")), *MATRIX),
    "loop": (running, *MATRIX),
    "mask": (selected, *MATRIX),
    "gradient": (ix.grad(lambda x: (softmax(x) * x).sum()), *MATRIX),
}
