"""Joining neighbouring stores into one loop nest, which reads what they share once and stores no temporary."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeGuard

from ixir.dialect_emitters.cpu import siblings, thresholds
from ixir.dialect_emitters.cpu.bands import commutes
from ixir.dialect_emitters.cpu.plan import CpuPlan, Joined, Output, blocks, outputs_of
from ixir.dialect_emitters.kernels.algebra import Substitution, ravel, stride
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, Load, Nest, Reduction, find, volume
from ixir.dialect_emitters.kernels.loops import Loops
from ixir.dialect_emitters.kernels.steps import Kernel, Step, Store, users_of


def join_siblings(plan: CpuPlan) -> None:
    """Join each run of stores that gains by it, and then the sibling reductions of each store."""
    touches = Counter({buffer: len(steps) for buffer, steps in users_of(plan.steps).items()})
    touches.update(plan.counts)
    for steps, _ in blocks(plan.steps):
        steps[:] = _joined_runs(plan, [*steps], touches)


def _is_plain(step: Step) -> TypeGuard[Store]:
    return type(step) is Store and step.mode == "set" and not step.ordered


def _has_check(store: Store) -> bool:
    return store.writes != [store.buffer]


def _joined_runs(plan: CpuPlan, pending: list[Step], touches: Counter[Buffer]) -> Iterator[Step]:
    while pending:
        first = pending.pop(0)
        if not (_is_plain(first) and (first.loops or find(Reduction, first.exprs))):
            yield first
            continue
        is_alone = _has_check(first)
        kernel, members = (None if is_alone else _by_components(first)) or siblings.with_shared_loops(first), [first]
        passed: list[Step] = []
        while not is_alone and pending and isinstance(pending[0], Kernel) and len(passed) <= thresholds.MOST_PASSED:
            step = pending.pop(0)
            if _is_plain(step) and not _has_check(step) and (new := _join(kernel, step, passed)):
                kernel, members = new, [*members, step]
            else:
                passed.append(step)
        pending[:0] = passed
        if kernel is not first:
            own = Counter(buffer for member in members for buffer in member.buffers)
            written = kernel.writes
            kernel = _without(kernel, {b for b in own if own[b] == touches[b] and b.kind == "scratch"})
            spared = dict.fromkeys(f"in registers, though {b.reason}" for b in written if b not in kernel.writes)
            reason = f"{len(members)} kernels share its loops" if members[1:] else "its reductions share a pass"
            earlier = dict.fromkeys(reason for member in members for reason in plan.reasons.pop(member, []))
            plan.reasons[kernel] = [*earlier, f"joined: {reason}", *spared]
        yield kernel


def _by_components(store: Store) -> Store | None:
    """Write out a short innermost loop, such as that over the components of a force, if its reductions are siblings."""
    if not (store.loops and _reduces(store)):
        return None
    *outer, loop = store.loops
    if not (loop.is_static and 1 < loop.bound <= thresholds.MOST_SIBLINGS):
        return None
    changes = [Substitution({loop: Const(position)}) for position in range(loop.bound)]
    outputs = [Output(store.buffer, at(store.offset), at(store.value)) for at in changes]
    joined = siblings.with_shared_loops(_kernel(replace(store, loops=tuple(outer)), outputs))
    return joined if 0 < _passes(joined) <= _passes(store) else None


def _join(first: Store, second: Store, between: Sequence[Step]) -> Store | None:
    """Return one kernel for two, if that is right and pays."""
    is_next = not set(first.buffers).isdisjoint(second.buffers) and commutes(second, between)
    if not is_next or not (pair := _on_same_loops(first, second)):
        return None
    first, second = pair
    if len(set(first.writes)) < len(outputs := outputs_of(first)):
        return None
    if not (_stays_in_step(first, second) and _stays_in_step(second, first)):
        return None
    stored = {output.buffer: output.value for output in outputs}
    value = Substitution({x: stored[x.buffer] for x in second.loads if x.buffer in stored})(second.value)
    outputs = [*(x for x in outputs if x.buffer is not second.buffer), Output(second.buffer, second.offset, value)]
    joined = _kernel(replace(first, nodes=tuple(dict.fromkeys((*second.nodes, *first.nodes)))), outputs)
    if len(outputs) > thresholds.MOST_OUTPUTS:
        return None
    if _is_elementwise(first) and _is_elementwise(second):
        loop = joined.loops[-1]
        is_shared = siblings.sources(second.exprs, loop) & {*siblings.sources(first.exprs, loop), *stored}
        return siblings.with_shared_loops(joined) if is_shared and siblings.fits_one_loop(joined.exprs, loop) else None
    if not (_reduces(first) and _reduces(second)):
        return None
    joined, apart = siblings.with_shared_loops(joined), (first, siblings.with_shared_loops(second))
    return joined if _passes(joined) < sum(map(_passes, apart)) else None


def _passes(kernel: Store) -> int:
    return len(siblings.sibling_groups(kernel.exprs))


def _is_elementwise(kernel: Store) -> bool:
    if not kernel.loops or any(stride(x.offset, kernel.loops[-1]) != 1 for x in outputs_of(kernel)):
        return False
    return siblings.suits_vectors([x.value for x in outputs_of(kernel)], kernel.loops[-1])


def _reduces(kernel: Store) -> bool:
    """Return whether each element that a kernel stores takes a pass of its own."""
    return any(nest.free >= set(kernel.loops) for nest in find(Nest, kernel.exprs))


def _on_same_loops(first: Store, second: Store) -> tuple[Store, Store] | None:
    if (given := siblings.renaming(second.loops, first.loops)) is not None:
        return first, second.substituted(Substitution(given), first.loops)
    if _splits_into(second.loops, first.loops):
        return first, _split(second, first.loops)
    return (_split(first, second.loops), second) if _splits_into(first.loops, second.loops) else None


def _splits_into(flat: Loops, loops: Loops) -> bool:
    return len(flat) == 1 < len(loops) and all(x.is_static for x in (*flat, *loops)) and volume(flat) == volume(loops)


def _split(kernel: Store, loops: Loops) -> Store:
    return kernel.substituted(Substitution({kernel.loops[0]: ravel(loops, [x.length for x in loops])}), loops)


def _stays_in_step(writer: Store, other: Store) -> bool:
    """Return whether each iteration of one kernel touches only what the same iteration of another writes."""
    offsets: dict[Buffer, Expr] = {output.buffer: output.offset for output in outputs_of(writer)}
    accesses: list[Load | Output] = [*other.loads, *outputs_of(other)]
    is_steered = any(load.buffer in offsets for load in find(Load, [x.offset for x in outputs_of(other)]))
    return not is_steered and all(offsets.get(access.buffer, access.offset) is access.offset for access in accesses)


def _kernel(like: Store, outputs: Sequence[Output]) -> Store:
    *others, last = outputs
    return (
        Joined(like.loops, like.nodes, *last, others=tuple(others)) if others else Store(like.loops, like.nodes, *last)
    )


def _without(kernel: Store, temporaries: set[Buffer]) -> Store:
    """Return a kernel that no longer stores what only its own members read."""
    dead = temporaries.difference(kernel.reads)
    return _kernel(kernel, [output for output in outputs_of(kernel) if output.buffer not in dead] or outputs_of(kernel))
