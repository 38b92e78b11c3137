"""`grad`, `value_and_grad` and `vjp`, as they act inside a trace."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.errors import user_location
from ixir.frontend.ir.autodiff.regions import Recomputation, fresh
from ixir.frontend.ir.autodiff.reverse import backward
from ixir.frontend.ir.builder import building, current_builder
from ixir.frontend.ir.graph import Graph, Node, Value
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.dependence import is_smooth
from ixir.frontend.ir.primitives import Reshape, broadcast, cast, constant
from ixir.frontend.tracing import context, extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.effects import recomputed_regions
from ixir.frontend.tracing.numbers import Number, kind_of
from ixir.frontend.transforms import pytrees
from ixir.frontend.transforms.functionalise import AliasCheck, FunctionalArgument, call_keeping_containers
from ixir.frontend.transforms.pytrees import is_numeric
from ixir.frontend.transforms.write_back import write_back


@dataclass(frozen=True)
class Gradient:
    """`grad` or `value_and_grad` with its options. Calling it traces a function and emits the backward pass."""

    argnums: int | tuple[int, ...]
    has_aux: bool
    with_value: bool

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        numbers = self.argnums if isinstance(self.argnums, tuple) else (self.argnums,)
        if missing := [number for number in numbers if not -len(args) <= number < len(args)]:
            raise TypeError(f"argnums names argument {missing[0]}, but the call has {len(args)} positional arguments")
        with _Forward(args, sorted({number % len(args) for number in numbers})) as forward:
            result = forward.call(function, kwargs)
            if self.has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                raise TypeError("with has_aux=True, the function must return a pair: (scalar, aux)")
            output = _scalar(result[0] if self.has_aux else result)
            forward.finish()
            found = forward.gradients([output], [constant(1, output.dtype)])
        by_number = dict(zip(forward.numbers, found))
        gradients = tuple(by_number[number % len(args)] for number in numbers)
        gradient = gradients if isinstance(self.argnums, tuple) else gradients[0]
        if self.with_value:
            return forward.with_outer_views(result), gradient
        return (gradient, forward.with_outer_views(result[1])) if self.has_aux else gradient


def vjp(function: Callable[..., Any], /, *args: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Trace a function, and return its result and a pullback that emits the backward pass into the same trace."""
    with _Forward(args, range(len(args))) as forward:
        result = forward.call(function, {})
        structure, outputs = _outputs(result)
        forward.finish()

    def pullback(given: Any) -> Any:
        return forward.gradients(outputs, _cotangents(structure, outputs, given))

    return forward.with_outer_views(result), pullback


def record(function: Callable[..., Any], /, *args: Any) -> tuple[Any, Recording, Any, list[Array]]:
    """Trace a `vjp` whose pullback outlives the trace.

    Return the result, the recording, and copies of the arguments and of the other values that the function reads.
    """
    with _Forward(args, range(len(args))) as forward:
        result = forward.call(function, {})
        structure, outputs = _outputs(result)
        forward.finish()
        with building(region=True):
            # What has no gradient must be refused now, before anything is written.
            backward(forward.nodes, forward.seeds, outputs, fresh(outputs), extents.reserve)
        graph = Graph(forward.seeds, forward.nodes, outputs)
        reached = graph.free_values()
        # A copy, since the trace will prune its own nodes in place.
        graph = prune(Recomputation().graph(replace(graph, inputs=[*forward.seeds, *reached])))
    entry = forward.like_arguments([argument.given for argument in forward.arguments])
    return forward.with_outer_views(result), Recording(graph, structure), entry, [*map(Array.of, reached)]


@dataclass(frozen=True, eq=False)
class Recording:
    """A forward pass as a graph. Calling it recomputes as much as the pullback needs, and applies that."""

    graph: Graph
    shape: Any  # the result's structure, under the name that released pickles have

    def __call__(self, arguments: Any, reached: Sequence[Array], given: Any, /) -> Any:
        def again(*args: Any) -> Any:
            values = [pytrees.leaf_array(x).value for x in (*pytrees.leaves(args), *reached) if x is not None]
            outputs = [*map(Array.of, Recomputation().inline(self.graph, values))]
            return pytrees.structure(self.shape, lambda place: None if place is None else outputs[place])

        return vjp(again, *arguments)[1](given)


