"""Python's `bool`, `int`, `float` and `complex` as run-time values, with Python's own rules."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ixir.frontend.errors import Restart
from ixir.frontend.ir import intervals
from ixir.frontend.ir.dtypes import BOOL, COMPLEX128, FLOAT64, INT64, DType, limits
from ixir.frontend.ir.graph import Dim, Extent, Type, Value
from ixir.frontend.ir.primitives import apply, cast, constant, literal, where
from ixir.frontend.tracing import wide_integers
from ixir.frontend.tracing.budget import spend
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.context import active, current
from ixir.frontend.tracing.specialisation import can_specialise, concrete, specialise
from ixir.frontend.tracing.text import shown
from ixir.frontend.tracing.tracer import (
    BINARY_OPERATORS,
    COMPARISONS,
    UNARY_OPERATORS,
    Assembled,
    Tracer,
    define_operators,
    operate,
)
from ixir.frontend.tracing.wide_integers import Bits

DTYPES: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}
_TYPES = {dtype: kind for kind, dtype in DTYPES.items()}
_SMALLEST_MASK = 2**31 - 1  # from which a mask shows that a program counts on ints past 64 bits
_EXACT_IN_FLOAT = 1 << 53
_LARGEST_MULTIPLIED_POWER = 100  # of a complex number, as in CPython


class Number(Tracer):
    """A traced Python number of the type `kind`, held as a scalar of the dtype `DTYPES[kind]`.

    Its operators give Python's results and errors. An int that would leave 64 bits fails a check, and never wraps.
    """

    __slots__ = ("_trace", "_value", "kind")

    def __init__(self, kind: type, value: Value) -> None:
        self._trace = current()
        self._value = value
        self.kind = kind

    @property
    def value(self) -> Value:
        current(self._trace)
        return self._value

    @property
    def graph_type(self) -> Type:
        return Type((), DTYPES[self.kind])

    @property
    def real_type(self) -> type:
        return self.kind

    def concrete(self, use: str) -> Any:
        return concrete(self.value, use).item()

    def __hash__(self) -> int:
        return hash(self.concrete("a dictionary key"))

    def __format__(self, spec: str) -> str:
        contents = specialise(self.value) if active.trace is self._trace else None
        return shown(self, lambda real: format(real, spec)) if contents is None else format(contents.item(), spec)

    def __repr__(self) -> str:
        return format(self)

    def __round__(self, digits: int | None = None) -> Any:
        return self._whole("rint") if digits is None else round(self.concrete("round() with digits"), digits)

    def __floor__(self) -> Any:
        return self._whole("floor")

    def __ceil__(self) -> Any:
        return self._whole("ceil")

    def __trunc__(self) -> Any:
        return self._whole("trunc")

    def _whole(self, rounding: str) -> Any:
        if self.kind is complex:
            raise TypeError("a complex number cannot be rounded")
        return number(to_integer(apply(rounding, self.value) if self.kind is float else self.value))

    def __divmod__(self, other: Any) -> Any:
        return _divmod(self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return _divmod(other, self)

    @property
    def real(self) -> Any:
        return number(apply("real", self.value)) if self.kind is complex else +self

    @property
    def imag(self) -> Any:
        if self.kind is complex:
            return number(apply("imag", self.value))
        return 0.0 if self.kind is float else 0

    def conjugate(self) -> Any:
        return number(apply("conjugate", self.value)) if self.kind is complex else self.real

    def __copy__(self) -> Number:
        return self

    def __deepcopy__(self, memo: object) -> Number:
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not hasattr(self.kind, name):
            raise AttributeError(f"{self.kind.__name__!r} object has no attribute {name!r}")
        return getattr(self.concrete(f"{self.kind.__name__}.{name} of a number"), name)


class WideInt(Number, Assembled):
    """A Python int that may not fit in an int64; see `wide_integers`. Reading its `value` checks that it does.

    It passes through a region as an instance does, by its attributes, which are those of `Bits` as numbers.
    """

    def __init__(self, bits: Bits) -> None:
        self.low, self.is_signed, self.is_unsigned = map(number, bits)

    kind = int

    @property
    def _trace(self) -> Any:  # type: ignore[override]
        return active.trace

    @property
    def bits(self) -> Bits:
        parts = (self.low, self.is_signed, self.is_unsigned)
        return Bits(*(part.value if isinstance(part, Number) else constant(part) for part in parts))

    @property
    def value(self) -> Value:
        return self.bits.signed()

    def concrete(self, use: str) -> Any:
        which, *readings = (concrete(part, use).item() for part in self.bits.readings())
        wide_integers.require(constant(which < len(readings)))
        return wide_integers.exact(which, *readings)

    def parts(self) -> list[Any]:
        if "_parts" not in vars(self):
            self._parts = [Number(int, value) for value in self.bits.readings()]
        return self._parts

    def assembler(self) -> Callable[[list[Any]], int]:
        return lambda parts: wide_integers.exact(*parts)


def number(value: Value) -> Any:
    """Return a bool, int64, float64 or complex128 scalar as a Python number: a real one if it is a constant."""
    plain = literal(value)
    return Number(_TYPES[value.dtype], value) if plain is None else plain


def length(dim: Dim) -> Any:
    """Return an axis length as the user's code sees it."""
    return number(dim.count) if isinstance(dim, Extent) else dim


