"""A matrix product as calls of CBLAS's `gemm` or `gemv` on tiles. The shape alone fixes those, and so the bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.kernels.algebra import apply, plus, quotient, unravel
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, Var
from ixir.dialect_emitters.kernels.products import Matrix, Product
from ixir.dialect_emitters.linalg.nests import NestEmitter, memref_type, store
from ixir.dialect_emitters.linalg.scalars import constant, from_index
from ixir.dialect_emitters.mlir import Handle, ir
from ixir.frontend.dtypes import INT32, DType

_PREFIXES = {"float32": "cblas_s", "float64": "cblas_d", "complex64": "cblas_c", "complex128": "cblas_z"}
ROUTINES = {prefix + routine for prefix in _PREFIXES.values() for routine in ("gemm", "gemv")}

_SHARED_MATRICES, _SHARED_VECTOR = 1 << 19, 1 << 17  # multiplications below which threads cost more than they save
_ROW_MAJOR, _AS_IS, _TRANSPOSED = 101, 111, 112
_SIDE = 512  # each tile packs its operands again, so only larger ones are halved to give more threads work
_LINE = 2048
_ENOUGH_TILES = 64
_LANES = 16
_DOTS = 4  # that `gemv` takes in one pass over its vector


class Tiles(NamedTuple):
    height: int
    width: int

    @staticmethod
    def of(product: Product) -> Tiles:
        sides, count = [product.rows.bound, product.columns.bound], math.prod(loop.bound for loop in product.loops)
        # Long lines matter more to a vector's product than many tasks do.
        widest = _LINE if sides[0] == 1 and not product.b.transposed else _SIDE
        unit = _DOTS if sides[0] == 1 and product.b.transposed else _LANES
        while count < _ENOUGH_TILES and math.prod(sides) * product.inner.bound >= _worth_sharing(product):
            if max(sides) < 2 * unit or (count > 1 and max(sides) <= widest):
                break
            longer = sides.index(max(sides))
            sides[longer], count = -(-sides[longer] // (2 * unit)) * unit, 2 * count
        return Tiles(*sides)

    def grid(self, product: Product) -> list[Expr]:
        """How many tasks there are along each of the kernel's loops, its rows and its columns."""
        sides = zip((product.rows, product.columns), self)
        tiles = [quotient(plus(loop.length, side - 1), side) for loop, side in sides]
        return [*(loop.length for loop in product.loops), *tiles]


def task_count(product: Product) -> Expr:
    return _times(Tiles.of(product).grid(product))


def is_large(product: Product) -> Expr:
    """Whether this run has enough work for threads."""
    lengths = [loop.length for loop in (*product.loops, product.rows, product.columns, product.inner)]
    return apply("greater_equal", _times(lengths), Const(_worth_sharing(product)))


def _worth_sharing(product: Product) -> int:
    return _SHARED_VECTOR if product.rows.bound == 1 else _SHARED_MATRICES


def _times(factors: Sequence[Expr]) -> Expr:
    return reduce(lambda a, b: apply("multiply", a, b), factors)


def tile_emitter(
    product: Product, memory: Mapping[Buffer, Handle], call: Callable[[str, list[Handle]], object]
) -> Callable[[Term], None]:
    """What emits one task, given its number."""
    emitter, tiles, dtype = NestEmitter(memory), Tiles.of(product), product.c.buffer.dtype
    alpha, beta = _factor(1, dtype), _factor(0, dtype)
    number = Var(task_count(product), task_count(product).range[1])

    def address(matrix: Matrix, row: Term, column: Term) -> Handle:
        line, along = (column, row) if matrix.transposed else (row, column)
        return _pointer(memory[matrix.buffer], (emitter(matrix.first) + line * matrix.leading + along) * dtype.itemsize)

    def emit(task: Term) -> None:
        emitter.terms[number] = task
        *batch, down, across = map(emitter, unravel(number, tiles.grid(product)))
        emitter.terms.update(zip(product.loops, batch))
        a, b, c = product.a, product.b, product.c
        row, column, zero = down * tiles.height, across * tiles.width, constant(0)
        m = (emitter(product.rows.length) - row).call("minimum", tiles.height)
        n = (emitter(product.columns.length) - column).call("minimum", tiles.width)
        k = emitter(product.inner.length)
        at_a, at_b, at_c = address(a, row, zero), address(b, zero, column), address(c, row, column)
        if product.rows.bound == 1:
            shape = [_AS_IS, n, k] if b.transposed else [_TRANSPOSED, k, n]
            routine, arguments = "gemv", [*shape, alpha, at_b, b.leading, at_a, 1, beta, at_c, 1]
        else:
            shape = [*(_TRANSPOSED if matrix.transposed else _AS_IS for matrix in (a, b)), m, n, k]
            routine, arguments = "gemm", [*shape, alpha, at_a, a.leading, at_b, b.leading, beta, at_c, c.leading]
        call(_PREFIXES[dtype.name] + routine, [*map(_argument, [_ROW_MAJOR, *arguments])])

    return emit


def _argument(item: int | Term | Handle) -> Handle:
    if isinstance(item, int):
        return constant(item, INT32).handle
    return item.convert(INT32).handle if isinstance(item, Term) else item


def _factor(number: int, dtype: DType) -> Handle:
    """CBLAS takes a complex number by its address."""
    if dtype.kind != "c":
        return constant(number, dtype).handle
    memory = mlir.value("memref.alloca", [], memref_type(dtype, 1), **mlir.segments(0, 0))
    store(constant(number, dtype), memory, mlir.index_constant(0))
    return _pointer(memory, constant(0))


def _pointer(memory: Handle, offset: Term) -> Handle:
    start = from_index(mlir.value("memref.extract_aligned_pointer_as_index", [memory], mlir.index_type()))
    return mlir.value("llvm.inttoptr", [(start + offset).handle], ir.Type.parse("!llvm.ptr"))
