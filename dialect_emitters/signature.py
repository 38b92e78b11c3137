"""The `ixir.signature` attribute, which tells an outside caller how to use a module's `@main`."""

from __future__ import annotations

import builtins
from typing import Any

from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Extent, Value, bounds
from ixir.frontend.ir.passes.checkify import StaticFunction
from ixir.frontend.provenance import Owner, owner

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
            {"status": status, **_error(op.error), "message": op.message, "where": str(location)}
            for status, (op, location) in enumerate(static.checks, 1)
        ),
        **function.structure,
    }


def _error(cls: type[BaseException]) -> dict[str, str]:
    """Name an exception's class. One of the user's also gets its nearest base that a reader can know."""
    base = next(base for base in cls.__mro__ if getattr(builtins, base.__name__, None) is base)
    is_known = base is cls or owner(cls.__module__) in (Owner.IXIR, Owner.NUMPY)
    return {"error": cls.__name__} | ({} if is_known else {"base": base.__name__})
