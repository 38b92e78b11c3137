"""Software prefetching: which memory an innermost loop asks for, because the processor cannot guess it in time.

That is the start of each short run after a jump, as in gathered rows, and the next row of a kernel that makes several
passes over each: memory would idle during all but the first.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.costs import operations
from ixir.dialect_emitters.cpu.plan import CpuPlan, Streamed, blocks, outputs_of
from ixir.dialect_emitters.cpu.thresholds import CACHE_LINE
from ixir.dialect_emitters.kernels.algebra import (
    ZERO,
    Substitution,
    apply,
    at_start,
    dense_offset,
    plus,
    quotient,
    remainder,
    run_time_stride,
    stride,
    terms_of,
)
from ixir.dialect_emitters.kernels.expr import Expr, Load, Nest, Reduction, Row, Var, find, walk
from ixir.dialect_emitters.kernels.loops import Loops
from ixir.dialect_emitters.kernels.sizes import typical, typical_trips
from ixir.dialect_emitters.kernels.steps import Move, Store


class _Pass(NamedTuple):
    """An innermost loop."""

    loops: Loops  # with those around it
    accesses: list[Load]
    weight: int

    def inside(self, loop: Var) -> Loops:
        return self.loops[self.loops.index(loop) + 1 :]


def add_prefetches(plan: CpuPlan) -> None:
    """Find the prefetches of each long store, in every form that the module runs it in."""
    banded = plan.banded()
    for steps, in_loop in blocks(plan.steps):
        for store in steps:
            if not isinstance(store, Store) or isinstance(store, Move):
                continue
            partition = plan.partitions.get(store)
            forms = [partition.kernel] if partition and isinstance(partition.kernel, Store) else []
            # In a loop, a partitioned store runs whole on the trips that are too small for threads.
            if store in banded or (_is_long(store) and (in_loop or not partition)):
                forms.append(store)
            plan.prefetches |= {form: found for form in forms if (found := _prefetches(form))}
            if any(form in plan.prefetches for form in forms):
                plan.reasons[store].append("prefetched: it jumps between short runs of a large buffer, or rereads rows")


def _is_long(store: Store) -> bool:
    return all(loop.is_regular for loop in store.loops) and store.size >= thresholds.PARALLEL_WORK


def _prefetches(store: Store) -> dict[Var, list[Load]]:
    """Return the loads to prefetch, by innermost loop. Their addresses may lie outside their buffers."""
    if all(buffer.bytes < thresholds.UNCACHED for buffer in store.buffers):
        return {}
    outputs = outputs_of(store)
    targets = [] if isinstance(store, Streamed) else [Load(output.buffer, output.offset) for output in outputs]
    passes = list(_passes(store.loops, [*(output.value for output in outputs), *targets], set()))
    shared = {loop for loop, count in Counter(loop for each in passes for loop in each.loops[:-1]).items() if count > 1}
    found: dict[Var, dict[object, Load]] = defaultdict(dict)
    for each in passes:
        for access in each.accesses:
            if access.buffer.bytes < thresholds.UNCACHED or not (jump := _jump(each, access, shared)):
                continue
            row, run = jump
            if run < CACHE_LINE and access.buffer.bytes < 4 * thresholds.UNCACHED:
                continue  # the processor overlaps such short waits by itself
            if each.loops[-1].bound < thresholds.SHORTEST_VECTOR_LOOP and row is not each.loops[-2]:
                continue  # it would keep LLVM from vectorising the loop around
            carrier = _carrier(each, row, passes) if row in shared else each
            if offset := _ahead(each, access, row, run, carrier):
                terms, first = terms_of(offset)
                line = access.buffer, frozenset(terms.items()), first * access.dtype.itemsize // CACHE_LINE
                found[carrier.loops[-1]][line] = Load(access.buffer, offset)
    return {loop: list(loads.values())[: thresholds.MOST_PREFETCHES] for loop, loads in found.items()}


def _passes(loops: Loops, roots: Sequence[Expr], seen: set[Nest]) -> Iterator[_Pass]:
    flat = list(walk(roots, lambda expr: not isinstance(expr, Nest)))
    nests = [expr for expr in flat if isinstance(expr, Nest)]
    for nest in nests:
        if nest not in seen:
            seen.add(nest)
            depth = max((place for place, loop in enumerate(loops, 1) if loop in nest.free), default=0)
            inner = nest.body if isinstance(nest, Row) and isinstance(nest.body, Reduction) else nest
            own = nest.loops if inner is nest else (*inner.loops, *nest.loops)
            yield from _passes((*loops[:depth], *own), [inner.body], seen)
    if loops and not any(loops[-1] in nest.free for nest in nests):
        varying = [expr for expr in flat if loops[-1] in expr.free]
        accesses = [expr for expr in varying if isinstance(expr, Load) and stride(expr.offset, loops[-1]) == 1]
        yield _Pass(loops, accesses, sum(map(operations, varying)))


def _jump(each: _Pass, access: Load, shared: set[Var]) -> tuple[Var, int] | None:
    """Return the loop that ends the access's contiguous run, and the bytes of that run."""
    itemsize, run = access.dtype.itemsize, typical_trips(each.loops[-1:])
    for loop in each.loops[-2::-1]:
        size = run_time_stride(at_start(access.offset, *each.inside(loop)), loop)
        step = None if size is None else typical(size)
        if step == 0:
            return None
        if loop in shared:
            return (loop, run * itemsize) if run * itemsize <= thresholds.UNCACHED // 4 else None
        if step is None or not 0 <= (step - run) * itemsize < CACHE_LINE:
            return (loop, run * itemsize) if run * itemsize < thresholds.LONGEST_PREFETCHED else None
        run = step * typical_trips([loop])
    return None


def _carrier(each: _Pass, row: Var, passes: Sequence[_Pass]) -> _Pass:
    """Return the pass over the same row that computes most, and so has most time to hide."""

    def extent(other: _Pass) -> int:
        return typical_trips(other.inside(row))

    alike = (other for other in passes if row in other.loops[:-1] and 0.5 < extent(other) / extent(each) < 2)
    return max(alike, key=lambda other: other.weight)


def _ahead(each: _Pass, access: Load, row: Var, run: int, carrier: _Pass) -> Expr | None:
    """Return the access's offset some rows later, as the carrier's loops walk it."""
    if not run or find(Nest, [access.offset]):
        return None
    given: dict[Expr, Expr] = {loop: loop for loop in each.loops}
    later = plus(row, min(-(-thresholds.PREFETCH_AHEAD // run), thresholds.MOST_ROWS_AHEAD))
    place = each.loops.index(row)
    # An index may be loaded only where the kernel itself loads it.
    is_gathered = any(isinstance(x, Load) and x.free for x in walk([access.offset], lambda x: not isinstance(x, Var)))
    if place and (row.is_static or not is_gathered):
        parent = each.loops[place - 1]
        given[row], given[parent] = (
            remainder(later, row.bound),
            _clamped(plus(parent, quotient(later, row.bound)), parent),
        )
    else:
        given[row] = _clamped(later, row)
    if carrier is each:
        return Substitution(given)(access.offset)
    first = Substitution(given | dict.fromkeys(each.inside(row), ZERO))(access.offset)
    return plus(first, dense_offset(carrier.inside(row)))


def _clamped(position: Expr, loop: Var) -> Expr:
    return apply("minimum", position, plus(loop.length, -1))
