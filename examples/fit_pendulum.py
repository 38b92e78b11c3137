"""Fit a damped pendulum's length, drag and first angle to noisy measurements, by gradients through its simulation."""

import argparse
import time

import numpy as np
from scipy.optimize import minimize

import ixir as ix

GRAVITY, DT = 9.81, 0.01
TRUTH, GUESS = np.array([1.3, 0.25, 1.1]), np.array([1.15, 0.05, 0.8])


def simulate(parameters, steps):
    """Return the angle after each step of the implicit midpoint rule, whose equation a `while` loop solves."""
    length, drag, angle = parameters
    speed, angles = 0.0, np.empty(steps)
    for step in range(steps):
        middle, change = speed, 1.0
        while abs(change) > 1e-12:
            pull = -GRAVITY / length * np.sin(angle + DT / 2 * middle) - drag * middle * abs(middle)
            change = speed + DT / 2 * pull - middle
            middle = middle + change
        angle, speed = angle + DT * middle, 2 * middle - speed
        angles[step] = angle
    return angles


def misfit(parameters, measured):
    return ((simulate(parameters, len(measured)) - measured) ** 2).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="few measurements")
    steps = 300 if parser.parse_args().small else 1000
    measured = simulate(TRUTH, steps) + 0.02 * np.random.default_rng(0).standard_normal(steps)

    with_gradient, bounds = ix.value_and_grad(misfit), [(0.5, 3), (0, 1), (0, 2)]
    fit = minimize(with_gradient, GUESS, args=(measured,), jac=True, method="L-BFGS-B", bounds=bounds)
    errors = np.sqrt(np.diag(np.linalg.inv(ix.hessian(misfit)(fit.x, measured))) * 2 * fit.fun / steps)

    for name, found, error, true in zip(("length", "drag", "angle"), fit.x, errors, TRUTH):
        print(f"{name:6} {found:.4f} +- {error:.4f}, and truly {true}")
    assert fit.success and (abs(fit.x - TRUTH) < 4 * errors).all()
    np.testing.assert_allclose(fit.fun, misfit(fit.x, measured), rtol=1e-9)
    for name, function, gives in (("ixir", with_gradient, "and its gradient"), ("NumPy", misfit, "alone")):
        start = time.perf_counter()
        function(fit.x, measured)
        print(f"{name:5} {(time.perf_counter() - start) * 1e3:7.3f} ms for the misfit {gives}")


if __name__ == "__main__":
    main()