def kind_of(item: object) -> type | None:
    """Return the type of a Python number, traced or not. None for anything else, NumPy's scalars included."""
    if isinstance(item, Number):
        return item.kind
    return None if isinstance(item, np.generic) else next((k for k in DTYPES if isinstance(item, k)), None)


def to_integer(value: Value, dtype: DType = INT64) -> Value:
    """Emit Python's `int(x)` and then its store in an integer dtype, with the errors of both steps."""
    low, high = limits(dtype)
    if value.dtype.kind == "f":
        value = cast(value, FLOAT64)
        check(apply("equal", value, value), ValueError, "cannot convert float NaN to integer")
        whole = apply("trunc", value)
        ok = apply("logical_and", apply("greater_equal", whole, low), apply("less", whole, float(high + 1)))
        check(ok, OverflowError, f"a Python float is out of bounds for {dtype}")
    elif value.dtype.kind != "b":
        own = limits(value.dtype)
        above = apply("greater_equal", value, max(low, own[0]))
        below = apply("less_equal", value, min(high, own[1]))
        message = f"Python integer {{}} out of bounds for {dtype}"
        check(apply("logical_and", above, below), OverflowError, message, cast(value, INT64))
    return cast(value, dtype)


def _divmod(a: Any, b: Any) -> Any:
    quotient = _binary("floordiv", a, b)
    return quotient if quotient is NotImplemented else (quotient, _binary("mod", a, b))


def _binary(name: str, a: Any, b: Any) -> Any:
    ufunc = (BINARY_OPERATORS | COMPARISONS)[name]
    kinds = [kind for kind in (kind_of(a), kind_of(b)) if kind]
    if len(kinds) < 2:
        if any(isinstance(item, np.generic | np.ndarray) for item in (a, b)):
            return operate(ufunc, a, b)
        if not all(isinstance(item, Number | numbers.Number) for item in (a, b)):
            return NotImplemented
        return _in_python(name, a, b)  # with a `Fraction` or the like
    reflected = f"__r{name}__"
    if not isinstance(b, Number) and getattr(type(b), reflected, None) is not getattr(kinds[1], reflected, None):
        return _in_python(name, a, b)  # a subclass with an operator of its own
    spend(current())
    if (wide := _wide(name, a, b)) is not None:
        return wide
    if not any(isinstance(item, int) and not -(2**63) <= item < 2**63 for item in (a, b)):
        x, y = (item.value if isinstance(item, Number) else constant(item, DTYPES[k]) for item, k in zip((a, b), kinds))
        if (result := _at_run_time(name, ufunc.__name__, x, y)) is not None:
            return number(result)
    is_dynamic = isinstance(b, Number) and not can_specialise(b.value)
    if name == "pow" and is_dynamic and {*kinds} <= {int, bool}:
        return _signed_power(a, b)
    return _in_python(name, a, b)


