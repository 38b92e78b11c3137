"""The StableHLO module: a pure `@main` with static shapes, which other compilers can run."""

from __future__ import annotations

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.stablehlo.emitter import emit
from ixir.dialect_emitters.stablehlo.slicing.preparation import prepare
from ixir.frontend.ir.function import Function

__all__ = ["emit", "module_text", "prepare"]


def module_text(function: Function, *, locations: bool) -> str:
    with mlir.fresh_context(with_stablehlo=True):
        return mlir.text(emit(function, prepare(function)), locations=locations)
