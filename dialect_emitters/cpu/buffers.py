"""Where the fused module's `@main` keeps each buffer: as an argument, in the scratch memory, or on its stack."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu.functions import buffer_type
from ixir.dialect_emitters.cpu.nests import load, store
from ixir.dialect_emitters.cpu.thresholds import CACHE_LINE
from ixir.dialect_emitters.kernels.arena import Arena, trading_groups
from ixir.dialect_emitters.kernels.expr import Buffer
from ixir.dialect_emitters.kernels.steps import KernelPlan
from ixir.dialect_emitters.mlir import Handle, ir


class MainBuffers:
    """Gives each of a plan's buffers as a memref, at the current point of `@main` or of a shared loop's function."""

    def __init__(self, plan: KernelPlan, arena: Arena, arguments: Mapping[Buffer, Handle], scratch: Handle) -> None:
        self._entry, self._homes = ir.InsertionPoint.current.block, dict(arguments)
        self._registers: set[Buffer] = set()
        for buffer in plan.buffers:
            if buffer in arena.offsets:
                offset = mlir.index_constant(arena.offsets[buffer])
                self._homes[buffer] = mlir.value("memref.view", [scratch, offset], buffer_type(buffer))
            elif buffer not in arguments and buffer.size > 1:
                self._homes[buffer] = self._stack(buffer_type(buffer), alignment=CACHE_LINE)
            elif buffer not in arguments:
                self._registers.add(self.add(buffer))
        # A buffer that trades addresses is reached through a variable.
        self._addresses: dict[Buffer, Handle] = {}
        for buffer in (buffer for group in trading_groups(plan.steps) for buffer in group):
            self._addresses[buffer] = self._stack(ir.MemRefType.get([], buffer_type(buffer)))
            mlir.create("memref.store", [self._homes[buffer], self._addresses[buffer]])

    def add(self, scalar: Buffer) -> Buffer:
        self._homes[scalar] = self._stack(buffer_type(scalar))
        return scalar

    def _stack(self, kind: Any, **attributes: Any) -> Handle:
        with ir.InsertionPoint.at_block_begin(self._entry):
            return mlir.value("memref.alloca", [], kind, **mlir.segments(0, 0), **attributes)

    def __getitem__(self, buffer: Buffer) -> Handle:
        if buffer in self._addresses:
            return mlir.value("memref.load", [self._addresses[buffer]], buffer_type(buffer))
        return self._homes[buffer]

    def read(self, scalar: Buffer) -> Term:
        return load(self[scalar], mlir.index_constant(0), scalar.dtype)

    def write(self, scalar: Buffer, item: Term) -> None:
        store(item, self[scalar], mlir.index_constant(0))

    def trade(self, first: Buffer, second: Buffer) -> None:
        """Swap the addresses of two buffers."""
        for buffer, address in zip((first, second), (self[second], self[first])):
            mlir.create("memref.store", [address, self._addresses[buffer]])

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
