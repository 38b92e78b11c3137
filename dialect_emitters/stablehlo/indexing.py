"""`Index` and `Update`, each as a box of slices and then the points that index arrays pick in it."""

from __future__ import annotations

from collections.abc import Sequence

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term, compute
from ixir.dialect_emitters.stablehlo import ops
from ixir.dialect_emitters.stablehlo.boxes import Run, StridedBox
from ixir.dialect_emitters.stablehlo.machine import broadcast, constant, shape_of
from ixir.dialect_emitters.stablehlo.points import Points
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Value, bound, bounds, capacity
from ixir.frontend.ir.passes.joins import SourceAccess
from ixir.frontend.ir.primitives import Schema


def marked(result: Term, traced: SourceAccess) -> Term:
    """Put `ixir.index` on the operation that chose the elements, which only rearrangements follow."""
    if attribute := traced[0].attribute(traced[1]):
        owner = result.handle.owner
        while owner.name in ("stablehlo.reverse", "stablehlo.reshape"):
            owner = owner.operands[0].owner
        owner.attributes["ixir.index"] = mlir.attribute(attribute)
    return result


def marked_with_all(result: Term, accesses: Sequence[SourceAccess]) -> Term:
    """List the schemas of several accesses on the one operation that makes them, as on a fused kernel."""
    if accesses:
        schemas = tuple(schema.attribute(source) for schema, source in accesses)
        result.handle.owner.attributes["ixir.fused"] = mlir.attribute(schemas)
    return result


class AccessEmitter:
    """Emits the read or the write of one schema on a source, given its keys as graph values and as tensors."""

    def __init__(self, schema: Schema, source: Value, keys: Sequence[Value], tensors: Sequence[Term]) -> None:
        self._schema, self._keys, self._tensors = schema, keys, tensors
        self._source = bounds(source.shape)
        self._shape = bounds(schema.shape(source.shape, keys))
        self._has_points = bool(schema.lists or schema.point_shape(keys))

    def read(self, x: Term) -> Term:
        only_slices = not (self._has_points or self._keys)
        if not (only_slices or (capacity(self._shape) and capacity(self._source))):
            return self._marked(ops.full(self._shape, 0, x.dtype))
        box = self._box()
        if self._has_points:
            region = x if box.is_whole else box.read(x)[0]
            return self._marked(self._points(shape_of(region)).gather(region))
        elements, taken = box.read(x)
        self._marked(taken)
        return ops.reshape(elements, self._shape)

    def write(self, x: Term, new: Term, mode: str) -> Term:
        box = self._box()
        if not self._has_points:
            assert mode == "set" and not self._schema.drops, "padding leaves only plain writes of boxes"
            return self._marked(box.write(x, new))
        region = x if box.is_whole else box.read(x)[0]
        region, written = self._points(shape_of(region)).update(region, new, mode)
        self._marked(written)
        return region if box.is_whole else box.write(x, region)

    def _marked(self, result: Term) -> Term:
        return marked(result, (self._schema, self._source))

    def _positions(self) -> dict[int, Term]:
        """Return each index array as int64, counted from the start."""
        positions = {}
        for axis, key, tensor in zip(self._schema.operand_dims, self._keys, self._tensors):
            index = compute("cast", INT64, tensor)
            may_be_negative = not self._schema.in_bounds and (key.interval is None or key.interval[0] < 0)
            positions[axis] = (index < 0).where(index + self._source[axis], index) if may_be_negative else index
        return positions

    def _box(self) -> StridedBox:
        schema = self._schema
        runs = {part.axis: Run(part.start, part.step, part.length) for part in schema.slices}
        for window, start in zip(schema.windows, self._tensors[len(schema.operand_dims) :]):
            runs[window.axis] = Run(
                start if start.known is None else int(start.known), window.step, bound(window.length)
            )
        if not self._has_points:
            runs |= {axis: Run(position, 1, 1) for axis, position in self._positions().items()}
        return StridedBox(self._source, runs)

    def _points(self, region: tuple[int, ...]) -> Points:
        """Return the points that the keys pick. The index arrays' axes come first, and then one axis for each list."""
        schema = self._schema
        leading = bounds(schema.point_shape(self._keys))
        lists = {part.axis: part.array for part in sorted(schema.lists, key=lambda part: part.axis)}
        shape = (*leading, *map(len, lists.values()))
        coordinates = {axis: broadcast(x, shape, range(len(shape_of(x)))) for axis, x in self._positions().items()}
        for place, (axis, line) in enumerate(lists.items(), len(leading)):
            coordinates[axis] = broadcast(constant(line, INT64), shape, [place])
        kept = enumerate(schema.kept_axes(len(region)), len(leading))
        whole_axes = [place for place, axis in kept if axis not in lists]
        return Points(
            region, dict(sorted(coordinates.items())), whole_axes, schema.may_repeat(self._keys), schema.drops
        )
