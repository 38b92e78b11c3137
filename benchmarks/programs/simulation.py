"""Particles, lattices and ensembles. Random draws are arguments, so that every system gets the same."""

import numpy as np

VELOCITIES = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]])
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)


def n_body(position, velocity, mass, steps=4, dt=0.01):
    for _ in range(steps):
        d = position[None, :, :] - position[:, None, :]
        inverse_cube = ((d**2).sum(axis=-1) + 0.01) ** -1.5
        velocity = velocity + dt * (d * (mass * inverse_cube)[..., None]).sum(axis=1)
        position = position + dt * velocity
    return position, velocity


def gray_scott(u, v, steps=40, feed=0.035, kill=0.06):
    def laplacian(a):
        return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4 * a

    u, v = u.copy(), v.copy()
    for _ in range(steps):
        reaction = u * v * v
        u += 0.16 * laplacian(u) - reaction + feed * (1 - u)
        v += 0.08 * laplacian(v) + reaction - (feed + kill) * v
    return u, v


def lattice_boltzmann(f, solid, steps=10, tau=0.6):
    f = f.copy()
    for _ in range(steps):
        for i, (cx, cy) in enumerate(VELOCITIES):
            f[i] = np.roll(f[i], (cy, cx), axis=(0, 1))
        bounced = f[:, solid][[0, 3, 4, 1, 2, 7, 8, 5, 6]]
        rho = f.sum(axis=0)
        ux = (f * VELOCITIES[:, 0, None, None]).sum(axis=0) / rho
        uy = (f * VELOCITIES[:, 1, None, None]).sum(axis=0) / rho
        cu = 3 * (VELOCITIES[:, 0, None, None] * ux + VELOCITIES[:, 1, None, None] * uy)
        equilibrium = rho * WEIGHTS[:, None, None] * (1 + cu + cu**2 / 2 - 1.5 * (ux**2 + uy**2))
        f += (equilibrium - f) / tau
        f[:, solid] = bounced
    return f


def game_of_life(board, steps=20):
    for _ in range(steps):
        neighbours = sum(np.roll(board, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
        board = ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(np.uint8)
    return board


def ising(spins, draws, beta=0.44):
    spins = spins.copy()
    parity = np.indices(spins.shape).sum(axis=0) % 2
    for draw in draws:
        for colour in (0, 1):
            field = np.roll(spins, 1, 0) + np.roll(spins, -1, 0) + np.roll(spins, 1, 1) + np.roll(spins, -1, 1)
            flip = (parity == colour) & (draw < np.exp(-2 * beta * spins * field))
            spins[flip] *= -1
    return spins


def particle_in_cell(x, v, cells=256, steps=5, dt=0.1):
    for _ in range(steps):
        left = np.floor(x).astype(int)
        right, share = (left + 1) % cells, x - left
        density = np.bincount(left, 1 - share, cells) + np.bincount(right, share, cells)
        field = np.cumsum(density * cells / len(x) - 1)
        field -= field.mean()
        v = v + dt * (field[left] * (1 - share) + field[right] * share)
        x = (x + dt * v) % cells
    return x, v


def lorenz_ensemble(state, steps=50, dt=0.01):
    def slope(s):
        x, y, z = s.T
        return np.column_stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    for _ in range(steps):
        k1 = slope(state)
        k2 = slope(state + dt / 2 * k1)
        k3 = slope(state + dt / 2 * k2)
        k4 = slope(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return state


def lennard_jones(position, box=11.0, cutoff=2.5):
    d = position[:, None] - position[None]
    d -= box * np.round(d / box)
    r2 = np.einsum("ijk,ijk->ij", d, d)
    np.fill_diagonal(r2, np.inf)
    inverse6 = np.where(r2 < cutoff**2, 1 / r2**3, 0)
    energy = 2 * np.sum(inverse6**2 - inverse6)
    forces = np.einsum("ij,ijk->ik", 24 * (2 * inverse6**2 - inverse6) / r2, d)
    return energy, forces


def asian_option(normals, spot=100.0, strike=100.0, rate=0.03, sigma=0.2):
    dt = 1 / normals.shape[1]
    paths = spot * np.exp(np.cumsum((rate - sigma**2 / 2) * dt + sigma * np.sqrt(dt) * normals, axis=1))
    payoffs = np.exp(-rate) * np.maximum(paths.mean(axis=1) - strike, 0)
    return payoffs.mean(), payoffs.std() / np.sqrt(len(payoffs))


def _channel(rng):
    y, x = np.ogrid[:100, :300]
    return WEIGHTS[:, None, None] * rng.uniform(0.98, 1.02, (9, 100, 300)), (x - 70) ** 2 + (y - 50) ** 2 < 15**2


def _crystal(rng):
    return (1.1 * np.indices((10, 10, 10)).reshape(3, -1).T.copy() + rng.normal(0, 0.05, (1000, 3)),)


INPUTS = {
    n_body: lambda rng: (rng.normal(size=(500, 3)), rng.normal(size=(500, 3)), rng.random(500) / 500),
    gray_scott: lambda rng: (rng.uniform(0.5, 1, (256, 256)), rng.uniform(0, 0.25, (256, 256))),
    lattice_boltzmann: _channel,
    game_of_life: lambda rng: (rng.integers(0, 2, (1024, 1024), np.uint8),),
    ising: lambda rng: (rng.choice([-1, 1], (256, 256)), rng.random((10, 256, 256))),
    particle_in_cell: lambda rng: (rng.uniform(0, 256, 200_000), rng.normal(size=200_000)),
    lorenz_ensemble: lambda rng: (rng.normal(size=(10_000, 3)),),
    lennard_jones: _crystal,
    asian_option: lambda rng: (rng.normal(size=(10_000, 252)),),
}
