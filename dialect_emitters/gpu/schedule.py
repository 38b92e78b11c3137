"""Shaping a plan's kernels for a GPU. No choice depends on the device, so neither does any result.

A failed check sets a status in device memory, and every later kernel then does nothing. So the host waits
for the device only at the end of a call, where a loop or a branch needs a value, and where memory needs a length.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ixir.dialect_emitters.gpu.launches import (
    BLOCK,
    WARP,
    Exchange,
    Prefix,
    Running,
    Solo,
    SortTile,
    Spread,
    Statement,
    Transposition,
    Write,
)
from ixir.dialect_emitters.gpu.reductions import (
    SHORT,
    flattened,
    place_reductions,
    surrounding,
    tile_loops,
    write_of,
)
from ixir.dialect_emitters.gpu.scatters import scatter
from ixir.dialect_emitters.kernels import planner
from ixir.dialect_emitters.kernels.algebra import (
    ZERO,
    Substitution,
    apply,
    dense_offset,
    inlined,
    linear,
    plus,
    quotient,
    stride,
    unravel,
    widest_stride,
)
from ixir.dialect_emitters.kernels.arena import ALIGNMENT, Arena, pack
from ixir.dialect_emitters.kernels.expr import (
    Buffer,
    Const,
    Expr,
    Load,
    Nest,
    Reduction,
    Row,
    RowItem,
    Var,
    find,
    volume,
)
from ixir.dialect_emitters.kernels.heap import Heap, plan_heap
from ixir.dialect_emitters.kernels.loops import (
    Loops,
    by_stride,
    merged,
    offsets_in,
    strip_mined,
    with_simple_loops,
)
from ixir.dialect_emitters.kernels.sizes import dense_buffer, size_of
from ixir.dialect_emitters.kernels.sparse import mark_sparse_buffers
from ixir.dialect_emitters.kernels.steps import (
    Accumulate,
    Compress,
    Handover,
    Kernel,
    KernelPlan,
    NativeCalls,
    RunChecks,
    SortRows,
    Step,
    Store,
    bodies,
    location,
    sizes_of,
)
from ixir.dialect_emitters.kernels.verify import verified
from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, Node
from ixir.frontend.ir.passes.decompositions import with_own_singular_values
from ixir.frontend.ir.primitives.native import refuse_native
from ixir.frontend.ir.primitives.reduction import REORDERABLE, identity

SCAN_TILE = 8 * BLOCK
SORT_SPAN = 10  # 2 ** 10 records of four int64 keys take 32 KiB of shared memory
MOST_STAGED_BYTES = 32  # of each element of a tile: with the padding, 33 KiB of shared memory
PADDED = 1 << 20  # bytes up to which an array takes its bounds, so that the host need not wait for its length
LARGEST_SOLO = 128  # statements, or buffers


@dataclass(eq=False)
class GpuPlan:
    """A plan of launches with its arena. All that the host reads after a call lies in the arena's header."""

    plan: KernelPlan  # whose kernels are launches, but for the handovers
    checks: list[Node]  # a status of `n` means that check `n - 1` failed
    status: Buffer
    arena: Arena
    heap: Heap
    header: int  # the bytes at the arena's start that begin as zeros, and that the host reads at the end


def plan_for_gpu(function: Function) -> GpuPlan:
    planned = planner.plan(with_own_singular_values(function), PADDED)
    mark_sparse_buffers(planned, function.open_bounds)
    return schedule(planned)


def schedule(plan: KernelPlan) -> GpuPlan:
    """Turn each of a plan's kernels into launches, and pack the arena. This uses the plan up."""
    checks, scheduler = plan.checks, _Scheduler(plan)
    zeroed = (scheduler.status, scheduler.earliest, plan.report, *plan.counts)
    plan = verified(replace(plan, steps=scheduler.steps(plan.steps), zeroed=zeroed))
    heap = plan_heap(plan)
    size, offsets = pack(plan, with_scalars=True, late=heap.slots)
    header = max(offsets[buffer] + max(buffer.bytes, INT64.itemsize) for buffer in zeroed)
    return GpuPlan(plan, checks, scheduler.status, Arena(size + ALIGNMENT, offsets), heap, header)


