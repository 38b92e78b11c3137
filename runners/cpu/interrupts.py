"""Leaving `@main` early with a Python exception: on Ctrl-C in a long loop, and when memory runs out.

A `cf.assert` marks each way out, and once it is lowered a return takes the place of its `abort`.
"""

from __future__ import annotations

import math
from typing import Any

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.cpu.functions import TRIPS
from ixir.dialect_emitters.cpu.memrefs import load
from ixir.dialect_emitters.cpu.module import JOINED, PROGRESS, RESERVE
from ixir.dialect_emitters.cpu.thresholds import LONGEST_UNREPORTED, STRETCH
from ixir.dialect_emitters.linalg.scalars import constant, from_index
from ixir.dialect_emitters.mlir import Handle, Module, Operation, ir, llvm_constant
from ixir.frontend.ir.dtypes import BOOL, INT64
from ixir.runners.llvm.engine import append, bundled

_SPEND = "llvm.func @ixir_spend(!llvm.ptr, i64, i64) -> i1"


def report_progress(module: Module) -> None:
    """Make every loop of a bufferized module report its work, as the long loops of a fused module do."""
    loops = mlir.operations(module, "scf.for", "scf.while")
    for loop in loops:
        sizes = (math.prod(x.type.shape) for op in _linalg_inside(loop) for x in op.operands if _is_static(x))
        with ir.InsertionPoint.at_block_begin(loop.regions[len(loop.regions) - 1].blocks[0]), loop.location:
            mlir.call(PROGRESS, [constant(min(sum(sizes, 8), STRETCH)).handle])
    # A look at the clock also ends a basic block, and LLVM's scheduler can take minutes over a long one.
    breaks = _linalg_inside(module)[LONGEST_UNREPORTED::LONGEST_UNREPORTED]
    for operation in breaks:
        with ir.InsertionPoint(operation), operation.location:
            mlir.call(PROGRESS, [constant(STRETCH).handle])
    if loops or breaks:
        append(module, f"func.func private @{PROGRESS}(i64)")


def _linalg_inside(loop: Operation) -> list[Operation]:
    return mlir.operations(loop, "linalg.generic", "linalg.fill", "linalg.transpose", "linalg.map", "linalg.reduce")


def _is_static(operand: Handle) -> bool:
    return isinstance(operand.type, ir.MemRefType) and operand.type.has_static_shape


def mark_exits(module: Module) -> None:
    """Put a `cf.assert` after each allocation, and in place of each report of progress."""
    main = function_named(module, "main")
    allocations, joins = [*mlir.operations(main, "memref.alloc"), *_calls(main, RESERVE)], _calls(main, JOINED)
    if allocations or joins:
        ir.Context.current.dialects["cf"]
    for allocation in allocations:
        with ir.InsertionPoint.after(allocation):
            address = mlir.address(allocation.result)
            _leave_unless(from_index(address).not_equal(0).handle)
    for join in joins:
        with ir.InsertionPoint(join):
            _leave_unless((load(join.operands[0], mlir.index_constant(1), INT64) >= 0).handle)
        join.erase()
    _meter(module, main, None)
    for function in loop_functions(module):
        _meter(module, function, [*function.regions[0].blocks[0].arguments][-1])


def loop_functions(module: Module) -> list[Operation]:
    """Return the functions that run the trips of shared loops."""
    return [function.operation for function in module.body if TRIPS in function.attributes]


def _calls(function: Operation, name: str) -> list[Operation]:
    return [call for call in mlir.operations(function, "func.call") if _callee(call) == name]


def _meter(module: Module, function: Operation, watch: Handle | None) -> None:
    """Make a function count its work. With a `watch`, it looks at once whether the other threads have stopped."""
    if not (reports := _calls(function, PROGRESS)):
        return
    ir.Context.current.dialects["cf"]
    append(module, _SPEND)
    with _on_entry(function):
        meter = _frame(3)
        shared = constant(0) if watch is None else from_index(mlir.address(watch))
        _fill(meter, [constant(STRETCH if watch is None else 0).handle, constant(0).handle, shared.handle])
    for report in reports:
        with ir.InsertionPoint(report):
            operands = [meter, report.operands[0], constant(STRETCH).handle]
            _leave_unless(mlir.llvm_call("ixir_spend", operands, [mlir.scalar_type(BOOL)]).result)
        report.erase()


def open_exits(module: Module, *, has_status: bool) -> None:
    """Finish, in the LLVM dialect, what `mark_exits` began."""
    main = function_named(module, "main")
    calls: dict[str | None, list[Operation]] = {"abort": [], "malloc": [], "free": []}
    for call in mlir.operations(main, "llvm.call"):
        calls.get(_callee(call), []).append(call)
    if not calls["abort"]:
        return
    for function in loop_functions(module):
        for call in [call for call in mlir.operations(function, "llvm.call") if _callee(call) == "abort"]:
            with _emptied(call.block):
                mlir.create("llvm.return")
    with _on_entry(main):
        blocks = _frame(2)
        _fill(blocks, [blocks, blocks])
    for call in calls["malloc"]:
        with ir.InsertionPoint(call):
            call.result.replace_all_uses_with(
                mlir.llvm_call("ixir_allocate", [blocks, *call.operands], [blocks.type]).result
            )
        call.erase()
    for call in calls["free"]:
        call.attributes["callee"] = ir.FlatSymbolRefAttr.get("ixir_free")
    for call in calls["abort"]:
        with _emptied(call.block):
            if calls["malloc"]:
                mlir.llvm_call("ixir_free_all", [blocks])
            mlir.create("llvm.return", [llvm_constant(0, 32)] if has_status else [])
    for function in mlir.functions(module):
        if function.attributes["sym_name"].value in ("ixir_spend", RESERVE):
            function.erase()
    append(module, bundled(__package__, "interrupts.mlir"))


def _emptied(block: Any) -> Any:
    for operation in list(block.operations)[::-1]:
        operation.erase()
    return ir.InsertionPoint(block)


def function_named(module: Module, name: str) -> Operation:
    return ir.SymbolTable(module.operation)[name].operation


def _callee(call: Operation) -> str | None:
    return str(call.attributes["callee"].value) if "callee" in call.attributes else None


def _on_entry(function: Operation) -> Any:
    return ir.InsertionPoint.at_block_begin(function.regions[0].blocks[0])


def _leave_unless(condition: Handle) -> None:
    mlir.create("cf.assert", [condition], attributes={"msg": ""})


def _frame(words: int) -> Handle:
    """Allocate on the stack."""
    word = ir.TypeAttr.get(mlir.scalar_type(INT64))
    return mlir.value("llvm.alloca", [llvm_constant(words)], ir.Type.parse("!llvm.ptr"), elem_type=word)


def _fill(frame: Handle, words: list[Handle]) -> None:
    for place, word in enumerate(words):
        where = {"rawConstantIndices": ir.DenseI32ArrayAttr.get([place]), "elem_type": ir.TypeAttr.get(word.type)}
        mlir.create("llvm.store", [word, mlir.value("llvm.getelementptr", [frame], frame.type, **where)])