def _wide(name: str, a: Any, b: Any) -> Any:
    """Apply an operator with 64 unsigned bits to spare, where the program has shown that it needs them. Else None."""
    operands = a, b
    has_wide = any(isinstance(item, WideInt) for item in operands)
    if not all(kind_of(item) in (int, bool) for item in operands) or name == "truediv":
        # Dividing by a power of two rounds only once.
        is_float = name == "truediv" and type(b) is int and b > 0 and b.bit_count() == 1 and b < 2**1000
        is_float |= float in map(kind_of, operands) and name not in COMPARISONS
        if not (is_float and (has_wide or (type(b) is int and current().memory.has_wide_ints))):
            return None
        return _binary(name, *(as_float(item) for item in operands))
    if name == "pow":
        return None
    if name == "mod" and type(b) is int and b > _SMALLEST_MASK and b.bit_count() == 1:
        name, operands = "and", (a, b - 1)
    largest = max((abs(item) for item in operands if type(item) is int), default=0)
    is_dynamic = not all(can_specialise(item.value) for item in operands if type(item) is Number)
    is_masking = name == "and" and _SMALLEST_MASK <= largest < 2**64
    if not (has_wide or is_masking or (largest >= 2**63 and is_dynamic)):
        if not (current().memory.has_wide_ints and largest < 2**63 and _may_grow_large(name, a, b)):
            return None
    elif not current().memory.has_wide_ints:
        current().memory.has_wide_ints = True
        raise Restart
    x, y = (item.bits if isinstance(item, WideInt) else Bits.of(getattr(item, "value", item)) for item in operands)
    result = wide_integers.combine(name, (BINARY_OPERATORS | COMPARISONS)[name].__name__, x, y)
    if isinstance(result, Value):
        return number(result)
    is_narrow = name == "and" and any(type(item) is int and 0 <= item < 2**63 for item in operands)
    return number(result.low) if is_narrow or result.is_signed.interval == (1, 1) else WideInt(result)


def _may_grow_large(name: str, a: Any, b: Any) -> bool:
    """Say whether an operator on int64s may overflow, and does more than count in small steps."""
    ranges = [item.value.interval if isinstance(item, Number) else (item, item) for item in (a, b)]
    is_step = any(one and intervals.within(one, (-_SMALLEST_MASK, _SMALLEST_MASK)) for one in ranges)
    if name not in ("mul", "lshift") and (name not in ("add", "sub") or is_step):
        return False
    exact = intervals.exact(BINARY_OPERATORS[name].__name__, ranges)
    return not (exact and intervals.within(exact, limits(INT64)))


def as_float(item: Any) -> Any:
    """Return `float(item)` for a real Python number."""
    if isinstance(item, Number):
        return number(item.bits.as_float() if isinstance(item, WideInt) else cast(item.value, FLOAT64))
    return float(item)


def _signed_power(base: Any, exponent: Number) -> Any:
    """Raise an int to an int power of unknown sign. The result is a float where the exponent is negative."""
    whole = number(apply("maximum", exponent.value, 0))
    return current().hooks.choose(exponent < 0, lambda: (base * 1.0) ** exponent, lambda: base**whole)


def _in_python(name: str, a: Any, b: Any) -> Any:
    """Specialise on the operands, and let Python apply the operator."""
    plain = (item.concrete(f"operator.{name} on a number") if isinstance(item, Number) else item for item in (a, b))
    return getattr(operator, f"__{name}__")(*plain)


def _at_run_time(name: str, function: str, x: Value, y: Value) -> Value | None:
    """Emit an operator. Return None if the result's type or the error depends on the operands' values."""
    kinds = {x.dtype.kind, y.dtype.kind}
    if kinds == {"b"} and name in ("and", "or", "xor"):
        return apply(f"logical_{name}", x, y)
    if name in COMPARISONS and kinds == {"i", "f"}:
        return _compare_exactly(function, x, y)
    if "c" in kinds:
        dtype = COMPLEX128
    elif "f" in kinds or (name == "pow" and (literal(y) or 0) < 0):
        dtype = FLOAT64
    else:
        dtype = INT64
    x, y = cast(x, dtype), cast(y, dtype)
    if dtype == COMPLEX128:
        return _complex(name, function, x, y)
    if name in ("truediv", "floordiv", "mod"):
        check(apply("not_equal", y, 0), ZeroDivisionError, "division by zero")
    if dtype == INT64:
        return _integer(name, function, x, y)
    if name == "pow":
        return _float_power(x, y)
    return None if name in ("lshift", "rshift", "and", "or", "xor") else apply(function, x, y)


