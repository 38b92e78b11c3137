"""Emitting calls of C functions. The runner links each symbol by its name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu.memrefs import store
from ixir.dialect_emitters.cpu.nests import NestEmitter
from ixir.dialect_emitters.kernels.algebra import times, unravel
from ixir.dialect_emitters.kernels.expr import Buffer, Expr, Var
from ixir.dialect_emitters.kernels.steps import Argument, Call, NativeCalls, Pointer
from ixir.dialect_emitters.linalg.scalars import BYTE, from_index, from_memory, to_index
from ixir.dialect_emitters.linalg.structured import for_loop
from ixir.dialect_emitters.mlir import Handle, Operation, ir
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.primitives.native import Symbol


def task_count(kernel: NativeCalls) -> Expr:
    """Return the number of iterations. Each is a task."""
    return times(loop.length for loop in kernel.loops)


class CallEmitter:
    """Emits a kernel into the current function, and declares its symbols before the function `anchor`."""

    def __init__(self, kernel: NativeCalls, memory: Mapping[Buffer, Handle], anchor: Operation) -> None:
        self._kernel, self._memory, self._anchor = kernel, memory, anchor
        self._entry, self._evaluate = ir.InsertionPoint.current.block, NestEmitter(memory)
        self._pointer = ir.Type.parse("!llvm.ptr")

    def all_tasks(self) -> None:
        if self._kernel.loops:
            for_loop(self._evaluate.index(task_count(self._kernel)), [], lambda task, _: self.task(task))
        else:
            self._calls()

    def task(self, task: Term) -> None:
        total, loops = task_count(self._kernel), self._kernel.loops
        number = Var(total, total.range[1])
        with self._evaluate.scope():
            self._evaluate.terms[number] = task
            self._evaluate.terms.update(zip(loops, [*map(self._evaluate, unravel(number, [x.length for x in loops]))]))
            self._calls()

    def _calls(self) -> None:
        for call in self._kernel.calls:
            self._call(call)

    def _call(self, call: Call) -> None:
        arguments, target = [*map(self._argument, call.arguments)], call.returned
        results = [self._memory[target.buffer].type.element_type] if target else []
        # A call through the address needs no prototype, so a function's result may be ignored in one place only.
        bundles = {"op_bundle_sizes": ir.DenseI32ArrayAttr.get([]), **mlir.segments(1 + len(arguments), 0)}
        made = mlir.create("llvm.call", [self._address(call.function), *arguments], results, bundles)
        if target:
            item = from_memory(made.result, target.buffer.dtype)
            store(item, self._memory[target.buffer], to_index(self._evaluate(target.offset)))

    def _argument(self, argument: Argument) -> Handle:
        match argument:
            case Symbol():
                return self._address(argument)
            case Pointer(buffer, offset):
                start = from_index(mlir.address(self._memory[buffer]))
                address = start + self._evaluate(offset) * buffer.dtype.itemsize
                return mlir.value("llvm.inttoptr", [address.handle], self._pointer)
            case Expr():
                return self._evaluate(argument).handle
        return self._array([*map(self._argument, argument)])

    def _array(self, words: Sequence[Handle]) -> Handle:
        word: Any = ir.TypeAttr.get(mlir.scalar_type(INT64))
        with ir.InsertionPoint.at_block_begin(self._entry):
            array = mlir.value("llvm.alloca", [mlir.llvm_constant(max(len(words), 1))], self._pointer, elem_type=word)
        for position, item in enumerate(words):
            at = {"rawConstantIndices": ir.DenseI32ArrayAttr.get([position]), "elem_type": word}
            mlir.create("llvm.store", [item, mlir.value("llvm.getelementptr", [array], self._pointer, **at)])
        return array

    def _address(self, symbol: Symbol) -> Handle:
        if symbol.name not in ir.SymbolTable(self._anchor.parent):
            described = {
                "sym_name": symbol.name,
                "global_type": ir.TypeAttr.get(mlir.scalar_type(BYTE)),
                "linkage": ir.Attribute.parse("#llvm.linkage<external>"),
            }
            with ir.InsertionPoint(self._anchor):
                mlir.create("llvm.mlir.global", attributes=described, regions=1)
        return mlir.value("llvm.mlir.addressof", [], self._pointer, global_name=ir.FlatSymbolRefAttr.get(symbol.name))
