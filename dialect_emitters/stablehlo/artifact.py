"""Portable artifacts: StableHLO's versioned bytecode, which later compilers promise to read."""

from __future__ import annotations

from ixir.dialect_emitters import dumps, mlir
from ixir.dialect_emitters.stablehlo.emitter import emit
from ixir.dialect_emitters.stablehlo.slicing.preparation import prepare
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.passes.checkify import StaticFunction

# The oldest version that has every operation that ixir emits. `tan` came last.
VERSION = "1.4.0"


def serialize(function: Function, static: StaticFunction | None = None) -> bytes:
    with mlir.fresh_context(with_stablehlo=True):
        module = emit(function, static or prepare(function))
        dumps.dump("stablehlo.mlir", lambda: mlir.text(module))
        mlir.checkpoint(module)
        return bytes(mlir.stablehlo.serialize_portable_artifact(module, VERSION))
