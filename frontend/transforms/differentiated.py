"""A call whose derivatives are wanted: what both modes share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.errors import CapacityExceeded, user_location
from ixir.frontend.ir.autodiff.forward import forward
from ixir.frontend.ir.autodiff.records import Reserve
from ixir.frontend.ir.autodiff.replay import fresh
from ixir.frontend.ir.autodiff.reverse import backward
from ixir.frontend.ir.builder import building, current_builder
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Graph, Node, Value, bound
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Reshape, apply, broadcast, cast, constant
from ixir.frontend.tracing import context, extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.derivatives import finish_marking, nested
from ixir.frontend.tracing.numbers import Number, kind_of
from ixir.frontend.transforms import pytrees
from ixir.frontend.transforms.functionalise import AliasCheck, FunctionalArgument, call_keeping_containers
from ixir.frontend.transforms.library_rules import register_rules
from ixir.frontend.transforms.pytrees import is_float, is_numeric
from ixir.frontend.transforms.vmap import scope
from ixir.frontend.transforms.write_back import write_back

_FIRST_UNITS = 1024  # a capacity before it has grown
_UNIT = 1 << 16  # bytes
_FEWEST_ROWS, _USUAL_ROWS = 16, 1024


def reserve() -> Reserve:
    """Return how the present trace finds room for records."""
    return Reserve(_rows, context.current().memory.allocation != "padded")


def _rows(row_bytes: int, times: int) -> tuple[int, Callable[[Value], None]]:
    """Give a record a capacity, which `jit` grows on demand. It counts memory, since calls of all shapes share it."""
    site, units = extents.next_capacity()
    row_bytes *= max(math.prod(bound(axis.size) for axis in scope.axes), 1)
    rows = max(min(_FIRST_UNITS * _UNIT // row_bytes, _USUAL_ROWS * times), _FEWEST_ROWS)
    rows += max(units - _FIRST_UNITS, 0) * _UNIT // row_bytes
    if context.current().memory.may_open:
        rows = extents.opened(rows, row_bytes // INT64.itemsize)

    def require(used: Value) -> None:
        needed = apply("add", apply("floor_divide", apply("multiply", used, row_bytes), _UNIT), _FIRST_UNITS + 1)
        message = f"a loop under a gradient outgrows its capacity of {rows} iterations"
        check(apply("less_equal", used, rows), CapacityExceeded, message, constant(site, INT64), needed, is_limit=True)

    return rows, require


def require_gradient(graph: Graph, count: int) -> None:
    """Refuse a graph that has no gradient by its first `count` inputs. Emit nothing."""
    with building(fresh(graph.inputs)) as copy:
        outputs = Rewriter().inline(graph, copy.inputs)
        backward(
            [*copy.nodes],
            copy.inputs[:count],
            outputs,
            fresh(outputs),
            Reserve(lambda *_: (1, lambda used: None), may_pack=False),
        )


def positions(argnums: int | tuple[int, ...], args: Sequence[Any]) -> list[int]:
    """Return the position of each argument that `argnums` names."""
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if missing := [number for number in numbers if not -len(args) <= number < len(args)]:
        raise TypeError(f"argnums names argument {missing[0]}, but the call has {len(args)} positional arguments")
    return [number % len(args) for number in numbers]


class Differentiated:
    """A call, traced in line on placeholders, the `seeds`. Leaving the context ties them to the arguments.

    Until then nothing can fold a seed away, merge it with an equal value or specialise on it.
    """

    def __init__(self, args: Sequence[Any], numbers: Iterable[int] | None = None) -> None:
        """Without `numbers`, every float is differentiated, and integers and booleans pass as they are."""
        self._takes_integers, self._args = numbers is None, list(args)
        self.numbers = sorted({*(range(len(args)) if numbers is None else numbers)})
        self.arguments: list[FunctionalArgument] = []
        for number in self.numbers:
            self._args[number] = pytrees.mapped_parameters(partial(self._functionalise, number), args[number])
        self._differentiated = tuple(self._args[number] for number in self.numbers)
        self.seeds: list[Value] = [argument.value for argument in self.arguments]
        self._graph = current_builder().graph
        self._start = len(self._graph.nodes)

    @property
    def nodes(self) -> list[Node]:
        """What the call has emitted so far."""
        return self._graph.nodes[self._start :]

    def _functionalise(self, number: int, leaf: Any) -> Any:
        if leaf is None:
            return None
        if not is_float(leaf):
            if self._takes_integers and is_numeric(leaf):
                return leaf
            raise TypeError(
                f"a gradient needs float or complex arguments, and argument {number} holds {described(leaf)}. "
                "Convert it, or leave it out of the arguments that are differentiated"
            )
        argument = FunctionalArgument(leaf)
        self.arguments.append(argument)
        if kind := kind_of(leaf):
            argument.tracer.is_scalar = True
            return Number(kind, argument.value)
        return argument.tracer

    def __enter__(self) -> Differentiated:
        return self

    def call(self, function: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
        aliases = AliasCheck(self.arguments, "a gradient")
        with context.current().journal() as written, nested(1):
            try:
                return call_keeping_containers(function, self._args, kwargs, self._differentiated, "a gradient")
            finally:
                register_rules()  # the function may have imported a library
                aliases.verify(written)

    def gradients(self, outputs: Sequence[Value], cotangents: Sequence[Value]) -> list[Value]:
        """Emit the backward pass, and return each seed's cotangent. This or one of the next two may be called once."""
        return backward(self.nodes, self.seeds, outputs, cotangents, reserve())

    def pullback(self, outputs: Sequence[Value], *, masked: bool = False) -> Graph:
        """Return the backward pass as a graph from the outputs' cotangents to the seeds'."""
        with building(fresh(outputs), region=True) as graph:
            graph.outputs = backward(self.nodes, self.seeds, outputs, graph.inputs, reserve(), masked=masked)
        return prune(graph)

    def tangents(self, outputs: Sequence[Value], given: Sequence[Value]) -> list[Value]:
        """Emit the outputs' tangents. Those of the seeds must be older than the call."""
        both = forward(self.nodes, self.seeds, outputs, given, reserve())
        self._graph.nodes[self._start :] = both.nodes
        return both.outputs

    def __exit__(self, *error: object) -> None:
        ties = [
            Node(Reshape(argument.value.shape), (argument.given,), user_location(), (argument.value,))
            for argument in self.arguments
        ]
        for tie in ties:
            tie.result.node = tie
        self._graph.nodes[self._start : self._start] = ties
        finish_marking(self._start)
        finals = {argument: argument.storage.value for argument in self.arguments if argument.is_written}
        write_back(finals, self._start)

    def like_arguments(self, values: Sequence[Value]) -> Any:
        """Arrange one value for each seed in the structure of the differentiated arguments."""
        arrays = (
            Array.result(value) if argument.tracer.is_scalar else Array.of(value)
            for argument, value in zip(self.arguments, values)
        )
        return self.arranged(arrays)

    def arranged(self, items: Iterable[Any]) -> Any:
        """Put one item in the place of each seed. Integers get None, but for an object's settings."""
        rest = iter(items)
        return pytrees.mapped_parameters(
            lambda leaf: next(rest) if is_float(leaf) else None, self._differentiated, lambda _: None
        )

    def chosen(self, per_argument: Sequence[Any], argnums: int | tuple[int, ...]) -> Any:
        """Return what `argnums` asks for, of one item for each differentiated argument."""
        found = tuple(per_argument[self.numbers.index(number)] for number in positions(argnums, self._args))
        return found if isinstance(argnums, tuple) else found[0]

    def with_outer_views(self, result: Any) -> Any:
        """Return the result with each view of an argument replaced by that view of the caller's array."""
        by_storage = {argument.storage: argument for argument in self.arguments}

        def is_view(leaf: Any) -> bool:
            return isinstance(leaf, Array) and leaf.storage in by_storage

        if not any(map(is_view, pytrees.leaves(result))):
            return result
        return pytrees.mapped(lambda x: by_storage[x.storage].outer_view(x) if is_view(x) else x, result)


