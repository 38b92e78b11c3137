"""Which lengths of a function's inputs are free, so that one program serves many shapes, and what their bounds are."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

SHORTEST = 2  # a shorter axis broadcasts or is empty, so it keeps a program of its own
_HEADROOM = 16  # a bound is at least so many times the length that it is made for
_LEAST_LEADING = 4096  # the least bound of an array's slowest axis, which is the one that varies most
_REMEMBERED = 128  # compilations


class Length(NamedTuple):
    """One integer that describes an input: an axis's length or its stride, or an integer argument itself."""

    path: str
    kind: Literal["length", "stride", "integer"]
    axis: int = 0
    ndim: int = 0

    def __str__(self) -> str:
        return f"`{self.path}`" if self.kind == "integer" else f"the {self.kind} of axis {self.axis} of `{self.path}`"


Dynamic: TypeAlias = bool | frozenset[Length] | None


def bound_for(length: int, *, is_leading: bool = True) -> int:
    """Return a bound with room for a length to grow. It is also what the heuristics take the length to be."""
    return max(1 << (_HEADROOM * length - 1).bit_length(), _LEAST_LEADING if is_leading else 1)


@dataclass
class LengthHistory:
    """The lengths that each compilation of a function has seen. `dynamic` is as for `jit`, or says which are free."""

    dynamic: Dynamic = False
    spec_lengths: tuple[int, int] = 0, 2**31 - 1  # that a free axis of a `Spec` may have
    declared: set[Length] = field(default_factory=set)  # those axes
    fixed: dict[Length, str] = field(default_factory=dict)  # those that must stay static, and why
    sizes: set[Length] = field(default_factory=set)  # the integers that have been used as an array's length
    free: set[Length] = field(default_factory=set)  # in the latest trace
    _bounds: dict[Length, int] = field(default_factory=dict)
    _first: dict[Length, int] = field(default_factory=dict)
    _varied: set[Length] = field(default_factory=set)
    _seen: deque[dict[Length, int]] = field(default_factory=lambda: deque([{}], _REMEMBERED))

    def start_compilation(self) -> None:
        self._seen.append({})

    def see(self, length: Length, value: int) -> None:
        self._seen[-1][length] = value
        if self._first.setdefault(length, value) != value and length not in self._varied:
            self._varied.add(length)
            self.fixed.pop(length, None)  # it may have been fixed for another's sake

    def has_varied(self, length: Length) -> bool:
        return length in self._varied

    def may_be_free(self, length: Length) -> bool:
        is_wanted = self.dynamic or (self.dynamic is None and length in self._varied)
        if isinstance(self.dynamic, frozenset):
            is_wanted = length in self.dynamic
        return bool(is_wanted) and length not in self.fixed and self._seen[-1][length] >= SHORTEST

    def are_twins(self, a: Length, b: Length) -> bool:
        """Return whether two lengths have always been equal, so that one symbol may stand for both."""
        return all(seen[a] == seen[b] for seen in self._seen if a in seen and b in seen)

    def bound(self, length: Length, *, is_leading: bool) -> int:
        """Return a length's bound, which never shrinks, so that each new program serves all that the last one did."""
        new = bound_for(self._seen[-1][length], is_leading=is_leading)
        self._bounds[length] = max(new, self._bounds.get(length, 0))
        return self._bounds[length]
