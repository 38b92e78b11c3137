"""The backward pass, which applies each primitive's gradient rule in reverse order and sums the cotangents."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from ixir.frontend.errors import internal
from ixir.frontend.ir.autodiff.regions import RegionGradients
from ixir.frontend.ir.autodiff.scatters import Scatter, accumulated
from ixir.frontend.ir.builder import emit, located
from ixir.frontend.ir.graph import Dim, Node, Shape, Value
from ixir.frontend.ir.passes.dependence import Active, is_smooth
from ixir.frontend.ir.primitives import Elementwise, Schema, Update, apply, dim_value, iota, reshape, where
from ixir.frontend.ir.primitives.movement import filled, move_axis, moves
from ixir.frontend.ir.primitives.reduction import total


@internal
def backward(
    nodes: Sequence[Node],
    inputs: Sequence[Value],
    outputs: Sequence[Value],
    cotangents: Sequence[Value],
    reserve: Callable[[Value], Dim],
) -> list[Value]:
    """Emit the cotangents of `inputs`, given those of `outputs`. `reserve` gives a bound to a loop's trip count."""
    tape = ReversePass(nodes, Active(nodes, inputs), reserve)
    for output, cotangent in zip(outputs, cotangents):
        tape.add(output, cotangent)
    tape.run()
    return [tape.take(value) for value in inputs]


class ReversePass:
    """The `Tape` of some nodes. A value's cotangent is kept as a dense sum and a list of scatters until it is taken."""

    def __init__(self, nodes: Sequence[Node], active: Active, reserve: Callable[[Value], Dim]) -> None:
        self.reserve = reserve
        self._nodes, self._active = dict.fromkeys(nodes), active
        self._dense: dict[Value, Value] = {}
        self._scatters: dict[Value, list[Scatter]] = defaultdict(list)
        self._masked: set[Value] = set()
        self._is_masking = False
        self.regions = RegionGradients(self)

    def __contains__(self, node: Node | None) -> bool:
        return node in self._nodes

    def inner(self, nodes: Sequence[Node]) -> ReversePass:
        """Return a new tape for a region of one of this tape's nodes."""
        return ReversePass(nodes, self._active, self.reserve)

    def run(self) -> None:
        for node in reversed(self._nodes):
            if any(result in self._dense or result in self._scatters for result in node.results):
                self._is_masking = not self._masked.isdisjoint(node.results)
                with located(node.location):
                    node.op.gradient(node, self)

    def wants(self, value: Value) -> bool:
        return value in self._active and is_smooth(value)

    def take(self, value: Value) -> Value:
        return accumulated(value.type, self._dense.pop(value, None), self._scatters.pop(value, []))

    def add(self, value: Value, cotangent: Value, *, masked: bool = False) -> None:
        if not self.wants(value):
            return
        cotangent = _summed_to(cotangent, value.shape)
        self._dense[value] = apply("add", self._dense[value], cotangent) if value in self._dense else cotangent
        if masked or self._is_masking:
            self._masked.add(value)

    def add_at(self, value: Value, schema: Schema, keys: Sequence[Value], cotangent: Value) -> None:
        """Add to some elements. Reads through reshapes and transposes all go to their source's one buffer."""
        scatter = Scatter.of(value, schema, keys, cotangent)
        if scatter.schema.is_whole:
            return self.add(value, scatter.cotangent)
        path = [node for node in moves(value) if node in self]
        source = path[0].operands[0] if path else value
        if self.wants(source):
            self._scatters[source].append(scatter._replace(path=path))
            self._masked.add(source)

    def mask_nans(self, product: Value, cotangent: Value) -> Value:
        if not self._is_masking:
            return product
        # Testing the cotangent alone would spoil the second derivative wherever it happens to be zero.
        return where(apply("logical_and", apply("isnan", product), apply("equal", cotangent, 0)), 0, product)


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
