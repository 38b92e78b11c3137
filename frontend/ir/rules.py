"""What a primitive's `gradient` and `batch` rules may ask of the pass that calls them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Dim, Node, Shape, Value, bound
from ixir.frontend.ir.schema import Schema

T_co = TypeVar("T_co", covariant=True)


class Tape(Protocol):
    """The cotangents of a backward pass.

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

    def take(self, value: Value) -> Value:
        """Return a value's accumulated cotangent, and remove it from the tape."""

    def add(self, value: Value, cotangent: Value, *, masked: bool = False) -> None:
        """Add to a value's cotangent. What is added may have the shape that the value was broadcast to."""

    def add_at(self, value: Value, schema: Schema, keys: Sequence[Value], cotangent: Value) -> None:
        """Add to some elements of a value's cotangent."""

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
    def regions(self) -> RegionRules[Sequence[Value]]:
        """The batching of loops, branches and maps."""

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

    def operand(self, value: Value, shape: Shape) -> Value:
        """Return what `stretched` does, but leave a scalar that all examples share as a scalar."""


class RegionRules(Protocol[T_co]):
    """A pass's rules for the primitives that hold regions."""

    def loop(self, node: Node, op: Any) -> T_co: ...
    def while_loop(self, node: Node, op: Any) -> T_co: ...
    def cond(self, node: Node, op: Any) -> T_co: ...
    def map(self, node: Node, op: Any) -> T_co: ...
