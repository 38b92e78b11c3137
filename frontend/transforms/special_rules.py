"""The slopes of the special functions of SciPy and `math`. Each formula takes the result `y` and the operands."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_OVER_ROOT_PI = 2 / math.sqrt(math.pi)
_ROOT_TAU = math.sqrt(math.tau)


def _quotient(top: Any, bottom: Any, at_zero: Any = 0) -> Any:
    """Divide, with a limit where the divisor is 0."""
    return np.where(bottom == 0, at_zero, top / np.where(bottom == 0, 1, bottom))


def _weighted(weight: Any, bottom: Any) -> Any:
    """Return `weight / bottom`, and 0 where both are 0."""
    return weight / np.where((weight == 0) & (bottom == 0), 1, bottom)


def _digamma(x: Any) -> Any:
    """Compute it without SciPy: reflect to the right, recur upwards by ten, and sum the asymptotic series there."""
    is_left = x < 0
    right = np.where(is_left, 1 - x, x)
    far, series = right + 10, 0
    for coefficient in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) / (far * far)
    found = np.log(far) - 0.5 / far - series - sum(1 / (right + k) for k in range(10))
    return np.where(is_left, found - np.pi / np.tan(np.pi * np.where(is_left, x - np.rint(x), 0.25)), found)


# By their names in C's library.
OF_MATH: dict[str, list[Callable[..., Any]]] = {
    "erfc": [lambda y, x: -_OVER_ROOT_PI * np.exp(-x * x)],
    "lgamma": [lambda y, x: _digamma(x)],
    "tgamma": [lambda y, x: y * _digamma(x)],
    "remainder": [lambda y, a, b: 1, lambda y, a, b: -np.rint((a - y) / b)],
}


def slopes(sp: Any) -> dict[np.ufunc, list[Callable[..., Any] | None]]:
    """Return a formula for each operand of each function of `scipy.special`, or None where there is none."""
    hurwitz = sp._ufuncs._zeta  # the ufunc behind `zeta(x, q)` and `polygamma`

    def trigamma(y: Any, x: Any) -> Any:
        is_left = x < 0
        right = hurwitz(2.0, np.where(is_left, 1 - x, x))
        return np.where(is_left, (np.pi / np.sin(np.pi * np.where(is_left, x, 0.5))) ** 2 - right, right)

    def of_rgamma(y: Any, x: Any) -> Any:
        # Left of 1/2, the reflection formula holds at the zeros too.
        is_left = x.real < 0.5
        left, right = np.where(is_left, x, 0), np.where(is_left, 1, x)
        turned = np.cos(np.pi * left) - sp.psi(1 - left) * np.sin(np.pi * left) / np.pi
        return np.where(is_left, sp.gamma(1 - left) * turned, -y * sp.psi(right))

    def gamma_density(a: Any, x: Any) -> Any:
        return np.exp(sp.xlogy(a - 1, x) - x - sp.gammaln(a))

    def beta_density(a: Any, b: Any, x: Any) -> Any:
        return np.exp(sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b))

    def neighbours(function: np.ufunc, below: float, above: float) -> Callable[..., Any]:
        """Return the slope of a Bessel function, from those of the orders beside its own."""
        return lambda y, v, x: below * function(v - 1, x) + above * function(v + 1, x)

    def of_exprel(y: Any, x: Any) -> Any:
        return sp.hyp1f1(2.0, 3.0, x) / 2

    def of_boxcox(log: Any, power: Any) -> Any:
        """Differentiate by the power, as `log * exprel(power * log)`, which holds at a power of 0 too."""
        return log * log * of_exprel(None, power * log)

    def student_density(df: Any, t: Any) -> Any:
        return np.exp(-(df + 1) / 2 * np.log1p(t * t / df) - sp.betaln(0.5, df / 2)) / np.sqrt(df)

    of_iv, of_jv = neighbours(sp.iv, 0.5, 0.5), neighbours(sp.jv, 0.5, -0.5)
    of_ive, of_kve = neighbours(sp.ive, 0.5, 0.5), neighbours(sp.kve, -0.5, -0.5)
    table: dict[Any, list[Callable[..., Any] | None]] = {
        sp.erf: [lambda y, x: _OVER_ROOT_PI * np.exp(-x * x)],
        sp.erfc: [*OF_MATH["erfc"]],
        sp.erfcx: [lambda y, x: 2 * x * y - _OVER_ROOT_PI],
        sp.erfi: [lambda y, x: _OVER_ROOT_PI * np.exp(x * x)],
        sp.erfinv: [lambda y, x: np.exp(y * y) / _OVER_ROOT_PI],
        sp.erfcinv: [lambda y, x: -np.exp(y * y) / _OVER_ROOT_PI],
        sp.dawsn: [lambda y, x: 1 - 2 * x * y],
        sp.wofz: [lambda y, x: 1j * _OVER_ROOT_PI - 2 * x * y],
        sp.ndtr: [lambda y, x: np.exp(-x * x / 2) / _ROOT_TAU],
        sp.log_ndtr: [lambda y, x: 2 / _ROOT_TAU / sp.erfcx(-x / math.sqrt(2))],
        sp.ndtri: [lambda y, x: _ROOT_TAU * np.exp(y * y / 2)],
        sp.expit: [lambda y, x: y * sp.expit(-x)],
        sp.log_expit: [lambda y, x: sp.expit(-x)],
        sp.logit: [lambda y, x: 1 / (x * (1 - x))],
        sp.gamma: [lambda y, x: y * sp.psi(x)],
        sp.rgamma: [of_rgamma],
        sp.gammaln: [lambda y, x: sp.psi(x)],
        sp.loggamma: [lambda y, x: sp.psi(x)],
        sp.gammasgn: [lambda y, x: 0],
        sp.psi: [trigamma],
        hurwitz: [None, lambda y, s, q: -s * hurwitz(s + 1, q)],
        sp.beta: [lambda y, a, b: y * (sp.psi(a) - sp.psi(a + b)), lambda y, a, b: y * (sp.psi(b) - sp.psi(a + b))],
        sp.betaln: [lambda y, a, b: sp.psi(a) - sp.psi(a + b), lambda y, a, b: sp.psi(b) - sp.psi(a + b)],
        sp.poch: [lambda y, z, m: y * (sp.psi(z + m) - sp.psi(z)), lambda y, z, m: y * sp.psi(z + m)],
        sp.gammainc: [None, lambda y, a, x: gamma_density(a, x)],
        sp.gammaincc: [None, lambda y, a, x: -gamma_density(a, x)],
        sp.betainc: [None, None, lambda y, a, b, x: beta_density(a, b, x)],
        sp.betaincc: [None, None, lambda y, a, b, x: -beta_density(a, b, x)],
        sp.gammaincinv: [None, lambda y, a, p: 1 / gamma_density(a, y)],
        sp.gammainccinv: [None, lambda y, a, p: -1 / gamma_density(a, y)],
        sp.betaincinv: [None, None, lambda y, a, b, p: 1 / beta_density(a, b, y)],
        sp.chdtr: [None, lambda y, df, x: gamma_density(df / 2, x / 2) / 2],
        sp.chdtrc: [None, lambda y, df, x: -gamma_density(df / 2, x / 2) / 2],
        sp.stdtr: [None, lambda y, df, t: student_density(df, t)],
        sp.exprel: [of_exprel],
        sp.boxcox: [lambda y, x, p: x ** (p - 1), lambda y, x, p: of_boxcox(np.log(x), p)],
        sp.boxcox1p: [lambda y, x, p: (1 + x) ** (p - 1), lambda y, x, p: of_boxcox(np.log1p(x), p)],
        sp.hyp1f1: [None, None, lambda y, a, b, x: a / b * sp.hyp1f1(a + 1, b + 1, x)],
        sp.hyp2f1: [None, None, None, lambda y, a, b, c, x: a * b / c * sp.hyp2f1(a + 1, b + 1, c + 1, x)],
        sp.wrightomega: [lambda y, x: y / (1 + y)],
        sp.cosm1: [lambda y, x: -np.sin(x)],
        sp.xlogy: [lambda y, a, x: np.log(x), lambda y, a, x: _weighted(a, x)],
        sp.xlog1py: [lambda y, a, x: np.log1p(x), lambda y, a, x: _weighted(a, 1 + x)],
        sp.entr: [lambda y, x: -1 - np.log(x)],
        sp.rel_entr: [lambda y, p, q: 1 + np.log(p / q), lambda y, p, q: -_weighted(p, q)],
        sp.kl_div: [lambda y, p, q: np.log(p / q), lambda y, p, q: 1 - _weighted(p, q)],
        sp.huber: [lambda y, d, r: np.maximum(abs(r) - d, 0), lambda y, d, r: np.clip(r, -d, d)],
        sp.log1p: [lambda y, x: 1 / (1 + x)],
        sp.expm1: [lambda y, x: np.exp(x)],
        sp.exp2: [lambda y, x: y * math.log(2)],
        sp.exp10: [lambda y, x: y * math.log(10)],
        sp.cbrt: [lambda y, x: 1 / (3 * y * y)],
        sp.expi: [lambda y, x: np.exp(x) / x],
        sp.exp1: [lambda y, x: -np.exp(-x) / x],
        sp.ellipk: [lambda y, m: _quotient(sp.ellipe(m) - (1 - m) * y, 2 * m * (1 - m), np.pi / 8)],
        sp.ellipe: [lambda y, m: _quotient(y - sp.ellipk(m), 2 * m, -np.pi / 8)],
        sp.j0: [lambda y, x: -sp.j1(x)],
        sp.j1: [lambda y, x: of_jv(y, 1.0, x)],
        sp.y0: [lambda y, x: -sp.y1(x)],
        sp.y1: [lambda y, x: sp.y0(x) - y / x],
        sp.i0: [lambda y, x: sp.i1(x)],
        sp.i1: [lambda y, x: of_iv(y, 1.0, x)],
        sp.i0e: [lambda y, x: sp.i1e(x) - np.sign(x) * y],
        sp.i1e: [lambda y, x: of_ive(y, 1.0, x) - np.sign(x) * y],
        sp.k0: [lambda y, x: -sp.k1(x)],
        sp.k1: [lambda y, x: -sp.k0(x) - y / x],
        sp.k0e: [lambda y, x: y - sp.k1e(x)],
        sp.k1e: [lambda y, x: y - sp.k0e(x) - y / x],
        sp.jv: [None, of_jv],
        sp.yv: [None, neighbours(sp.yv, 0.5, -0.5)],
        sp.iv: [None, of_iv],
        sp.kv: [None, neighbours(sp.kv, -0.5, -0.5)],
        sp.ive: [None, lambda y, v, x: of_ive(y, v, x) - np.copysign(x != 0, x) * y],  # copysign rejects a complex x
        sp.kve: [None, lambda y, v, x: of_kve(y, v, x) + y],
    }
    return table
