"""`ix.to_device`, which moves an array to a GPU."""

from __future__ import annotations

from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import native
from ixir.frontend.memory.device_array import DeviceArray


def to_device(array: Any, device: str = "cuda") -> DeviceArray:
    """Copy an array to a GPU. A jitted function uses the copy in place, and then leaves its results there too."""
    if device not in ("cuda", "cuda-sim"):
        raise ValueError(f"device must be 'cuda' or 'cuda-sim', not {device!r}")
    from ixir.runners.cuda import hardware, simulator

    gpu = hardware.device() if device == "cuda" else simulator.device()
    given = np.asarray(array)
    return gpu.from_host(given.astype(native(given.dtype), copy=False))
