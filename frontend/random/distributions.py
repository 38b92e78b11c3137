"""NumPy's distributions. Tracing works out each result's type, and NumPy's own code draws it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import FLOAT64, INT64, DType
from ixir.frontend.ir.graph import Shape, Type, Value
from ixir.frontend.ir.primitives import apply, broadcast, cast, constant
from ixir.frontend.random import native
from ixir.frontend.random.generators import NUMPYS, Generator, Method, traces
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.convert import as_array, as_shape, not_bool
from ixir.frontend.tracing.extents import are_alike
from ixir.frontend.tracing.numbers import DTYPES, length, number
from ixir.frontend.tracing.real_objects import original

# The parameters of each distribution that is drawn element by element.
_REAL = {
    "beta": "a b", "chisquare": "df", "f": "dfnum dfden", "gamma": "shape scale", "gumbel": "loc scale",
    "laplace": "loc scale", "logistic": "loc scale", "lognormal": "mean sigma", "noncentral_chisquare": "df nonc",
    "noncentral_f": "dfnum dfden nonc", "pareto": "a", "power": "a", "rayleigh": "scale", "standard_cauchy": "",
    "standard_gamma": "shape", "standard_t": "df", "triangular": "left mode right", "vonmises": "mu kappa",
    "wald": "mean scale", "weibull": "a",
}  # fmt: skip
_WHOLE = {
    "binomial": "n p", "geometric": "p", "hypergeometric": "ngood nbad nsample", "logseries": "p",
    "negative_binomial": "n p", "poisson": "lam", "zipf": "a", "random_integers": "low high", "tomaxint": "",
}  # fmt: skip


def drawn(value: Value, size: Any) -> Any:
    """Return draws as NumPy does: one Python number if there is no size and no axis, and otherwise an array."""
    if size is not None or value.shape:
        return Array.of(value)
    return number(cast(value, FLOAT64) if value.dtype.kind == "f" else value)


def sized(size: Any, *parameters: Shape) -> Shape:
    """Return the shape of the draws for parameters of these shapes."""
    if size is None:
        return extents.broadcast_shapes(*parameters)
    shape = as_shape(not_bool(size))
    for given in parameters:
        message = f"shape mismatch: parameters of shape {extents.describe(given)} and a size {extents.describe(shape)}"
        extents.require_broadcast(given, shape, message)
    return shape


def as_size(shape: Shape, size: Any) -> Any:
    """Return what to pass as `size`: the lengths that the program has settled on."""
    return None if size is None else tuple(map(length, shape))


def _dims(item: Any) -> Shape:
    return () if item is None else as_array(item).dims


def _bound(names: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return a call's arguments by name."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(name, kind) for name in names])
    return dict(signature.bind_partial(*args, **kwargs).arguments)


def _float_dtype(method: Method, dtype: Any) -> DType:
    found: DType = np.dtype(original(dtype))
    if found not in (np.float32, FLOAT64):
        raise TypeError(f"Unsupported dtype {found!r} for {method.name}")
    return found


def _into(out: Any, dtype: DType, size: Any, draw: Callable[[Any], Any]) -> Any:
    """Return `draw(size)`, or fill `out` with draws in the order of its memory."""
    if out is None:
        return draw(size)
    if not (isinstance(out, Array) and (out.flags.c_contiguous or out.flags.f_contiguous) and out.writeable):
        raise ValueError("Supplied output array must be contiguous, writable, aligned, and in machine byte-order.")
    if out.dtype != dtype:
        raise TypeError(f"Supplied output array has the wrong type. Expected {dtype}, got {out.dtype}")
    if size is not None and not are_alike(as_shape(size), out.dims):
        raise ValueError("size must match out.shape when used together")
    target = out if out.flags.c_contiguous else out.T
    target.write(draw(target.shape).value)
    return out


@traces(NUMPYS, " ".join([*_REAL, *_WHOLE]))
def _elementwise(method: Method, /, *args: Any, **kwargs: Any) -> Any:
    names = (_REAL | _WHOLE)[method.name].split()
    takes_dtype = (method.kind, method.name) == (Generator, "standard_gamma")
    given = _bound([*names, "size", *(("dtype", "out") if takes_dtype else ())], args, kwargs)
    dtype = _float_dtype(method, given.get("dtype", float)) if method.name in _REAL else INT64
    shapes, out = [_dims(given[name]) for name in names if name in given], given.pop("out", None)
    if out is not None and any(shapes) and not out.flags.c_contiguous:
        raise ValueError("Supplied output array must be C-contiguous")

    def draw(size: Any) -> Any:
        shape = sized(size, *shapes)
        if size is None and out is None:
            return drawn(method.call(Type(shape, dtype), args, kwargs), size)
        return drawn(method.call(Type(shape, dtype), (), given | {"size": as_size(shape, size)}), size)

    return _into(out, dtype, given.get("size"), draw)


def _standard(method: Method, shape: Shape, dtype: DType = FLOAT64, /, **options: Any) -> Value:
    """Emit the draws of a distribution that has no parameters."""
    if not options and (value := native.standard(method, shape, dtype)):
        return value
    options |= {} if dtype == FLOAT64 else {"dtype": dtype}
    size = [as_size(shape, shape)] if shape else []
    result: Value = method.call(Type(shape, dtype), size, options, is_valid=True)
    return result


@traces(NUMPYS, "random random_sample standard_normal standard_exponential")
def _without_parameters(method: Method, /, *args: Any, **kwargs: Any) -> Any:
    rest = ["dtype", *(["method"] if method.name == "standard_exponential" else []), "out"]
    given = _bound(["size", *(rest if method.kind is Generator else [])], args, kwargs)
    dtype = _float_dtype(method, given.get("dtype", float))
    options = {} if given.get("method", "zig") == "zig" else {"method": given["method"]}
    own = method.other("random") if method.name == "random_sample" else method

    def draw(size: Any) -> Any:
        return drawn(_standard(own, sized(size), dtype, **options), size)

    return _into(given.get("out"), dtype, given.get("size"), draw)


@traces(NUMPYS, "rand randn")
def _by_lengths(method: Method, /, *lengths: Any) -> Any:
    own = method.other("random" if method.name == "rand" else "standard_normal")
    return _without_parameters(own, lengths or None)


# NumPy computes these three from a standard draw, and so does the graph. They then fuse, and have gradients.


def _parameters(size: Any, *items: Any) -> tuple[Shape, list[Value]]:
    values = [as_array(item).value for item in items]
    if any(value.dtype.kind == "c" for value in values):
        raise TypeError("Cannot cast array data from a complex dtype to float64 according to the rule 'safe'")
    return sized(size, *(value.shape for value in values)), [cast(value, FLOAT64) for value in values]


def _require_not_negative(x: Value, name: str) -> None:
    is_negative = apply("logical_and", apply("signbit", x), apply("equal", x, x))
    check(apply("logical_not", is_negative), ValueError, f"{name} < 0")


def _affine(offset: Value | None, scale: Value, draws: Value) -> Value:
    scaled = apply("multiply", broadcast(scale, draws.shape), draws)
    return scaled if offset is None else apply("add", broadcast(offset, draws.shape), scaled)


@traces(NUMPYS, "normal")
def _normal(method: Method, /, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    shape, (loc, scale) = _parameters(size, loc, scale)
    _require_not_negative(scale, "scale")
    return drawn(_affine(loc, scale, _standard(method.other("standard_normal"), shape)), size)


@traces(NUMPYS, "exponential")
def _exponential(method: Method, /, scale: Any = 1.0, size: Any = None) -> Any:
    shape, (scale,) = _parameters(size, scale)
    _require_not_negative(scale, "scale")
    return drawn(_affine(None, scale, _standard(method.other("standard_exponential"), shape)), size)


@traces(NUMPYS, "uniform")
def _uniform(method: Method, /, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    shape, (low, high) = _parameters(size, low, high)
    common = extents.broadcast_shapes(low.shape, high.shape)
    width = apply("subtract", broadcast(high, common), broadcast(low, common))
    check(apply("isfinite", width), OverflowError, "Range exceeds valid bounds")
    if method.kind is Generator:
        _require_not_negative(width, "high - low")
    return drawn(_affine(low, width, _standard(method.other("random"), shape)), size)


def _as_int64(item: Any) -> Value | None:
    """Return a limit as an int64 scalar, if it is one integer that is sure to fit."""
    if isinstance(item, int):
        return constant(item, INT64) if -(2**63) <= item < 2**63 else None
    value = as_array(item).value
    return cast(value, INT64) if not value.shape and np.can_cast(value.dtype, INT64) else None


def integers(method: Method, low: Any, high: Any, size: Any, dtype: DType = INT64, *, endpoint: bool = False) -> Value:
    """Emit the draws of `Generator.integers` or `RandomState.randint`."""
    limits = (0, low) if high is None else (low, high)
    shape = sized(size, *(() if isinstance(limit, int) else _dims(limit) for limit in limits))
    first, last = map(_as_int64, limits)
    if dtype == INT64 and first and last and (value := native.integers(method, first, last, shape, endpoint=endpoint)):
        return value
    own = method.other("integers" if method.kind is Generator else "randint")
    options = {"dtype": dtype, **({"endpoint": True} if endpoint else {})}
    result: Value = own.call(Type(shape, dtype), (low, high, as_size(shape, size)), options)
    return result


@traces(NUMPYS, "integers randint")
def _integers(method: Method, /, *args: Any, **kwargs: Any) -> Any:
    is_new = method.kind is Generator
    given = _bound(["low", "high", "size", "dtype", *(["endpoint"] if is_new else [])], args, kwargs)
    kind, size = original(given.get("dtype", np.int64 if is_new else int)), given.get("size")
    if "low" not in given or np.dtype(kind).kind not in "biu" or not np.dtype(kind).isnative:
        method.trial(*([1] if "low" in given else []), dtype=kind)  # raises
        raise refusal(f"{method.what} with the dtype {kind}", "Draw a native integer type.")
    value = integers(
        method, given["low"], given.get("high"), size, np.dtype(kind), endpoint=bool(given.get("endpoint"))
    )
    is_python = isinstance(kind, type) and kind in DTYPES
    return drawn(value, size) if is_python or size is not None else Array.result(value)


def _vectors(method: Method, shape: Shape, dtype: DType, args: Sequence[Any], options: dict[str, Any]) -> Array:
    return Array.of(method.call(Type(shape, dtype), args, options))


def _last_axis(item: Any, name: str) -> Shape:
    if len(dims := _dims(item)) != 1:
        raise ValueError(f"{name} must be 1 dimensional")
    return dims


@traces(NUMPYS, "dirichlet")
def _dirichlet(method: Method, /, alpha: Any, size: Any = None) -> Array:
    shape = sized(size)
    return _vectors(method, (*shape, *_last_axis(alpha, "alpha")), FLOAT64, (alpha, as_size(shape, size)), {})


@traces(NUMPYS, "multinomial")
def _multinomial(method: Method, /, n: Any, pvals: Any, size: Any = None) -> Array:
    dims = _dims(pvals) if method.kind is Generator else _last_axis(pvals, "pvals")
    shape = sized(size, _dims(n), dims[:-1])
    return _vectors(method, (*shape, *dims[-1:]), INT64, (n, pvals, as_size(shape, size)), {})


@traces(NUMPYS, "multivariate_normal")
def _multivariate_normal(own: Method, /, mean: Any, cov: Any, size: Any = None, *rest: Any, **options: Any) -> Array:
    shape = sized(size)
    args = (mean, cov, as_size(shape, size), *rest)
    return _vectors(own, (*shape, *_last_axis(mean, "mean")), FLOAT64, args, options)


@traces(NUMPYS, "multivariate_hypergeometric")
def _multivariate_hypergeometric(
    own: Method, /, colors: Any, nsample: Any, size: Any = None, method: str = "marginals"
) -> Array:
    shape = sized(size)
    args = (colors, nsample, as_size(shape, size), method)
    return _vectors(own, (*shape, *_last_axis(colors, "colors")), INT64, args, {})
