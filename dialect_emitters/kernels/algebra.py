"""Building expressions in their simplest form, so that a chain of views comes out as one affine offset."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias, cast
from weakref import WeakKeyDictionary

from ixir.dialect_emitters.kernels.expr import (
    Apply,
    Const,
    Element,
    Expr,
    FusedCheck,
    Load,
    Reduction,
    Row,
    RowItem,
    Sum,
    Tile,
    Var,
)
from ixir.frontend.ir.dtypes import INT64, DType
from ixir.frontend.ir.primitives.elementwise import result_dtype

Terms: TypeAlias = dict[Expr, int]

ZERO = Const(0)

# The quotient that goes with each remainder. Working it out again at each level of a nest takes exponential time.
_quotients: WeakKeyDictionary[Expr, Expr] = WeakKeyDictionary()


def terms_of(expr: Expr) -> tuple[Terms, int]:
    """Return the terms of an int64 expression with their factors, and its constant."""
    if isinstance(expr, Sum):
        return dict(expr.terms), expr.constant
    return ({}, int(expr.value)) if isinstance(expr, Const) else ({expr: 1}, 0)


def linear(parts: Iterable[tuple[Expr, int]], constant: int = 0) -> Expr:
    """Return `constant + sum(factor * part)`."""
    terms: Terms = {}
    for part, factor in parts:
        if isinstance(part, Const):
            constant += factor * int(part.value)
        elif isinstance(part, Sum):
            constant += factor * part.constant
            for term, scale in part.terms:
                terms[term] = terms.get(term, 0) + factor * scale
        else:
            terms[part] = terms.get(part, 0) + factor
    terms = {term: wrapped for term, factor in terms.items() if (wrapped := _wrap(factor))}
    if rejoined := _rejoined(terms):
        return linear(rejoined, constant)
    if not terms:
        return Const(_wrap(constant))
    if constant == 0 and list(terms.values()) == [1]:
        return next(iter(terms))
    return Sum(tuple(sorted(terms.items(), key=lambda pair: pair[0].serial)), _wrap(constant))


def _wrap(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def _rejoined(terms: Terms) -> list[tuple[Expr, int]] | None:
    """Return the sum with one `c * (e // c) + e % c` put back together as `e`."""
    for term, factor in terms.items():
        if not isinstance(term, Apply):
            continue
        if parts := division(term, "remainder"):
            whole, divisor = parts
            high = _quotients.get(term) or _quotients.setdefault(term, quotient(whole, divisor))
            if all(terms.get(t) == scale * factor * divisor for t, scale in terms_of(high)[0].items()):
                return [*terms.items(), (term, -factor), (high, -factor * divisor), (whole, factor)]
        position, sizes = _factors(term)
        if isinstance(position, Apply) and position.function == "remainder" and position.dtype == INT64:
            whole, size = position.children
            if size.is_size and not isinstance(size, Const) and size.range[0] > 0:
                high = times([apply("floor_divide", whole, size), size, *sizes])
                if all(terms.get(t) == scale * factor for t, scale in terms_of(high)[0].items()):
                    return [*terms.items(), (term, -factor), (high, -factor), (times([whole, *sizes]), factor)]
    return None


def _factors(term: Expr) -> tuple[Expr | None, list[Expr]]:
    """Return the factor of a product that is no size, if it has one, and the sizes that multiply it."""
    if isinstance(term, Apply) and term.function == "multiply" and term.dtype == INT64 and term.children[1].is_size:
        position, sizes = _factors(term.children[0])
        return position, [*sizes, *_factors(term.children[1])[1]]
    return (None, [term]) if term.is_size else (term, [])


def _product(position: Expr | None, sizes: Sequence[Expr]) -> Expr:
    """Return the one form that a product has: its sizes in order, and in front of them what they multiply."""
    if not sizes:
        return position or Const(1)
    size = reduce(lambda a, b: Apply("multiply", INT64, (a, b)), sorted(sizes, key=lambda size: size.serial))
    return Apply("multiply", INT64, (position, size)) if position else size


def _unscaled(size: Expr) -> tuple[list[Expr], int]:
    """Return a size as a product of others, and a constant."""
    terms, constant = terms_of(size)
    term, factor = next(iter(terms.items())) if len(terms) == 1 and not constant else (size, 1)
    return _factors(term)[1], factor


def _times_size(expr: Expr, size: Expr) -> Expr:
    """Multiply each term by a size, so that an offset with run-time strides is still a sum over its loops."""
    sizes, scale = _unscaled(size)
    if expr.is_size:
        own, factor = _unscaled(expr)
        return scaled(_product(None, [*own, *sizes]), factor * scale)
    terms, constant = terms_of(expr)
    parts = [(_product(None, sizes), constant * scale)]
    for term, factor in terms.items():
        position, own = _factors(term)
        parts.append((_product(position, [*own, *sizes]), factor * scale))
    return linear(parts)


def _divided_by_size(expr: Expr, size: Expr) -> tuple[Expr, Expr] | None:
    """Return the quotient and the remainder of a position in rows of this size, if some of its terms are whole rows."""
    if size.range[0] < 1 or (isinstance(expr, Sum) and not expr.is_exact):
        return None
    (terms, constant), rows, rest = terms_of(expr), [], []
    needed, scale = _unscaled(size)
    for term, factor in terms.items():
        position, sizes = _factors(term)
        if factor % scale == 0 and not Counter(needed) - Counter(sizes):
            rows.append((_product(position, [*(Counter(sizes) - Counter(needed)).elements()]), factor // scale))
        else:
            rest.append((term, factor))
    column = linear(rest, constant)
    is_inside = column is ZERO or (isinstance(column, Var) and linear([(size, 1), (column.length, -1)]).range[0] >= 0)
    if is_inside:
        return linear(rows), column
    if not rows or (isinstance(column, Sum) and not column.is_exact):
        return None
    return plus(linear(rows), apply("floor_divide", column, size)), apply("remainder", column, size)


def plus(*parts: Expr | int) -> Expr:
    return linear(((part, 1) for part in parts if isinstance(part, Expr)), sum(p for p in parts if isinstance(p, int)))


def times(factors: Iterable[Expr]) -> Expr:
    total: Expr = Const(1)
    for factor in factors:
        total = apply("multiply", total, factor)
    return total


def clamped(number: Expr, size: int) -> Expr:
    """Return the nearest position on an axis of this size."""
    return apply("minimum", apply("maximum", number, ZERO), Const(size - 1))


def scaled(expr: Expr, factor: int) -> Expr:
    return linear([(expr, factor)])


def division(expr: Expr, function: str | None = None) -> tuple[Expr, int] | None:
    """Return the operands of an int64 quotient or remainder by a positive constant. `function` may say which."""
    functions = (function,) if function else ("floor_divide", "remainder")
    if isinstance(expr, Apply) and expr.function in functions and expr.dtype == INT64:
        whole, divisor = expr.children
        if isinstance(divisor, Const) and divisor.value > 0:
            return whole, int(divisor.value)
    return None


def _split(expr: Expr, divisor: int) -> tuple[Expr, Expr]:
    """Return `(q, r)` with `expr == divisor * q + r`, where `r` has the terms that do not divide."""
    if isinstance(expr, Sum) and not expr.is_exact:
        return ZERO, expr
    terms, constant = terms_of(expr)
    high = linear(((t, f // divisor) for t, f in terms.items() if f % divisor == 0), constant // divisor)
    low = linear(((t, f) for t, f in terms.items() if f % divisor), constant % divisor)
    if isinstance(low, Sum) and not low.is_exact:
        return ZERO, expr
    block = low.range[0] // divisor
    return (plus(high, block), plus(low, -block * divisor)) if low.range[1] // divisor == block else (high, low)


def _common_factor(expr: Expr, divisor: int) -> tuple[int, Expr, Expr] | None:
    """Return `(g, a, r)` with `expr == g * a + r` and `0 <= r < g`, for some `g` that divides the divisor."""
    for factor in sorted({math.gcd(f, divisor) for f in terms_of(expr)[0].values()} - {1, divisor}, reverse=True):
        high, low = _split(expr, factor)
        if 0 <= low.range[0] <= low.range[1] < factor:
            return factor, high, low
    return None


def quotient(expr: Expr, divisor: int) -> Expr:
    high, low = _split(expr, divisor)
    if 0 <= low.range[0] <= low.range[1] < divisor:
        return high
    if common := _common_factor(low, divisor):
        return plus(high, quotient(common[1], divisor // common[0]))
    if (inner := division(low, "floor_divide")) and inner[1] * divisor < 2**63:
        return plus(high, quotient(inner[0], inner[1] * divisor))
    if (inner := division(low, "remainder")) and inner[1] % divisor == 0:
        return plus(high, remainder(quotient(inner[0], divisor), inner[1] // divisor))
    return plus(high, Apply("floor_divide", INT64, (low, Const(divisor))))


def remainder(expr: Expr, divisor: int) -> Expr:
    _, low = _split(expr, divisor)
    if 0 <= low.range[0] <= low.range[1] < divisor:
        return low
    if common := _common_factor(low, divisor):
        factor, high, rest = common
        return plus(scaled(remainder(high, divisor // factor), factor), rest)
    if (inner := division(low, "remainder")) and inner[1] % divisor == 0:
        return remainder(inner[0], divisor)
    return Apply("remainder", INT64, (low, Const(divisor)))


def apply(function: str, *operands: Expr, dtype: DType | None = None) -> Expr:
    """Return an elementwise function of expressions, simplified."""
    dtype = result_dtype(function, operands[-1].dtype) if dtype is None else dtype
    if dtype == INT64 and (simple := _on_indices(function, operands)):
        return simple
    if function == "cast" and operands[0].dtype == dtype:
        return operands[0]
    if function == "where" and isinstance(operands[0], Const):
        return operands[1 if operands[0].value else 2]
    made = Apply(function, dtype, operands)
    return Const(made.range[0], dtype) if made.interval and made.range[0] == made.range[1] else made


def _on_indices(function: str, operands: Sequence[Expr]) -> Expr | None:
    match function, operands:
        case "add" | "subtract", [x, y]:
            return linear([(x, 1), (y, 1 if function == "add" else -1)])
        case "negative", [x]:
            return scaled(x, -1)
        case "multiply", [x, Const() as y] | [Const() as y, x]:
            return scaled(x, int(y.value))
        case "multiply", [x, y] if x.is_size or y.is_size:
            return _times_size(x, y) if y.is_size else _times_size(y, x)
        case "floor_divide" | "remainder", [x, Const() as y] if y.value > 0:
            return (quotient if function == "floor_divide" else remainder)(x, int(y.value))
        case "floor_divide" | "remainder", [x, y] if (
            y.is_size and not isinstance(y, Const) and (parts := _divided_by_size(x, y))
        ):
            return parts[function == "remainder"]
        case "minimum" | "maximum", [x, y] if x.range[1] <= y.range[0] or y.range[1] <= x.range[0]:
            low, high = (x, y) if x.range[1] <= y.range[0] else (y, x)
            return low if function == "minimum" else high
    return None


def ravel(coordinates: Sequence[Expr], lengths: Sequence[Expr]) -> Expr:
    total: Expr = ZERO
    for coordinate, length in zip(coordinates, lengths):
        total = plus(apply("multiply", total, length), coordinate)
    return total


def dense_offset(loops: Sequence[Var]) -> Expr:
    """Return the offset in a dense array that these loops walk in order."""
    return ravel(loops, [Const(loop.bound) for loop in loops])


def unravel(position: Expr, lengths: Sequence[Expr]) -> list[Expr]:
    coordinates = []
    for length in lengths[:0:-1]:
        coordinates.append(apply("remainder", position, length))
        position = apply("floor_divide", position, length)
    return [position, *coordinates[::-1]][: len(lengths)]


class Substitution:
    """Rebuilds expressions from the leaves up.

    What is `given` is replaced as it is, and `definitions` are replaced and then rebuilt in their turn.
    `rule` may replace any other expression once its children are done.
    """

    def __init__(
        self,
        given: Mapping[Any, Expr] | None = None,
        rule: Callable[[Expr], Expr] = lambda expr: expr,
        definitions: Mapping[Expr, Expr] | None = None,
    ) -> None:
        self._done: dict[Expr, Expr] = dict(given or {})
        self._rule, self._definitions = rule, definitions or {}

    def __call__(self, root: Expr) -> Expr:
        pending = [root]
        while pending:
            expr = pending[-1]
            if expr in self._done:
                pending.pop()
            elif definition := self._definitions.get(expr):
                if definition in self._done:
                    self._done[expr] = self._done[definition]
                pending.append(definition)
            elif waiting := [child for child in expr.children if child not in self._done]:
                pending += waiting[::-1]
            else:
                children = tuple(self._done[child] for child in expr.children)
                self._done[expr] = self._rule(expr if children == expr.children else _rebuilt(expr, children))
        return self._done[root]

    def loops(self, loops: Iterable[Var]) -> tuple[Var, ...]:
        return tuple(cast(Var, self(loop)) for loop in loops)


def _rebuilt(expr: Expr, children: tuple[Expr, ...]) -> Expr:
    loops = cast(tuple[Var, ...], children[:-1])
    match expr:
        case Var():
            return Var(children[0], expr.bound, expr.visits)
        case Sum():
            return linear(zip(children, (factor for _, factor in expr.terms)), expr.constant)
        case Apply():
            return apply(expr.function, *children, dtype=expr.dtype)
        case Element():
            return Element(expr.value, children)
        case Load():
            return Load(expr.buffer, children[0], expr.version)
        case Reduction():
            return Reduction(expr.function, loops, children[-1])
        case Row():
            return type(expr)(loops[0], children[-1])
        case Tile():
            return Tile(loops, expr.strides, children[-1])
        case FusedCheck():
            return FusedCheck(children[0], children[1], expr.flag)
    return RowItem(*children)


def stride(offset: Expr, loop: Var) -> int | None:
    """Return how far an offset moves for one step of a loop. None where it is not affine in it."""
    terms, _ = terms_of(offset)
    return None if any(term is not loop and loop in term.free for term in terms) else terms.get(loop, 0)


def run_time_stride(offset: Expr, loop: Var) -> Expr | None:
    """Return the same as `stride`, but as a size, which need not be a constant."""
    parts = []
    for term, factor in terms_of(offset)[0].items():
        position, sizes = _factors(term)
        if position is loop:
            parts.append((_product(None, sizes), factor))
        elif loop in term.free:
            return None
    return linear(parts)


def widest_stride(offset: Expr, loop: Var) -> int | None:
    """Return the stride that an offset has where each size is at its bound. This is for heuristics."""
    step = run_time_stride(offset, loop)
    return None if step is None else max(step.range, key=abs)


def at_start(offset: Expr, *loops: Var) -> Expr:
    """Return an offset that is affine in some loops, at their first iteration."""
    terms, first = terms_of(offset)
    return linear(((term, factor) for term, factor in terms.items() if _factors(term)[0] not in loops), first)


def inlined(item: RowItem) -> Expr:
    """Return the element of a `Row` that `item` reads, computed in place."""
    assert isinstance(item.row, Row)
    return Substitution({item.row.loops[0]: item.offset})(item.row.body)
