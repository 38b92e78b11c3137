"""Making a kernel that reads the buffer that it writes safe, by first storing what it would clobber."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, linear, terms_of
from ixir.dialect_emitters.kernels.expr import Expr, Load, Nest, RowItem, Var, volume, walk
from ixir.dialect_emitters.kernels.sizes import dense_buffer
from ixir.dialect_emitters.kernels.steps import Store

_REASON = "an update reads its target at other positions"


def without_hazards(store: Store) -> list[Store]:
    """Return stores that do what this one would if it read everything before it wrote anything."""
    clobbered = {load for load in store.loads if load.buffer is store.buffer and not _is_safe(load, store)}
    if not clobbered or not store.loops:
        return [store]

    # For each expression that holds a clobbered load, the parts to store first, or None where no small ones will do.
    tainted: dict[Expr, list[Expr] | None] = {}
    for expr in sorted(walk([*store.loops, *store.exprs]), key=lambda expr: expr.serial):  # children first
        if expr in clobbered or any(child in tainted for child in expr.children):
            inner = [tainted[child] for child in expr.children if child in tainted]
            tainted[expr] = _small_parts(expr, [None] if expr in clobbered else inner, store.size)

    lengths = [loop.length for loop in store.loops if loop.length in tainted]
    if lengths:
        first, store = spill(store, lengths, _REASON)
        return [*first, *without_hazards(store)]
    parts = [part for expr in store.exprs if expr in tainted for part in tainted[expr] or [expr]]
    first, store = spill(store, parts, _REASON)
    return [*first, store]


def _small_parts(expr: Expr, inner: Sequence[list[Expr] | None], size: int) -> list[Expr] | None:
    """Return parts that hold every clobbered load and depend on few of the loops, such as a row of a matrix."""
    if isinstance(expr, Var):
        return []
    if 2 * volume(expr.free) <= size or not expr.free:
        return [expr]
    if None in inner or isinstance(expr, Nest | RowItem):
        return None
    return [*dict.fromkeys(part for parts in inner for part in parts or ())]


def spill(store: Store, parts: Sequence[Expr], reason: str) -> tuple[list[Store], Store]:
    """Return kernels that store some parts of a kernel, and that kernel loading them instead."""
    spills, loads = [], {}
    for part in dict.fromkeys(parts):
        loops = tuple(loop for loop in store.loops if loop in part.free)
        buffer, offset = dense_buffer(part.dtype, loops, reason)
        spills.append(Store(loops, store.nodes, buffer, offset, part))
        loads[part] = Load(buffer, offset)
    return spills, store.substituted(Substitution(loads))


def _is_safe(load: Load, store: Store) -> bool:
    """Return whether no iteration loads an element that another one writes."""
    read, written = load.offset, store.offset
    if read.range[1] < written.range[0] or written.range[1] < read.range[0]:
        return True
    (read_terms, read_first), (written_terms, written_first) = terms_of(read), terms_of(written)
    step = math.gcd(*read_terms.values(), *written_terms.values())
    if step and (read_first - written_first) % step:
        return True  # they interleave, as two columns do
    apart, distance = terms_of(linear([(read, 1), (written, -1)]))
    if store.ordered or any(term.free for term in apart):
        return False
    # They move in step, so it is enough that they start together or further apart than they move.
    moving = linear((term, factor) for term, factor in written_terms.items() if term.free)
    if isinstance(moving, Var) and _are_rows_apart(linear(apart.items(), distance), moving):
        return True
    # They meet only at a multiple of their common step, so neighbouring columns never do.
    common, gap = math.gcd(*terms_of(moving)[0].values()), linear(apart.items(), distance).range
    if -common < gap[0] and gap[1] < common:
        return True
    low, high = moving.range
    step = math.gcd(*apart.values())
    if not step:
        return distance == 0 or abs(distance) > high - low
    nearest = min(distance % step, -distance % step) or step
    return nearest > high - low


def _are_rows_apart(distance: Expr, column: Var) -> bool:
    """Return whether a distance is a whole number of rows of a run-time size, and a loop stays inside one of them."""
    sizes = (size for size in walk([distance]) if isinstance(size, Load) and size.is_size)
    wide = (size for size in sizes if linear([(size, 1), (column.length, -1)]).range[0] >= 0)
    return any(apply("remainder", distance, size) is ZERO for size in wide)
