"""The back end for `linalg` on the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.linalg import tensors
from ixir.dialect_emitters.linalg.preparation import prepare
from ixir.dialect_emitters.mlir import Module
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.function import Executable, Function
from ixir.frontend.ir.graph import Graph, bounds, capacity
from ixir.frontend.ir.passes.checkify import StaticFunction
from ixir.runners import pipeline
from ixir.runners.cpu.callbacks import with_effects
from ixir.runners.cpu.declared import to_buffers
from ixir.runners.cpu.fused import FusedExecutable
from ixir.runners.cpu.native import compile_main
from ixir.runners.memory import allocator
from ixir.runners.tensor_executable import Run, TensorExecutable


def build(function: Function, fuse: bool) -> Executable:
    if fuse:
        return FusedExecutable(function).quickest()
    return TensorExecutable(function, partial(_compile_unfused, function), prepare)


def _compile_unfused(function: Function, static: StaticFunction) -> Run:
    with mlir.fresh_context():
        return compile_tensors(tensors.emit(function, static), static.graph)


def compile_tensors(module: Module, graph: Graph) -> Run:
    """Compile a module whose `@main`, on tensors, has the graph's inputs and outputs."""
    pipeline.run(module, to_buffers(graph))
    entry = with_effects(graph, compile_main(module, [0] * (len(graph.inputs) + len(graph.outputs))))
    allocators = [allocator(bounds(output.shape), output.dtype) for output in graph.outputs]
    largest = max((capacity(x.shape) * x.dtype.itemsize for node in graph.walk() for x in node.results), default=0)
    if largest >= 2**62:
        raise MemoryError(f"the program needs an array of {largest} bytes")

    def run(inputs: list[NDArray]) -> Sequence[NDArray]:
        outputs = [allocate() for allocate in allocators]
        entry((*inputs, *outputs))
        return outputs

    return run
