"""The executable that `jit` runs on a CPU. It loads MLIR only if its code is not in the cache on disk."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ixir.dialect_emitters.cpu.fingerprint import fingerprint
from ixir.dialect_emitters.cpu.memory import FIRST_BLOCK, MemoryMap, lay_out
from ixir.dialect_emitters.cpu.plan import CpuPlan
from ixir.dialect_emitters.cpu.schedule import plan_for_cpu
from ixir.dialect_emitters.kernels.expr import Buffer
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.function import Executable, Function
from ixir.frontend.ir.graph import Extent, Value, bound, bounds, capacity, is_static
from ixir.frontend.ir.primitives.movement import inverse
from ixir.frontend.ir.strides import Order
from ixir.runners.cpu.callbacks import with_effects
from ixir.runners.cpu.linking import entry
from ixir.runners.memory import SMALLEST_POOLED, SparseBlock, allocator, block

if TYPE_CHECKING:
    from ixir.runners.llvm.engine import NativeCode

_WORD = np.dtype(np.complex128)  # of scratch memory: the most strictly aligned dtype


def build(function: Function, fuse: bool) -> Executable:
    assert fuse
    return FusedExecutable(function).quickest()


def _compile(plan: CpuPlan, memory: MemoryMap, shifts: Sequence[int]) -> NativeCode:
    from ixir.runners.cpu.native import compile_plan

    return compile_plan(plan, memory, shifts)


class _Blocks(dict[int, NDArray]):
    """The blocks that one call has asked for, by key. The program calls this object to get one."""

    sparse: dict[int, SparseBlock | None]

    def __call__(self, slot: int, size: int) -> int:
        if slot in self.sparse:
            self.sparse[slot] = mapped = self.sparse[slot] or SparseBlock(size)
            if not size:
                mapped.trim(0)
            return mapped.address
        self.pop(slot, None)
        self[slot], start = block(size)
        return start


class _Ragged(NamedTuple):
    """A result with run-time lengths, or one that only some runs write."""

    position: int
    words: list[int | None]  # where the scratch memory has each length, unless that is static
    value: Value
    order: Order
    slot: int | None  # of the heap, unless the result is padded to its bounds


class FusedExecutable:
    """Runs the fused module in one native call, on the caller's arrays where they lie."""

    def __init__(self, function: Function) -> None:
        planned = plan_for_cpu(function)
        self._memory = memory = lay_out(planned)
        slots = [memory.heap.slots.get(place.buffer) for place in planned.results]
        results = [*zip(function.results, function.orders, slots)]
        self._constants = tuple(b.data for b in planned.parameters if b.data is not None)
        self._allocators = [
            *(allocator(bounds(x.shape), x.dtype, order) for x, order, slot in results if slot is None),
            allocator((-(-memory.size // 16),), _WORD) if memory.size else repeat(np.empty(0, _WORD)).__next__,
        ]
        self._keeps_scratch = memory.size < SMALLEST_POOLED and not memory.heap.slots
        shifts = [-place.first * place.buffer.dtype.itemsize for place in planned.inputs]
        shifts += [0] * (len(self._constants) + len(self._allocators))
        code = entry(partial(fingerprint, planned, memory), partial(_compile, planned, memory, shifts))
        self._entry = with_effects(function.graph, code)

        def word(buffer: Buffer) -> int:
            return memory.offsets.get(buffer, 0) // 8

        self._checks = [(node.op, node.location, len(node.operands) - 1) for node in planned.checks]
        self._report = word(planned.report)
        self._handle = memory.handle // 8 if memory.heap.slots else None
        self._sparse_slots = [slot for buffer, slot in memory.heap.slots.items() if buffer.is_sparse]
        self._idle_sparse: list[dict[int, SparseBlock | None]] = []
        words = iter(map(word, planned.counts))
        self._ragged = [
            _Ragged(position, [next(words) if isinstance(dim, Extent) else None for dim in x.shape], x, order, slot)
            for position, (x, order, slot) in enumerate(results)
            if not is_static(x.shape) or slot is not None
        ]

    def __call__(self, inputs: tuple[NDArray, ...]) -> list[NDArray]:
        outputs = [*map(operator.call, self._allocators)]
        if self._handle is not None:
            blocks = _Blocks()
            blocks.sparse = self._take_sparse() if self._sparse_slots else {}
            outputs[-1].view(np.int64)[self._handle] = id(blocks)
        status = self._entry((*inputs, *self._constants, *outputs))
        scratch = outputs.pop()
        if self._sparse_slots:
            for mapped in filter(None, blocks.sparse.values()):
                mapped.trim()
            self._idle_sparse.append(blocks.sparse)
        if status:
            raise self._failure(status, scratch)
        for position, words, value, order, slot in self._ragged:
            word = scratch.view(np.int64).item
            shape = [bound(dim) if at is None else word(at) for at, dim in zip(words, value.shape)]
            if slot is None:
                outputs[position] = outputs[position][tuple(map(slice, shape))]
                continue
            shape = [shape[axis] for axis in order]
            if slot in blocks:
                result = np.ndarray(shape, value.dtype, blocks[slot])
            elif capacity(shape) * value.dtype.itemsize <= FIRST_BLOCK:
                result = np.ndarray(shape, value.dtype, scratch, self._memory.first_block(slot)).copy()
            else:
                result = np.empty(shape, value.dtype)  # the arm that writes it has not run
            outputs.insert(position, result.transpose(inverse(order)))
        return outputs

    def _take_sparse(self) -> dict[int, SparseBlock | None]:
        try:
            return self._idle_sparse.pop()
        except IndexError:
            return dict.fromkeys(self._sparse_slots)

    def quickest(self) -> Executable:
        """Return this executable, or where a call may be brief, a function that does the same with less Python."""
        if self._ragged or not self._keeps_scratch:
            return self
        (*allocators, new_scratch), run, constants, call = self._allocators, self._entry, self._constants, operator.call
        only = allocators[0] if len(allocators) == 1 and not constants else None
        idle: list[NDArray] = []  # each call takes its scratch memory out, so no two threads share any

        def execute(inputs: tuple[NDArray, ...]) -> list[NDArray]:
            try:
                scratch = idle.pop()
            except IndexError:
                scratch = new_scratch()
            if only:
                outputs = [output := only()]
                status = run(inputs + (output, scratch))  # noqa: RUF005 (unpacking is slower)
            else:
                outputs = [*map(call, allocators)] if allocators else []
                status = run((*inputs, *constants, *outputs, scratch))
            if status:
                raise self._failure(status, scratch)
            idle.append(scratch)
            return outputs

        return execute

    def _failure(self, status: int, scratch: NDArray) -> Exception:
        check, location, details = self._checks[status - 1]
        return check.exception(scratch.view(np.int64)[self._report :][:details].tolist(), location)  # type: ignore[attr-defined, no-any-return]
