"""The twelve programs that speed is measured on, as a NumPy user writes them.

`WORKLOADS[name]` is `(function, make_args)`. `make_args(rng, n)` builds the arguments;
`n=1` is the benchmark size and `n` scales the work linearly. `benchmarks/` links to this file.
"""

import numpy as np

WORKLOADS = {}


def workload(make_args):
    def register(fn):
        WORKLOADS[fn.__name__] = (fn, make_args)
        return fn

    return register


def floats(rng, *shape):
    return rng.standard_normal(shape, dtype=np.float32)


@workload(lambda r, n: (floats(r, 50257, 768), r.integers(0, 50257, int(4096 * n)), floats(r, 768), floats(r, 768)))
def embed_layernorm(table, ids, gain, bias):
    x = table[ids]
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * gain + bias


@workload(lambda r, n: (floats(r, 50257, 256), r.integers(0, 50257, int(32768 * n)), floats(r, int(32768 * n), 256)))
def embed_backward(grad_table, ids, grad_rows):
    np.add.at(grad_table, ids, grad_rows)


@workload(lambda r, n: (floats(r, int(8 * n), 64, 64, 64),))
def upsample_nearest(x):
    twice = np.arange(2 * x.shape[2]) // 2
    return x[:, :, twice][:, :, :, twice]


@workload(lambda r, n: (floats(r, int(48 * n), 48, 48, 48), floats(r, 48, 48, 48, int(48 * n))))
def permuted_add(a, b):
    return a + b.transpose(3, 1, 0, 2)


@workload(lambda r, n: (floats(r, int(4 * n), 12, 384, 384), r.random((int(4 * n), 1, 384, 384)) < 0.3))
def masked_softmax(scores, mask):
    s = np.where(mask, np.float32(-1e9), scores)
    e = np.exp(s - s.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@workload(lambda r, n: (floats(r, int(4096 * n), 8, 1024), np.array(5), floats(r, 1024)))
def select_reduce(x, i, w):
    return (np.maximum(x[:, i, :], 0) * w).sum(-1)


@workload(lambda r, n: (floats(r, int(2048 * n), 2048), floats(r, int(2048 * n), 2048)))
def stencil_in_place(a, b):
    b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
    a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])


@workload(
    lambda r, n: (
        floats(r, 50000, 64),
        *r.integers(0, 50000, (2, int(400000 * n))),
        floats(r, int(400000 * n)),
    )
)
def message_passing(x, src, dst, weight):
    out = np.zeros_like(x)
    np.add.at(out, dst, x[src] * weight[:, None])
    return out


@workload(lambda r, n: (floats(r, 1024, 1024), *(r.random((2, int(1024 * n), 1024), dtype=np.float32) * 1022)))
def bilinear_warp(image, y, x):
    y0, x0 = np.floor(y), np.floor(x)
    fy, fx = y - y0, x - x0
    i, j = y0.astype(np.int32), x0.astype(np.int32)
    top = image[i, j] * (1 - fx) + image[i, j + 1] * fx
    bottom = image[i + 1, j] * (1 - fx) + image[i + 1, j + 1] * fx
    return top * (1 - fy) + bottom * fy


@workload(lambda r, n: (floats(r, int(512 * n), 16384), r.integers(0, 16384, int(512 * n))))
def cross_entropy(logits, labels):
    shifted = logits - logits.max(-1, keepdims=True)
    log_probs = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return -log_probs[np.arange(len(labels)), labels].mean()


@workload(lambda r, n: (floats(r, int(4_000_000 * n)), floats(r, int(4_000_000 * n))))
def masked_update(x, y):
    x[y > 0] = y[y > 0] * 0.5


@workload(lambda r, n: (floats(r, 8, 12, int(1024 * n), 64), np.array(17), floats(r, 8, 12, 64)))
def cache_write(cache, position, keys):
    cache[:, :, position] = keys
