"""Statistics."""

import numpy as np
from numba import prange

from .options import serial, threaded


@threaded
def k_means(points, centres, steps=5):
    (k, width), centres, labels = centres.shape, centres.copy(), np.empty(len(points), np.int64)
    for _ in range(steps):
        for i in prange(len(points)):
            best = np.inf
            for j in range(k):
                distance = 0.0
                for d in range(width):
                    distance += (points[i, d] - centres[j, d]) ** 2
                if distance < best:
                    best, labels[i] = distance, j
        sums, counts = np.zeros((k, width)), np.zeros(k)
        for i in range(len(points)):
            counts[labels[i]] += 1
            for d in range(width):
                sums[labels[i], d] += points[i, d]
        for j in range(k):
            for d in range(width):
                centres[j, d] = sums[j, d] / counts[j]
    return centres, labels


def bootstrap_correlation(x, y, picks):
    return np.percentile(_correlations(x, y, picks), [2.5, 97.5])


@threaded
def _correlations(x, y, picks):
    r, n = np.empty(len(picks)), picks.shape[1]
    for i in prange(len(picks)):
        sx = sy = xx = yy = xy = 0.0
        for j in range(n):
            a, b = x[picks[i, j]], y[picks[i, j]]
            sx, sy, xx, yy, xy = sx + a, sy + b, xx + a * a, yy + b * b, xy + a * b
        r[i] = (xy - sx * sy / n) / np.sqrt((xx - sx * sx / n) * (yy - sy * sy / n))
    return r


@threaded
def kernel_density(samples, grid):
    n, out = len(samples), np.empty(len(grid))
    bandwidth = 1.06 * samples.std() * np.sqrt(n / (n - 1)) * n**-0.2
    for i in prange(len(grid)):
        total = 0.0
        for j in range(n):
            total += np.exp(-0.5 * ((grid[i] - samples[j]) / bandwidth) ** 2)
        out[i] = total / (n * bandwidth * np.sqrt(2 * np.pi))
    return out


def gaussian_mixture(x, means, steps=5):
    variances, weights = np.ones_like(means), np.full(len(means), 1 / len(means))
    for _ in range(steps):
        belief = _beliefs(x, means, 0.5 / variances, np.log(weights) - 0.5 * np.log(variances).sum(axis=1))
        counts = belief.sum(axis=0)
        weights, means = counts / len(x), belief.T @ x / counts[:, None]
        variances = belief.T @ x**2 / counts[:, None] - means**2 + 1e-6
    return weights, means, variances


@threaded
def _beliefs(x, means, sharpness, offsets):
    belief = np.empty((len(x), len(means)))
    for i in prange(len(x)):
        top, total = -np.inf, 0.0
        for j in range(len(means)):
            log_p = offsets[j]
            for d in range(x.shape[1]):
                log_p -= (x[i, d] - means[j, d]) ** 2 * sharpness[j, d]
            belief[i, j], top = log_p, max(top, log_p)
        for j in range(len(means)):
            belief[i, j] = np.exp(belief[i, j] - top)
            total += belief[i, j]
        for j in range(len(means)):
            belief[i, j] /= total
    return belief


@threaded
def logistic_regression(x, y):
    beta, weighted, error = np.zeros(x.shape[1]), np.empty_like(x), np.empty_like(y)
    for _ in range(25):
        for i in prange(len(x)):
            z = 0.0
            for d in range(len(beta)):
                z += x[i, d] * beta[d]
            p = 1 / (1 + np.exp(-z))
            error[i] = y[i] - p
            for d in range(len(beta)):
                weighted[i, d] = x[i, d] * p * (1 - p)
        step = np.linalg.solve(weighted.T @ x, x.T @ error)
        beta += step
        if np.abs(step).max() < 1e-6:
            break
    return beta


def spearman_matrix(table):
    return np.corrcoef(_ranks(table))


@threaded
def _ranks(table):
    ranks = np.empty(table.shape[::-1])
    for j in prange(table.shape[1]):
        for rank, i in enumerate(np.argsort(table[:, j].copy())):
            ranks[j, i] = rank
    return ranks


@serial
def group_z_scores(keys, values):
    numbers, group = {keys[0]: 0}, np.empty(len(keys), np.int64)
    for i, key in enumerate(keys):
        if key not in numbers:
            numbers[key] = len(numbers)
        group[i] = numbers[key]
    counts = np.bincount(group)
    centred = values - (np.bincount(group, values) / counts)[group]
    return centred / np.sqrt(np.bincount(group, centred**2) / counts + 1e-9)[group]


@threaded
def winsorise_columns(table):
    (n, width), out = table.shape, np.empty_like(table)
    centre, spread = np.empty(width), np.empty(width)
    for j in prange(width):
        column = table[:, j].copy()
        centre[j] = np.nanmedian(column)
        spread[j] = 1.4826 * np.nanmedian(np.abs(column - centre[j]))
    for i in prange(n):
        for j in range(width):
            out[i, j] = 0.0 if np.isnan(table[i, j]) else min(max((table[i, j] - centre[j]) / spread[j], -3), 3)
    return out


@serial
def viterbi(log_transition, log_emission, observed):
    states, into = len(log_transition), log_transition.T.copy()
    back, path = np.zeros((len(observed), states), np.int64), np.zeros(len(observed), np.int64)
    score, new = log_emission[:, observed[0]].copy(), np.empty(states)
    for t in range(1, len(observed)):
        for j in range(states):
            best, origin = -np.inf, 0
            for i in range(states):
                if score[i] + into[j, i] > best:
                    best, origin = score[i] + into[j, i], i
            new[j], back[t, j] = best + log_emission[j, observed[t]], origin
        score, new = new, score
    path[-1] = score.argmax()
    for t in range(len(observed) - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path, score.max()
