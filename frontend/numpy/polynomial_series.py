"""`np.polynomial`: evaluating and fitting a series in each of its six bases, whose coefficients start with degree 0."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre, polynomial

from ixir.frontend.numpy.axes import as_ndarray, require_shape
from ixir.frontend.numpy.linalg import lstsq
from ixir.frontend.numpy.polynomials import fit_samples
from ixir.frontend.numpy.shapes import moveaxis
from ixir.frontend.numpy.statistics import squared_magnitude
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.numbers import kind_of
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.tracer import Tracer


class Basis(NamedTuple):
    """Polynomials with `p[0] = 1` and `p[n + 1] = rise(n, x) * p[n] - fall(n) * p[n - 1]`."""

    rise: Callable[[int, Any], Any]
    fall: Callable[[int], float] | None


_BASES = {
    (polynomial, "poly"): Basis(lambda n, x: x, None),
    (chebyshev, "cheb"): Basis(lambda n, x: 2 * x if n else x, lambda n: 1),
    (legendre, "leg"): Basis(lambda n, x: x * ((2 * n + 1) / (n + 1)), lambda n: n / (n + 1)),
    (laguerre, "lag"): Basis(lambda n, x: (2 * n + 1 - x) / (n + 1), lambda n: n / (n + 1)),
    (hermite, "herm"): Basis(lambda n, x: 2 * x, lambda n: 2 * n),
    (hermite_e, "herme"): Basis(lambda n, x: x, lambda n: n),
}


def _operands(x: Any, c: Any, tensor: bool) -> tuple[Any, Any]:
    """Convert points and coefficients. With `tensor`, each series is evaluated at every point."""
    series: Any = np.atleast_1d(as_array(c))
    series = series if series.dtype.kind in "fc" else series.astype(float)
    if kind_of(x):
        return x, series
    points = as_array(x)
    return points, series[(..., *[None] * points.ndim)] if tensor else series


def _value(basis: Basis, x: Any, c: Any, tensor: bool = True) -> Any:
    """Sum a series by Clenshaw's recurrence, which for powers is Horner's rule."""
    x, series = _operands(x, c, tensor)
    count = len(series)
    if basis.fall is None or count == 1:
        return reduce(lambda total, n: series[n] + total * x, range(count - 2, -1, -1), series[-1] + x * 0)
    low, high = series[-2], series[-1]
    for n in range(count - 2, 0, -1):
        low, high = series[n - 1] - high * basis.fall(n), low + high * basis.rise(n, x)
    return low + high * basis.rise(0, x)


def _at_points(basis: Basis, *args: Any) -> Any:
    first, *others = map(as_ndarray, args[:-1])
    for other in others:
        require_shape(other.dims, first.dims, "the coordinates are incompatible")
    return reduce(lambda c, x: _value(basis, x, c, tensor=False), others, _value(basis, first, args[-1]))


def _on_grid(basis: Basis, *args: Any) -> Any:
    return reduce(lambda c, x: _value(basis, x, c), args[:-1], args[-1])


def _vander(basis: Basis, x: Any, deg: Any) -> Any:
    if operator.index(deg) < 0:
        raise ValueError("deg must be non-negative")
    points = np.atleast_1d(as_array(x)) + 0.0
    terms = [points * 0 + 1]
    for n in range(deg):
        term = terms[n] * basis.rise(n, points)
        terms.append(term - terms[n - 1] * basis.fall(n) if n and basis.fall else term)
    return moveaxis(as_array(terms), 0, -1)


def _vander_nd(basis: Basis, *args: Any) -> Any:
    points, degrees = as_array(args[:-1]), args[-1]
    if len(degrees) != len(points):
        raise ValueError(f"Expected {len(points)} dimensions of degrees, got {len(degrees)}")

    def outer(a: Any, b: Any) -> Any:
        return (a[..., None] * b[..., None, :]).reshape(*a.shape[:-1], a.shape[-1] * b.shape[-1])

    return reduce(outer, map(partial(_vander, basis), points, degrees))


def _fit(basis: Basis, x: Any, y: Any, deg: Any, rcond: Any = None, full: bool = False, w: Any = None) -> Any:
    given = np.asarray(deg.concrete("the degree of a fit") if isinstance(deg, Tracer) else deg)
    if given.ndim > 1 or given.dtype.kind not in "iu" or not given.size:
        raise TypeError("deg must be an int or non-empty 1-D array of int")
    if given.min() < 0:
        raise ValueError("expected deg >= 0")
    x, y, w = fit_samples(x, y, w)
    degrees = np.sort(given) if given.ndim else slice(None)
    terms, values = _vander(basis, x, int(given.max()))[:, degrees].T, y.T
    if w is not None:
        terms, values = terms * w, values * w
    rcond = x.size * np.finfo(x.dtype).eps if rcond is None else rcond
    scale = np.sqrt(squared_magnitude(terms).sum(1))
    scale = np.where(scale == 0, 1, scale)
    scaled, *facts = lstsq(terms.T / scale, values.T, rcond)
    found = (scaled.T / scale).T
    series = np.zeros_like(found, shape=(int(given.max()) + 1, *found.shape[1:]))
    series[degrees] = found
    return (series, [*facts, rcond]) if full else series


@implements(polynomial.polyvalfromroots)
def polyvalfromroots(x: Any, r: Any, tensor: bool = True) -> Any:
    x, roots = _operands(x, r, tensor)
    if isinstance(x, Array) and not x.is_scalar and not tensor and x.ndim >= roots.ndim:
        raise ValueError("x.ndim must be < r.ndim when tensor == False")
    return np.prod(x - roots, axis=0)


def _register(module: Any, prefix: str, basis: Basis) -> None:
    def register(name: str, function: Callable[..., Any]) -> None:
        implements(getattr(module, prefix + name))(function)

    for name, function in (("val", _value), ("vander", _vander), ("fit", _fit)):
        register(name, partial(function, basis))
    for name, several in (("val", _at_points), ("grid", _on_grid)):
        register(f"{name}2d", partial(lambda f, x, y, c: f(basis, x, y, c), several))
        register(f"{name}3d", partial(lambda f, x, y, z, c: f(basis, x, y, z, c), several))
    register("vander2d", lambda x, y, deg: _vander_nd(basis, x, y, deg))
    register("vander3d", lambda x, y, z, deg: _vander_nd(basis, x, y, z, deg))


for (_module, _prefix), _basis in _BASES.items():
    _register(_module, _prefix, _basis)
