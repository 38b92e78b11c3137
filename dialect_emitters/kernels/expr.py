"""Scalar expressions of loop variables. Equal expressions are one object, so sharing is identity."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from ixir.frontend.ir import intervals
from ixir.frontend.ir.dtypes import INT64, DType, NDArray
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.intervals import Interval

_serials = itertools.count()
_interned: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()
E = TypeVar("E", bound="Expr")


@dataclass(eq=False)
class Buffer:
    """Flat memory of at most `size` elements. `reason` says why it exists, for `explain()`."""

    dtype: DType
    size: int
    kind: Literal["input", "constant", "result", "scratch", "box"] = "scratch"
    reason: str = ""
    data: NDArray | None = field(default=None, repr=False)
    length: Expr | None = field(default=None, repr=False)  # the elements that it really has, if only the run knows
    is_sparse: bool = False  # whether it is far too large to fill, and gets memory only where it is written
    holds_size: bool = False  # whether it is a length or a stride, which stays the same while anything depends on it
    typical: int = 0  # for an input that holds a size, about what it was in the call that was traced

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize


class Expr:
    """An immutable scalar expression.

    Two with the same structure are one object, and each value lies in its `interval`.

    `children` are the expressions inside. `free` are the loop variables that it depends on, but for those of its own
    loops. It `is_size` if it depends on nothing but buffers that hold sizes, so that memory can be laid out by it.
    """

    dtype: DType
    is_size: bool = False
    children: tuple[Expr, ...]
    free: frozenset[Var]
    interval: Interval | None
    kinds: frozenset[type]  # the classes of all the expressions in it, with their bases, so that a search can skip it
    serial: int  # the order of creation, which makes output repeatable

    def _define(self, dtype: DType, children: Sequence[Expr], interval: Interval | None = None) -> None:
        self.dtype, self.children, self.serial = dtype, tuple(children), next(_serials)
        self.free = frozenset().union(*(child.free for child in children))
        self.kinds = frozenset(type(self).__mro__).union(*[child.kinds for child in children])
        self.interval = intervals.wrapped(interval, dtype)

    @property
    def range(self) -> Interval:
        assert self.interval is not None
        return self.interval


def _intern(cls: type[E], *key: Any) -> tuple[E, bool]:
    """Return the one expression with this key, and whether it is new."""
    found = _interned.get((cls, *key))
    if found is not None:
        return found, False
    made = _interned[(cls, *key)] = object.__new__(cls)
    return made, True


class Var(Expr):
    """A loop variable, from 0 up to `length`, which is at most `bound`. The body runs at most `visits` times in all."""

    def __init__(self, length: Expr, bound: int, visits: int = 0) -> None:
        self._define(INT64, [length], (0, max(bound - 1, 0)))
        self.free |= {self}
        self.length, self.bound, self.visits = length, bound, visits

    @property
    def is_static(self) -> bool:
        """Whether it runs to its bound. A run-time length may simplify to a constant that is less."""
        return self.length is Const(self.bound)

    @property
    def is_regular(self) -> bool:
        """Whether the inputs' shapes decide its length. The bound is then a fair guess, as it is not for a mask's."""
        loads = find(Load, [self.length])
        return self.is_static or (self.length.is_size and all(load.buffer.kind == "input" for load in loads))


class Parameter(Expr):
    """An integer that a kernel is called with."""

    def __init__(self, interval: Interval) -> None:
        self._define(INT64, [], interval)


class Const(Expr):
    value: Any
    is_size = True

    def __new__(cls, value: Any, dtype: DType = INT64) -> Const:
        scalar = np.asarray(value, dtype)[()]
        self, new = _intern(cls, dtype, scalar.tobytes())
        if new:
            self.value = scalar
            self._define(dtype, [], (int(scalar), int(scalar)) if dtype.kind in "biu" else None)
        return self


class Sum(Expr):
    """`constant + sum(factor * term)` in int64. Make one with `algebra.linear`."""

    terms: tuple[tuple[Expr, int], ...]
    constant: int
    is_exact: bool  # whether it cannot wrap

    def __new__(cls, terms: tuple[tuple[Expr, int], ...], constant: int) -> Sum:
        self, new = _intern(cls, terms, constant)
        if new:
            ends = [sorted(factor * end for end in term.range) for term, factor in terms]
            exact = (constant + sum(low for low, _ in ends), constant + sum(high for _, high in ends))
            self._define(INT64, [term for term, _ in terms], exact)
            self.terms, self.constant, self.is_exact = terms, constant, self.interval == exact
            self.is_size = all(term.is_size for term, _ in terms)
        return self


class Apply(Expr):
    """A function of the graph's elementwise table. Make one with `algebra.apply`."""

    function: str

    def __new__(cls, function: str, dtype: DType, operands: tuple[Expr, ...]) -> Apply:
        self, new = _intern(cls, function, dtype, operands)
        if new:
            self.function, self.is_size = function, all(x.is_size for x in operands)
            self._define(dtype, operands, intervals.exact(function, [x.interval for x in operands]))
        return self


