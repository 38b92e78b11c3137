"""Reductions, running results, sorts and matrix products."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term, compute
from ixir.dialect_emitters.arithmetic.floats import isnan
from ixir.dialect_emitters.arithmetic.updates import updated
from ixir.dialect_emitters.stablehlo import ops
from ixir.dialect_emitters.stablehlo.machine import constant, dense, operation, shape_of
from ixir.frontend.ir.dtypes import DType
from ixir.frontend.ir.primitives.reduction import REORDERABLE, identity


def combiner(function: str, dtype: DType) -> Callable[[Term, Term], Term]:
    """Return a step of a reduction. One plain operation, where that is right, is what compilers recognise."""
    if dtype.kind == "f" and function in ("minimum", "maximum"):
        return lambda a, b: a.call(function, b)
    return partial(compute, function, dtype)


def reduce(function: str, x: Term, axes: Sequence[int]) -> Term:
    shape = [length for axis, length in enumerate(shape_of(x)) if axis not in axes]
    start = identity(function, x.dtype)
    if not math.prod(shape_of(x)):
        return ops.full(shape, start, x.dtype)
    operands = [x, constant(start, x.dtype)]
    return ops.combining("reduce", operands, shape, combiner(function, x.dtype), dimensions=list(axes))


def scan(function: str, x: Term, axis: int) -> Term:
    """Emit a scan. Integers may be combined in any order, so they get a window. Floats keep theirs, in a loop."""
    shape = shape_of(x)
    if x.dtype.kind in "biu" and function in REORDERABLE:
        window = [length if a == axis else 1 for a, length in enumerate(shape)]
        padding = dense(np.array([(length - 1, 0) for length in window], np.int64))
        operands, combine = [x, constant(identity(function, x.dtype), x.dtype)], combiner(function, x.dtype)
        return ops.combining("reduce_window", operands, shape, combine, window_dimensions=window, padding=padding)

    def step(position: Term, running: Term, results: Term) -> list[Term]:
        running = updated(function, running, ops.layer(x, axis, position))
        starts = [position if a == axis else 0 for a in range(len(shape))]
        return [running, ops.dynamic_update_slice(results, running, starts)]

    return ops.for_loop(1, shape[axis], [ops.layer(x, axis, 0), x], step)[1]


def sort(x: Term, *, positions: bool) -> Term:
    shape = shape_of(x)
    return ops.stable_sort([x, ops.iota(shape, len(shape) - 1)] if positions else [x], before)[-1]


def before(a: Term, b: Term) -> Term:
    """Compare in NumPy's order, in which NaNs come last and are equal, and so are the two zeros."""
    if a.dtype.kind in "biu":
        return a < b
    parts = [(a.real, b.real), (a.imag, b.imag)] if a.dtype.kind == "c" else [(a, b)]
    keys = [(isnan(p), isnan(q)) for p, q in parts] + parts
    result = keys[-1][0] < keys[-1][1]
    for p, q in reversed(keys[:-1]):
        result = (p < q) | (~(q < p) & result)
    return result


def dot(a: Term, b: Term) -> Term:
    *batch, rows, inner = shape_of(a)
    shape, leading = (*batch, rows, shape_of(b)[-1]), [*range(len(batch))]
    if not inner:
        return ops.full(shape, 0, a.dtype)
    numbers = mlir.stablehlo.DotDimensionNumbers.get(leading, leading, [len(batch) + 1], [len(batch)])
    # By default, an accelerator would round the operands to fewer bits.
    precision = (mlir.stablehlo.PrecisionAttr.get("HIGHEST"),) * 2
    return operation("dot_general", [a, b], shape, a.dtype, dot_dimension_numbers=numbers, precision_config=precision)
