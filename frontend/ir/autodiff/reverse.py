"""The backward pass, which applies each primitive's gradient rule in reverse order and sums the cotangents."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Sequence

from ixir.frontend.errors import internal
from ixir.frontend.ir.autodiff.records import Record, Reserve, record_in_place
from ixir.frontend.ir.autodiff.regions import RegionGradients
from ixir.frontend.ir.autodiff.replay import fresh
from ixir.frontend.ir.autodiff.scatters import Scatter, accumulated
from ixir.frontend.ir.builder import building, current_builder, emit, located
from ixir.frontend.ir.dtypes import FLOAT16, FLOAT32
from ixir.frontend.ir.graph import Graph, Node, Shape, Type, Value
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.dependence import differentiable
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Elementwise, Schema, Update, apply, cast, dim_value, iota, reshape, where
from ixir.frontend.ir.primitives.elementwise import zero_wins
from ixir.frontend.ir.primitives.movement import filled, move_axis, moves
from ixir.frontend.ir.primitives.reduction import total


@internal
def backward(
    nodes: Sequence[Node],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    cotangents: Sequence[Value],
    reserve: Reserve,
    *,
    masked: bool = False,
) -> list[Value]:
    """Emit the cotangents of `inputs`, given those of `outputs`, which may be `masked` as the `Tape` describes.

    The nodes are of the current graph or one around it. Their loops and branches change in place, to save what the
    backward pass needs, so that each still runs once.
    """
    tape = ReversePass(nodes, differentiable(nodes, inputs, outputs), reserve)
    for output, cotangent in zip(outputs, cotangents):
        tape.add(output, cotangent, masked=masked)
    tape.run()
    return [cast(tape.take(value), value.dtype) for value in inputs]


def transposed(graph: Graph, given: Sequence[Value], reserve: Reserve) -> list[Value]:
    """Apply the transpose of a linear graph to one value for each of its outputs."""
    with building(fresh(graph.inputs)) as both:
        outputs = Rewriter().inline(graph, both.inputs)
        both.outputs = backward([*both.nodes], both.inputs, outputs, given, reserve, masked=True)
    return Rewriter().inline(prune(both), [filled(0, *x.type) for x in graph.inputs])


class ReversePass:
    """The `Tape` of some nodes. A value's cotangent is kept as a dense sum and a list of scatters until it is taken."""

    def __init__(
        self, nodes: Sequence[Node], active: Container[Value], reserve: Reserve, heavy: Collection[Value] | None = None
    ) -> None:
        """For a region, `heavy` are the arrays that the backward pass will not have."""
        self._nodes, self._active, self._reserve = dict.fromkeys(nodes), active, reserve
        self.heavy, self._is_region = heavy or (), heavy is not None
        self.records: dict[Node, Sequence[Record]] = {}  # what a region's own loops and branches must save
        self._dense: dict[Value, Value] = {}
        self._scatters: dict[Value, list[Scatter]] = defaultdict(list)
        self._masked: set[Value] = set()
        self._is_masking = False
        self._halves: dict[Value, Value] = {}  # the float16 value behind each float32 one that a rule has seen
        self.regions = RegionGradients(self, reserve)

    def __contains__(self, node: Node | None) -> bool:
        return node in self._nodes

    def inner(self, nodes: Sequence[Node], heavy: Collection[Value]) -> ReversePass:
        """Return a new tape for a region of one of this tape's nodes."""
        return ReversePass(nodes, self._active, self._reserve, heavy)

    def record(self, node: Node, records: Sequence[Record]) -> dict[Value, Value]:
        """Have a node fill these records. Return the values of their handles, unless the region's rule decides them."""
        self.records[node] = records
        return record_in_place(node, records, self._reserve) if records and not self._is_region else {}

    def run(self) -> None:
        for node in reversed(self._nodes):
            if any(map(self.has, node.results)):
                self._is_masking = not self._masked.isdisjoint(node.results)
                with located(node.location):
                    node.op.gradient(self._widened(node), self)

    def _widened(self, node: Node) -> Node:
        """Return the node with float32 in place of float16, in which a long sum would stall."""
        halves = [x for x in (*node.operands, *node.results) if x.dtype == FLOAT16]
        if not halves or node.op.regions:
            return node
        with building() as casts:  # apart from the forward pass's own casts
            wide = {x: cast(x, FLOAT32) for x in halves}
        current_builder().graph.nodes += casts.nodes
        self._halves.update(zip(wide.values(), wide))
        operands, results = (tuple(wide.get(x, x) for x in values) for values in (node.operands, node.results))
        return Node(node.op, operands, node.location, results)

    def cotangent_type(self, value: Value) -> Type:
        return Type(value.shape, FLOAT32 if value.dtype == FLOAT16 else value.dtype)

    def wants(self, value: Value) -> bool:
        return self._halves.get(value, value) in self._active

    def has(self, value: Value) -> bool:
        value = self._halves.get(value, value)
        return value in self._dense or value in self._scatters

    def take(self, value: Value) -> Value:
        value = self._halves.get(value, value)
        return accumulated(self.cotangent_type(value), self._dense.pop(value, None), self._scatters.pop(value, []))

    def add(self, value: Value, cotangent: Value, *, masked: bool = False) -> None:
        if not self.wants(value):
            return
        value = self._halves.get(value, value)
        cotangent = _summed_to(cast(cotangent, self.cotangent_type(value).dtype), value.shape)
        self._dense[value] = apply("add", self._dense[value], cotangent) if value in self._dense else cotangent
        if masked or self._is_masking:
            self._masked.add(value)

    def add_at(self, value: Value, schema: Schema, keys: Sequence[Value], cotangent: Value) -> None:
        """Add to some elements. Reads through reshapes and transposes all go to their source's one buffer."""
        value = self._halves.get(value, value)
        scatter = Scatter.of(value, schema, keys, cotangent)
        if scatter.schema.is_whole:
            return self.add(value, scatter.cotangent)
        path = [node for node in moves(value) if node in self]
        source = path[0].operands[0] if path else value
        if self.wants(source):
            self._scatters[source].append(scatter._replace(path=path))
            self._masked.add(source)

    def inline(self, graph: Graph, arguments: Sequence[Value]) -> Sequence[Value]:
        return Rewriter().inline(graph, arguments)

    def transposed(self, linear: Graph, cotangents: Sequence[Value]) -> Sequence[Value]:
        return transposed(linear, cotangents, self._reserve)

    def mask_nans(self, product: Value, cotangent: Value) -> Value:
        return zero_wins(product, cotangent) if self._is_masking else product