def described(item: Any) -> str:
    if not is_numeric(item):
        return f"a {item.__class__.__name__}"
    dtype = pytrees.leaf_array(item).dtype
    return f"{'an integer' if dtype.kind in 'iu' else 'a'} value of dtype {dtype}"


def split_aux(result: Any, has_aux: bool) -> tuple[Any, Any]:
    """Return what is differentiated of a function's result, and the rest."""
    if not has_aux:
        return result, None
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError("with has_aux=True, the function must return a pair: (result, aux)")
    return result[0], result[1]


def float_outputs(result: Any) -> tuple[Any, list[Value]]:
    """Return the result's structure and its float values. Each leaf of the structure is a value's position, or None."""
    outputs: list[Value] = []

    def place(leaf: Any) -> int | None:
        if not is_float(leaf):
            return None
        outputs.append(pytrees.leaf_array(leaf).value)
        return len(outputs) - 1

    return pytrees.structure(result, place), outputs


def matching(structure: Any, values: Sequence[Value], given: Any, noun: str, of: str) -> list[Value]:
    """Return the tangents or cotangents of some values, from what the user has `given` in their structure."""
    parts = dict(pytrees.paired(structure, given, f"the {noun} must have the {of}'s structure, which has"))
    return [fitted(parts[place], value, noun, of) for place, value in enumerate(values)]


def fitted(given: Any, like: Value, noun: str, of: str) -> Value:
    """Convert one tangent or cotangent to the type of its value."""
    if not is_numeric(given):
        raise TypeError(f"the {noun} holds {described(given)} where the {of} has a float")
    part = pytrees.leaf_array(given).value
    if not np.can_cast(part.dtype, like.dtype, "same_kind"):
        raise TypeError(f"the {of} of dtype {like.dtype} cannot take a {noun} of dtype {part.dtype}")
    wanted, found = map(extents.describe, (like.shape, part.shape))
    message = f"the {of} of shape {wanted} cannot take a {noun} of shape {found}"
    if part.ndim != like.ndim:
        raise ValueError(message)
    for have, want in zip(part.shape, like.shape):
        extents.require_equal(have, want, ValueError, message)
    return broadcast(cast(part, like.dtype), like.shape)


def like_result(result: Any, items: Iterable[Any]) -> Any:
    """Put one item in the place of each float in a result, and None in that of any other number."""
    rest = iter(items)

    def replace(leaf: Any) -> Any:
        return next(rest) if is_float(leaf) else None if is_numeric(leaf) else leaf

    return pytrees.mapped_parameters(replace, result, replace)