class _Scheduler:
    def __init__(self, plan: KernelPlan) -> None:
        self.status = Buffer(INT64, 1, reason="which check failed")
        self.earliest = Buffer(INT64, 1, reason="where a check failed first")
        self._statuses = {check: status for status, check in enumerate(plan.checks, 1)}
        # A CPU looks twice for a failure, and here once is enough.
        self._unneeded = {kernel.flag for kernel in plan.kernels if isinstance(kernel, RunChecks)}

    def steps(self, old: Sequence[Step]) -> list[Step]:
        new: list[Step] = []
        for step in (part for each in old for part in self._step(each)):
            if isinstance(step, Statement):
                step = Solo((), step.nodes, (), (step,))
            last = new[-1] if new else None
            if (
                isinstance(step, Solo)
                and isinstance(last, Solo)
                and max(len(last.steps), len(last.buffers)) < LARGEST_SOLO
                and not _sizes_memory(last, step)
            ):
                new[-1] = replace(last, nodes=(*last.nodes, *step.nodes), steps=(*last.steps, *step.steps))
            else:
                new.append(step)
        return new

    def _step(self, step: Step) -> Iterator[Step]:
        if isinstance(step, Kernel):
            yield from [step] if isinstance(step, Handover) else self._kernel(step)
            return
        for body in bodies(step):
            body[:] = self.steps(body)
        if all(len(body) <= 1 and all(map(_needs_no_host, body)) for body in bodies(step)):
            for body in bodies(step):
                body[:] = [part for solo in body if isinstance(solo, Solo) for part in solo.steps]
            step = Solo((), (step.node,), (), (step,))
        yield step

    def _kernel(self, kernel: Kernel) -> Iterator[Step]:
        if isinstance(kernel, NativeCalls):
            refuse_native(Graph(nodes=[*kernel.nodes]), "on a GPU")
        if isinstance(kernel, Store) and kernel.buffer in self._unneeded:
            return
        spills, kernel = _without_rows(kernel)
        for spill in spills:
            yield from self._kernel(spill)
        launches, rest = place_reductions(_tidied(kernel))
        yield from launches
        match rest:
            case None:
                pass
            case Accumulate():
                yield from self._accumulate(rest)
            case Store(loops=()):
                yield Statement((), rest.nodes, (write_of(rest),))
            case Store():
                yield from scatter(rest) if rest.ordered else [_elementwise(rest)]
            case Compress():
                yield from self._compress(rest)
            case RunChecks():
                yield from self._check(rest)
            case SortRows():
                yield from _sort(rest)
            case _:
                raise refusal("this operation for a GPU", "Do it outside the jitted function.", location(rest))

    def _check(self, kernel: RunChecks) -> Iterator[Step]:
        """Let each failure bid for `earliest`, the earlier the higher. One thread then reports the winner."""
        size, count, winner = kernel.size, len(kernel.conditions), Load(self.earliest, ZERO)
        if not size:
            return
        if kernel.loops:
            bid: Expr = ZERO
            for later, (ok, _) in enumerate(kernel.conditions[::-1], 1):
                bid = apply("where", ok, bid, linear([(dense_offset(kernel.loops), -1)], later * size))
            write = Write(self.earliest, ZERO, bid, "maximum", apply("not_equal", bid, ZERO), is_atomic=True)
            yield Spread(kernel.loops, kernel.nodes, (write,), team=1)
        for number, ((ok, details), check) in enumerate(zip(kernel.conditions, kernel.checks)):
            later = count - number - 1
            coordinates = unravel(linear([(winner, -1)], (later + 1) * size), [Const(v.bound) for v in kernel.loops])
            there = Substitution(dict(zip(kernel.loops, coordinates)))
            report = (
                Write(kernel.report, Const(i), apply("cast", there(x), dtype=INT64)) for i, x in enumerate(details)
            )
            failed = apply("greater", winner, Const(later * size)) if kernel.loops else apply("logical_not", ok)
            yield Statement((), (check,), (*report, Write(self.status, ZERO, Const(self._statuses[check]))), failed)

    def _accumulate(self, kernel: Accumulate) -> Iterator[Step]:
        *rows, along = kernel.loops
        kind = kernel.buffer.dtype.kind
        is_exact = kernel.mode in REORDERABLE and (
            kind in "biu" or (kind == "f" and kernel.mode not in ("add", "multiply"))
        )
        has_columns = volume(rows) >= BLOCK and stride(kernel.offset, along) not in (1, -1)

        def outputs(running: Expr, change: Substitution) -> tuple[Write, ...]:
            return (Write(kernel.buffer, change(kernel.offset), running),)

        if is_exact and along.bound > SHORT and not has_columns:
            yield from self._scan(kernel, tuple(rows), along, kernel.mode, kernel.value, outputs)
        else:
            running = Running(kernel.value, along)
            yield Prefix(tuple(rows), kernel.nodes, outputs(running, Substitution()), kernel.mode, running, team=1)

    def _compress(self, kernel: Compress) -> Iterator[Step]:
        """Scan the mask, since an element's place is the number of kept ones before it.

        The first place is filled even if nothing is kept, since a gather from an empty selection still reads it.
        """
        along, flatten = flattened(kernel.loops)
        keep, last = flatten(kernel.keep), plus(along.length, -1)

        def outputs(running: Expr, change: Substitution) -> tuple[Write, ...]:
            is_last = apply("equal", change(along), last)
            guard = apply("logical_or", change(keep), apply("logical_and", is_last, apply("equal", running, ZERO)))
            place = apply("maximum", plus(running, -1), ZERO)
            items = (Write(buffer, place, change(flatten(item)), guard=guard) for buffer, item in kernel.items)
            return (*items, Write(kernel.count, ZERO, running, guard=is_last))

        if not (along.is_static and along.bound):
            yield Statement((), kernel.nodes, tuple(Write(b, ZERO, Const(0, b.dtype)) for b in kernel.writes))
        if along.bound:
            yield from self._scan(kernel, (), along, "add", apply("cast", keep, dtype=INT64), outputs)

    def _scan(
        self,
        kernel: Kernel,
        rows: Loops,
        along: Var,
        function: str,
        item: Expr,
        outputs: Callable[[Expr, Substitution], tuple[Write, ...]],
    ) -> Iterator[Step]:
        """Yield a scan's launches.

        A long row has three: its tiles' totals, the scan of those, and each tile from there.
        """
        change = Substitution()
        carry: Expr = Const(identity(function, item.dtype), item.dtype)
        if along.bound > 2 * SCAN_TILE:
            tile, inside, position = strip_mined(along, SCAN_TILE)
            change, rows, along = Substitution({along: position}), (*rows, tile), inside
            (totals, offset), (sums, _) = (dense_buffer(item.dtype, rows, "the tiles of a scan") for _ in range(2))
            reduction = Reduction(function, (inside,), change(item))
            yield Spread(rows, kernel.nodes, (Write(totals, offset, reduction),), (), (reduction,))
            yield from self._accumulate(
                Accumulate(rows, kernel.nodes, sums, offset, Load(totals, offset), function, (tile,))
            )
            before = Load(sums, apply("maximum", plus(offset, -1), ZERO))
            carry = apply("where", apply("equal", tile, ZERO), carry, before)
        running, team = Running(change(item), along), WARP if along.bound <= BLOCK else BLOCK
        yield Prefix(rows, kernel.nodes, outputs(running, change), function, running, carry, team=team)


