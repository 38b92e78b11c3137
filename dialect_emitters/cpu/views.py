"""The `ixir.views` attribute of a fused module. No kernel makes a result that is a view, so only this shows it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Value, bounds
from ixir.frontend.ir.primitives import Index, Transpose
from ixir.frontend.ir.primitives.movement import Movement


def views(function: Function, exported: Function) -> Iterator[dict[str, Any]]:
    """Describe each result of the exported function that the running one leaves to Python, by the steps to it."""
    computed = {value for node in function.graph.nodes for value in node.results}
    for position, result in enumerate(exported.results):
        source, steps = result, []
        while source not in computed and isinstance(source.op, Index | Movement):
            steps.append(_step(source))
            source = source.operands[0]
        inputs = exported.graph.inputs
        origin = {"input": inputs.index(source)} if source in inputs else {}
        if steps or origin:
            yield {"result": position, "steps": tuple(steps[::-1]), **origin}


def _step(value: Value) -> dict[str, Any]:
    assert value.op
    if isinstance(value.op, Index):
        return {"ixir.index": value.op.schema.attribute(value.operands[0].shape)}
    return {value.op.name: list(value.op.perm if isinstance(value.op, Transpose) else bounds(value.shape))}
