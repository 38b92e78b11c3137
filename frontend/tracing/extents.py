"""Arithmetic on lengths and positions that may be known only at run time."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from functools import reduce
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

from ixir.frontend.errors import CapacityExceeded
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Dim, Extent, Shape, Value, bound, counts
from ixir.frontend.ir.interpreter import ancestry
from ixir.frontend.ir.primitives import Elementwise, apply, constant, dim_value, literal, where
from ixir.frontend.ir.primitives.indexing import from_end
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.sizes import apart_from_short, assume, cancelled, canonical, decided, is_at_most
from ixir.frontend.tracing.specialisation import concrete

Offset: TypeAlias = int | Value

_OPEN_ROWS, _OPEN_ELEMENTS = 1 << 28, 1 << 33  # the most that an open capacity has
_FIRST_CAPACITY = 1024
_LARGEST_BOUND = 1 << 40


def offset(value: Value) -> Offset:
    """Return a scalar as an int if it is a constant."""
    number: int | None = literal(value)
    return value if number is None else number


def advance(start: Offset, step: int, distance: Offset) -> Offset:
    """Compute `start + step * distance`."""
    if isinstance(start, int) and isinstance(distance, int):
        return start + step * distance
    if step == 0:
        return start
    return offset(apply("add", dim_value(start), apply("multiply", dim_value(distance), step)))


def product(a: Offset | Extent, b: Offset | Extent) -> Offset:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    return offset(apply("multiply", dim_value(a), dim_value(b)))


def tails(shape: Shape, unit: int = 1) -> list[Offset]:
    """Return the sizes of the last 0, 1, 2 and so on axes together, each times `unit`."""
    sizes: list[Offset] = [unit]
    for dim in reversed(shape):
        sizes.append(product(sizes[-1], dim))
    return sizes


def extent(count: Value, most: int | None = None) -> Dim:
    """Make a length from an int64 scalar, clamped between 0 and `most`. Its interval gives the bound."""
    count = canonical(apply("maximum", count, 0))
    if most is not None:
        count = canonical(apply("minimum", count, most))
    count = apart_from_short(count)
    assert count.interval is not None
    low, high = count.interval
    return high if low == high else Extent(count, high)


def reserve(count: Value) -> Dim:
    """Make a length from any int64 scalar. Without a useful bound it gets a capacity, which `jit` grows on demand."""
    assert count.interval is not None
    if count.interval[1] <= _FIRST_CAPACITY or (count.interval[0] >= 0 and _is_length(count)):
        return extent(count)
    site, capacity = next_capacity()
    if current().regions and any(source.shape for source in ancestry(count)[1]):
        current().reserved_for_data = site + 1
    if current().memory.may_open:
        capacity = opened(capacity)
    message = f"a length of {{1}} exceeds the capacity of {capacity}"
    check(apply("less_equal", count, capacity), CapacityExceeded, message, constant(site, INT64), count, is_limit=True)
    return extent(count, capacity)


def opened(rows: int, elements: int = 1) -> int:
    """Return an open capacity of at least so many rows, each of so many elements."""
    current().open_bounds.add(rows := max(rows, min(_OPEN_ROWS, _OPEN_ELEMENTS // max(elements, 1))))
    return rows


def next_capacity() -> tuple[int, int]:
    """Return the number of the next site in the program that needs a capacity, and its capacity."""
    trace = current()
    if trace.reserved == len(trace.memory.capacities):
        trace.memory.capacities.append(_FIRST_CAPACITY)
    trace.reserved += 1
    return trace.reserved - 1, trace.memory.capacities[trace.reserved - 1]


def _is_length(count: Value) -> bool:
    """Return whether the bound comes from some array's size, and not merely from an integer type's."""
    assert count.interval is not None
    high = count.interval[1]
    return high < _LARGEST_BOUND and not any(abs(high - (1 << bits)) <= 2 for bits in (31, 32))


def static(dim: Dim, use: str) -> int:
    """Specialise a length to an int. `use` names it in the refusal if it depends on data."""
    return int(concrete(dim.count, use)) if isinstance(dim, Extent) else dim


def size(shape: Iterable[Dim]) -> Dim:
    """Return the number of elements, as a length."""
    dims = [dim for dim in shape if dim != 1]
    if len(dims) == 1:
        return dims[0]
    if not counts(dims):
        return math.prod(map(bound, dims))
    return extent(reduce(lambda a, b: apply("multiply", a, b), map(dim_value, dims)))


def describe(shape: Shape) -> str:
    """Format a shape for a message, as NumPy does."""
    dims = [str(dim) if isinstance(dim, int) else f"<={dim.bound}" for dim in shape]
    return f"({dims[0]},)" if len(dims) == 1 else f"({','.join(dims)})"


def require_equal(a: Dim, b: Dim, error: type[Exception], message: str) -> None:
    """Check that two lengths agree. The message's two fields are the lengths."""
    if isinstance(a, int) and isinstance(b, int):
        if a != b:
            raise error(message.format(a, b))
    elif a != b:
        check(apply("equal", dim_value(a), dim_value(b)), error, message, dim_value(a), dim_value(b))


def are_alike(a: Shape, b: Shape) -> bool:
    """Return whether two shapes are known to be equal. A guard decides that of two sizes."""
    pairs = zip(map(dim_value, a), map(dim_value, b))
    return len(a) == len(b) and all(x is y or literal(decided(apply("equal", x, y))) for x, y in pairs)


