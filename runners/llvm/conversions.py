"""Conversions between floats and vectors of int64, which an x86 before AVX-512 makes one lane at a time.

Most such integers are indices and counts. So they go by way of int32, unless some lane does not fit.
To float64 there is a way with no test.
"""

from __future__ import annotations

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.mlir import Handle, Module, Operation, ir
from ixir.frontend.ir.dtypes import FLOAT32, FLOAT64, INT32, INT64, UINT64, DType
from ixir.runners.llvm import processor
from ixir.runners.llvm.vector_ops import as_term, rarely


def narrow(module: Module) -> None:
    if processor.has("SSE2") and not processor.has("AVX512DQ"):
        mlir.rewrite(module, dict.fromkeys(("arith.fptosi", "arith.sitofp"), _through_int32))


def _dtype(handle: Handle) -> DType | None:
    kind = handle.type
    if not isinstance(kind, ir.VectorType) or kind.rank != 1 or kind.shape[0] < 4:
        return None
    return next((x for x in (INT64, FLOAT32, FLOAT64) if mlir.scalar_type(x) == kind.element_type), None)


def _by_halves(x: Term) -> Term:
    """Put each half in the significand of a power of two. Taking the powers away is exact, so only the sum rounds."""
    bits = x.bitcast(UINT64)
    low = ((bits & 0xFFFFFFFF) | 0x4330000000000000).bitcast(FLOAT64)
    high = ((bits >> 32) ^ 0x4530000080000000).bitcast(FLOAT64)
    return (high - (2.0**84 + 2.0**63 + 2.0**52)) + low


def _through_int32(operation: Operation) -> list[Handle] | None:
    old, new = _dtype(operation.operands[0]), _dtype(operation.result)
    if old is None or new is None:
        return None
    x = as_term(operation.operands[0], old)
    if (old, new) == (INT64, FLOAT64):
        return [_by_halves(x).handle]
    if old == INT64:
        is_wide, small = ((x + 2**31) & -(2**32)).not_equal(0), x
    else:
        is_wide = ~(abs(x) < 2.0**31)
        small = is_wide.where(0, x)
    return [rarely(is_wide, lambda: x.convert(new), small.convert(INT32).convert(new)).handle]
