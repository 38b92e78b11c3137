"""Short rows that a loop takes apart are kept a component to a plane."""

import numpy as np
import pytest
from support.harness import check

import ixir as ix

rng = np.random.default_rng(0)


def pendulums(state, steps):
    for _ in range(steps):
        angle, speed = state.T
        state = state + 0.01 * np.column_stack([speed, angle**3 / 6 - angle])
    return state


def rotating(points, steps):
    for _ in range(steps):
        points = np.stack([points[:, 1], points[:, 2], points[:, 0] + points[:, 1]], axis=1)
    return points, points.sum()


def bouncing(start, steps):
    position, velocity = start.copy(), start[::-1] - 0.5
    for _ in range(steps):
        velocity[:, 2] -= 0.1
        position += 0.1 * velocity
        velocity[:, 2] = np.where(position[:, 2] < 0, -velocity[:, 2], velocity[:, 2])
    return position, velocity[:, :2]


def slowing(start, steps):
    position, velocity = start * 2, start - 0.5
    while steps > 0 and position[0, 0] < 99:
        speed = np.sqrt((velocity**2).sum(axis=1))
        velocity = velocity * (1 - 0.01 * speed)[:, None]
        position += velocity
        position[7, 1] = speed.mean()
        steps -= 1
    return position


def wrapping(position, steps):
    velocity = position - 0.5
    for _ in range(steps):
        velocity = velocity[:, ::-1] + 0.01 * np.cross(velocity, [0, 0.1, 1])
        position = (position + velocity) % 1
    return position


def fading(image, steps):
    image = image.copy()
    for _ in range(steps):
        image[..., 3] = image[..., 0] // 2 + image[..., 1] // 4
        image -= image // 8
    return image


def in_place(points, steps):
    for _ in range(steps):
        points[:, 0] += points[:, 1]


def sampled(start, steps):
    points = start.copy()
    for _ in range(steps):
        points[:, 0] += points[(points[:, 1] * 100).astype(int), 2]
    return points


SPLIT = {pendulums: (3001, 2), bouncing: (30_001, 3), fading: (3, 1100, 4)}
SPLIT |= dict.fromkeys([rotating, slowing, wrapping], (3001, 3))
WHOLE = {in_place: (3001, 2), sampled: (3001, 3)}


@pytest.mark.parametrize("function", [*SPLIT, *WHOLE])
def test_a_loop_over_short_rows(function):
    rows = rng.random((SPLIT | WHOLE)[function])
    rows = (rows * 256).astype(np.uint8) if function is fading else rows
    for steps in (0, 1, 12):
        check(function, rows, steps, back_ends=["fused"], rtol=1e-12)
    assert ("components of rows" in ix.trace(function, rows, 12).explain()) == (function in SPLIT)
