"""An update as loops over its points and lists, each trip of which moves one slice or one element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ixir.dialect_emitters.arithmetic.updates import updated
from ixir.dialect_emitters.kernels.algebra import ZERO, apply, linear, plus, quotient, ravel
from ixir.dialect_emitters.kernels.expr import Const, Expr, Var
from ixir.dialect_emitters.kernels.lowering import at
from ixir.dialect_emitters.linalg import named
from ixir.dialect_emitters.linalg.elements import Confined, Elements, confined
from ixir.dialect_emitters.linalg.named import Run
from ixir.dialect_emitters.linalg.preparation import PartialUpdate
from ixir.dialect_emitters.linalg.scalars import term
from ixir.dialect_emitters.linalg.structured import generic, if_else
from ixir.dialect_emitters.mlir import Handle, ir
from ixir.frontend.ir.dtypes import BOOL, INT64, DType
from ixir.frontend.ir.graph import Node, Value, bounds, capacity
from ixir.frontend.ir.primitives import Update
from ixir.frontend.ir.primitives.elementwise import unsplat

Mark = Callable[[Handle], Handle]


class Write:
    """Emits one update. An axis of the selection that walks forwards in even steps is *sliced*, and others loop.

    That keeps NumPy's order among the writes to one element, since only a looping axis can repeat one.
    """

    def __init__(self, elements: Elements, node: Node, mark: Mark) -> None:
        """`mark` puts the schema on the operation that makes the writes."""
        assert isinstance(node.op, Update)
        self._elements, self._mark, self._schema, self._mode = elements, mark, node.op.schema, node.op.mode
        operands: Sequence[Value] = node.operands
        self._allowed: Expr = Const(True, BOOL)
        lengths: list[Expr] = [*map(Const, bounds(operands[1].shape))]
        if isinstance(node.op, PartialUpdate):
            operands, allowed, counts = node.op.split(operands)
            self._allowed, lengths = at(allowed), [*map(at, counts)]
        self._x, self._new, *self._keys = operands
        self._axes = [Var(*pair) for pair in zip(lengths, bounds(self._new.shape))]
        self._sliced = self._sliced_axes()
        sliced = {axis for axis, _ in self._sliced.values()}
        self._loops = [a for a in self._axes if a not in sliced and not (a.is_static and a.bound == 1)]
        self._coordinates = [axis if axis in self._loops else ZERO for axis in self._axes]
        self._places = elements.places(self._schema, self._x, self._keys, self._coordinates)

    def _sliced_axes(self) -> dict[int, tuple[Var, int]]:
        """Return the selection's sliced axes with their steps, by the target's axes."""
        schema, shape = self._schema, bounds(self._x.shape)
        steps = {part.axis: part.step for part in schema.slices} | {part.axis: part.step for part in schema.windows}
        steps |= {part.axis: 0 for part in schema.lists}
        kept = zip(schema.kept_axes(len(shape)), self._axes[len(schema.point_shape(self._keys)) :])
        walks = {axis: (walk, steps.get(axis, 1)) for axis, walk in kept}
        return {axis: (walk, step) for axis, (walk, step) in walks.items() if walk.bound > 1 and step > 0}

    def emit(self) -> Handle:
        return self._if(self._allowed, self._written, self._elements.tensor(self._x))

    def _if(self, condition: Expr, write: Callable[[Handle], Handle], target: Handle) -> Handle:
        if condition is Const(True, BOOL):
            return write(target)

        def written() -> list[Handle]:
            with self._elements.scope():
                return [write(target)]

        return if_else(self._elements(condition).handle, [target.type], written, lambda: [target]).result

    def _written(self, target: Handle) -> Handle:
        shape = bounds(self._x.shape)
        is_one_element = not self._loops and (len(shape) != 1 or isinstance(self._places[0], Const))
        if self._sliced or is_one_element:
            self._elements.hoist(self._places)
            return self._mark(self._nest(self._loops, self._move_slice, target))
        place = ravel(self._places, [*map(Const, shape)])
        self._elements.hoist([place])
        flat = self._nest(self._loops, partial(self._move_element, place), named.reshape(target, [capacity(shape)]))
        return named.reshape(self._mark(flat), shape)

    def _nest(self, loops: Sequence[Var], move: Callable[[Handle], Handle], target: Handle) -> Handle:
        if not loops:
            return self._if(self._is_kept(), move, target)
        return self._elements.loop(loops[0], [target], lambda state: [self._nest(loops[1:], move, *state)]).result

    def _is_kept(self) -> Expr:
        if not self._schema.drops:
            return Const(True, BOOL)
        first, size = self._keys[0], self._x.shape[self._schema.operand_dims[0]]
        key = self._elements.expanded(at(first, self._coordinates[: first.ndim]))
        return apply("less", apply("cast", key, dtype=INT64), Const(size))

    def _item(self, old: Callable[[], Handle]) -> Handle:
        new = self._elements(at(unsplat(self._new), self._coordinates))
        return (new if self._mode == "set" else updated(self._mode, term(old(), self._x.dtype), new)).handle

    def _move_element(self, place: Expr, flat: Handle) -> Handle:
        index = self._elements.index(place)
        return named.insert(self._item(partial(named.extract, flat, [index])), flat, index)

    def _move_slice(self, target: Handle) -> Handle:
        runs = [self._run(axis, place) for axis, place in enumerate(self._places)]
        if not self._sliced:
            item = self._item(lambda: named.extract(target, [*map(self._elements.index, self._places)]))
            return named.insert_slice(named.fill((), item), target, runs)
        sizes = {walk: runs[axis].size for axis, (walk, _) in self._sliced.items()}
        part = self._elements.tensor(self._new)
        if self._loops or not all(isinstance(size, int) for size in sizes.values()):
            source = [Run(self._number(start), sizes.get(a, 1)) for a, start in zip(self._axes, self._coordinates)]
            part = named.extract_slice(part, source)
        elif self._mode != "set" or self._new.ndim < self._x.ndim:
            part = named.reshape(part, [*sizes.values()])
        if self._mode != "set":
            part = combined(self._mode, named.extract_slice(target, runs), self._x.dtype, part, self._new.dtype)
        return named.insert_slice(part, target, runs)

    def _run(self, axis: int, place: Expr) -> Run:
        """Return the run on one of the target's axes. It ends inside the axis, whatever its start and its length."""
        if axis not in self._sliced:
            return Run(self._number(place))
        (walk, step), size = self._sliced[axis], bounds(self._x.shape)[axis]
        if walk.is_static and step * (walk.bound - 1) < size:
            start = place.children[0] if isinstance(place, Confined) else place
            return Run(self._number(confined(start, size - step * (walk.bound - 1))), walk.bound, step)
        room = plus(quotient(linear([(place, -1)], size - 1), step), 1)
        if walk.length.range[1] <= room.range[0]:
            return Run(self._number(place), self._elements.index(walk.length), step)
        length = self._elements.position(walk.length).call("minimum", self._elements.position(room))
        return Run(self._number(place), length.handle, step)

    def _number(self, expr: Expr) -> Handle | int:
        return int(expr.value) if isinstance(expr, Const) else self._elements.index(expr)


def combined(function: str, old: Handle, old_dtype: DType, new: Handle, new_dtype: DType) -> Handle:
    """Emit the `linalg.generic` that updates each element of one tensor with the other's."""
    dims = [ir.AffineDimExpr.get(axis) for axis in range(old.type.rank)]

    def body(items: list[Handle], total: Handle) -> Handle:
        return updated(function, term(total, old_dtype), term(items[0], new_dtype)).handle

    return generic([(new, dims)], (old, dims), [False] * len(dims), body).result
