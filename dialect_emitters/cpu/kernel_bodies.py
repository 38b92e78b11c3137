"""The bodies of the kernels that are loop nests: stores, scans, compactions and checks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.arithmetic.updates import updated
from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.bits import Bulk, PositionTable
from ixir.dialect_emitters.cpu.memrefs import load, prefetch, store
from ixir.dialect_emitters.cpu.nests import NestEmitter, Target, is_light_loop
from ixir.dialect_emitters.cpu.plan import (
    CompressInParts,
    Deal,
    Ownership,
    Streamed,
    VectorCompress,
    outputs_of,
)
from ixir.dialect_emitters.cpu.siblings import sibling_groups, sibling_rows
from ixir.dialect_emitters.kernels.algebra import (
    ZERO,
    Substitution,
    linear,
    plus,
    quotient,
    remainder,
    scaled,
    stride,
)
from ixir.dialect_emitters.kernels.expr import (
    Buffer,
    Expr,
    Load,
    Nest,
    Var,
    find,
)
from ixir.dialect_emitters.kernels.steps import Accumulate, Compress, RunChecks, Store
from ixir.dialect_emitters.linalg.scalars import BYTE, constant, to_index
from ixir.dialect_emitters.linalg.structured import (
    if_else,
)
from ixir.frontend.ir.dtypes import BOOL, INT32, INT64


def _next_rows(along: Var, rows: Sequence[Accumulate]) -> Iterator[tuple[Buffer, Expr]]:
    """Yield where a scan's next rows are, if they follow these in memory. The processor loses track of short ones."""
    for first, second in zip(rows[0].loads, rows[1].loads) if rows[1:] else ():
        is_large = first.buffer.bytes >= thresholds.UNCACHED and stride(first.offset, along) == 1
        if is_large and linear([(second.offset, 1), (first.offset, -1)]) is along.length:
            yield first.buffer, linear([(first.offset, 1), (along, len(rows) - 1), (along.length, len(rows))])