def _sizes_memory(first: Solo, second: Solo) -> bool:
    """Return whether one thread works out a length that the host needs, to allocate what another touches."""
    return not set(first.writes).isdisjoint(sizes_of(second))


def _needs_no_host(step: Step) -> bool:
    return isinstance(step, Solo) and not _sizes_memory(step, step)


def _without_rows(kernel: Kernel) -> tuple[list[Store], Kernel]:
    """Inline each `Row`, since a GPU has arithmetic to spare and little cache. Store one that holds loops."""
    spills: list[Store] = []
    stored: dict[Expr, Store] = {}

    def rule(expr: Expr) -> Expr:
        if not isinstance(expr, RowItem):
            return expr
        row = expr.row
        assert isinstance(row, Row)
        (lane,) = row.loops
        if not any(lane in nest.free for nest in find(Nest, [row.body])):
            return inlined(expr)
        loops = (*surrounding(row, kernel), lane)
        if row not in stored:
            place = dense_buffer(row.dtype, loops, "inlining would repeat its reductions")
            stored[row] = Store(loops, kernel.nodes, *place, row.body)
            spills.append(stored[row])
        return Load(stored[row].buffer, Substitution({lane: expr.offset})(stored[row].offset))

    return spills, kernel.substituted(Substitution(rule=rule)) if find(Row, [*kernel.loops, *kernel.exprs]) else kernel


