"""Reading an access's keys as formulas of the selection's coordinates, where they hold no array of data."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ixir.dialect_emitters.kernels import algebra
from ixir.dialect_emitters.kernels.algebra import ZERO, linear, plus, scaled
from ixir.dialect_emitters.kernels.expr import Apply, Const, Element, Expr, Sum, Var
from ixir.frontend.ir import primitives as p
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL, INT64
from ixir.frontend.ir.graph import Dim, Extent, Shape, Value, bound, bounds, is_static
from ixir.frontend.ir.intervals import Interval
from ixir.frontend.ir.primitives import Elementwise, Positions, Schema
from ixir.frontend.ir.primitives.movement import reshape_groups

_DEEPEST = 48


class NeedsGather(Exception):
    """No slices can make this access, or only through far larger arrays."""


class Addresses(NamedTuple):
    """Where each element of a selection lies."""

    axes: list[Var | int]  # for each axis of the selection, its loop, or the axis of the source that it takes whole
    positions: dict[int, Expr]  # on the source's other axes


def loop(length: int) -> Var:
    return Var(Const(length), length)


def coordinate(variable: Var) -> Expr:
    return variable if variable.bound > 1 else ZERO


def exact(expr: Expr) -> Expr:
    """Return an expression that is safe to compare. A sum that may wrap is not."""
    if isinstance(expr, Sum) and not expr.is_exact:
        raise NeedsGather
    return expr


def is_negative(expr: Expr) -> Expr:
    """Return `expr < 0`, the only comparison that a formula has."""
    return algebra.apply("less", exact(expr), ZERO)


class Formulas:
    """Takes values of the traced graph, whose keys padding has not yet clamped."""

    def __init__(self, padded: Callable[[Value], Value], checked: Container[tuple[Value, ...]]) -> None:
        """`checked` are the pairs of a scalar index and a length that have passed a bounds check."""
        self._padded, self._checked = padded, checked
        self._scalars: dict[Expr, Value] = {}
        self._found: dict[tuple[Value, tuple[Expr, ...]], Expr] = {}

    def addresses(self, schema: Schema, source: Shape, keys: Sequence[Value]) -> Addresses:
        loops = [*map(loop, bounds(schema.shape(source, keys)))]
        rank = len(schema.point_shape(keys))
        kept = dict(zip(schema.kept_axes(len(source)), loops[rank:]))
        walks = {axis: coordinate(variable) for axis, variable in kept.items()}
        points, starts = schema.split(keys)
        positions = {part.axis: plus(part.start, scaled(walks[part.axis], part.step)) for part in schema.slices}
        positions |= {part.axis: _repeating(part, bound(source[part.axis]), walks[part.axis]) for part in schema.lists}
        positions |= {w.axis: plus(self._at(start, ()), scaled(walks[w.axis], w.step)) for w, start in starts.items()}
        for axis, key in points.items():
            index = self._at(key, [*map(coordinate, loops[:rank])])
            if not schema.in_bounds:
                index = algebra.apply("where", is_negative(index), plus(index, self._length(source[axis])), index)
            positions[axis] = index
        return Addresses([*loops[:rank], *(kept[axis] if axis in positions else axis for axis in kept)], positions)

    def value(self, expr: Expr) -> Value:
        """Emit a formula that has no loops."""
        match expr:
            case Const():
                return p.constant(expr.value)
            case Sum():
                terms = (p.apply("multiply", self.value(term), factor) for term, factor in expr.terms)
                return p.apply("add", reduce(partial(p.apply, "add"), terms), expr.constant)
            case Apply():
                return emit(Elementwise(expr.function, expr.dtype), *map(self.value, expr.children))
        return p.reshape(self._padded(self._scalars[expr]), ())

    def _length(self, dim: Dim) -> Expr:
        return self._at(dim.count, ()) if isinstance(dim, Extent) else Const(dim)

    def _at(self, value: Value, coordinates: Sequence[Expr], depth: int = 0) -> Expr:
        if value.dtype not in (INT64, BOOL) or (value.shape and depth > _DEEPEST):
            raise NeedsGather
        key = value, tuple(coordinates) if value.shape else ()
        if key not in self._found:
            self._found[key] = self._array(value, coordinates, depth) if value.shape else self._scalar(value, depth)
        return self._found[key]

    def _array(self, value: Value, coordinates: Sequence[Expr], depth: int) -> Expr:
        try:
            return _element(value, coordinates, partial(self._at, depth=depth + 1))
        except NeedsGather:
            if isinstance(value.op, p.Broadcast) and set(value.operands[0].shape) == {1}:
                return self._leaf(value.operands[0], value.interval)
            raise

    def _scalar(self, value: Value, depth: int) -> Expr:
        """Return a scalar's formula. Sums are opened, so that a multiple of a stride is seen to be one."""
        if (number := p.literal(value)) is not None:
            return Const(number, value.dtype)
        interval = value.interval
        match value.op, value.operands:
            case Elementwise("add" | "subtract" | "multiply" as name), operands if depth < _DEEPEST:
                opened = algebra.apply(name, *(self._at(x, (), depth + 1) for x in operands))
                if value.dtype == INT64 and _width(opened.interval) <= _width(interval):
                    return opened
            case Elementwise("where"), [_, later, index] if later.operands in self._checked:
                _, length = later.operands
                if _is_from_end(value) and length.interval and later.operands[0] is index:
                    interval = 0, max(length.interval[1] - 1, 0)
        return self._leaf(value, interval)

    def _leaf(self, value: Value, interval: Interval | None) -> Expr:
        """Return the only element of a value, which is known to lie in the interval."""
        leaf = Element(Value((), value.dtype, interval=interval))
        self._scalars[leaf] = value
        return leaf


