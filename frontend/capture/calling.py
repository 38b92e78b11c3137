"""Calling a function on twins of its arguments, inside a new trace."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import BuiltinFunctionType
from typing import Any

import ixir.frontend.numpy  # noqa: F401  (fills the registry)
from ixir.frontend.capture.hooks import TraceHooks
from ixir.frontend.capture.request import Request
from ixir.frontend.control.deferred_errors import with_previews
from ixir.frontend.errors import cite_user_line, traced_call
from ixir.frontend.ir.builder import building
from ixir.frontend.ir.graph import Graph
from ixir.frontend.mirror.guards import Guards, Source
from ixir.frontend.mirror.inputs import Inputs
from ixir.frontend.mirror.libraries import library_twin
from ixir.frontend.mirror.mirror import Language, Mirror
from ixir.frontend.mirror.settings import guarded_error_state
from ixir.frontend.provenance import RUNTIME, is_library
from ixir.frontend.pybuiltins.list_creation import tail_of
from ixir.frontend.random.generators import generator_twin
from ixir.frontend.rewriting import runtime
from ixir.frontend.rewriting.twin_code import rewritten
from ixir.frontend.tracing.context import Trace, running
from ixir.frontend.tracing.internal_errors import require_own
from ixir.frontend.tracing.specialisation import Specialiser
from ixir.frontend.tracing.text import Formatting
from ixir.frontend.tracing.trace_memory import TraceMemory

# What else the `builtins` module holds is mirrored when it is first used.
_BUILTINS = {
    name: library_twin(item, f"{name}()")
    for name, item in vars(builtins).items()
    if isinstance(item, type | BuiltinFunctionType) and item.__name__ == name and is_library(item.__module__)
}
_LANGUAGE = Language({**_BUILTINS, RUNTIME: runtime}, rewritten, tail_of, generator_twin)


@contextmanager
def tracing(request: Request, memory: TraceMemory) -> Iterator[tuple[Graph, Mirror]]:
    """Run a new trace on this thread, with its graph, its mirror and its hooks."""
    guards, trace = Guards(request.arguments), Trace(memory)
    with building() as graph, running(trace), guarded_error_state(guards):
        mirror = trace.install(Mirror(guards, Inputs(graph, guards), _LANGUAGE, eager=request.eager))
        # A compiled `Program` names each number that it is specialised on.
        trace.install(Specialiser(None if request.eager else guards.require_together))
        trace.install(Formatting())
        trace.hooks = TraceHooks(mirror)
        yield graph, mirror


def run(request: Request, mirror: Mirror) -> tuple[Any, BaseException | None]:
    """Call the function on twins. Return its result, or else the exception that it would raise without `jit` too."""
    twins = [
        mirror.twin(Source(register, name, "static" if register in request.static else "argument"))
        for register, name in enumerate(request.names)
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
