"""NVVM kernels as PTX. MLIR's wheel has no NVPTX back end, so llvmlite's does the work, with NVIDIA's libdevice."""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import Any

from ixir.dialect_emitters import dumps, mlir
from ixir.dialect_emitters.gpu.schedule import plan_for_gpu
from ixir.dialect_emitters.mlir import Module
from ixir.frontend.ir.function import Function
from ixir.runners import diagnostics
from ixir.runners.cuda.literals import in_hexadecimal
from ixir.runners.cuda.lowering import lower
from ixir.runners.diagnostics import DeviceError
from ixir.runners.once import ProcessLock, once

CAPABILITIES = (75, 80, 86, 87, 89, 90, 100, 120)
_TRIPLE = "nvptx64-nvidia-cuda"
_LAYOUT = "e-p6:32:32-i64:64-i128:128-i256:256-v16:16-v32:32-n16:32:64"
_lock = ProcessLock()  # llvmlite's calls are each locked, but a compilation is many


def ptx(function: Function, arch: str) -> str:
    known = [f"sm_{capability}" for capability in CAPABILITIES]
    if arch not in known:
        raise ValueError(f"arch must be one of {', '.join(map(repr, known))}, not {arch!r}")
    toolchain()

    def work() -> str:
        with mlir.fresh_context():
            return translate(lower(plan_for_gpu(function)).kernels, arch)

    return diagnostics.compiling(function, "PTX", work)


@once
def toolchain() -> tuple[Any, bytes]:
    """Return llvmlite's bindings, and libdevice as bitcode."""
    advice = "Install it with: pip install 'ixir[cuda]'"
    try:
        from llvmlite import binding
    except ImportError as error:
        raise DeviceError(f"compiling for a GPU needs llvmlite. {advice}") from error
    if binding.llvm_version_info[0] < 22:
        raise DeviceError(f"compiling for a GPU needs llvmlite 0.50 or later. {advice}")
    found = importlib.util.find_spec("nvidia")
    folders = (found.submodule_search_locations if found else None) or ()
    libraries = [path for folder in folders for path in Path(folder).glob("cu*/nvvm/libdevice/libdevice.10.bc")]
    if not libraries:
        raise DeviceError(f"compiling for a GPU needs libdevice, from the package nvidia-nvvm. {advice}")
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding, max(libraries).read_bytes()


def translate(kernels: Module, arch: str) -> str:
    llvm, libdevice = toolchain()
    text = in_hexadecimal(_llvm_ir(kernels))
    with _lock(), llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = _TRIPLE, _LAYOUT
        if any(function.name.startswith("__nv_") for function in module.functions):
            _link(module, llvm.parse_bitcode(libdevice, context))
        module.verify()
        machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(cpu=arch, opt=3)
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
        builder.getModulePassManager().run(module, builder)
        assembly: str = machine.emit_assembly(module)
    dumps.dump("kernels.ptx", lambda: assembly)
    return assembly


def _link(module: Any, library: Any) -> None:
    """Link a library in as private functions, so that those that no kernel calls are dropped at once."""
    defined = [function.name for function in library.functions if not function.is_declaration]
    library.triple, library.data_layout = _TRIPLE, _LAYOUT
    module.link_in(library)
    for name in defined:
        module.get_function(name).linkage = "internal"


def _llvm_ir(kernels: Module) -> str:
    # The translation crashes on what it does not know, where it should report it.
    names = {
        operation.name
        for function in kernels.body
        for region in function.regions
        for block in region
        for operation in block
    }
    if foreign := sorted(name for name in names if not name.startswith(("llvm.", "nvvm."))):
        raise RuntimeError(f"{', '.join(foreign)} did not lower to NVVM")
    # Without a layout, 64-bit numbers would count as aligned to 32 bits, and each load would become two.
    kernels.operation.attributes["llvm.data_layout"] = mlir.attribute(_LAYOUT)
    kernels.operation.verify()
    return mlir.llvm_ir(kernels)
