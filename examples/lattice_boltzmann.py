"""Flow round a cylinder by the lattice Boltzmann method (D2Q9). With `-o`, its vorticity is saved as a picture."""

import argparse
import time

import numpy as np

import ixir as ix

DIRECTIONS = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
OPPOSITE = [DIRECTIONS.index((-x, -y)) for x, y in DIRECTIONS]
CX, CY = np.array(DIRECTIONS, np.float32).T[:, :, None, None]
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4, np.float32)[:, None, None]
SPEED, REYNOLDS = 0.1, 100


def equilibrium(density, ux, uy):
    along = 3 * (CX * ux + CY * uy)
    return density * WEIGHTS * (1 + along + 0.5 * along**2 - 1.5 * (ux**2 + uy**2))


def moments(f):
    density = f.sum(0)
    return density, (f * CX).sum(0) / density, (f * CY).sum(0) / density


def step(f, solid, inflow, rate):
    """Advance `f[direction, y, x]` in place: collide, bounce off the solid, stream, and let fluid in and out."""
    collided = f + rate * (equilibrium(*moments(f)) - f)
    collided[:, solid] = f[:, solid][OPPOSITE]
    for i, (x, y) in enumerate(DIRECTIONS):
        f[i] = np.roll(collided[i], (y, x), axis=(0, 1))
    f[:, :, 0] = inflow
    f[:, :, -1] = f[:, :, -2]


def save_picture(path, f, solid):
    from PIL import Image

    _, ux, uy = moments(f)
    curl = np.gradient(uy, axis=1) - np.gradient(ux, axis=0)
    shade = np.clip(curl / np.percentile(np.abs(curl), 98), -1, 1)[..., None]
    pixels = 255 + np.abs(shade) * (np.where(shade > 0, [190, 30, 45], [30, 90, 170]) - 255)
    pixels[solid] = 60
    Image.fromarray(pixels.astype(np.uint8)).resize([3 * n for n in solid.shape[::-1]]).save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a coarse grid and few steps")
    parser.add_argument("-o", "--output", metavar="FILE.png", help="run on until vortices shed, and save a picture")
    options = parser.parse_args()
    height, width, checked, steps = (50, 120, 50, 200) if options.small else (100, 400, 300, 6000)
    y, x = np.ogrid[:height, :width]
    radius = height / 10
    solid = (x - width / 6) ** 2 + (y - height / 2) ** 2 < radius**2
    rate = 1 / (3 * SPEED * 2 * radius / REYNOLDS + 0.5)
    ones = np.ones((height, width), np.float32)
    inflow = equilibrium(ones, SPEED * ones, 0)[:, :, 0]
    # A sideways puff behind the cylinder starts the vortices.
    puff = SPEED / 2 * np.exp(-((x - width / 6 - 3 * radius) ** 2 + (y - height / 2) ** 2) / (2 * radius) ** 2)
    initial = equilibrium(ones, SPEED * ones, puff.astype(np.float32))

    compiled, states = ix.jit(step), {}
    for name, advance in (("ixir", compiled), ("NumPy", step)):
        f = states[name] = initial.copy()
        advance(f, solid, inflow, rate)
        start = time.perf_counter()
        for _ in range(checked):
            advance(f, solid, inflow, rate)
        print(f"{name:5} {(time.perf_counter() - start) / checked * 1e3:7.3f} ms a step")
    np.testing.assert_allclose(states["ixir"], states["NumPy"], rtol=1e-4, equal_nan=False)
    print(f"The flow equals NumPy's after {checked + 1} steps.")
    if options.output is None:
        print("Add `-o flow.png` for a picture of the vortices.")
        return

    for _ in range(checked + 1, steps):
        compiled(states["ixir"], solid, inflow, rate)
    assert np.isfinite(states["ixir"]).all()
    save_picture(options.output, states["ixir"], solid)
    print(f"The vorticity after {steps} steps is in {options.output}.")


if __name__ == "__main__":
    main()
