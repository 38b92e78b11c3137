"""Running a ufunc's own inner loop on graph values, with its floating-point errors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ixir.frontend.errors import call_as_written
from ixir.frontend.ir.builder import emit_all
from ixir.frontend.ir.dtypes import DType, native
from ixir.frontend.ir.graph import Dim, Shape, Value
from ixir.frontend.ir.primitives import apply, broadcast
from ixir.frontend.ir.primitives.inner_loops import FLAG_BITS, core_names, inner_loop
from ixir.frontend.ir.primitives.ufunc import Ufunc
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.float_errors import Kind, raising, signal


def label_of(ufunc: np.ufunc) -> str:
    """Name another library's ufunc as the user's code does."""
    return f"`{call_as_written() or ufunc.__name__}`"


def core_lengths(ufunc: np.ufunc, shapes: Sequence[Shape | None]) -> dict[str, Dim]:
    """Return the length of each core axis that these operands have, and check that they agree."""
    lengths: dict[str, Dim] = {}
    for position, (shape, core) in enumerate(zip(shapes, core_names(ufunc))):
        if shape is None:
            continue
        if len(shape) < len(core):
            raise ValueError(f"{ufunc.__name__}: operand {position} does not have enough dimensions")
        for name, dim in zip(core, shape[len(shape) - len(core) :]):
            known = lengths.setdefault(name, int(name) if name.isdecimal() else dim)
            message = f"{ufunc.__name__}: operand {position} has a mismatch in a core dimension"
            extents.require_equal(dim, known, ValueError, message + " (size {} is different from {})")
            if isinstance(dim, int):
                lengths[name] = dim
    return lengths


def run_loop(
    ufunc: np.ufunc,
    label: str,
    inputs: Sequence[Value],
    outputs: Sequence[DType],
    lengths: Mapping[str, Dim] | None = None,
    *,
    with_flags: bool = False,
    overwrites: bool = False,
) -> list[Value]:
    """Emit a `Ufunc`, with the stacks broadcast. `lengths` gives the core axes that only outputs have."""
    loop = inner_loop(ufunc, (*(x.dtype for x in inputs), *map(native, outputs)), label)
    named = {name: int(name) for name in loop.names if name.isdecimal()} | dict(lengths or {})
    named |= core_lengths(ufunc, [x.shape for x in inputs])
    op = Ufunc(loop, label, tuple(named[name] for name in loop.names), with_flags, overwrites)
    stacks = [x.shape[: x.ndim - len(core)] for x, core in zip(inputs, loop.cores)]
    stack = extents.broadcast_shapes(*stacks)
    shapes = [(*(stack if own else ()), *core) for own, core in zip(stacks, op.cores())]
    return [*emit_all(op, *map(broadcast, inputs, shapes))]


def flagged(flags: Value, kind: Kind) -> Value:
    """Emit the mask of the items whose flags have an error of this kind."""
    return apply("not_equal", apply("bitwise_and", flags, FLAG_BITS[kind]), 0)


def run_signalling(
    ufunc: np.ufunc,
    label: str,
    inputs: Sequence[Value],
    outputs: Sequence[DType],
    lengths: Mapping[str, Dim] | None = None,
    mask: Value | None = None,
) -> list[Value]:
    """Run a loop, and raise its errors where `np.errstate` asks for that and the mask is true."""
    results = run_loop(ufunc, label, inputs, outputs, lengths, with_flags=bool(raising()))
    if raising():
        flags = results.pop()
        shape = flags.shape if mask is None else mask.shape
        signal(ufunc.__name__, {kind: flagged(flags, kind) for kind in raising()}, shape, mask)
    return results
