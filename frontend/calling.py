"""Calling a function on twins of its arguments, inside a new trace."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import ixir.frontend.numpy  # noqa: F401  (fills the registry)
from ixir.frontend.builder import building
from ixir.frontend.control.lists import Plans
from ixir.frontend.control.raising import with_previews
from ixir.frontend.errors import cite_user_line, traced_call
from ixir.frontend.graph import Graph
from ixir.frontend.mirror.guards import Guards, Source
from ixir.frontend.mirror.inputs import Inputs, Span
from ixir.frontend.mirror.mirror import Mirror
from ixir.frontend.mirror.settings import guarded_error_state
from ixir.frontend.request import Experience, Request
from ixir.frontend.tracing.context import Attempts, Trace, running
from ixir.frontend.tracing.faults import require_own


@contextmanager
def tracing(
    request: Request, experience: Experience, spans: dict[Hashable, Span], attempts: Attempts, plans: Plans
) -> Iterator[tuple[Graph, Mirror]]:
    guards, state = Guards(request.arguments), Trace(capacities=experience.capacities, attempts=attempts)
    with building() as graph, running(state), guarded_error_state(guards):
        inputs = Inputs(graph, state, guards, spans, experience.widened)
        mirror = Mirror(guards, inputs, experience.numbers, plans, eager=request.eager)
        state.mirror = mirror.fixed
        yield graph, mirror


def run(request: Request, mirror: Mirror) -> tuple[Any, BaseException | None]:
    """The result, or the exception that the function would raise without `jit` too."""
    twins = [
        mirror.twin(Source(slot, name, "static" if slot in request.static else "argument"))
        for slot, name in enumerate(request.names)
    ]
    args, kwargs = request.split(twins)
    function = mirror.fixed(request.function)
    with traced_call(sys._getframe()):
        try:
            return function(*args, **kwargs), None
        except BaseException as error:
            require_own(error)
            cite_user_line(error)
            return None, with_previews(error)
