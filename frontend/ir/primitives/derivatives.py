"""The derivative of each elementwise function, as NumPy code on graph values.

A rule takes the result's cotangent `g`, the result `y` and the operands, and gives one operand's cotangent.
Complex cotangents are not conjugated: that of `a + ib` is `d/da - i d/db`. So for a function that is real or
holomorphic, the same rule takes an operand's tangent in place of `g`, and gives its share of the result's tangent.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Rule: TypeAlias = Callable[..., Any]

_LN2, _LN10 = math.log(2), math.log(10)


def _of_extreme(gives_nan: Callable[[Any, Any], Any]) -> tuple[Rule, Rule]:
    """Return the rules of a maximum or a minimum: a tie splits evenly, and a NaN result goes to the NaN."""

    def share(g: Any, y: Any, own: Any, other: Any) -> Any:
        return np.where((own == y) | gives_nan(own, y), np.where(own == other, g * 0.5, g), 0)

    return share, lambda g, y, a, b: share(g, y, b, a)


def _direction(x: Any) -> Any:
    return np.conjugate(np.sign(x)) if x.dtype.kind == "c" else np.sign(x)


def _of_sign(g: Any, y: Any, x: Any) -> Any:
    """Differentiate a complex sign, which turns with `x` and keeps its length. A real one is flat."""
    if x.dtype.kind != "c":
        return None
    return np.where(x == 0, 0, (g - np.conjugate(g * y * y)) / (2 * np.absolute(x).astype(x.dtype)))


def _over_hypot(g: Any, y: Any, own: Any) -> Any:
    return g * (own / np.where(y == 0, 1, y))


def _over_squares(g: Any, top: Any, a: Any, b: Any) -> Any:
    radius = np.hypot(a, b)
    radius = np.where(radius == 0, 1, radius)
    return g * (top / radius / radius)


def _of_log_sum(power: np.ufunc, log_sum: np.ufunc) -> tuple[Rule, Rule]:
    """Return the rules of `logaddexp`. They use the operands' difference, which is exact where the result is not."""

    def share(g: Any, y: Any, own: Any, other: Any) -> Any:
        gap = np.where((own == other) & np.isinf(own), 0, other - own)
        return g * power(-log_sum(0, gap))

    return share, lambda g, y, a, b: share(g, y, b, a)


# One rule an operand, or None for an operand that the result does not follow smoothly.
DERIVATIVES: dict[str, tuple[Rule | None, ...]] = {
    "add": (lambda g, *_: g, lambda g, *_: g),
    "subtract": (lambda g, *_: g, lambda g, *_: -g),
    "negative": (lambda g, *_: -g,),
    "conjugate": (lambda g, *_: np.conjugate(g),),
    "cast": (lambda g, y, x: g.astype(x.dtype),),
    "real": (lambda g, y, x: g.astype(x.dtype),),
    "imag": (lambda g, y, x: g.astype(x.dtype) * -1j if x.dtype.kind == "c" else None,),
    "complex": (lambda g, *_: g.real, lambda g, *_: -g.imag),
    "where": (None, lambda g, y, c, *_: np.where(c, g, 0), lambda g, y, c, *_: np.where(c, 0, g)),
    # This replaces a product that is 0 already, or NaN. Only a NaN is really left out, which a second derivative shows.
    "zero_where": (None, lambda g, y, c, x: np.where(c & np.isnan(x), 0, g)),
    **dict.fromkeys(("minimum", "maximum"), _of_extreme(lambda own, y: own != own)),
    **dict.fromkeys(("fmin", "fmax"), _of_extreme(lambda own, y: y != y)),
    "multiply": (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "divide": (lambda g, y, a, b: g / b, lambda g, y, a, b: -(g * y) / b),
    "remainder": (lambda g, *_: g, lambda g, y, a, b: -g * (a // b)),
    "fmod": (lambda g, *_: g, lambda g, y, a, b: -g * np.rint((a - y) / b)),
    "absolute": (lambda g, y, x: g.astype(x.dtype) * _direction(x),),
    "sign": (_of_sign,),
    "copysign": (lambda g, y, a, b: g * (np.sign(a) * np.sign(y)), None),
    "power": (
        lambda g, y, a, b: g * (b * a ** np.where((a == 0) & (b == 0), 1, b - 1)),
        lambda g, y, a, b: g * (y * np.log(np.where(a == 0, 1, a))),
    ),
    "sqrt": (lambda g, y, x: g * 0.5 / y,),
    "cbrt": (lambda g, y, x: g / (3 * y * y),),
    "hypot": (lambda g, y, a, b: _over_hypot(g, y, a), lambda g, y, a, b: _over_hypot(g, y, b)),
    "exp": (lambda g, y, x: g * y,),
    "erf": (lambda g, y, x: g * (np.exp(-(x * x)) * (2 / math.sqrt(math.pi))),),
    "exp2": (lambda g, y, x: g * (y * _LN2),),
    "expm1": (lambda g, y, x: g * np.exp(x),),
    "log": (lambda g, y, x: g / x,),
    "log2": (lambda g, y, x: g / (x * _LN2),),
    "log10": (lambda g, y, x: g / (x * _LN10),),
    "log1p": (lambda g, y, x: g / (1 + x),),
    "logaddexp": _of_log_sum(np.exp, np.logaddexp),
    "logaddexp2": _of_log_sum(np.exp2, np.logaddexp2),
    "sin": (lambda g, y, x: g * np.cos(x),),
    "cos": (lambda g, y, x: -g * np.sin(x),),
    "tan": (lambda g, y, x: g * (1 + y * y),),
    "arcsin": (lambda g, y, x: g / np.sqrt((1 - x) * (1 + x)),),
    "arccos": (lambda g, y, x: -g / np.sqrt((1 - x) * (1 + x)),),
    "arctan": (lambda g, y, x: g / (1 + x * x),),
    "arctan2": (lambda g, y, a, b: _over_squares(g, b, a, b), lambda g, y, a, b: _over_squares(g, -a, a, b)),
    "sinh": (lambda g, y, x: g * np.cosh(x),),
    "cosh": (lambda g, y, x: g * np.sinh(x),),
    "tanh": (lambda g, y, x: g * ((1 - y) * (1 + y)),),
    "arcsinh": (lambda g, y, x: g / (np.sqrt(x * x + 1) if x.dtype.kind == "c" else np.hypot(x, 1)),),
    "arccosh": (lambda g, y, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)),),
    "arctanh": (lambda g, y, x: g / ((1 - x) * (1 + x)),),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint"), (None,)),
    "floor_divide": (None, None),
}
# The forward rules of the functions that are neither real nor holomorphic.
TANGENTS: dict[str, list[Rule]] = {
    "cast": [lambda t, y, x: t.astype(y.dtype)],
    "real": [lambda t, *_: t.real],
    "imag": [lambda t, y, x: t.imag if x.dtype.kind == "c" else None],
    "complex": [lambda t, y, *_: t.astype(y.dtype), lambda t, y, *_: t.astype(y.dtype) * 1j],
    "absolute": [lambda t, y, x: (t * _direction(x)).astype(y.dtype)],
    "sign": [lambda t, y, x: _of_sign(t, np.conjugate(y), x)],
}
# These leave some elements out, so that their cotangents are zeros which stand for "not used".
SELECTING = frozenset(("where", "zero_where", "minimum", "maximum", "fmin", "fmax"))
# These never multiply a cotangent by a value that may be infinite.
TAME = SELECTING | {"add", "subtract", "negative", "conjugate", "cast", "real", "imag", "complex"}
