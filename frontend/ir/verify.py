"""Checking the invariants of a graph, which every pass must keep.

With `IXIR_VERIFY=1` in the environment, as under the tests, each pass's output is checked. Otherwise none of this runs.
Intervals are left to the tests' interpreter, since the tracer knows more of a counter or a tag than a rule can prove.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import (
    Extent,
    Graph,
    Malformed,
    Node,
    Shape,
    Type,
    Value,
    bound,
    counts,
    is_static,
    unaliased,
)

_INTEGER = Type((), INT64)


class VerificationError(AssertionError):
    """A pass has broken an invariant, which is a bug in ixir."""


def is_verifying() -> bool:
    return os.environ.get("IXIR_VERIFY", "0") not in ("", "0")


def verified(graph: Graph) -> Graph:
    """Return a pass's output, checked if `IXIR_VERIFY` is set. It may use values from a graph around it."""
    if is_verifying():
        verify_graph(graph, closed=False)
    return graph


def verify_graph(graph: Graph, *, closed: bool = True) -> None:
    """Check definitions, types and regions. Unless it is `closed`, the graph may use values that it never defines."""
    _Scopes(closed).graph(graph, None)


def verify_static(graph: Graph) -> None:
    """Check that a graph is fit for a module on tensors: it has no run-time length, and cannot stop early."""
    verify_graph(graph)
    for node in graph.walk():
        _require(not node.op.can_fail, node, "has no place in a static graph")
        _require(all(is_static(x.shape) for x in (*node.operands, *node.results)), node, "has a run-time length")


def verify_writes(inputs: Sequence[Value], new_values: Sequence[Value]) -> None:
    """Check that each written input's new value comes from it by steps that a back end can take in place."""
    _require(len(set(inputs)) == len(inputs) == len(new_values), None, "needs one new value for each written input")
    for old, new in zip(inputs, new_values):
        _require(new.type == old.type, new.node, "gives a written input another type")
        origin = _origin(new)
        _require(origin is old, origin.node, "breaks the chain of writes from an input to its new value")


def _origin(value: Value) -> Value:
    """Follow a chain of writes back to where it starts, or breaks."""
    while earlier := _overwritten(unaliased(value)):
        value = earlier
    return unaliased(value)


def _overwritten(value: Value) -> Value | None:
    """Return the operand that is updated in place to give this value, on every path through the node's regions."""
    if (node := value.node) is None:
        return None
    place, slots = node.results.index(value), node.op.overwritten(node.operands)
    if node.op.binds:  # a map, whose rows may stand at any place among its results
        (body,) = node.op.regions.values()
        return dict(zip(body.inputs, node.operands)).get(_origin(body.outputs[place]))
    from_end = place - len(slots)
    if slots and all(_origin(body.outputs[from_end]) is body.inputs[from_end] for body in node.op.regions.values()):
        return node.operands[slots[place]]
    return None


class _Scopes:
    """Walks a graph in program order, with the values that are in scope."""

    def __init__(self, closed: bool) -> None:
        self._closed = closed
        self._visible: set[Value] = set()
        self._defined: set[Value] = set()
        self._outside: set[Value] = set()  # used without a definition, so assumed to belong to an enclosing graph

    def graph(self, graph: Graph, owner: Node | None) -> None:
        binders = [owner.op.binds] if owner and owner.op.binds and owner.op.binds not in self._visible else []
        self._visible.update(binders)
        self._define(graph.inputs, owner)
        for node in graph.nodes:
            self._node(node)
        self._use(graph.outputs, owner)
        self._visible.difference_update(binders, graph.inputs, *(node.results for node in graph.nodes))

    def _node(self, node: Node) -> None:
        self._use(node.operands, node)
        self._lengths(node.op.dims(), node)
        for region in node.op.regions.values():
            self.graph(region, node)
        self._define(node.results, node)
        _require(all(result.node is node for result in node.results), node, "has a result of another node")
        _require(not node.is_constant or all(x.is_constant for x in node.operands), node, "is wrongly called constant")
        _check_operands(node)
        _check_results(node)

    def _define(self, values: Sequence[Value], node: Node | None) -> None:
        for value in values:
            _require(value not in self._outside, node, "defines a value after its use")
            _require(value not in self._defined, node, "defines a value again")
            self._defined.add(value)
        self._visible.update(values)
        for value in values:
            self._lengths(value.shape, node)

    def _use(self, values: Iterable[Value], node: Node | None) -> None:
        for value in values:
            if value not in self._visible:
                _require(not self._closed, node, "uses a value that is not defined there")
                self._outside.add(value)

    def _lengths(self, shape: Shape, node: Node | None) -> None:
        self._use(counts(shape), node)
        _require(all(count.type == _INTEGER for count in counts(shape)), node, "has a length that is no int64 scalar")
        _require(all(bound(dim) >= 0 for dim in shape), node, "has a negative length")


def _check_results(node: Node) -> None:
    try:
        inferred = node.op.infer(*node.operands)
    except (AssertionError, IndexError, ValueError) as error:
        raise _error(node, "has operands that do not fit it") from error
    wanted: Sequence[Type | Value] = [inferred] if isinstance(inferred, Type) else inferred
    _require(len(wanted) == len(node.results), node, f"has {len(node.results)} results for {len(wanted)}")
    own = {fresh: result for fresh, result in zip(wanted, node.results) if isinstance(fresh, Value)}
    for item, result in zip(wanted, node.results):
        shape = tuple(Extent(own.get(d.count, d.count), d.bound) if isinstance(d, Extent) else d for d in item.shape)
        _require(result.type == Type(shape, item.dtype), node, "has a result of another type than its rule gives")


def _check_operands(node: Node) -> None:
    try:
        node.op.verify(*node.operands)
    except Malformed as problem:
        raise _error(node, str(problem)) from None


def _require(holds: bool, node: Node | None, problem: str) -> None:
    if not holds:
        raise _error(node, problem)


def _error(node: Node | None, problem: str) -> VerificationError:
    return VerificationError(f"`{node.op.title}` at {node.location} {problem}" if node else f"the graph {problem}")
