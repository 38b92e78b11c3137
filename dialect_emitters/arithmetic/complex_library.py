"""Roots, exponentials, logarithms and trigonometry of complex numbers, with C99's special values.

NumPy's tangents and inverse functions are themselves several ULP from the true values, and a power magnifies the
logarithm's last bit. So those keep their own precision, and take glibc's formulas. The rest use complex128.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ixir.dialect_emitters.arithmetic import libm
from ixir.dialect_emitters.arithmetic.casts import cast
from ixir.dialect_emitters.arithmetic.floats import copysign, hypot, isfinite, isinf, isnan
from ixir.dialect_emitters.arithmetic.term import Rules, Term
from ixir.frontend.ir.dtypes import COMPLEX128, FLOAT64

# Beyond these, squares leave the range of float64.
_HUGE, _TINY = 2.0**500, 2.0**-500
_LARGEST_EXPONENT = 709
_LN2 = math.log(2)


def _exceeds(z: Term, limit: float) -> Term:
    return (abs(z.real) >= limit) | (abs(z.imag) >= limit)


def sqrt(z: Term) -> Term:
    x, y = z.real, z.imag
    scale = _exceeds(z, _HUGE).where(0.25, ((abs(x) < _TINY) & (abs(y) < _TINY)).where(2.0**108, x.like(1)))
    size = hypot(x * scale, y * scale, corrected=True)
    large = ((abs(x) * scale + size) * 0.5).call("sqrt") / scale.call("sqrt")
    small = large.equal(0).where(0, abs(y) / (large + large))
    real, imag = (isinf(y).where(math.inf, (x < 0).where(*pair)) for pair in ((small, large), (large, small)))
    return real.complex(copysign(imag, y))


def _square(x: Term) -> tuple[Term, Term]:
    """Return `x * x` and its rounding error, by Dekker's splitting."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    low, square = x - high, x * x
    return square, ((high * high - square) + 2 * high * low) + low * low


def _inserted(x: Term, ascending: list[Term]) -> list[Term]:
    """Insert a term into a list that is in order of size."""
    result = []
    for other in ascending:
        stays = abs(x) <= abs(other)
        result.append(stays.where(x, other))
        x = stays.where(other, x)
    return [*result, x]


def _beyond_unit_circle(x: Term, y: Term) -> Term:
    """Return `x**2 + y**2 - 1` without cancellation: add the smallest two terms, and keep the errors for last."""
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


def _log_size(z: Term, needed: Term) -> Term:
    x, y, info = z.real, z.imag, np.finfo(z.dtype)
    larger, lift = abs(x).call("maximum", abs(y)), info.nmant + 1
    is_huge, is_tiny = larger > float(info.max) / 2, larger < float(info.smallest_normal)
    scale = is_huge.where(0.5, is_tiny.where(2.0**lift, x.like(1)))
    size = hypot(x * scale, y * scale, corrected=True)
    return libm.call(size, "log", needed) - is_huge.where(-1, is_tiny.where(lift, x.like(0))) * _LN2


def _by_size(z: Term) -> list[Term]:
    return [abs(z.real).call(name, abs(z.imag)) for name in ("maximum", "minimum")]


def log(z: Term) -> Term:
    long, short = _by_size(z)
    is_outside = long.equal(1) | ((long > 1) & (long < 2) & (short < 1))
    is_on_axis = short < float(np.finfo(z.dtype).eps) / 2
    is_inside = (long >= 0.5) & (long < 1) & (is_on_axis | (long * long + short * short >= 0.5))
    along = (long - 1) * (long + 1)
    beyond = is_outside.where(along + short * short, is_on_axis.where(along, _beyond_unit_circle(long, short)))
    is_near = is_outside | is_inside
    real = is_near.where(libm.call(beyond, "log1p", is_near) * 0.5, _log_size(z, ~is_near))
    return real.complex(libm.arctan2(z.imag, z.real))


