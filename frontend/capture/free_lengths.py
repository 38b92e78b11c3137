"""Tracing with as many free lengths as a function allows, so that they never refuse what static shapes compile."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ixir.frontend.capture.traced import Traced
from ixir.frontend.errors import InternalError, TraceError
from ixir.frontend.ir.graph import Graph, capacity
from ixir.frontend.ir.verify import is_verifying
from ixir.frontend.tracing.length_history import LengthHistory

_LARGEST = 1 << 57  # elements, beyond which the bytes of a bound no longer fit in int64


def with_free_lengths(
    history: LengthHistory, trace: Callable[[], tuple[Traced, list[Any]]]
) -> tuple[Traced, list[Any]]:
    """Trace, and after a refusal or an exception trace again with fewer free lengths.

    They stay static from then on only if that helps. If it does not, the error has the words that real shapes give.
    """
    history.start_compilation()
    before = {**history.fixed}
    while True:
        try:
            traced, objects = trace()
        except (TraceError, InternalError) as error:
            if not history.free or (isinstance(error, InternalError) and is_verifying()):
                history.fixed = before
                raise
            reason = f"{error.location} has {error.construct}" if isinstance(error, TraceError) else "of a bug in ixir"
        else:
            if not history.free or not (reason := _fault(traced)):
                history.fixed = history.fixed if traced.failure is None else before
                return traced, objects
        # Those that have not been seen to vary go first.
        steady = [length for length in history.free if length.kind != "stride" and not history.has_varied(length)]
        history.fixed |= dict.fromkeys(steady or history.free, reason)


def _fault(traced: Traced) -> str:
    if traced.failure is not None:
        return f"tracing met {type(traced.failure).__name__}"
    return "" if is_addressable(traced.function.graph) else "the bounds of an array's axes are too large together"


def is_addressable(graph: Graph) -> bool:
    values = (*graph.inputs, *(x for node in graph.walk() for x in node.results))
    return all(capacity(x.shape) <= _LARGEST for x in values)
