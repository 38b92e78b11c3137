"""The installed release of NumPy, which ixir follows where releases differ."""

from __future__ import annotations

import numpy as np

_INSTALLED = np.lib.NumpyVersion(np.__version__)


def since(major: int, minor: int) -> bool:
    """Return whether the installed NumPy is that release or a later one. Its pre-releases count."""
    return (_INSTALLED.major, _INSTALLED.minor) >= (major, minor)
