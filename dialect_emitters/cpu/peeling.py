"""Index-set splitting: cutting a loop where a position wraps round or is clamped, as in a roll.

Within each piece the position is affine again, so vectors load it whole.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.plan import Rewrite
from ixir.dialect_emitters.kernels.algebra import Substitution, plus, terms_of
from ixir.dialect_emitters.kernels.expr import Apply, Const, Expr, FusedCheck, Nest, Var, find, walk
from ixir.dialect_emitters.kernels.loops import offsets_in
from ixir.dialect_emitters.kernels.steps import Store
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.primitives import Update


def peel(store: Store) -> Rewrite | None:
    """Give the longest such piece of the innermost loop a kernel of its own, and what lies on each side of it one."""
    if type(store) is not Store or store.ordered or not store.loops or store.size < thresholds.PEELED_KERNEL:
        return None
    loop = store.loops[-1]
    if not loop.is_static or any(isinstance(expr, Nest | FusedCheck) for expr in walk(store.exprs)):
        return None
    cuts = {cut for expr in find(Apply, [store.offset, *offsets_in(store.exprs)]) for cut in _bends(expr, loop)}
    ends = sorted({0, loop.bound, *(cut for cut in cuts if 0 < cut < loop.bound)})
    start, stop = max(pairwise(ends), key=lambda piece: piece[1] - piece[0])
    if len(ends) == 2 or 2 * (stop - start) < loop.bound or stop - start < thresholds.SHORTEST_VECTOR_LOOP:
        return None
    # An update of a part builds on the old contents. The pieces of a store of the whole need none.
    is_whole = store.mode == "set" and store.size == store.buffer.size
    first = replace(store, nodes=tuple(x for x in store.nodes if not isinstance(x.op, Update))) if is_whole else store
    edges = tuple(_piece(first, *piece) for piece in ((0, start), (stop, loop.bound)) if piece[0] < piece[1])
    reason = "peeled: a position wraps round or is clamped, so the ends of each row have kernels of their own"
    return Rewrite(_piece(store, start, stop), reason, edges)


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