def _width(interval: Interval | None) -> int:
    assert interval is not None
    return interval[1] - interval[0]


def _is_from_end(value: Value) -> bool:
    """Return whether `where(a, b, index)` is `where(index < 0, ... + ..., index)`."""
    negative, later, index = value.operands
    is_test = negative.op == Elementwise("less", BOOL) and negative.operands[0] is index
    return is_test and p.literal(negative.operands[1]) == 0 and later.op == Elementwise("add", INT64)


def _element(value: Value, coordinates: Sequence[Expr], at: Callable[[Value, Sequence[Expr]], Expr]) -> Expr:
    match value.op, value.operands:
        case p.Iota(axis=axis), _:
            return coordinates[axis]
        case Elementwise(function), operands:
            return _applied(function, value, [at(x, coordinates) for x in operands])
        case p.Transpose(perm), [x]:
            return at(x, [coordinates[perm.index(axis)] for axis in range(x.ndim)])
        case p.Broadcast(), [x]:
            own = range(value.ndim - x.ndim, value.ndim)
            if all(dim in (1, value.shape[axis]) for axis, dim in zip(own, x.shape)):
                return at(x, [ZERO if dim == 1 else coordinates[axis] for axis, dim in zip(own, x.shape)])
        case p.Reshape(), [x]:
            return at(x, _before_reshape(x.shape, value.shape, coordinates))
        case p.Index(schema), [x, *starts] if not (schema.lists or schema.operand_dims):
            inner = dict(enumerate(coordinates))
            inner |= {part.axis: plus(part.start, scaled(inner[part.axis], part.step)) for part in schema.slices}
            inner |= {w.axis: plus(at(k, ()), scaled(inner[w.axis], w.step)) for w, k in zip(schema.windows, starts)}
            return at(x, [*inner.values()])
    raise NeedsGather


def _applied(function: str, result: Value, operands: list[Expr]) -> Expr:
    if any(x.dtype == BOOL for x in operands):
        if function not in ("where", "cast", "logical_and", "logical_or", "logical_not"):
            raise NeedsGather
    elif len(operands) == 2 and function not in ("add", "subtract", "multiply"):
        a, b = map(exact, operands)
        below, above = linear([(a, 1), (b, -1)]), linear([(b, 1), (a, -1)])
        match function:
            case "less" | "greater":
                return is_negative(below if function == "less" else above)
            case "less_equal" | "greater_equal":
                return is_negative(plus(below if function == "less_equal" else above, -1))
            case "minimum" | "maximum":
                return algebra.apply("where", is_negative(below if function == "minimum" else above), a, b)
    return algebra.apply(function, *operands, dtype=result.dtype)


def _before_reshape(old: Shape, new: Shape, coordinates: Sequence[Expr]) -> list[Expr]:
    found: list[Expr] = [ZERO] * len(old)
    for sources, targets in reshape_groups(old, new):
        have, want = [old[axis] for axis in sources], [new[axis] for axis in targets]
        if not is_static(have[1:] + want[1:]):
            raise NeedsGather
        position = algebra.ravel([coordinates[axis] for axis in targets], [*map(Const, bounds(want))])
        for axis, part in zip(sources, algebra.unravel(position, [*map(Const, bounds(have))])):
            found[axis] = part
    return found


def _repeating(listed: Positions, length: int, walk: Expr) -> Expr:
    """Return the formula of a list that only repeats each position of its axis. Any other needs a gather."""
    copies = listed.array.size // length
    if not np.array_equal(listed.array, np.arange(length).repeat(copies)):
        raise NeedsGather
    return algebra.quotient(walk, copies)