class _Forward:
    """A forward pass, traced in line on placeholders, the `seeds`. Leaving the context ties them to the arguments.

    Until then nothing can fold a seed away, merge it with an equal value or specialise on it.
    """

    def __init__(self, args: Sequence[Any], numbers: Sequence[int]) -> None:
        self.numbers, self._args = numbers, list(args)
        self.arguments: list[FunctionalArgument] = []
        for number in numbers:
            self._args[number] = pytrees.mapped(partial(self._functionalise, number), args[number])
        self._differentiated = tuple(self._args[number] for number in numbers)
        self.seeds: list[Value] = [argument.value for argument in self.arguments]
        self._graph = current_builder().graph
        self._start = len(self._graph.nodes)
        self.nodes: list[Node] = []

    def _functionalise(self, number: int, leaf: Any) -> Any:
        if leaf is None:
            return None
        if not is_numeric(leaf) or pytrees.leaf_array(leaf).dtype.kind not in "fc":
            raise TypeError(
                f"a gradient needs float or complex arguments, and argument {number} holds {_described(leaf)}. "
                "Convert it, or leave it out of the arguments that are differentiated"
            )
        argument = FunctionalArgument(leaf)
        self.arguments.append(argument)
        if kind := kind_of(leaf):
            argument.tracer.is_scalar = True
            return Number(kind, argument.value)
        return argument.tracer

    def __enter__(self) -> _Forward:
        return self

    def call(self, function: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
        aliases = AliasCheck(self.arguments, "a gradient")
        with context.current().journal() as written, recomputed_regions():
            try:
                return call_keeping_containers(function, self._args, kwargs, self._differentiated, "a gradient")
            finally:
                aliases.verify(written)

    def finish(self) -> None:
        """End the tape, once the result's values have been read."""
        self.nodes = self._graph.nodes[self._start :]

    def gradients(self, outputs: Sequence[Value], cotangents: Sequence[Value]) -> Any:
        return self.like_arguments(backward(self.nodes, self.seeds, outputs, cotangents, extents.reserve))

    def __exit__(self, *error: object) -> None:
        ties = [
            Node(Reshape(argument.value.shape), (argument.given,), user_location(), (argument.value,))
            for argument in self.arguments
        ]
        for tie in ties:
            tie.result.node = tie
        self._graph.nodes[self._start : self._start] = ties
        finals = {argument: argument.storage.value for argument in self.arguments if argument.is_written}
        write_back(finals, self._start)

    def like_arguments(self, values: Sequence[Value]) -> Any:
        """Arrange one value for each seed in the structure of the differentiated arguments."""
        arrays = (
            Array.result(value) if argument.tracer.is_scalar else Array.of(value)
            for argument, value in zip(self.arguments, values)
        )
        return pytrees.mapped(lambda leaf: None if leaf is None else next(arrays), self._differentiated)

    def with_outer_views(self, result: Any) -> Any:
        """Return the result with each view of an argument replaced by that view of the caller's array."""
        by_storage = {argument.storage: argument for argument in self.arguments}

        def is_view(leaf: Any) -> bool:
            return isinstance(leaf, Array) and leaf.storage in by_storage

        if not any(map(is_view, pytrees.leaves(result))):
            return result
        return pytrees.mapped(lambda x: by_storage[x.storage].outer_view(x) if is_view(x) else x, result)


def _described(item: Any) -> str:
    if not is_numeric(item):
        return f"a {item.__class__.__name__}"
    dtype = pytrees.leaf_array(item).dtype
    return f"{'an integer' if dtype.kind in 'iu' else 'a'} value of dtype {dtype}"


def _scalar(result: Any) -> Value:
    needed = "grad needs a function whose result is a real scalar, and it"
    if not is_numeric(result):
        hint = " Pass has_aux=True to return (scalar, aux)." if isinstance(result, tuple) else ""
        raise TypeError(f"{needed} is {_described(result)}.{hint}")
    value = pytrees.leaf_array(result).value
    if value.shape:
        raise TypeError(f"{needed} has the shape {extents.describe(value.shape)}. Sum it, or use ix.vjp")
    if value.dtype.kind != "f":
        raise TypeError(f"{needed} is {_described(result)}, not a float")
    return value


def _outputs(result: Any) -> tuple[Any, list[Value]]:
    """Return the result's structure and its float values. Each leaf of the structure is a value's position, or None."""
    outputs: list[Value] = []

    def place(leaf: Any) -> int | None:
        if not is_numeric(leaf):
            return None
        value = pytrees.leaf_array(leaf).value
        if not is_smooth(value):
            return None
        outputs.append(value)
        return len(outputs) - 1

    return pytrees.structure(result, place), outputs


def _cotangents(structure: Any, outputs: Sequence[Value], given: Any) -> list[Value]:
    parts = dict(pytrees.paired(structure, given, "the cotangent must have the result's structure, which has"))
    cotangents = []
    for place, output in enumerate(outputs):
        part = pytrees.leaf_array(parts[place]).value
        if not np.can_cast(part.dtype, output.dtype, "same_kind"):
            raise TypeError(f"a result of dtype {output.dtype} cannot take a cotangent of dtype {part.dtype}")
        wanted, found = map(extents.describe, (output.shape, part.shape))
        message = f"a result of shape {wanted} cannot take a cotangent of shape {found}"
        if part.ndim != output.ndim:
            raise ValueError(message)
        for have, want in zip(part.shape, output.shape):
            extents.require_equal(have, want, ValueError, message)
        cotangents.append(broadcast(cast(part, output.dtype), output.shape))
    return cotangents
