"""Where the fused module's `@main` keeps each buffer: as an argument, in the scratch memory, or on its stack."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu.functions import buffer_type
from ixir.dialect_emitters.cpu.memory import FIRST_BLOCK, MemoryMap
from ixir.dialect_emitters.cpu.memrefs import load, memref_type, store
from ixir.dialect_emitters.cpu.thresholds import CACHE_LINE
from ixir.dialect_emitters.kernels.expr import Buffer
from ixir.dialect_emitters.kernels.steps import KernelPlan, trading_groups
from ixir.dialect_emitters.linalg import variables
from ixir.dialect_emitters.linalg.scalars import BYTE, constant, term, to_index
from ixir.dialect_emitters.linalg.structured import if_else
from ixir.dialect_emitters.mlir import Handle, ir
from ixir.frontend.ir.dtypes import INT64

# Takes the runner's handle, a block's key and a number of bytes, and gives the new block of that key.
Reserve: TypeAlias = Callable[[list[Handle], Any], Handle]


class _Slot(NamedTuple):
    """The variables of one of the heap's slots."""

    block: Handle
    room: Handle  # the block's bytes
    key: Handle


class MainBuffers:
    """Gives each of a plan's buffers as a memref, at the current point of `@main` or of a shared loop's function."""

    def __init__(
        self, plan: KernelPlan, memory: MemoryMap, arguments: Mapping[Buffer, Handle], scratch: Handle
    ) -> None:
        self._entry, self._homes = ir.InsertionPoint.current.block, dict(arguments)
        self._registers: set[Buffer] = set()
        for buffer in plan.buffers:
            if buffer in memory.heap.slots:
                continue
            if buffer in memory.offsets:
                self._homes[buffer] = _view(scratch, memory.offsets[buffer], buffer_type(buffer))
            elif buffer not in arguments and buffer.size > 1:
                self._homes[buffer] = self._stack(buffer_type(buffer), alignment=CACHE_LINE)
            elif buffer not in arguments:
                self._registers.add(self.add(buffer))
        # A buffer that trades addresses, or is allocated late, is reached through a variable.
        traded = (buffer for group in trading_groups(plan.steps) for buffer in group)
        self._addresses = {
            buffer: self._variable(buffer_type(buffer), self._homes.get(buffer))
            for buffer in dict.fromkeys([*traded, *memory.heap.slots])
            if buffer.kind != "box"
        }
        self._slot_numbers = memory.heap.slots
        self._slots: list[_Slot] = []
        for slot in range(memory.heap.slot_count):
            block = _view(scratch, memory.first_block(slot), memref_type(BYTE, 1))
            first = block, constant(FIRST_BLOCK).handle, constant(slot).handle
            self._slots.append(_Slot(*(self._variable(item.type, item) for item in first)))
        self._handle = _view(scratch, memory.handle, memref_type(INT64, 1)) if self._slots else None

    def _variable(self, kind: Any, initial: Handle | None) -> Handle:
        variable = self._stack(ir.MemRefType.get([], kind))
        if initial is not None:
            variables.write(variable, initial)
        return variable

    def allocate(self, buffer: Buffer, length: Term, reserve: Reserve) -> None:
        """Put a buffer in its slot's block, or in a larger one. A block at least doubles, so a loop seldom waits."""
        slot = self._slots[self._slot_numbers[buffer]]
        room, needed = term(variables.read(slot.room), INT64), length * buffer.dtype.itemsize

        def grow() -> None:
            size = needed if buffer.kind == "result" else needed.call("maximum", room * 2)
            variables.write(slot.block, self._request(slot, size, reserve))
            variables.write(slot.room, size.handle)

        if_else((needed > room).handle, [], grow)
        variables.write(self._addresses[buffer], _view(variables.read(slot.block), 0, buffer_type(buffer)))

    def clear(self, buffer: Buffer, reserve: Reserve) -> None:
        self._request(self._slots[self._slot_numbers[buffer]], constant(0), reserve)

    def _request(self, slot: _Slot, size: Term, reserve: Reserve) -> Handle:
        handle = load(self._handle, mlir.index_constant(0), INT64)
        return reserve([handle.handle, variables.read(slot.key), size.handle], memref_type(BYTE, 1))

    def copy(self, source: Buffer, target: Buffer, length: Term) -> None:
        """Copy the first elements of one buffer to another."""
        kind = ir.MemRefType.get([mlir.DYNAMIC], buffer_type(source).element_type)
        layout = {"static_offsets": [0], "static_sizes": [mlir.DYNAMIC], "static_strides": [1]}
        parts = [
            mlir.value(
                "memref.reinterpret_cast", [self[x], to_index(length)], kind, **layout, **mlir.segments(1, 0, 1, 0)
            )
            for x in (source, target)
        ]
        mlir.create("memref.copy", parts)

    def add(self, scalar: Buffer) -> Buffer:
        self._homes[scalar] = self._stack(buffer_type(scalar))
        return scalar

    def _stack(self, kind: Any, **attributes: Any) -> Handle:
        with ir.InsertionPoint.at_block_begin(self._entry):
            return mlir.value("memref.alloca", [], kind, **mlir.segments(0, 0), **attributes)

    def __getitem__(self, buffer: Buffer) -> Handle:
        if buffer in self._addresses:
            return variables.read(self._addresses[buffer])
        return self._homes[buffer]

    def read(self, scalar: Buffer) -> Term:
        return load(self[scalar], mlir.index_constant(0), scalar.dtype)

    def write(self, scalar: Buffer, item: Term) -> None:
        store(item, self[scalar], mlir.index_constant(0))

    def trade(self, first: Buffer, second: Buffer) -> None:
        """Swap the addresses of two buffers, with their blocks if they are on the heap."""
        variables.swap(self._addresses[first], self._addresses[second])
        if first in self._slot_numbers:
            self.trade_blocks(first, second)

    def trade_blocks(self, first: Buffer, second: Buffer) -> None:
        for pair in zip(self._slots[self._slot_numbers[first]], self._slots[self._slot_numbers[second]]):
            variables.swap(*pair)

    @contextmanager
    def shielded(self, buffers: Sequence[Buffer], writes: Iterable[Buffer]) -> Iterator[list[Handle]]:
        """Yield the buffers for a call, with copies of the scalars.

        One whose address escapes cannot stay in a register.
        """
        copies = {b: self.add(Buffer(b.dtype, b.size)) for b in buffers if b in self._registers}
        for buffer, copy in copies.items():
            self.write(copy, self.read(buffer))
        yield [self[copies.get(buffer, buffer)] for buffer in buffers]
        for buffer in filter(copies.__contains__, writes):
            self.write(buffer, self.read(copies[buffer]))


def _view(block: Handle, offset: int, kind: Any) -> Handle:
    return mlir.value("memref.view", [block, mlir.index_constant(offset)], kind)
