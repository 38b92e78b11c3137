"""Visiting the true elements of a mask by its bits, which takes no time for the false ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu.thresholds import DENSE_WORD, MASK_WORD
from ixir.dialect_emitters.linalg.scalars import BYTE, constant, term, to_index
from ixir.dialect_emitters.linalg.structured import annotate, for_loop, if_else, while_loop
from ixir.dialect_emitters.mlir import Handle, ir
from ixir.frontend.ir.dtypes import BOOL, INT64

# For each byte, the positions of its set bits and then those of the others.
_POSITIONS = np.argsort(np.arange(256)[:, None] >> np.arange(8) & 1 ^ 1, kind="stable").astype(np.uint8).ravel()


class Bulk(NamedTuple):
    """A visit to a whole word, given its first position and its bits. It needs room for an item of each bit."""

    visit: Callable[[Term, Term], None]
    has_room: Callable[[], Term]


def each_set(flags: Handle, length: Term, visit: Callable[[Term], None], bulk: Bulk | None = None) -> None:
    """Emit a visit to each position below `length` whose byte is 1, in order. `flags` has a word to spare.

    `bulk` takes the place of the visits to a whole word of which many bits are set.
    """
    ir.Context.current.dialects["vector"]
    bytes_, bools = (ir.VectorType.get([MASK_WORD], mlir.scalar_type(dtype)) for dtype in (BYTE, BOOL))
    integer, length = mlir.scalar_type(INT64), length.call("maximum", 0)
    zeros = mlir.value("vector.broadcast", [constant(0, BYTE).handle], bytes_)
    mlir.create("vector.store", [zeros, flags, to_index(length)])

    def word(number: Term, _: list[Handle]) -> None:
        first = number * MASK_WORD
        loaded = mlir.value("vector.load", [flags, to_index(first)], bytes_)
        is_set = mlir.value("arith.cmpi", [loaded, zeros], bools, predicate=1)
        packed = mlir.value("vector.bitcast", [is_set], ir.VectorType.get([1], integer))
        bits = term(mlir.value("vector.extract", [packed], integer, static_position=[0]), INT64)

        def lowest(carried: list[Handle]) -> list[Handle]:
            left = term(carried[0], INT64)
            visit(first + term(mlir.value("math.cttz", carried, integer), INT64))
            return [(left & (left - 1)).handle]

        def some() -> None:
            while_loop([bits.handle], lambda carried: term(carried[0], INT64).not_equal(0).handle, lowest)

        def every() -> None:
            for_loop(mlir.index_constant(MASK_WORD), [], lambda place, _: visit(first + place))

        if bulk:
            is_dense = (bits.call("popcount") >= DENSE_WORD) & (first + MASK_WORD <= length) & bulk.has_room()
            if_else(is_dense.handle, [], lambda: bulk.visit(first, bits), some)
        else:
            if_else(bits.equal(-1).handle, [], every, some)

    annotate(for_loop(to_index((length + (MASK_WORD - 1)) / MASK_WORD), [], word), "unroll = <disable = true>")


class PositionTable:
    """Lists the set bits of a byte with one load and one store, and no branch."""

    SIZE = _POSITIONS.size

    def __init__(self, memory: Handle) -> None:
        """Fill `SIZE` bytes with the table."""
        ir.Context.current.dialects["vector"]
        self._memory, kind = memory, ir.VectorType.get([self.SIZE // 8], mlir.scalar_type(INT64))
        words = mlir.value("arith.constant", [], kind, value=mlir.dense(_POSITIONS, kind))
        table = mlir.value("vector.bitcast", [words], ir.VectorType.get([self.SIZE], mlir.scalar_type(BYTE)))
        mlir.create("vector.store", [table, memory, mlir.index_constant(0)])

    def append(self, bits: Term, start: Term, target: Handle, found: Term) -> Term:
        """Append `start + n` for each set bit `n`, and return the new count. There must be room for every bit."""
        narrow, wide = (ir.VectorType.get([8], mlir.scalar_type(dtype)) for dtype in (BYTE, start.dtype))
        for shift in range(0, MASK_WORD, 8):
            byte = (bits >> shift) & 255
            places = mlir.value("vector.load", [self._memory, to_index(byte * 8)], narrow)
            parts = [
                mlir.value("arith.extui", [places], wide),
                mlir.value("vector.broadcast", [(start + shift).handle], wide),
            ]
            mlir.create("vector.store", [mlir.value("arith.addi", parts, wide), target, to_index(found)])
            found += byte.call("popcount")
        return found
