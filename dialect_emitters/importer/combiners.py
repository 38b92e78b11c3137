"""The regions on scalars that say how a reduction, a scatter or a sort treats its elements."""

from __future__ import annotations

from collections.abc import Sequence

from ixir.dialect_emitters.importer.elementwise import function
from ixir.dialect_emitters.importer.shapes import reshaped
from ixir.dialect_emitters.importer.walker import Body, sizes
from ixir.frontend.ir.batching.batcher import batched
from ixir.frontend.ir.builder import building
from ixir.frontend.ir.dtypes import BOOL, DType
from ixir.frontend.ir.graph import Graph, Value, capacity
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Elementwise, apply, broadcast, where
from ixir.frontend.ir.rules import MappedAxis


def scalars(dtypes: Sequence[DType]) -> list[Value]:
    return [Value((), dtype) for dtype in dtypes]


def on_arrays(graph: Graph, *arrays: Value) -> list[Value]:
    """Emit a graph on scalars for each element of some arrays, which have one shape or are scalars."""
    shape = max(map(sizes, arrays), key=len)
    is_elementwise = all(isinstance(node.op, Elementwise) or not node.uses for node in graph.nodes)
    if is_elementwise or not shape:
        return [broadcast(x, shape) for x in Rewriter().inline(graph, arrays)]
    lines = [reshaped(broadcast(x, shape), [capacity(shape)]) for x in arrays]
    found = batched(graph, MappedAxis(None, capacity(shape)), lines)
    return [reshaped(x, shape) if varies else broadcast(x, shape) for x, varies in found]


def scalar_graph(body: Body, dtypes: Sequence[DType]) -> Graph:
    with building(scalars(dtypes), region=True) as graph:
        graph.outputs = body(*graph.inputs)
    return prune(graph)


class Combiner:
    """A region that takes two tuples of elements, and gives one.

    `function` names the graph's function that it is, or is "set" if it gives the second, or else None. The builder
    merges equal operations, so a region has a form exactly if emitting that form gives the region's own value.
    """

    def __init__(self, body: Body, dtypes: Sequence[DType]) -> None:
        with building(scalars([*dtypes, *dtypes]), region=True) as graph:
            graph.outputs = body(*graph.inputs)
            self.function = _function_of(*graph.inputs, *graph.outputs) if len(dtypes) == 1 else None
            self.extreme = _extreme_of(graph.inputs, graph.outputs) if len(dtypes) == 2 else None
        self._graph = prune(graph)

    def __call__(self, first: Sequence[Value], second: Sequence[Value]) -> list[Value]:
        return on_arrays(self._graph, *first, *second)


def _function_of(a: Value, b: Value, result: Value) -> str | None:
    if result is b:
        return "set"
    names = ["add", "multiply", "minimum", "maximum"]
    names += ["bitwise_and", "bitwise_or", "bitwise_xor"] if a.dtype.kind in "biu" else []
    for name in names:
        if result in (function(name, a, b), function(name, b, a)):
            return result.op.title if a.dtype == BOOL and result.op else name
    for name, comparison in (("minimum", "less"), ("maximum", "greater")):
        if a.dtype.kind == "f" and result is where(_prevails(comparison, a, b), a, b):
            return name
    return None


def _prevails(comparison: str, a: Value, b: Value) -> Value:
    wins = apply(comparison, a, b)
    return apply("logical_or", wins, apply("not_equal", a, a))


def _extreme_of(inputs: Sequence[Value], results: Sequence[Value]) -> str | None:
    """Recognise an argmax or an argmin, in which a NaN wins and so does the lower position among equals."""
    a, i, b, j = inputs
    if a.dtype.kind == "c" or i.dtype.kind not in "iu":
        return None
    is_earlier = apply("logical_and", apply("equal", a, b), apply("less", i, j))
    for name, comparison in (("minimum", "less"), ("maximum", "greater")):
        wins = _prevails(comparison, a, b)
        if list(results) == [where(wins, a, b), where(apply("logical_or", wins, is_earlier), i, j)]:
            return name
    return None