class Element(Expr):
    """A graph value at some coordinates. Fusion replaces it by its definition, or by a `Load`."""

    value: Value

    def __new__(cls, value: Value, coordinates: Iterable[Expr] = ()) -> Element:
        coordinates = tuple(coordinates)
        self, new = _intern(cls, value, coordinates)
        if new:
            self.value = value
            self._define(value.dtype, coordinates, value.interval)
        return self


class Load(Expr):
    """An element of a buffer. `version` keeps apart loads that a write stands between, and knows their interval."""

    buffer: Buffer
    offset: Expr
    version: Value | None

    def __new__(cls, buffer: Buffer, offset: Expr, version: Value | None = None) -> Load:
        self, new = _intern(cls, buffer, offset, version)
        if new:
            self.buffer, self.offset, self.version, self.is_size = buffer, offset, version, buffer.holds_size
            self._define(buffer.dtype, [offset], version.interval if version else None)
        return self


class Nest(Expr):
    """An expression that runs loops of its own, outermost first."""

    loops: tuple[Var, ...]
    body: Expr

    def _define_nest(self, loops: tuple[Var, ...], body: Expr, interval: Interval | None) -> None:
        self._define(body.dtype, [*loops, body], interval)
        self.free -= set(loops)
        self.loops, self.body = loops, body


class Reduction(Nest):
    """The body combined over the loops, in any order."""

    function: str

    def __new__(cls, function: str, loops: tuple[Var, ...], body: Expr) -> Reduction:
        self, new = _intern(cls, function, loops, body)
        if new:
            self.function = function
            self._define_nest(loops, body, None)
        return self


class Row(Nest):
    """A small array on the stack, of the body at each position of one loop. Only `RowItem` reads it.

    Where the body is a `Reduction`, the reduction's loops run outside, and the row holds its accumulators.
    """

    def __new__(cls, loop: Var, body: Expr) -> Row:
        self, new = _intern(cls, loop, body)
        if new:
            self._define_nest((loop,), body, body.interval)
        return self


class Tile(Nest):
    """A small array on the stack, like a `Row`, but over several loops that each have a stride."""

    strides: tuple[int, ...]

    def __new__(cls, loops: tuple[Var, ...], strides: tuple[int, ...], body: Expr) -> Tile:
        self, new = _intern(cls, loops, strides, body)
        if new:
            self.strides = strides
            self._define_nest(loops, body, body.interval)
        return self


class RowItem(Expr):
    """An element of a `Row` or a `Tile`."""

    row: Expr
    offset: Expr

    def __new__(cls, row: Expr, offset: Expr) -> RowItem:
        self, new = _intern(cls, row, offset)
        if new:
            self.row, self.offset = row, offset
            self._define(row.dtype, [row, offset], row.interval)
        return self


class FusedCheck(Expr):
    """A fused bounds check. It has the given `value`, and evaluating it sets the scalar `flag` if `failed` holds."""

    value: Expr
    failed: Expr
    flag: Buffer

    def __new__(cls, value: Expr, failed: Expr, flag: Buffer) -> FusedCheck:
        self, new = _intern(cls, value, failed, flag)
        if new:
            self.value, self.failed, self.flag = value, failed, flag
            self._define(value.dtype, [value, failed])
        return self


def walk(roots: Iterable[Expr], within: Any = lambda expr: True) -> Iterator[Expr]:
    """Yield each expression once, parents first, going inside only those for which `within` holds."""
    seen: set[Expr] = set()
    pending = list(roots)[::-1]
    while pending:
        expr = pending.pop()
        if expr not in seen:
            seen.add(expr)
            yield expr
            if within(expr):
                pending += expr.children[::-1]


def find(kind: type[E], roots: Iterable[Expr]) -> list[E]:
    """Return the expressions of one class, in the order of `walk`."""
    seen: dict[Expr, None] = {}
    pending = list(roots)[::-1]
    while pending:
        expr = pending.pop()
        if kind in expr.kinds and expr not in seen:
            seen[expr] = None
            pending += expr.children[::-1]
    return [expr for expr in seen if isinstance(expr, kind)]


def volume(loops: Iterable[Var]) -> int:
    """Return the most iterations that a nest of these loops runs."""
    return math.prod(loop.bound for loop in loops)
