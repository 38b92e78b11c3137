"""Native code for a module of the LLVM dialect, and the addresses of its symbols."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from importlib import resources

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.mlir import Module, ir
from ixir.runners import disk_cache
from ixir.runners.llvm import processor
from ixir.runners.llvm.execution_engine import ExecutionEngine


def bundled(package: str, name: str) -> str:
    """Return the text of an MLIR file that is installed with a package."""
    return resources.files(package).joinpath(name).read_text("utf-8")


def append(module: Module, source: str) -> None:
    """Add the definitions of some MLIR text. What it declares and the module already has is skipped."""
    known = {str(operation.attributes["sym_name"]) for operation in module.body}
    parsed = ir.Module.parse(source)
    for operation in parsed.body:
        if str(operation.attributes["sym_name"]) not in known:
            operation.clone(ir.InsertionPoint(module.body))


class NativeCode:
    """A module compiled for this processor. Its `addresses` stay valid for as long as this object lives."""

    def __init__(
        self, module: Module, exports: Mapping[str, str], imports: Mapping[str, int] | None, level: int
    ) -> None:
        """`exports` gives each symbol's declaration, and `imports` each outside function's address.

        Without `imports` the module is only optimised, and `link` finishes it.
        """
        # The engine offers only wrappers that unpack their arguments, so let one hand out the plain addresses.
        stores = "\n".join(
            f"""%symbol{i} = llvm.mlir.addressof @{name} : !llvm.ptr
                %slot{i} = llvm.getelementptr %table[{i}] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
                llvm.store %symbol{i}, %slot{i} : !llvm.ptr, !llvm.ptr"""
            for i, name in enumerate(exports)
        )
        append(
            module,
            "\n".join([*exports.values(), f"llvm.func @exports(%table: !llvm.ptr) {{ {stores} llvm.return }}"]),
        )
        if any("f16" in str(narrowing.result.type) for narrowing in mlir.operations(module, "llvm.fptrunc")):
            append(module, bundled(__package__, "double_to_half.mlir"))
        if processor.has("SSE2") and not processor.has("F16C"):
            append(module, bundled(__package__, "half.mlir"))
        mlir.checkpoint(module)
        module.operation.verify()
        self._engine, self._exports = ExecutionEngine(module, level=level, keeps_object=disk_cache.is_used()), exports
        self.parts: list[NativeCode] = []  # that were compiled apart, and give some of the imports
        self.stack_bytes = 0  # the most that a call needs, if that is much
        if imports is not None:
            self.link(imports)

    def link(self, imports: Mapping[str, int]) -> None:
        for name, address in imports.items():
            self._engine.define(name, address)
        table, wrapper = (ctypes.c_void_p * len(self._exports))(), self._engine.look_up("exports")
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(wrapper)(ctypes.pointer(ctypes.pointer(ctypes.pointer(table))))
        self.addresses: dict[str, int] = dict(zip(self._exports, table))
        self.imports = imports

    def dump(self, path: str) -> None:
        """Write the object file, which the engine has only if the cache on disk was in use."""
        self._engine.dump(path)
