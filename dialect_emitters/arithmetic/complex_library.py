"""Roots, exponentials, logarithms and trigonometry of complex128, with C99's special values.

The logarithm takes complex64 too.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ixir.dialect_emitters.arithmetic import libm
from ixir.dialect_emitters.arithmetic.floats import copysign, hypot, isfinite, isinf, isnan
from ixir.dialect_emitters.arithmetic.term import Rules, Term
from ixir.frontend.dtypes import FLOAT64

# Beyond these, squares leave the range of float64.
_HUGE, _TINY = 2.0**500, 2.0**-500
_LARGEST_EXPONENT = 709
_LN2 = math.log(2)


def _is_huge(z: Term) -> Term:
    return (abs(z.real) > _HUGE) | (abs(z.imag) > _HUGE)


def sqrt(z: Term) -> Term:
    x, y = z.real, z.imag
    scale = _is_huge(z).where(0.25, ((abs(x) < _TINY) & (abs(y) < _TINY)).where(2.0**108, x.like(1)))
    size = hypot(x * scale, y * scale)
    large = ((abs(x) * scale + size) * 0.5).call("sqrt") / scale.call("sqrt")
    small = large.equal(0).where(0, abs(y) / (large + large))
    real, imag = (isinf(y).where(math.inf, (x < 0).where(*pair)) for pair in ((small, large), (large, small)))
    return real.complex(copysign(imag, y))


def _square(x: Term) -> tuple[Term, Term]:
    """`x * x` and its rounding error, by Dekker's splitting."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    low, square = x - high, x * x
    return square, ((high * high - square) + 2 * high * low) + low * low


def _inserted(x: Term, ascending: list[Term]) -> list[Term]:
    """A list in order of size, with one more term."""
    result = []
    for other in ascending:
        stays = abs(x) <= abs(other)
        result.append(stays.where(x, other))
        x = stays.where(other, x)
    return [*result, x]


def _beyond_unit_circle(x: Term, y: Term) -> Term:
    """`x**2 + y**2 - 1`, without the cancellation: the smallest two terms are added, and the errors saved for last."""
    if x.dtype != FLOAT64:
        long, short = x.convert(FLOAT64), y.convert(FLOAT64)
        return ((long - 1) * (long + 1) + short * short).convert(x.dtype)
    terms, errors = [x.like(-1)], []
    for term in (*_square(x), *_square(y)):
        terms = _inserted(term, terms)
    while len(terms) > 1:
        small, large, *rest = terms
        total = large + small
        errors.append((large - total) + small)
        terms = _inserted(total, rest)
    return sum(reversed(errors), terms[0])


def _log_size(z: Term, *, rounds_as_libm: bool = False) -> Term:
    x, y, info = z.real, z.imag, np.finfo(z.dtype)
    larger, lift = abs(x).call("maximum", abs(y)), info.nmant + 1
    is_huge, is_tiny = larger > float(info.max) / 2, larger < float(info.smallest_normal)
    scale = is_huge.where(0.5, is_tiny.where(2.0**lift, x.like(1)))
    size = hypot(x * scale, y * scale, corrected=rounds_as_libm)
    scaled = libm.call(size, "log") if rounds_as_libm else size.call("log")
    return scaled - is_huge.where(-1, is_tiny.where(lift, x.like(0))) * _LN2


def log(z: Term) -> Term:
    """A power magnifies its last bit, so it changes formula where glibc's does, and rounds the same."""
    long, short = (abs(z.real).call(name, abs(z.imag)) for name in ("maximum", "minimum"))
    is_outside = long.equal(1) | ((long > 1) & (long < 2) & (short < 1))
    is_on_axis = short < float(np.finfo(z.dtype).eps) / 2
    is_inside = (long >= 0.5) & (long < 1) & (is_on_axis | (long * long + short * short >= 0.5))
    along = (long - 1) * (long + 1)
    beyond = is_outside.where(along + short * short, is_on_axis.where(along, _beyond_unit_circle(long, short)))
    real = (is_outside | is_inside).where(libm.call(beyond, "log1p") * 0.5, _log_size(z, rounds_as_libm=True))
    return real.complex(z.imag.call("arctan2", z.real))


def _times(factor: Term, wave: Term) -> Term:
    """A product in which an exact zero wins over infinity and NaN."""
    is_zero = factor.equal(0) | wave.equal(0)
    return is_zero.where(copysign(factor.like(0), factor) * copysign(wave.like(1), wave), factor * wave)


