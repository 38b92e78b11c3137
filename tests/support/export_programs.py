"""Ordinary programs to export. Each comes with a function that makes its arguments."""

import numpy as np

# Those of INDEXING are the measure of the linalg module's length.
INDEXING, OTHERS = {}, {}


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


def picks(below, *shape):
    return np.random.default_rng(below).integers(-below, below, shape)


def program(table, *args):
    def add(function):
        table[function.__name__] = function, lambda: [x.copy() if isinstance(x, np.ndarray) else x for x in args]
        return function

    return add


@program(INDEXING, normal(6, 8), -2)
def row(x, i):
    return x[i]


@program(INDEXING, normal(6, 8), 2, -3)
def element(x, i, j):
    return x[i, j]


@program(INDEXING, normal(10), 8)
def window(x, k):
    return x[k : k + 4]


@program(INDEXING, normal(10, 3), 4)
def head(x, n):
    return x[:n].sum(0)


@program(INDEXING, normal(6, 8))
def strided(x):
    return x[1::2, ::-3]


@program(INDEXING, normal(9, 4), picks(9, 2, 3))
def embedding(table, ids):
    return table[ids]


@program(INDEXING, normal(5, 7), picks(7, 4))
def columns(x, j):
    return x[1:, j]


@program(INDEXING, normal(5, 7), picks(5, 6), picks(7, 6))
def points(x, i, j):
    return x[i, j]


@program(INDEXING, normal(5, 7))
def outer_lists(x):
    return x[np.ix_([3, 1], [0, 4, 2])]


@program(INDEXING, normal(4, 6), picks(6, 4, 2))
def along_axis(x, j):
    return np.take_along_axis(x, j, 1)


@program(INDEXING, normal(4, 6), picks(6, 4))
def labelled_loss(logits, labels):
    return -logits[np.arange(4), labels].mean()


@program(INDEXING, normal(3, 4))
def masked(x):
    return x[x > 0]


@program(INDEXING, normal(6, 3))
def masked_rows(x):
    return x[x[:, 0] > 0]


@program(INDEXING, normal(3, 4))
def clipped_by_mask(x):
    x[x < 0] = 0


@program(INDEXING, normal(6, 5), normal(2, 5))
def slice_write(x, v):
    x[1:5:2] = v


@program(INDEXING, normal(6, 5), 3, normal(5))
def row_write(x, i, v):
    x[i] = v


@program(INDEXING, normal(6, 5), -1, 2)
def element_write(x, i, j):
    x[i, j] += 1


@program(INDEXING, normal(9), 7)
def window_write(x, k):
    x[k : k + 3] = 0


@program(INDEXING, normal(6, 5), np.array([4, 0, -2, 1]), normal(4, 5))
def rows_write(x, rows, v):
    x[rows] = v


@program(INDEXING, normal(6, 5), picks(6, 9), normal(9, 5))
def segment_sum(out, segments, v):
    np.add.at(out, segments, v)


@program(INDEXING, normal(4, 5), picks(4, 12), picks(5, 12), normal(12))
def splat(grid, i, j, v):
    np.maximum.at(grid, (i, j), v)


@program(INDEXING, np.zeros((4, 5), np.float32), np.array([0, -1, 0]), normal(3, 4))
def readme(grid, rows, w):
    np.add.at(grid.T[1:], rows, w)
    return grid[rows, ::-1].sum(-1)


@program(INDEXING, normal(6, 7))
def stencil(u):
    u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4


@program(INDEXING, normal(2, 3, 4))
def permuted(x):
    return x.transpose(2, 0, 1)[1:].reshape(3, -1)


@program(INDEXING, normal(5, 5))
def diagonal(x):
    return np.diagonal(x, 1)


@program(INDEXING, normal(3, 4), normal(2, 4))
def joined(a, b):
    return np.concatenate([a, b, a[::-1]])


@program(INDEXING, normal(3, 4))
def padded(x):
    return np.pad(x, ((1, 2), (0, 1)))


@program(INDEXING, normal(7), 3)
def rolled(x, k):
    return np.roll(x, k)


@program(INDEXING, picks(5, 6))
def one_hot(labels):
    out = np.zeros((6, 5), np.float32)
    out[np.arange(6), labels] = 1
    return out


@program(INDEXING, normal(5, 3), 1, 3)
def swap_rows(x, i, j):
    x[[i, j]] = x[[j, i]]


@program(OTHERS, normal(4, 8), normal(8, 5), normal(5))
def dense_layer(x, w, b):
    return np.maximum(x @ w + b, 0).sum(1)


