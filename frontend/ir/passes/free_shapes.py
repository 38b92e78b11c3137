"""Checkify for a function with free axes, whose module has tensors of dynamic shape.

Sizes stay as they are. A length that depends on data is padded to a size that it cannot exceed, and keeps its count.
A node with a dynamic tensor becomes a few plain forms, which stay in range whatever the lengths are:

- elementwise operations, `iota`, `empty`, `transpose`, `reduce`, `dot`, `sort` and `Spare`;
- a `broadcast` that stretches only static axes, and a `reshape` between sizes that are provably equal;
- an `index` or an `update` with a window on every axis, whose steps are positive, and 1 for an update;
- an `index` of the leading axes by points in range, and an `update` of a vector by such points.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

from ixir.frontend.errors import refusal
from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import INT64, limits
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Dim, Extent, Graph, Node, Primitive, Shape, Type, Value, is_fixed, is_static
from ixir.frontend.ir.passes.checkify import Checkifier, StaticFunction, make_static
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.joins import Private
from ixir.frontend.ir.passes.labels import unlabelled
from ixir.frontend.ir.passes.padding import unravelled
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import (
    Broadcast,
    Check,
    Dot,
    Elementwise,
    Empty,
    Index,
    Iota,
    Nonzero,
    Reduce,
    Reshape,
    Scan,
    Schema,
    Sort,
    Transpose,
    Update,
    While,
    Window,
    apply,
    broadcast,
    cast,
    constant,
    dim_value,
    iota,
    literal,
    reshape,
    where,
)
from ixir.frontend.ir.primitives.indexing import from_end
from ixir.frontend.ir.primitives.movement import filled, leading
from ixir.frontend.ir.primitives.reduction import REORDERABLE, length_product
from ixir.frontend.ir.schema import VALID_ROWS

_MOST_PADDED = 1 << 24  # elements of an axis whose length depends on data, if no size limits it
_REMEDY = "Export it for fixed shapes."


@dataclass(frozen=True)
class Spare(Private, Primitive):
    """An array with one more position on some axes, so that a gather has something to read where they are empty."""

    shape: Shape
    axes: tuple[int, ...]

    def infer(self, *operands: Value) -> Type:
        return Type(self.shape, operands[0].dtype)

    def dims(self) -> Shape:
        return self.shape

    def map_dims(self, convert: Callable[[Dim], Dim]) -> Self:
        return replace(self, shape=tuple(map(convert, self.shape)))


def is_dynamic(node: Node) -> bool:
    """Return whether a node without regions has a tensor of dynamic shape, or serves one that has."""
    is_plain = all(is_static(x.shape) for x in (*node.operands, *node.results)) and not isinstance(node.op, Spare)
    return not (node.op.regions or is_plain)


def lifted_axes(old: Shape, new: Shape) -> list[int] | None:
    """Return where each axis goes, if a reshape only adds axes of length 1."""
    places: list[int] = []
    for axis, dim in enumerate(new):
        if len(places) < len(old) and dim == old[len(places)]:
            places.append(axis)
        elif dim != 1:
            return None
    return places if len(places) == len(old) else None


def make_free(function: Function, *, checks: bool, has_ordered_scatter: bool) -> StaticFunction:
    """Checkify a function with free axes. A dialect whose scatters keep no order has a sort of its own instead."""
    return make_static(function, kind=_InOrder if has_ordered_scatter else _Unordered, checks=checks)


class _InOrder(Checkifier):
    """For a dialect with loops, which make a scatter's writes in order."""

    def finished(self, graph: Graph) -> StaticFunction:
        return StaticFunction(prune(graph), self.checks, self._is_checking, has_free_axes=True)

    def dim(self, dim: Dim) -> Dim:
        if not isinstance(dim, Extent) or dim.count.is_size:
            return Rewriter.dim(self, dim)
        limit = apply("maximum", self._limit(dim.count), 0)
        if min((limit.interval or limits(INT64))[0], dim.bound) > _MOST_PADDED:
            raise refusal("a module with free axes in which only data limits a length", _REMEDY)
        return Extent(limit, dim.bound) if limit.is_size else dim.bound

    def _limit(self, count: Value) -> Value:
        """Emit a size or a constant that an integer cannot exceed."""
        low, high = count.interval or limits(INT64)
        if count.is_size and count.dtype == INT64:
            return self[count]
        if isinstance(count.op, Nonzero):
            return dim_value(length_product(self.shape(count.operands[0].shape)))
        match count.op, count.operands:
            case Elementwise("minimum" | "maximum" as name), [a, b] if count.dtype == INT64:
                return apply(name, self._limit(a), self._limit(b))
            case Elementwise("where"), [_, a, b] if count.dtype == INT64:
                return apply("maximum", self._limit(a), self._limit(b))
            case Elementwise(name), [a, b] if a.interval and b.interval and (low, high) != limits(INT64):
                if name == "add" or (name == "multiply" and min(a.interval[0], b.interval[0]) >= 0):
                    return apply(name, self._limit(a), self._limit(b))
                if name == "subtract" or (name == "floor_divide" and a.interval[0] >= 0 < b.interval[0]):
                    return apply(name, self._limit(a), b.interval[0])
        return constant(min(high, limits(INT64)[1]), INT64)

    def valid(self, shape: Shape, axes: Iterable[int] | None = None) -> Value:
        padded = [a for a in (range(len(shape)) if axes is None else axes) if not is_fixed([shape[a]])]
        inside = (apply("less", iota(self.shape(shape), axis), self.length(shape[axis])) for axis in padded)
        return reduce(lambda a, b: apply("logical_and", a, b), inside, constant(True))

    def _is_static(self, node: Node) -> bool:
        return all(is_static(self.shape(x.shape)) for x in (*node.operands, *node.results))

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if node.op.regions or isinstance(node.op, Check | Update) or self._is_static(node):
            return super().rewrite(node, operands)
        match node.op, node.operands:
            case Broadcast(shape), [x]:
                return [self._stretched(x, shape)]
            case Reshape(shape), [x]:
                return [self._reshaped(x, shape)]
            case Index(schema), [x, *keys]:
                return [self._read(schema, x, keys)]
            case Nonzero(), [mask]:
                return self._nonzero(mask, self.shape(node.results[1].shape))
            case Scan(function, axis), _ if function in REORDERABLE:
                return [_scanned(function, operands[0], axis)]
            case Sort(positions), _:
                return [self._sorted(super().rewrite(node, operands)[0], positions=positions)]
            case Elementwise() | Iota() | Empty() | Transpose() | Reduce() | Dot(), _:
                return super().rewrite(node, operands)
        raise refusal(f"{node.op.title} on a free axis in an exported module", _REMEDY, node.location)

    def _sorted(self, result: Value, *, positions: bool) -> Value:
        """Return a sort's result by other operations."""
        return _bitonic(result.operands[0], positions=positions) if isinstance(result.op, Sort) else result

    def _stretched(self, old: Value, shape: Shape) -> Value:
        """Broadcast. An axis that only the run knows to be 1, or to fit, is gathered."""
        pairs = [*zip(old.shape, shape[len(shape) - old.ndim :])]
        if all(have in (1, want) for have, want in pairs):
            return broadcast(self[old], self.shape(shape))
        own = self.shape(tuple(1 if have == 1 else want for have, want in pairs))
        is_one = (apply("equal", self.length(have), 1) for have, _ in pairs)
        places = [where(flag, constant(0, INT64), iota(own, axis)) for axis, flag in enumerate(is_one)]
        return broadcast(_gathered(self[old], places, own), self.shape(shape))

    def _reshaped(self, old: Value, shape: Shape) -> Value:
        new = self.shape(shape)
        has_same_axes = [dim for dim in old.shape if dim != 1] == [dim for dim in shape if dim != 1]
        if has_same_axes or (is_fixed((*old.shape, *shape)) and _factors(old.shape) == _factors(shape)):
            return self._regrouped(self[old], new)
        position = _ravelled([iota(new, axis) for axis in range(len(new))], map(self.length, shape))
        return _gathered(self[old], unravelled(position, [*map(self.length, old.shape)]), new)

    def _regrouped(self, x: Value, shape: Shape) -> Value:
        return reshape(x, shape)

    def _box(self, schema: Schema, x: Value, keys: Sequence[Value]) -> dict[Window, Value] | None:
        """Return a selection as a window on each axis, if sizes alone keep it inside."""
        if schema.lists or schema.operand_dims or not is_fixed(x.shape):
            return None
        found = {axis: (Window(axis, 1, self.dim(dim)), constant(0, INT64)) for axis, dim in enumerate(x.shape)}
        for part in schema.slices:
            if part.step < 0 or isinstance(x.shape[part.axis], Extent):
                return None
            found[part.axis] = Window(part.axis, part.step, part.length), constant(part.start, INT64)
        for window, start in zip(schema.windows, keys):
            is_sized = isinstance(window.length, Extent) and window.length.count.is_size
            if window.step < 0 or not is_sized or not (start.is_size or start.is_constant):
                return None
            first = apply("minimum", self[start], self.length(x.shape[window.axis]))
            found[window.axis] = window._replace(length=self.dim(window.length)), first
        return dict(found.values())

    def _places(self, schema: Schema, x: Value, keys: Sequence[Value], shape: Shape) -> list[Value]:
        """Emit where the elements of a selection lie, on the source's axes that the leading `shape` of it covers."""
        rank, (points, starts) = len(schema.point_shape(keys)), schema.split(keys)
        kept = zip(schema.kept_axes(x.ndim), range(rank, len(shape)))
        places = {axis: iota(shape, place) for axis, place in kept}
        for part in schema.slices:
            places[part.axis] = apply("add", apply("multiply", places[part.axis], part.step), part.start)
        for listed in schema.lists:
            places[listed.axis] = _gathered(constant(listed.array), [places[listed.axis]], shape)
        for window, start in starts.items():
            places[window.axis] = apply("add", apply("multiply", places[window.axis], window.step), self[start])
        for axis, key in points.items():
            places[axis] = leading(from_end(cast(self[key], INT64), self.length(x.shape[axis])), shape)
        return [places[axis] for axis in sorted(places)]

    def _read(self, schema: Schema, x: Value, keys: Sequence[Value]) -> Value:
        if box := self._box(schema, x, keys):
            return emit(Index(unlabelled(Schema(windows=tuple(box)))), self[x], *box.values())
        named = [*schema.operand_dims, *(part.axis for parts in (schema.slices, schema.lists) for part in parts)]
        named += [window.axis for window in schema.windows]
        named += [axis for axis, dim in enumerate(self[x].shape) if isinstance(dim, Extent)]
        shape = self.shape(schema.shape(x.shape, keys))
        shape = shape[: len(shape) - (x.ndim - 1 - max(named))]
        return _gathered(self[x], self._places(schema, x, keys, shape), shape)

    def update(self, node: Node, allowed: Value) -> Value:
        if self._is_static(node):
            return super().update(node, allowed)
        assert isinstance(node.op, Update)
        schema, mode, (x, new, *keys) = node.op.schema, node.op.mode, node.operands
        box = self._box(schema, x, keys) if mode == "set" else None
        if box and all(window.step == 1 for window in box):
            return where(allowed, self._inserted(self[x], self[new], box), self[x])
        target, shape = self[x], self.shape(schema.shape(x.shape, keys))
        size, count = length_product(target.shape), length_product(shape)
        places = map(_confined, self._places(schema, x, keys, shape), target.shape)
        position = _ravelled([*places], map(dim_value, target.shape))
        position = where(apply("logical_and", allowed, self.valid(new.shape)), position, dim_value(size))
        values, position = (self._regrouped(broadcast(part, shape), (count,)) for part in (self[new], position))
        written = self._scatter(node, self._regrouped(target, (size,)), values, position)
        return self._regrouped(written, target.shape)

    def _scatter(self, node: Node, line: Value, values: Value, positions: Value) -> Value:
        assert isinstance(node.op, Update)
        return _scattered(node.op.mode, line, values, positions)

    def _inserted(self, x: Value, new: Value, box: dict[Window, Value]) -> Value:
        return emit(Update(unlabelled(Schema(windows=tuple(box)))), x, new, *box.values())

    def _nonzero(self, mask: Value, shape: Shape) -> list[Value]:
        lengths = self.shape(mask.shape)
        flags = self._regrouped(self.filled(mask, range(mask.ndim), False), shape)
        ones = cast(flags, INT64)
        places = where(flags, apply("subtract", _scanned("add", ones, 0), 1), dim_value(shape[0]))
        positions = _scattered("set", filled(0, shape, INT64), iota(shape), places)
        return [emit(Reduce("add", (0,)), ones), *unravelled(positions, [*map(dim_value, lengths)])]


