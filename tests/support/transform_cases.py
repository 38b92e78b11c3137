"""Small functions that between them reach every primitive and every branch of its rules.

`CASES[name]` is the function and the kinds of its arguments. No function writes to an argument.
"""

import numpy as np

import ixir as ix
from ixir.frontend.ir.primitives.elementwise import UFUNCS


def real(*shape):
    return lambda rng: rng.uniform(0.2, 0.9, shape)


def signed(*shape):
    return lambda rng: rng.uniform(0.2, 0.9, shape) * rng.choice([-1, 1], shape)


def complexes(*shape):
    return lambda rng: real(*shape)(rng) + 1j * signed(*shape)(rng)


def places(length, *shape, low=None):
    return lambda rng: np.asarray(rng.integers(-length if low is None else low, length, shape))


def flags(*shape):
    return lambda rng: np.asarray(rng.random(shape) < 0.6)


def with_zeros(*shape):
    return lambda rng: signed(*shape)(rng) * (np.arange(np.prod(shape)).reshape(shape) % 4 > 1)


def on_copy(write):
    def function(x, *rest):
        x = x.copy()
        write(x, *rest)
        return x * x

    return function


def assigning(key):
    def write(x, new, *rest):
        x[key(*rest)] = new

    return on_copy(write)


def at(ufunc):
    return on_copy(lambda x, new, i: ufunc.at(x, i, new))


def masked_assignment(x, y, m):
    x[m] = np.sqrt(y[m])


def compressed_assignment(x, m):
    x[m] = np.cumsum(x[m])[::-1]


def ragged_window(x, y, n):
    x[:n] += y[:n][::-1] * x[:n].sum()


def through_views(x, y):
    x.T[1:].reshape(-1)[:2] = 7  # a copy, so this changes nothing
    x.reshape(-1)[1::2] *= y
    x.reshape(3, 2)[::-1, 0] += x.reshape(-1)[:3]


def recurrence(x, w):
    def body(i, total):
        x[i] = x[i - 1] * x[i] + np.sin(w[i]) * total
        return total + x[i]

    ix.fori_loop(1, len(x), body, w[0])


def triangular(a):
    def row(i, _):
        def element(j, _):
            a[i, j] -= (a[i, :j] * a[j, :j]).sum()

        ix.fori_loop(0, i + 1, element, None)

    ix.fori_loop(0, len(a), row, None)


def guarded(x, i):
    def inside():
        x[i] = x[i] ** 2 + x[0]

    ix.cond(i < 4, inside, lambda: None)


def rotating(a, b, n):
    a, b = ix.fori_loop(0, n, lambda i, pair: (pair[1].T * a, np.sin(pair[0])), (a, b))
    return a + 2 * b


def scaling_at(x, i, n):
    ix.fori_loop(0, n, lambda _, __: np.multiply.at(x, i, 1.5), None)


