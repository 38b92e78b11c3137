"""`np.fft`, by the loops that NumPy itself calls, one axis at a time."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.fft import _pocketfft_umath  # type: ignore[attr-defined]

from ixir.frontend.ir.dtypes import component, native
from ixir.frontend.ir.graph import Dim, Extent, Value
from ixir.frontend.ir.primitives import apply, cast, dim_value, literal
from ixir.frontend.ir.primitives.movement import move_axis
from ixir.frontend.numpy.axes import line, part, require, require_shape
from ixir.frontend.numpy.library_loops import run_signalling
from ixir.frontend.numpy.outputs import as_output, deliver
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_axis, as_dim, is_integer
from ixir.frontend.tracing.numbers import length
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.sizes import decided

# The scaling of a forward transform that equals each scaling of an inverse one.
_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _opposite(norm: Any) -> str:
    if norm not in _OPPOSITE:
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return _OPPOSITE[norm]


def _points(n: Any) -> Dim:
    require(n >= 1, ValueError, "Invalid number of FFT data points specified.")
    points = as_dim(n)
    # A module on tensors goes on after a failed check, and the loop takes no empty transform.
    return extents.extent(apply("maximum", points.count, 1)) if isinstance(points, Extent) else points


def _transform(kind: str, a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    array = as_array(a)
    if n is None:
        n = (array.shape[axis] - 1) * 2 if kind == "irfft" else array.shape[axis]
    points, axis = _points(n), as_axis(axis, array.ndim)
    scaling = _opposite(norm) if kind.startswith("i") else _opposite(_opposite(norm))
    real = np.result_type(component(array.native_dtype), 1.0)
    count = as_array(length(points)).astype(real) if isinstance(points, Extent) else real.type(points)
    factor = as_array(1 if scaling == "backward" else np.reciprocal(np.sqrt(count) if scaling == "ortho" else count))

    size = extents.extent(apply("add", apply("floor_divide", dim_value(points), 2), 1)) if kind == "rfft" else points
    ufunc = getattr(_pocketfft_umath, f"rfft_n_{'odd' if _is_odd(points) else 'even'}" if kind == "rfft" else kind)
    dtype = real if kind == "irfft" else np.result_type(array.native_dtype, 1j)
    if out is not None:
        dtype = as_output(out).native_dtype
        require_shape(out.dims[axis : axis + 1], (size,), "output array has wrong shape.")
    dtypes = [*map(native, ufunc.resolve_dtypes((array.native_dtype, int if scaling == "backward" else real, dtype)))]
    made = size
    if kind == "rfft" and literal(_oddness(points)) is None:  # the parity would choose the loop
        ufunc, made, dtypes[0] = _pocketfft_umath.fft, points, dtypes[2]

    inputs = [move_axis(cast(array.value, dtypes[0]), axis, array.ndim - 1), cast(factor.value, dtypes[1])]
    (lines,) = run_signalling(ufunc, f"np.fft.{kind}", inputs, dtypes[2:], dict.fromkeys("mn", made))
    result = Array.of(move_axis(lines, array.ndim - 1, axis))
    result = result if made == size else part(result, axis, 0, size)
    return Array.of(cast(result.value, dtype), array.order) if out is None else deliver(result, out)


def _is_odd(points: Dim) -> bool:
    return bool(literal(_oddness(points)))


def _oddness(points: Dim) -> Value:
    """Emit whether a length is odd. That is a constant unless data decides it: a free length has a program for each."""
    return decided(apply("equal", apply("remainder", dim_value(points), 2), 1))


fft, ifft, rfft, irfft = (
    implements(getattr(np.fft, kind))(partial(_transform, kind)) for kind in ("fft", "ifft", "rfft", "irfft")
)


@cache
def _fills_out(function: Callable[..., Any]) -> bool:
    """Return whether a function uses its `out`. Some releases of NumPy ignore it in a few."""
    out = function(np.ones((2, 2)))
    return function(np.ones((2, 2)), out=out) is out


@implements(np.fft.hfft)
def hfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    return irfft(np.conjugate(as_array(a)), n, axis, _opposite(norm), out if _fills_out(np.fft.hfft) else None)


@implements(np.fft.ihfft)
def ihfft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    result = rfft(a, n, axis, _opposite(norm), out)
    return np.conjugate(result, out=result)


def _passes(array: Array, s: Any, axes: Any) -> list[tuple[Any, Any]]:
    """Return the number of points and the axis of each one-dimensional transform. None is the default number."""
    if s is not None and (axes is None or any(n is None for n in s)):
        warnings.warn("`s` without `axes`, or with None in it, is deprecated in NumPy 2.0", DeprecationWarning, 2)
    axes = [*range(-(array.ndim if s is None else len(s)), 0)] if axes is None else [*map(operator.index, axes)]
    if s is None:
        return [(array.shape[axis], axis) for axis in axes]
    if len(s) != len(axes):
        raise ValueError("Shape and axes have different lengths.")
    return [(array.shape[axis] if n is not None and n == -1 else n, axis) for n, axis in zip(s, axes)]


def _on_axes(kind: str, a: Any, s: Any = None, axes: Any = None, norm: Any = None, out: Any = None) -> Any:
    """Transform several axes, in NumPy's order. A real transform is that of the last."""
    array = as_array(a)
    passes = _passes(array, s, axes)
    if kind == "irfft":
        for n, axis in passes[:-1]:
            array = ifft(array, n, axis, norm)
        return irfft(array, None if s is None else passes[-1][0], passes[-1][1], norm, out)
    if kind == "rfft":
        array, kind = rfft(array, *passes.pop(), norm, out), "fft"
    for n, axis in reversed(passes):
        array = _transform(kind, array, n, axis, norm, out)
    return array


def _on_two_axes(kind: str, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None, out: Any = None) -> Any:
    return _on_axes(kind, a, s, axes, norm, out if _fills_out(getattr(np.fft, f"{kind}2")) else None)


for _kind in ("fft", "ifft", "rfft", "irfft"):
    implements(getattr(np.fft, f"{_kind}n"))(partial(_on_axes, _kind))
    implements(getattr(np.fft, f"{_kind}2"))(partial(_on_two_axes, _kind))


def _shifted(sign: int, x: Any, axes: Any = None) -> Any:
    array = as_array(x)
    axes = range(array.ndim) if axes is None else [axes] if is_integer(axes) else axes
    return np.roll(array, [sign * (array.shape[axis] // 2) for axis in axes], tuple(axes))


implements(np.fft.fftshift)(partial(_shifted, 1))
implements(np.fft.ifftshift)(partial(_shifted, -1))


def _frequencies(is_real: bool, n: Any, d: Any = 1.0) -> Any:
    if not is_integer(n):
        raise ValueError("n should be an integer")
    step = 1.0 / (n * d)
    if is_real:
        return line(as_dim(n // 2 + 1)) * step
    k = line(as_dim(n))
    return np.where(k < (n + 1) // 2, k, k - n) * step


implements(np.fft.fftfreq, creates=True)(partial(_frequencies, False))
implements(np.fft.rfftfreq, creates=True)(partial(_frequencies, True))
