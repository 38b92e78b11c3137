"""Loops, loads and stores on plain addresses, in which the routines are written."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu.thresholds import CACHE_LINE
from ixir.dialect_emitters.linalg.scalars import constant, term
from ixir.dialect_emitters.linalg.structured import annotate
from ixir.dialect_emitters.mlir import Handle, Operation, ir
from ixir.frontend.ir.dtypes import INT32, INT64, DType
from ixir.runners.llvm.vector_ops import as_term, shuffle, splat, vector_type, width_of

POINTER, INTEGER = "!llvm.ptr", "i64"
_DYNAMIC_INDEX = -(2**31)  # tells `llvm.getelementptr` that the index is an operand


@dataclass(frozen=True)
class Pointer:
    """The address of a real number. A complex array is read as twice as many of them."""

    handle: Handle
    dtype: DType

    @staticmethod
    def on_stack(count: int, dtype: DType) -> Pointer:
        element, kind = ir.TypeAttr.get(mlir.scalar_type(dtype)), ir.Type.parse(POINTER)
        return Pointer(
            mlir.value("llvm.alloca", [constant(count).handle], kind, elem_type=element, alignment=CACHE_LINE), dtype
        )

    def __add__(self, offset: Term | int) -> Pointer:
        count = constant(offset) if isinstance(offset, int) else offset
        where = {
            "rawConstantIndices": ir.DenseI32ArrayAttr.get([_DYNAMIC_INDEX]),
            "elem_type": ir.TypeAttr.get(mlir.scalar_type(self.dtype)),
        }
        moved = mlir.value("llvm.getelementptr", [self.handle, count.handle], self.handle.type, **where)
        return Pointer(moved, self.dtype)

    def load(self, width: int) -> Term:
        return as_term(mlir.value("llvm.load", [self.handle], self._type(width), alignment=self._size), self.dtype)

    def load_first(self, count: Term, width: int) -> Term:
        """Read only `count` numbers, and fill the rest of the vector with zeros."""
        places = vector_type(width, mlir.scalar_type(INT32))
        series = mlir.value("arith.constant", [], places, value=mlir.dense(np.arange(width, dtype=INT32), places))
        mask = as_term(series, INT32) < as_term(splat(count.convert(INT32).handle, width), INT32)
        operands = [self.handle, mask.handle, zeros(width, self.dtype).handle]
        alignment = ir.IntegerAttr.get(mlir.scalar_type(INT32), self._size)
        return as_term(
            mlir.value("llvm.intr.masked.load", operands, self._type(width), alignment=alignment), self.dtype
        )

    def broadcast(self, width: int) -> Term:
        return rearranged(self.load(1), [0] * width)

    def store(self, vector: Term) -> None:
        mlir.create("llvm.store", [vector.handle, self.handle], attributes={"alignment": self._size})

    def prefetch(self) -> None:
        hints = {"rw": 0, "hint": 3, "cache": 1}  # to be read, and kept in every cache of data
        attributes = {name: ir.IntegerAttr.get(mlir.scalar_type(INT32), hint) for name, hint in hints.items()}
        mlir.create("llvm.intr.prefetch", [self.handle], attributes=attributes)

    @property
    def _size(self) -> int:
        return self.dtype.itemsize

    def _type(self, width: int) -> Any:
        return vector_type(width, mlir.scalar_type(self.dtype))


class Lines(NamedTuple):
    """A matrix in memory: lines that are contiguous, and `leading` real numbers apart."""

    first: Pointer
    leading: Term

    def at(self, line: Term | int, along: Term | int = 0) -> Pointer:
        return self.first + (self.leading * line + along)

    def since(self, line: Term | int, along: Term | int) -> Lines:
        return Lines(self.at(line, along), self.leading)


def zeros(width: int, dtype: DType) -> Term:
    return as_term(splat(constant(0, dtype).handle, width), dtype)


def rearranged(vector: Term, picks: Sequence[int], other: Term | None = None) -> Term:
    """Pick lanes by their positions, which go on into `other`."""
    return as_term(shuffle(vector.handle, (vector if other is None else other).handle, picks), vector.dtype)


def times_i(vector: Term) -> Term:
    """Multiply the complex numbers in a vector by the imaginary unit."""
    width = width_of(vector.handle)
    return rearranged(vector, [pick for real in range(0, width, 2) for pick in (width + real + 1, real)], -vector)


@contextmanager
def function(name: str, types: Sequence[str], dtype: DType) -> Iterator[list[Any]]:
    """Define a function without results. Each argument is a `Pointer` or a `Term`."""
    parsed = [*map(ir.Type.parse, types)]
    with mlir.block(mlir.function(name, parsed, []), parsed) as handles:
        yield [Pointer(x, dtype) if kind == POINTER else term(x, INT64) for x, kind in zip(handles, types)]
        mlir.create("func.return")


@contextmanager
def span(begin: Term | int, end: Term, step: Term | int = 1) -> Iterator[Term]:
    """Build the body of a loop, and get its counter."""
    with mlir.block(_loop(begin, end, step, []), [mlir.scalar_type(INT64)]) as (position,):
        yield term(position, INT64)
        mlir.create("scf.yield")


def accumulate(
    begin: Term | int,
    end: Term,
    step: int,
    totals: Sequence[Term],
    body: Callable[[Term, list[Term]], Sequence[Term]],
    unroll: int = 1,
) -> list[Term]:
    """Build a loop that carries vectors."""
    loop, dtype = _loop(begin, end, step, [x.handle for x in totals], unroll), totals[0].dtype
    with mlir.block(loop, [mlir.scalar_type(INT64), *(x.handle.type for x in totals)]) as (position, *carried):
        mlir.create("scf.yield", [x.handle for x in body(term(position, INT64), [as_term(x, dtype) for x in carried])])
    return [as_term(x, dtype) for x in loop.results]


@contextmanager
def when(condition: Term) -> Iterator[None]:
    with mlir.block(mlir.create("scf.if", [condition.handle], regions=2)):
        yield
        mlir.create("scf.yield")


def _loop(begin: Term | int, end: Term, step: Term | int, carried: Sequence[Handle], unroll: int = 1) -> Operation:
    limits = [end.like(limit).handle for limit in (begin, end, step)]
    loop = mlir.create("scf.for", [*limits, *carried], [x.type for x in carried], regions=1)
    unrolling = f"count = {unroll} : i32" if unroll > 1 else "disable = true"
    annotate(loop, f"isVectorized = true, unroll = <{unrolling}>")
    return loop
