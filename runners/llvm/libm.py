"""Calls into C's math library, for the operations that are marked to round as it does."""

from __future__ import annotations

import math
from functools import partial

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.arithmetic.libm import MARK
from ixir.dialect_emitters.linalg.scalars import term
from ixir.dialect_emitters.mlir import Module, ir
from ixir.frontend.ir.dtypes import FLOAT32, FLOAT64
from ixir.runners.llvm.vector_ops import as_term, lane_by_lane, rarely

_FUNCTIONS = {f"math.{name}": name for name in ("exp", "exp2", "expm1", "log", "log1p", "sin", "cos", "atan2")}
_FUNCTIONS["math.powf"] = "exp2"  # StableHLO spells it as a power of 2
_AT_ZERO = {"exp": 1, "exp2": 1, "cos": 1, "log": -math.inf}  # the others give the zero itself


def call_marked(module: Module) -> None:
    """Replace each marked operation by a call. Upstream's lowering would make `exp(x) - 1` of `expm1`."""
    declared = set()

    def rule(operation: mlir.Operation) -> list[mlir.Handle] | None:
        if MARK not in operation.attributes:
            return None
        kind = getattr(operation.result.type, "element_type", operation.result.type)
        function = _FUNCTIONS[operation.name]
        dtype, name = (FLOAT32, f"{function}f") if kind.width == 32 else (FLOAT64, function)
        operands = [as_term(x, dtype) for x in operation.operands][-2 if function == "atan2" else -1 :]
        if name not in declared:
            declared.add(name)
            with ir.InsertionPoint.at_block_begin(module.body):
                pure = {"llvm.readnone": ir.UnitAttr.get()}
                mlir.function(name, [kind] * len(operands), [kind], sym_visibility="private", **pure)

        def called(*items: Term) -> Term:
            return term(mlir.call(name, [item.handle for item in items], [kind]).result, dtype)

        x, everywhere = operands[0], partial(lane_by_lane, called, *operands)
        if len(operands) > 1:
            return [everywhere().handle]
        return [rarely(x.not_equal(0), everywhere, x.like(_AT_ZERO[function]) if function in _AT_ZERO else x).handle]

    mlir.rewrite(module, dict.fromkeys(_FUNCTIONS, rule))


def mark_inside(module: Module) -> None:
    """Move each mark inside the `linalg.generic` on which legalizing StableHLO has left it."""
    for generic in mlir.operations(module, "linalg.generic"):
        if MARK in generic.attributes:
            for operation in mlir.operations(generic, *_FUNCTIONS):
                operation.attributes[MARK] = generic.attributes[MARK]
