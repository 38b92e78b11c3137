"""What a primitive's `jvp`, `gradient` and `batch` rules may ask of the pass that calls them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Dim, Graph, Node, Shape, Value, bound
from ixir.frontend.ir.schema import Schema

T_co = TypeVar("T_co", covariant=True)


class Tangents(Protocol):
    """The tangents of a forward pass. Each has its value's type."""

    @property
    def regions(self) -> RegionRules[Sequence[Value | None]]:
        """The tangents of loops, branches and maps, which carry them beside the values."""

    def __getitem__(self, value: Value) -> Value:
        """Return a value's tangent, which is zeros if it has none."""

    def get(self, value: Value) -> Value | None:
        """Return a value's tangent, or None if it is known to be zero."""

    def wants(self, value: Value) -> bool:
        """Return whether a result's tangent is needed."""

    def transposed(self, backward: Graph, given: Sequence[Value]) -> Sequence[Value] | None:
        """Apply the transpose of a graph to one value for each output. Return None unless the graph is linear."""


class Tape(Protocol):
    """The cotangents of a backward pass. Those of float16 values are float32, and so is the node that a rule sees.

    One is *masked* where its zeros may stand for elements that were not used. Such a zero stays zero when it meets the
    infinite or NaN derivative of an element that was left out.
    """

    @property
    def regions(self) -> RegionRules[None]:
        """The gradients of loops, branches and maps, which need backward passes of their own."""

    def __contains__(self, node: Node | None) -> bool:
        """Return whether a node is among those that are differentiated."""

    def wants(self, value: Value) -> bool:
        """Return whether a value's cotangent is needed."""

    def has(self, value: Value) -> bool:
        """Return whether anything has been added to a value's cotangent."""

    def take(self, value: Value) -> Value:
        """Return a value's accumulated cotangent, and remove it from the tape."""

    def add(self, value: Value, cotangent: Value, *, masked: bool = False) -> None:
        """Add to a value's cotangent. What is added may have the shape that the value was broadcast to."""

    def add_at(self, value: Value, schema: Schema, keys: Sequence[Value], cotangent: Value) -> None:
        """Add to some elements of a value's cotangent."""

    def inline(self, graph: Graph, arguments: Sequence[Value]) -> Sequence[Value]:
        """Emit a copy of a graph, and return its outputs."""

    def transposed(self, linear: Graph, cotangents: Sequence[Value]) -> Sequence[Value]:
        """Apply the transpose of a linear graph to a cotangent for each output."""

    def mask_nans(self, product: Value, cotangent: Value) -> Value:
        """Return the product of a cotangent and a derivative, with 0 for each NaN where a masked cotangent is 0."""


@dataclass(eq=False)
class MappedAxis:
    """The examples of one call of `vmap` or `pmap`. `index`, an int64 input, is the example's position."""

    name: object
    size: Dim
    index: Value = field(init=False)

    def __post_init__(self) -> None:
        self.index = Value((), INT64, interval=(0, max(bound(self.size) - 1, 0)))

    def __repr__(self) -> str:
        return repr(self.name)


class Batch(Protocol):
    """The map from the values of one example's graph to their counterparts in the graph of all examples.

    A counterpart has a new first axis, the examples' axis, exactly where the value `varies`.
    """

    axis: MappedAxis
    size: Dim
    running: Value | None  # the mask of the examples in a divergent loop or branch, never all false; else None

    @property
    def is_shielding(self) -> bool:
        """Whether some examples are not running, and a gradient may follow.

        Their cotangents are zero, but a product with one of their NaNs would still reach what all examples share.
        """

    @property
    def regions(self) -> RegionRules[Sequence[Value]]:
        """The batching of loops, branches and maps."""

    def region(self, graph: Graph) -> Graph:
        """Return a region for all examples. Each of its inputs and outputs has the examples' axis."""

    def __getitem__(self, value: Value) -> Value:
        """Return a value's counterpart, which has the examples' axis only if it `varies`."""

    def varies(self, value: Value) -> bool:
        """Return whether a value differs between the examples."""

    def shape(self, shape: Shape) -> Shape:
        """Return an example's shape with the counterparts of its extents."""

    def repeated(self, value: Value) -> Value:
        """Broadcast a value of the batched graph along the examples' axis."""

    def stacked(self, value: Value) -> Value:
        """Return a value's counterpart with the examples' axis in any case."""

    def stretched(self, value: Value, shape: Shape) -> Value:
        """Return a value's counterpart with the examples' axis, and each example broadcast to a shape."""

    def shielded(self, value: Value) -> Value:
        """Return what `stacked` does, with zeros for the examples that are not running if it `is_shielding`."""

    def operand(self, value: Value, shape: Shape) -> Value:
        """Return what `stretched` does, but leave a scalar that all examples share as a scalar."""


class RegionRules(Protocol[T_co]):
    """A pass's rules for the primitives that hold regions."""

    def loop(self, node: Node, op: Any) -> T_co: ...
    def while_loop(self, node: Node, op: Any) -> T_co: ...
    def cond(self, node: Node, op: Any) -> T_co: ...
    def map(self, node: Node, op: Any) -> T_co: ...
