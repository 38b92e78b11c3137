"""Native code for a module of the LLVM dialect, and the addresses of its symbols."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from importlib import resources

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.mlir import ExecutionEngine, Module, ir
from ixir.runners import disk_cache
from ixir.runners.llvm import processor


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

    def __init__(self, module: Module, exports: Mapping[str, str], imports: Mapping[str, int], level: int) -> None:
        """`exports` gives each symbol's declaration, and `imports` each outside function's address."""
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
        self._engine = ExecutionEngine(module, opt_level=level, enable_object_dump=disk_cache.is_used())
        for name, address in imports.items():
            self._engine.raw_register_runtime(name, ctypes.c_void_p(address))
        wrapper = self._engine.raw_lookup("exports")
        if not wrapper:
            raise RuntimeError("LLVM could not link the compiled program")
        table = (ctypes.c_void_p * len(exports))()
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(wrapper)(ctypes.pointer(ctypes.pointer(ctypes.pointer(table))))
        self.addresses: dict[str, int] = dict(zip(exports, table))
        self.imports = imports
        self.stack_bytes = 0  # the most that a call needs, if that is much

    def dump(self, path: str) -> None:
        """Write the object file, which the engine has only if the cache on disk was in use."""
        self._engine.dump_to_object_file(path)
