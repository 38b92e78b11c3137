"""Imaging. Numba has no `np.pad`, so NumPy does that."""

import numpy as np
from numba import prange

from .options import f32, serial, threaded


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
