"""The innermost part of a matrix product: a tile of the result, whose sums stay in registers."""

from __future__ import annotations

from typing import NamedTuple

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu.thresholds import CACHE_LINE
from ixir.dialect_emitters.linalg.scalars import constant
from ixir.dialect_emitters.linalg.structured import if_else
from ixir.frontend.ir.dtypes import DType
from ixir.runners.cpu.blas.pointers import INTEGER, POINTER, Lines, Pointer, accumulate, function, span, when, zeros
from ixir.runners.llvm import processor
from ixir.runners.llvm.vector_ops import as_term

ROWS = 6
STRIP = "ixir_strip"
# Rows, columns and depth; `a` with its steps down and along; the panels; `c` as `Lines`; whether to add to `c`.
STRIP_TYPES = (*[INTEGER] * 3, POINTER, INTEGER, INTEGER, POINTER, POINTER, INTEGER, INTEGER)
_HEIGHTS = (2, 4, ROWS)
_TILE_TYPES = STRIP_TYPES[1:]  # with no columns


class Panel(NamedTuple):
    """The columns of `b` that one tile takes. With `ROWS` rows, their sums fill three quarters of the registers."""

    lanes: int
    vectors: int

    @staticmethod
    def of(dtype: DType) -> Panel:
        kind = processor.vectors()
        return Panel(kind.bits // 8 // dtype.itemsize, kind.registers // 8)

    @property
    def width(self) -> int:
        return self.lanes * self.vectors

    def start(self, column: Term, depth: Term) -> Term:
        """Return where a column begins among packed panels. A spare row keeps them from sharing sets of the cache."""
        return (column & -self.width) * (depth + 1) + (column & (self.width - 1))

    def covered(self, columns: Term) -> Term:
        """Return how many columns the tiles compute.

        More than half a panel takes a whole one, and less takes vectors.
        """
        unit = ((columns & (self.width - 1)) > self.width // 2).where(constant(self.width), self.lanes)
        return (columns + (unit - 1)) & -unit


def define_strip(dtype: DType) -> None:
    """Define the function that multiplies up to `ROWS` rows of `a` by packed panels of `b`."""
    panel = Panel.of(dtype)
    for height in _HEIGHTS:
        for vectors in (1, panel.vectors):
            _define_tile(height, vectors, dtype)
    with function(STRIP, STRIP_TYPES, dtype) as (rows, columns, depth, a, down, along, panels, *c, adds):
        target, spare = Lines(*c), Lines(Pointer.on_stack(ROWS * panel.width, dtype), constant(panel.width))

        def tile(vectors: int, column: Term, result: Lines, adds: Term) -> None:
            operands = [
                x.handle for x in (rows, depth, a, down, along, panels + panel.start(column, depth), *result, adds)
            ]
            for height in _HEIGHTS:
                with when(((rows + 1) & -2).equal(height)):
                    mlir.call(_name(height, vectors), operands)

        whole = columns & -panel.width
        with span(0, whole, panel.width) as column:
            tile(panel.vectors, column, target.since(0, column), adds)
        with when(whole < columns):
            rest, covered = columns - whole, panel.covered(columns) - whole
            with when(covered.equal(panel.width)):
                tile(panel.vectors, whole, spare, constant(0))
            with span(0, covered & (panel.width - 1), panel.lanes) as column:
                tile(1, whole + column, spare.since(0, column), constant(0))
            for begin, end, lanes in ((0, rest & -4, 4), (rest & -4, rest, 1)):
                with span(begin, end, lanes) as column, span(0, rows) as row:
                    _put([target.at(row, whole + column)], [spare.at(row, column).load(lanes)], adds, lanes)


def _name(height: int, vectors: int) -> str:
    return f"tile_{height}x{vectors}"


def _define_tile(height: int, vectors: int, dtype: DType) -> None:
    panel = Panel.of(dtype)
    lanes = panel.lanes
    with function(_name(height, vectors), _TILE_TYPES, dtype) as (rows, depth, a, down, along, b, *c, adds):
        # Of an odd number of rows, the last is done twice.
        numbers = [*map(constant, range(height - 1)), rows - 1]
        places = [Lines(*c).at(number, vector * lanes) for number in numbers for vector in range(vectors)]
        for place in places[:: min(vectors, CACHE_LINE // dtype.itemsize // lanes)]:
            place.prefetch()

        def multiply(down: Term, along: Term, unroll: int = 1) -> None:
            sources = [a + down * number for number in numbers]

            def step(k: Term, sums: list[Term]) -> list[Term]:
                row, old = b + k * panel.width, iter(sums)
                right = [(row + vector * lanes).load(lanes) for vector in range(vectors)]
                left = ((source + k * along).broadcast(lanes) for source in sources)
                return [x.call("multiply_add", y, next(old)) for x in left for y in right]

            _put(places, accumulate(0, depth, 1, [zeros(lanes, dtype)] * len(places), step, unroll), adds, lanes)

        if (height, vectors) != (ROWS, panel.vectors):
            return multiply(down, along)
        # One of the steps is 1. The largest tile has no registers to spare for both.
        one = constant(1)
        if_else(along.equal(1).handle, [], lambda: multiply(down, one, 4), lambda: multiply(one, along, 2))


def _put(places: list[Pointer], sums: list[Term], adds: Term, lanes: int) -> None:
    totals = if_else(
        adds.not_equal(0).handle,
        [x.handle.type for x in sums],
        lambda: [(place.load(lanes) + x).handle for place, x in zip(places, sums)],
        lambda: [x.handle for x in sums],
    )
    for place, total in zip(places, totals.results):
        place.store(as_term(total, place.dtype))
