"""The ufuncs that are short formulas over the elementwise table."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, wraps

import numpy as np

from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, INT64
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import Reduce, While, apply, bitcast, broadcast, cast, constant, where
from ixir.frontend.ir.primitives.elementwise import clamped
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.ufuncs import formula
from ixir.frontend.tracing.derivatives import stopped, with_derivatives

add, subtract, multiply, divide, less, equal = (
    partial(apply, name) for name in ("add", "subtract", "multiply", "divide", "less", "equal")
)

formula(np.positive)(lambda x: x)
formula(np.square)(lambda x: multiply(x, x))
formula(np.fabs)(partial(apply, "absolute"))
formula(np.float_power)(partial(apply, "power"))
formula(np.divmod)(lambda x, y: (apply("floor_divide", x, y), apply("remainder", x, y)))


def _rounded_once(function: Callable[..., Value]) -> Callable[..., Value]:
    """Make a formula compute float16 in float32, as NumPy does."""

    @wraps(function)
    def widened(*operands: Value) -> Value:
        return function(*(cast(x, FLOAT32) if x.dtype == FLOAT16 else x for x in operands))

    return widened


formula(np.deg2rad, np.radians)(_rounded_once(lambda x: multiply(x, x.dtype.type(math.pi) / x.dtype.type(180))))
formula(np.rad2deg, np.degrees)(_rounded_once(lambda x: multiply(x, x.dtype.type(180) / x.dtype.type(math.pi))))


@formula(np.reciprocal)
def _reciprocal(x: Value) -> Value:
    if x.dtype.kind != "c":
        return divide(1, x if x.dtype.kind == "f" else cast(x, FLOAT64))
    real, imag = apply("real", x), apply("imag", x)
    is_wide = apply("less_equal", apply("absolute", imag), apply("absolute", real))
    large, small = where(is_wide, real, imag), where(is_wide, imag, real)
    ratio = divide(small, large)
    scale = add(large, multiply(small, ratio))
    parts = where(is_wide, 1, ratio), apply("negative", where(is_wide, ratio, 1))
    return apply("complex", *(divide(part, scale) for part in parts))


@formula(np.heaviside)
def _heaviside(x: Value, at_zero: Value) -> Value:
    return where(equal(x, 0), at_zero, where(apply("isnan", x), x, cast(less(0, x), x.dtype)))


@formula(np.modf)
def _modf(x: Value) -> tuple[Value, Value]:
    whole = apply("trunc", x)
    fraction = subtract(x, whole)
    return with_derivatives(where(equal(x, whole), apply("copysign", 0, x), fraction), lambda: x), whole


def _magnitude(x: Value) -> Value:
    return cast(apply("absolute", x), np.dtype(f"u{x.dtype.itemsize}"))


@formula(np.gcd)
def _gcd(x: Value, y: Value) -> Value:
    """Run Euclid's method on the nearer remainder, for as long as any pair needs it."""
    shape = x.shape or y.shape
    initial = [broadcast(_magnitude(value), shape) for value in (x, y)]
    a, b = (Value(*value.type) for value in initial)
    with building([a, b], region=True) as body:
        rest = apply("remainder", a, b)
        following = apply("minimum", rest, subtract(b, rest))
        unfinished = emit(Reduce("logical_or", tuple(range(len(shape)))), less(0, following))
        body.outputs += [unfinished, where(equal(b, 0), a, b), following]
    return emit_all(While(body), constant(True), *initial)[0]


formula(np.lcm)(lambda x, y: multiply(apply("floor_divide", _magnitude(x), _gcd(x, y)), _magnitude(y)))
formula(np.bitwise_count)(lambda x: apply("popcount", _magnitude(x)))


@formula(np.nextafter)
def _nextafter(x: Value, toward: Value) -> Value:
    return with_derivatives(_neighbour(x, toward), lambda: x)


def _neighbour(x: Value, toward: Value) -> Value:
    bits = bitcast(x, np.dtype(f"i{x.dtype.itemsize}"))
    stepped = bitcast(where(equal(less(x, toward), less(0, x)), add(bits, 1), subtract(bits, 1)), x.dtype)
    smallest = apply("copysign", constant(np.finfo(x.dtype).smallest_subnormal), toward)
    unordered = apply("logical_or", apply("isnan", x), apply("isnan", toward))
    moved = where(unordered, math.nan, where(equal(x, 0), smallest, stepped))
    return where(equal(x, toward), x if x.dtype == FLOAT16 and not since(2, 5) else toward, moved)


@formula(np.spacing)
def _spacing(x: Value) -> Value:
    up = constant(math.inf, x.dtype)
    # NumPy steps away from zero, except in float16.
    toward = up if x.dtype == FLOAT16 else where(less(x, 0), -math.inf, up)
    return where(apply("isinf", x), math.nan, subtract(_nextafter(x, toward), x))


def _power_of_two(n: Value) -> Value:
    return bitcast(apply("left_shift", add(clamped(n, -1022, 1023), 1023), 52), FLOAT64)


@formula(np.ldexp)
def _ldexp(x: Value, exponent: Value) -> Value:
    scaled, n = cast(x, FLOAT64), cast(exponent, INT64)
    # Exact steps first. Each stays 53 bits above the subnormals, so only the last product rounds.
    for _ in range(2 if x.dtype == FLOAT64 else 0):
        step = where(less(1023, n), 1023, where(less(n, -1022), constant(-969, INT64), 0))
        scaled, n = multiply(scaled, _power_of_two(step)), subtract(n, step)
    return multiply(scaled, _power_of_two(n))


@formula(np.frexp)
def _frexp(x: Value) -> tuple[Value, Value]:
    size = apply("absolute", cast(stopped(x), FLOAT64))
    is_subnormal = less(size, np.finfo(FLOAT64).smallest_normal)
    field = apply("right_shift", bitcast(where(is_subnormal, multiply(size, 2.0**64), size), INT64), 52)
    exponent = subtract(field, where(is_subnormal, constant(1022 + 64, INT64), 1022))
    exponent = where(apply("logical_and", less(0, size), less(size, math.inf)), exponent, 0)
    return _ldexp(x, apply("negative", exponent)), exponent
