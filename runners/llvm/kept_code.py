"""Native code that is kept on disk as an object file, and linked again by llvmlite. This module loads no MLIR."""

from __future__ import annotations

import ctypes
import hashlib
import importlib.util
import io
import itertools
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ixir import dialect_emitters, runners
from ixir.dialect_emitters import dumps
from ixir.frontend import ir, signals
from ixir.runners import disk_cache
from ixir.runners.llvm import processor
from ixir.runners.once import once

if TYPE_CHECKING:
    from ixir.runners.llvm.engine import NativeCode

_libraries = itertools.count()


class Code(Protocol):
    """Functions in memory. Their addresses stay valid for as long as this object lives."""

    addresses: dict[str, int]
    stack_bytes: int


def kept(key: Callable[[], str], resolve: Callable[[str], int | None], compile_code: Callable[[], NativeCode]) -> Code:
    """Compile some code, unless the cache on disk is in use and has it.

    `key` describes all that the code depends on, beside ixir's source and this machine. `resolve` gives the address
    of each of its imports.
    """
    if not disk_cache.is_used() or dumps.is_recording():
        return compile_code()
    digest = hashlib.sha256(_surroundings() + key().encode("utf-8", "backslashreplace")).digest()
    if (entry := disk_cache.read(digest)) is not None:
        with signals.held(), suppress(RuntimeError):  # which says that this process lacks a symbol
            return _Linked(entry, resolve)
    code = compile_code()
    with signals.held(), suppress(OSError):
        disk_cache.write(digest, _entry(code))
    return code


def _entry(code: NativeCode) -> bytes:
    """Return a line of JSON that describes the object files, and then those, with the whole's last."""
    parts = [*code.parts, code]
    images = [*map(_object_file, parts)]
    described = [[list(part.addresses), list(part.imports), len(image)] for part, image in zip(parts, images)]
    return b"".join([json.dumps([described, code.stack_bytes]).encode(), b"\n", *images])


class _Linked:
    def __init__(self, entry: bytes, resolve: Callable[[str], int | None]) -> None:
        rest = io.BytesIO(entry)
        described, self.stack_bytes = json.loads(rest.readline())
        self._trackers: list[Any] = []
        self.addresses: dict[str, int] = {}
        of_parts: dict[str, int] = {}
        for exports, imports, size in described:
            self._link(rest.read(size), exports, {name: of_parts.get(name) or resolve(name) for name in imports})
            of_parts |= self.addresses

    def _link(self, image: bytes, exports: Sequence[str], imports: Mapping[str, int | None]) -> None:
        library = _llvmlite().JITLibraryBuilder().add_object_img(image).add_current_process().export_symbol("exports")
        for name, address in imports.items():
            if not address:
                raise RuntimeError(f"this process has no {name}")
            library.import_symbol(name, address)
        self._trackers.append(library.link(_linker(), f"ixir{next(_libraries)}"))
        table = (ctypes.c_void_p * len(exports))()
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._trackers[-1]["exports"])(table)
        self.addresses = dict(zip(exports, table))


def _llvmlite() -> Any:
    return importlib.import_module("llvmlite.binding")


@once
def _linker() -> Any:
    _llvmlite().initialize_native_target()
    _llvmlite().initialize_native_asmprinter()
    linker = _llvmlite().create_lljit_compiler(suppress_errors=True)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(linker))  # the pool's threads run its code while Python shuts down
    return linker


@once
def _surroundings() -> bytes:
    """Return a digest of what all code depends on: the compiler's source, MLIR, Python and the processor."""
    digest = hashlib.sha256()
    for package in (ir, dialect_emitters, runners):
        for folder, _, names in sorted(os.walk(package.__path__[0])):
            for name in sorted(name for name in names if name.endswith((".py", ".mlir"))):
                digest.update(Path(folder, name).read_bytes())
    mlir = importlib.util.find_spec("torch_mlir")
    homes = mlir.submodule_search_locations if mlir else None
    libraries = (library for home in homes or () for library in Path(home, "_mlir_libs").iterdir())
    sizes = sorted((library.name, library.stat().st_size) for library in libraries if library.is_file())
    machine = _llvmlite().get_host_cpu_name(), sorted(_llvmlite().get_host_cpu_features().items()), processor.vectors()
    digest.update(repr((sizes, machine, os.uname().machine, sys.version, sys.abiflags)).encode())
    return digest.digest()


def _object_file(code: NativeCode) -> bytes:
    """Return the code's object file. LLVM ends the process if a write fails, so it writes to memory."""
    import resource  # which Windows lacks

    if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < disk_cache.MOST_BYTES:
        raise OSError("the size of files is limited")
    with open(os.memfd_create("ixir"), "rb") as file, _signal_handlers_kept():
        os.stat(path := f"/proc/self/fd/{file.fileno()}")
        code.dump(path)
        return file.read()


@contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    """Put back the handlers that LLVM replaces when it first opens a file."""
    sigaction = ctypes.CDLL(None).sigaction
    saved = {number: ctypes.create_string_buffer(256) for number in signal.valid_signals()}
    known = [number for number, action in saved.items() if not sigaction(number, None, action)]
    try:
        yield
    finally:
        for number in known:
            sigaction(number, saved[number], None)
