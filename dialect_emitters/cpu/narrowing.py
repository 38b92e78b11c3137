"""Storing large temporaries of 64-bit integers in 32 bits where their intervals allow, to spare memory's bandwidth."""

from __future__ import annotations

from dataclasses import replace

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.plan import CpuPlan, blocks
from ixir.dialect_emitters.kernels.algebra import Substitution, apply
from ixir.dialect_emitters.kernels.expr import Buffer, Expr, Load
from ixir.dialect_emitters.kernels.sizes import buffer_like
from ixir.dialect_emitters.kernels.steps import (
    Accumulate,
    Compress,
    Kernel,
    RunChecks,
    Step,
    Store,
    users_of,
)
from ixir.frontend.ir import intervals
from ixir.frontend.ir.dtypes import INT32, INT64, UINT64, limits
from ixir.frontend.ir.graph import Value


def narrow(plan: CpuPlan) -> None:
    """Give each such buffer a narrow one in its place. Its readers widen what they load."""
    users = users_of(plan.steps)
    current: dict[Step, Step] = {}
    for buffer, steps in users.items():
        is_large = buffer.size >= thresholds.NARROWED and not buffer.is_sparse
        if not (is_large and buffer.dtype in (INT64, UINT64) and buffer.kind == "scratch"):
            continue
        if _fits(buffer, kernels := [current.get(step, step) for step in steps]):
            new = buffer_like(INT32, buffer, f"{buffer.reason}, in 32 bits")
            current |= {step: _on(new, buffer, x) for step, x in zip(steps, kernels) if isinstance(x, Kernel)}
    for steps, _ in blocks(plan.steps):
        steps[:] = [current.get(step, step) for step in steps]
    for old, new_step in current.items():
        plan.reasons[new_step] = plan.reasons.pop(old, [])
        if isinstance(old, Store) and isinstance(new_step, Store) and old.buffer is not new_step.buffer:
            plan.reasons[new_step].append("narrowed: what it stores fits 32 bits")


def _fits(buffer: Buffer, steps: list[Step]) -> bool:
    """Return whether only plain kernels touch a buffer, and all that they store in it fits."""
    ends: list[int] = []
    for step in steps:
        if (
            type(step) in (Store, Accumulate, Compress, RunChecks)
            and isinstance(step, Kernel)
            and buffer not in step.writes
        ):
            continue
        if isinstance(step, Accumulate) and step.mode == "add":
            ends += [end * times for end in step.value.range for times in (1, step.loops[-1].bound)]
        elif type(step) is Store and step.mode == "set":
            ends += step.value.range
        else:
            return False
    return bool(ends) and intervals.within((min(ends), max(ends)), limits(INT32))


def _on(new: Buffer, old: Buffer, kernel: Kernel) -> Kernel:
    versions: dict[Value | None, Value] = {}

    def rule(expr: Expr) -> Expr:
        if not (isinstance(expr, Load) and expr.buffer is old):
            return expr
        version = versions.setdefault(expr.version, Value((), INT32, interval=expr.interval))
        return apply("cast", Load(new, expr.offset, version), dtype=old.dtype)

    kernel = kernel.substituted(Substitution(rule=rule))
    if isinstance(kernel, Store) and kernel.buffer is old:
        return replace(kernel, buffer=new, value=apply("cast", kernel.value, dtype=INT32))
    return kernel
