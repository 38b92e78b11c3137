"""Elementwise functions that are not ufuncs: `**`, clipping, rounding and closeness."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import BOOL, FLOAT64, limits
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import apply, dim_value
from ixir.frontend.numpy import creation
from ixir.frontend.numpy.axes import blank, part, require
from ixir.frontend.numpy.dispatch import UNSET
from ixir.frontend.numpy.outputs import deliver
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.ufuncs import as_operand, call_ufunc, formula, primitive_name
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.derivatives import differentiated_as
from ixir.frontend.tracing.float_errors import deferred, quietly, raising
from ixir.frontend.tracing.numbers import Number, kind_of, number
from ixir.frontend.tracing.registry import implements

_CLIP: np.ufunc = np._core.umath.clip  # type: ignore[attr-defined]
_WITHOUT_ROOTS = "eFD" if since(2, 3) else "efdFD"  # the dtypes for which `np.power` does not look for 0.5 itself


@formula(_CLIP)
def _clipped(x: Value, low: Value, high: Value) -> Value:
    # Of two zeros, these give the second in float32 and float64, where NumPy keeps the element's own between scalars.
    maximum, minimum = primitive_name(np.maximum, x.dtype), primitive_name(np.minimum, x.dtype)
    if x.dtype.char in "fd" and not (low.shape or high.shape):
        return apply(minimum, high, apply(maximum, low, x))
    return apply(minimum, apply(maximum, x, low), high)


@implements(np.clip)
def clip(
    a: Any,
    a_min: Any = UNSET,
    a_max: Any = UNSET,
    out: Any = None,
    *,
    min: Any = UNSET,
    max: Any = UNSET,
    **options: Any,
) -> Any:
    if a_min is UNSET and a_max is UNSET:
        a_min, a_max = (None if limit is UNSET else limit for limit in (min, max))
    elif a_min is UNSET or a_max is UNSET:
        raise TypeError("clip() needs both a_min and a_max; give None for no bound")
    elif min is not UNSET or max is not UNSET:
        raise ValueError("Passing `min` or `max` keyword argument when `a_min` and `a_max` are provided is forbidden.")
    return clip_method(as_array(a), a_min, a_max, out, **options)


@implements(method="clip")
def clip_method(a: Array, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
    if a.dtype.kind in "iu":
        least, most = limits(a.native_dtype)
        min, max = _no_further(min, "maximum", least), _no_further(max, "minimum", most)
    if min is None and max is None:
        return call_ufunc(np.positive, a, out=out, **options)
    if min is None:
        return call_ufunc(np.minimum, a, max, out=out, **options)
    if max is None:
        return call_ufunc(np.maximum, a, min, out=out, **options)
    return call_ufunc(_CLIP, a, min, max, out=out, **options)


def _no_further(limit: Any, toward: str, end: int) -> Any:
    """Clamp a limit to the end of the dtype's range. A Python int beyond that clips nothing, and is no error."""
    if kind_of(limit) is not int:
        return limit
    if isinstance(limit, Number):
        return number(apply(toward, limit.value, min(end, 2**63 - 1)))
    return max(limit, end) if toward == "maximum" else min(limit, end)


@implements(operator.pow)
def _power_operator(base: Any, exponent: Any, out: Any = None) -> Any:
    """Trace `**`. NumPy computes `x ** 2`, `x ** 0.5` and `x ** -1` by exact operations, and not by `power`."""
    if isinstance(base, Array) and not base.is_scalar and kind_of(exponent) in (int, float):
        if isinstance(exponent, Number) and base.dtype == BOOL:
            exponent = exponent.concrete("the exponent of a bool array")
        inexact = base.dtype.kind in "fc"
        if type(exponent) is int and exponent == 2:
            return call_ufunc(np.square, base, out=out)
        if inexact and type(exponent) is float and exponent == 0.5:
            return call_ufunc(np.sqrt, base, out=out)
        if inexact and type(exponent) is int and exponent == -1:
            return call_ufunc(np.reciprocal, base, out=out)
        if isinstance(exponent, Number) and exponent.kind is float and base.dtype.char in _WITHOUT_ROOTS:
            with deferred("power"):
                if raising():
                    np.sqrt(base, where=exponent == 0.5)
                    np.power(base, exponent, where=exponent != 0.5)
                return deliver(_power_or_root(base, exponent), out)
    return call_ufunc(np.power, base, exponent, out=out)


@quietly()
def _power_or_root(base: Array, exponent: Number) -> Any:
    """Raise to an exponent that may turn out to be 0.5. The root times `base ** 0` has the gradient of the power."""
    is_root, root = as_array(exponent == 0.5), np.sqrt(base)
    rest = np.power(base, exponent - 0.5 * (exponent == 0.5))
    # A complex product with 1 would spoil an infinity, or the sign of a zero.
    is_delicate = ~np.isfinite(root) | ((root.imag == 0) & np.signbit(root.imag))
    return np.where(is_root, np.where(is_delicate, root, root * rest), rest)[()]


