"""MLIR's execution engine, through its C interface. The Python bindings would hold the GIL while LLVM works."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
from collections.abc import Callable
from ctypes import c_bool, c_int, c_void_p
from typing import Any

from ixir.dialect_emitters import mlir


class _Text(ctypes.Structure):
    _fields_ = (("data", ctypes.c_char_p), ("length", ctypes.c_size_t))


def _text(name: str) -> _Text:
    return _Text(encoded := os.fsencode(name), len(encoded))


_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "Create": (c_void_p, c_void_p, c_int, c_int, c_void_p, c_bool, c_bool),
    "RegisterSymbol": (None, c_void_p, _Text, c_void_p),
    "LookupPacked": (c_void_p, c_void_p, _Text),
    "DumpToObjectFile": (None, c_void_p, _Text),
    "Destroy": (None, c_void_p),
}
_LIBRARY = mlir.c_library()
_HOLDING, _RELEASING = (
    {name: kind(*types)((f"mlirExecutionEngine{name}", _LIBRARY)) for name, types in _SIGNATURES.items()}
    for kind in (ctypes.PYFUNCTYPE, ctypes.CFUNCTYPE)
)


class _Releases:
    """Counts the calls that run without the GIL. LLVM survives neither a fork nor the end of the process in one."""

    def __init__(self) -> None:
        self._renew()
        atexit.register(self.forbid)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self.forbid, after_in_parent=self._allow, after_in_child=self._renew)

    def _renew(self) -> None:
        self._changed, self._running, self._bans = threading.Condition(), 0, 0

    def forbid(self) -> None:
        with self._changed:
            self._bans += 1
            self._changed.wait_for(lambda: not self._running)

    def _allow(self) -> None:
        with self._changed:
            self._bans -= 1

    def call(self, name: str, *arguments: Any) -> int | None:
        with self._changed:
            releases = not self._bans
            self._running += releases
        try:
            result: int | None = (_RELEASING if releases else _HOLDING)[name](*arguments)
            return result
        finally:
            with self._changed:
                self._running -= releases
                self._changed.notify_all()


_releases = _Releases()


class ExecutionEngine:
    """Optimises a module of the LLVM dialect at once, and generates its code at the first `look_up`."""

    _handle: int | None = None

    def __init__(self, module: mlir.Module, *, level: int, keeps_object: bool) -> None:
        self._handle = _releases.call("Create", mlir.c_handle(module), level, 0, None, keeps_object, False)
        if not self._handle:
            raise RuntimeError("LLVM could not take the compiled program")

    def define(self, name: str, address: int) -> None:
        _HOLDING["RegisterSymbol"](self._handle, _text(name), address)

    def look_up(self, name: str) -> int:
        """Return the address of a function's wrapper, which takes an array of pointers to its arguments."""
        if not (address := _releases.call("LookupPacked", self._handle, _text(name))):
            raise RuntimeError("LLVM could not link the compiled program")
        return address

    def dump(self, path: str) -> None:
        _HOLDING["DumpToObjectFile"](self._handle, _text(path))

    def __del__(self, destroy: Callable[[int], None] = _HOLDING["Destroy"]) -> None:
        if self._handle:
            destroy(self._handle)
