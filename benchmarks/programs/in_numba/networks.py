"""Networks. NumPy multiplies the matrices, with the same BLAS that Numba would call."""

import numpy as np
from numba import prange

from .options import f32, serial, threaded


@serial
def _sigmoid(x):
    return f32(1) / (f32(1) + np.exp(-x))


@serial
def _softmax_in_place(row):
    top, total = row.max(), f32(0)
    for j in range(len(row)):
        row[j] = np.exp(row[j] - top)
        total += row[j]
    row /= total


def mlp_training_step(x, labels, w1, b1, w2, b2, rate=0.1):
    hidden = _rectify(x @ w1, b1)
    error = hidden @ w2 + b2
    loss = _loss_and_error(error, labels)
    back = (error @ w2.T) * (hidden > 0)
    gradients = x.T @ back, back.sum(axis=0), hidden.T @ error, error.sum(axis=0)
    return f32(loss), *(_descend(p, g, f32(rate)) for p, g in zip((w1, b1, w2, b2), gradients))


@serial
def _rectify(x, bias):
    for i in range(len(x)):
        for j in range(len(bias)):
            x[i, j] = max(x[i, j] + bias[j], f32(0))
    return x


@serial
def _loss_and_error(logits, labels):
    loss = 0.0
    for row, label in zip(logits, labels):
        _softmax_in_place(row)
        loss -= np.log(row[label])
        row[label] -= 1
        row /= f32(len(labels))
    return loss / len(labels)


@serial
def _descend(parameter, gradient, rate):
    return parameter - rate * gradient


def causal_attention(x, w_qkv, w_out, heads=8):
    q, k, v = (part.reshape(len(x), heads, -1).transpose(1, 0, 2) for part in np.split(x @ w_qkv, 3, axis=-1))
    weights = _causal_softmax((q * q.shape[-1] ** -0.5) @ k.transpose(0, 2, 1))
    return (weights @ v).transpose(1, 0, 2).reshape(x.shape) @ w_out


@threaded
def _causal_softmax(scores):
    for head in prange(len(scores)):
        for i in range(scores.shape[1]):
            _softmax_in_place(scores[head, i, : i + 1])
            scores[head, i, i + 1 :] = 0
    return scores


def convolution_block(x, filters, bias):
    patches = _patches(x)
    return _pool((patches.reshape(-1, filters[..., 0].size) @ filters.reshape(-1, len(bias))), bias, *x.shape[:3])


@threaded
def _patches(x):
    n, h, w, channels = x.shape
    out = np.empty((n, h, w, 9, channels), f32)
    for b in prange(n):
        for i in range(h):
            for j in range(w):
                for tap in range(9):
                    y, z = i + tap // 3 - 1, j + tap % 3 - 1
                    for c in range(channels):
                        out[b, i, j, tap, c] = x[b, y, z, c] if 0 <= y < h and 0 <= z < w else 0
    return out


