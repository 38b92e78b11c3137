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
    """Stands for a C-ordered array in `ix.trace`. A name or None is a free axis, and axes of one name are equal."""

    shape: tuple[int | str | None, ...]
    dtype: DType

    def __init__(self, shape: int | str | Sequence[int | str | None] | None, dtype: Any) -> None:
        dims = (shape,) if shape is None or isinstance(shape, int | np.integer | str) else tuple(shape)
        if not all(map(_is_axis, dims)):
            raise ValueError(f"a Spec's shape holds integers that are not negative, names and None, not {shape!r}")
        object.__setattr__(self, "shape", tuple(int(dim) if isinstance(dim, int | np.integer) else dim for dim in dims))
        object.__setattr__(self, "dtype", np.dtype(dtype))

    @property
    def strides(self) -> tuple[int, ...]:
        """The strides in bytes, with each free axis counted as 1."""
        lengths = [dim if isinstance(dim, int) else 1 for dim in self.shape]
        return tuple(self.dtype.itemsize * math.prod(lengths[axis + 1 :]) for axis in range(len(lengths)))

    @property
    def has_free_axes(self) -> bool:
        return not all(isinstance(dim, int) for dim in self.shape)


def _is_axis(dim: Any) -> bool:
    is_length = isinstance(dim, int | np.integer) and dim >= 0
    return dim is None or bool(is_length) or (isinstance(dim, str) and dim.isidentifier())