class _Unordered(_InOrder):
    """For a dialect without loops over elements. Its scatter has one dtype, and makes its writes in any order."""

    def _sorted(self, result: Value, *, positions: bool) -> Value:
        return result

    def _inserted(self, x: Value, new: Value, box: dict[Window, Value]) -> Value:
        """Select between the old elements and the new. IREE 3.14 has no `dynamic_update_slice` of a dynamic shape."""
        places = [apply("subtract", iota(x.shape, window.axis), start) for window, start in box.items()]
        inside = constant(True)
        for place, window in zip(places, box):
            if window.length != x.shape[window.axis]:
                is_within = apply(
                    "logical_and", apply("greater_equal", place, 0), apply("less", place, dim_value(window.length))
                )
                inside = apply("logical_and", inside, is_within)
        return new if new.shape == x.shape else where(inside, _gathered(new, places, x.shape), x)

    def _regrouped(self, x: Value, shape: Shape) -> Value:
        """Leave only a reshape that adds axes, which is a broadcast. IREE 3.14 has no `dynamic_reshape`."""
        result = reshape(x, shape)
        if not isinstance(result.op, Reshape) or is_static((*x.shape, *shape)):
            return result
        if lifted_axes(result.operands[0].shape, shape) is not None:
            return result
        if [dim for dim in x.shape if dim != 1] == [dim for dim in shape if dim != 1]:
            own = (iota(shape, axis) for axis, dim in enumerate(shape) if dim != 1)
            return _gathered(x, [constant(0, INT64) if dim == 1 else next(own) for dim in x.shape], shape)
        position = _ravelled([iota(shape, axis) for axis in range(len(shape))], map(dim_value, shape))
        return _gathered(x, unravelled(position, [*map(dim_value, x.shape)]), shape)

    def _scatter(self, node: Node, line: Value, values: Value, positions: Value) -> Value:
        assert isinstance(node.op, Update)
        mode, may_repeat = node.op.mode, node.op.schema.may_repeat(node.operands[2:])
        if mode == "set" and may_repeat:
            turn = iota(positions.shape)
            turns = _scattered("maximum", filled(-1, line.shape, INT64), turn, positions)
            is_last = apply("equal", _gathered(turns, [positions], turn.shape), turn)
            positions = where(is_last, positions, dim_value(line.shape[0]))
        elif mode != "set" and (values.dtype != line.dtype or mode not in {*REORDERABLE, "subtract"}):
            if may_repeat:
                raise refusal("this ufunc.at on a free axis in StableHLO", 'Use dialect="linalg".', node.location)
            old = cast(_gathered(line, [positions], positions.shape), values.dtype)
            values, mode = cast(apply(mode, old, values), line.dtype), "set"
        return _scattered(mode, line, values, positions)


