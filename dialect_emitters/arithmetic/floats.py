"""Functions of real floats, with NumPy's NaNs, infinities and signed zeros."""

from __future__ import annotations

import math
from functools import partial

from ixir.dialect_emitters.arithmetic import libm
from ixir.dialect_emitters.arithmetic.error_function import erf
from ixir.dialect_emitters.arithmetic.term import COMPARISONS, LIBRARY, Rules, Term, instructions
from ixir.frontend.ir.dtypes import FLOAT32, FLOAT64

# These only move bits, so float16 needs no widening for them.
ON_BITS = frozenset({"negative", "absolute", "copysign", "signbit", "conjugate", "real"})
# Of two zeros these give the second, as x86 does. NumPy's own code for float16 gives the first.
EXTREMES = frozenset({"maximum", "minimum", "fmax", "fmin"})


def isnan(x: Term) -> Term:
    return x.not_equal(x)


def isinf(x: Term) -> Term:
    return abs(x).equal(math.inf)


def isfinite(x: Term) -> Term:
    return abs(x) < math.inf


def copysign(x: Term, y: Term) -> Term:
    sign = -(1 << (8 * x.dtype.itemsize - 1))
    return ((x.bits & ~sign) | (y.bits & sign)).bitcast(x.dtype)


def _differs_in_sign(rest: Term, y: Term) -> Term:
    return rest.not_equal(0) & ((y < 0) ^ (rest < 0))


def remainder(x: Term, y: Term) -> Term:
    if y.known is not None and 1 <= y.known < 2**63 and math.frexp(y.known)[0] == 0.5:
        # Scaling by a power of two is exact, unless it underflows.
        rest = x - (x * float(1 / y.known)).call("floor") * y
        return (rest < 0).where(rest + y, rest)
    rest = x % y
    return rest.equal(0).where(copysign(rest, y), _differs_in_sign(rest, y).where(rest + y, rest))


def floor_divide(x: Term, y: Term) -> Term:
    """Divide as Python does: take what is left after the exact remainder, and snap to the nearest integer."""
    rest = x % y
    exact = (x - rest) / y
    exact = _differs_in_sign(rest, y).where(exact - 1, exact)
    floor = exact.call("floor")
    snapped = (exact - floor > 0.5).where(floor + 1, floor)
    return y.equal(0).where(x / y, exact.equal(0).where(copysign(exact, x / y), snapped))


def hypot(x: Term, y: Term, *, corrected: bool = False) -> Term:
    """Return the length within 1 ULP. With the correction it rounds as glibc's does."""
    if x.dtype == FLOAT32:
        a, b = x.convert(FLOAT64), y.convert(FLOAT64)
        length = (a * a + b * b).call("sqrt").convert(FLOAT32)
    else:
        # Scaling by a power of two is exact, and keeps the squares in range.
        larger = abs(x).call("maximum", abs(y))
        is_huge, is_tiny = larger > 2.0**400, larger < 2.0**-400
        scale, back = (is_huge.where(1 / big, is_tiny.where(big, x.like(1))) for big in (2.0**600, 2.0**-600))
        a, b = x * scale, y * scale
        length = (a * a + b * b).call("sqrt")
        length = (_corrected(length, larger * scale, abs(a).call("minimum", abs(b))) if corrected else length) * back
    return (isinf(x) | isinf(y)).where(math.inf, length)


def _corrected(length: Term, long: Term, short: Term) -> Term:
    """Take a step of Newton's method, on Borges's forms of `length**2 - long**2 - short**2` that do not cancel."""
    over_short, over_long = length - short, length - long
    if_alike = long * (2 * over_short - long) + (over_short - 2 * (long - short)) * over_short
    if_apart = 2 * over_long * (long - 2 * short) + ((4 * over_long - short) * short + over_long * over_long)
    excess = (length <= 2 * short).where(if_alike, if_apart)
    return length.equal(0).where(0, length - excess / (2 * length))


def _log_of_sum(exponential: str, base: float, x: Term, y: Term) -> Term:
    larger, gap, scale = (x > y).where(x, y), -abs(x - y), 1 / math.log(base)
    rest = gap.call(exponential).call("log1p") * scale
    cancels = (larger < 0) & (larger > -3 * rest)
    rest = cancels.where(libm.call(libm.call(gap, exponential, cancels), "log1p", cancels) * scale, rest)
    return larger + x.equal(y).where(math.log(2, base), rest)


def power(x: Term, y: Term) -> Term:
    match y.known:
        case 1:
            return x
        case 2:
            return x * x
        case 3:  # this and the next are within 2 ULP
            return x * x * x
        case 4:
            return (x * x) * (x * x)
        case -1:
            return 1 / x
        case -1.5 | -0.5 | 1.5 | 2.5:
            base = (x.equal(0) | isinf(x)).where(abs(x), x)  # their signs do not matter to `pow`
            root = base.call("sqrt")
            if y.known < 0:
                return (1 if y.known == -0.5 else 1 / base) / root
            return base * root if y.known == 1.5 else base * root * base
    return x.call("power", y)


def sign(x: Term) -> Term:
    return (x > 0).where(1, (x < 0).where(-1, x.equal(0).where(0, x)))


RULES: Rules = {
    **instructions("add", "subtract", "multiply", "divide", "fmod", "negative", "absolute", *COMPARISONS, *LIBRARY),
    **{rule.__name__: rule for rule in (isnan, isinf, isfinite, copysign, remainder, floor_divide, hypot, power, sign)},
    **dict.fromkeys(("conjugate", "real"), lambda x: x),
    "erf": erf,
    "logaddexp": partial(_log_of_sum, "exp", math.e),
    "logaddexp2": partial(_log_of_sum, "exp2", 2),
    "signbit": lambda x: x.bits < 0,
    "maximum": lambda x, y: ((x > y) | isnan(x)).where(x, y),
    "minimum": lambda x, y: ((x < y) | isnan(x)).where(x, y),
    "fmax": lambda x, y: ((x > y) | isnan(y)).where(x, y),
    "fmin": lambda x, y: ((x < y) | isnan(y)).where(x, y),
}
