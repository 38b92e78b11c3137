"""Short axes inside a long loop, such as a point's coordinates or a filter's window.

Vectors run along the long loop. For that, what it reads must be contiguous, and no loop may be left inside it.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

from ixir.dialect_emitters.cpu import costs, thresholds
from ixir.dialect_emitters.cpu.plan import CpuPlan, Rewrite, blocks
from ixir.dialect_emitters.kernels.algebra import Substitution, apply, at_start, run_time_stride, stride
from ixir.dialect_emitters.kernels.expr import (
    Apply,
    Const,
    Expr,
    FusedCheck,
    Load,
    Nest,
    Reduction,
    Var,
    find,
    volume,
    walk,
)
from ixir.dialect_emitters.kernels.loops import Loops
from ixir.dialect_emitters.kernels.sizes import dense_place, typical_trips
from ixir.dialect_emitters.kernels.steps import Place, Step, Store, changed_by


class _LongLoop(NamedTuple):
    """A loop with only short reductions inside, the loops around it, and all that changes along it."""

    loop: Var
    around: Loops
    exprs: list[Expr]

    @property
    def reductions(self) -> list[Reduction]:
        return [expr for expr in self.exprs if isinstance(expr, Reduction)]


def _is_short(nest: Nest) -> bool:
    is_static = all(loop.is_static for loop in nest.loops)
    return isinstance(nest, Reduction) and is_static and 0 < volume(nest.loops) <= thresholds.SHORT_ROW


def _long_loops(loops: Loops, roots: Sequence[Expr], seen: set[Nest]) -> Iterator[_LongLoop]:
    for nest in walk(roots, lambda expr: not isinstance(expr, Nest) or _is_short(expr)):
        if isinstance(nest, Nest) and not _is_short(nest) and nest not in seen:
            seen.add(nest)
            depth = max((place for place, loop in enumerate(loops, 1) if loop in nest.free), default=0)
            yield from _long_loops((*loops[:depth], *nest.loops), [nest.body], seen)
    if loops and (last := loops[-1]).bound >= thresholds.SHORTEST_VECTOR_LOOP:
        varying = [expr for expr in walk(roots, lambda expr: last in expr.free) if last in expr.free]
        if all(_is_short(expr) for expr in varying if isinstance(expr, Nest)):
            yield _LongLoop(last, loops[:-1], varying)


def pack(plan: CpuPlan) -> None:
    """Copy each small operand that a long loop reads at a stride, again and again, so that it is contiguous."""
    for steps, _ in blocks(plan.steps):
        done: list[Step] = []
        copies: dict[Hashable, tuple[Store, Place]] = {}
        for step in steps:
            if type(step) is Store and (changes := {x: _packed(x, y, step, copies, done) for x, y in _strided(step)}):
                reasons, step = plan.reasons.pop(step, []), step.substituted(Substitution(changes))
                plan.reasons[step] = [*reasons, "packed: it rereads a small operand at a stride, so that is copied"]
            done.append(step)
            if copies:
                changed = changed_by([step])
                copies = {key: copy for key, copy in copies.items() if changed.isdisjoint(copy[0].reads)}
        steps[:] = done


def _strided(store: Store) -> Iterator[tuple[Load, Var]]:
    if all(abs(stride(load.offset, x) or 0) <= 1 for load in store.loads for x in load.free):
        return
    for loop, around, exprs in _long_loops(store.loops, store.exprs, set()):
        strided = [x for x in exprs if isinstance(x, Load) and abs(stride(x.offset, loop) or 0) > 1]
        chosen = [load for load in strided if load.buffer is not store.buffer and _is_reread(load, around)]
        # Where another load stays strided, vectors run along a short reduction, which a copy would spoil.
        inner = (x.loops[-1] for x in exprs if isinstance(x, Reduction) and chosen != strided)
        vectors = [x for x in inner if x.bound >= thresholds.SHORTEST_VECTOR_LOOP]
        if typical_trips([loop]) > thresholds.SHORT_ROW:
            yield from ((load, loop) for load in chosen if not any(stride(load.offset, x) == 1 for x in vectors))


def _is_reread(load: Load, around: Loops) -> bool:
    """Return whether a load walks a small part of its buffer, which the loops around it repeat."""
    is_affine = all(x.is_regular and run_time_stride(load.offset, x) for x in load.free)
    rereads = typical_trips(x for x in around if x not in load.free and x.is_regular)
    is_small = typical_trips(load.free) * load.dtype.itemsize <= thresholds.UNCACHED
    return is_affine and is_small and rereads >= thresholds.PACKED_REREADS


def _packed(load: Load, along: Var, user: Store, copies: dict[Hashable, tuple[Store, Place]], done: list[Step]) -> Load:
    """Return a load from the copy. A new one goes as early as it can, so that it parts no kernels that could fuse."""
    loops = (*sorted(load.free - {along}, key=lambda loop: loop.serial), along)
    walked = tuple((loop.length, run_time_stride(load.offset, loop)) for loop in loops)
    if (key := (load.buffer, at_start(load.offset, *loops), walked)) not in copies:
        place = dense_place(load.dtype, loops, "a loop rereads it at a stride")
        copy = Store(loops, user.nodes[:1], place.buffer, place.offset(loops), load)
        copies[key] = copy, place
        sources = (number for number, step in enumerate(done, 1) if not changed_by([step]).isdisjoint(copy.reads))
        done.insert(max(sources, default=0), copy)
    place = copies[key][1]
    return Load(place.buffer, place.offset(loops), load.version)


def unroll(store: Store) -> Rewrite | None:
    """Write out the short reductions in each long loop that reads in order. Their totals then stay in registers."""
    if not any(map(_is_short, find(Nest, store.exprs))):
        return None
    changes: dict[Expr, Expr] = {}
    for long in _long_loops(store.loops, store.exprs, set()):
        loads = (expr for expr in long.exprs if isinstance(expr, Load))
        is_in_order = all(stride(load.offset, long.loop) in (1, -1) for load in loads)
        operations = _operations(long.reductions, long.loop)
        pays = volume([*long.around, long.loop]) * operations >= thresholds.UNROLLED_WORK
        if pays and is_in_order and operations <= thresholds.MOST_UNROLLED_WORK and not find(FusedCheck, long.exprs):
            change = Substitution(rule=partial(_written_out, long.loop))
            changes |= {reduction: change(reduction) for reduction in long.reductions}
    reason = "unrolled: a short reduction is written out, so that vectors run along the loop around it"
    return Rewrite(store.substituted(Substitution(changes)), reason) if changes else None


def _operations(roots: Sequence[Expr], along: Var) -> int:
    """Return how many operations on vectors some expressions come to, once they are written out."""
    flat = walk(roots, lambda expr: isinstance(expr, Apply) and along in expr.free)
    return sum(
        volume(expr.loops) * (1 + _operations([expr.body], along))
        if isinstance(expr, Nest)
        else 1 + thresholds.POLYNOMIAL * costs.polynomials(expr)
        for expr in flat
        if along in expr.free
    )


def _written_out(along: Var, expr: Expr) -> Expr:
    if not (isinstance(expr, Reduction) and along in expr.free):
        return expr
    places = product(*(map(Const, range(loop.bound)) for loop in expr.loops))
    first, *rest = (Substitution(dict(zip(expr.loops, place)))(expr.body) for place in places)
    start = apply("add", first, Const(0, first.dtype)) if expr.function == "add" else first
    return reduce(partial(apply, expr.function), rest, start)