def _summed_to(cotangent: Value, shape: Shape) -> Value:
    """Sum a cotangent over the axes along which a value of this shape was broadcast."""
    if cotangent.shape == shape:
        return cotangent
    if isinstance(cotangent.op, Elementwise) and cotangent.op.function == "negative":
        return apply("negative", _summed_to(cotangent.operands[0], shape))
    extra = cotangent.ndim - len(shape)
    aligned = (*[1] * extra, *shape)
    summed = tuple(axis for axis, dim in enumerate(aligned) if dim == 1 and cotangent.shape[axis] != 1)
    lengths = tuple(1 if dim == 1 else long for dim, long in zip(shape, cotangent.shape[extra:]))
    cotangent = reshape(total(cotangent, summed), lengths)
    for axis, (have, want) in enumerate(zip(lengths, shape)):
        if have != want:
            # Only the run tells whether this axis was stretched.
            places = where(apply("equal", dim_value(want), 1), 0, iota((have,)))
            zeros = filled(0, (*cotangent.shape[:axis], want, *cotangent.shape[axis + 1 :]), cotangent.dtype)
            add = Update(Schema(operand_dims=(axis,), unordered=True), "add")
            cotangent = emit(add, zeros, move_axis(cotangent, axis, 0), places)
    return cotangent
