"""The `ixir.signature` attribute, which tells an outside caller how to use a module's `@main`."""

from __future__ import annotations

from typing import Any

from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Extent, Value, bounds
from ixir.frontend.ir.passes.checkify import StaticFunction

VERSION = 1


def signature(function: Function, static: StaticFunction) -> dict[str, Any]:
    """Return the signature as data for `mlir.attribute`. docs/calling-convention.md describes each field."""

    def typed(value: Value) -> dict[str, Any]:
        return {"dtype": value.dtype.name, "shape": list(bounds(value.shape))}

    inputs = zip(function.graph.inputs, function.inputs)
    outputs: list[dict[str, Any]] = []
    for number, result in enumerate(function.results):
        outputs.append({"kind": "result", **typed(result)})
        dynamic = (axis for axis, dim in enumerate(result.shape) if isinstance(dim, Extent))
        outputs += ({"kind": "count", "result": number, "axis": axis} for axis in dynamic)
    outputs += ({"kind": "written", "input": position} for position in function.written)
    return {
        "version": VERSION,
        "inputs": tuple({"name": given.name, "kind": given.kind, **typed(value)} for value, given in inputs),
        "outputs": (*outputs, {"kind": "status"}) if static.has_status else tuple(outputs),
        "errors": tuple(
            {"status": status, "error": op.error.__name__, "message": op.message, "where": str(location)}
            for status, (op, location) in enumerate(static.checks, 1)
        ),
    }
