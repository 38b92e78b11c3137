"""Programs as a user of JAX writes them, by name, each with its arguments."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


def ints(low, high, *shape, dtype=np.int32):
    return np.random.default_rng(high).integers(low, high, shape).astype(dtype)


def exported(function, *args):
    return jax.jit(function, keep_unused=True).lower(*args).as_text()


X, M, T = normal(7), normal(5, 6), normal(3, 4, 5)
HARD = np.array([0.0, -0.0, np.nan, np.inf, -np.inf, 1.5, -2.5, 0.5, -0.5, 2.5, 0.49999997, -1e30], np.float32)
TIES = np.array([[2, np.nan, -0.0, 0.0, 2, -np.nan, -1], [3, 1, 3, 1, 1, -np.inf, 3]], np.float32)
WILD = ints(-9, 9, 8)  # some are out of range
INTEGERS = np.array([7, -7, 0, 1, -1, 2**31 - 1, -(2**31) + 1, 33], np.int32)
PAIRS = HARD[:, None], HARD[None]
IMAGE = normal(2, 4, 6, 7)


def parts(z):
    return z.real, z.imag


def scan_of_cells(w, xs):
    def cell(h, x):
        h = jnp.tanh(h @ w + x)
        return h, h.sum()

    return lax.scan(cell, jnp.zeros(len(w)), xs)


def attention(q, k):
    scores = jnp.where(jnp.tril(jnp.ones((4, 4), bool)), jnp.einsum("hqd,hkd->hqk", q, k), -jnp.inf)
    return jax.nn.softmax(scores) @ jax.nn.gelu(k)


def max_pool(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 3, 2), (1, 1, 2, 2), "SAME")


def collatz(n):
    step = lambda s: (lax.cond(s[0] % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, s[0]), s[1] + 1)  # noqa: E731
    return lax.while_loop(lambda s: s[0] != 1, step, (n, 0))[1]


def windows_at(x, starts):
    return jax.vmap(lambda at: lax.dynamic_slice(x, at, (2, 3)))(starts)


def blocks_added(x, starts, new):
    numbers = lax.ScatterDimensionNumbers((1, 2), (), (0, 1))
    return lax.scatter_add(x, starts, new, numbers, mode="promise_in_bounds")


def marked(x, flags):
    return lax.fori_loop(0, 5, lambda i, x: lax.cond(flags[i] > 0, lambda: x.at[i].multiply(2), lambda: x), x)


# StableHLO's reference interpreter runs these.
PROGRAMS = {
    "rows": (lambda x, i: x[i], M, WILD),
    "points": (lambda x, i, j: x[i, 1:3, j], T, WILD, WILD[::-1].copy()),
    "outer": (lambda x, i: x[i[:, None], i], M, WILD),
    "take_fill": (lambda x, i: jnp.take(x, i, axis=1), M, WILD),
    "take_along": (lambda x, i: jnp.take_along_axis(x, i, 1), M, ints(-7, 7, 5, 2)),
    "scalar_index": (lambda x, i: (x[i], x[:, i], x[i, i]), M, np.int32(-2)),
    "narrow_index": (lambda x, i: x[i], normal(300), ints(0, 256, 9, dtype=np.uint8)),
    "slices": (lambda x: (x[::-2, 1:], x[1, ..., None, ::3], x.T.reshape(10, 6)), T),
    "dynamic": (
        lambda x, i: (lax.dynamic_slice(x, (i, -i), (2, 3)), lax.dynamic_update_slice(x, x[:2, :2], (i, 1))),
        M,
        9,
    ),
    "windows_at": (windows_at, M, ints(-2, 8, 4, 2)),
    "set": (lambda x, i, v: x.at[i].set(v), M, WILD, normal(8, 6)),
    "set_nothing": (lambda x, i: x.at[i].set(1), X, np.array([7, 99], np.int32)),
    "set_one": (lambda x, i: (x.at[i].set(1), x.at[i + 9, 2:4].set(2), x.at[1:-1, ::2].set(3)), M, 2),
    "combine": (lambda x, i, v: (x.at[i].add(v), x.at[i].max(v), x.at[i].min(v), x.at[i].mul(v)), X, WILD, normal(8)),
    "apply_at": (lambda x, i: x.at[i].apply(jnp.sin), M, WILD),
    "columns_added": (lambda x, i: x.at[1:, i].add(1), M, WILD),
    "blocks_added": (blocks_added, M, ints(-2, 6, 4, 2), normal(4, 2, 3)),
    "batched_scatter": (jax.vmap(lambda x, i: x.at[i].add(x[0])), M, ints(-8, 8, 5, 3)),
    "segments": (lambda v, i: (jax.ops.segment_sum(v, i, 4), jnp.bincount(i, length=5)), normal(8), WILD),
    "join": (lambda x: (jnp.concatenate([x, x[:0], x * 2]), jnp.stack([x, x], -1), jnp.roll(x, 2, 1)), M),
    "pad": (
        lambda x: (
            lax.pad(x, 7.0, [(-2, 1, 2), (1, -3, 1)]),
            jnp.pad(x, 2, "reflect"),
            lax.pad(x, 1.0, [(9, -9, 0)] * 2),
        ),
        M,
    ),
    "extremes": (lambda a, b: (jnp.maximum(a, b), jnp.minimum(a, b), jnp.maximum(0, a), jnp.minimum(a, 0)), *PAIRS),
    "floats": (lambda a, b: (a / b, lax.rem(a, b), a < b, a != b, jnp.arctan2(a, b), jnp.clip(a, -1, 1)), *PAIRS),
    "rounding": (lambda x: (lax.round(x), jnp.round(x), jnp.floor(x), jnp.ceil(x), lax.sign(x), jnp.isfinite(x)), HARD),
    "smooth": (lambda x: (jnp.exp(x), jnp.expm1(x), jnp.log1p(x), lax.rsqrt(x), jnp.cbrt(x), jnp.tan(x), x**x), X),
    "precision": (lambda x: (lax.reduce_precision(x, 5, 10), lax.reduce_precision(x, 8, 1)), np.r_[HARD, X * 1e-4]),
    "integers": (
        lambda a, b: (a // b, a % b, lax.div(a, b), lax.rem(a, b), abs(a), ~a ^ b),
        INTEGERS[:, None],
        INTEGERS[None, [0, 1, 3, 4]],
    ),
    "shifts": (
        lambda a, b: (a << b, a >> b, lax.shift_right_logical(a, b), a.astype("u1") >> b.astype("u1")),
        INTEGERS[:, None],
        INTEGERS[None],
    ),
    "bits": (
        lambda a: (lax.population_count(a), lax.clz(a), lax.clz(a.astype("i1")), a.view("u1"), a.view("f2").view("u4")),
        INTEGERS[[0, 2, 3, 7]],
    ),
    "bools": (lambda a: (a + a.T, a * a.T, a @ a, a.any(0), a.all(), a.astype("f4"), a > a.T), normal(4, 4) > 0),
    "complex": (
        lambda z: (*parts(jnp.exp(z) / (z + np.arange(7) * 1j) * (2 + 1j)), abs(z), *parts(z @ z)),
        X + 1j * X[::-1],
    ),
    "half": (lambda x: (x * x + 1, jnp.exp(x), x.max(), x.astype("i1"), x[:2] @ x.T), M.astype("f2")),
    "reductions": (
        lambda x: (x.sum((0, 2)), x.prod(1), x.max(), x.mean(0), jax.nn.logsumexp(x, 1), x.max(1, initial=1)),
        T,
    ),
    "argmax": (lambda x: (x.argmax(1), x.argmin(1), x.argmax(), (x > 2).argmax(0), jnp.argmin(x > 0)), TIES),
    "any_reducer": (
        lambda x: lax.reduce((x, x * 2), (1.0, 0.0), lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), (0, 2)),
        T,
    ),
    "running": (
        lambda x: (x.cumsum(1), lax.cummax(x, 0), lax.cumprod(x, 1, reverse=True), lax.associative_scan(jnp.add, x)),
        M,
    ),
    "pooling": (
        lambda x: (
            max_pool(x),
            lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 2), (2, 1, 1, 3), [(0, 1)] * 4, (1, 1, 2, 1), (1, 1, 1, 2)),
        ),
        IMAGE,
    ),
    "pooling_gradient": (jax.grad(lambda x: (max_pool(x) ** 2).sum()), IMAGE[:1, :2].round()),
    "products": (lambda a, b: (a @ b, jnp.einsum("ijk,ilk->lij", a, a), jnp.outer(b[0], b[1]), jnp.vdot(b, b)), T, M),
    "integer_product": (lambda a: jnp.dot(a, a.T, preferred_element_type="i4"), ints(-128, 128, 3, 9, dtype=np.int8)),
    "convolution": (
        lambda x, k: lax.conv_general_dilated(x, k, (2, 1), [(1, 2), (-1, 1)], (1, 2), (2, 1), feature_group_count=2),
        IMAGE[:1],
        normal(6, 2, 2, 3),
    ),
    "convolution_gradient": (
        jax.grad(
            lambda x, k: jnp.sin(
                lax.conv_general_dilated(
                    x, k, (2,), "SAME", dimension_numbers=("NWC", "WIO", "NWC"), feature_group_count=2
                )
            ).sum(),
            (0, 1),
        ),
        normal(2, 5, 4),
        normal(3, 2, 4),
    ),
    "sort": (lambda x: (jnp.sort(x), jnp.argsort(x), jnp.argsort(x, 0, descending=True), jnp.sort(x > 1)), M.round()),
    "lexsort": (lambda x, i: (jnp.lexsort((x[0], x[1])), *lax.sort((i, x), num_keys=2)), M.round(), ints(0, 2, 5, 6)),
    "sized": (lambda x: (jnp.unique(x, size=5), jnp.nonzero(x > 0, size=3)[0], jnp.searchsorted(jnp.sort(x), x)), WILD),
    "median": (lambda x: (jnp.median(x, 0), jnp.interp(x, jnp.arange(3.0), x[0, :3])), M),
    "scan": (scan_of_cells, normal(6, 6), M),
    "reverse_scan": (lambda x: lax.scan(lambda c, a: (c * a + 1, c), 1.0, x, reverse=True), X),
    "scan_gradient": (jax.grad(lambda w, xs: scan_of_cells(w, xs)[1].sum()), normal(6, 6), M),
    "fori": (
        lambda x, a, b: [lax.fori_loop(p, q, lambda i, x: x.at[i].add(x[i - 1]), x) for p, q in ((a, b), (b, a))],
        X,
        2,
        9,
    ),
    "count_down": (lambda n: lax.while_loop(lambda s: s[0] >= -4, lambda s: (s[0] - 3, s[1] + s[0]), (n, 0)), 11),
    "count_up": (lambda n: lax.while_loop(lambda s: s[0] < 10, lambda s: (s[0] + 3, s[2], s[1]), (n, 1, 2)), 1),
    "wrapping_counter": (
        lambda n: lax.while_loop(lambda s: s[0] < 127, lambda s: (s[0] + 5, s[1] + 1), (n, 0)),
        np.int8(0),
    ),
    "collatz": (collatz, 7),
    "switch": (
        lambda x, i: lax.map(lambda k: lax.switch(k, [jnp.sin, jnp.cos, jnp.exp, lambda x: x], x), i),
        X,
        WILD // 2,
    ),
    "marked": (marked, M, X),
    "attention": (attention, T, T[::-1].copy()),
    "checkpoint": (jax.grad(jax.checkpoint(lambda x: jnp.sin(x * x).sum())), X),
    "random_bits": (lambda seed: jax.random.uniform(jax.random.key(seed), (3,)), 5),
}

_LINE = np.r_[HARD, np.linspace(-9, 9, 61), 1e-20, -3, 30].astype(np.float32)
# XLA judges these. The reference lacks CHLO, ignores TOTALORDER, and aborts on some empty tensors.
FOR_XLA = {
    "empty": (lambda x: (x[:0].sum(0), x[:0].T @ x[:0], jnp.sort(x[:0]), jnp.pad(x[:0], 1)), M),
    "sort_of_nans": (
        lambda x: (jnp.sort(x), jnp.argsort(x), jnp.argsort(x, 0, descending=True), jnp.sort(x > 1)),
        TIES,
    ),
    "lexsort_of_nans": (
        lambda x, i: (jnp.lexsort((x[0], x[1])), *lax.sort((i, x), num_keys=2)),
        TIES,
        ints(0, 2, 2, 7),
    ),
    "top_k": (partial(lax.top_k, k=4), TIES),
    "inverse_functions": (lambda x: (jnp.arcsin(x), jnp.arccosh(x), jnp.sinh(x), jnp.arctan(x), jnp.square(x)), X),
    "special": (lambda x: (lax.erf(x), lax.erfc(x), lax.erf_inv(x / 9), lax.lgamma(x), lax.digamma(x)), _LINE),
    "next_after": (lambda a, b: jnp.nextafter(a, b).view("i4") * (a == a) * (b == b), *PAIRS),
    "by_zero": (
        lambda a, b: (lax.div(a, b), lax.rem(a, b), jnp.power(b, abs(a))),
        INTEGERS[:5],
        np.array([0, 0, 2, -1, -1], "i4"),
    ),
    "saturation": (lambda x: [(x * 100).astype(kind) for kind in ("i1", "u1", "i2", "i4", "u4")], HARD),
    "random_normal": (lambda seed: jax.random.normal(jax.random.key(seed), (9,)), 5),
}
