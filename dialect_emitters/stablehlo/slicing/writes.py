"""Writing along a route, by going through it backwards."""

from __future__ import annotations

from itertools import accumulate

import numpy as np

from ixir.dialect_emitters.stablehlo.slicing.primitives import padded, sliced
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL
from ixir.frontend.ir.graph import Graph, Node, Value, bound, capacity
from ixir.frontend.ir.passes.joins import Concatenate, Margin, Pad
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import (
    Broadcast,
    Index,
    Reduce,
    Update,
    apply,
    bitcast,
    broadcast,
    iota,
    reshape,
    where,
)
from ixir.frontend.ir.primitives.indexing import flipped
from ixir.frontend.ir.primitives.movement import filled, moved_back


class RouteWriter:
    """Writes to the elements of `x` that a route reads, by undoing the route's moves."""

    def __init__(self, route: Graph, x: Value) -> None:
        self._route, self._x, self._taken = route, x, Rewriter()
        (self.old,) = self._taken.inline(route, [x])
        arrays = {*route.inputs}
        self._moves: list[Node] = []  # without the arithmetic of the starts, and the last first
        for node in route.nodes:
            if arrays.intersection(node.operands):
                arrays.add(node.result)
                self._moves.insert(0, node)

    def set(self, new: Value, allowed: Value, *, may_repeat: bool) -> Value:
        """Return `x` with the allowed elements written. The last in C order wins."""
        if not any(isinstance(node.op, Broadcast | Concatenate) for node in self._moves):
            return self._put(where(allowed, new, self.old))
        allowed = broadcast(allowed, new.shape)
        if may_repeat:
            turns = apply("add", reshape(iota((capacity(new.shape),)), new.shape), 1)
            (last,) = Rewriter().inline(self._route, [self._combined("maximum", where(allowed, turns, 0))])
            allowed = apply("logical_and", allowed, apply("equal", last, turns))
        return where(self._combined("logical_or", allowed), self._placed(where(allowed, new, 0)), self._x)

    def add(self, new: Value, allowed: Value) -> Value:
        """Return `x` with the allowed elements added, in any order."""
        return apply("add", self._x, self._combined("add", where(allowed, new, 0)))

    def _put(self, new: Value) -> Value:
        """Write back by undoing each move, which works where none copies an element."""
        for node in self._moves:
            if isinstance(node.op, Index):
                whole, *starts = (self._taken[x] for x in node.operands)
                new = emit(Update(node.op.schema), whole, new, *starts)
            else:
                (new,) = self._undone(node, new, "")
        return new

    def _placed(self, new: Value) -> Value:
        """Send each element to its place, which no other but zeros reach. Adding would change some floats' bits."""
        if new.dtype.kind == "c":
            return apply("complex", *(self._placed(apply(part, new)) for part in ("real", "imag")))
        if new.dtype.kind == "f":
            return bitcast(self._placed(bitcast(new, np.dtype(f"i{new.dtype.itemsize}"))), new.dtype)
        return self._combined("logical_or" if new.dtype == BOOL else "bitwise_or", new)

    def _combined(self, function: str, new: Value) -> Value:
        """Combine the elements that reach each place of `x`. Zero must change no result of the function."""
        arrived = {self._route.outputs[0]: new}
        for node in self._moves:
            for operand, part in zip(node.operands, self._undone(node, arrived.pop(node.result), function)):
                arrived[operand] = apply(function, arrived[operand], part) if operand in arrived else part
        return arrived[self._route.inputs[0]]

    def _undone(self, node: Node, new: Value, function: str) -> list[Value]:
        """Return what goes back to each array among a move's operands."""
        shape = node.operands[0].shape
        match node.op:
            case Index(schema) if schema.windows:
                return [emit(Update(schema), filled(0, shape, new.dtype), new, self._taken[node.operands[1]])]
            case Index(schema):
                ((axis, *limits),) = schema.slices
                positions = range(*limits)
                if positions.step < 0:
                    new, positions = flipped(new, axis), positions[::-1]
                margin = Margin(positions[0], bound(shape[axis]) - 1 - positions[-1], positions.step - 1)
                return [padded(new, axis, margin)]
            case Pad(margins):
                axis, low = next((axis, margin.low) for axis, margin in enumerate(margins) if any(margin))
                return [sliced(new, axis, range(low, low + bound(shape[axis])))]
            case Concatenate(axis):
                ends = [*accumulate(bound(x.shape[axis]) for x in node.operands)]
                return [sliced(new, axis, range(start, end)) for start, end in zip([0, *ends], ends)]
            case Broadcast():
                copied = tuple(axis for axis, dim in enumerate(shape) if dim != new.shape[axis])
                return [reshape(emit(Reduce(function, copied), new), shape)]
        return [moved_back(node, new)]
