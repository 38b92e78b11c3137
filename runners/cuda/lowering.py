"""From a function to NVVM kernels, which both the PTX back end and the simulator take."""

from __future__ import annotations

from typing import NamedTuple

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.gpu.module import emit
from ixir.dialect_emitters.gpu.schedule import GpuPlan
from ixir.dialect_emitters.mlir import Module, ir
from ixir.runners import pipeline
from ixir.runners.pipeline import Stage

_RELAXED = 2  # LLVM's "monotonic"


class Lowered(NamedTuple):
    host: Module  # still in the `gpu` dialect
    kernels: Module  # in the `llvm` and `nvvm` dialects
    names: list[str]


def lower(grid: GpuPlan) -> Lowered:
    host = emit(grid)
    pipeline.run(host, TO_NVVM)
    (container,) = mlir.operations(host, "gpu.module")
    kernels = ir.Module.create()
    for operation in container.regions[0].blocks[0]:
        operation.clone(ir.InsertionPoint(kernels.body))
    functions = mlir.operations(kernels, "llvm.func")
    return Lowered(host, kernels, [f.attributes["sym_name"].value for f in functions if "nvvm.kernel" in f.attributes])


def _exact_square_roots(module: Module) -> None:
    """Replace libdevice's square root, which is approximate unless a flag says otherwise."""
    for call in mlir.operations(module, "llvm.call"):
        if call.attributes["callee"].value == "__nv_sqrtf":
            with ir.InsertionPoint(call), call.location:
                call.result.replace_all_uses_with(mlir.value("llvm.intr.sqrt", call.operands, call.result.type))
            call.erase()


def _relax_atomics(module: Module) -> None:
    """Make each atomic only indivisible on this device. Ordering it would cost a fence each."""
    for operation in mlir.operations(module, "llvm.atomicrmw", "llvm.cmpxchg"):
        ordering = "ordering" if operation.name == "llvm.atomicrmw" else "success_ordering"
        operation.attributes[ordering] = mlir.attribute(_RELAXED)
        operation.attributes["syncscope"] = mlir.attribute("device")


TO_NVVM = [
    Stage(
        "nvvm",
        [
            "gpu.module(cse,convert-scf-to-cf,convert-complex-to-llvm)",
            "gpu.module(convert-gpu-to-nvvm{use-bare-ptr-memref-call-conv},convert-math-to-llvm)",
            # More merging of blocks would hide from the simulator which buffer an access belongs to.
            "gpu.module(reconcile-unrealized-casts,canonicalize{region-simplify=disabled})",
        ],
    ),
    Stage("exact square roots", _exact_square_roots),
    Stage("relaxed atomics", _relax_atomics),
]
