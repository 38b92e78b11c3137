"""Fusion in bands: running neighbouring kernels, and loops of them, on one band of their arrays at a time.

Each band goes through all the steps while it is in a core's cache, and the threads share the bands. A buffer that only
those steps use shrinks to one band, on the thread's stack. Every element is computed as it was before.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from ixir.dialect_emitters.cpu import costs, thresholds
from ixir.dialect_emitters.cpu.band_analysis import Cut, Division, cuts_of, divide, sets_a_size
from ixir.dialect_emitters.cpu.band_loops import BandLoop, Usage
from ixir.dialect_emitters.cpu.plan import CpuPlan, SharedRepeat
from ixir.dialect_emitters.cpu.products import Product
from ixir.dialect_emitters.kernels.expr import Buffer
from ixir.dialect_emitters.kernels.sizes import typical_trips
from ixir.dialect_emitters.kernels.steps import (
    Branch,
    Kernel,
    Move,
    RunChecks,
    Step,
    Store,
    bodies,
    buffers_of,
    changed_by,
    sizes_of,
    walk_steps,
)


def fuse_in_bands(plan: CpuPlan) -> None:
    """Find the outermost runs of steps that can go band by band, and gain by it."""
    usage = Usage.of(plan.steps)
    usage.reads.update(plan.counts)
    cut = cache(cuts_of)  # a step is tried in many runs

    def visit(steps: list[Step], in_loop: bool) -> Iterator[Step]:
        while steps:
            run = _longest_run(steps, cut)
            if run.division and (widths := _widths(run.steps, run.division)):
                loop = BandLoop(plan, run.steps, run.division, widths)
                yield from (*run.before, *loop.steps(usage, in_loop))
                steps = [*run.after, *steps[run.span :]]
                continue
            # The last step may do better with those that follow it, and so may any that had to wait for the first.
            passed = 1 if run.after else max(run.span - 1, 1)
            for step in steps[:passed]:
                for body in () if isinstance(step, SharedRepeat) else bodies(step):
                    body[:] = visit(body, in_loop or not isinstance(step, Branch))
                yield step
            steps = steps[passed:]

    plan.steps[:] = visit(plan.steps, False)


@dataclass
class _Run:
    """The first `span` steps of a block, reordered: those that bands take, and those that go before or after them."""

    span: int = 1
    steps: list[Step] = field(default_factory=list)
    before: list[Step] = field(default_factory=list)
    after: list[Step] = field(default_factory=list)
    division: Division | None = None


def _longest_run(steps: Sequence[Step], cut: Callable[[Step, int], list[Cut] | None]) -> _Run:
    run, cuts = _Run(), list[Cut]()
    before: list[Step] = []
    after: list[Step] = []
    for span, step in enumerate(steps, 1):
        own = None if isinstance(step, Move) else cut(step, 0)
        fits = own and len(cuts) + len(own) <= thresholds.MOST_BANDED and commutes(step, after)
        division = divide([*run.steps, step], [*cuts, *own]) if own and fits else None
        if fits and not division and isinstance(step, Store) and (deeper := cut(step, 1)):
            own, division = deeper, divide([*run.steps, step], [*cuts, *deeper])
        if own and division and _most_bands([*run.steps, step], division):
            run, cuts = _Run(span, [*run.steps, step], [*before], [*after], division), [*cuts, *own]
        elif not run.steps or span > run.span + thresholds.MOST_PASSED:
            break
        elif isinstance(step, Store | RunChecks) and not own and commutes(step, [*run.steps, *after]):
            before.append(step)
        elif isinstance(step, Store | Product) and not sets_a_size(step):
            after.append(step)
        else:
            break
    return run


def commutes(step: Step, others: Sequence[Step]) -> bool:
    """Return whether a step may pass some others. A failed check must find the caller's arrays as they were by then."""

    def effects(steps: Sequence[Step]) -> tuple[set[Buffer], set[Buffer]]:
        inside = list(walk_steps(steps))
        touched = {buffer for x in inside for buffer in buffers_of(x)}
        return touched.union(*map(sizes_of, inside)), changed_by(steps)

    (touched, written), (they_touch, they_write) = effects([step]), effects(others)
    for checks, writes in (([step], they_write), (others, written)):
        if any(b.kind == "input" for b in writes) and any(isinstance(x, RunChecks) for x in walk_steps(checks)):
            return False
    return written.isdisjoint(they_touch) and they_write.isdisjoint(touched)


