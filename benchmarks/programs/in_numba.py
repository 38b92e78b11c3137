"""The programs as explicit loops in Numba: `prange` where iterations are independent, and BLAS for matrix products.

There are no bounds checks, and arithmetic may be reordered. Sequential algorithms stay on one thread.
"""

from functools import partial

import numpy as np
from numba import njit, prange

from .graphs import NODES
from .simulation import VELOCITIES, WEIGHTS

# All of `fastmath` but its promise that there are no NaNs or infinities, which some programs use.
_OPTIONS = {"fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"}, "error_model": "numpy", "cache": True}
threaded, serial = njit(parallel=True, **_OPTIONS), njit(**_OPTIONS)
f32 = np.float32


def prepare(name, args):
    return partial(globals()[name], *args)


# Imaging. Numba has no `np.pad`, so NumPy does that.


def gaussian_blur(image, sigma=2.0, radius=6):
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2).astype(f32)
    return _separable(np.pad(image, radius, mode="reflect"), taps / taps.sum(), *image.shape)


@threaded
def _separable(padded, taps, h, w):
    rows, out = np.zeros((len(padded), w), f32), np.zeros((h, w), f32)
    for i in prange(len(padded)):
        for t in range(len(taps)):
            for j in range(w):
                rows[i, j] += taps[t] * padded[i, j + t]
    for i in prange(h):
        for t in range(len(taps)):
            for j in range(w):
                out[i, j] += taps[t] * rows[i + t, j]
    return out


def sobel_edges(image):
    return _sobel(np.pad(image, 1, mode="edge"), *image.shape)


@threaded
def _sobel(p, h, w):
    size, angle = np.empty((h, w), f32), np.empty((h, w), f32)
    for i in prange(h):
        a, b, c = p[i], p[i + 1], p[i + 2]
        for j in range(w):
            gx = (a[j + 2] + f32(2) * b[j + 2] + c[j + 2]) - (a[j] + f32(2) * b[j] + c[j])
            gy = (c[j] + f32(2) * c[j + 1] + c[j + 2]) - (a[j] + f32(2) * a[j + 1] + a[j + 2])
            size[i, j], angle[i, j] = np.sqrt(gx * gx + gy * gy), np.arctan2(gy, gx)
    return size, angle


def equalise_histogram(image):
    cdf = _counts(image).cumsum()
    lowest = cdf[cdf > 0].min()
    return _look_up(np.round((cdf - lowest) / (image.size - lowest) * 255).clip(0, 255).astype(np.uint8), image)


@threaded
def _counts(image, bands=8):
    counts = np.zeros((bands, 256), np.int64)
    for band in prange(bands):
        for i in range(band, len(image), bands):
            for j in range(image.shape[1]):
                counts[band, image[i, j]] += 1
    return counts.sum(axis=0)


@threaded
def _look_up(table, image):
    out = np.empty_like(image)
    for i in prange(len(image)):
        for j in range(image.shape[1]):
            out[i, j] = table[image[i, j]]
    return out


def median_filter(image):
    return _medians(np.pad(image, 1, mode="edge"), *image.shape)


