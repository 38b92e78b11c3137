"""A function as MLIR text, in any of its forms."""

from __future__ import annotations

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.kernels.arena import pack
from ixir.dialect_emitters.kernels.planner import plan
from ixir.dialect_emitters.kernels.schedule import schedule
from ixir.dialect_emitters.linalg import fused, tensors
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.passes.checkify import make_static


def module_text(function: Function, dialect: str, *, fuse: bool, locations: bool) -> str:
    if dialect == "stablehlo":
        from ixir.dialect_emitters import stablehlo

        return stablehlo.module_text(function, locations=locations)
    with mlir.fresh_context():
        if fuse:
            planned = schedule(plan(function))
            module = fused.emit(planned, pack(planned))
            mlir.run_passes(module, ["cse"])
        else:
            module = tensors.emit(function, make_static(function))
        return mlir.text(module, locations=locations)
