"""The correctly rounded sum of floats, which `math.fsum` gives.

Every float64 is a whole multiple of 2**-1074. So the terms are added without error as one long integer, in digits of
26 bits that each have an int64 to grow in.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import FLOAT64, INT64
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import constant
from ixir.frontend.ir.primitives.movement import filled
from ixir.frontend.numpy.axes import line
from ixir.frontend.numpy.looping import looped
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.derivatives import differentiated_as
from ixir.frontend.tracing.numbers import number

_BITS, _MASK = 26, (1 << 26) - 1
_SPARE = 3  # digits of zeros below the lowest bit, so that any leading digit has three after it
_DIGITS = 88  # the largest float's, and room for the carries of 2**37 terms


def exact_sum(terms: Any) -> Any:
    """Sum a vector of finite float64."""
    fraction, exponent = np.frexp(terms)
    lowest = np.maximum(exponent.astype(INT64) - 53, -1074)  # the exponent of the mantissa's last bit
    mantissa = np.ldexp(fraction, exponent - lowest).astype(INT64)
    place, shift = divmod(lowest + 1074 + _SPARE * _BITS, _BITS)
    digits = Array.of(filled(0, (_DIGITS,), INT64))
    np.add.at(digits, place, (mantissa & _MASK) << shift & _MASK)
    np.add.at(digits, place + 1, mantissa >> (_BITS - shift) & _MASK)
    np.add.at(digits, place + 2, mantissa >> (2 * _BITS - shift))

    sign = np.where(_carried(digits)[-1] < 0, -1, 1)
    digits, places = _carried(digits * sign), line(_DIGITS)
    top = np.where(digits != 0, places, _SPARE).max()
    high, low = ((digits[top - k] << _BITS | digits[top - k - 1]).astype(FLOAT64) for k in (0, 2))
    # Half a unit stands for all the lower digits, which can only break a tie. Only the last addition rounds.
    rest = 0.5 * ((digits != 0) & (places < top - _SPARE)).any()
    total = sign * np.ldexp(high * 2.0 ** (2 * _BITS) + (low + rest), (top - 2 * _SPARE) * _BITS - 1074)
    return differentiated_as(total, terms.sum)  # no derivative passes through the integers


def _carried(digits: Any) -> Any:
    """Bring each digit into range. The last takes the sign."""

    def step(i: Value, state: Array) -> None:
        state[number(i) + 1] += state[number(i)] >> _BITS
        state[number(i)] &= _MASK

    return Array.of(looped(0, constant(_DIGITS - 1, INT64), step, digits.value)[0])
