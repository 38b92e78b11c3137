"""Complex numbers on vectors. A vector holds their parts in turn, as memory does, and LLVM cancels the shuffles."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.linalg.structured import if_else
from ixir.dialect_emitters.mlir import Handle, Operation, ir
from ixir.runners.llvm.vector_ops import (
    StridedMemref,
    are_neighbours,
    arith,
    lane,
    shuffle,
    splat,
    vector_type,
    width_of,
)

OPERATIONS = {"complex.re", "complex.im", "complex.create", "arith.select"}


def is_complex(kind: Any) -> bool:
    return isinstance(kind, ir.ComplexType)


def joined(real: Handle, imag: Handle) -> Handle:
    width = width_of(real)
    return shuffle(real, imag, (number + start for number in range(width) for start in (0, width)))


def _part(vector: Handle, number: int) -> Handle:
    return shuffle(vector, vector, range(number, width_of(vector), 2))


def parts_of(scalar: Handle) -> list[Handle]:
    return [mlir.value(name, [scalar], scalar.type.element_type) for name in ("complex.re", "complex.im")]


def repeated(scalar: Handle, width: int) -> Handle:
    return joined(*(splat(part, width) for part in parts_of(scalar)))


def on_vectors(operation: Operation, operands: list[Handle]) -> Handle:
    """Emit one of the `OPERATIONS`."""
    if operation.name == "complex.create":
        return joined(*operands)
    if operation.name != "arith.select":
        return _part(operands[0], operation.name == "complex.im")
    choice, *sides = operands
    pairs = ([_part(side, number) for side in sides] for number in range(2))
    return joined(*(mlir.value("arith.select", [choice, *pair], pair[0].type) for pair in pairs))


def additions(body: list[Operation], old: Handle) -> list[Operation] | None:
    """Return the operations from an old total to the new, additions first, if they are a sum in any order."""
    made = body[-1].operands[0].owner
    parts = [use.owner.operation for use in old.uses]
    if getattr(made, "name", None) != "complex.create" or len(parts) != 2:
        return None
    adds: list[Any] = [getattr(part.owner, "operation", None) for part in made.operands]
    for add, name in zip(adds, ("complex.re", "complex.im")):
        if add is None or add.name != "arith.addf" or "reassoc" not in str(add.attributes["fastmath"]):
            return None
        if not any(part.name == name and part.result == add.operands[0] for part in parts):
            return None
    chain = [*adds, *parts, made.operation]
    return chain if all(len(list(operation.result.uses)) == 1 for operation in chain) else None


def _assembled(memory: Handle, positions: Iterable[Handle]) -> Handle:
    kind = memory.type.element_type
    parts = [part for at in positions for part in parts_of(mlir.value("memref.load", [memory, at], kind))]
    return mlir.value("vector.from_elements", parts, vector_type(len(parts), kind.element_type))


def read(view: StridedMemref, start: Handle, width: int) -> Handle:
    first, (stride,) = view.position(start), view.strides
    if stride == 1:
        return _load(view.memory, first, width)
    return _assembled(view.memory, (arith("addi", first, number * stride) for number in range(width)))


def load_or_gather(memory: Handle, positions: Handle) -> Handle:
    width = width_of(positions)
    return if_else(
        are_neighbours(memory, positions),
        [vector_type(2 * width, memory.type.element_type.element_type)],
        lambda: [_load(memory, lane(positions, 0), width)],
        lambda: [_assembled(memory, (lane(positions, number) for number in range(width)))],
    ).result


def _load(memory: Handle, first: Handle, width: int) -> Handle:
    real = memory.type.element_type.element_type
    return mlir.value("llvm.load", [_pointer(memory, first)], vector_type(2 * width, real), alignment=real.width // 8)


def write(vector: Handle, memory: Handle, first: Handle) -> None:
    alignment = vector.type.element_type.width // 8
    mlir.create("llvm.store", [vector, _pointer(memory, first)], attributes={"alignment": alignment})


def _pointer(memory: Handle, position: Handle) -> Handle:
    """No vector has complex elements, so `vector.load` cannot reach them."""
    size = memory.type.element_type.element_type.width // 4
    address = arith("addi", mlir.address(memory), arith("muli", position, size))
    word = mlir.value("arith.index_cast", [address], ir.IntegerType.get_signless(64))
    return mlir.value("llvm.inttoptr", [word], ir.Type.parse("!llvm.ptr"))
