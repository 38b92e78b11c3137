"""Rewriting loop nests without changing what they compute: merging, splitting and ordering loops."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

from ixir.dialect_emitters.kernels.algebra import (
    ZERO,
    Substitution,
    apply,
    division,
    linear,
    plus,
    quotient,
    remainder,
    terms_of,
    widest_stride,
)
from ixir.dialect_emitters.kernels.expr import Apply, Const, Expr, Load, Sum, Var, find, walk
from ixir.dialect_emitters.kernels.steps import Store
from ixir.frontend.ir.strides import Strides, dense_strides

Loops = tuple[Var, ...]


def strides_of(loops: Loops) -> Strides:
    """Return the strides of a dense array that the loops walk in order."""
    return dense_strides(tuple(loop.bound for loop in loops))


def offsets_in(exprs: Iterable[Expr]) -> list[Expr]:
    return [load.offset for load in find(Load, exprs)]


def merged(loops: Loops, exprs: Sequence[Expr], fixed: Iterable[Var] = ()) -> tuple[Loops, list[Expr]]:
    """Merge neighbouring loops into one, wherever every use walks them as one."""
    for place, (outer, inner) in enumerate(pairwise(loops)):
        both: Var | None
        if inner.is_static and {outer, inner}.isdisjoint(fixed) and _walk_together(outer, inner, exprs):
            both = Var(linear([(outer.length, inner.bound)]), outer.bound * inner.bound)
            change = Substitution({outer: ZERO, inner: both})
            return merged((*loops[:place], both, *loops[place + 2 :]), [*map(change, exprs)], fixed)
        if {outer, inner}.isdisjoint(fixed) and (both := _merged_by_size(outer, inner, exprs)):
            change = Substitution({outer: ZERO, inner: both})
            if not any(outer in loop.free or inner in loop.free for loop in loops[place + 2 :]):
                return merged((*loops[:place], both, *loops[place + 2 :]), [*map(change, exprs)], fixed)
    return loops, list(exprs)


def _merged_by_size(outer: Var, inner: Var, exprs: Sequence[Expr]) -> Var | None:
    """Return one loop for two, if the inner one has a run-time size, and every use counts the outer in such steps."""
    if not inner.length.is_size or isinstance(inner.length, Const) or outer.bound * inner.bound >= 2**62:
        return None
    flat = Substitution({outer: ZERO, inner: plus(apply("multiply", outer, inner.length), inner)})
    if any(flat(expr) is not expr for expr in exprs):
        return None
    return Var(apply("multiply", outer.length, inner.length), outer.bound * inner.bound)


def _walk_together(outer: Var, inner: Var, exprs: Sequence[Expr]) -> bool:
    if outer in exprs or inner in exprs:
        return False
    for expr in walk(exprs, lambda expr: outer in expr.free or inner in expr.free):
        if outer in expr.children or inner in expr.children:
            terms = terms_of(expr)[0]
            if not isinstance(expr, Sum) or terms.get(outer, 0) != terms.get(inner, 0) * inner.bound:
                return False
    return True


def undivided(loops: Loops, exprs: Sequence[Expr], fixed: Iterable[Var] = ()) -> tuple[Loops, list[Expr]]:
    """Split in two each loop that is divided by a constant or a size, so that no division is left."""
    for expr in walk(exprs):
        if (split := _split_by_size(expr)) and split[0] in loops and split[0] not in fixed:
            loop, outer, inner = split
            change = Substitution({loop: plus(apply("multiply", outer, inner.length), inner)})
            if not any(loop in other.length.free for other in loops):
                return undivided(replaced(loops, loop, outer, inner), [*map(change, exprs)], fixed)
        whole, divisor = division(expr) or (None, 1)
        if not (isinstance(whole, Var) and whole in loops and whole not in fixed and whole.is_regular):
            continue
        if _is_even(whole, divisor) and divisor < whole.bound:
            outer, inner, position = strip_mined(whole, divisor)
            change = Substitution({whole: position})
            return undivided(replaced(loops, whole, outer, inner), [*map(change, exprs)], fixed)
    return loops, list(exprs)


def _split_by_size(expr: Expr) -> tuple[Var, Var, Var] | None:
    """If an expression divides a loop by a size that its length is a multiple of, return it and its two parts."""
    if not (isinstance(expr, Apply) and expr.function in ("floor_divide", "remainder")):
        return None
    loop, size = expr.children
    if not (isinstance(loop, Var) and loop.length.is_size and size.is_size) or isinstance(size, Const):
        return None
    if apply("remainder", loop.length, size) is not ZERO:
        return None
    rows = apply("floor_divide", loop.length, size)
    return loop, Var(rows, min(rows.range[1], loop.bound)), Var(size, min(size.range[1], loop.bound))


def with_simple_loops(store: Store) -> Store:
    """Return a store with no division of a loop variable that can go, and with as few loops as can be."""
    for rewrite in (undivided, merged):
        store = store.with_nest(*rewrite(store.loops, store.exprs, store.ordered))
    return store


def strip_mined(loop: Var, size: int) -> tuple[Var, Var, Expr]:
    """Return a loop over strips, one inside a strip, and the old position. The last strip may be short."""
    outer = Var(quotient(plus(loop.length, size - 1), size), -(-loop.bound // size))
    even = _is_even(loop, size)
    left = Const(size) if even else apply("minimum", linear([(loop.length, 1), (outer, -size)]), Const(size))
    inner = Var(left, size)
    return outer, inner, linear([(outer, size), (inner, 1)])


def _is_even(loop: Var, size: int) -> bool:
    return loop.is_regular and loop.bound % size == 0 and remainder(loop.length, size) is ZERO


def in_parts(loop: Var, parts: int, shortest: Expr) -> tuple[Var, Var, Expr]:
    """Strip-mine a loop into at most so many parts. One of a run-time size has them all from `parts * shortest` on."""
    if not loop.length.is_size or isinstance(loop.length, Const):
        return strip_mined(loop, -(-loop.bound // parts))
    size = apply("maximum", quotient(plus(loop.length, parts - 1), parts), shortest)
    outer = Var(apply("floor_divide", plus(loop.length, size, -1), size), parts)
    start = apply("multiply", outer, size)
    inner = Var(apply("minimum", linear([(loop.length, 1), (start, -1)]), size), size.range[1])
    return outer, inner, plus(start, inner)


def replaced(loops: Loops, old: Var, *new: Var) -> Loops:
    return tuple(loop for each in loops for loop in (new if each is old else (each,)))


def by_stride(loops: Loops, offsets: Sequence[Expr]) -> Loops:
    """Return the loops with the one that moves least through memory innermost."""

    def distance(loop: Var) -> float:
        strides = (widest_stride(offset, loop) for offset in offsets)
        return sum(math.inf if step is None else abs(step) for step in strides)

    return tuple(sorted(loops, key=lambda loop: -distance(loop)))
