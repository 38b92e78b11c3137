"""The element types that ixir compiles."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from ixir.frontend.errors import refusal

DType: TypeAlias = np.dtype[Any]
NDArray: TypeAlias = np.ndarray[Any, Any]

NAMES: dict[DType, str] = {
    np.dtype(bool): "bool",
    **{np.dtype(f"{kind}{size}"): f"{kind}{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)},
    **{np.dtype(f"f{size}"): f"f{8 * size}" for size in (2, 4, 8)},
    **{np.dtype(f"c{size}"): f"c{8 * size}" for size in (8, 16)},
}
BOOL, INT32, INT64, UINT64 = map(np.dtype, ("bool", "int32", "int64", "uint64"))
FLOAT16, FLOAT32, FLOAT64, COMPLEX128 = map(np.dtype, ("float16", "float32", "float64", "complex128"))


def native(dtype: Any) -> DType:
    """Return the dtype in this machine's byte order. Refuse one that ixir does not compile."""
    found: DType = np.dtype(dtype)
    if found.kind not in "biufc" or found.newbyteorder("=") not in NAMES:
        raise refusal(
            f"an array of dtype {found}",
            "Convert it to bool, an integer type, float16 to float64, complex64 or complex128.",
        )
    return found if found.isnative else found.newbyteorder("=")


def component(dtype: DType) -> DType:
    """Return the dtype of a complex dtype's parts, and any other dtype unchanged."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def limits(dtype: DType) -> tuple[int, int]:
    """Return the least and greatest value of an integer or bool dtype."""
    if dtype.kind == "b":
        return 0, 1
    bits = 8 * dtype.itemsize
    return (0, 2**bits - 1) if dtype.kind == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
