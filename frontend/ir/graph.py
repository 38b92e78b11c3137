"""The graph that tracing produces and every back end reads."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias

from ixir.frontend.errors import Location, refusal
from ixir.frontend.ir.dtypes import DType
from ixir.frontend.ir.intervals import Interval, wrapped

if TYPE_CHECKING:
    from ixir.frontend.ir.rules import Batch, Tangents, Tape


@dataclass(frozen=True)
class Extent:
    """An axis length known at run time: an int64 scalar between 0 and a static bound."""

    count: Value
    bound: int


Dim: TypeAlias = int | Extent
Shape: TypeAlias = tuple[Dim, ...]


def bound(dim: Dim) -> int:
    """Return the static upper bound of a length."""
    return dim.bound if isinstance(dim, Extent) else dim


def bounds(shape: Iterable[Dim]) -> tuple[int, ...]:
    return tuple(map(bound, shape))


def capacity(shape: Iterable[Dim]) -> int:
    """Return the most elements that an array of this shape can have."""
    return math.prod(map(bound, shape))


def is_static(shape: Iterable[Dim]) -> bool:
    return not any(isinstance(dim, Extent) for dim in shape)


def is_fixed(shape: Iterable[Dim]) -> bool:
    """Return whether each length is static or a size, so that the inputs' shapes decide it for a whole call."""
    return all(count.is_size for count in counts(shape))


def padded(shape: Iterable[Dim]) -> Shape:
    """Return a shape with its bound in place of each length that depends on data."""
    return tuple(dim if is_fixed([dim]) else bound(dim) for dim in shape)


def counts(shape: Iterable[Dim]) -> list[Value]:
    """Return the run-time count of each extent in a shape."""
    return [dim.count for dim in shape if isinstance(dim, Extent)]


def data_counts(shape: Iterable[Dim]) -> list[Value]:
    """Return the counts that depend on data, and are no sizes."""
    return [count for count in counts(shape) if not count.is_size]


class Type(NamedTuple):
    shape: Shape
    dtype: DType


