"""The transposes of NumPy's FFT loops, which are linear. `loop(x, factor)` resizes, transforms and scales `x`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.fft import _pocketfft_umath as loops  # type: ignore[attr-defined]

from ixir.frontend.ir.graph import Dim
from ixir.frontend.numpy.axes import gather, line, part
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.numbers import length


def _resized(x: Any, size: Dim) -> Any:
    """Cut the last axis, or pad it with zeros."""
    have = x.dims[-1]
    if have == size or (isinstance(have, int) and isinstance(size, int) and size < have):
        return part(x, x.ndim - 1, 0, size)
    places = line(size)
    taken = gather(x, x.ndim - 1, np.minimum(places, length(have) - 1).value)
    return np.where(places < length(have), Array.of(taken), 0)


def _copies(terms: Dim, points: Any, like: Any) -> Any:
    """Return how often each term of a real signal's half spectrum stands in the whole."""
    k = line(terms)
    return np.where((k == 0) | (2 * k == points), 1, 2).astype(like.real.dtype)


def _of_fft(x: Any, factor: Any, result: Any, g: Any) -> Any:
    return _resized(np.fft.fft(g), x.dims[-1]) * factor


def _of_ifft(x: Any, factor: Any, result: Any, g: Any) -> Any:
    return _resized(np.fft.ifft(g, norm="forward"), x.dims[-1]) * factor


def _of_rfft(odd: int, x: Any, factor: Any, result: Any, g: Any) -> Any:
    points = 2 * (g.shape[-1] - 1) + odd
    return (
        _resized(np.fft.irfft(g.conj() / _copies(g.dims[-1], points, g), points, norm="forward"), x.dims[-1]) * factor
    )


def _of_irfft(x: Any, factor: Any, result: Any, g: Any) -> Any:
    half: Any = np.fft.rfft(g)
    return _resized(half.conj() * _copies(half.dims[-1], g.shape[-1], g), x.dims[-1]) * factor


TRANSPOSES: dict[np.ufunc, tuple[int, Callable[..., Any]]] = {
    loops.fft: (0, _of_fft),
    loops.ifft: (0, _of_ifft),
    loops.rfft_n_even: (0, partial(_of_rfft, 0)),
    loops.rfft_n_odd: (0, partial(_of_rfft, 1)),
    loops.irfft: (0, _of_irfft),
}
