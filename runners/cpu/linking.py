"""From a program's native code to a Python callable, with the functions that this process supplies to it."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from ixir.dialect_emitters.cpu.products import ROUTINES
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.primitives.native import ADDRESSES
from ixir.runners.cpu.pool import parallel_address
from ixir.runners.llvm.kept_code import kept
from ixir.runners.stack import with_large_stack

if TYPE_CHECKING:
    from ixir.runners.llvm.engine import NativeCode

Entry: TypeAlias = Callable[[tuple[NDArray, ...]], int]

_METH_O = 0x0008
_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_FEW_ON_STACK = 16 << 10  # bytes, which fit on the smallest stack that a thread can have
_SPARE_STACK = 512 << 10  # for the frames of the caller


def entry(key: Callable[[], str], compile_code: Callable[[], NativeCode]) -> Entry:
    """Return a program's entry, from the cache on disk if that has its `key`."""
    code = kept(key, outside, compile_code)
    call = _builtin(code.addresses["entry"], code)
    if code.stack_bytes <= _FEW_ON_STACK:
        return call
    return partial(with_large_stack, call, needed=code.stack_bytes + _SPARE_STACK)


def _builtin(address: int, owner: object) -> Entry:
    """Make a builtin of a C function of one object. It takes half a microsecond less than a call through ctypes."""
    # The `PyMethodDef` is read until the builtin dies. Unlike a ctypes structure, bytes outlast a collection.
    name = b"entry"
    definition = struct.pack("PPiP", ctypes.cast(ctypes.c_char_p(name), ctypes.c_void_p).value, address, _METH_O, 0)
    made: Entry = _new_builtin(definition, (name, definition, owner), None)
    return made


def outside(name: str) -> int | None:
    """Return the address of a function that this process supplies, if it is one."""
    if name == "ixir_parallel":
        return parallel_address()
    if name in ADDRESSES:
        return ADDRESSES[name]()
    if name in ROUTINES:
        from ixir.runners.cpu import blas  # which loads MLIR

        return blas.address(ROUTINES[name])
    if name == "ixir_clock" or name.startswith("Py"):
        return ctypes.cast(_clock() if name == "ixir_clock" else ctypes.pythonapi[name], ctypes.c_void_p).value
    return None


def _clock() -> Any:
    """Return C11's `timespec_get`."""
    return ctypes.CDLL("ucrtbase")["_timespec64_get"] if sys.platform == "win32" else ctypes.CDLL(None).timespec_get
