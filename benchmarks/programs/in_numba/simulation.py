"""Simulation."""

import numpy as np
from numba import prange

from ..simulation import VELOCITIES, WEIGHTS
from .options import serial, threaded


@serial
def _beside(i, n):
    """The two neighbours on a ring."""
    return i - 1 if i > 0 else n - 1, i + 1 if i < n - 1 else 0


@threaded
def n_body(position, velocity, mass, steps=4, dt=0.01):
    p, v = position.copy(), velocity.copy()
    for _ in range(steps):
        for i in prange(len(p)):
            ax = ay = az = 0.0
            for j in range(len(p)):
                dx, dy, dz = p[j, 0] - p[i, 0], p[j, 1] - p[i, 1], p[j, 2] - p[i, 2]
                r2 = dx * dx + dy * dy + dz * dz + 0.01
                pull = mass[j] / (r2 * np.sqrt(r2))
                ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
            v[i, 0], v[i, 1], v[i, 2] = v[i, 0] + dt * ax, v[i, 1] + dt * ay, v[i, 2] + dt * az
        p += dt * v
    return p, v


def gray_scott(u, v, steps=40, feed=0.035, kill=0.06):
    for _ in range(steps):
        u, v = _react(u, v, feed, kill)
    return u, v


@threaded
def _react(u, v, feed, kill):
    (h, w), new_u, new_v = u.shape, np.empty_like(u), np.empty_like(v)
    for i in prange(h):
        up, down = _beside(np.int64(i), h)
        for j in range(w):
            left, right = _beside(j, w)
            a, b = u[i, j], v[i, j]
            spread_u = u[up, j] + u[down, j] + u[i, left] + u[i, right] - 4 * a
            spread_v = v[up, j] + v[down, j] + v[i, left] + v[i, right] - 4 * b
            new_u[i, j] = a + 0.16 * spread_u - a * b * b + feed * (1 - a)
            new_v[i, j] = b + 0.08 * spread_v + a * b * b - (feed + kill) * b
    return new_u, new_v


def lattice_boltzmann(f, solid, steps=10, tau=0.6):
    for _ in range(steps):
        f = _stream_and_collide(f, solid, tau)
    return f


_OPPOSITE = np.array([0, 3, 4, 1, 2, 7, 8, 5, 6])


@threaded
def _stream_and_collide(f, solid, tau):
    (h, w), out = solid.shape, np.empty_like(f)
    for y in prange(h):
        here = np.empty(9)
        for x in range(w):
            rho = ux = uy = 0.0
            for i in range(9):
                row, column = y - VELOCITIES[i, 1], x - VELOCITIES[i, 0]
                here[i] = f[i, row if row < h else 0, column if column < w else 0]
                rho, ux, uy = rho + here[i], ux + here[i] * VELOCITIES[i, 0], uy + here[i] * VELOCITIES[i, 1]
            ux, uy = ux / rho, uy / rho
            for i in range(9):
                cu = 3 * (VELOCITIES[i, 0] * ux + VELOCITIES[i, 1] * uy)
                equilibrium = rho * WEIGHTS[i] * (1 + cu + cu * cu / 2 - 1.5 * (ux * ux + uy * uy))
                out[i, y, x] = here[_OPPOSITE[i]] if solid[y, x] else here[i] + (equilibrium - here[i]) / tau
    return out


def game_of_life(board, steps=20):
    for _ in range(steps):
        board = _generation(board)
    return board


@threaded
def _generation(board):
    (h, w), out = board.shape, np.empty_like(board)
    for i in prange(h):
        up, down = _beside(np.int64(i), h)
        a, b, c = board[up], board[i], board[down]
        for j in range(w):
            left, right = _beside(j, w)
            count = a[left] + a[j] + a[right] + b[left] + b[right] + c[left] + c[j] + c[right]
            out[i, j] = (count == 3) | ((count == 2) & (b[j] == 1))
    return out


