"""The private functions of the fused module: one for each distinct kernel."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu import blas
from ixir.dialect_emitters.cpu.calls import CallEmitter
from ixir.dialect_emitters.cpu.kernel_bodies import KernelEmitter
from ixir.dialect_emitters.cpu.memrefs import load, memref_type
from ixir.dialect_emitters.cpu.nests import NestEmitter
from ixir.dialect_emitters.cpu.plan import CpuPlan, Partition
from ixir.dialect_emitters.cpu.products import Product
from ixir.dialect_emitters.cpu.quickselect import Quickselect
from ixir.dialect_emitters.cpu.sorting import MergeSort
from ixir.dialect_emitters.kernels.expr import Buffer
from ixir.dialect_emitters.kernels.steps import Compress, Kernel, NativeCalls, RunChecks, SortRows, Store
from ixir.dialect_emitters.kernels.structural_key import structural_key
from ixir.dialect_emitters.linalg.scalars import from_index, to_index
from ixir.dialect_emitters.linalg.structured import for_loop
from ixir.dialect_emitters.mlir import DYNAMIC, Handle, Operation, ir
from ixir.frontend.ir.dtypes import INT32, INT64

# On a function that is only an `scf.forall` over a kernel, which a runner hands to its threads.
PARALLEL = "ixir.parallel"
# On a function that runs some trips of a loop. Its last buffer is the `watch` that the loop's threads share.
TRIPS = "ixir.trips"
# On a function: "inline" if it costs little more than a call, and "cold" if it is not worth optimising.
HINT = "ixir.hint"

Hint: TypeAlias = Literal["inline", "cold"] | None
Memory: TypeAlias = Mapping[Buffer, Handle]
OnKernel: TypeAlias = Callable[[Operation], None] | None  # gets each kernel's function as soon as it is whole


def hint_of(function: Operation) -> Hint:
    return function.attributes[HINT].value if HINT in function.attributes else None


def buffer_type(buffer: Buffer) -> Any:
    return memref_type(buffer.dtype, buffer.size)


def unaliased(count: int) -> tuple[dict[str, Any], ...]:
    return ({"llvm.noalias": ir.UnitAttr.get()},) * count


class KernelFunctions:
    """Each method defines a function and returns its name. Kernels with equal structural keys share one function.

    A function for a *part* takes a range of tasks before its buffers.
    """

    def __init__(self, plan: CpuPlan, main: Operation, on_kernel: OnKernel) -> None:
        self._plan, self._main, self._on_kernel = plan, main, on_kernel
        self._names: dict[Hashable, str] = {}  # by form, so that equal kernels compile once
        self._declared: set[str] = set()

    def whole(self, kernel: Kernel, hint: Hint) -> str:
        def body(memory: Memory, _: list[Term]) -> list[Handle]:
            emitter = KernelEmitter(memory)
            if isinstance(kernel, RunChecks):
                return [emitter.check(kernel).handle]
            if isinstance(kernel, Compress):
                emitter.compress(kernel)
            elif isinstance(kernel, NativeCalls):
                CallEmitter(kernel, memory, self._main).all_tasks()
            else:
                assert isinstance(kernel, Store)
                emitter.write(kernel, self._plan.prefetches.get(kernel, {}))
            return []

        if isinstance(kernel, RunChecks):
            return self._define("check", kernel, body, results=[mlir.scalar_type(INT32)], hint=hint)
        return self._define("kernel", kernel, body, hint=hint)

    def part(self, kernel: Kernel, partition: Partition) -> str:
        def body(memory: Memory, limits: list[Term]) -> None:
            emitter = KernelEmitter(memory)
            emitter.terms.update(zip((partition.begin, partition.end), limits))
            if isinstance(partition.kernel, Compress):
                emitter.compress(partition.kernel)
            else:
                emitter.write(partition.kernel, self._plan.prefetches.get(partition.kernel, {}), partition.owner)

        return self._define("kernel", kernel, body, limits=2)

    def product_part(self, kernel: Product, hint: Hint) -> str:
        def body(memory: Memory, limits: list[Term]) -> None:
            _each(limits, blas.tile_emitter(kernel, memory, self.call_outside))

        return self._define("product", kernel, body, limits=2, hint=hint)

    def calls_part(self, kernel: NativeCalls) -> str:
        def body(memory: Memory, limits: list[Term]) -> None:
            _each(limits, CallEmitter(kernel, memory, self._main).task)

        return self._define("calls", kernel, body, limits=2)

    def sort_part(self, kernel: SortRows, level: Buffer) -> str:
        def body(memory: Memory, limits: list[Term]) -> None:
            sort = MergeSort(kernel, [memory[key] for key in kernel.keys], NestEmitter(memory))
            _each(limits, lambda task: sort.task(task, load(memory[level], mlir.index_constant(0), INT64)))

        return self._define("sort", kernel, body, limits=2, extra=[level])

    def select_part(self, kernel: SortRows) -> str:
        def body(memory: Memory, limits: list[Term]) -> None:
            _each(limits, Quickselect(kernel, [memory[key] for key in kernel.keys], NestEmitter(memory)).task)

        return self._define("select", kernel, body, limits=2)

    def trips_part(self, buffers: Sequence[Buffer], body: Callable[[Memory, list[Term]], None], hint: Hint) -> str:
        name = self._names[object()] = f"trips_{len(self._names)}"
        types = [*[mlir.index_type()] * 2, *map(buffer_type, buffers)]
        marks = {"arg_attrs": ({}, {}, *unaliased(len(buffers) - 1), {}), TRIPS: True, **({HINT: hint} if hint else {})}
        with mlir.block(self._private(name, types, [], **marks), types) as (begin, end, *handles):
            body(dict(zip(buffers, handles)), [from_index(begin), from_index(end)])
            mlir.create("func.return")
        return name

    def parallel(self, part: str, buffers: Sequence[Buffer], parts_per_thread: int) -> str:
        """Define a function that takes the number of tasks, and runs them all."""
        name = f"{part}_parallel"
        if name in self._declared:
            return name
        self._declared.add(name)
        types = [mlir.index_type(), *map(buffer_type, buffers)]
        described = {"kernel": ir.FlatSymbolRefAttr.get(part), "parts_per_thread": parts_per_thread}
        function = self._private(name, types, [], **{PARALLEL: described})
        with mlir.block(function, types) as (total, *handles):
            ranges = {"staticLowerBound": [0], "staticUpperBound": [DYNAMIC], "staticStep": [1]}
            forall = mlir.create("scf.forall", [total], [], {**ranges, **mlir.segments(0, 1, 0, 0)}, 1)
            with mlir.block(forall, [mlir.index_type()]) as (task,):
                mlir.call(part, [task, to_index(from_index(task) + 1), *handles])
                mlir.create("scf.forall.in_parallel", regions=1).regions[0].blocks.append()
            mlir.create("func.return")
        return name

    def call_outside(self, name: str, operands: list[Handle], results: Sequence[Any] = ()) -> Operation:
        """Call a function that the runner supplies."""
        if name not in self._declared:
            self._declared.add(name)
            self._private(name, [operand.type for operand in operands], results)
        return mlir.call(name, operands, results)

    def _define(
        self,
        kind: str,
        kernel: Kernel,
        body: Callable[[Memory, list[Term]], list[Handle] | None],
        *,
        limits: int = 0,
        extra: Sequence[Buffer] = (),
        results: Sequence[Any] = (),
        hint: Hint = None,
    ) -> str:
        key, buffers = (structural_key(kernel), limits, hint), [*extra, *kernel.buffers]
        if key in self._names:
            return self._names[key]
        name = self._names[key] = f"{kind}_{len(self._names)}"
        types = [*[mlir.index_type()] * limits, *map(buffer_type, buffers)]
        hints = {HINT: hint} if hint else {}
        function = self._private(name, types, results, arg_attrs=(*[{}] * limits, *unaliased(len(buffers))), **hints)
        with mlir.block(function, types) as arguments:
            memory = dict(zip(buffers, arguments[limits:]))
            mlir.create("func.return", body(memory, [*map(from_index, arguments[:limits])]) or [])
        if self._on_kernel:
            self._on_kernel(function)
        return name

    def _private(self, name: str, types: Sequence[Any], results: Sequence[Any], **attributes: Any) -> Operation:
        with ir.InsertionPoint(self._main):
            return mlir.function(name, types, results, sym_visibility="private", **attributes)


def _each(limits: list[Term], task: Callable[[Term], None]) -> None:
    begin, end = limits
    for_loop(to_index(end - begin), [], lambda count, _: task(begin + count))