def _tidied(kernel: Kernel) -> Kernel:
    """Return a kernel with as few loops and divisions as can be, and each reduction's contiguous loop innermost."""

    def tidy(expr: Expr) -> Expr:
        if not isinstance(expr, Reduction):
            return expr
        loops, (body,) = merged(by_stride(expr.loops, offsets_in([expr.body])), [expr.body])
        return Reduction(expr.function, loops, body)

    if find(Reduction, kernel.exprs):
        kernel = kernel.substituted(Substitution(rule=tidy))
    return with_simple_loops(kernel) if isinstance(kernel, Store) else kernel


def _elementwise(store: Store) -> Spread | Transposition:
    """Let neighbouring threads write neighbouring elements. Loads that run the other way go through a tile."""
    *outer, across = store.loops
    for down in (loop for loop in outer[::-1] if min(loop.bound, across.bound) >= SHORT):
        staged: list[Load] = []
        for load in store.loads:
            crosses = stride(load.offset, down) in (1, -1) and abs(widest_stride(load.offset, across) or 0) > 1
            fits = sum(x.dtype.itemsize for x in (load, *staged)) <= MOST_STAGED_BYTES
            if crosses and fits and load.free <= set(store.loops):
                staged.append(load)
        if staged:
            loops = tile_loops(store.loops, down, across, Transposition.side)
            return Transposition(loops, store.nodes, (write_of(store),), down, across, tuple(staged))
    return Spread(store.loops, store.nodes, (write_of(store),), team=1)


def _sort(kernel: SortRows) -> Iterator[Step]:
    """Yield a bitonic network. Level `n` merges runs into ones of `2 ** n`, in steps from `n - 1` down to 0."""
    levels = max(kernel.bound - 1, 0).bit_length()
    if not (levels and kernel.size):
        return
    span, common = min(levels, SORT_SPAN), (kernel.nodes, (), kernel)
    length = size_of(Var(kernel.length, kernel.bound))
    rows, tiles = (
        Var(kernel.rows, kernel.rows.range[1]),
        Var(quotient(plus(length, (1 << span) - 1), 1 << span), -(-kernel.bound >> span)),
    )
    # No pair has a higher number than its first record has.
    pairs = Var(apply("minimum", length, Const(1 << (levels - 1))), min(kernel.bound, 1 << (levels - 1)))
    in_tiles = SortTile((rows, tiles), *common, span, team=min(max(1 << (span - 1), WARP), BLOCK))
    yield replace(in_tiles, numbers=(1, span))
    for level in range(span + 1, levels + 1):
        for step in range(level - 1, span - 1, -1):
            yield Exchange((rows, pairs), *common, team=1, numbers=(level, step))
        yield replace(in_tiles, numbers=(level, level))
