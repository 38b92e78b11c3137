"""Giving a traced value other derivatives than its formula has. Outside a differentiated call, this emits nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ixir.frontend.ir.builder import current_builder, emit
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import broadcast, cast
from ixir.frontend.ir.primitives.markers import Surrogate, unmarked
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.float_errors import quietly


class _Order:
    count = 0  # how many times the nodes that are being emitted may be differentiated


def is_differentiating() -> bool:
    return current().state(_Order).count > 0


@contextmanager
def nested(change: int) -> Iterator[None]:
    """Trace the block for one more order of derivatives, or one fewer."""
    order = current().state(_Order)
    order.count += change
    try:
        yield
    finally:
        order.count -= change


def finish_marking(start: int) -> None:
    """Remove the markers from the current graph's nodes from `start` on, unless another derivative may follow."""
    if not is_differentiating():
        nodes = current_builder().graph.nodes
        nodes[start:] = unmarked(nodes[start:])


def stopped(value: Value) -> Value:
    """Return the value with derivatives of zero."""
    return emit(Surrogate(), value) if is_differentiating() else value


def with_derivatives(value: Value, like: Callable[[], Value]) -> Value:
    """Return the value with the derivatives of another. That one costs nothing unless they need it."""
    if not is_differentiating() or value.dtype.kind not in "fc":
        return value
    with quietly():
        return emit(Surrogate(), value, broadcast(cast(like(), value.dtype), value.shape))


def differentiated_as(array: Any, like: Callable[[], Any]) -> Any:
    """Do as `with_derivatives` does, for an array that the user has not seen yet."""
    if not (isinstance(array, Array) and is_differentiating()):
        return array
    new = array.copied(with_derivatives(array.value, lambda: as_array(like()).value), array.order)
    new.is_scalar = array.is_scalar
    return new


def flat_at_zero(array: Any) -> Any:
    """Return the array with derivatives of zero wherever it is zero. A root's infinite slope then does no harm."""
    return differentiated_as(array, lambda: np.where(array == 0, 0, array))