@threaded
def _medians(padded, h, w):
    out = np.empty((h, w), f32)
    for i in prange(h):
        window = np.empty(9, f32)
        for j in range(w):
            for n in range(9):
                value, place = padded[i + n // 3, j + n % 3], n
                while place > 0 and window[place - 1] > value:
                    window[place] = window[place - 1]
                    place -= 1
                window[place] = value
            out[i, j] = window[4]
    return out


@threaded
def rgb_to_hsv(image):
    out = np.empty(image.shape, f32)
    for i in prange(len(image)):
        for j in range(image.shape[1]):
            r, g, b = f32(image[i, j, 0]), f32(image[i, j, 1]), f32(image[i, j, 2])
            value = max(r, g, b)
            chroma = value - min(r, g, b)
            if chroma == 0:
                hue = f32(0)
            elif value == r:
                hue = (g - b) / chroma + (f32(6) if g < b else f32(0))
            elif value == g:
                hue = (b - r) / chroma + f32(2)
            else:
                hue = (r - g) / chroma + f32(4)
            out[i, j, 0] = hue / f32(6)
            out[i, j, 1] = chroma / value if value > 0 else f32(0)
            out[i, j, 2] = value / f32(255)
    return out


def adaptive_threshold(image, radius=7):
    return _threshold(image, np.pad(image, radius, mode="edge"), 2 * radius + 1)


@threaded
def _threshold(image, padded, size):
    integral, out = np.zeros((len(padded) + 1, padded.shape[1] + 1), np.int64), np.empty_like(image)
    for i in range(len(padded)):
        running = 0
        for j in range(padded.shape[1]):
            running += padded[i, j]
            integral[i + 1, j + 1] = integral[i, j + 1] + running
    for i in prange(len(image)):
        top, bottom = integral[i], integral[i + size]
        for j in range(image.shape[1]):
            total = bottom[j + size] - top[j + size] - bottom[j] + top[j]
            out[i, j] = 255 if image[i, j] * size * size * 100 > total * 85 else 0
    return out


def bilateral_filter(image, radius=2, space=2.0, tone=0.1):
    return _bilateral(image, np.pad(image, radius, mode="reflect"), radius, f32(0.5 / space**2), f32(0.5 / tone**2))


@threaded
def _bilateral(image, padded, radius, space, tone):
    out = np.empty_like(image)
    for i in prange(len(image)):
        for j in range(image.shape[1]):
            total = weights = f32(0)
            for y in range(2 * radius + 1):
                for x in range(2 * radius + 1):
                    value, far = padded[i + y, j + x], f32((y - radius) ** 2 + (x - radius) ** 2)
                    weight = np.exp(-far * space - (value - image[i, j]) * (value - image[i, j]) * tone)
                    total += weight * value
                    weights += weight
            out[i, j] = total / weights
    return out


@serial
def _product_8x8(a, b, out):
    for i in range(8):
        for j in range(8):
            total = 0.0
            for k in range(8):
                total += a[i, k] * b[k, j]
            out[i, j] = total


@threaded
def jpeg_round_trip(image, steps):
    basis, out = np.empty((8, 8)), np.empty(image.shape)
    for i in range(8):
        for j in range(8):
            basis[i, j] = np.cos((2 * j + 1) * i * np.pi / 16) / (2 if i else np.sqrt(8))
    inverse = basis.T.copy()
    for row in prange(len(image) // 8):
        block, half = np.empty((8, 8)), np.empty((8, 8))
        for left in range(0, image.shape[1], 8):
            for i in range(8):
                for j in range(8):
                    block[i, j] = image[8 * row + i, left + j] - 128.0
            _product_8x8(basis, block, half)
            _product_8x8(half, inverse, block)
            for i in range(8):
                for j in range(8):
                    block[i, j] = np.rint(block[i, j] / steps[i, j]) * steps[i, j]
            _product_8x8(inverse, block, half)
            _product_8x8(half, basis, block)
            for i in range(8):
                for j in range(8):
                    out[8 * row + i, left + j] = min(max(block[i, j] + 128, 0), 255)
    return out


def harris_corners(image, k=0.05):
    return _harris(*np.gradient(image), f32(k))


@threaded
def _harris(gy, gx, k):
    out = np.empty((len(gx) - 4, gx.shape[1] - 4), f32)
    for i in prange(len(out)):
        for j in range(out.shape[1]):
            xx = yy = xy = f32(0)
            for y in range(5):
                for x in range(5):
                    a, b = gx[i + y, j + x], gy[i + y, j + x]
                    xx, yy, xy = xx + a * a, yy + b * b, xy + a * b
            out[i, j] = (xx * yy - xy * xy - k * (xx + yy) * (xx + yy)) / f32(625)
    return out


# Simulation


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


# Statistics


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


# Graphs


@serial
def _by_source(source):
    """Where each node's edges start, and the edges in that order."""
    starts, order = np.zeros(NODES + 1, np.int64), np.empty(len(source), np.int64)
    for node in source:
        starts[node + 1] += 1
    starts = starts.cumsum()
    free = starts.copy()
    for edge, node in enumerate(source):
        order[free[node]] = edge
        free[node] += 1
    return starts, order


@serial
def pagerank(source, target, steps=10, damping=0.85):
    degree, rank = np.bincount(source, minlength=NODES), np.full(NODES, 1 / NODES)
    for _ in range(steps):
        share, flow = rank / np.maximum(degree, 1), np.zeros(NODES)
        for edge in range(len(source)):
            flow[target[edge]] += share[source[edge]]
        rank = (1 - damping) / NODES + damping * (flow + rank[degree == 0].sum() / NODES)
    return rank


@threaded
def breadth_first(source, target):
    level, depth, found = np.full(NODES, -1), 0, 1
    level[0] = 0
    while found:
        found = 0
        for edge in prange(len(source)):
            if level[source[edge]] == depth and level[target[edge]] < 0:
                level[target[edge]] = depth + 1
                found += 1
        depth += 1
    return level


@serial
def connected_components(source, target):
    labels = np.arange(NODES)
    while True:
        new = labels.copy()
        for a, b in zip(source, target):
            new[a], new[b] = min(new[a], labels[b]), min(new[b], labels[a])
        new = new[new]
        if np.array_equal(new, labels):
            return labels
        labels = new


@serial
def bellman_ford(source, target, length):
    distance, changed = np.full(NODES, np.inf), True
    distance[0] = 0
    while changed:
        changed = False
        for edge in range(len(source)):
            through = distance[source[edge]] + length[edge]
            if through < distance[target[edge]]:
                distance[target[edge]], changed = through, True
    return distance


@threaded
def minimum_spanning_tree(points):
    n = len(points)
    distance = np.empty((n, n))
    for i in prange(n):
        for j in range(n):
            distance[i, j] = np.sqrt((points[i, 0] - points[j, 0]) ** 2 + (points[i, 1] - points[j, 1]) ** 2)
    in_tree, parent, nearest, total = np.zeros(n, np.bool_), np.zeros(n, np.int64), distance[0].copy(), 0.0
    in_tree[0] = True
    for _ in range(n - 1):
        best, node = np.inf, 0
        for j in range(n):
            if not in_tree[j] and nearest[j] < best:
                best, node = nearest[j], j
        total, in_tree[node] = total + best, True
        for j in range(n):
            if not in_tree[j] and distance[node, j] < nearest[j]:
                nearest[j], parent[j] = distance[node, j], node
    return parent, total


@threaded
def clustering_coefficients(adjacent):
    a, out = adjacent.astype(f32), np.empty(len(adjacent), f32)
    paths = a @ a
    for i in prange(len(a)):
        degree = closed = f32(0)
        for j in range(len(a)):
            degree, closed = degree + a[i, j], closed + paths[i, j] * a[i, j]
        out[i] = closed / (degree * (degree - 1)) if degree > 1 else 0
    return out


@threaded
def nearest_neighbours(points, k=10):
    squares, products = (points**2).sum(axis=1), points @ points.T
    nearest = np.empty((len(points), k), np.int64)
    for i in prange(len(points)):
        best = np.full(k, np.inf)
        for j in range(len(points)):
            distance, place = squares[i] + squares[j] - 2 * products[i, j], k - 1
            if distance < best[place] and i != j:
                while place > 0 and best[place - 1] > distance:
                    best[place], nearest[i, place] = best[place - 1], nearest[i, place - 1]
                    place -= 1
                best[place], nearest[i, place] = distance, j
    return nearest


@threaded
def edges_to_csr(source, target, length):
    starts, order = _by_source(source)
    for node in prange(NODES):
        row = order[starts[node] : starts[node + 1]]
        row[:] = row[np.argsort(target[row], kind="mergesort")]
    return starts, target[order], length[order]


@threaded
def spring_layout(position, source, target, steps=5):
    p, ideal, push = position.copy(), 1 / np.sqrt(len(position)), np.empty_like(position)
    for step in range(steps):
        for i in prange(len(p)):
            fx = fy = 0.0
            for j in range(len(p)):
                dx, dy = p[i, 0] - p[j, 0], p[i, 1] - p[j, 1]
                force = ideal * ideal / max(dx * dx + dy * dy, 0.0001)
                fx, fy = fx + dx * force, fy + dy * force
            push[i, 0], push[i, 1] = fx, fy
        for edge in range(len(source)):
            a, b = source[edge], target[edge]
            ex, ey = p[a, 0] - p[b, 0], p[a, 1] - p[b, 1]
            pull = np.sqrt(ex * ex + ey * ey) / ideal
            push[a, 0], push[a, 1] = push[a, 0] - ex * pull, push[a, 1] - ey * pull
            push[b, 0], push[b, 1] = push[b, 0] + ex * pull, push[b, 1] + ey * pull
        for n in range(len(p)):
            scale = 0.1 / (step + 1) / max(np.sqrt(push[n, 0] ** 2 + push[n, 1] ** 2), 0.01)
            p[n, 0], p[n, 1] = p[n, 0] + push[n, 0] * scale, p[n, 1] + push[n, 1] * scale
    return p


# Networks. NumPy multiplies the matrices, with the same BLAS that Numba would call.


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