def _factors(shape: Shape) -> tuple[int, Counter[Value]]:
    """Return the number of elements as a constant and the sizes that multiply it."""
    number, sizes = 1, Counter[Value]()
    pending = [dim.count if isinstance(dim, Extent) else dim for dim in shape]
    for factor in pending:
        if isinstance(factor, int) or literal(factor) is not None:
            number *= factor if isinstance(factor, int) else literal(factor)
        elif factor.op == Elementwise("multiply", INT64):
            pending += factor.operands
        else:
            sizes[factor] += 1
    return number, sizes


def _ravelled(places: Sequence[Value], lengths: Iterable[Value]) -> Value:
    position = constant(0, INT64)
    for place, length in zip(places, lengths):
        position = apply("add", apply("multiply", position, length), place)
    return position


def _confined(place: Value, dim: Dim) -> Value:
    return apply("maximum", apply("minimum", place, apply("subtract", dim_value(dim), 1)), 0)


def _gathered(x: Value, places: Sequence[Value], shape: Shape) -> Value:
    """Emit `x[places]` for points of a shape, on the leading axes. A point that is outside reads some element."""
    if not places:
        return broadcast(x, (*shape, *x.shape))
    keys = [broadcast(_confined(place, dim), shape) for place, dim in zip(places, x.shape)]
    lengths = [dim_value(dim) for dim in x.shape[: len(places)]]
    if axes := tuple(axis for axis, length in enumerate(lengths) if not (length.interval and length.interval[0] > 0)):
        x = _spared(x, axes)
    return emit(Index(unlabelled(Schema(operand_dims=tuple(range(len(keys))), in_bounds=True))), x, *keys)


