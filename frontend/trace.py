"""Tracing one call of a function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

import ixir.frontend.numpy  # noqa: F401  (fills the registry)
from ixir.frontend.builder import building, located
from ixir.frontend.control.pruning import prune_carried
from ixir.frontend.dtypes import NDArray
from ixir.frontend.errors import Location, TraceError, cite_user_line, refusal, refusals_uncaught, user_location
from ixir.frontend.function import Function
from ixir.frontend.graph import Graph, Value
from ixir.frontend.memory import overlap
from ixir.frontend.mirror.guards import Guards, Source, picker
from ixir.frontend.mirror.inputs import Binding, Inputs, Span, spans_for
from ixir.frontend.mirror.mirror import Mirror
from ixir.frontend.mirror.results import Call, Results, leaf_values
from ixir.frontend.passes.masks import select_masks
from ixir.frontend.passes.rewrite import Rewriter
from ixir.frontend.recovery import Rehearsal, Stop, inputs_to_rehearse, inputs_to_undo
from ixir.frontend.traced import Traced
from ixir.frontend.tracing.context import Attempts, Trace, current, running, until_settled
from ixir.frontend.tracing.order import Order


@dataclass
class Experience:
    """What earlier traces of a function have taught."""

    numbers: dict[str, Any] = field(default_factory=dict)  # captured numbers as first seen, by path
    capacities: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Request:
    """A call to trace. The last of `arguments` are passed by the names in `keywords`."""

    function: Callable[..., Any]
    arguments: Sequence[Any]
    keywords: Sequence[str] = ()
    static: Collection[int] = ()
    # Whether every leaf of the arguments becomes an input, used or not.
    eager: bool = False

    @property
    def names(self) -> list[str]:
        try:
            parameters = list(inspect.signature(self.function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        positional = len(self.arguments) - len(self.keywords)
        return [*(names[i] if i < len(names) else f"args[{i}]" for i in range(positional)), *self.keywords]

    @property
    def definition(self) -> Location:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return Location(code.co_filename, code.co_firstlineno) if code else user_location()


def trace(request: Request, experience: Experience) -> tuple[Traced, list[Any]]:
    """Trace a call, which changes nothing. Also gives the call's objects, as `Traced.bind` would."""
    spans: dict[Hashable, Span] = {}
    while True:
        traced, objects = until_settled(partial(_trace_once, request, experience, spans))
        # Overlap matters only once something is written, which the first trace tells.
        needed = spans_for(traced.arrays(objects), traced.overlaps)
        if needed.items() <= spans.items():
            return traced, objects
        spans |= needed


@contextmanager
def _tracing(
    request: Request, experience: Experience, spans: dict[Hashable, Span], attempts: Attempts
) -> Iterator[tuple[Graph, Mirror]]:
    guards, state = Guards(request.arguments), Trace(capacities=experience.capacities, attempts=attempts)
    with building() as graph, running(state), np.errstate(all="ignore"):
        mirror = Mirror(guards, Inputs(graph, state, guards, spans), experience.numbers, eager=request.eager)
        state.mirror = mirror.fixed
        yield graph, mirror


