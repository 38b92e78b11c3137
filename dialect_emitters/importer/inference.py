"""Dynamic tensors. A module is imported for the shapes of one call, from which every other shape follows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ixir.dialect_emitters import mlir
from ixir.frontend.ir.builder import building
from ixir.frontend.ir.graph import Value, bounds
from ixir.frontend.ir.interpreter import Interpreter, ancestry

if TYPE_CHECKING:
    from ixir.dialect_emitters.importer.walker import Op, Sizes

# An operation with no other attributes acts on each element by itself.
_PLAIN = frozenset({"comparison_direction", "compare_type", "exponent_bits", "mantissa_bits", "result_accuracy"})


def _sizes(x: Value) -> Sizes:
    return bounds(x.shape)


def known(op: Op, vector: Value) -> Sizes:
    """Return a vector of lengths or positions, which must follow from the parameters' shapes."""
    nodes, inputs = ancestry(vector)
    if inputs:
        raise op.refusal("with a shape that depends on data")
    (interpreter := Interpreter()).run_nodes(nodes)
    return tuple(interpreter.values[vector].tolist())


def spans(op: Op, *vectors: Value) -> list[range]:
    starts, limits, steps = (known(op, vector) for vector in vectors)
    if min(steps) < 1:
        raise op.refusal("with a stride that is not positive")
    return [*map(range, starts, limits, steps)]


def _gathered(op: Op, indices: Value) -> Sizes:
    numbers = mlir.stablehlo.GatherDimensionNumbers(op.operation.attributes["dimension_numbers"])
    batch = (length for axis, length in enumerate(bounds(indices.shape)) if axis != numbers.index_vector_dim)
    declared = op.operation.result.type.shape
    return tuple(length if axis in numbers.offset_dims else next(batch) for axis, length in enumerate(declared))


def _multiplied(op: Op, a: Value, b: Value) -> Sizes:
    numbers = mlir.stablehlo.DotDimensionNumbers(op.operation.attributes["dot_dimension_numbers"])
    left = [*numbers.lhs_batching_dimensions, *numbers.lhs_contracting_dimensions]
    right = [*numbers.rhs_batching_dimensions, *numbers.rhs_contracting_dimensions]
    _alike(op, [tuple(bounds(x.shape)[axis] for axis in axes) for x, axes in ((a, left), (b, right))])
    free = (n for x, used in ((a, left), (b, right)) for axis, n in enumerate(bounds(x.shape)) if axis not in used)
    return (*(bounds(a.shape)[axis] for axis in numbers.lhs_batching_dimensions), *free)


def _alike(op: Op, shapes: Sequence[Sizes]) -> Sizes:
    if len({*shapes}) > 1:
        raise op.refusal(f"on the shapes {', '.join(map(str, shapes))}")
    return shapes[0]


def result_shapes(op: Op, operands: Sequence[Value]) -> list[Sizes]:
    """Return the shapes of an operation's results, where its types leave some open."""
    count, shapes = len(op.operation.results), [*map(_sizes, operands)]
    match op.name:
        case "dynamic_iota" | "dynamic_reshape" | "dynamic_broadcast_in_dim":
            return [known(op, operands[-1])]
        case "real_dynamic_slice":
            return [(*map(len, spans(op, *operands[1:])),)]
        case "transpose":
            return [tuple(shapes[0][axis] for axis in op["permutation"])]
        case "reduce":
            return [
                tuple(n for axis, n in enumerate(_alike(op, shapes[:count])) if axis not in op["dimensions"])
            ] * count
        case "dot_general":
            return [_multiplied(op, *operands)]
        case "gather":
            return [_gathered(op, operands[1])]
        case "concatenate":
            axis = op["dimension"]
            rest = _alike(op, [shape[:axis] + shape[axis + 1 :] for shape in shapes])
            return [(*rest[:axis], sum(shape[axis] for shape in shapes), *rest[axis:])]
        case "pad":
            parts = zip(shapes[0], op["edge_padding_low"], op["edge_padding_high"], op["interior_padding"])
            return [tuple(low + n + max(n - 1, 0) * gap + high for n, low, high, gap in parts)]
        case "scatter" | "dynamic_update_slice" | "while" | "reverse" | "optimization_barrier":
            return shapes[:count]
        case "case" | "if":
            with building(region=True):
                return [*map(_sizes, op.regions[0]())]
        case "call":
            with building(region=True):
                return [*map(_sizes, op.function(op["callee"])(*operands))]
    if op.name == "sort" or all(name in _PLAIN or "." in name for name in op.attribute_names):
        return [_alike(op, [shape for shape in shapes if shape] or [()])] * count
    raise op.refusal("on a dynamic shape")
