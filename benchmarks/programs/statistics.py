"""Fitting, resampling and summaries of tables."""

import numpy as np


def k_means(points, centres, steps=5):
    for _ in range(steps):
        labels = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
        centres = np.array([points[labels == j].mean(axis=0) for j in range(len(centres))])
    return centres, labels


def bootstrap_correlation(x, y, picks):
    a, b = x[picks], y[picks]
    a, b = a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True)
    r = (a * b).sum(axis=1) / np.sqrt((a**2).sum(axis=1) * (b**2).sum(axis=1))
    return np.percentile(r, [2.5, 97.5])


def kernel_density(samples, grid):
    bandwidth = 1.06 * samples.std(ddof=1) * len(samples) ** -0.2
    z = (grid[:, None] - samples) / bandwidth
    return np.exp(-0.5 * z**2).mean(axis=1) / (bandwidth * np.sqrt(2 * np.pi))


def gaussian_mixture(x, means, steps=5):
    variances, weights = np.ones_like(means), np.full(len(means), 1 / len(means))
    for _ in range(steps):
        log_p = np.log(weights) - 0.5 * ((x[:, None] - means) ** 2 / variances + np.log(variances)).sum(axis=2)
        belief = np.exp(log_p - log_p.max(axis=1, keepdims=True))
        belief /= belief.sum(axis=1, keepdims=True)
        counts = belief.sum(axis=0)
        weights, means = counts / len(x), belief.T @ x / counts[:, None]
        variances = belief.T @ x**2 / counts[:, None] - means**2 + 1e-6
    return weights, means, variances


def logistic_regression(x, y):
    beta = np.zeros(x.shape[1])
    for _ in range(25):
        p = 1 / (1 + np.exp(-x @ beta))
        step = np.linalg.solve((x.T * (p * (1 - p))) @ x, x.T @ (y - p))
        beta += step
        if np.abs(step).max() < 1e-6:
            break
    return beta


def spearman_matrix(table):
    ranks = table.argsort(axis=0).argsort(axis=0)
    return np.corrcoef(ranks, rowvar=False)


def group_z_scores(keys, values):
    _, group, counts = np.unique(keys, return_inverse=True, return_counts=True)
    centred = values - (np.bincount(group, values) / counts)[group]
    return centred / np.sqrt(np.bincount(group, centred**2) / counts + 1e-9)[group]


def winsorise_columns(table):
    centre = np.nanmedian(table, axis=0)
    spread = 1.4826 * np.nanmedian(np.abs(table - centre), axis=0)
    filled = np.where(np.isnan(table), centre, table)
    return np.clip((filled - centre) / spread, -3, 3)


def viterbi(log_transition, log_emission, observed):
    back = np.zeros((len(observed), len(log_transition)), dtype=int)
    score = log_emission[:, observed[0]]
    for t in range(1, len(observed)):
        candidates = score[:, None] + log_transition
        back[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + log_emission[:, observed[t]]
    path = np.zeros(len(observed), dtype=int)
    path[-1] = score.argmax()
    for t in range(len(observed) - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path, score.max()


def _clusters(rng, count, dimensions, k):
    points = rng.normal(0, 3, (k, dimensions))[rng.integers(0, k, count)] + rng.normal(size=(count, dimensions))
    return points, points[:k].copy()


def _labelled(rng):
    x = rng.normal(size=(50_000, 20))
    return x, (x @ rng.normal(0, 0.3, 20) + rng.logistic(size=len(x)) > 0).astype(float)


def _with_gaps(rng):
    return (np.where(rng.random((20_000, 30)) < 0.05, np.nan, rng.standard_t(3, (20_000, 30))),)


def _markov_model(rng):
    return *(np.log(rng.dirichlet(np.ones(n), 48)) for n in (48, 100)), rng.integers(0, 100, 3000)


INPUTS = {
    k_means: lambda rng: _clusters(rng, 20_000, 8, 10),
    bootstrap_correlation: lambda rng: (*rng.normal(size=(2, 1000)), rng.integers(0, 1000, (2000, 1000))),
    kernel_density: lambda rng: (rng.normal(size=5000), np.linspace(-4, 4, 512)),
    gaussian_mixture: lambda rng: _clusters(rng, 20_000, 4, 6),
    logistic_regression: _labelled,
    spearman_matrix: lambda rng: (rng.normal(size=(10_000, 40)),),
    group_z_scores: lambda rng: (rng.integers(0, 5000, 500_000) * 7919, rng.normal(size=500_000)),
    winsorise_columns: _with_gaps,
    viterbi: _markov_model,
}
