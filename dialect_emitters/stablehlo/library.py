"""The functions of C's math library that StableHLO lacks, from those that it has, each within 4 ULP."""

from __future__ import annotations

import math

import numpy as np

from ixir.dialect_emitters.arithmetic.floats import copysign
from ixir.dialect_emitters.arithmetic.term import Rules, Term

# Beyond this, 1 is nothing beside x * x, which may overflow.
_LARGE = 2.0**28
# Beyond this, exp(-x) is nothing beside exp(x), which may overflow before the result does.
_STEEP = 40.0
# log10(2) in two parts. The first is short enough that its product with any exponent is exact.
_LOG10_2 = 0.301025390625, 4.605038981195214e-06


def _split(x: Term) -> tuple[Term, Term]:
    """Return `n` and `log(m)`, where `x = 2**n * m` with `m` near 1. For a special value, `n` is 0."""
    info = np.finfo(x.dtype)
    subnormal, lift = x < float(info.smallest_normal), info.nmant + 2
    bits = subnormal.where(x * 2.0**lift, x).bits
    exponent = (bits - x.like(math.sqrt(0.5)).bits) >> info.nmant
    n = subnormal.where(exponent - lift, exponent).convert(x.dtype)
    ordinary = (x > 0) & (x < math.inf)
    return ordinary.where(n, 0), ordinary.where((bits - (exponent << info.nmant)).bitcast(x.dtype), x).call("log")


def log2(x: Term) -> Term:
    """Return a logarithm that is exact at the powers of 2, as `log(x) / log(2)` is not."""
    n, rest = _split(x)
    return n + rest * (1 / math.log(2))


def log10(x: Term) -> Term:
    n, rest = _split(x)
    return n * _LOG10_2[0] + (n * _LOG10_2[1] + rest * (1 / math.log(10)))


def _other_leg(x: Term) -> Term:
    return ((1 - x) * (1 + x)).call("sqrt")


def _half_exp(x: Term) -> Term:
    root = (x * 0.5).call("exp")
    return root * 0.5 * root


def sinh(x: Term) -> Term:
    a = abs(x)
    t = a.call("expm1")
    return copysign((a < _STEEP).where((t + t / (t + 1)) * 0.5, _half_exp(a)), x)


def cosh(x: Term) -> Term:
    a = abs(x)
    t = a.call("exp")
    return (a < _STEEP).where((t + 1 / t) * 0.5, _half_exp(a))


def arcsinh(x: Term) -> Term:
    a = abs(x)
    near = (a + a * a / (1 + (1 + a * a).call("sqrt"))).call("log1p")
    return copysign((a < _LARGE).where(near, a.call("log") + math.log(2)), x)


def arccosh(x: Term) -> Term:
    t = x - 1
    near = (t + (t + t + t * t).call("sqrt")).call("log1p")
    return (x < 1).where(math.nan, (x < _LARGE).where(near, x.call("log") + math.log(2)))


def arctanh(x: Term) -> Term:
    a = abs(x)
    twice = a + a
    return copysign((a < 0.5).where(twice + twice * a / (1 - a), twice / (1 - a)).call("log1p") * 0.5, x)


FORMULAS: Rules = {
    **{rule.__name__: rule for rule in (log2, log10, sinh, cosh, arcsinh, arccosh, arctanh)},
    "trunc": lambda x: (x < 0).where(x.call("ceil"), x.call("floor")),
    "exp2": lambda x: x.like(2).call("power", x),
    "arcsin": lambda x: x.call("arctan2", _other_leg(x)),
    "arccos": lambda x: _other_leg(x).call("arctan2", x),
    "arctan": lambda x: x.call("arctan2", 1),
}
