"""Ragged slots under a derivative, which are summed, start as zeros, and are read at lengths that they never had.

Each such slot becomes an array with lengths of its own, beyond which it counts as zeros. A box can carry that.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ixir.dialect_emitters.kernels.groups import Groups
from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Dim, Extent, Graph, Node, Shape, Value, bound, capacity
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import (
    Elementwise,
    Index,
    Schema,
    Update,
    apply,
    dim_value,
    iota,
    ragged,
    where,
)
from ixir.frontend.ir.primitives.control import Control
from ixir.frontend.ir.primitives.movement import filled


def connected(graph: Graph, is_wanted: Callable[[Value], bool]) -> Iterator[tuple[Sequence[Value], list[int]]]:
    """Yield each group of values through which only ragged arrays flow, and the axes on which those are padded."""
    groups = Groups[Value]()
    axes: dict[Value, set[int]] = defaultdict(set)
    made: set[Value] = set()  # by a pad, or from other values of the group

    def join(own: Sequence[Value], sources: Sequence[Value] = ()) -> None:
        if is_wanted(own[0]):
            groups.join(*own, *(x for x in sources if not ragged.is_blank(x)))
            made.update(own)

    for node in graph.walk():
        if isinstance(node.op, Control):
            regions = node.op.regions.values()
            for slot, result in enumerate(node.results, -len(node.results)):
                own = [result, *(region.inputs[slot] for region in regions)]
                join(own, [node.operands[slot], *(region.outputs[slot] for region in regions)])
        elif ragged.is_any_pad(node) or ragged.terms_of(node):
            join(node.results, ragged.terms_of(node))
        if isinstance(node.op, Index | Update) and ragged.is_corner(node.op.schema):
            padded = node.result if isinstance(node.op, Update) else node.operands[0]
            axes[padded].update(window.axis for window in node.op.schema.windows)
    for group in groups.distinct():
        if made.issuperset(group):
            yield group, sorted({axis for value in group for axis in axes[value]})


class OwnLengths(Rewriter):
    """Carries the arrays in some slots with their lengths. `axes` are the padded ones of each value in those groups."""

    def __init__(self, axes: dict[Value, list[int]]) -> None:
        super().__init__()
        self._axes = axes
        self._arrays: dict[Value, Value] = {}

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if isinstance(node.op, Control):
            return self._control(node, node.op, operands)
        if ragged.is_crop(node) and node.operands[0] in self._axes:
            return [_resized(self._array(node.operands[0], node.operands[0]), self.shape(node.result.shape))]
        if node.results and node.results[0] in self._axes:
            if ragged.is_any_pad(node):
                self._arrays[node.result] = operands[1]
            elif terms := ragged.terms_of(node):
                self._arrays[node.result] = self._combined(node, [self._array(x, node.result) for x in terms])
        return super().rewrite(node, operands)

    def _array(self, value: Value, slot: Value) -> Value:
        """Return the array that a value holds, which flows into a slot."""
        if not ragged.is_blank(value):
            return self._arrays[value]
        shape = tuple(0 if axis in self._axes[slot] else dim for axis, dim in enumerate(self.shape(slot.shape)))
        return filled(0, shape, value.dtype)

    def _combined(self, node: Node, arrays: list[Value]) -> Value:
        op, conditions = node.op, [self[x] for x in node.operands[: -len(arrays)]]
        if isinstance(op, Update):
            op, conditions, arrays = Elementwise("add", node.result.dtype), [], [*arrays, self[node.operands[1]]]
        shape = tuple(map(_longer, arrays[0].shape, arrays[-1].shape))
        return emit(op, *conditions, *(_resized(array, shape) for array in arrays))

    def _control(self, node: Node, op: Control, operands: list[Value]) -> Sequence[Value]:
        """Emit a loop or a branch that has the lengths of its ragged slots after all its other slots."""
        slots = {slot: result for slot, result in enumerate(node.results, -len(node.results)) if result in self._axes}
        count = sum(len(self._axes[result]) for result in slots.values())

        def packed(values: Sequence[Value]) -> list[Value]:
            new, lengths = [self[x] for x in values], []
            for slot, result in slots.items():
                array = self._array(values[slot], result)
                new[slot] = ragged.pad(array, self.shape(result.shape))
                lengths += [dim_value(array.shape[axis]) for axis in self._axes[result]]
            return [*new, *lengths]

        def unpacked(old: Sequence[Value], new: Sequence[Value]) -> list[Value]:
            kept, lengths = [*new[: len(old)]], iter(new[len(old) :])
            for slot, result in slots.items():
                dims = enumerate(kept[slot].shape)
                shape = tuple(Extent(next(lengths), bound(dim)) if a in self._axes[result] else dim for a, dim in dims)
                self._arrays[old[slot]] = ragged.crop(kept[slot], shape)
                kept[slot] = ragged.pad(self._arrays[old[slot]], kept[slot].shape, filled(0, *kept[slot].type))
            return kept

        regions = {}
        for name, region in op.regions.items():
            inputs = [*self.fresh_inputs(region), *(Value((), INT64) for _ in range(count))]
            with building(inputs, region=True) as regions[name]:
                self.values.update(zip(region.inputs, unpacked(region.inputs, inputs)))
                self.nodes(region.nodes)
                regions[name].outputs = packed(region.outputs)
        return unpacked(node.results, emit_all(replace(op, **regions), *packed(node.operands)))


def _longer(a: Dim, b: Dim) -> Dim:
    if a == b or not bound(b):
        return a
    return Extent(apply("maximum", dim_value(a), dim_value(b)), max(bound(a), bound(b))) if bound(a) else b


def _resized(x: Value, shape: Shape) -> Value:
    """Emit an array cut to some lengths, or extended to them with zeros."""
    axes = tuple(axis for axis, (have, want) in enumerate(zip(x.shape, shape)) if have != want)
    if not axes or not capacity(x.shape):
        return filled(0, shape, x.dtype) if axes else x
    resized = emit(Index(Schema(operand_dims=tuple(range(x.ndim)))), x, *(iota(shape, a) for a in range(x.ndim)))
    for axis in axes:
        resized = where(apply("less", iota(shape, axis), dim_value(x.shape[axis])), resized, 0)
    return resized
