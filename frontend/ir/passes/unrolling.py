"""Unrolling the short loops that build up one large array, as a filter's loop over its taps does.

Each trip of such a loop is a pass over memory. Unrolled, they all fuse into one kernel.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ixir.frontend.ir.builder import emit_all
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, Node, Value, capacity
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import BranchFolder
from ixir.frontend.ir.primitives import (
    Broadcast,
    Cond,
    Constant,
    Elementwise,
    Empty,
    Index,
    Loop,
    Reshape,
    Transpose,
    constant,
    literal,
)
from ixir.frontend.ir.primitives.elementwise import COSTLY_UFUNCS

_LARGE = 1 << 14  # elements from which the passes cost more than the longer code does
_MOST_TRIPS = 32
_MOST_OPERATIONS = 160  # on arrays, in all the trips
_MOVES = (Index, Reshape, Transpose, Broadcast, Constant, Empty)


def unroll_accumulations(function: Function) -> Function:
    """Unroll each such loop. Every element is computed by the same operations in the same order."""
    loops = (node for node in function.graph.walk() if isinstance(node.op, Loop))
    if not any(_trips_to_unroll(node.operands, *node.op.regions.values()) for node in loops):
        return function
    return replace(function, graph=prune(_Unroller().graph(function.graph)))


def _trips_to_unroll(operands: Sequence[Value], body: Graph) -> int:
    """Return a loop's trips if it should be unrolled, and otherwise 0."""
    trips, arrays = literal(operands[0]), [value for value in body.inputs if value.shape]
    if trips is None or not 0 < trips <= _MOST_TRIPS or len(arrays) != 1 or capacity(arrays[0].shape) < _LARGE:
        return 0
    built, operations = set(arrays), 0
    for node in body.walk():
        is_large = any(capacity(result.shape) > 1 for result in node.results)
        if isinstance(node.op, Cond):
            built.update(x for region in node.op.regions.values() for x in region.inputs if x.shape)
        elif isinstance(node.op, Elementwise):
            if is_large and node.op.function in COSTLY_UFUNCS:
                return 0  # beside it, a pass costs little
        elif not isinstance(node.op, _MOVES) or not built.isdisjoint(node.operands):
            return 0  # a trip that reads the one before at other positions cannot fuse with it
        if isinstance(node.op, Cond) or not built.isdisjoint(node.operands):
            built.update(result for result in node.results if result.shape)
        operations += is_large
    return int(trips) if trips * operations <= _MOST_OPERATIONS else 0


class _Unroller(BranchFolder):
    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if not isinstance(node.op, Loop):
            return super().rewrite(node, operands)
        body, carried = self.graph(node.op.body, region=True), operands[1:]
        if not (trips := _trips_to_unroll(operands, body)):
            return emit_all(replace(node.op, body=body), *operands)
        for trip in range(trips):
            carried = _Unroller().inline(body, [constant(trip, INT64), *carried])
        return carried
