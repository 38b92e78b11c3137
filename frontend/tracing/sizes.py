"""Sizes: integers that follow from the inputs' free lengths alone, such as `len(x) - 2`.

A size is no data. It has one canonical value in the graph, in front of all loops and branches, so equal sizes are one
extent. A condition on sizes becomes a guard, and so costs the program nothing.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import reduce
from itertools import product
from typing import TypeAlias

from ixir.frontend.errors import refusal
from ixir.frontend.ir.builder import emit, hoisted
from ixir.frontend.ir.dtypes import INT64, limits
from ixir.frontend.ir.graph import Dim, Extent, Shape, Value, counts
from ixir.frontend.ir.intervals import Interval, exact
from ixir.frontend.ir.primitives import (
    Broadcast,
    Elementwise,
    Iota,
    Nonzero,
    Reshape,
    apply,
    constant,
    dim_value,
    literal,
)
from ixir.frontend.ir.primitives.elementwise import unsplat
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.length_history import SHORTEST
from ixir.frontend.tracing.specialisation import Specialiser, concrete, specialise

# A sum of products. Each product is its factors in order, and has a coefficient.
Polynomial: TypeAlias = dict[tuple[Value, ...], int]

_MOST_PADDING = 1 << 30  # bytes
_MOST_TERMS = 16
_DEEPEST = 12  # operations that a proof looks into


class Sizes:
    """What one trace knows of its sizes."""

    def __init__(self) -> None:
        self.symbols: list[Value] = []  # the inputs that are free lengths
        self.trips: dict[Value, Value] = {}  # by each loop's counter
        self.canonical: dict[Value, Value] = {}
        self._ranks: dict[Value, int] = {}

    def ordered(self, factors: Iterable[Value]) -> tuple[Value, ...]:
        return tuple(sorted(factors, key=self.rank))

    def rank(self, factor: Value) -> int:
        return self._ranks.setdefault(factor, len(self._ranks))


def _sizes() -> Sizes:
    return current().state(Sizes)


def assume(condition: Value) -> bool:
    """If a condition on sizes holds in the call that is being traced, require it of later calls and return True."""
    if condition.interval == (1, 1):
        return True
    specialiser = current().state(Specialiser)
    is_open = condition.is_size and specialiser.guards_outcomes
    return is_open and bool(specialiser.example(condition)) and bool(specialise(condition))


def decided(condition: Value) -> Value:
    """Return a condition as a constant if it is one on sizes, which a guard then keeps so."""
    is_open = condition.is_size and current().state(Specialiser).guards_outcomes
    return constant(specialise(condition)) if is_open else condition


def apart_from_short(count: Value) -> Value:
    """Give a length that is a size a program of its own where it is 0 or 1, since NumPy has special rules for those."""
    low, high = _range(count)
    if not count.is_size or low >= SHORTEST or not current().state(Specialiser).guards_outcomes:
        return count
    if assume(apply("greater_equal", count, SHORTEST)):
        count.interval = SHORTEST, high
        return count
    return constant(int(concrete(apply("minimum", count, SHORTEST), "a length")), INT64)


def require_static(shape: Iterable[Dim]) -> None:
    """Specialise on the free lengths in a shape, for an operation that would otherwise pad them, or lose a view."""
    for count in counts(shape):
        if count.is_size:
            current().state(Specialiser).fix_inputs(count)


def limit_padding(shape: Shape, itemsize: int) -> None:
    """Refuse to pad an array to a shape that is far too large. Free lengths make every bound larger."""
    example = current().state(Specialiser).example
    closed = (dim for dim in shape if dim not in current().open_bounds)  # an open one takes only what is written
    lengths = (int(example(dim.count)) if isinstance(dim, Extent) else dim for dim in closed)
    if _sizes().symbols and math.prod(lengths) * itemsize > _MOST_PADDING:
        construct = "an array beside free axes whose length a loop or a branch changes, and whose bound is too large"
        raise refusal(construct, "Give the axes fixed lengths.", is_final=True)


def canonical(size: Value) -> Value:
    """Return the one value that stands for all the equal ways to write a size. Any other value is returned as it is."""
    if not size.is_size:
        return size
    with hoisted(_sizes().symbols[0]):
        return _canonical(size)


def cancelled(value: Value) -> Value:
    """Return an integer as a size if all else in it cancels, as `i` does in `(i + n) - i`."""
    if value.is_size or not _sizes().symbols:
        return value
    terms = _polynomial(value)
    return canonical(_emitted(terms)) if all(factor.is_size for term in terms for factor in term) else value


def _canonical(size: Value) -> Value:
    if size.is_constant:
        return constant(concrete(size, "a constant"))
    known = _sizes().canonical
    if size.node is None or size in known:
        return known.get(size, size)
    if _is_arithmetic(size):
        result = _emitted(_polynomial(size, is_canonical=True))
    else:
        operands = [*map(_canonical, size.operands)]
        result = _simplified(size, operands) or emit(size.node.op, *operands)
    known[size] = known[result] = result
    return result


def _simplified(size: Value, operands: list[Value]) -> Value | None:
    match size.op, operands:
        case Elementwise("minimum" | "maximum" as name), [a, b] if size.dtype == INT64:
            if is_at_most(a, b) or is_at_most(b, a):
                return a if is_at_most(a, b) == (name == "minimum") else b
            if name == "maximum" and literal(b) == 0 and (inner := _without_inner_clamp(a)):
                return _canonical(apply("maximum", inner, 0))
        case Elementwise("floor_divide" | "remainder" as name), [a, b] if size.dtype == INT64:
            if _range(b)[0] > 0 and (quotient := _divided(_polynomial(a), _polynomial(b))) is not None:
                return _emitted(quotient if name == "floor_divide" else {})
    return None


def _without_inner_clamp(size: Value) -> Value | None:
    """Return `a - c` for `max(a, 0) - c`, and `n - c` for `n - min(c, n)`, which have the same positive part."""
    terms = _polynomial(size)
    for factors, scale in terms.items():
        if len(factors) == 1 and factors[0].op == Elementwise("maximum" if scale > 0 else "minimum", INT64):
            for kept, other in (factors[0].operands, factors[0].operands[::-1]):
                if _is_positive(_scaled(_replaced(terms, factors[0], _polynomial(other)), -1), _DEEPEST):
                    return _emitted(_replaced(terms, factors[0], _polynomial(kept)))
    return None


def _divided(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    if len(divisor) != 1:
        return None
    ((factors, scale),) = divisor.items()
    if any(own % scale or Counter(factors) - Counter(term) for term, own in dividend.items()):
        return None
    rests = ((Counter(term) - Counter(factors)).elements() for term in dividend)
    return {_sizes().ordered(rest): own // scale for rest, own in zip(rests, dividend.values())}


def _is_arithmetic(value: Value) -> bool:
    """Return whether a value is a sum or a product that cannot wrap. One that may has all of int64 for its interval."""
    is_exact = value.dtype == INT64 and value.interval != limits(INT64)
    return is_exact and isinstance(value.op, Elementwise) and value.op.function in ("add", "subtract", "multiply")


def _polynomial(value: Value, depth: int = _DEEPEST, *, is_canonical: bool = False) -> Polynomial:
    value = unsplat(value)
    if (number := literal(value)) is not None:
        return {(): number} if number else {}
    if depth and _is_arithmetic(value):
        a, b = (_polynomial(x, depth - 1, is_canonical=is_canonical) for x in value.operands)
        result = _times(a, b) if value.op == Elementwise("multiply", INT64) else _plus(a, b, value.op)
        if len(result) <= _MOST_TERMS:
            return result
    if is_canonical:
        own = emit(value.op, *map(_canonical, value.operands)) if value.op and _is_arithmetic(value) else None
        return {(own,): 1} if own else _polynomial(_canonical(value))
    return {(value,): 1}


def _plus(a: Polynomial, b: Polynomial, op: object = None) -> Polynomial:
    sign = -1 if op == Elementwise("subtract", INT64) else 1
    total = {term: a.get(term, 0) + sign * b.get(term, 0) for term in (*a, *b)}
    return {term: scale for term, scale in total.items() if scale}


def _scaled(terms: Polynomial, factor: int) -> Polynomial:
    return {term: scale * factor for term, scale in terms.items()}


def _times(a: Polynomial, b: Polynomial) -> Polynomial:
    parts = ({_sizes().ordered((*s, *t)): x * y} for (s, x), (t, y) in product(a.items(), b.items()))
    return reduce(_plus, parts, {})


def _replaced(terms: Polynomial, old: Value, new: Polynomial) -> Polynomial:
    rest = {term: scale for term, scale in terms.items() if term != (old,)}
    return _plus(rest, _scaled(new, terms[old,]))


def _emitted(terms: Polynomial) -> Value:
    total = constant(0, INT64)
    for term in sorted(terms, key=lambda term: (not term, [*map(_sizes().rank, term)])):
        part = reduce(lambda a, b: apply("multiply", a, b), (*term, constant(terms[term], INT64)))
        total = apply("add", total, part)
    return total


def _range(value: Value) -> Interval:
    return value.interval or limits(INT64)


def is_at_most(a: Value | int, b: Value | int) -> bool:
    """Try to prove `a <= b` of int64 values, from sizes and from the counters of the loops that are being traced."""
    low, high = (_polynomial(x) if isinstance(x, Value) else _plus({}, {(): x}) for x in (a, b))
    return _is_positive(_plus(high, _scaled(low, -1)), _DEEPEST)


def is_inside(index: Value, dim: Dim) -> bool:
    """Try to prove `0 <= index < dim`, where intervals cannot, since the length is known only at run time."""
    if not isinstance(dim, Extent) or index.dtype != INT64 or not is_at_most(0, index):
        return False
    return _is_positive(_plus(_polynomial(dim.count), _scaled(_plus(_polynomial(index), {(): 1}), -1)), _DEEPEST)


def _is_positive(terms: Polynomial, effort: int) -> bool:
    """Try to prove that a polynomial is at least 0, by putting in a limit for one of its terms after another."""
    least = 0
    for term, scale in terms.items():
        span: Interval | None = scale, scale
        for factor in term:
            span = exact("multiply", [span, _range(factor)])
        least += span[0] if span else 0
    if least >= 0 or effort <= 0:
        return least >= 0
    trips = _sizes().trips
    # An inner loop's length may depend on an outer counter, so the newest counter goes first.
    singles = sorted(
        (term[0] for term in terms if len(term) == 1), key=lambda x: -[None, *trips].index(x if x in trips else None)
    )
    for value in singles:
        divisor = literal(value.operands[1]) if value.op == Elementwise("floor_divide", INT64) else None
        if terms[value,] == -1 and divisor and divisor > 0:
            # `a // c <= p` exactly where `a < c * (p + 1)`.
            room = _plus(_scaled(_replaced(terms, value, {}), divisor), {(): divisor - 1})
            return _is_positive(_plus(room, _scaled(_polynomial(value.operands[0]), -1)), effort - 1)
        if found := _limits(value, is_upper=terms[value,] < 0):
            combine, choices = found
            share = effort - 1 if len(choices) == 1 else effort // 2
            return bool(combine(_is_positive(_replaced(terms, value, choice), share) for choice in choices))
    return False


def _limits(value: Value, *, is_upper: bool) -> tuple[Callable[[Iterable[bool]], bool], list[Polynomial]] | None:
    """Return what may stand for a value in a proof, and whether the proof needs `any` of these or `all`."""
    if length := _length_above(value):
        # Where there is a position at all the length is positive, so a clamp at 0 has done nothing.
        while length.op == Elementwise("maximum", INT64) and literal(length.operands[1]) == 0:
            length = length.operands[0]
        return all, [_plus(_polynomial(length), {(): -1}) if is_upper else {}]
    match value.op, value.operands:
        case Elementwise("minimum" | "maximum" as name), operands if value.dtype == INT64:
            return any if is_upper == (name == "minimum") else all, [*map(_polynomial, operands)]
        case Elementwise("floor_divide"), [a, b] if value.dtype == INT64 and _range(a)[0] >= 0 < _range(b)[0]:
            return all, [_polynomial(a) if is_upper else {}]
        case Elementwise("remainder"), [_, b] if value.dtype == INT64 and _range(b)[0] > 0:
            return all, [_plus(_polynomial(b), {(): -1}) if is_upper else {}]
    return None


def _length_above(position: Value) -> Value | None:
    """Return the length that a counter, or each element of an array of positions, counts up to."""
    while isinstance(position.op, Broadcast | Reshape):
        position = position.operands[0]
    if isinstance(position.op, Iota):
        return dim_value(position.shape[position.op.axis])
    if isinstance(position.op, Nonzero) and position.node and position.shape:
        return dim_value(position.operands[0].shape[position.node.results.index(position) - 1])
    return _sizes().trips.get(position)


def note_counter(counter: Value, trips: Value) -> None:
    """Let proofs use that a loop's counter is below its trips, unless data decides those: `vmap` runs past them."""
    pending, known = [trips], _sizes().trips
    for value in pending:
        if not (value.is_size or value.is_constant or value in known):
            if not isinstance(value.op, Elementwise) or len(pending) > _MOST_TERMS * _DEEPEST:
                return
            pending += value.operands
    known[counter] = trips
