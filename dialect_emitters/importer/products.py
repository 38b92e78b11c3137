"""Products and convolutions, each as one batch of matrix products at full precision."""

from __future__ import annotations

from collections.abc import Sequence

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.importer.elementwise import converted, function
from ixir.dialect_emitters.importer.shapes import reshaped
from ixir.dialect_emitters.importer.walker import Op, rule, sizes
from ixir.dialect_emitters.importer.windows import Slide, slides, windows
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL, FLOAT16, FLOAT32, DType
from ixir.frontend.ir.graph import Value, capacity
from ixir.frontend.ir.primitives import Dot, Reduce, broadcast, constant, transpose
from ixir.frontend.ir.primitives.indexing import flipped
from ixir.frontend.ir.primitives.movement import filled, inverse


def _grouped(x: Value, batch: Sequence[int], *groups: Sequence[int]) -> Value:
    """Put the batch's axes first, and merge each group of axes into one."""
    shape, order = sizes(x), [*batch, *(axis for group in groups for axis in group)]
    merged = (capacity(shape[axis] for axis in group) for group in groups)
    return reshaped(transpose(x, order), [*(shape[axis] for axis in batch), *merged])


def _product(a: Value, b: Value, dtype: DType) -> Value:
    """Multiply stacks of matrices, and sum in the widest of the dtypes."""
    shape = (*a.shape[:-1], b.shape[-1])
    if not a.shape[-1]:
        return filled(0, shape, dtype)
    wide = max((dtype, a.dtype, b.dtype), key=lambda kind: ("fc".find(kind.kind), kind != BOOL, kind.itemsize))
    a, b = (converted(x, FLOAT32 if wide == FLOAT16 else wide) for x in (a, b))
    if a.shape[-1] == 1:
        return converted(function("multiply", broadcast(a, shape), broadcast(b, shape)), dtype)
    if wide == BOOL:
        cube = (*a.shape, b.shape[-1])
        pairs = reshaped(a, (*sizes(a), 1)), reshaped(b, (*sizes(b)[:-2], 1, *sizes(b)[-2:]))
        return emit(Reduce("logical_or", (a.ndim - 1,)), function("multiply", *(broadcast(x, cube) for x in pairs)))
    return converted(emit(Dot(), a, b), dtype)


def _contracted(op: Op, a: Value, b: Value, batches: Sequence[list[int]], sums: Sequence[list[int]]) -> Value:
    rows, columns = (
        [axis for axis in range(x.ndim) if axis not in batch + summed]
        for x, batch, summed in zip((a, b), batches, sums)
    )
    matrices = _grouped(a, batches[0], rows, sums[0]), _grouped(b, batches[1], sums[1], columns)
    return reshaped(_product(*matrices, op.dtype), op.shape)


@rule("dot_general")
def _dot_general(op: Op, a: Value, b: Value) -> Value:
    numbers = mlir.stablehlo.DotDimensionNumbers(op["dot_dimension_numbers"])
    batches = numbers.lhs_batching_dimensions, numbers.rhs_batching_dimensions
    return _contracted(op, a, b, batches, (numbers.lhs_contracting_dimensions, numbers.rhs_contracting_dimensions))


@rule("dot")
def _dot(op: Op, a: Value, b: Value) -> Value:
    return _contracted(op, a, b, ([], []), ([a.ndim - 1], [0]))


@rule("convolution")
def _convolution(op: Op, x: Value, kernel: Value) -> Value:
    """Multiply each group's windows, as rows, by its kernels, as columns."""
    if not capacity(kernel.shape):
        return filled(0, op.shape, op.dtype)
    dims = mlir.stablehlo.ConvDimensionNumbers(op["dimension_numbers"])
    x = transpose(x, [dims.input_batch_dimension, dims.input_feature_dimension, *dims.input_spatial_dimensions])
    features = dims.kernel_output_feature_dimension, dims.kernel_input_feature_dimension
    kernel = transpose(kernel, [*features, *dims.kernel_spatial_dimensions])
    for axis, is_reversed in enumerate(op.get("window_reversal", []), 2):
        kernel = flipped(kernel, axis) if is_reversed else kernel
    order = [dims.output_batch_dimension, dims.output_feature_dimension, *dims.output_spatial_dimensions]
    (examples, outputs, *places), (_, inputs, *lengths) = (op.shape[axis] for axis in order), sizes(kernel)
    by_batch, by_feature = op["batch_group_count"], op["feature_group_count"]
    groups, spots, taps = by_batch * by_feature, capacity(places), capacity(lengths)
    moves = [Slide(), Slide(), *slides(op, lengths, "rhs_dilation", "lhs_dilation")]
    patches = reshaped(windows(x, constant(0, x.dtype), moves), (by_batch, examples, by_feature, inputs, spots, taps))
    rows = _grouped(patches, [], [0, 2], [1, 4], [3, 5])
    columns = transpose(reshaped(kernel, (groups, outputs // groups, inputs * taps)), (0, 2, 1))
    found = reshaped(_product(rows, columns, op.dtype), (groups, examples, spots, outputs // groups))
    return transpose(reshaped(transpose(found, (1, 0, 3, 2)), (examples, outputs, *places)), inverse(order))
