"""Producers: iterators that run loops of their own, and hand each item to the body of the loop that walks them.

A call of a generator function is one, where only that loop can advance it. The producer's loops and branches then carry
the variables of the loop's body too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from types import CodeType, GeneratorType
from typing import Any

from ixir.frontend.control.regions import Variables
from ixir.frontend.control.restart import call_site
from ixir.frontend.control.streams import mapped
from ixir.frontend.errors import Restart
from ixir.frontend.ir.builder import current_builder
from ixir.frontend.ir.primitives.checks import errors_of
from ixir.frontend.tracing.context import active, current
from ixir.frontend.tracing.trace_memory import Reason, Site

PUSHING = "<pushing>"  # the variable of a rewritten generator function that holds its second form


class Consumer:
    """The body of a loop. Calling it with an item says whether the loop has ended, which may be traced."""

    def __init__(self, step: Callable[[Any], Any], variables: Variables, reaches: Sequence[Any]) -> None:
        self._step, self.variables = step, variables
        self.__wrapped__ = [step, *reaches]  # where the search for side effects looks

    def __call__(self, item: Any) -> Any:
        return self._step(item)


@dataclass(frozen=True)
class Producer:
    """`push` gives a consumer the items, until that has ended. `pull` makes Python's own iterator over them."""

    push: Callable[[Consumer], None]
    pull: Callable[[], Iterable[Any]]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.pull())

    def as_stream(self) -> Any:
        return mapped(lambda item: item, self)


class _Generators:
    def __init__(self) -> None:
        self.is_asking = False  # for the second form of the one that starts next
        self.running: list[CodeType] = []  # those whose own code is running, and not their loop's body


def wants_pushing() -> bool:
    return active.trace is not None and current().state(_Generators).is_asking


def producing(function: Any) -> Any:
    """Return what a loop's header calls in a function's place: for a generator's, a function that gives a stream."""
    code = getattr(getattr(function, "__func__", function), "__code__", None)
    if not isinstance(code, CodeType) or PUSHING not in code.co_varnames:
        return function

    def call(*args: Any, **kwargs: Any) -> Any:
        generator, site, trace = function(*args, **kwargs), call_site(), current()
        # Python recurses deeper in its own generators.
        if code in trace.state(_Generators).running or site in trace.memory.unrolled:
            return generator
        return Producer(partial(_push, generator, site), lambda: generator).as_stream()

    return call


def _push(generator: GeneratorType[Any, Any, Any], site: Site, consumer: Consumer) -> None:
    state, nodes = current().state(_Generators), current_builder().graph.nodes
    outer, first, code = state.running, len(nodes), generator.gi_code
    state.is_asking = True
    pushing, arguments = next(generator)
    state.is_asking = False

    def step(item: Any) -> Any:
        inner, state.running = state.running, outer
        try:
            return consumer(item)
        finally:
            state.running = inner

    state.running = [*outer, code]
    try:
        pushing(*arguments, Consumer(step, consumer.variables, [consumer]))
        stops = any(issubclass(error, StopIteration) for error in errors_of(nodes[first:]))
    except StopIteration:
        stops = True
    finally:
        state.running = outer
    if stops:  # which a generator turns into another error
        current().memory.unrolled[site] = Reason("it raises StopIteration")
        raise Restart
