"""Iterables that a `for` can walk by a counter: ranges, arrays, and `enumerate`, `zip` and the like over them."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from types import CellType
from typing import Any

import numpy as np

from ixir.frontend.control.list_tracking import DynamicSequence
from ixir.frontend.control.stacked_lists import stacked
from ixir.frontend.control.streams import Forever, Stream, mapped
from ixir.frontend.control.union_promotion import as_index
from ixir.frontend.control.unrolling import FEW
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Value, is_fixed
from ixir.frontend.ir.primitives import apply, constant, dim_value, literal, where
from ixir.frontend.numpy.flat import Flat
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import Use, overrides
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.convert import as_array, as_offset, as_sequence, is_integer
from ixir.frontend.tracing.numbers import kind_of, number
from ixir.frontend.tracing.numbers import length as length_of
from ixir.frontend.tracing.sizes import canonical
from ixir.frontend.tracing.specialisation import can_specialise, concrete, specialise
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import TaggedUnion, per_alternative

_LONGEST = 2**62
_LONGEST_POOL = 1 << 20  # for which a table of binomial coefficients is made


@dataclass(frozen=True)
class Counted:
    """A sequence of `length` items. `at` gives the item at a position, which is a Python int, traced or not."""

    length: Value
    at: Callable[[Any], Any]
    lists: tuple[DynamicSequence, ...] = ()  # those that it walks, whose lengths must not change meanwhile
    is_stacked: bool = False  # whether it walks a copy of a plain list

    @staticmethod
    def over(parts: Sequence[Counted], length: Value, at: Callable[[Any], Any]) -> Counted:
        """Return a sequence that walks others."""
        walked = tuple(one for part in parts for one in part.lists)
        return Counted(length, at, walked, any(part.is_stacked for part in parts))

    def __iter__(self) -> Iterator[Any]:
        return map(self.at, range(int(concrete(self.length, "a loop's length"))))


def counted(item: Any) -> Counted | None:
    """Return an iterable as a `Counted`, or None if only Python can walk it."""
    if isinstance(item, Counted):
        return item
    if isinstance(item, range):
        fits = all(abs(part) < _LONGEST for part in (item.start, item.stop, item.step))
        return _range(item.start, item.stop, item.step) if fits else None
    if at := stacked(item):
        return Counted(constant(len(item), INT64), at, is_stacked=True)
    items = item.alternatives if isinstance(item, TaggedUnion) else (item,)
    if all(isinstance(one, DynamicSequence) for one in items):
        return Counted(_integer(per_alternative(lambda one: length_of(one.dim), item)), item.__getitem__, items)
    if all(isinstance(one, Array) and one.ndim for one in items):
        return Counted(_integer(per_alternative(lambda array: array.shape[0], item)), item.__getitem__)
    return None


def _integer(item: Any) -> Value:
    """Return an integer as a graph value, which is a constant if guards already fix it."""
    if isinstance(item, TaggedUnion):
        item = per_alternative(lambda one: number(_integer(one)), as_index(item))
    value = dim_value(as_offset(item))
    return constant(specialise(value)) if can_specialise(value, freely=True) else value


def _range(first: Any, stop: Any = None, step: Any = 1, /) -> Counted:
    start, end, stride = map(_integer, (0, first, step) if stop is None else (first, stop, step))
    check(apply("not_equal", stride, 0), ValueError, "range() arg 3 must not be zero")
    rises = apply("greater", stride, 0)
    lower, upper = where(rises, start, end), where(rises, end, start)
    distance = apply("maximum", _integer(number(upper) - number(lower)), 0)
    length = distance
    if literal(stride) not in (1, -1):
        size = apply("maximum", apply("absolute", stride), 1)
        length = apply("add", apply("floor_divide", apply("subtract", distance, 1), size), 1)
    assert lower.interval and upper.interval and rises.interval
    low, high = lower.interval[0], upper.interval[1]
    # A range excludes its stop, which is at the top if it rises and at the bottom if it falls.
    if rises.interval == (1, 1):
        high -= 1
    elif rises.interval == (0, 0):
        low += 1

    def at(position: Any) -> Any:
        steps = dim_value(as_offset(position))
        value = apply("add", start, apply("multiply", steps, stride))
        assert value.interval
        # The position is below the length, which interval arithmetic alone cannot use.
        least, most = max(low, value.interval[0]), min(high, value.interval[1])
        if isinstance(position, Tracer) and value not in (start, steps) and not value.is_constant and least <= most:
            value.interval = least, most
        return number(value)

    return Counted(canonical(length), at)


@overrides(range, Use.HEADER)
def counted_range(*args: Any) -> Any:
    """Return `range(*args)`, as a `Counted` if an argument is traced."""
    is_traced = any(isinstance(item, Tracer) for item in args)
    return _range(*args) if is_traced and len(args) <= 3 else range(*args)


@overrides(enumerate, Use.HEADER)
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    if isinstance(iterable, Stream):
        return _numbered(iterable, number(_integer(start)))
    if (inner := counted(iterable)) is None:
        return enumerate(iterable, start)
    first = number(_integer(start))
    return Counted.over([inner], inner.length, lambda position: (first + position, inner.at(position)))


def _numbered(source: Any, first: Any, step: Any = 1) -> Stream:
    following = CellType(first)

    def each(item: Any) -> tuple[bool, Callable[[], Any]]:
        pair = following.cell_contents, item
        following.cell_contents = pair[0] + step
        return True, lambda: pair

    return Stream(source, each, (following,))


@overrides(itertools.count, Use.HEADER)
def _count(start: Any = 0, step: Any = 1) -> Any:
    if not {kind_of(start), kind_of(step)} <= {int, float}:
        return itertools.count(start, step)
    return mapped(operator.itemgetter(0), _numbered(Forever(), start, step))


@overrides(itertools.repeat, Use.HEADER)
def _repeat(object: Any, times: Any = None) -> Any:
    return itertools.repeat(object) if times is None else Counted(_range(times).length, lambda _: object)


def _all_counted(iterables: tuple[Any, ...]) -> list[Counted]:
    parts = [part for part in map(counted, iterables) if part]
    return parts if len(parts) == len(iterables) else []


@overrides(zip, Use.HEADER)
def _zip(*iterables: Any, strict: bool = False) -> Any:
    parts = _all_counted(iterables)
    if not parts or (strict and len({part.length for part in parts}) > 1):
        return zip(*iterables, strict=strict)
    length = reduce(lambda a, b: apply("minimum", a, b), (part.length for part in parts))
    return Counted.over(parts, length, lambda position: tuple(part.at(position) for part in parts))


def flat_items(item: Any) -> Any:
    """Return what a `for` walks in place of `array.flat`, an iterator that nothing else holds."""
    if not isinstance(item, Flat) or item.is_started:
        return item
    array = item.base
    if array.ndim and is_fixed(array.dims):
        grid = _grid([_range(dim) for dim in array.shape])
        return Counted(grid.length, lambda position: array[grid.at(position)])
    return Counted(_integer(array.size), item.__getitem__)


@overrides(np.ndenumerate, Use.HEADER)
def _ndenumerate(arr: Any) -> Any:
    if not isinstance(arr, Array) or not arr.ndim:
        return np.ndenumerate(arr)
    grid = _grid([*map(_axis, arr.shape)])
    return Counted(grid.length, lambda position: (index := grid.at(position), arr[index]))


@overrides(reversed, Use.HEADER)
def _reversed(iterable: Any, /) -> Any:
    if (inner := counted(iterable)) is None:
        return reversed(iterable)
    last = number(inner.length) - 1

    def at(position: Any) -> Any:
        opposite = last - position
        return inner.at(number(apply("maximum", opposite.value, 0)) if isinstance(opposite, Tracer) else opposite)

    return Counted.over([inner], inner.length, at)


@overrides(itertools.product, Use.HEADER)
def _product(*iterables: Any, repeat: int = 1) -> Any:
    parts = [part for part in map(_pool, iterables) if part]
    is_counted = len(parts) == len(iterables) and parts * repeat
    return _grid(parts * repeat) if is_counted else itertools.product(*iterables, repeat=repeat)


def _pool(iterable: Any) -> Counted | None:
    """Return a sequence of fixed length as `itertools` takes it: all at once, so that later writes miss its numbers."""
    if isinstance(iterable, Array) and iterable.ndim and is_fixed(iterable.dims[:1]):
        return counted(iterable.copy() if iterable.ndim == 1 else iterable)
    return counted(iterable) if isinstance(iterable, range) else None


def _combinations(function: Any, iterable: Any, r: Any) -> Any:
    """Find each combination from its rank, in the combinatorial number system."""
    if (pool := _pool(iterable)) is None or (size := operator.index(r)) < 1:
        return function(iterable, r)
    # With replacement, adding k to the k-th position gives a combination without.
    shift = int(function is itertools.combinations_with_replacement)
    count = int(concrete(pool.length, "a loop's length")) + shift * (size - 1)
    total = math.comb(count, size)
    if not FEW < total < _LONGEST or count > _LONGEST_POOL or math.comb(count, min(size, count // 2)) >= _LONGEST:
        return function(iterable, r)
    tables = [np.array([math.comb(c, k) for c in range(count)]) for k in range(size, 1, -1)]

    def at(position: Any) -> tuple[Any, ...]:
        rest, places = total - 1 - position, []
        for table in map(as_array, tables) if isinstance(position, Tracer) else tables:
            place = np.maximum(np.searchsorted(table, rest, "right") - 1, 0)
            rest = rest - table[place]
            places.append(place)
        positions = (count - 1 - shift * k - place for k, place in enumerate([*places, rest]))
        return tuple(pool.at(_within(one, pool.length)) for one in positions)

    return Counted(constant(total, INT64), at)


def _within(position: Any, length: Value) -> Any:
    """Return a position that is known to be below a length, in a form from which intervals can tell that."""
    value = apply("minimum", apply("maximum", dim_value(as_offset(position)), 0), apply("subtract", length, 1))
    return number(value)


for _function in (itertools.combinations, itertools.combinations_with_replacement):
    overrides(_function, Use.HEADER)(partial(_combinations, _function))


@overrides(np.ndindex, Use.HEADER)
def _ndindex(*shape: Any) -> Any:
    dims = as_sequence(shape[0]) if len(shape) == 1 else shape
    if not dims or not all(is_integer(dim) and dim >= 0 for dim in dims):
        return np.ndindex(*shape)
    return _grid([*map(_axis, dims)])


def _axis(length: Any) -> Counted:
    return _range(length if isinstance(length, Tracer) and length.value.is_size else operator.index(length))


def _grid(parts: list[Counted]) -> Counted:
    """Return the Cartesian product of sequences whose lengths are constants or sizes."""
    lengths = [number(part.length) if part.length.is_size else literal(part.length) for part in parts]

    def at(position: Any) -> tuple[Any, ...]:
        items = []
        for part, length in zip(parts[::-1], lengths[::-1]):
            position, own = divmod(position, operator.index(length) if type(position) is int else length)
            items.append(part.at(own))
        return tuple(items[::-1])

    return Counted(canonical(dim_value(as_offset(reduce(operator.mul, lengths)))), at)
