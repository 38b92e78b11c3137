"""How each kind of object that traced code holds is made again by the run; see `tracing/deferred.py`."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from ixir.frontend.mirror.containers import ListTwin
from ixir.frontend.pybuiltins.dynamic_list import DynamicList
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.deferred import (
    Deferred,
    NotDeferrable,
    Unknown,
    applied,
    deferred,
    fixed,
    leaf,
    spans,
    type_text,
)
from ixir.frontend.tracing.numbers import Number
from ixir.frontend.tracing.real_objects import is_immutable, original
from ixir.frontend.tracing.specialisation import can_specialise
from ixir.frontend.tracing.text import Text, untokenised
from ixir.frontend.tracing.union import TaggedUnion

_DEEPEST = 32  # containers inside each other, which also ends a cycle


@deferred.register(object)
def _plain(item: Any, depth: int = 0) -> Deferred:
    kind = type(item)
    if isinstance(text := untokenised(item), Text):
        return deferred(text)
    if kind in (list, tuple, dict, deque, ListTwin) and depth < _DEEPEST:
        children = [part for pair in item.items() for part in pair] if kind is dict else list(item)
        parts = [_plain(x, depth + 1) if deferred.dispatch(type(x)) is _plain else deferred(x) for x in children]
        if kind is dict:
            return applied(lambda *flat: dict(zip(flat[::2], flat[1::2])), *parts)
        options = [item.maxlen] if kind is deque else []
        make = list if kind is ListTwin else kind
        return applied(lambda *items: make(items, *options), *parts)
    if kind is np.ndarray and not item.dtype.hasobject:
        return fixed(item.copy())
    if is_immutable(item) or (original(item) is not item and isinstance(original(item), type)):
        return fixed(original(item))
    raise NotDeferrable


@deferred.register
def _number(item: Number) -> Deferred:
    return leaf([item.value], item.kind, type_text(item.graph_type), can_specialise(item.value))


@deferred.register
def _array(item: Array) -> Deferred:
    if item.foreign:
        raise NotDeferrable
    value, dtype, key = item.value, item.dtype, () if item.is_scalar else ...
    return leaf([value], lambda x: np.asarray(x, dtype)[key], type_text(item.graph_type), value.is_constant)


@deferred.register
def _union(item: TaggedUnion) -> Deferred:
    parts = [*map(deferred, item.alternatives)]
    builders = spans(parts, 1)

    def build(contents: Sequence[Any]) -> Any:
        if contents[0] is None:
            return Unknown("<ixir traced value of one of several types>")
        chosen, span = builders[int(contents[0])]
        return chosen(contents[span])

    values = (item.tag, *(value for part in parts for value in part.values))
    return Deferred(values, build, can_specialise(item.tag) and all(part.is_specialisable for part in parts))


@deferred.register
def _dynamic_list(item: DynamicList) -> Deferred:
    columns, make = [rows.value for rows in item.all_rows()], item.assembler()
    return leaf(columns, lambda *rows: make([*rows]), f"<ixir traced {item.real_type.__name__}>", False)
