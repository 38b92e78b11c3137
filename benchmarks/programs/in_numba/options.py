"""How every port is compiled."""

import numpy as np
from numba import njit

# All of `fastmath` but its promise that there are no NaNs or infinities, which some programs use.
_OPTIONS = {"fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"}, "error_model": "numpy", "cache": True}
threaded, serial = njit(parallel=True, **_OPTIONS), njit(**_OPTIONS)
f32 = np.float32