def _most_bands(steps: Sequence[Step], division: Division) -> int:
    """Return how many bands leave each kernel enough to do, or 0 if those would be too few for the threads."""
    runs = [
        (division.cuts[kernel].work, times) for kernel, times in costs.likely_runs(steps) if kernel in division.cuts
    ]
    average = sum(work * times for work, times in runs) // sum(times for _, times in runs)
    most = min(average // thresholds.BAND_WORK, *(pieces.number for pieces in division.pieces.values()))
    for cut in division.cuts.values():
        if isinstance(cut.kernel, Product) and cut.loop is cut.kernel.rows:
            most = min(most, cut.trips // thresholds.BAND_ROWS)
    is_threaded = any(work >= thresholds.PARALLEL_WORK for work, _ in runs)
    return most if most >= (thresholds.FEWEST_BANDS if is_threaded else thresholds.FEWEST_SHARED_TRIPS) else 0


def _footprints(cut: Cut) -> dict[Buffer, int]:
    """Return about how many bytes of each buffer a kernel moves through along its cut loop."""
    sizes: dict[Buffer, int] = {}
    for buffer, offset in cut.accesses:
        if cut.loop in offset.free:
            count, reach = typical_trips(offset.free), abs(cut.stride(offset)) * cut.trips
            lines = count * thresholds.CACHE_LINE // buffer.dtype.itemsize
            size = min(max(min(reach, lines), count), buffer.size) * buffer.dtype.itemsize
            sizes[buffer] = max(sizes.get(buffer, 0), size)
    return sizes


def _are_pieces(kernels: Sequence[Kernel]) -> bool:
    """Return whether some kernels were peeled from one. Apart, the ends of its rows would pull them to one core."""
    return len(kernels) > 1 and len({(kernel.nodes, *kernel.writes) for kernel in kernels}) == 1


def _widths(steps: Sequence[Step], division: Division) -> dict[Kernel, int] | None:
    """Return each kernel's iterations in a band, if bands save enough traffic with memory or between cores."""
    union: Counter[Buffer] = Counter()
    traffic = executions = 0
    for kernel, times in costs.likely_runs(steps):
        if kernel in division.cuts:
            sizes = _footprints(division.cuts[kernel])
            union |= Counter(sizes)
            traffic, executions = traffic + times * sum(sizes.values()), executions + times
    footprint, has_loop = union.total(), executions > len(division.cuts)
    is_reused = traffic >= thresholds.BAND_REUSE * footprint or _are_pieces([*division.cuts])
    if costs.likely_work(steps) < thresholds.PARALLEL_WORK or not is_reused:
        return None
    if footprint < (thresholds.LOOP_BAND if has_loop else thresholds.UNCACHED):
        return None
    wanted = max(footprint // (thresholds.LOOP_BAND if has_loop else thresholds.BAND), thresholds.FEWEST_BANDS)
    count = min(pieces.number for pieces in division.pieces.values())
    size = -(-count // min(wanted, _most_bands(steps, division)))
    if footprint * size < thresholds.STACK // 2 * count:  # or else any more might not fit on the stack
        size = _even_size(count, size)
    return {kernel: x.grain * -(-x.number * size // count) for kernel, x in division.pieces.items()}


def _even_size(count: int, least: int) -> int:
    """Return a band's pieces: whole vectors if there are many, and if possible a divisor of their count."""
    unit = next(unit for unit in (64, 16, 4, 1) if least >= 2 * unit or unit == 1)
    least = -(-least // unit) * unit
    return next((size for size in range(least, least + least // 2, unit) if count % size == 0), least)
