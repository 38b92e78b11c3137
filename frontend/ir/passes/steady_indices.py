"""Index arrays that every trip of a loop uses, such as a graph's edges, made ready once.

An access wraps and clamps each index. Where it misses the cache, those instructions leave the processor room for fewer
loads at a time. So they go before the loop, which then also reads fewer bytes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Dim, Node, Value, bound, capacity, counts, is_static
from ixir.frontend.ir.interpreter import ancestry
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.invariants import LARGEST, steady_nodes, trip_nodes
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Broadcast, Elementwise, Index, Loop, While, apply, cast, dim_value
from ixir.frontend.ir.primitives.elementwise import is_formula
from ixir.frontend.ir.primitives.indexing import Selection, from_end

_MANY = 1 << 14  # indices
_SHORT_ROW = 4  # elements that one index selects. Beside more, it costs nothing


class _Key(NamedTuple):
    """An index array among a node's operands, and the length of its axis."""

    node: Node
    slot: int
    dim: Dim


def resolve_indices(function: Function) -> Function:
    keys = {node: found for node in function.graph.walk() if (found := [*_steady_keys(node)])}
    return replace(function, graph=prune(_Resolver(keys).graph(function.graph))) if keys else function


def _steady_keys(loop: Node) -> Iterator[_Key]:
    if not isinstance(loop.op, Loop | While):
        return
    body, nodes = loop.op.body, [*trip_nodes(loop.op.body)]
    if not (keys := [key for node in nodes for key in _long_keys(node)]):
        return
    steady, graphs = set(steady_nodes(body)), [body, *(arm for node in nodes for arm in node.op.regions.values())]
    varying = {result for node in nodes if node not in steady for result in node.results}
    varying.update(*(graph.inputs for graph in graphs))
    for key in keys:
        if key.node not in steady and varying.isdisjoint(_needs(key)):
            yield key


def _long_keys(node: Node) -> Iterator[_Key]:
    if not isinstance(node.op, Selection) or node.op.schema.in_bounds:
        return
    schema, shape = node.op.schema, node.operands[0].shape
    if capacity(shape[axis] for axis in schema.kept_axes(len(shape))) > _SHORT_ROW:
        return
    for slot, axis in enumerate(schema.operand_dims, 1 if isinstance(node.op, Index) else 2):
        key = node.operands[slot]
        is_long = is_static(key.shape) and _MANY <= capacity(key.shape) <= LARGEST
        if is_long and _is_in_memory(key) and 0 < bound(shape[axis]) < 2**31 and key.dtype.itemsize > 2:
            yield _Key(node, slot, shape[axis])


def _is_in_memory(key: Value, depth: int = 8) -> bool:
    """Return whether an array is read element by element, so that a copy adds no traffic."""
    if is_formula(key) or isinstance(key.op, Broadcast) or not depth:
        return False
    if isinstance(key.op, Elementwise) or (key.op and key.op.rearranges):
        return any(_is_in_memory(operand, depth - 1) for operand in key.operands if operand.shape)
    return True


def _needs(key: _Key) -> list[Value]:
    return [key.node.operands[key.slot], *counts([key.dim])]


class _Resolver(Rewriter):
    def __init__(self, keys: dict[Node, list[_Key]]) -> None:
        super().__init__()
        self._keys = keys
        self._resolved: dict[tuple[Node, int], Value] = {}

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if keys := self._keys.get(node):
            needed = {source for key in keys for value in _needs(key) for source in ancestry(value)[0]}
            self.nodes(inner for inner in trip_nodes(node.op.regions["body"]) if inner in needed)
            for key in keys:
                self._resolved[key.node, key.slot] = _resolved(self[_needs(key)[0]], self.dim(key.dim))
        return super().rewrite(node, [self._resolved.get((node, slot), x) for slot, x in enumerate(operands)])


def _resolved(key: Value, dim: Dim) -> Value:
    """Emit indices from the start, whose interval is within the axis's bound. A bad one's check still sees the old."""
    last, word = bound(dim) - 1, np.dtype(np.uint32)
    place = apply("minimum", cast(from_end(cast(key, INT64), dim_value(dim)), word), last)
    return cast(place, np.dtype(np.uint16) if last < 2**16 else word)
