"""The pipeline from `linalg` to the LLVM dialect."""

from __future__ import annotations

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.cpu.functions import hint_of
from ixir.dialect_emitters.mlir import Module, ir
from ixir.runners.llvm import conversions, integer_math, libm, vector_math
from ixir.runners.llvm.vectorise import vectorise
from ixir.runners.pipeline import Stage

_LLVM_HINTS = {"inline": ["always_inline"], "cold": ["no_inline", "optimize_none"], None: ["no_inline"]}


def _mark_functions(module: Module) -> None:
    """Export only the entry point, and let a kernel with loops be compiled once, not at every call."""
    for function in mlir.functions(module):
        attributes = function.attributes
        if function.regions[0].blocks:
            attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
            for name in _LLVM_HINTS[hint_of(function)]:
                attributes[name] = ir.UnitAttr.get()


LLVM_DIALECT = [
    "convert-scf-to-cf{allow-pattern-rollback=0}",  # the record for a rollback grows with the square of the loops
    "convert-math-to-llvm{approximate-log1p=0}",
    "convert-math-to-libm",
    "convert-vector-to-llvm",
    "convert-func-to-llvm{use-bare-ptr-memref-call-conv}",
    "finalize-memref-to-llvm",
    "convert-complex-to-llvm",
    "convert-arith-to-llvm",
    "convert-cf-to-llvm",
    "convert-ub-to-llvm",
    "reconcile-unrealized-casts",
]
TO_LLVM = [
    Stage("vectorise", vectorise),
    Stage("integer math", integer_math.expand),
    Stage("conversions", conversions.narrow),
    Stage("libm", libm.call_marked),
    Stage("vector math", vector_math.expand),
    Stage("loops", ["convert-linalg-to-loops", "lower-affine", "cse"]),
    Stage("llvm", LLVM_DIALECT),
    Stage("linkage", _mark_functions),
]
