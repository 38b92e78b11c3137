"""Taking short rows through each step a strip at a time.

Row by row, a polynomial such as `exp` would have a few lanes or one, and each reduction would wait for the one before.
"""

from __future__ import annotations

from collections.abc import Sequence

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.costs import POLYNOMIALS, work
from ixir.dialect_emitters.cpu.plan import Rewrite
from ixir.dialect_emitters.cpu.tiles import through_tile
from ixir.dialect_emitters.kernels.algebra import Substitution, apply, inlined, linear, scaled
from ixir.dialect_emitters.kernels.expr import Apply, Expr, Nest, Reduction, Row, RowItem, Tile, Var, find, volume, walk
from ixir.dialect_emitters.kernels.loops import Loops, replaced, strides_of, strip_mined
from ixir.dialect_emitters.kernels.steps import Store

_REASON = "in strips: one row is too short to fill a vector"


def in_strips(store: Store) -> Rewrite | None:
    """Take a strip of short rows through each costly step, in the kernel's loops or in a reduction's."""
    nests = find(Nest, store.exprs)
    if not any(map(_is_short, [*store.loops, *(loop for nest in nests for loop in nest.loops)])):
        return None
    if any(isinstance(nest, Tile) or (isinstance(nest, Row) and isinstance(nest.body, Reduction)) for nest in nests):
        return None  # its loops have been arranged already
    if store.size * work(store.exprs) < thresholds.PARALLEL_WORK:
        return None  # the steps would take longer to compile than they save
    if type(store) is Store and not store.ordered and (found := _stripped(store.loops, store.exprs)):
        return Rewrite(store.with_nest(*found), _REASON)

    def rule(expr: Expr) -> Expr:
        if isinstance(expr, Reduction) and (found := _stripped(expr.loops, [expr.body])):
            loops, (body,) = found
            return Reduction(expr.function, loops, body)
        return expr

    stripped = store.substituted(Substitution(rule=rule)) if nests else store
    return None if stripped.exprs == store.exprs else Rewrite(stripped, _REASON)


def _stripped(loops: Loops, exprs: Sequence[Expr]) -> tuple[Loops, list[Expr]] | None:
    """Return the nest in strips, if the last long loop has only short ones inside, and some step there lacks lanes."""
    row = next((loop for loop in loops[::-1] if not _is_short(loop)), None)
    if row is None or row.bound <= thresholds.SHORT_ROW:
        return None
    later = loops[loops.index(row) + 1 :]
    nests = [nest for nest in find(Nest, exprs) if not nest.free.isdisjoint((row, *later))]
    inner = {*later, *(loop for nest in nests for loop in nest.loops)}
    steps = [expr for expr in walk(exprs) if row in expr.free and _is_step(expr)]
    if not (inner and all(map(_is_short, inner)) and 0 < len(steps) <= thresholds.MOST_STRIP_STEPS):
        return None
    widths = {step: volume(step.free & inner) for step in steps}
    widest = max(4, *widths.values())
    if widest > thresholds.SHORT_ROW or not any(_lacks_lanes(step, row, width) for step, width in widths.items()):
        return None
    strip, within, position = strip_mined(row, min(thresholds.SHORT_ROW * (thresholds.SHORT_ROW // widest), row.bound))

    def staged(expr: Expr) -> Expr:
        if isinstance(expr, RowItem) and isinstance(expr.row, Row) and isinstance(expr.row.body, RowItem):
            return inlined(expr)  # the strip holds that row
        if within not in expr.free or not (_is_step(expr) or _is_root(expr)):
            return expr
        own = (within, *sorted(expr.free & inner, key=lambda loop: loop.serial))
        return _on_a_line(expr, own) if isinstance(expr, Apply) else through_tile(expr, own, strides_of(own))

    placed = map(Substitution({row: position}), exprs)
    return replaced(loops, row, strip, within), [*map(Substitution(rule=staged), placed)]


def _is_short(loop: Var) -> bool:
    return loop.is_static and 0 < loop.bound <= thresholds.SHORT_ROW


def _is_step(expr: Expr) -> bool:
    is_polynomial = isinstance(expr, Apply) and expr.function in POLYNOMIALS and expr.dtype.kind == "f"
    return is_polynomial or isinstance(expr, Reduction)


def _is_root(expr: Expr) -> bool:
    """Return whether it is a square root, which is no reason for strips, but in one is worth taking only once."""
    return isinstance(expr, Apply) and expr.function == "sqrt" and expr.dtype.kind == "f"


def _lacks_lanes(step: Expr, row: Var, width: int) -> bool:
    """Return whether a step would leave lanes idle. LLVM spreads a reduction across rows, unless it needs another."""
    if not isinstance(step, Reduction):
        return width < thresholds.ENOUGH_LANES
    return step.loops[-1].bound < thresholds.ENOUGH_LANES and any(
        row in reduction.free for reduction in find(Reduction, [step.body])
    )


def _on_a_line(call: Apply, loops: Loops) -> Expr:
    """Store a function's operands densely, and apply it in one loop over all of them."""
    strides = strides_of(loops)
    line = Var(scaled(loops[0].length, strides[0]), loops[0].bound * strides[0])
    operands = (x if x.free.isdisjoint(loops) else through_tile(x, loops, strides, line) for x in call.children)
    return RowItem(Row(line, apply(call.function, *operands, dtype=call.dtype)), linear(zip(loops, strides)))
