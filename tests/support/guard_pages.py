"""Arrays that end at a page which cannot be read, so that an access past the end stops the process."""

import ctypes
import mmap

import numpy as np

import ixir as ix
from ixir.testing.comparison import Outcome

_protect = ctypes.CDLL(None, use_errno=True).mprotect
_protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def guarded(array):
    """A copy with the same strides and flags, whose last byte is the last that can be read."""
    if not array.flags.aligned:
        return array
    low, high = np.lib.array_utils.byte_bounds(array)
    room = -(-(high - low) // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = mmap.mmap(-1, room + mmap.PAGESIZE)
    assert _protect(np.frombuffer(memory, np.uint8).ctypes.data + room, mmap.PAGESIZE, 0) == 0
    own = np.frombuffer(memory, np.uint8, high - low, room - (high - low))
    copy = np.ndarray(array.shape, array.dtype, own, array.ctypes.data - low, array.strides)
    copy[...] = array
    copy.flags.writeable = array.flags.writeable
    return copy


def compilations(function, make_args, lengths, **options):
    """Compare a call for each length with NumPy's, on inputs that end at an unreadable page."""
    jitted = ix.jit(function, **options)
    for n in lengths:
        ours, theirs = ([guarded(x) if isinstance(x, np.ndarray) else x for x in make_args(n)] for _ in range(2))
        Outcome.of(jitted, ours).assert_like(Outcome.of(function, theirs), 1e-9, 1e-9)
    return jitted.cache_info().misses
