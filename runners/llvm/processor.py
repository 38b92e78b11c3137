"""What this machine's processor can do, as NumPy has found it."""

from __future__ import annotations

import importlib
from typing import NamedTuple


class Vectors(NamedTuple):
    name: str  # NumPy's, of the instruction set
    bits: int
    registers: int


# Widest first.
_VECTORS = (
    Vectors("AVX512F", 512, 32),
    Vectors("AVX2", 256, 16),
    Vectors("AVX", 256, 16),
    Vectors("SSE2", 128, 16),
    Vectors("ASIMD", 128, 32),
)


def has(feature: str) -> bool:
    return bool(importlib.import_module("numpy._core._multiarray_umath").__cpu_features__.get(feature))


def vectors() -> Vectors:
    return next((kind for kind in _VECTORS if has(kind.name)), Vectors("assumed", 128, 16))
