"""Signatures: the part of the cache key that one argument gives, whatever the function does with it."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from ixir.frontend.memory.device_array import DeviceArray
from ixir.frontend.memory.spec import Spec

_ON_GPU, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400
FLAGS = _ALIGNED | _WRITEABLE


def signature(item: Any) -> Hashable:
    """Return an array's dtype, shape, strides and flags, and anything else's type. A huge int gives its value too."""
    kind: Any = type(item)
    if kind is np.ndarray or kind is np.memmap:
        return item.dtype, item.shape, item.strides, item.flags.num & FLAGS
    if kind is DeviceArray:
        return item.dtype, item.shape, item.strides, _ON_GPU | (FLAGS if item.flags.writeable else _ALIGNED)
    if kind is Spec:
        return item.dtype, item.shape, item.strides, FLAGS
    return kind if kind is not int or -(2**63) <= item < 2**63 else (int, item)


def without_shape(part: Any) -> Hashable:
    """Return what is left of a signature where an array's axes are free: its dtype, its rank and its flags."""
    return (part[0], ("?",) * len(part[1]), (), part[3]) if type(part) is tuple and part[0] is not int else part


def describe_signature(this: Any, other: Any) -> str:
    """Put a signature in words, with as much detail as tells it from another."""
    if not isinstance(this, tuple):
        return str(getattr(this, "__name__", this))
    if this[0] is int:
        return str(this[1])
    dtype, shape, strides, flags = this
    text = f"{dtype}[{', '.join(map(str, shape))}]"
    if not isinstance(other, tuple) or other[:2] != this[:2]:
        return text
    if (flags ^ other[3]) & _ON_GPU:
        return f"{text} on the {'GPU' if flags & _ON_GPU else 'host'}"
    if strides != other[2]:
        return f"{text} with strides {strides}"
    text += ", writeable" if flags & _WRITEABLE else ", read-only"
    return text if flags & _ALIGNED else f"{text}, unaligned"
