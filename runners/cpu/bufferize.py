"""From tensors to buffers. Every shape is static, so no loop needs to allocate."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.cpu.thresholds import STACK_BUFFER
from ixir.dialect_emitters.linalg.scalars import from_index
from ixir.dialect_emitters.linalg.structured import generic, if_else
from ixir.dialect_emitters.mlir import Handle, Module, Operation, ir
from ixir.runners.cpu import interrupts
from ixir.runners.pipeline import Stage


def _body(module: Module) -> Any:
    return interrupts.function_named(module, "main").regions[0].blocks[0]


def _operations(module: Module) -> list[Operation]:
    return [view.operation for view in _body(module).operations]


def _terminator(block: Any) -> Operation:
    return block.operations[len(block.operations) - 1]


def _inline(module: Module) -> None:
    """Leave only `@main`, so that an early exit is a return."""
    if len(mlir.operations(module, "func.func")) > 1:
        mlir.run_passes(module, ["inline", "symbol-dce"])


def prepare_arguments(module: Module) -> None:
    """Keep the caller's arrays from being updated. Make empty ones vectors, since only those have static strides."""
    main, body = interrupts.function_named(module, "main"), _body(module)
    end = _terminator(body)

    def flat(kind: Any) -> Any:
        return ir.RankedTensorType.get([0], kind.element_type)

    with ir.InsertionPoint.at_block_begin(body):
        for argument in body.arguments:
            if 0 in argument.type.shape:
                argument.replace_all_uses_with(mlir.value("tensor.empty", [], argument.type))
                argument.set_type(flat(argument.type))
        for place, output in enumerate(list(end.operands)):
            if 0 in output.type.shape:
                end.operands[place] = mlir.value("tensor.empty", [], flat(output.type))
    signature = ir.FunctionType.get([x.type for x in body.arguments], [x.type for x in end.operands])
    main.attributes["function_type"] = ir.TypeAttr.get(signature)
    if body.arguments:
        main.attributes["arg_attrs"] = mlir.attribute(({"bufferization.writable": False},) * len(body.arguments))


def unwrap_scalars(module: Module) -> None:
    """Compute scalars outside `linalg`. The analysis of aliases takes more than linear time in the tensors."""
    for operation in mlir.operations(module, "linalg.generic"):
        if any(isinstance(x.type, ir.RankedTensorType) and x.type.rank for x in operation.operands):
            continue
        block = operation.regions[0].blocks[0]
        *inner, end = block.operations
        with ir.InsertionPoint(operation), operation.location:
            for element, given in zip(block.arguments, operation.operands):
                is_bare = given.type == element.type
                element.replace_all_uses_with(given if is_bare else mlir.value("tensor.extract", [given], element.type))
            for step in inner:
                step.move_before(operation)
            for result, item in zip(operation.results, end.operands):
                result.replace_all_uses_with(mlir.value("tensor.from_elements", [item], result.type))
        operation.erase()


def _carry_in_place(module: Module) -> None:
    """End each trip with every carried array back in its first buffer, so that the body's own are free again.

    Bufferization gives the loop sole use of those buffers, and yields none of them in another's place.
    """
    for loop in mlir.operations(module, "scf.for", "scf.while"):
        block = loop.regions[len(loop.regions) - 1].blocks[0]
        end = _terminator(block)
        homes = list(loop.operands)[len(loop.operands) - len(end.operands) :]
        for place, (home, last) in enumerate(zip(homes, list(end.operands))):
            if isinstance(home.type, ir.MemRefType):
                with ir.InsertionPoint(end), loop.location:
                    if_else(_differ(home, last), [], partial(_copy, last, home))
                end.operands[place] = home


def _differ(first: Handle, second: Handle) -> Handle:
    def description(buffer: Handle) -> list[Handle]:
        types = [ir.MemRefType.get([], buffer.type.element_type), *[mlir.index_type()] * (1 + 2 * buffer.type.rank)]
        _, *layout = mlir.create("memref.extract_strided_metadata", [buffer], types).results
        return [mlir.address(buffer), *layout]

    unequal = (from_index(a).not_equal(from_index(b)) for a, b in zip(description(first), description(second)))
    return reduce(lambda a, b: a | b, unequal).handle


def _copy(source: Handle, target: Handle) -> None:
    dims = [ir.AffineDimExpr.get(axis) for axis in range(source.type.rank)]
    generic([(source, dims)], (target, dims), [False] * len(dims), lambda elements, _: elements[0])


def copies_as_loops(module: Module) -> None:
    """Replace each `memref.copy`, since a strided one would call a runtime library that the wheel lacks."""
    for copy in mlir.operations(module, "memref.copy"):
        with ir.InsertionPoint(copy), copy.location:
            _copy(*copy.operands)
        copy.erase()


def _hoist_allocations(module: Module) -> None:
    for outermost in _operations(module):
        if outermost.name.startswith("scf."):
            for allocation in mlir.operations(outermost, "memref.alloc"):
                allocation.move_before(outermost)


def _free(module: Module) -> None:
    """Free each allocation after the last operation of `@main` that uses anything which may alias it."""
    sources: dict[Handle, set[Handle]] = {}
    last_users: dict[Handle, Operation] = {}
    for operation in _operations(module):
        used = {operation.result} if operation.name == "memref.alloc" else set()
        operands = (operand for inner in mlir.operations(operation) for operand in inner.operands)
        used.update(source for operand in operands for source in sources.get(operand, ()))
        last_users.update(dict.fromkeys(used, operation))
        sources.update((result, used) for result in operation.results if isinstance(result.type, ir.MemRefType))
    for allocation, user in last_users.items():
        with ir.InsertionPoint.after(user), user.location:
            mlir.create("memref.dealloc", [allocation])


BUFFERIZE = [
    Stage("inline", _inline),
    Stage("arguments", prepare_arguments),
    Stage("scalars", unwrap_scalars),
    Stage(
        "bufferize",
        [
            "canonicalize",
            "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops"
            " function-boundary-type-conversion=identity-layout-map}",
            "buffer-results-to-out-params{modify-public-functions}",
            "canonicalize",
        ],
    ),
    Stage("carry in place", _carry_in_place),
    Stage("hoist", _hoist_allocations),
    Stage("stack", ["canonicalize", f"func.func(promote-buffers-to-stack{{max-alloc-size-in-bytes={STACK_BUFFER}}})"]),
    Stage("free", _free),
    Stage("copies", copies_as_loops),
    Stage("views", ["expand-strided-metadata"]),
    Stage("progress", interrupts.report_progress),
]
