"""The module that `jit` runs on a GPU: a `gpu.module` of kernels, and a `@main` that launches them.

`@main` takes the inputs, constants and results as flat buffers in device memory, and then the arena.
"""

from __future__ import annotations

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.gpu.bodies import emit_body
from ixir.dialect_emitters.gpu.flow import Flow
from ixir.dialect_emitters.gpu.launches import Launch
from ixir.dialect_emitters.gpu.memory import HOST, Memory, memory_type
from ixir.dialect_emitters.gpu.schedule import GpuPlan, schedule
from ixir.dialect_emitters.gpu.thread import Thread
from ixir.dialect_emitters.kernels.expr import Buffer
from ixir.dialect_emitters.kernels.planner import plan
from ixir.dialect_emitters.kernels.steps import Kernel
from ixir.dialect_emitters.linalg.scalars import BYTE, constant, term
from ixir.dialect_emitters.mlir import Handle, Module, ir
from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import BOOL, INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.passes.decompositions import with_own_singular_values

KERNELS = "kernels"
MOST_ARGUMENTS = 4096 // 8  # every driver takes 4 KiB of them


def emit(grid: GpuPlan) -> Module:
    ir.Context.current.dialects["gpu"]
    module = ir.Module.create()
    module.operation.attributes["gpu.container_module"] = ir.UnitAttr.get()
    with ir.InsertionPoint(module.body):
        _HostEmitter(grid).main()
    return module


def module_text(function: Function) -> str:
    with mlir.fresh_context():
        module = emit(schedule(plan(with_own_singular_values(function))))
        mlir.run_passes(module, ["cse"])
        return mlir.text(module)


class _HostEmitter(Flow):
    patience = 64

    def __init__(self, grid: GpuPlan) -> None:
        self._grid = grid
        self._kernels = (
            mlir.create("gpu.module", attributes={"sym_name": KERNELS}, regions=1).regions[0].blocks.append()
        )
        self._memory: dict[Buffer, Handle] = {}
        self._counters: dict[Buffer, Term] = {}
        self._names: dict[str, str] = {}  # by text, so that equal kernels compile once

    def main(self) -> None:
        given, arena = self._grid.plan.parameters, self._grid.arena
        types = [*(memory_type(buffer.dtype, buffer.size) for buffer in given), memory_type(BYTE, arena.size)]
        self._main = mlir.function("main", types, [])
        with mlir.block(self._main, types) as (*handles, scratch):
            self._memory.update(zip(given, handles))
            for buffer, offset in arena.offsets.items():
                kind = memory_type(buffer.dtype, buffer.size)
                self._memory[buffer] = mlir.value("memref.view", [scratch, mlir.index_constant(offset)], kind)
            self.run(self._grid.plan.steps)
            mlir.create("func.return")

    def scalar(self, buffer: Buffer) -> Term:
        with ir.InsertionPoint.at_block_begin(self._main.regions[0].blocks[0]):
            copy = mlir.value("memref.alloca", [], memory_type(buffer.dtype, 1, HOST), **mlir.segments(0, 0))
        mlir.create("gpu.memcpy", [copy, self._memory[buffer]])
        if buffer.dtype == BOOL:  # a copy that fails leaves all bits set, which must end every loop
            return Memory(copy, BYTE).load(constant(0)).equal(1)
        return Memory(copy, buffer.dtype).load(constant(0))

    def is_running(self) -> Term:
        return self.scalar(self._grid.status).equal(0)

    def set_counter(self, buffer: Buffer, trip: Term) -> None:
        self._counters[buffer] = trip

    def kernel(self, kernel: Kernel) -> None:
        assert isinstance(kernel, Launch)
        used = dict.fromkeys([*kernel.buffers, *([self._grid.status] if self._grid.checks else [])])
        buffers, counters = [b for b in used if b not in self._counters], [b for b in used if b in self._counters]
        integers = [*(self._counters[b] for b in counters), *map(constant, kernel.numbers)]
        arguments = [*(self._memory[buffer] for buffer in buffers), *(number.handle for number in integers)]
        if len(arguments) > MOST_ARGUMENTS:
            remedy = "Stack some of them into one array."
            raise refusal(f"a GPU kernel that reads {len(arguments)} arrays", remedy, kernel.nodes[0].location)
        name = self._define(kernel, buffers, counters, [argument.type for argument in arguments])
        shape = [*map(mlir.index_constant, (kernel.blocks, 1, 1, kernel.threads, 1, 1))]
        layout = mlir.segments(0, *[1] * len(shape), 0, 0, 0, 0, len(arguments), 0)
        mlir.create(
            "gpu.launch_func", [*shape, *arguments], [], {"kernel": ir.SymbolRefAttr.get([KERNELS, name]), **layout}
        )

    def _define(self, launch: Launch, buffers: list[Buffer], counters: list[Buffer], types: list[Handle]) -> str:
        written, unit = {*launch.writes}, ir.UnitAttr.get()
        promises = [
            {"llvm.noalias": unit, "llvm.dereferenceable": max(buffer.size, 1) * buffer.dtype.itemsize}
            | ({} if buffer in written else {"llvm.readonly": unit})
            for buffer in buffers
        ]
        attributes = {
            "sym_name": "kernel",
            "function_type": ir.TypeAttr.get(ir.FunctionType.get(types, [])),
            "arg_attrs": (*promises, *[{}] * (len(types) - len(buffers))),
            "kernel": unit,
            "known_block_size": ir.DenseI32ArrayAttr.get([launch.threads, 1, 1]),
            "known_grid_size": ir.DenseI32ArrayAttr.get([launch.blocks, 1, 1]),
        }
        with ir.InsertionPoint(self._kernels):
            function = mlir.create("gpu.func", attributes=attributes, regions=1)
        with mlir.block(function, types) as arguments:
            memory = {buffer: Memory(handle, buffer.dtype) for buffer, handle in zip(buffers, arguments)}
            integers = [term(handle, INT64) for handle in arguments[len(buffers) :]]
            thread = Thread(function, launch, memory, dict(zip(counters, integers)))
            emit_body(thread, launch, integers[len(counters) :], self._grid.status if self._grid.checks else None)
            mlir.create("gpu.return")
        fresh = f"{launch.name}_{len(self._names)}"
        name = self._names.setdefault(function.get_asm(use_local_scope=True, assume_verified=True), fresh)
        if name is fresh:
            function.attributes["sym_name"] = mlir.attribute(name)
        else:
            function.erase()
        return name