def _complex(name: str, function: str, x: Value, y: Value) -> Value | None:
    if name == "truediv":
        check(apply("not_equal", y, 0), ZeroDivisionError, "division by zero")
    if name in ("add", "sub", "mul", "truediv", "eq", "ne"):
        return apply(function, x, y)
    if name != "pow" or literal(y) not in range(_LARGEST_MULTIPLIED_POWER + 1):
        return None
    result, exponent = constant(1, COMPLEX128), int(literal(y).real)
    for bit in range(exponent.bit_length()):
        result = apply("multiply", result, x) if exponent >> bit & 1 else result
        x = apply("multiply", x, x)
    check(apply("logical_not", apply("isinf", result)), OverflowError, "complex exponentiation")
    return result


def _integer(name: str, function: str, x: Value, y: Value) -> Value | None:
    if name == "pow":
        return _integer_power(x, y)
    if name == "truediv":
        for part in (x, y):
            message = "dividing a Python int beyond 2**53 inside a jitted function would round twice"
            check(apply("in_range", part, _EXACT_IN_FLOAT), OverflowError, message, is_limit=True)
        return apply("divide", cast(x, FLOAT64), cast(y, FLOAT64))
    if name in ("lshift", "rshift"):
        check(apply("greater_equal", y, 0), ValueError, "negative shift count")
    result = apply(function, x, y)
    exact = intervals.exact(function, [x.interval, y.interval])
    may_overflow = not (exact and intervals.within(exact, limits(INT64)))
    if may_overflow and (ok := wide_integers.fits(name, x, y, result)):
        wide_integers.require(ok)
    return result


def _integer_power(x: Value, y: Value) -> Value | None:
    assert y.interval is not None
    if y.interval[0] < 0:
        return None
    result = apply("power", x, y)
    if result.interval != limits(INT64):
        return result
    estimate = apply("power", cast(x, FLOAT64), cast(y, FLOAT64))
    error = apply("absolute", apply("subtract", estimate, cast(result, FLOAT64)))
    wide_integers.require(apply("less", error, 2.0**62))
    return result


def _float_power(x: Value, y: Value) -> Value:
    def both(a: Value, b: Value) -> Value:
        return apply("logical_and", a, b)

    finite = both(apply("isfinite", x), apply("isfinite", y))
    result = apply("power", x, y)
    by_zero = both(finite, both(apply("equal", x, 0), apply("less", y, 0)))
    check(apply("logical_not", by_zero), ZeroDivisionError, "0.0 cannot be raised to a negative power")
    message = "a negative Python float to a fractional power is complex; inside jit, convert it with complex()"
    check(apply("logical_not", both(finite, apply("isnan", result))), ValueError, message, is_limit=True)
    check(apply("logical_not", both(finite, apply("isinf", result))), OverflowError, "result out of range")
    return result


def _compare_exactly(function: str, x: Value, y: Value) -> Value:
    """Compare an int with a float as Python does, without rounding the int."""
    a, b = cast(x, FLOAT64), cast(y, FLOAT64)
    whole = x if x.dtype == INT64 else y
    if whole.interval and intervals.within(whole.interval, (-_EXACT_IN_FLOAT, _EXACT_IN_FLOAT)):
        return apply(function, a, b)
    # Halves of the int are exact, and the difference from the float keeps its sign.
    low = apply("bitwise_and", whole, 0xFFFFFFFF)
    other = b if whole is x else a
    gap = apply("subtract", other, cast(apply("subtract", whole, low), FLOAT64))
    pair = (cast(low, FLOAT64), gap)
    return where(apply("equal", a, b), apply(function, *(pair if whole is x else pair[::-1])), apply(function, a, b))


def _unary(name: str, a: Number) -> Any:
    if isinstance(a, WideInt) and name != "abs":
        return a if name == "pos" else 0 - a if name == "neg" else a ^ -1
    x = cast(a.value, INT64) if a.kind is bool else a.value
    if name == "pos":
        return number(x)
    if name == "invert" and x.dtype != INT64:
        raise TypeError(f"bad operand type for unary ~: {a.kind.__name__!r}")
    if name != "invert" and x.dtype == INT64:
        wide_integers.require(apply("not_equal", x, -(2**63)))
    return number(apply(UNARY_OPERATORS[name].__name__, x))


define_operators(Number, _binary, _unary)
