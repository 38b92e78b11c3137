"""`grad`, `value_and_grad` and `vjp`, as they act inside a trace."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ixir.frontend.ir.autodiff.replay import Recomputation, without_draws
from ixir.frontend.ir.builder import current_builder
from ixir.frontend.ir.graph import Graph, Value
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import constant
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.derivatives import finish_marking
from ixir.frontend.tracing.effects import recomputed_regions
from ixir.frontend.transforms import pytrees
from ixir.frontend.transforms.differentiated import (
    Differentiated,
    described,
    float_outputs,
    matching,
    positions,
    require_gradient,
    split_aux,
)
from ixir.frontend.transforms.pytrees import is_numeric


@dataclass(frozen=True)
class Gradient:
    """`grad` or `value_and_grad` with its options. Calling it traces a function and emits the backward pass."""

    argnums: int | tuple[int, ...]
    has_aux: bool
    with_value: bool

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with Differentiated(args, positions(self.argnums, args)) as call:
            result = call.call(function, kwargs)
            main, aux = split_aux(result, self.has_aux)
            output = _scalar(main)
            found = call.like_arguments(call.gradients([output], [constant(1, output.dtype)]))
        gradient = call.chosen(found, self.argnums)
        if self.with_value:
            return call.with_outer_views(result), gradient
        return (gradient, call.with_outer_views(aux)) if self.has_aux else gradient


def vjp(function: Callable[..., Any], /, *args: Any, has_aux: bool = False) -> tuple[Any, Callable[[Any], Any], Any]:
    """Trace a function. Return its result, a pullback that emits the backward pass into the same trace, and its aux."""
    with Differentiated(args) as call:
        result, aux = split_aux(call.call(function, {}), has_aux)
        structure, outputs = float_outputs(result)
        graph = call.pullback(outputs)

    def pullback(given: Any) -> Any:
        start = len(current_builder().graph.nodes)
        found = Rewriter().inline(graph, matching(structure, outputs, given, "cotangent", "result"))
        finish_marking(start)
        return call.like_arguments(found)

    return call.with_outer_views(result), pullback, call.with_outer_views(aux)


def record(has_aux: bool, function: Callable[..., Any], /, *args: Any) -> tuple[Any, Any, Recording, Any, list[Array]]:
    """Trace a `vjp` whose pullback outlives the trace.

    Return the result, its aux, the recording, and copies of the arguments and of the other values that it reads.
    """
    with Differentiated(args) as call, recomputed_regions():
        result, aux = split_aux(call.call(function, {}), has_aux)
        structure, outputs = float_outputs(result)
        graph = Graph(call.seeds, without_draws(call.nodes, call.seeds), outputs)
        reached = graph.free_values()
        # A copy, since the trace will prune its own nodes in place.
        graph = prune(Recomputation().graph(replace(graph, inputs=[*call.seeds, *reached])))
        # What has no gradient must be refused now, before anything is written.
        require_gradient(graph, len(call.seeds))
    entry = call.like_arguments([argument.given for argument in call.arguments])
    result, aux = map(call.with_outer_views, (result, aux))
    return result, aux, Recording(graph, structure), entry, [*map(Array.of, reached)]


@dataclass(frozen=True, eq=False)
class Recording:
    """A forward pass as a graph. Calling it recomputes as much as the pullback needs, and applies that."""

    graph: Graph
    shape: Any  # the result's structure, under the name that released pickles have

    def __call__(self, arguments: Any, reached: Sequence[Array], given: Any, /) -> Any:
        def again(*args: Any) -> Any:
            floats = filter(pytrees.is_float, pytrees.leaves(args))
            values = [pytrees.leaf_array(x).value for x in (*floats, *reached)]
            outputs = [*map(Array.of, Recomputation().inline(self.graph, values))]
            return pytrees.structure(self.shape, lambda place: None if place is None else outputs[place])

        return vjp(again, *arguments)[1](given)


def _scalar(result: Any) -> Value:
    needed = "grad needs a function whose result is a real scalar, and it"
    if not is_numeric(result):
        hint = " Pass has_aux=True to return (scalar, aux)." if isinstance(result, tuple) else ""
        raise TypeError(f"{needed} is {described(result)}.{hint}")
    value = pytrees.leaf_array(result).value
    if value.shape:
        raise TypeError(f"{needed} has the shape {extents.describe(value.shape)}. Sum it, or use ix.vjp")
    if value.dtype.kind != "f":
        raise TypeError(f"{needed} is {described(result)}, not a float")
    return value
