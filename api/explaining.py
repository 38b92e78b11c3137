"""The kernels of a traced call, as text."""

from __future__ import annotations

from ixir.frontend.capture.traced import Traced
from ixir.frontend.ir.printer import encodable
from ixir.runners.diagnostics import compiling


def kernels_of(traced: Traced) -> str:
    """Describe each kernel of the CPU's plan with its source lines, and each buffer with why it is stored."""
    from ixir.dialect_emitters.cpu import explain, schedule

    function = traced.function

    def work() -> str:
        return explain.explain(function.name, schedule.plan_for_cpu(function), traced.notes)

    return encodable(compiling(function, "explaining", work))
