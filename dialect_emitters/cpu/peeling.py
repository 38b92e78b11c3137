"""Index-set splitting: cutting a loop where a position wraps round or is clamped, as in a roll.

Within each piece the position is affine again, so vectors load it whole.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.plan import Rewrite
from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, linear, plus, terms_of
from ixir.dialect_emitters.kernels.expr import Apply, Const, Expr, FusedCheck, Nest, Var, find, walk
from ixir.dialect_emitters.kernels.loops import offsets_in
from ixir.dialect_emitters.kernels.sizes import typical_trips
from ixir.dialect_emitters.kernels.steps import Store
from ixir.frontend.ir.dtypes import BOOL, INT64
from ixir.frontend.ir.primitives import Update

_REASON = "peeled: a position wraps round or is clamped, so the ends of each row have kernels of their own"


def peel(store: Store) -> Rewrite | None:
    """Give the longest such piece of the innermost loop a kernel of its own, and what lies on each side of it one."""
    if type(store) is not Store or store.ordered or not store.loops or store.size < thresholds.PEELED_KERNEL:
        return None
    loop = store.loops[-1]
    if not loop.is_regular or any(isinstance(expr, Nest | FusedCheck) for expr in walk(store.exprs)):
        return None
    if not loop.is_static:
        return _peel_free(store)
    cuts = {cut for expr in find(Apply, [store.offset, *offsets_in(store.exprs)]) for cut in _bends(expr, loop)}
    ends = sorted({0, loop.bound, *(cut for cut in cuts if 0 < cut < loop.bound)})
    start, stop = max(pairwise(ends), key=lambda piece: piece[1] - piece[0])
    if len(ends) == 2:
        return _cut_at_run_time(store)
    if 2 * (stop - start) < loop.bound or stop - start < thresholds.SHORTEST_VECTOR_LOOP:
        return None
    edges = tuple(_piece(_as_first(store), *piece) for piece in ((0, start), (stop, loop.bound)) if piece[0] < piece[1])
    return Rewrite(_piece(store, start, stop), _REASON, edges)


def _as_first(store: Store) -> Store:
    """An update of a part builds on the old contents. The pieces of a store of the whole need none."""
    is_whole = store.mode == "set" and store.size == store.buffer.size
    return replace(store, nodes=tuple(x for x in store.nodes if not isinstance(x.op, Update))) if is_whole else store


def _peel_free(store: Store) -> Rewrite | None:
    """Do the same on a free length, where a position is compared with 0 or with that length."""
    *outer, loop = store.loops
    outcomes: dict[Expr, Expr] = {}
    left = right = 0
    for test in find(Apply, [store.offset, *offsets_in(store.exprs)]):
        if test.function == "less" and test.children[0].dtype == INT64:
            (terms, shift), limit = terms_of(test.children[0]), test.children[1]
            if terms == {loop: 1} and limit is ZERO:
                outcomes[test], left = Const(False, BOOL), max(left, -shift)
            elif terms == {loop: 1} and limit is loop.length:
                outcomes[test], right = Const(True, BOOL), max(right, shift)
    if not 0 < 2 * (left + right) < typical_trips([loop]):
        return None

    def piece(kernel: Store, start: Expr, stop: Expr, most: int) -> Store:
        inner = Var(apply("maximum", linear([(stop, 1), (start, -1)]), ZERO), most)
        return kernel.substituted(Substitution({loop: plus(inner, start)}), (*outer, inner))

    head = apply("minimum", Const(left), loop.length)
    tail = apply("maximum", plus(loop.length, -right), head)
    ends = ((ZERO, head, left), (tail, loop.length, right))
    middle = piece(store.substituted(Substitution(outcomes)), head, tail, loop.bound)
    return Rewrite(middle, _REASON, tuple(piece(_as_first(store), *end) for end in ends if end[2]))


def _cut_at_run_time(store: Store) -> Rewrite | None:
    """Make two kernels of one in which a position is compared with 0 after a shift that only the run knows."""
    *outer, loop = store.loops
    tests = [
        x for x in find(Apply, [store.offset, *offsets_in(store.exprs)]) if x.function == "less" and loop in x.free
    ]
    if len(tests) != 1 or tests[0].children[1] is not ZERO or loop.bound < thresholds.SHORTEST_VECTOR_LOOP:
        return None
    shift = linear([(loop, 1), (tests[0].children[0], -1)])
    if shift.free or shift.range[0] < 0 or shift.range[1] > loop.bound:
        return None

    def piece(kernel: Store, start: Expr, stop: Expr, is_before: bool) -> Store:
        inner = Var(linear([(stop, 1), (start, -1)]), loop.bound)
        decided = kernel.substituted(Substitution({tests[0]: Const(is_before, BOOL)}))
        return decided.substituted(Substitution({loop: plus(inner, start)}), (*outer, inner))

    reason = "peeled: a position wraps round, so each side of that place has a kernel of its own"
    return Rewrite(piece(store, shift, loop.length, False), reason, (piece(_as_first(store), ZERO, shift, True),))


def _bends(expr: Apply, loop: Var) -> Iterator[int]:
    """Yield the iteration, if any, from which a function of `loop + constant` follows another line."""
    if expr.dtype != INT64 or expr.function not in ("remainder", "minimum", "maximum"):
        return
    moving, limit = expr.children if isinstance(expr.children[1], Const) else expr.children[::-1]
    terms, shift = terms_of(moving)
    if terms != {loop: 1} or not isinstance(limit, Const):
        return
    if expr.function != "remainder":
        yield int(limit.value) - shift
    elif limit is expr.children[1] and limit.value >= loop.bound:
        yield -shift % int(limit.value)


def _piece(store: Store, start: int, stop: int) -> Store:
    *outer, loop = store.loops
    inner = [Var(Const(stop - start), stop - start)] if stop - start > 1 else []
    position: Expr = plus(*inner, start)
    return store.substituted(Substitution({loop: position}), (*outer, *inner))
