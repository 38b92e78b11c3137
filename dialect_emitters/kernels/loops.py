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
    stride,
    terms_of,
)
from ixir.dialect_emitters.kernels.expr import Const, Expr, Load, Sum, Var, find, walk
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
        if inner.is_static and {outer, inner}.isdisjoint(fixed) and _walk_together(outer, inner, exprs):
            both = Var(linear([(outer.length, inner.bound)]), outer.bound * inner.bound)
            change = Substitution({outer: ZERO, inner: both})
            return merged((*loops[:place], both, *loops[place + 2 :]), [*map(change, exprs)], fixed)
    return loops, list(exprs)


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
    """Split in two each loop that is divided by a constant, so that no division is left."""
    for expr in walk(exprs):
        whole, divisor = division(expr) or (None, 1)
        if not (isinstance(whole, Var) and whole in loops and whole not in fixed and whole.is_static):
            continue
        if whole.bound % divisor == 0 and divisor < whole.bound:
            outer, inner, position = strip_mined(whole, divisor)
            change = Substitution({whole: position})
            return undivided(replaced(loops, whole, outer, inner), [*map(change, exprs)], fixed)
    return loops, list(exprs)


def with_simple_loops(store: Store) -> Store:
    """Return a store with no division of a loop variable that can go, and with as few loops as can be."""
    for rewrite in (undivided, merged):
        store = store.with_nest(*rewrite(store.loops, store.exprs, store.ordered))
    return store


def strip_mined(loop: Var, size: int) -> tuple[Var, Var, Expr]:
    """Return a loop over strips, one inside a strip, and the old position. The last strip may be short."""
    outer = Var(quotient(plus(loop.length, size - 1), size), -(-loop.bound // size))
    even = loop.is_static and loop.bound % size == 0
    left = Const(size) if even else apply("minimum", linear([(loop.length, 1), (outer, -size)]), Const(size))
    inner = Var(left, size)
    return outer, inner, linear([(outer, size), (inner, 1)])


def replaced(loops: Loops, old: Var, *new: Var) -> Loops:
    return tuple(loop for each in loops for loop in (new if each is old else (each,)))


def by_stride(loops: Loops, offsets: Sequence[Expr]) -> Loops:
    """Return the loops with the one that moves least through memory innermost."""

    def distance(loop: Var) -> float:
        strides = (stride(offset, loop) for offset in offsets)
        return sum(math.inf if step is None else abs(step) for step in strides)

    return tuple(sorted(loops, key=lambda loop: -distance(loop)))
