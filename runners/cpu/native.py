"""The calling convention: one native call, which takes a tuple of NumPy arrays and reads their addresses itself."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial

from ixir.dialect_emitters import dumps, mlir
from ixir.dialect_emitters.cpu.costs import is_instant
from ixir.dialect_emitters.cpu.functions import PARALLEL, hint_of
from ixir.dialect_emitters.cpu.memory import MemoryMap
from ixir.dialect_emitters.cpu.module import emit
from ixir.dialect_emitters.cpu.plan import CpuPlan
from ixir.dialect_emitters.cpu.products import Product, Routine
from ixir.dialect_emitters.mlir import Module
from ixir.runners import pipeline
from ixir.runners.cpu import blas, interrupts, launchers
from ixir.runners.cpu.linking import Entry, entry, outside
from ixir.runners.cpu.parts import Part, Splitter, is_worth_splitting
from ixir.runners.jobs import jobs
from ixir.runners.llvm.engine import NativeCode, append
from ixir.runners.llvm.lowering import TO_LLVM
from ixir.runners.pipeline import Stage

# A tuple's items follow its fixed part, and an ndarray's data pointer follows the object header.
_FIRST_ITEM, _DATA = tuple.__basicsize__, object.__basicsize__
_WIDEST = 16  # bytes of an element
_EXPORTS = {"entry": "llvm.func @entry(!llvm.ptr, !llvm.ptr) -> !llvm.ptr"}


def compile_main(module: Module, shifts: Sequence[int]) -> Entry:
    """Compile a module on buffers. Each of `@main`'s starts `shifts[i]` bytes from the array's first element."""
    return entry(lambda: f"{shifts} {mlir.text(module)}", partial(_as_one, module, shifts))


def _as_one(module: Module, shifts: Sequence[int]) -> NativeCode:
    stack = _stack_bytes(module)
    _lower(module, shifts)
    code = NativeCode(module, _EXPORTS, _imports(module), level=2)
    code.stack_bytes = stack
    return code


def compile_plan(plan: CpuPlan, memory: MemoryMap, shifts: Sequence[int]) -> NativeCode:
    """Compile a plan's fused module. Other threads take its routines of BLAS, and if it is large, its kernels."""
    routines = dict.fromkeys(Routine.of(kernel) for kernel in plan.kernels if isinstance(kernel, Product))
    with mlir.fresh_context(), jobs() as shared:
        for routine in routines:
            shared.start(partial(blas.address, routine))
        started: list[Future[NativeCode]] = []
        splitter = Splitter(lambda part: started.append(shared.start(_lower_part(part))))
        splits = is_worth_splitting(plan) and not dumps.is_recording()
        module = emit(plan, memory, schemas=False, on_kernel=splitter.add if splits else None)
        splitter.finish()
        stack = _stack_bytes(module) + max(map(blas.stack_bytes, routines), default=0)
        level = _level(module)
        _lower(module, shifts, keeps_gil=is_instant(plan.steps))
        shared.finish()
        code = NativeCode(module, _EXPORTS, None, level)  # while the helpers end their last parts
        code.parts = [future.result() for future in started]
        code.stack_bytes = stack + sum(part.stack_bytes for part in code.parts)
        code.link(_imports(module) | {name: at for part in code.parts for name, at in part.addresses.items()})
        return code


def _lower_part(part: Part) -> Callable[[], NativeCode]:
    """Lower a part here, since that holds the GIL, and return the job of compiling it, which does not."""
    with mlir.fresh_context():
        module = mlir.ir.Module.parse(part.bytecode)
        stack, level = _stack_bytes(module), _level(module)
        pipeline.run(module, TO_LLVM)

    def compile_part() -> NativeCode:
        with module.context:
            code = NativeCode(module, {name: f"llvm.func @{name}()" for name in part.kernels}, None, level)
            code.stack_bytes = stack
            code.link(_imports(module))  # which may wait for a routine
            return code

    return compile_part


