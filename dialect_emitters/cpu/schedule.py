"""The CPU's schedule: a list of named stages that shape a plan's kernels for vectors, caches and threads.

No choice depends on the number of threads, so neither does any result.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ixir.dialect_emitters.cpu import (
    across_rows,
    bands,
    feeding,
    fused_checks,
    interleave,
    joining,
    large_products,
    lift_constants,
    masks,
    narrowing,
    peeling,
    planes,
    prefetch,
    products,
    radix,
    reductions,
    shared_loops,
    shared_masks,
    short_axes,
    side_by_side,
    simplify,
    split_products,
    strips,
    threads,
    tiles,
    unswitch,
)
from ixir.dialect_emitters.cpu.plan import CpuPlan, each_store
from ixir.dialect_emitters.dumps import dump
from ixir.dialect_emitters.kernels import planner
from ixir.dialect_emitters.kernels.printer import plan_text
from ixir.dialect_emitters.kernels.sparse import mark_sparse_buffers
from ixir.dialect_emitters.kernels.steps import KernelPlan
from ixir.dialect_emitters.kernels.verify import verify_order, verify_plan, writes_before_checks
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.passes.diagonals import select_diagonals
from ixir.frontend.ir.passes.distribution import distribute_loops
from ixir.frontend.ir.passes.first_trips import peel_first_trips
from ixir.frontend.ir.passes.flags import pool_flags
from ixir.frontend.ir.passes.induction import count_by_formula
from ixir.frontend.ir.passes.invariants import hoist_invariants
from ixir.frontend.ir.passes.mask_products import count_in_bits
from ixir.frontend.ir.passes.runs import loop_over_runs
from ixir.frontend.ir.passes.segments import loop_over_segments
from ixir.frontend.ir.passes.sort_ends import select_ends
from ixir.frontend.ir.passes.sort_ranks import select_ranks
from ixir.frontend.ir.passes.steady_indices import resolve_indices
from ixir.frontend.ir.passes.unrolling import unroll_accumulations
from ixir.frontend.ir.verify import is_verifying

_PASSES = (
    loop_over_segments,
    loop_over_runs,
    count_in_bits,
    count_by_formula,
    hoist_invariants,
    unroll_accumulations,
    peel_first_trips,
    hoist_invariants,
    resolve_indices,
    distribute_loops,
    select_diagonals,
    select_ends,
    select_ranks,
    pool_flags,
)
STAGES: dict[str, Callable[[CpuPlan], None]] = {
    "unswitch": unswitch.unswitch,
    "feed masks": feeding.feed_masks,
    "compact": masks.compact,
    "share masks": shared_masks.share_masks,
    "fuse checks": fused_checks.fuse_checks,
    "radix": radix.sort_by_digits,
    "narrow": narrowing.narrow,
    "fit the stack": each_store(simplify.fit_stack),
    "products": each_store(products.to_blas),
    "large products": large_products.call_numpy,
    "split products": split_products.split_products,
    "peel": each_store(peeling.peel),
    "planes": planes.split_into_planes,
    "simplify loops": each_store(simplify.simplify_loops),
    "interleave": interleave.interleave,
    "scan across rows": each_store(across_rows.scan_across_rows),
    "feed scans": each_store(feeding.feed_scan),
    "privatise": each_store(reductions.privatise, in_loops=partial(reductions.privatise, in_loop=True)),
    "feed scatters": each_store(feeding.feed_scatter),
    "split reductions": each_store(reductions.split, in_loops=partial(reductions.split, in_loop=True)),
    "pack": short_axes.pack,
    "unroll": each_store(short_axes.unroll),
    "slide": each_store(across_rows.slide_windows),
    "reduce across rows": each_store(across_rows.reduce_across_rows),
    "tile": each_store(tiles.tile),
    "strips": each_store(strips.in_strips),
    "tabulate": each_store(tiles.tabulate),
    "batch scatters": each_store(tiles.batch_scatter),
    "block sums": each_store(reductions.block_sums),
    "sparsify": each_store(masks.sparsify),
    "stream": each_store(tiles.stream, in_loops=lambda store: None),  # the next trip may read what this one wrote
    "share loops": shared_loops.share_loops,
    "bands": bands.fuse_in_bands,
    "join": joining.join_siblings,
    "side by side": side_by_side.run_side_by_side,
    "lift constants": lift_constants.lift_constants,
    "threads": threads.assign_threads,
    "prefetch": prefetch.add_prefetches,
}


def plan_for_cpu(function: Function) -> CpuPlan:
    for improve in _PASSES:
        function = improve(function)
    planned = planner.plan(function)
    mark_sparse_buffers(planned, function.open_bounds, can_clear=True)
    return schedule(planned, has_open_capacities=bool(function.open_bounds))


def schedule(given: KernelPlan, *, has_open_capacities: bool = False) -> CpuPlan:
    """Run the stages on a plan, which they use up."""
    plan = CpuPlan(list(given.steps), given.inputs, given.results, given.counts, given.report)
    plan.has_open_capacities, verified = has_open_capacities, plan.kernels
    order = writes_before_checks(plan) if is_verifying() else {}
    for name, stage in STAGES.items():
        stage(plan)
        dump(f"{name}.txt", lambda: plan_text(plan, plan.reasons))
        if is_verifying() and plan.kernels != verified:
            verify_plan(plan)
            verify_order(plan, order)
            verified = plan.kernels
    return plan
