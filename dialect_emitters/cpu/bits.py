"""Visiting the true elements of a mask by its bits, which takes no time for the false ones."""

from __future__ import annotations

from collections.abc import Callable

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu.thresholds import MASK_WORD
from ixir.dialect_emitters.linalg.scalars import BYTE, constant, term, to_index
from ixir.dialect_emitters.linalg.structured import annotate, for_loop, if_else, while_loop
from ixir.dialect_emitters.mlir import Handle, ir
from ixir.frontend.ir.dtypes import BOOL, INT64


def each_set(flags: Handle, length: Term, visit: Callable[[Term], None]) -> None:
    """Emit a visit to each position below `length` whose byte is 1, in order. `flags` has a word to spare."""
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

        if_else(bits.equal(-1).handle, [], every, some)

    annotate(for_loop(to_index((length + (MASK_WORD - 1)) / MASK_WORD), [], word), "unroll = <disable = true>")