class KernelEmitter(NestEmitter):
    def write(self, kernel: Store, prefetches: Mapping[Var, Sequence[Load]], owner: Ownership | None = None) -> None:
        """Emit a store. With an `owner`, it makes only the updates that fall into this thread's rows."""
        self._prefetches = prefetches
        self._streamed = self._buffers[kernel.buffer] if isinstance(kernel, Streamed) else None
        self._siblings = {reduction: group for group in sibling_groups(kernel.exprs) for reduction in group}
        self._rows = {row: group for group in sibling_rows(kernel.exprs) for row in group}

        def combine(old: Callable[[], Term], new: Term) -> Term:
            return new if kernel.mode == "set" else updated(kernel.mode, old(), new)

        def run(loops: Sequence[Var]) -> None:
            outputs = outputs_of(kernel)
            self._sweep(loops, [Target(self._buffers[b], at, b.dtype, item, combine) for b, at, item in outputs])

        if isinstance(kernel, Accumulate):
            self._accumulate(kernel)
        elif isinstance(kernel, Deal):
            self._nest(kernel.loops, kernel.exprs, lambda: self._deal(kernel))
        elif owner:
            self._buffers |= {buffer: self._stack(buffer.dtype, buffer.size) for buffer in owner.sift.writes}

            def block() -> None:
                self.compress(owner.sift)
                run(kernel.loops)

            self._nest([owner.blocks], [], block)
        else:
            run(kernel.loops)

    def _accumulate(self, kernel: Accumulate) -> None:
        """Emit a scan. Floats take a few rows at a time, since each step of a row waits for the one before."""
        *outer, along = kernel.loops
        is_jammed = outer and kernel.buffer.dtype.kind == "f" and kernel.size >= thresholds.FED_SCAN
        if not is_jammed or outer[-1] in along.length.free or outer[-1] in kernel.ordered or find(Nest, kernel.exprs):
            return self._nest(outer, kernel.exprs, lambda: self._scan(along, [kernel]))
        row, count = outer.pop(), thresholds.SCANNED_ROWS
        groups = Var(quotient(row.length, count), row.bound // count)
        rest = Var(remainder(row.length, count), count - 1)
        whole = scaled(groups.length, count)
        for loop, rows in (
            (groups, [plus(scaled(groups, count), n) for n in range(count)]),
            (rest, [plus(whole, rest)]),
        ):
            scans = [kernel.substituted(Substitution({row: each}), ()) for each in rows]
            if loop.length is not ZERO:
                self._nest([*outer, loop], [x for scan in scans for x in scan.exprs], partial(self._scan, along, scans))

    def _scan(self, along: Var, rows: Sequence[Accumulate]) -> None:
        dtype = rows[0].buffer.dtype
        totals = [self._variable(constant(0, dtype)) for _ in rows]

        def step() -> None:
            zero, is_first = self.index(ZERO), self(along).equal(0)
            for buffer, offset in _next_rows(along, rows):
                prefetch(self._buffers[buffer], self.index(offset))
            for row, item, total in [(row, self(row.value), total) for row, total in zip(rows, totals)]:
                result = is_first.where(item, updated(row.mode, load(total, zero, dtype), item))
                store(result, total, zero)
                store(result, self._buffers[row.buffer], self.index(row.offset))

        roots = [expr for row in rows for expr in row.exprs]
        self._nest([along], roots, step, is_light=dtype.kind in "iu" and is_light_loop(roots, along))

    def _deal(self, kernel: Deal) -> None:
        (place,) = (load for load in kernel.loads if load.buffer is kernel.places)
        item, position, target = self(kernel.value), self(kernel.offset), self._buffers[kernel.buffer]
        store(self(place) + 1, self._buffers[kernel.places], self.index(place.offset))
        store(item, target, to_index(position))
        if kernel.buffer.bytes >= thresholds.UNCACHED:
            # The processor cannot follow so many runs of writes.
            prefetch(target, to_index(position + thresholds.CACHE_LINE // item.dtype.itemsize))

    def compress(self, kernel: Compress) -> None:
        count, first = self._variable(constant(0)), self.index(ZERO)

        def append(step: Term) -> None:
            found = load(count, first, INT64)
            for buffer, item in kernel.items:
                store(self(item), self._buffers[buffer], to_index(found))
            store(found + step, count, first)

        def append_many(position: Term, bits: Term) -> None:
            def body() -> None:
                ((buffer, item),), found = kernel.items, load(count, first, INT64)
                assert table
                store(table.append(bits, self(item), self._buffers[buffer], found), count, first)

            self._inside(kernel.loops[-1], position, body)

        def along_a_strip() -> None:
            bulk = Bulk(append_many, has_room) if table else None
            self._where(kernel.loops[-1], kernel.keep, kernel.exprs, lambda: append(constant(1)), bulk)

        def has_room() -> Term:
            if not isinstance(kernel, CompressInParts):
                return constant(True, BOOL)
            return load(count, first, INT64) + thresholds.MASK_WORD <= self(kernel.stretch[1])

        def one_part(start: Expr) -> None:
            store(self(start), count, first)
            self._nest(kernel.loops[1:-1], kernel.exprs, along_a_strip)

        lists_positions = isinstance(kernel, VectorCompress) and kernel.lists_positions
        table = PositionTable(self._stack(BYTE, PositionTable.SIZE)) if lists_positions else None
        if isinstance(kernel, CompressInParts):
            return self._nest(kernel.loops[:1], kernel.exprs, partial(one_part, kernel.stretch[0]))
        if isinstance(kernel, VectorCompress):
            for buffer, _ in kernel.items:
                store(constant(0, buffer.dtype), self._buffers[buffer], first)
            self._nest(kernel.loops[:-1], kernel.exprs, along_a_strip)
        else:
            # Writing before testing avoids a branch that a random mask would defeat.
            self._nest(kernel.loops, kernel.exprs, lambda: append(self(kernel.keep).convert(INT64)))
        store(load(count, first, INT64), self._buffers[kernel.count], first)

    def check(self, kernel: RunChecks) -> Term:
        """Emit the checks, and return 0 or which of the conditions failed, counting from 1."""
        # One pass keeps the first failure of the earliest condition, so the conditions share their code.
        none = len(kernel.conditions) + 1
        status, first = self._variable(constant(none, INT32)), self.index(ZERO)

        def test(number: int, ok: Expr, details: Sequence[Expr]) -> None:
            def report() -> None:
                store(constant(number, INT32), status, first)
                for place, detail in enumerate(details):
                    store(self(detail).convert(INT64), self._buffers[kernel.report], mlir.index_constant(place))

            is_first = ~self(ok) & (load(status, first, INT32) > number)
            with self.scope():
                if_else(is_first.handle, [], report)

        def test_all() -> None:
            for number, condition in enumerate(kernel.conditions, 1):
                test(number, *condition)

        self._nest(kernel.loops, [], test_all)
        found = load(status, first, INT32)
        return found.equal(none).where(0, found)