def broadcast_shapes(*shapes: Shape, error: type[Exception] = ValueError) -> Shape:
    """Broadcast shapes as NumPy does, with run-time checks for run-time lengths."""
    message = f"operands could not be broadcast together with shapes {' '.join(map(describe, shapes))}"
    columns = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return tuple(reduce(lambda a, b: _common(a, b, error, message), dims) for dims in columns)[::-1]


def _common(a: Dim, b: Dim, error: type[Exception], message: str) -> Dim:
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if isinstance(a, int) or isinstance(b, int):
        fixed, other = (a, b) if isinstance(a, int) else (b, a)
        _require_stretch(other, fixed, error, message)
        return fixed
    if assume(apply("equal", a.count, b.count)):
        return a
    if b.count.interval and b.count.interval[0] > 1:
        a, b = b, a  # it cannot stretch, so it is the result
    common = extent(where(apply("equal", a.count, 1), b.count, a.count))
    _require_stretch(b, common, error, message)
    return common


def require_broadcast(source: Shape, target: Shape, message: str) -> None:
    """Check that one shape stretches to another."""
    if len(source) > len(target):
        raise ValueError(message)
    for have, want in zip(source[::-1], target[::-1]):
        _require_stretch(have, want, ValueError, message)


def _require_stretch(have: Dim, want: Dim, error: type[Exception], message: str) -> None:
    if have in (want, 1):
        return
    if isinstance(have, int) and isinstance(want, int):
        raise error(message)
    a, b = dim_value(have), dim_value(want)
    ok = apply("logical_or", apply("equal", a, b), apply("equal", a, 1))
    check(ok, error, f"{message}: a length of {{}} meets one of {{}}", a, b)


class ResolvedSlice(NamedTuple):
    """A slice resolved against an axis. `reach` is the distance to its stop, where that is static."""

    start: Offset
    step: int
    length: Dim
    reach: int | None = None


def resolve_slice(start: Offset | None, stop: Offset | None, step: int, dim: Dim) -> ResolvedSlice:
    """Resolve a slice as `slice.indices` does, where its ends and the length may be known only at run time."""
    if step == 0:
        raise ValueError("slice step cannot be zero")
    if isinstance(dim, int) and not isinstance(start, Value) and not isinstance(stop, Value):
        positions = range(*slice(start, stop, step).indices(dim))
        if not positions:
            return ResolvedSlice(0, 1, 0)
        step = max(min(step, dim), -dim)
        return ResolvedSlice(positions.start, step, len(positions), abs(positions.stop - positions.start))
    if start in (None, 0) and stop is None and step == 1:
        return ResolvedSlice(0, 1, dim)
    step = max(min(step, bound(dim) + 1), -bound(dim) - 1)
    n = dim_value(dim)
    if step > 0:
        low, high = constant(0, INT64), n
        first, last = low, high
    else:
        low, high = constant(-1, INT64), apply("subtract", n, 1)
        first, last = high, low
    if start is not None:
        first = _clamped(start, n, low, high)
    if stop is not None:
        last = _clamped(stop, n, low, high)
    near, far = (first, last) if step > 0 else (last, first)
    first, most = canonical(first), bound(dim)
    if (exact := difference(far, near)) is not None:
        distance = constant(max(exact, 0), INT64)
    else:
        distance = apply("maximum", cancelled(apply("subtract", far, near)), 0)
        if start is not None and stop is not None:
            # Clamping only shortens x[k : k + 4]. With a negative `k` the stop may wrap and not the start.
            width = difference(dim_value(stop), dim_value(start))
            if width is not None and width * step >= 0:
                most = min(most, abs(width))
    length = apply("floor_divide", apply("add", distance, abs(step) - 1), abs(step))
    # A size needs no other bound than its interval's, and one would tell it from its equals.
    limit = None if length.is_size and most == bound(dim) else -(-most // abs(step))
    return ResolvedSlice(offset(apply("maximum", first, 0)), step, extent(length, limit))


def _clamped(position: Offset, n: Value, low: Value, high: Value) -> Value:
    if isinstance(position, int):
        position = constant(max(min(position, 1 << 62), -(1 << 62)), INT64)
    if n.is_size and is_at_most(0, position) and is_at_most(position, high):
        return apply("maximum", position, 0)
    return apply("minimum", apply("maximum", from_end(position, n), low), high)


def difference(a: Value, b: Value) -> int | None:
    """Return `a - b` if their run-time terms cancel, and otherwise None."""
    terms: Counter[Value | None] = Counter()
    pending = [(a, 1), (b, -1)]
    for _ in range(64):
        if not pending:
            rest = terms.pop(None, 0)
            return None if any(terms.values()) else rest
        value, factor = pending.pop()
        match value.op, value.operands:
            case _ if literal(value) is not None:
                terms[None] += factor * literal(value)
            case Elementwise("add" | "subtract" as sign), [x, y]:
                pending += [(x, factor), (y, factor if sign == "add" else -factor)]
            case Elementwise("multiply"), [x, y] if literal(x) is not None or literal(y) is not None:
                scale, term = (x, y) if literal(x) is not None else (y, x)
                pending.append((term, factor * literal(scale)))
            case _:
                terms[value] += factor
    return None