def _times(factor: Term, wave: Term) -> Term:
    """Return a product in which an exact zero wins over infinity and NaN."""
    is_zero = factor.equal(0) | wave.equal(0)
    return is_zero.where(copysign(factor.like(0), factor) * copysign(wave.like(1), wave), factor * wave)


def _spiral(x: Term, y: Term, growth: tuple[Term, Term], share: float) -> Term:
    """Return `growth * (cos y, sin y)`.

    The growth tends to `share * exp(x)`, and may overflow when the product does not.
    """
    step = x.like(math.exp(_LARGEST_EXPONENT))
    once, twice = x > _LARGEST_EXPONENT, x > 2 * _LARGEST_EXPONENT
    rest = once.where(x - twice.where(2, x.like(1)) * _LARGEST_EXPONENT, 0).call("exp")

    def grown(factor: Term, wave: Term) -> Term:
        first = _times(once.where(copysign(step * share, factor), factor), wave)
        return _times(once.where(rest, 1), first * twice.where(step, 1))

    real, imag = map(grown, growth, (y.call("cos"), y.call("sin")))
    return (x.equal(math.inf) & ~isfinite(y)).where(math.inf, real).complex(imag)


def exp(z: Term) -> Term:
    growth = z.real.call("exp")
    result = _spiral(z.real, z.imag, (growth, growth), 1)
    # Without an angle, only an infinite exponent gives a number.
    aimless = z.real.equal(-math.inf).where(growth.complex(copysign(growth, z.imag)), result)
    return isfinite(z.imag).where(result, isfinite(z.real).where(complex(math.nan, math.nan), aimless))


def _hyperbolic(x: Term) -> tuple[Term, Term]:
    """Return sinh and cosh, which round the same in every dialect."""
    size = abs(x)
    t, e = libm.call(size, "expm1"), libm.call(size, "exp")
    sinh = (size < 22).where((size < 1).where(2 * t - t * t / (t + 1), t + t / (t + 1)), e) * 0.5
    cosh = (size < _LN2 / 2).where(1 + t * t / (2 * (1 + t)), 0.5 * e + 0.5 / e)
    return copysign(sinh, x), cosh


def sinh(z: Term) -> Term:
    return _spiral(abs(z.real), z.imag, _hyperbolic(z.real), 0.5)


def cosh(z: Term) -> Term:
    return _spiral(abs(z.real), z.imag, _hyperbolic(z.real)[::-1], 0.5)


def tanh(z: Term) -> Term:
    x, y = z.real, z.imag
    (sinh, cosh), cos, sin = _hyperbolic(x), libm.call(y, "cos"), libm.call(y, "sin")
    spread = sinh * sinh + cos * cos
    limit = int(math.log(np.finfo(x.dtype).max / 2) / 2)  # beyond it, the spread overflows
    is_flat = (abs(x) > limit) & (isfinite(y) | isinf(x))
    real = is_flat.where(copysign(x.like(1), x), sinh * cosh / spread)
    decayed = _times((2 * (limit - abs(x))).call("exp"), 4 * sin * cos / math.exp(2 * limit))
    return x.equal(0).where(x, real).complex(y.equal(0).where(y, is_flat.where(decayed, sin * cos / spread)))


def _near_the_cut(x: Term, y: Term) -> tuple[Term, Term]:
    """Return the root for `_inverse_sine`, and `|w|**2 - 1` as a sum of positive terms."""
    gap, yy = abs((1 + x) * (1 - x)), y * y
    excess = yy * (2 + yy + 2 * x * x)
    large = (gap * gap + excess).call("sqrt") + gap
    small, is_past = excess / large, x >= 1
    real = ((is_past.where(small, large) + yy) / 2).call("sqrt")
    # Beside the branch cut the square of y underflows.
    is_flat, imag = is_past & (y < float(np.finfo(x.dtype).eps) ** 2), x.equal(1).where(y, gap).call("sqrt")
    real, imag = is_flat.where(x.equal(1).where(imag, y * x / imag), real), is_flat.where(imag, y * x / real)
    return real.complex(imag), yy + is_past.where(large, small) + 2 * (y * real + x * imag)


