"""Operations on vectors, for the stages that make loops work on several elements at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu.thresholds import CACHE_LINE
from ixir.dialect_emitters.linalg.scalars import ScalarMachine, term
from ixir.dialect_emitters.linalg.structured import annotate, if_else, range_loop
from ixir.dialect_emitters.mlir import DYNAMIC, Handle, ir
from ixir.frontend.ir.dtypes import DType


def vector_type(width: int, element: Any) -> Any:
    return ir.VectorType.get([width], element)


def width_of(vector: Handle) -> int:
    return int(vector.type.shape[0])


def splat(scalar: Handle, width: int) -> Handle:
    return mlir.value("vector.broadcast", [scalar], vector_type(width, scalar.type))


def series(width: int) -> Handle:
    """Emit the indices 0, 1, 2 and so on."""
    kind = vector_type(width, mlir.index_type())
    return mlir.value("arith.constant", [], kind, value=mlir.dense(np.arange(width, dtype=np.int64), kind))


def shuffle(first: Handle, second: Handle, picks: Iterable[int]) -> Handle:
    mask = list(picks)
    return mlir.value("vector.shuffle", [first, second], vector_type(len(mask), first.type.element_type), mask=mask)


def lane(vector: Handle, number: int) -> Handle:
    return mlir.value("vector.extract", [vector], vector.type.element_type, static_position=[number])


def arith(name: str, left: Handle, right: Handle | int) -> Handle:
    return mlir.value(
        f"arith.{name}", [left, mlir.index_constant(right) if isinstance(right, int) else right], left.type
    )


def across(kind: str, flags: Handle) -> Handle:
    """Emit the "and" or the "or" of all the lanes."""
    combining = ir.Attribute.parse(f"#vector.kind<{kind}>")
    return mlir.value("vector.reduction", [flags], flags.type.element_type, kind=combining)


def load(memory: Handle, first: Handle, width: int) -> Handle:
    return mlir.value("vector.load", [memory, first], vector_type(width, memory.type.element_type))


def _narrowed(memory: Handle, positions: Handle) -> Handle:
    """Cast positions to 32 bits where they fit. LLVM then does the arithmetic behind them in 32 bits too."""
    integer = ir.IntegerType.get_signless(32 if memory.type.shape[0] < 2**31 else 64)
    return mlir.value("arith.index_cast", [positions], vector_type(width_of(positions), integer))


def _assembled(memory: Handle, positions: Iterable[Handle]) -> Handle:
    """Emit one load a lane, which on many processors is faster than the gather instruction."""
    items = [mlir.value("memref.load", [memory, position], memory.type.element_type) for position in positions]
    return mlir.value("vector.from_elements", items, vector_type(len(items), memory.type.element_type))


def stream(vector: Handle, memory: Handle, first: Handle) -> None:
    """Store past the caches, which spares reading what is overwritten. Only an aligned address allows that."""
    base = mlir.address(memory)
    address = arith("addi", base, arith("muli", first, memory.type.element_type.width // 8))
    pair = [arith("andi", address, CACHE_LINE - 1), as_index(0)]

    def store(**attributes: Any) -> None:
        mlir.create("vector.store", [vector, memory, first], attributes=attributes)

    is_aligned = mlir.value("arith.cmpi", pair, ir.IntegerType.get_signless(1), predicate=0)
    if_else(is_aligned, [], lambda: store(nontemporal=True, alignment=CACHE_LINE), store)


def gather(memory: Handle, positions: Handle) -> Handle:
    narrow = _narrowed(memory, positions)
    places = (lane(narrow, number) for number in range(width_of(narrow)))
    return _assembled(memory, (mlir.value("arith.index_castui", [place], mlir.index_type()) for place in places))


def are_neighbours(memory: Handle, positions: Handle) -> Handle:
    width, first = width_of(positions), lane(positions, 0)
    pair = [_narrowed(memory, x) for x in (positions, arith("addi", splat(first, width), series(width)))]
    flags = vector_type(width, ir.IntegerType.get_signless(1))
    return across("and", mlir.value("arith.cmpi", pair, flags, predicate=0))


def load_or_gather(memory: Handle, positions: Handle) -> Handle:
    """Emit one load where the positions turn out to be neighbours, as most are in a roll or a padding."""
    width, first = width_of(positions), lane(positions, 0)
    return if_else(
        are_neighbours(memory, positions),
        [vector_type(width, memory.type.element_type)],
        lambda: [load(memory, first, width)],
        lambda: [gather(memory, positions)],
    ).result


def loop(
    begin: Handle,
    end: Handle,
    step: int,
    carried: Sequence[Handle],
    body: Callable[[Handle, list[Handle]], list[Handle]],
) -> list[Handle]:
    """Emit a loop that LLVM leaves as it is."""
    operation = range_loop([begin, end, mlir.index_constant(step)], carried, body)
    annotate(operation, "isVectorized = true, unroll = <disable = true>")
    return list(operation.results)


class _VectorMachine(ScalarMachine):
    def __init__(self, width: int) -> None:
        self._width = width

    def type_of(self, dtype: DType) -> Any:
        return vector_type(self._width, mlir.scalar_type(dtype))

    def constant(self, value: np.generic) -> Handle:
        return splat(super().constant(value), self._width)


def _is_vector(handle: Handle) -> bool:
    return isinstance(handle.type, ir.VectorType)


def as_term(handle: Handle, dtype: DType) -> Term:
    """Return a scalar or a vector as a term."""
    return Term(_VectorMachine(width_of(handle)), handle, dtype) if _is_vector(handle) else term(handle, dtype)


def in_any_lane(flags: Term) -> Handle:
    return across("or", flags.handle) if _is_vector(flags.handle) else flags.handle


def rarely(needed: Term, unusual: Callable[[], Term], usual: Term) -> Term:
    """Emit `needed.where(unusual(), usual)`, with the unusual work skipped unless some lane needs it."""
    chosen = if_else(
        in_any_lane(needed),
        [usual.handle.type],
        lambda: [needed.where(unusual(), usual).handle],
        lambda: [usual.handle],
    )
    return as_term(chosen.result, usual.dtype)


def lane_by_lane(function: Callable[..., Term], x: Term, *others: Term) -> Term:
    """Apply a function of scalars in a loop over the lanes, so that its code is there once."""
    if not _is_vector(x.handle):
        return function(x, *others)

    def step(number: Handle, carried: list[Handle]) -> list[Handle]:
        kind, vectors = mlir.scalar_type(x.dtype), [*carried, *(other.handle for other in others)]
        items = (mlir.value("vector.extract", [each, number], kind, static_position=[DYNAMIC]) for each in vectors)
        operands = [function(*(term(item, x.dtype) for item in items)).handle, *carried, number]
        return [mlir.value("vector.insert", operands, x.handle.type, static_position=[DYNAMIC])]

    return as_term(loop(as_index(0), as_index(width_of(x.handle)), 1, [x.handle], step)[0], x.dtype)


def is_flat(memory: Handle) -> bool:
    kind = memory.type
    return bool(kind.rank == 1 and kind.has_static_shape and kind == ir.MemRefType.get(kind.shape, kind.element_type))


class StridedMemref(NamedTuple):
    """What a `memref.reinterpret_cast` of flat memory selects. A size is an int where it is static."""

    memory: Handle
    first: Handle | int
    sizes: tuple[Handle | int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def of(operand: Handle) -> StridedMemref | None:
        if not isinstance(operand, ir.OpResult) or (cast := operand.owner.operation).name != "memref.reinterpret_cast":
            return None
        memory, *rest = cast.operands
        dynamic, strides = iter(rest), tuple(cast.attributes["static_strides"])
        if not is_flat(memory) or DYNAMIC in strides:
            return None
        static = [*cast.attributes["static_offsets"], *cast.attributes["static_sizes"]]
        first, *sizes = (next(dynamic) if number == DYNAMIC else number for number in static)
        return StridedMemref(memory, first, tuple(sizes), strides)

    def position(self, *coordinates: Handle) -> Handle:
        total = as_index(self.first)
        for coordinate, stride in zip(coordinates, self.strides):
            total = arith("addi", total, coordinate if stride == 1 else arith("muli", coordinate, stride))
        return total

    def read(self, start: Handle, width: int) -> Handle:
        first, (stride,) = self.position(start), self.strides
        if stride == 1:
            return load(self.memory, first, width)
        if stride == -1:
            backwards = load(self.memory, arith("subi", first, width - 1), width)
            return shuffle(backwards, backwards, reversed(range(width)))
        return _assembled(self.memory, (arith("addi", first, number * stride) for number in range(width)))

    def scatter(self, vector: Handle, start: Handle) -> None:
        first, (stride,) = self.position(start), self.strides
        for number in range(width_of(vector)):
            mlir.create("memref.store", [lane(vector, number), self.memory, arith("addi", first, number * stride)])


def as_index(number: Handle | int) -> Handle:
    return mlir.index_constant(number) if isinstance(number, int) else number