def collatz(n):
    def step(state):
        return ix.cond(state[0] % 2 == 0, lambda: state[0] // 2, lambda: 3 * state[0] + 1), state[1] + 1

    return ix.while_loop(lambda state: state[0] > 1, step, (n + 1, np.int64(0)))[1]


CASES = {
    "where": (np.where, flags(3), signed(3), signed()),
    "cast": (lambda x: x.astype(complex) * (1 + 2j), signed(3)),
    "parts": (lambda z: z.real * z.imag + abs(z), complexes(3)),
    "complex": (on_copy(lambda z, x: np.multiply(z.imag, x, out=z.imag)), complexes(3), real(3)),
    "arccosh": (lambda x: np.arccosh(x + 1), real(3)),
    "broadcast": (lambda a, b, c: a * b * c, real(2, 1, 3), real(2, 1), real()),
    "movement": (lambda x: np.sin(x).transpose(2, 0, 1).reshape(4, 3), real(2, 3, 2)),
    "sum": (lambda x: x.sum((0, 2)) * x.mean(), real(2, 3, 2)),
    "extremes": (lambda x: x.max(0) * x.min() + np.fmax.reduce(x, 1).sum(), signed(2, 3)),
    "product": (lambda x: x.prod(1) + x.prod(), signed(2, 3)),
    "product with zeros": (lambda x: x.prod(1), with_zeros(4, 3)),
    "cumsum": (lambda x: np.cumsum(x, 0) * np.cumsum(x, 1), real(2, 3)),
    "cumprod": (lambda x: np.cumprod(x, 1), with_zeros(2, 5)),
    "running maximum": (np.maximum.accumulate, signed(6, 2)),
    "running quotient": (np.divide.accumulate, real(4)),
    "sort": (lambda x: np.sort(x, 0) * np.argsort(x), signed(4, 2)),
    "matmul": (np.matmul, real(2, 3), real(3, 2)),
    "stacked matmul": (lambda a, b, c: c @ (a @ b), real(2, 2, 3), real(3, 2), real(2, 2)),
    "matrix by vector": (np.matmul, complexes(2, 3), complexes(3)),
    "stack": (lambda a, b: np.array([a, b * a]), real(2), real(2)),
    "slices": (lambda x: x[1:, ::-2] * x[:-1, :2], real(3, 4)),
    "lists": (lambda x: x[np.ix_([2, 0, 2], [1, 1, 2, 2])], real(3, 4)),
    "gather": (lambda x, i: x[:, i], real(2, 4), places(4, 3, 2)),
    "gather on two axes": (lambda x, i, j: x[i, ::-1, j], real(3, 2, 2), places(3, 4), places(2)),
    "pick a row": (lambda x, i: x[np.arange(3), i], real(3, 4, 2), places(4, 3)),
    "take along": (lambda x, i: np.take_along_axis(x, i, 0), real(3, 2), places(3, 1, 2)),
    "position": (lambda x, i: x[:, i] * x[i, 0], real(3, 3), places(3)),
    "window": (lambda x, i: x[:, i % 3 :][:, :2].sum(1) + x[:, i % 3 : i % 3 + 2][:, 0], real(2, 5), places(3)),
    "ragged slice": (lambda x, n: np.sort(x[:n]).cumsum().sum() + x[n:] @ x[n:], signed(5), places(5)),
    "ragged broadcast": (lambda x, n: (x[: n % 2 * 3 + 1] * x).sum(), real(4), places(4)),
    "mask": (lambda x, m: np.log(x[m]).sum() + x[m].prod(), real(2, 3), flags(2, 3)),
    "mask of rows": (lambda x, m: x[m].T @ x[m], real(4, 2), flags(4)),
    "set slice": (assigning(lambda: np.s_[1:, ::2]), real(3, 3), real(2)),
    "set list": (assigning(lambda: [0, 2, 0]), real(3, 2), real(3, 2)),
    "set repeats": (assigning(lambda i: np.s_[:, i]), real(2, 3), real(2, 5), places(3, 5)),
    "set position": (assigning(lambda i: np.s_[:, i]), real(2, 3), real(2), places(3)),
    "set window": (assigning(lambda i: np.s_[i % 3 : i % 3 + 2]), real(5, 2), real(2, 2), places(3)),
    "set mask": (on_copy(masked_assignment), real(2, 3), real(2, 3), flags(2, 3)),
    "set compressed": (on_copy(compressed_assignment), real(5), flags(5)),
    "set ragged": (on_copy(ragged_window), real(4), real(4), places(4, low=0)),
    "views": (on_copy(through_views), real(2, 3), real(3)),
    **{
        f"{ufunc.__name__}.at": (at(ufunc), signed(3), signed(5), places(3, 5))
        for ufunc in (np.add, np.subtract, np.multiply, np.divide, np.maximum, np.fmin)
    },
    "multiply.at with zeros": (at(np.multiply), signed(3), with_zeros(6), places(3, 6)),
    "power.at without repeats": (on_copy(lambda x, y: np.power.at(x, [2, 0], y)), real(3), real(2)),
    "loop": (on_copy(recurrence), real(4), real(4)),
    "nested loops": (on_copy(triangular), real(3, 3)),
    "trips at run time": (rotating, real(2, 2), real(2, 2), places(4, low=0)),
    "scatter in a loop": (on_copy(scaling_at), real(3), places(3, 2), places(3, low=0)),
    "branch": (lambda x, w: ix.cond(x.sum() > 0, lambda y: y * w, lambda y: np.exp(y), x), signed(3), real(3)),
    "guarded write": (on_copy(guarded), real(4), places(9, low=0)),
    "while": (lambda x, n: x * collatz(n), real(2), places(9, low=0)),
}

for name in sorted(UFUNCS - CASES.keys()):
    ufunc = getattr(np, name)
    if "d" * ufunc.nin + "->d" in ufunc.types:
        positive = name in ("sqrt", "power", "log", "log2", "log10")
        CASES[name] = (ufunc, *[real(3) if positive else signed(3)] * ufunc.nin)
for name in sorted(UFUNCS - {"minimum", "maximum", "fmin", "fmax", "rint"}):
    ufunc = getattr(np, name)
    if "D" * ufunc.nin + "->D" in ufunc.types:
        CASES[f"complex {name}"] = (ufunc, *[complexes(2)] * ufunc.nin)


def arguments(name, seed=0):
    rng = np.random.default_rng(seed)
    return [np.asarray(kind(rng)) for kind in CASES[name][1:]]
