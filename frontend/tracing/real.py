"""Real objects for code that cannot take twins and tracers."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

from ixir.frontend.graph import bounds, capacity
from ixir.frontend.mirror.libraries import is_immutable, original
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.numbers import Number
from ixir.frontend.tracing.standin import StandIn

_LARGEST_LOOK_ALIKE = 1 << 24  # elements


def _mapped(item: Any, leaf: Callable[[Any], Any]) -> Any:
    """A copy of nested containers of Python's own, with each leaf converted."""
    kind = item.__class__
    if kind is slice:
        return slice(*(_mapped(part, leaf) for part in (item.start, item.stop, item.step)))
    if kind in (list, tuple, set, frozenset, deque):
        return kind(_mapped(part, leaf) for part in item)
    if kind in (dict, OrderedDict, defaultdict):
        return {_mapped(key, leaf): _mapped(part, leaf) for key, part in item.items()}
    return leaf(item)


def specialised(item: Any, use: str, other: Callable[[Any], Any] = original) -> Any:
    """The item with each tracer's value in its place, which the program then depends on. `other` takes the rest."""
    return _mapped(item, lambda leaf: leaf.concrete(use) if isinstance(leaf, StandIn) else other(leaf))


def tracers_in(item: Any) -> list[StandIn]:
    found: list[StandIn] = []
    _mapped(item, lambda leaf: found.append(leaf) if isinstance(leaf, StandIn) else None)
    return found


def look_alike(item: Any) -> Any:
    """An object that is like this one in all that tracing knows. LookupError if there is none."""
    return _mapped(item, _look_alike)


def _look_alike(item: Any) -> Any:
    if isinstance(item, Array | Number) and capacity(item.graph_type.shape) <= _LARGEST_LOOK_ALIKE:
        if current().can_specialise(item.value):
            like = item.concrete("a look-alike")
        elif isinstance(item, Number) or item.is_scalar:
            like = item.real_type(0)
        else:
            like = np.zeros(bounds(item.dims), item.dtype)
        if isinstance(item, Array) and not item.is_scalar:
            like.flags.writeable = item.writeable
        return like
    if isinstance(item, tuple):
        return tuple(map(look_alike, item))
    if is_immutable(item) or isinstance(original(item), type):
        return original(item)
    raise LookupError("a library might run the user's code on it")
