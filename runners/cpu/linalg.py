"""The back end for `linalg` on the CPU."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from itertools import repeat

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.cpu.module import emit
from ixir.dialect_emitters.cpu.schedule import plan_for_cpu
from ixir.dialect_emitters.kernels.arena import pack
from ixir.dialect_emitters.kernels.expr import Buffer
from ixir.dialect_emitters.linalg import tensors
from ixir.dialect_emitters.linalg.preparation import prepare
from ixir.dialect_emitters.mlir import Module
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.function import Executable, Function
from ixir.frontend.ir.graph import Extent, Graph, bounds, capacity
from ixir.frontend.ir.passes.checkify import StaticFunction
from ixir.runners import pipeline
from ixir.runners.cpu.callbacks import with_effects
from ixir.runners.cpu.declared import to_buffers
from ixir.runners.cpu.native import compile_main
from ixir.runners.memory import allocator
from ixir.runners.tensor_executable import Run, TensorExecutable

_WORD = np.dtype(np.complex128)  # of scratch memory: the most strictly aligned dtype


def build(function: Function, fuse: bool) -> Executable:
    if fuse:
        return FusedExecutable(function)
    return TensorExecutable(function, partial(_compile_unfused, function), prepare)


def _compile_unfused(function: Function, static: StaticFunction) -> Run:
    with mlir.fresh_context():
        return compile_tensors(tensors.emit(function, static), static.graph)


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
        shifts = [-place.first * place.buffer.dtype.itemsize for place in planned.inputs]
        with mlir.fresh_context():
            module = emit(planned, arena, schemas=False)
            entry = compile_main(module, shifts + [0] * (len(self._constants) + len(self._allocators)))
        self._entry = with_effects(function.graph, entry)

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
            check, location, details = self._checks[status - 1]
            raise check.exception(scratch.view(np.int64)[self._report :][:details].tolist(), location)  # type: ignore[attr-defined]
        for position, shape in self._ragged:
            words = scratch.view(np.int64)
            outputs[position] = outputs[position][tuple(slice(None if at is None else words[at]) for at in shape)]
        return outputs


def compile_tensors(module: Module, graph: Graph) -> Run:
    """Compile a module whose `@main`, on tensors, has the graph's inputs and outputs."""
    pipeline.run(module, to_buffers(graph))
    entry = with_effects(graph, compile_main(module, [0] * (len(graph.inputs) + len(graph.outputs)), level=2))
    allocators = [allocator(bounds(output.shape), output.dtype) for output in graph.outputs]
    largest = max((capacity(x.shape) * x.dtype.itemsize for node in graph.walk() for x in node.results), default=0)
    if largest >= 2**62:
        raise MemoryError(f"the program needs an array of {largest} bytes")

    def run(inputs: list[NDArray]) -> Sequence[NDArray]:
        outputs = [allocate() for allocate in allocators]
        entry((*inputs, *outputs))
        return outputs

    return run
