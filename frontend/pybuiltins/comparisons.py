"""Comparing tuples and lists of traced values, which Python does item by item."""

from __future__ import annotations

import operator
from typing import Any

from ixir.frontend.control.branches import as_bool, choose, truth
from ixir.frontend.control.state_variants import alternatives
from ixir.frontend.tracing.convert import is_traced
from ixir.frontend.tracing.union import TaggedUnion, per_alternative

_LONGEST = 32  # a longer sequence is left to Python, since each item nests a branch


def compare(name: str, a: Any, b: Any) -> Any:
    """Apply the comparison that `operator` has under this name."""
    if isinstance(a, tuple | list | TaggedUnion) and isinstance(b, tuple | list | TaggedUnion):
        if isinstance(a, TaggedUnion) or isinstance(b, TaggedUnion):
            if any(isinstance(one, tuple) for item in (a, b) for one in alternatives(item)):
                return per_alternative(compare, name, a, b)
        elif _are_plain(name, a, b) and min(len(a), len(b)) <= _LONGEST and is_traced((a, b)):
            return _lexicographic(name, tuple(a), tuple(b))
    return getattr(operator, name)(a, b)


def _are_plain(name: str, a: Any, b: Any) -> bool:
    """Say whether both are lists, or both tuples with no comparison of their own."""
    if type(a) is type(b) is list:
        return name not in ("eq", "ne") or len(a) == len(b)  # other lists differ at once
    methods = [f"__{one}__" for one in ("eq", "ne", "lt", "le", "gt", "ge")]
    return all(getattr(type(item), one) is getattr(tuple, one) for item in (a, b) for one in methods)


def _lexicographic(name: str, a: tuple[Any, ...], b: tuple[Any, ...]) -> Any:
    """The first items that differ decide, and if none do, the lengths."""
    if not (a and b):
        return getattr(operator, name)(len(a), len(b))

    def decide() -> Any:
        return name == "ne" if name in ("eq", "ne") else compare(name, a[0], b[0])

    is_equal = a[0] is b[0] or truth(compare("eq", a[0], b[0]))
    if len(a) == len(b) == 1 and name == "eq":
        return as_bool(is_equal)
    return choose(is_equal, lambda: _lexicographic(name, a[1:], b[1:]), decide, [a, b])
