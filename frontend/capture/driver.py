"""Tracing one call of a function: restarting until a trace succeeds, and packing that into a `Traced`."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

from ixir.frontend import progress, signals
from ixir.frontend.capture.bug_script import script
from ixir.frontend.capture.calling import run, tracing
from ixir.frontend.capture.free_lengths import is_addressable, with_free_lengths
from ixir.frontend.capture.recovery import inputs_to_replay, inputs_to_undo, recover
from ixir.frontend.capture.request import Request
from ixir.frontend.capture.structure import describe
from ixir.frontend.capture.traced import Traced
from ixir.frontend.control.list_tracking import lists
from ixir.frontend.control.restart import restarting
from ixir.frontend.errors import (
    CapacityExceeded,
    CompilerError,
    InternalError,
    Restart,
    TraceError,
    refusal,
)
from ixir.frontend.ir.builder import located
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, counts, is_static
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.masks import select_masks
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives.checks import errors_of
from ixir.frontend.ir.strides import Order
from ixir.frontend.memory.host import overlap
from ixir.frontend.mirror.guards import picker
from ixir.frontend.mirror.inputs import Binding, spans_for
from ixir.frontend.mirror.outside_calls import forget_calls
from ixir.frontend.mirror.reconstruct import Results, leaf_values
from ixir.frontend.reproducers import report
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.handlers import Unwinding
from ixir.frontend.tracing.trace_memory import TraceMemory


@signals.watched()
def trace(request: Request, memory: TraceMemory) -> tuple[Traced, list[Any]]:
    """Trace a call, which changes nothing. Also return the call's objects, as `Traced.bind` would."""
    try:
        with progress.doing("tracing"):
            return with_free_lengths(memory.lengths, partial(_trace_afresh, request, memory))
    except (TraceError, CompilerError, MemoryError):
        raise
    except (Exception, InternalError) as error:
        # The function's own exceptions are in `Traced.failure`.
        cause = error.__cause__ if isinstance(error, InternalError) and error.__cause__ else error
    finally:
        if not request.is_called:
            forget_calls()
    text = script(request.function, *request.split(request.arguments))
    raise report(request.name, "tracing", cause, (), text, ".py") from cause


def _trace_afresh(request: Request, memory: TraceMemory) -> tuple[Traced, list[Any]]:
    fresh = memory.for_a_new_compilation()
    return restarting(fresh, partial(_trace, request, fresh))


def _trace(request: Request, memory: TraceMemory) -> tuple[Traced, list[Any]]:
    traced, objects = _trace_once(request, memory)
    # Overlap matters only once something is written, which the first trace tells.
    needed = spans_for(traced.arrays(objects), traced.overlaps)
    if not needed.items() <= memory.spans.items():
        memory.spans |= needed
        raise Restart
    return traced, objects


