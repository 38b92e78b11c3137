"""The module that `jit` runs on a GPU: a `gpu.module` of kernels, and a `@main` that launches them.

`@main` takes the inputs, constants and results as flat buffers in device memory, then the arena, and then the
values of the free lengths. It asks the runner for the memory whose size only the run knows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.gpu.bodies import emit_body
from ixir.dialect_emitters.gpu.flow import Flow
from ixir.dialect_emitters.gpu.launches import Launch, Network
from ixir.dialect_emitters.gpu.memory import HOST, Memory, memory_type
from ixir.dialect_emitters.gpu.schedule import GpuPlan, plan_for_gpu
from ixir.dialect_emitters.gpu.thread import Thread
from ixir.dialect_emitters.kernels.algebra import times
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, Load, find
from ixir.dialect_emitters.kernels.steps import Handover, Kernel, Step, location
from ixir.dialect_emitters.linalg import variables
from ixir.dialect_emitters.linalg.scalars import BYTE, constant, term, to_index
from ixir.dialect_emitters.linalg.structured import Evaluator, if_else
from ixir.dialect_emitters.mlir import Handle, Module, ir
from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import BOOL, INT64
from ixir.frontend.ir.function import Function

KERNELS = "kernels"
RESERVE = "ixir_reserve"  # takes a block's key and a number of bytes, and gives the block, with room for them
AT_LEAST = "llvm.dereferenceable_or_null"  # on a kernel's argument of a run-time size
MOST_ARGUMENTS = 4096 // 8  # every driver takes 4 KiB of them
_WORTH_A_WAIT = 1 << 26  # points at the bounds, from which the host asks the device for a launch's lengths


def emit(grid: GpuPlan) -> Module:
    ir.Context.current.dialects["gpu"]
    module = ir.Module.create()
    module.operation.attributes["gpu.container_module"] = ir.UnitAttr.get()
    with ir.InsertionPoint(module.body):
        _HostEmitter(grid).main()
    return module


def module_text(function: Function) -> str:
    with mlir.fresh_context():
        module = emit(plan_for_gpu(function))
        mlir.run_passes(module, ["cse"])
        return mlir.text(module)


class _KnownSizes(Evaluator):
    """Evaluates sizes on the host, which waits for each of their scalars once."""

    def __init__(self, fetch: Callable[[Buffer], Term]) -> None:
        super().__init__()
        self._fetch = fetch
        self.given: dict[Buffer, Term] = {}

    def read(self, expr: Expr) -> Term:
        assert isinstance(expr, Load) and expr.is_size
        return self.given[expr.buffer] if expr.buffer in self.given else self._fetch(expr.buffer)

    def knows(self, length: Expr) -> bool:
        return length.is_size and all(x in self.terms or x.buffer in self.given for x in find(Load, [length]))


def _extent(buffer: Buffer) -> dict[str, int]:
    """Return how many bytes a kernel may read early. Of a run-time size, that is one element."""
    if buffer.length:
        return {AT_LEAST: buffer.dtype.itemsize}
    return {"llvm.dereferenceable": max(buffer.size, 1) * buffer.dtype.itemsize}


class _HostEmitter(Flow):
    patience = 64

    def __init__(self, grid: GpuPlan) -> None:
        self._grid = grid
        self._kernels = (
            mlir.create("gpu.module", attributes={"sym_name": KERNELS}, regions=1).regions[0].blocks.append()
        )
        self._memory: dict[Buffer, Handle] = {}
        self._keys: list[Handle] = []  # a variable for each of the heap's slots
        self._counters: dict[Buffer, Term] = {}
        self._sizes = _KnownSizes(self._read_size)
        self._names: dict[str, str] = {}  # by text, so that equal kernels compile once

    def main(self) -> None:
        given, arena = self._grid.plan.parameters, self._grid.arena
        types = [*(memory_type(buffer.dtype, buffer.size) for buffer in given), memory_type(BYTE, arena.size)]
        symbols = [buffer for buffer in given if buffer.holds_size]
        types += [mlir.scalar_type(INT64)] * len(symbols)
        self._main = mlir.function("main", types, [])
        with mlir.block(self._main, types) as handles:
            scratch, *lengths = handles[len(given) :]
            self._sizes.given.update(zip(symbols, (term(length, INT64) for length in lengths)))
            self._memory.update(zip(given, handles))
            for buffer, offset in arena.offsets.items():
                kind = memory_type(buffer.dtype, buffer.size)
                self._memory[buffer] = mlir.value("memref.view", [scratch, mlir.index_constant(offset)], kind)
            word = ir.MemRefType.get([], mlir.scalar_type(INT64))
            for slot in range(self._grid.heap.slot_count):
                self._keys.append(mlir.value("memref.alloca", [], word, **mlir.segments(0, 0)))
                variables.write(self._keys[slot], constant(slot).handle)
            self.run(self._grid.plan.steps)
            mlir.create("func.return")
        if self._grid.heap.slots:
            word = mlir.scalar_type(INT64)
            mlir.function(RESERVE, [word, word], [memory_type(BYTE, 1)], sym_visibility="private")

    def run(self, steps: Sequence[Step]) -> None:
        with self._sizes.scope():
            for step in steps:
                with mlir.source(location(step)):
                    for buffer in self._grid.heap.before.get(step, ()):
                        self._allocate(buffer)
                super().run([step])

    def _allocate(self, buffer: Buffer) -> None:
        size = self._sizes(buffer.length or Const(buffer.size)) * buffer.dtype.itemsize
        operands = [variables.read(self._key(buffer)), size.handle]
        block = mlir.call(RESERVE, operands, [memory_type(BYTE, 1)]).result
        kind = memory_type(buffer.dtype, buffer.size)
        self._memory[buffer] = mlir.value("memref.view", [block, mlir.index_constant(0)], kind)

    def _key(self, buffer: Buffer) -> Handle:
        return self._keys[self._grid.heap.slots[buffer]]

    def _read_size(self, buffer: Buffer) -> Term:
        """After a failure a size holds anything, and no kernel runs."""
        return self.is_running().where(self.scalar(buffer), 0)

    def _blocks(self, launch: Launch) -> Term:
        """Return a launch's blocks. Those that would find no work are left out, if the host knows which they are."""
        knows = attrgetter("is_size") if launch.size >= _WORTH_A_WAIT else self._sizes.knows
        points = times(loop.length if knows(loop.length) else Const(loop.bound) for loop in launch.loops)
        if isinstance(points, Const) or launch.size * launch.team >= 2**62:
            return constant(launch.blocks)
        needed = (self._sizes(points) * launch.team + (launch.threads - 1)) / launch.threads
        return needed.call("maximum", 1).call("minimum", launch.blocks)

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
        if isinstance(kernel, Launch):
            return self._launch(kernel)
        assert isinstance(kernel, Handover)
        variables.swap(*map(self._key, kernel.buffers))
        if kernel.target.length:
            self._allocate(kernel.target)

    def _launch(self, kernel: Launch) -> None:
        used = dict.fromkeys([*kernel.buffers, *([self._grid.status] if self._grid.checks else [])])
        buffers, counters = [b for b in used if b not in self._counters], [b for b in used if b in self._counters]
        integers = [*(self._counters[b] for b in counters), *map(constant, kernel.numbers)]
        arguments = [*(self._memory[buffer] for buffer in buffers), *(number.handle for number in integers)]
        if len(arguments) > MOST_ARGUMENTS:
            remedy = "Stack some of them into one array."
            raise refusal(f"a GPU kernel that reads {len(arguments)} arrays", remedy, kernel.nodes[0].location)
        name = self._define(kernel, buffers, counters, [argument.type for argument in arguments])
        shape = [to_index(self._blocks(kernel)), *map(mlir.index_constant, (1, 1, kernel.threads, 1, 1))]
        layout = mlir.segments(0, *[1] * len(shape), 0, 0, 0, 0, len(arguments), 0)

        def launch() -> None:
            target = ir.SymbolRefAttr.get([KERNELS, name])
            mlir.create("gpu.launch_func", [*shape, *arguments], [], {"kernel": target, **layout})

        if (
            isinstance(kernel, Network)
            and not isinstance(length := kernel.sort.length, Const)
            and self._sizes.knows(length)
        ):
            # A level that merges runs as long as the whole row has nothing to do.
            if_else((self._sizes(length) > 1 << kernel.numbers[0] - 1).handle, [], launch)
        else:
            launch()

    def _define(self, launch: Launch, buffers: list[Buffer], counters: list[Buffer], types: list[Handle]) -> str:
        written, unit = {*launch.writes}, ir.UnitAttr.get()
        promises = [
            {"llvm.noalias": unit} | _extent(buffer) | ({} if buffer in written else {"llvm.readonly": unit})
            for buffer in buffers
        ]
        attributes = {
            "sym_name": "kernel",
            "function_type": ir.TypeAttr.get(ir.FunctionType.get(types, [])),
            "arg_attrs": (*promises, *[{}] * (len(types) - len(buffers))),
            "kernel": unit,
            "known_block_size": ir.DenseI32ArrayAttr.get([launch.threads, 1, 1]),
        }
        if all(loop.is_static for loop in launch.loops):
            attributes["known_grid_size"] = ir.DenseI32ArrayAttr.get([launch.blocks, 1, 1])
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
