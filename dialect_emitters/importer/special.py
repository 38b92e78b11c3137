"""The error function and its kin, which JAX leaves as operations of CHLO. They are computed in float64."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from ixir.dialect_emitters.importer.elementwise import formula
from ixir.frontend.ir.dtypes import FLOAT64

_SLOPE = 2 / math.sqrt(math.pi)  # of erf at 0
_SHIFT = 10  # from here on, Stirling's series is exact in float64
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


def _in_float64(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a function of a float64, which is also told whether the result has all those bits."""

    def register(compute: Callable[..., Any]) -> Callable[..., Any]:
        formula(name)(lambda x: compute(x.astype(FLOAT64), x.dtype == FLOAT64))
        return compute

    return register


def _polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """Evaluate a polynomial whose lowest degree comes first."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * x + coefficient
    return total


@cache
def _tail_fit(degree: int) -> list[float]:
    """Interpolate `(x + 3) * exp(x * x) * erfc(x)`, which is smooth as a function of `(x - 3) / (x + 3)`."""

    def scaled(t: float) -> float:
        x = 3 * (1 + t) / (1 - t)
        if x < 1.5:
            return (x + 3) * math.exp(x * x) * math.erfc(x)
        fraction = x  # Laplace's continued one
        for k in range(200, 0, -1):
            fraction = x + k / 2 / fraction
        return (x + 3) * _SLOPE / 2 / fraction

    nodes = np.polynomial.chebyshev.chebpts1(degree + 1)
    series = np.polynomial.chebyshev.chebfit(nodes, [*map(scaled, nodes)], degree)
    return [*map(float, np.polynomial.chebyshev.cheb2poly(series))]


def _scaled_tail(size: Any, is_wide: bool) -> Any:
    """Return `exp(size * size) * erfc(size)` for a finite size that is not negative."""
    inverse = 1 / (size + 3)
    return _polynomial((size - 3) * inverse, _tail_fit(24 if is_wide else 12)) * inverse


@_in_float64("chlo.erfc")
def _erfc(x: Any, is_wide: bool) -> Any:
    is_negative = x < 0
    size = np.minimum(np.where(is_negative, -x, x), 30.0)
    if is_wide:
        head = np.floor(size * 2.0**20) * 2.0**-20  # its square is exact
        bell = np.exp(-head * head) * np.exp((head - size) * (head + size))
    else:
        bell = np.exp(-size * size)
    tail = bell * _scaled_tail(size, is_wide)
    return np.where(is_negative, 2 - tail, tail)


@_in_float64("chlo.erf")
def _erf(x: Any, is_wide: bool) -> Any:
    series = [_SLOPE * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(13 if is_wide else 7)]
    is_small = np.absolute(x) < 0.5
    return np.where(is_small, x * _polynomial(x * x, series), np.copysign(1 - _erfc(np.absolute(x), is_wide), x))


@_in_float64("chlo.erf_inv")
def _erf_inv(y: Any, is_wide: bool) -> Any:
    """Refine Winitzki's approximation, which has nearly three digits, by Halley's method."""
    size, log = np.absolute(y), np.log1p(-y) + np.log1p(y)
    middle = 2 / (math.pi * 0.147) + log * 0.5
    x = np.where(size < 0.01, size / _SLOPE, np.sqrt(np.sqrt(middle * middle - log / 0.147) - middle))
    for _ in range(3 if is_wide else 2):
        miss = np.where(size < 0.5, _erf(x, is_wide) - size, (1 - size) - _erfc(x, is_wide))
        newton = miss * np.exp(x * x) / _SLOPE
        x = x - newton / (1 + x * newton)
    return np.copysign(np.where(size == 1, math.inf, x), y)


@_in_float64("chlo.lgamma")
def _lgamma(x: Any, is_wide: bool) -> Any:
    is_reflected = x < 0
    z = np.where(is_reflected, 1 - x, x)
    is_shifted, rising = z < _SHIFT, math.prod((z + k for k in range(1, _SHIFT)), start=z)
    far = np.where(is_shifted, z + _SHIFT, z)
    series = _polynomial(1 / (far * far), [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]) / far
    stirling = (far - 0.5) * (np.log(far) - 1) + (math.log(2 * math.pi) - 1) / 2 + series
    direct = np.where((z == 1) | (z == 2), 0, stirling - np.log(np.where(is_shifted, rising, 1)))
    reflected = math.log(math.pi) - np.log(np.absolute(np.sin((x - np.rint(x)) * math.pi))) - direct
    return np.where(np.isinf(x), math.inf, np.where(is_reflected, reflected, direct))


@_in_float64("chlo.digamma")
def _digamma(x: Any, is_wide: bool) -> Any:
    is_reflected = x < 0
    z = np.where(is_reflected, 1 - x, x)
    far = z + _SHIFT
    series = _polynomial(1 / (far * far), [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)]) / (far * far)
    direct = np.log(far) - 0.5 / far - series - sum(1 / (z + k) for k in range(_SHIFT))
    result = np.where(is_reflected, direct - math.pi / np.tan((x - np.rint(x)) * math.pi), direct)
    return np.where((x <= 0) & (x == np.rint(x)), math.nan, result)
