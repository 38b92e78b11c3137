"""Functions of each element. Where StableHLO leaves a result open, as for an integer divided by 0, it is XLA's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ixir.dialect_emitters.importer.walker import Op, rule
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL, FLOAT16, FLOAT32, DType, limits
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import Reduce, apply, bitcast, broadcast, cast, iota, literal, where
from ixir.frontend.ir.primitives.elementwise import Symbolic, unsplat
from ixir.frontend.ir.primitives.movement import filled, leading

# These mean what a function of the graph does.
_SAME = {
    "abs": "absolute", "ceil": "ceil", "complex": "complex", "cosine": "cos", "exponential": "exp",
    "exponential_minus_one": "expm1", "floor": "floor", "is_finite": "isfinite", "log": "log", "log_plus_one": "log1p",
    "negate": "negative", "round_nearest_even": "rint", "shift_left": "left_shift", "sine": "sin", "sqrt": "sqrt",
    "subtract": "subtract", "tan": "tan", "tanh": "tanh", "add": "add", "multiply": "multiply", "and": "bitwise_and",
    "or": "bitwise_or", "xor": "bitwise_xor", "not": "invert",
    "chlo.acos": "arccos", "chlo.acosh": "arccosh", "chlo.asin": "arcsin", "chlo.asinh": "arcsinh",
    "chlo.atan": "arctan", "chlo.atanh": "arctanh", "chlo.cosh": "cosh", "chlo.sinh": "sinh", "chlo.tan": "tan",
    "chlo.is_inf": "isinf",
}  # fmt: skip
_ON_BOOLS = {
    **dict.fromkeys(("add", "maximum", "bitwise_or"), "logical_or"),
    **dict.fromkeys(("multiply", "minimum", "bitwise_and"), "logical_and"),
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}
_COMPARISONS = {
    "EQ": "equal",
    "NE": "not_equal",
    "LT": "less",
    "LE": "less_equal",
    "GT": "greater",
    "GE": "greater_equal",
}


def function(name: str, *operands: Value) -> Value:
    """Emit a function of the graph as StableHLO means it."""
    dtype = operands[0].dtype
    if dtype.kind == "f" and name in ("minimum", "maximum"):
        return _extreme(name, *operands)
    return apply(_ON_BOOLS.get(name, name) if dtype == BOOL else name, *operands)


def _extreme(name: str, x: Value, y: Value) -> Value:
    """Put -0.0 below 0.0. Of two zeros, the graph's functions give the second."""
    for a, b in ((x, y), (y, x)):
        known = literal(unsplat(b))
        if known is not None and (known != 0 or (np.signbit(known) == (name == "minimum") and x.dtype != FLOAT16)):
            return apply(name, a, b)
    p, q = Symbolic(x), Symbolic(y)
    zero = (p + q) * 0.5 if name == "maximum" else (-p - q) * -0.5
    return where(((p == 0) & (q == 0)).value, zero.value, apply(name, x, y))


for _name, _function in (_SAME | {"maximum": "maximum", "minimum": "minimum"}).items():
    rule(_name)(partial(lambda name, op, *operands: function(name, *operands), _function))


