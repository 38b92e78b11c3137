"""The executable that `jit` runs on a CPU. It loads MLIR only if its code is not in the cache on disk."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from ixir.dialect_emitters.cpu.fingerprint import fingerprint
from ixir.dialect_emitters.cpu.plan import CpuPlan
from ixir.dialect_emitters.cpu.schedule import plan_for_cpu
from ixir.dialect_emitters.kernels.arena import Arena, pack
from ixir.dialect_emitters.kernels.expr import Buffer
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.function import Executable, Function
from ixir.frontend.ir.graph import Extent, bounds
from ixir.runners.cpu.callbacks import with_effects
from ixir.runners.cpu.linking import entry
from ixir.runners.memory import SMALLEST_POOLED, allocator

if TYPE_CHECKING:
    from ixir.runners.llvm.engine import NativeCode

_WORD = np.dtype(np.complex128)  # of scratch memory: the most strictly aligned dtype


def build(function: Function, fuse: bool) -> Executable:
    assert fuse
    return FusedExecutable(function).quickest()


def _compile(plan: CpuPlan, arena: Arena, shifts: Sequence[int]) -> NativeCode:
    from ixir.dialect_emitters import mlir
    from ixir.dialect_emitters.cpu.module import emit
    from ixir.runners.cpu.native import native_code

    with mlir.fresh_context():
        return native_code(emit(plan, arena, schemas=False), shifts)


class FusedExecutable:
    """Runs the fused module in one native call, on the caller's arrays where they lie."""

    def __init__(self, function: Function) -> None:
        planned = plan_for_cpu(function)
        arena = pack(planned)
        self._constants = tuple(b.data for b in planned.parameters if b.data is not None)
        self._allocators = [
            *(allocator(bounds(x.shape), x.dtype, order) for x, order in zip(function.results, function.orders)),
            allocator((-(-arena.size // 16),), _WORD) if arena.size else repeat(np.empty(0, _WORD)).__next__,
        ]
        self._keeps_scratch = arena.size < SMALLEST_POOLED
        shifts = [-place.first * place.buffer.dtype.itemsize for place in planned.inputs]
        shifts += [0] * (len(self._constants) + len(self._allocators))
        code = entry(partial(fingerprint, planned, arena), partial(_compile, planned, arena, shifts))
        self._entry = with_effects(function.graph, code)

        def word(buffer: Buffer) -> int:
            return arena.offsets.get(buffer, 0) // 8

        self._checks = [(node.op, node.location, len(node.operands) - 1) for node in planned.checks]
        self._report = word(planned.report)
        words = iter(map(word, planned.counts))
        shapes = ([next(words) if isinstance(dim, Extent) else None for dim in x.shape] for x in function.results)
        self._ragged = [(i, shape) for i, shape in enumerate(shapes) if any(at is not None for at in shape)]

    def __call__(self, inputs: tuple[NDArray, ...]) -> list[NDArray]:
        outputs = [*map(operator.call, self._allocators)]
        status = self._entry((*inputs, *self._constants, *outputs))
        scratch = outputs.pop()
        if status:
            raise self._failure(status, scratch)
        for position, shape in self._ragged:
            words = scratch.view(np.int64)
            outputs[position] = outputs[position][tuple(slice(None if at is None else words[at]) for at in shape)]
        return outputs

    def quickest(self) -> Executable:
        """Return this executable, or where a call may be brief, a function that does the same with less Python."""
        if self._ragged or not self._keeps_scratch:
            return self
        (*allocators, new_scratch), run, constants, call = self._allocators, self._entry, self._constants, operator.call
        only = allocators[0] if len(allocators) == 1 else None
        idle: list[NDArray] = []  # each call takes its scratch memory out, so no two threads share any

        def execute(inputs: tuple[NDArray, ...]) -> list[NDArray]:
            try:
                scratch = idle.pop()
            except IndexError:
                scratch = new_scratch()
            outputs = [only()] if only else [*map(call, allocators)] if allocators else []
            if status := run((*inputs, *constants, *outputs, scratch)):
                raise self._failure(status, scratch)
            idle.append(scratch)
            return outputs

        return execute

    def _failure(self, status: int, scratch: NDArray) -> Exception:
        check, location, details = self._checks[status - 1]
        return check.exception(scratch.view(np.int64)[self._report :][:details].tolist(), location)  # type: ignore[attr-defined, no-any-return]