class Value:
    """An immutable array in SSA form: the result of one node, or an input of a graph if `node` is None.

    Values compare by identity. Every element of an integer or bool value lies in its `interval`.
    A scalar `is_size` if it is a free length of an input, or is computed from such and from constants alone.
    """

    __slots__ = ("dtype", "interval", "is_size", "node", "shape")

    def __init__(self, shape: Shape, dtype: DType, node: Node | None = None, interval: Interval | None = None) -> None:
        self.shape = shape
        self.dtype = dtype
        self.node = node
        self.is_size = False
        self.interval = wrapped(interval, dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> Type:
        return Type(self.shape, self.dtype)

    @property
    def op(self) -> Primitive | None:
        return self.node.op if self.node else None

    @property
    def operands(self) -> tuple[Value, ...]:
        return self.node.operands if self.node else ()

    @property
    def is_constant(self) -> bool:
        """Whether the value depends on no input."""
        return self.node is not None and self.node.is_constant


class Placeholder(Value):
    """An opaque input that replaces `given` while a transform traces, so that no fold can look through it."""

    __slots__ = ("given",)

    def __init__(self, shape: Shape, given: Value) -> None:
        super().__init__(shape, given.dtype, interval=given.interval)
        self.given = given


RunRegion: TypeAlias = Callable[["Graph", Sequence[Any]], list[Any]]
PRIMITIVES: list[type[Primitive]] = []


@dataclass(frozen=True)
class Primitive:
    """An operation. Its fields are its static parameters, and its methods are its rules.

    It is immutable and compares by its fields, which lets the builder merge equal operations.
    """

    name: ClassVar[str]
    # Whether the operands alone decide the results.
    is_deterministic: ClassVar[bool] = True
    # Whether it may stop the program, so that it runs even if nothing uses its results.
    can_fail: ClassVar[bool] = False
    # Whether it does something beside giving results, so that it is never merged, dropped, moved or repeated.
    has_effect: ClassVar[bool] = False
    # Whether the result is all of the first operand's elements in another arrangement, so that it can be a view.
    rearranges: ClassVar[bool] = False
    # Whether it is plain arithmetic, so that it gives a size from sizes.
    is_arithmetic: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            PRIMITIVES.append(cls)

    def infer(self, *operands: Value) -> Type | list[Type] | list[Value]:
        """Return the results' types, or fresh values where one result is the count of another's extent."""
        raise NotImplementedError

    def verify(self, *operands: Value) -> None:
        """Check with `require` what `infer` assumes of the operands and the parameters."""

    def evaluate(self, *operands: Any) -> Any:
        """Compute the results on NumPy arrays. Every extent among the parameters is already an int."""
        raise NotImplementedError

    def run(self, run_region: RunRegion, *operands: Any) -> Any:
        """Compute the results as `evaluate` does. A primitive with regions runs them with `run_region`."""
        return self.evaluate(*operands)

    def jvp(self, node: Node, tangents: Tangents) -> Value | Sequence[Value | None] | None:
        """Emit the tangents of the node's results, from those of its operands. None stands for zeros."""
        raise no_derivative(self.title, node)

    def gradient(self, node: Node, tape: Tape) -> None:
        """Take the cotangents of the node's results from the tape, and add to those of its operands."""
        raise no_derivative(self.title, node)

    def differentiated(self, node: Node) -> Sequence[Value]:
        """Return the values whose derivatives the node's results follow."""
        return node.uses

    def batch(self, node: Node, batch: Batch) -> Value | Sequence[Value]:
        """Emit the results of all the examples, stacked on a new first axis."""
        raise NotImplementedError

    def fold(self, *operands: Value) -> Value | None:
        """Return a constant or a simpler value that equals the result, or None to emit the operation."""
        return None

    def interval(self, *operands: Value) -> Interval | None:
        """Return an interval that holds every element of an integer result, or None if there is none."""
        return None

    def map_dims(self, convert: Callable[[Dim], Dim]) -> Self:
        """Return this operation with each length among its parameters converted."""
        return self

    def dims(self) -> Shape:
        """Return the lengths among the parameters."""
        return ()

    def overwritten(self, operands: Sequence[Value]) -> range:
        """Return the positions of the operands that a back end may update in place to get the results, in order."""
        return range(0)

    @property
    def regions(self) -> dict[str, Graph]:
        return {}

    @property
    def binds(self) -> Value | None:
        """A value that the regions may use although it is not among their inputs, such as a map's index."""
        return None

    @property
    def title(self) -> str:
        """The operation's name in the printed graph."""
        return self.name

    def describe(self, *operands: Value) -> str:
        """Format the parameters for the printed graph."""
        return " ".join(f"{f.name}={getattr(self, f.name)}" for f in dataclasses.fields(self))


def no_derivative(what: str, node: Node) -> Exception:
    """Return the refusal of a derivative for which there is no rule."""
    remedy = "Give it a rule with ix.custom_vjp, or keep the derivative out of it with ix.stop_gradient."
    return refusal(f"the derivative of {what}", remedy, node.location)


class Malformed(AssertionError):
    """A node breaks its primitive's rules. The message completes a sentence about the node."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Malformed(problem)


def require_axes(axes: Sequence[int], ndim: int) -> None:
    require(all(a < b for a, b in pairwise([-1, *axes, ndim])), "names axes that are not ascending and in range")


class CheckFailed(Exception):
    """Raised by `Primitive.evaluate` where the program stops with an exception."""

    def __init__(self, exception: Callable[[Location], BaseException]) -> None:
        self.exception = exception  # makes the one to raise, given the node's location


def unaliased(x: Value) -> Value:
    """Return the value behind any reshapes and transposes that lead to `x`."""
    while x.op and x.op.rearranges:
        x = x.operands[0]
    return x


@dataclass(eq=False)
class Node:
    """One application of a primitive. It comes after the definition of every value in its `uses`."""

    op: Primitive
    operands: tuple[Value, ...]
    location: Location
    results: tuple[Value, ...] = ()
    is_constant: bool = False

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    def changed(self) -> None:
        """Forget all that is cached, after a change in place to the node or its regions."""
        for name in vars(self).keys() - {part.name for part in dataclasses.fields(self)}:
            delattr(self, name)

    @cached_property
    def implicit_uses(self) -> list[Value]:
        """The values that the node needs beside its operands: counts of extents, and free values of its regions."""
        uses = counts(self.op.dims())
        for operand in self.operands:
            uses += counts(operand.shape)
        for region in self.op.regions.values():
            uses += [value for value in region.free_values() if value is not self.op.binds]
        return uses

    @property
    def uses(self) -> list[Value]:
        return [*self.operands, *self.implicit_uses]

    @cached_property
    def can_fail(self) -> bool:
        """Whether the node is, or holds, a check."""
        inner = (node for region in self.op.regions.values() for node in region.nodes)
        return self.op.can_fail or any(node.can_fail for node in inner)

    @cached_property
    def has_effect(self) -> bool:
        """Whether the node is, or holds, an effect."""
        return self.op.has_effect or any(region.has_effects for region in self.op.regions.values())

    @property
    def must_run(self) -> bool:
        """Whether the node counts even if nothing uses its results."""
        return self.can_fail or self.has_effect


@dataclass(eq=False)
class Graph:
    """Nodes in program order. As a node's region, it may use any value defined before that node."""

    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)

    @property
    def has_effects(self) -> bool:
        return any(node.has_effect for node in self.nodes)

    def output_uses(self) -> list[Value]:
        """Return the outputs, and the counts of their extents."""
        return [use for output in self.outputs for use in (output, *counts(output.shape))]

    def free_values(self) -> list[Value]:
        """Return the values that the graph uses and does not define, in the order of their first use."""
        defined = {*self.inputs, *(result for node in self.nodes for result in node.results)}
        used = [*(use for node in self.nodes for use in node.uses), *self.output_uses()]
        return [value for value in dict.fromkeys(used) if value not in defined]

    def walk(self) -> Iterator[Node]:
        """Yield every node in program order, those in regions too."""
        for node in self.nodes:
            yield node
            for region in node.op.regions.values():
                yield from region.walk()
