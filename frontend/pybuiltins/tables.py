"""Reading a dict by a key that depends on data: its keys become an array that is searched."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.numbers import number
from ixir.frontend.tracing.specialisation import can_specialise
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import TaggedUnion, scalar_type

_EXACT = 1 << 53  # every key up to this is exact as a float64, so one table serves integers and floats


class Position(NamedTuple):
    is_found: Any
    position: Any  # among the dict's entries; that of some entry even if none is found


def position_of(key: Any, mapping: Any) -> Position | None:
    """Search a dict or a set for a number or a tuple of numbers. None if Python can do that, or no table can."""
    if type(mapping) not in (dict, set, frozenset) or not mapping:
        return None
    parts = key if type(key) is tuple else (key,)
    if not all(map(_is_real_scalar, parts)):
        return None
    if all(can_specialise(part.value) for part in parts if isinstance(part, Tracer)):
        return None
    rows = [one if type(one) is tuple else (one,) for one in mapping]
    is_alike = all((type(one) is tuple) == (type(key) is tuple) for one in mapping)
    if not (is_alike and all(len(row) == len(parts) and all(map(_is_exact, row)) for row in rows)):
        return None
    table = np.array(rows, np.float64)
    wanted = [Array.result(_merged(part).astype(np.float64).value) for part in parts]
    if len(parts) == 1:
        order = np.argsort(table[:, 0])
        place = np.minimum(np.searchsorted(as_array(table[order, 0]), wanted[0]), len(order) - 1)
        return Position(as_array(table[order, 0])[place] == wanted[0], number(as_array(order)[place].value))
    matches = (as_array(table) == np.stack(wanted)).all(axis=1)
    return Position(matches.any(), number(matches.argmax().value))


def _merged(item: Any) -> Any:
    return item.merged() if isinstance(item, TaggedUnion) else as_array(item)


def _is_real_scalar(item: Any) -> bool:
    if isinstance(item, TaggedUnion):  # merging must round nothing
        return all((kind := scalar_type(one)) and kind[0].kind in "bi" for one in item.alternatives)
    return bool((kind := scalar_type(item)) and kind[0].kind in "biuf")


def _is_exact(key: Any) -> bool:
    return not isinstance(key, Tracer) and _is_real_scalar(key) and abs(float(key)) < _EXACT