def formula(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a rule that is NumPy code on floats. Those of 16 bits are computed with 32, and rounded once."""

    def register(compute: Callable[..., Any]) -> Callable[..., Any]:
        @rule(*names)
        def emit(op: Op, *operands: Value) -> Value:
            wide = (Symbolic(cast(x, FLOAT32) if x.dtype == FLOAT16 else x) for x in operands)
            return cast(compute(*wide).value, op.dtype)

        return compute

    return register


formula("logistic")(lambda x: 1 / (1 + np.exp(-x)))
formula("rsqrt")(lambda x: 1 / np.sqrt(x))
formula("cbrt")(lambda x: x ** (1 / 3) if x.dtype.kind == "c" else np.cbrt(x))
formula("chlo.square")(lambda x: x * x)


@formula("atan2")
def _atan2(y: Any, x: Any) -> Any:
    return np.log((x + y * 1j) / np.sqrt(x * x + y * y)) * -1j if x.dtype.kind == "c" else np.arctan2(y, x)


@formula("round_nearest_afz")
def _round_away(x: Any) -> Any:
    whole = np.trunc(x)
    return np.where(np.absolute(x - whole) >= 0.5, whole + np.sign(x), whole)


@rule("sign")
def _sign(op: Op, x: Value) -> Value:
    return apply("copysign", apply("sign", x), x) if x.dtype.kind == "f" else apply("sign", x)


@rule("real", "imag")
def _part(op: Op, x: Value) -> Value:
    if x.dtype.kind == "c":
        return apply(op.name, x)
    return x if op.name == "real" else filled(0, *x.type)


@rule("divide")
def _divide(op: Op, x: Value, y: Value) -> Value:
    if x.dtype.kind not in "iu":
        return apply("divide", x, y)
    is_natural = x.interval and y.interval and min(x.interval[0], y.interval[0]) >= 0
    quotient = apply("floor_divide", x if is_natural else apply("subtract", x, apply("fmod", x, y)), y)
    return where(apply("equal", y, 0), -1 if x.dtype.kind == "i" else limits(x.dtype)[1], quotient)


@rule("remainder")
def _remainder(op: Op, x: Value, y: Value) -> Value:
    if x.dtype.kind == "c":
        raise op.refusal("of complex numbers")
    return apply("fmod", x, y) if x.dtype.kind == "f" else where(apply("equal", y, 0), x, apply("fmod", x, y))


@rule("power")
def _power(op: Op, x: Value, y: Value) -> Value:
    if x.dtype.kind != "i":
        return apply("power", x, y)
    of_unit = where(apply("equal", apply("bitwise_and", y, 1), 0), 1, x)
    inverse = where(apply("equal", apply("absolute", x), 1), of_unit, 0)
    return where(apply("less", y, 0), inverse, apply("power", x, apply("maximum", y, 0)))


def viewed(x: Value, kind: str) -> Value:
    """Return the bits of each element as an integer of this kind."""
    dtype = np.dtype(f"{kind}{x.dtype.itemsize}")
    return bitcast(x, dtype) if x.dtype.kind == "f" else cast(x, dtype)


@rule("shift_right_arithmetic", "shift_right_logical")
def _shift_right(op: Op, x: Value, y: Value) -> Value:
    kind = "i" if op.name == "shift_right_arithmetic" else "u"
    return cast(apply("right_shift", viewed(x, kind), viewed(y, kind)), x.dtype)


@rule("popcnt")
def _population(op: Op, x: Value) -> Value:
    return cast(apply("popcount", viewed(x, "u")), x.dtype)


@rule("count_leading_zeros")
def _leading_zeros(op: Op, x: Value) -> Value:
    smeared = viewed(x, "u")
    for level in range((4 * x.dtype.itemsize).bit_length()):
        smeared = apply("bitwise_or", smeared, apply("right_shift", smeared, 1 << level))
    return cast(_population(op, apply("invert", smeared)), x.dtype)


def total_order(x: Value) -> Value:
    """Return integers that are ordered as IEEE 754's `totalOrder` has the floats."""
    bits = viewed(x, "i")
    return where(apply("less", bits, 0), apply("bitwise_xor", bits, limits(bits.dtype)[1]), bits)


@rule("compare")
def _compare(op: Op, x: Value, y: Value) -> Value:
    if x.dtype.kind == "f" and op.get("compare_type", None) == "TOTALORDER":
        x, y = total_order(x), total_order(y)
    return apply(_COMPARISONS[op["comparison_direction"]], x, y)


@rule("select")
def _select(op: Op, condition: Value, x: Value, y: Value) -> Value:
    return where(condition, x, y)


@rule("clamp")
def _clamp(op: Op, low: Value, x: Value, high: Value) -> Value:
    return broadcast(function("minimum", function("maximum", x, low), high), op.shape)


def converted(x: Value, dtype: DType) -> Value:
    """Convert as StableHLO does. A float saturates at every width."""
    if x.dtype.kind == "c" and dtype.kind != "c":
        x = apply("real", x)
    if x.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 4:
        low, high = limits(dtype)
        x = apply("minimum", apply("maximum", cast(x, FLOAT32) if x.dtype == FLOAT16 else x, low), high)
    return cast(x, dtype)


@rule("convert")
def _convert(op: Op, x: Value) -> Value:
    return converted(x, op.dtype)


@rule("bitcast_convert")
def _bitcast(op: Op, x: Value) -> Value:
    """Reinterpret the bits. The last axis of the narrower side lists the parts of an element, lowest first."""
    if x.dtype == op.dtype:
        return x
    if {x.dtype.kind, op.dtype.kind} & {"b", "c"}:
        raise op.refusal("of bools or complex numbers")
    bits, wanted = viewed(x, "u"), np.dtype(f"u{op.dtype.itemsize}")
    if wanted.itemsize < bits.dtype.itemsize:
        shifts = apply("multiply", cast(iota(op.shape, x.ndim), bits.dtype), 8 * wanted.itemsize)
        bits = cast(apply("right_shift", leading(bits, op.shape), shifts), wanted)
    elif wanted.itemsize > bits.dtype.itemsize:
        shifts = apply("multiply", cast(iota(x.shape, x.ndim - 1), wanted), 8 * x.dtype.itemsize)
        bits = emit(Reduce("bitwise_or", (x.ndim - 1,)), apply("left_shift", cast(bits, wanted), shifts))
    return bitcast(bits, op.dtype) if op.dtype.kind == "f" else cast(bits, op.dtype)


@rule("reduce_precision")
def _reduce_precision(op: Op, x: Value) -> Value:
    """Round the mantissa to even, and then take what the exponent cannot hold to infinity or zero."""
    info, rounded = np.finfo(x.dtype), x
    if (dropped := info.nmant - op["mantissa_bits"]) > 0:
        bits = viewed(x, "i")
        odd = apply("bitwise_and", apply("right_shift", bits, dropped), 1)
        bits = apply("add", bits, apply("add", odd, (1 << (dropped - 1)) - 1))
        rounded = bitcast(apply("bitwise_and", bits, -(1 << dropped)), x.dtype)
    if op["exponent_bits"] < info.nexp:
        bias, size = 2 ** (op["exponent_bits"] - 1) - 1, apply("absolute", rounded)
        size = where(apply("less", size, 2.0 ** (1 - bias)), 0, size)
        rounded = apply("copysign", where(apply("less", size, 2.0 ** (bias + 1)), size, np.inf), x)
    return where(apply("isnan", x), x, rounded)


@rule("chlo.next_after")
def _next_after(op: Op, x: Value, y: Value) -> Value:
    bits, is_outward = viewed(x, "i"), apply("equal", apply("less", x, y), apply("greater", x, 0))
    step = bitcast(where(is_outward, apply("add", bits, 1), apply("subtract", bits, 1)), x.dtype)
    step = where(apply("equal", x, 0), apply("copysign", float(np.finfo(x.dtype).smallest_subnormal), y), step)
    is_unordered = apply("logical_or", apply("isnan", x), apply("isnan", y))
    return where(is_unordered, np.nan, where(apply("equal", x, y), y, step))
