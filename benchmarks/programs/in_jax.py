"""The programs under `jax.jit`: `lax` loops, functional updates, masks for run-time lengths, and JAX's own layers."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ops import segment_sum

from .graphs import NODES
from .simulation import VELOCITIES, WEIGHTS

jax.config.update("jax_enable_x64", True)


def prepare(name, args):
    """A call with the arguments already on the device."""
    function, args = jax.jit(globals()[name]), jax.device_put(args)
    return lambda: jax.block_until_ready(function(*args))


def _repeat(steps, step, state):
    return lax.fori_loop(0, steps, lambda _, state: step(state), state)


def _until_unchanged(step, state):
    return lax.while_loop(lambda s: (s[0] != s[1]).any(), lambda s: (step(s[0]), s[0]), (step(state), state))[0]


def _around(a):
    return jnp.roll(a, 1, 0) + jnp.roll(a, -1, 0) + jnp.roll(a, 1, 1) + jnp.roll(a, -1, 1)


# Imaging


def gaussian_blur(image, sigma=2.0, radius=6):
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2).astype(np.float32)
    taps /= taps.sum()
    h, w = image.shape
    padded = jnp.pad(image, radius, mode="reflect")
    rows = sum(tap * padded[:, i : i + w] for i, tap in enumerate(taps))
    return sum(tap * rows[i : i + h] for i, tap in enumerate(taps))


def sobel_edges(image):
    p = jnp.pad(image, 1, mode="edge")
    gx = (p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[1:-1, :-2] + p[2:, :-2])
    gy = (p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[:-2, 1:-1] + p[:-2, 2:])
    return jnp.hypot(gx, gy), jnp.arctan2(gy, gx)


def equalise_histogram(image):
    cdf = jnp.bincount(image.ravel().astype(jnp.int32), length=256).cumsum()
    lowest = jnp.where(cdf > 0, cdf, image.size).min()
    return jnp.round((cdf - lowest) / (image.size - lowest) * 255).clip(0, 255).astype(jnp.uint8)[image]


def median_filter(image):
    (h, w), padded = image.shape, jnp.pad(image, 1, mode="edge")
    return jnp.median(jnp.stack([padded[i : i + h, j : j + w] for i in range(3) for j in range(3)], -1), axis=-1)


def rgb_to_hsv(image):
    rgb = image.astype(jnp.float32) / 255
    r, g, b = rgb[..., 0], rgb[..., 1], rgb[..., 2]
    value = rgb.max(axis=-1)
    chroma = value - rgb.min(axis=-1)
    safe = jnp.where(chroma == 0, 1, chroma)
    # XLA may round each copy of a fused quotient in its own way, so the branches compare the bytes.
    top, red, green = image.max(axis=-1), image[..., 0], image[..., 1]
    sixths = (green.astype(jnp.float32) - image[..., 2]) / 255 / safe % 6
    hue = jnp.where(top == red, sixths, jnp.where(top == green, (b - r) / safe + 2, (r - g) / safe + 4))
    return jnp.stack([hue / 6, jnp.where(value > 0, chroma / jnp.maximum(value, 1e-6), 0), value], axis=-1)


def adaptive_threshold(image, radius=7):
    size = 2 * radius + 1
    padded = jnp.pad(image, radius, mode="edge").astype(jnp.int64)
    integral = jnp.pad(padded.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    sums = integral[size:, size:] - integral[:-size, size:] - integral[size:, :-size] + integral[:-size, :-size]
    return jnp.where(image.astype(jnp.int64) * size**2 * 100 > sums * 85, 255, 0).astype(jnp.uint8)


def bilateral_filter(image, radius=2, space=2.0, tone=0.1):
    (h, w), padded = image.shape, jnp.pad(image, radius, mode="reflect")
    total = weights = 0
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            shifted = padded[radius + dy : radius + dy + h, radius + dx : radius + dx + w]
            weight = jnp.exp(-(dy**2 + dx**2) / (2 * space**2) - (shifted - image) ** 2 / (2 * tone**2))
            total, weights = total + weight * shifted, weights + weight
    return total / weights


def jpeg_round_trip(image, steps):
    k = np.arange(8)
    basis = np.cos((2 * k + 1) * k[:, None] * np.pi / 16) / 2
    basis[0] /= np.sqrt(2)
    h, w = image.shape
    blocks = image.reshape(h // 8, 8, w // 8, 8).swapaxes(1, 2).astype(float) - 128
    quantised = jnp.round(basis @ blocks @ basis.T / steps) * steps
    return (basis.T @ quantised @ basis + 128).swapaxes(1, 2).reshape(h, w).clip(0, 255)


def harris_corners(image, k=0.05):
    def box(a):
        return lax.reduce_window(a, 0.0, lax.add, (5, 5), (1, 1), "VALID") / 25

    gy, gx = jnp.gradient(image)
    xx, yy, xy = box(gx * gx), box(gy * gy), box(gx * gy)
    return xx * yy - xy**2 - k * (xx + yy) ** 2


# Simulation


def n_body(position, velocity, mass, steps=4, dt=0.01):
    def step(state):
        position, velocity = state
        d = position[None, :, :] - position[:, None, :]
        inverse_cube = lax.rsqrt((d**2).sum(axis=-1) + 0.01) ** 3
        velocity = velocity + dt * (d * (mass * inverse_cube)[..., None]).sum(axis=1)
        return position + dt * velocity, velocity

    return _repeat(steps, step, (position, velocity))


def gray_scott(u, v, steps=40, feed=0.035, kill=0.06):
    def step(state):
        u, v = state
        reaction = u * v * v
        du = 0.16 * (_around(u) - 4 * u) - reaction + feed * (1 - u)
        return u + du, v + 0.08 * (_around(v) - 4 * v) + reaction - (feed + kill) * v

    return _repeat(steps, step, (u, v))


def lattice_boltzmann(f, solid, steps=10, tau=0.6):
    def step(f):
        f = jnp.stack([jnp.roll(f[i], (y, x), axis=(0, 1)) for i, (x, y) in enumerate(VELOCITIES)])
        cx, cy = VELOCITIES.T[..., None, None]
        rho = f.sum(axis=0)
        ux, uy = (f * cx).sum(axis=0) / rho, (f * cy).sum(axis=0) / rho
        cu = 3 * (cx * ux + cy * uy)
        equilibrium = rho * WEIGHTS[:, None, None] * (1 + cu + cu**2 / 2 - 1.5 * (ux**2 + uy**2))
        return jnp.where(solid, f[np.array([0, 3, 4, 1, 2, 7, 8, 5, 6])], f + (equilibrium - f) / tau)

    return _repeat(steps, step, f)


def game_of_life(board, steps=20):
    def step(board):
        neighbours = sum(jnp.roll(board, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
        return ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(jnp.uint8)

    return _repeat(steps, step, board)


def ising(spins, draws, beta=0.44):
    parity = jnp.indices(spins.shape).sum(axis=0) % 2

    def sweep(spins, draw):
        for colour in (0, 1):
            flip = (parity == colour) & (draw < jnp.exp(-2 * beta * spins * _around(spins)))
            spins = jnp.where(flip, -spins, spins)
        return spins, None

    return lax.scan(sweep, spins, draws)[0]


def particle_in_cell(x, v, cells=256, steps=5, dt=0.1):
    def step(state):
        x, v = state
        left = jnp.floor(x).astype(int)
        right, share = (left + 1) % cells, x - left
        density = jnp.zeros(cells).at[left].add(1 - share).at[right].add(share)
        field = jnp.cumsum(density * cells / len(x) - 1)
        field -= field.mean()
        v = v + dt * (field[left] * (1 - share) + field[right] * share)
        return (x + dt * v) % cells, v

    return _repeat(steps, step, (x, v))


def lorenz_ensemble(state, steps=50, dt=0.01):
    def slope(s):
        x, y, z = s.T
        return jnp.column_stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    def step(state):
        k1 = slope(state)
        k2 = slope(state + dt / 2 * k1)
        k3 = slope(state + dt / 2 * k2)
        return state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + slope(state + dt * k3))

    return _repeat(steps, step, state)


def lennard_jones(position, box=11.0, cutoff=2.5):
    d = position[:, None] - position[None]
    d -= box * jnp.round(d / box)
    r2 = jnp.where(jnp.eye(len(d), dtype=bool), jnp.inf, (d * d).sum(axis=-1))
    inverse6 = jnp.where(r2 < cutoff**2, 1 / r2**3, 0)
    return 2 * jnp.sum(inverse6**2 - inverse6), jnp.einsum("ij,ijk->ik", 24 * (2 * inverse6**2 - inverse6) / r2, d)


def asian_option(normals, spot=100.0, strike=100.0, rate=0.03, sigma=0.2):
    dt = 1 / normals.shape[1]
    paths = spot * jnp.exp(jnp.cumsum((rate - sigma**2 / 2) * dt + sigma * np.sqrt(dt) * normals, axis=1))
    payoffs = np.exp(-rate) * jnp.maximum(paths.mean(axis=1) - strike, 0)
    return payoffs.mean(), payoffs.std() / np.sqrt(len(payoffs))


# Statistics


def k_means(points, centres, steps=5):
    def step(state):
        labels = ((points[:, None] - state[0]) ** 2).sum(axis=2).argmin(axis=1)
        return segment_sum(points, labels, len(centres)) / jnp.bincount(labels, length=len(centres))[:, None], labels

    return _repeat(steps, step, (centres, jnp.zeros(len(points), int)))


def bootstrap_correlation(x, y, picks):
    a, b = x[picks], y[picks]
    a, b = a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True)
    r = (a * b).sum(axis=1) / jnp.sqrt((a**2).sum(axis=1) * (b**2).sum(axis=1))
    return jnp.percentile(r, jnp.array([2.5, 97.5]))


def kernel_density(samples, grid):
    bandwidth = 1.06 * samples.std(ddof=1) * len(samples) ** -0.2
    z = (grid[:, None] - samples) / bandwidth
    return jnp.exp(-0.5 * z**2).mean(axis=1) / (bandwidth * np.sqrt(2 * np.pi))


def gaussian_mixture(x, means, steps=5):
    def step(state):
        weights, means, variances = state
        log_p = jnp.log(weights) - 0.5 * ((x[:, None] - means) ** 2 / variances + jnp.log(variances)).sum(axis=2)
        belief = jax.nn.softmax(log_p)
        counts = belief.sum(axis=0)
        means = belief.T @ x / counts[:, None]
        return counts / len(x), means, belief.T @ x**2 / counts[:, None] - means**2 + 1e-6

    return _repeat(steps, step, (jnp.full(len(means), 1 / len(means)), means, jnp.ones_like(means)))


def logistic_regression(x, y):
    def newton(state):
        count, beta, _ = state
        p = jax.nn.sigmoid(x @ beta)
        step = jnp.linalg.solve((x.T * (p * (1 - p))) @ x, x.T @ (y - p))
        return count + 1, beta + step, jnp.abs(step).max()

    return lax.while_loop(lambda s: (s[0] < 25) & (s[2] >= 1e-6), newton, (0, jnp.zeros(x.shape[1]), jnp.inf))[1]


def spearman_matrix(table):
    return jnp.corrcoef(table.argsort(axis=0).argsort(axis=0), rowvar=False)


def group_z_scores(keys, values):
    _, group, counts = jnp.unique(keys, return_inverse=True, return_counts=True, size=len(keys))
    centred = values - (segment_sum(values, group, len(keys)) / counts)[group]
    return centred / jnp.sqrt(segment_sum(centred**2, group, len(keys)) / counts + 1e-9)[group]


def winsorise_columns(table):
    centre = jnp.nanmedian(table, axis=0)
    spread = 1.4826 * jnp.nanmedian(jnp.abs(table - centre), axis=0)
    return jnp.clip((jnp.where(jnp.isnan(table), centre, table) - centre) / spread, -3, 3)


def viterbi(log_transition, log_emission, observed):
    def forward(score, symbol):
        candidates = score[:, None] + log_transition
        return candidates.max(axis=0) + log_emission[:, symbol], candidates.argmax(axis=0)

    score, back = lax.scan(forward, log_emission[:, observed[0]], observed[1:])
    first, rest = lax.scan(lambda state, row: (row[state], state), score.argmax(), back, reverse=True)
    return jnp.append(first, rest), score.max()


# Graphs


def pagerank(source, target, steps=10, damping=0.85):
    degree = jnp.bincount(source, length=NODES)

    def step(rank):
        flow = segment_sum((rank / jnp.maximum(degree, 1))[source], target, NODES)
        return (1 - damping) / NODES + damping * (flow + jnp.where(degree == 0, rank, 0).sum() / NODES)

    return _repeat(steps, step, jnp.full(NODES, 1 / NODES))


def breadth_first(source, target):
    def step(state):
        level, frontier, depth = state
        frontier = jnp.zeros(NODES, bool).at[target].max(frontier[source]) & (level < 0)
        return jnp.where(frontier, depth + 1, level), frontier, depth + 1

    level = jnp.full(NODES, -1).at[0].set(0)
    return lax.while_loop(lambda state: state[1].any(), step, (level, level == 0, 0))[0]


def connected_components(source, target):
    def step(labels):
        new = labels.at[source].min(labels[target]).at[target].min(labels[source])
        return new[new]

    return _until_unchanged(step, jnp.arange(NODES))


def bellman_ford(source, target, length):
    return _until_unchanged(lambda d: d.at[target].min(d[source] + length), jnp.full(NODES, jnp.inf).at[0].set(0))


def minimum_spanning_tree(points):
    distance = jnp.sqrt(((points[:, None] - points) ** 2).sum(axis=-1))

    def step(state):
        parent, total, in_tree, nearest = state
        node = jnp.argmin(jnp.where(in_tree, jnp.inf, nearest))
        in_tree = in_tree.at[node].set(True)
        closer = ~in_tree & (distance[node] < nearest)
        return (
            jnp.where(closer, node, parent),
            total + nearest[node],
            in_tree,
            jnp.where(closer, distance[node], nearest),
        )

    n = len(points)
    return _repeat(n - 1, step, (jnp.zeros(n, int), 0.0, jnp.arange(n) == 0, distance[0]))[:2]


def clustering_coefficients(adjacent):
    a = adjacent.astype(jnp.float32)
    degree = a.sum(axis=1)
    return jnp.where(degree > 1, ((a @ a) * a).sum(axis=1) / (degree * (degree - 1)), 0)


def nearest_neighbours(points, k=10):
    # XLA has a fast `top_k` for float32 alone, so it picks twice too many in that, and float64 orders them.
    squares = (points**2).sum(axis=1)
    distance = jnp.where(jnp.eye(len(points), dtype=bool), jnp.inf, squares[:, None] + squares - 2 * points @ points.T)
    near = lax.top_k(-distance.astype(jnp.float32), 2 * k)[1].astype(int)
    return jnp.take_along_axis(near, jnp.take_along_axis(distance, near, axis=1).argsort(axis=1)[:, :k], axis=1)


def edges_to_csr(source, target, length):
    _, target, length = lax.sort((source, target, length), num_keys=2)
    return jnp.cumulative_sum(jnp.bincount(source, length=NODES), include_initial=True), target, length


def spring_layout(position, source, target, steps=5):
    ideal = 1 / np.sqrt(len(position))

    def move(step, position):
        delta = position[:, None] - position
        distance = jnp.linalg.norm(delta, axis=-1).clip(0.01)
        push = (delta * (ideal**2 / distance**2)[..., None]).sum(axis=1)
        edge = position[source] - position[target]
        pull = edge * jnp.linalg.norm(edge, axis=1, keepdims=True) / ideal
        push = push.at[source].add(-pull).at[target].add(pull)
        return position + push / jnp.linalg.norm(push, axis=1, keepdims=True).clip(0.01) * 0.1 / (step + 1)

    return lax.fori_loop(0, steps, move, position)


# Networks


def mlp_training_step(x, labels, *parameters, rate=0.1):
    def loss_of(parameters):
        w1, b1, w2, b2 = parameters
        log_p = jax.nn.log_softmax(jax.nn.relu(x @ w1 + b1) @ w2 + b2)
        return -jnp.take_along_axis(log_p, labels[:, None], axis=1).mean()

    loss, gradients = jax.value_and_grad(loss_of)(parameters)
    return loss, *(p - rate * g for p, g in zip(parameters, gradients))


def causal_attention(x, w_qkv, w_out, heads=8):
    q, k, v = (part.reshape(len(x), heads, -1) for part in jnp.split(x @ w_qkv, 3, axis=-1))
    return jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ w_out


def convolution_block(x, filters, bias):
    y = lax.conv_general_dilated(x, filters, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return lax.reduce_window(jax.nn.relu(y + bias), -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def batch_norm_backward(x, upstream, gain):
    axes = (0, 2, 3)
    scale = lax.rsqrt(x.var(axis=axes, keepdims=True) + 1e-5)
    normal = (x - x.mean(axis=axes, keepdims=True)) * scale
    d_gain, d_bias = (upstream * normal).sum(axis=axes), upstream.sum(axis=axes)
    centred = upstream - (d_bias[:, None, None] + normal * d_gain[:, None, None]) / (x.size // x.shape[1])
    return gain[:, None, None] * scale * centred, d_gain, d_bias


def lstm(inputs, weights, bias):
    def cell(state, x):
        i, f, g, o = jnp.split(jnp.hstack([x, state[0]]) @ weights + bias, 4, axis=1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    zeros = jnp.zeros((inputs.shape[1], len(bias) // 4), inputs.dtype)
    return lax.scan(cell, (zeros, zeros), inputs)[1]


def skip_gram_step(words, contexts, centre, others, rate=0.025):
    v, u = words[centre], contexts[others]
    error = jax.nn.sigmoid(jnp.einsum("bd,bkd->bk", v, u)).at[:, 0].add(-1)
    words = words.at[centre].add(-rate * jnp.einsum("bk,bkd->bd", error, u))
    return words, contexts.at[others].add(-rate * error[..., None] * v[:, None])


def mixture_of_experts(x, router, experts):
    logits, chosen = lax.top_k(x @ router, 2)
    gates = (jax.nn.softmax(logits)[..., None] * jax.nn.one_hot(chosen, len(experts), dtype=x.dtype)).sum(axis=1)
    return jnp.einsum("te,ted->td", gates, jnp.tanh(jnp.einsum("tc,ecd->ted", x, experts)))


def adam_step(weights, gradient, m, v, step=10, rate=1e-3):
    gradient = gradient * jnp.minimum(1.0, 1.0 / (jnp.linalg.norm(gradient) + 1e-6))
    m = 0.9 * m + 0.1 * gradient
    v = 0.999 * v + 0.001 * gradient**2
    update = m / (1 - 0.9**step) / (jnp.sqrt(v / (1 - 0.999**step)) + 1e-8)
    return weights - rate * (update + 0.01 * weights), m, v


def suppress_boxes(boxes, scores, threshold=0.5):
    order = jnp.argsort(-scores)
    x1, y1, x2, y2 = boxes[order].T
    areas = (x2 - x1) * (y2 - y1)

    def take_best(state):
        alive, keep = state
        best = alive.argmax()
        width = jnp.maximum(0, jnp.minimum(x2[best], x2) - jnp.maximum(x1[best], x1))
        overlap = width * jnp.maximum(0, jnp.minimum(y2[best], y2) - jnp.maximum(y1[best], y1))
        return alive & (overlap / (areas[best] + areas - overlap) <= threshold), keep.at[order[best]].set(True)

    everything = jnp.ones(len(boxes), bool)
    return lax.while_loop(lambda state: state[0].any(), take_best, (everything, ~everything))[1]