@threaded
def ising(spins, draws, beta=0.44):
    (h, w), s = spins.shape, spins.copy()
    for sweep in range(len(draws)):
        for colour in range(2):
            for i in prange(h):
                up, down = _beside(np.int64(i), h)
                for j in range((i + colour) % 2, w, 2):
                    left, right = _beside(j, w)
                    field = s[up, j] + s[down, j] + s[i, left] + s[i, right]
                    if draws[sweep, i, j] < np.exp(-2 * beta * s[i, j] * field):
                        s[i, j] = -s[i, j]
    return s


@threaded
def particle_in_cell(x, v, cells=256, steps=5, dt=0.1):
    x, v, field = x.copy(), v.copy(), np.empty(cells)
    for _ in range(steps):
        density = np.zeros(cells)
        for p in range(len(x)):
            cell = int(x[p])
            density[cell] += 1 - (x[p] - cell)
            density[(cell + 1) % cells] += x[p] - cell
        running = 0.0
        for c in range(cells):
            running += density[c] * cells / len(x) - 1
            field[c] = running
        mean = field.mean()
        for p in prange(len(x)):
            left = int(x[p])
            share = x[p] - left
            v[p] += dt * (field[left] * (1 - share) + field[(left + 1) % cells] * share - mean)
            x[p] = (x[p] + dt * v[p]) % cells
    return x, v


@serial
def _lorenz(x, y, z):
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


@threaded
def lorenz_ensemble(state, steps=50, dt=0.01):
    out = np.empty_like(state)
    for i in prange(len(state)):
        x, y, z = state[i, 0], state[i, 1], state[i, 2]
        for _ in range(steps):
            a = _lorenz(x, y, z)
            b = _lorenz(x + dt / 2 * a[0], y + dt / 2 * a[1], z + dt / 2 * a[2])
            c = _lorenz(x + dt / 2 * b[0], y + dt / 2 * b[1], z + dt / 2 * b[2])
            d = _lorenz(x + dt * c[0], y + dt * c[1], z + dt * c[2])
            x = x + dt / 6 * (a[0] + 2 * b[0] + 2 * c[0] + d[0])
            y = y + dt / 6 * (a[1] + 2 * b[1] + 2 * c[1] + d[1])
            z = z + dt / 6 * (a[2] + 2 * b[2] + 2 * c[2] + d[2])
        out[i, 0], out[i, 1], out[i, 2] = x, y, z
    return out


@threaded
def lennard_jones(p, box=11.0, cutoff=2.5):
    energy, forces = 0.0, np.empty_like(p)
    for i in prange(len(p)):
        fx = fy = fz = 0.0
        for j in range(len(p)):
            dx, dy, dz = p[i, 0] - p[j, 0], p[i, 1] - p[j, 1], p[i, 2] - p[j, 2]
            dx, dy, dz = dx - box * np.rint(dx / box), dy - box * np.rint(dy / box), dz - box * np.rint(dz / box)
            r2 = dx * dx + dy * dy + dz * dz
            if r2 < cutoff * cutoff and i != j:
                inverse6 = 1 / (r2 * r2 * r2)
                energy += 2 * (inverse6 * inverse6 - inverse6)
                push = 24 * (2 * inverse6 * inverse6 - inverse6) / r2
                fx, fy, fz = fx + push * dx, fy + push * dy, fz + push * dz
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz
    return energy, forces


@threaded
def asian_option(normals, spot=100.0, strike=100.0, rate=0.03, sigma=0.2):
    paths, days = normals.shape
    drift, scale, payoffs = (rate - sigma**2 / 2) / days, sigma / np.sqrt(days), np.empty(paths)
    for i in prange(paths):
        log_price = total = 0.0
        for t in range(days):
            log_price += drift + scale * normals[i, t]
            total += np.exp(log_price)
        payoffs[i] = np.exp(-rate) * max(spot * total / days - strike, 0)
    return payoffs.mean(), payoffs.std() / np.sqrt(paths)