def _trace_once(request: Request, memory: TraceMemory) -> tuple[Traced, list[Any]]:
    with tracing(request, memory) as (graph, mirror):
        returned, failure = run(request, mirror)
        guards, inputs, mutations = mirror.guards, mirror.inputs, mirror.mutations()
        notes, tracked = current().notes, lists()
        needs_recovery = current().state(Unwinding).has_effects and not memory.is_undoable
        open_bounds = tuple(sorted(current().open_bounds))
        outliving = [returned, *(mutation.arguments for mutation in mutations)]
        with located(request.definition):
            results = Results(mirror, outliving, request.definition)
            result = results.recipe(returned)
            replays = [*map(results.replay, mutations)]
            leaves = leaf_values(outliving, mirror) if request.eager else []
        tracked.require_copies_unseen(results.storages)
        if (
            request.eager
            and memory.is_on_trial
            and (tracked.is_returning or not all(is_static(v.shape) for v in leaves))
        ):
            # Unrolled, each item is a result of a fixed shape, and the callers of a module count on that.
            raise refusal("a list that leaves a module", "Return np.array of it.")
        written = [binding for binding in inputs.bindings if binding.is_written]
        new_values = [binding.storage.value for binding in written if binding.storage]

    exported = None
    if request.eager:
        # A caller of the module's text cannot be handed a view, so there every result is a value of its own.
        copy = Rewriter().graph(replace(graph, outputs=[*leaves, *new_values]))
        c_orders = [tuple(range(leaf.ndim)) for leaf in leaves]
        exported, _ = _function(request, copy, inputs.bindings, written, c_orders)
        exported = replace(exported, structure=describe(request, mirror, exported, returned, mutations))
    graph.outputs = [*results.outputs.values, *new_values]
    function, bindings = _function(request, graph, inputs.bindings, written, results.outputs.orders)
    if open_bounds:
        if not is_addressable(function.graph):
            memory.allocation = "sized"
            raise Restart
        function = replace(function, open_bounds=open_bounds)
    array_registers = [source.register for source, _ in inputs.arrays]
    arrays = [guards.objects[register] for register in array_registers]
    written_storages = {binding.storage for binding in written}
    written_arrays = [i for i, (_, storage) in enumerate(inputs.arrays) if storage in written_storages]
    overlaps = guards.require_overlaps(array_registers, written_arrays)
    any_overlap = (overlap(*pair) for pair in combinations(arrays, 2))
    undone = {CapacityExceeded, *(errors_of(function.graph.nodes) if memory.is_undoable else ())}
    if memory.is_undoable and not written:
        undone.add(MemoryError)
    traced = Traced(
        function=function,
        exported=exported or function,
        bind=guards.compile(binding.register for binding in bindings),
        argument_count=guards.root,
        inputs=picker([binding.register for binding in bindings]),
        copies=[(binding.register, binding.callers_register) for binding in written if binding.is_copy],
        epilogue=tracked.epilogue,
        saved=inputs_to_undo(function, undone)
        or (inputs_to_replay(function, function.results) if needs_recovery else ()),
        arrays=picker(array_registers),
        overlaps=overlaps,
        result=result,
        plain_result=None if mutations or failure else results.shortcut(returned),
        mutations=replays,
        recover=partial(recover, replace(request, arguments=()), memory),
        recoverable=errors_of(function.graph.nodes) if needs_recovery else (),
        undone=undone,
        failure=failure,
        notes=notes,
        argument_types=mirror.argument_types,
        specialised_on=inputs.specialised_on,
        arguments_overlap=request.eager and (mirror.repeats_an_array or any(any_overlap)),
        free_lengths=sorted(memory.lengths.free),
    )
    return traced, guards.objects


def _function(
    request: Request, graph: Graph, bindings: list[Binding], written: list[Binding], orders: list[Order]
) -> tuple[Function, list[Binding]]:
    """Prune the graph. Return it as a function, with the inputs that remain: arguments, captures, symbols."""
    values = dict(zip(bindings, graph.inputs))
    graph = prune(graph, carried=True)
    used = {*graph.output_uses(), *(use for node in graph.nodes for use in node.uses)}
    # A device array counts even unread: the results go where it lies.
    used.update(values[binding] for binding in bindings if binding.description.on_gpu)
    # So do an array's free lengths and strides.
    arrays = [binding for binding in bindings if values[binding] in used or request.eager]
    symbols = {number for binding in arrays for _, by in binding.description.pitches for number in by}
    used.update(count for binding in arrays for count in counts(values[binding].shape))
    used.update(values[binding] for binding in bindings if binding.description.symbol in symbols)
    kept = [b for b in bindings if values[b] in used or (request.eager and b.description.kind != "captured")]
    kept.sort(key=lambda binding: (binding.description.symbol is not None, binding.description.kind == "captured"))
    graph.inputs = [values[binding] for binding in kept]
    if graph.free_values():
        construct = "a value that has escaped the vmap, pmap, loop or branch that made it"
        raise refusal(construct, "Return it from there instead.", request.definition)
    inputs = tuple(binding.description for binding in kept)
    function = Function(request.name, select_masks(graph), inputs, tuple(map(kept.index, written)), tuple(orders))
    return function, kept