def _spiral(x: Term, y: Term, growth: tuple[Term, Term], share: float) -> Term:
    """`growth * (cos y, sin y)`. The growth tends to `share * exp(x)`, and may overflow when the product does not."""
    overflows, half = x > _LARGEST_EXPONENT, (x * 0.5).call("exp")
    real, imag = (
        _times(overflows.where(half, 1), _times(overflows.where(copysign(half * share, factor), factor), wave))
        for factor, wave in zip(growth, (y.call("cos"), y.call("sin")))
    )
    return (x.equal(math.inf) & ~isfinite(y)).where(math.inf, real).complex(imag)


def exp(z: Term) -> Term:
    growth = z.real.call("exp")
    result = _spiral(z.real, z.imag, (growth, growth), 1)
    # Without an angle, only an infinite exponent gives a number.
    aimless = z.real.equal(-math.inf).where(growth.complex(copysign(growth, z.imag)), result)
    return isfinite(z.imag).where(result, isfinite(z.real).where(complex(math.nan, math.nan), aimless))


def sinh(z: Term) -> Term:
    return _spiral(abs(z.real), z.imag, (z.real.call("sinh"), z.real.call("cosh")), 0.5)


def cosh(z: Term) -> Term:
    return _spiral(abs(z.real), z.imag, (z.real.call("cosh"), z.real.call("sinh")), 0.5)


def tanh(z: Term) -> Term:
    x, y = z.real, z.imag
    rise, cos, sin = x.call("sinh"), y.call("cos"), y.call("sin")
    spread = rise * rise + cos * cos
    is_flat = (abs(x) > 20) & (isfinite(y) | isinf(x))
    real = is_flat.where(copysign(x.like(1), x), rise * x.call("cosh") / spread)
    decay = (-abs(x)).call("exp")
    imag = is_flat.where(_times(decay, _times(decay, 4 * sin * cos)), sin * cos / spread)
    return x.equal(0).where(x, real).complex(y.equal(0).where(y, imag))


def _inverse_sine(z: Term) -> tuple[Term, Term, Term]:
    """The real parts of arcsin and arccos, and the imaginary part of arcsin, by Kahan's formulas."""
    x, y, is_huge = z.real, z.imag, _is_huge(z)
    below, above = sqrt((1 - x).complex(-y)), sqrt((1 + x).complex(y))
    sine = x.call("arctan2", is_huge.where(abs(y), below.real * above.real - below.imag * above.imag))
    cosine = is_huge.where(abs(y).call("arctan2", x), 2 * below.real.call("arctan2", above.real))
    height = is_huge.where(_log_size(z) + _LN2, (below.real * above.imag - below.imag * above.real).call("arcsinh"))
    return x.equal(0).where(x, sine), x.equal(0).where(math.pi / 2, cosine), copysign(height, y)


def arcsin(z: Term) -> Term:
    angle, _, height = _inverse_sine(z)
    return angle.complex(height)


def arccos(z: Term) -> Term:
    _, angle, height = _inverse_sine(z)
    return angle.complex(-height)


def arccosh(z: Term) -> Term:
    _, angle, height = _inverse_sine(z)
    return abs(height).complex(copysign(angle, z.imag))


def arctanh(z: Term) -> Term:
    x, y, is_huge = abs(z.real), abs(z.imag), _is_huge(z)
    real = 0.25 * (4 * x / ((1 - x) * (1 - x) + y * y)).call("log1p")
    real = (x.equal(1) & (y < _TINY)).where(0.5 * (_LN2 - y.call("log")), real)
    half = hypot(x * 0.5, y * 0.5)
    real = (isinf(half) | x.equal(0)).where(0, is_huge.where(x * 0.25 / half / half, real))
    imag = 0.5 * (2 * y).call("arctan2", 0 - _beyond_unit_circle(x, y))
    imag = (is_huge & (isinf(y) | ~isnan(x + y))).where(math.pi / 2, imag)
    return copysign(real, z.real).complex(copysign(imag, z.imag))


def _mirrored(function: Callable[[Term], Term]) -> Callable[[Term], Term]:
    """An odd function's twin across the diagonal, such as sin for sinh."""

    def twin(z: Term) -> Term:
        result = function(z.imag.complex(z.real))
        return result.imag.complex(result.real)

    return twin


RULES: Rules = {
    **{rule.__name__: rule for rule in (sqrt, exp, sinh, cosh, tanh, arcsin, arccos, arccosh, arctanh)},
    "sin": _mirrored(sinh),
    "tan": _mirrored(tanh),
    "arcsinh": _mirrored(arcsin),
    "arctan": _mirrored(arctanh),
    "cos": lambda z: cosh((-z.imag).complex(z.real)),
}