def _scattered(mode: str, line: Value, values: Value, positions: Value) -> Value:
    """Emit an update of a vector. A position that equals its length is dropped, by way of a spare element."""
    (length,), points = line.shape, unlabelled(VALID_ROWS)
    written = emit(Update(points, mode), _spared(line, (0,)), values, positions)
    return emit(Index(unlabelled(Schema(windows=(Window(0, 1, length),)))), written, constant(0, INT64))


def _spared(x: Value, axes: tuple[int, ...]) -> Value:
    return emit(Spare(tuple(_longer(dim) if axis in axes else dim for axis, dim in enumerate(x.shape)), axes), x)


def _longer(dim: Dim) -> Dim:
    return Extent(apply("add", dim.count, 1), dim.bound + 1) if isinstance(dim, Extent) else dim + 1


def _along(x: Value, axis: int, place: Value) -> Value:
    """Emit the array whose elements come from these positions on one axis."""
    return _gathered(x, [place if own == axis else iota(x.shape, own) for own in range(x.ndim)], x.shape)


def _repeat(go: Value, carried: Sequence[Value], body: Callable[..., Sequence[Value]]) -> Sequence[Value]:
    """Emit a `while`. The body gives whether to go on, and then the new state."""
    with building([Value(*x.type) for x in carried], region=True) as graph:
        graph.outputs += body(*graph.inputs)
    return emit_all(While(graph), go, *carried)