def _inverse_sine(z: Term) -> tuple[Term, Term, Term]:
    """Return the real parts of arcsin and arccos, and the imaginary part of arcsin.

    They are the angles and the log of the size of `w = u + sqrt(u**2 + 1)`, where `u` is `z` with its parts swapped.
    """
    x, y, eps = abs(z.real), abs(z.imag), float(np.finfo(z.dtype).eps)
    is_huge, is_near = _exceeds(z, 1 / eps), (y < 0.5) & (x < 1.5)
    near_root, beyond = _near_the_cut(x, y)
    root = is_near.where(near_root, sqrt(((y - x) * (y + x) + 1).complex(2 * y * x)))
    across, along = is_huge.where(y, y + root.real), is_huge.where(x, x + root.imag)
    far = log(across.complex(along)).real + is_huge.where(_LN2, x.like(0))
    far = ((x < eps / 8) & ~is_huge).where((y + hypot(y, y.like(1), corrected=True)).call("log"), far)
    height = is_near.where(libm.call(beyond, "log1p", is_near) * 0.5, far)
    along = copysign(along, z.real)
    sine, cosine = libm.arctan2(along, across), libm.arctan2(across, along)
    return x.equal(0).where(z.real, sine), x.equal(0).where(math.pi / 2, cosine), copysign(height, z.imag)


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
    x, y, (long, short), eps = z.real, z.imag, _by_size(z), float(np.finfo(z.dtype).eps)
    is_huge = _exceeds(z, 16 / eps)
    to_one, to_minus_one = (y * y + gap * gap for gap in (1 - x, 1 + x))
    ratio = to_minus_one / to_one
    real = 0.25 * (ratio < 0.5).where(ratio.call("log"), (4 * x / to_one).call("log1p"))
    real = (abs(x).equal(1) & (abs(y) < eps * eps)).where(0.5 * (_LN2 - abs(y).call("log")), real)
    half = hypot(x * 0.5, y * 0.5, corrected=True)
    real = (isinf(half) | x.equal(0)).where(0, is_huge.where(x / half / half * 0.25, real))
    cancels = (long < 1) & ((long >= 0.75) | (short >= 0.5))
    inside = cancels.where(0 - _beyond_unit_circle(long, short), (1 - long) * (1 + long) - short * short)
    imag = (is_huge & (isinf(y) | ~isnan(x + y))).where(math.pi / 2, 0.5 * libm.arctan2(2 * abs(y), inside))
    return copysign(real, x).complex(copysign(imag, y))


def _with_parts_swapped(function: Callable[[Term], Term]) -> Callable[[Term], Term]:
    """Return an odd function with the real and imaginary parts swapped on both sides, such as sin for sinh."""

    def swapped(z: Term) -> Term:
        result = function(z.imag.complex(z.real))
        return result.imag.complex(result.real)

    return swapped


def _in_double(function: Callable[[Term], Term]) -> Callable[[Term], Term]:
    return lambda z: cast(function(cast(z, COMPLEX128)), z.dtype)


RULES: Rules = {
    **{rule.__name__: _in_double(rule) for rule in (sqrt, exp, sinh, cosh)},
    **{rule.__name__: rule for rule in (log, tanh, arcsin, arccos, arccosh, arctanh)},
    "sin": _in_double(_with_parts_swapped(sinh)),
    "cos": _in_double(lambda z: cosh((-z.imag).complex(z.real))),
    "arcsinh": _with_parts_swapped(arcsin),
    "tan": _with_parts_swapped(tanh),
    "arctan": _with_parts_swapped(arctanh),
}
