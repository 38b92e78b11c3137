"""Flat memrefs: their types, and accesses to one element."""

from __future__ import annotations

from typing import Any

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.linalg.scalars import BYTE, for_memory, from_memory
from ixir.dialect_emitters.mlir import Handle, ir
from ixir.frontend.ir.dtypes import BOOL, INT32, DType

_LONGEST_TYPE = 1 << 48  # a buffer's type has its bound, which may be more than any memory


def memref_type(dtype: DType, size: int) -> Any:
    return ir.MemRefType.get([min(max(size, 1), _LONGEST_TYPE)], mlir.scalar_type(BYTE if dtype == BOOL else dtype))


def load(memory: Handle, position: Handle, dtype: DType) -> Term:
    return from_memory(mlir.value("memref.load", [memory, position], memory.type.element_type), dtype)


def store(item: Term, memory: Handle, position: Handle) -> None:
    mlir.create("memref.store", [for_memory(item), memory, position])


def prefetch(memory: Handle, position: Handle) -> None:
    locality = ir.IntegerAttr.get(mlir.scalar_type(INT32), 2)
    mlir.create(
        "memref.prefetch", [memory, position], [], {"isWrite": False, "localityHint": locality, "isDataCache": True}
    )