@implements(np.round, np.around, method="round")
def round_(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    array, places = as_array(a), operator.index(decimals)
    if array.dtype.kind == "c":
        value = apply("complex", *(round_(side, places).value for side in (array.real, array.imag)))
        return deliver(Array.result(value, array.order if since(2, 4) else None), out)
    if array.dtype.kind in "iu" and places >= 0:
        if since(2, 4):
            array = array.copy("K")
        return deliver(array if array.ndim else array[()], out)
    if places == 0:
        return np.rint(array, out)
    with quietly():
        scale = float(np.prod(np.full(min(abs(places), 400), 10.0)))
    up, down = (np.multiply, np.divide) if places > 0 else (np.divide, np.multiply)
    buffer: Any = blank(array.dims, FLOAT64 if array.dtype.kind in "iu" else array.dtype, creation.c_or_f_order(array))
    buffer = buffer if out is None else out
    down(np.rint(up(array, scale, out=buffer), out=buffer), scale, out=buffer)
    if out is not None:
        return out
    rounded = buffer.astype(array.dtype)
    return rounded if array.ndim else rounded[()]


@implements(np.fix)
def fix(x: Any, out: Any = None) -> Any:
    return np.trunc(as_array(x), out)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    x, y, rtol, atol = map(as_operand, (a, b, rtol, atol))
    if not isinstance(x, Array) and not isinstance(y, Array):
        x = as_array(x)
    y = as_array(y, np.result_type(y.dtype, 1.0)) if isinstance(y, Array) else y * 1.0
    if "invalid" in raising() and since(2, 3):
        require(np.isfinite(atol).all() & np.isfinite(rtol).all(), FloatingPointError, "rtol and atol must be finite")
    with np.errstate(invalid="ignore"):
        close = ((abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)
    return close | (np.isnan(x) & np.isnan(y)) if equal_nan else close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = False) -> Any:
    return isclose(a, b, rtol, atol, equal_nan).all().item()


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    try:
        x, y = as_array(a1), as_array(a2)
    except ValueError:  # a ragged list equals nothing
        return False
    same: Any = x.ndim == y.ndim
    for first, second in zip(x.shape, y.shape):
        same &= first == second
    if same is False:
        return False
    for axis, dims in enumerate(zip(x.dims, y.dims)):
        shared = extents.extent(apply("minimum", *map(dim_value, dims))) if dims[0] != dims[1] else dims[0]
        x, y = part(x, axis, 0, shared), part(y, axis, 0, shared)
    equal: Any = x == y
    return (equal | ((x != x) & (y != y)) if equal_nan else equal).all().item() & same


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    array: Any = creation.array(x, copy=copy)
    if array.dtype.kind in "fc":
        largest = np.finfo(array.native_dtype).max
        for values in (array.real, array.imag) if array.dtype.kind == "c" else (array,):
            places = np.isnan(values), values == np.inf, values == -np.inf
            for found, new, default in zip(places, (nan, posinf, neginf), (0, largest, -largest)):
                np.copyto(values, default if new is None else new, where=found)
    return array if array.ndim else array[()]


def _is_infinite(sign: int, x: Any, out: Any = None) -> Any:
    array = as_array(x)
    if array.dtype.kind == "c":
        raise TypeError("This operation is not supported for complex values because it would be ambiguous.")
    return np.equal(array, sign * np.inf, out)


implements(np.isposinf)(partial(_is_infinite, 1))
implements(np.isneginf)(partial(_is_infinite, -1))
implements(np.isreal)(lambda x: np.imag(x) == 0)
implements(np.iscomplex)(lambda x: as_array(x).imag != 0)


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    array = as_array(z)
    radians = np.arctan2(array.imag if array.dtype.kind == "c" else 0, array.real)
    return radians * (180 / np.pi) if deg else radians


@implements(np.sinc)
def sinc(x: Any) -> Any:
    turned = np.pi * as_array(x)
    nonzero = np.where(turned, turned, np.finfo(turned.dtype).eps)
    return differentiated_as(np.sin(nonzero) / nonzero, lambda: _smooth_sinc(turned))


def _smooth_sinc(x: Any) -> Any:
    """Compute `sin(x) / x`, by its series near 0, where the derivatives of the quotient cancel."""
    is_near = abs(x) < 1
    near, far, series = np.where(is_near, x, 0), np.where(is_near, 1, x), 1
    for n in range(20, 0, -2):
        series = 1 - series * (near * near) / (n * (n + 1))
    return np.where(is_near, series, np.sin(far) / far)
