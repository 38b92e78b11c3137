"""The product of two matrices, block by block, after Goto and van de Geijn.

A block of `b` is packed into panels that stay in the second cache, and each strip of rows of `a` passes over them all.
A complex product is a real one of twice the depth and width: each row of `b` is followed by `1j` times that row.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu.products import Routine
from ixir.dialect_emitters.cpu.thresholds import (
    CACHE_LINE,
    GEMM_BLOCK,
    GEMM_DEPTH,
    GEMM_FEW_STRIPS,
    GEMM_LINES_AHEAD,
    GEMM_NEAR,
    GEMM_PACKED_STRIPS,
)
from ixir.dialect_emitters.linalg.scalars import constant
from ixir.frontend.ir.dtypes import INT64, component
from ixir.runners.cpu.blas.pointers import Lines, Pointer, rearranged, span, times_i, when
from ixir.runners.cpu.blas.tiles import ROWS, STRIP, Panel

_PACKED_ROWS = GEMM_PACKED_STRIPS * ROWS  # of a transposed `a`
_PITCH = GEMM_DEPTH + 16  # of those rows. A power of two would crowd them into few sets of the cache
_FEW_ROWS = GEMM_FEW_STRIPS * ROWS
_SQUARE = 4  # real numbers in a line of what is transposed at a time
STACK_BYTES = GEMM_BLOCK + _PACKED_ROWS * _PITCH * 8  # roughly

# Takes a piece of a matrix, after its row and its first column.
Take: TypeAlias = Callable[[Term, Term, Term], None]


def multiply(routine: Routine, m: Term, n: Term, k: Term, a: Lines, b: Lines, c: Lines, reach: Term) -> None:
    dtype, parts = component(routine.dtype), routine.parts
    panel, panels = (
        Panel.of(dtype),
        Pointer.on_stack(GEMM_BLOCK // dtype.itemsize // GEMM_DEPTH * (GEMM_DEPTH + 1), dtype),
    )
    packed_rows = Lines(Pointer.on_stack(_PACKED_ROWS * _PITCH, dtype), constant(_PITCH))
    one = constant(1)

    deepest, widest = constant(GEMM_DEPTH // parts), constant(GEMM_BLOCK // routine.dtype.itemsize // GEMM_DEPTH)
    if not routine.b_transposed:
        # For a few rows, reading `b` takes most of the time, and longer lines read faster.
        is_flat = (m <= _FEW_ROWS) & (b.leading * dtype.itemsize > GEMM_NEAR)
        deepest, widest = is_flat.where(deepest / 8, deepest), is_flat.where(widest * 4, widest)

    # An empty sum still takes one block, which writes the zeros.
    with span(0, n, widest) as column, span(0, k.call("maximum", 1), deepest) as inner:
        columns, depth = (n - column).call("minimum", widest), (k - inner).call("minimum", deepest)
        real_columns, real_depth, adds = columns * parts, depth * parts, (inner > 0).convert(INT64)

        def pack_b(row: Term, start: Term, piece: Term) -> None:
            place = panels + (panel.start(start, real_depth) + row * (parts * panel.width))
            place.store(piece)
            if parts == 2:
                (place + panel.width).store(times_i(piece))

        def pack_a(row: Term, start: Term, piece: Term) -> None:
            packed_rows.at(row, start).store(piece)

        def strips(rows: Term, left: Lines, along: Term, top: Term) -> None:
            with span(0, rows, ROWS) as row:
                needed = ((reach - column + top + row + (ROWS - 1)) * parts + (panel.width - 1)) & -panel.width
                width = needed.call("maximum", 0).call("minimum", real_columns)
                sizes = (rows - row).call("minimum", ROWS), width, real_depth
                operands = (*sizes, *left.since(row, 0), along, panels, *c.since(top + row, column * parts), adds)
                mlir.call(STRIP, [x.handle for x in operands])

        if routine.b_transposed:
            filled = panel.covered(real_columns)
            _read_columns(b.since(column, inner * parts), columns, depth, filled, parts, pack_b)
        else:
            _read_rows(b.since(inner, column * parts), depth, real_columns, panel.width, pack_b)
        if routine.a_transposed:
            # Short lines of real numbers lie close enough together to be read where they are.
            is_near = a.leading * dtype.itemsize <= (GEMM_NEAR if parts == 1 else -1)
            with when(is_near):
                strips(m, Lines(a.at(inner), one), a.leading, constant(0))
            with span(0, is_near.where(0, m), _PACKED_ROWS) as top:
                rows = (m - top).call("minimum", _PACKED_ROWS)
                _read_columns(a.since(inner, top * parts), depth, rows, real_depth, parts, pack_a)
                strips(rows, packed_rows, one, top)
        else:
            strips(m, a.since(0, inner * parts), one, constant(0))


def _read_rows(block: Lines, count: Term, length: Term, width: int, take: Take) -> None:
    """Hand over `count` lines of `length` real numbers, in pieces of `width`."""
    whole = length & -width
    with span(0, count) as line:
        with span(0, whole, width) as start:
            for offset in range(0, width, CACHE_LINE // block.first.dtype.itemsize):
                block.at(line + GEMM_LINES_AHEAD, start + offset).prefetch()
            take(line, start, block.at(line, start).load(width))
        with when(whole < length):
            take(line, whole, block.at(line, whole).load_first(length - whole, width))


def _read_columns(block: Lines, count: Term, length: Term, filled: Term, parts: int, take: Take) -> None:
    """Hand over the transpose of `count` lines of `length` elements. The last repeats, to fill `filled` columns."""
    side = _SQUARE // parts
    whole = length & -side
    with span(0, filled, _SQUARE) as start:
        lines = [block.at((start / parts + number).call("minimum", count - 1)) for number in range(side)]
        with span(0, length * parts, CACHE_LINE // block.first.dtype.itemsize) as at:
            for number in range(side):
                block.at(start / parts + (GEMM_LINES_AHEAD + number), at).prefetch()
        with span(0, whole, side) as at:
            square = [(line + at * parts).load(_SQUARE) for line in lines]
            for number, piece in enumerate(_transposed(square, parts)):
                take(at + number, start, piece)
        with span(whole, length) as at:
            square = [rearranged((line + at * parts).load(parts), [*range(parts)] * side) for line in lines]
            take(at, start, _transposed(square, parts)[0])


def _transposed(square: list[Term], parts: int) -> list[Term]:
    """Riffle the lines until each holds what was a column."""
    riffle = [start + at + part for at in range(0, _SQUARE, parts) for start in (0, _SQUARE) for part in range(parts)]
    for _ in range(len(square).bit_length() - 1):
        pairs = zip(square, square[len(square) // 2 :])
        square = [rearranged(x, picks, y) for x, y in pairs for picks in (riffle[:_SQUARE], riffle[_SQUARE:])]
    return square
