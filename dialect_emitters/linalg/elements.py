"""The graph's values as tensors and scalars, and expressions of their elements, with positions in `index`."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term, compute
from ixir.dialect_emitters.kernels.algebra import Substitution, division, linear, terms_of
from ixir.dialect_emitters.kernels.expr import Apply, Const, Element, Expr, Sum, Var, find
from ixir.dialect_emitters.kernels.lowering import at, define, selected
from ixir.dialect_emitters.linalg import named
from ixir.dialect_emitters.linalg.scalars import ScalarMachine, from_index, term
from ixir.dialect_emitters.linalg.structured import Evaluator, generic, range_loop
from ixir.dialect_emitters.mlir import Handle, ir
from ixir.dialect_emitters.signature import tensor_shape
from ixir.frontend.ir import intervals
from ixir.frontend.ir.dtypes import BOOL, INT32, INT64, DType, limits
from ixir.frontend.ir.graph import Value, bounds, capacity
from ixir.frontend.ir.primitives import Constant, Schema


class _IndexMachine(ScalarMachine):
    def type_of(self, dtype: DType) -> Any:
        return mlir.scalar_type(dtype) if dtype == BOOL else mlir.index_type()

    def constant(self, value: np.generic) -> Handle:
        return mlir.index_constant(value.astype(INT64).item())


_INDEXES = _IndexMachine()


def position(number: Handle | int) -> Term:
    """Return an `index`, or an int, as a term whose arithmetic stays in that type."""
    return Term.constant(_INDEXES, number, INT64) if isinstance(number, int) else Term(_INDEXES, number, INT64)


class Confined(Expr):
    """A position that is forced below `size`. With `wraps`, a negative one counts from there."""

    def __init__(self, place: Expr, size: int, *, wraps: bool) -> None:
        self._define(INT64, [place], (0, size - 1))
        self.size, self.wraps = size, wraps


def confined(place: Expr, size: int, *, wraps: bool = False) -> Expr:
    if intervals.within(place.range, (0, size - 1)):
        return place
    return Confined(place, size, wraps=wraps and place.range[0] < 0)


def loops_over(value: Value) -> list[Var]:
    return [Var(Const(length), length) for length in bounds(value.shape)]


def tensor_type(value: Value) -> Any:
    return ir.RankedTensorType.get(tensor_shape(value.shape), mlir.scalar_type(value.dtype))


class Elements(Evaluator):
    """Knows each value that is in scope. One with axes is a tensor or is inlined, and one without is a scalar."""

    def __init__(self, inlined: set[Value]) -> None:
        super().__init__()
        self.inlined, self._entry = inlined, ir.InsertionPoint.current.block
        self.positions: ChainMap[Expr, Term] = ChainMap()
        self._tensors: dict[Value, Handle] = {}

    @contextmanager
    def scope(self) -> Iterator[None]:
        self.positions = self.positions.new_child()
        with super().scope():
            yield
        self.positions = self.positions.parents

    def bind(self, value: Value, handle: Handle) -> None:
        """Record a value's tensor or scalar."""
        if isinstance(handle.type, ir.RankedTensorType):
            self._tensors[value] = handle
            if value.shape:
                return
            handle = named.extract(handle)
        self.terms[Element(value)] = term(handle, value.dtype)

    def tensor(self, value: Value) -> Handle:
        if value in self._tensors:
            return self._tensors[value]
        kind = tensor_type(value)
        if not capacity(value.shape):
            return mlir.value("tensor.empty", [], kind)
        if not isinstance(value.op, Constant):
            return named.fill((), self(at(value)).handle)
        with ir.InsertionPoint.at_block_begin(self._entry):
            self._tensors[value] = mlir.value("arith.constant", [], kind, value=mlir.dense(value.op.array, kind))
        return self._tensors[value]

    def carried(self, value: Value) -> Handle:
        """Return a value as it enters or leaves a region."""
        return self.tensor(value) if value.shape else self(at(value)).handle

    def expanded(self, expr: Expr) -> Expr:
        """Return an expression with each inlined value's definition in place of its element."""

        def rule(part: Expr) -> Expr:
            if isinstance(part, Element) and part.value in self.inlined and part.value.node:
                return self.expanded(define(part.value.node, part.children))
            return part

        return Substitution(rule=rule)(expr)

    def places(self, schema: Schema, x: Value, keys: Sequence[Value], coordinates: Sequence[Expr]) -> list[Expr]:
        """Return where an element of a selection lies in `x`. That is inside it, whatever the keys hold."""
        points, starts = schema.split(keys)
        unshifted = replace(schema, windows=(), in_bounds=True)
        places = [*map(self.expanded, selected(unshifted, x.shape, [*points.values()], coordinates))]
        for window, start in starts.items():
            places[window.axis] = linear([(at(start), 1), (places[window.axis], window.step)])
        wrapping = () if schema.in_bounds else points
        return [
            confined(p, size, wraps=axis in wrapping) for axis, (p, size) in enumerate(zip(places, bounds(x.shape)))
        ]

    def index(self, expr: Expr) -> Handle:
        return self.position(expr).handle

    def position(self, expr: Expr) -> Term:
        if expr not in self.positions:
            self.positions[expr] = self._position(expr)
        return self.positions[expr]

    def _position(self, expr: Expr) -> Term:
        match expr:
            case Const():
                return position(int(expr.value))
            case Sum():
                return _summed(expr, self.position)
            case Confined():
                # As unsigned, a negative number is large.
                place = self.position(expr.children[0]).unsigned
                place = place.call("minimum", place + expr.size) if expr.wraps else place
                return position(place.call("minimum", expr.size - 1).handle)
            case Apply() if expr.free and _is_plain_division(expr) and expr.children[0].range[1] <= limits(INT32)[1]:
                return _divided(expr, self.position)
        number = self(expr.children[0] if _is_widening(expr) else expr)
        cast = "arith.index_cast" if number.dtype.kind == "i" else "arith.index_castui"
        return position(mlir.value(cast, [number.handle], mlir.index_type()))

    def hoist(self, places: Iterable[Expr]) -> None:
        """Emit here the parts of some positions that no loop changes."""
        for place in places:
            if not place.free:
                self.position(place)
            elif isinstance(place, Sum | Confined):
                self.hoist(place.children)

    def _emit(self, expr: Expr) -> Term:
        match expr:
            case Sum():
                return _summed(expr, self)
            case Apply() if _is_plain_division(expr):
                return _divided(expr, self)
            case Apply():
                return compute(expr.function, expr.dtype, *map(self, expr.children))
        return super()._emit(expr)

    def read(self, expr: Expr) -> Term:
        if not isinstance(expr, Element):
            return from_index(self.index(expr))
        return term(named.extract(self.tensor(expr.value), [*map(self.index, expr.children)]), expr.dtype)

    def loop(self, loop: Var, carried: Sequence[Handle], body: Callable[[list[Handle]], Sequence[Handle]]) -> Any:
        """Emit an `scf.for` in whose body expressions may use the variable."""

        def trip(counter: Handle, state: list[Handle]) -> Sequence[Handle]:
            with self.scope():
                self.positions[loop] = position(counter)
                return body(state)

        return range_loop([mlir.index_constant(0), self.index(loop.length), mlir.index_constant(1)], carried, trip)

    def map(self, loops: Sequence[Var], expr: Expr) -> Handle:
        """Emit the `linalg.generic` of an expression. An element at affine coordinates comes by an indexing map."""
        dims = {loop: ir.AffineDimExpr.get(place) for place, loop in enumerate(loops)}
        elements = [element for element in find(Element, [expr]) if element.value.shape]
        maps = {element: indices for element in elements if (indices := _affine(element, dims)) is not None}
        self.hoist(place for element in elements if element not in maps for place in element.children)

        def body(items: list[Handle], _: Handle) -> Handle:
            with self.scope():
                self.terms.update({element: term(item, element.dtype) for element, item in zip(maps, items)})
                for place, loop in enumerate(loops):
                    self.positions[loop] = position(mlir.value("linalg.index", [], mlir.index_type(), dim=place))
                return self(expr).handle

        inputs = [(self.tensor(element.value), indices) for element, indices in maps.items()]
        sizes = [loop.bound if isinstance(loop.length, Const) else self.index(loop.length) for loop in loops]
        output = named.empty(sizes, mlir.scalar_type(expr.dtype))
        return generic(inputs, (output, [*dims.values()]), [False] * len(loops), body).result


