"""Sibling reductions and rows: those that read the same memory in the same order, and so can share one vector loop."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import permutations

from ixir.dialect_emitters.cpu import costs, thresholds
from ixir.dialect_emitters.kernels.algebra import Substitution, division, inlined, stride
from ixir.dialect_emitters.kernels.expr import Apply, Expr, Load, Nest, Reduction, Row, RowItem, Var, find, walk
from ixir.dialect_emitters.kernels.loops import Loops, strip_mined
from ixir.dialect_emitters.kernels.steps import Store
from ixir.frontend.ir.dtypes import FLOAT16, INT64

_DIVISIONS = ("floor_divide", "remainder", "fmod", "power", "gcd", "lcm")


def varying(exprs: Iterable[Expr], loop: Var) -> list[Expr]:
    """Return what each iteration of a loop computes, but for the offsets that it only steps through."""

    def is_computed(expr: Expr) -> bool:
        return loop in expr.free and not (isinstance(expr, Load | RowItem) and stride(expr.offset, loop))

    return [expr for expr in walk(exprs, is_computed) if loop in expr.free]


def sources(exprs: Iterable[Expr], loop: Var) -> set[object]:
    """Return the buffers and the rows through which a loop moves."""
    accesses = [expr for expr in varying(exprs, loop) if isinstance(expr, Load | RowItem)]
    return {access.buffer if isinstance(access, Load) else access.row for access in accesses}


def suits_vectors(exprs: Iterable[Expr], loop: Var) -> bool:
    """Return whether an innermost loop runs on whole vectors, so that it would not slow a sibling down."""

    def suits(expr: Expr) -> bool:
        if isinstance(expr, Load | RowItem):
            step = stride(expr.offset, loop)
            return step == 1 or (step is None and expr.dtype.itemsize >= 4)
        if isinstance(expr, Apply) and expr.function in _DIVISIONS and expr.dtype.kind != "f":
            return division(expr) is not None
        return not isinstance(expr, Nest)

    inside = varying(exprs, loop)
    is_plain = all(expr.dtype.kind != "c" and expr.dtype != FLOAT16 for expr in inside)
    return loop.bound >= thresholds.SHORTEST_JOINED and is_plain and all(map(suits, inside))


def fits_one_loop(exprs: Iterable[Expr], loop: Var) -> bool:
    """Return whether a body leaves the processor room to overlap its iterations."""
    inside = varying(exprs, loop)
    return len(inside) <= thresholds.JOINED_BODY and sum(map(_chains, inside)) <= thresholds.JOINED_POLYNOMIALS


def _chains(expr: Expr) -> int:
    """Return how many long chains of dependent instructions an operation takes."""
    if not isinstance(expr, Apply) or expr.children[0].dtype.kind != "f":
        return 0
    is_long = expr.function in _DIVISIONS[:3] or (expr.function == "cast" and expr.dtype == INT64)
    return 2 if is_long else costs.polynomials(expr)


def renaming(loops: Loops, like: Loops) -> dict[Expr, Expr] | None:
    """Return the substitution that turns some loops into others, if they run alike."""
    given: dict[Expr, Expr] = {}
    for own, other in zip(loops, like):
        if own.bound != other.bound or Substitution(given)(own.length) is not other.length:
            return None
        given[own] = other
    return given if len(loops) == len(like) else None


def _candidates(exprs: Iterable[Expr]) -> list[Reduction]:
    nests = find(Nest, exprs)
    of_rows = {nest.body for nest in nests if isinstance(nest, Row)}  # these run across their row
    return [nest for nest in nests if isinstance(nest, Reduction) and nest not in of_rows and _is_long(nest)]


def _is_long(reduction: Reduction) -> bool:
    loop = reduction.loops[-1]
    inner = [
        x for x in walk([reduction.body], lambda x: not isinstance(x, Nest)) if isinstance(x, Nest) and loop in x.free
    ]
    if inner:
        return len(inner) == 1 and isinstance(inner[0], Reduction) and _is_long(inner[0])
    return suits_vectors([reduction.body], loop)


def _are_nested(first: Reduction, second: Reduction) -> bool:
    return first in find(Reduction, [second]) or second in find(Reduction, [first])


def _can_join(group: Sequence[Reduction], new: Reduction) -> bool:
    first, loop = group[0], new.loops[-1]
    if (first.loops, first.free) != (new.loops, new.free) or len(group) >= thresholds.MOST_SIBLINGS:
        return False
    if any(_are_nested(old, new) for old in group):
        return False
    bodies = [old.body for old in group]
    return bool(sources(bodies, loop) & sources([new.body], loop)) and fits_one_loop([*bodies, new.body], loop)


def sibling_groups(exprs: Iterable[Expr]) -> list[list[Reduction]]:
    """Return the long reductions, in groups that each take one pass."""
    groups: list[list[Reduction]] = []
    for reduction in _candidates(exprs):
        if group := next((group for group in groups if _can_join(group, reduction)), None):
            group.append(reduction)
        else:
            groups.append([reduction])
    return groups


def sibling_rows(exprs: Iterable[Expr]) -> list[list[Row]]:
    """Return the groups of cached rows that one pass should fill, such as those gathered by the same indices."""
    groups: list[list[Row]] = []

    def can_join(group: Sequence[Row], new: Row) -> bool:
        (loop,), given = group[0].loops, renaming(new.loops, group[0].loops)
        if given is None or new.free != group[0].free or len(group) >= thresholds.MOST_SIBLINGS:
            return False
        *others, body = (Substitution({row.loops[0]: loop})(row.body) for row in (*group, new))
        is_shared = not set(varying(others, loop)).isdisjoint(x for x in varying([body], loop) if x is not loop)
        return is_shared and fits_one_loop([*others, body], loop)

    for row in find(Row, exprs):
        if type(row) is not Row or find(Nest, [row.body]) or not suits_vectors([row.body], row.loops[0]):
            continue
        if group := next((group for group in groups if can_join(group, row)), None):
            group.append(row)
        else:
            groups.append([row])
    return [group for group in groups if group[1:]]


def with_shared_loops(store: Store) -> Store:
    """Return a store whose sibling reductions have the same loops."""
    for _ in range(thresholds.MOST_SIBLINGS * 4):
        if not (change := next(_alignments(sibling_groups(store.exprs)), None)):
            break
        store = store.substituted(Substitution(change))
    return _without_rows(store)


def _without_rows(store: Store) -> Store:
    """Inline each cached row that now has only one pass to serve."""
    items, nests = find(RowItem, store.exprs), find(Nest, store.exprs)
    for group in sibling_groups(store.exprs) if items else ():
        loop = group[0].loops[-1]
        for item in (item for item in items if item.offset is loop and len(group) > 1):
            row, readers = item.row, [nest for nest in nests if loop in nest.loops]
            is_plain = type(row) is Row and not isinstance(row.body, Nest) and suits_vectors([row.body], row.loops[0])
            is_once = set(readers) == set(group) and row.free >= item.free - {loop} >= group[0].free
            if is_plain and is_once and sum(other.row is row for other in items) == 1 and not group[0].loops[1:]:
                return _without_rows(store.substituted(Substitution({item: inlined(item)})))
    return store


def _alignments(groups: Sequence[Sequence[Reduction]]) -> Iterator[dict[Expr, Expr]]:
    """Yield each way to give a reduction the loops of a group that it then joins. It leaves its own only for blocks."""
    for own, group in permutations(groups, 2):
        loops = group[0].loops
        for old in own:
            if group[0].free != old.free or any(_are_nested(old, x) for x in group) or set(loops) & {*find(Var, [old])}:
                continue
            for form in [*_forms(old, group[0])][len(own) > 1 :]:
                if (given := renaming(form.loops, loops)) is not None:
                    new = Reduction(form.function, loops, Substitution(given)(form.body))
                    if _can_join(group, new):
                        yield {old: new}


def _forms(reduction: Reduction, like: Reduction) -> Iterator[Reduction]:
    """Yield a reduction, and then the same in blocks, if another is a long float sum in such blocks."""
    yield reduction
    (whole, *others), (blocks, *more), size = reduction.loops, like.loops, thresholds.SUM_BLOCK
    if others or more or whole.bound <= size:
        return
    outer, inner, position = strip_mined(whole, size)
    # The other's count of blocks may be in a simpler form. A last block that ends alike shows that it is the same.
    ends = Substitution({outer: blocks})(inner.length)
    if not inner.is_static and any(ends is loop.length for loop in find(Var, [like.body])):
        counted = Var(blocks.length, blocks.bound)
        change = Substitution({outer: counted})
        outer, (inner,), position = counted, change.loops([inner]), change(position)
    body = Substitution({whole: position})(reduction.body)
    yield Reduction(reduction.function, (outer,), Reduction(reduction.function, (inner,), body))
