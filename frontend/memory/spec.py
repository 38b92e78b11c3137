"""`ix.Spec`: a shape and a dtype, to trace without an array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import DType


@dataclass(frozen=True, init=False)
class Spec:
    """Stands for a C-ordered array in `ix.trace`."""

    shape: tuple[int, ...]
    dtype: DType

    def __init__(self, shape: int | Sequence[int], dtype: Any) -> None:
        dims = (shape,) if isinstance(shape, int | np.integer) else tuple(shape)
        if not all(isinstance(dim, int | np.integer) and dim >= 0 for dim in dims):
            raise ValueError(f"a Spec's shape holds integers that are not negative, not {shape!r}")
        object.__setattr__(self, "shape", tuple(map(int, dims)))
        object.__setattr__(self, "dtype", np.dtype(dtype))

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(self.dtype.itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))
