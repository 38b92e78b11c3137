"""Respelling the floats in LLVM IR, since MLIR's LLVM prints forms that llvmlite's older one does not read."""

from __future__ import annotations

import re

import numpy as np

from ixir.frontend.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, DType

_DTYPES = {"half": FLOAT16, "float": FLOAT32, "double": FLOAT64}
_TOKEN = re.compile(
    r"""(?<![\w.@%$"])(?:
        (?P<type>half|float|double)\b
        | f0x(?P<bits>[0-9A-F]+)
        | (?P<decimal>-?\d+\.\d+e[-+]\d+)
        | (?P<sign>[-+])(?P<special>inf|qnan|snan|nan)(?:\((?P<payload>0x[0-9A-Fa-f]+)\))?
    )""",
    re.VERBOSE,
)


def in_hexadecimal(text: str) -> str:
    dtype = FLOAT64

    def respell(token: re.Match[str]) -> str:
        nonlocal dtype
        if token["type"]:  # a literal is of the type that was named last
            dtype = _DTYPES[token["type"]]
            return token[0]
        bits = _bits(token, dtype)
        return f"0xH{bits:04X}" if dtype == FLOAT16 else f"0x{_widened(bits) if dtype == FLOAT32 else bits:016X}"

    return _TOKEN.sub(respell, text)


def _bits(token: re.Match[str], dtype: DType) -> int:
    if token["bits"]:
        return int(token["bits"], 16)
    number = float(token["decimal"] or f"{token['sign']}inf")
    bits = int(np.array(number, dtype).view(f"u{dtype.itemsize}"))
    is_quiet = token["special"] in ("qnan", "nan")
    return bits | is_quiet << (np.finfo(dtype).nmant - 1) | int(token["payload"] or "0", 16)


def _widened(bits: int) -> int:
    """Return the bits of the double that spells a float. A conversion might change a NaN, so its bits are moved."""
    number = np.uint32(bits).view(np.float32)
    if np.isnan(number):
        return (bits >> 31) << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
    return int(np.float64(number).view(np.uint64))
