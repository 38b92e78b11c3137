"""The pipeline from StableHLO to `linalg` on tensors."""

from __future__ import annotations

from functools import partial

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.mlir import Handle, Operation, rewrite
from ixir.runners.cpu.bufferize import unwrap_scalars
from ixir.runners.cpu.stablehlo import leftovers
from ixir.runners.llvm import libm
from ixir.runners.pipeline import Stage


def _if_empty(operation: Operation) -> list[Handle] | None:
    """Replace a tensor without elements, which needs no work, and which upstream's lowering does not expect."""
    kind = operation.result.type
    return [mlir.value("tensor.empty", [], kind)] if 0 in kind.shape else None


TO_LINALG = [
    Stage("empty tensors", partial(rewrite, rules=dict.fromkeys(["stablehlo.constant", "stablehlo.slice"], _if_empty))),
    Stage("loops for the leftovers", partial(rewrite, rules=leftovers.RULES)),
    Stage(
        "legalize",
        ["stablehlo-legalize-to-linalg", "stablehlo-convert-to-signless", "reconcile-unrealized-casts"],
    ),
    Stage("libm", libm.mark_inside),
    Stage("scalars", unwrap_scalars),
    Stage("fuse", ["canonicalize", "linalg-fuse-elementwise-ops", "linalg-inline-scalar-operands", "canonicalize"]),
]
