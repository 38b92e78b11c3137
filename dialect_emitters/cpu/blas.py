"""A matrix product as calls of `gemm` or `gemv` on tiles, which threads share. The runner supplies the routines."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.nests import NestEmitter
from ixir.dialect_emitters.cpu.products import Matrix, Product, Routine
from ixir.dialect_emitters.cpu.threads import least_shared
from ixir.dialect_emitters.kernels.algebra import apply, plus, quotient, scaled, times, unravel
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, Var, volume
from ixir.dialect_emitters.linalg.scalars import constant, from_index
from ixir.dialect_emitters.linalg.structured import if_else
from ixir.dialect_emitters.mlir import Handle, ir


class Tiles(NamedTuple):
    """The sides of the part of a product's result that one task computes."""

    height: Expr
    width: Expr

    @staticmethod
    def of(product: Product) -> Tiles:
        sides, count = [product.rows.bound, product.columns.bound], volume(product.loops)
        # Long lines matter more to a vector's product than many tasks do.
        widest = thresholds.PRODUCT_LINE if sides[0] == 1 and not product.b.transposed else thresholds.PRODUCT_SIDE
        unit = thresholds.GEMV_PASS if sides[0] == 1 and product.b.transposed else thresholds.PRODUCT_GRAIN
        while count < thresholds.PRODUCT_TASKS and math.prod(sides) * product.inner.bound >= least_shared(product):
            if max(sides) < 2 * unit or (count > 1 and max(sides) <= widest):
                break
            longer = sides.index(max(sides))
            sides[longer], count = -(-sides[longer] // (2 * unit)) * unit, 2 * count
        height: Expr = Const(sides[0])
        width: Expr = Const(sides[1])
        if not product.rows.is_static:
            height = _even_side(product.rows, widest, unit, 2)
        if not product.columns.is_static:
            width = _even_side(product.columns, widest, unit, 2 if product.rows.bound < 2 * unit else 1)
        return Tiles(height, apply("minimum", width, Const(thresholds.SYMMETRIC_STRIP)) if product.symmetric else width)

    def grid(self, product: Product) -> list[Expr]:
        """Return how many tasks there are along each of the kernel's loops, its rows and its columns."""
        sides = zip((product.rows, product.columns), self)
        tiles = [apply("floor_divide", plus(loop.length, side, -1), side) for loop, side in sides]
        return [*(loop.length for loop in product.loops), *tiles]


def _even_side(loop: Var, widest: int, unit: int, fewest: int) -> Expr:
    """Return the side of tiles that share a run-time length evenly."""
    if loop.length.free or (fewest == 1 and loop.bound <= widest):
        return Const(min(widest, loop.bound))
    tiles = apply("maximum", quotient(plus(loop.length, widest - 1), widest), Const(fewest))
    units = apply("floor_divide", plus(quotient(plus(loop.length, unit - 1), unit), tiles, -1), tiles)
    return scaled(apply("maximum", units, Const(1)), unit)


def task_count(product: Product) -> Expr:
    return times(Tiles.of(product).grid(product))


def tile_emitter(
    product: Product, memory: Mapping[Buffer, Handle], call: Callable[[str, list[Handle]], object]
) -> Callable[[Term], None]:
    """Return a function that emits one task, given its number."""
    emitter, tiles, dtype = NestEmitter(memory), Tiles.of(product), product.c.buffer.dtype
    number = Var(task_count(product), task_count(product).range[1])

    def address(matrix: Matrix, row: Term, column: Term) -> Handle:
        line, along = (column, row) if matrix.transposed else (row, column)
        offset = emitter(matrix.first) + line * emitter(matrix.leading) + along
        return _pointer(memory[matrix.buffer], offset * dtype.itemsize)

    def emit(task: Term) -> None:
        emitter.terms[number] = task
        *batch, down, across = map(emitter, unravel(number, tiles.grid(product)))
        emitter.terms.update(zip(product.loops, batch))
        a, b, c = product.a, product.b, product.c
        height, width = map(emitter, tiles)
        row, column, zero = down * height, across * width, constant(0)
        m = (emitter(product.rows.length) - row).call("minimum", height)
        if product.symmetric:
            skipped = (column - row).call("maximum", 0).call("minimum", m)
            row, m = row + skipped, m - skipped
        n = (emitter(product.columns.length) - column).call("minimum", width)
        k = emitter(product.inner.length)
        operands = [size.handle for size in (m, n, k)]
        for matrix, corner in ((a, (row, zero)), (b, (zero, column)), (c, (row, column))):
            operands += address(matrix, *corner), emitter(matrix.leading).handle
        operands.append((row - column + 1 if product.symmetric else n).handle)

        def multiply() -> None:
            call(Routine.of(product).name, operands)

        if product.symmetric:
            if_else((m > 0).handle, [], multiply)
        else:
            multiply()

    return emit


def _pointer(memory: Handle, offset: Term) -> Handle:
    start = from_index(mlir.address(memory))
    return mlir.value("llvm.inttoptr", [(start + offset).handle], ir.Type.parse("!llvm.ptr"))