@threaded
def _pool(flat, bias, n, h, w):
    y, out = flat.reshape(n, h, w, len(bias)), np.empty((n, h // 2, w // 2, len(bias)), f32)
    for b in prange(n):
        for i in range(0, h, 2):
            for j in range(0, w, 2):
                for c in range(len(bias)):
                    top = max(y[b, i, j, c], y[b, i, j + 1, c], y[b, i + 1, j, c], y[b, i + 1, j + 1, c])
                    out[b, i // 2, j // 2, c] = max(top + bias[c], f32(0))
    return out


@threaded
def batch_norm_backward(x, upstream, gain):
    n, channels, h, w = x.shape
    a, g, count = x.reshape(n, channels, h * w), upstream.reshape(n, channels, h * w), f32(n * h * w)
    out, d_gain, d_bias = np.empty_like(a), np.empty_like(gain), np.empty_like(gain)
    for c in prange(channels):
        total = squares = along = shift = f32(0)
        for b in range(n):
            for p in range(h * w):
                total += a[b, c, p]
        mean = total / count
        for b in range(n):
            for p in range(h * w):
                centred = a[b, c, p] - mean
                squares, along, shift = squares + centred * centred, along + centred * g[b, c, p], shift + g[b, c, p]
        scale = f32(1 / np.sqrt(squares / count + 1e-5))
        d_gain[c], d_bias[c] = along * scale, shift
        outer, slope = gain[c] * scale, along * scale * scale
        for b in range(n):
            for p in range(h * w):
                out[b, c, p] = outer * (g[b, c, p] - (shift + (a[b, c, p] - mean) * slope) / count)
    return out.reshape(x.shape), d_gain, d_bias


@threaded
def lstm(inputs, weights, bias):
    (steps, batch, _), n = inputs.shape, len(bias) // 4
    out, c, h = np.empty((steps, batch, n), f32), np.zeros((batch, n), f32), np.zeros((batch, n), f32)
    for t in range(steps):
        z = np.hstack((inputs[t], h)) @ weights
        for b in prange(batch):
            for j in range(n):
                i, f = _sigmoid(z[b, j] + bias[j]), _sigmoid(z[b, n + j] + bias[n + j])
                g, o = np.tanh(z[b, 2 * n + j] + bias[2 * n + j]), _sigmoid(z[b, 3 * n + j] + bias[3 * n + j])
                c[b, j] = f * c[b, j] + i * g
                h[b, j] = out[t, b, j] = o * np.tanh(c[b, j])
    return out


@threaded
def skip_gram_step(words, contexts, centre, others, rate=0.025):
    (batch, samples), width = others.shape, words.shape[1]
    error, new_words, new_contexts = np.empty(others.shape, f32), words.copy(), contexts.copy()
    for b in prange(batch):
        for k in range(samples):
            v, u, score = words[centre[b]], contexts[others[b, k]], f32(0)
            for d in range(width):
                score += v[d] * u[d]
            error[b, k] = -rate * (_sigmoid(score) - (k == 0))
    for n in range(batch):
        for k in range(samples):
            word, other, step = centre[n], others[n, k], error[n, k]
            for d in range(width):
                new_words[word, d] += step * contexts[other, d]
                new_contexts[other, d] += step * words[word, d]
    return new_words, new_contexts


def mixture_of_experts(x, router, experts):
    (chosen, gates), out = _route(x @ router), np.zeros_like(x)
    for number, weights in enumerate(experts):
        token, slot = np.nonzero(chosen == number)
        _combine(out, token, gates[token, slot], np.tanh(x[token] @ weights))
    return out


@serial
def _route(logits):
    chosen, gates = np.empty((len(logits), 2), np.int64), np.empty((len(logits), 2), f32)
    for i, row in enumerate(logits):
        for slot in range(2):
            best = chosen[i, slot] = row.argmax()
            gates[i, slot], row[best] = row[best], -np.inf
        _softmax_in_place(gates[i])
    return chosen, gates


@threaded
def _combine(out, token, gates, rows):
    for i in prange(len(token)):
        for d in range(out.shape[1]):
            out[token[i], d] += gates[i] * rows[i, d]


@threaded
def adam_step(weights, gradient, m, v, step=10, rate=1e-3):
    squares = f32(0)
    for i in prange(len(weights)):
        for j in range(weights.shape[1]):
            squares += gradient[i, j] * gradient[i, j]
    clip, first, second = f32(min(1.0, 1.0 / (np.sqrt(squares) + 1e-6))), f32(1 - 0.9**step), f32(1 - 0.999**step)
    new_weights, new_m, new_v = np.empty_like(weights), np.empty_like(m), np.empty_like(v)
    for i in prange(len(weights)):
        for j in range(weights.shape[1]):
            g = gradient[i, j] * clip
            mean, square = f32(0.9) * m[i, j] + f32(0.1) * g, f32(0.999) * v[i, j] + f32(0.001) * g * g
            update = mean / first / (np.sqrt(square / second) + f32(1e-8))
            new_weights[i, j] = weights[i, j] - f32(rate) * (update + f32(0.01) * weights[i, j])
            new_m[i, j], new_v[i, j] = mean, square
    return new_weights, new_m, new_v


@serial
def suppress_boxes(boxes, scores, threshold=0.5):
    order, keep, alive = np.argsort(-scores), np.zeros(len(boxes), np.bool_), np.ones(len(boxes), np.bool_)
    x1, y1, x2, y2 = boxes[order, 0], boxes[order, 1], boxes[order, 2], boxes[order, 3]
    areas = (x2 - x1) * (y2 - y1)
    for i in range(len(order)):
        if alive[i]:
            keep[order[i]] = True
            for j in range(i + 1, len(order)):
                if alive[j]:
                    width = max(f32(0), min(x2[i], x2[j]) - max(x1[i], x1[j]))
                    overlap = width * max(f32(0), min(y2[i], y2[j]) - max(y1[i], y1[j]))
                    alive[j] = overlap / (areas[i] + areas[j] - overlap) <= threshold
    return keep
