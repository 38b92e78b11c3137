"""What the lowerings share: reusing an operation's regions, and working on single elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.linalg.scalars import to_index
from ixir.dialect_emitters.linalg.structured import for_loop
from ixir.dialect_emitters.mlir import Handle, Operation, ir


def inline(operation: Operation, arguments: Sequence[Handle], region: int = 0) -> list[Handle]:
    """Move a region's operations to the insertion point, and give what it returns."""
    block = operation.regions[region].blocks[0]
    for parameter, argument in zip(block.arguments, arguments):
        parameter.replace_all_uses_with(argument)
    *body, terminator = block.operations
    for inner in body:
        ir.InsertionPoint.current.insert(inner.operation.detach_from_parent())
    return list(terminator.operands)


def apply_region(operation: Operation, *elements: Handle) -> Handle:
    """Apply a region on tensors without axes to some elements."""
    return extract(inline(operation, [*map(wrap, elements)])[0])


def wrap(element: Handle) -> Handle:
    return mlir.value("tensor.from_elements", [element], ir.RankedTensorType.get([], element.type))


def extract(tensor: Handle, positions: Sequence[Term] = ()) -> Handle:
    return mlir.value("tensor.extract", [tensor, *map(to_index, positions)], tensor.type.element_type)


def insert(element: Handle, tensor: Handle, positions: Sequence[Term]) -> Handle:
    return mlir.value("tensor.insert", [element, tensor, *map(to_index, positions)], tensor.type)


def nest(
    shape: Sequence[int], carried: Sequence[Handle], body: Callable[[list[Term], list[Handle]], Sequence[Handle]]
) -> list[Handle]:
    """Emit loops over a shape in C order. The body gets the coordinates and what is carried."""
    if not shape:
        return list(body([], list(carried)))

    def iteration(position: Term, state: list[Handle]) -> list[Handle]:
        return nest(shape[1:], state, lambda inner, innermost: body([position, *inner], innermost))

    return list(for_loop(mlir.index_constant(shape[0]), carried, iteration).results)
