"""Masks: listing their positions on vectors, and doing costly work only where they hold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.costs import polynomials
from ixir.dialect_emitters.cpu.plan import CpuPlan, Rewrite, SparseRow, VectorCompress, blocks
from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, plus, ravel, unravel
from ixir.dialect_emitters.kernels.expr import (
    Apply,
    Buffer,
    Const,
    Expr,
    FusedCheck,
    Load,
    Nest,
    Reduction,
    Row,
    RowItem,
    Var,
    find,
    volume,
    walk,
)
from ixir.dialect_emitters.kernels.loops import Loops, merged, offsets_in, strip_mined
from ixir.dialect_emitters.kernels.sizes import buffer_like, size_of
from ixir.dialect_emitters.kernels.steps import (
    Compress,
    Kernel,
    Move,
    RunChecks,
    Step,
    Store,
    users_of,
)
from ixir.frontend.ir.dtypes import INT64

_POSITION = np.dtype(np.uint32)


def compact(plan: CpuPlan) -> None:
    """Make each long mask list as little as its readers need, and test its elements on vectors."""
    users = users_of(plan.steps)
    changed: dict[Step, Kernel] = {}
    coordinates: dict[Buffer, tuple[Compress, Buffer, int]] = {}  # each one's mask, its list of positions, and the axis
    repeated = {step for steps, in_loop in blocks(plan.steps) if in_loop for step in steps}
    for kernel in plan.kernels:
        if not isinstance(kernel, Compress) or kernel.size < _shortest(kernel, in_loop=kernel in repeated):
            continue
        readers = {buffer: [step for step in users[buffer] if step is not kernel] for buffer, _ in kernel.items}
        items = [(buffer, item) for buffer, item in kernel.items if readers[buffer] or buffer.kind != "scratch"]
        if items and _can_flatten(kernel, items, readers):
            flat = buffer_like(_POSITION, items[0][0], items[0][0].reason)
            coordinates |= {buffer: (kernel, flat, kernel.loops.index(item)) for buffer, item in items}
            items = [(flat, apply("cast", ravel(kernel.loops, [*map(size_of, kernel.loops)]), dtype=_POSITION))]
        changed[kernel] = _listing(plan, replace(kernel, items=tuple(items)))

    def from_position(expr: Expr) -> Expr:
        if not (isinstance(expr, Load) and expr.buffer in coordinates):
            return expr
        mask, flat, axis = coordinates[expr.buffer]
        last = apply("cast", plus(flat.length or Const(flat.size), -1), dtype=_POSITION)
        position = apply("cast", apply("minimum", Load(flat, expr.offset), last), dtype=INT64)
        return unravel(position, [*map(size_of, mask.loops)])[axis]

    for reader in dict.fromkeys(step for buffer, (mask, *_) in coordinates.items() for step in users[buffer]):
        assert isinstance(reader, Kernel)
        old = changed.get(reader, reader)
        changed[reader] = old.substituted(Substitution(rule=from_position))
        plan.reasons[changed[reader]] = plan.reasons.pop(old, [])
    for steps, _ in blocks(plan.steps):
        steps[:] = [changed.get(step, step) for step in steps]


def _shortest(kernel: Compress, *, in_loop: bool) -> int:
    """Return the length from which a mask is worth vectors. Those gain little where they must gather."""
    gathers = any(load.free for load in find(Load, offsets_in([kernel.keep])))
    return thresholds.LONG_MASK_IN_LOOP if in_loop and not gathers else thresholds.LONG_MASK


def _can_flatten(kernel: Compress, items: Sequence[tuple[Buffer, Expr]], readers: dict[Buffer, list[Step]]) -> bool:
    """Return whether the items are coordinates that are only loaded, so that one position can stand for them all."""

    def only_loads(step: Step, buffer: Buffer) -> bool:
        return (
            isinstance(step, Store | Compress | RunChecks) and not isinstance(step, Move) and buffer not in step.writes
        )

    return kernel.size < 2**31 and all(
        item in kernel.loops and buffer.kind == "scratch" and all(only_loads(step, buffer) for step in readers[buffer])
        for buffer, item in items
    )


def _listing(plan: CpuPlan, kernel: Compress) -> Kernel:
    if not kernel.items:
        total = Reduction("add", kernel.loops, apply("cast", kernel.keep, dtype=INT64))
        count = Store((), kernel.nodes, kernel.count, ZERO, total)
        plan.reasons[count].append("counted: nothing reads the positions of this mask")
        return count
    buffers = [buffer for buffer, _ in kernel.items]
    loops, exprs = merged(kernel.loops, kernel.exprs)
    if loops[-1].bound < thresholds.MASK_WORD:
        return kernel
    loops, (keep, *items) = _in_strips(loops, exprs)
    listing = VectorCompress(loops, kernel.nodes, keep, tuple(zip(buffers, items)), kernel.count)
    plan.reasons[listing].append("compacted: vectors test the mask, and only its true elements are visited")
    return listing


def _in_strips(loops: Loops, exprs: Sequence[Expr]) -> tuple[Loops, list[Expr]]:
    """Return the nest with an innermost loop whose elements fit on the stack."""
    if loops[-1].bound <= thresholds.MASK_STRIP:
        return loops, list(exprs)
    strip, within, position = strip_mined(loops[-1], thresholds.MASK_STRIP)
    return (*loops[:-1], strip, within), [*map(Substitution({loops[-1]: position}), exprs)]


def sparsify(store: Store) -> Rewrite | None:
    """Compute the costly side of a select a strip at a time, so that each strip can skip what its mask leaves out."""
    if type(store) is not Store or store.ordered or find(FusedCheck, store.exprs):
        return None
    reason = "sparse: a select has a costly side, so a strip in which few elements take it computes only those"
    if found := _sparse(store.loops, store.exprs, store.size):
        return Rewrite(store.with_nest(*found), reason)
    changes: dict[Expr, Expr] = {}
    for total in find(Reduction, store.exprs):
        size = volume({*total.free, *total.loops})
        if not _is_across_rows(total, store) and (found := _sparse(total.loops, [total.body], size)):
            changes[total] = Reduction(total.function, found[0], found[1][0])
    return Rewrite(store.substituted(Substitution(changes)), reason) if changes else None


def _is_across_rows(total: Reduction, store: Store) -> bool:
    return any(isinstance(nest, Row) and nest.body is total for nest in find(Nest, store.exprs))


def _sparse(loops: Loops, exprs: Sequence[Expr], size: int) -> tuple[Loops, list[Expr]] | None:
    if size < thresholds.SPARSE_KERNEL or not loops or loops[-1].bound < thresholds.SHORTEST_SPARSE_ROW:
        return None
    if not any(_costly_sides(loops[-1], exprs)):
        return None
    loops, exprs = _in_strips(loops, exprs)
    inner, changes = loops[-1], {}
    for select, side in islice(_costly_sides(inner, exprs), thresholds.MOST_SPARSE_ROWS):
        operands, lane = list(select.children), Var(inner.length, inner.bound)
        keep = operands[0] if side == 1 else apply("logical_not", operands[0])
        body = apply("where", keep, operands[side], Const(0, select.dtype))
        operands[side] = RowItem(SparseRow(lane, Substitution({inner: lane})(body)), inner)
        changes[select] = apply("where", *operands)
    return loops, [*map(Substitution(changes), exprs)]


def _costly_sides(loop: Var, roots: Sequence[Expr]) -> Iterator[tuple[Apply, int]]:
    """Yield the outermost selects that have a side with costly work which nothing else needs, and which side it is."""

    def varies(expr: Expr) -> bool:
        return loop in expr.free

    varying = [*filter(varies, walk(roots, varies))]
    if (
        any(isinstance(expr, Nest) for expr in varying)
        or sum(map(polynomials, varying)) < thresholds.SPARSE_POLYNOMIALS
    ):
        return

    def saved(select: Expr, side: int) -> int:
        others = [*roots, select.children[0], select.children[3 - side]]
        needed = set(walk(others, lambda expr: varies(expr) and expr is not select))
        return sum(polynomials(expr) for expr in varying if expr not in needed)

    inside: set[Expr] = set()
    for select in sorted(varying, key=lambda expr: -expr.serial):  # parents first
        if select in inside or not (isinstance(select, Apply) and select.function == "where"):
            continue
        if not varies(select.children[0]):
            continue
        costs = {side: saved(select, side) for side in (1, 2)}
        side = max(costs, key=costs.__getitem__)
        if costs[side] >= thresholds.SPARSE_POLYNOMIALS:
            inside.update(walk([select]))
            yield select, side
