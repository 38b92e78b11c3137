"""The compiled inner loops of ufuncs. This is the only module that uses NumPy's experimental way to reach them.

A loop is `int loop(context, char **data, intp *lengths, intp *strides, auxdata)`, and it needs no GIL. Its first length
and strides walk a stack, and the others are those of the core axes.
"""

from __future__ import annotations

import ctypes
import importlib
import re
import sys
import threading
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import DType
from ixir.frontend.ir.primitives.native import ADDRESSES, Symbol, symbol

_CALL_INFO = b"numpy_1.24_ufunc_call_info"
# Positions in NumPy's stable table of C functions for ufuncs.
_FROM_FUNC_AND_DATA, _GETFPERR = 1, 28
_LOOPS_OVER_DOUBLES = {1: 5, 2: 15}  # by the number of operands
_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _CallInfo(ctypes.Structure):
    _fields_ = (
        ("loop", ctypes.c_void_p),
        ("context", ctypes.c_void_p),
        ("auxdata", ctypes.c_void_p),
        ("needs_python", ctypes.c_bool),
    )


def _numpy_function(position: int) -> int:
    table = _contents(importlib.import_module("numpy._core._multiarray_umath")._UFUNC_API, None)
    return ctypes.c_size_t.from_address(table + position * ctypes.sizeof(ctypes.c_size_t)).value


# `int (void)`: returns the thread's floating-point errors as these bits, and clears them.
TAKE_FLAGS = symbol("PyUFunc_getfperr", partial(_numpy_function, _GETFPERR))
FLAG_BITS = {"divide": 1, "over": 2, "invalid": 8}
MEMSET = symbol("ixir_memset", lambda: ctypes.cast(ctypes.memset, ctypes.c_void_p).value or 0)
# These take OpenBLAS's one lock for each matrix, to get a workspace.
LOCKING = frozenset(
    getattr(_umath_linalg, name) for name in ("solve", "solve1", "inv", "det", "slogdet", "cholesky_lo", "cholesky_up")
)


@cache
def math_ufunc(name: str, nin: int) -> np.ufunc:
    """Return a function of C's math library, on doubles, as a ufunc."""
    function = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)[name]
    loop, word = _numpy_function(_LOOPS_OVER_DOUBLES[nin]), ctypes.c_void_p
    tables = ctypes.pointer(word(loop)), ctypes.pointer(ctypes.cast(function, word))
    types, label = bytes([np.dtype(np.float64).num] * (nin + 1)), name.encode()
    _kept.append((tables, types, label))  # the ufunc points into these
    make = ctypes.PYFUNCTYPE(ctypes.py_object)(_numpy_function(_FROM_FUNC_AND_DATA))
    no_identity = -1
    ufunc: np.ufunc = make(*tables, types, 1, nin, 1, no_identity, label, None, 0)
    return ufunc


_kept: list[object] = []


@dataclass(frozen=True, eq=False)
class InnerLoop:
    """A ufunc's loop for some dtypes. There is one object for each, which lives as long as the process."""

    ufunc: np.ufunc
    dtypes: tuple[DType, ...]  # of the inputs and then the outputs
    function: Symbol
    context: Symbol
    auxdata: Symbol | None
    capsule: object = field(repr=False)  # owns the context and the auxdata

    @property
    def cores(self) -> list[tuple[str, ...]]:
        return core_names(self.ufunc)

    @property
    def names(self) -> list[str]:
        """The core axes' names, in the order in which the loop takes their lengths."""
        return list(dict.fromkeys(name for core in self.cores for name in core))

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.function.name, self.ufunc.signature)


_loops: dict[tuple[np.ufunc, tuple[DType, ...]], InnerLoop] = {}
_lock = threading.Lock()


def _named(name: str, signature: str | None) -> InnerLoop:
    return next(loop for loop in _loops.values() if (loop.function.name, loop.ufunc.signature) == (name, signature))


def core_names(ufunc: np.ufunc) -> list[tuple[str, ...]]:
    """Return the names of the core axes of each input and output. An optional axis keeps its `?`."""
    if ufunc.signature is None:
        return [()] * ufunc.nargs
    return [tuple(re.findall(r"[\w?]+", core)) for core in re.findall(r"\((.*?)\)", ufunc.signature)]


def inner_loop(ufunc: np.ufunc, dtypes: tuple[DType, ...], title: str) -> InnerLoop:
    """Return the loop for exactly these dtypes. `title` names the ufunc if it has none that compiled code can call."""
    with _lock:
        if (ufunc, dtypes) not in _loops:
            _loops[ufunc, dtypes] = _resolve(ufunc, dtypes, title)
        return _loops[ufunc, dtypes]


def as_registered(ufunc: np.ufunc, dtypes: tuple[DType, ...]) -> tuple[DType, ...]:
    """Return the dtypes as the ufunc spells them. `long` and `long long` are equal, but each has its own loops."""
    listed = (tuple(map(np.dtype, types.replace("->", ""))) for types in ufunc.types)
    return next((own for own in listed if own == dtypes), dtypes)


def _resolve(ufunc: Any, dtypes: tuple[DType, ...], title: str) -> InnerLoop:
    found, capsule = ufunc._resolve_dtypes_and_context(own := as_registered(ufunc, dtypes), signature=own)
    assert found == dtypes
    ufunc._get_strided_loop(capsule)
    info = _CallInfo.from_address(_contents(capsule, _CALL_INFO))
    if info.needs_python:
        raise refusal(f"{title}, whose loop runs Python", "Call it outside the jitted function.")
    name = "ixir_" + re.sub(r"\W", "_", ufunc.__name__, flags=re.ASCII) + "_" + "".join(x.char for x in dtypes)
    name = name.replace("?", "z")
    while name in ADDRESSES:  # another library's ufunc of this name
        name += "_"
    function, context = symbol(name, lambda: info.loop), symbol(f"{name}.context", lambda: info.context)
    auxdata = symbol(f"{name}.auxdata", lambda: info.auxdata) if info.auxdata else None
    return InnerLoop(ufunc, dtypes, function, context, auxdata, capsule)
