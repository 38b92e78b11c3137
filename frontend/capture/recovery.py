"""Recovering from a failure at run time, so that the caller finds things as NumPy would have left them.

The program has made the array writes that came before a failed check. Mutations are replayed only from a whole run's
outputs, so those before a failure are found by a concrete replay.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend import signals
from ixir.frontend.capture.calling import run, tracing
from ixir.frontend.capture.effects import replaying
from ixir.frontend.capture.request import Request
from ixir.frontend.control.concrete_replay import ConcreteReplay, Stop
from ixir.frontend.control.restart import restarting
from ixir.frontend.errors import CapacityExceeded, Restart, TraceError
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import Check
from ixir.frontend.mirror.outputs import CallOutputs
from ixir.frontend.mirror.reconstruct import Results
from ixir.frontend.tracing.length_history import LengthHistory
from ixir.frontend.tracing.trace_memory import TraceMemory


@signals.watched()
def recover(request: Request, memory: TraceMemory, arguments: Sequence[Any], old: dict[str, NDArray | None]) -> None:
    """Make the mutations that came before a failed check, unless that needs `old` contents that are gone."""
    request = replace(request, arguments=arguments)
    # A replay skips the arms not taken, so it numbers its capacities otherwise. The largest serves for all.
    capacities = [max(memory.capacities, default=0)] * len(memory.capacities)
    memory = replace(memory, capacities=capacities, spans={}, effort=0, lengths=LengthHistory())
    memory.allocation = "padded"  # the interpreter holds whole arrays
    # A replay knows more than the trace did, so it may unroll more.
    memory.unrolled, memory.carried, memory.trials = {**memory.unrolled}, {**memory.carried}, {}
    with suppress(TraceError):
        restarting(memory, partial(_replay_with_room, request, memory, old))


def _replay_with_room(request: Request, memory: TraceMemory, old: dict[str, NDArray | None]) -> None:
    try:
        _replay(request, memory, old)
    except CapacityExceeded as exceeded:
        memory.grow(exceeded)
        raise Restart from None


def _replay(request: Request, memory: TraceMemory, old: dict[str, NDArray | None]) -> None:
    with tracing(request, memory) as (graph, mirror), replaying(mirror.guards.objects):

        def contents(value: Value) -> NDArray:
            binding = next(binding for binding in mirror.inputs.bindings if binding.value is value)
            array = old.get(binding.description.name, mirror.guards.objects[binding.register])
            if array is None:
                raise LookupError
            return np.asarray(array)

        graph.nodes = nodes_so_far = ConcreteReplay(contents)
        with suppress(Stop):
            _, failure = run(request, mirror)
            if failure is None:
                return  # the replay has met no failure
        mutations = mirror.mutations()
        results = Results(mirror, [one.arguments for one in mutations], request.definition)
        replays = [*map(results.replay, mutations)]
        with suppress(LookupError):
            outputs = results.outputs
            call = CallOutputs(outputs.laid_out(nodes_so_far.evaluate(outputs.values)), mirror.guards.objects)
            for replay in replays:
                replay(call)


def inputs_to_undo(function: Function, errors: Container[type]) -> tuple[int, ...]:
    """Return the inputs to restore after a check has raised one of these errors, so that the run can be repeated."""
    writers, has_written = {node for node, _ in function.visible_writes}, False
    for node in function.graph.walk():
        has_written |= node in writers
        if has_written and isinstance(node.op, Check) and node.op.error in errors:
            return function.written
    return ()


def inputs_to_replay(function: Function, stored: Iterable[Value]) -> tuple[int, ...]:
    """Return the written inputs whose old contents a concrete replay needs.

    Those are what the checks and effects read, and what the `stored` values read up to the last check.
    """
    nodes = function.graph.nodes
    last = max((place for place, node in enumerate(nodes) if node.can_fail), default=-1)
    needed = {value for value in stored if value.node} if last >= 0 else set()
    for node in reversed(nodes[: last + 1]):
        if node.must_run or not needed.isdisjoint(node.results):
            needed.update(node.uses)
    return tuple(position for position in function.written if function.graph.inputs[position] in needed)
