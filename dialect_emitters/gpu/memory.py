"""Global and shared memory as flat memrefs. A bool takes a byte, and a complex number two floats."""

from __future__ import annotations

from typing import Any, NamedTuple

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.arithmetic.updates import updated
from ixir.dialect_emitters.linalg.scalars import BYTE, for_memory, from_memory, to_index
from ixir.dialect_emitters.linalg.structured import if_else
from ixir.dialect_emitters.mlir import Handle, ir
from ixir.frontend.ir.dtypes import BOOL, FLOAT32, DType, component

HOST, GLOBAL, SHARED = 0, 1, 3  # NVVM's address spaces

# The values of arith's AtomicRMWKind, for floats, signed and unsigned integers. Others need a compare-and-swap.
_ATOMICS = {
    "add": ("addf", "addi", "addi"),
    "minimum": (None, "mins", "minu"),
    "maximum": (None, "maxs", "maxu"),
    "bitwise_and": (None, "andi", "andi"),
    "bitwise_or": (None, "ori", "ori"),
}
_KINDS = {"addf": 0, "addi": 1, "andi": 2, "maxs": 6, "maxu": 7, "mins": 10, "minu": 11, "ori": 14}
# The hardware's atomic float32 sum flushes subnormals, which cannot show when at least this much is added.
_TINY = 2.0**-100
_LONGEST_TYPE = 1 << 48  # a buffer's type has its bound, which may be more than any memory


def memory_type(dtype: DType, size: int, space: int = GLOBAL) -> Any:
    element = mlir.scalar_type(BYTE if dtype == BOOL else component(dtype))
    where = ir.Attribute.parse("#gpu.address_space<workgroup>" if space == SHARED else str(space))
    return ir.MemRefType.get(
        [min(max(size, 1), _LONGEST_TYPE) * (2 if dtype.kind == "c" else 1)], element, memory_space=where
    )


class Memory(NamedTuple):
    handle: Handle
    dtype: DType

    def load(self, position: Term) -> Term:
        if self.dtype.kind == "c":
            return self._parts.load(position * 2).complex(self._parts.load(position * 2 + 1))
        loaded = mlir.value("memref.load", [self.handle, to_index(position)], self.handle.type.element_type)
        return from_memory(loaded, self.dtype)

    def store(self, position: Term, item: Term) -> None:
        if self.dtype.kind == "c":
            self._parts.store(position * 2, item.real)
            self._parts.store(position * 2 + 1, item.imag)
        else:
            mlir.create("memref.store", [for_memory(item), self.handle, to_index(position)])

    def update_atomically(self, position: Term, mode: str, item: Term) -> None:
        if self.dtype.kind == "c":
            self._parts.update_atomically(position * 2, mode, item.real)
            self._parts.update_atomically(position * 2 + 1, mode, item.imag)
            return
        if mode == "subtract":
            mode, item = "add", -item
        is_native = mode in _ATOMICS and item.dtype == self.dtype and self.dtype.itemsize >= 4
        kind = _ATOMICS[mode]["fiu".index(self.dtype.kind)] if is_native else None

        def native() -> None:
            operands = [item.handle, self.handle, to_index(position)]
            mlir.value("memref.atomic_rmw", operands, item.handle.type, kind=_KINDS[kind or ""])

        def if_it_shows() -> None:
            old = self.load(position)
            if_else((old + item).bits.not_equal(old.bits).handle, [], lambda: self._swap(position, mode, item))

        if not kind:
            self._swap(position, mode, item)
        elif self.dtype == FLOAT32:
            if_else((abs(item) < _TINY).handle, [], if_it_shows, native)
        else:
            native()

    def _swap(self, position: Term, mode: str, item: Term) -> None:
        element = self.handle.type.element_type
        loop = mlir.create("memref.generic_atomic_rmw", [self.handle, to_index(position)], [element], regions=1)
        with mlir.block(loop, [element]) as (old,):
            mlir.create("memref.atomic_yield", [for_memory(updated(mode, from_memory(old, self.dtype), item))])

    @property
    def _parts(self) -> Memory:
        return Memory(self.handle, component(self.dtype))
