"""Layers, training steps and the code around neural networks, in float32."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def mlp_training_step(x, labels, w1, b1, w2, b2, rate=0.1):
    hidden = np.maximum(x @ w1 + b1, 0)
    error = softmax(hidden @ w2 + b2)
    rows = np.arange(len(x))
    loss = -np.log(error[rows, labels]).mean()
    error[rows, labels] -= 1
    error /= len(x)
    back = error @ w2.T
    back[hidden <= 0] = 0
    gradients = x.T @ back, back.sum(axis=0), hidden.T @ error, error.sum(axis=0)
    return loss, *(p - rate * g for p, g in zip((w1, b1, w2, b2), gradients))


def causal_attention(x, w_qkv, w_out, heads=8):
    length, width = x.shape
    q, k, v = (part.reshape(length, heads, -1).transpose(1, 0, 2) for part in np.split(x @ w_qkv, 3, axis=-1))
    scores = q @ k.transpose(0, 2, 1) / (width // heads) ** 0.5
    scores = np.where(np.tri(length, dtype=bool), scores, -1e9)
    return (softmax(scores) @ v).transpose(1, 0, 2).reshape(length, width) @ w_out


def convolution_block(x, filters, bias):
    windows = sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), (3, 3), axis=(1, 2))
    y = np.maximum(np.tensordot(windows, filters, axes=((4, 5, 3), (0, 1, 2))) + bias, 0)
    n, h, w, c = y.shape
    return y.reshape(n, h // 2, 2, w // 2, 2, c).max(axis=(2, 4))


def batch_norm_backward(x, upstream, gain):
    axes = (0, 2, 3)
    scale = 1 / np.sqrt(x.var(axis=axes, keepdims=True) + 1e-5)
    normal = (x - x.mean(axis=axes, keepdims=True)) * scale
    d_gain, d_bias = (upstream * normal).sum(axis=axes), upstream.sum(axis=axes)
    count = x.size // x.shape[1]
    centred = upstream - (d_bias[:, None, None] + normal * d_gain[:, None, None]) / count
    return gain[:, None, None] * scale * centred, d_gain, d_bias


def lstm(inputs, weights, bias):
    h = c = np.zeros((inputs.shape[1], len(bias) // 4), dtype=inputs.dtype)
    outputs = []
    for x in inputs:
        i, f, g, o = np.split(np.hstack([x, h]) @ weights + bias, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        outputs.append(h)
    return np.stack(outputs)


def skip_gram_step(words, contexts, centre, others, rate=0.025):
    """The first of each row of `others` is the true context, and the rest are negative samples."""
    v, u = words[centre], contexts[others]
    error = sigmoid(np.einsum("bd,bkd->bk", v, u))
    error[:, 0] -= 1
    words, contexts = words.copy(), contexts.copy()
    np.add.at(words, centre, -rate * np.einsum("bk,bkd->bd", error, u))
    np.add.at(contexts, others, -rate * error[..., None] * v[:, None])
    return words, contexts


def mixture_of_experts(x, router, experts):
    logits = x @ router
    chosen = np.argsort(-logits, axis=1)[:, :2]
    gates = softmax(np.take_along_axis(logits, chosen, axis=1))
    out = np.zeros_like(x)
    for number, weights in enumerate(experts):
        token, slot = np.nonzero(chosen == number)
        out[token] += gates[token, slot, None] * np.tanh(x[token] @ weights)
    return out


def adam_step(weights, gradient, m, v, step=10, rate=1e-3):
    gradient = gradient * min(1.0, 1.0 / (np.linalg.norm(gradient) + 1e-6))
    m = 0.9 * m + 0.1 * gradient
    v = 0.999 * v + 0.001 * gradient**2
    update = m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)
    return weights - rate * (update + 0.01 * weights), m, v


def suppress_boxes(boxes, scores, threshold=0.5):
    x1, y1, x2, y2 = boxes.T
    areas = (x2 - x1) * (y2 - y1)
    order, keep = np.argsort(-scores), np.zeros(len(boxes), dtype=bool)
    while order.size > 0:
        best, rest = order[0], order[1:]
        keep[best] = True
        width = np.maximum(0, np.minimum(x2[best], x2[rest]) - np.maximum(x1[best], x1[rest]))
        height = np.maximum(0, np.minimum(y2[best], y2[rest]) - np.maximum(y1[best], y1[rest]))
        overlap = width * height
        order = rest[overlap / (areas[best] + areas[rest] - overlap) <= threshold]
    return keep


def _normal(rng, *shapes, scale=1.0):
    return [scale * rng.standard_normal(shape, np.float32) for shape in shapes]


def _classifier(rng):
    parameters = _normal(rng, (784, 256), 256, (256, 10), 10, scale=0.05)
    return *_normal(rng, (512, 784)), rng.integers(0, 10, 512), *parameters


def _word_pairs(rng):
    tables = _normal(rng, (10_000, 64), (10_000, 64), scale=0.1)
    return *tables, rng.integers(0, 10_000, 4096), rng.integers(0, 10_000, (4096, 6))


def _detections(rng):
    corners = rng.uniform(0, 400, (3000, 2))
    boxes = np.hstack([corners, corners + rng.uniform(40, 120, (3000, 2))])
    return boxes.astype(np.float32), rng.permutation(3000).astype(np.float32) / 3000


INPUTS = {
    mlp_training_step: _classifier,
    causal_attention: lambda rng: _normal(rng, (512, 256)) + _normal(rng, (256, 768), (256, 256), scale=0.06),
    convolution_block: lambda rng: _normal(rng, (32, 32, 32, 16)) + _normal(rng, (3, 3, 16, 32), 32, scale=0.1),
    batch_norm_backward: lambda rng: _normal(rng, (32, 64, 28, 28), (32, 64, 28, 28), 64),
    lstm: lambda rng: _normal(rng, (100, 32, 64)) + _normal(rng, (192, 512), 512, scale=0.07),
    skip_gram_step: _word_pairs,
    mixture_of_experts: lambda rng: _normal(rng, (4096, 128)) + _normal(rng, (128, 8), (8, 128, 128), scale=0.1),
    adam_step: lambda rng: [*_normal(rng, *[(1000, 2000)] * 3), rng.uniform(0.5, 1, (1000, 2000)).astype(np.float32)],
    suppress_boxes: _detections,
}
