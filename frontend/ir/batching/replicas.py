"""Turning a nest of maps into the function that each replica runs.

A replica stands for one example of every axis around it. The outermost axis is the slowest in its number.
Code outside an inner map runs on all of that map's replicas alike: each takes its own row on the way in,
and gathers all the rows on the way out.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ixir.frontend.ir.batching.batcher import batched, divergent_collective, require_equal_lengths
from ixir.frontend.ir.builder import building, emit
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.function import Function, Input
from ixir.frontend.ir.graph import Graph, Node, Value, bound
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.dependence import Varying
from ixir.frontend.ir.passes.masks import select_masks
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import apply, broadcast, cast
from ixir.frontend.ir.primitives.collective import AllGather, Collective, Groups, Map, ReplicaId, collectives, row
from ixir.frontend.ir.rules import MappedAxis
from ixir.frontend.ir.strides import dense_strides


class Placement(NamedTuple):
    """A map as one function that every replica runs."""

    function: Function  # of one row of each of the map's operands, and then of `shared`
    shared: list[Value]
    replicas: int
    copies: int  # how many replicas in a row have the same example of the outermost axis


def place(name: str, op: Map) -> Placement:
    """Flatten a map and those inside it onto numbered replicas."""
    shared = [value for value in op.body.free_values() if value is not op.axis.index]
    flattener = _Flattener(op.axis)
    flat = prune(flattener.graph(Graph([*op.body.inputs, *shared], op.body.nodes, op.body.outputs)))
    strides = {axis: flattener.width(axis) for axis in flattener.inner}
    for axis in strides:
        _require_uniform(flat, axis, flat.inputs[: len(op.body.inputs)] if axis is op.axis else [])
    numbering = _Numbering(strides, bound(op.axis.size) * strides[op.axis])
    with building(map(numbering.fresh, flat.inputs)) as graph:
        number = cast(emit(ReplicaId(numbering.replicas)), INT64)
        for axis, stride in strides.items():
            numbering.values[axis.index] = apply("remainder", apply("floor_divide", number, stride), bound(axis.size))
        graph.outputs = numbering.inline(flat, graph.inputs)
    inputs = tuple(Input(f"input{i}", "array", dense_strides(value.shape)) for i, value in enumerate(graph.inputs))
    orders = tuple(tuple(range(output.ndim)) for output in graph.outputs)
    function = Function(name, select_masks(prune(graph)), inputs, (), orders)
    return Placement(function, shared, numbering.replicas, strides[op.axis])


def without_maps(function: Function) -> Function:
    """Return the function with every map batched, so that it runs on one device."""
    return replace(function, graph=prune(_MapBatcher().graph(function.graph)))


class _MapBatcher(Rewriter):
    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if not isinstance(node.op, Map):
            return super().rewrite(node, operands)
        outputs = batched(self.graph(node.op.body, region=True), node.op.axis, operands)
        return [broadcast(new, old.shape) for (new, _), old in zip(outputs, node.results)]


class _Flattener(_MapBatcher):
    """Inlines nested maps. One inside a loop or a branch is batched instead, since replicas may diverge there."""

    def __init__(self, outermost: MappedAxis) -> None:
        super().__init__()
        self.inner: dict[MappedAxis, set[MappedAxis]] = defaultdict(set, {outermost: set()})
        self._around: MappedAxis | None = outermost

    def width(self, axis: MappedAxis) -> int:
        """Return how many replicas one example of an axis needs."""
        return math.lcm(*(bound(inner.size) * self.width(inner) for inner in self.inner[axis]))

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        op, around = node.op, self._around
        if isinstance(op, Map) and around and op.rows:
            self.inner[around].add(op.axis)
            self.inner.setdefault(op.axis, set())
            self._around = op.axis
            rows = self.inline(op.body, [row(operand, op.axis.index) for operand in operands])
            results: Sequence[Value] = [*map(AllGather((op.axis,)).on, rows)]
        else:
            self._around = None
            results = super().rewrite(node, operands)
        self._around = around
        return results


def _require_uniform(graph: Graph, axis: MappedAxis, seeds: Sequence[Value]) -> None:
    """Refuse a collective whose operand's length, or whose control flow, differs along the axis."""
    varying = Varying(axis, graph.nodes, seeds)
    require_equal_lengths(graph, varying, axis)
    for node in graph.walk():
        if collectives(node) and varying.steers(node):
            raise divergent_collective(node, axis)


class _Numbering(Rewriter):
    """Gives each collective its groups of replicas, in place of its axes' indices."""

    def __init__(self, strides: dict[MappedAxis, int], replicas: int) -> None:
        super().__init__()
        self._strides, self.replicas = strides, replicas

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if isinstance(node.op, Collective):
            return [emit(replace(node.op, groups=self._groups(node.op.axes)), operands[0])]
        return super().rewrite(node, operands)

    def _groups(self, axes: Sequence[MappedAxis]) -> Groups:
        """Group the replicas that differ only on these axes."""
        groups = defaultdict(list)
        for replica in range(self.replicas):
            offsets = (replica // self._strides[axis] % bound(axis.size) * self._strides[axis] for axis in axes)
            groups[replica - sum(offsets)].append(replica)
        return tuple(map(tuple, groups.values()))