def _summed(expr: Sum, evaluate: Callable[[Expr], Term]) -> Term:
    """Emit a sum as one would write it: what is added comes first, and what has a factor of -1 is subtracted."""
    parts = [(evaluate(part), factor) for part, factor in expr.terms]
    added = [x if factor == 1 else x * factor for x, factor in parts if factor != -1]
    if expr.constant or not added:
        added.append(parts[0][0].like(expr.constant))
    return reduce(lambda total, x: total - x, (x for x, factor in parts if factor == -1), sum(added[1:], added[0]))


def _is_plain_division(expr: Expr) -> bool:
    """Return whether an expression is a quotient or a remainder for which truncating is flooring."""
    parts = division(expr)
    return parts is not None and parts[0].range[0] >= 0


def _divided(expr: Apply, evaluate: Callable[[Expr], Term]) -> Term:
    x, y = (evaluate(child).unsigned for child in expr.children)
    return (x / y if expr.function == "floor_divide" else x % y).bits


def _is_widening(expr: Expr) -> bool:
    return isinstance(expr, Apply) and expr.function == "cast" and expr.children[0].dtype.kind in "iu"


def _affine(element: Element, dims: dict[Var, Any]) -> list[Any] | None:
    """Return the element's coordinates as an indexing map, where they are ascending and affine."""
    indices = []
    for coordinate in element.children:
        terms, first = terms_of(coordinate)
        if not all(isinstance(loop, Var) and loop.bound and step > 0 for loop, step in terms.items()):
            return None
        parts = [dims[loop] * step for loop, step in terms.items() if isinstance(loop, Var)]
        indices.append(reduce(lambda a, b: a + b, parts, ir.AffineConstantExpr.get(first)))
    # linalg would take a bare loop variable to span its whole axis.
    spans = zip(element.children, bounds(element.value.shape))
    return indices if all(not isinstance(c, Var) or c.bound == length for c, length in spans) else None
