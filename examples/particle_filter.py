"""Tracking a boat from noisy ranges to three beacons with a particle filter: draws, linear algebra and progress."""

import argparse
import time

import numpy as np

import ixir as ix

BEACONS = np.array([[0.0, 0.0], [60.0, 0.0], [30.0, 50.0]])
MOTION = np.eye(4) + np.eye(4, k=2)  # the state is a position and a velocity
DRIFT = np.kron([[1 / 3, 1 / 2], [1 / 2, 1]], 0.01 * np.eye(2))  # the covariance of what one step adds
RANGE_ERROR = 0.25 * np.eye(3) + 0.1  # the covariance of the three ranges, which share a clock
START, STEPS = np.array([20.0, 10.0, 0.2, 0.1]), 200


def ranges(states):
    return np.linalg.norm(states[..., None, :2] - BEACONS, axis=-1)


def track(readings, count, rng):
    """Return the estimated state after each reading."""
    jolt, precision = np.linalg.cholesky(DRIFT), np.linalg.inv(RANGE_ERROR)
    particles = rng.normal(START, [2, 2, 0.2, 0.2], (count, 4))
    weights, path = np.full(count, 1 / count), np.empty((len(readings), 4))
    for t, reading in enumerate(readings):
        particles = particles @ MOTION.T + rng.standard_normal((count, 4)) @ jolt.T
        misses = reading - ranges(particles)
        weights = weights * np.exp(-0.5 * ((misses @ precision) * misses).sum(1))
        weights /= weights.sum()
        path[t] = weights @ particles

        useful = 1 / (weights**2).sum()
        if useful < count / 2:  # systematic resampling
            spokes = (rng.random() + np.arange(count)) / count
            particles = particles[np.minimum(np.searchsorted(np.cumsum(weights), spokes), count - 1)]
            weights = np.full(count, 1 / count)
        if t % 100 == 99:
            print(f"  step {t + 1}: at ({path[t, 0]:.2f}, {path[t, 1]:.2f}), with {useful:.0f} useful particles")
    return path


def voyage(rng):
    truth = [START]
    for _ in range(STEPS):
        truth.append(rng.multivariate_normal(MOTION @ truth[-1], DRIFT))
    truth = np.array(truth[1:])
    return truth, ranges(truth) + rng.multivariate_normal(np.zeros(3), RANGE_ERROR, STEPS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="few particles")
    count = 500 if parser.parse_args().small else 5_000
    truth, readings = voyage(np.random.default_rng(0))

    compiled = ix.jit(track)
    print("The first call compiles.")
    compiled(readings, count, np.random.default_rng(2))
    runs = {}
    for name, function in (("ixir", compiled), ("NumPy", track)):
        rng, start = np.random.default_rng(1), time.perf_counter()
        path = function(readings, count, rng)
        print(f"{name:5} {(time.perf_counter() - start) / STEPS * 1e3:7.3f} ms a step")
        runs[name] = path, rng.random()

    for found, expected in zip(runs["ixir"], runs["NumPy"]):
        np.testing.assert_allclose(found, expected, rtol=1e-6, equal_nan=False)
    error = np.linalg.norm(runs["ixir"][0][:, :2] - truth[:, :2], axis=1).mean()
    assert error < 2
    print(f"The estimates are NumPy's, from the same random numbers, and miss the boat by {error:.2f} on average.")


if __name__ == "__main__":
    main()
