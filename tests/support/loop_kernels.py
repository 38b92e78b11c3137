"""Scientific kernels whose loops and branches are plain Python, as their authors would write them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


def cholesky(a):
    n = a.shape[0]
    for i in range(n):
        for j in range(i):
            a[i, j] -= np.dot(a[i, :j], a[j, :j])
            a[i, j] /= a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))


def lu(a):
    n = a.shape[0]
    for k in range(n):
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]


def triangular_solve(lower, b):
    x = np.zeros_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return x


def gram_schmidt(a):
    n = a.shape[1]
    q, r = np.zeros_like(a), np.zeros((n, n))
    for k in range(n):
        r[k, k] = np.sqrt(np.sum(a[:, k] * a[:, k]))
        q[:, k] = a[:, k] / r[k, k]
        for j in range(k + 1, n):
            r[k, j] = np.sum(q[:, k] * a[:, j])
            a[:, j] -= q[:, k] * r[k, j]
    return q, r


def floyd_warshall(path):
    for k in range(path.shape[0]):
        path[:] = np.minimum(path, path[:, k : k + 1] + path[k])


def gauss_seidel(u, sweeps):
    rows, columns = u.shape
    for _ in range(sweeps):
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def heat_stencil(old):
    new = old.copy()
    for _ in range(1000):
        new[1:-1, 1:-1] = 0.2 * (old[1:-1, 1:-1] + old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:])
        old, new = new, old
    return old


def csr_product(start, columns, values, x):
    y = np.empty(len(start) - 1)
    for r in range(len(y)):
        y[r] = np.sum(values[start[r] : start[r + 1]] * x[columns[start[r] : start[r + 1]]])
    return y


def convolution(image, weights):
    k = weights.shape[0]
    out = np.empty((image.shape[0] - k + 1, image.shape[1] - k + 1))
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = np.sum(image[i : i + k, j : j + k] * weights)
    return out


def crc32(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            if crc & 1:
                crc = (crc >> 1) ^ 0xEDB88320
            else:
                crc = crc >> 1
    return crc ^ 0xFFFFFFFF


def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    for i in range(len(a) + 1):
        for j in range(len(b) + 1):
            if i == 0 or j == 0:
                table[i, j] = i + j
            elif a[i - 1] == b[j - 1]:
                table[i, j] = table[i - 1, j - 1]
            else:
                table[i, j] = 1 + min(table[i - 1, j], table[i, j - 1], table[i - 1, j - 1])
    return table[-1, -1]


def mandelbrot(c, limit):
    z, counts = np.zeros_like(c), np.zeros(c.shape, np.int64)
    for n in range(limit):
        inside = z.real * z.real + z.imag * z.imag < 4.0
        counts[inside] = n
        z[inside] = z[inside] * z[inside] + c[inside]
    return counts


def jacobi_until_converged(a, b, tolerance):
    diagonal = np.diag(a)
    x, steps = np.zeros_like(b), 0
    while True:
        new = x + (b - a @ x) / diagonal
        change = np.max(np.abs(new - x))
        x, steps = new, steps + 1
        if change < tolerance:
            return x, steps


class Kernel(NamedTuple):
    function: Callable
    arguments: Callable  # from a generator and a size
    small: int  # for tests
    large: int  # for the benchmark


def _dominant(rng, n):
    a = rng.random((n, n))
    return (a + a.T) / 2 + 0.6 * n * np.eye(n) + np.eye(n)


def _csr(rng, n):
    start = np.concatenate([[0], np.cumsum(rng.integers(0, 20, n))])
    return start, rng.integers(0, n, start[-1]), rng.random(start[-1]), rng.random(n)


def _plane(rng, n):
    # One axis, since Numba takes a mask on no more.
    return (np.linspace(-2, 0.7, n) + 1j * np.linspace(-1.2, 1.2, n)[:, None]).ravel(), 100 if n > 20 else 12


KERNELS = {
    "Cholesky by rows": Kernel(cholesky, lambda rng, n: (_dominant(rng, n),), 9, 400),
    "LU by rows": Kernel(lu, lambda rng, n: (_dominant(rng, n),), 9, 300),
    "triangular solve": Kernel(triangular_solve, lambda rng, n: (_dominant(rng, n), rng.random(n)), 9, 2000),
    "Gram-Schmidt": Kernel(gram_schmidt, lambda rng, n: (rng.random((n + 3, n)),), 7, 200),
    "Floyd-Warshall": Kernel(floyd_warshall, lambda rng, n: (rng.integers(1, 999, (n, n), np.int32),), 9, 250),
    "Gauss-Seidel by elements": Kernel(gauss_seidel, lambda rng, n: (rng.random((n, n)), 10), 8, 400),
    "stencil, 1,000 steps": Kernel(heat_stencil, lambda rng, n: (rng.random((n, n)),), 6, 128),
    "CSR product by rows": Kernel(csr_product, _csr, 9, 100_000),
    "convolution by pixel": Kernel(convolution, lambda rng, n: (rng.random((n, n)), rng.random((5, 5))), 11, 400),
    "bitwise CRC": Kernel(crc32, lambda rng, n: (rng.integers(0, 256, n, np.uint8),), 20, 1_000_000),
    "edit distance": Kernel(edit_distance, lambda rng, n: tuple(rng.integers(0, 4, (2, n), np.uint8)), 9, 1200),
    "Mandelbrot with masks": Kernel(mandelbrot, _plane, 8, 200),
    "Jacobi until converged": Kernel(
        jacobi_until_converged, lambda rng, n: (_dominant(rng, n), rng.random(n), 1e-12), 9, 400
    ),
}
