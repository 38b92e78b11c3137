"""Calling a generalised ufunc by its own inner loop, with NumPy's rules for core axes and `out`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import native
from ixir.frontend.ir.graph import Dim, Value, bounds, is_static
from ixir.frontend.ir.primitives.inner_loops import as_registered, core_names
from ixir.frontend.numpy.indexing import fitted
from ixir.frontend.numpy.library_loops import core_lengths, label_of, run_signalling
from ixir.frontend.numpy.shapes import moveaxis
from ixir.frontend.numpy.ufuncs import as_operand, as_outputs, call_ufunc, resolved, result_order
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import element
from ixir.frontend.tracing.float_errors import checked_cast, deferred
from ixir.frontend.tracing.registry import implements


def stacked_result(value: Value, rank: int, operands: Sequence[tuple[Array, int]]) -> Array:
    """Lay out a result as NumPy does: its `rank` core axes in C order, inside a stack that follows the operands'.

    Each operand comes with the number of its core axes, which are its last.
    """
    stacks = [x.viewed(x.layout.with_axes(x.layout.axes[: x.ndim - own])) for x, own in operands]
    outer = result_order(stacks, value.ndim - rank)
    return Array.result(value, (*outer, *range(len(outer), value.ndim)))


def core_last(array: Array, core: Sequence[int]) -> Array:
    return moveaxis(array, core, range(-len(core), 0))


@implements(np.ufunc.__call__)
def call_any(ufunc: np.ufunc, /, *args: Any, **options: Any) -> Any:
    """Call a ufunc that has no tracing version of its own."""
    return (_call_gufunc if ufunc.signature else call_ufunc)(ufunc, *args, **options)


def _call_gufunc(
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    axes: Any = None,
    axis: Any = None,
    keepdims: bool = False,
    dtype: Any = None,
    signature: Any = None,
    casting: Any = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> Any:
    label, nin, names = label_of(ufunc), ufunc.nin, core_names(ufunc)
    if not nin <= len(args) <= ufunc.nargs:
        raise TypeError(f"{ufunc.__name__}() takes from {nin} to {ufunc.nargs} positional arguments")
    operands, outs = [*map(as_operand, args[:nin])], as_outputs(ufunc, args[nin:], out)
    dtypes = [*map(native, resolved(ufunc, operands, outs, dtype, signature, casting))]
    arrays = [x if isinstance(x, Array) else Array.of(element(x, kind)) for x, kind in zip(operands, dtypes)]
    if any(x.ndim < len(core) and any(name.endswith("?") for name in core) for x, core in zip(arrays, names)):
        raise refusal(f"{label} without its optional axes", "Give each operand all of its core axes.")
    cores = _core_axes(ufunc, axes, axis, keepdims)
    arrays = [core_last(x, core) if x.ndim >= len(core) else x for x, core in zip(arrays, cores)]
    targets = [None if x is None else core_last(x, core) for x, core in zip(outs, cores[nin:])]
    inputs = [checked_cast(x.value, kind) for x, kind in zip(arrays, dtypes)]

    results = []
    with deferred(ufunc.__name__):
        lengths = _lengths(ufunc, label, inputs, targets, dtypes)
        values = run_signalling(ufunc, label, inputs, dtypes[nin:], lengths)
        for value, core, named, target, given in zip(values, cores[nin:], names[nin:], targets, outs):
            result = stacked_result(value, len(named), [*zip(arrays, map(len, names))])
            result = result[(..., *[None] * len(core))] if keepdims else result
            if target is not None:
                extents.require_broadcast(result.dims, target.dims, f"{ufunc.__name__}: the output has another shape")
                target.write(fitted(checked_cast(result.value, target.native_dtype), target.dims))
            else:
                result = moveaxis(result, range(-len(core), 0), core)
                layout = result.order if order == "K" else result_order(arrays, result.ndim, order)
                given = Array.result(result.value, layout)
            results.append(given)
    return results[0] if ufunc.nout == 1 else tuple(results)


def _core_axes(ufunc: np.ufunc, axes: Any, axis: Any, keepdims: bool) -> list[Sequence[int]]:
    """Return the core axes of each operand. With `keepdims`, each output has as many as the inputs have."""
    names = core_names(ufunc)
    ranks = [*map(len, names)]
    if keepdims:
        if len(set(ranks[: ufunc.nin])) > 1 or any(ranks[ufunc.nin :]):
            raise TypeError(f"{ufunc.__name__} does not support keepdims: its signature is {ufunc.signature}")
        ranks = ranks[:1] * ufunc.nargs
    if axis is not None:
        if axes is not None:
            raise TypeError("cannot specify both 'axis' and 'axes'")
        if len({name for core in names for name in core}) != 1 or max(ranks) > 1:
            raise TypeError(f"{ufunc.__name__}: axis can only be used with a single shared core dimension")
        return [[axis] * rank for rank in ranks]
    given = [[*item] if isinstance(item, tuple) else [item] for item in axes or ()]
    may_omit_outputs = len(given) == ufunc.nin and not any(names[ufunc.nin :])
    if axes is not None and len(given) != ufunc.nargs and not may_omit_outputs:
        raise ValueError("axes should be a list with an entry for all inputs and outputs")
    if any(len(core) != rank for core, rank in zip(given, ranks)):
        raise np.exceptions.AxisError(f"{ufunc.__name__}: an entry of `axes` does not have its operand's core axes")
    return [*given, *(range(-rank, 0) for rank in ranks[len(given) :])]


def _lengths(
    ufunc: np.ufunc, label: str, inputs: list[Value], targets: list[Array | None], dtypes: list[Any]
) -> dict[str, Dim]:
    """Return the core axes' lengths. A call on an empty stack lets the ufunc judge them, and choose the rest."""
    names = core_names(ufunc)
    shapes = [*(x.shape for x in inputs), *(None if x is None else x.dims for x in targets)]
    lengths = core_lengths(ufunc, shapes)
    if not is_static(lengths.values()):
        lengths = {name: extents.static(dim, f"a core axis of {label}") for name, dim in lengths.items()}
    dummies = [
        None if shape is None else np.empty((0, *bounds(map(lengths.__getitem__, core))), dtype)
        for shape, core, dtype in zip(shapes, names, dtypes)
    ]
    made = ufunc(*dummies, signature=as_registered(ufunc, tuple(dtypes)))
    for result, core in zip(made if ufunc.nout > 1 else [made], names[ufunc.nin :]):
        lengths.update(zip(core, result.shape[1:]))
    return lengths
