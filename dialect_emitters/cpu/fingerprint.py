"""Describing all of a scheduled plan that its module depends on, so that a cache can spare emitting it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import fields

from ixir.dialect_emitters.cpu.memory import MemoryMap
from ixir.dialect_emitters.cpu.plan import CpuPlan
from ixir.dialect_emitters.kernels.algebra import ZERO
from ixir.dialect_emitters.kernels.expr import Buffer, Expr
from ixir.dialect_emitters.kernels.steps import Kernel, Repeat, RunChecks, Step, Store, Structure, buffers_of
from ixir.dialect_emitters.kernels.structural_key import structural_key


def fingerprint(plan: CpuPlan, memory: MemoryMap) -> str:
    """Return a text that differs for plans whose code differs.

    Source lines, messages and constant arrays are no part of the code. Threads and prefetches follow from the kernels.
    """
    numbers = {buffer: number for number, buffer in enumerate(plan.buffers)}
    statuses = {check: status for status, check in enumerate(plan.checks)}

    def described(item: object) -> object:
        match item:
            case Buffer():
                return numbers[item]
            case tuple():
                return [*map(described, item)]
            case list():
                return [*steps(item)]
        assert not isinstance(item, Expr), "an expression's repr does not say what it computes"
        return item

    def attributes(item: Buffer | Structure, *history: str) -> list[object]:
        return [described(getattr(item, field.name)) for field in fields(item) if field.name not in history]

    def steps(body: Sequence[Step]) -> Iterator[object]:
        for step in body:
            if isinstance(step, Kernel):
                checks = [statuses[check] for check in step.checks] if isinstance(step, RunChecks) else []
                yield structural_key(step), described(tuple(buffers_of(step))), checks
            else:
                yield type(step), attributes(step, "node"), isinstance(step, Repeat) and step.node.operands[0].interval

    def allocation(buffer: Buffer) -> object:
        length = [*steps([Store((), (), buffer, ZERO, buffer.length)])] if buffer.length else None
        return length, memory.offsets.get(buffer), memory.heap.slots.get(buffer)

    buffers = [(attributes(buffer, "reason", "data", "length"), allocation(buffer)) for buffer in numbers]
    interface = described(tuple(plan.parameters)), [place.first for place in plan.inputs], memory.size
    return repr((buffers, interface, described(plan.steps)))
