"""Filters, colour spaces and compression."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def gaussian_blur(image, sigma=2.0, radius=6):
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2).astype(np.float32)
    taps /= taps.sum()
    h, w = image.shape
    padded = np.pad(image, radius, mode="reflect")
    rows = sum(tap * padded[:, i : i + w] for i, tap in enumerate(taps))
    return sum(tap * rows[i : i + h] for i, tap in enumerate(taps))


def sobel_edges(image):
    p = np.pad(image, 1, mode="edge")
    gx = (p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[1:-1, :-2] + p[2:, :-2])
    gy = (p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[:-2, 1:-1] + p[:-2, 2:])
    return np.hypot(gx, gy), np.arctan2(gy, gx)


def equalise_histogram(image):
    cdf = np.bincount(image.ravel(), minlength=256).cumsum()
    lowest = cdf[cdf > 0].min()
    table = np.round((cdf - lowest) / (image.size - lowest) * 255).clip(0, 255).astype(np.uint8)
    return table[image]


def median_filter(image):
    windows = sliding_window_view(np.pad(image, 1, mode="edge"), (3, 3))
    return np.median(windows, axis=(2, 3))


def rgb_to_hsv(image):
    rgb = image.astype(np.float32) / 255
    r, g, b = rgb[..., 0], rgb[..., 1], rgb[..., 2]
    value = rgb.max(axis=-1)
    chroma = value - rgb.min(axis=-1)
    safe = np.where(chroma == 0, 1, chroma)
    hue = np.select([value == r, value == g], [(g - b) / safe % 6, (b - r) / safe + 2], (r - g) / safe + 4)
    saturation = np.where(value > 0, chroma / np.maximum(value, 1e-6), 0)
    return np.stack([hue / 6, saturation, value], axis=-1)


def adaptive_threshold(image, radius=7):
    size = 2 * radius + 1
    padded = np.pad(image, radius, mode="edge").astype(np.int64)
    integral = np.pad(padded.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    sums = integral[size:, size:] - integral[:-size, size:] - integral[size:, :-size] + integral[:-size, :-size]
    return np.where(image.astype(np.int64) * size**2 * 100 > sums * 85, 255, 0).astype(np.uint8)


def bilateral_filter(image, radius=2, space=2.0, tone=0.1):
    h, w = image.shape
    padded = np.pad(image, radius, mode="reflect")
    total, weights = np.zeros_like(image), np.zeros_like(image)
    for dy in range(-radius, radius + 1):
        for dx in range(-radius, radius + 1):
            shifted = padded[radius + dy : radius + dy + h, radius + dx : radius + dx + w]
            weight = np.exp(-(dy**2 + dx**2) / (2 * space**2) - (shifted - image) ** 2 / (2 * tone**2))
            total += weight * shifted
            weights += weight
    return total / weights


def jpeg_round_trip(image, steps):
    k = np.arange(8)
    basis = np.cos((2 * k + 1) * k[:, None] * np.pi / 16) / 2
    basis[0] /= np.sqrt(2)
    h, w = image.shape
    blocks = image.reshape(h // 8, 8, w // 8, 8).swapaxes(1, 2) - 128.0
    quantised = np.round(basis @ blocks @ basis.T / steps) * steps
    return (basis.T @ quantised @ basis + 128).swapaxes(1, 2).reshape(h, w).clip(0, 255)


def harris_corners(image, k=0.05):
    def box(a):
        return sliding_window_view(a, (5, 5)).mean(axis=(-2, -1))

    gy, gx = np.gradient(image)
    xx, yy, xy = box(gx * gx), box(gy * gy), box(gx * gy)
    return xx * yy - xy**2 - k * (xx + yy) ** 2


def _grey(rng, size):
    """Waves under noise, between 0 and 1."""
    y, x = np.ogrid[:size, :size]
    return (0.4 + 0.3 * np.sin(x / 23) * np.cos(y / 31) + 0.2 * rng.random((size, size))).astype(np.float32)


def _bytes(rng, size):
    return (_grey(rng, size) * 255).astype(np.uint8)


INPUTS = {
    gaussian_blur: lambda rng: (_grey(rng, 1024),),
    sobel_edges: lambda rng: (_bytes(rng, 1024).astype(np.float32),),
    equalise_histogram: lambda rng: (_bytes(rng, 2048),),
    median_filter: lambda rng: (_grey(rng, 512),),
    rgb_to_hsv: lambda rng: (rng.integers(0, 256, (600, 800, 3), np.uint8),),
    adaptive_threshold: lambda rng: (_bytes(rng, 1024),),
    bilateral_filter: lambda rng: (_grey(rng, 512),),
    jpeg_round_trip: lambda rng: (_bytes(rng, 1024), rng.uniform(8, 40, (8, 8))),
    harris_corners: lambda rng: (_grey(rng, 400),),
}
