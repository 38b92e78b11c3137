"""Loops for the operations that upstream's lowering leaves, or makes quadratic. They take the forms that ixir emits."""

from __future__ import annotations

from collections.abc import Sequence

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.linalg.merge_sort import sorted_positions
from ixir.dialect_emitters.linalg.scalars import constant, from_index, term
from ixir.dialect_emitters.linalg.structured import if_else, while_loop
from ixir.dialect_emitters.mlir import Handle, Operation, Rule, ir
from ixir.frontend.ir.dtypes import BOOL, INT32, INT64
from ixir.runners.cpu.stablehlo.rewriting import apply_region, extract, inline, insert, nest, wrap


def _unwrapped(tensors: Sequence[Handle]) -> list[Handle]:
    """Extract the scalars, which cross the border of a loop or a branch in registers, not in buffers."""
    return [x if x.type.rank else extract(x) for x in tensors]


def _wrapped(items: Sequence[Handle]) -> list[Handle]:
    return [x if isinstance(x.type, ir.RankedTensorType) else wrap(x) for x in items]


def _while(operation: Operation) -> list[Handle]:
    loop = while_loop(
        _unwrapped(operation.operands),
        lambda state: extract(inline(operation, _wrapped(state), 0)[0]),
        lambda state: _unwrapped(inline(operation, _wrapped(state), 1)),
    )
    return _wrapped(loop.results)


def _case(operation: Operation) -> list[Handle]:
    assert len(operation.regions) == 2
    branch = if_else(
        term(extract(operation.operands[0]), INT32).equal(0).handle,
        [x.type if x.type.rank else x.type.element_type for x in operation.results],
        lambda: _unwrapped(inline(operation, [], 0)),
        lambda: _unwrapped(inline(operation, [], 1)),
    )
    return _wrapped(branch.results)


def _scatter(operation: Operation) -> list[Handle]:
    """Make the updates in C order, which is NumPy's. The window of each spans the axes that are not indexed."""
    target, indices, updates = operation.operands
    numbers = mlir.stablehlo.ScatterDimensionNumbers(operation.attributes["scatter_dimension_numbers"])
    indexed, window = numbers.scattered_dims_to_operand_dims, numbers.update_window_dims
    others = [axis for axis in range(target.type.rank) if axis not in indexed]

    def visit(coordinates: list[Term], state: list[Handle]) -> Sequence[Handle]:
        point = [c for axis, c in enumerate(coordinates) if axis not in window]
        places, inside = {axis: coordinates[source] for axis, source in zip(others, window)}, constant(True, BOOL)
        for component, axis in enumerate(indexed):
            places[axis] = term(extract(indices, [*point, constant(component)][: indices.type.rank]), INT64)
            inside &= places[axis].unsigned < target.type.shape[axis]
        positions = [places[axis] for axis in sorted(places)]

        def write() -> list[Handle]:
            combined = apply_region(operation, extract(state[0], positions), extract(updates, coordinates))
            return [insert(combined, state[0], positions)]

        return list(if_else(inside.handle, [target.type], write, lambda: state).results)

    return nest(updates.type.shape, [target], visit)


def _concatenate(operation: Operation) -> list[Handle]:
    """Insert each piece as a slice. Upstream would ask of each element which piece it is from."""
    kind, axis = operation.result.type, operation.attributes["dimension"].value
    joined, offsets = mlir.value("tensor.empty", [], kind), [0] * kind.rank
    for piece in operation.operands:
        place = {"static_offsets": offsets, "static_sizes": piece.type.shape, "static_strides": [1] * kind.rank}
        joined = mlir.value("tensor.insert_slice", [piece, joined], kind, **place, **mlir.segments(1, 1, 0, 0, 0))
        offsets[axis] += piece.type.shape[axis]
    return [joined]


def _running(operation: Operation) -> list[Handle]:
    """Lower a window that reaches back to the start of one axis, as a scan."""
    x = operation.operands[0]
    window = list(operation.attributes["window_dimensions"])
    axis, shape = window.index(max(window)), x.type.shape
    shape[axis] = window[axis] - 1

    def visit(before: list[Term], state: list[Handle]) -> list[Handle]:
        here = [*before[:axis], before[axis] + 1, *before[axis + 1 :]]
        return [insert(apply_region(operation, extract(state[0], before), extract(state[0], here)), state[0], here)]

    return nest(shape, [x], visit)


def _sort(operation: Operation) -> list[Handle]:
    """Sort along the last axis."""
    operands = list(operation.operands)
    shape = operands[0].type.shape

    def precedes(a: list[Handle], b: list[Handle]) -> Term:
        elements = (extract(x, [*map(from_index, place)]) for x in operands for place in (a, b))
        return term(apply_region(operation, *elements), BOOL)

    def place(here: list[Term], results: list[Handle]) -> list[Handle]:
        origin = [*here[:-1], term(extract(positions, here), INT64)]
        return [insert(extract(x, origin), result, here) for x, result in zip(operands, results)]

    positions = sorted_positions(shape, precedes)
    return nest(shape, [mlir.value("tensor.empty", [], x.type) for x in operands], place)


RULES: dict[str, Rule] = {
    "stablehlo.while": _while,
    "stablehlo.case": _case,
    "stablehlo.scatter": _scatter,
    "stablehlo.concatenate": _concatenate,
    "stablehlo.reduce_window": _running,
    "stablehlo.sort": _sort,
}
