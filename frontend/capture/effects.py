"""Calling a program whose graph has effects, so that each happens once however often the program runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ixir.frontend.errors import CapacityExceeded, Undone
from ixir.frontend.ir.graph import Graph
from ixir.frontend.ir.primitives.checks import errors_of
from ixir.frontend.ir.primitives.effects import Draw
from ixir.frontend.ir.session import SESSION, Progress, Session, running_session
from ixir.frontend.mirror.outside_calls import keep_progress, progress_so_far
from ixir.frontend.random import states


class Sessions:
    """Gives each call of a program its session.

    If a call has to start again, its draws are undone, and its outputs are not repeated.
    """

    def __init__(self, graph: Graph, repeated_after: Sequence[Container[type]]) -> None:
        """`repeated_after` has the exceptions after which the call is made again, or replayed."""
        errors = {MemoryError, *errors_of(graph.nodes)}
        self._saves = any(error in group for error in errors for group in repeated_after)
        self._locks = any(isinstance(node.op, Draw) for node in graph.walk())
        self._registers: list[int] | None = None  # of the generators, which the guards keep the same for every call

    def run(self, call: Callable[[], Any], objects: list[Any]) -> Any:
        if self._registers is None:
            self._registers = [k for k, item in enumerate(objects) if type(item) in states.GENERATORS]
        generators = [objects[k] for k in self._registers]
        session = Session(objects, progress_so_far(), states.locks(generators) if self._locks else ())
        if self._saves:
            session.states = [(generator, states.state(generator)) for generator in generators]
        token = SESSION.set(session)
        try:
            return call()
        except (CapacityExceeded, Undone):
            states.restore(session.states)
            keep_progress(session.progress)
            raise
        finally:
            SESSION.reset(token)


def dry_run(objects: Sequence[Any]) -> AbstractContextManager[None]:
    """Let a graph run on a call's objects with no effect: it writes nothing and draws from copies."""
    session = Session(objects, Progress(math.inf))
    states.use_copies(session, [(item, states.state(item)) for item in objects if type(item) in states.GENERATORS])
    return running_session(session)


@contextmanager
def replaying(objects: Sequence[Any]) -> Iterator[None]:
    """Let a concrete replay see the draws that the failed run has made. It writes nothing and draws from copies."""
    failed = SESSION.get(None) or Session((), Progress())
    replay = Session(objects, Progress(math.inf, failed.progress.entropy))
    states.use_copies(replay, failed.states)
    with running_session(replay):
        yield
