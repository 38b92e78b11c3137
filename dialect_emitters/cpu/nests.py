"""Expressions and loop nests on buffers. Each innermost loop is a `linalg.generic` over strided views."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.bits import Bulk, each_set
from ixir.dialect_emitters.cpu.memrefs import load, memref_type, prefetch, store
from ixir.dialect_emitters.cpu.plan import (
    SparseRow,
)
from ixir.dialect_emitters.cpu.siblings import varying
from ixir.dialect_emitters.kernels.algebra import (
    ZERO,
    Substitution,
    apply,
    linear,
    stride,
)
from ixir.dialect_emitters.kernels.expr import (
    Apply,
    Buffer,
    Const,
    Expr,
    FusedCheck,
    Load,
    Nest,
    Parameter,
    Reduction,
    Row,
    RowItem,
    Tile,
    Var,
    find,
    walk,
)
from ixir.dialect_emitters.linalg.scalars import BYTE, constant, for_memory, from_memory, reduced, term, to_index
from ixir.dialect_emitters.linalg.structured import (
    Evaluator,
    annotate,
    for_loop,
    generic_with_outputs,
    if_else,
    loop_position,
)
from ixir.dialect_emitters.mlir import DYNAMIC, Handle, ir
from ixir.frontend.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType
from ixir.frontend.ir.primitives.reduction import identity

# On a `linalg.generic` whose output would only crowd the caches.
STREAMING = "ixir.streaming"


class Target(NamedTuple):
    """An element that a loop replaces. `combine` gives the new one from a way to get the old, and from the item."""

    memory: Handle
    offset: Expr
    dtype: DType
    item: Expr
    combine: Callable[[Callable[[], Term], Term], Term]


def _reduced(function: str, total: Term, item: Term) -> Term:
    """Emit a step of a reduction. One that skips NaN is a single operation too, which vectors may reorder."""
    if function not in ("fmax", "fmin") or total.dtype not in (FLOAT32, FLOAT64):
        return reduced(function, total, item)
    licence = ir.Attribute.parse("#arith.fastmath<nsz>")
    name = "arith.maxnumf" if function == "fmax" else "arith.minnumf"
    return term(mlir.value(name, [total.handle, item.handle], total.handle.type, fastmath=licence), total.dtype)


def is_light_loop(roots: Sequence[Expr], loop: Var) -> bool:
    """Return whether a scalar loop does so little that its own branch takes much of the time."""
    is_short = len(varying(roots, loop)) <= thresholds.SCALAR_BODY
    return is_short and loop.bound >= thresholds.SCATTER_BATCH and not find(Nest, roots)


def _replaced(memory: Handle, offset: Expr, item: Expr) -> Target:
    return Target(memory, offset, item.dtype, item, lambda _, new: new)


def _accumulator(reduction: Reduction, totals: Handle, offset: Expr) -> Target:
    function = reduction.function
    return Target(totals, offset, reduction.dtype, reduction.body, lambda old, new: _reduced(function, old(), new))


class NestEmitter(Evaluator):
    """Emits into the current function. Whatever a loop does not change is evaluated before it."""

    def __init__(self, buffers: Mapping[Buffer, Handle]) -> None:
        super().__init__()
        self._buffers = dict(buffers)
        self._prefetches: Mapping[Var, Sequence[Load]] = {}
        self._streamed: Handle | None = None
        self._entry = ir.InsertionPoint.current.block
        self._open: frozenset[Var] = frozenset()
        self._siblings: Mapping[Reduction, Sequence[Reduction]] = {}
        self._rows: Mapping[Row, Sequence[Row]] = {}
        self._under_way: frozenset[Reduction] = frozenset()

    def _where(
        self, loop: Var, keep: Expr, roots: Sequence[Expr], body: Callable[[], None], bulk: Bulk | None = None
    ) -> None:
        """Emit a short loop that runs the body only where `keep` holds."""
        self._hoist([loop.length, *roots])
        flags = self._stack(BOOL, loop.bound + thresholds.MASK_WORD)
        self._fill([loop], flags, loop, keep)
        each_set(flags, self(loop.length), lambda position: self._inside(loop, position, body), bulk)

    def _sparse_row(self, lane: Var, select: Expr, row: Handle) -> None:
        """Fill a row with `where(keep, costly, 0)`. If few positions are kept, compute only those."""
        (keep, costly, zero), dtype, first = select.children, select.dtype, self.index(ZERO)
        lanes = thresholds.GATHER_LANES
        padded = lane.bound + lanes
        places, count = Buffer(np.dtype(np.uint16), padded), self._variable(constant(0))
        self._buffers[places], values = self._stack(places.dtype, padded), self._stack(dtype, padded)

        def append(position: Term) -> None:
            found = load(count, first, INT64)
            store(position.convert(places.dtype), self._buffers[places], to_index(found))
            store(found + 1, count, first)

        def place(entry: Var) -> Expr:
            return apply("cast", Load(places, entry), dtype=INT64)

        def fill(target: Handle, loop: Var, item: Expr) -> None:
            self._fill([loop], target, loop, item)

        def dense() -> None:
            with self.scope():
                fill(row, lane, select)

        def sparse() -> None:
            # Position 0 fills the last vector, since single elements take nearly as long as whole ones.
            for _ in range(lanes):
                append(constant(0))
            with self.scope():
                listed, filled = Parameter((0, padded)), Parameter((0, padded))
                self.terms[listed], self.terms[filled] = kept, (kept + (lanes - 1)) & -lanes
                entry = Var(filled, padded)
                fill(values, entry, Substitution({lane: place(entry)})(costly))
                fill(row, lane, zero)
                each = Var(listed, padded)
                self._nest(
                    [each], [], lambda: store(load(values, self.index(each), dtype), row, self.index(place(each)))
                )

        self._where(lane, keep, [select], lambda: append(self(lane)))
        kept = load(count, first, INT64)
        if_else((kept * 2 > self(lane.length)).handle, [], dense, sparse)

    def _emit(self, expr: Expr) -> Term:
        """Leave the power of an integer to a loop over the exponent's bits, most of which are 0."""
        is_power = isinstance(expr, Apply) and expr.function == "power" and expr.dtype.kind == "i"
        if not is_power or isinstance(expr.children[1], Const):
            return super()._emit(expr)
        base, exponent = (self(child).handle for child in expr.children)
        return term(mlir.value("math.ipowi", [base, exponent], base.type), expr.dtype)

    def read(self, expr: Expr) -> Term:
        if isinstance(expr, Load | RowItem):
            return load(self._memory(expr), self.index(expr.offset), expr.dtype)
        if isinstance(expr, FusedCheck):
            value, failed, raised, first = self(expr.value), self(expr.failed), constant(1, BYTE), self.index(ZERO)
            if_else(failed.handle, [], lambda: store(raised, self._buffers[expr.flag], first))
            return value
        if isinstance(expr, Reduction):
            return self._totals(expr)
        if isinstance(expr, Tile):
            tile = self._stack(expr.dtype, expr.loops[0].bound * expr.strides[0])
            self._fill(expr.loops, tile, linear(zip(expr.loops, expr.strides)), expr.body)
            return term(tile, expr.dtype)
        assert isinstance(expr, Row), "a variable is used outside its loop"
        if expr in self._rows:
            return self._filled(expr)
        (lane,), body = expr.loops, expr.body
        row = self._stack(expr.dtype, lane.bound)
        if isinstance(expr, SparseRow) and isinstance(body, Apply) and body.function == "where":
            self._sparse_row(lane, body, row)
            return term(row, expr.dtype)
        first = Const(identity(body.function, body.dtype), body.dtype) if isinstance(body, Reduction) else body
        self._fill([lane], row, lane, first)
        if isinstance(body, Reduction):
            self._sweep((*body.loops, lane), [_accumulator(body, row, lane)])
        return term(row, expr.dtype)

    def _filled(self, row: Row) -> Term:
        """Emit a row together with its siblings."""
        (lane,), targets = row.loops, []
        rows = {each: self._stack(each.dtype, lane.bound) for each in self._rows[row] if each not in self.terms}
        for each, memory in rows.items():
            item = Substitution({each.loops[0]: lane})(each.body)
            targets.append(_replaced(memory, lane, item))
        self._sweep([lane], targets)
        self.terms.update({each: term(memory, each.dtype) for each, memory in rows.items()})
        return self.terms[row]

    def _totals(self, reduction: Reduction) -> Term:
        """Emit a reduction together with its siblings, but for any that needs one which is under way."""
        group = self._siblings.get(reduction, [reduction])
        ready = [x for x in group if x not in self.terms and self._under_way.isdisjoint(find(Reduction, [x]))]
        starts = {x: identity(x.function, x.dtype) for x in (*ready, reduction)}
        totals = {x: self._variable(constant(start, x.dtype)) for x, start in starts.items()}
        outer, self._under_way = self._under_way, self._under_way.union(totals)
        self._sweep(reduction.loops, [_accumulator(x, total, ZERO) for x, total in totals.items()])
        self._under_way = outer
        self.terms.update({x: load(total, self.index(ZERO), x.dtype) for x, total in totals.items()})
        return self.terms[reduction]

    def _memory(self, access: Load | RowItem) -> Handle:
        return self._buffers[access.buffer] if isinstance(access, Load) else self(access.row).handle

    def _stack(self, dtype: DType, size: int) -> Handle:
        """Allocate on entry to the function, so that a loop does not grow the stack."""
        with ir.InsertionPoint.at_block_begin(self._entry):
            alignment = {"alignment": 64} if size > 1 else {}
            return mlir.value("memref.alloca", [], memref_type(dtype, size), **mlir.segments(0, 0), **alignment)

    def _variable(self, initial: Term) -> Handle:
        memory = self._stack(initial.dtype, 1)
        store(initial, memory, self.index(ZERO))
        return memory

    def _hoist(self, roots: Sequence[Expr]) -> None:
        for expr in walk(roots, lambda expr: not expr.free <= self._open):
            if expr.free <= self._open and not isinstance(expr, Const):
                self(expr)

    def _nest(
        self, loops: Sequence[Var], roots: Sequence[Expr], body: Callable[[], None], *, is_light: bool = False
    ) -> None:
        """Emit plain loops around a body that needs the `roots`."""
        if not loops:
            return body()
        self._hoist(roots)

        def iteration(position: Term, _: list[Handle]) -> None:
            self._inside(loops[0], position, lambda: self._nest(loops[1:], roots, body))

        loop = for_loop(self.index(loops[0].length), [], iteration)
        if not loops[1:] and is_light:
            annotate(loop, f"unroll = <count = {thresholds.SCALAR_UNROLL} : i32>")
        elif loops[0].bound > thresholds.MOST_UNROLLED:
            annotate(loop, "unroll = <disable = true>")

    def _inside(self, loop: Var, position: Term, body: Callable[[], None]) -> None:
        outer, self._open = self._open, self._open | {loop}
        with self.scope():
            self.terms[loop] = position
            body()
        self._open = outer

    def _fill(self, loops: Sequence[Var], memory: Handle, offset: Expr, item: Expr) -> None:
        self._sweep(loops, [_replaced(memory, offset, item)])

    def _sweep(self, loops: Sequence[Var], targets: Sequence[Target]) -> None:
        """Emit loops that replace one element of each target in each iteration."""
        roots = [*(target.item for target in targets), *(target.offset for target in targets)]

        def one() -> None:
            places = [(target.memory, self.index(target.offset)) for target in targets]
            items = [x.combine(partial(load, *place, x.dtype), self(x.item)) for x, place in zip(targets, places)]
            for item, place in zip(items, places):
                store(item, *place)

        def innermost() -> None:
            is_bytes = targets[0].dtype.itemsize == 1 and not find(Nest, [targets[0].item])
            # LLVM would make a `memset` of a few equal bytes, and then not vectorise the loop around it.
            if loops[1:] and loops[-1].is_static and loops[-1].bound <= thresholds.MOST_COMPONENTS and is_bytes:
                self._hoist([target.item for target in targets])
                for position in range(loops[-1].bound):
                    self._inside(loops[-1], constant(position), one)
            elif not (loops and self._as_generic(loops[-1], targets)):
                is_long = bool(loops) and loops[-1].bound >= thresholds.FED_KERNEL
                self._nest(loops[-1:], roots, one, is_light=is_long and is_light_loop(roots, loops[-1]))

        self._nest(loops[:-1], roots, innermost)

    def _as_generic(self, loop: Var, targets: Sequence[Target]) -> bool:
        """Emit the innermost loop as a `linalg.generic`, unless it scatters or holds further loops."""
        roots = [target.item for target in targets]
        inside = varying(roots, loop)
        reads = [expr for expr in inside if isinstance(expr, Load | RowItem) and stride(expr.offset, loop)]
        step = stride(targets[-1].offset, loop)
        nested = any(isinstance(expr, Nest) or (isinstance(expr, RowItem) and loop in expr.row.free) for expr in inside)
        if step is None or step < 0 or nested or not (step or reads):
            return False
        self._hoist(roots)
        along = [ir.AffineDimExpr.get(0)]
        inputs = [(self._view(self._memory(read), read.offset, loop), along) for read in reads]
        wanted = (ahead for ahead in self._prefetches.get(loop, ()) if ahead.free - {loop} <= self._open)
        starts = [(self._buffers[x.buffer], self(linear([(x.offset, 1), (loop, -1)]))) for x in wanted]
        for memory, start in starts:
            # A row seldom starts on a cache line, so its end has a line that the loop's prefetches miss.
            prefetch(memory, to_index(start + self(loop.length) - 1))

        def body(elements: list[Handle], olds: list[Handle]) -> list[Handle]:
            with self.scope():
                self.terms.update({read: from_memory(item, read.dtype) for read, item in zip(reads, elements)})
                if starts or loop in inside:
                    self.terms[loop] = loop_position(0)
                for memory, start in starts:
                    prefetch(memory, to_index(start + self(loop)))
                pairs = zip(targets, olds)
                return [for_memory(x.combine(partial(from_memory, old, x.dtype), self(x.item))) for x, old in pairs]

        outputs = [(self._view(target.memory, target.offset, loop), along if step else []) for target in targets]
        operation = generic_with_outputs(inputs, outputs, [not step], body)
        if targets[-1].memory is self._streamed:
            operation.attributes[STREAMING] = ir.UnitAttr.get()
        return True

    def _view(self, memory: Handle, offset: Expr, loop: Var) -> Handle:
        """Emit a view of the elements that an offset visits along a loop, or of the one at which it stays."""
        step = stride(offset, loop) or 0
        first = linear([(offset, 1), (loop, -step)])
        parts = [first, *([loop.length] if step else [])]
        start, *sizes = (int(part.value) if isinstance(part, Const) and part.value >= 0 else DYNAMIC for part in parts)
        dynamic = [self.index(part) for part, static in zip(parts, [start, *sizes]) if static == DYNAMIC]
        strides = [step] if step else []
        kind = ir.MemRefType.get(sizes, memory.type.element_type, ir.StridedLayoutAttr.get(start, strides))
        return mlir.value(
            "memref.reinterpret_cast",
            [memory, *dynamic],
            kind,
            static_offsets=[start],
            static_sizes=sizes,
            static_strides=strides,
            **mlir.segments(1, int(start == DYNAMIC), sizes.count(DYNAMIC), 0),
        )
