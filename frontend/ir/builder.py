"""Appending nodes to the graph that this thread is building."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ixir.frontend.errors import Location, internal, refusal, user_location
from ixir.frontend.ir.graph import Graph, Node, Primitive, Type, Value


class Builder:
    """A graph under construction. A pure operation that it or an enclosing graph holds is not emitted again."""

    def __init__(self, graph: Graph, parent: Builder | None) -> None:
        self.graph = graph
        self.parent = parent
        self._emitted: dict[tuple[Primitive, tuple[Value, ...]], Node] = {}

    def append(self, op: Primitive, operands: tuple[Value, ...]) -> Node:
        """Return the node for an operation: an equal one that is in scope, or else a new one."""
        scope = None if op.has_effect else self
        while scope is not None:
            if node := scope._emitted.get((op, operands)):
                return node
            scope = scope.parent
        node = Node(op, operands, _state.location or user_location())
        inferred = op.infer(*operands)
        if isinstance(inferred, Type):
            node.results = (Value(*inferred, interval=op.interval(*operands)),)
        else:
            node.results = tuple(Value(*item) if isinstance(item, Type) else item for item in inferred)
        for result in node.results:
            result.node = node
        node.is_constant = op.is_deterministic and not op.regions and all(use.is_constant for use in node.uses)
        if op.is_arithmetic and not node.is_constant:
            node.result.is_size = all(x.is_size or (x.is_constant and not x.shape) for x in operands)
        self.graph.nodes.append(node)
        self._emitted[op, operands] = node
        return node


class _State(threading.local):
    builder: Builder | None = None
    location: Location | None = None


_state = _State()


def current_builder() -> Builder:
    if _state.builder is None:
        raise refusal(
            "a traced value that has escaped its trace",
            "Return the value from the jitted function, and use what the call returns.",
        )
    return _state.builder


@contextmanager
def building(inputs: Iterable[Value] = (), *, region: bool = False) -> Iterator[Graph]:
    """Collect emitted nodes in a new graph. A region may use the values of the graph around it."""
    outer = _state.builder
    _state.builder = Builder(Graph(list(inputs)), outer if region else None)
    try:
        yield _state.builder.graph
    finally:
        _state.builder = outer


@contextmanager
def hoisted(source: Value) -> Iterator[None]:
    """Emit pure operations on one value in front of the regions being built, if it is an input of the whole graph."""
    inner = outermost = current_builder()
    while outermost.parent is not None:
        outermost = outermost.parent
    _state.builder = outermost if source in outermost.graph.inputs else inner
    try:
        yield
    finally:
        _state.builder = inner


@contextmanager
def located(location: Location) -> Iterator[None]:
    """Give this location to the nodes emitted meanwhile. Passes use it, since no frame of the user's is running."""
    outer, _state.location = _state.location, location
    try:
        yield
    finally:
        _state.location = outer


@internal
def emit_all(op: Primitive, *operands: Value) -> tuple[Value, ...]:
    """Fold an operation or append it to the current graph, and return its results."""
    folded = op.fold(*operands)
    return (folded,) if folded is not None else current_builder().append(op, operands).results


def emit(op: Primitive, *operands: Value) -> Value:
    """Emit an operation that has one result, and return that."""
    (result,) = emit_all(op, *operands)
    return result
