"""Operations across the examples of a named axis, and the map that puts an axis on replicas."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import INT32
from ixir.frontend.ir.graph import Graph, Node, Primitive, Type, Value, bound
from ixir.frontend.ir.intervals import Interval
from ixir.frontend.ir.primitives.elementwise import apply, cast, where
from ixir.frontend.ir.primitives.indexing import Index, Positions, Schema
from ixir.frontend.ir.primitives.movement import filled, leading, swap_leading
from ixir.frontend.ir.primitives.reduction import Reduce
from ixir.frontend.ir.primitives.sources import Source, constant
from ixir.frontend.ir.rules import Batch, MappedAxis, Tangents, Tape
from ixir.frontend.ir.schema import VALID_ROWS

Groups: TypeAlias = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Collective(Primitive):
    """`op(x, *indices)`: communication between examples. Its axes' indices are operands, so that it counts as varying.

    Batching an axis takes it out of `axes`. Placing the axes on replicas drops the indices and fills `groups`:
    each holds the replicas that communicate, in the order of the axis.
    """

    axes: tuple[MappedAxis, ...]
    groups: Groups = field(default=(), kw_only=True)

    def on(self, x: Value) -> Value:
        """Emit this collective on `x`."""
        return emit(self, x, *(axis.index for axis in self.axes))

    def infer(self, *operands: Value) -> Type:
        return operands[0].type

    def agrees_on(self, axis: MappedAxis) -> bool:
        """Return whether every example of the axis gets the same result."""
        return axis in self.axes


@dataclass(frozen=True)
class AllReduce(Collective):
    """Each example gets the "add", "maximum" or "minimum" of all."""

    name = "all_reduce"
    function: str

    def jvp(self, node: Node, tangents: Tangents) -> Value:
        x, total = node.operands[0], AllReduce(self.axes, "add")
        if self.function == "add":
            return total.on(tangents[x])
        won = apply("equal", x, node.result)
        return apply("divide", total.on(where(won, tangents[x], 0)), total.on(cast(won, x.dtype)))

    def gradient(self, node: Node, tape: Tape) -> None:
        x, total = node.operands[0], AllReduce(self.axes, "add")
        shared = total.on(tape.take(node.result))
        if self.function == "add":
            return tape.add(x, shared)
        won = apply("equal", x, node.result)
        tape.add(x, where(won, apply("divide", shared, total.on(cast(won, x.dtype))), 0), masked=True)

    def batch(self, node: Node, batch: Batch) -> Value:
        x = batch.stacked(node.operands[0])
        if batch.axis in self.axes:
            x = emit(Reduce(self.function, (0,)), x)
        rest = tuple(axis for axis in self.axes if axis is not batch.axis)
        return replace(self, axes=rest).on(x) if rest else x


@dataclass(frozen=True)
class AllGather(Collective):
    """Each example gets the operands of all examples of its one axis, stacked on a new first axis."""

    name = "all_gather"

    def infer(self, *operands: Value) -> Type:
        return Type((self.axes[0].size, *operands[0].shape), operands[0].dtype)

    def jvp(self, node: Node, tangents: Tangents) -> Value:
        return self.on(tangents[node.operands[0]])

    def gradient(self, node: Node, tape: Tape) -> None:
        shared = AllReduce(self.axes, "add").on(tape.take(node.result))
        tape.add(node.operands[0], row(shared, self.axes[0].index))

    def batch(self, node: Node, batch: Batch) -> Value:
        x = batch.stacked(node.operands[0])
        return x if batch.axis in self.axes else swap_leading(self.on(x))


@dataclass(frozen=True)
class Permute(Collective):
    """For each `(source, target)` on its one axis, the target gets the source's. Any other example gets zeros."""

    name = "permute"
    pairs: tuple[tuple[int, int], ...]

    @property
    def routes(self) -> list[tuple[int, int]]:
        """The pairs, as numbers of replicas."""
        return [(group[source], group[target]) for group in self.groups for source, target in self.pairs]

    def fold(self, *operands: Value) -> Value | None:
        x = operands[0]
        return None if self.pairs else filled(0, *x.type)

    def agrees_on(self, axis: MappedAxis) -> bool:
        return False

    def jvp(self, node: Node, tangents: Tangents) -> Value:
        return self.on(tangents[node.operands[0]])

    def gradient(self, node: Node, tape: Tape) -> None:
        back = replace(self, pairs=tuple((target, source) for source, target in self.pairs))
        tape.add(node.operands[0], back.on(tape.take(node.result)), masked=True)

    def batch(self, node: Node, batch: Batch) -> Value:
        x = batch.stacked(node.operands[0])
        if batch.axis not in self.axes:
            return self.on(x)
        sources = np.full(bound(batch.size), -1)
        for source, target in self.pairs:
            sources[target] = source
        moved = emit(Index(Schema(lists=(Positions.of(0, np.maximum(sources, 0)),))), x)
        return where(leading(constant(sources >= 0), x.shape), moved, 0)


@dataclass(frozen=True)
class ReplicaId(Source):
    """This replica's number, as int32, among `replicas`."""

    name = "replica_id"
    is_deterministic = False
    replicas: int

    def infer(self, *operands: Value) -> Type:
        return Type((), INT32)

    def interval(self, *operands: Value) -> Interval:
        return 0, self.replicas - 1


@dataclass(frozen=True)
class Map(Primitive):
    """`map(*stacked)`: `body(*rows) -> rows` for each example of an axis that is meant for replicas.

    No back end sees one. The operands and results hold the `rows` examples of this process.
    """

    name = "map"
    axis: MappedAxis
    rows: int
    body: Graph

    def infer(self, *operands: Value) -> list[Type]:
        return [Type((self.rows, *output.shape), output.dtype) for output in self.body.outputs]

    @property
    def regions(self) -> dict[str, Graph]:
        return {"body": self.body}

    @property
    def binds(self) -> Value:
        return self.axis.index

    def jvp(self, node: Node, tangents: Tangents) -> Sequence[Value | None]:
        return tangents.regions.map(node, self)

    def gradient(self, node: Node, tape: Tape) -> None:
        tape.regions.map(node, self)

    def batch(self, node: Node, batch: Batch) -> Sequence[Value]:
        return batch.regions.map(node, self)

    def describe(self, *operands: Value) -> str:
        return f"axis={self.axis}"


def row(stacked: Value, position: Value) -> Value:
    """Emit `stacked[position]`, for a position that is in range."""
    return emit(Index(VALID_ROWS), stacked, position)


def collectives(node: Node) -> list[Collective]:
    """Return the collectives inside a node's regions."""
    return [n.op for region in node.op.regions.values() for n in region.walk() if isinstance(n.op, Collective)]


def agreed(node: Node, status: Value) -> Value:
    """Share the status among all replicas if the node holds a collective, so that none waits for one that failed."""
    inside = collectives(node)
    if not inside:
        return status
    replicas = sum(map(len, inside[0].groups))
    return emit(AllReduce((), "maximum", groups=(tuple(range(replicas)),)), status)