def _scanned(function: str, x: Value, axis: int) -> Value:
    """Emit a scan that doubles its reach on each pass. Floats are combined in another order than NumPy's."""
    length = dim_value(x.shape[axis])

    def widen(reach: Value, running: Value) -> list[Value]:
        source = apply("subtract", iota(x.shape, axis), reach)
        combined = where(apply("less", source, 0), running, apply(function, _along(running, axis, source), running))
        following = apply("multiply", reach, 2)
        return [apply("less", following, length), following, combined]

    return _repeat(apply("greater", length, 1), [constant(1, INT64), x], widen)[1]


def _bitonic(x: Value, *, positions: bool) -> Value:
    """Emit a stable sort of the last axis. Each comparison ascends, so a partner beyond the end changes nothing."""
    axis, length = x.ndim - 1, dim_value(x.shape[-1])

    def compare(block: Value, reach: Value, items: Value, origins: Value) -> list[Value]:
        own, is_first = iota(x.shape, axis), apply("equal", apply("multiply", reach, 2), block)
        partner = apply("bitwise_xor", own, where(is_first, apply("subtract", block, 1), reach))
        others, other_origins = (_along(part, axis, partner) for part in (items, origins))
        is_earlier = _precedes([*_keys(others), other_origins], [*_keys(items), origins])
        takes = apply("equal", is_earlier, apply("less", own, partner))
        takes = apply("logical_and", takes, apply("less", partner, length))
        is_last = apply("equal", reach, 1)
        go = apply("logical_or", apply("logical_not", is_last), apply("less", block, length))
        state = (
            where(is_last, apply("multiply", block, 2), block),
            where(is_last, block, apply("right_shift", reach, 1)),
        )
        return [go, *state, where(takes, others, items), where(takes, other_origins, origins)]

    start = [constant(2, INT64), constant(1, INT64), x, iota(x.shape, axis)]
    return _repeat(apply("greater", length, 1), start, compare)[3 if positions else 2]


def _keys(x: Value) -> list[Value]:
    """Return real numbers whose lexicographic order is NumPy's, in which NaNs come last."""
    parts = [apply("real", x), apply("imag", x)] if x.dtype.kind == "c" else [x]
    return [*(apply("isnan", part) for part in parts if part.dtype.kind == "f"), *parts]


def _precedes(first: Sequence[Value], second: Sequence[Value]) -> Value:
    result = constant(False)
    for a, b in zip(first[::-1], second[::-1]):
        result = where(apply("less", b, a), constant(False), apply("logical_or", apply("less", a, b), result))
    return result
