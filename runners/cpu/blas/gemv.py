"""The product of a vector and a matrix, which reads the matrix once, several lines at a time."""

from __future__ import annotations

from functools import reduce

from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu.products import Routine
from ixir.dialect_emitters.cpu.thresholds import GEMV_BLOCK, GEMV_LINES, GEMV_PASS, GEMV_STEP
from ixir.runners.cpu.blas.pointers import Lines, Pointer, accumulate, rearranged, span, times_i, zeros
from ixir.runners.llvm.vector_ops import width_of


def multiply(routine: Routine, n: Term, k: Term, x: Pointer, matrix: Lines, y: Pointer) -> None:
    (_dots if routine.b_transposed else _multiples)(routine.parts, n, k, x, matrix, y)


def _dots(parts: int, n: Term, k: Term, x: Pointer, matrix: Lines, y: Pointer) -> None:
    """Make each result the dot product of `x` and a line."""
    width, length = GEMV_STEP // x.dtype.itemsize // parts, k * parts
    whole, nothing = length & -width, [zeros(width, x.dtype)] * (GEMV_PASS * parts)
    with span(0, n, GEMV_PASS) as first:
        numbers = [(first + number).call("minimum", n - 1) for number in range(GEMV_PASS)]
        sources = [x, *map(matrix.at, numbers)]

        def step(pieces: list[Term], sums: list[Term]) -> list[Term]:
            (piece, *lines), old = pieces, iter(sums)
            factors = [piece] if parts == 1 else _for_complex_dot(piece)
            return [line.call("multiply_add", factor, next(old)) for line in lines for factor in factors]

        def whole_step(at: Term, sums: list[Term]) -> list[Term]:
            return step([(source + at).load(width) for source in sources], sums)

        def block(begin: Term, totals: list[Term]) -> list[Term]:
            sums = accumulate(begin, (begin + GEMV_BLOCK).call("minimum", whole), width, nothing, whole_step)
            return [total + part for total, part in zip(totals, sums)]

        def rest(at: Term, totals: list[Term]) -> list[Term]:
            return step([(source + at).load_first(length - at, width) for source in sources], totals)

        totals = accumulate(whole, length, width, accumulate(0, whole, GEMV_BLOCK, nothing, block), rest)
        places = [y + (number * parts + part) for number in numbers for part in range(parts)]
        for place, total in zip(places, totals):
            place.store(_sum_of_lanes(total))


def _for_complex_dot(piece: Term) -> list[Term]:
    """Give the two vectors whose real dot products with a line are the parts of its complex one with `piece`."""
    width = width_of(piece.handle)
    conjugate = rearranged(piece, [lane + lane % 2 * width for lane in range(width)], -piece)
    return [conjugate, rearranged(piece, [lane ^ 1 for lane in range(width)])]


def _sum_of_lanes(vector: Term) -> Term:
    while half := width_of(vector.handle) // 2:
        vector = rearranged(vector, range(half)) + rearranged(vector, range(half, 2 * half))
    return vector


def _multiples(parts: int, n: Term, k: Term, x: Pointer, matrix: Lines, y: Pointer) -> None:
    """Make the result the sum of the lines, each times its element of `x`."""
    width, length, group = GEMV_STEP // 2 // x.dtype.itemsize, n * parts, GEMV_LINES // parts
    whole, grouped = length & -width, k & -group
    with span(0, length) as at:
        (y + at).store(zeros(1, x.dtype))
    for begin, end, count in ((k.like(0), grouped, group), (grouped, k, 1)):
        with span(begin, end, count) as first:
            lines = [matrix.at(first + number) for number in range(count)]
            for start, stop, lanes in ((k.like(0), whole, width), (whole, length, parts)):
                factors = [(x + (first * parts + number)).broadcast(lanes) for number in range(count * parts)]
                with span(start, stop, lanes) as at:
                    pieces = [(line + at).load(lanes) for line in lines]
                    sums = [_combination(pieces, factors[part::parts]) for part in range(parts)]
                    total = sums[0] if parts == 1 else sums[0] + times_i(sums[1])
                    (y + at).store((y + at).load(lanes) + total)


def _combination(pieces: list[Term], factors: list[Term]) -> Term:
    (piece, factor), *rest = zip(pieces, factors)
    return reduce(lambda total, pair: pair[0].call("multiply_add", pair[1], total), rest, piece * factor)