@program(OTHERS, normal(2, 4, 3), normal(2, 5, 3), normal(2, 5, 6))
def attention(q, k, v):
    scores = q @ k.transpose(0, 2, 1)
    e = np.exp(scores - scores.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True) @ v


@program(OTHERS, picks(9, 3, 4), picks(7, 4))
def integer_products(a, v):
    return a @ v, v @ v, a // 3, a % 4


@program(OTHERS, normal(4, 7))
def sorted_rows(x):
    return np.sort(x, 1), np.argsort(x, 0, kind="stable")


@program(OTHERS, normal(11))
def top_three(x):
    return x[np.argsort(-x, kind="stable")[:3]], x.argmax()


@program(OTHERS, normal(4, 6), picks(9, 3, 5))
def running_sums(x, n):
    return np.cumsum(x, 0), np.cumsum(n, 1), np.maximum.accumulate(x, 1)


@program(OTHERS, np.abs(picks(6, 20)))
def counted(labels):
    return np.bincount(labels, minlength=8)[:8]


@program(OTHERS, np.sort(normal(9)), normal(5))
def bucketed(edges, x):
    return np.searchsorted(edges, x)


@program(OTHERS, normal(5, 6))
def standardised(x):
    return (x - x.mean(0)) / x.std(0), (x > 0).any(1)


@program(OTHERS, normal(3, 4, dtype=np.float64), np.arange(12, dtype=np.uint8).reshape(3, 4) * 21)
def mixed_types(x, image):
    return np.where(image > 99, x, -x), image[::-1] + image, image.sum(0)


@program(OTHERS, normal(12), np.array([0, 9, 3, 11, 3]))
def windows_in_a_loop(x, at):
    s = np.float32(0)
    for i in at:
        s += x[i : i + 4].sum()
        x[i : i + 2] *= 2
    return s


@program(OTHERS, normal(9), np.abs(picks(4, 9)), np.array([0, 2, 2, 6, 9]), normal(5))
def csr_product(data, columns, starts, x):
    out = np.zeros(len(starts) - 1, np.float32)
    for i in range(len(out)):
        row = slice(starts[i], starts[i + 1])
        out[i] = (data[row] * x[columns[row]]).sum()
    return out


@program(OTHERS, normal(5, 6), 5)
def dynamic_programme(cost, n):
    for i in range(1, n):
        for j in range(1, n):
            cost[i, j] += min(cost[i - 1, j], cost[i, j - 1])
    return cost[-1, -1]


@program(OTHERS, np.abs(normal(5)))
def doubled_until(x):
    x = x + 1
    while x.sum() < 100:
        x = x * 2
    return x


@program(OTHERS, np.abs(normal(20)), np.float32(2))
def first_past(x, limit):
    total, last = np.float32(0), -1
    for i in range(len(x)):
        last = i
        total += x[i]
        if total > limit:
            break
    return total, last


@program(OTHERS, normal(12))
def peaks(x):
    return [i for i in range(1, len(x) - 1) if x[i - 1] < x[i] > x[i + 1]]


@program(OTHERS, normal(600), np.array([0, 3, 3, 50, 600]))
def long_rows(x, starts):
    sums = np.zeros(len(starts) - 1, x.dtype)
    for r in range(len(sums)):
        sums[r] = x[starts[r] : starts[r + 1]].sum()
        x[starts[r] : starts[r] + 2] = 0
    return sums


@program(OTHERS, np.array([5, 3, 9, 1, 4, 2]))
def insertion_sort(x):
    for i in range(1, len(x)):
        item, j = x[i], i
        while j > 0 and x[j - 1] > item:
            x[j] = x[j - 1]
            j -= 1
        x[j] = item


@program(OTHERS, normal(3, 4), 0.1)
def decayed(x, rate):
    x *= 1 - rate
    return x / x.sum()


@program(OTHERS, normal(3, 4), np.float32(-1))
def branched(x, t):
    if x.sum() > t:
        x[0] = x[1] + x[2]
    else:
        x[:, 0] = 0
    return x.sum()


@program(OTHERS, normal(6, 5), np.array([1, 6]), normal(2, 5))
def bad_index_after_a_write(x, rows, v):
    x[0] = 1
    x[rows] = v
    x[1] = 2


@program(OTHERS, normal(8), normal(3))
def convolved(x, kernel):
    return np.convolve(x, kernel, "same")


@program(OTHERS, picks(4, 10))
def distinct_values(x):
    return np.unique(x)


PROGRAMS = INDEXING | OTHERS
