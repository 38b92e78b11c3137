"""The `ixir.signature` attribute, which tells an outside caller how to use a module's `@main`."""

from __future__ import annotations

import builtins
from typing import Any

from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Dim, Extent, Graph, Shape, Value, bounds, is_fixed, is_static
from ixir.frontend.ir.passes.checkify import StaticFunction
from ixir.frontend.provenance import Owner, owner

VERSION = 1
FREE_VERSION = 2  # of a module with free axes
DYNAMIC = -(2**63)  # MLIR's length of a dynamic axis


def tensor_shape(shape: Shape) -> tuple[int, ...]:
    """Return a shape as a tensor's type has it."""
    return tuple(DYNAMIC if isinstance(dim, Extent) else dim for dim in shape)


def parameters(graph: Graph) -> list[Value]:
    """Return the inputs that `@main` takes. It reads the free lengths off those."""
    return [value for value in graph.inputs if not value.is_size]


def free_axes(graph: Graph) -> dict[Value, tuple[int, int]]:
    """Return for each free length the first parameter that has it, and the axis."""
    found = ((dim, place, axis) for place, x in enumerate(parameters(graph)) for axis, dim in enumerate(x.shape))
    return {dim.count: (place, axis) for dim, place, axis in [*found][::-1] if isinstance(dim, Extent)}


def signature(function: Function, static: StaticFunction) -> dict[str, Any]:
    """Return the signature as data for `mlir.attribute`. docs/calling-convention.md describes each field."""
    if static.is_payload:
        return {}

    pairs = [*zip(static.graph.inputs, function.inputs)]
    names = {value: given.name for value, given in pairs if given.symbol is not None}

    def axis(dim: Dim) -> int | str:
        return names.get(dim.count, "?") if isinstance(dim, Extent) else dim

    def typed(value: Value) -> dict[str, Any]:
        shape = list(bounds(value.shape)) if is_static(value.shape) else tuple(map(axis, value.shape))
        return {"dtype": value.dtype.name, "shape": shape}

    inputs = [(value, given) for value, given in pairs if given.symbol is None]
    outputs: list[dict[str, Any]] = []
    for number, result in enumerate(function.results):
        outputs.append({"kind": "result", **typed(static.graph.outputs[len(outputs)])})
        dynamic = (axis for axis, dim in enumerate(result.shape) if not is_fixed([dim]))
        outputs += ({"kind": "count", "result": number, "axis": axis} for axis in dynamic)
    outputs += ({"kind": "written", "input": position} for position in function.written)
    return {
        "version": FREE_VERSION if names else VERSION,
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
