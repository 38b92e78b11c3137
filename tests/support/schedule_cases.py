"""Programs that between them take every shape that the CPU's schedule has, on random sizes and layouts."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

import ixir as ix
from ixir.dialect_emitters.cpu import thresholds

# With these, small arrays take the paths of large ones.
LOWERED = {
    "PARALLEL_WORK": 40,
    "TASK_WORK": 30,
    "SPLIT_PARTS": 5,
    "SUM_BLOCK": 40,
    "SUM_FAN": 3,
    "COLUMN_BLOCK": 3,
    "OWNER_BLOCK": 13,
    "SCATTER_BATCH": 9,
    "FUSED_CHECK": 2,
    "SHORT_ROW": 11,
    "PRIVATE_TABLES": 3,
    "COLUMN_STRIP": 160,
    "TILE_EDGE": 48,
    "OWNED_RUN": 300,
    "UNCACHED": 1024,
    "STREAMED": 256,
}
DTYPES = ["f4", "f4", "f8", "i4", "i8", "u1", "i2", "f2", "c8"]


def lowered():
    return patch.multiple(thresholds, **LOWERED)


@contextmanager
def threads(count):
    before = ix.get_num_threads()
    ix.set_num_threads(count)
    try:
        yield
    finally:
        ix.set_num_threads(before)


def add_rows(x, y, rows):
    np.add.at(x, rows, y[rows[::-1]] * 2)


def set_rows(x, y, rows):
    x[rows] = y[rows[::-1]]


def maximum_at_points(x, y, rows):
    np.maximum.at(x, (rows[:, None], rows[:9] % x.shape[1]), y[rows[:9], 0])


def scatter_points(x, y, rows):
    columns = y.real.astype(np.int32) % x.shape[1]
    np.add.at(x, (columns % len(x), columns), y * 2)
    y[rows, rows % x.shape[1]] = rows
    x[:, rows % x.shape[1]] = y[:, :1]


def add_masked_rows(x, y, rows):
    chosen = rows[rows > 1]
    np.add.at(x, chosen, y[chosen - 1])


def histogram(x, y, rows):
    counts = np.zeros(5, np.int64)
    np.add.at(counts, (x.real.astype(np.int64) % 5).reshape(-1), 1)
    return counts


def masked_update(x, y, rows):
    x[y.real > 0] = y[y.real > 0] * 2


def stencil(x, y, rows):
    y[1:-1, 1:-1] = x[1:-1, :-2] + x[1:-1, 2:] - x[2:, 1:-1] - x[:-2, 1:-1]


def triangle(x, y, rows):
    for i in range(len(x)):
        x[i, :i] += y[i, :i]


def shared_rows(x, y, rows):
    halves = x[rows] / 2
    return halves - halves.sum(-1, keepdims=True)


def crossed(x, y):
    side = min(x.shape)
    return x[:side, :side] * y[:side, :side].T


def centred_columns(x, y, rows):
    return ((x - x.min(0)) * y).sum(0)


# Each takes two matrices of one shape, and indices of their rows. On small integers, all are exact.
PROGRAMS = {
    "row sums": lambda x, y, rows: (x * y).sum(1),
    "column sums": lambda x, y, rows: (x - y).sum(0),
    "total": lambda x, y, rows: (x * y).sum(),
    "extremes": lambda x, y, rows: (x.max(0), x.min(1), y.max()),
    "positions": lambda x, y, rows: (x.argmax(0), x.argmin(1), y.argmax()),
    "truth": lambda x, y, rows: ((x == 3).any(0), (x != 3).all(1), (x == y).sum()),
    "product": lambda x, y, rows: np.where(x == 3, y * 0 - 1, y * 0 + 1).prod(1),
    "masked sum": lambda x, y, rows: x[y == 1].sum(),
    "running": lambda x, y, rows: (x.cumsum(0), np.maximum.accumulate(y, 0), x.cumsum(1)),
    "transpose": lambda x, y, rows: (x + y).T.copy(),
    "crossed sums": lambda x, y, rows: (crossed(x, y).sum(), crossed(y, x).sum(1), crossed(x, x).max(0)),
    "permutation": lambda x, y, rows: (x[:, None] + y[:3]).copy().transpose(2, 1, 0).copy(),
    "reversal": lambda x, y, rows: x[::-1, ::-1] * y,
    "cycle": lambda x, y, rows: x[:, (np.arange(x.shape[1]) + 3) % x.shape[1]] + y,
    "repeats": lambda x, y, rows: np.repeat(np.repeat(x, 2, 0), 2, 1).copy(),
    "outer": lambda x, y, rows: rows[:, None] * np.arange(64),
    "gathered rows": lambda x, y, rows: x[rows] + y[0],
    "gathered columns": lambda x, y, rows: np.take(np.tile(x, (9, 1)), rows % x.shape[1], 1),
    "bags": lambda x, y, rows: x[rows[: len(rows) // 5 * 5].reshape(-1, 5)].sum(1),
    **{
        function.__name__.replace("_", " "): function
        for function in (add_rows, set_rows, maximum_at_points, add_masked_rows, histogram, masked_update)
    },
    **{f.__name__.replace("_", " "): f for f in (scatter_points, stencil, triangle, shared_rows, centred_columns)},
}


def arguments(seed, whole=True):
    """The same on every call. Unless `whole`, the values are floats whose sums round."""
    rng = np.random.default_rng(seed)
    height, width = (int(rng.choice([rng.integers(3, 12), rng.integers(12, 140), 32, 64])) for _ in range(2))
    dtype = np.dtype(rng.choice(DTYPES if whole else ["f4", "f8"]))

    def matrix():
        order, step = rng.choice(["C", "C", "F"]), rng.choice([1, 1, 1, -1, 2, 11])
        shape = (height, width * abs(step))
        values = rng.integers(0, 2 if dtype == "f2" else 5, shape) if whole else rng.standard_normal(shape)
        return np.array(values, dtype, order=order)[:, ::step]

    return matrix(), matrix(), rng.integers(-height, height, rng.integers(9, 90))
