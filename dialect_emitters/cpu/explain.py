"""A plan as text for people: its kernels with their source lines, and its buffers with their reasons."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ixir.dialect_emitters.cpu.memory import lay_out
from ixir.dialect_emitters.cpu.plan import CpuPlan, SetConstant
from ixir.dialect_emitters.cpu.products import Product
from ixir.dialect_emitters.kernels.expr import Buffer, Row, find
from ixir.dialect_emitters.kernels.printer import buffer_names
from ixir.dialect_emitters.kernels.steps import (
    Clear,
    Handover,
    Kernel,
    Move,
    NativeCalls,
    RunChecks,
    SortRows,
    Step,
    bodies,
)
from ixir.frontend.errors import NOWHERE
from ixir.frontend.ir.dtypes import NAMES


def explain(name: str, plan: CpuPlan, notes: Sequence[str] = ()) -> str:
    """Return the text of `Program.explain`."""
    names = buffer_names(plan)
    kernels = {kernel: number for number, kernel in enumerate(filter(is_shown, plan.kernels))}
    count = "1 kernel" if len(kernels) == 1 else f"{len(kernels)} kernels"
    memory = lay_out(plan)
    lines = [f"{name}: {count}, {memory.size} bytes of scratch memory"]
    lines += _steps(plan, plan.steps, names, kernels, "")
    for buffer, label in names.items():
        why = f"the input {buffer.reason}" if buffer.kind == "input" else buffer.reason
        size = f"[<={buffer.size}], sized at run time" if buffer.length else f"[{buffer.size}], {buffer.bytes} bytes"
        size = "[...], growing as it is written" if buffer.is_sparse else size
        size = "[...]" if buffer.kind == "box" else size
        lines.append(f"buffer {label}: {NAMES[buffer.dtype]}{size}: {why}")
    return "\n".join([*lines, *notes])


def is_shown(kernel: Kernel) -> bool:
    """Leave out the setting of lifted constants, and the search for a bad index, which runs only after a failure."""
    return not (isinstance(kernel, SetConstant) or (isinstance(kernel, RunChecks) and kernel.flag))


def _steps(
    plan: CpuPlan, steps: Sequence[Step], names: dict[Buffer, str], kernels: dict[Kernel, int], indent: str
) -> Iterator[str]:
    for step in steps:
        if not isinstance(step, Kernel):
            for label, body in zip(step.node.op.regions or ["in one case", "in the other"], bodies(step)):
                yield f"{indent}{step.node.op.name} at {step.node.location}, {label}:"
                yield from (f"{indent}  - {reason}" for reason in plan.reasons[step])
                yield from _steps(plan, body, names, kernels, indent + "  ")
        elif step in kernels:
            yield from (indent + line for line in _kernel(step, kernels[step], names, plan.reasons[step]))


def _summary(kernel: Kernel) -> str:
    loops = "x".join(str(loop.bound) for loop in kernel.loops)
    if isinstance(kernel, Move | Handover):
        return "trades addresses"
    if isinstance(kernel, Clear):
        return "gives its pages back"
    if isinstance(kernel, SortRows):
        return f"{'selects in' if kernel.wanted else 'sorts'} {kernel.rows.range[1]}x{kernel.bound}"
    if isinstance(kernel, NativeCalls):
        return f"calls {kernel.nodes[0].op.title}" + (f" in loops {loops}" if loops else "")
    if isinstance(kernel, Product):
        rows, inner, columns = kernel.rows.bound, kernel.inner.bound, kernel.columns.bound
        return f"BLAS multiplies {rows}x{inner} by {inner}x{columns}" + (f" in loops {loops}" if loops else "")
    return f"loops {loops}" if loops else "one result"


def _kernel(kernel: Kernel, number: int, names: dict[Buffer, str], reasons: Sequence[str]) -> Iterator[str]:
    facts = [_summary(kernel)]
    if reads := dict.fromkeys(names[buffer] for buffer in kernel.reads):
        facts.append(f"reads {' '.join(reads)}")
    facts.append(f"writes {' '.join(names[buffer] for buffer in kernel.writes)}")
    facts += [f"keeps a row of {row.loops[0].bound} in cache" for row in find(Row, kernel.exprs)]
    yield f"kernel {number}: {', '.join(facts)}"
    for location in sorted({node.location for node in kernel.nodes} - {NOWHERE}):
        operations = dict.fromkeys(node.op.title for node in kernel.nodes[::-1] if node.location == location)
        yield f"  {location}: {location.source}  [{' '.join(operations)}]"
    yield from (f"  - {reason}" for reason in reasons)
