"""The error function in plain arithmetic, about 2 ULP from exact at worst.

Below 0.75 it is `x + x * near(x * x)`, and above it is `1 - exp(-x * x) * top(x) / bottom(x)`. The coefficients,
highest degree first, are minimax fits of erf's own error, found by Lawson's iteration in 90 digits.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ixir.dialect_emitters.arithmetic.term import Term
from ixir.frontend.ir.dtypes import FLOAT32, FLOAT64

_SEAM = 0.75


class _Fit(NamedTuple):
    end: float  # from here on, erf rounds to 1
    near: tuple[float, ...]
    top: tuple[float, ...]
    bottom: tuple[float, ...]


_FITS = {
    FLOAT32: _Fit(
        4,
        (-0.0006761017924880756, 0.005115970804139631, -0.02683542923283714, 0.11283392868091753,
         -0.37612619915316203, 0.12837916562905372),
        (0.22393738544577196, 0.7286796615153721, 1.0004281609889247),
        (0.3951698661049174, 1.3122326461913327, 1.8602313163818562, 1.0),
    ),
    FLOAT64: _Fit(
        6,
        (1.147530801294262e-08, -1.5940856890157559e-07, 1.6430778640128158e-06, -1.4924202558597226e-05,
         0.00012055289817691358, -0.0008548326194953503, 0.005223977615513906, -0.02686617064443657,
         0.11283791670952631, -0.37612638903183715, 0.1283791670955126),
        (0.0077940673548187065, 0.07662495391111185, 0.34903977221431554, 0.9079520530667975, 1.3567079314450896,
         0.9999999775764181),
        (0.013814821821686188, 0.13580833286545219, 0.6256479065539713, 1.6764476183811092, 2.7120738298492304,
         2.485086824988759, 1.0),
    ),
}  # fmt: skip


def _horner(x: Term, coefficients: Sequence[float]) -> Term:
    total = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def erf(x: Term) -> Term:
    fit = _FITS[x.dtype]
    size = (abs(x) > fit.end).where(fit.end, abs(x))
    square = size * size
    far = 1 - (-square).call("exp") * (_horner(size, fit.top) / _horner(size, fit.bottom))
    return (size < _SEAM).where(x + x * _horner(square, fit.near), (x < 0).where(-far, far))