def _level(module: Module) -> int:
    """Return LLVM's level of optimisation. Its passes take long even to skip a module whose code is all cold."""
    functions = (x for x in mlir.functions(module) if x.regions[0].blocks and PARALLEL not in x.attributes)
    return 0 if all(map(hint_of, functions)) else 3


def _imports(module: Module) -> dict[str, int]:
    return {name: address for name in map(mlir.name_of, module.body) if (address := outside(name))}


def _stack_bytes(module: Module) -> int:
    return _WIDEST * sum(math.prod(x.result.type.shape) for x in mlir.operations(module, "memref.alloca"))


def _lower(module: Module, shifts: Sequence[int], *, keeps_gil: bool = False) -> None:
    launches = launchers.detach(module)
    has_status = bool(interrupts.function_named(module, "main").attributes["function_type"].value.results)
    exits = Stage("exits", partial(interrupts.open_exits, has_status=has_status))
    pipeline.run(module, [Stage("mark exits", interrupts.mark_exits), *TO_LLVM, exits])
    launchers.attach(module, launches)
    append(module, _entry(shifts, has_status, keeps_gil))


def _entry(shifts: Sequence[int], has_status: bool, keeps_gil: bool) -> str:
    """Return the text of `@entry`, a Python builtin that unpacks the arrays and calls `@main`."""
    signature = f"({', '.join(['!llvm.ptr'] * len(shifts))})"
    unpack = "".join(
        f"""
      %item{i} = llvm.getelementptr %arrays[{_FIRST_ITEM + 8 * i}] : (!llvm.ptr) -> !llvm.ptr, i8
      %array{i} = llvm.load %item{i} : !llvm.ptr -> !llvm.ptr
      %field{i} = llvm.getelementptr %array{i}[{_DATA}] : (!llvm.ptr) -> !llvm.ptr, i8
      %data{i} = llvm.load %field{i} : !llvm.ptr -> !llvm.ptr
      %shift{i} = llvm.mlir.constant({shift} : i64) : i64
      %buffer{i} = llvm.getelementptr %data{i}[%shift{i}] : (!llvm.ptr, i64) -> !llvm.ptr, i8"""
        for i, shift in enumerate(shifts)
    )
    call = f"llvm.call @main({', '.join(f'%buffer{i}' for i in range(len(shifts)))}) : {signature}"
    status = f"%status = {call} -> i32" if has_status else f"{call} -> () %status = llvm.mlir.constant(0 : i32) : i32"
    if not keeps_gil:
        status = f"""%thread = llvm.call @PyEval_SaveThread() : () -> !llvm.ptr
      {status}
      llvm.call @PyEval_RestoreThread(%thread) : (!llvm.ptr) -> ()"""
    return f"""
    llvm.func @main{signature}{" -> i32" if has_status else ""}
    llvm.func @PyEval_SaveThread() -> !llvm.ptr
    llvm.func @PyEval_RestoreThread(!llvm.ptr)
    llvm.func @PyErr_Occurred() -> !llvm.ptr
    llvm.func @PyLong_FromLongLong(i64) -> !llvm.ptr
    llvm.func internal @entry(%self: !llvm.ptr, %arrays: !llvm.ptr) -> !llvm.ptr {{ {unpack}
      {status}
      %null = llvm.mlir.zero : !llvm.ptr
      %error = llvm.call @PyErr_Occurred() : () -> !llvm.ptr
      %has_raised = llvm.icmp "ne" %error, %null : !llvm.ptr
      llvm.cond_br %has_raised, ^raised, ^ended
    ^raised:
      llvm.return %null : !llvm.ptr
    ^ended:
      %wide = llvm.sext %status : i32 to i64
      %number = llvm.call @PyLong_FromLongLong(%wide) : (i64) -> !llvm.ptr
      llvm.return %number : !llvm.ptr
    }}"""