def _trace_once(
    request: Request, experience: Experience, spans: dict[Hashable, Span], attempts: Attempts
) -> tuple[Traced, list[Any]]:
    with _tracing(request, experience, spans, attempts) as (graph, mirror):
        returned, failure = _run(request, mirror)
        guards, inputs, effects, notes = mirror.guards, mirror.inputs, mirror.effects(), current().notes
        with located(request.definition):
            results = Results(mirror, [returned, *(effect.arguments for effect in effects)], request.definition)
            result = results.recipe(returned)
            replays = [*map(results.replay, effects)]
            leaves = leaf_values([returned, *(effect.arguments for effect in effects)], mirror) if request.eager else []
        written = [binding for binding in inputs.bindings if binding.is_written]
        new_values = [binding.cell.value for binding in written if binding.cell]

    # A caller of the module's text cannot be handed a view, so there every result is a value of its own.
    copy = Rewriter().graph(replace(graph, outputs=[*leaves, *new_values])) if request.eager else None
    exported = copy and _function(request, copy, inputs.bindings, written, [tuple(range(x.ndim)) for x in leaves])[0]
    graph.outputs = [*results.values, *new_values]
    function, bindings = _function(request, graph, inputs.bindings, written, results.orders)
    array_slots = [source.slot for source, _ in inputs.arrays]
    arrays, written_cells = [guards.objects[slot] for slot in array_slots], {binding.cell for binding in written}
    written_arrays = [i for i, (_, cell) in enumerate(inputs.arrays) if cell in written_cells]
    overlaps = guards.require_overlaps(array_slots, written_arrays)
    any_overlap = (overlap(*pair) for pair in combinations(arrays, 2))
    traced = Traced(
        function=function,
        exported=exported or function,
        bind=guards.compile(),
        argument_count=guards.root,
        inputs=picker([binding.slot for binding in bindings]),
        copies=[(binding.slot, binding.home) for binding in written if binding.slot != binding.home],
        saved=inputs_to_undo(function) or (inputs_to_rehearse(function, function.results) if effects else ()),
        arrays=picker(array_slots),
        overlaps=overlaps,
        result=result,
        plain_result=None if effects or failure else results.shortcut(returned),
        effects=replays,
        recover=partial(_recover, replace(request, arguments=()), experience, attempts),
        failure=failure,
        notes=notes,
        argument_types=mirror.argument_types,
        pinned=inputs.pinned,
        arguments_overlap=request.eager and (mirror.repeats_an_array or any(any_overlap)),
    )
    return traced, guards.objects


def _recover(
    request: Request,
    experience: Experience,
    attempts: Attempts,
    arguments: Sequence[Any],
    old: dict[str, NDArray | None],
) -> None:
    """See `Traced.recover`. It changes nothing where it lacks old contents that it would need."""
    request = replace(request, arguments=arguments)
    with _tracing(request, experience, {}, attempts) as (graph, mirror):

        def contents(value: Value) -> NDArray:
            binding = next(binding for binding in mirror.inputs.bindings if binding.value is value)
            array = old.get(binding.description.name, mirror.guards.objects[binding.slot])
            if array is None:
                raise LookupError
            return np.asarray(array)

        graph.nodes = rehearsal = Rehearsal(contents)
        try:
            _run(request, mirror)
        except Stop:
            effects = mirror.effects()
            results = Results(mirror, [effect.arguments for effect in effects], request.definition)
            replays = [*map(results.replay, effects)]
            with suppress(LookupError):
                call = Call([np.array(output) for output in rehearsal.evaluate(results.values)], mirror.guards.objects)
                for replay in replays:
                    replay(call)


def _run(request: Request, mirror: Mirror) -> tuple[Any, Exception | None]:
    twins = [
        mirror.twin(Source(slot, name, "static" if slot in request.static else "argument"))
        for slot, name in enumerate(request.names)
    ]
    split = len(twins) - len(request.keywords)
    function = mirror.fixed(request.function)
    with refusals_uncaught():
        try:
            return function(*twins[:split], **dict(zip(request.keywords, twins[split:]))), None
        except TraceError:
            raise
        except Exception as error:
            cite_user_line(error)
            return None, error


def _function(
    request: Request, graph: Graph, bindings: list[Binding], written: list[Binding], orders: list[Order]
) -> tuple[Function, list[Binding]]:
    """The graph without what it does not need, and the inputs that remain: arguments' leaves, then captures."""
    values = dict(zip(bindings, graph.inputs))
    graph = prune_carried(graph)
    used = {*graph.output_uses(), *(use for node in graph.nodes for use in node.uses)}
    # A device array counts even unread: the results go where it lies.
    used.update(values[binding] for binding in bindings if binding.description.on_gpu)
    kept = [b for b in bindings if values[b] in used or (request.eager and b.description.kind != "captured")]
    kept.sort(key=lambda binding: binding.description.kind == "captured")
    graph.inputs = [values[binding] for binding in kept]
    if graph.free_values():
        construct = "a value that has escaped the vmap, pmap, loop or branch that made it"
        raise refusal(construct, "Return it from there instead.", request.definition)
    name = getattr(request.function, "__name__", type(request.function).__name__)
    inputs = tuple(binding.description for binding in kept)
    return Function(name, select_masks(graph), inputs, tuple(map(kept.index, written)), tuple(orders)), kept
