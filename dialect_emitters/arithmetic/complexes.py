"""Functions of complex numbers, on their real and imaginary parts."""

from __future__ import annotations

import math
import operator
from functools import reduce

from ixir.dialect_emitters.arithmetic import complex_library, floats, libm
from ixir.dialect_emitters.arithmetic.term import Rules, Term
from ixir.frontend.ir.dtypes import INT32

# NumPy multiplies out a whole power below this.
_LARGEST_PRODUCT = 100
_NAN = complex(math.nan, math.nan)
_exp, _log = complex_library.RULES["exp"], complex_library.RULES["log"]


def multiply(x: Term, y: Term) -> Term:
    a, b, c, d = x.real, x.imag, y.real, y.imag
    return (a * c - b * d).complex(a * d + b * c)


def divide(x: Term, y: Term) -> Term:
    """Divide by Smith's method, which scales by the divisor's larger part so that nothing overflows early."""
    a, b, c, d = x.real, x.imag, y.real, y.imag
    wide = abs(c) >= abs(d)
    large, small = wide.where(c, d), wide.where(d, c)
    ratio = small / large
    scale = 1 / (large + small * ratio)
    real = wide.where(a + b * ratio, a * ratio + b) * scale
    imag = wide.where(b - a * ratio, b * ratio - a) * scale
    by_zero = c.equal(0) & d.equal(0)
    return by_zero.where(a / abs(c), real).complex(by_zero.where(b / abs(d), imag))


def isnan(x: Term) -> Term:
    return floats.isnan(x.real) | floats.isnan(x.imag)


def _is_infinite(x: Term) -> Term:
    return floats.isinf(x.real) | floats.isinf(x.imag)


def equal(x: Term, y: Term) -> Term:
    return x.real.equal(y.real) & x.imag.equal(y.imag)


def _before(x: Term, y: Term, *, or_equal: bool = False) -> Term:
    """Compare as NumPy does, by the real part and then by the imaginary one."""
    ordered = ~(floats.isnan(x.imag) | floats.isnan(y.imag))
    return ((x.real < y.real) & ordered) | (x.real.equal(y.real) & (x.imag <= y.imag if or_equal else x.imag < y.imag))


def sign(z: Term) -> Term:
    size, x_infinite, y_infinite = floats.hypot(z.real, z.imag), floats.isinf(z.real), floats.isinf(z.imag)
    one = size.like(1)
    on_axis = x_infinite.where(
        floats.copysign(one, z.real).complex(0), one.like(0).complex(floats.copysign(one, z.imag))
    )
    unit = floats.isinf(size).where(
        (x_infinite & y_infinite).where(_NAN, on_axis), (z.real / size).complex(z.imag / size)
    )
    return size.equal(0).where(0, unit)


def _scaled(z: Term, factor: float) -> Term:
    return (z.real * factor).complex(z.imag * factor)


def expm1(z: Term) -> Term:
    x, y = z.real, z.imag
    half = libm.call(y / 2, "sin")
    real = libm.call(x, "expm1") * libm.call(y, "cos") - 2 * half * half
    return real.complex(libm.call(x, "exp") * libm.call(y, "sin"))


def log1p(z: Term) -> Term:
    """Follow NumPy's formula, which loses the digits of a small real part."""
    x, y = z.real + 1, z.imag
    return floats.hypot(x, y, corrected=True).call("log").complex(y.call("arctan2", x))


def _product_in_c(x: Term, y: Term) -> Term:
    """Return C99's product, which is infinite, not NaN, where an infinite factor or an overflow has a direction."""

    def direction(z: Term) -> Term:
        parts = (_is_infinite(z).where(floats.isinf(part).convert(part.dtype), part) for part in (z.real, z.imag))
        real, imag = (
            floats.copysign(floats.isnan(new).where(0, new), old) for new, old in zip(parts, (z.real, z.imag))
        )
        return real.complex(imag)

    product = multiply(x, y)
    is_lost = floats.isnan(product.real) & floats.isnan(product.imag)
    terms = [floats.isinf(a * b) for a in (x.real, x.imag) for b in (y.real, y.imag)]
    is_infinite = reduce(operator.or_, terms, _is_infinite(x) | _is_infinite(y))
    return (is_lost & is_infinite).where(_scaled(multiply(direction(x), direction(y)), math.inf), product)


def power(z: Term, exponent: Term) -> Term:
    n = exponent.real
    is_whole = exponent.imag.equal(0) & n.equal(n.call("trunc")) & (abs(n) < _LARGEST_PRODUCT)
    result = _whole_power(z, is_whole.where(n, 0).convert(INT32))
    if exponent.known not in range(1 - _LARGEST_PRODUCT, _LARGEST_PRODUCT):
        result = is_whole.where(result, _exp(_product_in_c(exponent, _log(z))))
    of_zero = (n > 0).where(0, z.like(_NAN))
    return equal(exponent, exponent.like(0)).where(1, equal(z, z.like(0)).where(of_zero, result))


def _whole_power(z: Term, n: Term) -> Term:
    product, square, bits = z.like(1), z, (n < 0).where(-n, n)
    for bit in range(_LARGEST_PRODUCT.bit_length()):
        product = (bits & (1 << bit)).equal(0).where(product, multiply(product, square))
        square = multiply(square, square)
    product = (n < 0).where(divide(z.like(1), product), product)
    # The first three skip the product with 1, which would spoil an infinity.
    return n.equal(1).where(z, n.equal(2).where(multiply(z, z), n.equal(3).where(multiply(z, multiply(z, z)), product)))


RULES: Rules = {
    **{rule.__name__: rule for rule in (multiply, divide, isnan, equal, sign, expm1, log1p, power)},
    **complex_library.RULES,
    "exp2": lambda z: _exp(_scaled(z, math.log(2))),
    "log2": lambda z: _scaled(_log(z), math.log2(math.e)),
    "log10": lambda z: _scaled(_log(z), math.log10(math.e)),
    "real": lambda x: x.real,
    "imag": lambda x: x.imag,
    "add": lambda x, y: (x.real + y.real).complex(x.imag + y.imag),
    "subtract": lambda x, y: (x.real - y.real).complex(x.imag - y.imag),
    "negative": lambda x: (-x.real).complex(-x.imag),
    "conjugate": lambda x: x.real.complex(-x.imag),
    "absolute": lambda x: floats.hypot(x.real, x.imag),
    "rint": lambda x: x.real.call("rint").complex(x.imag.call("rint")),
    "isinf": _is_infinite,
    "isfinite": lambda x: floats.isfinite(x.real) & floats.isfinite(x.imag),
    "not_equal": lambda x, y: ~equal(x, y),
    "less": _before,
    "less_equal": lambda x, y: _before(x, y, or_equal=True),
    "greater": lambda x, y: _before(y, x),
    "greater_equal": lambda x, y: _before(y, x, or_equal=True),
    "maximum": lambda x, y: (isnan(x) | _before(y, x, or_equal=True)).where(x, y),
    "minimum": lambda x, y: (isnan(x) | _before(x, y, or_equal=True)).where(x, y),
    "fmax": lambda x, y: (isnan(y) | _before(y, x, or_equal=True)).where(x, y),
    "fmin": lambda x, y: (isnan(y) | _before(x, y, or_equal=True)).where(x, y),
}
