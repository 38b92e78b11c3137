"""Writing the components of `np.stack([x, y, z], -1)` in one pass, where each alone would skip through memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.costs import polynomials
from ixir.dialect_emitters.cpu.plan import CpuPlan, blocks
from ixir.dialect_emitters.kernels.algebra import Substitution, apply, plus, stride
from ixir.dialect_emitters.kernels.expr import Const, Expr, FusedCheck, Nest, Var, walk
from ixir.dialect_emitters.kernels.steps import Step, Store


def interleave(plan: CpuPlan) -> None:
    """Join the stores that together fill each short row of one buffer."""
    for steps, _ in blocks(plan.steps):
        steps[:] = _joined(plan, steps)


def _joined(plan: CpuPlan, steps: Sequence[Step]) -> Iterator[Step]:
    position = 0
    while position < len(steps):
        first = steps[position]
        count = _components(first)
        group = [step for step in steps[position : position + count] if isinstance(step, Store)]
        values = [_component(group[0], number, store) for number, store in enumerate(group)]
        if count < 2 or len(group) < count or None in values:
            yield first
            position += 1
            continue
        yield _as_one(plan, group, [value for value in values if value])
        position += count


def _components(step: Step) -> int:
    """Return how far apart a plain store writes, if that is a few elements. Polynomials need vectors of their own."""
    if type(step) is not Store or step.mode != "set" or step.ordered or step.buffer in step.reads:
        return 0
    if not step.loops or step.size < thresholds.INTERLEAVED_KERNEL:
        return 0
    if any(isinstance(expr, Nest | FusedCheck) or polynomials(expr) for expr in walk(step.exprs)):
        return 0
    apart = stride(step.offset, step.loops[-1]) or 0
    return apart if apart <= thresholds.MOST_COMPONENTS else 0


def _component(first: Store, number: int, store: Store) -> Expr | None:
    """Return a store's value in the loops of the first, if it writes so many elements after that one."""
    if not _components(store) or store.buffer is not first.buffer:
        return None
    if [loop.length for loop in store.loops] != [loop.length for loop in first.loops]:
        return None
    change = Substitution(dict(zip(store.loops, first.loops)))
    return change(store.value) if change(store.offset) is plus(first.offset, number) else None


def _as_one(plan: CpuPlan, group: Sequence[Store], values: Sequence[Expr]) -> Store:
    first, component, value = group[0], Var(Const(len(group)), len(group)), values[-1]
    for number, other in enumerate(values[:-1]):
        value = apply("where", apply("equal", component, Const(number)), other, value)
    nodes = tuple(dict.fromkeys(node for store in group for node in store.nodes))
    joined = Store((*first.loops, component), nodes, first.buffer, plus(first.offset, component), value)
    plan.reasons[joined].append(f"interleaved: it writes all {len(group)} elements of each row at once")
    return joined
